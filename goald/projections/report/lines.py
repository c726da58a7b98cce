"""Blocks as lines of a given width, for the terminal and the dashboard. Control characters are spelled out here."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from unicodedata import east_asian_width

from goald.projections.report import blocks as doc
from goald.projections.report.blocks import Block, Line, Toned, dim, pieces
from goald.projections.report.pages import Page
from goald.text import encodable, excerpt, inert

Row = list[Toned]
_WORD = re.compile(r" +|[^ ]+")
_WRAPPED_WIDTH_MIN = 14


def width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (east_asian_width(char) in "WF") for char in text)


def _shown(text: str) -> str:
    return encodable(inert(text)).expandtabs(4)


def _row_width(row: Row) -> int:
    return sum(width_of(piece.text) for piece in row)


def _padded(row: Row, width: int) -> Row:
    return [*row, Toned(" " * (width - _row_width(row)), "")]


def _flat(line: Line) -> Row:
    return [Toned(_shown(text).replace("\n", " "), tone) for text, tone in pieces(line) if text]


def _cut(word: str, width: int) -> list[str]:
    if width_of(word) <= width:
        return [word]
    step = width if word.isascii() else max(width // 2, 1)
    return [word[start : start + step] for start in range(0, len(word), step)]


def wrapped(line: Line, width: int) -> list[Row]:
    flat, width = _flat(line), max(width, _WRAPPED_WIDTH_MIN)
    if _row_width(flat) <= width:
        return [flat]
    rows: list[Row] = [[]]
    used = 0
    for text, tone in flat:
        for word in (part for whole in _WORD.findall(text) for part in _cut(whole, width)):
            if used + width_of(word) > width:
                rows.append([])
                used = 0
            if used or len(rows) == 1 or not word.isspace():
                rows[-1].append(Toned(word, tone))
                used += width_of(word)
    return [row for row in rows if row]


def _led(first: Row, rows: Sequence[Row]) -> Iterator[Row]:
    """With `first` before the first row, and as much space before the others."""
    for position, row in enumerate(rows):
        yield [*(_padded([], _row_width(first)) if position else first), *row]


def page_lines(page: Page, width: int, *, full: bool) -> Iterator[Row]:
    yield from wrapped([doc.strong(page.name), "  ", *pieces(page.standing)], width)
    yield from lines_of([doc.Fields([(page.kind.split()[-1], page.title), *page.facts])], width, full=full, indent=2)
    yield from lines_of(page.blocks, width, full=full)


def lines_of(blocks: Sequence[Block], width: int, *, full: bool = False, indent: int = 0) -> Iterator[Row]:
    margin = " " * indent
    before: Block | None = None
    for block in blocks if full else doc.unfolded(blocks):
        if isinstance(block, doc.Heading):
            yield from ([], _flat([" " * indent, *(doc.strong(piece.text) for piece in pieces(block.line))]))
            margin, before = " " * (indent + 2), None
            continue
        rows = list(_block(block, width - len(margin), full))
        if rows and before and not indent and isinstance(block, doc.Card | doc.Fold | doc.Bullets):
            yield []
        yield from ([Toned(margin, ""), *row] if row else row for row in rows)
        before = block if rows else before


def _block(block: Block, width: int, full: bool) -> Iterator[Row]:
    match block:
        case doc.Paragraph(line):
            yield from wrapped(line, width)
        case doc.Fields(rows):
            label_width = min(max((width_of(label) for label, _ in rows), default=0), 20) + 2
            for label, line in rows:
                lead = _padded(_flat([dim(f"{label} ")]), label_width)
                yield from _led(lead, wrapped(line, width - _row_width(lead)))
        case doc.Bullets(items):
            for item in items:
                yield from _led([dim("- ")], wrapped(item, width - 2))
        case doc.Table():
            yield from _table(block, width)
        case doc.Quoted(text, lines_max):
            for line in excerpt(text, 0 if full else lines_max):
                yield from ([dim("| "), *row] for row in wrapped(line, width - 2))
        case doc.Patch(text):
            lines = text.replace("\r\n", "\n").rstrip("\n").split("\n")
            yield from ([Toned(_shown(line), doc.patch_tone(line))] for line in lines)
        case doc.Commands(rows):
            longest = max((len(command) for command, _ in rows), default=0)
            for command, does in rows:
                lead = _padded(_flat([doc.code(command)]), longest + 2)
                yield from _led(lead, wrapped([dim(does)], width - longest - 2))
        case doc.Card(line, inner) | doc.Fold(line, inner):
            yield from wrapped(line, width)
            yield from lines_of(inner, width, full=full, indent=2)


def _longest_word(cell: Line) -> int:
    return max((width_of(word) for piece in _flat(cell) for word in piece.text.split()), default=0)


def _table(table: doc.Table, width: int) -> Iterator[Row]:
    rows: list[Sequence[Line]] = [[[dim(header)] for header in table.headers], *table.rows]
    widths = [max(_row_width(_flat(cell)) for cell in column) for column in zip(*rows, strict=True)]
    room = width - 2 * (len(widths) - 1)
    words = [max(map(_longest_word, column)) for column in zip(*rows, strict=True)]
    for floors in ([max(word, _WRAPPED_WIDTH_MIN) for word in words], [_WRAPPED_WIDTH_MIN] * len(words)):
        while sum(widths) > room and (wide := [c for c, floor in enumerate(floors) if widths[c] > floor]):
            widest = max(wide, key=widths.__getitem__)
            widths[widest] = max(min(widths[widest] - 1, room), floors[widest])
    for row in rows:
        cells = [wrapped(cell, cell_width) for cell, cell_width in zip(row, widths, strict=True)]
        for parts in zip_longest(*cells, fillvalue=[]):
            padded = [_padded(part, cell_width + 2) for part, cell_width in zip(parts, widths, strict=True)]
            yield [piece for part in (*padded[:-1], parts[-1]) for piece in part]
