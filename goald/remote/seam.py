"""All that the rest of goald calls for remote work. Temporal is loaded from here, and only when it is needed."""

import asyncio
import contextlib
import importlib
import importlib.util
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from goald.daemon.effects.agent_jobs import AgentOrder
from goald.daemon.effects.checking import Bench, CheckOrder
from goald.daemon.effects.keeping import Outcome, Oversight, setup_fault
from goald.daemon.host import Host
from goald.daemon.identity import Caller
from goald.domain.evidence import Verdict
from goald.errors import GoaldError, Invalid
from goald.proof.tracker import Tracker
from goald.text import clip
lazy from goald.remote import attempts, checks, server, transit


def require_extra() -> None:
    if not all(map(importlib.util.find_spec, ("temporalio", "cryptography"))):
        hint = 'Install goald[temporal]: in a clone, pipx install --force --python python3.15 ".[temporal]"'
        raise Invalid("no-temporal", "Remote workers need goald's temporal extra.", hint)


def require_queue_name(queue: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", queue):
        hint = "Use up to 100 letters, digits, dots, hyphens and underscores."
        raise Invalid("bad-queue", f"{clip(queue, 120)!r} cannot be a queue's name.", hint)


def try_queue(queue: str, work_tree: Path, env: Mapping[str, str]) -> list[str]:
    """Refuses what could not work, and returns what the owner should be told. It runs in a thread."""
    require_queue_name(queue)
    require_extra()
    destination = server.find_server(env)
    remote = transit.find_remote(work_tree, env)
    is_served = asyncio.run(destination.reach_queue(queue))
    remote.require_access()
    return [] if is_served else [f"So far {server.unserved(queue)}"]


def clear_up(stream: str, project: Path, env: Mapping[str, str]) -> None:
    """Takes the workspaces of a goal or wave that has ended off the git remote. It runs in a thread."""
    with contextlib.suppress(GoaldError, OSError):  # What stays there is sealed.
        transit.find_remote(project, env).remove_all_in(transit.refs_of(stream, "out"))


async def _load(module: str) -> None:
    """In a thread, since it takes long enough to hold up the daemon's answers."""
    require_extra()
    await asyncio.to_thread(importlib.import_module, module)


async def run_attempt(
    host: Host, caller: Caller, make_order: Callable[[], AgentOrder], tracker: Tracker, oversight: Oversight
) -> Outcome:
    try:
        await _load("goald.remote.attempts")
    except Invalid as error:
        return setup_fault(error)
    return await attempts.run_attempt(host, caller, make_order, tracker, oversight)


async def run_checks(host: Host, bench: Bench, order: CheckOrder) -> Verdict:
    await _load("goald.remote.checks")
    return await checks.run_checks(host, bench, order)
