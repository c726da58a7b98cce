"""Follows a CLI's own record of a session, for CLIs that print what they used only if they reach the end."""

import contextlib
import os
from abc import abstractmethod
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec

from goald.files import open_untrusted
from goald_adapters.agents.events import EventTranscript
from goald_adapters.seam import Result

_READ_BYTES_MAX = 16 << 20

SessionId = Annotated[str, msgspec.Meta(pattern=r"^[\w-]{1,64}$")]  # It goes into a glob.


class SessionFile:
    def __init__(self, folder: Path, pattern: str) -> None:
        self._folder = folder
        self._pattern = pattern
        self._path: Path | None = None
        self._offset = 0

    def new_entries[Entry](self, entry_type: type[Entry], *keywords: bytes) -> Iterator[Entry]:
        """Only lines with one of the keywords are parsed."""
        for line in self._new_lines():
            if any(keyword in line for keyword in keywords):
                with contextlib.suppress(ValueError, RecursionError, msgspec.DecodeError):
                    yield msgspec.json.decode(line, type=entry_type)

    def _new_lines(self) -> list[bytes]:
        try:
            self._path = self._path or next(self._folder.glob(self._pattern))
            descriptor = open_untrusted(str(self._path), os.O_RDONLY)
            try:
                start = max(self._offset, os.fstat(descriptor).st_size - _READ_BYTES_MAX)
                chunk = os.pread(descriptor, _READ_BYTES_MAX, start)
            finally:
                os.close(descriptor)
        except OSError, StopIteration:
            return []
        whole = chunk.rfind(b"\n") + 1
        self._offset = start + whole
        return chunk[:whole].splitlines()


class SessionTranscript[Event](EventTranscript[Event]):
    session: SessionFile | None = None  # Set by the session's first event.

    @abstractmethod
    def count_from(self, session: SessionFile) -> None: ...

    def feed(self, lines: bytes) -> None:
        super().feed(lines)
        if self.session:
            self.count_from(self.session)

    def finish(self, exit_code: int, stderr_tail: str, now: datetime) -> Result:
        self.feed(b"")
        return super().finish(exit_code, stderr_tail, now)
