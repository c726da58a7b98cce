"""Finds the ignored files that an agent wrote on a worker, which its checks and later rounds may need."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from goald.proof.layout import DEPENDENCY_FOLDERS, holds_dependencies, is_cache
from goald.proof.site import is_within, listing
from goald.remote.trackers import SharedTracker
from goald_adapters.agents.places import WORKSPACE_SETTINGS

FILES_MAX = 20_000
BYTES_MAX = 200 << 20


def collect(
    tracker: SharedTracker, earlier: str, since_ns: int, apart: tuple[str, ...], *, with_packages: bool
) -> tuple[str, list[str]]:
    """The tree `earlier` with what has been written or removed since, and a notice if that was too much to travel."""
    left_out = (*WORKSPACE_SETTINGS, *(path.rstrip("/") for path in apart))
    groups: dict[str, dict[str, int]] = {}  # Sizes. A folder travels whole or not at all.
    for top in (path.rstrip("/") for path in tracker.outside()):
        for path, status in _files(tracker.workspace, top, with_packages):
            if status.st_ctime_ns >= since_ns and not is_within(path, left_out):
                groups.setdefault(top, {})[path] = status.st_size
    paths = [path for path in tracker.store.paths(earlier) if not os.path.lexists(tracker.workspace / path)]
    too_large, files_left, bytes_left = [], FILES_MAX, BYTES_MAX
    for top, sizes in sorted(groups.items(), key=lambda group: sum(group[1].values())):
        if len(sizes) > files_left or sum(sizes.values()) > bytes_left:
            too_large.append(top)
        else:
            paths += sizes
            files_left, bytes_left = files_left - len(sizes), bytes_left - sum(sizes.values())
    notice = (
        f"The ignored files in {listing(too_large)} stayed on the worker, since a round sends back at most "
        f"{FILES_MAX:,} of them, or {BYTES_MAX >> 20} MiB. If the checks need them, they or --setup must make them."
    )
    return tracker.tree_of(paths, on_top_of=earlier), [notice] if too_large else []


def _files(workspace: Path, top: str, with_packages: bool) -> Iterator[tuple[str, os.stat_result]]:
    pending = [top]
    for path in pending:
        file = workspace / path
        try:
            status = file.lstat()
            if not stat.S_ISDIR(status.st_mode):
                yield path, status
            elif _may_travel(file, with_packages):
                pending += (f"{path}/{name}" for name in os.listdir(file))
        except OSError:  # The agent may still be at work.
            continue


def _may_travel(folder: Path, with_packages: bool) -> bool:
    if holds_dependencies(folder):  # A Python environment works only at the path where it was made.
        return with_packages and folder.name == "node_modules"
    return folder.name not in {".git", *DEPENDENCY_FOLDERS} and not is_cache(folder)
