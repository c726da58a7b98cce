"""Watches what snapshots leave out, ignored files and by-products, for work or a hook that is hidden there."""

import itertools
import os
import stat
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import msgspec

from goald.files import replace_file
from goald.proof import layout
from goald.proof.store import Change, Entry
from goald.proof.tracker import BYTECODE_FOLDER, Tracker

_FILES_MAX = 300_000
_KEPT_FILES_MAX = 20_000
_KEPT_BYTES_MAX = 8 << 20
_CLOCK_OF_FILE_TIMES = 5  # CLOCK_REALTIME_COARSE


class _Start(msgspec.Struct):
    at_ns: int
    kept: dict[bytes, Entry]
    written: list[bytes]  # By the first run.
    packages: list[bytes]


@dataclass
class Outside:
    changes: list[Change] = field(default_factory=list)  # To files that are guarded, or could be set-up.
    placed: list[str] = field(default_factory=list)  # Written since the start, and not by this run of the checks.
    dependency_folders: list[str] = field(default_factory=list)
    build_caches: list[str] = field(default_factory=list)  # Such as cargo's `target`: too large to walk each round.
    packages_at_start: frozenset[str] = frozenset()  # The entries of each dependency folder, as absolute paths.
    since_ns: int = 0


def record_start(tracker: Tracker, guarded: Callable[[str], bool], run_began_ns: int) -> None:
    found = Outside()
    watched = [(path, status) for path, status in _files(tracker, found) if _is_watched(path, guarded)]
    del watched[_KEPT_FILES_MAX:]
    kept = _entries(tracker, {path: status for path, status in watched if status.st_ctime_ns < run_began_ns})
    start = _Start(
        time.clock_gettime_ns(_CLOCK_OF_FILE_TIMES),
        {os.fsencode(path): entry for path, entry in kept.items()},
        [os.fsencode(path) for path, _ in watched if path not in kept],
        [
            os.fsencode(entry)
            for folder in found.dependency_folders
            for entry in (tracker.workspace / folder).glob("[!.]*")
        ],
    )
    if any(not folder.endswith("node_modules") for folder in found.dependency_folders):
        (tracker.folder / BYTECODE_FOLDER).mkdir(exist_ok=True)
    replace_file(tracker.folder / "outside", msgspec.msgpack.encode(start), durable=True)


def survey(tracker: Tracker, guarded: Callable[[str], bool], run_began_ns: int) -> Outside:
    """Goes by change times, which an agent cannot set, and then by content."""
    if not (file := tracker.folder / "outside").exists():
        return Outside()
    start = msgspec.msgpack.decode(file.read_bytes(), type=_Start)
    kept = {os.fsdecode(path): entry for path, entry in start.kept.items()}
    written = set(map(os.fsdecode, start.written))
    found = Outside(since_ns=start.at_ns, packages_at_start=frozenset(map(os.fsdecode, start.packages)))
    touched = {}
    for path, status in _files(tracker, found):
        if status.st_ctime_ns < start.at_ns:
            continue
        by_checks = status.st_ctime_ns >= run_began_ns
        is_output = by_checks and path not in kept and not layout.is_runner_file(path)
        if _is_watched(path, guarded) and not is_output and path not in written:
            touched[path] = status
        if not by_checks:
            found.placed.append(path)
    for path, entry in _entries(tracker, touched).items():
        if entry != kept.get(path):
            found.changes.append(Change(path, kept.get(path), entry))
        elif path in found.placed:
            found.placed.remove(path)
    gone = (path for path in kept if not os.path.lexists(tracker.workspace / path))
    found.changes += [Change(path, kept[path], None) for path in gone]
    return found


def _is_watched(path: str, guarded: Callable[[str], bool]) -> bool:
    if layout.is_bytecode(path):
        return False
    if guarded(path):
        return True
    if layout.is_output(path) or not layout.CACHE_FOLDERS.isdisjoint(path.split("/")):
        return False
    return layout.is_test(path) or layout.is_runner_file(path) or layout.is_code(path) or "/" not in path


def _files(tracker: Tracker, found: Outside) -> Iterator[tuple[str, os.stat_result]]:
    """Notes in `found` the folders that it does not enter."""

    def walk() -> Iterator[tuple[str, os.stat_result]]:
        pending = [path.rstrip("/") for path in tracker.outside()]
        for path in pending:
            file = tracker.workspace / path
            try:
                status = file.lstat()
                if not stat.S_ISDIR(status.st_mode):
                    in_cache = not layout.CACHE_FOLDERS.isdisjoint(path.split("/"))
                    if not in_cache or layout.is_code(path):
                        yield path, status
                elif layout.holds_dependencies(file):
                    found.dependency_folders.append(path)
                elif layout.is_output(f"{path}/") and (file / "CACHEDIR.TAG").exists():
                    found.build_caches.append(path)
                elif file.name != ".git":
                    pending += (f"{path}/{name}" for name in os.listdir(file))
            except OSError:
                continue

    return itertools.islice(walk(), _FILES_MAX)


def _entries(tracker: Tracker, files: dict[str, os.stat_result]) -> dict[str, Entry]:
    """Small files go into the store, under no ref, so that a view can put them back. No export has them."""
    entries = {path: Entry(0, f"{status.st_size}-{status.st_ctime_ns}") for path, status in files.items()}
    small = [
        path
        for path, status in files.items()
        if stat.S_ISREG(status.st_mode) and status.st_size <= _KEPT_BYTES_MAX and path.isprintable()
        if os.access(tracker.workspace / path, os.R_OK)
    ]
    if small:
        names = os.fsencode("".join(f"./{path}\n" for path in small))
        blobs = tracker.git("-c", "core.fsync=none", "hash-object", "-w", "--no-filters", "--stdin-paths", stdin=names)
        for path, blob in zip(small, blobs.decode().split(), strict=True):
            entries[path] = Entry(0o100755 if files[path].st_mode & stat.S_IXUSR else 0o100644, blob)
    return entries
