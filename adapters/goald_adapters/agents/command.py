"""A user's own command, from --agent-cmd or --reviewer-cmd."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime

from goald.domain.attempts import Failure
from goald_adapters.agents import failures
from goald_adapters.agents.cli import AgentCli, confine
from goald_adapters.agents.events import FINAL_MESSAGE_CHARS_MAX, headline
from goald_adapters.seam import Adapter, Launch, Request, Result, Transcript

_LAST_WORDS_CHARS_MAX = 400
# A whole line as one of the CLIs prints it. A sentence that only starts in the same way does not match.
_PROVIDER_MESSAGE = re.compile(
    r"""(?:(?:\[?API\ )?Error:\ )?
    (?: You(?:['\u2019]ve|\ have)\ (?:hit|reached)\ your\ (?:[\w-]+\ ){0,3}limit(?:\ for\ [\w.-]+)?
      | You(?:['\u2019]re|\ are)\ out\ of\ (?:extra\ )?usage
      | (?:Claude\ (?:AI\ )?)?(?:usage|session|weekly|\d+-hour)\ limit\ reached
      | You\ have\ exhausted\ your\ (?:daily\ quota|capacity)\ on\ this\ model
      | Credit\ balance\ is\ too\ low
      | (?:Invalid\ API\ key|Not\ logged\ in)(?=\ [\u00b7\u2219])
    )
    (?: [.!\]]*$ | \|\d+$ | \ [\u00b7\u2219\u2022]\ .*
      | [.,;!]?\ (?:[-\u2013\u2014]\ )?(?:resets?|try\ again|upgrade|visit|to\ get|switch|your\ \w+\ will\ reset)\b.*
    )
    | (?-i:API\ Error:\ )(?:(?:401|429|5\d\d)\b|Repeated\ 529|Request\ rejected\ \(429\)|Connection\ error).*""",
    re.I | re.X,
)
_ADVICE = re.compile(r"\n(?:\s*/(?:upgrade|extra-usage)\b.*|Please wait and try again.*|tokens used\W+[\d,]+)\Z")
_NEVER_RAN = re.compile(r"bwrap: |(?:/bin/)?sh: (?:\d+|-c: line \d+): [Ss]yntax error")


class Command(Adapter):
    name = "command"
    program = "sh"

    def __init__(self, command: str, clis: Iterable[AgentCli]) -> None:
        self._command = command
        # A command such as `codex exec` cannot start without that CLI's state.
        self._clis = [cli for cli in clis if re.search(rf"(?<![\w.-]){cli.program}(?![\w./-])", command)]

    def launch(self, request: Request) -> Launch:
        return confine(Launch(argv=("/bin/sh", "-c", self._command)), request, self._clis)

    def transcript(self, env: Mapping[str, str]) -> Transcript:
        return CommandTranscript(env)


class CommandTranscript(Transcript):
    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._tail = bytearray()

    def feed(self, lines: bytes) -> None:
        self._tail += lines[-FINAL_MESSAGE_CHARS_MAX:]
        del self._tail[:-FINAL_MESSAGE_CHARS_MAX]
        latest = lines[-4096:].rstrip().rpartition(b"\n")[2].decode(errors="replace")
        self.activity = headline(failures.COLOUR.sub("", latest)) or self.activity

    def finish(self, exit_code: int, stderr_tail: str, now: datetime) -> Result:
        stdout = self._tail.decode(errors="replace").rstrip()
        failure = self._failure(stdout, exit_code, stderr_tail, now)
        return Result(final_message=stdout, usage=self.usage, failure=failure)

    def _failure(self, stdout: str, exit_code: int, stderr_tail: str, now: datetime) -> Failure | None:
        if exit_code in failures.CANNOT_RUN or (exit_code and not stdout and _NEVER_RAN.match(stderr_tail)):
            return failures.could_not_start("The command", exit_code, stderr_tail)
        # After an answer and a clean exit, whatever is on stderr was overcome.
        for output in (stdout, stderr_tail) if exit_code or not stdout else (stdout,):
            words = _last_words(output)
            if len(words) <= _LAST_WORDS_CHARS_MAX and _PROVIDER_MESSAGE.fullmatch(words):
                return failures.classify(words, None, self._env, now)
        return None


def _last_words(output: str) -> str:
    ending = failures.COLOUR.sub("", output.rstrip()[-4 * _LAST_WORDS_CHARS_MAX :]).rstrip()
    return _ADVICE.sub("", ending).rstrip().rpartition("\n")[2]
