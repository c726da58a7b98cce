"""Which events the owner is told of, and in what words."""

import re
from collections.abc import Iterable
from typing import Literal

import msgspec

from goald.domain.attempts import Usage
from goald.domain.base import Event, Subject, World
from goald.domain.batches.state import Batch, BatchStatusChanged
from goald.domain.goals.events import AttemptEnded, BudgetWarned, DecisionOpened, GoalCreated, WorkPublished
from goald.domain.goals.limits import spending
from goald.domain.goals.state import BUDGET_WARNING_RATIO, Goal, decision_id
from goald.domain.lifecycle import ACTIVE, FINAL
from goald.domain.schedules import ScheduleFired
from goald.domain.signals import AckOverdue
from goald.domain.waves import events as waves
from goald.domain.waves.state import Wave
from goald.projections.subjects import summary_of
from goald.projections.views import SummaryView
from goald.text import count, one_line
from goald.units import format_spend

Tone = Literal["info", "success", "warning", "failure"]  # Apprise's types of notification.

PARTS_LISTED_MAX = 10
WHY_CHARS_MAX = 600
_TONES: dict[str, Tone] = {"done": "success", "failed": "failure", "needs-decision": "warning", "draft": "warning"}
# Chat services page people for @everyone, <!channel> and <@id>, even in plain text.
_MENTION = re.compile(r"(?<!\w)@(?=\w)|<(?=[!@#])")

ATTEMPT_ENDS = (AttemptEnded, waves.AttemptEnded)
TOLD_OF: frozenset[type[Event]] = frozenset(
    {
        *(GoalCreated, WorkPublished, DecisionOpened, BudgetWarned, AckOverdue, ScheduleFired, BatchStatusChanged),
        *(waves.StatusChanged, waves.DecisionOpened, *ATTEMPT_ENDS),
    }
)


class Message(msgspec.Struct, frozen=True):
    title: str
    body: str
    tone: Tone


def message_for(event: Event, world: World) -> Message | None:
    """None also where the owner has dealt with it since."""
    subject = world[event.stream]
    match event:
        case BudgetWarned(detail=detail):
            return _budget_message(subject, detail)
        case AckOverdue(agent=agent, version=version) if subject.mailboxes[agent].overdue:
            lines = [f"{_quoted(agent)} has not confirmed version {version} of its signal, so it may be stuck."]
            return _message(subject, "has an overdue ack", "warning", lines, f"goalctl status {subject.id}")
        case ScheduleFired(problem=str(problem)):
            return _message(subject, "could not start its batch", "failure", [_quoted(problem)], "goalctl batch list")
        case DecisionOpened(blocking=False) if isinstance(subject, Goal) and decision_id(event) in subject.decisions:
            return _question(subject, event.kind, event.text)
        case waves.DecisionOpened() if isinstance(subject, Wave) and event in subject.decisions.values():
            is_told_otherwise = subject.status == "needs-decision" or event.kind == "overdue"
            return None if is_told_otherwise else _question(subject, event.kind, event.text)
    summary = summary_of(subject, world)
    return _stop_message(subject, summary, world) if summary and _is_news_of_a_stop(event, subject, summary) else None


def shared_budget_warning(group: Batch | Wave, world: World) -> Message | None:
    """Unlike a goal's, this has no event, so it holds for as long as the group works on that budget."""
    summary = summary_of(group, world)
    if summary is None or summary["status"] not in ACTIVE:
        return None
    usage = Usage(summary["tokens"], cost_usd=summary["cost_usd"])
    wall_s = group.wall_s_at(group.updated_at) if isinstance(group, Wave) else group.wall_s
    parts = spending(group.budget, summary["rounds"], wall_s, usage)
    near = [str(part) for part in parts if part.used >= part.limit * BUDGET_WARNING_RATIO]
    return _budget_message(group, ", ".join(near)) if near else None


def _budget_message(subject: Subject, spent: str) -> Message:
    headline = f"has used {BUDGET_WARNING_RATIO:.0%} of its budget"
    return _message(subject, headline, "warning", [f"Spent: {spent}."], f"goalctl status {subject.id}")


def _question(subject: Subject, kind: str, text: str) -> Message:
    lines = [_quoted(text), "The work goes on meanwhile."]
    return _message(subject, f"needs you ({kind})", "warning", lines, "goalctl decide")


def _is_news_of_a_stop(event: Event, subject: Subject, summary: SummaryView) -> bool:
    status = summary["status"]
    if isinstance(event, GoalCreated):
        return status == "draft"
    if status not in FINAL and status != "needs-decision":
        return False
    if not isinstance(subject, Goal):
        return isinstance(event, BatchStatusChanged | waves.StatusChanged) and event.status == status
    # A goal's stop is told once its work has been published, so that the message can name the branch.
    if subject.published is None or subject.published.seq != event.seq or subject.unpublished:
        return False
    # What befalls a whole batch is told once, by the batch.
    shared = status in ("done", "cancelled") or subject.reason == "dependency" or bool(subject.cut_off)
    return not (subject.parent and shared)


def _stop_message(subject: Subject, summary: SummaryView, world: World) -> Message:
    status, reason = summary["status"], summary["reason"]
    headline = {"draft": "needs your approval", "needs-decision": "needs you", "failed": "failed"}.get(status)
    lines = [_quoted(summary["title"]), _quoted(summary["detail"]), _figures(summary)]
    if isinstance(subject, Goal) and (published := subject.published):
        lines += [f"Branch: {_quoted(published.branch)}" if published.branch else ""]
        lines += map(_quoted, (published.pull_request or "", *published.notices))
    if isinstance(subject, Batch):
        lines += _unproved([world.get(member.stream, Goal) for member in subject.members])
    headline = (headline or f"is {status}") + (f" ({reason})" if reason else "")
    commands = summary["next"] or [f"goalctl status {subject.id}"]
    return _message(subject, headline, _TONES.get(status, "info"), lines, *commands)


def _figures(summary: SummaryView) -> str:
    spend = format_spend(summary["wall_s"], summary["tokens"], summary["cost_usd"])
    return ", ".join((summary["progress"], count(summary["rounds"], "round"), *spend))


def _unproved(goals: list[Goal]) -> list[str]:
    lines = [
        f"- {goal.id}: {goal.status}. {_quoted(goal.detail, 150)}".rstrip() for goal in goals if goal.status != "done"
    ]
    unlisted = len(lines) - PARTS_LISTED_MAX
    return lines[:PARTS_LISTED_MAX] + ([f"and {unlisted} more"] if unlisted > 0 else [])


def _message(subject: Subject, headline: str, tone: Tone, lines: Iterable[str], *commands: str) -> Message:
    body = (
        *filter(None, lines),
        f"Project: {_quoted(subject.project)}",
        *(f"Next: {_quoted(command)}" for command in commands),
    )
    return Message(f"goald: {subject.kind} {subject.id} {headline}", "\n".join(body), tone)


def _quoted(text: str, chars_max: int = WHY_CHARS_MAX) -> str:
    """Text that an agent may have written: one line, so that it cannot pass for one of goald's, and no mention."""
    return _MENTION.sub("\\g<0>\N{ZERO WIDTH SPACE}", one_line(text, chars_max))
