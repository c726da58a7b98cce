"""`daemon start`, `stop`, `restart` and `status`."""

import argparse
import contextlib
import os
import select
import time
from typing import Any

from goald import pidfds, service_manager
from goald.autostart import silent_holder
from goald.cli.output import print_json, show
from goald.client import Client, Unreachable
from goald.errors import GoaldError

STOP_WAIT_S = 30
SETTLE_WAIT_S = 3


def add_daemon_arguments(parser: argparse.ArgumentParser) -> None:
    actions = ("start", "stop", "restart", "status")
    parser.add_argument("action", nargs="?", default="status", choices=actions, help="running rounds always go on")


def daemon(args: argparse.Namespace) -> int:
    client = Client(autostart=False)
    has_stopped = args.action in ("stop", "restart") and shut_down(client)
    if args.action in ("start", "restart"):
        state = Client().call("daemon.status")
    else:
        state = running_daemon(client) if args.action == "status" else None
    if args.json:
        print_json(state or {"running": False, "pid": None, "socket": None, "home": client.home})
    elif state:
        _show_state(state)
    elif has_stopped:
        _show_stop(client.home)
    else:
        show("The daemon is not running. Any goalctl command starts it.")
    return 3 if state is None and args.action == "status" else 0


def _show_state(state: dict[str, Any]) -> None:
    show(f"goald {state['version']} is running as process {state['pid']}, with {state['events']:,} events on record.")
    show(f"Its state is in {state['home']}")
    if state["set_aside"]:
        show(f"At its start it set aside a write that a crash had cut short: {state['set_aside']}")


def _show_stop(home: str) -> None:
    unit = service_manager.system_service(home)
    if unit and service_manager.unit_property("--system", unit, "SubState") != "start-pre":
        show(f"The daemon has stopped. While {unit} is active, systemd starts it again in a moment.")
        show(f"To keep it stopped: sudo systemctl stop {unit}")
    else:
        show("The daemon has stopped. Running rounds go on, and any goalctl command starts it again.")


def running_daemon(client: Client) -> dict[str, Any] | None:
    """One that is just starting or stopping holds the state folder without answering, so it is given a moment."""
    deadline = time.monotonic() + SETTLE_WAIT_S
    while True:
        with contextlib.suppress(Unreachable):
            return dict(client.call("daemon.status"))
        if (silence := silent_holder(client.home)) is None:
            return None
        if time.monotonic() > deadline:
            raise silence
        time.sleep(0.05)


def shut_down(client: Client) -> bool:
    """Stops the daemon, with its user units. Returns whether one had to be asked directly."""
    if "GOALD_SOCKET" not in os.environ:  # An agent is for the daemon to refuse.
        service_manager.stop_user_service(client.home)
    if state := running_daemon(client):
        stop(client, state["pid"])
    return state is not None


def stop(client: Client, pid: int) -> None:
    """Returns once the process has gone."""
    with contextlib.suppress(ProcessLookupError), open(pidfds.open_process(pid), "rb") as process:
        with contextlib.suppress(Unreachable):
            client.call("daemon.stop")
        if not select.select([process], [], [], STOP_WAIT_S)[0]:
            raise GoaldError(
                "still-running", f"The daemon has not stopped after {STOP_WAIT_S} s.", f"Run kill -9 {pid}"
            )
