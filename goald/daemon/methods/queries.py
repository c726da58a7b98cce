"""Methods that only read. None of them appends."""

import asyncio
import contextlib
import heapq
import itertools
import os
from collections.abc import Iterable
from typing import Annotated, cast

import msgspec
from msgspec import Meta

from goald.daemon.host import ANY_STREAM, Host
from goald.daemon.methods.registry import Call, Params, Target, method
from goald.domain.base import Subject
from goald.domain.goals.judge import criterion_status
from goald.domain.goals.state import Goal
from goald.domain.lifecycle import FINAL
from goald.errors import GoaldError, Invalid
from goald.projections.subjects import summary_of, view_of
from goald.projections.views import BatchView, SummaryView
from goald.version import __version__
lazy from goald.daemon.effects.surroundings import tracker_of

FINISHED_SHOWN = 10
PAGE_EVENTS_MAX = 2000
PAGE_BYTES_HINT = 1 << 20


class StatusParams(Target, kw_only=True):
    all: bool = False  # Every project's.


class WaitParams(Target, kw_only=True):
    timeout_s: Annotated[float, Meta(ge=0)] | None = None
    first_run: bool = False  # Wait only until the goal has had its first run.


class EventsParams(Target, kw_only=True):
    cursor: Annotated[int, Meta(ge=0)] | None = 0  # From an earlier page. None: the end of the log.
    wait: bool = False  # For news, if there is none yet.
    all: bool = False
    activity: str | None = None  # As last seen. With it, other activity is news too, and the page has a status.


def shown(host: Host, subject: Subject, tree_now: str | None = None) -> SummaryView:
    return _with_activity(host, view_of(subject, host.world, tree_now))


def _in_brief(host: Host, subject: Subject) -> SummaryView:
    """For a follower, which asks after every event. It needs the whole status only at the end."""
    summary = None if subject.at_rest else summary_of(subject, host.world)
    return _with_activity(host, summary) if summary else shown(host, subject)


def _with_activity(host: Host, view: SummaryView) -> SummaryView:
    if activity := host.activity.get(view["stream"]):
        view["activity"] = activity.text
        if activity.usage:
            view["tokens"] += activity.usage.tokens
    _add_activity(host, cast(BatchView, view).get("goals", ()))
    return view


def _add_activity(host: Host, summaries: Iterable[SummaryView]) -> None:
    for summary in summaries:
        if activity := host.activity.get(summary["stream"]):
            summary["activity"] = activity.text


async def current_tree(host: Host, goal: Goal) -> str:
    return await asyncio.to_thread(tracker_of(host.layout, goal).snapshot)


@method("status", "anyone")
async def status(call: Call, params: StatusParams) -> object:
    host = call.host
    if params.goal is None and not call.caller.stream and not call.sessions_goal():
        return _overview(call, None if params.all else call.project)
    subject, tree_now = call.find(params.goal, reading=True), None
    if isinstance(subject, Goal) and _may_have_gone_stale(host, subject):
        with contextlib.suppress(GoaldError, OSError):
            tree_now = await current_tree(host, subject)
    return shown(host, host.world[subject.stream], tree_now)


def _may_have_gone_stale(host: Host, goal: Goal) -> bool:
    """Someone may have edited the tree since a pass, unseen by goald."""
    if goal.status in FINAL or goal.attempt or goal.verification or not host.layout.has_env(goal.stream):
        return False
    return any(criterion_status(goal, criterion, goal.tree) == "pass" for criterion in goal.contract.criteria)


def _overview(call: Call, project: str | None) -> object:
    world = call.host.world
    unfinished = [subject for subject in world.unfinished(Subject) if project in (None, subject.project)]
    finished = [s for s in call.host.journal.newest(project, FINISHED_SHOWN + len(unfinished)) if s.finished]
    listed = sorted((*unfinished, *finished[:FINISHED_SHOWN]), key=lambda subject: subject.first_seq)
    summaries = [summary for subject in listed if (summary := summary_of(subject, world))]
    _add_activity(call.host, summaries)
    return {"project": project, "goals": summaries}


@method("wait")
async def wait(call: Call, params: WaitParams) -> object:
    host, stream = call.host, call.find(params.goal).stream

    def is_over() -> bool:
        subject = host.world[stream]
        has_begun = isinstance(subject, Goal) and subject.first is not None and not subject.unpublished
        return subject.at_rest or (params.first_run and (has_begun or host.awaits_worker(stream)))

    await host.until(stream, is_over, params.timeout_s)
    return shown(host, host.world[stream])


@method("events")
async def events(call: Call, params: EventsParams) -> object:
    """A page of the log. Clients ask for each page, so the daemon queues nothing for one that is slow."""
    host = call.host
    stream = call.find(params.goal).stream if params.goal else None
    cursor = host.journal.log.end if params.cursor is None else params.cursor
    if cursor > host.journal.log.end:
        raise Invalid("bad-cursor", "That cursor lies beyond the end of the log.", "Start again from 0.")
    project = None if params.all or stream else call.project
    while True:
        lines, cursor = _page_of(host, stream, cursor) if stream else _page_of_log(host, project, cursor)
        more, subject = cursor < host.journal.log.end, host.world[stream] if stream else None
        finished = subject is not None and subject.finished
        page: dict[str, object] = {"events": lines, "cursor": cursor, "more": more, "finished": finished}
        is_news = bool(lines) or more or finished
        if subject and params.activity is not None:
            page["status"] = view = _in_brief(host, subject)
            is_news = is_news or subject.at_rest or view.get("activity", "") != params.activity
        if is_news or not params.wait:
            return page
        await host.changed([stream or ANY_STREAM])


def _page_of(host: Host, stream: str, cursor: int) -> tuple[list[msgspec.Raw], int]:
    journal = host.journal
    merged = heapq.merge(*(journal.offsets(part, cursor - 1) for part in host.world[stream].streams))
    offsets = list(itertools.islice(merged, PAGE_EVENTS_MAX + 1))
    lines: list[msgspec.Raw] = []
    size = 0
    for offset, (line, _) in zip(offsets, journal.log.lines_at(offsets), strict=True):
        if size >= PAGE_BYTES_HINT or len(lines) == PAGE_EVENTS_MAX:
            return lines, offset
        lines.append(msgspec.Raw(line[:-1]))
        size += len(line)
    return lines, journal.log.end


def _page_of_log(host: Host, project: str | None, cursor: int) -> tuple[list[msgspec.Raw], int]:
    log, lines = host.journal.log, []
    projects: dict[str, str] = {}
    for line in log.lines_from(cursor, PAGE_BYTES_HINT):
        stream = log.event_in(line, cursor).stream
        if project is None or project == (
            projects.get(stream) or projects.setdefault(stream, host.world[stream].project)
        ):
            lines.append(msgspec.Raw(line[:-1]))
        cursor += len(line)
    return lines, cursor


@method("daemon.status")
async def daemon_status(call: Call, params: Params) -> object:
    host = call.host
    return {
        "running": True,
        "pid": os.getpid(),
        "socket": host.socket_address,
        "home": str(host.layout.home),
        "version": __version__,
        "started_at": host.started_at,
        "events": host.journal.seq,
        "unfinished": sum(1 for _ in host.world.unfinished(Subject)),
        "set_aside": host.journal.set_aside and str(host.journal.set_aside),
    }


@method("daemon.stop")
async def daemon_stop(call: Call, params: Params) -> object:
    asyncio.get_running_loop().call_soon(call.host.stop_requested.set)
    return {"pid": os.getpid()}
