"""Tells a fault of the provider or the set-up from a round that merely went badly."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from goald.domain.attempts import Failure
from goald.text import clip_start, encodable, one_line
from goald_adapters.agents.resets import reset_time

Kind = Literal["usage-limit", "outage", "login", "setup"]

CANNOT_RUN = (126, 127)
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
ERROR_LINE = re.compile(rf"^(?:{COLOUR.pattern})*[Ee]rror\b", re.M)
_MESSAGE_CHARS_MAX = 500
_STATUS = re.compile(r"\b(?:status(?: code)?:?|API Error:|HTTP) ([45]\d\d)\b")
# Providers send these under several statuses, so the wording counts for more.
_CLEAR_WORDING: dict[Kind, str] = {
    "setup": r"credit balance is too low|insufficient[_ ](?:quota|balance|credits)|quota exceeded\. check your plan",
    "usage-limit": r"(?:hit|reached) your [\w -]{0,40}limit|usage limit|(?:session|weekly|hour) limit reached"
    r"|out of (?:extra )?usage|exhausted your [\w ]{0,20}(?:quota|capacity)",
    "login": r"(?:invalid|incorrect|missing) (?:x-)?api.key|api key (?:not valid|expired|is missing)|not logged in"
    r"|run /login|(?:log|sign) in again|token (?:has expired|could not be refreshed)|(?:set an|invalid) auth method"
    r"|missing environment variable|must specify the \w+_API_KEY",
}
_VAGUE_WORDING: dict[Kind, str] = {
    "usage-limit": r"rate.?limit|too many requests|resource has been exhausted",
    "outage": r"overloaded|high demand|at capacity|unavailable|internal (?:server )?error|timed? ?out|disconnected"
    r"|connect|network|fetch failed|socket|ENOTFOUND|EAI_AGAIN",
}


def failure(kind: Kind, message: str, resets_at: datetime | None = None) -> Failure:
    return Failure(kind, encodable(one_line(message, _MESSAGE_CHARS_MAX)), resets_at)


def kind_of(message: str, status: int | None = None) -> Kind | None:
    """For text that is known to be a CLI's error, never for an agent's own words."""
    if kind := _by_wording(message, _CLEAR_WORDING):
        return kind
    if status is None and (found := _STATUS.search(message)):
        status = int(found[1])
    match status:
        case 401 | 403:
            return "login"
        case 402 | 404:
            return "setup"
        case 429:
            return "usage-limit"
        case int() if status == 408 or status >= 500:
            return "outage"
        case None:
            return _by_wording(message, _VAGUE_WORDING)
    return None


def classify(message: str, status: int | None, env: Mapping[str, str], now: datetime) -> Failure | None:
    message = one_line(message[: 8 * _MESSAGE_CHARS_MAX], 8 * _MESSAGE_CHARS_MAX)
    kind = kind_of(message, status)
    if kind is None:
        return None
    return failure(kind, message, reset_time(message, env, now) if kind == "usage-limit" else None)


def could_not_start(program: str, exit_code: int, stderr_tail: str) -> Failure:
    error = ERROR_LINE.search(stderr_tail)  # Warnings come before it, and usage or a stack trace after.
    said = stderr_tail[error.start() :] if error else clip_start(stderr_tail.strip(), _MESSAGE_CHARS_MAX - 100)
    said = COLOUR.sub("", said) or "it gave no reason"
    kind: Kind = "login" if _by_wording(said, _CLEAR_WORDING) == "login" else "setup"
    return failure(kind, f"{program} could not run (exit {exit_code}): {said}")


def _by_wording(message: str, wordings: Mapping[Kind, str]) -> Kind | None:
    return next((kind for kind, wording in wordings.items() if re.search(wording, message, re.I)), None)
