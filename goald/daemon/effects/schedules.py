"""Fires a schedule, on APScheduler. The log, not the scheduler, remembers what has fired."""

import asyncio
import collections
import itertools
from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.base import BaseTrigger

from goald.daemon import new_batches
from goald.daemon.commits import NotDurable, Transaction
from goald.daemon.host import Host
from goald.daemon.reconciler import SLEEP_S_MAX, in_thread
from goald.daemon.times import cron_times, zone
from goald.domain.schedules import Schedule, ScheduleFired
from goald.errors import GoaldError
from goald.files import remove_folder
from goald.text import clip


def times_owed(schedule: Schedule) -> Iterator[datetime]:
    if schedule.cron:
        return cron_times(schedule.cron, schedule.time_zone, schedule.covered_until)
    return iter([schedule.once_at] if schedule.once_at and not schedule.finished else [])


class _NextOwed(BaseTrigger):  # type: ignore[misc]
    """APScheduler's own cron trigger counts weekdays from Monday, and fires twice when clocks go back."""

    def __init__(self, schedule: Schedule) -> None:
        self._due = next(times_owed(schedule), None)

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime | None:
        return None if previous_fire_time else self._due


async def await_and_fire(host: Host, stream: str) -> None:
    is_due = asyncio.Event()

    async def on_time() -> None:
        is_due.set()

    scheduler = AsyncIOScheduler(timezone=UTC)
    scheduler.add_job(on_time, _NextOwed(host.world.get(stream, Schedule)), misfire_grace_time=None)
    scheduler.start()
    try:
        while not await fire_if_due(host, stream):
            is_due.clear()
            try:
                await asyncio.wait_for(is_due.wait(), SLEEP_S_MAX)
            except TimeoutError:
                scheduler.wakeup()  # Its timer stands still in a suspend.
    finally:
        scheduler.shutdown(wait=False)


async def fire_if_due(host: Host, stream: str) -> bool:
    """However many times were missed, only the last one fires."""
    schedule, now = host.world.get(stream, Schedule), host.now()
    passed = collections.deque(itertools.takewhile(lambda time: time <= now, times_owed(schedule)), maxlen=1)
    if not passed:
        return False
    due, layout, drawn_up = passed[0], host.layout, None
    local = due.astimezone(zone(schedule.time_zone))
    suffix = f"-{local:%Y%m%d-%H%M}{local:%S}" if local.second and schedule.cron else f"-{local:%Y%m%d-%H%M}"
    suffix += "b" if local.fold else ""  # The second pass through an hour that a clock change repeats.

    def prepare() -> new_batches.DrawnUp:
        env, request = layout.env(stream), msgspec.convert(schedule.request, new_batches.BatchRequest)
        drawn_up = new_batches.draw_up(host, request, env, now, suffix)
        drawn_up.save_env(layout, env)
        return drawn_up

    def record(transaction: Transaction, batch: new_batches.DrawnUp | None, problem: str | None = None) -> None:
        if transaction.world.get(stream, Schedule).is_owed(due):
            if batch:
                batch.record(transaction)
            transaction.record(stream, [ScheduleFired(due, batch.batch.stream if batch else None, problem)])

    try:
        drawn_up = await in_thread(prepare)
        await host.commits.commit(lambda transaction: record(transaction, drawn_up))
    except GoaldError as error:
        if drawn_up:
            drawn_up.discard(layout)
        if isinstance(error, NotDurable):
            raise
        problem = clip(f"{error.message} {error.hint}", 4000)
        await host.commits.insist(lambda transaction: record(transaction, None, problem))
    return True


async def forget_env(host: Host, stream: str) -> None:
    remove_folder(host.layout.private(stream))
