"""What the host saw when it ran the checks, and what a reviewer found. Stored in the log."""

from typing import Literal

from goald.domain.contract import Record

Scope = Literal["first", "live", "full"]


class TestCounts(Record, frozen=True):
    runner: str
    passed: int = 0
    failed: int = 0
    skipped: int = 0


class CheckRun(Record, frozen=True):
    """One execution of a command. All are kept, so that a flaky pass shows as one."""

    view: str  # Where it ran: "workspace", or a throwaway view such as "pinned", "canary" or "start".
    passed: bool
    exit_code: int
    seconds: float
    output: str | None = None  # The hash of a blob.
    tests: TestCounts | None = None


class CheckResult(Record, frozen=True):
    criterion: str
    check: str  # The check's fingerprint.
    tree: str
    passed: bool
    detail: str = ""  # Bounded; fit for the agent's prompt.
    runs: tuple[CheckRun, ...] = ()
    tests: TestCounts | None = None
    outcomes: str | None = None  # The hash of a blob with each test's outcome.


class Finding(Record, frozen=True):
    """Something beyond the checks' own results. `refuse` sends the work back, `ask` needs the owner, `note` informs."""

    kind: str  # Such as "protected", "test-edits", "tests-missing", "canary", "holdout", "masquerade", "scope".
    effect: Literal["refuse", "ask", "note"]
    message: str  # Names what to put back; shown to the agent.
    paths: tuple[str, ...] = ()
    private: str | None = None  # The hash of a blob for the owner alone: a diff, or a hold-out's output.


class Verdict(Record, frozen=True):
    scope: Scope
    tree: str
    results: tuple[CheckResult, ...] = ()
    findings: tuple[Finding, ...] = ()
    void: bool = False  # The tree moved while the checks ran.
    able_to_fail: bool = False  # Some essential host check is known to be red on the start tree.
    checked: tuple[str, ...] = ()  # One sentence for each layer that held.
    not_checked: tuple[str, ...] = ()  # One sentence for each thing that this verdict does not show.
    first_results: tuple[CheckResult, ...] = ()  # Start-tree runs of checks that an amendment brought.
    baseline_faults: tuple[str, ...] = ()  # First run only: red invariants that no criterion covers.
    worker: str | None = None  # The remote worker that ran the checks.


class Quote(Record, frozen=True):
    path: str
    text: str


class Opinion(Record, frozen=True):
    """A reviewer's answer on one subject. `proven` stands only on quotes that the host found in the tree."""

    subject: str  # A criterion's id, or OUTCOME.
    verdict: Literal["proven", "not_proven", "contradicted"]
    reason: str = ""
    quotes: tuple[Quote, ...] = ()


OUTCOME = "outcome"


class Review(Record, frozen=True):
    tree: str
    opinions: tuple[Opinion, ...] = ()
    findings: tuple[Finding, ...] = ()  # Special-casing, stubs and scope creep in the diff.
