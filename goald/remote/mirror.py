"""The daemon's own workspace while the work is elsewhere: it sends the tree out, and takes the changes back in."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from goald.errors import GoaldError
from goald.execution import clones
from goald.proof.git import common_dir_of, git_dir_of
from goald.proof.layout import folders_above
from goald.proof.store import LINK_MODE, Change, Entry, Store
from goald.proof.tracker import Tracker
from goald.remote.messages import Shipment, Work
from goald.remote.trackers import SharedTracker
from goald.remote.transit import find_remote, without_credentials


class Mirror:
    def __init__(self, tracker: Tracker, project: Path, env: Mapping[str, str]) -> None:
        self.tracker = SharedTracker.of(tracker)
        theirs = (common_dir_of(git_dir_of(folder)) / "objects" for folder in (project, tracker.workspace))
        alternates = ":".join('"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"' for path in theirs)
        self._with_history = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": alternates}
        # git runs in the owner's repository, for its credentials, but writes only to goald's store.
        objects = {"GIT_OBJECT_DIRECTORY": str(tracker.store.git().git_dir / "objects"), **self._with_history}
        self.remote = replace(find_remote(project, env), variables=objects)

    def send(self, stream: str, job: str, purpose: str, carried: tuple[str, ...], start: str = "") -> Shipment:
        """One workspace has one job at a time for each `purpose`, which therefore needs only one ref."""
        tracker, remote = self.tracker, self.remote
        work = Work(tracker.snapshot(), tracker.carried(carried))
        start = start or tracker.start
        head = clones.head(tracker.workspace, remote.env)
        commit = remote.commit(start, head)
        commit = commit if work == Work(start) else remote.commit_work(work, commit)
        # A stream's name may have what a ref's may not, such as two dots.
        folder = f"refs/goald/{stream.replace('.', '-')}"
        ref = f"{folder}/{purpose}-{sha256(bytes(tracker.workspace)).hexdigest()[:8]}"
        remote.push(commit, ref)
        return Shipment(
            url=without_credentials(remote.url),
            ref=ref,
            return_ref=f"{folder}/from-{job}",
            commit=commit,
            head=head,
            start=start,
            work=work,
            carried_paths=carried,
            ignore_rules=tracker.ignore_rules,
            first_products=tracker.give_first_products(),
            contract_file=tracker.contract_file,
        )

    def fetch(self, shipment: Shipment, work: Work) -> None:
        store = self.tracker.store
        self.remote.fetch(shipment.return_ref, shipment.commit)
        # What the owner's repository already had was not fetched, and the store must stand alone.
        wanted = f"{work.tree}\n{work.carried}\n^{shipment.work.tree}\n".encode()
        packing = ("pack-objects", "-q", "--revs", "--window=0", "--stdout")
        store.git()("unpack-objects", "-q", stdin=store.git(None, **self._with_history)(*packing, stdin=wanted))
        store.keep(work.tree, work.tree)


def bring_in(tracker: SharedTracker, since: str, tree: str) -> list[str]:
    """Applies what a worker changed between two trees. Returns the paths where the owner's version had to stay.

    It is safe to repeat, and overwrites or removes only what is still as it was in `since`.
    """
    if tree == since:
        return []
    changes = tracker.store.changes(since, tree)
    store, workspace = tracker.store, tracker.workspace
    owners = {change.path: change.after for change in store.changes(since, tracker.snapshot())}
    wanted: dict[str, Entry | None] = {}
    clashes = []
    for change in changes:
        if change.path not in owners:
            wanted[change.path] = change.after
        elif owners[change.path] != change.after:
            if merged := _merged(store, change, owners[change.path]):
                wanted[change.path] = merged
            else:
                clashes.append(change.path)
    for path in (path for path, entry in wanted.items() if entry is None):
        tracker.remove(path)
    added = (change.path for change in changes if not change.before and change.path not in owners)
    blocked = {path for path in added if _is_in_the_way(workspace, path)}
    tracker.write({path: entry for path, entry in wanted.items() if entry and path not in blocked})
    return sorted((*clashes, *blocked))


def _is_in_the_way(workspace: Path, path: str) -> bool:
    """Something of the owner's that snapshots leave out, or a file or link where a folder is needed."""
    above = (workspace / folder for folder in folders_above(path))
    return os.path.lexists(workspace / path) or any(
        folder.is_symlink() or (folder.exists() and not folder.is_dir()) for folder in above
    )


def _merged(store: Store, change: Change, owners: Entry | None) -> Entry | None:
    """Both changes, if they are to different lines of a text file."""
    if not (owners and change.before and change.after):
        return None
    sides: Sequence[Entry] = (owners, change.before, change.after)
    if any(side.mode == LINK_MODE for side in sides):
        return None
    contents = store.objects(side.blob for side in sides)
    with tempfile.TemporaryDirectory(dir=store.git_dir) as folder:
        for blob, content in contents.items():
            Path(folder, blob).write_bytes(content)
        try:
            text = store.git()("merge-file", "--stdout", *(f"{folder}/{side.blob}" for side in sides))
        except GoaldError:
            return None
    mode = change.after.mode if owners.mode == change.before.mode else owners.mode
    return Entry(mode, store.git()("hash-object", "-w", "--stdin", stdin=text).decode().strip())
