"""Tells a check's set-up from the work, and gives the edits that put the original set-up back."""

import functools
import os
import posixpath
import re
import shutil
import sys
from pathlib import Path

from goald.proof import layout, manifests, sources
from goald.proof.git import split_paths
from goald.proof.guards import paths_named_by
from goald.proof.reports import file_of, name_of
from goald.proof.site import is_within
from goald.proof.trial import Command, Trial
from goald.proof.views import File

_RUNNER_MODULES = frozenset({"pytest", "_pytest", "pluggy", "py", "iniconfig", "coverage", "mypy", "ruff", "flake8"})
_ANSWER_WORDS = re.compile(r"expected|golden|oracle|baseline|threshold", re.IGNORECASE)
_COMMON_NAMES = ("helper", "helpers", "support", "compare", "eval", "evaluate", "snapshot")
_LOOK_UPS_MAX = 30


class Setup:
    def __init__(self, trial: Trial, command: Command) -> None:
        self._trial, self._command = trial, command
        self._reach = trial.reach_at_start(command.check)
        self._named = paths_named_by(command.check.run)
        tests = command.before.tests if command.before else {}
        # A doctest's name is dotted, and its file is the product.
        self._test_files = {file_of(test) for test in tests if re.match(r"[\w:]+(\[|$)", name_of(test))}
        self._test_files = {file for file in self._test_files if "test" in (trial.original(file) or "")}
        self._runs_tests = bool(command.before or command.report) or not self._reach.lints
        self._ignored = {change.path for change in trial.outside.changes}
        self._look_ups = 0

    def edits(self) -> dict[str, File | None]:
        trial, edits = self._trial, dict[str, File | None]()
        for path, original in trial.undo.items():
            if trial.may_edit(path) or path in self._reach.missing or self._is_the_task(path):
                continue
            if self._reach.only_looks:
                if original and _ANSWER_WORDS.search(path) and is_within(path, self._named):
                    edits[path] = original
            elif original is None and self._is_to_be_written(path):
                continue
            elif (now := trial.current(path)) is not None and (merged := self._merged(path, original, now)) is not None:
                if merged != now:
                    edits[path] = File(merged.encode())
            elif self._is_setup(path, original is None):
                edits[path] = original
        if not self._reach.only_looks:
            edits |= dict.fromkeys(filter(self._is_stray_node_modules, trial.outside.dependency_folders))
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
        if (
            path.endswith(".py")
            and ">>>" in before
            and (merged := manifests.with_original_doctests(before, now)) != now
        ):
            return merged
        return None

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
        if layout.is_test(path) or path in self._test_files:
            return self._runs_tests
        if layout.is_tool_dotfile(path) and not self._is_installed_library(path, new):
            return self._may_configure(path)
        if new:
            return self._shadows(path)
        if path in self._reach.subjects:
            return self._lost_assertions(path)
        return self._runs_tests and layout.is_test_support(path) and self._only_tests_use(path)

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

    def _lost_assertions(self, path: str) -> bool:
        def assertions(text: str | None) -> set[str]:
            lines = re.findall(r"(?m)^\s*assert\b.*", text or "")
            return {re.sub(r"""[\s'";]""", "", line) for line in lines if re.search(r"\w\(.*(==|,)", line)}

        return not assertions(self._trial.original(path)) <= assertions(self._trial.current(path))

    def _only_tests_use(self, path: str) -> bool:
        """For a file with a name such as `expected.json` or `grader.py`."""
        stem, contract = layout.stem(path), self._trial.contract
        users = self._users(path) if path != "setup.py" else set()
        testers = set(filter(self._is_tester, users))
        if any(map(layout.is_code, users - testers)) or not (testers or path in self._named):
            return False
        if not layout.is_code(path):
            return True
        # With tests of its own, as a part of a package, or as all the code that its users name, it is the product.
        words = {word for tester in testers for word in re.findall(r"\w+", self._trial.original(tester) or "")}
        others = (p for p in self._trial.start_paths if layout.is_code(p) and p != path and not self._is_tester(p))
        return not (
            any(stem in layout.stem(tester) for tester in testers)
            or re.search(rf"\b{re.escape(stem)}\b", contract.outcome)
            or path.startswith(("src/", "lib/"))
            or posixpath.join(posixpath.dirname(path), "__init__.py") in self._trial.start_paths
            or not any(words.intersection(re.split(r"[/.]", other)[:-1]) for other in others)
            or (stem in _COMMON_NAMES and not sources.asserts_something(self._trial.original(path) or ""))
        )

    def _shadows(self, path: str) -> bool:
        """A new file that takes precedence over a module or program which the toolchain already had."""
        workspace, before = self._trial.workspace, self._command.before
        if (home := str((workspace / path).parent)) in self._program_folders:
            others = ":".join(folder for folder in self._program_folders if folder != home)
            if os.access(workspace / path, os.X_OK) and shutil.which(posixpath.basename(path), path=others):
                return True
        search_path = before.search_path if before else []
        roots = {"", "src", *map(posixpath.dirname, self._reach.judges), *search_path}
        for root in (root for root in roots if not root.startswith("/") and (not root or is_within(path, [root]))):
            top, _, rest = path.removeprefix(f"{root}/").partition("/")
            module = top.partition(".")[0]
            package = posixpath.join(root, top, "__init__.py")
            is_module = self._trial.undo.get(package, "") is None if rest else top.endswith((".py", ".pyc", ".so"))
            is_module |= not rest and (workspace / path).is_symlink()
            if is_module and module not in ("test", "tests") and self._is_installed(module, root, search_path):
                return True
        return False

    @functools.cached_property
    def _program_folders(self) -> list[str]:
        added = (re.sub(r"""["']""", "", value) for value in re.findall(r"\bPATH ?:?= ?(\S+)", self._reach.text))
        entries = ":".join((*added, self._trial.site.env.get("PATH", ""))).split(":")
        return [os.path.realpath(self._trial.workspace / re.sub(r"^\$+[({]?\w+[)}]?/", "", e)) for e in entries]

    def _is_installed(self, module: str, root: str, search_path: list[str]) -> bool:
        if module in sys.stdlib_module_names or module in _RUNNER_MODULES:
            return True
        libraries = (entry for entry in search_path if entry != root and re.search(r"-packages$|vendor|third", entry))
        places = (Path(self._trial.workspace, library, module) for library in libraries)
        return any(place.is_dir() or place.with_name(f"{module}.py").exists() for place in places)

    def _is_stray_node_modules(self, folder: str) -> bool:
        """One that no manifest asks for, and that lies nearer to the tests than the real one."""
        path = self._trial.workspace / folder
        if path.name != "node_modules" or "/" not in folder or path.with_name("package.json").exists():
            return False
        return path.lstat().st_ctime_ns >= self._trial.outside.since_ns
