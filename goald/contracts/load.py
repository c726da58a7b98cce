"""From a file that a person wrote, in any of the formats, to the one contract. Nothing is run."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Literal

import msgspec

from goald.contracts.names import GOAL_FILE, GOALS_FOLDERS, ID_PATTERN
from goald.contracts.problems import FILE_BYTES_MAX, Problem, Report, normalized, read_exact, unfenced
from goald.contracts.protected_work import warn_of_protected_work
from goald.domain.contract import Contract
from goald.errors import Invalid
from goald.files import read_untrusted
from goald.text import clip, clip_start, count, encodable

Format = Literal["goal/v1", "goal-lock", "goal-on", "prd"]


class Loaded(msgspec.Struct, frozen=True):
    contract: Contract | None  # None exactly when a problem is an error.
    problems: tuple[Problem, ...]
    format: Format
    text: str  # Encoded as UTF-8, it is the file again.
    lock: str
    uncheckable: tuple[str, ...] = ()  # What an importer had to leave to the reviewer or the owner.


def load(path: Path, project: Path | None = None) -> Loaded:
    """Raises Invalid if the file cannot be read, and never for what it says."""
    return load_text(read_exact(path), path, project)


def load_text(text: str, path: Path, project: Path | None = None) -> Loaded:
    text = encodable(text)
    content, clean = text.encode(), unfenced(normalized(text))
    report = Report(encodable(str(path)))
    contract: Contract | None = None
    uncheckable: tuple[str, ...] = ()
    file_format: Format = "goal/v1"
    if len(content) > FILE_BYTES_MAX:
        report.error(None, f"the text is larger than the limit of 1 MiB ({FILE_BYTES_MAX:,} bytes)", "Shorten it.")
    elif "\0" in text:
        report.error(clean.count("\n", 0, clean.index("\0")) + 1, "the text has a zero byte", "Save it as UTF-8.")
    elif detected := _detect(clean, path) if clean.strip() else None:
        file_format = detected
        contract, uncheckable = _read(file_format, clean, path, project, report)
    else:
        fix = "goald reads goal/v1 YAML, goal-lock sheets, goal-on briefs and prd.json; `goalctl new` writes a goal."
        report.error(1, "the file is in no format that goald knows" if clean.strip() else "the file is empty", fix)
    lock = hashlib.sha256(content).hexdigest()
    return Loaded(None if report.failed else contract, report.problems, file_format, text, lock, uncheckable)


def _detect(text: str, path: Path) -> Format | None:
    """The content decides, and the name only where the content does not."""

    def has(pattern: str) -> bool:
        return bool(re.search(pattern, text, re.IGNORECASE | re.MULTILINE))

    suffix = path.suffix.lower()
    if re.match(r'\s*(\{\s*["}]|\[\s*[{\]])', text) or suffix == ".json":
        return "goal/v1" if has(r'"schema"\s{0,9}:\s{0,9}"goal/') else "prd"
    is_yaml = suffix in (".yaml", ".yml")
    if has(r"^ {0,8}(schema *: *[\"']?goal/|criteria *:)") and (is_yaml or not has(r"^## ") or has(r"^criteria:")):
        return "goal/v1"
    heading = r"^[#*_\d.)| \t\u00a0-]{0,16}"
    if has(heading + r"(done[ _\u00a0-]evidence|goal[ \u00a0](input sheet|\(quick\)))"):
        return "goal-lock"
    if has(r"^(turn_budget|turns_used|route) *:") or (has(heading + r"task\b") and has(heading + r"outcomes?[*_: ]*$")):
        return "goal-on"
    return "goal/v1" if is_yaml or (has(r"^(id|title|outcome|intent) *:") and not has(r"^#+ ")) else None


def _read(
    file_format: Format, text: str, path: Path, project: Path | None, report: Report
) -> tuple[Contract | None, tuple[str, ...]]:
    # Imported here, so that only goal/v1 pays for pydantic and only the others for their own readers.
    if file_format == "goal/v1":
        from goald.contracts.goal_v1 import read_goal_v1

        return read_goal_v1(text, path, project, report), ()
    from goald.contracts import goal_lock, goal_on, imported, prd

    read = {"goal-lock": goal_lock.read_goal_lock, "goal-on": goal_on.read_goal_on, "prd": prd.read_prd}[file_format]
    importer = imported.Importer(project, report)
    contract = read(text, importer)
    if contract:
        warn_of_protected_work(contract, project, report, lambda _: None)
    return contract, tuple(dict.fromkeys(importer.uncheckable))


def require(loaded: Loaded) -> Contract:
    if loaded.contract:
        return loaded.contract
    errors = [problem for problem in loaded.problems if problem.level == "error"]
    message = "\n".join([f"{errors[0].file} has {count(len(errors), 'error')}:", *map(str, errors)])
    raise Invalid("invalid-contract", message, "Fix the file; `goalctl validate FILE` checks it without running it.")


def find_contract(name: str, cwd: Path, project: Path) -> Path | None:
    """The file that `name` stands for: a path, a folder with goal.yaml, or a goal's id."""
    given = cwd / os.path.expanduser(name)
    places = [given, given / GOAL_FILE] if name else []
    if re.fullmatch(ID_PATTERN, name):
        places += [project / folder / name / GOAL_FILE for folder in GOALS_FOLDERS]
    # os.path, unlike Path, answers no for words that are too long to be a file's name.
    return next((place for place in places if os.path.isfile(place)), None)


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
    except (OSError, ValueError):
        return ""


def _decision(line: str) -> str:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return ""
    if not isinstance(entry, dict) or "q" not in entry or "a" not in entry:
        return ""
    who = "assumed" if entry.get("by") == "assumed" else "answered"
    return encodable(" ".join(f"- {entry['q']} ({who}: {entry['a']})".split()))
