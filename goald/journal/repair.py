"""Verifies the whole log, and salvages a damaged one.

A repair keeps every event that still makes sense. A command with a damaged line is lost whole. A subject that has
lost an event is cut there, with its batch, because its later events build on that one. Where the damaged bytes do not
show whose they were, that goes for every subject that was unfinished at the time. Each lost event leaves a stand-in.
"""

import os
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, NoReturn

from msgspec.structs import replace

from goald.domain.base import HOST, OPENINGS, Event, Subject, World
from goald.domain.goals.events import NoteAdded
from goald.domain.losses import LOSS_STREAM, EventLost
from goald.domain.schedules import Schedule
from goald.errors import Refused
from goald.files import replace_file, sync_folder
from goald.journal import lines
from goald.journal.index import pack_state, unpack_state
from goald.journal.log import Log

_TYPE = re.compile(rb'\{"type":"([\w.-]+)"')
_HEAD = re.compile(rb'"seq":(\d{1,18}),"at":"([^"]+)","actor":"[^"]*","stream":"([\w.-]+)"')
_PADDING = b"\xef\xbb\xbf\0 \t\r\n"  # What an editor or a crash may put around a whole line.


def _tag(kind: type[Event]) -> str:
    return str(kind.__struct_config__.tag)


def _unknown(stream: str) -> NoReturn:
    raise KeyError(stream)


class Verified(NamedTuple):
    events: int
    world: World  # Only unfinished subjects are in its memory.
    torn_bytes: int  # Of a last write that a crash cut short, or that is under way.


def verify(folder: Path) -> Verified:
    """Checks and folds every line, trusting no index. It changes nothing, and raises `Damaged`."""
    finished: dict[str, bytes] = {}  # Packed and compressed, they take far less memory.
    log, world, seq = Log(folder), World(lambda stream: unpack_state(zlib.decompress(finished[stream]))), 0
    for block in log.blocks():
        for offset, event in zip(*block, strict=True):
            try:
                world.evolve(event)
            except Exception:
                raise log.damaged_at(offset, "the event does not follow from those before it") from None
        for stream in {event.stream for event in block.events if world.subjects[event.stream].finished}:
            finished[stream] = zlib.compress(pack_state(world.subjects.pop(stream)), level=1)
        seq += len(block.events)
    return Verified(seq, world, 0 if log.torn_at is None else max(log.end - log.torn_at, 0))


@dataclass
class Lost:
    """One stream's loss."""

    from_seq: int
    subject: Subject | None  # As it is left; None if not even its first event is.
    is_cut: bool = False  # It keeps nothing from there on.
    types: Counter[str] = field(default_factory=Counter)


class _Clue(NamedTuple):
    type: str
    at: bytes
    stream: str


