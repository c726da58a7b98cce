"""No branch has the files that git ignores, so those that an agent wrote are saved from the clean-up."""

import contextlib
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from goald.proof.layout import holds_dependencies, is_cache


def files_in(workspace: Path, paths: Iterable[str]) -> Iterator[tuple[str, float]]:
    """Each plain file at or below these paths, with when it was written. Caches and dependencies are no work."""
    pending = [workspace / path for path in paths]
    for path in pending:
        if path.is_symlink():
            continue
        with contextlib.suppress(FileNotFoundError):  # A resident agent may still be at work.
            if path.is_file():
                yield str(path.relative_to(workspace)), path.stat().st_ctime
            elif path.is_dir() and not is_cache(path) and not holds_dependencies(path):
                pending += path.iterdir()


def save(workspace: Path, files: Iterable[str], folder: Path) -> None:
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            shutil.copy(workspace / file, folder / file, follow_symlinks=False)
