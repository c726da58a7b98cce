"""What can happen to a wave's work. The first line of each docstring is its entry in the manual."""

from datetime import datetime
from typing import Literal

from goald.domain.attempts import Ending, Failure, Usage
from goald.domain.base import Event
from goald.domain.contract import Budget, Contract, Record
from goald.domain.evidence import CheckResult, Review, Verdict
from goald.domain.goals.events import Choice, StopCause
from goald.domain.goals.terms import AgentChoice, RunOptions
from goald.domain.lifecycle import Status
from goald.domain.mailboxes import ACK_TIMEOUT_S
from goald.domain.waves.markers import Reading
from goald.domain.waves.plan import ExitContract, Promotion, Stage, WavePlan

# The nine conditions of closure, and then whatever else keeps a wave open.
Condition = Literal[
    "exit-contracts",
    "deliverables",
    "components",
    "helper-assignments",
    "dependencies",
    "clarifications",
    "cont-eval",
    "integration",
    "documentation-and-qa",
    "design",
    "security",
    "merge",
    "checks",
    "blocker",
    "question",
    "contradiction",
    "rerun",
    "unproven",
    "test-edits",
]
StepKind = Literal["first", "merge", "live", "full", "audit"]
DecisionKind = Literal[
    "question",
    "escalation",
    "contradiction",
    "overdue",
    "unproven",
    "test-edits",
    "rejections",
    "conflict",
    "blocked",
    "provider",
    "budget",
]
BundleState = Literal["active", "superseded", "revoked"]
REVIEWER = ""  # In place of an agent's id: the fresh read-only agent that reads the merged diff.


class Terms(Record, frozen=True):
    """How the owner wants the wave run."""

    options: RunOptions
    executors: dict[str, tuple[AgentChoice, ...]]  # By agent: the first that is at no usage limit runs.
    parallel: int | None = None
    ack_timeout_s: float = ACK_TIMEOUT_S


class Account(Record, frozen=True):
    """What an agent said when it handed in its work. None of it is proof."""

    message: str = ""
    reading: Reading = Reading()
    unfinished: str = ""  # Why this is no finished work, whatever the markers say.


class Work(Record, frozen=True):
    """What the host found in an agent's workspace."""

    commit: str  # With the changes that the agent may make, and no others.
    onto: str | None = None  # The wave's commit that it descends from, if that was the latest when the attempt began.
    tree: str = ""  # The workspace's snapshot.
    changed: tuple[str, ...] = ()
    outside: tuple[str, ...] = ()  # Changed, and not the agent's to change.
    set_aside: str | None = None  # The commit that has those changes too.
    carried: dict[str, str] = {}  # Its own files that git ignores, as blobs. An empty name is a deletion.
    ignored: tuple[str, ...] = ()  # Its other files that git ignores. They are saved, and go nowhere.
    files: dict[str, str] = {}  # The SHA-256 of each file that was looked for and found; empty for a folder.
    checks: tuple[CheckResult, ...] = ()
    report_verdict: str | None = None
    envelope: str = ""  # The path of the result envelope.


class Fault(Record, frozen=True):
    condition: Condition
    text: str
    detail: str = ""  # Output, for the agent.


class Artifact(Record, frozen=True):
    path: str
    sha256: str
    place: str | None = None  # The file in the owner's own folders; None for one in the wave's merged tree.


class WaveCreated(Event, tag="wave.created"):
    """A wave file was locked."""

    id: str
    project: str
    source: str
    plan: WavePlan
    lock: str
    contract: Contract  # Every check of the wave and of its agents, for the layers of proof.
    terms: Terms
    budget: Budget = Budget()
    after: str | None = None  # The stream of the lane's earlier wave, if that is still open.
    replaces: str | None = None  # The commit at which an earlier run of this wave left its branch.


class WaveAdmitted(Event, tag="wave.admitted"):
    """The wave's turn in its lane came, and it starts from this commit."""

    base: str


class StatusChanged(Event, tag="wave.status"):
    """The wave moved along its lifecycle."""

    status: Status
    reason: str | None = None
    detail: str = ""
    until: datetime | None = None


class WaveResumed(Event, tag="wave.resumed"):
    """The owner let a wave go on, which clears its counts of send-backs and failures."""


class TermsChanged(Event, tag="wave.terms"):
    """The owner changed the wave's budget, or how it is run."""

    terms: Terms
    budget: Budget


