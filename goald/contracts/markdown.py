"""Splits loosely written Markdown into named sections and their items, keeping line numbers."""

import re
import textwrap
from collections.abc import Callable
from typing import NamedTuple

_FENCE = re.compile(r"\s*+(`{3,}+(?=[^`]*$)|~{3,})")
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
    level: int
    lines: list[Line]


class Item(NamedTuple):
    line: int
    text: str
    depth: int = -1  # The indent of a list item; -1 for a paragraph.
    has_box: bool = False
    is_code: bool = False


def lines_of(text: str) -> list[Line]:
    """The lines, without comments and fence marks."""
    lines: list[Line] = []
    opening, opened_on, in_comment = "", 0, False
    for number, row in enumerate(text.split("\n"), 1):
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


def heading_level(line: Line) -> int:
    """0 for a line that is no `#` heading."""
    marks = None if line.fence else _HEADING.match(line.text)
    return len(marks[0].strip()) if marks else 0


def heading_words(line: Line) -> str:
    """The name that the line would give a section: in lower case, with no number, remark or text after a colon."""
    text = line.text[:200]
    if not text or line.fence or text[:4].isspace() or (_BULLET.match(text.lstrip()) and not text[0].isdigit()):
        return ""
    name = re.sub(r"^[\W\d_]+|\([^()]*\)|[:—\u2013].*", "", text)
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def sections(lines: list[Line], names: dict[str, str]) -> list[tuple[str, Section]]:
    """Each section whose heading is in `names`. Only another such heading ends it.

    Where the file has no `#` headings for them, lines such as `**Goal**:` serve, or else a list or table of them.
    """
    if len({words for line in lines if (words := heading_words(line)) in names}) < 2:
        lines = [_as_label(line, names) for line in lines]
    named = [(line, names[words]) for line in lines if (words := heading_words(line)) in names]
    by_level = {level: {name for line, name in named if heading_level(line) == level} for level in range(1, 7)}
    usual = max(by_level, key=lambda level: len(by_level[level]))
    # A document's title or a subheading may repeat a section's name.
    if len(set().union(*by_level.values())) > 1:
        named = [(line, name) for line, name in named if heading_level(line)]
        named = [(line, name) for line, name in named if heading_level(line) == usual or name not in by_level[usual]]
    starts = {line.number: name for line, name in named}
    current: list[Line] = []
    found = []
    for line in lines:
        if line.number in starts:
            current = [Line(line.number, line.text.partition(":")[2].lstrip("*_ "))]
            found.append((starts[line.number], Section(line.number, heading_level(line), current)))
        else:
            current.append(line)
    return found


def _as_label(line: Line, names: dict[str, str]) -> Line:
    """`- Goal: text` and `| Goal | text |` as `Goal: text`."""
    if row := re.fullmatch(r"\|([^|]{1,40})\|(.*)\|", line.text):
        label = line._replace(text=f"{row[1].strip()}: {row[2].strip()}".replace("\\|", "|"))
    else:
        label = line._replace(text=re.sub(r"^[-*+] +(?=[^:]{1,40}:)", "", line.text))
    return label if heading_words(label) in names else line


def split_at_stranger(
    section: Section, is_own: Callable[[str], object] = lambda _: False
) -> tuple[list[Line], list[Line]]:
    """The section's lines before the first heading of its own rank that is not part of it, and from there on."""
    for index, line in enumerate(section.lines):
        if 0 < heading_level(line) <= section.level and not is_own(heading_words(line)):
            return section.lines[:index], section.lines[index:]
    return section.lines, []


def body(lines: list[Line]) -> str:
    return textwrap.dedent(
        "\n".join(line.text for line in lines if line.fence or not _RULE.fullmatch(line.text))
    ).strip()


def is_unfilled(text: str) -> bool:
    """Nothing, or only a template's `[hints]`."""
    return bool(re.fullmatch(r"(\[[^\[\]]*\]\s*)+|<[^<>]*>|todo|tbd|\W*", text.strip(), re.IGNORECASE))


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
        elif not text or heading_level(line) or _RULE.fullmatch(text):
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
