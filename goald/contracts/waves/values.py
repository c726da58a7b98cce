"""Reads the bullets of a section as paths, ids, commands or `key: value` pairs."""

import posixpath
import re
from collections.abc import Callable, Iterable

from goald.contracts.problems import Report, letters, nearest, quoted
from goald.contracts.waves.outline import Line, Section
from goald.domain.contract import CommandCheck
from goald.domain.waves.plan import WHOLE_REPOSITORY

PATH_CHARS_MAX = 1024

_NAME_RULE = "Use up to 64 letters, digits, `-`, `_` and single dots, and start with a letter or a digit."
_NAME = re.compile(r"(?!.*\.\.)[A-Za-z0-9][A-Za-z0-9._-]{0,63}(?<!\.)(?<!\.lock)")
_QUOTES = "`\"'\u201c\u201d\u2018\u2019"
_CHECKBOX = re.compile(r"\[[ xX]\] +")
_REMARK = re.compile(r"(?: \(| [-#\u2013\u2014] | <!--|: ).*", re.S)
_CODE_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)(.+?)(?<!`)\1(?!`)", re.S)


class Unreadable(Exception):
    def __init__(self, message: str, fix: str) -> None:
        self.message = message
        self.fix = fix


def bullets(section: Section | None, report: Report) -> list[Line]:
    """Prose may explain a list. In place of one it would be lost, so that is an error."""
    if not section:
        return []
    prose = [line for line in section.prose if not means_nothing(line.text)]
    lost = [line for line in prose if not section.bullets or line.text.startswith(("-", "`", "\u2022", "\u2013"))]
    for line in (*lost, *section.fences):
        report.error(line.number, f"`{section.name}` takes a bullet list", "Start each entry with `- `.")
    return [line for line in section.bullets if not means_nothing(line.text)]


def means_nothing(text: str) -> bool:
    return text.strip(" .()_*" + _QUOTES).lower() in ("none", "n/a")


def each[T](lines: Iterable[Line], read: Callable[[str], T], report: Report) -> dict[T, int]:
    """The distinct values that could be read, each with its first line."""
    values: dict[T, int] = {}
    for number, text in lines:
        try:
            values.setdefault(read(text[box.end() :] if (box := _CHECKBOX.match(text)) else text), number)
        except Unreadable as problem:
            report.error(number, problem.message, problem.fix)
    return values


def split_commas(lines: Iterable[Line]) -> list[Line]:
    parts = (Line(number, part) for number, text in lines for part in commas(_REMARK.sub("", text)))
    return [part for part in parts if not means_nothing(part.text)]


def commas(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def unquoted(text: str) -> str:
    return text.strip().strip(_QUOTES).strip()


def single_line(text: str) -> str:
    if "\n" in text:
        raise Unreadable(f"{quoted(text)} runs over several lines", "Give each entry a line that starts with `- `.")
    return text


def bare(text: str) -> str:
    """One value, without quotes or a remark after it."""
    text = single_line(text.strip())
    if (span := _CODE_SPAN.match(text)) and not text[span.end() :].lstrip().startswith((",", "`", "and `")):
        return span[2].strip()
    return unquoted(_REMARK.sub("", text))


def name(text: str) -> str:
    if len(text) > 64 or not _NAME.fullmatch(text):
        raise Unreadable(f"{quoted(text)} cannot be an id", _NAME_RULE)
    return text


def identifier(text: str) -> str:
    return name(bare(text).lower())


def path(text: str) -> str:
    written = bare(text).replace("\\", "/")
    written = written.removesuffix("**") if written.endswith("/**") else written
    if len(written) > PATH_CHARS_MAX:
        raise Unreadable(f"this path is longer than the limit of {PATH_CHARS_MAX:,} characters", "Check the entry.")
    normal = posixpath.normpath(written)
    if re.match(r"/|~/|[A-Za-z]:/|\.\.(?:/|$)", normal):
        raise Unreadable(f"{quoted(written)} is outside the repository", "Give a path from the repository's root.")
    if ".git" in normal.lower().split("/"):
        raise Unreadable(f"{quoted(written)} belongs to git", "Name files in the working tree.")
    if not written or any(joint in written for joint in ("`", ", ", "/ ")) or not written.isprintable():
        raise Unreadable(f"{quoted(text)} is not one path", "Give each path a bullet of its own.")
    if "*" in written:
        raise Unreadable(f"{quoted(written)} is a pattern", "Name each file, or a whole folder, such as `src/`.")
    return WHOLE_REPOSITORY if normal == "." else normal + "/" * written.endswith("/")


def command(text: str) -> CommandCheck:
    spans = [span[2].replace("\n", " ").strip() for span in _CODE_SPAN.finditer(text)]
    if len(spans) != 1 or not spans[0] or "`" in _CODE_SPAN.sub("", text):
        fix = "Give each command a bullet, such as - `make test`. Put `` around a command that holds backticks."
        raise Unreadable("a check is one command in backticks", fix)
    return CommandCheck(spans[0])


def checks(section: Section | None, report: Report) -> tuple[CommandCheck, ...]:
    return tuple(each(bullets(section, report), command, report))


def choice[Word: str](text: str, choices: tuple[Word, ...], what: str) -> Word:
    by_letters = {letters(word): word for word in choices}
    if found := by_letters.get(letters(bare(text))):
        return found
    meant = nearest(text, choices)
    fix = f"Did you mean `{meant}`?" if meant else f"Use one of {', '.join(choices)}."
    raise Unreadable(f"{quoted(text)} is not a known {what}", fix)


def pair(text: str) -> tuple[str, str]:
    key, colon, value = text.partition(":")
    value = value.removeprefix("**").strip()
    if not colon or not value:
        raise Unreadable(f"{quoted(text)} is not a key with a value", "Write it as `key: value`.")
    return unquoted(key.strip(" *")).lower(), value


def record(text: str, keys: tuple[str, ...]) -> dict[str, str]:
    """The pairs of `key: value | key: value`."""
    fields: dict[str, str] = {}
    for part in filter(str.strip, text.replace("\n", " ").split("|")):
        written, value = pair(part)
        if (key := choice(written, keys, "key here")) in fields:
            raise Unreadable(f"`{key}` is given twice", "Keep one.")
        fields[key] = value
    if keys[0] not in fields:
        raise Unreadable(f"this entry has no `{keys[0]}`", f"Start it with `{keys[0]}: ... |`.")
    return fields


def keyed[T](lines: Iterable[Line], read: Callable[[str], tuple[str, T]], report: Report) -> dict[str, tuple[T, int]]:
    """Each key's value and line. Two values for one key are an error."""
    values: dict[str, tuple[T, int]] = {}
    for (key, value), line in each(lines, read, report).items():
        if key in values:
            report.error(line, f"{quoted(key)} is already given on line {values[key][1]}", "Keep one of the two.")
        values.setdefault(key, (value, line))
    return values
