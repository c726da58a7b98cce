"""Makes snapshots mean the same on every machine."""

import contextlib
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

from goald.daemon.waves.carrying import ignored_files
from goald.proof import ignore
from goald.proof.git import Git, join_paths
from goald.proof.layout import folders_above
from goald.proof.site import is_within
from goald.proof.store import EMPTY_TREE, Change
from goald.proof.tracker import Tracker, _stamp
from goald.remote.messages import Shipment

_DECLARES_DEPENDENCIES = re.compile(
    r"(^|/)(.*requirements.*\.(txt|in)|constraints.*\.txt|pyproject\.toml|setup\.(py|cfg)|Pipfile|environment\.ya?ml"
    r"|package\.json|.*[.-]lock(\.json|\.yaml|b)?|go\.(mod|sum)|Cargo\.toml|Gemfile|composer\.json|pom\.xml"
    r"|build\.gradle(\.kts)?|.*\.csproj|mix\.exs)$"
)


class SharedTracker(Tracker):
    """A tracker whose start and rules can be handed to another, or taken from one."""

    @classmethod
    def of(cls, tracker: Tracker) -> Self:
        return cls(tracker.store, tracker.workspace, tracker.folder, tracker._contract_file)

    @property
    def contract_file(self) -> str | None:
        return self._contract_file

    @property
    def ignore_rules(self) -> bytes:
        return self._rules.read_bytes()

    @property
    def start(self) -> str:
        with self._locked() as state:
            return state.start

    def give_first_products(self) -> tuple[bytes, ...]:
        return tuple(map(os.fsencode, self.first_products()))

    def take_first_products(self, paths: tuple[bytes, ...]) -> None:
        with self._locked() as state:
            state.first_products = list(map(os.fsdecode, paths))

    def apply(self, changes: Iterable[Change]) -> None:
        """Files are written through git, which refuses a path that leads out of the workspace or into a git folder."""
        written = []
        for change in changes:
            if change.after:
                written.append(f"{change.after.mode:o} {change.after.blob}\t{change.path}")
            else:
                self._remove(change.path)
        if written:
            with self._scratch_index() as git:
                git("update-index", "-z", "--index-info", stdin=join_paths(written))
                git("checkout-index", "--all", "--force")

    def _remove(self, path: str) -> None:
        file = self.workspace / path
        if os.path.realpath(file.parent) != str(file.parent):
            return
        with contextlib.suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
            file.unlink()
        with contextlib.suppress(OSError):
            for folder in folders_above(path):
                (self.workspace / folder).rmdir()

    def tree_of(self, paths: Iterable[str], on_top_of: str = EMPTY_TREE) -> str:
        """A tree with these paths as the workspace has them, whether or not snapshots leave them out."""
        present = {path: self._is_storable(path) for path in paths}
        if not present:
            return on_top_of
        with self._scratch_index() as git:
            git("read-tree", on_top_of)
            for options, is_there in ((["--force-remove"], False), (["--add", "--remove", "--replace"], True)):
                listed = join_paths(path for path in present if present[path] == is_there)
                git("update-index", "-z", *options, "--stdin", stdin=listed)
            return git("write-tree").decode().strip()

    def carried(self, paths: Sequence[str]) -> str:
        """A tree of the files among these that snapshots leave out."""
        if not paths:
            return EMPTY_TREE
        self.snapshot()  # Or a new file would pass for an ignored one.
        return self.tree_of(ignored_files(self.workspace, self.outside(), paths))

    def take_carried(self, paths: Sequence[str], tree: str) -> None:
        names = [path.rstrip("/") for path in paths]
        self.apply(change for change in self.store.changes(self.carried(paths), tree) if is_within(change.path, names))

    @contextlib.contextmanager
    def _scratch_index(self) -> Iterator[Git]:
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            yield self.store.git(self.workspace, GIT_INDEX_FILE=f"{folder}/index")

    def set_up_if_due(self, tree: str, set_up: Callable[[], None]) -> bool:
        """What it installs does not travel, so it runs again wherever the dependencies' declarations changed."""
        stamp = self.folder / "set-up-for"
        earlier = stamp.read_text() if stamp.exists() else None
        if earlier and not any(_DECLARES_DEPENDENCIES.search(c.path) for c in self.store.changes(earlier, tree)):
            return False
        stamp.unlink(missing_ok=True)
        set_up()
        stamp.write_text(tree)
        return True


class ReplicaTracker(SharedTracker):
    """For a worker's copy of a workspace, which holds nothing of anyone's that could be lost."""

    def adopt(self, shipment: Shipment) -> None:
        """Fills an empty workspace with the start tree."""
        with self._locked() as state:
            self._rules.write_bytes(shipment.ignore_rules)
            self.git("read-tree", "--reset", "-u", shipment.start)
            state.start = state.tree = shipment.start
        self.take_first_products(shipment.first_products)

    def ignore_what_ignores_itself(self, shipment: Shipment) -> None:
        """Such as a virtual environment that the set-up made. The daemon's rules keep the last word."""
        ignore.freeze(self.git, self.workspace, self._rules)
        self._rules.write_bytes(self.ignore_rules + b"\n" + shipment.ignore_rules)

    def leave_out_new_files(self) -> None:
        """They stay on this machine, unless someone then writes to them."""
        with self._locked() as state:
            added = (path for path, known in self._dirty(state).items() if not known)
            state.by_products |= {path: _stamp(self.workspace / path) for path in added}

    def begin(self) -> str:
        """Under the daemon's rules: fresh ones could leave out a file of the owner's, as if it had been deleted."""
        tree = self.snapshot()
        with self._locked() as state:
            state.start = tree
        return tree

    def check_out(self, tree: str) -> None:
        if self.snapshot() != tree:
            with self._locked() as state:
                (self.folder / "updating").touch()
                self.git("read-tree", "--reset", "-u", tree)
                state.tree = tree
