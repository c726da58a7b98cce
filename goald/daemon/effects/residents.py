"""A resident agent's handoff file. It never ends its round, so the file is looked at while it runs."""

import asyncio
import contextlib
import os
from pathlib import Path

from goald.daemon.effects.handoffs import read_handoff
from goald.daemon.host import Host
from goald.daemon.identity import Caller
from goald.errors import GoaldError

LOOK_S = 1.0
LOOKS_PER_S_MAX = 80


class _Lookout:
    """One timer for all files: a timer for each of 200 residents would keep the daemon from idling."""

    def __init__(self) -> None:
        self._watched: dict[asyncio.Future[int], tuple[str, int]] = {}

    async def changed(self, path: Path, seen: int) -> int:
        """The file's time of change, once it exists and that is not `seen`."""
        loop = asyncio.get_running_loop()
        if not self._watched:
            loop.call_later(LOOK_S, self._look)
        self._watched[waiter := loop.create_future()] = (str(path), seen)
        return int(await waiter)

    def _look(self) -> None:
        for waiter, (path, seen) in self._watched.items():
            if os.access(path, os.F_OK, follow_symlinks=False) and not waiter.done():
                with contextlib.suppress(OSError):
                    if (written := os.lstat(path).st_ctime_ns) != seen:
                        waiter.set_result(written)
        self._watched = {waiter: watched for waiter, watched in self._watched.items() if not waiter.done()}
        if self._watched:
            asyncio.get_running_loop().call_later(max(LOOK_S, len(self._watched) / LOOKS_PER_S_MAX), self._look)


_lookout = _Lookout()


async def pass_on_claims(host: Host, caller: Caller, path: Path) -> None:
    """Each time that the file is written as complete is one claim, also across a restart."""
    seen = 0
    while True:
        written = await _lookout.changed(path, seen)
        with contextlib.suppress(GoaldError):  # One that is refused, as in a stop, is offered again.
            if not (handoff := read_handoff(path)[0]):
                continue
            if handoff.status == "complete":
                claim = {"text": handoff.summary or "It is complete.", "evidence": handoff.evidence}
                await host.dispatch(caller, "agent.claim", claim | {"key": f"handoff-{caller.number}-{written}"})
            seen = written
