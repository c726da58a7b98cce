"""What the owner lays down for a goal: its locked contract, and how it is to be run."""

from typing import Literal

from goald.domain.contract import Contract, Record


class AgentChoice(Record, frozen=True):
    name: str  # An adapter's name, or "command".
    command: str | None = None
    model: str | None = None

    @property
    def provider(self) -> str:
        """Goals that share this share a usage limit."""
        return self.command or self.name


class RunOptions(Record, frozen=True):
    agent: AgentChoice | None = None  # None: the owner drives an agent of their own, and goald launches none.
    reviewer: AgentChoice | None = None
    reviewer_is_open: bool = False  # It falls to the CLI of the goal's session, once that is known.
    fallback: AgentChoice | None = None
    sandbox: Literal["goald", "own", "off"] = "goald"
    writable: tuple[str, ...] = ()
    isolated: bool = False
    checkout: str | None = None  # The work tree that it was started from, unless that is the project's own folder.
    branch: str | None = None
    setup: str | None = None
    round_timeout_s: float | None = None
    resident: bool = False
    draft_pr: bool = False
    ship: str | None = None  # Runs after the draft pull request exists.
    queue: str | None = None  # Attempts and checks run on the workers that serve it.

    @property
    def binds_paths(self) -> bool:
        """Whether goald's sandbox may keep paths read-only. A remote worker can have it where the daemon has not."""
        return self.sandbox == "goald" or self.queue is not None


class Additions(Record, frozen=True):
    """What the command line added to a contract file. It holds through amendments."""

    id: str | None = None
    until: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    allow_test_edits: tuple[str, ...] = ()
    holdouts: tuple[str, ...] = ()


class Locked(Record, frozen=True):
    contract: Contract
    lock: str  # For a file, the hash of its bytes, which is also the name of the blob that holds them.
    format: str = "words"
