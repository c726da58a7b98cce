"""Repairs the log, and leaves the rest of the state folder fit for it. No daemon is running meanwhile."""

import contextlib
from datetime import UTC, datetime
from pathlib import Path

from goald.daemon.commits import Transaction
from goald.daemon.layout import Layout
from goald.domain import model
from goald.domain.base import HOST
from goald.errors import GoaldError
from goald.execution.jobs import Keeper
from goald.journal.journal import Journal
from goald.journal.repair import Salvage


def recover(layout: Layout) -> tuple[Salvage, Path]:
    """What was lost, and where the damaged bytes are. The caller holds the home's lock."""
    now = datetime.now(UTC)
    salvage, kept = Salvage(layout.home / "log"), layout.home / "set-aside" / f"repair-{now:%Y%m%d-%H%M%S-%f}"
    salvage.repair(kept)
    (layout.outbox / "cursor").unlink(missing_ok=True)
    with contextlib.closing(Journal(layout.home)) as journal:
        for stream, lost in salvage.lost.items():
            if lost.is_cut and (lost.subject is None or _pause(journal, stream, now)):
                _set_jobs_aside(layout.jobs / stream, kept / "jobs")
    return salvage, kept


def _pause(journal: Journal, stream: str, now: datetime) -> bool:
    """A lost event may have been a pause or a cancel, so nothing goes on until the owner says so."""
    try:
        events = model.pause(journal.world[stream], journal.world)
    except GoaldError:
        return False  # It has ended, or has not begun.
    transaction = Transaction(journal, HOST, "", now)
    transaction.record(stream, events)
    transaction.run_to_rest()
    journal.end_command()
    journal.flush()
    return True


def _set_jobs_aside(jobs: Path, kept: Path) -> None:
    """Or a later attempt with the same number would be taken for one that has already run."""
    for folder in jobs.glob("attempt-*"):
        if keeper := Keeper.find(folder):
            keeper.stop()
            keeper.wait()
            keeper.close()
    if jobs.exists():
        kept.mkdir(exist_ok=True)
        jobs.rename(kept / jobs.name)
