"""The positive signal: compares a run, test by test, with the first run."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from goald.proof import layout, sources
from goald.proof.reports import Report, file_of, name_of
from goald.proof.site import listing

_TOP_LEVEL_JS_TEST = re.compile(r"""^(?:test|it)\((['"])([^'"\\\n]+)\1""", re.MULTILINE)


@dataclass
class Shortfall:
    """Tests, by what is wrong with them."""

    faults: dict[str, list[str]] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)  # Passing cases that are gone, as when the product lists them.

    def add(self, fault: str, test: str) -> None:
        self.faults.setdefault(fault, []).append(test.removesuffix("::").removeprefix("::"))

    def describe(self) -> str:
        return " ".join(
            f"{fault}: {listing(tests)}." if any(tests) else f"{fault}." for fault, tests in self.faults.items()
        )


@dataclass(frozen=True)
class Comparison:
    before: Report | None
    was_red: bool
    is_exempt: Callable[[str], bool]  # For tests that the owner let the agent edit.
    source: Callable[[str], str | None]

    def shortfall(self, now: Report | None) -> Shortfall:
        found, before = Shortfall(), self.before or Report("")
        if now is None:
            if self.before and (self.was_red or before.having("passed")):
                found.add(f"{before.runner} ran at the start, and has now reported no test", "")
            return found
        # A command that was green with failing tests tolerates them.
        tolerated = set() if self.was_red else set(before.having("failed", "unrun"))
        for test in now.having("failed", "unrun"):
            if test not in tolerated and not (tolerated and now.tests[test] == "unrun"):
                found.add("These tests failed" if now.tests[test] == "failed" else "These tests never finished", test)
        for test in now.having("skipped"):
            if not self.is_exempt(test) and self._is_dodged(test, before, now):
                found.add("These tests are now skipped", test)
        self._add_missing(found, before, now, tolerated)
        ran_nothing = not now.having("passed") and (now.having("skipped") or not now.tests)
        if ran_nothing and not found.faults and (self.was_red or before.having("passed")):
            found.add("No test was seen to pass", "")
        return found

    def _is_dodged(self, test: str, before: Report, now: Report) -> bool:
        was, origin = before.tests.get(test), now.skipped_from.get(test)
        if was == "skipped":
            return False
        if origin and not (origin == file_of(test) or layout.is_test(origin) or layout.is_runner_file(origin)):
            return layout.DEPENDENCY_FOLDERS.isdisjoint(origin.split("/")) and not layout.is_test_support(origin)
        return was in ("passed", "failed") and (bool(name_of(test)) or not origin)

    def _add_missing(self, found: Shortfall, before: Report, now: Report, tolerated: set[str]) -> None:
        due = [t for t in before.having("passed", "failed", "unrun") if t not in tolerated and not self.is_exempt(t)]
        # An id can hold data from the product, so a case that is gone may be made up for by a new one of its test.
        spare = Counter(_family(test, now) for test in now.having("passed") if test not in before.tests)
        alive = {_family(test, now) for test in now.having("passed")}
        for test in sorted((t for t in due if name_of(t) and t not in now.tests), key=lambda t: before.tests[t]):
            family = _family(test, before)
            if spare[family] > 0:
                spare[family] -= 1
            elif before.tests[test] == "passed" and (family in alive or not _is_in_test_file(test)):
                found.doubts.append(test)
            else:
                found.add("These tests no longer run", test)
        unloaded = [file_of(test) for test in due if not name_of(test)]
        by_file: dict[str, list[str]] = {}
        for test in now.tests:
            by_file.setdefault(file_of(test), []).append(test)
        for file in unloaded:
            # unittest names a module that did not load from the folder that it searched.
            tests = by_file.get(file) or next((ts for name, ts in by_file.items() if name.endswith(f"/{file}")), [])
            if (not tests and file and self._holds_tests(file, now)) or self._ended_early(file, tests, now):
                found.add("These files did not load at the start, and their tests have not all run", file)
        yielded = [now.tests[t] for file in unloaded for t in by_file.get(file, ()) if now.tests[t] != "loaded"]
        if yielded and set(yielded) == {"skipped"} and not found.faults:
            found.add("These files did not load at the start, and are now skipped", listing(unloaded))

    def _holds_tests(self, file: str, now: Report) -> bool:
        """Of the runners that say nothing of a file without tests, only Python's pass with one."""
        text = self.source(file) if now.runner in ("pytest", "unittest") else None
        return text is None or "def test" in text

    def _ended_early(self, file: str, tests: list[str], now: Report) -> bool:
        """node:test passes a file whose process exits with 0, however few of its tests have run."""
        text = self.source(file) if sources.is_js(file) and "node:test" in now.runner else None
        if text is None or "node:test" not in text:
            return False
        names = {name_of(test) for test in tests}
        declared = {name for _, name in _TOP_LEVEL_JS_TEST.findall(re.sub(r"(?s)/\*.*?\*/", "", text))}
        return bool(declared - names) or (names <= {""} and bool(re.search(r"\b(test|it)\(", text)))


def _is_in_test_file(test: str) -> bool:
    """Otherwise it is a doctest or the like, and goes with the code that it is in."""
    file = file_of(test)
    return bool(file) and (layout.is_test(file) or not layout.is_code(file))


def _family(test: str, report: Report) -> str:
    if sources.is_js(file_of(test)) or report.runner == "JUnit XML":
        return file_of(test)
    if not _is_in_test_file(test):
        return "doctests"
    return f"{file_of(test)}::{re.split(r'[/[]', name_of(test))[0]}"
