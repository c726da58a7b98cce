"""The shapes that a wave's status and board answer with."""

from typing import Literal, TypedDict

from goald.projections.views import DecisionView, FindingView, SummaryView


class StageView(TypedDict):
    id: str
    status: Literal["passed", "running", "blocked", "pending"]
    agents: list[str]


class AttemptView(TypedDict):
    number: int
    stage: str
    executor: str
    started_at: str
    ended_at: str | None
    outcome: str  # "running", how the process ended, or the kind of the provider's failure.
    tokens: int
    envelope: str | None


class SignalView(TypedDict):
    kind: str
    version: int
    ack_version: int
    overdue: bool
    complaint: str  # About its ack file.


class AgentView(TypedDict):
    id: str
    title: str
    role: str
    stage: str
    status: str  # due, working, inspecting, unjudged, refused, unmerged, conflict or accepted.
    resident: bool
    ownership: list[str]
    rounds: int
    send_backs: int
    faults: list[str]
    gaps: list[str]  # As it reported them.
    concerns: str | None  # Of a security review that passes in spite of them.
    attempts: list[AttemptView]  # The latest.
    signal: SignalView | None
    branch: str | None


class ObstacleView(TypedDict):
    condition: str
    text: str
    who: str
    command: str
    pending: bool  # Nothing is wrong: its turn has not come, or is not over.


class ConditionView(TypedDict):
    number: int
    id: str
    title: str
    status: Literal["met", "unmet", "pending"]
    detail: str


class RecordView(TypedDict):
    id: str
    kind: str
    author: str
    summary: str
    detail: str
    targets: list[str]
    priority: str
    artifacts: list[str]
    depends_on: list[str]
    at: str


class TaskView(RecordView):
    status: str
    assignee: str | None
    blocking: bool
    grants: list[str]
    due_at: str | None
    escalated: str
    answer: str


class CheckView(TypedDict):
    id: str
    status: Literal["pass", "fail", "stale", "unknown"]
    first: str
    statement: str
    detail: str
    tests: str


class BoardView(TypedDict):
    wave: str
    total: int
    records: list[RecordView]  # The latest, oldest first.
    tasks: list[TaskView]
    text: str


class WaveView(SummaryView):
    lane: str
    wave: int
    source: str
    lock: str
    until: str | None
    stage: str | None
    stages: list[StageView]
    agents: list[AgentView]
    conditions: list[ConditionView]  # The nine.
    obstacles: list[ObstacleView]  # The first of all that keeps it open.
    tasks: list[TaskView]  # The oldest of those that are open.
    open_tasks: int
    records: int
    criteria: list[CheckView]  # The checks.
    findings: list[FindingView]
    checked: list[str]
    not_checked: list[str]
    decisions: list[DecisionView]
    budget: dict[str, float | None]
    sandbox: str
    base: str | None
    commit: str | None
    branch: str | None
    kept: str | None  # The folder with the agents' files that git ignores.
    notices: list[str]
