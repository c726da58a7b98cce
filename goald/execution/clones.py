"""Isolated workspaces. Each is a shared clone, so the owner's git folder can stay read-only to the agent.

Once an agent has been in a clone, git runs only in the owner's repository, with hooks off.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from goald.errors import GoaldError, Invalid
from goald.files import remove_folder

_QUIET = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "gc.auto=0", "-c", "maintenance.auto=0")
_FALLBACK_IDENTITY = {"user.name": "goald", "user.email": "goald@localhost"}
# Set inside a git hook or alias, where they would point every command at the caller's repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
_PLAIN = ("sparseCheckout=false", "splitIndex=false", "fileMode=true", "safecrlf=false")
PLAIN_INDEX = tuple(argument for setting in _PLAIN for argument in ("-c", f"core.{setting}"))
_SETTINGS_KEPT = r"^(user\.(name|email)|remote\.origin\.url|filter\..*|core\.(autocrlf|eol|sparsecheckout(cone)?))$"
_FILES_KEPT = ("info/exclude", "info/attributes", "info/sparse-checkout", "git-crypt")
SUBMODULE_MODE = "160000"


class Git:
    """Runs git in one folder, with the owner's own configuration, so that their filters and identity apply."""

    def __init__(self, folder: Path, env: Mapping[str, str], **variables: str) -> None:
        self._folder = folder
        self._env = {name: value for name, value in env.items() if name not in _REPOSITORY_VARIABLES}
        self._env |= {"GIT_TERMINAL_PROMPT": "0", **variables}

    def __call__(self, *arguments: str, stdin: bytes = b"", may_exit: int = 0) -> str:
        command = ["git", *_QUIET, *arguments]
        done = subprocess.run(command, cwd=self._folder, env=self._env, input=stdin, capture_output=True, check=False)
        if done.returncode not in (0, may_exit):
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

    def is_ancestor(self, earlier: str, later: str) -> bool:
        return self.optional("merge-base", "--is-ancestor", earlier, later) is not None

    def commit(self, tree: str, parents: Iterable[str], message: str) -> str:
        identity = [argument for key, value in self.identity().items() for argument in ("-c", f"{key}={value}")]
        options = [argument for parent in parents for argument in ("-p", parent)]
        return self(*identity, "commit-tree", "--no-gpg-sign", *options, tree, stdin=message.encode())


def head(work_tree: Path, env: Mapping[str, str]) -> str | None:
    return Git(work_tree, env).commit_of("HEAD")


def require_head(work_tree: Path, env: Mapping[str, str]) -> str:
    if commit := head(work_tree, env):
        return commit
    raise Invalid("no-commit", f"{work_tree} has no commit for a workspace to start from.", "Commit something first.")


def create(project: Path, clone: Path, bases: Sequence[str], branch: str, env: Mapping[str, str]) -> str:
    """Makes the clone afresh, on a branch at the merge of `bases`. Returns that commit."""
    clone.parent.mkdir(mode=0o700, exist_ok=True)
    git = _clone(project, clone, env, "-B", branch, bases[0])
    for base in bases[1:]:
        try:
            git("merge", "--quiet", "--no-edit", "--no-gpg-sign", "--ff", base)
        except GoaldError as error:
            message = f"The results of the goals that it depends on do not merge. {error.message}"
            raise Invalid("bases-conflict", message, "Make one of them depend on the other.") from None
    start = git("rev-parse", "HEAD")
    if len(bases) > 1:
        fetch_head(Git(project, env), clone)
    add_submodules(project, clone, start, env)
    return start


def _clone(project: Path, clone: Path, env: Mapping[str, str], *checkout: str) -> Git:
    """Its files come out as the owner's do: through the same filters, and as sparsely."""
    remove_folder(clone)
    owners, git = Git(project, env), Git(clone, env)
    listed = owners.optional("config", "-z", "--get-regexp", _SETTINGS_KEPT) or ""
    kept = _FALLBACK_IDENTITY | dict(_setting(entry) for entry in listed.split("\0")[:-1])
    origin = kept.pop("remote.origin.url", None)
    settings = (f"--config={key}={value}" for key, value in kept.items())
    owners("clone", "--quiet", "--shared", "--no-checkout", "--origin=origin", *settings, "--", ".", str(clone))
    asked = (argument for name in ("objects/pack", *_FILES_KEPT) for argument in ("--git-path", name))
    packs, *places = owners("rev-parse", *asked).split("\n")
    for name, place in zip(_FILES_KEPT, places, strict=True):
        if (source := project / place).exists():
            (clone / ".git" / name).parent.mkdir(exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copyfile)(source, clone / ".git" / name)
    git("checkout", "--quiet", "--no-recurse-submodules", *checkout, "--")
    # From a partial clone, checkout leaves out what was never fetched, and succeeds.
    if any((project / packs).glob("*.promisor")) and (lacking := git("ls-files", "--deleted")):
        message = f"This partial clone has not fetched {lacking.splitlines()[0]}, which a workspace needs."
        raise Invalid("partial-clone", message, "Check out the commit that the work starts from, and try again.")
    if origin:
        git("config", "remote.origin.url", origin)
    return git


def _setting(entry: str) -> tuple[str, str]:
    key, has_value, value = entry.partition("\n")
    return key, value if has_value else "true"


def add_submodules(project: Path, clone: Path, commit: str, env: Mapping[str, str]) -> None:
    """Clones afresh those that the owner has checked out, from that checkout: no network is needed."""
    for path, wanted in submodules(project, commit, env).items():
        if (project / path / ".git").exists() and Git(project / path, env).commit_of(wanted):
            _clone(project / path, clone / path, env, "--detach", wanted)
            Git(clone, env, GIT_LITERAL_PATHSPECS="1").optional("submodule", "--quiet", "init", "--", path)
            add_submodules(project / path, clone / path, wanted, env)


def submodules(project: Path, commit: str, env: Mapping[str, str]) -> dict[str, str]:
    """Each one's commit, by its path."""
    listed = Git(project, env)("ls-tree", "-r", "-d", "-z", commit) if (project / ".gitmodules").exists() else ""
    return {path: at for at, path in re.findall(rf"(?:^|\0){SUBMODULE_MODE} commit (\w+)\t([^\0]+)", listed)}


def fetch_head(owners: Git, clone: Path) -> str | None:
    listed = owners.optional("ls-remote", "--", str(clone), "HEAD")
    fetched = listed and owners.optional(*FETCH, "--", str(clone), "HEAD") is not None
    return listed.split()[0] if listed and fetched else None
