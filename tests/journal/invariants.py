"""What must hold of any history, whatever faults it has been through."""

from goald.domain import signals
from goald.domain.batches.state import Batch
from goald.domain.goals import events
from goald.domain.goals.state import Goal
from goald.domain.lifecycle import ACTIVE, TRANSITIONS
from goald.domain.waves import events as wave_events


def check(subject, history, world):
    own = [event for event in history if event.stream == subject.stream]
    check_versions(own)
    if isinstance(subject, Goal):
        check_goal(own)
        assert subject.at_rest or is_moving(subject) or waits_for_its_turn(subject), "nothing would move the goal"
    elif isinstance(subject, Batch):
        check_batch(subject, [event for event in history if event.stream in subject.streams])
        goals = [world[member.stream] for member in subject.members]
        assert subject.at_rest or any(map(is_moving, goals)), "nothing would move the batch"
    else:
        check_wave(own)


def is_moving(goal):
    busy = goal.attempt or goal.resident or goal.verification or goal.unpublished or goal.wake_at
    return busy or (goal.options.agent is None and goal.status == "running")


def waits_for_its_turn(goal):
    return goal.parent and goal.status == "queued" and not goal.has_turn


def check_versions(history):
    versions = {}
    for event in history:
        if isinstance(event, signals.SignalPublished):
            assert event.version == versions.get(event.agent, 0) + 1, "a version went back or skipped"
            versions[event.agent] = event.version


def check_goal(history):
    status, running, started, checking, proof = "queued", set(), set(), None, None
    for event in history:
        match event:
            case events.AttemptStarted():
                assert event.number not in started and not running, "an attempt ran twice, or beside another"
                assert status in ACTIVE, "a round began after a stop"
                running.add(event.number), started.add(event.number)
                proof = None
            case events.AttemptEnded():
                running.discard(event.number)
            case events.VerificationStarted():
                checking, proof = event.number, None
            case events.Verified() if event.number == checking:
                proof = event.verdict
            case events.StatusChanged():
                assert event.status in TRANSITIONS[status]
                status = event.status
                assert status != "done" or (proof.scope == "full" and proof.tree == "green"), "done without fresh proof"


def check_batch(batch, history):
    depends_on = {member.stream: set(member.depends_on) for member in batch.members}
    proved, at_work = set(), set()
    for event in history:
        match event:
            case events.StatusChanged(status="done"):
                proved.add(event.stream)
            case events.GoalAdmitted():
                assert depends_on[event.stream] <= proved, "a goal began before its dependency was proved"
            case events.AttemptStarted():
                at_work.add(event.stream)
                assert len(at_work) <= batch.concurrency, "too many agents ran at once"
            case events.AttemptEnded():
                at_work.discard(event.stream)
    assert (batch.status == "done") <= (proved == depends_on.keys()), "a batch is done without all of its goals"


def check_wave(history):
    started, running, head, is_proved = set(), {}, None, False
    for event in history:
        match event:
            case wave_events.AttemptStarted():
                assert event.number not in started and event.agent not in running, "an attempt ran twice"
                started.add(event.number)
                running[event.agent] = event.number
            case wave_events.AttemptEnded() if running.get(event.agent) == event.number:
                del running[event.agent]
            case wave_events.Merged() if not event.conflicts and event.commit != head:
                head, is_proved = event.commit, False
            case wave_events.Verified():
                is_proved = event.verdict.scope == "full" and all(result.passed for result in event.verdict.results)
            case wave_events.StatusChanged(status="done"):
                assert is_proved, "a wave closed without fresh proof"
