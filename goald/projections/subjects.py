"""The status of any kind of subject. A new kind adds its views here."""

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


def signal_attachments(subject: Subject, agent: str) -> dict[str, tuple[str, str]]:
    """What an agent reads on waking: for each key of `artifacts`, a file's name and its text."""
    if isinstance(subject, Goal):
        messages = bullets((message.text for message in subject.messages), "From the owner: ")
        return {"inboxPath": ("inbox.md", f"{messages}\n{evidence_text(subject, EVIDENCE_CHARS_MAX)}".strip() + "\n")}
    if isinstance(subject, Wave):
        inbox = {"inboxPath": ("inbox.md", inbox_text(subject, agent))} if agent in subject.seats else {}
        board, summary = ("board.md", board_text(subject)), ("shared-summary.md", summary_text(subject))
        return inbox | {"messageBoardPath": board, "sharedSummaryPath": summary}
    return {}
