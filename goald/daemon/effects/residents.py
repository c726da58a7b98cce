"""A resident agent's handoff file. It never ends its round, so the file is looked at while it runs."""

import asyncio
import contextlib
from pathlib import Path

from goald.daemon.effects.handoffs import read_handoff
from goald.daemon.host import Host
from goald.daemon.identity import Caller
from goald.errors import GoaldError

LOOK_S = 0.5


async def pass_on_claims(host: Host, caller: Caller, path: Path) -> None:
    """Each time that the file is written as complete is one claim, also across a restart."""
    seen = 0
    while True:
        await asyncio.sleep(LOOK_S)
        with contextlib.suppress(OSError, GoaldError):  # One that is refused, as in a stop, is offered again.
            if (written := path.lstat().st_ctime_ns) == seen or not (handoff := read_handoff(path)[0]):
                continue
            if handoff.status == "complete":
                claim = {"text": handoff.summary or "It is complete.", "evidence": handoff.evidence}
                await host.dispatch(caller, "agent.claim", claim | {"key": f"handoff-{caller.number}-{written}"})
            seen = written
