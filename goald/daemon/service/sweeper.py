"""Removes old output, and what a crash has left in the state folder. Events and blobs are never touched.

It looks only at the folders that are there, so its cost follows the retention and not the length of history.
"""

import asyncio
import contextlib
import os
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from goald.daemon.host import Host
from goald.domain.base import Subject
from goald.domain.goals.state import Goal
from goald.errors import GoaldError
from goald.files import remove_folder
from goald.settings import load_settings
lazy from goald.proof.store import Store

SWEEP_GAP_S_MAX = 3600.0
UNRECORDED_AGE_MAX = timedelta(days=1)  # Longer than any start or dry run takes.
_STREAM = re.compile(r".+\.[0-9a-f]{8}")
_LEFT_BY_A_DRY_RUN = re.compile(r"check-0-\d+|tracker")


class Sweeper:
    def __init__(self, host: Host) -> None:
        self._host, layout = host, host.layout
        # Listed before the first command: a name that comes later may be a start or a dry run in progress.
        self._inherited = _names(layout.private_root) | _names(layout.workspaces)
        self._ended_at: dict[str, datetime] = {}  # Of streams that have only their output left.

    async def run(self) -> None:
        while True:
            retention_s = load_settings().output_retention.seconds
            await self.sweep(retention_s)
            for store in (self._host.layout.home / "stores").glob("*.git"):
                await asyncio.to_thread(_pack, store)
            await asyncio.sleep(min(max(retention_s, 1), SWEEP_GAP_S_MAX))

    async def sweep(self, retention_s: float) -> None:
        layout, now = self._host.layout, self._host.now()
        in_use = _names(layout.private_root) | _names(layout.workspaces)
        names = in_use | _names(layout.jobs) | _names(layout.signals_root)
        self._ended_at = {name: at for name, at in self._ended_at.items() if name in names and name not in in_use}
        for name in names:
            if name not in self._ended_at or (now - self._ended_at[name]).total_seconds() >= retention_s:
                for folder in filter(Path.exists, self._leftovers(name, now, retention_s)):
                    await asyncio.to_thread(remove_folder, folder)
                await asyncio.sleep(0)

    def _leftovers(self, name: str, now: datetime, retention_s: float) -> list[Path]:
        layout = self._host.layout
        try:
            subject = self._host.world[name]
        except KeyError:
            return self._of_unrecorded(name, now, retention_s) if _STREAM.fullmatch(name) else []
        if not subject.finished:
            return []
        self._ended_at[name] = subject.updated_at
        is_old = (now - subject.updated_at).total_seconds() >= retention_s
        workspace = [layout.workspaces / name] if _has_no_work_of_its_own(subject) else []
        return [layout.private(name), *workspace, *(self._output(name) if is_old else ())]

    def _of_unrecorded(self, name: str, now: datetime, retention_s: float) -> list[Path]:
        layout = self._host.layout
        private, workspace, jobs = layout.private(name), layout.workspaces / name, layout.jobs / name
        age = now - max(_changed_at(folder) for folder in (private, workspace, *self._output(name)))
        if name not in self._inherited and age < UNRECORDED_AGE_MAX:
            return []
        if jobs.is_dir() and all(map(_LEFT_BY_A_DRY_RUN.fullmatch, _names(jobs))):
            return [private, workspace, jobs]
        # An agent may have worked here, and its record was lost with a damaged log or an older backup.
        is_spent = not workspace.exists() and age.total_seconds() >= retention_s
        return [private, *(self._output(name) if is_spent else ())]

    def _output(self, name: str) -> tuple[Path, Path]:
        return self._host.layout.jobs / name, self._host.layout.signals_root / name


def _pack(git_dir: Path) -> None:
    with contextlib.suppress(GoaldError):  # Such as on a full disk. Nothing is lost, and the next sweep tries again.
        Store(git_dir).pack()


def _has_no_work_of_its_own(subject: Subject) -> bool:
    return isinstance(subject, Goal) and (subject.first is None or bool(subject.published and subject.published.branch))


def _names(folder: Path) -> set[str]:
    with contextlib.suppress(FileNotFoundError):
        return set(os.listdir(folder))
    return set()


def _changed_at(folder: Path) -> datetime:
    with contextlib.suppress(FileNotFoundError):
        return datetime.fromtimestamp(folder.stat().st_mtime, UTC)
    return datetime.fromtimestamp(0, UTC)