class AttemptStarted(Event, tag="wave.attempt-started"):
    """One of the wave's agents, or its reviewer, is to run."""

    number: int
    agent: str
    stage: Stage
    executor: AgentChoice
    round: int  # The agent's own, from 1.
    head: str


class AttemptStopRequested(Event, tag="wave.attempt-stop-requested"):
    """A running attempt is to end."""

    number: int
    why: StopCause


class AttemptEnded(Event, tag="wave.attempt-ended"):
    """An attempt's processes have all gone."""

    number: int
    agent: str
    ending: Ending
    exit_code: int = 0
    seconds: float = 0.0
    usage: Usage = Usage()
    failure: Failure | None = None
    account: Account = Account()
    notices: tuple[str, ...] = ()
    review: Review | None = None
    worker: str | None = None  # The remote worker that ran it.


class Claimed(Event, tag="wave.claimed"):
    """A resident agent handed in its work. Without an account, its last one stands."""

    agent: str
    account: Account | None = None


class Woken(Event, tag="wave.woken"):
    """A resident agent has work again."""

    agent: str


class Inspected(Event, tag="wave.inspected"):
    """The host read an agent's real diff, committed it, and ran the agent's checks."""

    agent: str
    turn: int
    work: Work | None = None  # None if the attempt never had a workspace.


class Judged(Event, tag="wave.judged"):
    """An agent's work was accepted, or refused for these faults."""

    agent: str
    stage: Stage
    faults: tuple[Fault, ...] = ()
    merged: bool = False  # The faults showed on the merged tree.


class Reopened(Event, tag="wave.reopened"):
    """An agent that had finished a stage is to run again."""

    agent: str
    stage: Stage
    why: str


class StepStarted(Event, tag="wave.step"):
    """The host is to merge, to run the checks, or to look at the files once more before closure."""

    kind: StepKind
    agent: str | None = None


class Merged(Event, tag="wave.merged"):
    """An agent's accepted work joined the wave's, or conflicted with it."""

    agent: str
    commit: str
    conflicts: tuple[str, ...] = ()


class Verified(Event, tag="wave.verified"):
    """What the checks showed on the merged tree."""

    verdict: Verdict


class Audited(Event, tag="wave.audited"):
    """The deliverables were looked for in the merged tree, and the proof bundles hashed again."""

    missing: tuple[str, ...] = ()
    altered: dict[str, tuple[str, ...]] = {}  # Paths, by bundle.


class HostFailed(Event, tag="wave.host-failed"):
    """goald could not do its own part. Nothing is charged, and nothing passes."""

    detail: str


class BundleRegistered(Event, tag="wave.proof-registered"):
    """The owner registered proof that stands in for an agent's markers."""

    agent: str
    artifacts: tuple[Artifact, ...]
    levels: ExitContract | None = None
    components: tuple[Promotion, ...] = ()
    detail: str = ""
    supersedes: str | None = None


class BundleRevoked(Event, tag="wave.proof-revoked"):
    """A proof bundle no longer counts."""

    bundle: str


class RerunRequested(Event, tag="wave.rerun-requested"):
    """The owner wants these agents, or a whole stage, to run again, and every later stage after them."""

    agents: tuple[str, ...] = ()
    stage: Stage | None = None
    reason: str = ""


class RerunEnded(Event, tag="wave.rerun-ended"):
    """A rerun request was applied, or cleared."""

    rerun: str
    applied: bool


class DecisionOpened(Event, tag="wave.decision-opened"):
    """Something in a wave needs the owner."""

    kind: DecisionKind
    text: str
    about: str  # A task's id, an agent's, or empty for the wave's stop.
    attachment: str | None = None


class DecisionClosed(Event, tag="wave.decision-closed"):
    """The owner chose, or the question no longer arises."""

    decision: str
    choice: Choice | Literal["withdrawn"]
    text: str = ""


class WorkPublished(Event, tag="wave.published"):
    """The work so far was put on branches in the owner's repository."""

    upto: int  # The last event that it covers.
    branches: dict[str, tuple[str, str]] = {}  # Branch and commit, by agent; the wave's own under "*".
    kept: str | None = None  # The folder with the files that git ignores.
    notices: tuple[str, ...] = ()


class Tidied(Event, tag="wave.tidied"):
    """An ended wave's workspaces were removed."""
