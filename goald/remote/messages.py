"""What the daemon and a worker tell each other. None of it holds the submitter's environment or a hold-out."""

import zlib
from typing import Literal

import msgspec

from goald.daemon.effects.keeping import Outcome
from goald.domain.attempts import Usage
from goald.domain.contract import Contract
from goald.domain.evidence import CheckResult, Scope, Verdict
from goald.domain.goals.events import Role
from goald.domain.goals.terms import AgentChoice, RunOptions
from goald.errors import GoaldError, Invalid, Refused
from goald.proof.store import EMPTY_TREE

PACKED_BYTES_MAX = 1_900_000  # Temporal refuses a payload of more than 2 MiB.
Lane = Literal["agents", "residents", "checks"]


class Message(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag=True):
    pass


class Work(Message, frozen=True):
    tree: str
    carried: str = EMPTY_TREE  # The ignored files that a wave file names.
    ignored: str = EMPTY_TREE  # The other ignored files that agents wrote.
    head: str | None = None

    @property
    def trees(self) -> tuple[str, ...]:
        return self.tree, self.carried, self.ignored

    @property
    def objects(self) -> tuple[str, ...]:
        return (*self.trees, self.head) if self.head else self.trees


class Returned(Message, frozen=True):
    work: Work
    parcel: str | None = None  # None: it is as it was sent.


class Shipment(Message, frozen=True):
    """A workspace that waits on the git remote."""

    url: str
    ref: str
    return_ref: str
    key: bytes  # For its parcels, and for those that come back.
    parcel: str
    base: str | None  # The commit of the remote's own on which the chain of parcels begins.
    identity: dict[str, str]  # The owner's, for the agent's commits.
    start: str  # The tree on which the set-up command runs.
    work: Work
    carried_paths: tuple[str, ...]
    ignore_rules: bytes
    first_products: tuple[bytes, ...]
    contract_file: str | None


class AgentTask(Message, frozen=True):
    agent: AgentChoice
    role: Role
    prompt: str
    desk: str
    signals: str | None
    signal_files: dict[str, bytes]
    writable: tuple[bytes, ...]
    readonly: tuple[bytes, ...]
    readable: tuple[bytes, ...]
    cost_usd_max: float | None
    resident: bool


class CheckTask(Message, frozen=True):
    contract: Contract
    scope: Scope
    first_results: dict[str, CheckResult]
    blobs: tuple[bytes, ...]  # Each test's outcome in the first run.


class Order(Message, frozen=True):
    """Its paths are those of the daemon's machine."""

    stream: str
    number: int
    project: str
    workspace: str
    hidden: tuple[bytes, ...]  # For a worker that shares files with that machine.
    options: RunOptions
    variables: dict[str, str]
    shipment: Shipment
    task: AgentTask | CheckTask

    @property
    def lane(self) -> Lane:
        return "checks" if isinstance(self.task, CheckTask) else "residents" if self.task.resident else "agents"


class Pulse(Message, frozen=True):
    activity: str = ""
    usage: Usage = Usage()


class Fault(Message, frozen=True):
    code: str
    message: str
    hint: str
    exit_status: int

    @classmethod
    def of(cls, error: GoaldError) -> Fault:
        return cls(error.code, error.message, error.hint, error.exit_status)

    def error(self, worker: str | None = None) -> GoaldError:
        message = on_worker(worker, self.message)
        return {2: Invalid, 3: Refused}.get(self.exit_status, GoaldError)(self.code, message, self.hint)


class AgentReport(Message, frozen=True):
    returned: Returned
    outcome: Outcome
    files: dict[str, bytes]  # The ends of stdout and stderr, and the handoff.


class CheckReport(Message, frozen=True):
    returned: Returned
    verdict: Verdict
    blobs: tuple[bytes, ...]
    first_products: tuple[bytes, ...]
    # If all is green: for each check, the files that had to be as at the start. The hold-outs need the same.
    pinned: dict[str, tuple[bytes, ...]] | None


class Delivery(Message, frozen=True):
    """The work so far is on the git remote."""

    returned: Returned
    stdout: bytes | None  # Its end, before a claim.


class Acked(Message, frozen=True):
    content: bytes


class Request(Message, frozen=True):
    id: int
    method: str
    params: str  # JSON.


class Withdrawn(Message, frozen=True):
    """The caller has gone, so a wait must not acknowledge anything in its name."""

    id: int


class Reply(Message, frozen=True):
    id: int
    result: str | Fault  # JSON.


class SignalFiles(Message, frozen=True):
    files: dict[str, bytes]


Report = AgentReport | CheckReport | Fault
ToDaemon = Delivery | Acked | Request | Withdrawn
ToWorker = Reply | SignalFiles
_decoder = msgspec.msgpack.Decoder(Order | Pulse | Report | ToDaemon | ToWorker)


def on_worker(worker: str | None, message: str) -> str:
    return f"On the worker {worker}: {message}" if worker else message


def pack(message: Message) -> bytes:
    packed = zlib.compress(msgspec.msgpack.encode(message))
    if len(packed) > PACKED_BYTES_MAX:
        text = f"A message for remote work takes {len(packed):,} bytes, and Temporal carries {PACKED_BYTES_MAX:,}."
        raise Invalid("message-too-large", text, "Run this without --on, or with fewer tests in one goal.")
    return packed


def unpack(packed: bytes) -> Message:
    message: Message = _decoder.decode(zlib.decompress(packed))
    return message
