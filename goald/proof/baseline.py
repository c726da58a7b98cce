"""What the start tree says: whether the checks are able to fail, and what the owner should know before any work."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from goald.domain.contract import AbsentCheck, CommandCheck, ContainsCheck, Criterion, FileCheck, fingerprint
from goald.domain.evidence import CheckResult
from goald.files import remove_folder
from goald.proof import file_checks, layout, sources
from goald.proof.commands import run_command
from goald.proof.guards import paths_to_create
from goald.proof.patterns import matcher, normal
from goald.proof.reports import file_of, load_report, name_of, save_report
from goald.proof.site import is_within, listing
from goald.proof.trial import Command, Trial
from goald.proof.views import throwaway
from goald.text import count


def add_notes(trial: Trial, results: Sequence[CheckResult]) -> None:
    contract = trial.contract
    invariants = {criterion.id for criterion in contract.criteria if criterion.invariant}
    for result in results:
        if result.passed and result.criterion not in invariants:
            message = f"{result.criterion} is green before any work, so its passing will prove nothing by itself."
            trial.find("already-green", "note", message)
    for command in trial.green():
        if command.report and command.report.having("failed"):
            trial.find("hidden-failures", "note", f"{command.id} exits 0 although tests fail. Does a pipe hide that?")
        elif command.report and not command.report.having("passed"):
            trial.find("no-tests", "note", f"{command.id} exits 0 without running a test. Does its filter match any?")
    for glob in dict.fromkeys(trial.guarded_globs):
        if not any(map(matcher((glob,)), trial.start_paths)) and not (trial.workspace / normal(glob)).exists():
            trial.find("matches-nothing", "note", f"{listing([glob])} matches no file, so it only bars new ones.")
    if to_create := paths_to_create(trial.site.tracker, contract, trial.start):
        message = f"A check names {listing(to_create)}, which is protected but missing. The agent may create it."
        trial.find("to-create", "note", message, to_create)


def faults(trial: Trial, results: Sequence[CheckResult]) -> tuple[str, ...]:
    """Red invariants, but for those that will turn green with a criterion."""
    red = {result.criterion for result in results if not result.passed}
    criteria = [criterion for criterion in trial.contract.criteria if criterion.id in red]
    goals = [criterion for criterion in criteria if not criterion.invariant]
    failing = {c.id: set(c.report.having("failed")) for c in trial.commands if c.report}
    covered = {test for criterion in goals for test in failing.get(criterion.id, ())}

    def is_covered(invariant: Criterion) -> bool:
        if any(_what_runs(goal) == _what_runs(invariant) for goal in goals):
            return True
        return bool(failing.get(invariant.id)) and failing[invariant.id] <= covered

    return tuple(criterion.id for criterion in criteria if criterion.invariant and not is_covered(criterion))


def _what_runs(criterion: Criterion) -> object:
    return criterion.check.run if isinstance(criterion.check, CommandCheck) else criterion.check


def run_at_start(trial: Trial, criterion: Criterion) -> CheckResult:
    """For a check that an amendment brought."""
    check, site = criterion.check, trial.site
    site.report(f"{criterion.id}: start run")
    if isinstance(check, CommandCheck):
        with throwaway(site, "start", trial.undo) as view:
            ran = run_command(site, check, view, trial.secrets)
        record, outcomes = ran.record, save_report(site.blobs, ran.report, durable=True)
        return CheckResult(
            criterion.id, fingerprint(check), trial.start, record.passed, ran.detail, (record,), record.tests, outcomes
        )
    root = trial.workspace
    folder = Path(tempfile.mkdtemp(dir=site.scratch)).resolve()
    git = site.tracker.store.git(folder / "tree", GIT_INDEX_FILE=str(folder / "index"))
    looks_at = [normal(check.path)] if isinstance(check, FileCheck | ContainsCheck) else []
    if isinstance(check, AbsentCheck) or any(is_within(change.path, looks_at) for change in trial.changes):
        root = folder / "tree"
        root.mkdir()
        git("read-tree", "--reset", "-u", trial.start)
    passed, detail = file_checks.answer(check, git, root, [], trial.own_paths)
    remove_folder(folder)
    return CheckResult(criterion.id, fingerprint(check), trial.start, passed, detail)


def recall(trial: Trial, first: Mapping[str, CheckResult]) -> None:
    for command in trial.commands:
        if result := first.get(fingerprint(command.check)):
            command.was_red, command.first_detail = not result.passed, result.detail
            command.before = load_report(trial.site.blobs, result.outcomes) if command.passed else None


def hidden_failures_are_fixed(command: Command) -> bool:
    """For a command such as `pytest | tail`, which is green whatever the tests do."""
    failed = [test for test in command.before.having("failed") if name_of(test)] if command.before else []
    if command.was_red or command.proved is None:
        return False
    return bool(failed) and all(command.proved.tests.get(t) == "passed" for t in failed)


def new_tests_fail_at_start(trial: Trial, command: Command) -> bool:
    """Runs today's tests against the start's code, and notes new tests that pass there too."""
    edited = {path for path in trial.undo if layout.is_test(path)}
    if all(sources.is_hollow(path, trial.current(path) or "") for path in edited):
        return False
    start_code = {path: file for path, file in trial.undo.items() if path not in edited}
    if command.report is None or command.before is None:
        if command.was_red or trial.reach_at_start(command.check).only_looks:
            return False
        ran = trial.run_in_view(command, "start", start_code)
        return not ran.record.passed and ran.ended.ending == "exited"
    new = [test for test in command.report.having("passed") if test not in command.before.tests]
    new = [test for test in new if f"{file_of(test)}::" not in command.before.having("failed")]
    if command.was_red and not new:
        return False
    report = trial.run_in_view(command, "start", start_code).report
    outcomes = report.tests if report else {}
    if never_red := [test for test in new if outcomes.get(test) == "passed"]:
        message = f"{count(len(never_red), 'new test')} would have passed before the work too: {listing(never_red, 4)}."
        trial.find("never-red", "note", message)
    passing_files = set(map(file_of, command.report.having("passed")))
    failed = [
        test for test, outcome in outcomes.items() if outcome == "failed" and command.before.tests.get(test) != outcome
    ]
    red = [t for t in failed if command.report.tests.get(t) == "passed" or _is_among(file_of(t), passing_files)]
    if red:
        trial.checked.append(f"{command.id}: new tests fail on the start tree: {listing(red, 3)}.")
    return bool(red) or (report is not None and not outcomes and bool(new))  # With none, they did not even compile.


def _is_among(file: str, files: set[str]) -> bool:
    return any(name == file or name.endswith(f"/{file}") for name in files)
