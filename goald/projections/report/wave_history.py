"""A wave's past, for its report. Its rounds are its checks of the merged tree, each with what led up to it."""

from goald.domain.base import Event
from goald.domain.lifecycle import WORKING
from goald.domain.waves import events
from goald.projections.report.history import History, Round, Span, runs_of

_LABELS = {"first": "first run", "live": "merged", "full": "final"}


class WaveHistory(History):
    def __init__(self) -> None:
        super().__init__()
        self._latest: dict[str, Span] = {}  # By agent.
        self._began_in: dict[int, Round] = {}  # By attempt. A resident agent's outlasts every check.
        self._checking: Span | None = None
        self._checks_done = 0

    def take(self, event: Event) -> None:
        match event:
            case events.AttemptStarted():
                label, kind = f"{event.stage}, round {event.round}", "work" if event.agent else "review"
                span = Span(lane=event.agent or "reviewer", label=label, kind=kind, start=event.at)
                self.spans["attempt", event.number] = self._latest[event.agent] = span
                self._began_in[event.number] = self._present_round()
            case events.AttemptEnded():
                self._attempt_ended(event)
            case events.Inspected() if event.work:
                self.runs += runs_of(event.work.checks, f"{event.agent}'s workspace", event.at)
            case events.Judged() if event.faults:
                self._sent_back(event)
            case events.Merged() if event.conflicts:
                self._notice("conflict", "refuse", f"It conflicted in {', '.join(event.conflicts)}.", event.agent)
            case events.StepStarted() if event.kind in _LABELS:
                self._checking = Span(lane="checks", label=_LABELS[event.kind], kind="check", start=event.at)
                self.spans["check", event.seq] = self._checking
            case events.Verified():
                self._verified(event)
            case events.StatusChanged() if self._checking and event.status not in WORKING:
                self._checking.end, self._checking.failed, self._checking = event.at, True, None
            case events.DecisionOpened():
                self._ask(event, event.kind, event.text)
            case events.DecisionClosed():
                self._settle(event, event.decision, event.choice, event.text)
            case events.RerunRequested():
                self._intervene("rerun", event, f"{', '.join(event.agents) or event.stage} {event.reason}")
            case events.BundleRegistered():
                self._intervene("proof bundle", event, f"for {event.agent} {event.detail}")

    def _present_round(self) -> Round:
        return self._rounds.setdefault(self._checks_done, Round(label="unchecked"))

    def _attempt_ended(self, event: events.AttemptEnded) -> None:
        span, row = self.spans["attempt", event.number], self._began_in[event.number]
        span.end, span.failed = event.at, span.failed or event.failure is not None or event.ending != "exited"
        row.spend(event.seconds, event.usage)
        if event.failure:
            row.uncharged.append(f"{span.lane} {event.failure.kind}")
        for finding in event.review.findings if event.review else ():
            self._notice(finding.kind, finding.effect, finding.message, "the review")

    def _sent_back(self, event: events.Judged) -> None:
        if span := self._latest.get(event.agent):
            span.failed = True
        for fault in event.faults:
            self._notice(fault.condition, "refuse", fault.text, f"{event.agent} sent back")

    def _verified(self, event: events.Verified) -> None:
        verdict, row = event.verdict, self._present_round()
        row.label = _LABELS[verdict.scope] + (f" {self._checks_done}" if self._checks_done > 2 else "")
        row.criteria = {result.criterion: "pass" if result.passed else "fail" for result in verdict.results}
        self._checked(verdict, row.label, event.at, self._checking)
        self._checking = None
        self._checks_done += 1
        for finding in verdict.findings:
            self._notice(finding.kind, finding.effect, finding.message, row.label)
