"""What lies where in the state folder. Only `log/` is an authority."""

import contextlib
import json
import shlex
import sys
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

import msgspec

from goald.errors import Refused
from goald.files import replace_file
from goald.home import SOCKET_NAME
from goald.secret_values import Mark, marks_of

SIGNAL_FILE, ACK_FILE = "signal.json", "ack.json"


class Layout:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.hidden: tuple[Path, ...] = (home,)  # From every job.
        self.socket = home / SOCKET_NAME
        self.blobs = home / "blobs"
        self.bin = home / "bin"
        self.jobs = home / "jobs"  # <stream>/<job>: prompts and output.
        self.workspaces = home / "workspaces"  # <stream>: isolated clones.
        self.signals_root = home / "signals"
        self.private_root = home / "private"  # <stream>: what an unfinished subject needs, and no one else may see.
        self.outbox = home / "outbox"  # Notifications that have not arrived yet.
        self._marks_root = home / "secret-marks"

    def prepare(self) -> None:
        self.bin.mkdir(exist_ok=True)
        launcher = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -EP -m goald.cli "$@"\n'
        replace_file(self.bin / "goalctl", launcher.encode(), mode=0o700)

    def store(self, project: str) -> Path:
        return self.home / "stores" / f"{sha256(project.encode()).hexdigest()[:16]}.git"

    def private(self, stream: str) -> Path:
        return self.private_root / stream

    def signals(self, stream: str, agent: str) -> Path:
        """The folder with one agent's signal file, ack file and inbox."""
        return self.signals_root / stream / quote(agent, safe="").replace(".", "%2E")

    def tracker(self, stream: str) -> Path:
        return self.jobs / stream / "tracker"

    def attempt(self, stream: str, number: int) -> Path:
        return self.jobs / stream / f"attempt-{number}"

    def save_env(self, stream: str, env: Mapping[str, str]) -> None:
        self.private(stream).mkdir(mode=0o700, parents=True, exist_ok=True)
        replace_file(self.private(stream) / "env.json", json.dumps(env).encode(), durable=True)
        if marks := marks_of(env):
            self._marks_root.mkdir(exist_ok=True)
            every = sorted({*marks, *self.marks(stream)}, key=lambda mark: -mark.length)
            replace_file(self._marks_root / stream, msgspec.json.encode(every), durable=True)

    def marks(self, stream: str) -> list[Mark]:
        """Of every secret that its environment has had."""
        with contextlib.suppress(FileNotFoundError):
            return msgspec.json.decode((self._marks_root / stream).read_bytes(), type=list[Mark])
        return []

    def has_env(self, stream: str) -> bool:
        return (self.private(stream) / "env.json").exists()

    def env_if_kept(self, stream: str) -> dict[str, str]:
        return self.env(stream) if self.has_env(stream) else {}

    def env(self, stream: str) -> dict[str, str]:
        try:
            return dict(json.loads((self.private(stream) / "env.json").read_bytes()))
        except FileNotFoundError:
            hint = "Resume it from a shell with the right environment."
            raise Refused("no-environment", "The file with its environment is gone.", hint) from None
