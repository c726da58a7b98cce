"""A wave's work in git. Commits are made and merged in the owner's repository, without its index or its work tree."""

import hashlib
import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from goald.domain.waves.plan import WHOLE_REPOSITORY, covers
from goald.execution import clones
from goald.files import remove_folder
from goald.proof.git import Git, git_dir_of
from goald.proof.store import Store

_STAGES_OF_A_CONFLICT = ("1", "2", "3")  # The base, ours and theirs.
_PRISTINE = "pristine.git"


def make_first_clone(project: Path, clone: Path, commit: str, branch: str, env: Mapping[str, str]) -> None:
    """Its git folder is copied before any agent's code has run. Copying that is much quicker than cloning again."""
    clone.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    clones.create(project, clone, [commit], branch, env)
    remove_folder(clone.parent / _PRISTINE)
    unwanted = shutil.ignore_patterns("index", "logs", "*.sample")
    shutil.copytree(clone / ".git", clone.parent / _PRISTINE, symlinks=True, ignore=unwanted)


def check_out(project: Path, clone: Path, commit: str, branch: str, env: Mapping[str, str]) -> None:
    """An existing clone keeps what git ignores, such as build caches. Its git folder, where agents were, is new."""
    git, existed = clones.Git(clone, env), clone.is_dir()
    if (clone / ".git").is_symlink() or (clone / ".git").is_file():
        (clone / ".git").unlink()
    remove_folder(clone / ".git")
    shutil.copytree(clone.parent / _PRISTINE, clone / ".git", symlinks=True)
    if existed:  # Or every file would be written again, and every build redone.
        git("read-tree", commit)
        git.optional("update-index", "-q", "--refresh")
    git("checkout", "--quiet", "--force", "--no-recurse-submodules", "-B", branch, commit, "--")
    if existed:
        git("clean", "-ffdq")
    clones.add_submodules(project, clone, commit, env)


def has_other_refs(clone: Path, branch: str) -> bool:
    """Whether an agent has made a branch, a tag or a stash. Asking git would slow every attempt."""
    ours, pristine = (
        {path.relative_to(git_dir) for path in (git_dir / "refs").rglob("*") if path.is_file()}
        for git_dir in (clone / ".git", clone.parent / _PRISTINE)
    )
    # Its own branch has no file once the refs have been packed.
    return ours - pristine != {Path("refs/heads", branch)}


def keep(project: Path, stream: str, name: str, commit: str, env: Mapping[str, str]) -> None:
    clones.Git(project, env)("update-ref", "--no-deref", f"refs/goald/{stream}/{name}", commit)


def forget_all_but(project: Path, stream: str, commit: str, env: Mapping[str, str]) -> None:
    git = clones.Git(project, env)
    refs = git("for-each-ref", "--format=%(objectname) %(refname)", f"refs/goald/{stream}/").splitlines()
    deletions = "".join(f"delete {ref.split()[1]}\n" for ref in refs if not ref.startswith(commit))
    git("update-ref", "--no-deref", "--stdin", stdin=deletions.encode())


def merge(project: Path, ours: str, theirs: str, message: str, env: Mapping[str, str]) -> tuple[str, list[str]]:
    """The merge commit, or `ours` and the paths that conflict."""
    base = clones.Git(project, env)("merge-base", ours, theirs)
    if base in (ours, theirs):
        return theirs if base == ours else ours, []
    with tempfile.TemporaryDirectory(prefix="goald-merge-") as scratch:
        git = clones.Git(project, env, GIT_INDEX_FILE=f"{scratch}/index")
        git(*clones.PLAIN_INDEX, "read-tree", "-i", "-m", "--aggressive", base, ours, theirs)
        unmerged: dict[str, dict[str, tuple[str, str]]] = {}
        for entry in filter(None, git("ls-files", "--unmerged", "-z").split("\0")):
            summary, _, path = entry.partition("\t")
            mode, blob, stage = summary.split()
            unmerged.setdefault(path, {})[stage] = mode, blob
        if conflicts := [path for path, sides in unmerged.items() if not _merge_file(project, git, path, sides)]:
            return ours, conflicts
        tree = git("write-tree")
    return git.commit(tree, (ours, theirs), message), []


def _merge_file(project: Path, git: clones.Git, path: str, sides: dict[str, tuple[str, str]]) -> bool:
    """Two edits to one text file merge if they are apart. Anything else is a conflict."""
    if len(sides) < len(_STAGES_OF_A_CONFLICT) or not all(mode.startswith("100") for mode, _ in sides.values()):
        return False
    contents = Store(git_dir_of_project(project)).objects(blob for _, blob in sides.values())
    with tempfile.TemporaryDirectory(prefix="goald-merge-") as scratch:
        base, ours, theirs = (f"{scratch}/{stage}" for stage in _STAGES_OF_A_CONFLICT)
        for stage, (_, blob) in sides.items():
            Path(scratch, stage).write_bytes(contents[blob])
        if git.optional("merge-file", "--quiet", ours, base, theirs) is None:
            return False
        merged = git("hash-object", "-w", "--no-filters", ours)
    mode = sides["3" if sides["1"][0] == sides["2"][0] else "2"][0]
    git(*clones.PLAIN_INDEX, "update-index", "-z", "--index-info", stdin=os.fsencode(f"{mode} {merged}\t{path}\0"))
    return True


def git_dir_of_project(project: Path) -> Path:
    return git_dir_of(project) if (project / ".git").exists() else project


def find_files(project: Path, commit: str, carried: Mapping[str, str], paths: Iterable[str]) -> dict[str, str]:
    """The SHA-256 of each of these that the commit has or that is carried along; empty for a folder."""
    wanted = [path for path in dict.fromkeys(paths) if path.isprintable() and covers([WHOLE_REPOSITORY], path)]
    if not wanted:
        return {}
    git_dir, names = git_dir_of_project(project), {path: path.removeprefix("./").rstrip("/") for path in wanted}
    objects = _resolve(git_dir, commit, filter(None, names.values()))
    blobs = Store(git_dir).objects(object_id for object_id, kind in objects.values() if kind == "blob")
    found = {path: carried[name] for path, name in names.items() if carried.get(name)}
    for path, name in names.items():
        object_id, kind = objects.get(name, ("", ""))
        if kind == "blob" and not path.endswith("/"):
            found[path] = hashlib.sha256(blobs[object_id]).hexdigest()
        elif kind == "tree" or any(blob and each.startswith(f"{name}/") for each, blob in carried.items()):
            found.setdefault(path, "")
    return found


def _resolve(git_dir: Path, commit: str, paths: Iterable[str]) -> dict[str, tuple[str, str]]:
    """The id and type of what each path leads to. A link that dangles, loops or leaves the commit leads nowhere."""
    asked = list(paths)
    found: dict[str, tuple[str, str]] = {}
    names = os.fsencode("".join(f"{commit}:{path}\n" for path in asked))
    output = io.BytesIO(Git(git_dir)("cat-file", "--batch-check", "--follow-symlinks", stdin=names))
    for path in asked:
        match os.fsdecode(output.readline()).split():
            case ["symlink" | "dangling" | "loop" | "notdir", size]:
                output.read(int(size) + 1)
            case [object_id, "blob" | "tree" as kind, size] if size.isdigit():
                found[path] = object_id, kind
    return found
