"""What goald asks of an agent CLI. A third party registers an `Adapter` subclass as a `goald.agents` entry point."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from goald.domain.attempts import Failure, Usage


@dataclass(frozen=True, kw_only=True)
class Request:
    role: Literal["worker", "reviewer"]  # A reviewer gets no tool that writes.
    workspace: Path
    env: Mapping[str, str]
    # "goald": inside goald's sandbox. "off": the owner said --no-sandbox. Only these two may bypass permission
    # prompts. "own": there is no bubblewrap, so the CLI has to confine itself.
    sandbox: Literal["goald", "own", "off"]
    folder: Path  # The attempt's own folder, which the agent can write to. Settings files go here.
    model: str | None = None
    cost_usd_max: float | None = None
    readable: tuple[Path, ...] = ()  # Folders outside the workspace that a reviewer may read.
    mcp_command: tuple[str, ...] = ()  # Starts goald's MCP server on stdio.
    extra_args: tuple[str, ...] = ()  # From the owner's settings.


@dataclass(frozen=True, kw_only=True)
class Launch:
    """The process to start. It gets the prompt on stdin."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)  # Added to the request's.
    writable: tuple[Path, ...] = ()  # The CLI's own state.
    readonly: tuple[Path, ...] = ()  # Settings, hooks and the like, which would later run outside the sandbox.
    hidden: tuple[Path, ...] = ()  # Folders of which it gets an empty, writable one of its own.


@dataclass(frozen=True, kw_only=True)
class Result:
    final_message: str  # The agent's own last words: never tool output.
    usage: Usage
    failure: Failure | None = None
    denials: tuple[str, ...] = ()  # Tool calls that the CLI refused.


class Transcript(ABC):
    """Reads one run's stdout as it grows, in bounded memory. It never raises on what it is fed."""

    activity: str = ""  # What the agent is doing now, in one line.
    usage: Usage = Usage()  # So far.
    hopeless: Failure | None = None  # Set when waiting cannot help, so that goald ends the process.
    folder: Path | None = None  # The request's folder. goald sets it before the first `feed`.

    @abstractmethod
    def feed(self, lines: bytes) -> None:
        """Take one or more whole lines."""

    @abstractmethod
    def finish(self, exit_code: int, stderr_tail: str, now: datetime) -> Result: ...


class Adapter(ABC):
    name: str
    program: str  # Looked up on the goal's PATH.
    reports_cost: bool = False

    @abstractmethod
    def launch(self, request: Request) -> Launch:
        """Raises `goald.errors.Refused` where the request cannot be met safely."""

    @abstractmethod
    def transcript(self, env: Mapping[str, str]) -> Transcript: ...
