"""A document that the terminal, the dashboard, Markdown and HTML all show. Every string in it is plain text."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from goald.text import tone_of

Data = Mapping[str, Any]


class Toned(NamedTuple):
    text: str
    tone: str  # "good", "bad", "warn", "live", "dim", "strong", "code", or "" for none.


Line = Sequence[str | Toned] | str


class Heading(NamedTuple):
    level: int
    line: Line
    anchor: str = ""


class Paragraph(NamedTuple):
    line: Line


class Fields(NamedTuple):
    rows: Sequence[tuple[str, Line]]


class Bullets(NamedTuple):
    items: Sequence[Line]


class Table(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[Line]]


class Quoted(NamedTuple):
    """Output or prose of several lines."""

    text: str
    lines_max: int = 0  # Where room is short. 0: all.


class Patch(NamedTuple):
    text: str


class Commands(NamedTuple):
    rows: Sequence[tuple[str, str]]  # Each with what it does.


class RoundChart(NamedTuple):
    rounds: Sequence[Data]


class Timeline(NamedTuple):
    spans: Sequence[Data]
    now: str


class Card(NamedTuple):
    """Blocks that belong together, under a line of their own."""

    line: Line
    blocks: Sequence[Block]
    tone: str = ""


class Fold(NamedTuple):
    """Detail: closed on a page, and left out elsewhere unless all is asked for."""

    line: Line
    blocks: Sequence[Block]


Block = Heading | Paragraph | Fields | Bullets | Table | Quoted | Patch | Commands | RoundChart | Timeline | Card | Fold


def pieces(line: Line) -> list[Toned]:
    parts = [line] if isinstance(line, str) else line
    return [Toned(part, "") if isinstance(part, str) else part for part in parts]


def toned(word: str, like: str = "") -> Toned:
    return Toned(word, tone_of(like or word))


def dim(text: str) -> Toned:
    return Toned(text, "dim")


def strong(text: str) -> Toned:
    return Toned(text, "strong")


def code(text: str) -> Toned:
    return Toned(text, "code")


def section(title: str, blocks: Sequence[Block], level: int = 2) -> list[Block]:
    """Nothing, if there is nothing to say."""
    anchor = title.lower().replace(" ", "-") if level == 2 else ""
    return [Heading(level, title, anchor), *blocks] if blocks else []


def unfolded(blocks: Sequence[Block]) -> list[Block]:
    """Without the folds, and without a heading that had only folds below it."""
    kept = [block for block in blocks if not isinstance(block, Fold)]
    pairs = zip_longest(kept, kept[1:])
    return [block for block, below in pairs if not (isinstance(block, Heading) and isinstance(below, Heading | None))]


def bullets(items: Sequence[Line]) -> list[Block]:
    return [Bullets(items)] if items else []


def table(headers: Sequence[str], rows: Sequence[Sequence[Line]]) -> list[Block]:
    """Without the columns that are empty throughout."""
    kept = [column for column in range(len(headers)) if any(row[column] for row in rows)]
    return [Table([headers[c] for c in kept], [[row[c] for c in kept] for row in rows])] if rows else []


def patch_tone(line: str) -> str:
    if line.startswith(("diff --git ", "+++ ", "--- ", "index ")):
        return "strong" if line[0] == "d" else "dim"
    return {"+": "good", "-": "bad", "@": "live"}.get(line[:1], "")
