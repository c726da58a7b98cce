"""`context.md` and `decisions.jsonl`, which an interview leaves beside a goal.yaml, as text for a prompt."""

import json
from pathlib import Path

from goald.contracts.names import GOAL_FILE
from goald.contracts.problems import FILE_BYTES_MAX, normalized
from goald.files import read_untrusted
from goald.text import clip, clip_start, encodable


def side_context(path: Path, chars_max: int) -> str:
    """The facts and decisions kept beside a goal.yaml, in at most `chars_max` characters. Links are not followed."""
    if path.name != GOAL_FILE:
        return ""
    facts = _side_file(path.with_name("context.md")).strip()
    decisions = "\n".join(filter(None, map(_decision, _side_file(path.with_name("decisions.jsonl")).split("\n"))))
    facts_heading, decisions_heading = "From context.md:\n", "From decisions.jsonl:\n"
    room = chars_max - len(facts_heading) - len(decisions_heading) - 2
    if room < 10:
        return ""
    # Each gets at least half of the room, and the newest decisions stay.
    decisions = clip_start(decisions, max(room // 2, room - len(facts)))
    facts = clip(facts, room - len(decisions))
    parts = ((facts_heading, facts), (decisions_heading, decisions))
    return "\n\n".join(heading + body for heading, body in parts if body)


def _side_file(path: Path) -> str:
    try:
        return normalized(read_untrusted(path, 16 * FILE_BYTES_MAX).decode(errors="replace"))
    except OSError, ValueError:
        return ""


def _decision(line: str) -> str:
    try:
        entry = json.loads(line)
    except ValueError, RecursionError:
        return ""
    if not isinstance(entry, dict) or "q" not in entry or "a" not in entry:
        return ""
    who = "assumed" if entry.get("by") == "assumed" else "answered"
    return encodable(" ".join(f"- {entry['q']} ({who}: {entry['a']})".split()))