class Salvage:
    def __init__(self, folder: Path) -> None:
        self.lost: dict[str, Lost] = {}
        self.unreadable: list[range] = []  # The numbers of events whose lines are damaged or missing.
        self.damaged_lines = 0
        self._segments = Log(folder).segments
        self._world = World(_unknown)
        self._now = datetime.now(UTC)
        self._seq = 0
        self._command: list[tuple[bytes, Event]] = []
        self._is_broken = False  # The open command has lost a line.
        self._bad: list[bytes] = []
        self._out: list[bytes] = []

    def survey(self) -> None:
        """Finds what a repair would lose, and changes nothing."""
        for _ in self._changed_segments():
            pass

    def repair(self, kept: Path) -> None:
        """The caller holds the home's lock. Each segment that changes goes into `kept` as it was."""
        kept.mkdir(mode=0o700, parents=True)
        changed = []
        for segment, content in self._changed_segments():
            replace_file(kept / segment.name, segment.read_bytes(), durable=True)
            replace_file(kept / f"{segment.name}.new", content, durable=True)
            changed.append(segment)
        sync_folder(kept.parent)
        # The first damage goes last, so that a repair which is cut short leaves a log that still asks for one.
        for segment in reversed(changed):
            os.replace(kept / f"{segment.name}.new", segment)
            sync_folder(segment.parent)

    def _changed_segments(self) -> Iterator[tuple[Path, bytes]]:
        for segment in self._segments:
            with segment.open("rb") as file:
                for line in file:
                    self._take(line, segment)
            if segment == self._segments[-1]:
                self._finish()
            content, self._out = b"".join(self._out), []
            if content != segment.read_bytes():
                yield segment, content

    def _take(self, written: bytes, segment: Path) -> None:
        line = written.strip(_PADDING) + b"\n"
        try:
            event = lines.read(line)
        except lines.BadLine as error:
            if "newer" in str(error):
                raise Refused("newer-log", f"{segment} is not damaged: {error}.", "Upgrade goald.") from None
            self.damaged_lines += 1
            self._bad += [written] if line != b"\n" else []
            return
        self.damaged_lines += line != written or event.seq <= self._seq
        if event.seq <= self._seq:
            return
        if event.seq > self._seq + 1:
            self._lose(range(self._seq + 1, event.seq), (line, event))
        self._seq, self._bad = event.seq, []
        self._command.append((line, event))
        if not event.more:
            self._end_command()

    def _finish(self) -> None:
        """What follows the last newline, or the last whole command, was never acknowledged."""
        if whole := sum(line.endswith(b"\n") for line in self._bad):
            self._lose(range(self._seq + 1, self._seq + 1 + whole), None)
        elif self._is_broken:
            self._end_command()

    def _lose(self, missing: range, following: tuple[bytes, Event] | None) -> None:
        known = self._world.subjects.keys() | {event.stream for _, event in self._command}
        clues = _clues_in(self._bad)
        known |= {clue.stream for clue in clues.values() if clue.type in map(_tag, OPENINGS)}
        self._is_broken = True
        self._end_command()
        self.unreadable.append(missing)
        is_legible = all(seq in clues and clues[seq].stream in known for seq in missing)
        if is_legible:
            for seq in missing:
                self._drop(clues[seq].stream, seq, clues[seq].type)
        else:
            for subject in list(self._world.unfinished(Subject)):
                self._cut(subject.stream, missing.start)
        self._out += map(self._stand_in, missing)
        if following and not following[1].key:  # Only a command's first event has a key.
            same_moment = is_legible and clues[missing[-1]].at in following[0]
            self._is_broken = not is_legible or same_moment or b'"more":true,"v"' in self._bad[-1]

    def _end_command(self) -> None:
        command, kept = self._command, []
        for _, event in command:
            if self._is_broken or not self._folds(event):
                self._drop(event.stream, event.seq, _tag(type(event)))
            else:
                kept.append(event.seq)
        for line, event in command:
            if len(kept) == len(command):
                self._out.append(line)
            else:
                self._out.append(
                    _line_of(replace(event, more=False)) if event.seq in kept else self._stand_in(event.seq)
                )
        self._command, self._is_broken = [], False

    def _folds(self, event: Event) -> bool:
        if event.stream in self.lost and self.lost[event.stream].is_cut:
            return False
        try:
            self._world.evolve(event)
        except Exception:
            return False
        return True

    def _drop(self, stream: str, seq: int, event_type: str) -> None:
        if stream == LOSS_STREAM:
            return
        self._loss(stream, seq).types[event_type] += 1
        if event_type != _tag(NoteAdded):  # Nothing builds on a note.
            self._cut(stream, seq)

    def _cut(self, stream: str, seq: int) -> None:
        subjects = self._world.subjects
        if isinstance(subject := subjects.get(stream), Schedule):
            return  # Each of its firings stands alone.
        family = subjects.get(subject.parent or "", subject).streams if subject else [stream]
        for part in family:
            if part == stream or (part in subjects and not subjects[part].finished):
                self._loss(part, seq).is_cut = True

    def _loss(self, stream: str, seq: int) -> Lost:
        return self.lost.get(stream) or self.lost.setdefault(stream, Lost(seq, self._world.subjects.get(stream)))

    def _stand_in(self, seq: int) -> bytes:
        return _line_of(EventLost(seq=seq, at=self._now, actor=HOST, stream=LOSS_STREAM))


def _line_of(event: Event) -> bytes:
    return lines.seal(lines.draft(event)[0], more=False)


def _clues_in(damaged: list[bytes]) -> dict[int, _Clue]:
    """What can still be made out, by the event's number."""
    found = ((_TYPE.match(line), _HEAD.search(line)) for line in damaged)
    return {
        int(head[1]): _Clue(kind[1].decode() if kind else "unknown", head[2], head[3].decode())
        for kind, head in found
        if head
    }
