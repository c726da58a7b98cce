"""Runs git so that no setting of the user, the machine or an agent has a say."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from goald.errors import GoaldError
from goald.files import read_untrusted
from goald.text import one_line

_ENV = {
    "PATH": os.environ.get("PATH", os.defpath),
    "LC_ALL": "C.UTF-8",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "MALLOC_TOP_PAD_": str(4 << 20),  # Else glibc returns zlib's buffers to the kernel after every file.
}
_PROGRAM = shutil.which("git") or "git"
# Given as arguments, since they must also beat the settings of a user's repository.
_NO_PROGRAMS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
_POINTER_BYTES_MAX = 8192


@dataclass(frozen=True)
class Git:
    git_dir: Path
    work_tree: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)

    def start(self, *arguments: str, stdin: IO[bytes] | int | None = subprocess.PIPE) -> subprocess.Popen[bytes]:
        places = [f"--git-dir={self.git_dir}", *([f"--work-tree={self.work_tree}"] if self.work_tree else [])]
        return subprocess.Popen(
            [_PROGRAM, *_NO_PROGRAMS, *places, *arguments],
            cwd=self.work_tree or "/",
            env={**_ENV, **self.env},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def __call__(self, *arguments: str, stdin: bytes = b"", check: bool = True) -> bytes:
        return finish(self.start(*arguments), stdin=stdin, check=check)


def finish(process: subprocess.Popen[bytes], *, stdin: bytes = b"", check: bool = True) -> bytes:
    output, errors = process.communicate(stdin)
    if check and process.returncode != 0:
        message = f"git failed: {one_line(errors.decode(errors='replace'), 400)}"
        raise GoaldError("git-failed", message, "Check the disk's free space and the files' permissions.")
    return output


def alternates(*folders: Path) -> dict[str, str]:
    """The variable that lends these object folders to git. Quoted, since a path may hold a colon."""
    quoted = ('"' + re.sub(r'(["\\])', r"\\\1", str(folder)) + '"' for folder in folders)
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(quoted)}


def split_paths(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def join_paths(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def git_dir_of(work_tree: Path) -> Path:
    dot_git = work_tree / ".git"
    return _follow(dot_git, "gitdir:") or dot_git


def common_dir_of(git_dir: Path) -> Path:
    return _follow(git_dir / "commondir", "") or git_dir


def _follow(pointer: Path, prefix: str) -> Path | None:
    try:
        target = os.fsdecode(read_untrusted(pointer, _POINTER_BYTES_MAX)).removeprefix(prefix).strip()
        return Path(os.path.realpath(pointer.parent / target))
    except OSError, ValueError:
        return None
