"""The segmented log on disk. An offset counts bytes from the start of the first segment.

Faults that it must survive:
- a crash at any byte of an append: the unfinished command is set aside;
- a crash that leaves zeros in place of the last append: likewise;
- a failed write or fsync, such as on a full disk: the append is taken back.
Anything else is damage. It stops the daemon, because skipping it would lose an acknowledged event.
"""

import bisect
import contextlib
import itertools
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple
from zlib import crc32

from goald.domain.base import Event
from goald.errors import GoaldError
from goald.files import replace_file, sync_folder
from goald.journal import lines

SEGMENT_BYTES_MAX = 16 << 20
_BLOCK_BYTES = 64 << 10


class Damaged(GoaldError):
    def __init__(self, segment: Path, offset: int, cause: str) -> None:
        with segment.open("rb") as file:
            line_number = file.read(offset).count(b"\n") + 1
        hint = "Nothing was changed. Restore the file from a backup, or run goalctl doctor."
        super().__init__("log-damaged", f"The log is damaged at {segment}:{line_number}: {cause}.", hint)
        self.segment, self.offset = segment, offset


class Block(NamedTuple):
    """Whole commands in a row."""

    offsets: list[int]
    events: list[Event]


class Log:
    def __init__(self, folder: Path, segment_bytes_max: int = SEGMENT_BYTES_MAX) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder = folder
        self.segments = sorted(folder.glob("*.jsonl"))
        self._starts = [0, *itertools.accumulate(segment.stat().st_size for segment in self.segments)]
        self.end = self._starts.pop()
        self.torn_at: int | None = None  # Set by `blocks`: where the last whole command ends, if more follows.
        self._segment_bytes_max = segment_bytes_max
        self._descriptor: int | None = None
        self._summed = (0, 0)  # An offset, and the checksum of its segment up to it.

    def blocks(self, offset: int = 0, seq: int = 0) -> Iterator[Block]:
        """The events after this point. It changes nothing on disk."""
        unended = Block([], [])
        for index in range(max(self._segment_index(offset), 0), len(self.segments)):
            segment, start, is_last = self.segments[index], self._starts[index], index == len(self.segments) - 1
            with segment.open("rb", buffering=_BLOCK_BYTES) as file:
                file.seek(offset - start)
                while batch := file.readlines(_BLOCK_BYTES):
                    events, fault = lines.read_in_order(batch, seq + 1)
                    *offsets, offset = itertools.accumulate(map(len, batch[: len(events)]), initial=offset)
                    seq += len(events)
                    whole, unended = _split(unended.offsets + offsets, unended.events + events)
                    if whole.events:
                        yield whole
                    if fault and not (is_last and _is_torn(batch[len(events) :], file)):
                        raise Damaged(segment, offset - start, fault)
                    if fault:
                        self.torn_at = min(unended.offsets, default=offset)
                        return
            if unended.events and not is_last:
                raise Damaged(segment, unended.offsets[0] - start, "the file ends in the middle of a command")
        self.torn_at = min(unended.offsets, default=None)

    def end_last_line(self) -> None:
        """An editor or a copy may drop the final newline. The event before it is whole, and may be acknowledged."""
        if not self.segments or self.end == self._starts[-1]:
            return
        with self.segments[-1].open("r+b") as file:
            file.seek(-1, os.SEEK_END)
            if file.read(1) == b"\n":
                return
            file.seek(0)
            with contextlib.suppress(lines.BadLine):
                lines.read(file.read().rpartition(b"\n")[2] + b"\n")
                self.end += file.write(b"\n")

    def set_aside(self, offset: int, folder: Path) -> Path:
        """Moves the last segment's bytes from this offset on into a file of their own."""
        folder.mkdir(mode=0o700, exist_ok=True)
        kept = folder / f"{self.segments[-1].stem}-{time.time_ns()}.torn"
        with self.segments[-1].open("r+b") as file:
            file.seek(offset - self._starts[-1])
            replace_file(kept, file.read(), durable=True)
            file.truncate(offset - self._starts[-1])
            os.fsync(file.fileno())
        self.end, self.torn_at = offset, None
        return kept

    def append(self, data: bytes, first_seq: int) -> None:
        """Returns once the data is durable. After an OSError, none of it is in the log."""
        if not self.segments or self.end - self._starts[-1] >= self._segment_bytes_max:
            self._start_segment(first_seq)
        if self._descriptor is None:
            self._descriptor = os.open(self.segments[-1], os.O_WRONLY | os.O_APPEND)
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]
            os.fdatasync(self._descriptor)
        except OSError:
            self._take_back(self._descriptor)
            raise
        self.end += len(data)

    def _take_back(self, descriptor: int) -> None:
        try:
            os.ftruncate(descriptor, self.end - self._starts[-1])
            os.fdatasync(descriptor)
        except OSError as error:
            # The file's content is now unknown, so nothing may be built on it.
            raise SystemExit(f"goald: cannot take back a failed write to {self.segments[-1]}: {error}") from error

    def _start_segment(self, first_seq: int) -> None:
        self.close()
        segment = self.folder / f"{first_seq:016d}.jsonl"
        segment.touch(mode=0o600)
        sync_folder(self.folder)
        sync_folder(self.folder.parent)
        self.segments.append(segment)
        self._starts.append(self.end)

    def sync(self) -> None:
        """What a killed daemon wrote but never synced is about to be acted on, so it must become durable."""
        if self.segments:
            with self.segments[-1].open("rb") as file:
                os.fsync(file.fileno())

    def lines_at(self, offsets: Iterable[int], without: tuple[bytes, ...] = ()) -> Iterator[tuple[bytes, Event]]:
        """A line that starts with one of `without` is left out undecoded."""
        for index, group in itertools.groupby(offsets, self._segment_index):
            with self.segments[index].open("rb") as file:
                for offset in group:
                    file.seek(offset - self._starts[index])
                    if not (line := file.readline()).startswith(without):
                        yield line, self.event_in(line, offset)

    def lines_from(self, offset: int, bytes_hint: int) -> list[bytes]:
        """About that many bytes of whole lines, from one segment."""
        if offset >= self.end:
            return []
        index = self._segment_index(offset)
        with self.segments[index].open("rb") as file:
            file.seek(offset - self._starts[index])
            return file.readlines(bytes_hint)

    def event_in(self, line: bytes, offset: int) -> Event:
        try:
            return lines.read(line)
        except lines.BadLine as error:
            raise self.damaged_at(offset, str(error)) from None

    def damaged_at(self, offset: int, cause: str) -> Damaged:
        index = self._segment_index(offset)
        return Damaged(self.segments[index], offset - self._starts[index], cause)

    def signature(self, offset: int) -> str:
        """Changes if anything before this offset is touched. It reads at most one segment, and each byte once."""
        if offset == 0 or offset > self.end:
            return ""
        last = self._segment_index(offset - 1)
        sealed = [(path.name, (stat := path.stat()).st_size, stat.st_ctime_ns) for path in self.segments[:last]]
        summed_to, checksum = (
            self._summed if self._starts[last] < self._summed[0] <= offset else (self._starts[last], 0)
        )
        with self.segments[last].open("rb") as file:
            file.seek(summed_to - self._starts[last])
            while chunk := file.read(min(offset - summed_to, 1 << 20)):
                summed_to, checksum = summed_to + len(chunk), crc32(chunk, checksum)
        self._summed = (offset, checksum)
        return f"{crc32(repr(sealed).encode())}-{checksum}"

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _segment_index(self, offset: int) -> int:
        return bisect.bisect_right(self._starts, offset) - 1


def _split(offsets: list[int], events: list[Event]) -> tuple[Block, Block]:
    """The whole commands, and the beginning of one more."""
    end = len(events)
    while end and events[end - 1].more:
        end -= 1
    return Block(offsets[:end], events[:end]), Block(offsets[end:], events[end:])


def _is_torn(from_the_fault: list[bytes], rest: BinaryIO) -> bool:
    line, *following = from_the_fault
    if not line.endswith(b"\n"):
        return True
    return b"\0\0\0\0" in line and not any(later.endswith(b"}\n") for later in itertools.chain(following, rest))
