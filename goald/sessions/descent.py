"""Traces a process to the agent CLI that it comes from, after it has lost its parent.

The CLI's name is kept in its limit on file locks. Linux has not enforced that limit since 2.4.25, but still hands it
down through every fork, exec and setsid. cron, systemd and the owner's other terminals never inherit it.
"""

import resource

from goald.sessions.processes import GONE, Process, lineage

_RLIMIT_LOCKS = 10
_PIDS = 1 << 22  # The kernel's ceiling for pid_max.


def mark(cli: Process) -> None:
    """One that another CLI has started keeps that mark, since it could be an agent's imitation."""
    try:
        if _marker_of(cli) is None:
            hard_limit = resource.prlimit(cli.pid, _RLIMIT_LOCKS)[1]
            resource.prlimit(cli.pid, _RLIMIT_LOCKS, (_mark_of(cli), hard_limit))
    except OSError, ValueError:  # Under a hard limit, it is known by the process tree alone.
        return


def detached_from(family: list[Process]) -> Process | None:
    """The running CLI that the last of these comes from, if it is none of the others, which are its ancestors."""
    cli = _marker_of(family[-1])
    if cli is None or any(process.pid == cli.pid for process in family):
        return None
    # A person may be typing in a tmux server or an editor that the agent has started.
    return None if any(_has_own_terminal(process, cli) for process in family) else cli


def _marker_of(process: Process) -> Process | None:
    try:
        found = resource.prlimit(process.pid, _RLIMIT_LOCKS)[0]
        cli = Process(found % _PIDS)
    except (*GONE, PermissionError):
        return None
    return cli if _mark_of(cli) == found else None


def _mark_of(cli: Process) -> int:
    return cli.start_ticks * _PIDS + cli.pid


def _has_own_terminal(process: Process, cli: Process) -> bool:
    """One that is neither the CLI's, nor made by the CLI for one of its commands."""
    try:
        is_other = process.terminal not in (0, cli.terminal)
        return is_other and all(forebear.pid != cli.pid for forebear in lineage(process.session))
    except GONE:
        return False
