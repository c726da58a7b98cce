"""The steps of a model's script, which mean the same for every agent CLI."""

from dataclasses import dataclass, field
from pathlib import Path

# What each answer reports as used.
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 1000, 200, 50
SUMMARY = "Scripted summary of the conversation."


@dataclass
class Say:
    text: str


@dataclass
class Shell:
    command: str


@dataclass
class Write:
    """Create a file with the CLI's own editing tool."""

    path: Path  # Absolute.
    content: str


@dataclass
class Read:
    path: Path  # Absolute.


@dataclass
class Mcp:
    tool: str
    arguments: dict = field(default_factory=dict)
    server: str = "goald"


@dataclass
class Tool:
    """Any tool, by the name that one CLI gives it."""

    name: str
    arguments: dict = field(default_factory=dict)
    namespace: str | None = None  # Only Codex has these.


@dataclass
class Compact:
    """Run a command and report a full context, so that the CLI compacts. It needs a few earlier tool calls."""

    command: str = "true"


@dataclass
class HttpError:
    status: int
    message: str = "scripted error"


@dataclass
class UsageLimit:
    resets_at: float  # Seconds since the epoch. Gemini's limit has no reset time.
