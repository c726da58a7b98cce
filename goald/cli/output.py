"""Printing. Text from agents, checks and contracts is made inert here, before any colour is added."""

from __future__ import annotations

import json
import os
import sys

from goald.text import clip, encodable, inert

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO

_COLOURS = {
    **dict.fromkeys(("pass", "done"), "32"),
    **dict.fromkeys(("fail", "failed", "refused"), "31"),
    **dict.fromkeys(("stale", "paused", "needs-decision", "draft"), "33"),
    **dict.fromkeys(("running", "verifying", "waiting"), "36"),
    **dict.fromkeys(("unknown", "queued", "cancelled", "superseded", "dim"), "2"),
    "bold": "1",
}
_SAYS_NOTHING = ("", "Traceback (most recent call last):")


class Styled(str):
    """Text to show in the colour of a status, where colour is wanted."""

    style: str


def styled(text: str, style: str | None = None) -> Styled:
    result = Styled(text)
    result.style = style or text.strip()
    return result


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def write_line(stream: TextIO, *parts: str) -> None:
    colour = is_terminal(stream) and not os.environ.get("NO_COLOR")
    line = ""
    for part in parts:
        code = _COLOURS.get(part.style) if colour and isinstance(part, Styled) else None
        line += f"\x1b[{code}m{inert(part)}\x1b[0m" if code else inert(part)
    stream.write(encodable(line, stream.encoding).rstrip(" ") + "\n")


def show(*parts: str) -> None:
    """A line of the command's result."""
    write_line(sys.stdout, *parts)


def say(*parts: str) -> None:
    """A line of progress or advice."""
    write_line(sys.stderr, *parts)


def print_json(value: object) -> None:
    print(json.dumps(value))


def indented(text: str, prefix: str, lines_max: int, chars_max: int = 300) -> str:
    """The last lines of some output, set off so that none can pass for goalctl's own."""
    lines = [line for line in text.split("\n") if line.strip() not in _SAYS_NOTHING]
    if len(lines) > lines_max:
        lines = [lines[0], "...", *lines[1 - lines_max :]]
    return "\n".join(prefix + clip(line, chars_max) for line in lines)
