"""Reads a Goalkeeper session: its checkpoint, its context pack and its events."""

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple, get_args

from goald.contracts import markdown
from goald.contracts.imported import Importer
from goald.contracts.json_reader import text_of
from goald.contracts.names import slug, title_from
from goald.contracts.problems import Problem, Report, normalized, quoted, read_text
from goald.domain.contract import Contract
from goald.domain.goals.events import NoteStatus, NoteType
from goald.errors import Invalid
from goald.files import read_untrusted
from goald.text import clip, encodable, one_line

EVENTS_BYTES_MAX = 64 << 20
BACKGROUND_NOTES_PER_TYPE = 30
_SECTIONS: dict[str, NoteType] = {
    **dict.fromkeys(("constraints", "durable constraints"), "user_constraint"),
    **dict.fromkeys(("throughline", "decisions", "decision chain", "working model"), "decision"),
    **dict.fromkeys(("attempts and failures", "rejected alternatives"), "failure"),
    **dict.fromkeys(("open risks", "residual risks", "open threads"), "risk"),
    **dict.fromkeys(("verification", "evidence", "final evidence", "evidence index"), "verification"),
    "active goal": "goal",
    "important files": "edit",
    "next action": "next_action",
}
_BACKGROUND: dict[NoteType, str] = {
    "next_action": "Next actions",
    "risk": "Open risks",
    "failure": "Tried, and failed",
    "decision": "Decisions",
    "attempt": "Tried",
    "handoff": "Handed over",
    "verification": "Said of verification",
    "edit": "Files and edits",
    "command": "Commands",
}
_LABEL = re.compile(r"\**(objective|done criteria|current status|non-negotiable|forbidden approaches)\**:\**\s*", re.I)


class Note(NamedTuple):
    """The arguments of the method `note`."""

    type: NoteType
    text: str
    status: NoteStatus | None = None
    files: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    evidence: str = ""


class Session(NamedTuple):
    contract: Contract
    notes: tuple[Note, ...]  # All that still hold, the oldest first.
    problems: tuple[Problem, ...]
    uncheckable: tuple[str, ...]


def find_session(path: Path) -> Path | None:
    """The session's folder, if the path is `.goalkeeper`, one of its sessions, or a file of one."""
    if path.name in ("checkpoint.md", "events.jsonl") and os.path.isfile(path):
        return path.parent
    if os.path.isfile(path / "checkpoint.md") or os.path.isfile(path / "events.jsonl"):
        return path
    if path.name != ".goalkeeper" and not os.path.isdir(path / "sessions"):
        return None
    names = sorted(folder.name for folder in (path / "sessions").glob("*") if folder.is_dir())
    pointer = read_text(path / "active-session").strip() if (path / "active-session").exists() else ""
    if pointer in names or (len(names) == 1 and not pointer):
        return path / "sessions" / (pointer or names[0])
    message = f"{path} has {len(names) or 'no'} sessions, and its active-session names none of them."
    raise Invalid("which-session", message, f"Name one: goalctl import {path}/sessions/{names[-1] if names else 'ID'}")


def read_session(folder: Path, project: Path | None) -> Session:
    report = Report(encodable(str(folder / "events.jsonl")))
    events = _events(folder / "events.jsonl", report)
    if report.failed:
        errors = [str(problem) for problem in report.problems if problem.level == "error"]
        raise Invalid("invalid-events", "\n".join(errors[:5]), "Correct or remove these lines. Nothing was imported.")
    labelled: dict[str, list[str]] = {}
    written = [note for name in ("context-pack.md", "checkpoint.md") for note in _written(folder / name, labelled)]
    # Goalkeeper rewrites its checkpoint whole, so a constraint may live on only in the events.
    notes = tuple({(note.type, note.text): note for note in (*events, *written)}.values())
    objectives = labelled.get("objective") or [note.text for note in (*written, *events) if note.type == "goal"]
    if not objectives:
        hint = "Add `Objective:` under `## Active Goal` in checkpoint.md."
        raise Invalid("no-goal", f"{folder} names no goal.", hint)
    objective = objectives[-1]
    if events and events[-1].type == "close":
        report.warning(None, f"the session was closed: {one_line(events[-1].text)}")
    importer = Importer(project, report)
    for sentence in labelled.get("done criteria") or [objective]:
        importer.add_sentence(sentence, is_evidence=True)
    contract = Contract(
        id=slug(folder.resolve().name),
        title=title_from(objective),
        outcome=objective,
        intent=objective,
        criteria=importer.criteria,
        constraints=tuple(note.text for note in notes if note.type == "user_constraint"),
        background=_background(notes, report),
    )
    return Session(contract, notes, report.problems, tuple(importer.uncheckable))


