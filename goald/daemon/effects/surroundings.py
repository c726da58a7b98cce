"""The environment, sandbox and socket that an agent or a check runs in."""

import contextlib
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path

from goald.daemon.host import Host, listen
from goald.daemon.identity import Caller
from goald.daemon.layout import ACK_FILE, SIGNAL_FILE, Layout
from goald.domain.goals.state import Goal
from goald.domain.goals.terms import RunOptions
from goald.errors import Refused
from goald.execution.sandbox import INSTALL_HINT, Sandbox, find_bwrap
from goald.home import SOCKET_NAME, default_home
from goald.proof.store import Store
from goald.proof.tracker import Tracker
from goald.repos import find_repository
from goald.settings import settings_path

SET_FOR_EACH_JOB = ("GOALD_GOAL", "GOALD_ROUND", "GOALD_AGENT", "GOALD_HANDOFF", "GOALD_SIGNAL", "GOALD_ACK")


def desk_of(job: Path) -> Path:
    """The one folder of goald's that a job can see: its socket and its handoff are there."""
    return job / "desk"


@contextlib.asynccontextmanager
async def serving_desk(host: Host, job: Path, caller: Caller) -> AsyncIterator[None]:
    desk_of(job).mkdir(mode=0o700, parents=True, exist_ok=True)
    async with contextlib.AsyncExitStack() as stack:
        with contextlib.suppress(IsADirectoryError):  # The agent's doing, before a restart. It loses only its verbs.
            await stack.enter_async_context(host.serving(listen(desk_of(job) / SOCKET_NAME), caller))
        yield


def require_workspace(workspace: Path) -> None:
    if not workspace.is_dir():
        raise Refused("no-workspace", f"The workspace {workspace} is gone.", "Put it back, or cancel.")


def job_env(layout: Layout, stream: str, job: Path, **variables: str) -> dict[str, str]:
    env = {name: value for name, value in layout.env(stream).items() if name not in SET_FOR_EACH_JOB}
    path = f"{layout.bin}:{env.get('PATH', os.defpath)}"
    return env | {"PATH": path, "GOALD_SOCKET": str(desk_of(job) / SOCKET_NAME), **variables}


def checkout_of(project: str, options: RunOptions) -> Path:
    """Where the owner's files are. If a linked work tree has been removed since, the repository will do."""
    return Path(options.checkout if options.checkout and os.path.exists(f"{options.checkout}/.git") else project)


def project_to_show(project: Path, workspace: Path, options: RunOptions) -> tuple[Path, ...]:
    """The owner's folders, to mount read-only where the work happens elsewhere. A submodule's is its own git folder."""
    repository = find_repository(str(workspace))
    mounted = (str(workspace), repository and repository.common_git_dir)
    return tuple(folder for folder in {project, checkout_of(str(project), options)} if str(folder) not in mounted)


def signal_variables(folder: Path) -> dict[str, str]:
    return {"GOALD_SIGNAL": str(folder / SIGNAL_FILE), "GOALD_ACK": str(folder / ACK_FILE)}


def job_sandbox(
    layout: Layout,
    options: RunOptions,
    env: Mapping[str, str],
    job: Path,
    *,
    writable: Iterable[Path] = (),
    readonly: Iterable[Path] = (),
    hidden: Iterable[Path] = (),
) -> Sandbox | None:
    if options.sandbox != "goald":
        return None
    bwrap = find_bwrap(env)
    if bwrap is None:
        raise Refused("no-sandbox", "bubblewrap worked when this began, but no longer does.", INSTALL_HINT)
    return Sandbox(
        bwrap=bwrap,
        writable=(desk_of(job), *map(Path, options.writable), *writable),
        readonly=(layout.bin, *readonly),
        hidden=(*layout.hidden, Path(default_home()), settings_path().parent, *hidden),
        # So that goalctl finds the job's socket, and starts no daemon, even with its environment cleared.
        mounts=("--symlink", str(desk_of(job) / SOCKET_NAME), str(layout.socket)),
    )


def store_of(layout: Layout, project: str) -> Store:
    return Store(layout.store(project))


def tracker_of(layout: Layout, goal: Goal) -> Tracker:
    return Tracker(
        store_of(layout, goal.project), Path(goal.workspace), layout.tracker(goal.stream), contract_file_of(goal)
    )


def contract_file_of(goal: Goal) -> str | None:
    """Its path in the workspace, if it is there."""
    root = goal.project if goal.options.isolated else goal.workspace
    return os.path.relpath(goal.source, root) if goal.source and Path(goal.source).is_relative_to(root) else None
