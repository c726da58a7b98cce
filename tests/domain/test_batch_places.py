"""A batch's limit on concurrency, on the real commit loop with a fake clock."""

import pytest
from msgspec.structs import replace

from goald.domain import model
from goald.domain.batches.state import BatchCreated, Member
from goald.domain.contract import Budget
from goald.domain.goals import owner
from tests.support.scenes import Scene, created

NAMES = ("a", "b", "c")


@pytest.fixture
def scene(tmp_path):
    scene = Scene(tmp_path)
    scene.trees = dict.fromkeys(NAMES, "start")
    batch = BatchCreated("batch", "/project", "base", tuple(map(Member, NAMES)), concurrency=1)
    scene.do("batch", lambda _: [batch, *(replace(created(name, Budget(rounds=1)), batch="batch") for name in NAMES)])
    yield scene
    scene.close()


def at_work(scene):
    return [name for name in NAMES if scene.goal(name).attempt or scene.goal(name).verification]


def test_a_paused_goal_keeps_its_place_until_its_agent_has_gone(scene):
    scene.settle("a")
    scene.do("a", owner.pause)
    assert at_work(scene) == ["a"]
    scene.end_round("a", ending="stopped")
    assert at_work(scene) == ["b"]


def test_resumed_goals_run_their_checks_in_turn(scene):
    for name in NAMES:
        scene.settle(name)
        assert scene.end_round(name, tree="red").reason == "budget"
    scene.do("batch", lambda batch: model.resume(batch, Budget(rounds=1), scene.journal.world, scene.now))
    for name in NAMES:
        assert at_work(scene) == [name]
        scene.settle(name)
        assert scene.end_round(name, tree="green").status == "done"
