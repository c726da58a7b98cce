"""The one contract that every input format becomes. It is stored in the log, so a field is never renamed."""

import hashlib
from typing import Literal

import msgspec

RUNS_MAX = 10


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """A value stored in the log. Defaults are left out of it, so a default never changes."""


class CommandCheck(Record, frozen=True, tag_field="kind", tag="command"):
    run: str
    exit: int = 0
    stdout_contains: str | None = None
    stdout_regex: str | None = None
    timeout_s: float = 300.0
    runs: int = 1
    live: bool = False


class FileCheck(Record, frozen=True, tag_field="kind", tag="file"):
    path: str
    exists: bool = True


class ContainsCheck(Record, frozen=True, tag_field="kind", tag="contains"):
    path: str
    text: str | None = None
    regex: str | None = None


class AbsentCheck(Record, frozen=True, tag_field="kind", tag="absent"):
    pattern: str
    paths: tuple[str, ...] = ()


class DiffCheck(Record, frozen=True, tag_field="kind", tag="diff"):
    paths: tuple[str, ...]


class VerifierCheck(Record, frozen=True, tag_field="kind", tag="verifier"):
    ask: str


class HumanCheck(Record, frozen=True, tag_field="kind", tag="human"):
    ask: str


HostCheck = CommandCheck | FileCheck | ContainsCheck | AbsentCheck | DiffCheck
Check = HostCheck | VerifierCheck | HumanCheck


class Criterion(Record, frozen=True):
    id: str
    statement: str
    check: Check
    essential: bool = True
    invariant: bool = False


class Step(Record, frozen=True):
    id: str
    title: str
    detail: str = ""
    proves: tuple[str, ...] = ()
    depends_on: tuple[str, ...] = ()


class Assumption(Record, frozen=True):
    id: str
    text: str
    rationale: str = ""
    reversible: bool = True
    status: Literal["assumed", "confirmed", "vetoed"] = "assumed"


class Budget(Record, frozen=True):
    rounds: int | None = None
    wall_s: float | None = None
    tokens: int | None = None
    cost_usd: float | None = None


AmendClass = Literal["timeout", "budget", "plan", "recover"]
Priority = Literal["low", "medium", "high"]


class Autonomy(Record, frozen=True):
    questions: Literal["defer", "allow"] = "defer"
    on_user_message: Literal["steer", "pause"] = "steer"
    on_interrupt: Literal["pause", "resume-on-message"] = "pause"
    on_stall: Literal["pause", "continue"] = "pause"
    amend: tuple[AmendClass, ...] = ()


class Verification(Record, frozen=True):
    mode: Literal["host", "host+verifier", "strict"] = "host+verifier"
    max_rejections: int = 3
    read: tuple[str, ...] = ()
    model: str | None = None


class Contract(Record, frozen=True):
    id: str
    title: str
    outcome: str
    criteria: tuple[Criterion, ...]  # Invariants too, after the criteria.
    intent: str = ""
    why: str = ""
    priority: Priority | None = None
    supersedes: str | None = None  # <id>@<prefix of its lock>
    workspace: str | None = None  # A git work tree below the project, in which the work and the checks run.
    scope_in: tuple[str, ...] = ()
    scope_out: tuple[str, ...] = ()
    non_goals: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    allow_test_edits: tuple[str, ...] = ()
    holdouts: tuple[str, ...] = ()  # Shell commands. No agent ever sees them.
    assumptions: tuple[Assumption, ...] = ()
    plan: tuple[Step, ...] = ()
    step_per_round: bool = False  # Each round gets the first unfinished step of the plan, and no other.
    budget: Budget = Budget()
    stop_when: tuple[str, ...] = ()
    escalate_when: tuple[str, ...] = ()
    autonomy: Autonomy = Autonomy()
    verification: Verification = Verification()
    background: str = ""  # What the file itself says of context and starting points.
    isolated: bool = False  # The file asks for a workspace of its own.
    branch: str | None = None  # The branch that the file wants the work on.


def fingerprint(value: Record) -> str:
    """Names a check or a contract by its content, so that evidence can say what it is evidence of."""
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()
