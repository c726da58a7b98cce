"""The log with the state folded from it. Commands are staged one by one, and flushed together under one fsync.

Staging changes the state in memory, so the caller must let nothing read it between `stage` and `flush`.
"""

import bisect
import contextlib
import gc
import itertools
import operator
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import msgspec

from goald.domain.base import Event, Subject, World
from goald.journal import lines
from goald.journal.index import Applied, Changes, Index, Mark
from goald.journal.log import SEGMENT_BYTES_MAX, Block, Log

EVENTS_PER_SNAPSHOT = 2_000
EVENTS_PER_SNAPSHOT_IN_REPLAY = 50_000
_age = operator.attrgetter("first_seq")


@contextlib.contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Replay makes millions of objects and no cycles, and the collector would take a fifth of its time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class Journal:
    def __init__(self, home: Path, segment_bytes_max: int = SEGMENT_BYTES_MAX) -> None:
        """The caller holds the home's lock."""
        self._home = home
        self._segment_bytes_max = segment_bytes_max
        self.set_aside: Path | None = None  # Where a torn tail went.
        self._load()

    def _load(self, saves_on_the_way: bool = True) -> None:
        self.log = Log(self._home / "log", self._segment_bytes_max)
        self.log.end_last_line()
        self.world = World(self._recall)
        self._saving: Future[None] | None = None
        # Where the events are that the index does not have yet: by stream, and by their commands' keys.
        self._offsets: defaultdict[str, list[int]] = defaultdict(list)
        self._keys: dict[str, int] = {}
        self._command: list[tuple[bytes, Event]] = []
        self._staged: dict[int, tuple[bytes, Event]] = {}  # By offset.
        self._staged_bytes = 0
        mark = self._open_index()
        self.seq = self._snapshot_seq = mark.seq
        self._saved_to = mark.offset
        try:
            self._replay(mark, saves_on_the_way)
        except sqlite3.OperationalError:
            if not saves_on_the_way:
                raise
            self.abandon()  # A full disk, say. What has left memory never reached the index.
            self._load(saves_on_the_way=False)
            return
        if self.log.torn_at is not None:
            self.set_aside = self.log.set_aside(self.log.torn_at, self._home / "set-aside")
        self.world.subjects.update({stream: self.world[stream] for stream in self._parts_of_unfinished()})
        self.log.sync()
        self.snapshot()

    def _open_index(self) -> Mark:
        path = self._home / "index.sqlite"
        with contextlib.suppress(sqlite3.DatabaseError, msgspec.DecodeError), contextlib.ExitStack() as unless_kept:
            self._index = unless_kept.enter_context(contextlib.closing(Index(path)))
            mark = self._index.mark()
            if mark is not None and mark.signature == self.log.signature(mark.offset):
                self.world.subjects.update({subject.stream: subject for subject in self._index.unfinished()})
                unless_kept.pop_all()
                return mark
        Index.delete(path)
        self._index = Index(path)
        return Mark()

    def _replay(self, mark: Mark, saves_on_the_way: bool) -> None:
        """A second thread writes the index meanwhile, which keeps memory flat at little cost in time."""
        with _without_cycle_collection(), ThreadPoolExecutor(1) as writer:
            for block in self.log.blocks(mark.offset, mark.seq):
                if saves_on_the_way and self.seq - self._snapshot_seq >= EVENTS_PER_SNAPSHOT_IN_REPLAY:
                    changes = self._changes(block.offsets[0])
                    self._await_saving()
                    self._saving = writer.submit(self._index.save, changes)
                    self._forget_saved(changes.mark, but=self._offsets)  # Recalling one would wait for the writer.
                self.world.evolve_all(block.events)
                self._remember(block)
                self.seq += len(block.events)
            self._await_saving()

    def _await_saving(self) -> None:
        if self._saving:
            self._saving.result()

    def _recall(self, stream: str) -> Subject:
        self._await_saving()
        return self._index.subject(stream)

    def _remember(self, block: Block) -> None:
        offsets, keys = self._offsets, self._keys
        for offset, event in zip(*block, strict=True):
            offsets[event.stream].append(offset)
            if event.key:
                keys[event.key] = offset

    def stage(self, stream: str, events: Sequence[Event], actor: str, now: datetime, key: str = "") -> list[Event]:
        """Adds to the open command. If this raises `Invalid`, nothing has changed."""
        for number, event in enumerate(events, 1):
            event.seq, event.at, event.actor, event.stream = self.seq + number, now, actor, event.stream or stream
        if events and not self._command:
            events[0].key = key
        drafts = [lines.draft(event) for event in events]
        self._command += drafts
        self.seq += len(drafts)
        for _, event in drafts:
            self.world.evolve(event)
        return [event for _, event in drafts]

    @property
    def command_is_open(self) -> bool:
        return bool(self._command)

    def end_command(self) -> None:
        for number, (body, event) in enumerate(self._command, 1):
            event.more = number < len(self._command)
            line = lines.seal(body, event.more)
            self._staged[self.log.end + self._staged_bytes] = (line, event)
            self._remember(Block([self.log.end + self._staged_bytes], [event]))
            self._staged_bytes += len(line)
        self._command = []

    def flush(self) -> list[Event]:
        """Makes the ended commands durable, and forgets an open one. After an OSError, all of them are forgotten."""
        staged, self._staged, self._staged_bytes = list(self._staged.values()), {}, 0
        try:
            if staged:
                self.log.append(b"".join(line for line, _ in staged), staged[0][1].seq)
        except OSError:
            self._reload()
            raise
        if self._command:
            self._reload()
        return [event for _, event in staged]

    def _reload(self) -> None:
        self.abandon()
        try:
            self._load()
        except (OSError, sqlite3.Error) as error:
            raise SystemExit(f"goald: cannot reload the log after a failed command: {error}") from error

    def snapshot_if_due(self) -> None:
        if self.seq - self._snapshot_seq >= EVENTS_PER_SNAPSHOT:
            self.snapshot()

    def snapshot(self) -> None:
        self._snapshot_seq = self.seq
        with contextlib.suppress(sqlite3.OperationalError):  # A full disk, say. Memory keeps it all until the next try.
            if self._offsets:
                self._index.save(changes := self._changes(self.log.end))
                self._forget_saved(changes.mark)

    def _changes(self, offset: int) -> Changes:
        changed = (self.world.subjects[stream] for stream in self._offsets)
        return Changes(Mark(self.seq, offset, self.log.signature(offset)), changed, self._offsets, self._keys)

    def _forget_saved(self, mark: Mark, but: Iterable[str] = ()) -> None:
        self._snapshot_seq, self._saved_to = mark.seq, mark.offset
        self._offsets, self._keys = defaultdict(list), {}
        for stream in self.world.subjects.keys() - self._parts_of_unfinished().union(but):
            del self.world.subjects[stream]

    def _parts_of_unfinished(self) -> set[str]:
        """A batch looks at all of its goals at every step, the finished ones too."""
        return {stream for subject in self.world.unfinished(Subject) for stream in subject.streams}

    def applied(self, key: str) -> Applied | None:
        offset = self._keys.get(key, self._index.offset_of(key))
        if offset is None:
            return None
        _, event = self._staged.get(offset) or next(self.log.lines_at([offset]))
        return Applied(event.stream, event.seq)

    def newest(self, project: str | None, limit: int, kind: str | None = None) -> list[Subject]:
        found = {subject.stream: subject for subject in self._index.newest(project, limit, kind)}
        found |= {
            s.stream: s for s in self.world.subjects.values() if project in (None, s.project) and kind in (None, s.kind)
        }
        return sorted(found.values(), key=_age, reverse=True)[:limit]

    def last_changed(self, project: str | None, limit: int) -> list[str]:
        """Streams, the one with the latest event first. No state is decoded."""
        found = self._index.last_changed(project, limit)
        found |= {s.stream: s.last_seq for s in self.world.subjects.values() if project in (None, s.project)}
        return sorted(found, key=found.__getitem__, reverse=True)[:limit]

    def latest(self, subject_id: str, project: str | None = None) -> list[Subject]:
        """For each project, the last subject that had this id. Unfinished ones hide all others."""
        named = [subject for subject in self.world.subjects.values() if subject.id == subject_id]
        if unfinished := [s for s in named if project in (None, s.project) and not s.finished]:
            return list({subject.project: subject for subject in sorted(unfinished, key=_age)}.values())
        known = self._index.with_id(subject_id)
        known += [(s.first_seq, s.project, s.stream) for s in named]
        streams = {owner: stream for _, owner, stream in sorted(known) if project in (None, owner)}
        return [self.world[stream] for stream in streams.values()]

    def offsets(self, stream: str, after: int = -1) -> Iterator[int]:
        """Where a stream's events are. Use it up before the next flush."""
        if after + 1 < self._saved_to:  # Whoever follows the log asks for each goal of a batch, again and again.
            yield from (offset for offset in self._index.offsets(stream, after) if offset > after)
        unsaved = self._offsets.get(stream, ())
        yield from itertools.islice(unsaved, bisect.bisect_right(unsaved, after), None)

    def history(self, stream: str) -> Iterator[Event]:
        return (event for _, event in self.log.lines_at(list(self.offsets(stream))))

    def event(self, stream: str, seq: int) -> Event | None:
        def at(offset: int) -> Event:
            return next(self.log.lines_at([offset]))[1]

        offsets = list(self.offsets(stream))
        position = bisect.bisect_left(offsets, seq, key=lambda offset: at(offset).seq)
        return event if position < len(offsets) and (event := at(offsets[position])).seq == seq else None

    def close(self) -> None:
        self.snapshot()
        self.abandon()

    def abandon(self) -> None:
        """Closes the files, and saves nothing."""
        self.log.close()
        self._index.close()
