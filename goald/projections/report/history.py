"""What a report needs that a goal's state has forgotten: each round, attempt, check run, finding and amendment."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec

from goald.domain.attempts import Usage
from goald.domain.base import Event, Subject, World
from goald.domain.evidence import CheckResult, Finding
from goald.domain.goals import events
from goald.domain.goals.judge import criterion_status
from goald.domain.goals.state import Goal, decision_id
from goald.projections.status import describe_tests
from goald.text import one_line

SAID_CHARS_MAX = 400
_FIRST_RUN = -1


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
    """Takes a goal's events in order. The goal is folded alongside, so rounds are counted as the domain counts them."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.interventions: list[Intervention] = []
        self.noticed: dict[tuple[str, str], Noticed] = {}
        self.spans: dict[tuple[str, int], Span] = {}
        self._rounds: dict[int, Round] = {}
        self._asked: dict[str, events.DecisionOpened] = {}
        self._attempts: dict[int, events.AttemptStarted] = {}
        self._world = empty_world()

    @property
    def rounds(self) -> list[Round]:
        return [self._rounds[number] for number in sorted(self._rounds)]

    def take(self, event: Event) -> None:
        if isinstance(event, events.NoteAdded):
            return
        self._world.evolve(event)
        goal = self._world.get(event.stream, Goal)
        match event:
            case events.AttemptStarted():
                self._attempt_started(event)
            case events.AttemptEnded():
                self._attempt_ended(goal, event)
            case events.TurnEnded():
                self._hear(goal, event.message)
            case events.VerificationStarted():
                label = "first run" if event.scope == "first" else f"{event.scope} check"
                self.spans["check", event.number] = Span(lane="checks", label=label, kind="check", start=event.at)
            case events.Verified():
                self._verified(goal, event)
            case events.Judged(outcome="refused"):
                self._round(goal.rounds).refused_over = event.criteria
            case events.StatusChanged() if goal.verification is None:
                abandoned = self.spans.get(("check", goal.verifications_started))
                if abandoned and abandoned.end is None:
                    abandoned.end = event.at
            case _:
                self._intervention(event)

    def _round(self, number: int) -> Round:
        label = {_FIRST_RUN: "first run", 0: "on request"}.get(number, f"round {number}")
        return self._rounds.setdefault(number, Round(label=label))

    def _attempt_started(self, event: events.AttemptStarted) -> None:
        self._attempts[event.number] = event
        lane, kind = ("agent", "work") if event.role == "worker" else ("reviewer", "review")
        self.spans["attempt", event.number] = Span(lane=lane, label=f"round {event.round}", kind=kind, start=event.at)

    def _attempt_ended(self, goal: Goal, event: events.AttemptEnded) -> None:
        started = self._attempts.pop(event.number, None)
        if started is None:
            return
        span, row = self.spans["attempt", event.number], self._round(started.round)
        span.end, span.failed = event.at, event.failure is not None or event.ending != "exited"
        row.spend(event.seconds, event.usage)
        if goal.last_round is event:
            self._hear(goal, event.message)
        elif event.review:
            self._take_stock(goal, row, event.review.findings)
        elif span.failed:
            row.uncharged.append(event.failure.kind if event.failure else event.ending)

    def _hear(self, goal: Goal, last_words: str) -> None:
        row, handoff = self._round(goal.rounds), goal.handoff
        row.claim = handoff.status if handoff else None
        row.said = one_line((handoff and (handoff.blocker or handoff.summary)) or last_words, SAID_CHARS_MAX)

    def _verified(self, goal: Goal, event: events.Verified) -> None:
        verdict = event.verdict
        row = self._round(_FIRST_RUN if verdict.scope == "first" else goal.rounds)
        self.runs += runs_of(verdict.first_results, row.label, event.at)
        self.runs += runs_of(verdict.results, row.label, event.at, verdict.void)
        if span := self.spans.get(("check", event.number)):
            refused = any(finding.effect == "refuse" for finding in verdict.findings)
            span.end, span.failed = event.at, refused or not all(result.passed for result in verdict.results)
        if goal.verdict is verdict:
            self._take_stock(goal, row, verdict.findings)

    def _take_stock(self, goal: Goal, row: Round, findings: Iterable[Finding]) -> None:
        row.criteria = {each.id: criterion_status(goal, each, goal.tree) for each in goal.contract.criteria}
        for finding in findings:
            new = Noticed(kind=finding.kind, effect=finding.effect, message=finding.message)
            noticed = self.noticed.setdefault((finding.kind, finding.message), new)
            if noticed.when[-1:] != [row.label]:
                noticed.when.append(row.label)

    def _intervention(self, event: Event) -> None:
        changes: tuple[str, ...] = ()
        match event:
            case events.DecisionOpened():
                self._asked[decision_id(event)] = event
                return
            case events.DecisionClosed() if event.choice != "withdrawn":
                asked = self._asked[event.decision]
                kind, text = "decision", f"{event.choice} ({asked.kind}): {event.text or asked.text}"
            case events.ContractAmended():
                kind, text, changes = "amendment", event.why, event.changes
            case events.OwnerSteered():
                kind, text = "message", event.text
            case _:
                return
        text = one_line(text, SAID_CHARS_MAX)
        self.interventions.append(Intervention(kind=kind, at=event.at, by=event.actor, text=text, changes=changes))
