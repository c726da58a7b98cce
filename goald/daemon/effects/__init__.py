"""The work that each subject's state calls for. A new kind of subject adds its own here."""

from functools import partial

from goald.daemon.host import Host
from goald.daemon.reconciler import Effects
from goald.domain.base import Subject
from goald.domain.goals.session import is_gated
from goald.domain.goals.state import Goal
from goald.domain.schedules import Schedule
from goald.domain.waves.state import Wave


def wanted(host: Host, subject: Subject) -> Effects:
    if isinstance(subject, Goal):
        return _for_goal(host, subject)
    if isinstance(subject, Schedule):
        from goald.daemon.effects import schedules

        work = schedules.forget_env if subject.finished else schedules.await_and_fire
        return {f"after {subject.last_seq}": partial(work, host, subject.stream)}
    if isinstance(subject, Wave) and not subject.finished:
        from goald.daemon.waves.effects import for_wave

        return for_wave(host, subject)
    return {}


def _for_goal(host: Host, goal: Goal) -> Effects:
    # Imported here, so that a daemon with nothing to run answers sooner and stays smaller.
    effects = {}
    for attempt in filter(None, (goal.attempt, goal.resident)):
        from goald.daemon.effects.rounds import run_attempt

        effects[f"attempt {attempt.number}"] = partial(run_attempt, host, goal.stream, attempt)
    if goal.verification:
        from goald.daemon.effects.verification import run_verification

        effects[f"check {goal.verification.number}"] = partial(run_verification, host, goal.stream, goal.verification)
    elif goal.unpublished and goal.attempt is None and not goal.stop_requests:
        from goald.daemon.effects.publishing import publish

        effects[f"publish {goal.unpublished}"] = partial(publish, host, goal.stream, goal.unpublished)
    if goal.session and is_gated(goal) and not goal.attendance.silence:
        from goald.daemon.sessions.attendance import watch

        process = goal.attendance.process
        effects[f"watch {goal.session.seq} {process}"] = partial(
            watch, host, goal.stream, goal.session.session, process
        )
    return effects
