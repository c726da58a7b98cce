"""Reads what a sheet's SCOPE includes and excludes, and finds the excluded paths, which goald can protect."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from goald.contracts import markdown
from goald.contracts.imported import Importer
from goald.contracts.markdown import Item, Section
from goald.contracts.patterns import glob_fault
from goald.contracts.problems import letters, quoted

ENTRIES_MAX = 2000
SIDE = re.compile(r"includ(?:ed?|es)|in(?: scope)?|exclud(?:ed?|es)|out(?: of scope)?")
_LABEL = rf"[*_]*({SIDE.pattern})[*_]* ?(?:[:—\u2013]|- |$)[*_]*"
_LABEL_IN_A_LINE = re.compile(
    r"(?:[.,;]| [/|·])? (?=[*_]{0,2}(?:include|exclude|out of scope)[*_]{0,2}:)|<br ?/?>", re.I
)
_UNTOUCHED = r"(?:do not|don't|never) (?:touch|modify|edit|change)|no (?:changes|edits)(?: to)?|read-?only"


class Scope(NamedTuple):
    included: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()


def read_scope(section: Section, importer: Importer) -> Scope:
    report = importer.report
    if sum(len(re.findall("[,;·]", line.text)) + 1 for line in section.lines) > ENTRIES_MAX:
        report.error(section.line, f"SCOPE lists more than the limit of {ENTRIES_MAX:,} things", "Name their folders.")
        return Scope()
    included, excluded = _sides(section)
    if not included and not excluded:
        report.error(section.line, "SCOPE is not filled in", "Add `- **Include**:` with what may be changed.")
    inside = {_bare(entry) for item in included for entry in _entries(item.text)}
    inside |= {str(folder) for entry in inside if _is_path(entry) for folder in PurePosixPath(entry).parents}
    protect: list[str] = []
    for item in excluded:
        entries = _entries(item.text)
        for entry in (entry for entry in entries if _bare(entry) in inside):
            message = f"Include and Exclude overlap: {quoted(entry)} appears in both"
            report.error(item.line, message, "Take it out of one, or narrow it.")
        protect += filter(_is_path, entries)
        if others := [entry for entry in entries if not _is_path(entry)]:
            importer.uncheckable.append(f"No check enforces the exclusion of {quoted(', '.join(others))}")
    return Scope(tuple(i.text for i in included), tuple(i.text for i in excluded), tuple(dict.fromkeys(protect)))


def _sides(section: Section) -> tuple[list[Item], list[Item]]:
    """What is included, and what is excluded. A label holds until the next one."""
    included: list[Item] = []
    excluded: list[Item] = []
    side = included
    as_bullets = [line._replace(text=re.sub(rf"(?i)^(?:#+ *)?(?={_LABEL})", "- ", line.text)) for line in section.lines]
    for item in markdown.items(as_bullets):
        for text in _LABEL_IN_A_LINE.split(item.text):
            if label := re.match(_LABEL, text, re.IGNORECASE):
                side = excluded if label[1].lower().startswith(("ex", "out")) else included
                text = text[label.end() :].strip()
            if not markdown.is_unfilled(text) and letters(text) not in ("none", "nothing", "na"):
                side.append(item._replace(text=text))
    return included, excluded


def _entries(text: str) -> list[str]:
    """The things that a line of SCOPE lists, without the words that only say not to touch them."""
    text = re.sub(rf"(?i)\((?:{_UNTOUCHED})\)|^(?:{_UNTOUCHED})|[—\u2013-] (?:{_UNTOUCHED})\.?$", "", text)
    if re.search(r"(?i)\b(except|other than|apart from|but|outside|besides|unless)\b", text):
        return [text.strip()]
    parts = re.split(r"[;·]|,(?![^(){}]{0,200}[)}])| and ", text)
    return [entry for part in parts if (entry := part.strip().removesuffix(".").strip("` ").removeprefix("./"))]


def _bare(entry: str) -> str:
    return re.sub(r"/(\*\*?)?$", "", entry).casefold()


def _is_path(entry: str) -> bool:
    is_relative = len(entry) < 300 and not entry.startswith(("/", "~")) and ".." not in entry
    has_the_form = re.fullmatch(r"[\w.@*/{},\[\]-]+", entry) and re.search(r"[/*]|\.[A-Za-z]", entry)
    return is_relative and bool(has_the_form) and not glob_fault(entry)
