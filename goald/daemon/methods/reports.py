"""`report`: gathers what the report model needs. Git runs in a thread, and history is read a little at a time."""

import asyncio
import contextlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from goald.daemon.host import Host
from goald.daemon.methods.history import Moment, events_of, last_changed
from goald.daemon.methods.queries import current_tree
from goald.daemon.methods.registry import Call, Target, method
from goald.daemon.waves.workspaces import workspace_of
from goald.domain.base import Subject
from goald.domain.batches.state import Batch
from goald.domain.goals.events import NoteAdded
from goald.domain.goals.state import Goal
from goald.domain.lifecycle import FINAL
from goald.domain.schedules import Schedule
from goald.domain.waves.state import Wave
from goald.errors import GoaldError, Invalid
from goald.journal.lines import line_start
from goald.projections.report.changes import changes_between
from goald.projections.report.goal_history import GoalHistory
from goald.projections.report.model import Report, goal_report, group_report, wave_report
from goald.projections.report.wave_history import WaveHistory
from goald.projections.subjects import summary_of, view_of
from goald.proof.store import Store
from goald.repos import find_repository
from goald.secret_values import without_marked

NIGHT = timedelta(hours=24)
PATCH_BYTES_MAX = 1 << 20  # For one goal.
PATCHES_BYTES_MAX = 4 << 20  # For all of a report's goals.
REPORTS_AT_ONCE = 6  # Each mostly waits for git.
_NOTES = (line_start(NoteAdded),)  # The state has those that a report shows.


class ReportParams(Target, kw_only=True):
    all: bool = False  # Every project's.
    since: Moment | None = None
    patch: bool = False
    holdouts: bool = False  # With the output of those that failed, which no agent may see.


@dataclass(frozen=True)
class Detail:
    files: bool = False
    patch_bytes_max: int = 0
    holdouts: bool = False


@method("report")
async def report(call: Call, params: ReportParams) -> object:
    host = call.host
    stamp = {"generated_at": host.now(), "seq": host.journal.seq}
    if params.goal is None:
        return await _morning(host, None if params.all else call.project, params) | stamp
    subject = call.find(params.goal)
    if isinstance(subject, Batch):
        head = {**view_of(subject, host.world), "working_since": None}
        working_s = (host.now() - subject.working_since).total_seconds() if subject.working_since else 0
        parts = await _reports(host, [member.stream for member in subject.members], params)
        return group_report(head | {"wall_s": round(subject.wall_s + working_s, 3)}, parts) | stamp
    return await report_of(host, subject, Detail(True, PATCH_BYTES_MAX * params.patch, params.holdouts)) | stamp


async def _reports(host: Host, streams: list[str], params: ReportParams) -> list[Report]:
    share = min(PATCH_BYTES_MAX, PATCHES_BYTES_MAX // max(len(streams), 1))
    detail = Detail(params.patch, share * params.patch, params.holdouts)
    places = asyncio.Semaphore(REPORTS_AT_ONCE)

    async def in_turn(stream: str) -> Report:
        async with places:
            return await report_of(host, host.world[stream], detail)

    return await asyncio.gather(*map(in_turn, streams))


async def _morning(host: Host, project: str | None, params: ReportParams) -> Report:
    """All that is unfinished, and what ended in the day up to the latest ending, however long ago that was."""
    subjects = {s.stream: s for s in host.world.unfinished(Subject) if project in (None, s.project)}
    since: datetime | None = params.since
    async for subject in last_changed(host, project):
        if subject.finished and isinstance(subject, Goal | Wave | Batch | Schedule):
            since = since or subject.updated_at - NIGHT
            if subject.updated_at < since:
                break
            subjects[subject.stream] = subject
    ordered = sorted(subjects.values(), key=lambda subject: subject.first_seq)
    fired = ((each.id, each.last_fired) for each in ordered if isinstance(each, Schedule))
    head = {
        "kind": "project",
        "id": Path(project).name if project else "all projects",
        "project": project,
        "since": since,
        "batches": [summary_of(each, host.world) for each in ordered if isinstance(each, Batch)],
        "missed_schedules": [{"id": name, "problem": last.problem} for name, last in fired if last and last.problem],
    }
    streams = [subject.stream for subject in ordered if isinstance(subject, Goal | Wave)]
    return group_report(head, await _reports(host, streams, params))


async def report_of(host: Host, subject: Subject, detail: Detail) -> Report:
    if not isinstance(subject, Goal | Wave):
        raise Invalid("wrong-kind", f"{subject.id} is a {subject.kind}, which has no report.", "See goalctl batch list")
    subject, history = subject.copy(), GoalHistory() if isinstance(subject, Goal) else WaveHistory()
    async for events in events_of(host, [subject.stream], without=_NOTES):
        for event in events:
            history.take(event)
    tree_now = None
    if isinstance(subject, Goal):
        tree_now = None if subject.attempt or subject.verification else await work_tree(host, subject)
        report = goal_report(subject, history, host.now(), tree_now)
    else:
        report = wave_report(subject, history, host.now(), str(workspace_of(host.layout, subject)))
    for decision in report["decisions"]:
        decision["diff"] = host.attachment(subject, subject.decisions[decision["id"]].attachment)
    if detail.holdouts and subject.verdict:
        failed = (finding for finding in subject.verdict.findings if finding.kind == "holdout")
        report["holdout_output"] = "\n".join(host.attachment(subject, finding.private) or "" for finding in failed)
    if detail.files or not (subject.finished and report["diffstat"]):
        report |= await changes_of(host, subject, tree_now, detail.patch_bytes_max)
    return report


async def work_tree(host: Host, subject: Subject) -> str | None:
    """A goal's files as they are now, where they may still change."""
    if isinstance(subject, Goal) and subject.status not in FINAL and subject.first:
        with contextlib.suppress(GoaldError, OSError):
            return await current_tree(host, subject) if host.layout.has_env(subject.stream) else None
    return None


async def changes_of(host: Host, subject: Goal | Wave, tree_now: str | None, patch_bytes_max: int) -> Report:
    """A goal's trees are in goald's store, and a wave's merged commits in the owner's repository."""
    if isinstance(subject, Goal):
        published = subject.published.tree if subject.published and subject.status in FINAL else None
        before, after = subject.first.tree if subject.first else None, tree_now or published or subject.tree
        git_dir = host.layout.store(subject.project)
    else:
        repository = find_repository(subject.project)
        before, after = subject.base, subject.head
        git_dir = Path(repository.common_git_dir if repository else subject.project)
    if before is None or after is None:
        return {}
    if before == after:
        return {"diffstat": {"files": 0, "added": 0, "removed": 0}}
    if not (git_dir / "HEAD").exists():
        return {"diff_problem": "The diff cannot be shown: the repository that held it is gone."}
    try:
        redact = partial(without_marked, marks=host.layout.marks(subject.stream))
        return dict(await asyncio.to_thread(changes_between, Store(git_dir), before, after, patch_bytes_max, redact))
    except (GoaldError, OSError) as error:
        return {"diff_problem": f"The diff cannot be shown: {error}"}
