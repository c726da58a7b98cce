"""A page as Markdown. No text in it can make structure, a link, a mention or HTML, in CommonMark or on GitHub."""

import re
from collections.abc import Iterator, Sequence

from goald.projections.report import blocks as doc
from goald.projections.report.blocks import Block, Line, pieces
from goald.projections.report.pages import Page
from goald.text import encodable, inert

_ACTIVE = re.compile(r"[\\`*\[\]<>#|&~]|(?<![^\W_])_|_(?![^\W_])|\$(?!\d)")
_OPENS_A_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=](?!\d)))")
# GitHub makes links of these even when their punctuation is escaped.
_LINKED = re.compile(r"(?<!\S)(\S*(?:://|www\.|@\w|#\d)\S*)")


def to_markdown(page: Page, *, full: bool) -> str:
    head = [f"# {_line(f'{page.kind.capitalize()}: {page.name}')}", _line(page.standing), _line(page.title)]
    body = _blocks([doc.Fields(page.facts), *page.blocks], 2, full)
    return encodable("\n\n".join(filter(None, (*head, *body, _line(page.stamp))))) + "\n"


def _fence(text: str, ticks_min: int) -> str:
    return "`" * max([ticks_min, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str, in_table: bool) -> str:
    fence, pad = _fence(text, 1), " " if "`" in text else ""
    return fence + pad + (text.replace("|", "\\|") if in_table else text) + pad + fence


def _prose(text: str, in_table: bool) -> str:
    parts = enumerate(_LINKED.split(text))
    return "".join(_code(part, in_table) if odd % 2 else _ACTIVE.sub(r"\\\g<0>", part) for odd, part in parts)


def _line(line: Line, in_table: bool = False) -> str:
    written = ""
    for raw, tone in pieces(line):
        text = re.sub(r"\s+", " ", inert(raw))
        if not text.strip():
            part = text
        elif tone == "code":
            part = _code(text.strip(), in_table)
        elif tone in ("strong", "bad", "warn") and text[0].isalnum() and text[-1].isalnum():
            part = f"**{_prose(text, in_table)}**"
        else:
            part = _prose(text, in_table)
        # Two runs of backticks that touched would be one, and would close nothing.
        written += " " + part if written.endswith("`") and part.startswith("`") else part
    return _OPENS_A_BLOCK.sub(r"\1\\", written.strip())


def _fenced(text: str, language: str) -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{inert(text).rstrip()}\n{fence}"


def _blocks(blocks: Sequence[Block], level: int, full: bool) -> Iterator[str]:
    for block in blocks if full else doc.unfolded(blocks):
        match block:
            case doc.Heading(_, line):
                yield f"{'#' * min(level, 6)} {_line(line)}"
            case doc.Paragraph(line):
                yield _line(line)
            case doc.Fields(rows):
                yield "\n".join(f"- {_line([f'{label}: ', *pieces(line)])}" for label, line in rows)
            case doc.Bullets(items):
                yield "\n".join(f"- {_line(item)}" for item in items)
            case doc.Table(headers, rows):
                cells = [[_line(cell, in_table=True) for cell in row] for row in (headers, *rows)]
                yield "\n".join(f"| {' | '.join(row)} |" for row in (cells[0], ["---"] * len(headers), *cells[1:]))
            case doc.Quoted(text):
                yield _fenced(text, "text")
            case doc.Patch(text):
                yield _fenced(text, "diff")
            case doc.Commands(rows):
                yield _fenced("\n".join(f"{command}  # {does}" if does else command for command, does in rows), "sh")
            case doc.Card(line, inner) | doc.Fold(line, inner):
                yield f"{'#' * min(level + 1, 6)} {_line(line)}"
                yield from _blocks(inner, level + 1 + any(isinstance(each, doc.Heading) for each in inner), full)
