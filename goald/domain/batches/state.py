"""A batch: goals that run side by side under one concurrency limit, one budget and one stop time."""

from collections.abc import Iterator
from datetime import datetime

from goald.domain.base import Event, Subject, folds, opens
from goald.domain.contract import Budget, Record
from goald.domain.lifecycle import FINAL, STOPPED, Status


class Member(Record, frozen=True):
    stream: str
    depends_on: tuple[str, ...] = ()  # Streams.


class BatchCreated(Event, tag="batch.created"):
    """Goals were queued together, in the order in which they get their turn."""

    id: str
    project: str
    base: str  # The commit that goals without dependencies start from.
    members: tuple[Member, ...]
    concurrency: int
    budget: Budget = Budget()
    stop_at: datetime | None = None


class BatchStatusChanged(Event, tag="batch.status"):
    """The batch's goals, taken together, have begun to work, come to rest or ended."""

    status: Status
    reason: str | None = None
    detail: str = ""


class BatchLimitsChanged(Event, tag="batch.limits"):
    """The total budget was topped up, or the stop time has been used."""

    budget: Budget = Budget()
    stop_at: datetime | None = None


class Batch(Subject, kw_only=True, tag="batch"):
    base: str
    members: tuple[Member, ...]
    concurrency: int
    budget: Budget
    stop_at: datetime | None
    status: Status = "running"
    reason: str | None = None
    detail: str = ""
    wall_s: float = 0.0
    working_since: datetime | None = None

    @property
    def finished(self) -> bool:
        return self.status in FINAL

    @property
    def at_rest(self) -> bool:
        return self.status in FINAL or self.status in STOPPED

    @property
    def streams(self) -> list[str]:
        return [self.stream, *(member.stream for member in self.members)]

    def deadlines(self) -> Iterator[datetime | None]:
        yield None if self.finished else self.stop_at


@opens(BatchCreated)
def _created(event: BatchCreated) -> Batch:
    return Batch(
        stream=event.stream,
        id=event.id,
        project=event.project,
        created_at=event.at,
        first_seq=event.seq,
        base=event.base,
        members=event.members,
        concurrency=event.concurrency,
        budget=event.budget,
        stop_at=event.stop_at,
        working_since=event.at,
    )


@folds(BatchStatusChanged)
def _status_changed(batch: Batch, event: BatchStatusChanged) -> None:
    batch.wall_s += max((event.at - batch.working_since).total_seconds(), 0) if batch.working_since else 0
    batch.working_since = event.at if event.status == "running" else None
    batch.status, batch.reason, batch.detail = event.status, event.reason, event.detail


@folds(BatchLimitsChanged)
def _limits_changed(batch: Batch, event: BatchLimitsChanged) -> None:
    batch.budget, batch.stop_at = event.budget, event.stop_at
