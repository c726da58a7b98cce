"""From a file that a person wrote, in any of the formats, to the one contract. Nothing is run."""

import hashlib
import os
import re
from pathlib import Path
from typing import Literal

import msgspec

from goald.contracts.names import GOAL_FILE, GOALS_FOLDERS, ID_PATTERN
from goald.contracts.problems import (
    FILE_BYTES_MAX,
    InvalidFile,
    Problem,
    Report,
    normalized,
    read_exact,
    read_text,
    unfenced,
)
from goald.contracts.protected_work import warn_of_protected_work
from goald.domain.contract import Contract
from goald.text import encodable
lazy from goald.contracts import goal_lock, goal_on, imported, prd
lazy from goald.contracts.goal_v1 import read_goal_v1
lazy from goald.contracts.waves import is_wave_file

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
    elif is_wave_file(path, clean):
        report.error(1, "this is a wave, not a goal", "Run it with `goalctl wave run`.")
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
    heading, evidence = r"^[#*_\d.) \t\u00a0]{0,16}", r"done[ _\u00a0-]evidence"
    if has(r"^(turn_budget|turns_used) *:"):
        return "goal-on"
    if has(rf"{heading}({evidence}|goal[ \u00a0](input sheet|\(quick\)))|^[-|][*_ \d.]{{0,9}}{evidence}[*_ ]*[:|]"):
        return "goal-lock"
    if has(r"^route *:") or (has(heading + r"task\b") and has(heading + r"outcomes?[*_: ]*$")):
        return "goal-on"
    return "goal/v1" if is_yaml or (has(r"^(id|title|outcome|intent) *:") and not has(r"^#+ ")) else None


def _read(
    file_format: Format, text: str, path: Path, project: Path | None, report: Report
) -> tuple[Contract | None, tuple[str, ...]]:
    if file_format == "goal/v1":
        return read_goal_v1(text, path, project, report), ()
    read = {"goal-lock": goal_lock.read_goal_lock, "goal-on": goal_on.read_goal_on, "prd": prd.read_prd}[file_format]
    importer = imported.Importer(project, report)
    contract = read(text, importer)
    if contract:
        warn_of_protected_work(contract, project, report, lambda _: None)
    return contract, tuple(dict.fromkeys(importer.uncheckable))


def require(loaded: Loaded) -> Contract:
    if loaded.contract:
        return loaded.contract
    hint = "Fix the file; `goalctl validate FILE` checks it without running it."
    raise InvalidFile("invalid-contract", loaded.problems, hint)


def find_contract(name: str, cwd: Path, project: Path) -> Path | None:
    """The file that `name` stands for: a path, a folder with goal.yaml, or a goal's id."""
    given = cwd / os.path.expanduser(name)
    places = [given, given / GOAL_FILE] if name else []
    if re.fullmatch(ID_PATTERN, name):
        places += [project / folder / name / GOAL_FILE for folder in GOALS_FOLDERS]
    # os.path, unlike Path, answers no for words that are too long to be a file's name.
    return next((place for place in places if os.path.isfile(place)), None)


def is_batch_file(path: Path) -> bool:
    """A contract may have a key `goals` too, under `meta`."""
    if not os.path.isfile(path) or path.suffix.lower() not in (".yaml", ".yml"):
        return False
    keys = re.findall(r"(?im)^[ \t]{0,8}[\"']?(goals|criteria)[\"']?[ \t]*:", read_text(path))
    return set(map(str.lower, keys)) == {"goals"}
