"""The snapshot and the history index, in one SQLite file. It is derived from the log, so it may be deleted."""

import functools
import hashlib
import operator
import sqlite3
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

import goald.domain
from goald.domain.base import Subject
from goald.domain.model import SUBJECT_TYPES

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS mark (code TEXT, seq INTEGER, end_offset INTEGER, signature TEXT);
CREATE TABLE IF NOT EXISTS subjects (
    first_seq INTEGER PRIMARY KEY, stream TEXT UNIQUE, kind TEXT, id TEXT, project TEXT, finished INTEGER,
    last_seq INTEGER, state BLOB
);
CREATE INDEX IF NOT EXISTS by_id ON subjects (id, project);
CREATE INDEX IF NOT EXISTS by_project ON subjects (project);
CREATE INDEX IF NOT EXISTS by_kind ON subjects (kind, project);
CREATE INDEX IF NOT EXISTS by_change ON subjects (last_seq, project, stream);
CREATE INDEX IF NOT EXISTS unfinished ON subjects (finished) WHERE NOT finished;
CREATE TABLE IF NOT EXISTS history (stream TEXT, last_offset INTEGER, offsets BLOB);
CREATE INDEX IF NOT EXISTS by_stream ON history (stream, last_offset);
CREATE TABLE IF NOT EXISTS keys (key TEXT PRIMARY KEY, first_offset INTEGER) WITHOUT ROWID;
"""

_ROWS_PER_STATEMENT = 1000
pack_state = msgspec.msgpack.Encoder().encode
unpack_state = msgspec.msgpack.Decoder[Subject](functools.reduce(operator.or_, SUBJECT_TYPES)).decode


class Mark(NamedTuple):
    """How much of the log the index covers."""

    seq: int = 0
    offset: int = 0
    signature: str = ""


class Applied(NamedTuple):
    """Where a command's first event went."""

    stream: str
    seq: int


class Changes:
    """Rows for the index. They share nothing with the state, so another thread can write them."""

    def __init__(
        self, mark: Mark, subjects: Iterable[Subject], offsets: Mapping[str, list[int]], keys: Mapping[str, int]
    ) -> None:
        self.mark = mark
        self.subjects = [
            (s.first_seq, s.stream, s.kind, s.id, s.project, s.finished, s.last_seq, pack_state(s)) for s in subjects
        ]
        self.history = [(stream, chunk[-1], array("Q", chunk).tobytes()) for stream, chunk in offsets.items()]
        self.keys = msgspec.json.encode(keys).decode()


@functools.cache
def _code_fingerprint() -> str:
    """State that other code folded is not trusted, so no release has to migrate a snapshot."""
    sources = [*sorted(Path(goald.domain.__file__).parent.rglob("*.py")), Path(__file__)]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


class Index:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, check_same_thread=False, cached_statements=16)
        try:
            self._db.executescript(_SCHEMA)
        except sqlite3.Error:
            self._db.close()
            raise

    @staticmethod
    def delete(path: Path) -> None:
        for suffix in ("", "-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)

    def mark(self) -> Mark | None:
        """None if other code wrote the index."""
        row = self._db.execute("SELECT * FROM mark").fetchone() or (_code_fingerprint(),)
        return Mark(*row[1:]) if row[0] == _code_fingerprint() else None

    def save(self, changes: Changes) -> None:
        """In few statements, since SQLite lets other threads run only while it is inside one."""
        with self._db as db:
            db.execute("DELETE FROM mark")
            db.execute("INSERT INTO mark VALUES (?, ?, ?, ?)", (_code_fingerprint(), *changes.mark))
            self._write("subjects", changes.subjects)
            self._write("history", changes.history)
            db.execute("REPLACE INTO keys SELECT key, value FROM json_each(?)", (changes.keys,))

    def _write(self, table: str, rows: Sequence[tuple[object, ...]]) -> None:
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            some = rows[start : start + _ROWS_PER_STATEMENT]
            places = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            self._db.execute(f"REPLACE INTO {table} VALUES {places}", [value for row in some for value in row])

    def unfinished(self) -> list[Subject]:
        return [unpack_state(state) for (state,) in self._db.execute("SELECT state FROM subjects WHERE NOT finished")]

    def subject(self, stream: str) -> Subject:
        row = self._db.execute("SELECT state FROM subjects WHERE stream = ?", (stream,)).fetchone()
        if row is None:
            raise KeyError(stream)
        return unpack_state(row[0])

    def newest(self, project: str | None, limit: int, kind: str | None) -> list[Subject]:
        filters = {name: value for name, value in (("project", project), ("kind", kind)) if value}
        where = "".join(f" AND {name} = :{name}" for name in filters)
        query = f"SELECT state FROM subjects WHERE 1{where} ORDER BY first_seq DESC LIMIT :limit"
        return [unpack_state(state) for (state,) in self._db.execute(query, {**filters, "limit": limit})]

    def last_changed(self, project: str | None, limit: int) -> dict[str, int]:
        query = "SELECT stream, last_seq FROM subjects WHERE project = coalesce(?, project)"
        return dict(self._db.execute(f"{query} ORDER BY last_seq DESC LIMIT ?", (project, limit)))

    def with_id(self, subject_id: str) -> list[tuple[int, str, str]]:
        query = "SELECT max(first_seq), project, stream FROM subjects WHERE id = ? GROUP BY project"
        return self._db.execute(query, (subject_id,)).fetchall()

    def offsets(self, stream: str, after: int) -> Iterator[int]:
        query = "SELECT offsets FROM history WHERE stream = ? AND last_offset > ? ORDER BY last_offset"
        for (chunk,) in self._db.execute(query, (stream, after)):
            yield from array("Q", chunk)

    def offset_of(self, key: str) -> int | None:
        row = self._db.execute("SELECT first_offset FROM keys WHERE key = ?", (key,)).fetchone()
        return int(row[0]) if row else None

    def close(self) -> None:
        self._db.close()
