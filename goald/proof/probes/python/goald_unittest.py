"""Makes unittest's text runner report each test's outcome."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from typing import Any

import goald_report  # type: ignore[import-not-found]

OUTCOMES = {
    "addSuccess": "passed",
    "addError": "failed",
    "addFailure": "failed",
    "addUnexpectedSuccess": "passed",
    "addSubTest": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}


def attach(runner_module: Any) -> None:
    run = runner_module.TextTestRunner.run

    def run_and_report(runner: Any, suite: Any) -> Any:
        if not goald_report.is_wanted():
            return run(runner, suite)
        report, make_result = goald_report.Report("unittest"), runner._makeResult
        for test in tests_in(suite):
            add(report, test, "unrun")
        runner._makeResult = lambda: watched(make_result(), report)
        try:
            return run(runner, suite)
        finally:
            del runner._makeResult
            report.close()

    runner_module.TextTestRunner.run = run_and_report


def tests_in(suite: Any) -> Iterator[Any]:
    if hasattr(suite, "_tests"):
        for child in suite._tests:
            yield from tests_in(child)
    elif hasattr(suite, "id"):
        yield suite


def watched(result: Any, report: Any) -> Any:
    def watch(method: str) -> None:
        original = getattr(result, method)

        def report_and_call(test: Any, *details: Any) -> Any:
            if method != "addSubTest" or details[1] is not None:
                origin = goald_report.origin_of(sys.exc_info()[1]) if method == "addSkip" else ""
                add(report, test, OUTCOMES[method], origin)
            return original(test, *details)

        setattr(result, method, report_and_call)

    for method in OUTCOMES:
        watch(method)
    return result


def add(report: Any, test: Any, outcome: str, origin: str = "") -> None:
    test = getattr(test, "test_case", test)
    kind = type(test)
    if kind.__module__ == "unittest.loader":  # Stands in for a module that did not load.
        module = re.sub(r"^unittest\.loader\.\w+\.", "", test.id())
        if outcome != "unrun":
            report.add(file=module.replace(".", "/") + ".py", name="", outcome=outcome)
    elif kind.__module__ == "doctest":
        report.add(file="", name=test.id(), outcome=outcome)
    elif hasattr(test, "_testMethodName"):  # A failed setUpClass has none, and leaves its tests unrun.
        file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
        report.add(file=file, name=f"{kind.__name__}::{test._testMethodName}", outcome=outcome, origin=origin)
