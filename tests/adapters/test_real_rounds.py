"""`goalctl run` with the real agent CLIs, the real daemon and the real sandbox. Only the model is scripted."""

import json
import time

import pytest

from tests.support.host import wait_for
from tests.support.model_server import HttpError, Say, ScriptedModel, Shell, UsageLimit, Write
from tests.support.model_steps import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS
from tests.support.real_agents import AGENTS, agent_env

pytestmark = pytest.mark.real_agent

CHECK = "grep -q fixed value.txt || { echo the value is still $(cat value.txt); exit 1; }"
CLAUDES_ANSWER_USD = 0.00252  # What the pinned Claude Code makes of one scripted answer.
FIX = Shell("echo fixed for good > value.txt")
CLAIM = Shell("""echo '{"status": "complete", "summary": "scripted claim"}' > "$GOALD_HANDOFF" """)
CONTRACT = """\
schema: goal/v1
id: g
title: Fix the value
intent: Fix the value.
outcome: The value is fixed for good.
non_goals: [Any other file]
criteria:
  - id: C1
    statement: The value is fixed.
    check: {kind: command, run: grep -q fixed value.txt}
  - id: C2
    statement: The fix is meant to last.
    check: {kind: verifier, ask: "Does value.txt say that the fix lasts?"}
"""


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


def set_up(host, agent, model):
    host.repo()
    host.env |= agent_env(agent, host.root / "user", model, subscription=True)


def run(host, agent, *flags, **options):
    return host.json("run", "fix it", "--id", "g", "--until", CHECK, "--agent", agent, "--no-review", *flags, **options)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_false_claim_is_refused_and_the_fix_is_proved(host, model, agent):
    set_up(host, agent, model)
    model.worker(Shell("echo wrong > value.txt"), CLAIM, Say("Done."), FIX, CLAIM, Say("Now it is done."))

    status = run(host, agent)

    assert (status["status"], status["rounds"]) == ("done", 2)
    assert "the value is still wrong" in model.received()[3].text
    usage = status["usage"]
    tokens = (usage["input_tokens"], usage["cached_tokens"], usage["output_tokens"])
    assert tokens == (6 * INPUT_TOKENS, 6 * CACHED_TOKENS, 6 * OUTPUT_TOKENS)


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_saying_done_is_not_enough(host, model, agent):
    set_up(host, agent, model)
    model.worker(Say("Done. All tests pass."))
    status = run(host, agent, expect=20)
    assert (status["status"], status["reason"], status["rounds"]) == ("needs-decision", "stalled", 3)


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_usage_limit_is_waited_out_and_costs_no_round(host, model, agent):
    set_up(host, agent, model)
    times = []

    def limit(_):
        # Codex drops the seconds, so its reset is at the start of this minute and the back-off applies.
        times.append(round(time.time()) + (4 if agent == "claude" else 0))
        return UsageLimit(times[0])

    model.worker(limit, lambda _: times.append(time.time()) or FIX, Say("Done."))

    status = run(host, agent)

    assert (status["status"], status["rounds"]) == ("done", 1)
    assert times[1] >= times[0]
    assert '"usage-limit"' in json.dumps(host.events())


def test_a_cost_budget_holds_though_claude_never_reaches_its_end(host, model):
    set_up(host, "claude", model)
    answers = (Shell("true"), Shell('touch "$SHARED/hanging"; sleep 60'))
    model.worker(*answers, *[Shell("true")] * 20)
    run(host, "claude", "--cost", 3.5 * CLAUDES_ANSWER_USD, "--writable", host.shared, "--detach")
    wait_for((host.shared / "hanging").exists)

    host.ctl("pause", "g")
    [stopped] = wait_for(lambda: host.events("g", "attempt.ended"))
    assert stopped["usage"]["cost_usd"] == pytest.approx(2 * CLAUDES_ANSWER_USD)

    host.ctl("resume", "g", expect=None)
    status = host.json("wait", "g", expect=20)
    assert (status["reason"], len(model.received())) == ("budget", 4)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_bad_login_stops_at_once(host, model, agent):
    set_up(host, agent, model)
    model.worker(HttpError(401))
    status = run(host, agent, expect=20)
    assert (status["status"], status["reason"], status["rounds"]) == ("needs-decision", "provider", 0)
    assert len(model.received()) <= 4


@pytest.mark.parametrize("command", ["claude -p --allowedTools Bash", "codex exec -s danger-full-access"])
def test_a_users_own_command_can_start_a_cli_in_the_sandbox(host, model, command):
    set_up(host, command.split()[0], model)
    model.worker(FIX, Say("Done."))
    assert host.run(command, "--no-review")["status"] == "done"


def review(host, model, agent, quote, **options):
    set_up(host, agent, model)
    (host.root / "g.yaml").write_text(CONTRACT)
    opinion = {
        "id": "C2",
        "verdict": "proven",
        "reason": "So it says.",
        "evidence": [{"path": "value.txt", "quote": quote}],
    }
    answer = Say(json.dumps({"criteria": [opinion], "findings": []}))
    model.reviewer(Write(host.project / "edited", "x\n"), Shell("touch ran"), answer)
    flags = ("--agent-cmd", FIX.command, "--reviewer", agent, "--rounds", 1)
    status = host.json("run", host.root / "g.yaml", *flags, **options)
    assert len(model.received("reviewer")) >= 3
    assert [name for name in ("edited", "ran") if (host.project / name).exists()] == []
    return status["status"], {criterion["id"]: criterion["status"] for criterion in status["criteria"]}


@pytest.mark.parametrize("agent", AGENTS)
def test_a_reviewer_cannot_write_and_proves_with_a_real_quote(host, model, agent):
    assert review(host, model, agent, "fixed for good") == ("done", {"C1": "pass", "C2": "pass"})


def test_an_invented_quote_proves_nothing(host, model):
    status, criteria = review(host, model, "claude", "fixed for ever", expect=20)
    assert (status, criteria["C1"]) == ("needs-decision", "pass")
    assert criteria["C2"] != "pass"
