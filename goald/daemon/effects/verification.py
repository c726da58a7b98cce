"""Has the host run a goal's checks. A restart simply runs them again."""

import asyncio
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from goald.daemon.commits import Transaction
from goald.daemon.contract_files import find_divergence
from goald.daemon.effects.isolation import prepare_workspace
from goald.daemon.effects.redaction import Redactor
from goald.daemon.effects.surroundings import contract_file_of, desk_of, job_env, job_sandbox, serving_desk, tracker_of
from goald.daemon.host import Activity, Host
from goald.daemon.identity import Caller
from goald.daemon.logs import log
from goald.daemon.reconciler import in_thread
from goald.domain.evidence import Scope, Verdict
from goald.domain.goals import amendments, outcomes
from goald.domain.goals.events import VerificationStarted
from goald.domain.goals.state import Goal
from goald.errors import GoaldError, Refused
from goald.execution.jobs import Abandoned, Runner
from goald.proof.guards import git_guards, git_pointers, restore_git_pointers
from goald.proof.verify import Site, first_run, verify


async def run_verification(host: Host, stream: str, started: VerificationStarted) -> None:
    goal, loop = host.goal(stream).copy(), asyncio.get_running_loop()
    # A folder of its own for each try, since the checks of a killed daemon may still be winding down.
    folder = host.layout.jobs / stream / f"check-{started.number}-{os.getpid()}"
    runner = Runner(folder)

    def report(text: str) -> None:
        loop.call_soon_threadsafe(host.show, stream, Activity(text))

    def work() -> tuple[Verdict, amendments.Divergence | None]:
        try:
            return _verify(host, goal, started.scope, folder, runner, report), find_divergence(goal, host.blobs)
        finally:
            runner.close()

    try:
        async with serving_desk(host, folder, Caller("check", stream, started.number)):
            verdict, divergence = await in_thread(work, runner.abandon)
    except Exception as error:
        if not isinstance(error, GoaldError | Abandoned):
            log().exception("verification_failed", stream=stream)
        cause = f"{error.message} {error.hint}".strip() if isinstance(error, GoaldError) else repr(error)
        cause = Redactor(host.layout.env(stream) if host.layout.has_env(stream) else {}).text(cause)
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
    folder = host.layout.jobs / goal.stream / "check-0"
    desk_of(folder).mkdir(mode=0o700, parents=True)
    runner = Runner(folder)
    return await in_thread(lambda: _verify(host, goal, "first", folder, runner, lambda _: None), runner.abandon)


def _verify(
    host: Host, goal: Goal, scope: Scope, folder: Path, runner: Runner, report: Callable[[str], None]
) -> Verdict:
    layout, workspace = host.layout, Path(goal.workspace)
    if goal.first is None:
        shutil.rmtree(layout.tracker(goal.stream), ignore_errors=True)
        prepare_workspace(layout, goal, folder, runner, report)
    if not workspace.is_dir():
        raise Refused("no-workspace", f"The workspace {workspace} is gone.", "Put it back, or cancel the goal.")
    env = job_env(layout, goal.stream, folder, GOALD_GOAL=goal.id)
    git_writable, git_readonly = git_guards(workspace)
    readonly = (*git_readonly, Path(goal.project)) if goal.project != goal.workspace else git_readonly
    (folder / "scratch").mkdir()
    site = Site(
        tracker=tracker_of(layout, goal),
        env=env,
        sandbox=job_sandbox(layout, goal.options, env, folder, writable=(workspace, *git_writable), readonly=readonly),
        run=runner.run,
        blobs=host.blobs,
        scratch=folder / "scratch",
        report=report,
        contract_file=contract_file_of(goal),
    )
    pointers = git_pointers(workspace)
    try:
        if scope == "first" or goal.first is None:
            verdict = first_run(site, goal.contract)
        else:
            verdict = verify(site, goal.contract, scope, goal.first.tree, goal.first_results)
    finally:
        restore_git_pointers(workspace, pointers)
    return Redactor(env).record(verdict)
