"""The `goald` command: the daemon, in the foreground."""

import argparse
import asyncio
import contextlib
import faulthandler
import functools
import os
import resource
import signal
import socket
import sys
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import uvloop

from goald.autostart import ALREADY_RUNNING_STATUS, lock_home
from goald.daemon import effects, methods
from goald.daemon.commits import CommitLoop
from goald.daemon.host import Host, listen
from goald.daemon.layout import Layout
from goald.daemon.logs import log, say_fatal
from goald.daemon.reconciler import Reconciler
from goald.daemon.service.chores import Chores
from goald.daemon.service.systemd import Systemd
from goald.daemon.signal_files import SignalFiles
from goald.errors import GoaldError
from goald.home import SocketAddress, find_home
from goald.journal.journal import Journal
from goald.journal.log import Damaged
from goald.version import __version__

THREADS_MAX = 512  # A verification holds one for as long as its checks run.
OPEN_FILES_WANTED = 8192


def main() -> None:
    parser = argparse.ArgumentParser(prog="goald", description="The goald daemon, in the foreground. Use goalctl.")
    parser.add_argument("--version", action="version", version=f"goald {__version__}")
    parser.parse_args()
    faulthandler.enable()  # systemd's watchdog sends SIGABRT, and the log should show where the daemon was stuck.
    systemd, layout = Systemd(), Layout(Path(find_home()))
    try:
        _take_home(layout.home)
        layout.prepare()
        uvloop.run(_serve(layout, Journal(layout.home), systemd))
    except (GoaldError, OSError) as error:
        failure = error if isinstance(error, GoaldError) else GoaldError("no-start", str(error))
        say_fatal(f"{failure.message} {failure.hint}")
        systemd.report_failure(failure)
        sys.exit(os.EX_DATAERR if systemd.supervises and isinstance(error, Damaged) else 1)


def _take_home(home: Path) -> None:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.chmod(0o700)
    if lock_home(home) is None:
        say_fatal(f"a daemon already serves {home}. See goalctl daemon status.")
        sys.exit(ALREADY_RUNNING_STATUS)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES_WANTED)), hard))


async def _serve(layout: Layout, journal: Journal, systemd: Systemd) -> None:
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(THREADS_MAX))
    host = Host(layout, CommitLoop(journal))
    host.dispatch = functools.partial(methods.dispatch, host)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, host.stop_requested.set)
    if journal.set_aside:
        log().warning("torn_tail_set_aside", file=str(journal.set_aside))
    reconciler = Reconciler(host, effects.wanted)
    signal_files = SignalFiles(host)
    chores = Chores(host)
    reconciler.start()
    signal_files.start()
    async with _listening(host, systemd.listeners):
        print(f"goald {__version__} serves {layout.home} from event {journal.seq}", file=sys.stderr, flush=True)
        systemd.notify("READY=1", f"STATUS=Serving {layout.home}")
        watchdog = asyncio.create_task(systemd.feed_watchdog())
        await host.stop_requested.wait()
        systemd.notify("STOPPING=1", "STATUS=")
        watchdog.cancel()
    await reconciler.stop()
    await chores.stop()
    journal.close()
    # Attempts go on under their keepers, and checks end with this process. No thread has anything left to save.
    os._exit(0)


@contextlib.asynccontextmanager
async def _listening(host: Host, passed: list[socket.socket]) -> AsyncIterator[None]:
    """On what systemd has passed, and in the state folder. systemd's socket stays, to hold calls over a restart."""
    path = host.layout.socket
    is_passed = any(os.path.realpath(name) == str(path) for name in _paths_of(passed))
    async with contextlib.AsyncExitStack() as stack:
        host.socket_address = stack.enter_context(SocketAddress(str(path), os.getpid()))
        for listener in passed if is_passed else (*passed, listen(path)):
            await stack.enter_async_context(host.serving(listener))
        yield
        if not is_passed:
            path.unlink(missing_ok=True)


def _paths_of(listeners: list[socket.socket]) -> list[str]:
    if any(listener.family != socket.AF_UNIX for listener in listeners):
        message = "systemd passed a network socket, on which callers cannot be told apart."
        raise GoaldError("bad-socket", message, "Give ListenStream= a path.")
    return [name for listener in listeners if isinstance(name := listener.getsockname(), str)]
