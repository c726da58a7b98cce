"""What an agent must not forget, drawn from the notes on a goal."""

from collections.abc import Callable, Mapping

from goald.domain.base import OWNER
from goald.domain.goals.events import NoteAdded
from goald.domain.goals.state import Goal, note_id
from goald.text import one_line

NOTE_CHARS_SHOWN = 400
_REMEMBERED = {
    "goal": "Changes to the goal",
    "next_action": "Next actions",
    "risk": "Open risks",
    "failure": "Tried, and failed",
    "decision": "Decisions",
    "attempt": "Tried",
    "verification": "Said to be verified",
    "handoff": "Handed over",
    "edit": "Notable edits",
    "command": "Commands",
    "close": "Closed",
}
NOTE_HEADINGS = _REMEMBERED | {"recovery_violation": "Went on unbriefed", "compact_observed": "Compactions"}


def noted_constraints(goal: Goal) -> list[str]:
    """Word for word, and all of them."""
    notes = goal.notes.get("user_constraint", ())
    return [note.text + ("" if note.actor == OWNER else " (noted by an agent)") for note in notes]


def remembered(goal: Goal, chars_max: int) -> str:
    return by_turns(goal, _REMEMBERED, lambda n: f"- {one_line(n.text, NOTE_CHARS_SHOWN)} [{note_id(n)}]", chars_max)


def by_turns(goal: Goal, headings: Mapping[str, str], show: Callable[[NoteAdded], str], bytes_max: int) -> str:
    """The newest notes of each type. Where room is short, every type gets its newest before any gets a second."""
    chosen: dict[str, list[str]] = {note_type: [] for note_type in headings}
    newest_first = [
        (age, note) for note_type in headings for age, note in enumerate(reversed(goal.notes.get(note_type, ())))
    ]
    for _, note in sorted(newest_first, key=lambda entry: entry[0]):
        line = show(note)
        bytes_max -= len(line.encode()) + 1 + (0 if chosen[note.note_type] else len(headings[note.note_type]) + 2)
        if bytes_max < 0:
            break
        chosen[note.note_type].insert(0, line)
    return "\n".join(line for name, lines in chosen.items() if lines for line in (f"{headings[name]}:", *lines))
