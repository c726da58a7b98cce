"""Runaway loops, provider faults and lost counters, on a fake clock."""

from datetime import timedelta

import pytest

from goald.domain.attempts import Failure, Handoff, Usage
from goald.domain.contract import Budget
from goald.domain.goals import agent, events, outcomes, owner
from goald.domain.goals.terms import AgentChoice
from goald.domain.lifecycle import FINAL, TRANSITIONS
from goald.errors import Refused
from goald.projections.prompt import round_prompt
from goald.projections.status import goal_view
from tests.support.scenes import CLAIM, START, Scene, verdict_on

LIMIT = Failure("usage-limit", "You've hit your limit", START + timedelta(hours=5))


@pytest.fixture
def scene(tmp_path):
    made = Scene(tmp_path)
    yield made
    made.close()


def test_a_usage_limit_is_waited_out_and_the_same_round_repeats_uncharged(scene):
    scene.start()
    goal = scene.end_round(failure=LIMIT)
    assert (goal.status, goal.until, goal.rounds) == ("waiting", LIMIT.resets_at, 0)
    scene.restart()
    scene.pass_time(hours=4, minutes=59)
    assert scene.goal().attempt is None
    scene.pass_time(minutes=1)
    assert (scene.goal().attempt.round, scene.goal().counters.rounds_without_progress) == (1, 0)


def test_a_limit_holds_other_goals_on_that_provider_only(scene):
    scene.start()
    scene.end_round(failure=LIMIT)
    assert scene.start("same").status == "waiting"
    assert scene.start("other", agent=AgentChoice("codex")).attempt.round == 1
    scene.pass_time(hours=5)
    assert scene.goal("same").attempt.round == 1


def test_the_fallback_agent_works_only_during_the_limit(scene):
    scene.start(fallback=AgentChoice("codex"))
    assert scene.end_round(failure=LIMIT).attempt.agent.name == "codex"
    scene.pass_time(hours=5)
    assert scene.end_round().attempt.agent.name == "claude"


@pytest.mark.parametrize("kind", ["outage", "usage-limit"])
def test_back_off_grows_to_a_bound_and_then_asks_the_owner(scene, kind):
    scene.start()
    waits = []
    while (goal := scene.end_round(failure=Failure(kind, "down"))).status == "waiting":
        waits.append((goal.until - scene.now).total_seconds())
        scene.pass_time(seconds=waits[-1])
    assert waits == sorted(waits) and waits[0] < waits[-1] == 1800
    assert (goal.status, goal.reason, goal.rounds) == ("needs-decision", "provider", 0)


def test_a_reset_time_in_the_past_causes_no_busy_loop(scene):
    scene.start()
    assert scene.end_round(failure=Failure("usage-limit", "limit", START - timedelta(minutes=1))).until > scene.now


def test_a_bad_login_stops_at_once(scene):
    scene.start()
    goal = scene.end_round(failure=Failure("login", "Invalid API key"))
    assert (goal.reason, goal.rounds) == ("provider", 0) and "Invalid API key" in goal.detail


def test_work_finished_just_before_a_limit_counts(scene):
    scene.start()
    assert scene.end_round(tree="green", failure=LIMIT).status == "done"


def test_a_declared_wait_launches_nothing_is_no_stall_and_wakes_once_across_a_restart(scene):
    scene.start()
    for number in range(1, 6):
        scene.do("g", lambda goal: agent.wait(goal, 60, "CI", scene.now))
        assert scene.end_round().status == "waiting"
        scene.pass_time(seconds=59)
        scene.restart()
        assert scene.goal().attempt is None
        scene.pass_time(seconds=1)
        scene.pass_time(seconds=1)
        assert scene.goal().attempts_started == number + 1


def test_the_backstop_ends_a_goal_that_has_no_budget(scene):
    scene.start()
    while scene.goal().attempt:
        scene.do("g", lambda goal: [events.StepChanged(f"S{goal.rounds}", done=True)])
        scene.end_round()
    assert (scene.goal().reason, scene.goal().rounds) == ("budget", 200)


def test_an_agent_that_only_ever_waits_is_stopped(scene):
    scene.start()
    while scene.goal().attempt:
        scene.do("g", lambda goal: agent.wait(goal, 1, "", scene.now))
        scene.end_round()
        scene.pass_time(seconds=1)
    assert (scene.goal().reason, scene.goal().rounds) == ("stalled", 15)


