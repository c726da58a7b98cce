"""Isolated workspaces. Each is a shared clone, so the owner's git folder can stay read-only to the agent.

Once an agent has been in a clone, git runs only in the owner's repository, with hooks off.
"""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from goald.errors import GoaldError, Invalid
from goald.files import read_untrusted, remove_folder

_QUIET = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "gc.auto=0", "-c", "maintenance.auto=0")
_FALLBACK_IDENTITY = {"user.name": "goald", "user.email": "goald@localhost"}
# Set inside a git hook or alias, where they would point every command at the caller's repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
_PLAIN = ("sparseCheckout=false", "splitIndex=false", "fileMode=true", "safecrlf=false")
PLAIN_INDEX = tuple(argument for setting in _PLAIN for argument in ("-c", f"core.{setting}"))
_SETTINGS_KEPT = r"^(user\.(name|email)|remote\.origin\.url|filter\..*|core\.(autocrlf|eol|sparsecheckout(cone)?))$"
_FILES_KEPT = ("info/exclude", "info/attributes", "info/sparse-checkout", "git-crypt")
_SUBMODULE_MODE = "160000"
_STASH_LOG_BYTES_MAX = 16 << 20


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
        _fetch_head(Git(project, env), clone)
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
    for path, wanted in _submodules(project, commit, env).items():
        if (project / path / ".git").exists() and Git(project / path, env).commit_of(wanted):
            _clone(project / path, clone / path, env, "--detach", wanted)
            Git(clone, env, GIT_LITERAL_PATHSPECS="1").optional("submodule", "--quiet", "init", "--", path)
            add_submodules(project / path, clone / path, wanted, env)


def _submodules(project: Path, commit: str, env: Mapping[str, str]) -> dict[str, str]:
    """Each one's commit, by its path."""
    listed = Git(project, env)("ls-tree", "-r", "-d", "-z", commit) if (project / ".gitmodules").exists() else ""
    return {path: at for at, path in re.findall(rf"(?:^|\0){_SUBMODULE_MODE} commit (\w+)\t([^\0]+)", listed)}


def _fetch_head(owners: Git, clone: Path) -> str | None:
    listed = owners.optional("ls-remote", "--", str(clone), "HEAD")
    fetched = listed and owners.optional(*_FETCH, "--", str(clone), "HEAD") is not None
    return listed.split()[0] if listed and fetched else None


def _git_in_clone(project: Path, clone: Path, env: Mapping[str, str], **variables: str) -> Git:
    """The clone's files under the owner's git folder."""
    git_dir = Git(project, env)("rev-parse", "--absolute-git-dir")
    return Git(clone, env, GIT_DIR=git_dir, GIT_WORK_TREE=str(clone), **variables)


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
    merged: str | None = None,
) -> str:
    """A commit in the owner's repository: `base` with these paths as the clone has them, after the agent's commits.

    `all_tracked` adds every file of `base` that has been rewritten, also by the set-up or a check. `merged` is a commit
    whose changes the clone has been given.
    """
    owners, changed = Git(project, env), set(paths)
    if merged:
        changed.update(owners("diff-tree", "-r", "-z", "--name-only", base, merged).split("\0")[:-1])
    with tempfile.TemporaryDirectory(prefix="goald-index-") as scratch:
        staging = _git_in_clone(project, clone, env, GIT_INDEX_FILE=f"{scratch}/index")
        staging(*PLAIN_INDEX, "read-tree", base)
        if all_tracked:
            modified = staging(*PLAIN_INDEX, "ls-files", "--modified", "-z").split("\0")[:-1]
            changed.update(path for path in modified if _is_there(clone, path))  # A sparse clone lacks many.
        for path, commit in _submodules(project, base, env).items():
            if within := {name for name in changed if f"{name}/".startswith(f"{path}/")}:
                changed -= within
                inside = [name.removeprefix(f"{path}/") for name in within - {path}]
                entry = _submodule_entry(project / path, clone / path, commit, inside, message, env)
                staging(*PLAIN_INDEX, "update-index", "-z", "--index-info", stdin=os.fsencode(f"{entry}\t{path}\0"))
        there = {path for path in changed if _is_there(clone, path)}
        for options, group in (("--force-remove",), changed - there), (("--add", "--remove", "--replace"), there):
            if group:
                staging(*PLAIN_INDEX, "update-index", *options, "-z", "--stdin", stdin=_listed(group))
        tree = staging(*PLAIN_INDEX, "write-tree", "--missing-ok")  # A partial clone need not fetch for it.
    agents = _fetch_head(owners, clone) if with_history else None
    parents = [agents if agents and owners.is_ancestor(base, agents) else base]
    if merged:
        parents = [merged] if owners.is_ancestor(parents[0], merged) else [merged, *parents]
    if len(parents) == 1 and owners("rev-parse", f"{parents[0]}^{{tree}}") == tree:
        return parents[0]
    return owners.commit(tree, parents, message)


