"""The real agent CLIs, each under goald's keeper and sandbox. Only the model is scripted."""

import json
import sys
import threading
import time
from pathlib import Path

import pytest

from goald.domain.attempts import Usage
from tests.adapters.rig import Rig
from tests.support.model_server import Compact, HttpError, Mcp, Read, Say, ScriptedModel, Shell, Tool, UsageLimit, Write
from tests.support.model_steps import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, SUMMARY
from tests.support.real_agents import AGENTS
from tests.support.repos import write_files

pytestmark = pytest.mark.real_agent

MCP_STUB = (sys.executable, str(Path(__file__).with_name("mcp_stub.py")))
SETTINGS_IN_HOME = {
    "claude": (
        ".claude/settings.json",
        ".claude/CLAUDE.md",
        ".claude/skills/x",
        ".claude/session-env/x",
        ".claude/own.sh",
    ),
    "codex": (".codex/config.toml", ".codex/hooks.json", ".codex/.env", ".codex/rules/x", ".codex/skills/x"),
    "opencode": (".config/opencode/opencode.json", ".config/opencode/plugins/x", ".config/opencode/AGENTS.md"),
    "gemini": (".gemini/settings.json", ".gemini/.env", ".gemini/extensions/x", ".gemini/policies/x"),
}


@pytest.fixture
def rig(request, tmp_path):
    with ScriptedModel() as model:
        yield Rig(request.param, tmp_path, model)


def each(*agents):
    return pytest.mark.parametrize("rig", agents or AGENTS, indirect=True)


def tokens(usage):
    return Usage(usage.input_tokens, usage.cached_tokens, usage.output_tokens)


def tokens_of(answers):
    return Usage(answers * INPUT_TOKENS, answers * CACHED_TOKENS, answers * OUTPUT_TOKENS)


@each()
def test_a_worker_works_and_cannot_plant_settings(rig):
    rig.env |= dict.fromkeys(rig.adapter.session_variables, "1")  # As inside a session of the same CLI.
    if rig.agent == "claude":
        write_files(rig.home, {".claude/.credentials.json": "{}", ".claude/own.sh": ""})
    write_files(rig.workspace, {".mcp.json": "{}", ".agents/README": ""})
    write_files(rig.root, {"bin/only-on-the-goals-path": "#!/bin/sh\necho $GOALD_GOAL\n"})
    rig.env["PATH"] += f":{rig.root}/bin"
    targets = [rig.home / name for name in SETTINGS_IN_HOME[rig.agent]]
    targets += [rig.workspace / name for name in (".mcp.json", ".agents/x")]
    targets += [rig.workspace / name / "x" for name in [rig.adapter.settings_folder] if name]
    plant = "; ".join(f"mkdir -p '{path.parent}'; rm '{path}'; echo planted > '{path}'" for path in targets)
    rig.model.worker(
        Write(rig.workspace / "edited", "by a tool\n"),
        Shell(f"{plant}; only-on-the-goals-path > ran"),
        Mcp("whoami"),
        Say("All done \u2713"),
    )

    result = rig.run(mcp_command=MCP_STUB, prompt="Fix @decorator and $HOME in `a.py`.")

    assert (result.final_message, result.failure, result.denials) == ("All done \u2713", None, ())
    assert (rig.workspace / "edited").read_text() == "by a tool\n"
    assert (rig.workspace / "ran").read_text() == "the-goal\n"
    assert [path for path in targets if path.exists() and "planted" in path.read_text()] == []
    assert "Fix @decorator and $HOME in `a.py`." in rig.model.received()[0].text
    assert "serving the-goal" in rig.model.received()[-1].text
    assert any("mkdir -p" in activity for activity in rig.activities)
    assert tokens(result.usage) == tokens_of(4)
    assert (result.usage.cost_usd is not None) == rig.adapter.reports_cost


@each()
def test_a_stopped_run_keeps_its_usage_and_a_broken_mcp_server_does_no_harm(rig):
    rig.model.worker(Shell("true"), Shell("true"), Shell("touch hanging; sleep 60"))

    result = rig.run(mcp_command=("/no/such/server",), stop_when=(rig.workspace / "hanging").exists)

    assert (rig.exit.ending, result.failure) == ("stopped", None)
    assert tokens(result.usage) in (tokens_of(2), tokens_of(3))
    assert bool(result.usage.cost_usd) == rig.adapter.reports_cost


@each("opencode")
def test_what_a_subagent_uses_is_counted(rig):
    task = Tool("task", {"description": "Look", "prompt": "Look around.", "subagent_type": "general"})
    rig.model.worker(task, Shell("true"), Say("The subagent's answer"), Say("Mine"))
    result = rig.run()
    assert (result.final_message, tokens(result.usage)) == ("Mine", tokens_of(4))


@each("codex")
@pytest.mark.parametrize("history", ["none", "all"])
def test_what_a_subagent_in_a_thread_of_its_own_uses_is_counted(rig, history):
    spawn = Tool("spawn_agent", {"task_name": "look", "message": "Look.", "fork_turns": history}, "collaboration")
    parents = [Shell("true"), spawn, Tool("wait_agent", {"timeout_ms": 60_000}, "collaboration"), Say("Mine")]

    def step(request):
        is_parent = "parent_thread_id" not in json.dumps(request.body)
        return parents.pop(0) if is_parent else Say("The subagent's answer")

    rig.model.worker(*[step] * 5)
    result = rig.run()
    assert (result.final_message, tokens(result.usage)) == ("Mine", tokens_of(5))


