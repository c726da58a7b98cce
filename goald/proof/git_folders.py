"""Lets a job commit, and keeps it from making git run its code later, outside the sandbox."""

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from goald.files import read_untrusted, replace_file
from goald.proof.git import common_dir_of, git_dir_of

_SUBMODULES_MAX = 200
_POINTER_BYTES_MAX = 1 << 20
_NOT_A_FILE = "\0"


def git_guards(workspace: Path) -> tuple[tuple[Path, ...], tuple[Path, ...]]:
    """Writable and read-only binds with which an agent can commit, and cannot make git run anything later."""
    git_dir = git_dir_of(workspace)
    common = common_dir_of(git_dir)
    if not (common / "objects").is_dir():
        return (), ()
    for name in ("hooks", "logs"):  # Only what exists can be bound.
        with contextlib.suppress(OSError):
            (common / name).mkdir(exist_ok=True)
    writable = [git_dir] if git_dir == common else [git_dir, *(common / name for name in ("objects", "refs", "logs"))]
    readonly = [*_pointer_files(workspace), common / "refs/goald"]
    for folder in (common, *_submodule_git_dirs(git_dir)):
        readonly += (folder / "hooks", folder / "config")
    if git_dir == common:
        readonly.append(common / "worktrees")
    return tuple(filter(Path.exists, writable)), tuple(filter(Path.exists, readonly))


def _submodule_git_dirs(git_dir: Path) -> list[Path]:
    found = []
    for folder, children, files in os.walk(git_dir / "modules"):
        if "HEAD" in files:
            found.append(Path(folder))
            children[:] = [child for child in children if child == "modules"]
    return found[:_SUBMODULES_MAX]


def _pointer_files(workspace: Path) -> list[Path]:
    git_dir = git_dir_of(workspace)
    files = [git_dir / name for name in ("commondir", "gitdir", "config.worktree")]
    files.append(common_dir_of(git_dir) / "objects/info/alternates")
    return files if (workspace / ".git").is_dir() else [workspace / ".git", *files]


def git_pointers(workspace: Path) -> dict[str, str | None]:
    """The files that tell git where its settings and objects are, with their content."""
    return {str(file): _content(file) for file in (*_pointer_files(workspace), *_submodule_pointers(workspace))}


def _submodule_pointers(workspace: Path) -> list[Path]:
    """A plain `git status` enters each submodule, and obeys the settings that these lead to."""
    files = [git_dir / "commondir" for git_dir in _submodule_git_dirs(git_dir_of(workspace))]
    folders = [workspace.resolve()]
    for folder in itertools.islice(folders, _SUBMODULES_MAX):
        listed = os.fsdecode((_content(folder / ".gitmodules") or "").encode("latin-1"))
        for path in re.findall(r'(?m)^[^\S\n]*path\s*=\s*"?([^"\0\r\n]+)', listed):
            if os.path.isfile(pointer := folder / path / ".git") and pointer.resolve() == pointer:
                files.append(pointer)
                folders.append(pointer.parent)
    return files


def restore_git_pointers(workspace: Path, before: Mapping[str, str | None]) -> list[str]:
    undone = []
    for name, content in before.items():
        file = Path(name)
        if content == _NOT_A_FILE or _content(file) == content or not file.parent.is_dir():
            continue
        if file.name == ".git" and file.parent != workspace and file.parent.resolve() != file.parent:
            continue  # A link has taken the submodule's place. git does not follow it, and nor may this write.
        shown = os.path.relpath(file, workspace)
        if file.is_dir() and not file.is_symlink():  # It may hold commits, so it is set aside and not deleted.
            shutil.move(file, f"{file}.set-aside-{os.urandom(4).hex()}")
        if content is None:
            file.unlink(missing_ok=True)
            undone.append(f"removed {shown}, which redirects git")
        else:
            replace_file(file, content.encode("latin-1"), mode=0o644)
            undone.append(f"put back {shown}, which tells git where its files are")
    return undone


def _content(file: Path) -> str | None:
    try:
        return read_untrusted(file, _POINTER_BYTES_MAX).decode("latin-1")
    except FileNotFoundError, NotADirectoryError:
        return None
    except OSError, ValueError:
        return _NOT_A_FILE
