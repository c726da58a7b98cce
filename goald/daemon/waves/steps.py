"""The host's own steps in a wave: merges, the checks on the merged tree, and the last look before closure."""

import asyncio
import contextlib
import hashlib
import shutil
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from msgspec.structs import replace

from goald.daemon.commits import Transaction
from goald.daemon.effects.checking import Bench
from goald.daemon.effects.redaction import Redactor
from goald.daemon.effects.verification import prove
from goald.daemon.host import Activity, Host
from goald.daemon.logs import log
from goald.daemon.reconciler import in_thread
from goald.daemon.waves import gitwork, workspaces
from goald.daemon.waves.publishing import put_on_branches
from goald.domain.base import Event
from goald.domain.evidence import Finding, Scope, Verdict
from goald.domain.lifecycle import FINAL
from goald.domain.waves import events
from goald.domain.waves.judge import owed_files
from goald.domain.waves.state import Wave
from goald.domain.waves.stops import move
from goald.errors import GoaldError
from goald.execution.jobs import Abandoned
from goald.proof.site import listing, recordable


@contextlib.asynccontextmanager
async def reporting_failure(host: Host, stream: str, is_wanted: Callable[[Wave], bool]) -> AsyncIterator[None]:
    """Without a first run there is no wave to go on with. Later, the owner can mend the cause and resume."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, GoaldError | Abandoned | OSError):
            log().exception("wave_step_failed", stream=stream)
        cause = f"{error.message} {error.hint}".strip() if isinstance(error, GoaldError) else repr(error)
        cause = Redactor(host.layout.env_if_kept(stream)).text(cause)

        def record(transaction: Transaction) -> None:
            wave = transaction.world.get(stream, Wave)
            if is_wanted(wave):
                never_began = wave.first is None and wave.status not in FINAL
                transaction.record(
                    stream, move(wave, "failed", "start", cause) if never_began else [events.HostFailed(cause)]
                )

        await host.commits.insist(record)


async def run_step(host: Host, stream: str, step: events.StepStarted) -> None:
    wave = host.world.get(stream, Wave).copy()
    async with reporting_failure(host, stream, lambda wave: wave.step == step):
        if step.kind == "merge":
            found = await in_thread(lambda: _merge(host, wave, step.agent or ""))
        elif step.kind == "audit":
            found = await in_thread(lambda: [put_on_branches(host, wave, closing=True), _audit(wave)])
        else:
            found = [events.Verified(await _run_checks(host, wave, step.seq, step.kind))]
        await host.commits.insist(
            lambda t: t.record(stream, found if t.world.get(stream, Wave).step == step else []),
        )


def _merge(host: Host, wave: Wave, agent: str) -> list[Event]:
    project, env, work = Path(wave.project), host.layout.env(wave.stream), wave.seats[agent].unmerged
    if work is None or wave.head is None:
        raise AssertionError("there is nothing to merge")
    commit, conflicts = gitwork.merge(project, wave.head, work.commit, f"Merge {agent} into {wave.id}\n", env)
    if not conflicts:
        gitwork.keep(project, wave.stream, "merged", commit, env)
    return [events.Merged(agent, commit, recordable(conflicts)[:8])]


async def _run_checks(host: Host, wave: Wave, number: int, scope: Scope) -> Verdict:
    layout, loop, tracker = host.layout, asyncio.get_running_loop(), workspaces.merged_tracker(host.layout, wave)
    variables: dict[str, str] = {}
    merged = ""

    def report(text: str) -> None:
        loop.call_soon_threadsafe(host.show, wave.stream, Activity(text))

    def prepare(bench: Bench) -> None:
        nonlocal merged
        if scope == "first":
            shutil.rmtree(tracker.folder, ignore_errors=True)
        # No carried file is placed: the proof is of what the branch has.
        workspaces.furnish(host, wave, None, wave.head or "", {}, bench.folder, bench.runner)
        variables.update(workspaces.variables_in(layout, wave, tracker.workspace))
        merged = tracker.snapshot() if scope == "full" else ""

    try:
        verdict = await prove(host, workspaces.check_order(wave, number, tracker, scope, variables), report, prepare)
    finally:
        host.show(wave.stream, None)
    changes = await in_thread(lambda: tracker.store.changes(merged, verdict.tree)) if merged else []
    # The branch has the merged commit, so a pass on what a formatter has made of it proves nothing.
    if moved := [change.path for change in changes if change.after]:
        message = f"The checks themselves change {listing(moved)}. Run them, and hand in what they write."
        finding = Finding("moving-tree", "refuse", message, recordable(moved))
        return replace(verdict, findings=(*verdict.findings, finding))
    return verdict


def _audit(wave: Wave) -> events.Audited:
    owed = [path for part in wave.all_parts() for path in owed_files(wave.agent(part.agent), part.stage)]
    bundles = {name: bundle.registered.artifacts for name, bundle in wave.bundles.items() if bundle.state == "active"}
    in_tree = [artifact.path for artifacts in bundles.values() for artifact in artifacts if artifact.place is None]
    found = gitwork.find_files(Path(wave.project), wave.head or "", wave.carried, [*owed, *in_tree])
    altered = {
        name: tuple(a.path for a in artifacts if (hash_file(a.place) if a.place else found.get(a.path)) != a.sha256)
        for name, artifacts in bundles.items()
    }
    missing = tuple(path for path in dict.fromkeys(owed) if path not in found)
    return events.Audited(missing, {name: paths for name, paths in altered.items() if paths})


def hash_file(path: str) -> str | None:
    with contextlib.suppress(OSError, ValueError):
        if Path(path).is_file():
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None
