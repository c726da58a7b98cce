"""Printing. Text from agents, checks and contracts is made inert here, before any colour is added."""

import json
import os
import sys
lazy from typing import TextIO

from goald.text import clip, encodable, excerpt, inert, one_line, tone_of

_COLOURS = {"good": "32", "bad": "31", "warn": "33", "live": "36", "code": "36", "dim": "2", "strong": "1", "bold": "1"}


class Styled(str):
    """Text to show in the colour of a status or a tone, where colour is wanted."""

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
        code = _COLOURS.get(tone_of(part.style) or part.style) if colour and isinstance(part, Styled) else None
        line += f"\x1b[{code}m{inert(part)}\x1b[0m" if code else inert(part)
    stream.write(encodable(line, stream.encoding).rstrip(" ") + "\n")


def show(*parts: str) -> None:
    """A line of the command's result."""
    write_line(sys.stdout, *parts)


def say(*parts: str) -> None:
    """A line of progress or advice."""
    write_line(sys.stderr, *parts)


def say_notices(notices: list[str]) -> None:
    """Later lines are set in, so that none can pass for a notice of its own."""
    for notice in notices:
        say("\n  ".join(one_line(line, 1000) for line in notice.split("\n", 3)))


def print_json(value: object) -> None:
    print(json.dumps(value))


def indented(text: str, prefix: str, lines_max: int, chars_max: int = 300) -> str:
    """The last lines of some output, set off so that none can pass for goalctl's own."""
    return "\n".join(prefix + clip(line, chars_max) for line in excerpt(text, lines_max))
