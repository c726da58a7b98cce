"""Which values of an environment are secrets, and how they are kept out of commands, raw output and diffs."""

import contextlib
import json
import mmap
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

lazy from goald.files import open_untrusted

SECRET_CHARS_MIN = 5
FRAGMENT_CHARS_MIN = 12
_MARKED_CHARS_MIN = 16  # A shorter one could be guessed from its hash.
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH(?!OR(?!I))", re.IGNORECASE)
_URL_WITH_PASSWORD = re.compile(r"://[^/\s:@]*:[^/\s@]+@")


def is_secret(name: str, value: str) -> bool:
    suggests_one = _SECRET_NAME.search(name) or _URL_WITH_PASSWORD.search(value)
    return bool(suggests_one) and len(value) >= SECRET_CHARS_MIN and not is_path(value)


def is_path(value: str) -> bool:
    return value.startswith("/") and os.path.exists(value.partition(":")[0])


def forms_of(value: str) -> set[str]:
    """As it is, escaped for JSON, and line by line, since text is reflowed on its way."""
    lines = {line for line in map(str.strip, value.splitlines()) if len(line) >= FRAGMENT_CHARS_MIN}
    return {value, json.dumps(value, ensure_ascii=False)[1:-1], *lines}


def _secrets_in(env: Mapping[str, str], chars_min: int) -> list[tuple[str, bytes]]:
    """Names and forms, the longest first."""
    forms = ((name, form) for name, value in env.items() if is_secret(name, value) for form in forms_of(value))
    found = [(name, os.fsencode(form)) for name, form in forms if len(form) >= chars_min]
    return sorted(found, key=lambda secret: -len(secret[1]))


def with_placeholders(text: str, env: Mapping[str, str]) -> str:
    """For what the owner types, where the shell may have expanded a variable."""
    for name in sorted(env, key=lambda name: -len(env[name])):
        if len(env[name]) >= FRAGMENT_CHARS_MIN and is_secret(name, env[name]):
            text = text.replace(env[name], f"{{{{${name}}}}}")
    return text


def filled_in(command: str, env: Mapping[str, str]) -> str:
    """The command as it was typed, whatever quotes stand around a placeholder."""
    return re.sub(r"\{\{\$(\w+)\}\}", lambda found: env.get(found[1], found[0]), command)


def blot_out(files: Iterable[Path], env: Mapping[str, str]) -> None:
    """Overwrites each secret with its name. In place, since output can be large and the disk full."""
    secrets = _secrets_in(env, FRAGMENT_CHARS_MIN)  # A shorter one, such as "false", may be part of the file's syntax.
    for path in files if secrets else ():
        # An agent may have left anything here: a folder, an empty file, or a link to a file of the owner's.
        with contextlib.suppress(OSError, ValueError), open(path, "r+b", opener=open_untrusted) as file:
            if os.fstat(file.fileno()).st_nlink > 1:
                continue
            with mmap.mmap(file.fileno(), 0) as content:
                for name, secret in secrets:
                    blot = os.fsencode(f"${name}").ljust(len(secret))[: len(secret)]
                    for start in _places_of(secret, content):
                        content[start : start + len(secret)] = blot


def _places_of(wanted: bytes, content: bytes | mmap.mmap) -> Iterator[int]:
    start = -1
    while (start := content.find(wanted, start + 1)) >= 0:
        yield start


class Mark(NamedTuple):
    """Enough to recognise a secret once its environment has been deleted, and too little to recover it."""

    name: str
    beginning: bytes
    length: int
    digest: str

    def find(self, content: bytes) -> bytes | None:
        candidates = (content[start : start + self.length] for start in _places_of(self.beginning, content))
        return next((candidate for candidate in candidates if sha256(candidate).hexdigest() == self.digest), None)


def marks_of(env: Mapping[str, str]) -> list[Mark]:
    secrets = _secrets_in(env, _MARKED_CHARS_MIN)
    return [Mark(name, secret[:3], len(secret), sha256(secret).hexdigest()) for name, secret in secrets]


def without_marked(content: bytes, marks: Iterable[Mark]) -> bytes:
    for mark in marks:
        if secret := mark.find(content):
            content = content.replace(secret, os.fsencode(f"[the value of ${mark.name}]"))
    return content