def _is_there(clone: Path, path: str) -> bool:
    """To git, which looks beyond no symbolic link."""
    folder = (clone / path).parent
    return os.path.lexists(clone / path) and folder.resolve() == clone.resolve() / folder.relative_to(clone)


def _listed(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in sorted(paths)))


def ignored_now(project: Path, clone: Path, base: str, paths: Collection[str], env: Mapping[str, str]) -> set[str]:
    """Those of these new files that the clone's rules ignore as they stand, and that the agent has not committed."""
    if not paths:
        return set()
    asked = _listed(f"./{path}" for path in paths)  # Or a colon at the start of a name would have a meaning.
    listed = _git_in_clone(project, clone, env)("check-ignore", "--no-index", "-z", "--stdin", stdin=asked, may_exit=1)
    ignored = {path.removeprefix("./") for path in listed.split("\0")[:-1]}
    if ignored and (agents := _fetch_head(owners := Git(project, env), clone)):
        ignored -= set(owners("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", base, agents).split("\0"))
    return ignored


def _submodule_entry(
    project: Path, clone: Path, base: str, paths: Collection[str], message: str, env: Mapping[str, str]
) -> str:
    """Its mode and commit, for the index. Work in a submodule is committed in the owner's copy of that."""
    if not clone.is_dir() or clone.resolve() != clone:
        return f"0 {base}"
    if not (project / ".git").exists():
        message = f"The work changed the submodule {project}, which is not checked out."
        raise GoaldError("no-submodule", message, "Run git submodule update --init.")
    commit = commit_work(project, clone, base, paths, message, env)
    Git(project, env)("update-ref", "--no-deref", f"refs/goald/work/{commit[:12]}", commit)
    return f"{_SUBMODULE_MODE} {commit}"


def apply_commits(project: Path, clone: Path, since: str, tip: str, env: Mapping[str, str]) -> bool:
    """Makes the changes from `since` to `tip` in the clone's files: all of them, or none if they conflict."""
    if _submodules(project, since, env) != _submodules(project, tip, env):  # No patch moves a submodule.
        return False
    git = _git_in_clone(project, clone, env)
    patch = os.fsencode(git("diff-tree", "-p", "--binary", since, tip))
    for options in ((), ("--reverse", "--check")) if patch else ():  # The second finds that they are there already.
        with contextlib.suppress(GoaldError):
            git("apply", "--whitespace=nowarn", *options, stdin=patch + b"\n")
            return True
    return not patch


def keep_side_work(project: Path, clone: Path, kept: str, prefix: str, env: Mapping[str, str]) -> list[str]:
    """Gives a ref to each branch, tag and stash of the clone that neither `kept` nor the owner has. Returns those."""
    owners = Git(project, env)
    listed = owners.optional("ls-remote", "--", str(clone)) or ""
    # An annotated tag's commit comes after the tag. A branch comes after HEAD, and has the better name.
    tips = {name: tip for tip, name in re.findall(r"(?m)^(\w+)\t(?:refs/(?:heads|tags)/|(?=HEAD))([^^\n]+)", listed)}
    names = {tip: name.replace("/", "-") for name, tip in tips.items()} | dict.fromkeys(_stashes(clone), "stash")
    if not names:
        return []
    wanted = "".join(f"{tip}\n" for tip in names).encode()
    # Only version 2 serves a commit that no ref names, such as an older stash.
    owners("-c", "protocol.version=2", *_FETCH, "--stdin", "--", str(clone), stdin=wanted)
    new = set(owners("rev-list", "--stdin", "--not", kept, "--all", stdin=wanted).split())
    refs = {f"{prefix}/{name}-{tip[:7]}": tip for tip, name in names.items() if tip in new}
    updates = "".join(f"update {ref} {tip}\n" for ref, tip in refs.items())
    owners("update-ref", "--no-deref", "--stdin", stdin=os.fsencode(updates))
    return owners("for-each-ref", "--format=%(refname)", f"{prefix}/").splitlines()


def _stashes(clone: Path) -> list[str]:
    """All but the newest are only in the ref's log."""
    try:
        log = read_untrusted(clone / ".git/logs/refs/stash", _STASH_LOG_BYTES_MAX)
    except (OSError, ValueError):
        return []
    return re.findall(r"(?m)^[0-9a-f]+ ([0-9a-f]+) ", log.decode(errors="replace"))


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
