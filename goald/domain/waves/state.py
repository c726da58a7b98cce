"""A wave as its events leave it. Its size follows its plan and its open tasks, never the number of its records."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal

import msgspec

from goald.domain.attempts import Usage
from goald.domain.base import EPOCH, Subject
from goald.domain.contract import Budget, Contract
from goald.domain.evidence import Review, Verdict
from goald.domain.goals.events import StopCause
from goald.domain.goals.state import RESIDENT_GRACE, Cue
from goald.domain.lifecycle import ACTIVE, FINAL, Status
from goald.domain.waves import events
from goald.domain.waves.events import Account, AttemptEnded, AttemptStarted, BundleState, Fault, Terms, Work
from goald.domain.waves.plan import STAGES, Stage, WaveAgent, WavePlan
from goald.domain.waves.records import Posted, TaskStatus, Ticket, record_id

REFUSALS_MAX = 3

# due -> working -> inspecting -> unjudged -> unmerged -> accepted; or refused, or conflict, and then round again.
PartState = Literal["due", "working", "inspecting", "unjudged", "refused", "unmerged", "conflict", "accepted"]
IN_HAND: tuple[PartState, ...] = ("working", "inspecting", "unjudged", "unmerged")


class Part(msgspec.Struct):
    """One agent's share of one stage."""

    agent: str
    stage: Stage
    state: PartState = "due"
    why: str = ""  # It runs again.
    account: Account | None = None
    work: Work | None = None
    faults: tuple[Fault, ...] = ()
    outdated: bool = False  # An earlier stage changed the tree while it was at work.
    rejudged: bool = False  # The work is not new, so a refusal does not count.
    excused: bool = False  # The owner settled its contradiction.


class Turn(msgspec.Struct, frozen=True):
    """Work that was handed in, and that the host has yet to look at."""

    seq: int
    at: datetime
    attempt: AttemptStarted
    account: Account
    exit_code: int = 0
    spoiled: bool = False  # The work is only saved, and the agent runs again free of charge.


class Run(msgspec.Struct):
    started: AttemptStarted
    ended_at: datetime | None = None
    outcome: str = "running"
    tokens: int = 0
    envelope: str = ""


class Tries(msgspec.Struct):
    """Attempts in a row that the provider or the machine spoiled."""

    failures: int = 0
    last: AttemptEnded | None = None


class Seat(msgspec.Struct):
    """One agent of the plan."""

    position: int
    touched_at: datetime  # When anything that its signal shows last changed.
    attempt: AttemptStarted | None = None
    turn: Turn | None = None
    inspected: tuple[int, Work] | None = None  # The latest, with its attempt.
    unmerged: Work | None = None
    commit: str | None = None  # Its latest with changes of its own.
    runs: list[Run] = []
    rounds: int = 0
    refusals: int = 0
    tries: Tries = msgspec.field(default_factory=Tries)
    cue: Cue | None = None
    tasks: list[str] = []  # Open, and assigned to it.
    asked: list[str] = []  # Open, and posted by it.
    answered: list[str] = []
    grants: list[str] = []
    inbox: list[Posted] = []

    @property
    def ignored(self) -> tuple[str, ...]:
        return self.inspected[1].ignored if self.inspected else ()


class Task(msgspec.Struct):
    record: Posted
    assignee: str | None
    blocking: bool
    updated_at: datetime
    status: TaskStatus = "open"
    tried: list[str] = []  # Earlier assignees.
    served: bool = False  # An attempt of its assignee has begun with it in the prompt.
    due_at: datetime | None = None
    escalated: str = ""  # Why.
    answer: str = ""

    @property
    def id(self) -> str:
        return record_id(self.record)


class Bundle(msgspec.Struct):
    registered: events.BundleRegistered
    state: BundleState = "active"


