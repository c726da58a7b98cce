"""What the transcripts of CLIs that print one JSON event per line have in common."""

import json
import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

import msgspec

from goald.domain.attempts import Failure
from goald.text import clip_start, encodable, one_line
from goald_adapters.agents import failures
from goald_adapters.agents.resets import if_plausible
from goald_adapters.seam import Result, Transcript

FINAL_MESSAGE_CHARS_MAX = 256 << 10
RETRY_WAIT_S_MAX = 120  # A longer wait is goald's to make: it shows the reason and charges no time.
_DENIALS_MAX = 20
_EVENT_LINE = re.compile(rb'\n(\{"[^\n]*)')
_SUBJECT_KEYS = ("command", "file_path", "filePath", "pattern", "path", "url", "query", "description")

Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 48)]
Dollars = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


@dataclass(frozen=True)
class CliError:
    """An error that the CLI reported and has not recovered from."""

    message: str
    status: int | None = None
    resets_at: datetime | None = None


class EventTranscript[Event](Transcript):
    program: str
    event_type: type[Event]

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = env
        self.final_message = ""
        self.error: CliError | None = None
        self._denials: dict[str, None] = {}
        self._started = False
        self._worked = False

    @abstractmethod
    def take(self, event: Event) -> None: ...

    def feed(self, lines: bytes) -> None:
        for line in _EVENT_LINE.findall(b"\n" + lines):
            try:
                # msgspec's own parser refuses half a surrogate pair, which JavaScript leaves when it cuts a string.
                event = msgspec.convert(json.loads(line.decode(errors="replace")), self.event_type)
            except ValueError, RecursionError, msgspec.ValidationError:
                continue
            self._started = True
            self.take(event)

    def finish(self, exit_code: int, stderr_tail: str, now: datetime) -> Result:
        return Result(
            final_message=encodable(self.final_message),
            usage=self.usage,
            failure=self._failure(exit_code, stderr_tail, now),
            denials=tuple(self._denials),
        )

    def said(self, text: str) -> None:
        self.final_message = clip_start(text, FINAL_MESSAGE_CHARS_MAX)
        self.working(text)

    def working(self, activity: str) -> None:
        """The model has answered, so any earlier error is over."""
        self.error = self.hopeless = None
        self._worked = True
        self.activity = headline(activity) or self.activity

    def retrying(self, error: CliError, *, in_vain: bool) -> None:
        self.error = error
        self.activity = headline(f"Retrying: {error.message}")
        if in_vain:
            kind = failures.kind_of(error.message, error.status) or "outage"
            self.hopeless = failures.failure(kind, error.message, error.resets_at)

    def denied(self, call: str) -> None:
        if len(self._denials) < _DENIALS_MAX:
            self._denials[headline(call)] = None

    def _failure(self, exit_code: int, stderr_tail: str, now: datetime) -> Failure | None:
        if self.error is None:
            # Codex exits 1 when it is stopped, so once a CLI has started, its exit code alone is no sign.
            gave_up = not self._started or (exit_code and failures.ERROR_LINE.search(stderr_tail))
            never_ran = gave_up and not self._worked and exit_code < 128
            return failures.could_not_start(self.program, exit_code, stderr_tail) if never_ran else None
        if found := failures.classify(self.error.message, self.error.status, self.env, now):
            return msgspec.structs.replace(found, resets_at=if_plausible(self.error.resets_at, now) or found.resets_at)
        if self.hopeless or self._worked:
            return self.hopeless
        # The very first request was refused, as it would be in every later round.
        return failures.failure("setup", self.error.message)


def headline(text: str) -> str:
    return encodable(one_line(text[:600]))


def describe_call(tool: str, arguments: object) -> str:
    subjects = (arguments.get(key) for key in _SUBJECT_KEYS) if isinstance(arguments, dict) else ()
    return next((f"{tool}: {subject}" for subject in subjects if isinstance(subject, str)), tool)
