"""Looks at what an agent has really done: its diff, its files and its checks."""

import contextlib
import dataclasses
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from goald.daemon.effects.redaction import Redactor
from goald.daemon.effects.surroundings import checkout_of
from goald.daemon.effects.verification import prove
from goald.daemon.host import Host
from goald.daemon.reconciler import in_thread
from goald.daemon.waves import carrying, gitwork, workspaces
from goald.daemon.waves.attempts import START_FILE
from goald.daemon.waves.steps import reporting_failure
from goald.daemon.waves.workspaces import Start
from goald.domain.evidence import Verdict
from goald.domain.lifecycle import FINAL
from goald.domain.waves import markers
from goald.domain.waves.events import Inspected, Work
from goald.domain.waves.marker_parser import read_markers
from goald.domain.waves.plan import WaveAgent, covers
from goald.domain.waves.state import Turn, Wave
from goald.execution import branches
from goald.files import read_untrusted, replace_file
from goald.projections.waves.envelopes import envelope
from goald.proof.site import recordable
from goald.proof.store import Change
from goald.proof.tracker import Tracker

REPORT_BYTES_MAX = 1 << 20


class _Yield(NamedTuple):
    """What an attempt has left in its workspace."""

    tracker: Tracker
    start: Start
    handed_in: str  # The tree before the agent's checks ran: what they change is not held against it.
    tree: str
    changed: list[str]  # Since the start.
    ignored: set[str]  # Those of them that stay off the branch.


async def inspect(host: Host, stream: str, agent: str, turn: Turn) -> None:
    wave = host.world.get(stream, Wave).copy()
    async with reporting_failure(host, stream, lambda wave: wave.seats[agent].turn == turn):
        work = await _inspect(host, wave, wave.agent(agent), turn)
        await host.commits.insist(lambda transaction: transaction.record(stream, [Inspected(agent, turn.seq, work)]))


async def _inspect(host: Host, wave: Wave, agent: WaveAgent, turn: Turn) -> Work | None:
    layout, number = host.layout, turn.attempt.number
    tracker = workspaces.attempt_tracker(layout, wave, agent.id, number)
    try:
        start = msgspec.json.decode((layout.attempt(wave.stream, number) / START_FILE).read_bytes(), type=Start)
    except FileNotFoundError, msgspec.DecodeError:
        return None
    handed_in = await in_thread(tracker.snapshot)
    verdict = Verdict("live", handed_in)
    if agent.checks and turn.attempt.stage == agent.stages[-1] and not turn.spoiled and wave.status not in FINAL:
        own = tuple(criterion for criterion in wave.contract.criteria if criterion.check in agent.checks)
        variables = await in_thread(lambda: workspaces.variables_in(layout, wave, tracker.workspace))
        alone = replace(wave, contract=replace(wave.contract, criteria=own))
        order = workspaces.check_order(alone, turn.seq, tracker, "live", variables)
        carried = (*start.placed, *workspaces.paths_of(wave, agent, turn.attempt.stage))
        verdict = await prove(host, dataclasses.replace(order, carried=carried), lambda _: None)

    def take_in() -> Work:
        changes = tracker.store.changes(start.tree, verdict.tree)
        ignored = _newly_ignored(host, wave, workspaces.owed_by(agent, turn.attempt.stage), tracker, start, changes)
        yielded = _Yield(tracker, start, handed_in, verdict.tree, [change.path for change in changes], ignored)
        work = _commit(host, wave, agent, turn, yielded)
        return _complete(host, wave, agent, turn, yielded, replace(work, checks=verdict.results))

    return await in_thread(take_in)


def _newly_ignored(
    host: Host, wave: Wave, owed: list[str], tracker: Tracker, start: Start, changes: list[Change]
) -> set[str]:
    """Snapshots go by the rules that held at the start, so they have what the agent has since told git to ignore."""
    if not any(change.path.endswith(".gitignore") for change in changes):
        return set()
    new = [change.path for change in changes if change.before is None and change.path not in owed]
    project = checkout_of(wave.project, wave.terms.options)
    return branches.ignored_now(project, tracker.workspace, start.commit, new, host.layout.env(wave.stream))