class Wave(Subject, kw_only=True, tag="wave"):
    source: str
    plan: WavePlan
    lock: str
    contract: Contract
    terms: Terms
    budget: Budget
    after: str | None = None
    replaces: str | None = None

    status: Status = "queued"
    status_since: datetime = EPOCH
    reason: str | None = None
    detail: str = ""
    until: datetime | None = None
    decisions: dict[str, events.DecisionOpened] = {}
    approvals: dict[str, int] = {}  # The revision for which the owner accepted a kind of decision.
    overdue_seen: dict[str, datetime | None] = {}  # By agent: the silence that the owner already knows of.

    rounds: int = 0
    usage: Usage = Usage()
    wall_s: float = 0.0  # Before `working_since`.
    working_since: datetime | None = None
    limited_until: dict[str, datetime] = {}  # By provider.

    seats: dict[str, Seat] = {}
    parts: dict[Stage, dict[str, Part]] = {}  # In running order.
    attempts_started: int = 0
    attempts: dict[int, AttemptStarted] = {}  # Those that are running.
    stop_requests: dict[int, StopCause] = {}

    base: str | None = None
    head: str | None = None
    carried: dict[str, str] = {}
    revision: int = 0  # Rises whenever the merged work changes. Evidence is about one revision.
    step: events.StepStarted | None = None
    trouble: str = ""
    first: Verdict | None = None
    verdict: Verdict | None = None
    verified: int | None = None  # The revision of `verdict`, while that stands.
    interim: Verdict | None = None  # Of the implementers' merged work, before the closure roles wrote.
    left_unmended: bool = False  # Implementers were sent back over the merged tree, and have not changed it since.
    review: Review | None = None
    review_tries: Tries = msgspec.field(default_factory=Tries)
    audit: events.Audited | None = None

    bundles: dict[str, Bundle] = {}
    reruns: dict[str, events.RerunRequested] = {}
    tickets: dict[str, Ticket] = {}
    tasks: dict[str, Task] = {}  # Those that are open.
    ended_tasks: dict[str, Task] = {}  # The latest.
    recent: list[Posted] = []
    guidance: list[Posted] = []  # The owner's latest to all agents. No number of agents' posts pushes it out.
    agreed: list[Posted] = []  # The latest records of the kind `decision` that have no target.
    facts: dict[str, dict[str, str]] = {}  # By topic, then by author.
    records: int = 0

    unpublished: int = 0
    published: events.WorkPublished | None = None
    tidied: bool = False

    @property
    def finished(self) -> bool:
        return self.tidied

    @property
    def at_rest(self) -> bool:
        return self.status not in ACTIVE and not (self.unpublished or self.is_winding_down)

    @property
    def is_winding_down(self) -> bool:
        """Nobody waits for a resident agent, unless it has been told to stop."""
        awaited = (
            number
            for number, attempt in self.attempts.items()
            if number in self.stop_requests or not self.is_resident(attempt.agent)
        )
        return any(awaited) or any(self.turns_to_inspect())

    @property
    def stage(self) -> Stage | None:
        """The first that has not passed."""
        for stage, parts in self.parts.items():
            if any(part.state != "accepted" for part in parts.values()):
                return stage
        return None

    @property
    def branch(self) -> str:
        return f"goald/{self.plan.lane}/wave-{self.plan.number}"

    @property
    def proof(self) -> Verdict | None:
        """All the checks and layers, on the merged work as it is now."""
        current = self.verdict is not None and self.verdict.scope == "full" and self.verified == self.revision
        return self.verdict if current else None

    def deadlines(self) -> Iterator[datetime | None]:
        yield self.until
        unstopped = len(self.attempts) > len(self.stop_requests)
        if self.status in FINAL and unstopped:
            yield self.status_since + RESIDENT_GRACE
        if self.working_since and self.budget.wall_s and (unstopped or self.status == "waiting"):
            yield self.working_since + timedelta(seconds=self.budget.wall_s - self.wall_s + 0.001)
        if self.status not in FINAL and self.status != "paused":
            yield from (task.due_at for task in self.tasks.values())

    def wall_s_at(self, now: datetime) -> float:
        return self.wall_s + (max((now - self.working_since).total_seconds(), 0) if self.working_since else 0)

    def agent(self, agent_id: str) -> WaveAgent:
        return self.plan.agents[self.seats[agent_id].position]

    def is_resident(self, agent_id: str) -> bool:
        return agent_id in self.seats and self.agent(agent_id).resident

    def all_parts(self) -> list[Part]:
        return [part for parts in self.parts.values() for part in parts.values()]

    def parts_of(self, agent_id: str) -> list[Part]:
        return [self.parts[stage][agent_id] for stage in self.agent(agent_id).stages]

    def parts_after(self, stage: Stage) -> list[Part]:
        return [part for later in STAGES[STAGES.index(stage) + 1 :] for part in self.parts.get(later, {}).values()]

    def present_part(self, agent_id: str) -> Part:
        """The one that it is at, or else its last."""
        parts = self.parts_of(agent_id)
        return next((part for part in parts if part.state != "accepted"), parts[-1])

    def turns_to_inspect(self) -> list[tuple[str, Turn]]:
        if self.trouble or self.status in ("paused", "done"):
            return []
        return [(name, seat.turn) for name, seat in self.seats.items() if seat.turn]

    def bundle_of(self, agent_id: str) -> events.BundleRegistered | None:
        active = (bundle.registered for bundle in reversed(self.bundles.values()) if bundle.state == "active")
        return next((bundle for bundle in active if bundle.agent == agent_id), None)
