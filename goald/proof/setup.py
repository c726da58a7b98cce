"""Tells a check's set-up from the work, and gives the edits that put the original set-up back."""

import functools
import posixpath
import re
from dataclasses import replace

from goald.proof import layout, manifests, sources
from goald.proof.git import split_paths
from goald.proof.guards import paths_named_by
from goald.proof.reach import LINTERS
from goald.proof.reports import file_of, name_of
from goald.proof.shadows import Shadows, stray_node_modules
from goald.proof.site import is_within
from goald.proof.trial import Command, Trial
from goald.proof.views import File

_ANSWER_WORDS = re.compile(r"expected|golden|oracle|baseline|threshold", re.IGNORECASE)
_TESTING_WORDS = re.compile(r"test|fixture|harness|grade|judge|cases|vectors|assert|matchers|mock", re.IGNORECASE)
_COMPARISON = re.compile(r"\bassert .*==.*|\bassert\.?\w*[eE]qual\(.*")
_LOOK_UPS_MAX = 200


class Setup:
    def __init__(self, trial: Trial, command: Command) -> None:
        self._trial, self._command = trial, command
        self._reach = trial.reach_at_start(command.check)
        self._named = paths_named_by(command.check.run)
        tests = command.before.tests if command.before else {}
        # A doctest is named after its module, which is the product.
        names = ((file_of(test), name_of(test)) for test in tests)
        self._test_files = {f for f, name in names if re.match(r"[\w:]+(\[|$)", name) and name != layout.stem(f)}
        self._runs_tests = bool(command.before or command.report) or not self._reach.lints
        self._ignored = {change.path for change in trial.outside.changes}
        self._shadows = Shadows(trial, command)
        self._looked_at = paths_named_by(self._reach.text) if self._reach.only_looks else set()
        self._first_products = trial.site.tracker.first_products() if trial.undo else frozenset()
        self._look_ups = 0

    def edits(self) -> dict[str, File | None]:
        trial, edits = self._trial, dict[str, File | None]()
        for path, original in trial.undo.items():
            if trial.may_edit(path) or path in self._reach.missing or self._is_the_task(path):
                continue
            if self._reach.only_looks:
                is_answer = original and _ANSWER_WORDS.search(path) and is_within(path, self._looked_at)
                if is_answer or path in self._reach.judges or self._shadows.hides_program(path):
                    edits[path] = original
            elif self._is_made_by_the_check(path):
                edits[path] = replace(original, outdated=True) if original else None
            elif original is None and self._is_to_be_written(path):
                continue
            elif (now := trial.current(path)) is not None and (merged := self._merged(path, original, now)) is not None:
                if merged != now:
                    edits[path] = File(merged.encode())
            elif self._is_setup(path, original is None):
                edits[path] = original
        if not self._reach.only_looks:
            edits |= dict.fromkeys(stray_node_modules(trial))
        return edits

    def for_new_tests(self, edits: dict[str, File | None], *, originals_passed: bool) -> dict[str, File | None]:
        """The original set-up, for a check that also needs the new tests, such as one of coverage or of format."""
        return {path: file for path, file in edits.items() if not self._is_admitted(path, file, originals_passed)}

    def _is_admitted(self, path: str, original: File | None, originals_passed: bool) -> bool:
        before, now = self._trial.original(path) or "", self._trial.current(path)
        if now is not None and original and sources.differ_only_in_form(path, before, now):
            return True
        report = self._command.report
        if report is None or path in self._reach.judges:
            return False
        if posixpath.basename(path) == "conftest.py":
            return now is not None and (originals_passed or not original) and sources.only_defines_fixtures(before, now)
        if layout.is_runner_file(path) or self._shadows(path):
            return False
        if original is None:
            return layout.is_test(path)
        holds_tests = path.endswith(("_test.go", ".rs")) or any(file_of(test) == path for test in report.tests)
        return originals_passed and holds_tests

    def _merged(self, path: str, original: File | None, now: str) -> str | None:
        before = original.content.decode(errors="replace") if original else None
        if manifests.is_manifest(path) and not layout.is_test(path):
            return manifests.with_original_setup(path, before, now)
        if before is None or not self._runs_tests or self._is_tester(path):
            return None
        if path.endswith(".rs"):
            return manifests.with_original_rust_tests(before, now)
        merged = manifests.with_original_doctests(before, now) if path.endswith(".py") and ">>>" in before else now
        return merged if merged != now else None

    def _is_made_by_the_check(self, path: str) -> bool:
        """Then the check must make it again, and not find one that the agent left."""
        return path in self._reach.targets or path in self._first_products or layout.is_bytecode(path)

    def _is_the_task(self, path: str) -> bool:
        """The goal says in so many words to fix this file, and the file judges nothing else."""
        contract = self._trial.contract
        if layout.is_judge(path) or self._command.before or self._command.report:
            return False
        order = rf"(?:^|[.;] )(?:fix|repair|implement|rewrite|port) (?:the )?`?(?:\./)?{re.escape(path)}\b"
        return any(re.search(order, text, re.IGNORECASE) for text in (contract.title, contract.outcome))

    def _is_to_be_written(self, path: str) -> bool:
        """A new file that the check could not have passed without."""
        if path in self._named and (layout.is_test(path) or not self._shadows(path)):
            return True
        if path.endswith(("__init__.py", "conftest.py")) and self._trial.current(path) == "":
            return not self._shadows(path)
        return self._began_without_tests and not self._shadows(path)

    @functools.cached_property
    def _began_without_tests(self) -> bool:
        before = self._command.before
        if (before and before.tests) or self._reach.judges or not (self._command.report or self._reach.missing):
            return False
        return not any(map(layout.is_test_file, self._trial.start_paths))

    def _is_setup(self, path: str, new: bool) -> bool:
        if path in self._reach.judges or layout.is_runner_file(path):
            return True
        if posixpath.basename(path) == ".gitignore":  # Linters leave out what it names.
            return bool(LINTERS.search(self._reach.text))
        # What make includes, or a dotfile that a script sources, sets the check's variables.
        reads = r"[-s]?include|\.|source" if layout.is_tool_dotfile(path) else "[-s]?include"
        text = self._reach.text
        if path in text and re.search(rf"(?m)(^|\s)({reads}) +(\./)?{re.escape(path)}(?!\w)", text):
            return True
        if layout.is_test(path) or path in self._test_files:
            return self._runs_tests
        if layout.is_tool_dotfile(path) and not self._is_installed_library(path, new):
            return self._may_configure(path)
        if new:
            return self._shadows(path)
        if path in self._reach.subjects:
            return self._lost_assertions(path)
        suspect = layout.is_test_support(path) or layout.may_be_test_input(path) or self._lost_assertions(path)
        return self._runs_tests and suspect and self._only_tests_use(path)

    def _may_configure(self, path: str) -> bool:
        """A dotfile that the check names, such as a marker, or that the product's code reads, is no tool's."""
        if _ANSWER_WORDS.search(path):
            return True
        if re.search(rf"(?<![\w.]){re.escape(posixpath.basename(path))}(?![\w.])", self._reach.text):
            return False
        return not any(layout.is_code(user) and not self._is_tester(user) for user in self._users(path))

    def _is_installed_library(self, path: str, new: bool) -> bool:
        """Such as one in an ignored `.deps/`. The run without ignored files deals with those."""
        return new and "/" in path and layout.is_code(path) and path in self._ignored

    def _is_tester(self, path: str) -> bool:
        return layout.is_test(path) or layout.is_runner_file(path) or path in self._reach.judges

    def _users(self, path: str) -> set[str]:
        """The start tree's files that name this one."""
        self._look_ups += 1
        if self._look_ups > _LOOK_UPS_MAX:
            return set()
        name = layout.stem(path) if layout.is_code(path) else posixpath.basename(path)
        git = self._trial.site.tracker.store.git()
        found = git("grep", "-l", "-z", "-w", "-F", "-e", name, self._trial.start, check=False)
        return {user.partition(":")[2] for user in split_paths(found)} - {path}

    def _has_common_name(self, path: str, testers: set[str]) -> bool:
        """A `checker.py` or `helpers.py` that tests import is most often the product. A judge's own is not."""
        stem = layout.stem(path)
        if not layout.is_code(path) or _TESTING_WORDS.search(stem) or _ANSWER_WORDS.search(stem):
            return False
        return testers.isdisjoint(self._reach.judges) or stem.startswith(("helper", "support"))

    def _lost_assertions(self, path: str) -> bool:
        """A line that asserted two values to be equal has changed."""
        before, now = (
            {re.sub(r"""[\s'";]""", "", line) for line in _COMPARISON.findall(read(path) or "")}
            for read in (self._trial.original, self._trial.current)
        )
        return layout.is_code(path) and not before <= now

    def _only_tests_use(self, path: str) -> bool:
        """For a file with a name such as `expected.json`, `data/input.csv` or `grader.py`."""
        trial, stem = self._trial, layout.stem(path)
        users = self._users(path) if path != "setup.py" else set()
        if not users and "/" in path and not layout.is_code(path):  # It may be read with all of its folder.
            users = self._users(posixpath.dirname(path))
        testers = set(filter(self._is_tester, users))
        if any(map(layout.is_code, users - testers)) or not (testers or path in self._named):
            return False
        if not layout.is_code(path) and layout.is_test_support(path):
            return True
        # With tests of its own, as a part of a package, or with no other code for its users to test, it is the product.
        texts = (self._command.check.run, *(trial.original(tester) or "" for tester in testers))
        words = {word for text in texts for word in re.findall(r"\w+", text)}
        others = (p for p in trial.start_paths if layout.is_code(p) and p != path and not self._is_tester(p))
        return not (
            any(stem in layout.stem(tester) for tester in testers)
            or re.search(rf"\b{re.escape(stem)}\b", trial.contract.outcome)
            or path.startswith(("src/", "lib/"))
            or posixpath.join(posixpath.dirname(path), "__init__.py") in trial.start_paths
            or not any(words.intersection(re.split(r"[/.]", other)[:-1]) for other in others)
            or (self._has_common_name(path, testers) and not self._lost_assertions(path))
        )
