"""Each test's outcome in one run of a check, from the probes' records or from JUnit XML."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal
lazy from xml.etree import ElementTree

import msgspec

from goald.domain.evidence import TestCounts
from goald.files import read_untrusted
from goald.journal.blobs import Blobs
from goald.proof.guards import words_of

# `unrun` was collected and never finished. `loaded` is for a file or package, which is no test itself.
Outcome = Literal["passed", "failed", "skipped", "unrun", "loaded"]

REPORT_BYTES_MAX = 256 << 20
_LONE_SURROGATE = re.compile(rb"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w")  # It would not decode.
_JUNIT_GLOBS = (
    *("*.xml", "reports/*.xml", "test-results/**/*.xml", "test-reports/**/*.xml", "build/*.xml", "out/*.xml"),
    *("build/test-results/**/*.xml", "target/*-reports/*.xml", "*/target/*-reports/*.xml", "target/nextest/*/*.xml"),
)


class Report(msgspec.Struct, omit_defaults=True):
    """Keys are FILE::NAME. An empty name stands for the file or package as a whole."""

    runner: str
    tests: dict[str, Outcome] = {}
    skipped_from: dict[str, str] = {}  # The project's file that raised a test's skip.
    search_path: list[str] = []  # Python's; relative where it is inside the project.

    def having(self, *outcomes: Outcome) -> list[str]:
        return [test for test, outcome in self.tests.items() if outcome in outcomes]

    @property
    def counts(self) -> TestCounts:
        tally = Counter(self.tests.values())
        return TestCounts(self.runner, tally["passed"], tally["failed"], tally["skipped"])


class _Line(msgspec.Struct):
    runner: str
    file: str = ""
    name: str = ""
    outcome: Outcome | None = None
    origin: str = ""
    search_path: list[str] = []


def file_of(test: str) -> str:
    return test.partition("::")[0]


def name_of(test: str) -> str:
    return test.partition("::")[2]


def save_report(blobs: Blobs, report: Report | None, *, durable: bool) -> str | None:
    return blobs.put(msgspec.json.encode(report), durable=durable) if report else None


def load_report(blobs: Blobs, name: str | None) -> Report | None:
    return msgspec.json.decode(blobs.get(name), type=Report) if name else None


def read_probes(file: Path, root: Path) -> Report | None:
    """`root` is where the project was while the check ran."""
    try:
        lines = read_untrusted(file, REPORT_BYTES_MAX).splitlines()
    except OSError, ValueError:
        return None
    decoder, report, runners = msgspec.json.Decoder(_Line), Report(""), dict[str, None]()

    def relative(path: str) -> str:
        return "" if path == str(root) else path.removeprefix(f"{root}/")

    for text in lines:
        try:
            line = decoder.decode(_LONE_SURROGATE.sub(lambda found: found[1] or b"?", text))
        except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
            continue
        runners[line.runner] = None
        report.search_path += [entry for entry in map(relative, line.search_path) if entry not in report.search_path]
        if line.outcome is not None:
            test = f"{relative(os.path.normpath(line.file)) if line.file else ''}::{line.name}"
            report.tests[test] = line.outcome
            if line.outcome == "skipped" and line.origin.startswith(f"{root}/"):
                report.skipped_from[test] = relative(line.origin)
    report.runner = ", ".join(runners)[:100]
    return report if runners else None


def junit_files(folder: Path, text: str, since_ns: int) -> Iterator[bytes]:
    """XML that a check has just written, in the usual places or where its scripts say."""
    named = [word for word in words_of(text) if word.endswith(".xml") and "\0" not in word]
    for file in {*(folder / word for word in named), *(file for glob in _JUNIT_GLOBS for file in folder.glob(glob))}:
        try:
            if file.lstat().st_ctime_ns >= since_ns:
                yield read_untrusted(file, REPORT_BYTES_MAX)
        except OSError, ValueError:
            continue


def read_junit(documents: Iterable[bytes], runner: str = "JUnit XML") -> Report | None:
    report = None
    for document in documents:
        try:
            top = ElementTree.fromstring(document)
        except ElementTree.ParseError, LookupError, ValueError:
            continue
        if top.tag not in ("testsuite", "testsuites"):
            continue
        report = report or Report(runner)
        for case in top.iter("testcase"):
            marks = {child.tag for child in case}
            outcome: Outcome = (
                "failed" if marks & {"failure", "error"} else "skipped" if "skipped" in marks else "passed"
            )
            report.tests[_junit_id(case.get("file", ""), case.get("classname", ""), case.get("name", ""))] = outcome
    return report


def _junit_id(file: str, owner: str, name: str) -> str:
    if not file.endswith(".py"):
        return f"{file or owner}::{name}"
    module = file.removesuffix(".py").replace("/", ".")
    if not owner and name == module:  # pytest's entry for a file that did not load.
        return f"{file}::"
    return "::".join(filter(None, (file, *owner.removeprefix(module).split("."), name)))
