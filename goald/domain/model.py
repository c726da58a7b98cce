"""The whole domain, as the journal and the commit loop see it. A new kind of subject is added here."""

from datetime import datetime

import goald.domain.goals.evolve
import goald.domain.goals.evolve_attempts
import goald.domain.goals.session  # noqa: F401  (each registers its folds)
from goald.domain.base import FOLDS, OPENINGS, Event, Subject, World
from goald.domain.batches import rules as batches
from goald.domain.batches.state import Batch
from goald.domain.contract import Budget
from goald.domain.goals import owner
from goald.domain.goals.advance import advance as advance_goal
from goald.domain.goals.signalling import RESIDENT_AGENT, signal_of
from goald.domain.goals.state import Goal
from goald.domain.lifecycle import STOPPED
from goald.domain.losses import Loss
from goald.domain.mailboxes import SignalState
from goald.domain.schedules import Schedule
from goald.domain.waves import owner as wave_owner
from goald.domain.waves import signalling as wave_signalling
from goald.domain.waves.advance import advance as advance_wave
from goald.domain.waves.state import Wave
from goald.domain.waves.tickets import Tickets
from goald.errors import Invalid

EVENT_TYPES: tuple[type[Event], ...] = (*OPENINGS, *FOLDS)
SUBJECT_TYPES: tuple[type[Subject], ...] = (Goal, Batch, Schedule, Loss, Wave, Tickets)


def advance(subject: Subject, world: World, now: datetime) -> list[Event]:
    """The events that follow from a subject's state by themselves."""
    if isinstance(subject, Goal):
        return advance_goal(subject, world, now)
    if isinstance(subject, Batch):
        return batches.advance(subject, world, now)
    if isinstance(subject, Wave):
        return advance_wave(subject, world, now)
    return []


def pause(subject: Subject, world: World) -> list[Event]:
    if isinstance(subject, Goal):
        return owner.pause(subject)
    if isinstance(subject, Batch):
        return batches.pause(subject, world)
    if isinstance(subject, Wave):
        return wave_owner.pause(subject)
    raise _not_for(subject, "paused")


def resume(subject: Subject, extra: Budget, world: World, now: datetime) -> list[Event]:
    if isinstance(subject, Goal):
        if subject.parent and subject.status in STOPPED:
            batch = world.get(subject.parent, Batch)
            batches.require_budget_left(batch, batch.budget, world)
        return owner.resume(subject, extra, world, now)
    if isinstance(subject, Batch):
        return batches.resume(subject, extra, world, now)
    if isinstance(subject, Wave):
        return wave_owner.resume(subject, extra, now)
    raise _not_for(subject, "resumed")


def cancel(subject: Subject, world: World) -> list[Event]:
    if isinstance(subject, Goal):
        return owner.cancel(subject)
    if isinstance(subject, Batch):
        return batches.cancel(subject, world)
    if isinstance(subject, Wave):
        return wave_owner.cancel(subject)
    raise _not_for(subject, "cancelled")


def derived_signal(subject: Subject, agent: str) -> SignalState:
    """What the subject's state alone would signal to this agent, known or not."""
    if isinstance(subject, Goal):
        return signal_of(subject)
    if isinstance(subject, Wave):
        return wave_signalling.signal_of(subject, agent)
    raise _not_for(subject, "signalled")


def agent_of(subject: Subject, attempt: int) -> str | None:
    """The id under which an attempt gets its signals."""
    if isinstance(subject, Wave) and attempt in subject.attempts:
        return subject.attempts[attempt].agent or None
    return RESIDENT_AGENT if isinstance(subject, Goal) else None


def _not_for(subject: Subject, done_to_it: str) -> Invalid:
    return Invalid("wrong-kind", f"{subject.id} is a {subject.kind}, which cannot be {done_to_it}.")
