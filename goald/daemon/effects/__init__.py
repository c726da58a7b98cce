"""The work that each subject's state calls for. A new kind of subject adds its own here."""

from functools import partial

from goald.daemon.host import Host
from goald.daemon.reconciler import Effects
from goald.domain.base import Subject
from goald.domain.goals.session import is_gated
from goald.domain.goals.state import Goal
from goald.domain.schedules import Schedule
from goald.domain.waves.state import Wave
lazy from goald.daemon.effects import schedules
lazy from goald.daemon.effects.publishing import publish
lazy from goald.daemon.effects.rounds import run_attempt
lazy from goald.daemon.effects.verification import run_verification
lazy from goald.daemon.sessions.attendance import watch
lazy from goald.daemon.waves.effects import for_wave


def wanted(host: Host, subject: Subject) -> Effects:
    if isinstance(subject, Goal):
        return _for_goal(host, subject)
    if isinstance(subject, Schedule):
        work = schedules.forget_env if subject.finished else schedules.await_and_fire
        return {f"after {subject.last_seq}": partial(work, host, subject.stream)}
    if isinstance(subject, Wave) and not subject.finished:
        return for_wave(host, subject)
    return {}


def _for_goal(host: Host, goal: Goal) -> Effects:
    effects = {}
    for attempt in filter(None, (goal.attempt, goal.resident)):
        effects[f"attempt {attempt.number}"] = partial(run_attempt, host, goal.stream, attempt)
    if goal.verification:
        effects[f"check {goal.verification.number}"] = partial(run_verification, host, goal.stream, goal.verification)
    elif goal.unpublished and goal.attempt is None and not goal.stop_requests:
        effects[f"publish {goal.unpublished}"] = partial(publish, host, goal.stream, goal.unpublished)
    if goal.session and is_gated(goal) and not goal.attendance.silence:
        process = goal.attendance.process
        effects[f"watch {goal.session.seq} {process}"] = partial(
            watch, host, goal.stream, goal.session.session, process
        )
    return effects
