"""What `goalctl top` needs beside `events`: rows for many subjects at once, and what is going on between events."""

import asyncio
import contextlib
import heapq
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from goald.daemon.effects.redaction import Redactor
from goald.daemon.host import ANY_STREAM, Host
from goald.daemon.methods.history import SUBJECTS_PER_TURN, last_changed
from goald.daemon.methods.registry import Call, Params, Target, method
from goald.daemon.methods.reports import PATCH_BYTES_MAX, changes_of, work_tree
from goald.domain.base import Subject
from goald.domain.goals.state import Goal
from goald.domain.goals.terms import AgentChoice
from goald.domain.waves.state import Wave
from goald.files import read_tail
from goald.projections.report.model import NO_CHANGES
from goald.projections.status import decision_view
from goald.projections.subjects import summary_of
from goald.projections.waves.status import decision_views
lazy from goald.daemon.effects.agent_jobs import adapter_for

ENDED_ROWS_MAX = 300
RECENT_BYTES = 256 << 10
EVENTS_SHOWN_MAX = 300
OUTPUT_BYTES_READ = 256 << 10
OUTPUT_LINES_MAX = 400
ATTEMPTS_SHOWN_MAX = 12
HEARTBEAT_S = 3.0  # A long poll answers this often even without news, so that silence means trouble.
LOOK_AGAIN_S = 0.25


class RowsParams(Params, kw_only=True):
    streams: Annotated[list[str], Meta(max_length=20_000)]


class SeenParams(Target, kw_only=True):
    seen: int | None = None  # From the last answer. The call then waits for something else.


def _row(host: Host, subject: Subject) -> dict[str, Any] | None:
    summary = summary_of(subject, host.world)
    if summary is None:
        return None
    decisions = decision_views(subject) if isinstance(subject, Wave) else []
    if isinstance(subject, Goal):
        decisions = [decision_view(subject, decision) for decision in subject.decisions.values()]
    order = {"parent": subject.parent, "first_seq": subject.first_seq, "updated_at": subject.updated_at}
    return {**summary, **order, "decisions": decisions}


async def _rows(host: Host, streams: Iterable[str]) -> list[dict[str, Any]]:
    """A batch's row follows its goals, so it comes with theirs."""
    wanted, rows = list(dict.fromkeys(streams)), []
    known = set(wanted)
    for position, stream in enumerate(wanted, 1):
        with contextlib.suppress(KeyError):
            subject = host.world[stream]
            if row := _row(host, subject):
                rows.append(row)
            if subject.parent and subject.parent not in known:
                known.add(subject.parent)
                wanted.append(subject.parent)
        if position % SUBJECTS_PER_TURN == 0:
            await asyncio.sleep(0)
    return rows


@method("dashboard.open")
async def open_dashboard(call: Call, params: Params) -> object:
    """Every row, the latest events, and the cursor from which `events` goes on."""
    host, log = call.host, call.host.journal.log
    cursor, seq, start = log.end, host.journal.seq, max(log.end - RECENT_BYTES, 0)
    lines = log.lines_from(start, RECENT_BYTES)[bool(start) :]  # The first may be the rest of a line.
    subjects = [*host.world.unfinished(Subject)] + [each async for each in last_changed(host, None, ENDED_ROWS_MAX)]
    return {
        "cursor": cursor,
        "seq": seq,
        "project": call.project,
        "events": [msgspec.Raw(line[:-1]) for line in lines],
        "rows": await _rows(host, (stream for subject in subjects for stream in subject.streams)),
    }


@method("dashboard.rows")
async def rows(call: Call, params: RowsParams) -> object:
    return await _rows(call.host, params.streams)


@method("dashboard.activity")
async def activity(call: Call, params: SeenParams) -> object:
    host = call.host
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(HEARTBEAT_S):
            while hash(frozenset(host.activity.items())) == params.seen:
                await host.changed([ANY_STREAM])
                await asyncio.sleep(LOOK_AGAIN_S)  # Or every commit would wake this.
    texts = {stream: each.text for stream, each in host.activity.items()}
    return {"seen": hash(frozenset(host.activity.items())), "activity": texts}


