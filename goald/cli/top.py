"""`top`."""

import argparse
import gc
import os
import sys

from goald.cli.output import is_terminal, print_json
from goald.client import Client
from goald.errors import Invalid
lazy from goald.tui.app import Dashboard


def add_top_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "? lists its keys. Leaving it stops no work. With --json, it prints its rows once."
    parser.add_argument("id", nargs="?", metavar="ID", help="a goal, a batch or a wave to open at once")
    parser.add_argument("--here", action="store_true", help="only this project; P switches")


def top(args: argparse.Namespace) -> int:
    if not args.json and not (sys.stdin.isatty() and is_terminal(sys.stdout) and sys.stderr.isatty()):
        hint = "For a script or a pipe, use goalctl status --all, or goalctl log --all --follow."
        raise Invalid("no-terminal", "goalctl top needs a terminal.", hint)
    with Client() as client:
        first = client.call("status", goal=args.id)["stream"] if args.id else None
        # Also starts the daemon, and refuses an agent, before the screen is taken over.
        opened = client.call("dashboard.open" if args.json else "daemon.status")
    if args.json:
        print_json([row for row in opened["rows"] if not args.here or row["project"] == opened["project"]])
        return 0
    if not os.environ.get("NO_COLOR"):
        os.environ.pop("NO_COLOR", None)  # An empty one asks for nothing, but Textual would obey it.
    app = Dashboard(client.home, os.path.realpath("/proc/self/cwd"), only_here=args.here, first=first)
    gc.freeze()  # Or a full collection would walk all of Textual between a key and its frame.
    app.run()
    return app.return_code or 0
