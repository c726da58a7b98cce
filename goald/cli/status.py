"""`status` and `wait`."""

import argparse

from goald.cli.output import print_json, say, show
from goald.cli.parsing import seconds
from goald.cli.status_text import show_status, show_table
from goald.client import Client


def add_status_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="a goal, a batch or a wave")
    parser.add_argument("--all", action="store_true", help="list every project's")


def status(args: argparse.Namespace) -> int:
    view = Client().call("status", goal=args.id, all=args.all)
    if args.json:
        print_json(view)
    elif "id" in view:
        show_status(view)
    elif view["goals"]:
        show_table(view["goals"], last_column="" if view["project"] else "project")
        if any(goal["status"] in ("needs-decision", "draft") for goal in view["goals"]):
            show("\nSomething needs you: goalctl decide")
    else:
        show('No goals yet. Start one: goalctl run "what should become true" --until "a command that proves it"')
    return 0


def add_wait_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a goal, a batch or a wave")
    parser.add_argument("--timeout", type=seconds, metavar="SECONDS", help="then exit with 10; also 5m and the like")


def wait(args: argparse.Namespace) -> int:
    view = Client().call("wait", goal=args.id, timeout_s=args.timeout)
    if view["exit"] == 10:
        say(f"{view['id']} is not done yet.")
    (print_json if args.json else show_status)(view)
    return int(view["exit"])
