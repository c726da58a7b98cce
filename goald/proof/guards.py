"""What to keep from an agent while it works. Verification does not rely on any of it."""

import contextlib
import os
import re
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path

from goald.domain.contract import CommandCheck, ContainsCheck, Contract, FileCheck
from goald.files import read_untrusted
from goald.proof.layout import DEPENDENCY_FOLDERS, folders_above
from goald.proof.patterns import matcher, normal
from goald.proof.site import is_within
from goald.proof.tracker import Tracker

_BINDS_MAX = 200
_SCRIPT_BYTES_MAX = 1 << 20
_SYSTEM_FOLDERS = ("/bin", "/sbin", "/lib", "/lib64", "/usr", "/etc", "/dev", "/proc", "/sys", "/run", "/nix", "/snap")


def words_of(command: str) -> list[str]:
    """Everything in a command that could be a path, also within quotes and options."""
    try:
        quoted = shlex.split(command)
    except ValueError:
        quoted = []
    return list(dict.fromkeys([*re.findall(r"""[^\s'"`;|&<>()=,:]+""", command), *quoted]))


def paths_named_by(command: str) -> set[str]:
    folders = ["", *re.findall(r"\bcd\s+([^\s;&|]+)", command)]
    return {normal(os.path.join(folder, word)) for word in words_of(command) for folder in folders} - {"."}


def _named_paths(contract: Contract) -> set[str]:
    named: set[str] = set()
    for criterion in contract.criteria:
        match criterion.check:
            case CommandCheck(run=command):
                named |= paths_named_by(command)
            case FileCheck(path=path, exists=True) | ContainsCheck(path=path):
                named.add(normal(path))
    return named - {"."}


def paths_to_create(tracker: Tracker, contract: Contract, start_tree: str) -> tuple[str, ...]:
    """Protected paths that a check names and the start tree lacks. The work could never pass without them."""
    named = list(filter(matcher(contract.protect), _named_paths(contract)))
    if not named:
        return ()
    present = tracker.store.git(GIT_LITERAL_PATHSPECS="1")(
        "ls-tree", "-z", "-t", "--name-only", start_tree, "--", *named
    )
    return tuple(sorted(set(named).difference(os.fsdecode(present).split("\0"))))


def is_protected(contract: Contract, relative_path: str, to_create: Collection[str] = ()) -> bool:
    """`to_create` is what `paths_to_create` gave."""
    path = normal(relative_path)
    return matcher(contract.protect)(path) and not is_within(path, to_create)


def readonly_paths(tracker: Tracker, contract: Contract, start_tree: str) -> tuple[Path, ...]:
    if not contract.protect:
        return ()
    protected = matcher(contract.protect)
    to_create = paths_to_create(tracker, contract, start_tree)
    # What already differs from the start stays writable, or the agent could not put it back.
    differing = [change.path for change in tracker.store.changes(start_tree, tracker.snapshot())]
    unbound = {name for path in (*to_create, *differing) for name in (path, *folders_above(path))}
    chosen = set()
    for path in filter(protected, (*tracker.store.paths(start_tree), *map(normal, contract.protect))):
        names = (name for name in reversed((path, *folders_above(path))) if name not in unbound and protected(name))
        chosen.add(next(names, None))
    files = (tracker.workspace / name for name in sorted(filter(None, chosen), key=lambda n: (n.count("/"), n)))
    return tuple(file for file in files if file.exists() and os.path.realpath(file) == str(file))[:_BINDS_MAX]


def holdout_paths(contract: Contract, workspace: Path, env: Mapping[str, str]) -> tuple[Path, ...]:
    """Files and folders outside the repository that hold-outs name, or that a script of theirs names."""
    found: dict[Path, None] = {}
    texts = [(command, workspace) for command in contract.holdouts]
    for text, folder in texts:
        text = re.sub(r"\$\(dirname [^)]*\)", str(folder).replace("\\", r"\\"), text)
        text = re.sub(r"\$\{?(\w+)\}?", lambda name: env.get(name[1], name[0]), text)
        words = [word for word in words_of(text) if word.strip("./")]
        modules = re.findall(r"(?m)^[^\S\n]*(?:lazy )?(?:from|import) (\w+)", text)
        for word in (*words, *(f"{name}.py" for name in modules)):
            word = re.sub(r"^~(?=/)", lambda _: env.get("HOME", "~"), word)
            fixed = re.sub(r"/[^/]*[*?].*", "", word)
            path = Path(os.path.realpath(folder / fixed.replace("\0", "")))
            if path in found or not os.path.exists(path) or not _is_secret(path, workspace, env):
                continue
            found[path] = None
            if len(texts) < _BINDS_MAX and (
                path.suffix in (".sh", ".bash", ".py", ".js", ".mjs", ".cjs") or os.access(path, os.X_OK)
            ):
                with contextlib.suppress(OSError, ValueError):
                    texts.append((os.fsdecode(read_untrusted(path, _SCRIPT_BYTES_MAX)), path.parent))
    caches = (path.parent / "__pycache__" for path in found if path.suffix == ".py")
    return (*found, *{cache for cache in caches if cache.is_dir()})


def _is_secret(path: Path, workspace: Path, env: Mapping[str, str]) -> bool:
    root = Path(os.path.realpath(workspace))
    tools = [Path(os.path.realpath(folder)) for folder in env.get("PATH", os.defpath).split(":") if folder]
    needed = (root, Path(env.get("HOME", "/")), Path("/tmp"), Path("/var/tmp"), Path(__file__), *tools)
    if path.is_relative_to(root) or any(place.is_relative_to(path) for place in needed):
        return False
    if path.parent in tools or is_within(str(path), _SYSTEM_FOLDERS) or not DEPENDENCY_FOLDERS.isdisjoint(path.parts):
        return False
    if path.is_dir():
        return not (path / "pyvenv.cfg").exists()
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(4) != b"\x7fELF" and not (path.parent.parent / "pyvenv.cfg").exists()
