"""Notices when the session that a goal is bound to has ended or gone silent."""

import asyncio
import contextlib
import os
import time

from goald import pidfds
from goald.daemon.host import Host
from goald.domain.goals.session import fall_silent
from goald.errors import Invalid
from goald.sessions.processes import running
from goald.sessions.traces import binding_path
from goald.settings import Settings, load_settings
from goald.units import format_duration

RESUME_GRACE_S = 5.0  # A script may end a CLI and at once resume its session in another.


async def watch(host: Host, stream: str, session: str, process: str | None) -> None:
    try:
        patience_s = load_settings().session_timeout.seconds
    except Invalid:
        patience_s = Settings().session_timeout.seconds
    heard_at, why = time.time(), f"No hook of the session {session} has fired for {format_duration(patience_s)}."
    while (left_s := heard_at + patience_s - time.time()) > 0:
        if await _ends_within(process, left_s):
            await asyncio.sleep(min(RESUME_GRACE_S, patience_s))
            why = f"The agent CLI of the session {session} has exited."
            break
        with contextlib.suppress(FileNotFoundError):
            heard_at = max(heard_at, os.stat(binding_path(str(host.layout.home), session)).st_mtime)
    await host.commits.insist(lambda t: t.record(stream, fall_silent(host.goal(stream), why)))


async def _ends_within(key: str | None, timeout_s: float) -> bool:
    if key is None:
        await asyncio.sleep(timeout_s)
        return False
    if (process := running(key)) is None:
        return True
    try:
        descriptor = pidfds.open_process(process.pid)
    except ProcessLookupError:
        return True
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ended.set)
    try:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(ended.wait(), timeout_s)
    finally:
        loop.remove_reader(descriptor)
        os.close(descriptor)
    return ended.is_set()
