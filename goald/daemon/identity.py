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


class Caller(NamedTuple):
    kind: Literal["owner", "attempt", "check", "stranger"]
    stream: str = ""  # What an attempt or a check belongs to.
    number: int = 0
    pid: int = 0

    @property
    def actor(self) -> str:
        return OWNER if self.kind == "owner" else f"{'agent' if self.kind == 'attempt' else self.kind}:{self.number}"


def identify(peer: socket.socket, jobs: Path, expected: Caller | None) -> Caller:
    """`expected` is whom the socket was opened for; None for the owner's socket."""
    credentials = struct.Struct("iII")
    pid, uid, _ = credentials.unpack(peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, credentials.size))
    if uid != os.getuid():
        return Caller("stranger")
    try:
        # The outermost keeper is the real one: whatever lies below it could be an agent's imitation.
        kept = [caller for ancestor in ancestors(pid) if (caller := _kept_by(ancestor, jobs))]
    except (FileNotFoundError, ProcessLookupError):
        return expected or Caller("stranger")  # A process that has gone cannot be told from an agent's child.
    return (kept[-1] if kept else expected or Caller("owner"))._replace(pid=pid)


def ancestors(pid: int) -> Iterator[int]:
    """The process itself, then its parent, and so on."""
    while pid > 1 and pid != os.getpid():
        yield pid
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            pid = int(file.read().rpartition(b")")[2].split()[1])


def _kept_by(pid: int, jobs: Path) -> Caller | None:
    """A keeper holds its job's folder open. That needs no bookkeeping, so it also holds across a restart."""
    try:
        held = os.readlink(f"/proc/{pid}/fd/{LOCK_DESCRIPTOR}")
    except OSError:
        return None
    job = re.match(re.escape(str(jobs)) + r"/([^/]+)/(attempt|check)-(\d+)", held)
    if job is None:
        return None
    return Caller("attempt" if job[2] == "attempt" else "check", job[1], int(job[3]))
