"""Versioned signals and their acks, for the agents of goals and waves alike."""

from collections.abc import Mapping
from datetime import datetime

from goald.domain.base import Event, Subject, folds
from goald.domain.contract import fingerprint
from goald.domain.mailboxes import TERMINAL, Ack, Mailbox, SignalState
from goald.errors import Refused

WHOLE = "*"  # In place of an agent: the signal of a wave itself, which no one acks.
AGENTS_MAX = 1000


class SignalPublished(Event, tag="signal.published"):
    """An agent's signal changed, and so has a new version."""

    agent: str
    version: int
    state: SignalState
    basis: str = ""  # Set on one that was sent by hand: it stands until the derived state is no longer this.


class SignalAcked(Event, tag="signal.acked"):
    """An agent confirmed that it has seen a version."""

    agent: str
    version: int
    signal: str = ""
    observed_at: str = ""


class AckRejected(Event, tag="signal.ack-rejected"):
    """An ack file was unreadable, foreign or ahead of the signal, and was ignored."""

    agent: str
    why: str


class AckOverdue(Event, tag="signal.ack-overdue"):
    """An agent has not confirmed an actionable version in time."""

    agent: str
    version: int


@folds(SignalPublished)
def _published(subject: Subject, event: SignalPublished) -> None:
    earlier = subject.mailboxes.get(event.agent)
    subject.mailboxes[event.agent] = mailbox = Mailbox(event.version, event.state, event.at, event.basis)
    mailbox.expects_ack = event.agent != WHOLE and event.state.expects_ack
    if earlier:
        mailbox.ack, mailbox.complaint = earlier.ack, earlier.complaint
        # Or a busy wave would keep moving the deadline of an agent that has died.
        mailbox.unacked_since = earlier.unacked_since if earlier.should_wake else event.at
        mailbox.overdue = earlier.overdue and earlier.should_wake
    else:
        mailbox.unacked_since = event.at


@folds(SignalAcked)
def _acked(subject: Subject, event: SignalAcked) -> None:
    mailbox = subject.mailboxes[event.agent]
    mailbox.ack = Ack(event.version, event.signal, event.observed_at)
    mailbox.complaint, mailbox.overdue, mailbox.unacked_since = "", False, event.at


@folds(AckRejected)
def _rejected(subject: Subject, event: AckRejected) -> None:
    subject.mailboxes[event.agent].complaint = event.why


@folds(AckOverdue)
def _overdue(subject: Subject, event: AckOverdue) -> None:
    subject.mailboxes[event.agent].overdue = True


def refresh(subject: Subject, derived: Mapping[str, SignalState], now: datetime) -> list[Event]:
    """Publishes each state that has really changed, and reports acks that are overdue."""
    events: list[Event] = []
    for agent, state in derived.items():
        mailbox = subject.mailboxes.get(agent)
        if mailbox is None or (mailbox.state != state and (not mailbox.basis or mailbox.basis != fingerprint(state))):
            events.append(SignalPublished(agent, mailbox.version + 1 if mailbox else 1, state))
    return events or [
        AckOverdue(agent, mailbox.version)
        for agent, mailbox in subject.mailboxes.items()
        if (deadline := mailbox.ack_deadline) and deadline <= now
    ]


def send(subject: Subject, agent: str, state: SignalState, derived: SignalState) -> list[Event]:
    """The owner's own signal. It registers an agent that is not yet known."""
    mailbox = subject.mailboxes.get(agent)
    if mailbox and mailbox.state == state:
        return []
    if derived.signal in TERMINAL:
        raise Refused("finished", f"{subject.id} has ended, and its agents' last signal stands.")
    if mailbox is None and len(subject.mailboxes) >= AGENTS_MAX:
        raise Refused("too-many-agents", f"{subject.id} already has {AGENTS_MAX:,} agents, which is the limit.")
    return [SignalPublished(agent, mailbox.version + 1 if mailbox else 1, state, fingerprint(derived))]


def acknowledge(subject: Subject, agent: str, claimed_agent: str, ack: Ack) -> list[Event]:
    mailbox = subject.mailboxes[agent]
    if claimed_agent != agent:
        return reject_ack(subject, agent, f"it is the ack of {claimed_agent[:100]!r}")
    if ack.version > mailbox.version:
        return reject_ack(subject, agent, f"version {ack.version} has not been published")
    if ack.version <= mailbox.ack.version:
        return []  # Ack files are read again after every restart, so a repeat is normal.
    return [SignalAcked(agent, ack.version, ack.signal[:40], ack.observed_at[:40])]


def reject_ack(subject: Subject, agent: str, why: str) -> list[Event]:
    return [] if subject.mailboxes[agent].complaint == why else [AckRejected(agent, why)]
