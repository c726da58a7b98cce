"""Keeps the values of a goal's environment out of the log, although agents and checks may print them."""

import os
import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from goald.text import encodable

T = TypeVar("T")

_FREE_TEXT = frozenset(
    {"blocker", "detail", "evidence", "message", "next_steps", "notices", "reason", "summary", "text"}
)
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH", re.IGNORECASE)
_DESCRIBES_THE_MACHINE = re.compile(r"USER|LOGNAME|HOSTNAME|LANG|LANGUAGE|LC_.*|TERM.*|COLORTERM|TZ|XDG_.*|GOALD_.*|_")


class Redactor:
    """Puts `$NAME` in place of each value. Paths and very short values stay, or evidence would be unreadable."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._names = {value: name for name, value in env.items() if _is_private(name, value)}
        self._values = sorted(self._names, key=len, reverse=True)

    def text(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, f"${self._names[value]}")
        return encodable(text)

    def record(self, record: T) -> T:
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
            return replace(value, **{name: self._walk(getattr(value, name), name in _FREE_TEXT) for name in fields})
        return value


def _is_private(name: str, value: str) -> bool:
    if len(value) < (5 if _SECRET_NAME.search(name) else 8) or _DESCRIBES_THE_MACHINE.fullmatch(name):
        return False
    return not (value.startswith("/") and os.path.exists(value.partition(":")[0]))
