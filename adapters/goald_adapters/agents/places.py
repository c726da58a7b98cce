"""Where a CLI may write under goald's sandbox, and what it must not change because it later runs outside."""

import contextlib
import os
import pwd
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

# Any agent could write any CLI's settings, so all of them are guarded from each.
WORKSPACE_SETTINGS = (
    *(".claude", ".mcp.json", ".codex", ".agents", ".gemini"),
    *(".opencode", "opencode.json", "opencode.jsonc"),
)
# Settings may name scripts that people keep beside them.
_SCRIPTS = ("*.sh", "*.py", "*.js", "*.mjs", "*.ts", "*.md", "bin", "scripts")


@dataclass(frozen=True)
class Places:
    writable: tuple[Path, ...] = ()
    readonly: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()

    def __add__(self, other: Places) -> Places:
        return Places(self.writable + other.writable, self.readonly + other.readonly, self.hidden + other.hidden)


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or pwd.getpwuid(os.getuid()).pw_dir)


def folder_from(env: Mapping[str, str], variable: str, default_in_home: str) -> Path:
    return Path(env.get(variable) or home(env) / default_in_home)


def ensure_folder(path: Path) -> Path:
    """If it cannot be made, the agent cannot make it either, and the CLI says whether it needed it."""
    with contextlib.suppress(OSError):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def ensure_file(path: Path, content: str) -> Path:
    with contextlib.suppress(OSError), path.open("x") as file:
        file.write(content)
    return path


def within(root: Path, paths: Iterable[Path]) -> tuple[Path, ...]:
    """Those that exist and lead nowhere else. An agent's link would otherwise get any path mounted for it."""
    real_root = os.path.realpath(root)
    return tuple(path for path in paths if os.path.exists(path) and path.resolve().is_relative_to(real_root))


def state_folder(root: Path, *, folders: Iterable[str], files: Mapping[str, str], patterns: Iterable[str]) -> Places:
    """A writable folder that also holds settings.

    Only what exists can be mounted read-only. So missing `folders` are made empty, and missing `files` get the
    given content, which must mean the same to the CLI as no file. `patterns` are guarded where they exist.
    """
    ensure_folder(root)
    guarded = [ensure_folder(root / name) for name in folders]
    guarded += [ensure_file(root / name, neutral) for name, neutral in files.items()]
    guarded += [path for pattern in (*patterns, *_SCRIPTS) for path in root.glob(pattern)]
    return Places((root,), within(root, dict.fromkeys(guarded)))


def private_folders(root: Path, *names: str) -> Places:
    """For scripts that a CLI writes as it starts, and that its other sessions run."""
    return Places(hidden=within(root, [ensure_folder(root / name) for name in names]))


def workspace_settings(workspace: Path) -> Places:
    return Places(readonly=within(workspace, (workspace / name for name in WORKSPACE_SETTINGS)))
