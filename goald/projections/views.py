"""The shapes that `status` answers with. Nothing in them depends on when they are asked for."""

from typing import NotRequired, TypedDict

from goald.domain.goals.judge import CriterionStatus
from goald.domain.lifecycle import Status


class CriterionView(TypedDict):
    id: str
    status: CriterionStatus
    first: str  # "pass", "fail" or "unknown", before any work.
    statement: str
    kind: str
    essential: bool
    invariant: bool
    waived: bool
    by: str | None  # "host", "reviewer" or "owner".
    detail: str
    tests: str  # Such as "3 passed, 1 failed".


class DecisionView(TypedDict):
    id: str
    goal: str
    project: str
    kind: str
    text: str
    choices: dict[str, str]
    blocking: bool
    lock: str
    tree: str | None
    opened_at: str
    top_up: NotRequired[str]  # For a spent budget, the command that adds to it.


class FindingView(TypedDict):
    kind: str
    effect: str
    message: str
    paths: list[str]


class SummaryView(TypedDict):
    """What goals, batches and waves all have."""

    kind: str
    id: str
    stream: str
    title: str
    project: str
    status: Status
    reason: str | None
    detail: str
    at_rest: bool
    exit: int  # What `wait` would exit with now.
    progress: str  # Such as "2/3 criteria".
    rounds: int
    tokens: int
    cost_usd: float | None
    wall_s: float  # Up to `working_since`.
    working_since: str | None
    created_at: str
    next: list[str]  # Commands that the owner might want.
    activity: NotRequired[str]


class GoalView(SummaryView):
    outcome: str
    workspace: str
    until: str | None
    round: int | None  # The one that is running.
    criteria: list[CriterionView]
    plan: list[dict[str, object]]
    findings: list[FindingView]
    checked: list[str]
    not_checked: list[str]
    notices: list[str]
    decisions: list[DecisionView]
    budget: dict[str, float | None]
    usage: dict[str, float | None]
    lock: str
    generation: int
    tree: str | None
    start_tree: str | None
    best_tree: str | None
    agent: str | None
    reviewer: str | None
    session: str | None
    sandbox: str
    branch: str | None
    pull_request: str | None
    diffstat: dict[str, int] | None


class MemberView(SummaryView):
    depends_on: list[str]
    branch: str | None
    notices: list[str]  # From putting its work on that branch.


class BatchView(SummaryView):
    goals: list[MemberView]
    concurrency: int
    budget: dict[str, float | None]
    stop_at: str | None
