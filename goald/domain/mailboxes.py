"""What goald has signalled to one agent, and what that agent has confirmed."""

from datetime import datetime, timedelta
from typing import Any, Literal

import msgspec

from goald.domain.contract import Record

SignalKind = Literal[
    "completed",
    "failed",
    "feedback-requested",
    "feedback-answered",
    "coordination-action",
    "resume-ready",
    "waiting",
    "stable",
]
TERMINAL = frozenset({"completed", "failed"})
IDLE = frozenset({"waiting", "stable"})
ACK_TIMEOUT_S = 300.0


class SignalState(Record, frozen=True):
    """All that is compared to tell whether a signal has really changed."""

    signal: SignalKind
    status: str
    phase: str
    reason: str = ""
    attempt: int = 0
    details: dict[str, Any] = {}  # Further keys of the signal file, under their names there.
    expects_ack: bool = True  # False for an agent that is not resident.
    ack_timeout_s: float = ACK_TIMEOUT_S


class Ack(Record, frozen=True):
    version: int = 0
    signal: str = ""
    observed_at: str = ""


class Mailbox(msgspec.Struct):
    version: int
    state: SignalState
    changed_at: datetime
    basis: str
    ack: Ack = Ack()
    complaint: str = ""  # About the ack file as it is now.
    expects_ack: bool = True
    unacked_since: datetime | None = None
    overdue: bool = False

    @property
    def should_wake(self) -> bool:
        return self.ack.version < self.version and self.state.signal not in IDLE

    @property
    def ack_deadline(self) -> datetime | None:
        due = self.expects_ack and self.should_wake and not self.overdue and self.state.signal not in TERMINAL
        return self.unacked_since + timedelta(seconds=self.state.ack_timeout_s) if due and self.unacked_since else None
