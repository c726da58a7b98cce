"""Runs an agent under a keeper on this machine: starts it or adopts it, follows its output, and stops it."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from goald.daemon.effects.surroundings import desk_of
from goald.daemon.logs import log
from goald.daemon.reconciler import in_thread
from goald.domain.attempts import Ending, Failure, Usage
from goald.errors import GoaldError
from goald.execution.jobs import Job, Keeper, end_strays, read_exit, was_started
from goald.files import read_tail
from goald.home import SOCKET_NAME
from goald_adapters.seam import Result, Transcript

LINE_BYTES_MAX = 4 << 20
STDERR_TAIL_BYTES = 16 << 10
FOLLOW_S = 0.1  # Output is looked at no more often than this.


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    exit_code: int = 0
    seconds: float = 0.0
    result: Result = Result(final_message="", usage=Usage())  # noqa: RUF009
    stderr: str = ""  # Its end.
    worker: str | None = None
    notices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Oversight:
    """How running work hears that it must stop, and tells what it is doing and has used."""

    must_stop: Callable[[], bool]
    until_stop: Callable[[], Awaitable[object]]
    tell: Callable[[str, Usage], Awaitable[None]]


class _Follower:
    """Feeds a job's stdout to a transcript in whole lines, also across the keeper's rotation of the file."""

    def __init__(self, folder: Path, transcript: Transcript) -> None:
        self._current, self._earlier = folder / "stdout", folder / "stdout.old"
        self._transcript = transcript
        self._read: dict[int, int] = {}  # Bytes so far, by inode.
        self._partial = b""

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


async def keep(folder: Path, transcript: Transcript, make_job: Callable[[], Job], oversight: Oversight) -> Outcome:
    """If this is cancelled, a job that is not tethered goes on under its keeper, for the next daemon to adopt."""
    transcript.folder = desk_of(folder)
    follower = _Follower(folder, transcript)
    keeper = Keeper.find(folder)
    if keeper is None and not was_started(folder):
        try:
            job = await in_thread(make_job)
            if oversight.must_stop():
                return Outcome("stopped")
            keeper = Keeper.start(job, folder)
        except Exception as error:
            return setup_fault(error)
    if keeper:
        try:
            await _watch(keeper, follower, transcript, oversight)
        finally:
            keeper.close()
    exit_ = read_exit(folder)
    if exit_.ending == "lost":
        await in_thread(lambda: end_strays(f"GOALD_SOCKET={desk_of(folder) / SOCKET_NAME}"))
    await in_thread(lambda: follower.read(to_the_end=True))
    stderr = read_tail(exit_.stderr, STDERR_TAIL_BYTES)
    # Not now: after downtime, a reset at "5pm" that has passed would be taken for tomorrow's.
    result = transcript.finish(exit_.code, stderr, datetime.fromtimestamp(exit_.at, UTC))
    failure = result.failure or (transcript.hopeless if exit_.ending == "stopped" else None)
    return Outcome(exit_.ending, exit_.code, exit_.seconds, replace(result, failure=failure), stderr)


def setup_fault(error: Exception) -> Outcome:
    if not isinstance(error, GoaldError):
        log().exception("attempt_not_started")
    message = f"{error.message} {error.hint}" if isinstance(error, GoaldError) else f"Cannot start it: {error}"
    return Outcome("exited", 127, result=Result(final_message="", usage=Usage(), failure=Failure("setup", message)))


async def _watch(keeper: Keeper, follower: _Follower, transcript: Transcript, oversight: Oversight) -> None:
    async def stop_when_told() -> None:
        await oversight.until_stop()
        keeper.stop()

    async def follow() -> None:
        with contextlib.suppress(OSError), open(keeper.open_bell(), "rb", buffering=0) as bell:  # It may have gone.
            while True:
                await asyncio.sleep(FOLLOW_S)
                bell.read(1 << 16)
                await in_thread(follower.read)
                if transcript.hopeless:
                    keeper.stop()
                await oversight.tell(transcript.activity, transcript.usage)
                await _readable(bell.fileno())

    async with alongside(stop_when_told(), follow()):
        await _readable(keeper.pidfd)


async def _readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


@contextlib.asynccontextmanager
async def alongside(*work: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    """Runs helpers for as long as the `with` block lasts."""
    helpers = [asyncio.create_task(each) for each in work]
    try:
        yield
    finally:
        for helper in helpers:
            helper.cancel()
        await asyncio.gather(*helpers, return_exceptions=True)