def test_a_pause_during_a_wait_holds_and_paused_time_is_not_spent(scene):
    scene.start(budget=Budget(wall_s=3600))
    scene.end_round(failure=Failure("outage", "down"))
    scene.do("g", owner.pause)
    scene.settle()
    scene.restart()
    scene.pass_time(days=2)
    assert (scene.goal().status, scene.goal().attempts_started) == ("paused", 1)
    scene.do("g", lambda goal: owner.resume(goal, Budget(), scene.journal.world, scene.now))
    assert scene.settle().attempt.round == 1


def test_at_80_percent_the_owner_is_told_once_and_the_prompt_repeats_the_constraints(scene):
    scene.start(budget=Budget(tokens=1000), terms={"constraints": ("Keep the API",)})
    assert round_prompt(scene.end_round(tree="1", usage=Usage(700)), scene.now, "").count("Keep the API") == 1
    assert round_prompt(scene.end_round(tree="2", usage=Usage(100)), scene.now, "").count("Keep the API") == 2
    assert scene.end_round(tree="3", usage=Usage(300)).reason == "budget"
    assert sum(isinstance(event, events.BudgetWarned) for event in scene.journal.history("g")) == 1
    with pytest.raises(Refused, match="tokens"):
        scene.do("g", lambda goal: owner.resume(goal, Budget(rounds=5), scene.journal.world, scene.now))
    scene.do("g", lambda goal: owner.resume(goal, Budget(tokens=500), scene.journal.world, scene.now))
    assert scene.goal().budget.tokens == 1600


def test_the_wall_budget_stops_a_round_and_a_wait(scene):
    scene.start(budget=Budget(wall_s=100))
    scene.start("waits", budget=Budget(wall_s=100), agent=AgentChoice("codex"))
    scene.end_round("waits", failure=LIMIT)
    scene.pass_time(seconds=101)
    assert (scene.goal().stopping, scene.goal("waits").reason) == ("budget", "budget")
    goal = scene.end_round(ending="stopped")
    assert (goal.reason, goal.rounds) == ("budget", 1)


def test_a_denial_stops_nothing_by_itself_but_is_named_at_a_stall(scene):
    scene.start()
    denied = {"notices": ("The agent's CLI denied: make deploy",)}
    assert all(scene.end_round(tree=str(number), **denied).attempt for number in range(5))
    goal = [scene.end_round(**denied) for _ in range(3)][-1]
    assert goal.reason == "stalled" and "make deploy" in goal.detail and "C1" in goal.detail


def test_different_blockers_and_placeholders_are_no_repeat(scene):
    scene.start()
    handoffs = [Handoff("blocked", blocker="No key"), Handoff("blocked", blocker="No database")]
    handoffs += [Handoff("active", blocker="none")] * 2 + [Handoff("blocked", blocker="No key")]
    assert all(scene.end_round(tree=str(n), handoff=handoff).attempt for n, handoff in enumerate(handoffs))
    assert scene.end_round(tree="x", handoff=Handoff("blocked", blocker="no  KEY.")).reason == "blocked"


def test_results_of_an_attempt_or_check_that_is_over_change_nothing(scene):
    scene.start()
    before = goal_view(scene.end_round(tree="1"))
    scene.do("g", lambda _: [events.AttemptEnded(1, "exited", usage=Usage(5), handoff=CLAIM)])
    scene.do("g", lambda goal: outcomes.verified(goal, 2, goal.locked.lock, verdict_on("green", "full")))
    assert goal_view(scene.goal()) == before


def test_a_restart_after_every_command_changes_no_counter(tmp_path):
    def play(home, restart):
        home.mkdir()
        scene = Scene(home)
        scene.start(budget=Budget(rounds=9))
        for ended in ({"handoff": CLAIM}, {"failure": Failure("outage", "x")}, {"tree": "1"}, {"handoff": CLAIM}):
            scene.end_round(**ended)
            scene.pass_time(seconds=5)
            if restart:
                scene.restart()
        goal = scene.goal()
        scene.close()
        return goal

    assert play(tmp_path / "a", restart=True) == play(tmp_path / "b", restart=False)


def test_nothing_leaves_a_final_status_and_only_judged_work_becomes_done():
    assert not any(TRANSITIONS[status] for status in FINAL)
    assert {status for status, after in TRANSITIONS.items() if "done" in after} == {
        "verifying",
        "paused",
        "needs-decision",
    }
