"""Everything that can happen to a goal. The first line of each docstring is its entry in the manual."""

from datetime import datetime
from typing import Literal

from goald.domain.attempts import Ending, Failure, Handoff, Usage
from goald.domain.base import Event
from goald.domain.contract import Budget
from goald.domain.evidence import Review, Scope, Verdict
from goald.domain.goals.terms import Additions, AgentChoice, Locked, RunOptions
from goald.domain.lifecycle import Status

Role = Literal["worker", "reviewer"]
StopCause = Literal["owner", "budget"]
DecisionKind = Literal[
    "launch",
    "sign-off",
    "test-edits",
    "unproven",
    "amendment",
    "divergence",
    "question",
    "impossible",
    "baseline",
    "budget",
    "stalled",
    "blocked",
    "rejections",
    "provider",
]
Choice = Literal["accept", "reject", "answer", "adopt", "restore", "leave"]
NoteType = Literal[
    "goal",
    "user_constraint",
    "decision",
    "attempt",
    "failure",
    "edit",
    "command",
    "verification",
    "risk",
    "handoff",
    "next_action",
    "compact_observed",
    "recovery_violation",
    "close",
]
NoteStatus = Literal["open", "done", "failed", "blocked", "superseded", "closed"]


class GoalCreated(Event, tag="goal.created"):
    """A contract was locked."""

    id: str
    project: str
    workspace: str
    locked: Locked
    options: RunOptions
    budget: Budget = Budget()
    additions: Additions = Additions()
    source: str | None = None  # The contract file.
    draft: bool = False
    batch: str | None = None


class GoalAdmitted(Event, tag="goal.admitted"):
    """The goal's turn came. An isolated workspace starts from the merge of these commits."""

    bases: tuple[str, ...] = ()


class StatusChanged(Event, tag="goal.status"):
    """The goal moved along its lifecycle."""

    status: Status
    reason: str | None = None
    detail: str = ""
    until: datetime | None = None


class GoalResumed(Event, tag="goal.resumed"):
    """The owner let a stopped or waiting goal go on, which clears its counts of stalls, blockers and rejections."""


class OptionsChanged(Event, tag="goal.options"):
    """The owner changed how the goal is run."""

    options: RunOptions


class BudgetChanged(Event, tag="budget.changed"):
    """The limits were set anew."""

    budget: Budget


class BudgetWarned(Event, tag="budget.warned"):
    """80% of a limit is spent."""

    detail: str


class CutOff(Event, tag="budget.cut-off"):
    """The goal's batch has reached its stop time or its total budget."""

    why: str


class AttemptStarted(Event, tag="attempt.started"):
    """A worker or a reviewer is to run."""

    number: int
    role: Role
    agent: AgentChoice
    round: int
    step: str | None = None
    subjects: tuple[str, ...] = ()  # What a reviewer is asked to judge.


class AttemptStopRequested(Event, tag="attempt.stop-requested"):
    """A running attempt is to end. Only a stop for a budget is charged as a round."""

    number: int
    why: StopCause


class AttemptEnded(Event, tag="attempt.ended"):
    """An attempt's processes have all gone."""

    number: int
    ending: Ending
    exit_code: int = 0
    seconds: float = 0.0
    usage: Usage = Usage()
    failure: Failure | None = None
    handoff: Handoff | None = None
    message: str = ""  # The end of the agent's last words.
    notices: tuple[str, ...] = ()  # What goald noticed, such as an unreadable handoff or a denied tool.
    review: Review | None = None
    tree_moved: bool = False  # During a review, which therefore shows nothing.
    worker: str | None = None  # The remote worker that ran it.


class SessionAttached(Event, tag="session.attached"):
    """The goal was bound to a session of the owner's own agent."""

    session: str
    harness: str | None = None


class TurnEnded(Event, tag="session.turn-ended"):
    """The owner's own agent tried to stop, or a resident one handed in its work. It counts as a round."""

    message: str = ""


class VerifyRequested(Event, tag="verification.requested"):
    """Someone asked for all checks to run now."""


class VerificationStarted(Event, tag="verification.started"):
    """The host is to run checks."""

    number: int
    scope: Scope


class Verified(Event, tag="verification.finished"):
    """What the checks showed on one tree."""

    number: int
    lock: str
    verdict: Verdict


class Judged(Event, tag="verification.judged"):
    """The evidence fell short of proof: the work goes back to the agent, goes to the owner, or is still under way."""

    outcome: Literal["refused", "owner", "under-way"]
    criteria: tuple[str, ...] = ()  # The criteria and the kinds of finding that stood in the way.


class DecisionOpened(Event, tag="decision.opened"):
    """Something needs the owner."""

    kind: DecisionKind
    text: str
    about: tuple[str, ...] = ()  # The criteria that it concerns.
    tree: str | None = None  # Set where the answer holds for this tree alone.
    attachment: str | None = None  # The hash of a blob with a diff.
    proposal: Locked | None = None
    on_disk: str | None = None  # For a divergence, the hash of the file.
    blocking: bool = True


class DecisionClosed(Event, tag="decision.closed"):
    """The owner chose, or the question no longer arises."""

    decision: str
    choice: Choice | Literal["withdrawn"]
    text: str = ""


class ContractAmended(Event, tag="contract.amended"):
    """A new generation of the contract was locked."""

    locked: Locked
    why: str
    changes: tuple[str, ...] = ()
    reverts: bool = False


class OwnerSteered(Event, tag="owner.steered"):
    """The owner left a message for the next round."""

    text: str


class AgentReported(Event, tag="agent.reported"):
    """The agent reported progress, a claim or a blocker. None of it is proof."""

    handoff: Handoff


class StepChanged(Event, tag="plan.step"):
    """A step of the plan was finished or opened again."""

    step: str
    done: bool


class WaitDeclared(Event, tag="agent.waits"):
    """The agent has nothing to do until this time."""

    until: datetime
    reason: str = ""


class NoteAdded(Event, tag="note.added"):
    """Something to remember across rounds and compactions."""

    inert = True

    note_type: NoteType
    text: str
    status: NoteStatus | None = None
    retires: str | None = None  # The note that this one supersedes or resolves.
    files: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    evidence: str = ""


class WorkPublished(Event, tag="goal.published"):
    """The work so far was made available in the owner's repository."""

    stop: int  # The event that stopped or ended the goal.
    tree: str | None = None
    branch: str | None = None
    commit: str | None = None
    diffstat: tuple[int, int, int] | None = None  # Files, lines added, lines removed.
    pull_request: str | None = None
    notices: tuple[str, ...] = ()
