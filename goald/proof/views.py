"""Throwaway views of the workspace with some files replaced. Nothing that runs in one touches the user's tree."""

import contextlib
import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from goald.execution.sandbox import Sandbox, package_caches, works
from goald.files import read_untrusted, remove_folder
from goald.proof import layout
from goald.proof.git_folders import git_guards
from goald.proof.site import Site
from goald.proof.store import LINK_MODE, Change, Store

_TEXT_BYTES_MAX = 4 << 20
_COPIED_BYTES_MAX = 200 << 20  # For each ignored folder. A larger one is shared with the workspace.
_SIBLINGS_MAX = 500


@dataclass(frozen=True)
class File:
    content: bytes
    mode: int = 0o100644
    outdated: bool = False  # Looks older than any source, so that a build tool makes it again.


Edits = Mapping[str, File | None]  # None removes a file or folder.


@dataclass(frozen=True)
class View:
    name: str
    workspace: Path
    root: Path  # Where a check sees it.
    written: Path  # Where a check's writes land.
    sandbox: Sandbox | None
    edits: Edits = field(default_factory=dict)

    def read(self, path: str) -> str | None:
        return read_edited(self.workspace, self.edits, path)


def read_edited(workspace: Path, edits: Edits, path: str) -> str | None:
    if not _is_inside(path):
        return None
    if path in edits:
        file = edits[path]
        return file.content.decode(errors="replace") if file else None
    try:
        real = Path(os.path.realpath(workspace / path))
        if not real.is_relative_to(workspace) or not layout.DEPENDENCY_FOLDERS.isdisjoint(path.split("/")):
            return None
        return read_untrusted(real, _TEXT_BYTES_MAX).decode(errors="replace")
    except OSError, ValueError:
        return None


def _is_inside(path: str) -> bool:
    return not path.startswith("/") and ".." not in path.split("/")


def undoing(store: Store, changes: Iterable[Change]) -> dict[str, File | None]:
    before = {change.path: change.before for change in changes}
    contents = store.objects(entry.blob for entry in before.values() if entry)
    return {
        path: File(contents[entry.blob], entry.mode) if entry else None
        for path, entry in before.items()
        if entry is None or entry.blob in contents
    }


def workspace_view(site: Site) -> View:
    root = site.tracker.workspace
    sandbox = site.sandbox and replace(site.sandbox, readonly=(*site.sandbox.readonly, *git_guards(root)[1]))
    return View("workspace", root, root, root, sandbox)


@contextlib.contextmanager
def throwaway(site: Site, name: str, edits: Edits, *, sealed: bool = False) -> Iterator[View]:
    """In a `sealed` view nothing that is written outlasts it, not even in a package cache."""
    if strays := [path for path in edits if not _is_inside(path)]:
        raise ValueError(f"an edit would leave its view: {strays}")
    folder = Path(os.path.realpath(tempfile.mkdtemp(prefix=f"{name}-", dir=site.scratch)))
    try:
        view = _overlay(site, folder, name, edits, sealed) or _copy(site, folder, name, edits, sealed)
        yield view
    finally:
        remove_folder(folder)


def _without_project(sandbox: Sandbox, root: Path) -> Sandbox:
    project = (root, *git_guards(root)[0])
    others = tuple(path for path in sandbox.writable if Path(os.path.realpath(path)) not in project)
    return replace(sandbox, writable=others, readonly=(*sandbox.readonly, *project))


def _overlay(site: Site, folder: Path, name: str, edits: Edits, sealed: bool) -> View | None:
    if site.sandbox is None:
        return None
    root, upper, work = site.tracker.workspace, folder / "upper", folder / "work"
    base = _without_project(site.sandbox, root)
    mounts: list[str] = []
    if sealed:
        for path in sorted({os.path.realpath(path) for path in (*map(str, base.writable), *package_caches(site.env))}):
            hides_nothing = not any(Path(os.path.realpath(hidden)).is_relative_to(path) for hidden in base.hidden)
            if os.path.isdir(path) and hides_nothing and not root.is_relative_to(path):
                mounts += ("--overlay-src", path, "--tmp-overlay", path)
        base = replace(base, writable=(), readonly=(*base.readonly, *base.writable), caches=False)
    mounts += ("--overlay-src", str(root), "--overlay", str(upper), str(work), str(root))
    try:
        upper.mkdir()
        work.mkdir()
        _apply(upper, edits, whiteouts=True)
    except OSError:
        return None
    if not works(base.bwrap, *mounts):
        return None
    return View(name, root, root, upper, replace(base, mounts=(*base.mounts, *mounts)), edits)


