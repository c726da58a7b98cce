"""What is wrong with a file that a person wrote, and the one way in which such files are read."""

import os
import re
import stat
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Literal

import msgspec

from goald.errors import Invalid
from goald.text import clip, count, encodable, inert, one_line

FILE_BYTES_MAX = 1024 * 1024
PROBLEMS_MAX = 1000

Level = Literal["error", "warning"]


class Problem(msgspec.Struct, frozen=True):
    level: Level
    file: str
    line: int | None
    message: str
    fix: str = ""
    path: str = ""  # The key path, such as criteria[0].check.run.

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        heading = f"{place}: {self.level}: {self.message}"
        return inert(encodable(f"{heading}\n  fix: {self.fix}" if self.fix else heading))


class InvalidFile(Invalid):
    def __init__(self, code: str, problems: Iterable[Problem], hint: str) -> None:
        self.problems = tuple(problem for problem in problems if problem.level == "error")
        files = {problem.file for problem in self.problems}
        subject = f"{files.pop()} has" if len(files) == 1 else f"{len(files)} files have"
        heading = f"{subject} {count(len(self.problems), 'error')}:"
        super().__init__(code, "\n".join([heading, *map(str, self.problems)]), hint)


class Report:
    """Collects the problems of one file."""

    def __init__(self, file: str) -> None:
        self.file = file
        self._problems: dict[Problem, None] = {}

    def add(self, level: Level, line: int | None, message: str, fix: str = "", path: str = "") -> None:
        if not self.is_full:
            self._problems[Problem(level, self.file, line, message, fix, path)] = None
            if self.is_full:  # It is an error, since the ones that are not looked at may be.
                message = f"the file reaches the limit of {PROBLEMS_MAX:,} problems"
                self._problems[Problem("error", self.file, None, message, "Fix these first.")] = None

    def error(self, line: int | None, message: str, fix: str = "", path: str = "") -> None:
        self.add("error", line, message, fix, path)

    def warning(self, line: int | None, message: str, fix: str = "", path: str = "") -> None:
        self.add("warning", line, message, fix, path)

    @property
    def is_full(self) -> bool:
        return len(self._problems) >= PROBLEMS_MAX

    @property
    def failed(self) -> bool:
        return any(problem.level == "error" for problem in self._problems)

    @property
    def problems(self) -> tuple[Problem, ...]:
        return tuple(sorted(self._problems, key=lambda problem: problem.line or 0))


def quoted(value: object) -> str:
    """A value from the file, short and harmless enough to stand in a message."""
    return f"`{one_line(str(value)[:1000].replace('`', ''), 80)}`"


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a slip for."""
    by_letters = {letters(choice): choice for choice in choices}
    matches = get_close_matches(clip(letters(word), 60), by_letters, n=1, cutoff=0.75)
    return by_letters[matches[0]] if matches else None


def letters(word: str) -> str:
    """What is left of a key or heading without its letter case, spaces and punctuation."""
    return "".join(filter(str.isalnum, word.casefold()))


def read_text(path: Path) -> str:
    """The file's text, with no byte order mark and with `\\n` for every line end."""
    return normalized(read_exact(path))


def normalized(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def unfenced(text: str) -> str:
    """Drops a code fence around the whole text, as pasted from a chat. Line numbers stay."""
    opening = re.match(r"\s*+(`{3,}+|~{3,}+)[\w-]* *$", text, re.MULTILINE)
    if not opening or not text[opening.end() :].rstrip().endswith("\n" + opening[1]):
        return text
    return "\n" * opening[0].count("\n") + text[opening.end() :].rstrip().removesuffix(opening[1])


def read_exact(path: Path) -> str:
    """The text that, encoded as UTF-8, is the file again."""
    content = _read_bytes(path)
    try:
        text = content.decode()
    except UnicodeDecodeError as error:
        start, cause = error.start, f"the byte 0x{content[error.start]:02x}"
    else:
        if "\0" not in text:  # UTF-16 without a byte order mark decodes too.
            return text
        start, cause = content.index(b"\0"), "a zero (NUL) byte"
    line = content.count(b"\n", 0, start) + 1
    message = f"{path}:{line}: the file is not UTF-8 text: it has {cause}"
    raise Invalid("not-utf-8", message, "Save it as plain text, with the encoding UTF-8.")


def _read_bytes(path: Path) -> bytes:
    try:
        # Without O_NONBLOCK, opening a named pipe would wait for ever.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise Invalid("unreadable", f"{path} is not a regular file", "Save the text to a file and name that.")
            content = file.read(FILE_BYTES_MAX + 1)
    except OSError as error:
        raise Invalid("unreadable", f"cannot read {path}: {error.strerror}", "Check the path.") from None
    if len(content) > FILE_BYTES_MAX:
        message = f"{path} is larger than the limit of 1 MiB ({FILE_BYTES_MAX:,} bytes)"
        raise Invalid("too-large", message, "Move long material to other files, and name them in this one.")
    return content
