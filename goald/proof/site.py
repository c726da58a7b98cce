"""Where and with what a verification runs."""

import posixpath
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from goald.domain.contract import Contract
from goald.execution.jobs import Exit, Job
from goald.execution.sandbox import Sandbox
from goald.journal.blobs import Blobs
from goald.proof.tracker import Tracker
from goald.text import encodable, one_line

GOAL_FOLDERS = (".opencode/goals", ".goald/goals")


@dataclass
class Site:
    tracker: Tracker
    env: Mapping[str, str]
    sandbox: Sandbox | None
    run: Callable[[Job], Exit]
    blobs: Blobs
    scratch: Path
    report: Callable[[str], None]
    contract_file: str | None = None
    redact: Callable[[str], str] = str  # For output that is kept.
    # For hold-outs that run on another machine: hears that all else is green, and each check's pinned files.
    on_green: Callable[[Mapping[str, Iterable[str]]], None] = lambda _: None
    notices: list[str] = field(default_factory=list)  # What `run` had to undo after a job.


def own_paths(contract: Contract, contract_file: str | None) -> tuple[str, ...]:
    """The contract's file and its goal folder, which are no part of the work."""
    paths = [f"{folder}/{contract.id}" for folder in GOAL_FOLDERS]
    if contract_file:
        folder = posixpath.dirname(contract_file)
        paths.append(folder if posixpath.dirname(folder).endswith(GOAL_FOLDERS) else contract_file)
    return tuple(paths)


def is_within(path: str, places: Iterable[str]) -> bool:
    return any(path == place or path.startswith(f"{place}/") for place in places)


def listing(names: Iterable[str], shown_max: int = 8) -> str:
    """Names for a message: bounded, and inert whatever an agent put in them."""
    every = list(names)
    shown = ", ".join(one_line(encodable(name), 160) for name in every[:shown_max])
    return shown if len(every) <= shown_max else f"{shown} and {len(every) - shown_max:,} more"


def recordable(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(encodable, list(paths)[:50]))
