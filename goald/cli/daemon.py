"""`daemon start`, `stop` and `status`."""

import argparse
import contextlib
import os
import select

from goald import pidfds, service_manager
from goald.cli.output import print_json, show
from goald.client import Client, Unreachable
from goald.errors import GoaldError

STOP_WAIT_S = 30


def add_daemon_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("start", "stop", "status"), help="a stop leaves running rounds running")


def daemon(args: argparse.Namespace) -> int:
    client = Client(autostart=args.action == "start")
    state, restarts = None, None
    if args.action == "stop":
        restarts = shut_down(client) and service_manager.system_service(client.home)
    else:
        try:
            state = client.call("daemon.status")
        except Unreachable:
            if args.action == "start":
                raise
    if args.json:
        print_json(state or {"running": False, "pid": None, "socket": None, "home": client.home})
    elif state:
        show(
            f"goald {state['version']} is running as process {state['pid']}, with {state['events']:,} events on record."
        )
        show(f"Its state is in {state['home']}")
        if state["set_aside"]:
            show(f"At its start it set aside a write that a crash had cut short: {state['set_aside']}")
    elif restarts and service_manager.unit_property("--system", restarts, "SubState") != "start-pre":
        show(f"The daemon has stopped. While {restarts} is active, systemd starts it again in a moment.")
        show(f"To keep it stopped: sudo systemctl stop {restarts}")
    else:
        show("The daemon is not running. Any goalctl command starts it.")
    return 3 if state is None and args.action == "status" else 0


def shut_down(client: Client) -> bool:
    """Stops the daemon, with its user units. Returns whether one had to be asked directly."""
    if "GOALD_SOCKET" not in os.environ:  # An agent is for the daemon to refuse.
        service_manager.stop_user_service(client.home)
    try:
        pid = client.call("daemon.status")["pid"]
    except Unreachable:
        return False
    stop(client, pid)
    return True


def stop(client: Client, pid: int) -> None:
    """Returns once the process has gone."""
    with contextlib.suppress(ProcessLookupError), open(pidfds.open_process(pid), "rb") as process:
        with contextlib.suppress(Unreachable):
            client.call("daemon.stop")
        if not select.select([process], [], [], STOP_WAIT_S)[0]:
            raise GoaldError(
                "still-running", f"The daemon has not stopped after {STOP_WAIT_S} s.", f"Run kill -9 {pid}"
            )