def _copy(site: Site, folder: Path, name: str, edits: Edits, sealed: bool) -> View:
    root = site.tracker.workspace
    copy = folder / "beside" / root.name
    shared = _copy_project(root, copy, set(site.tracker.outside()), edits)
    _apply(copy, edits, whiteouts=False)
    if site.sandbox is None:
        with contextlib.suppress(OSError):  # So that `../tools/x` still resolves.
            for sibling in itertools.islice(root.parent.iterdir(), _SIBLINGS_MAX):
                if sibling != root:
                    (copy.parent / sibling.name).symlink_to(sibling)
        for path in shared:
            (copy / path).symlink_to(root / path)
        return View(name, root, copy, copy, None, edits)
    base = _without_project(site.sandbox, root)
    mounts = ["--bind", str(copy), str(root)]
    for path in shared:
        mounts += ("--ro-bind" if sealed or path.endswith(".git") else "--bind", str(root / path), str(root / path))
        for scratch in (root / path / cache for cache in (".vite-temp", ".vite", ".cache")):
            mounts += ("--tmpfs", str(scratch)) if sealed and scratch.is_dir() and not scratch.is_symlink() else ()
    if sealed:
        base = replace(base, writable=(), readonly=(*base.readonly, *base.writable), caches=False)
        for variable in ("GOCACHE", "UV_CACHE_DIR", "npm_config_cache"):
            mounts += ("--setenv", variable, f"/tmp/.{variable}")
    return View(name, root, root, copy, replace(base, mounts=(*base.mounts, *mounts)), edits)


def _copy_project(root: Path, copy: Path, outside: set[str], edits: Edits) -> list[str]:
    """Returns the folders that are too large to copy, and hold no work: dependencies, data and git's own."""
    shared = []
    edited = {folder for path in edits for folder in layout.folders_above(path)}
    pending = [("", False)]
    for prefix, ignored in pending:
        (copy / prefix).mkdir(parents=True)
        with contextlib.suppress(PermissionError), os.scandir(root / prefix) as entries:
            for entry in entries:
                path = prefix + entry.name
                if path in edits:
                    continue
                if entry.is_symlink() or entry.is_file():
                    with contextlib.suppress(PermissionError, FileNotFoundError):
                        shutil.copy2(entry.path, copy / path, follow_symlinks=False)
                elif not entry.is_dir():
                    continue
                elif path in edited or not (ignored or entry.name == ".git" or f"{path}/" in outside):
                    pending.append((f"{path}/", ignored or f"{path}/" in outside))
                elif entry.name == ".git" or layout.holds_dependencies(root / path):
                    shared.append(path)
                elif not layout.is_cache(root / path):
                    if not ignored and not layout.is_output(f"{path}/") and _is_large(root / path):
                        shared.append(path)
                    else:
                        pending.append((f"{path}/", True))
    return shared


def _is_large(folder: Path) -> bool:
    sizes = (os.lstat(f"{parent}/{name}").st_size for parent, _, names in os.walk(folder) for name in names)
    return any(total > _COPIED_BYTES_MAX for total in itertools.accumulate(sizes))


def _apply(top: Path, edits: Edits, *, whiteouts: bool) -> None:
    """Removals come first. No link is followed: an agent may have put one where a folder was."""
    for path, file in sorted(edits.items(), key=lambda edit: (edit[1] is not None, edit[0])):
        if file is None and (not whiteouts or any(folder in edits for folder in layout.folders_above(path))):
            continue
        for parent in (top / folder for folder in reversed(list(layout.folders_above(path)))):
            if parent.is_symlink() or not parent.is_dir():
                parent.unlink(missing_ok=True)
                parent.mkdir()
        target = top / path
        if file is None:
            os.mknod(target, stat.S_IFCHR, 0)
        elif file.mode == LINK_MODE:
            target.symlink_to(os.fsdecode(file.content))
        else:
            target.write_bytes(file.content)
            target.chmod(file.mode & 0o777)
            if file.outdated:
                os.utime(target, (1, 1))
