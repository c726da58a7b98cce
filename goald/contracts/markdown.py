"""Splits loosely written Markdown into named sections and their items, keeping line numbers."""

import re
import textwrap
from collections.abc import Callable
from typing import NamedTuple

_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_BULLET = re.compile(r"(?:[-*+•\u2013]|\d{1,3}[.)])(?:\s+|$|(?=\[))")
_BOX = re.compile(r"\[[ xX✓✔~-]?\](?!\()\s*")
_HEADING = re.compile(r" {0,3}#{1,6}(?!#)")
_RULE = re.compile(r"[-=*_]{3,}|\|[-:| ]+")


class Line(NamedTuple):
    number: int
    text: str
    fence: int = 0  # The line on which the code block around it opens.


class Section(NamedTuple):
    line: int
    lines: list[Line]


class Item(NamedTuple):
    line: int
    text: str
    depth: int = -1  # The indent of a list item; -1 for a paragraph.
    has_box: bool = False
    is_code: bool = False


def lines_of(text: str) -> list[Line]:
    """The lines, without comments and fence marks. A fence around the whole text, as pasted from a chat, is none."""
    rows = text.split("\n")
    filled = [index for index, row in enumerate(rows) if row.strip()]
    if len(filled) > 1 and _FENCE.match(rows[filled[0]]) and _FENCE.fullmatch(rows[filled[-1]].rstrip()):
        rows[filled[0]] = rows[filled[-1]] = ""
    lines: list[Line] = []
    opening, opened_on, in_comment = "", 0, False
    for number, row in enumerate(rows, 1):
        mark = _FENCE.match(row)
        if opening and mark and mark[1].startswith(opening) and not row[mark.end() :].strip():
            opening = ""
        elif opening:
            lines.append(Line(number, row, opened_on))
        elif in_comment or row.lstrip().startswith("<!--"):
            in_comment = "-->" not in row
        elif mark:
            opening, opened_on = mark[1], number
        else:
            lines.append(Line(number, row.replace("\u00a0", " ").replace("\u200b", "").expandtabs(4).rstrip()))
    return lines


def is_heading(line: Line) -> bool:
    return not line.fence and bool(_HEADING.match(line.text))


def heading_words(line: Line) -> tuple[str, str] | None:
    """The name that the line would give a section, in lower case, and any text after its colon."""
    if line.fence or (_BULLET.match(line.text.lstrip()) and not line.text[:1].isdigit()) or line.text[:4].isspace():
        return None
    name, _, rest = line.text.partition(":")
    name = re.sub(r"\([^()]*\)|[—\u2013].*", "", name[:200])
    return " ".join(re.findall(r"[^\W\d_]+", name.casefold())), rest.lstrip("*_ ").strip()


def sections(lines: list[Line], name_of: Callable[[str], str | None]) -> list[tuple[str, Section]]:
    """Each section whose heading `name_of` knows. Only another such heading ends it.

    Where the file has no `#` headings for them, lines such as `**Goal**:` serve.
    """
    named = [(line, words, name_of(words[0])) for line in lines if (words := heading_words(line))]
    starts = {line.number: (name, words[1]) for line, words, name in named if name and is_heading(line)}
    if len(starts) < 2:
        starts = {line.number: (name, words[1]) for line, words, name in named if name}
    current: list[Line] = []
    found = []
    for line in lines:
        if line.number in starts:
            name, rest = starts[line.number]
            current = [Line(line.number, rest)]
            found.append((name, Section(line.number, current)))
        else:
            current.append(line)
    return found


def body(lines: list[Line]) -> str:
    return textwrap.dedent(
        "\n".join(line.text for line in lines if line.fence or not _RULE.fullmatch(line.text))
    ).strip()


def items(lines: list[Line]) -> list[Item]:
    """List items, table rows, paragraphs and code blocks. A box's tick is dropped: agents set those."""
    found: list[tuple[Item, list[str]]] = []
    is_open = False
    for line in lines:
        text = line.text.strip()
        indent = len(line.text) - len(line.text.lstrip())
        if line.fence:
            if not found or found[-1][0].line != line.fence:
                found.append((Item(line.fence, "", is_code=True), []))
            found[-1][1].append(line.text)
        elif _RULE.fullmatch(text) and text.startswith("|") and found:
            found.pop()  # The table's header.
        elif not text or is_heading(line) or _RULE.fullmatch(text):
            pass
        elif (bullet := _BULLET.match(text)) or _BOX.match(text):
            text = text[bullet.end() :] if bullet else text
            box = _BOX.match(text)
            found.append((Item(line.number, "", indent, bool(box)), [text[box.end() :] if box else text]))
            is_open = True
            continue
        elif text.startswith("|"):
            cells = (cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", text))
            found.append((Item(line.number, "", 0), [" → ".join(filter(None, cells))]))
        else:
            if is_open and _continues(found[-1][0], found[-1][1][-1], text, indent):
                found[-1][1].append(text)
            else:
                found.append((Item(line.number, "", indent or -1), [text]))
            is_open = True
            continue
        is_open = False
    whole = (item._replace(text=_joined(item, parts)) for item, parts in found)
    return [item for item in whole if item.text]


def _joined(item: Item, parts: list[str]) -> str:
    return textwrap.dedent("\n".join(parts)).strip() if item.is_code else " ".join(parts).strip()


def _continues(item: Item, before: str, text: str, indent: int) -> bool:
    """Whether a line is the rest of a wrapped sentence, rather than the next of several lines without bullets."""
    if text.lower().startswith(("e.g.", "**", "$ ")) or re.match(r"[A-Z][\w/ ]{1,30}:", text):
        return False
    if item.depth >= 0 and indent > item.depth:
        return True
    return len(before) > 60 and not before.endswith(("`", ":", ".")) and text[0].isalpha() and "→" not in before
