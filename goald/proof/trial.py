"""One verification in progress: what the layers of proof read, and what they add to."""

import functools
import posixpath
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from goald.domain.contract import CommandCheck, Contract, Criterion, DiffCheck
from goald.domain.evidence import CheckRun, Finding
from goald.proof import outside
from goald.proof.commands import Ran, run_command
from goald.proof.guards import holdout_paths
from goald.proof.patterns import matcher
from goald.proof.reach import Reach, reach
from goald.proof.reports import Report
from goald.proof.site import Site, is_within, own_paths, recordable
from goald.proof.store import Change
from goald.proof.views import Edits, File, read_edited, throwaway, undoing
from goald.text import encodable


@dataclass
class Command:
    """A command check and all that is known of it so far."""

    criterion: Criterion
    check: CommandCheck
    passed: bool
    detail: str
    runs: list[CheckRun]
    report: Report | None  # Of the run in the workspace.
    before: Report | None = None
    was_red: bool = False
    first_detail: str = ""
    edits: Edits = field(default_factory=dict)  # The view in which it was proved, and that run's report.
    proved: Report | None = None
    asks: bool = False

    @property
    def id(self) -> str:
        return self.criterion.id

    def fail(self, detail: str) -> None:
        self.passed, self.detail = False, detail


@dataclass
class Trial:
    site: Site
    contract: Contract
    start: str
    tree: str = ""
    began_ns: int = field(default_factory=time.time_ns)
    commands: list[Command] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    _reaches: dict[CommandCheck, Reach] = field(default_factory=dict)

    @property
    def workspace(self) -> Path:
        return self.site.tracker.workspace

    @functools.cached_property
    def own_paths(self) -> tuple[str, ...]:
        return own_paths(self.contract, self.site.contract_file)

    @functools.cached_property
    def secrets(self) -> Sequence[Path]:
        return holdout_paths(self.contract, self.workspace, self.site.env)

    @functools.cached_property
    def guarded_globs(self) -> tuple[str, ...]:
        checks = (criterion.check for criterion in self.contract.criteria)
        return (*self.contract.protect, *(glob for c in checks if isinstance(c, DiffCheck) for glob in c.paths))

    @functools.cached_property
    def may_edit(self) -> Callable[[str], bool]:
        return matcher(self.contract.allow_test_edits)

    @functools.cached_property
    def changes(self) -> list[Change]:
        """Between the start tree and this one."""
        changes = self.site.tracker.changes(self.start, self.tree)
        return [change for change in changes if not is_within(change.path, self.own_paths)]

    @functools.cached_property
    def outside(self) -> outside.Outside:
        found = outside.survey(self.site.tracker, matcher(self.guarded_globs), self.began_ns)
        found.changes = [change for change in found.changes if not is_within(change.path, self.own_paths)]
        found.placed = [path for path in found.placed if not is_within(path, self.own_paths)]
        return found

    @functools.cached_property
    def start_paths(self) -> frozenset[str]:
        return frozenset(self.site.tracker.store.paths(self.start))

    @functools.cached_property
    def start_folders(self) -> frozenset[str]:
        return frozenset(map(posixpath.dirname, self.start_paths))

    @functools.cached_property
    def undo(self) -> dict[str, File | None]:
        """The edits that give the workspace as it was at the start."""
        return undoing(self.site.tracker.store, (*self.outside.changes, *self.changes))

    def is_new(self, path: str) -> bool:
        return path in self.undo and self.undo[path] is None

    def original(self, path: str) -> str | None:
        return read_edited(self.workspace, self.undo, path)

    def current(self, path: str) -> str | None:
        return read_edited(self.workspace, {}, path)

    def reach_at_start(self, check: CommandCheck) -> Reach:
        if check not in self._reaches:
            judged = check.stdout_contains is not None or check.stdout_regex is not None
            self._reaches[check] = reach(check.run, self.workspace, self.original, output_is_judged=judged)
        return self._reaches[check]

    def green(self) -> list[Command]:
        return [command for command in self.commands if command.passed]

    def run_in_view(self, command: Command, name: str, edits: Edits, check: CommandCheck | None = None) -> Ran:
        self.site.report(f"{command.id}: {name} run")
        with throwaway(self.site, name, edits) as view:
            ran = run_command(self.site, check or command.check, view, self.secrets)
        command.runs.append(ran.record)
        return ran

    def find(
        self,
        kind: str,
        effect: Literal["refuse", "ask", "note"],
        message: str,
        paths: Sequence[str] = (),
        private: bytes | None = None,
    ) -> None:
        blob = self.site.blobs.put(private, durable=True) if private else None
        self.findings.append(Finding(kind, effect, encodable(message), recordable(paths), blob))

    def refuse(self, command: Command, kind: str, message: str, paths: Sequence[str] = ()) -> None:
        """A criterion that is not essential just stays unproved."""
        command.fail(message)
        self.find(kind, "refuse" if command.criterion.essential else "note", f"{command.id}: {message}", paths)
