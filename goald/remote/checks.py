"""A verification on a remote worker, as the daemon sees it. The hold-outs never leave this machine."""

import asyncio
import os
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from goald.daemon.effects.checking import Bench, CheckOrder, site_for
from goald.daemon.effects.isolation import run_setup
from goald.daemon.effects.keeping import Oversight
from goald.daemon.effects.redaction import Redactor
from goald.daemon.host import Activity, Host
from goald.daemon.identity import Caller
from goald.daemon.reconciler import in_thread
from goald.domain.attempts import Usage
from goald.domain.contract import CommandCheck
from goald.domain.evidence import Finding, Verdict
from goald.errors import GoaldError, Refused
from goald.proof import holdouts
from goald.proof.guards import holdout_paths
from goald.proof.site import listing, recordable
from goald.proof.trial import Command, Trial
from goald.proof.verify import ABLE_TO_FAIL, NOT_ABLE_TO_FAIL
from goald.remote.dispatch import Ended, RemoteJob, order_once, set_by_goald
from goald.remote.messages import CheckReport, CheckTask, Fault, Order
from goald.remote.mirror import Mirror
from goald.remote.server import find_server, unserved
from goald.remote.transit import refs_of

TRIES_MAX = 3


async def run_checks(host: Host, bench: Bench, order: CheckOrder) -> Verdict:
    env = host.layout.env(order.stream)
    mirror = await in_thread(lambda: Mirror(host.layout, order.stream, order.tracker, order.project, env))
    try:
        return await _verify(host, bench, order, mirror)
    finally:
        if order.is_rehearsal:  # It has no end at which to clear up.
            await in_thread(partial(mirror.remote.remove_all_in, refs_of(order.stream, "out")))


async def _verify(host: Host, bench: Bench, order: CheckOrder, mirror: Mirror) -> Verdict:
    for number in range(1, TRIES_MAX + 1):
        folder = host.layout.jobs / order.stream / f"check-{order.number}.{number}"
        job, ended = await _try_once(host, bench, order, mirror, folder)
        if not isinstance(ended.report, CheckReport):
            job.tidy_up()
        if isinstance(ended.report, Fault):
            raise ended.report.error(ended.worker)
        if isinstance(report := ended.report, CheckReport):
            if report.returned.parcel:
                await job.receipts.take(report.returned)
                job.tidy_up()
            accept = partial(_accept, bench, order, mirror, report, ended.worker)
            return await in_thread(accept, bench.runner.abandon)
    message = f"{TRIES_MAX} workers in a row stopped answering while they ran the checks."
    raise GoaldError("workers-lost", message, "See what they printed, and whether the checks exhaust their memory.")


async def _try_once(
    host: Host, bench: Bench, order: CheckOrder, mirror: Mirror, folder: Path
) -> tuple[RemoteJob, Ended]:
    async def tell(text: str, _: Usage) -> None:
        if not order.is_rehearsal:
            host.show(order.stream, Activity(text))

    server, queue = find_server(mirror.remote.env), order.options.queue or ""
    if order.is_rehearsal and not await server.reach_queue(queue):  # No status could show why it waits.
        raise Refused("no-worker", f"It cannot be tried, since {unserved(queue)}")
    if order.contract.holdouts and order.scope == "first":
        await in_thread(partial(_try_holdouts, bench, order, mirror), bench.runner.abandon)
    sent = await order_once(folder, partial(_order, bench, order, mirror, folder.name), mirror)
    oversight = Oversight(lambda: False, asyncio.Event().wait, tell)
    job = RemoteJob(host, Caller("check", order.stream, order.number), folder, sent, mirror, server, oversight)
    try:
        return job, await job.run()
    except asyncio.CancelledError:
        if not host.stop_requested.is_set():  # Otherwise the next daemon finds it again.
            job.abandon()
            job.tidy_up()
        raise
    finally:
        host.show(order.stream, None)


