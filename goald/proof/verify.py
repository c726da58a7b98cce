"""Runs a contract's host checks and the layers of proof, and gives the verdict."""

from collections.abc import Mapping
from typing import Literal

from goald.domain.contract import (
    AbsentCheck,
    CommandCheck,
    ContainsCheck,
    Contract,
    DiffCheck,
    FileCheck,
    fingerprint,
)
from goald.domain.evidence import CheckResult, Finding, Scope, Verdict
from goald.proof import file_checks
from goald.proof.commands import require_runnable, run_command
from goald.proof.guards import is_protected, paths_to_create
from goald.proof.site import Site, is_within, listing, own_paths, recordable

__all__ = ["Site", "first_run", "verify"]


def first_run(site: Site, contract: Contract) -> Verdict:
    return _run(site, contract, "first", site.tracker.begin(), {})


def verify(
    site: Site, contract: Contract, scope: Literal["live", "full"], start_tree: str, first: Mapping[str, CheckResult]
) -> Verdict:
    return _run(site, contract, scope, start_tree, first)


def _run(site: Site, contract: Contract, scope: Scope, start: str, first: Mapping[str, CheckResult]) -> Verdict:
    tracker, root = site.tracker, site.tracker.workspace
    tree, moved = tracker.snapshot(), ()
    chosen = [c for c in contract.criteria if scope != "live" or getattr(c.check, "live", False)]
    ran = {}
    with tracker.checking():
        for criterion in chosen:
            if isinstance(check := criterion.check, CommandCheck):
                site.report(f"checking {criterion.id}")
                runs = [run_command(site, contract, check)]
                if scope == "first":
                    require_runnable(criterion.id, check, runs[0], root)
                while scope == "full" and runs[-1].record.passed and len(runs) < check.runs:
                    runs.append(run_command(site, contract, check))
                ran[criterion.id] = runs
        if ran:
            settled = tracker.settle(first=scope == "first")
            tree, moved = settled.tree, settled.moved
    tracker.store.keep(tree, tree)
    own = own_paths(contract, site.contract_file)
    changes = [c for c in tracker.changes(start, tree) if not is_within(c.path, own)] if scope == "full" else []
    results = []
    for criterion in chosen:
        match check := criterion.check:
            case CommandCheck():
                passed, detail = ran[criterion.id][-1].record.passed, ran[criterion.id][-1].detail
            case FileCheck():
                passed, detail = file_checks.check_file(check, root)
            case ContainsCheck():
                passed, detail = file_checks.check_contains(check, root)
            case AbsentCheck():
                passed, detail = file_checks.check_absent(check, tracker.git, root, changes, own)
            case DiffCheck():
                passed, detail = file_checks.check_diff(check, changes)
            case _:
                continue
        records = tuple(run.record for run in ran.get(criterion.id, ()))
        results.append(CheckResult(criterion.id, fingerprint(check), tree, passed, detail, records))
    findings = []
    to_create = paths_to_create(tracker, contract, start)
    if touched := [c.path for c in changes if is_protected(contract, c.path, to_create)]:
        findings.append(Finding("protected", "refuse", f"Put back: {listing(touched)}.", recordable(touched)))
    at_start = {result.check: result for result in results} if scope == "first" else first
    red = [c for c in contract.criteria if (r := at_start.get(fingerprint(c.check))) and not r.passed]
    return Verdict(
        scope,
        tree,
        tuple(results),
        tuple(findings),
        void=bool(moved) and scope != "first",
        able_to_fail=any(c.essential for c in red),
        baseline_faults=tuple(c.id for c in red if c.invariant and scope == "first"),
    )
