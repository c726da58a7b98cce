"""`report`: gathers what the report model needs. Git runs in a thread, and history is read a little at a time."""

import asyncio
import contextlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from goald.daemon.effects.surroundings import store_of
from goald.daemon.host import Host
from goald.daemon.methods.history import Moment, events_of, last_changed
from goald.daemon.methods.queries import current_tree
from goald.daemon.methods.registry import Call, Target, method
from goald.domain.base import Subject
from goald.domain.batches.state import Batch
from goald.domain.goals.state import Goal, decision_id
from goald.domain.lifecycle import FINAL
from goald.domain.schedules import Schedule
from goald.errors import GoaldError, Invalid
from goald.projections.report.changes import changes_between
from goald.projections.report.history import History
from goald.projections.report.model import Report, goal_report, group_report
from goald.projections.subjects import summary_of, view_of
from goald.text import clip

NIGHT = timedelta(hours=24)
PATCH_BYTES_MAX = 1 << 20  # For one goal.
PATCHES_BYTES_MAX = 4 << 20  # For all of a report's goals.
ATTACHMENT_CHARS_MAX = 20_000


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
    return [await report_of(host, host.world[stream], detail) for stream in streams]


async def _morning(host: Host, project: str | None, params: ReportParams) -> Report:
    """All that is unfinished, and what ended in the day up to the latest ending, however long ago that was."""
    subjects = {s.stream: s for s in host.world.unfinished(Subject) if project in (None, s.project)}
    since: datetime | None = params.since
    async for subject in last_changed(host, project):
        if subject.finished:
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
    streams = [subject.stream for subject in ordered if not isinstance(subject, Batch | Schedule)]
    return group_report(head, await _reports(host, streams, params))


async def report_of(host: Host, subject: Subject, detail: Detail) -> Report:
    if isinstance(subject, Goal):
        return await _goal_report(host, subject.copy(), detail)
    raise Invalid("wrong-kind", f"{subject.id} is a {subject.kind}, which has no report.", "See goalctl batch list")


async def _goal_report(host: Host, goal: Goal, detail: Detail) -> Report:
    history = History()
    async for events in events_of(host, [goal.stream]):
        for event in events:
            history.take(event)
    tree_now = None if goal.attempt or goal.verification else await work_tree(host, goal)
    report = goal_report(goal, history, host.now(), tree_now)
    attachments = {decision_id(decision): decision.attachment for decision in goal.decisions.values()}
    for decision in report["decisions"]:
        decision["diff"] = _blob_text(host, attachments[decision["id"]])
    if detail.holdouts and goal.verdict:
        failed = (finding for finding in goal.verdict.findings if finding.kind == "holdout")
        report["holdout_output"] = "\n".join(_blob_text(host, finding.private) or "" for finding in failed)
    published = goal.published.tree if goal.published else None
    tree = tree_now or (published if goal.status in FINAL else None) or goal.tree
    if goal.first and tree and (detail.files or tree != published):
        report |= await changes_of(host, goal.project, goal.first.tree, tree, detail.patch_bytes_max)
    return report


async def work_tree(host: Host, goal: Goal) -> str | None:
    """The files as they are now, where they may still change."""
    if goal.status not in FINAL and goal.first and host.layout.has_env(goal.stream):
        with contextlib.suppress(GoaldError, OSError):
            return await current_tree(host, goal)
    return None


async def changes_of(host: Host, project: str, before: str, after: str, patch_bytes_max: int) -> Report:
    if before == after:
        return {"diffstat": {"files": 0, "added": 0, "removed": 0}}
    try:
        store = store_of(host.layout, project)
        return dict(await asyncio.to_thread(changes_between, store, before, after, patch_bytes_max))
    except (GoaldError, OSError) as error:
        return {"diff_problem": f"The diff cannot be shown: {error}"}


def _blob_text(host: Host, name: str | None) -> str | None:
    with contextlib.suppress(FileNotFoundError):
        return clip(host.blobs.get(name).decode(errors="replace"), ATTACHMENT_CHARS_MAX) if name else None
    return None
