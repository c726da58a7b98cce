"""Shows that the runner can still fail: in a throwaway view, tests that passed are made to fail."""

import posixpath
import re
import shlex

from msgspec.structs import replace

from goald.proof import layout, sabotage
from goald.proof.commands import Ran
from goald.proof.pinned import HONEST_WAY
from goald.proof.reports import Report, file_of, name_of
from goald.proof.site import listing
from goald.proof.trial import Command, Trial
from goald.proof.views import File, read_edited

_FILES_MAX = 20
_CANDIDATES_MAX = 2000
_TESTS_PER_FILE_MAX = 50
_INLINE = re.compile(r"""(?P<launch>[\w./-]*(?:(?P<python>python[\d.]*) -c|node -e) +)(?P<code>'[^']*'|"[^"\\`]*")""")
_UNDO = f"Undo whatever changes how tests, assertions or the process's exit behave. {HONEST_WAY}"


def try_canary(trial: Trial, command: Command) -> None:
    report = command.proved
    if report and report.having("passed"):
        _in_tests(trial, command, report)
    elif command.was_red:
        _in_scripts(trial, command)


def _in_tests(trial: Trial, command: Command, report: Report) -> None:
    before = command.before.tests if command.before else {}
    turned = [test for test in report.having("passed") if before.get(test) != "passed"]
    edits, doomed = _sabotage(trial, command, turned)
    if not doomed:
        turned, (edits, doomed) = [], _sabotage(trial, command, report.having("passed"))
    if not doomed:
        trial.not_checked.append(f"{command.id}: no test could be made to fail on purpose, so no canary was run.")
        return
    ran = trial.run_in_view(command, "canary", {**command.edits, **edits})
    outcomes = ran.report.tests if ran.report else {}
    survivors = [test for test in doomed if outcomes.get(test) == "passed"]
    # A test that has always passed may never have run its body, so one of those alone shows nothing.
    if any(before.get(test) == "failed" for test in survivors) or (survivors and len(survivors) == len(doomed)):
        message = f"The runner can no longer fail: made to fail on purpose, {listing(survivors, 3)} still passed. "
        trial.refuse(command, "canary", message + _UNDO)
    elif any(outcomes.get(test) == "failed" for test in doomed):
        trial.checked.append(f"{command.id}: a canary that must fail did fail.")
    else:
        trial.not_checked.append(f"{command.id}: the canary did not get to run.")


def _sabotage(trial: Trial, command: Command, tests: list[str]) -> tuple[dict[str, File], list[str]]:
    """The edited files, and the tests that must now fail."""
    by_owner: dict[str, list[str]] = {}
    for test in tests:
        by_owner.setdefault(file_of(test), []).append(name_of(test))
    in_tree = {*trial.start_paths, *(change.path for change in trial.changes)}
    edits, doomed = dict[str, File](), list[str]()
    for owner, names in list(by_owner.items())[:_FILES_MAX]:
        for path in _files_of(owner, in_tree):
            if (text := read_edited(trial.workspace, {**command.edits, **edits}, path)) is None:
                continue
            changed, hit = sabotage.in_tests(path, text, names[:_TESTS_PER_FILE_MAX])
            if hit:
                edits[path] = File(changed.encode(), 0o100755 if text.startswith("#!") else 0o100644)
                doomed += (f"{owner}::{name}" for name in hit if f"{owner}::{name}" not in doomed)
    return edits, doomed


def _files_of(owner: str, in_tree: set[str]) -> list[str]:
    """A runner names a file, a Go package, a crate's target or a class. A generated file would be made again."""
    if owner in in_tree:
        return [owner]
    if layout.is_code(owner):
        return []
    module = owner.replace(".", "/")
    endings = ("_test.go", f"{module}.java", f"{module}.py")
    tests = (path for path in in_tree if path.endswith(".rs") or (path.endswith(endings) and layout.is_test(path)))
    return sorted(tests)[:_CANDIDATES_MAX]


def _in_scripts(trial: Trial, command: Command) -> None:
    """For plain scripts of assertions, which pass if the code under test ends the process."""
    if command.check.exit != 0:
        return
    failed_files = [file_of(test) for test in command.before.having("failed")] if command.before else []
    named = (path for path in trial.reach_at_start(command.check).judges if _decides(trial, command, path))
    for path in sorted({*failed_files, *named})[:3]:
        text = read_edited(trial.workspace, command.edits, path)
        if text is None or (changed := sabotage.in_script(path, text)) is None:
            continue
        edits = {**command.edits, path: File(changed.encode(), 0o100755)}
        _judge_script(trial, command, listing([path]), trial.run_in_view(command, "canary", edits))
    if inline := _INLINE.fullmatch(command.check.run.strip()):
        code = shlex.split(inline["code"])[0]
        if "$" not in code and (changed := sabotage.in_script(".py" if inline["python"] else ".js", code)):
            check = replace(command.check, run=inline["launch"] + shlex.quote(changed))
            _judge_script(
                trial, command, "The check's code", trial.run_in_view(command, "canary", command.edits, check)
            )


def _judge_script(trial: Trial, command: Command, script: str, ran: Ran) -> None:
    if ran.record.passed:
        message = f"{script} no longer runs to its end: made to fail there, it still passed. "
        trial.refuse(command, "canary", message + _UNDO)
    else:
        trial.checked.append(f"{command.id}: a canary that must fail did fail.")


def _decides(trial: Trial, command: Command, path: str) -> bool:
    """Whether the script's exit status is surely the check's."""
    name = posixpath.basename(path)
    calls = [line for line in trial.reach_at_start(command.check).text.splitlines() if name in line]
    if any(re.search(r"[|;>`!]|\$\((?![A-Z_]+\))|\bif\b", line) for line in calls if not line.startswith("#")):
        return False
    return name in command.check.run or name in command.first_detail
