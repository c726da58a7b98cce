"""Has a goal's checks run: on this machine, where a restart simply runs them again, or on a remote worker."""

import asyncio
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from goald.daemon.commits import Transaction
from goald.daemon.contract_files import find_divergence
from goald.daemon.effects.checking import Bench, CheckOrder, examine, site_for
from goald.daemon.effects.isolation import prepare_workspace, take_owners_commits
from goald.daemon.effects.redaction import Redactor
from goald.daemon.effects.surroundings import contract_file_of, serving_desk, tracker_of
from goald.daemon.host import Activity, Host
from goald.daemon.identity import Caller
from goald.daemon.logs import log
from goald.daemon.reconciler import in_thread
from goald.domain.evidence import Scope, Verdict
from goald.domain.goals import amendments, outcomes
from goald.domain.goals.events import VerificationStarted
from goald.domain.goals.state import Goal
from goald.errors import GoaldError
from goald.execution.jobs import Abandoned, Runner
from goald.files import remove_folder
lazy from goald.remote import seam


async def prove(
    host: Host, order: CheckOrder, report: Callable[[str], None], prepare: Callable[[Bench], None] | None = None
) -> Verdict:
    """`prepare` gets the workspace ready, in a thread. Cancelling this ends the checks."""
    # A folder of its own for each try, since the checks of a killed daemon may still be winding down.
    folder = host.layout.jobs / order.stream / f"check-{order.number}-{os.getpid()}"
    bench = Bench(host.layout, host.blobs, folder, Runner(folder), report)

    def check_here() -> Verdict:
        with site_for(bench, order) as site:
            return examine(site, order)

    try:
        async with serving_desk(host, folder, Caller("check", order.stream, order.number)):
            if prepare:
                await in_thread(partial(prepare, bench), bench.runner.abandon)
            if order.options.queue:
                return await seam.run_checks(host, bench, order)
            return await in_thread(check_here, bench.runner.abandon)
    finally:
        await in_thread(bench.runner.close)


async def run_verification(host: Host, stream: str, started: VerificationStarted) -> None:
    goal, loop = host.goal(stream).copy(), asyncio.get_running_loop()

    def report(text: str) -> None:
        loop.call_soon_threadsafe(host.show, stream, Activity(text))

    try:
        verdict = await _prove_goal(host, goal, started.number, started.scope, report)
        divergence = await in_thread(lambda: find_divergence(goal, host.blobs))
    except Exception as error:
        if not isinstance(error, GoaldError | Abandoned):
            log().exception("verification_failed", stream=stream)
        cause = f"{error.message} {error.hint}".strip() if isinstance(error, GoaldError) else repr(error)
        cause = Redactor(host.layout.env_if_kept(stream)).text(cause)
        await host.commits.insist(
            lambda t: t.record(stream, outcomes.could_not_verify(host.goal(stream), started.number, cause))
        )
        return
    finally:
        host.show(stream, None)

    def record(transaction: Transaction) -> None:
        wanted = outcomes.is_current(host.goal(stream), started.number)
        transaction.record(stream, outcomes.verified(host.goal(stream), started.number, goal.locked.lock, verdict))
        if wanted:
            transaction.record(stream, amendments.compare_with_disk(host.goal(stream), divergence))

    await host.commits.insist(record)


async def rehearse(host: Host, goal: Goal) -> Verdict:
    """The first run of a goal that is not on record."""
    return await _prove_goal(host, goal, 0, "first", lambda _: None)


async def _prove_goal(host: Host, goal: Goal, number: int, scope: Scope, report: Callable[[str], None]) -> Verdict:
    def prepare(bench: Bench) -> None:
        if goal.first:
            take_owners_commits(host.layout, goal)
        else:
            remove_folder(host.layout.tracker(goal.stream))
            prepare_workspace(host.layout, goal, bench.folder, bench.runner, report)

    order = CheckOrder(
        stream=goal.stream,
        number=number,
        contract=goal.contract,
        scope=scope if goal.first else "first",
        project=Path(goal.project),
        tracker=tracker_of(host.layout, goal),
        options=goal.options,
        variables={"GOALD_GOAL": goal.id},
        start_tree=goal.first.tree if goal.first else "",
        first_results=goal.first_results,
        contract_file=contract_file_of(goal),
        is_rehearsal=number == 0,
    )
    return await prove(host, order, report, prepare if goal.published or not goal.first else None)
