"""Who is calling. It follows from the socket's peer and its ancestors, never from anything that the caller says."""

import os
import re
import socket
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from goald.domain.base import OWNER
from goald.execution.jobs import LOCK_DESCRIPTOR
from goald.sessions.descent import detached_from
from goald.sessions.processes import GONE, Process, lineage
from goald.sessions.registrations import Registration, registration_of


class Caller(NamedTuple):
    kind: Literal["owner", "attempt", "check", "session", "stranger"]
    stream: str = ""  # What an attempt or a check belongs to.
    number: int = 0
    pid: int = 0
    cli: Registration | None = None  # For a session: the owner's own agent CLI, from which the caller descends.

    @property
    def actor(self) -> str:
        numbered = f"{'agent' if self.kind == 'attempt' else self.kind}:{self.number}"
        return {"owner": OWNER, "session": "agent:session"}.get(self.kind, numbered)


def identify(peer: socket.socket, jobs: Path, expected: Caller | None) -> Caller:
    """`expected` is whom the socket was opened for; None for the owner's socket."""
    credentials = struct.Struct("iII")
    pid, uid, _ = credentials.unpack(peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, credentials.size))
    if uid != os.getuid():
        return Caller("stranger")
    try:
        outermost_first = list(ancestors(pid))[::-1]
    except GONE:
        return expected or Caller("stranger")  # A process that has gone cannot be told from an agent's child.
    # The outermost keeper or CLI is the real one: whatever lies below it could be an agent's imitation.
    if known := next(filter(None, (_kept_by(process.pid, jobs) for process in outermost_first)), expected):
        return known._replace(pid=pid)
    home = str(jobs.parent)
    forebears = [*filter(None, [_lost_forebear(outermost_first)]), *outermost_first]
    cli = next(filter(None, (registration_of(home, process.key) for process in forebears)), None)
    return Caller("session" if cli else "owner", pid=pid, cli=cli)


def ancestors(pid: int) -> Iterator[Process]:
    """Up to the daemon, which an agent's command may have started."""
    return lineage(pid, stop_at=os.getpid())


def _lost_forebear(outermost_first: list[Process]) -> Process | None:
    """The daemon bears the mark of any CLI whose hook started it, and passes that on to the owner's own commands."""
    return detached_from(outermost_first) if outermost_first and outermost_first[0].parent != os.getpid() else None


def _kept_by(pid: int, jobs: Path) -> Caller | None:
    """A keeper holds its job's folder open. That needs no bookkeeping, so it also holds across a restart."""
    try:
        held = os.readlink(f"/proc/{pid}/fd/{LOCK_DESCRIPTOR}")
    except OSError:
        return None
    job = re.match(re.escape(str(jobs)) + r"/([^/]+)/(attempt|check)-(\d+)", held)
    if job is None:  # A remote worker on this machine relays its jobs' calls, and none of them is the owner.
        return Caller("stranger") if re.search(r"/worker/jobs/[^/]+/(attempt|check)-\d+-", held) else None
    return Caller("attempt" if job[2] == "attempt" else "check", job[1], int(job[3]))
