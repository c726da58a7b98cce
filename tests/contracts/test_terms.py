"""What a contract's terms do to a running goal and to its prompt, on a fake clock. The test plays the agent."""

import pytest
from msgspec.structs import replace

from goald.domain import contract as c
from goald.domain.evidence import CheckResult
from goald.domain.goals import amendments, owner
from goald.domain.goals.terms import Locked
from goald.projections.prompt import round_prompt
from goald.projections.session_text import launch_question
from tests.support.scenes import Scene, created

GUESS, VETO = c.Assumption("A1", "Prices have two decimals"), c.Assumption("A2", "Old rows may go", status="vetoed")


@pytest.fixture
def scene(tmp_path):
    made = Scene(tmp_path)
    yield made
    made.close()


def steer(scene):
    scene.do("g", lambda goal: owner.steer(goal, "Look at the lexer", scene.journal.world, scene.now))
    return scene.goal()


@pytest.mark.parametrize(("rule", "status"), [("steer", "running"), ("pause", "paused")])
def test_an_owners_message_steers_or_pauses(scene, rule, status):
    scene.start(terms={"autonomy": c.Autonomy(on_user_message=rule)})
    assert steer(scene).status == status


@pytest.mark.parametrize(("rule", "goes_on"), [("pause", False), ("resume-on-message", True)])
def test_a_message_ends_a_pause_only_if_the_contract_says_so(scene, rule, goes_on):
    scene.start(terms={"autonomy": c.Autonomy(on_interrupt=rule)})
    scene.do("g", owner.pause)
    scene.end_round(ending="stopped")
    assert (steer(scene).status != "paused") == goes_on


@pytest.mark.parametrize(("rule", "rounds"), [("pause", 3), ("continue", 15)])
def test_a_stall_is_told_to_the_agent_and_then_stops_the_goal(scene, rule, rounds):
    assert "no progress" not in round_prompt(scene.start(terms={"autonomy": c.Autonomy(on_stall=rule)}), scene.now, "")
    assert "The last 1 round made no progress" in round_prompt(scene.end_round(), scene.now, "")
    while scene.goal().attempt:
        scene.end_round()
    assert (scene.goal().reason, scene.goal().rounds) == ("stalled", rounds)


@pytest.mark.parametrize(
    ("allowed", "change", "applies"),
    [
        ("budget", {"budget": c.Budget(9)}, True),
        ("plan", {"budget": c.Budget(9)}, False),
        ("plan", {"plan": (c.Step("S1", "Begin"),), "assumptions": (replace(GUESS, text="Three"), VETO)}, True),
        ("plan", {"assumptions": (GUESS,)}, False),
        ("plan", {"assumptions": (GUESS, replace(VETO, status="assumed"))}, False),
        ("plan", {"assumptions": (replace(GUESS, status="confirmed"), VETO)}, False),
        ("plan", {"constraints": ("Another",)}, False),
    ],
)
def test_an_agent_amends_only_within_its_classes_and_never_the_owners_word(scene, allowed, change, applies):
    goal = scene.start(terms={"autonomy": c.Autonomy(amend=(allowed,)), "assumptions": (GUESS, VETO)})
    proposal = Locked(replace(goal.contract, **change), "f" * 64)
    scene.do("g", lambda goal: amendments.propose(goal, proposal, "It is needed", None))
    kinds = [decision.kind for decision in scene.goal().decisions.values()]
    assert (scene.goal().generation, kinds) == ((2, []) if applies else (1, ["amendment"]))


@pytest.mark.parametrize(("allowed", "generation"), [(("recover", "plan"), 2), (("recover",), 1), (("plan",), 1)])
def test_an_edit_on_disk_is_adopted_only_if_recover_and_its_class_are_allowed(scene, allowed, generation):
    goal = scene.start(terms={"autonomy": c.Autonomy(amend=allowed)})
    found = Locked(replace(goal.contract, plan=(c.Step("S1", "Begin"),)), "f" * 64)
    scene.do("g", lambda goal: amendments.compare_with_disk(goal, amendments.Divergence(found.lock, found)))
    assert scene.goal().generation == generation


def test_the_prompt_gives_the_budget_as_counted_and_a_veto_as_one(scene):
    scene.start(budget=c.Budget(10), terms={"assumptions": (VETO,)})
    prompt = round_prompt(scene.end_round(tree="new"), scene.now, "")
    assert "Spent so far: 1 of 10 rounds." in prompt and "never assume: Old rows may go" in prompt


def test_the_owner_sees_limits_and_guesses_before_a_launch():
    terms = {"non_goals": ("A new parser",), "assumptions": (GUESS, VETO)}
    question = launch_question(created("g", c.Budget(4, 3600), terms))
    assert all(words in question for words in ("Budget: 4 rounds, 1h", "A new parser", GUESS.text))


def test_a_round_of_a_long_plan_hears_only_of_its_own_step_and_of_what_broke(scene):
    numbers = range(1, 501)
    goal = scene.start()
    criteria = tuple(c.Criterion(f"C{n}", f"Story {n} holds.", c.CommandCheck(f"test {n}")) for n in numbers)
    plan = tuple(c.Step(f"S{n}", f"Story {n}", proves=(f"C{n}",)) for n in numbers)
    goal.locked = Locked(replace(goal.contract, criteria=criteria, plan=plan, step_per_round=True), "")
    goal.steps_done = [f"S{n}" for n in range(1, 200)]
    goal.results = {f"C{n}": CheckResult(f"C{n}", "", goal.tree, n < 200 and n != 7, f"Output {n}.") for n in numbers}
    prompt = round_prompt(goal, scene.now, "")
    assert [n for n in numbers if f"Story {n} holds." in prompt] == [7, 200]
    assert [n for n in numbers if f"Output {n}." in prompt] == [7, 200]
    assert "Do only S200" in prompt and len(prompt) < 5000
