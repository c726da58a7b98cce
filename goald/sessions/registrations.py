"""The processes that are agent CLIs, and those that are known to be the owner's own shells and scripts.

They are kept as files, so that a hook can register its CLI while no daemon runs, and a restart forgets none. A
registration only ever takes rights away, and it ends with its process.
"""

import json
import os
lazy import contextlib

from goald.repos import find_repository
from goald.sessions.processes import GONE, Launch, Process, lineage, running
lazy from goald.sessions.descent import mark

_AGENTS, _OWNERS = "sessions/agents", "sessions/owners"


class Registration:
    def __init__(self, key: str, lines: list[bytes]) -> None:
        entries = [json.loads(line) for line in lines if line.endswith(b"\n")]
        hooked = [entry for entry in entries if entry]
        self.key = key
        self.harness: str | None = hooked[0]["harness"] if hooked else None
        self.manner: str | None = hooked[0]["manner"] if hooked else None
        self.session: str | None = hooked[-1]["session"] if hooked else None  # The one that spoke last.
        self.sessions: frozenset[str] = frozenset(entry["session"] for entry in hooked)

    def launched(self, launch: Launch) -> bool:
        """Whether this CLI itself started the hook, as it starts its hooks."""
        return launch.feeder.key == self.key and self.manner in (None, launch.manner)


def registration_of(home: str, key: str) -> Registration | None:
    try:
        with open(f"{home}/{_AGENTS}/{key}", "rb") as file:
            return Registration(key, file.readlines())
    except FileNotFoundError, NotADirectoryError:
        return None


def running_clis(home: str) -> list[tuple[Registration, Process]]:
    found = ((registration_of(home, key), running(key)) for key in _listed(f"{home}/{_AGENTS}"))
    return [(cli, process) for cli, process in found if cli and process]


def holder_of(home: str, session: str) -> Registration | None:
    """The running CLI that has this session."""
    return next((cli for cli, _ in running_clis(home) if session in cli.sessions), None)


def register_hook(home: str, harness: str, session: str, folder: str, *, is_start: bool) -> None:
    """A session's start registers the CLI. Later hooks only say which of its sessions is at work."""
    launch = Launch(os.getpid())
    cli = _cli_behind(home, launch, folder) if is_start else launch.feeder
    known = registration_of(home, cli.key) if cli else None
    if cli and (known.session != session and known.launched(launch) if known else is_start):
        _register(home, cli, {"harness": harness, "session": session, "manner": launch.manner})


def register_server(home: str, folder: str) -> None:
    """An MCP server speaks for an agent, whoever its client is."""
    launch = Launch(os.getpid())
    for process in filter(None, (launch.wrapped[0], _cli_behind(home, launch, folder))):
        _register(home, process, {})


def remember_owner(home: str, pid: int) -> None:
    """A script that has started a goal as the owner stays the owner, even if it goes on to call hooks."""
    folder = f"{home}/{_OWNERS}"
    _prepare(folder)
    try:
        for process in lineage(pid):
            open(f"{folder}/{process.key}", "ab").close()
    except GONE:
        return


def _cli_behind(home: str, launch: Launch, folder: str) -> Process | None:
    candidates = (launch.feeder, *reversed(launch.wrapped[1:]))
    return next((process for process in candidates if not _is_owners(home, process, launch, folder)), None)


def _is_owners(home: str, process: Process, launch: Launch, folder: str) -> bool:
    """Each of these was settled before any agent could act, so none can be feigned by one."""
    if registration_of(home, process.key):
        return False
    gave_up_terminal = process.foreground_group == launch.wrapped[0].group != process.group
    if gave_up_terminal or process.pid == 1 or os.path.exists(f"{home}/{_OWNERS}/{process.key}"):
        return True
    repository = find_repository(folder)
    if repository is None:
        return process.link("cwd") != os.path.realpath(folder)
    # An agent CLI is started in a project. What ran before the project existed has set it up.
    with os.scandir(repository.common_git_dir) as entries:
        return all(process.started_by < entry.stat(follow_symlinks=False).st_ctime for entry in entries)


def _register(home: str, process: Process, entry: dict[str, str]) -> None:
    _prepare(folder := f"{home}/{_AGENTS}")
    with open(f"{folder}/{process.key}", "ab", buffering=0) as file:
        file.write(json.dumps(entry).encode() + b"\n")
    mark(process)


def _prepare(folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    for key in _listed(folder):
        if not running(key):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{folder}/{key}")


def _listed(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []
