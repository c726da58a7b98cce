"""Turns a request for a batch into its events, for `batch run`, a dry run and a schedule's firing alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from goald.daemon import new_goals
from goald.daemon.commits import Transaction
from goald.daemon.contract_files import lock_loaded, require_id
from goald.daemon.host import Host
from goald.daemon.layout import Layout
from goald.daemon.run_options import Wishes, settle_options
from goald.daemon.times import next_time, zone
from goald.domain.batches.state import Batch, BatchCreated, Member
from goald.domain.contract import Budget
from goald.domain.goals import owner
from goald.domain.goals.events import GoalCreated
from goald.domain.goals.terms import Additions
from goald.errors import Invalid, Refused
from goald.execution import clones
from goald.files import remove_folder
lazy from goald.contracts.batch_file import read_batch

CONCURRENCY_DEFAULT = 3


class BatchRequest(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """What is given here wins over the batch file."""

    files: tuple[str, ...]
    folder: str  # What relative paths start from.
    id: str | None = None
    time_zone: str = "UTC"
    concurrency: Annotated[int, Meta(gt=0, le=256)] | None = None
    stop_at: str | None = None
    total: Budget = Budget()
    each: Budget = Budget()
    additions: Additions = Additions()
    wishes: Wishes = Wishes()


@dataclass(frozen=True)
class DrawnUp:
    batch: BatchCreated
    goals: list[GoalCreated]
    notices: list[str]

    def save_env(self, layout: Layout, env: Mapping[str, str]) -> None:
        for goal in self.goals:
            layout.save_env(goal.stream, env)

    def discard(self, layout: Layout) -> None:
        for goal in self.goals:
            # The jobs go last: after a crash, they are what shows that no agent has worked in the workspace.
            for folder in (layout.private(goal.stream), Path(goal.workspace), layout.jobs / goal.stream):
                remove_folder(folder)

    def record(self, transaction: Transaction) -> None:
        world = transaction.world
        if any((other.project, other.id) == (self.batch.project, self.batch.id) for other in world.unfinished(Batch)):
            raise Refused("id-in-use", f"A batch {self.batch.id} is unfinished in this project.", "Pass another --id.")
        events = [event for goal in self.goals for event in owner.create(world, goal, None)]
        transaction.record(self.batch.stream, [self.batch, *events])


def draw_up(host: Host, request: BatchRequest, env: Mapping[str, str], now: datetime, suffix: str = "") -> DrawnUp:
    """Reads the files as they are now. It runs in a thread, and records nothing. `suffix` goes on every id."""
    repository = new_goals.require_repository(request.folder, host.layout)
    work_tree, cwd = Path(repository.work_tree), Path(request.folder)
    file, entries = read_batch(request.files, cwd, work_tree)
    wishes = replace(request.wishes, worktree=True, setup=request.wishes.setup or file.setup)
    options, notices = settle_options(wishes, env, cwd, work_tree, drive=True)
    total = Budget(
        rounds=request.total.rounds or file.budget.rounds,
        tokens=request.total.tokens or file.budget.tokens,
        cost_usd=request.total.cost_usd or file.budget.cost_usd,
    )
    named = (
        request.id or file.id or ("batch" if suffix else f"batch-{now.astimezone(zone(request.time_zone)):%m%d-%H%M%S}")
    )
    stream = new_goals.new_stream(require_id(named + suffix))
    goals: dict[str, GoalCreated] = {}
    for entry in entries:
        if entry.loaded.contract and entry.loaded.contract.supersedes:
            message = f"{entry.source} supersedes another goal, which a batch cannot do."
            raise Invalid("bad-batch", message, "Start that one with goalctl run.")
        additions = replace(request.additions, id=entry.id + suffix if suffix else None)
        locked = lock_loaded(entry.loaded, additions, host.blobs)
        own = new_goals.fitted_to(locked.contract, replace(options, branch=f"goal/{locked.contract.id}"), total)
        created = new_goals.draw_up(host.layout, repository, locked, entry.source, additions, own, request.each, env)
        goals[entry.id] = replace(created, batch=stream)
        notices += map(str, entry.loaded.problems)
    stop_at = request.stop_at or file.stop_at
    batch = BatchCreated(
        stream=stream,
        id=named + suffix,
        project=repository.project,
        base=clones.require_head(work_tree, env),
        members=tuple(Member(goals[e.id].stream, tuple(goals[d].stream for d in e.depends_on)) for e in entries),
        concurrency=request.concurrency or file.concurrency or CONCURRENCY_DEFAULT,
        budget=total,
        stop_at=next_time(stop_at, request.time_zone, now) if stop_at else None,
    )
    return DrawnUp(batch, list(goals.values()), notices + new_goals.left_behind(work_tree, env))
