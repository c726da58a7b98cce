"""Reading the past. Long reads give way to other callers every few hundred events, so none stalls the daemon."""

import asyncio
import heapq
import itertools
from collections.abc import AsyncIterator, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from msgspec import Meta

from goald.daemon.host import Host
from goald.daemon.methods.queries import FINISHED_SHOWN, StatusParams
from goald.daemon.methods.registry import Call, Params, method
from goald.domain.base import Event, Subject, World
from goald.errors import Invalid
from goald.projections.report.history import empty_world
from goald.projections.subjects import summary_of, view_of

EVENTS_PER_TURN = 250
SUBJECTS_PER_TURN = 20
SUBJECTS_SEARCHED_FIRST, SUBJECTS_SEARCHED_MAX = 500, 100_000
NAMES_MAX = 200
CURSOR_SLACK_BYTES = 16 << 10

Moment = Annotated[datetime, Meta(tz=True)]


class PastParams(StatusParams, kw_only=True):
    seq: Annotated[int, Meta(ge=0)] | None = None
    time: Moment | None = None

    def is_after(self, seq: int, at: datetime) -> bool:
        return (self.seq is not None and seq > self.seq) or (self.time is not None and at > self.time)


async def events_of(host: Host, streams: Iterable[str], without: tuple[bytes, ...] = ()) -> AsyncIterator[list[Event]]:
    """The events that these streams have now, in order and a few at a time."""
    offsets = heapq.merge(*[list(host.journal.offsets(stream)) for stream in streams])
    while some := list(itertools.islice(offsets, EVENTS_PER_TURN)):
        yield [event for _, event in host.journal.log.lines_at(some, without)]
        await asyncio.sleep(0)


async def last_changed(host: Host, project: str | None, limit: int = SUBJECTS_SEARCHED_MAX) -> AsyncIterator[Subject]:
    """It looks further back only for a caller that goes on reading."""
    seen: set[str] = set()
    for reach in (min(SUBJECTS_SEARCHED_FIRST, limit), limit):
        streams = host.journal.last_changed(project, reach)
        for stream in (stream for stream in streams if stream not in seen):
            seen.add(stream)
            yield host.world[stream]
            if len(seen) % SUBJECTS_PER_TURN == 0:
                await asyncio.sleep(0)
        if len(streams) < reach or reach == limit:
            return


async def _replay(host: Host, streams: list[str], params: PastParams, world: World) -> None:
    """A batch is not whole until its goals exist, so a replay does not end in the middle of their creation."""
    async for events in events_of(host, streams):
        for event in events:
            if params.is_after(event.seq, event.at):
                parts = (world.subjects[stream].streams for stream in streams if stream in world.subjects)
                if world.subjects.keys() >= set(itertools.chain(*parts)):
                    return
            world.evolve(event)


@method("events.cursor")
async def find_cursor(call: Call, params: PastParams) -> object:
    """A cursor for `events` from shortly before this event or time, found by bisection."""
    log = call.host.journal.log
    low, high = 0, log.end
    while high - low > CURSOR_SLACK_BYTES:
        middle = (low + high) // 2
        start = middle + len(log.lines_from(middle, 1)[0])  # Past the rest of the line that the middle is in.
        event = next(log.lines_at([start]))[1] if start < high else None
        if event is None or params.is_after(event.seq + 1, event.at + timedelta(microseconds=1)):
            high = middle
        else:
            low = start
    return {"cursor": low, "seq": call.host.journal.seq}


@method("names")
async def names(call: Call, params: Params) -> object:
    """For a shell's completion: the project's ids, each with its status."""
    host, project = call.host, call.project
    subjects = [subject async for subject in last_changed(host, project, NAMES_MAX)]
    subjects += [subject for subject in host.world.unfinished(Subject) if project in (None, subject.project)]
    oldest_first = sorted(subjects, key=lambda subject: subject.first_seq)
    return {each.id: {"kind": each.kind, "status": getattr(each, "status", "")} for each in oldest_first}


@method("status.past")
async def past_status(call: Call, params: PastParams) -> object:
    host = call.host
    if params.seq is not None and params.seq > host.journal.seq:
        message = f"There is no event {params.seq}: the log ends at {host.journal.seq}."
        raise Invalid("no-such-event", message, "goalctl log shows each event's number.")
    asked = {"as_of": {"seq": params.seq, "time": params.time}}
    if params.goal is None:
        project = None if params.all else call.project
        return {"project": project, "goals": await _past_overview(host, project, params), **asked}
    subject, world = await _as_named_then(call, params), empty_world()
    await _replay(host, subject.streams, params, world)
    return _stopped_at(view_of(world[subject.stream], world), _latest(world, params)) | asked


def _latest(world: World, params: PastParams) -> datetime:
    return (
        min(params.time, datetime.now(UTC))
        if params.time
        else max(subject.updated_at for subject in world.subjects.values())
    )


def _stopped_at(view: Mapping[str, Any], time: datetime) -> dict[str, Any]:
    """Its clock stands still, and it suggests no command."""
    since = view["working_since"]
    running_s = max((time - datetime.fromisoformat(since)).total_seconds(), 0) if since else 0
    parts = {"goals": [_stopped_at(goal, time) for goal in view["goals"]]} if "goals" in view else {}
    return {**view, **parts, "wall_s": round(view["wall_s"] + running_s, 3), "working_since": None, "next": []}


async def _as_named_then(call: Call, params: PastParams) -> Subject:
    """An id may have been used again since."""
    named = call.find(params.goal)
    if not params.is_after(named.first_seq, named.created_at):
        return named
    earlier = [
        subject
        async for subject in last_changed(call.host, named.project)
        if subject.id == params.goal and not params.is_after(subject.first_seq, subject.created_at)
    ]
    if not earlier:
        message = f"{named.id} did not exist yet: it began with event {named.first_seq}."
        raise Invalid("not-yet", message, f"See goalctl log {named.id}")
    return max(earlier, key=lambda subject: subject.first_seq)


async def _past_overview(host: Host, project: str | None, params: PastParams) -> list[object]:
    """Only what has changed since then is replayed; the rest is as it was."""
    wanted = {subject.stream: subject for subject in host.world.unfinished(Subject)}
    settled = 0
    async for subject in last_changed(host, project):
        wanted[subject.stream] = subject
        settled += subject.finished and not params.is_after(subject.last_seq, subject.updated_at)
        if settled == FINISHED_SHOWN:
            break
    existed = [
        subject
        for subject in wanted.values()
        if project in (None, subject.project) and not params.is_after(subject.first_seq, subject.created_at)
    ]
    world = empty_world()
    for subject in sorted(existed, key=lambda subject: -len(subject.streams)):
        if subject.stream not in world.subjects:
            await _replay(host, subject.streams, params, world)
    then = sorted((world[subject.stream] for subject in existed), key=lambda subject: subject.first_seq)
    long_ago = {subject.stream for subject in [subject for subject in then if subject.finished][:-FINISHED_SHOWN]}
    summaries = (summary_of(subject, world) for subject in then if subject.stream not in long_ago)
    time = _latest(world, params) if then else host.now()
    return [_stopped_at(summary, time) for summary in summaries if summary]
