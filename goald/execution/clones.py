"""Isolated workspaces. Each is a shared clone, so the owner's git folder can stay read-only to the agent.

Once an agent has been in a clone, git runs only in the owner's repository, with hooks off.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from goald.errors import GoaldError, Invalid
from goald.files import remove_folder

_QUIET = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "gc.auto=0", "-c", "maintenance.auto=0")
_FALLBACK_IDENTITY = {"user.name": "goald", "user.email": "goald@localhost"}
# Set inside a git hook or alias, where they would point every command at the caller's repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


class Git:
    """Runs git in one folder, with the owner's own configuration, so that their filters and identity apply."""

    def __init__(self, folder: Path, env: Mapping[str, str], **variables: str) -> None:
        self._folder = folder
        self._env = {name: value for name, value in env.items() if name not in _REPOSITORY_VARIABLES}
        self._env |= {"GIT_TERMINAL_PROMPT": "0", **variables}

    def __call__(self, *arguments: str, stdin: bytes = b"") -> str:
        command = ["git", *_QUIET, *arguments]
        done = subprocess.run(command, cwd=self._folder, env=self._env, input=stdin, capture_output=True, check=False)
        if done.returncode:
            said = (done.stderr.strip() or done.stdout.strip()).decode(errors="replace")[-600:]
            raise GoaldError("git-failed", f"git failed in {self._folder}: {said}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def optional(self, *arguments: str) -> str | None:
        try:
            return self(*arguments)
        except GoaldError:
            return None

    def commit_of(self, name: str) -> str | None:
        return self.optional("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")

    def identity(self) -> dict[str, str]:
        return {key: self.optional("config", key) or fallback for key, fallback in _FALLBACK_IDENTITY.items()}


def head(work_tree: Path, env: Mapping[str, str]) -> str | None:
    return Git(work_tree, env).commit_of("HEAD")


def require_head(work_tree: Path, env: Mapping[str, str]) -> str:
    if commit := head(work_tree, env):
        return commit
    raise Invalid("no-commit", f"{work_tree} has no commit for a workspace to start from.", "Commit something first.")


def create(project: Path, clone: Path, bases: Sequence[str], branch: str, env: Mapping[str, str]) -> str:
    """Makes the clone afresh, on a branch at the merge of `bases`. Returns that commit."""
    remove_folder(clone)
    clone.parent.mkdir(mode=0o700, exist_ok=True)
    owners, git = Git(project, env), Git(clone, env)
    owners("clone", "--quiet", "--shared", "--no-checkout", "--origin=origin", "--", str(project), str(clone))
    git("checkout", "--quiet", "-B", branch, bases[0], "--")
    for key, value in owners.identity().items():
        git("config", key, value)
    if origin := owners.optional("config", "remote.origin.url"):
        git("config", "remote.origin.url", origin)
    exclude = project / owners("rev-parse", "--git-path", "info/exclude")
    if exclude.is_file():
        (clone / ".git/info").mkdir(exist_ok=True)
        shutil.copyfile(exclude, clone / ".git/info/exclude")
    for base in bases[1:]:
        try:
            git("merge", "--quiet", "--no-edit", "--no-gpg-sign", "--ff", base)
        except GoaldError as error:
            message = f"The results of the goals that it depends on do not merge. {error.message}"
            raise Invalid("bases-conflict", message, "Make one of them depend on the other.") from None
    start = git("rev-parse", "HEAD")
    if len(bases) > 1:
        _fetch_head(owners, clone)
    return start


def _fetch_head(owners: Git, clone: Path) -> str | None:
    listed = owners.optional("ls-remote", "--", str(clone), "HEAD")
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
    fetched = listed and owners.optional("fetch", *options, "--", str(clone), "HEAD") is not None
    return listed.split()[0] if listed and fetched else None


def commit_work(
    project: Path,
    clone: Path,
    base: str,
    paths: Iterable[str],
    message: str,
    env: Mapping[str, str],
    *,
    with_history: bool = True,
    all_tracked: bool = False,
) -> str:
    """A commit in the owner's repository: `base` with these paths as the clone has them, after the agent's commits.

    `all_tracked` adds every file of `base` that has changed, also through the set-up or a check.
    """
    owners = Git(project, env)
    with tempfile.TemporaryDirectory(dir=clone.parent, prefix=".index-") as scratch:
        git_dir = owners("rev-parse", "--absolute-git-dir")
        staging = Git(clone, env, GIT_DIR=git_dir, GIT_WORK_TREE=str(clone), GIT_INDEX_FILE=f"{scratch}/index")
        plain = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
        staging(*plain, "read-tree", base)
        listed = b"".join(os.fsencode(path) + b"\0" for path in paths)
        listed += os.fsencode(staging(*plain, "ls-files", "--modified", "-z")) if all_tracked else b""
        staging(*plain, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=listed)
        tree = staging(*plain, "write-tree")
    parent = _fetch_head(owners, clone) if with_history else None
    if parent is None or owners.optional("merge-base", "--is-ancestor", base, parent) is None:
        parent = base
    if owners("rev-parse", f"{parent}^{{tree}}") == tree:
        return parent
    identity = [argument for key, value in owners.identity().items() for argument in ("-c", f"{key}={value}")]
    return owners(*identity, "commit-tree", "--no-gpg-sign", "-p", parent, tree, stdin=message.encode())


def set_branch(project: Path, wanted: str, commit: str, ours: str | None, env: Mapping[str, str]) -> tuple[str, str]:
    """The branch and its commit. One that is not at `ours`, or is checked out, is the owner's: take the next name."""
    owners = Git(project, env)
    content = owners("show", "--no-patch", "--no-show-signature", "--format=%T %P %s", commit)
    for number in range(1, 1000):
        branch = wanted if number == 1 else f"{wanted}-{number}"
        tip = owners.commit_of(f"refs/heads/{branch}")
        if tip is None:
            owners("branch", "--no-track", "--", branch, commit)
            return branch, commit
        if owners("show", "--no-patch", "--no-show-signature", "--format=%T %P %s", tip) == content:
            return branch, tip
        if tip == ours and owners.optional("branch", "--force", "--no-track", "--", branch, commit) is not None:
            return branch, commit
    raise GoaldError("no-branch-name", f"Every name from {wanted} to {wanted}-999 is taken.")


def require_branch_name(project: Path, branch: str, env: Mapping[str, str]) -> None:
    owners = Git(project, env)
    if branch.startswith("-") or owners.optional("check-ref-format", f"refs/heads/{branch}") is None:
        raise Invalid("bad-branch", f"{branch!r} is not a valid branch name.", "Choose another.")
    if below := owners("for-each-ref", "--count=1", "--format=%(refname:short)", f"refs/heads/{branch}/"):
        raise Invalid("bad-branch", f"The branch {below} leaves no room for {branch}.", f"Rename {below}.")
    prefix = branch
    while prefix := prefix.rpartition("/")[0]:
        if owners.commit_of(f"refs/heads/{prefix}"):
            raise Invalid("bad-branch", f"The branch {prefix} leaves no room for {branch}.", f"Rename {prefix}.")
