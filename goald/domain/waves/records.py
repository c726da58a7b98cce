"""Coordination: the records that agents and the owner post, and what happens to those that are tasks."""

from typing import Literal

from goald.domain.base import Event
from goald.domain.contract import Record

RecordKind = Literal[
    "request",
    "ack",
    "claim",
    "evidence",
    "decision",
    "blocker",
    "handoff",
    "clarification-request",
    "orchestrator-guidance",
    "resolved-by-policy",
    "human-escalation",
    "human-feedback",
    "integration-summary",
    "fact",
    "contradiction",
]
Priority = Literal["low", "normal", "high", "urgent"]
TaskStatus = Literal["open", "acknowledged", "in_progress", "resolved", "closed", "superseded", "cancelled"]
TicketStatus = Literal["open", "resolved", "deferred"]

TASK_KINDS = frozenset(
    {"request", "blocker", "clarification-request", "human-escalation", "human-feedback", "contradiction"}
)
FOR_THE_OWNER = frozenset({"human-escalation", "human-feedback"})
QUESTIONS = FOR_THE_OWNER | {"clarification-request"}
OPEN = frozenset({"open", "acknowledged", "in_progress"})


class Posted(Event, tag="wave.posted"):
    """A coordination record. It is never edited: a correction is a new one."""

    kind: RecordKind
    author: str
    summary: str
    detail: str = ""
    targets: tuple[str, ...] = ()  # Agents' ids, and capability:NAME.
    priority: Priority = "normal"
    status: TaskStatus = "open"
    blocking: bool = True  # Only a task can block.
    artifacts: tuple[str, ...] = ()
    depends_on: tuple[str, ...] = ()
    topic: str = ""  # What a fact is about.
    attempt: int = 0
    assignee: str | None = None  # A task without one is the owner's.
    grants: tuple[str, ...] = ()  # Paths that the assignee may change while the task is open.
    follows_up: str | None = None  # A clarification.


class TaskChanged(Event, tag="wave.task"):
    """A task was acknowledged, begun, ended, or made advisory."""

    task: str
    author: str
    status: TaskStatus
    text: str = ""  # The answer, or why.
    blocking: bool = True


class TaskRouted(Event, tag="wave.task-routed"):
    """A task went to another agent."""

    task: str
    assignee: str
    why: str = ""


class TaskEscalated(Event, tag="wave.task-escalated"):
    """A task was put to the owner."""

    task: str
    why: str


class Ticket(Record, frozen=True):
    """What one lane's wave needs from another's. Without a number, it concerns each wave of that lane."""

    id: str
    author: str
    summary: str
    owner_lane: str
    requester_lane: str
    owner_wave: int | None = None
    requester_wave: int | None = None
    detail: str = ""
    targets: tuple[str, ...] = ()
    artifacts: tuple[str, ...] = ()
    priority: Priority = "normal"
    required: bool = True
    status: TicketStatus = "open"
    resolution: str = ""

    def is_inbound(self, lane: str, number: int) -> bool:
        return self.owner_lane == lane and self.owner_wave in (None, number)

    def concerns(self, lane: str, number: int) -> bool:
        return self.is_inbound(lane, number) or (self.requester_lane == lane and self.requester_wave in (None, number))


class TicketNoted(Event, tag="wave.ticket"):
    """A dependency ticket that concerns this wave was posted, resolved or deferred."""

    ticket: Ticket


def record_id(record: Posted) -> str:
    return f"r{record.seq}"
