"""Budgets and the watchdog at work in mid-round. Real CLIs run against a scripted model; other agents are scripts."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.contracts import command, write_contract
from tests.support.model_server import Say, ScriptedModel, Shell
from tests.support.model_steps import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS
from tests.support.real_agents import agent_env

RUN = ("run", "fix it", "--id", "g", "--until", "grep -q fixed value.txt", "--no-review")


@pytest.fixture
def model(host):
    host.repo()
    with ScriptedModel() as scripted:
        yield scripted


@pytest.mark.slow
def test_a_silent_agent_is_ended_and_one_that_keeps_talking_is_not(host):
    host.repo()
    host.settings('silence_timeout = "1s"\n')
    assert "stopped printing" in host.run("sleep 600", "--rounds", "1", expect=20)["notices"][0]
    talker = "for _ in 1 2 3 4 5 6 7 8; do echo busy; sleep 0.2; done; echo fixed >value.txt"
    assert host.run(talker, goal_id="h")["rounds"] == 1


def test_a_commands_own_limit_message_is_no_round(host):
    host.repo()
    reset = (datetime.now(UTC) + timedelta(hours=3)).replace(minute=0, second=0, microsecond=0)
    local = reset.astimezone(ZoneInfo("Asia/Tokyo"))
    host.run(f'echo "You\'ve hit your limit · resets {local:%-I%P} (Asia/Tokyo)"', "--detach")
    status = host.until_status("waiting")
    assert (status["reason"], status["rounds"], datetime.fromisoformat(status["until"])) == ("provider", 0, reset)


def test_a_reviewers_limit_message_passes_nothing_and_is_not_held_against_the_agent(host):
    host.repo()
    host.run("echo fixed >value.txt", "--reviewer-cmd", 'echo "You\'ve hit your limit"', "--detach")
    status = host.until_status("waiting")
    assert (status["reason"], status["rounds"]) == ("provider", 1)
    assert host.events("g", "verification.judged") == []


def test_touching_a_file_and_what_checks_write_are_no_progress(host):
    """Only new content counts as progress."""
    host.repo()
    status = host.run("touch scratch.txt value.txt", until="date +%N >report.out; false", expect=20)
    assert (status["reason"], status["rounds"]) == ("stalled", 4)


@pytest.mark.real_agent
@pytest.mark.parametrize("limit", [("--tokens", "1500"), ("--cost", "0.008")])
def test_a_budget_ends_a_round_of_claude_code_in_its_course(host, model, limit):
    host.env |= agent_env("claude", host.root / "user", model)
    model.worker(Shell("true"), Shell("true"), Shell("sleep 600"))
    status = host.json(*RUN, "--agent", "claude", *limit, expect=20)
    assert (status["reason"], status["rounds"]) == ("budget", 1) and status["tokens"] >= 1500


@pytest.mark.real_agent
def test_a_batchs_total_ends_a_round_in_its_course(host, model):
    host.env |= agent_env("claude", host.root / "user", model)
    model.worker(Shell("true"), Shell("sleep 600"))
    path = write_contract(host.root, [command("C1", "false")])
    view = host.json("batch", "run", path, "--agent", "claude", "--total-tokens", "1500", expect=20)
    assert "total budget" in view["goals"][0]["detail"]


@pytest.mark.real_agent
def test_a_cost_budget_for_codex_needs_a_price(host, model):
    host.env |= agent_env("codex", host.root / "user", model)
    model.worker(Say("Done."))
    assert "price" in host.ctl(*RUN, "--agent", "codex", "--cost", "1", expect=2).stderr
    host.settings("[agents.codex]\nprice = {input = 1000, cached = 100, output = 2000}\n")
    status = host.json(*RUN, "--agent", "codex", "--cost", "1", expect=20)
    assert (status["agent"], status["reason"], status["rounds"]) == ("codex", "budget", 1)
    assert status["cost_usd"] == pytest.approx((INPUT_TOKENS * 1000 + CACHED_TOKENS * 100 + OUTPUT_TOKENS * 2000) / 1e6)
