"""Brings the work in a clone to the owner's repository, as commits and branches, and the owner's commits back."""

import contextlib
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from goald.errors import GoaldError, Invalid
from goald.execution.clones import FETCH, PLAIN_INDEX, SUBMODULE_MODE, Git, fetch_head, submodules
from goald.files import read_untrusted

_STASH_LOG_BYTES_MAX = 16 << 20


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
        for path, commit in submodules(project, base, env).items():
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
    agents = fetch_head(owners, clone) if with_history else None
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
    if ignored and (agents := fetch_head(owners := Git(project, env), clone)):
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
    return f"{SUBMODULE_MODE} {commit}"


def apply_commits(project: Path, clone: Path, since: str, tip: str, env: Mapping[str, str]) -> bool:
    """Makes the changes from `since` to `tip` in the clone's files: all of them, or none if they conflict."""
    if submodules(project, since, env) != submodules(project, tip, env):  # No patch moves a submodule.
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
    owners("-c", "protocol.version=2", *FETCH, "--stdin", "--", str(clone), stdin=wanted)
    new = set(owners("rev-list", "--stdin", "--not", kept, "--all", stdin=wanted).split())
    refs = {f"{prefix}/{name}-{tip[:7]}": tip for tip, name in names.items() if tip in new}
    updates = "".join(f"update {ref} {tip}\n" for ref, tip in refs.items())
    owners("update-ref", "--no-deref", "--stdin", stdin=os.fsencode(updates))
    return owners("for-each-ref", "--format=%(refname)", f"{prefix}/").splitlines()


def _stashes(clone: Path) -> list[str]:
    """All but the newest are only in the ref's log."""
    try:
        log = read_untrusted(clone / ".git/logs/refs/stash", _STASH_LOG_BYTES_MAX)
    except OSError, ValueError:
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
