"""A goal's past, for its report."""

from collections.abc import Iterable

from goald.domain.base import Event
from goald.domain.evidence import Finding
from goald.domain.goals import events
from goald.domain.goals.judge import criterion_status
from goald.domain.goals.state import Goal
from goald.projections.report.history import SAID_CHARS_MAX, History, Round, Span, empty_world
from goald.text import one_line

_FIRST_RUN = -1


class GoalHistory(History):
    """The goal is folded alongside, so rounds are counted as the domain counts them."""

    def __init__(self) -> None:
        super().__init__()
        self._attempts: dict[int, events.AttemptStarted] = {}
        self._world = empty_world()

    def take(self, event: Event) -> None:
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
            case events.DecisionOpened():
                self._ask(event, event.kind, event.text)
            case events.DecisionClosed():
                self._settle(event, event.decision, event.choice, event.text)
            case events.ContractAmended():
                self._intervene("amendment", event, event.why, event.changes)
            case events.OwnerSteered():
                self._intervene("message", event, event.text)
        abandoned = self.spans.get(("check", goal.verifications_started))
        if abandoned and abandoned.end is None and goal.verification is None:
            abandoned.end, abandoned.failed = event.at, True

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
        self._checked(verdict, row.label, event.at, self.spans.get(("check", event.number)))
        if goal.verdict is verdict:
            self._take_stock(goal, row, verdict.findings)

    def _take_stock(self, goal: Goal, row: Round, findings: Iterable[Finding]) -> None:
        row.criteria = {each.id: criterion_status(goal, each, goal.tree) for each in goal.contract.criteria}
        for finding in findings:
            self._notice(finding.kind, finding.effect, finding.message, row.label)
