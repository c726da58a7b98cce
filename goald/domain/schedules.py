"""Schedules: a batch to start at set times. Each firing is an event, so none can happen twice."""

from datetime import datetime
from typing import Any

from goald.domain.base import Event, Subject, folds, opens


class ScheduleCreated(Event, tag="schedule.created"):
    """A batch is to start by a cron expression, or once."""

    id: str
    project: str
    time_zone: str
    request: dict[str, Any]  # As for `batch run`, without the environment.
    cron: str | None = None
    once_at: datetime | None = None


class ScheduleFired(Event, tag="schedule.fired"):
    """A set time came: either a batch began, or there was a problem."""

    due: datetime
    batch: str | None = None
    problem: str | None = None


class ScheduleRemoved(Event, tag="schedule.removed"):
    """The owner removed a schedule. Batches that it began go on."""


class Schedule(Subject, kw_only=True, tag="schedule"):
    time_zone: str
    request: dict[str, Any]
    cron: str | None
    once_at: datetime | None
    last_fired: ScheduleFired | None = None
    removed: bool = False

    @property
    def finished(self) -> bool:
        return self.removed or (self.once_at is not None and self.last_fired is not None)

    @property
    def covered_until(self) -> datetime:
        """No time up to this one is still owed a firing."""
        return self.last_fired.due if self.last_fired else self.created_at

    def is_owed(self, due: datetime) -> bool:
        return not self.finished and (self.last_fired is None or due > self.last_fired.due)


@opens(ScheduleCreated)
def _created(event: ScheduleCreated) -> Schedule:
    return Schedule(
        stream=event.stream,
        id=event.id,
        project=event.project,
        created_at=event.at,
        first_seq=event.seq,
        time_zone=event.time_zone,
        request=event.request,
        cron=event.cron,
        once_at=event.once_at,
    )


@folds(ScheduleFired)
def _fired(schedule: Schedule, event: ScheduleFired) -> None:
    schedule.last_fired = event


@folds(ScheduleRemoved)
def _removed(schedule: Schedule, event: ScheduleRemoved) -> None:
    schedule.removed = True
