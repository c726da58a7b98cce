"""The status of any kind of subject. A new kind adds its views here."""

from collections.abc import Callable

from goald.domain.base import Subject, World
from goald.domain.batches.state import Batch
from goald.domain.goals.state import Goal
from goald.domain.waves.state import Wave
from goald.errors import Invalid
from goald.projections.batches import batch_summary, batch_view
from goald.projections.prompt import EVIDENCE_CHARS_MAX, bullets, evidence_text
from goald.projections.status import goal_summary, goal_view
from goald.projections.views import SummaryView
from goald.projections.waves.board import board_text, inbox_text, summary_text
from goald.projections.waves.status import wave_summary, wave_view


def summary_of(subject: Subject, world: World) -> SummaryView | None:
    """Its line in a list; None for a kind that is listed elsewhere."""
    if isinstance(subject, Goal):
        return goal_summary(subject)
    if isinstance(subject, Batch):
        return batch_summary(subject, world)
    if isinstance(subject, Wave):
        return wave_summary(subject)
    return None


def view_of(subject: Subject, world: World, tree_now: str | None = None) -> SummaryView:
    if isinstance(subject, Goal):
        return goal_view(subject, tree_now)
    if isinstance(subject, Batch):
        return batch_view(subject, world)
    if isinstance(subject, Wave):
        return wave_view(subject)
    raise Invalid("wrong-kind", f"{subject.id} is a {subject.kind}, which has no status.", "See goalctl batch list")


def signal_keys(subject: Subject) -> dict[str, object]:
    """The keys that say whose signal file it is."""
    if isinstance(subject, Wave):
        return {"goal": subject.id, "lane": subject.plan.lane, "wave": subject.plan.number}
    return {"goal": subject.id, "lane": None, "wave": None}


def signal_attachments(subject: Subject, agent: str) -> dict[str, tuple[str, Callable[[], str]]]:
    """What an agent reads on waking: for each key of `artifacts`, a file's name and what gives its text."""
    if isinstance(subject, Goal):
        return {"inboxPath": ("inbox.md", lambda: _goal_inbox(subject))}
    if not isinstance(subject, Wave):
        return {}
    inbox = {"inboxPath": ("inbox.md", lambda: inbox_text(subject, agent))} if agent in subject.seats else {}
    return inbox | {
        "messageBoardPath": ("board.md", lambda: board_text(subject)),
        "sharedSummaryPath": ("shared-summary.md", lambda: summary_text(subject)),
    }


def _goal_inbox(goal: Goal) -> str:
    messages = bullets((message.text for message in goal.messages), "From the owner: ")
    return f"{messages}\n{evidence_text(goal, EVIDENCE_CHARS_MAX)}".strip() + "\n"
