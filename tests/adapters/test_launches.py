import json
import subprocess

import pytest

from goald.errors import Invalid, Refused
from goald.execution.sandbox import INSTALL_HINT
from goald_adapters import registry
from goald_adapters.seam import Request
from tests.support.real_agents import AGENTS
from tests.support.repos import write_files

BYPASSES = {"--dangerously-skip-permissions", "--sandbox=danger-full-access", "--auto", "--approval-mode=yolo"}


@pytest.fixture
def ask(tmp_path):
    for name in ("home", "work", "desk"):
        (tmp_path / name).mkdir()

    def request(role="worker", sandbox="goald", env=None, **options):
        env = {"HOME": str(tmp_path / "home"), "PATH": str(tmp_path / "bin"), **(env or {})}
        folders = {"workspace": tmp_path / "work", "folder": tmp_path / "desk"}
        return Request(role=role, env=env, sandbox=sandbox, **folders, **options)

    return request


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("sandbox", ["goald", "own", "off"])
def test_only_a_worker_in_goalds_sandbox_or_freed_by_the_owner_skips_prompts(ask, agent, sandbox):
    adapter = registry.by_name(agent)
    assert not BYPASSES & set(adapter.launch(ask("reviewer", sandbox)).argv)
    if sandbox != "own" or agent == "codex":
        assert bool(BYPASSES & set(adapter.launch(ask("worker", sandbox)).argv)) == (sandbox != "own")
    else:
        with pytest.raises(Refused) as refusal:
            adapter.launch(ask("worker", sandbox))
        assert refusal.value.hint == INSTALL_HINT


@pytest.mark.parametrize("agent", AGENTS)
def test_an_empty_home_gets_what_must_be_mounted(ask, agent):
    launch = registry.by_name(agent).launch(ask(model="--odd", extra_args=("--mine",)))
    assert [path for path in (*launch.writable, *launch.readonly) if not path.exists()] == []
    assert ("--model=--odd" in launch.argv, launch.argv[-1]) == (True, "--mine")


def test_the_users_settings_are_kept(ask, tmp_path):
    write_files(tmp_path / "home", {".codex/config.toml": "mine", ".gemini/settings.json": '{"a": "x//y" /* z */}'})
    registry.by_name("codex").launch(ask())
    reviewer = registry.by_name("gemini").launch(ask("reviewer"))
    assert (tmp_path / "home/.codex/config.toml").read_text() == "mine"
    assert (tmp_path / "home/.gemini/settings.json").read_text() == '{"a": "x//y" /* z */}'
    copy = tmp_path / reviewer.env["GEMINI_CLI_HOME"] / ".gemini/settings.json"
    assert json.loads(copy.read_text())["a"] == "x//y"


def test_opencodes_inline_settings_are_added_to(ask):
    name, opencode = "OPENCODE_CONFIG_CONTENT", registry.by_name("opencode")
    launch = opencode.launch(ask(env={name: '{"plugin": ["mine",], "mcp": {"mine": {}}}'}, mcp_command=("serve",)))
    settings = json.loads(launch.env[name])
    assert (settings["plugin"][0], list(settings["mcp"])) == ("mine", ["mine", "goald"])
    with pytest.raises(Refused, match=name):
        opencode.launch(ask(env={name: "{"}))


def test_a_link_that_an_agent_left_gets_nothing_mounted(ask, tmp_path):
    write_files(tmp_path, {"secret/key": "", "home/.claude/CLAUDE.md": "", "home/.codex/AGENTS.md": ""})
    for link in ("work/.claude", "work/.opencode", "home/.claude/projects", "home/.codex/skills"):
        (tmp_path / link).symlink_to(tmp_path / "secret")
    for agent in AGENTS:
        launch = registry.by_name(agent).launch(ask())
        assert tmp_path / "secret" not in [path.resolve() for path in (*launch.writable, *launch.readonly)]
    assert [path.name for path in (tmp_path / "secret").iterdir()] == ["key"]


def test_a_command_gets_the_state_of_a_cli_that_it_names_and_no_other(ask, tmp_path):
    assert registry.for_command("./my-codex.sh ~/.claude/x claude.py").launch(ask()).writable == ()
    assert list((tmp_path / "home").iterdir()) == list((tmp_path / "work").iterdir()) == []
    assert registry.for_command("cat | codex exec").launch(ask()).writable == (tmp_path / "home/.codex",)


def test_a_cli_does_not_see_the_session_that_the_goal_was_started_in(ask, tmp_path):
    write_files(tmp_path, {"bin/claude": '#!/bin/sh\necho "${CLAUDECODE-unset} $KEPT"'})
    request = ask(env={"CLAUDECODE": "1", "KEPT": "kept"})
    for adapter in (registry.by_name("claude"), registry.for_command("claude -p")):
        assert subprocess.check_output(adapter.launch(request).argv, env=request.env) == b"unset kept\n"


def test_installed_agents_are_those_on_the_given_path(tmp_path):
    write_files(tmp_path, {"gemini": "#!/bin/sh", "codex": "#!/bin/sh", "claude": "not executable"})
    assert [adapter.name for adapter in registry.installed({"PATH": str(tmp_path)})] == ["codex", "gemini"]


def test_an_unknown_agent():
    with pytest.raises(Invalid, match="cluade") as error:
        registry.by_name("cluade")
    assert "Did you mean claude? The known agents are claude, codex, opencode, gemini." in error.value.hint


def test_another_package_adds_an_agent(tmp_path, monkeypatch):
    files = {
        "extra-1.dist-info/METADATA": "Name: extra\nVersion: 1\n",
        "extra-1.dist-info/entry_points.txt": "[goald.agents]\nmine = extra_agent:Mine\nbroken = missing:Agent\n",
        "extra_agent.py": "from goald_adapters.agents.codex import Codex\nclass Mine(Codex): name = 'mine'\n",
    }
    write_files(tmp_path, files)
    monkeypatch.syspath_prepend(tmp_path)
    assert registry.by_name("mine").name == "mine"
    with pytest.raises(Invalid, match="No module named 'missing'"):
        registry.by_name("broken")
