"""What a report needs that the state has forgotten: each round, attempt, check run, finding and amendment."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec

from goald.domain.attempts import Usage
from goald.domain.base import Event, Subject, World
from goald.domain.evidence import CheckResult, Verdict
from goald.projections.status import describe_tests
from goald.text import one_line

SAID_CHARS_MAX = 400


class Run(msgspec.Struct, kw_only=True):
    """One run of one check."""

    criterion: str
    check: str  # Its fingerprint, which an amendment may change.
    when: str  # The label of its round.
    at: datetime
    tree: str
    view: str
    passed: bool
    void: bool = False  # The tree moved meanwhile.
    exit_code: int | None = None  # None for a check that runs no command.
    seconds: float | None = None
    tests: str = ""


class Round(msgspec.Struct, kw_only=True):
    label: str
    criteria: dict[str, str] = {}  # As they stood after it.
    seconds: float = 0.0
    tokens: int = 0
    cost_usd: float | None = None
    claim: str | None = None  # The status in the agent's handoff.
    said: str = ""
    refused_over: tuple[str, ...] = ()
    uncharged: list[str] = []  # Why attempts at it did not count.

    def spend(self, seconds: float, usage: Usage) -> None:
        self.seconds += seconds
        self.tokens += usage.tokens
        self.cost_usd = (Usage(cost_usd=self.cost_usd) + usage).cost_usd


class Span(msgspec.Struct, kw_only=True):
    """A bar of the timeline."""

    lane: str
    label: str
    kind: str  # "work", "review" or "check".
    start: datetime
    end: datetime | None = None
    failed: bool = False


class Noticed(msgspec.Struct, kw_only=True):
    kind: str
    effect: str
    message: str
    when: list[str] = []


class Intervention(msgspec.Struct, kw_only=True):
    """An amendment, a decision or a message."""

    kind: str
    at: datetime
    by: str
    text: str
    changes: tuple[str, ...] = ()


def _nothing_earlier(stream: str) -> Subject:
    raise KeyError(stream)


def empty_world() -> World:
    """For a replay from a subject's first event."""
    return World(_nothing_earlier)


def runs_of(results: Iterable[CheckResult], when: str, at: datetime, void: bool = False) -> Iterator[Run]:
    for result in results:
        looked = Run(
            criterion=result.criterion,
            check=result.check,
            when=when,
            at=at,
            tree=result.tree,
            view="workspace",
            passed=result.passed,
            void=void,
        )
        if not result.runs:
            yield looked
        for run in result.runs:
            facts = {"exit_code": run.exit_code, "seconds": run.seconds, "tests": describe_tests(run.tests)}
            yield msgspec.structs.replace(looked, view=run.view, passed=run.passed, **facts)


class History:
    """Takes a subject's events in order. A goal's and a wave's differ in which events they read."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.interventions: list[Intervention] = []
        self.noticed: dict[tuple[str, str], Noticed] = {}
        self.spans: dict[tuple[str, int], Span] = {}
        self._rounds: dict[int, Round] = {}
        self._asked: dict[str, tuple[str, str]] = {}

    @property
    def rounds(self) -> list[Round]:
        return [self._rounds[number] for number in sorted(self._rounds)]

    def take(self, event: Event) -> None:
        raise NotImplementedError

    def _notice(self, kind: str, effect: str, message: str, when: str) -> None:
        noticed = self.noticed.setdefault((kind, message), Noticed(kind=kind, effect=effect, message=message))
        if noticed.when[-1:] != [when]:
            noticed.when.append(when)

    def _checked(self, verdict: Verdict, when: str, at: datetime, span: Span | None) -> None:
        self.runs += runs_of(verdict.first_results, when, at)
        self.runs += runs_of(verdict.results, when, at, verdict.void)
        if span:
            refused = any(finding.effect == "refuse" for finding in verdict.findings)
            span.end, span.failed = at, refused or not all(result.passed for result in verdict.results)

    def _intervene(self, kind: str, event: Event, text: str, changes: tuple[str, ...] = ()) -> None:
        text = one_line(text, SAID_CHARS_MAX)
        self.interventions.append(Intervention(kind=kind, at=event.at, by=event.actor, text=text, changes=changes))

    def _ask(self, event: Event, kind: str, text: str) -> None:
        self._asked[f"d{event.seq}"] = kind, text

    def _settle(self, event: Event, decision: str, choice: str, comment: str) -> None:
        kind, question = self._asked.pop(decision)
        if choice != "withdrawn":
            self._intervene("decision", event, f"{choice} ({kind}): {comment or question}")
