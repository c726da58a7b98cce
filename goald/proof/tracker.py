"""Snapshots of one work tree, through an index of goald's own, so that nothing git was told can hide a change."""

import contextlib
import fcntl
import json
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from goald.errors import GoaldError
from goald.files import replace_file
from goald.proof import ignore, layout
from goald.proof.git import Git, finish, join_paths, split_paths
from goald.proof.store import EMPTY_TREE, Change, Store

BYTECODE_FOLDER = "pycache"  # In a tracker's folder, if the workspace began with a Python environment in it.

_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_RECENT_NS = 2 * 10**9  # git compares times by the second, and a file system's clock may lag.
_WITH_BYTECODE = ("--exclude=!__pycache__", "--exclude=!**/__pycache__/*.pyc")
_BYTECODE_FOLDER = re.compile(r"(?:^|/)__pycache__(?=/|$)")


@dataclass
class _State:
    start: str = ""
    tree: str = ""  # What the index holds. Empty while that is not known.
    # What checks wrote, with its stamp then. It is left out of snapshots until someone else writes to it.
    by_products: dict[str, str] = field(default_factory=dict)
    first_products: list[str] = field(default_factory=list)  # Those of the first run, which no agent had a hand in.


@dataclass(frozen=True)
class Settled:
    tree: str
    moved: tuple[str, ...] = ()  # Files that changed while checks ran, and are no mere by-product.


