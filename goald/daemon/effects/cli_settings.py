"""Keeps jobs from leaving settings in a workspace that an agent CLI would later obey, outside the sandbox.

Those that exist are mounted read-only. A missing one cannot be, nor a link, so these are looked at after the job.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from goald.domain.goals.terms import RunOptions
from goald_adapters.agents.places import WORKSPACE_SETTINGS, within

_RECORD = "cli-settings.json"
Unmounted = Mapping[str, str | None]  # By name: where the link leads, or None for one that is missing.


def readonly(workspace: Path, options: RunOptions) -> tuple[Path, ...]:
    """For a link, the file that it leads to."""
    present = within(workspace, (workspace / name for name in WORKSPACE_SETTINGS))
    return tuple(path for path in map(Path.resolve, present) if str(path) not in (str(workspace), *options.writable))


def unmounted(workspace: Path, options: RunOptions) -> Unmounted:
    if options.sandbox == "off":
        return {}
    paths = (workspace / name for name in WORKSPACE_SETTINGS)
    return {path.name: _link_of(path) for path in paths if os.path.islink(path) or not os.path.lexists(path)}


def set_aside_new(workspace: Path, before: Unmounted, folder: Path) -> list[str]:
    """Returns a notice for each. Nothing is deleted: it may be honest work, or the owner's."""
    notices = []
    for name, link in before.items():
        path = workspace / name
        if not os.path.lexists(path) or (link and _link_of(path) == link):
            continue
        workspace.chmod(workspace.stat().st_mode | 0o700)
        # A rename in place cannot fail half-way, as a move to another file system can.
        aside = path.rename(f"{path}.set-aside-{os.urandom(4).hex()}")
        if link:
            path.symlink_to(link)
        with contextlib.suppress(OSError):
            aside = Path(shutil.move(aside, folder))
        notices.append(
            f"An agent CLI would obey the new {name}, so it was moved to {aside}. "
            f"If the goal needs it, the owner must create {name} and pass it to --writable."
        )
    return notices


def before_attempt(workspace: Path, options: RunOptions, folder: Path) -> None:
    """On disk, since an attempt outlives the daemon."""
    (folder / _RECORD).write_text(json.dumps(unmounted(workspace, options)))


def after_attempt(workspace: Path, folder: Path) -> list[str]:
    try:
        before = json.loads((folder / _RECORD).read_text())
    except FileNotFoundError, json.JSONDecodeError:
        return []
    for name in WORKSPACE_SETTINGS:
        with contextlib.suppress(OSError):  # An adapter makes its CLI's folder, empty, so that it can be mounted.
            (workspace / name).rmdir()
    return set_aside_new(workspace, before, folder)


def _link_of(path: Path) -> str | None:
    return os.readlink(path) if os.path.islink(path) else None