def _events(path: Path, report: Report) -> list[Note]:
    try:
        lines = normalized(read_untrusted(path, EVENTS_BYTES_MAX).decode(errors="replace")).rstrip().split("\n")
    except FileNotFoundError:
        return []
    except (OSError, ValueError) as error:
        raise Invalid("unreadable", f"Cannot read {path}: {error}", "Check the file.") from None
    held: dict[int, Note] = {}
    names: dict[tuple[str, str], int] = {}  # An event has no id, so a later one can only name its time or its text.
    for number, line in enumerate(lines, 1):
        try:
            event = json.loads(line) if line.strip() else None
        except ValueError, RecursionError:
            is_torn = number == len(lines)
            report.add("warning" if is_torn else "error", number, f"{quoted(line)} is not whole JSON, and was not read")
            continue
        if event is None:
            continue
        if not isinstance(event, dict) or event.get("type") not in get_args(NoteType) or not text_of(event.get("text")):
            report.error(number, "an event needs one of Goalkeeper's types, and some text")
            continue
        held.pop(names.get((event["type"], text_of(event.get("supersedes"))), 0), None)
        if event.get("status") == "superseded":
            held.pop(names.get((event["type"], text_of(event["text"])), 0), None)
        else:
            held[number] = _note(event)
            names |= {
                (event["type"], name): number for name in (text_of(event.get("ts")), text_of(event["text"])) if name
            }
    return list(held.values())


def _note(event: dict[str, Any]) -> Note:
    def texts(key: str) -> tuple[str, ...]:
        return tuple(filter(None, map(text_of, event[key]))) if isinstance(event.get(key), list) else ()

    why = f" Why: {reason}" if (reason := text_of(event.get("reason"))) else ""
    status = event["status"] if event.get("status") in get_args(NoteStatus) else None
    text, evidence = text_of(event["text"]) + why, text_of(event.get("evidence"))
    return Note(event["type"], text, status, texts("files"), texts("commands"), evidence)


def _written(path: Path, labelled: dict[str, list[str]]) -> list[Note]:
    """The entries of a checkpoint or context pack. Those about the goal itself go to `labelled`."""
    lines = markdown.lines_of(read_text(path)) if path.exists() else []
    notes, found = [], dict[str, list[str]]()
    for name, section in markdown.sections(lines, {name: name for name in _SECTIONS}):
        label, label_depth = "", 0
        for item in markdown.items(markdown.split_at_stranger(section)[0]):
            if marked := _LABEL.match(item.text):
                label, label_depth = marked[1].lower(), item.depth
            elif item.depth <= label_depth:
                label = ""
            text = item.text[marked.end() :] if marked else item.text
            if not text or text.endswith(":") or re.fullmatch(r"(.*: )?(none|not) recorded\.?|<.*>", text, re.I):
                continue
            if label in ("objective", "done criteria", "current status"):
                found.setdefault(label, []).append(text)
            else:
                notes.append(Note(_SECTIONS[name], f"Forbidden: {text}" if label.startswith("forbidden") else text))
    labelled |= found
    return notes


def _background(notes: tuple[Note, ...], report: Report) -> str:
    lines = []
    for note_type, heading in _BACKGROUND.items():
        is_settled = note_type in ("next_action", "risk")
        texts = [n.text for n in notes if n.type == note_type and not (is_settled and n.status in ("done", "closed"))]
        if len(texts) > BACKGROUND_NOTES_PER_TYPE:
            message = f"the contract has only the last {BACKGROUND_NOTES_PER_TYPE} of {len(texts):,} {note_type} notes"
            report.warning(None, message, "Once the goal has started, --into ID adds them all to its log.")
        if texts:
            lines += [f"{heading}:", *(f"- {clip(text, 2000)}" for text in texts[-BACKGROUND_NOTES_PER_TYPE:])]
    return "\n".join(lines)
