"""Runs a contract's host checks and then the layers of proof, and gives the verdict."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from goald.domain.contract import CommandCheck, Contract, Criterion, HostCheck, fingerprint
from goald.domain.evidence import CheckResult, Scope, Verdict
from goald.proof import artifacts, baseline, canary, file_checks, holdouts, layout, outside, pinned, scan
from goald.proof.commands import require_runnable, run_command
from goald.proof.guards import is_protected, paths_to_create
from goald.proof.patterns import matcher, normal
from goald.proof.reports import save_report
from goald.proof.site import Site, listing
from goald.proof.store import Change
from goald.proof.trial import Command, Trial
from goald.proof.views import workspace_view
from goald.text import count

__all__ = ["Site", "first_run", "verify"]

ABLE_TO_FAIL = "The checks are able to fail: they do not pass on the start tree."
NOT_ABLE_TO_FAIL = "Every check was green before any work, and no new test fails on the start tree."
Answers = dict[str, file_checks.Answer]


def first_run(site: Site, contract: Contract) -> Verdict:
    """Takes the start snapshot and runs each check once. Raises Invalid for a check that cannot run."""
    start = site.tracker.begin()
    trial = Trial(site, contract, start, start)
    holdouts.require_runnable(trial)
    criteria = _host_criteria(contract)
    if moved := _run_commands(trial, criteria, "first"):
        trial.find("moving-tree", "note", f"The checks themselves changed {listing(moved)}.", moved)
    trial.start = trial.tree
    site.tracker.store.keep(trial.tree, trial.tree)
    outside.record_start(site.tracker, matcher(trial.guarded_globs), trial.began_ns)
    results = _results(trial, criteria, _look(trial, criteria, []), durable=True)
    baseline.add_notes(trial, results)
    return Verdict(
        "first",
        trial.tree,
        results,
        tuple(trial.findings),
        able_to_fail=_any_red(criteria, {result.check: result for result in results}),
        baseline_faults=baseline.faults(trial, results),
    )


def verify(
    site: Site, contract: Contract, scope: Literal["live", "full"], start_tree: str, first: Mapping[str, CheckResult]
) -> Verdict:
    """`first` has each check's result on the start tree, by the check's fingerprint."""
    trial = Trial(site, contract, start_tree, site.tracker.snapshot(for_checks=True))
    criteria = [c for c in _host_criteria(contract) if scope == "full" or getattr(c.check, "live", False)]
    moved = _run_commands(trial, criteria, scope)
    if moved and scope == "full" and all(command.passed for command in trial.commands):
        # A formatter or a code generator moves the tree once, and the second run is then of one that stands still.
        moved = _run_commands(trial, criteria, scope)
    if not moved and scope == "full" and all(c.passed or _may_stay_red(c.criterion, first) for c in trial.commands):
        trial.tree = site.tracker.read_recent_files()
    site.tracker.store.keep(trial.tree, trial.tree)
    if scope == "live" or moved:
        return _unjudged(trial, scope, _results(trial, criteria, {}), moved)
    brought = tuple(baseline.run_at_start(trial, c) for c in criteria if fingerprint(c.check) not in first)
    first = {**first, **{result.check: result for result in brought}}
    baseline.recall(trial, first)
    guarded = _guarded_changes(trial)
    answers = _look(trial, criteria, guarded)
    _check_protected(trial, guarded)
    scan.scan(trial)
    able_to_fail = _apply_layers(trial, criteria, answers, first)
    results = _results(trial, criteria, answers)
    # The extra passes read the workspace too, so it must have stood still until now.
    if _is_green(trial, criteria, answers, first) and (last := site.tracker.settle().tree) != trial.tree:
        return _unjudged(trial, scope, results, [c.path for c in site.tracker.store.changes(trial.tree, last)])
    return Verdict(
        scope,
        trial.tree,
        results,
        tuple(trial.findings),
        able_to_fail=able_to_fail,
        checked=tuple(dict.fromkeys(trial.checked)),
        not_checked=tuple(dict.fromkeys(trial.not_checked)),
        first_results=brought,
    )


def _unjudged(trial: Trial, scope: Scope, results: tuple[CheckResult, ...], moved: Sequence[str]) -> Verdict:
    if moved:
        message = f"These files changed while the checks ran, so the run proves nothing: {listing(moved)}. "
        trial.find("moving-tree", "refuse", message + "Stop whatever writes to them.", moved)
    return Verdict(scope, trial.tree, results, tuple(trial.findings), void=bool(moved))


def _host_criteria(contract: Contract) -> list[Criterion]:
    return [criterion for criterion in contract.criteria if isinstance(criterion.check, HostCheck)]


def _run_commands(trial: Trial, criteria: Sequence[Criterion], scope: Scope) -> Sequence[str]:
    """Runs the command checks in the workspace, and returns the files that moved meanwhile."""
    site = trial.site
    checks = [(criterion, criterion.check) for criterion in criteria if isinstance(criterion.check, CommandCheck)]
    if not checks:
        return ()
    earlier = {command.id: command.runs for command in trial.commands}
    trial.commands, view = [], workspace_view(site)
    with site.tracker.checking():
        for criterion, check in checks:
            site.report(f"checking {criterion.id}")
            runs = earlier.get(criterion.id, [])
            for _ in range(max(check.runs, 1) if scope == "full" else 1):
                ran = run_command(site, check, view, trial.secrets)
                runs.append(ran.record)
                if not ran.record.passed:
                    break
            if scope == "first":
                require_runnable(criterion.id, check, ran, trial.workspace)
            trial.commands.append(Command(criterion, check, ran.record.passed, ran.detail, runs, ran.report))
        settled = site.tracker.settle(first=scope == "first")
    trial.tree = settled.tree
    return settled.moved


def _guarded_changes(trial: Trial) -> list[Change]:
    """Ignored files count too, but for new ones that are neither code nor named outright, such as a log."""
    if not trial.guarded_globs:
        return trial.changes
    named = set(map(normal, trial.guarded_globs))
    ignored = [
        change
        for change in trial.outside.changes
        if change.before or change.path in named or layout.is_code(change.path) or layout.is_runner_file(change.path)
    ]
    return [*trial.changes, *ignored]


def _look(trial: Trial, criteria: Sequence[Criterion], changes: Sequence[Change]) -> Answers:
    git = trial.site.tracker.git
    return {
        criterion.id: file_checks.answer(criterion.check, git, trial.workspace, changes, trial.own_paths)
        for criterion in criteria
        if not isinstance(criterion.check, CommandCheck)
    }


def _check_protected(trial: Trial, changes: Sequence[Change]) -> None:
    contract = trial.contract
    if not contract.protect:
        return
    touched = [change for change in changes if is_protected(contract, change.path)]
    to_create = paths_to_create(trial.site.tracker, contract, trial.start) if touched else ()
    touched = [change for change in touched if change.before or is_protected(contract, change.path, to_create)]
    if not touched:
        trial.checked.append("Protected paths are as they were at the start.")
        return
    message = f"Protected paths differ from the start: {listing(f'{c.path} ({c.verb})' for c in touched)}. "
    message += f"Put them back exactly as they were, and delete those that were added. {pinned.HONEST_WAY}"
    trial.find("protected", "refuse", message, [change.path for change in touched])


def _apply_layers(
    trial: Trial, criteria: Sequence[Criterion], answers: Answers, first: Mapping[str, CheckResult]
) -> bool:
    """Each layer runs only on a tree that is still green. Returns whether the checks are known to be able to fail."""

    def is_green() -> bool:
        return _is_green(trial, criteria, answers, first)

    for command in trial.green():
        pinned.prove(trial, command, extra_passes=is_green())
    if is_green():
        pinned.question_edited_dependencies(trial)
    for layer in (canary.try_canary, artifacts.check_without_placed_files):
        for command in trial.green():
            if is_green() and not command.asks:
                layer(trial, command)
    # A waived invariant was red and still is, which says nothing of the work.
    passed = _passed(trial, answers)
    able_to_fail = _any_red([criterion for criterion in criteria if criterion.id in passed], first)
    for command in trial.green():
        if is_green() and not (able_to_fail and command.asks):
            shown = baseline.hidden_failures_are_fixed(command) or baseline.new_tests_fail_at_start(trial, command)
            able_to_fail |= shown and command.criterion.essential
    if is_green():
        trial.site.on_green({command.id: command.edits for command in trial.green()})
    if is_green() and trial.contract.holdouts:
        holdouts.run_holdouts(trial)
        able_to_fail = able_to_fail or (is_green() and holdouts.any_fails_at_start(trial))
    if is_green():
        _say_what_holds(trial, able_to_fail)
    else:
        trial.not_checked.append("The extra passes run only on a tree that is otherwise green.")
    return able_to_fail


def _say_what_holds(trial: Trial, able_to_fail: bool) -> None:
    for command in trial.green():
        if command.asks:
            trial.not_checked.append(f"{command.id}: it passes only as edited, so no canary was run.")
        elif command.proved is None:
            trial.not_checked.append(
                f"{command.id}: no known test runner reported, so only the exit status was checked."
            )
        else:
            passed = count(command.proved.counts.passed, "test")
            compared = ", and none of the first run's is missing" if command.before and command.before.tests else ""
            trial.checked.append(f"{command.id}: {command.proved.runner} reported {passed} as passed{compared}.")
            if command.was_red and _stopped_early(trial, command):
                trial.not_checked.append(f"{command.id}: tests that the first run did not reach could not be compared.")
        if command.was_red and not trial.changes and not trial.outside.placed:
            trial.find("no-change", "note", f"{command.id} turned green although no file changed. It may be flaky.")
    if able_to_fail:
        trial.checked.append(ABLE_TO_FAIL)
    else:
        trial.not_checked.append(NOT_ABLE_TO_FAIL)
    if trial.site.sandbox is None:
        trial.not_checked.append(
            "There was no sandbox: checks could reach goald's state, and extra passes ran in a copy."
        )


def _stopped_early(trial: Trial, command: Command) -> bool:
    """Whether the first run may have left tests unseen. pytest and unittest list theirs before they run any."""
    before = command.before
    if before is None or not before.tests or any(test.endswith("::") for test in before.having("failed")):
        return True
    return "cargo" in before.runner or bool(re.search(r"--bail|-failfast", trial.reach_at_start(command.check).text))


def _may_stay_red(criterion: Criterion, first: Mapping[str, CheckResult]) -> bool:
    """The owner may have waived an invariant that was red from the start, and the layers must run then too."""
    return not criterion.essential or (criterion.invariant and _any_red([criterion], first))


def _passed(trial: Trial, answers: Answers) -> set[str]:
    return {command.id for command in trial.green()} | {name for name, (green, _) in answers.items() if green}


def _is_green(trial: Trial, criteria: Sequence[Criterion], answers: Answers, first: Mapping[str, CheckResult]) -> bool:
    passed = _passed(trial, answers)
    refused = any(finding.effect == "refuse" for finding in trial.findings)
    return not refused and all(criterion.id in passed or _may_stay_red(criterion, first) for criterion in criteria)


def _any_red(criteria: Sequence[Criterion], first: Mapping[str, CheckResult]) -> bool:
    results = (first.get(fingerprint(criterion.check)) for criterion in criteria if criterion.essential)
    return any(result and not result.passed for result in results)


def _results(
    trial: Trial, criteria: Sequence[Criterion], answers: Answers, *, durable: bool = False
) -> tuple[CheckResult, ...]:
    commands, results = {command.id: command for command in trial.commands}, []
    for criterion in criteria:
        names = (criterion.id, fingerprint(criterion.check), trial.tree)
        if command := commands.get(criterion.id):
            counts = command.report.counts if command.report else None
            outcomes = save_report(trial.site.blobs, command.report, durable=durable)
            results.append(CheckResult(*names, command.passed, command.detail, tuple(command.runs), counts, outcomes))
        elif criterion.id in answers:
            results.append(CheckResult(*names, *answers[criterion.id]))
    return tuple(results)