def _complete(host: Host, wave: Wave, agent: WaveAgent, turn: Turn, yielded: _Yield, work: Work) -> Work:
    """Adds the files that it owes and those that git ignores, and writes its envelope."""
    layout, number, tracker, start = host.layout, turn.attempt.number, yielded.tracker, yielded.start
    owed = workspaces.owed_by(agent, turn.attempt.stage)
    owned = workspaces.paths_of(wave, agent, turn.attempt.stage)
    outside = tracker.outside()
    carried = carrying.collect(tracker.workspace, outside, owned, start.placed, host.blobs)
    began = (layout.attempt(wave.stream, number) / START_FILE).stat().st_mtime
    folder = workspaces.saved_files_of(layout, wave) / f"agent-{agent.id}"
    folder.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    outside += yielded.ignored
    ignored = carrying.save_the_rest(tracker.workspace, outside, owned, start.placed | carried, began, folder)
    closure = turn.account.reading.last(markers.DocClosure)
    sought = [*owed, *(closure.paths if closure else ())]
    found = gitwork.find_files(Path(wave.project), work.commit, start.placed | carried, sought)
    work = replace(work, carried=carried, ignored=recordable(ignored), files=found)
    if agent.role == "cont-qa" and agent.report and _is_of_this_wave(wave, agent.report, found):
        work = replace(work, report_verdict=_verdict_in(tracker.workspace / agent.report, agent))
    work = Redactor(layout.env(wave.stream)).record(work)
    path = workspaces.results_of(layout, wave) / f"attempt-{number}" / f"{agent.id}-{turn.seq}.json"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    replace_file(path, envelope(agent, wave.plan.number, turn, work), mode=0o400)
    return replace(work, envelope=str(path))


def _commit(host: Host, wave: Wave, agent: WaveAgent, turn: Turn, yielded: _Yield) -> Work:
    tracker, start, handed_in, tree, since_start, ignored = yielded

    def changed(before: str, after: str) -> list[str]:
        return [change.path for change in tracker.store.changes(before, after)]

    seat, env = wave.seats[agent.id], host.layout.env(wave.stream)
    project = checkout_of(wave.project, wave.terms.options)
    # A resident agent hands in many times from one workspace, and each commit follows its last.
    last = seat.inspected[1] if seat.inspected and seat.inspected[0] == turn.attempt.number else None
    parent, paths = (last.commit, changed(last.tree, tree)) if last else (start.commit, since_start)
    paths = [path for path in paths if path not in ignored]
    allowed = {*agent.ownership, *seat.grants}
    own, outside = [path for path in paths if covers(allowed, path)], []
    if foreign := {*paths, *(last.outside if last else ())}.difference(own):
        outside = sorted(foreign.intersection(since_start, changed(start.tree, handed_in)))
    message = f"{wave.plan.commit_message or wave.plan.title} ({agent.id}: {agent.title})\n"

    def commit(paths: list[str], name: str, with_history: bool) -> str:
        made = branches.commit_work(project, tracker.workspace, parent, paths, message, env, with_history=with_history)
        gitwork.keep(project, wave.stream, f"{agent.id}-{turn.seq}{name}", made, env)
        return made

    if gitwork.has_other_refs(tracker.workspace, workspaces.branch_for(wave, agent.id)):
        branches.keep_side_work(project, tracker.workspace, parent, f"refs/goald/{wave.id}/side", env)
    with_history = not outside and last is None and _has_committed(tracker.workspace, wave, agent, start)
    return Work(
        commit=commit(own, "", with_history) if own else parent,
        onto=start.onto,
        tree=tree,
        changed=recordable(own),
        outside=recordable(outside),
        set_aside=commit([*own, *outside], "-set-aside", True) if outside else None,
    )


def _has_committed(workspace: Path, wave: Wave, agent: WaveAgent, start: Start) -> bool:
    """Only then is it worth fetching from the clone."""
    with contextlib.suppress(OSError, ValueError):
        tip = read_untrusted(workspace / ".git/refs/heads" / workspaces.branch_for(wave, agent.id), 100)
        return tip.strip() != start.commit.encode()
    return True


def _is_of_this_wave(wave: Wave, report: str, found: dict[str, str]) -> bool:
    """A report that is still as it was at the wave's base holds only the verdicts of earlier waves."""
    return found.get(report) != gitwork.find_files(Path(wave.project), wave.base or "", {}, [report]).get(report)


def _verdict_in(report: Path, agent: WaveAgent) -> str | None:
    with contextlib.suppress(OSError, ValueError):
        text = read_untrusted(report, REPORT_BYTES_MAX).decode(errors="replace")
        if verdict := read_markers(text, "", agent).last(markers.Verdict):
            return verdict.state
    return None