def _order(bench: Bench, order: CheckOrder, mirror: Mirror, name: str) -> Order:
    workspace = order.tracker.workspace
    outcomes = {result.outcomes for result in order.first_results.values() if result.outcomes}
    task = CheckTask(
        contract=replace(order.contract, holdouts=()),
        scope=order.scope,
        first_results=dict(order.first_results),
        blobs=tuple(map(bench.blobs.get, outcomes)),
    )
    hidden = (*bench.layout.hidden, *holdout_paths(order.contract, workspace, mirror.remote.env))
    start = mirror.tracker.begin() if order.scope == "first" else order.start_tree
    return Order(
        stream=order.stream,
        number=order.number,
        project=str(order.project),
        workspace=str(workspace),
        hidden=tuple(map(os.fsencode, hidden)),
        options=order.options,
        variables=set_by_goald(order.variables, mirror.remote.env),
        shipment=mirror.send(name, "checks", order.carried, start),
        task=task,
    )


def _accept(bench: Bench, order: CheckOrder, mirror: Mirror, report: CheckReport, worker: str | None) -> Verdict:
    """The verdict counts only for the tree that the workspace has, before and after the hold-outs."""
    tracker, verdict = mirror.tracker, report.verdict
    for blob in report.blobs:
        bench.blobs.put(blob, durable=True)
    tracker.store.keep(verdict.tree, verdict.tree)
    checked = (*verdict.checked, f"The checks ran on the worker {worker}, on the tree {verdict.tree[:12]}.")
    verdict = replace(verdict, worker=worker, checked=checked if verdict.scope == "full" else verdict.checked)
    if order.scope == "first":
        tracker.take_first_products(report.first_products)
    else:
        if report.pinned is not None and order.contract.holdouts and tracker.snapshot() == verdict.tree:
            verdict = _with_holdouts(bench, order, mirror, verdict, report.pinned)
        now = tracker.snapshot() if report.pinned is None else tracker.rehash()
        if moved := [change.path for change in tracker.store.changes(verdict.tree, now)]:
            message = f"These files changed while the checks ran, so the run proves nothing: {listing(moved)}."
            finding = Finding("moving-tree", "refuse", message, recordable(moved))
            verdict = Verdict(verdict.scope, now, verdict.results, (finding,), void=True, worker=worker)
            tracker.store.keep(now, now)
    return Redactor(mirror.remote.env).record(verdict)


def _set_up_for_holdouts(bench: Bench, order: CheckOrder, mirror: Mirror) -> None:
    if order.options.setup:
        places = (order.project, order.tracker.workspace, bench.folder)
        set_up = partial(
            run_setup, bench.layout, order.stream, replace(order.options, queue=None), *places, bench.runner
        )
        mirror.tracker.set_up_if_due(mirror.tracker.snapshot(), set_up)


def _try_holdouts(bench: Bench, order: CheckOrder, mirror: Mirror) -> None:
    _set_up_for_holdouts(bench, order, mirror)
    with site_for(bench, order) as site:
        holdouts.require_runnable(Trial(site, order.contract, ""))


def _with_holdouts(
    bench: Bench, order: CheckOrder, mirror: Mirror, verdict: Verdict, pinned: dict[str, tuple[bytes, ...]]
) -> Verdict:
    _set_up_for_holdouts(bench, order, mirror)
    with site_for(bench, order) as site:
        trial = Trial(site, order.contract, order.start_tree, verdict.tree)
        for criterion in order.contract.criteria:
            if criterion.id in pinned and isinstance(criterion.check, CommandCheck):
                edits = {
                    path: trial.undo[path] for path in map(os.fsdecode, pinned[criterion.id]) if path in trial.undo
                }
                trial.commands.append(Command(criterion, criterion.check, True, "", [], None, edits=edits))
        holdouts.run_holdouts(trial)
        if not verdict.able_to_fail and not trial.findings and holdouts.any_fails_at_start(trial):
            trial.checked.append(ABLE_TO_FAIL)
            not_checked = tuple(line for line in verdict.not_checked if line != NOT_ABLE_TO_FAIL)
            verdict = replace(verdict, able_to_fail=True, not_checked=not_checked)
    return replace(verdict, findings=(*verdict.findings, *trial.findings), checked=(*verdict.checked, *trial.checked))
