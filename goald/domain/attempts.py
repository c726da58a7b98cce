"""What an agent's process leaves behind, whichever CLI it was. Stored in the log."""

from datetime import datetime, timedelta
from typing import Literal

from goald.domain.contract import Record

Ending = Literal["exited", "timeout", "silent", "overflow", "stopped", "lost"]
BACKOFF_S_MAX = 1800


class Usage(Record, frozen=True):
    input_tokens: int = 0  # Not counting reads from the provider's cache.
    cached_tokens: int = 0
    output_tokens: int = 0  # Reasoning too.
    cost_usd: float | None = None

    @property
    def tokens(self) -> int:
        """What counts against a token budget."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        is_priced = self.cost_usd is not None or other.cost_usd is not None
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            round((self.cost_usd or 0) + (other.cost_usd or 0), 8) if is_priced else None,
        )


class Failure(Record, frozen=True):
    """A fault of the provider or of the set-up. It is never charged to the agent.

    `usage-limit` and `outage` pass with time. `login` and `setup` need the owner.
    """

    kind: Literal["usage-limit", "outage", "login", "setup"]
    message: str
    resets_at: datetime | None = None


def retry_at(failure: Failure, failures_in_a_row: int, now: datetime) -> datetime:
    """The stated reset, or a back-off. A reset that has already passed must not cause a busy loop."""
    first_s = 60 if failure.kind == "usage-limit" and failure.resets_at is None else 2
    backoff = now + timedelta(seconds=min(first_s * 2 ** (failures_in_a_row - 1), BACKOFF_S_MAX))
    return max(failure.resets_at or backoff, backoff)


class Handoff(Record, frozen=True):
    status: Literal["active", "blocked", "complete"]
    summary: str = ""
    evidence: str = ""
    next_steps: str = ""
    blocker: str = ""
    blocker_key: str = ""  # Tells one blocker from another where the wording varies.
