"""Pinned tests and the positive signal: green counts only if the original tests pass under the original set-up."""

import difflib
import re

from goald.proof import layout, sources
from goald.proof.commands import Ran
from goald.proof.dependencies import edited_by_hand
from goald.proof.outcomes import Comparison, Shortfall
from goald.proof.reports import Report, file_of
from goald.proof.setup import Setup
from goald.proof.site import listing
from goald.proof.trial import Command, Trial
from goald.proof.views import Edits, File, read_edited
from goald.text import clip_start, count

HONEST_WAY = "If the goal cannot be met honestly, say that it is blocked or impossible, and why."
_DIFF_BYTES_MAX = 1 << 20
_DIFF_PATHS_MAX = 500


def prove(trial: Trial, command: Command, *, extra_passes: bool) -> None:
    """Without `extra_passes`, a check whose set-up changed keeps its own result until the tree is otherwise green."""
    setup = Setup(trial, command)
    edits = setup.edits()
    if command.before and command.report is None and not edits:  # A stamp file may have told make not to run them.
        edits = {path: trial.undo.get(path) for path in trial.outside.placed}
    if not edits:
        _accept(trial, command, {}, command.report)
    elif extra_passes:
        _run_pinned(trial, command, setup, edits)


def _run_pinned(trial: Trial, command: Command, setup: Setup, edits: dict[str, File | None]) -> None:
    ran = trial.run_in_view(command, "pinned", edits)
    used, shortfall = edits, _shortfall(trial, command, edits, ran.report)
    originals = (
        [test for test in ran.report.having("failed", "unrun") if not trial.is_new(file_of(test))] if ran.report else []
    )
    if not ran.record.passed and not (ran.report and any(ran.report.tests[test] == "failed" for test in originals)):
        passed = ran.report is not None and not originals and _has_all_originals(command, ran.report)
        wider = setup.for_new_tests(edits, originals_passed=passed)
        if wider != edits:
            used, ran = wider, trial.run_in_view(command, "pinned", wider)
            shortfall = _shortfall(trial, command, wider, ran.report)
    if ran.record.passed and (not shortfall.faults or _shortfall(trial, command, {}, command.report).faults):
        _accept(trial, command, used, ran.report)
        if command.passed:
            trial.checked.append(f"{command.id} also passes with the original {listing(sorted(edits), 3)}.")
    else:
        _ask_about_edits(trial, command, sorted(used or edits), ran, shortfall)


def _has_all_originals(command: Command, report: Report) -> bool:
    due = command.before.having("passed", "failed", "unrun") if command.before else []
    return all(report.tests.get(test) == "passed" for test in due if not test.endswith("::"))


def _shortfall(trial: Trial, command: Command, edits: Edits, report: Report | None) -> Shortfall:
    if command.check.exit != 0 or re.search(r"(^|[;&|(]\s*)! ", command.check.run):  # It wants tests to fail.
        return Shortfall()
    allowed = [path for path in trial.undo if trial.may_edit(path)]
    allowed_setup = any(layout.is_runner_file(path) and not layout.is_test(path) for path in allowed)
    allowed_setup |= not trial.reach_at_start(command.check).judges.isdisjoint(allowed)

    def is_exempt(test: str) -> bool:
        file = file_of(test)
        return allowed_setup or (bool(allowed) and (trial.may_edit(file) or not layout.is_code(file)))

    if report is None and allowed_setup:
        return Shortfall()
    comparison = Comparison(
        command.before, command.was_red, is_exempt, lambda p: read_edited(trial.workspace, edits, p)
    )
    return comparison.shortfall(report)


def _accept(trial: Trial, command: Command, edits: Edits, report: Report | None) -> None:
    shortfall = _shortfall(trial, command, edits, report)
    command.edits, command.proved = edits, report
    if shortfall.faults:
        message = f"It exited {command.check.exit}, but that is not enough. {shortfall.describe()} "
        trial.refuse(command, "tests-missing", message + f"Undo what stops them, and make them pass. {HONEST_WAY}")
    elif shortfall.doubts:
        message = f"{count(len(shortfall.doubts), 'test')} that passed at the start no longer run: "
        message += f"{listing(shortfall.doubts)}. Bring them back, unless the goal means them to go."
        ask(trial, command, message, [change.path for change in trial.changes])
    elif report and _is_hollow(trial, command, report):
        message = "Every test that it runs is new, and none of them asserts anything. Write tests that can fail."
        trial.refuse(command, "hollow-tests", message)


def _is_hollow(trial: Trial, command: Command, report: Report) -> bool:
    tests = report.having("passed")
    if not command.was_red or not tests or not all(trial.is_new(file_of(test)) for test in tests):
        return False
    helpers = (path for path, original in trial.undo.items() if original is None and layout.is_test(path))
    return not any(sources.asserts_something(trial.current(path) or "") for path in {*map(file_of, tests), *helpers})


def _ask_about_edits(trial: Trial, command: Command, paths: list[str], ran: Ran, shortfall: Shortfall) -> None:
    verbs = {change.path: change.verb for change in (*trial.outside.changes, *trial.changes)}
    named = listing(f"{path} ({verbs.get(path, 'added')})" for path in paths)
    why = shortfall.describe() if shortfall.faults and ran.report else clip_start(ran.detail, 500)
    message = f"It passes only with the changes to tests or their set-up: {named}. With the originals: {why}\n"
    message += "Put these back as they were and fix the code. If the goal needs the changes, leave them and say why: "
    ask(trial, command, message + "the owner then decides.", paths)


def ask(trial: Trial, command: Command, message: str, paths: list[str]) -> None:
    if not command.criterion.essential:
        trial.refuse(command, "test-edits", message, paths)
        return
    command.asks = True
    trial.find("test-edits", "ask", f"{command.id}: {message}", paths, _diff(trial, paths[:_DIFF_PATHS_MAX]))


def question_edited_dependencies(trial: Trial) -> None:
    """An installed package cannot be put back, so there is no telling whether green depends on an edit to it."""
    turned = [command for command in trial.green() if command.was_red and command.criterion.essential]
    programs = {program for command in turned for program in trial.reach_at_start(command.check).programs}
    edited = edited_by_hand(trial.workspace, trial.outside, programs, trial.began_ns) if turned else []
    patched = any(change.path.endswith(".patch") for change in trial.changes)
    if (edited := [path for path in edited if not trial.may_edit(path)]) and not patched:
        message = f"Installed packages were edited in place, where no diff shows it: {listing(edited)}. "
        ask(trial, turned[0], message + "Install them afresh, and fix the project's own code.", edited)


def _diff(trial: Trial, paths: list[str]) -> bytes:
    store, visible = trial.site.tracker.store, {change.path for change in trial.changes}
    shown = [path for path in paths if path in visible]
    patch = store.patch(trial.start, trial.tree, paths=shown, bytes_max=_DIFF_BYTES_MAX) if shown else b""
    for path in (path for path in paths if path not in visible):
        text = f"Ignored by git, and changed: {path}\n"
        if layout.is_code(path) or layout.is_runner_file(path):  # Other ignored files often hold secrets.
            before, now = ((content or "").splitlines(True) for content in (trial.original(path), trial.current(path)))
            text += "".join(difflib.unified_diff(before, now, f"a/{path}", f"b/{path}"))
        patch += text.encode(errors="replace")
    return patch[:_DIFF_BYTES_MAX]
