"""The `goald` command: the daemon, in the foreground."""

import argparse
import asyncio
import fcntl
import functools
import os
import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import uvloop

from goald.autostart import ALREADY_RUNNING_STATUS
from goald.daemon import effects, methods
from goald.daemon.commits import CommitLoop
from goald.daemon.host import Host, listen
from goald.daemon.layout import Layout
from goald.daemon.logs import log
from goald.daemon.reconciler import Reconciler
from goald.daemon.signal_files import SignalFiles
from goald.errors import GoaldError
from goald.home import SocketAddress, find_home
from goald.journal.journal import Journal
from goald.version import __version__

THREADS_MAX = 512  # A verification holds one for as long as its checks run.
OPEN_FILES_WANTED = 8192


def main() -> None:
    parser = argparse.ArgumentParser(prog="goald", description="The goald daemon, in the foreground. Use goalctl.")
    parser.add_argument("--version", action="version", version=f"goald {__version__}")
    parser.parse_args()
    layout = Layout(Path(find_home()))
    try:
        _take_home(layout.home)
        layout.prepare()
        uvloop.run(_serve(layout, Journal(layout.home)))
    except GoaldError as error:
        sys.exit(f"goald: {error.message} {error.hint}")
    except OSError as error:
        sys.exit(f"goald: {error}")


def _take_home(home: Path) -> None:
    """The kernel drops the lock with the process, so a killed daemon leaves nothing stale."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.chmod(0o700)
    try:
        fcntl.flock(os.open(home, os.O_RDONLY | os.O_DIRECTORY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print(f"goald: a daemon already serves {home}. See goalctl daemon status.", file=sys.stderr)
        sys.exit(ALREADY_RUNNING_STATUS)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES_WANTED)), hard))


async def _serve(layout: Layout, journal: Journal) -> None:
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
    reconciler.start()
    signal_files.start()
    with SocketAddress(str(layout.socket), os.getpid()) as host.socket_address:
        async with host.serving(listen(layout.socket)):
            print(f"goald {__version__} serves {layout.home} from event {journal.seq}", file=sys.stderr, flush=True)
            await host.stop_requested.wait()
            layout.socket.unlink(missing_ok=True)
    await reconciler.stop()
    journal.close()
    # Attempts go on under their keepers, and checks end with this process. No thread has anything left to save.
    os._exit(0)
