"""`install`, `uninstall` and doctor's view of them. No agent CLI runs here."""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import goald_adapters
from goald.cli.hook_health import agent_checks
from goald.contracts.load import load_text
from goald.errors import Invalid
from goald_adapters import jsonc
from goald_adapters.install.harnesses import HARNESSES
from tests.sessions.support import payload, start
from tests.support.repos import write_files

GOALCTL = ["/opt/my tools/goalctl"]
SKILLS = Path(goald_adapters.__file__).parent / "skills"
THEIRS = {
    ".claude/settings.json": json.dumps(
        {"permissions": {"allow": ["Read"]}, "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "bell"}]}]}},
        indent="\t",
    ),
    ".mcp.json": '\ufeff{\r\n    "mcpServers": {\r\n        "é": {"command": "x"}\r\n    }\r\n}\r\n',
    ".codex/config.toml": '# Mine.\nmodel = "m"\n\n[mcp_servers.other]\ncommand = "x" # Keep.\n',
    ".gemini/settings.json": '{\n  // Mine.\n  "theme": "a//b" // Keep.\n}\n',
    "opencode.jsonc": '{\n  /* Mine. */\n  "mcp": {\n    "other": {},\n  },\n}\n',
}


def files_in(folder):
    paths = (path for path in folder.rglob("*") if ".git" not in path.parts)
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in paths}


def change(harness, goalctl):
    changes = harness.plan(goalctl)
    changes.apply(harness.root)
    return changes


@pytest.mark.parametrize("name", HARNESSES)
@pytest.mark.parametrize("scope", ["empty project", "used project", "user"])
def test_it_is_idempotent_and_leaves_no_trace(tmp_path, monkeypatch, name, scope):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path)})
    write_files(tmp_path, {} if scope == "empty project" else THEIRS)
    before, harness = files_in(tmp_path), HARNESSES[name](None if scope == "user" else tmp_path)

    change(harness, ["/old/goalctl"])
    change(harness, GOALCTL)

    events = ("session-start", "prompt", "pre-tool", "stop")
    assert harness.hook_commands() == {event: f"'/opt/my tools/goalctl' hook {name} {event}" for event in events}
    assert not any(b"/old/" in (content or b"") for content in files_in(tmp_path).values())
    assert sorted(path.name for path in (harness.folder / "skills").iterdir()) == sorted(
        p.name for p in SKILLS.iterdir()
    )
    assert harness.plan(GOALCTL).pending == {}
    change(harness, None)
    assert files_in(tmp_path) == before


def test_the_users_own_settings_and_skills_stay(tmp_path):
    write_files(tmp_path, THEIRS | {".claude/skills/write-goal/SKILL.md": "mine"})
    (tmp_path / ".claude/settings.json").rename(tmp_path / "dotfile")
    (tmp_path / ".claude/settings.json").symlink_to("../dotfile")
    (tmp_path / "dotfile").chmod(0o600)
    assert "write-goal alone" in change(HARNESSES["claude"](tmp_path), GOALCTL).notes[0]
    change(HARNESSES["codex"](tmp_path), GOALCTL)

    kept = json.loads((tmp_path / "dotfile").read_text())
    assert [group["hooks"][0]["command"] for group in kept["hooks"]["Stop"]] == [
        "bell",
        f"'{GOALCTL[0]}' hook claude stop",
    ]
    assert (kept["permissions"]["allow"], (tmp_path / "dotfile").stat().st_mode & 0o777) == (
        ["Read", "mcp__goald"],
        0o600,
    )
    assert list(tomllib.loads((tmp_path / ".codex/config.toml").read_text())["mcp_servers"]) == ["other", "goald"]
    change(HARNESSES["claude"](tmp_path), None)
    assert (tmp_path / ".claude/skills/write-goal/SKILL.md").read_text() == "mine"


@pytest.mark.parametrize("broken", ['{"mcpServers": ', '{"mcpServers": []}', "[]", '{"a": 1 "b": 2}', "{1: 2}"])
def test_one_unreadable_file_stops_it_before_any_change(tmp_path, broken):
    (tmp_path / ".mcp.json").write_text(broken)
    with pytest.raises(Invalid, match=r"\.mcp\.json"):
        change(HARNESSES["claude"](tmp_path), GOALCTL)
    assert list(files_in(tmp_path)) == [".mcp.json"]


VALUES = st.recursive(
    st.text('a/"*,}') | st.integers(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("k/"), inner, max_size=2),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.dictionaries(st.text("ab/"), VALUES, max_size=3), VALUES, st.sampled_from([None, 2, "\t"]))
def test_adding_a_member_and_taking_it_out_gives_the_same_text(theirs, ours, indent):
    before = json.dumps(theirs, indent=indent)
    added = jsonc.with_child(before, jsonc.parse(before), "ours", ours)
    assert json.loads(added) == theirs | {"ours": ours}
    root = jsonc.parse(added)
    assert jsonc.without_child(added, root, root.member("ours")) == before


def test_the_installed_command_blocks_with_a_bare_path_and_doctor_sees_when_it_fired(host, monkeypatch):
    def hooks_check():
        with host.client() as client:
            return next(
                check for check in agent_checks(client, host.project) if check["name"].startswith("codex hooks")
            )

    start(host)
    monkeypatch.setattr("os.environ", host.env)
    assert host.json("install", "codex", "--dry-run")["written"]
    assert not (host.project / ".codex").exists()
    assert "/hooks" in host.ctl("install", "codex").stdout
    assert (hooks_check()["status"], hooks_check()["message"].count("never")) == ("warn", 4)

    path = host.project / ".codex/hooks.json"
    command = json.loads(path.read_text())["hooks"]["Stop"][0]["hooks"][0]["command"]
    env = {"PATH": "/nonexistent", "GOALD_HOME": str(host.home)}
    done = subprocess.run(command, shell=True, input=payload(host), env=env, capture_output=True, text=True)
    assert json.loads(done.stdout)["decision"] == "block"
    assert re.search(r"pre-tool never, stop .* ago", hooks_check()["message"])

    (host.root / "goalctl").write_text("#!/bin/sh\n")  # With no execute bit.
    path.write_text(path.read_text().replace(command.split()[0], str(host.root / "goalctl")))
    assert (hooks_check()["status"], "exits with 126" in hooks_check()["message"]) == ("fail", True)
    planted = json.dumps(f"touch {host.root}/ran; goalctl")[1:-1]
    path.write_text(path.read_text().replace(str(host.root / "goalctl"), planted))
    assert (hooks_check()["status"], (host.root / "ran").exists()) == ("warn", False)
    host.ctl("uninstall", "codex")
    assert not (host.project / ".codex").exists()


def test_the_contract_in_the_skill_is_valid():
    example = re.search(r"```yaml\n(.*?)```", (SKILLS / "write-goal/SKILL.md").read_text(), re.DOTALL)[1]
    assert load_text(example, Path(".goald/goals/csv-keeps-zeros/goal.yaml")).problems == ()