class Tracker:
    def __init__(self, store: Store, workspace: Path, folder: Path, contract_file: str | None = None) -> None:
        self.store = store
        self._contract_file = contract_file  # It stays as it began, or an amendment would make all proof stale.
        self.workspace = Path(os.path.realpath(workspace))
        self.folder = folder.absolute()
        self._rules = self.folder / "ignore"
        self._index = self.folder / "index"
        self._recent = self.folder / "recent"

    @property
    def git(self) -> Git:
        return self.store.git(self.workspace, GIT_INDEX_FILE=str(self._index))

    def begin(self) -> str:
        """Takes the start snapshot, and fixes the ignore rules for all later ones."""
        with self._locked() as state:
            self._begin(state)
            return state.tree

    def snapshot(self, *, for_checks: bool = False) -> str:
        with self._locked() as state:
            if not state.start:
                self._begin(state)
            elif not (self.folder / "checking").exists() or not self._is_checking():
                self._record(state, self._dirty(state, for_checks=for_checks))
            return state.tree or self._write_tree(state)

    def rehash(self) -> str:
        self.snapshot()
        return self.read_recent_files()

    def read_recent_files(self) -> str:
        """Makes the last snapshot sure. git misses a write in the same second as the last, if size and time are kept.

        A later write moves the change time, which cannot be set. So only files that were new when read need a look.
        """
        with self._locked() as state:
            listed = split_paths(self._recent.read_bytes()) if self._recent.exists() else []
            if recent := set(listed).difference(state.by_products, [self._contract_file]):
                self._update(state, "--force-remove", paths=recent)
                self._recent.unlink()
                self._record(state, dict.fromkeys(recent, False))
            return state.tree or self._write_tree(state)

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """Until `settle` has told by-products from work, snapshots give the tree that is being checked."""
        marker = self.folder / "checking"
        with marker.open("w") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            try:
                yield
            finally:
                marker.unlink(missing_ok=True)

    def settle(self, *, first: bool = False) -> Settled:
        """The snapshot after checks have run, without what they left behind."""
        with self._locked() as state:
            before, dirty = state.tree, self._dirty(state, for_checks=True)
            if not dirty and state.tree:
                return Settled(before)
            new = {path for path, known in dirty.items() if not known}
            new |= {change.path for change in self.store.changes(state.start, before) if change.before is None}
            stamps = {path: _stamp(self.workspace / path) for path in dirty}
            products = {path for path in dirty if _is_by_product(state, path, path in new, bool(stamps[path]), first)}
            # One that is new since the start, and was in the last snapshot, came from the agent's own run of the check.
            dropped = {path for path in products & new if dirty[path] and not layout.is_code(path)}
            dropped |= {path for path in products & new if dirty[path] and path in state.by_products}
            remaining = {path: was for path, was in state.by_products.items() if _stamp(self.workspace / path)}
            state.by_products = remaining | {path: stamps[path] for path in products}
            state.first_products += sorted(products) if first else []
            if dropped:
                self._update(state, "--force-remove", paths=dropped)
            self._record(state, {path: known for path, known in dirty.items() if path not in products})
            if first:
                state.start = state.tree
            moved = (change.path for change in self.store.changes(before, state.tree))
            return Settled(state.tree, tuple(path for path in moved if path not in dropped))

    def changes(self, start_tree: str, tree: str) -> list[Change]:
        if not self.store.has(start_tree):
            hint = "Cancel the goal and start it again: your files are untouched."
            raise GoaldError("start-tree-lost", "The goal's start snapshot is no longer in goald's store.", hint)
        return self.store.changes(start_tree, tree)

    def first_products(self) -> frozenset[str]:
        """What the first run of the checks wrote."""
        with self._locked() as state:
            return frozenset(state.first_products)

    def by_products(self) -> frozenset[str]:
        with self._locked() as state:
            return frozenset(state.by_products)

    def outside(self) -> list[str]:
        """What snapshots leave out: ignored paths and by-products. A folder ends in a slash."""
        return split_paths(self.git("ls-files", "-z", "--others", "--directory", "--no-empty-directory"))

    def _is_checking(self) -> bool:
        try:
            with (self.folder / "checking").open() as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    @contextlib.contextmanager
    def _locked(self) -> Iterator[_State]:
        if not self.workspace.is_dir():
            raise GoaldError("workspace-gone", f"{self.workspace} is gone.", "Put it back, or cancel the goal.")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            file = self.folder / "state.json"
            saved = file.read_bytes() if file.exists() else b"{}"
            state = _State(**json.loads(saved))
            start = state.start
            if (self.folder / "updating").exists() or (state.tree and not self.store.has(state.tree)):
                self._rebuild_index(state)
            yield state
            if (content := json.dumps(vars(state)).encode()) != saved:
                replace_file(file, content, durable=state.start != start)
            (self.folder / "updating").unlink(missing_ok=True)

    def _rebuild_index(self, state: _State) -> None:
        """After a crash in mid-snapshot, or the loss of the store."""
        self._index.with_suffix(".lock").unlink(missing_ok=True)
        self._index.unlink(missing_ok=True)
        state.tree = next((tree for tree in (state.tree, state.start) if tree and self.store.has(tree)), EMPTY_TREE)
        self.git("read-tree", state.tree)

    def _begin(self, state: _State) -> None:
        self._index.unlink(missing_ok=True)
        state.tree, state.by_products, state.first_products = "", {}, []
        tracked = ignore.freeze(self.git, self.workspace, self._rules)
        paths = self._dirty(state, for_checks=True) | dict.fromkeys(tracked, False)
        self.store.seed(self.workspace, sorted(paths))
        self._record(state, paths)
        state.start = state.tree

    def _dirty(self, state: _State, *, for_checks: bool = False) -> dict[str, bool]:
        """Each path that may differ from the index, and whether the index knows it.

        `for_checks` also deletes the bytecode that the same walk finds.
        """
        git, entered = self.git, set[str]()
        while True:
            touched = git.start("diff-files", "-z", "--name-only")
            listed = split_paths(git("ls-files", "-z", "--others", f"--exclude-from={self._rules}", *_WITH_BYTECODE))
            others = [path for path in listed if not _BYTECODE_FOLDER.search(path)]
            if for_checks:
                self._delete_bytecode(set(listed).difference(others))
            dirty = dict.fromkeys(others, False) | dict.fromkeys(split_paths(finish(touched)), True)
            if folders := {path for path, known in dirty.items() if known and _is_folder(f"{self.workspace}/{path}")}:
                self._update(state, "--force-remove", paths=folders)  # While it is a file there, git does not look in.
                continue
            nested = {path for path in others if path.endswith("/")} - entered
            if not nested:
                break
            # git looks into a nested repository only if the index has a path there. This one then reads as deleted.
            entered |= nested
            self._update(state, "--index-info", paths={f"100644 {_EMPTY_BLOB}\t{path}.goald-none" for path in nested})
        if state.start and self._contract_file:
            dirty.pop(self._contract_file, None)
        stamps = state.by_products
        return {
            path: known
            for path, known in dirty.items()
            if path not in entered and (path not in stamps or stamps[path] != _stamp(self.workspace / path))
        }

    def _delete_bytecode(self, paths: Iterable[str]) -> None:
        """Python trusts it over the source, and with -I or -E it heeds no variable that says to look elsewhere."""
        for path in paths:
            is_repository = path.endswith("/")  # git lists none of its files.
            for file in (self.workspace / path).glob("*.pyc") if is_repository else [self.workspace / path]:
                if file.suffix == ".pyc" or (file.name == "__pycache__" and file.is_symlink()):
                    with contextlib.suppress(OSError):  # What stays is left out of the run without ignored files.
                        file.unlink()

    def _record(self, state: _State, dirty: dict[str, bool]) -> None:
        if dirty:
            since_ns = time.time_ns() - _RECENT_NS
            try:
                self._update(state, "--add", "--remove", "--replace", paths=set(dirty))
            except GoaldError:
                # One pipe, unreadable file or path behind a new link fails the whole call. Those count as deleted.
                storable = {path for path in dirty if self._is_storable(path)}
                self._update(state, "--force-remove", paths=set(dirty) - storable)
                self._update(state, "--add", "--remove", "--replace", paths=storable)
            with self._recent.open("ab") as file:
                file.write(join_paths(path for path in dirty if _changed_ns(f"{self.workspace}/{path}") >= since_ns))
        if not state.tree:
            self._write_tree(state)

    def _update(self, state: _State, *options: str, paths: set[str]) -> None:
        (self.folder / "updating").touch()
        state.tree = ""
        source = () if "--index-info" in options else ("--stdin",)
        self.git("update-index", "-z", *options, *source, stdin=join_paths(sorted(paths)))

    def _write_tree(self, state: _State) -> str:
        (self.folder / "updating").touch()
        state.tree = self.git("write-tree", "--missing-ok").decode().strip()
        return state.tree

    def _is_storable(self, path: str) -> bool:
        file = self.workspace / path
        if os.path.realpath(file.parent) != str(file.parent):
            return False
        return os.path.islink(file) or (os.path.isfile(file) and os.access(file, os.R_OK))


def _is_by_product(state: _State, path: str, new: bool, exists: bool, first: bool) -> bool:
    """Whether a file that checks wrote is mere output. After the first run, they may have run the agent's code."""
    if not exists:
        return False
    if not new:
        return not layout.is_code(path) and (first or path in state.first_products)
    if first or path in state.first_products or layout.is_output(path):
        return True
    return not layout.is_code(path) and not layout.is_runner_file(path)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _changed_ns(path: str) -> int:
    try:
        return os.lstat(path).st_ctime_ns
    except OSError:
        return 0


def _stamp(file: Path) -> str:
    """Changes with every write: unlike the modification time, the change time cannot be set."""
    try:
        status = file.lstat()
    except OSError:
        return ""
    return "" if stat.S_ISDIR(status.st_mode) else f"{status.st_ctime_ns} {status.st_size} {status.st_ino}"
