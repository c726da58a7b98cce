"""Reports and proof that a wave file puts where git ignores them. They go from workspace to workspace as blobs."""

import contextlib
import hashlib
import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from goald.daemon.effects import ignored_work
from goald.domain.waves.plan import covers
from goald.files import read_untrusted, remove_folder, replace_file
from goald.journal.blobs import Blobs
from goald.proof.layout import CACHE_FOLDERS, DEPENDENCY_FOLDERS
from goald.proof.site import is_within

FILES_MAX = 1000
FILE_BYTES_MAX = 64 << 20


def collect(
    workspace: Path, outside: Sequence[str], named: Iterable[str], placed: Mapping[str, str], blobs: Blobs
) -> dict[str, str]:
    """The named paths that are outside snapshots and differ from what was placed. An empty name is a deletion."""
    names = [path.rstrip("/") for path in named]
    found = {path: "" for path in placed if is_within(path, names) and not os.path.lexists(workspace / path)}
    for path in ignored_files(workspace, outside, names):
        with contextlib.suppress(OSError, ValueError):
            content = read_untrusted(workspace / path, FILE_BYTES_MAX)
            if hashlib.sha256(content).hexdigest() != placed.get(path):
                found[path] = blobs.put(content, durable=True)
    return found


def save_the_rest(
    workspace: Path, outside: Sequence[str], owned: Container[str], carried: Container[str], since: float, folder: Path
) -> list[str]:
    """Saves the ignored files that an agent wrote in its own folders, and names them.

    They do not go along, or a check could pass on code that the branch lacks.
    """
    paths = [path for path in outside if covers(owned, path.rstrip("/"))]
    found = ignored_work.files_in(workspace, paths)
    files = sorted(file for file, at in found if file not in carried and (at >= since or (folder / file).is_file()))
    fresh = folder.with_name(f".{folder.name}")
    remove_folder(fresh)
    ignored_work.save(workspace, files, fresh)
    remove_folder(folder)
    if files:
        fresh.rename(folder)
    return files


def ignored_files(workspace: Path, outside: Sequence[str], named: Iterable[str]) -> list[str]:
    ignored = [path.rstrip("/") for path in outside]
    names = [name for path in named if is_within(name := path.rstrip("/"), ignored)]
    return list(islice(_files(workspace, names), FILES_MAX))


def _files(workspace: Path, pending: list[str]) -> Iterator[str]:
    for path in pending:
        file = workspace / path
        if not path.isprintable() or os.path.realpath(file) != str(file):
            continue  # A link could lead to anything that the daemon can read.
        if not file.is_dir():
            yield path
        elif file.name not in CACHE_FOLDERS | DEPENDENCY_FOLDERS | {".git"}:
            with contextlib.suppress(OSError):
                pending += (f"{path}/{name}" for name in sorted(os.listdir(file)))


def place(folder: Path, carried: Mapping[str, str], blobs: Blobs) -> None:
    root = Path(os.path.realpath(folder))
    for path, blob in carried.items():
        file = root / path
        if os.path.realpath(file.parent) != str(file.parent):
            continue
        if blob:
            file.parent.mkdir(parents=True, exist_ok=True)
            replace_file(file, blobs.get(blob), mode=0o644)
        else:
            file.unlink(missing_ok=True)
