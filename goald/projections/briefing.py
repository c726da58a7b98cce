"""`checkpoint.md` and `context-pack.md`. Both follow from the log alone, so nothing drops out for want of repeating."""

from typing import NamedTuple

from goald.domain.base import OWNER
from goald.domain.goals.events import NoteAdded
from goald.domain.goals.judge import criterion_status
from goald.domain.goals.state import Goal, note_id
from goald.projections.notes import NOTE_HEADINGS, by_turns, remembered
from goald.projections.prompt import (
    bullets,
    criteria_text,
    evidence_text,
    implied_constraints,
    last_round_text,
    outcome_text,
    plan_text,
)
from goald.text import clip, count, inert, one_line

CHECKPOINT_BYTES_MAX = 8000
CONTEXT_BYTES_MAX = 30_000  # Apart from the goal and its constraints, which are always whole.
_OVERFLOW_BYTES = 250
_RULES = """\
goald runs the checks itself when you end your turn, and sends you back until they prove the goal. If you cannot meet \
it honestly, say so with goald's block or flag tool (or `goalctl agent`). Keep decisions, failures and the user's \
rules with its note tool. `goalctl checkpoint {id} --context` has more."""


class Checkpoint(NamedTuple):
    text: str
    left_out: int  # Constraints for which it had no room.


def _size(text: str) -> int:
    return len(text.encode())


def _cut(text: str, bytes_max: int) -> str:
    text = inert(text)
    return text if _size(text) <= bytes_max else text.encode()[: bytes_max - 3].decode(errors="ignore") + "..."


def _section(title: str, text: str, bytes_max: int) -> str:
    room = bytes_max - len(title) - 6
    return f"\n## {title}\n{_cut(text, room)}\n" if text and room > 40 else ""


def _constraints(goal: Goal) -> list[str]:
    """An agent's come last, so that they never take the room of the owner's."""
    notes = {(note.actor != OWNER, note.text): note for note in goal.notes.get("user_constraint", ())}
    owners = [f"- {text} [{note_id(note)}]" for (by_agent, text), note in notes.items() if not by_agent]
    agents = [
        "- " + text.replace("\n", "\n  ") + f" [{note_id(note)}, noted by an agent]"
        for (by_agent, text), note in notes.items()
        if by_agent
    ]
    return [*(f"- {text}" for text in goal.contract.constraints), *owners, *implied_constraints(goal.contract), *agents]


def _standing(goal: Goal) -> str:
    criteria = goal.contract.criteria
    unproved = [criterion.id for criterion in criteria if criterion_status(goal, criterion, goal.tree) != "pass"]
    status = goal.status + (f" ({goal.reason})" if goal.reason else "")
    return f"Status: {status}. Not yet proved: {clip(', '.join(unproved), 150) or 'nothing'}."


def _fitting(goal: Goal, bytes_max: int) -> tuple[str, int]:
    lines = _constraints(goal)
    if _size(whole := inert("\n".join(lines))) <= bytes_max:
        return whole, 0
    kept, room = [], bytes_max - _OVERFLOW_BYTES
    for line in lines:
        if len(line) < room and (size := _size(line := inert(line)) + 1) <= room:
            kept.append(line)
            room -= size
    left_out = len(lines) - len(kept)
    warning = (
        f"The constraints overflow this checkpoint: {count(left_out, 'more constraint')} did not fit, yet all hold."
    )
    return "\n".join([f"{warning} Read them now: `goalctl checkpoint {goal.id} --context`.", *kept]), left_out


def checkpoint(goal: Goal) -> Checkpoint:
    """The constraints get their room first, and then the rest in the order of its weight."""
    head = f"# Checkpoint of the goal {goal.id}\n{_standing(goal)}\n"
    least = _section("Goal", goal.contract.outcome, 400)
    listed, left_out = _fitting(goal, CHECKPOINT_BYTES_MAX - _size(head + least) - 20)
    constraints = _section("Constraints", listed, CHECKPOINT_BYTES_MAX)
    room = CHECKPOINT_BYTES_MAX - _size(head + constraints)
    outcome = _section("Goal", outcome_text(goal.contract), max(_size(least), room // 3)) or least
    room -= _size(outcome)
    rest = []
    for title, text, share in (
        ("Done when", criteria_text(goal, open_first=True), 1 if room < 1000 else 0.6),
        ("How to work", _RULES.format(id=goal.id) if goal.options.agent is None else "", 1),
        ("Plan", plan_text(goal), 0.3),
        ("The agent's last report, which is not verified", last_round_text(goal), 0.25),
        ("Latest evidence", evidence_text(goal, 800), 0.25),
    ):
        rest.append(_section(title, text, int(room * share)))
        room -= _size(rest[-1])
    notes = _section("Notes", remembered(goal, room - 20), room)
    background = _section("Background", goal.contract.background, room - _size(notes))
    return Checkpoint("".join((head, outcome, constraints, *rest, notes, background)), left_out)


def context_pack(goal: Goal) -> str:
    whole = f"# Context pack of the goal {goal.id}\n{_standing(goal)}\n\n## Goal\n{outcome_text(goal.contract)}\n"
    if constraints := _constraints(goal):
        whole += "\n## Constraints\n" + "\n".join(constraints) + "\n"
    questions = bullets(f"{d.kind}: {one_line(d.text, 600)}" for d in goal.decisions.values())
    rest = "".join(
        _section(title, text, bytes_max)
        for title, text, bytes_max in (
            ("Done when", criteria_text(goal, open_first=True), 5000),
            ("Plan", plan_text(goal), 2500),
            ("Background", goal.contract.background, 3500),
            ("Waiting for the owner", questions, 1500),
            ("The agent's last report, which is not verified", last_round_text(goal), 2000),
            ("Latest evidence", evidence_text(goal, 3500), 3500),
        )
    )
    room = CONTEXT_BYTES_MAX - _size(rest)
    title = "The latest notes of each type (the log has them all)"
    return inert(whole) + rest + _section(title, by_turns(goal, NOTE_HEADINGS, _in_full, room - 100), room)


def _in_full(note: NoteAdded) -> str:
    details = {"Files": ", ".join(note.files), "Commands": "; ".join(note.commands), "Evidence": note.evidence}
    lines = [f"- {one_line(note.text, 2000)} [{', '.join(filter(None, (note_id(note), note.status)))}]"]
    return "\n".join([*lines, *(f"  {label}: {one_line(text, 500)}" for label, text in details.items() if text)])
