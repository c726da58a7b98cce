"""Batches and their schedules."""

import asyncio
from pathlib import Path

import msgspec
from msgspec.structs import replace

from goald.daemon import new_batches, new_goals
from goald.daemon.commits import Transaction
from goald.daemon.contract_files import require_id
from goald.daemon.effects.verification import rehearse
from goald.daemon.methods.queries import shown
from goald.daemon.methods.registry import Call, Params, Target, method
from goald.daemon.new_batches import BatchRequest
from goald.daemon.times import cron_times, next_time, zone
from goald.domain.base import OPENINGS
from goald.domain.batches.state import Batch
from goald.domain.goals.events import GoalCreated
from goald.domain.goals.state import Goal
from goald.domain.schedules import Schedule, ScheduleCreated, ScheduleRemoved
from goald.errors import GoaldError, Invalid, Refused
from goald.files import remove_folder
from goald.projections.batches import batch_summary
from goald.projections.status import iso
from goald.text import clip
lazy from goald.daemon.effects.schedules import times_owed

BATCHES_LISTED = 20


class RunParams(Params, kw_only=True):
    request: BatchRequest
    env: dict[str, str]


class ScheduleParams(RunParams, kw_only=True):
    cron: str | None = None
    at: str | None = None


class ListParams(Params, kw_only=True):
    all: bool = False


@method("batch.run")
async def run(call: Call, params: RunParams) -> object:
    host = call.host
    if applied := call.already_applied():
        return {"status": shown(host, host.world[applied.stream]), "notices": [], "cursor": 0}
    cursor = host.journal.log.end
    drawn_up = await asyncio.to_thread(new_batches.draw_up, host, params.request, params.env, host.now())
    try:
        await asyncio.to_thread(drawn_up.save_env, host.layout, params.env)
        await call.commit(drawn_up.record)
    except Exception:
        drawn_up.discard(host.layout)
        raise
    return {"status": shown(host, host.world[drawn_up.batch.stream]), "notices": drawn_up.notices, "cursor": cursor}


@method("batch.rehearse")
async def dry_run(call: Call, params: RunParams) -> object:
    """Each goal's set-up and first run, in a workspace that is thrown away. No agent runs, and nothing is recorded."""
    host = call.host
    drawn_up = await asyncio.to_thread(new_batches.draw_up, host, params.request, params.env, host.now())
    places = asyncio.Semaphore(drawn_up.batch.concurrency)

    async def try_one(created: GoalCreated) -> dict[str, object]:
        goal = OPENINGS[GoalCreated](created)
        assert isinstance(goal, Goal)
        goal.bases = (drawn_up.batch.base,)
        async with places:
            try:
                verdict = await rehearse(host, goal)
            except GoaldError as error:
                return {
                    "id": goal.id,
                    "ready": False,
                    "problem": f"{error.message} {error.hint}".strip(),
                    "criteria": [],
                }
        faults = ", ".join(verdict.baseline_faults)
        return {
            "id": goal.id,
            "ready": not faults,
            "problem": f"It would stop at once, since these invariants are already red: {faults}." if faults else None,
            "criteria": [{"id": r.criterion, "status": "pass" if r.passed else "fail"} for r in verdict.results],
            "notes": [finding.message for finding in verdict.findings],
        }

    try:
        await asyncio.to_thread(drawn_up.save_env, host.layout, params.env)
        async with asyncio.TaskGroup() as group:
            tried = [group.create_task(try_one(created)) for created in drawn_up.goals]
    finally:
        await asyncio.shield(asyncio.to_thread(drawn_up.discard, host.layout))
    return {"goals": [task.result() for task in tried], "notices": drawn_up.notices}


