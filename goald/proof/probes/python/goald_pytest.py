"""A pytest plugin that reports each test's outcome. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import os
from typing import Any

import goald_report  # type: ignore[import-not-found]

RUNS_NO_TESTS = {"--collect-only", "--co", "--version", "-V", "--help", "-h", "--fixtures", "--markers", "--setup-plan"}


def attach(config_module: Any) -> None:
    # Unlike `-p`, this cannot fail in a process that lacks goald's PYTHONPATH; unlike an entry point, it always loads.
    config_module.default_plugins = (*getattr(config_module, "default_plugins", ()), __name__)


def pytest_addoption(pluginmanager: Any) -> None:
    pluginmanager.register(make_starter())


def make_starter() -> object:
    import pytest

    class Starter:
        @pytest.hookimpl(tryfirst=True)
        def pytest_load_initial_conftests(self, early_config: Any, args: list[str]) -> None:
            if goald_report.is_wanted() and RUNS_NO_TESTS.isdisjoint(args):
                probe = Probe(early_config)
                early_config.pluginmanager.register(probe)
                early_config.add_cleanup(probe.report.close)

    return Starter()


class Probe:
    def __init__(self, config: Any) -> None:
        self.config = config
        self.report = goald_report.Report("pytest")
        self.failed: set[str] = set()
        self.origins: dict[str, str] = {}

    def add(self, node_id: str, outcome: str) -> None:
        file, _, name = node_id.partition("::")
        path = os.path.join(str(getattr(self.config, "rootpath", None) or self.config.rootdir), file)
        self.report.add(file=path, name=name, outcome=outcome, origin=self.origins.pop(node_id, ""))

    def pytest_collection_finish(self, session: Any) -> None:
        for item in session.items:
            self.add(item.nodeid, "unrun")

    def pytest_collectreport(self, report: Any) -> None:
        if report.skipped and isinstance(report.longrepr, tuple):
            self.origins[report.nodeid] = os.path.abspath(report.longrepr[0])
        if not report.passed or (report.nodeid.endswith(".py") and report.result):
            self.add(report.nodeid, "loaded" if report.passed else report.outcome)

    def pytest_runtest_makereport(self, item: Any, call: Any) -> None:
        """Notes where a skip was raised: the code under test has no business skipping its own tests."""
        if call.excinfo is not None and call.excinfo.typename in ("Skipped", "SkipTest", "XFailed"):
            self.origins[item.nodeid] = goald_report.origin_of(call.excinfo.value)

    # Before pytest swaps unittest's exception for its own.
    pytest_runtest_makereport.pytest_impl = {"tryfirst": True}  # type: ignore[attr-defined]

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "setup":
            self.failed.discard(report.nodeid)
        if report.failed and str(report.longrepr).startswith("[XPASS(strict)]"):  # The test itself has passed.
            self.add(report.nodeid, "passed")
        elif report.failed:
            self.failed.add(report.nodeid)
            self.add(report.nodeid, "failed")
        elif report.nodeid not in self.failed and type(report).__name__ == "TestReport":  # A subtest's is not.
            if report.skipped or hasattr(report, "wasxfail"):
                self.add(report.nodeid, "skipped")
            elif report.when == "call" and report.passed:
                self.add(report.nodeid, "passed")
