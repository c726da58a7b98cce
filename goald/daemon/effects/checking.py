"""Runs a contract's checks on this machine."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from goald.daemon.effects import cli_settings
from goald.daemon.effects.redaction import Redactor
from goald.daemon.effects.surroundings import job_env, job_sandbox, project_to_show, require_workspace
from goald.daemon.layout import Layout
from goald.domain.contract import Contract
from goald.domain.evidence import CheckResult, Finding, Scope, Verdict
from goald.domain.goals.terms import RunOptions
from goald.execution.jobs import Exit, Job, Runner
from goald.journal.blobs import Blobs
from goald.proof.git_folders import git_guards, git_pointers, restore_git_pointers
from goald.proof.tracker import Tracker
from goald.proof.verify import Site, first_run, verify


@dataclass(frozen=True, kw_only=True)
class CheckOrder:
    stream: str
    number: int
    contract: Contract
    scope: Scope
    project: Path
    tracker: Tracker
    options: RunOptions
    variables: Mapping[str, str]
    start_tree: str = ""  # For any run but the first.
    first_results: Mapping[str, CheckResult] = field(default_factory=dict)
    contract_file: str | None = None
    is_rehearsal: bool = False  # Its stream is not on record.
    carried: tuple[str, ...] = ()  # Paths that a remote worker needs, although git ignores them.


@dataclass(frozen=True)
class Bench:
    """What one verification works with."""

    layout: Layout
    blobs: Blobs
    folder: Path
    runner: Runner
    report: Callable[[str], None]  # May be called from any thread.


@contextlib.contextmanager
def site_for(bench: Bench, order: CheckOrder) -> Iterator[Site]:
    layout, folder, workspace = bench.layout, bench.folder, order.tracker.workspace
    require_workspace(workspace)
    env = job_env(layout, order.stream, folder, **order.variables)
    git_writable, git_readonly = git_guards(workspace)
    readonly = (*git_readonly, *project_to_show(order.project, workspace, order.options))
    readonly += cli_settings.readonly(workspace, order.options)
    sandbox = job_sandbox(layout, order.options, env, folder, writable=(workspace, *git_writable), readonly=readonly)
    (folder / "scratch").mkdir(exist_ok=True)
    pointers, settings = git_pointers(workspace), cli_settings.unmounted(workspace, order.options)

    def run(job: Job) -> Exit:
        """A check runs the agent's code, and no snapshot may take what that has planted."""
        try:
            return bench.runner.run(job)
        finally:
            site.notices += cli_settings.set_aside_new(workspace, settings, folder.parent)

    site = Site(order.tracker, env, sandbox, run, bench.blobs, folder / "scratch", bench.report, order.contract_file)
    site.redact = Redactor(env).text
    try:
        yield site
    finally:
        restore_git_pointers(workspace, pointers)


def examine(site: Site, order: CheckOrder) -> Verdict:
    if order.scope == "first":
        verdict = first_run(site, order.contract)
    else:
        verdict = verify(site, order.contract, order.scope, order.start_tree, order.first_results)
    notes = (Finding("cli-settings", "note", notice) for notice in site.notices)
    return Redactor(site.env).record(replace(verdict, findings=(*verdict.findings, *notes)))
