"""`status` and `wait`."""

import argparse

from goald.cli.output import print_json, say, show, styled
from goald.cli.parsing import seconds
from goald.cli.status_text import show_status, show_table
from goald.client import Client
from goald.units import local_time
lazy from goald.cli.moments import moment_params, past_moment


def add_status_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="a goal, a batch or a wave")
    parser.add_argument("--all", action="store_true", help="list every project's")
    parser.add_argument(
        "--at", type=_moment, metavar="SEQ|TIME", help="as it was after an event, or at 03:00 or 2h ago"
    )


def _moment(text: str) -> dict[str, int | str]:
    return moment_params(past_moment(text))


def status(args: argparse.Namespace) -> int:
    view = Client().call("status.past" if args.at else "status", goal=args.id, all=args.all, **args.at or {})
    if args.json:
        print_json(view)
        return 0
    if args.at:
        when = f"event {args.at['seq']}" if "seq" in args.at else local_time(args.at["time"], "%a %d %b %Y %H:%M:%S")
        show(styled(f"As of {when}, by replay.", "warn"))
    if "id" in view:
        show_status(view)
    elif view["goals"]:
        show_table(view["goals"], last_column="title" if view["project"] else "project")
        if not args.at and any(goal["status"] in ("needs-decision", "draft") for goal in view["goals"]):
            show("\nSomething needs you: goalctl decide" + (" --all" if args.all else ""))
    elif args.at:
        show("There was no goal yet.")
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
