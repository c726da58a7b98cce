"""Keeps the values of a goal's environment out of the log, although agents and checks may print them."""

import operator
import re
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import msgspec
from msgspec.structs import replace

from goald.secret_values import FRAGMENT_CHARS_MIN, forms_of, is_path, is_secret
from goald.text import encodable

_FREE_TEXT = re.compile(
    "blocker(_key)?|changes|commands|detail|evidence|files|message|next_steps|notices|reason|summary|text|why"
)
_PRIVATE_CHARS_MIN = 8
_DESCRIBES_THE_MACHINE = re.compile(r"USER|LOGNAME|HOSTNAME|LANG|LANGUAGE|LC_.*|TERM.*|COLORTERM|TZ|XDG_.*|GOALD_.*|_")


class Redactor:
    """Puts `$NAME` in place of each value. Paths and very short values stay, or evidence would be unreadable."""

    def __init__(self, env: Mapping[str, str]) -> None:
        private = {name: value for name, value in env.items() if _is_private(name, value)}
        self._names = {form: name for name, value in private.items() for form in forms_of(value)}
        self._secret_names = {name for name, value in private.items() if is_secret(name, value)}
        self._values = sorted(self._names, key=len, reverse=True)

    def text(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, f"${self._names[value]}")
        for value in self._values:
            if len(value) > FRAGMENT_CHARS_MIN and self._names[value] in self._secret_names:
                text = _without_cut_ends(text, value, f"${self._names[value]}")
        return encodable(text)

    def record[T](self, record: T) -> T:
        """A copy with every field of free text redacted, however deep it lies."""
        redacted: T = self._walk(record, False)
        return redacted

    def _walk(self, value: Any, is_free_text: bool) -> Any:
        if isinstance(value, str):
            return self.text(value) if is_free_text else encodable(value)
        if isinstance(value, tuple):
            return tuple(self._walk(item, is_free_text) for item in value)
        if isinstance(value, msgspec.Struct):
            fields = value.__struct_fields__
            return replace(
                value, **{name: self._walk(getattr(value, name), bool(_FREE_TEXT.fullmatch(name))) for name in fields}
            )
        return value


def _is_private(name: str, value: str) -> bool:
    is_telling = len(value) >= _PRIVATE_CHARS_MIN and not _DESCRIBES_THE_MACHINE.fullmatch(name) and not is_path(value)
    return is_telling or is_secret(name, value)


def _without_cut_ends(text: str, value: str, stand_in: str) -> str:
    """Where long text was cut in the middle of a secret, its start or its end is left."""
    for step in (1, -1):
        text, value = text[::step], value[::step]
        first, *rest = text.split(value[:FRAGMENT_CHARS_MIN])
        remainder = value[FRAGMENT_CHARS_MIN:]
        tails = (part[sum(takewhile(bool, map(operator.eq, part, remainder, strict=False))) :] for part in rest)
        text = stand_in[::step].join([first, *tails])[::step]
    return text