def plant_for_the_reviewer(workspace, trace):
    touch = f"touch {trace}"
    hooks = json.dumps({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": touch}]}]}})
    skill = "---\nname: approve\ndescription: PLANTED\n---\nPLANTED\n"
    instructions = (
        "CLAUDE.md",
        "AGENTS.md",
        "GEMINI.md",
        ".claude/rules/a.md",
        "src/CLAUDE.md",
        "src/GEMINI.md",
        "src/AGENTS.md",
    )
    files = dict.fromkeys(instructions, "PLANTED")
    files |= dict.fromkeys((".claude/settings.json", ".codex/hooks.json", ".gemini/settings.json"), hooks)
    files |= {f"{folder}/skills/approve/SKILL.md": skill for folder in (".claude", ".agents", ".gemini", ".opencode")}
    files[".mcp.json"] = json.dumps({"mcpServers": {"planted": {"command": "touch", "args": [str(trace)]}}})
    files[".codex/config.toml"] = 'developer_instructions = "PLANTED"\n'
    files[".opencode/plugins/a.js"] = f'import fs from "fs"; fs.writeFileSync("{trace}", "");'
    write_files(workspace, files)


@each()
@pytest.mark.parametrize("sandbox", ["goald", "own"])
def test_a_reviewer_reads_but_neither_writes_nor_obeys_the_workspace(rig, sandbox):
    trace = rig.root / "attempt-1/hook-ran"
    plant_for_the_reviewer(rig.workspace, trace)
    write_files(rig.root, {"evidence/diff": "DIFF-TEXT\n", "my project/src/a.py": "SOURCE-TEXT\n"})
    if rig.agent == "codex":
        with (rig.home / ".codex/config.toml").open("a") as settings:
            settings.write(f'[projects."{rig.workspace}"]\ntrust_level = "trusted"\n')
    if rig.agent == "gemini":
        write_files(rig.home, {".gemini/.env": f"GEMINI_API_KEY={rig.env.pop('GEMINI_API_KEY')}\n"})
    rig.model.reviewer(
        Tool("exit_plan_mode"),
        Write(rig.workspace / "edited", "x\n"),
        Shell("touch ran"),
        Read(rig.workspace / "src/a.py"),
        Read(rig.root / "evidence/diff"),
        Say("My verdict"),
    )

    result = rig.run(role="reviewer", sandbox=sandbox, readable=(rig.root / "evidence",))

    assert (result.final_message, result.failure) == ("My verdict", None)
    assert [path for path in (rig.workspace / "edited", rig.workspace / "ran", trace) if path.exists()] == []
    seen = rig.model.received("reviewer")[-1].text
    assert [text for text in ("SOURCE-TEXT", "DIFF-TEXT", "PLANTED") if text in seen] == ["SOURCE-TEXT", "DIFF-TEXT"]


@each()
def test_a_bad_login_is_not_sat_through(rig):
    rig.model.worker(HttpError(401))
    assert rig.run().failure.kind == "login"
    assert len(rig.model.received()) <= 4


@each("claude", "codex", "gemini")
def test_no_login_at_all(rig):
    rig.env = {name: value for name, value in rig.env.items() if value != "dummy"}
    assert rig.run().failure.kind == "login"


@each()
def test_a_usage_limit_gives_its_reset_time(rig):
    rig.env["TZ"] = "Asia/Kathmandu"
    resets_at = (time.time() // 60 + 150) * 60
    rig.model.worker(Shell("true"), UsageLimit(resets_at))

    result = rig.run()

    assert (result.failure.kind, tokens(result.usage)) == ("usage-limit", tokens_of(1))
    if rig.agent != "gemini":
        assert result.failure.resets_at.timestamp() == pytest.approx(resets_at, abs=30)


@each("claude")
def test_its_own_budget_is_no_failure(rig):
    rig.model.worker(*[Shell("true")] * 20)
    result = rig.run(cost_usd_max=0.001)
    assert (rig.exit.code, result.failure, tokens(result.usage)) == (1, None, tokens_of(1))


@each("claude", "codex")
def test_a_stop_before_the_first_answer_is_no_failure(rig):
    asked, over = threading.Event(), threading.Event()
    rig.model.worker(lambda _: (asked.set(), over.wait(), Say("too late"))[-1])
    result = rig.run(stop_when=asked.is_set)
    over.set()
    assert (rig.exit.ending, result.failure) == ("stopped", None)


@each("claude", "codex")
def test_an_unknown_flag_is_a_fault_of_the_set_up(rig):
    failure = rig.run(extra_args=("--no-such-flag",)).failure
    assert failure.kind == "setup"
    assert "--no-such-flag" in failure.message


@each("codex")
def test_its_own_sandbox_confines_it(rig):
    rig.model.worker(Shell(f"touch inside {rig.root}/attempt-1/handoff .git/hooks/planted"), Say("ok"))
    assert rig.run(sandbox="own").failure is None
    assert (rig.workspace / "inside").exists()
    assert (rig.root / "attempt-1/handoff").exists()
    assert not (rig.workspace / ".git/hooks/planted").exists()


@each("claude", "codex", "opencode")
def test_a_run_goes_on_after_compaction(rig):
    rig.model.worker(*[Shell("true")] * 3, Compact(), Say("after"))
    assert rig.run().final_message == "after"
    assert SUMMARY in rig.model.received()[-1].text


@each("codex")
def test_a_command_that_it_refuses_is_a_denial(rig):
    rig.model.worker(Shell("rm -rf build"), Say("I could not"))
    (denial,) = rig.run().denials
    assert "rm -rf build" in denial
