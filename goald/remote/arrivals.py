"""Brings what a worker did into the daemon's workspace. Each step can be repeated, and loses nothing."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from goald.errors import GoaldError
from goald.execution import clones
from goald.proof.git import Git
from goald.proof.layout import DEPENDENCY_FOLDERS, folders_above
from goald.proof.store import EMPTY_TREE, LINK_MODE, Change, Entry, Store
from goald.remote import parcels
from goald.remote.mirror import Mirror
from goald.remote.trackers import SharedTracker
from goald.remote.transit import refs_of

LeftOut = dict[str, Entry | None]  # The worker's version of each path where the owner's had to stay.


def bring_in(tracker: SharedTracker, since: str, tree: str) -> LeftOut:
    """Applies what a worker changed between two trees, to what is still as it was in `since` or merges with it."""
    if tree == since:
        return {}
    store = tracker.store
    owners = {change.path: change.after for change in store.changes(since, tracker.snapshot())}
    wanted, left_out = [], LeftOut()
    for change in store.changes(since, tree):
        if change.path not in owners:
            wanted.append(change)
        elif owners[change.path] != change.after:
            if merged := _merged(store, change, owners[change.path]):
                wanted.append(Change(change.path, change.before, merged))
            else:
                left_out[change.path] = change.after
    return left_out | _apply(tracker, wanted)


def bring_in_ignored(tracker: SharedTracker, since: str, tree: str) -> LeftOut:
    """The same for the ignored files that agents wrote. Packages for a worker stay out: they may not suit here."""
    changes = [
        change for change in tracker.store.changes(since, tree) if DEPENDENCY_FOLDERS.isdisjoint(change.path.split("/"))
    ]
    present = tracker.tree_of(change.path for change in changes)
    owners = {change.path: change.after for change in tracker.store.changes(EMPTY_TREE, present)}
    wanted, left_out = [], LeftOut()
    for change in changes:
        if (now := owners.get(change.path)) == change.after:
            continue
        if now in (None, change.before):
            wanted.append(Change(change.path, now, change.after))
        elif change.after:
            left_out[change.path] = change.after
    return left_out | _apply(tracker, wanted)


def bring_in_commits(mirror: Mirror, fetched: Path, since: str | None, commit: str) -> str | None:
    """Adds the agent's commits to the workspace's branch, as if it had made them here.

    If that would drop a commit or a staged change, they go to a ref in the project instead, which is returned.
    """
    workspace, env, source = mirror.tracker.workspace, mirror.remote.env, mirror.git(fetched)

    def copy_to(repository: Path) -> clones.Git:
        git = clones.Git(repository, env)
        pack = parcels.pack(source, [commit], filter(None, [git.commit_of("HEAD")]))
        parcels.unpack(Git(Path(git("rev-parse", "--absolute-git-dir"))), pack)
        return git

    now = clones.head(workspace, env)
    if now == commit:
        return None
    if now == since and not (since and source("rev-list", "--max-count=1", since, f"^{commit}")):
        git = copy_to(workspace)
        with contextlib.suppress(GoaldError):
            git("read-tree", "-i", "-m", since or EMPTY_TREE, commit)
            git("update-ref", "-m", "goald: a remote agent's commits", "HEAD", commit, since or "")
            return None
    ref = f"{refs_of(mirror.stream, 'commits')}/{fetched.parent.name}"
    copy_to(mirror.project)("update-ref", "--no-deref", ref, commit)
    return ref


def _apply(tracker: SharedTracker, changes: Sequence[Change]) -> LeftOut:
    tracker.apply(change for change in changes if change.after is None)
    added = (change for change in changes if change.before is None)
    blocked = {change.path: change.after for change in added if _is_in_the_way(tracker.workspace, change.path)}
    tracker.apply(change for change in changes if change.after and change.path not in blocked)
    return blocked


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