@method("dashboard.events")
async def latest_events(call: Call, params: Target) -> object:
    journal = call.host.journal
    tails = [deque(journal.offsets(stream), EVENTS_SHOWN_MAX) for stream in call.find(params.goal).streams]
    return [msgspec.Raw(line[:-1]) for line, _ in journal.log.lines_at(deque(heapq.merge(*tails), EVENTS_SHOWN_MAX))]


@method("dashboard.signals")
async def signals(call: Call, params: Target) -> object:
    return call.find(params.goal).mailboxes


@method("dashboard.diff")
async def diff(call: Call, params: Target) -> object:
    found = call.find(params.goal)
    subject = found if isinstance(found, Wave) else call.find_goal(params.goal)
    names = {"base": subject.base, "commit": subject.head} if isinstance(subject, Wave) else {"id": subject.id}
    changes = await changes_of(call.host, subject, await work_tree(call.host, subject), PATCH_BYTES_MAX)
    return {**names, **NO_CHANGES, **changes}


def _attempts(subject: Subject) -> dict[int, tuple[str, AgentChoice]]:
    """By number, with a title: those that are running, or else the last."""
    if isinstance(subject, Wave):
        latest = sorted((seat.runs[-1].started for seat in subject.seats.values() if seat.runs), key=lambda a: a.number)
        ended = "" if subject.attempts else ", ended"
        return {
            each.number: (f"{each.agent or 'the reviewer'}, {each.stage}, round {each.round}{ended}", each.executor)
            for each in [*(subject.attempts.values() or latest)][-ATTEMPTS_SHOWN_MAX:]
        }
    if not isinstance(subject, Goal):
        return {}
    running = {
        each.number: (f"round {each.round}" if each.role == "worker" else "review", each.agent)
        for each in (subject.resident, subject.attempt)
        if each
    }
    last, options = subject.last_attempt, subject.options
    agent = options.reviewer if last and last.review else options.agent
    return running or ({last.number: ("the last attempt, which has ended", agent)} if last and agent else {})


@method("dashboard.output")
async def output(call: Call, params: SeenParams) -> object:
    host, stream = call.host, call.find(params.goal).stream

    def look() -> int:
        attempts = _attempts(host.world[stream])
        files = (file for number in attempts for file in host.layout.attempt(stream, number).glob("std*"))
        with contextlib.suppress(FileNotFoundError):  # The keeper is rotating one.
            return hash((*attempts.items(), *sorted(file.stat().st_size for file in files)))
        return 0

    while (seen := look()) == params.seen:
        await host.changed([stream], timeout_s=1)
        await asyncio.sleep(LOOK_AGAIN_S)
    redactor = Redactor(host.layout.env_if_kept(stream))
    shown = []
    for number, (title, agent) in _attempts(host.world[stream]).items():
        stdout, stderr = await asyncio.to_thread(_read_output, host.layout.attempt(stream, number), agent)
        shown.append({"title": title, "stdout": redactor.text(stdout), "stderr": redactor.text(stderr)})
    return {"seen": seen, "attempts": shown}


def _read_output(folder: Path, agent: AgentChoice) -> tuple[str, str]:
    """An agent CLI prints JSON, which its adapter turns into a line for each thing that it does."""
    stdout, stderr = (_last_lines(folder / name) for name in ("stdout", "stderr"))
    if agent.command is None:
        transcript, steps = adapter_for(agent).transcript({}), [""]
        for line in stdout:
            transcript.feed(f"{line}\n".encode())
            if transcript.activity != steps[-1]:
                steps.append(transcript.activity)
        stdout = steps[1:]
    return "\n".join(line[:2000] for line in stdout), "\n".join(line[:2000] for line in stderr)


def _last_lines(path: Path) -> list[str]:
    try:
        return read_tail(path, OUTPUT_BYTES_READ).rstrip().split("\n")[-OUTPUT_LINES_MAX:]
    except FileNotFoundError:
        return []