@method("batch.schedule")
async def schedule(call: Call, params: ScheduleParams) -> object:
    host, request, now = call.host, params.request, call.host.now()
    if (params.cron is None) == (params.at is None):
        raise Invalid("bad-schedule", "A schedule needs either a cron expression or a time.", "Pass --cron or --at.")
    once_at = next_time(params.at, request.time_zone, now) if params.at else None
    if params.cron and next(cron_times(params.cron, request.time_zone, now), None) is None:
        raise Invalid("bad-cron", f"{params.cron!r} never fires.", "Check its day and month.")
    # Drawn up and dropped, so that a mistake shows now and not in the night.
    drawn_up = await asyncio.to_thread(new_batches.draw_up, host, request, params.env, once_at or now, "-check")
    name = drawn_up.batch.id.removesuffix("-check")
    name = require_id(f"batch-{host.journal.seq + 1}" if name == "batch" else name)
    stream, project = new_goals.new_stream(name), drawn_up.batch.project
    stored = msgspec.to_builtins(replace(request, id=name))
    created = ScheduleCreated(name, project, request.time_zone, stored, params.cron, once_at)

    def decide(transaction: Transaction) -> None:
        if any((other.project, other.id) == (project, name) for other in transaction.world.unfinished(Schedule)):
            raise Refused("id-in-use", f"This project has a schedule {name}.", f"First: goalctl batch remove {name}")
        transaction.record(stream, [created])

    host.layout.save_env(stream, params.env)
    applied = None
    try:
        applied = await call.commit(decide)
    finally:
        if applied is None or applied.stream != stream:
            remove_folder(host.layout.private(stream))
    return {
        **_schedule_view(host.world.get(applied.stream if applied else stream, Schedule)),
        "notices": drawn_up.notices,
    }


def _schedule_view(schedule: Schedule) -> dict[str, object]:
    upcoming, fired = None if schedule.finished else next(times_owed(schedule), None), schedule.last_fired
    return {
        "kind": "schedule",
        "id": schedule.id,
        "project": schedule.project,
        "files": [str(Path(schedule.request["folder"], name)) for name in schedule.request["files"]],
        "cron": schedule.cron,
        "time_zone": schedule.time_zone,
        "next_at": iso(upcoming and upcoming.astimezone(zone(schedule.time_zone))),
        "last_at": iso(fired.due if fired else None),
        "last_batch": fired and fired.batch and fired.batch.partition(".")[0],
        "last_problem": fired and fired.problem,
    }


@method("batch.list")
async def list_batches(call: Call, params: ListParams) -> object:
    journal, project = call.host.journal, None if params.all else call.project
    unfinished = [s for s in call.host.world.unfinished(Schedule) if project in (None, s.project)]
    recent = [s for s in journal.newest(project, BATCHES_LISTED, "schedule") if isinstance(s, Schedule)]
    # One that fired once and failed stays in view, or no one would learn why nothing ran.
    failed = [s for s in recent if s.finished and not s.removed and s.last_fired and s.last_fired.problem]
    batches = [batch for batch in journal.newest(project, BATCHES_LISTED, "batch") if isinstance(batch, Batch)]
    return {
        "schedules": [_schedule_view(schedule) for schedule in (*unfinished, *failed)],
        "batches": [batch_summary(batch, call.host.world) for batch in reversed(batches)],
    }


@method("batch.remove")
async def remove(call: Call, params: Target) -> object:
    try:
        found = call.find(params.goal)
    except Invalid as error:
        if error.code != "no-such-goal":
            raise
        message = f"There is no schedule {clip(params.goal or '', 100)!r}."
        raise Invalid("no-such-schedule", message, "goalctl batch list names them.") from None
    if not isinstance(found, Schedule):
        raise Invalid(
            "not-a-schedule", f"{found.id} is a {found.kind}, not a schedule.", f"goalctl cancel {found.id} ends it."
        )
    await call.decide(found, lambda schedule, _: [] if schedule.removed else [ScheduleRemoved()])
    remove_folder(call.host.layout.private(found.stream))
    return _schedule_view(call.host.world.get(found.stream, Schedule))
