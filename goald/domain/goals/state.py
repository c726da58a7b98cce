"""A goal as its events leave it. Its size follows its contract and its rounds, never the length of its history."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import msgspec

from goald.domain.attempts import Handoff, Usage
from goald.domain.base import EPOCH, Subject
from goald.domain.contract import Budget, Contract, Step
from goald.domain.evidence import CheckResult, Opinion, Review, Scope, Verdict
from goald.domain.goals.events import (
    AttemptEnded,
    AttemptStarted,
    DecisionOpened,
    Judged,
    NoteAdded,
    OwnerSteered,
    SessionAttached,
    StopCause,
    VerificationStarted,
    WaitDeclared,
    WorkPublished,
)
from goald.domain.goals.session_state import Attendance
from goald.domain.goals.terms import Additions, Locked, RunOptions
from goald.domain.lifecycle import ACTIVE, FINAL, Status
from goald.domain.mailboxes import SignalKind

MESSAGES_PER_ROUND_MAX = 8
BUDGET_WARNING_RATIO = 0.8
RESIDENT_GRACE = timedelta(seconds=10)  # To leave on the terminal signal.


class Cue(msgspec.Struct, frozen=True):
    """The last thing that a waiting agent should wake for."""

    signal: SignalKind
    reason: str
    seq: int


class Counters(msgspec.Struct):
    """What the stop rules count. The owner's resume starts them afresh."""

    rounds_without_progress: int = 0
    rounds_without_green: int = 0
    blocker: str = ""
    blocker_repeats: int = 0
    rejections: dict[str, int] = {}
    failures: int = 0  # Attempts in a row that the provider, a reviewer or the machine spoiled.
    voids: int = 0
    warned_of_test_edits: bool = False


class Goal(Subject, kw_only=True, tag="goal"):
    workspace: str
    source: str | None
    locked: Locked
    options: RunOptions
    additions: Additions
    budget: Budget
    generation: int = 1
    earlier: list[Locked] = []  # What `revert` goes back to, the latest last.
    tolerated_on_disk: list[str] = []  # Hashes of the contract file that are no divergence.
    bases: tuple[str, ...] | None = None  # None until admitted.
    has_turn: bool = False  # It holds one of its batch's places.
    cut_off: str = ""
    session: SessionAttached | None = None
    attendance: Attendance = msgspec.field(default_factory=Attendance)

    status: Status = "queued"
    status_since: datetime = EPOCH
    reason: str | None = None
    detail: str = ""
    until: datetime | None = None
    decisions: dict[str, DecisionOpened] = {}
    released: bool = False  # Since it last stopped, the owner has answered or resumed it.

    rounds: int = 0
    usage: Usage = Usage()
    wall_s: float = 0.0  # Before `working_since`.
    working_since: datetime | None = None
    budget_warned: bool = False
    counters: Counters = msgspec.field(default_factory=Counters)
    limited_until: dict[str, datetime] = {}  # By provider.

    attempts_started: int = 0
    attempt: AttemptStarted | None = None
    resident: AttemptStarted | None = None  # It lives on through verifications and reviews.
    stop_requests: dict[int, StopCause] = {}  # By attempt.
    cue: Cue | None = None
    last_attempt: AttemptEnded | None = None
    last_round: AttemptEnded | None = None
    reported: Handoff | None = None  # Through the agent's verbs, in this round.
    handoff: Handoff | None = None
    claimed: bool = False
    wait: WaitDeclared | None = None
    messages: list[OwnerSteered] = []
    rework: bool = False  # The owner sent the work back, so a round comes before any further judgement.
    steps_done: list[str] = []
    step_handed_in: str | None = None
    notes: dict[str, list[NoteAdded]] = {}

    verifications_started: int = 0
    verification: VerificationStarted | None = None
    verify_requested: bool = False
    unchecked: Scope | None = "first"
    unjudged: bool = False
    judged: Judged | None = None
    first: Verdict | None = None
    first_results: dict[str, CheckResult] = {}  # By the check's fingerprint.
    verdict: Verdict | None = None
    results: dict[str, CheckResult] = {}
    review: Review | None = None
    opinions: dict[str, Opinion] = {}  # On the tree of `review`.
    approvals: dict[str, str] = {}  # The tree for which the owner accepted a criterion, or a kind of decision.
    waived: list[str] = []
    tree: str | None = None
    trees_seen: set[str] = set()
    ever_green: set[str] = set()
    tests_passed_max: dict[str, int] = {}
    best_tree: str | None = None
    best_green: int = 0

    unpublished: int = 0  # The event that stopped the goal, until its work has been published.
    published: WorkPublished | None = None

    @property
    def contract(self) -> Contract:
        return self.locked.contract

    @property
    def finished(self) -> bool:
        return self.status in FINAL and not (self.attempt or self.resident or self.unpublished)

    @property
    def at_rest(self) -> bool:
        busy = self.attempt or self.verification or self.verify_requested or self.unpublished
        return self.status not in ACTIVE and not busy and not (self.resident and self.status == "paused")

    @property
    def stopping(self) -> StopCause | None:
        return self.stop_requests.get(self.attempt.number) if self.attempt else None

    @property
    def between_turns(self) -> bool:
        """An agent that goald does not start for each round is at work: the owner's own, or a resident one."""
        return self.options.agent is None or self.resident is not None

    def deadlines(self) -> Iterator[datetime | None]:
        yield self.until
        if self.resident and self.status in FINAL and self.resident.number not in self.stop_requests:
            yield self.status_since + RESIDENT_GRACE
        in_a_round = self.attempt is not None and self.attempt.role == "worker" and self.stopping is None
        idle = (self.status == "waiting" or (self.status == "running" and self.between_turns)) and not self.unjudged
        if (in_a_round or idle) and self.working_since and self.budget.wall_s:
            limit_s = self.budget.wall_s * (1 if self.budget_warned else BUDGET_WARNING_RATIO)
            yield self.working_since + timedelta(seconds=limit_s - self.wall_s + 0.001)

    def wall_s_at(self, now: datetime) -> float:
        return self.wall_s + (max((now - self.working_since).total_seconds(), 0) if self.working_since else 0)

    def running(self, number: int) -> AttemptStarted | None:
        return next(
            (attempt for attempt in (self.attempt, self.resident) if attempt and attempt.number == number), None
        )

    def is_approved(self, subject: str) -> bool:
        return self.tree is not None and self.approvals.get(subject) == self.tree

    def blocking_decision(self) -> DecisionOpened | None:
        return next((decision for decision in self.decisions.values() if decision.blocking), None)

    def next_step(self) -> Step | None:
        done = set(self.steps_done)
        return next((s for s in self.contract.plan if s.id not in done and done.issuperset(s.depends_on)), None)

    def messages_for_round(self) -> list[OwnerSteered]:
        """Those that came before the running attempt began; later ones wait for the next."""
        before = self.attempt.seq if self.attempt else self.last_seq + 1
        return [message for message in self.messages[:MESSAGES_PER_ROUND_MAX] if message.seq < before]


def decision_id(decision: DecisionOpened) -> str:
    return f"d{decision.seq}"


def note_id(note: NoteAdded) -> str:
    return f"n{note.seq}"
