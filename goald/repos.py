"""Finds the git repository around a folder without running git, which would slow down every call."""

import os


class Repository:
    def __init__(self, work_tree: str, common_git_dir: str) -> None:
        self.work_tree = work_tree
        self.common_git_dir = common_git_dir

    @property
    def project(self) -> str:
        """The same for the main work tree and all that are linked to it."""
        return self.common_git_dir.removesuffix("/.git")


def find_repository(folder: str | None) -> Repository | None:
    folder = os.path.realpath(folder) if folder else "/"
    while folder != "/":
        git_dir = os.path.join(folder, ".git")
        if pointer := _read_pointer(git_dir):
            git_dir = os.path.join(folder, pointer.removeprefix("gitdir: "))
        if os.path.exists(os.path.join(git_dir, "HEAD")):
            common = os.path.join(git_dir, _read_pointer(os.path.join(git_dir, "commondir")))
            return Repository(folder, os.path.realpath(common))
        folder = os.path.dirname(folder)
    return None


def _read_pointer(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        return os.fsdecode(file.read(4096)).rstrip("\r\n")
