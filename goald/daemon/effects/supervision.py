"""Runs one attempt to its end, whoever it works for: starts it or adopts it, follows its output, and stops it."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from goald.daemon.effects.surroundings import desk_of, serving_desk
from goald.daemon.host import Activity, Host
from goald.daemon.identity import Caller
from goald.daemon.logs import log
from goald.daemon.reconciler import in_thread
from goald.domain.attempts import Ending, Failure, Usage
from goald.domain.goals.terms import AgentChoice
from goald.errors import GoaldError
from goald.execution.jobs import Job, Keeper, read_exit, was_started
from goald.files import read_tail
from goald.settings import Price
from goald_adapters import registry
from goald_adapters.seam import Adapter, Result, Transcript

OUTPUT_BYTES_MAX = 32 << 20  # For each stream. The one before it is kept too; anything older is dropped.
LINE_BYTES_MAX = 4 << 20
STDERR_TAIL_BYTES = 16 << 10
FOLLOW_S_MIN, FOLLOW_S_MAX = 0.1, 2.0


def adapter_for(agent: AgentChoice) -> Adapter:
    return registry.for_command(agent.command) if agent.command else registry.by_name(agent.name)


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    exit_code: int = 0
    seconds: float = 0.0
    result: Result = Result(final_message="", usage=Usage())  # noqa: RUF009
    stderr: str = ""  # Its end.


@dataclass(frozen=True, kw_only=True)
class Attempt:
    stream: str
    number: int
    transcript: Transcript
    price: Price | None
    make_job: Callable[[], Job]  # Runs in a thread. A GoaldError from it is a fault of the set-up.
    must_stop: Callable[[], bool]
    on_usage: Callable[[Usage], Awaitable[None]]

    def priced(self, usage: Usage) -> Usage:
        return usage if self.price is None or usage.cost_usd else self.price.applied_to(usage)


class _Follower:
    """Feeds a job's stdout to a transcript in whole lines, also across the keeper's rotation of the file."""

    def __init__(self, folder: Path, transcript: Transcript) -> None:
        self._current, self._earlier = folder / "stdout", folder / "stdout.old"
        self._transcript = transcript
        self._read: dict[int, int] = {}  # Bytes so far, by inode.
        self._partial = b""

    def has_more(self) -> bool:
        try:
            stat = self._current.stat()
        except FileNotFoundError:
            return False
        return stat.st_size != self._read.get(stat.st_ino, 0)

    def read(self, to_the_end: bool = False) -> None:
        read: dict[int, int] = {}
        for path in (self._earlier, self._current):
            with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                stat = os.fstat(file.fileno())
                so_far = self._read.get(stat.st_ino, 0)
                file.seek(so_far if so_far <= stat.st_size else 0)
                while chunk := file.read(1 << 20):
                    lines, newline, self._partial = (self._partial + chunk).rpartition(b"\n")
                    self._partial = self._partial[-LINE_BYTES_MAX:]
                    if newline:
                        self._transcript.feed(lines + newline)
                read[stat.st_ino] = file.tell()
        self._read = read
        if to_the_end and self._partial:
            self._transcript.feed(self._partial + b"\n")


async def supervise(host: Host, attempt: Attempt) -> Outcome:
    """If this is cancelled, the attempt goes on under its keeper, for the next daemon to adopt."""
    folder = host.layout.attempt(attempt.stream, attempt.number)
    attempt.transcript.folder = desk_of(folder)
    follower = _Follower(folder, attempt.transcript)
    async with serving_desk(host, folder, Caller("attempt", attempt.stream, attempt.number)):
        keeper = Keeper.find(folder)
        if keeper is None and not was_started(folder):
            try:
                job = await in_thread(attempt.make_job)
                if attempt.must_stop():
                    return Outcome("stopped")
                keeper = Keeper.start(job, folder)
            except Exception as error:
                return Outcome("exited", 127, result=_setup_fault(error))
        if keeper:
            try:
                await _watch(host, attempt, keeper, follower)
            finally:
                keeper.close()
    exit_ = read_exit(folder)
    await in_thread(lambda: follower.read(to_the_end=True))
    stderr = read_tail(exit_.stderr, STDERR_TAIL_BYTES)
    # Not now: after downtime, a reset at "5pm" that has passed would be taken for tomorrow's.
    result = attempt.transcript.finish(exit_.code, stderr, datetime.fromtimestamp(exit_.at, UTC))
    failure = result.failure or (attempt.transcript.hopeless if exit_.ending == "stopped" else None)
    result = replace(result, usage=attempt.priced(result.usage), failure=failure)
    return Outcome(exit_.ending, exit_.code, exit_.seconds, result, stderr)


def _setup_fault(error: Exception) -> Result:
    if not isinstance(error, GoaldError):
        log().exception("attempt_not_started")
    message = f"{error.message} {error.hint}" if isinstance(error, GoaldError) else f"Cannot start it: {error}"
    return Result(final_message="", usage=Usage(), failure=Failure("setup", message))


async def _watch(host: Host, attempt: Attempt, keeper: Keeper, follower: _Follower) -> None:
    async def stop_when_told() -> None:
        await host.until(attempt.stream, attempt.must_stop)
        keeper.stop()

    async def follow() -> None:
        pause_s = FOLLOW_S_MIN
        while True:
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 1.5, FOLLOW_S_MAX)
            if follower.has_more():
                pause_s = FOLLOW_S_MIN
                await in_thread(follower.read)
                usage = attempt.priced(attempt.transcript.usage)
                host.show(attempt.stream, Activity(attempt.transcript.activity, usage))
                if attempt.transcript.hopeless:
                    keeper.stop()
                await attempt.on_usage(usage)

    loop, gone = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(keeper.pidfd, gone.set)
    helpers = [asyncio.create_task(stop_when_told()), asyncio.create_task(follow())]
    try:
        await gone.wait()
    finally:
        loop.remove_reader(keeper.pidfd)
        for helper in helpers:
            helper.cancel()
        await asyncio.wait(helpers)
        host.show(attempt.stream, None)
