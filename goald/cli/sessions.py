"""`attach` and `checkpoint`."""

import argparse

from goald.cli.output import print_json, show
from goald.client import Client


def add_attach_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("goal", metavar="ID")
    parser.add_argument("--session", metavar="SESSION", help="by default the only one that is running in the project")


def attach(args: argparse.Namespace) -> int:
    view = Client().call("attach", goal=args.goal, session=args.session)
    print_json(view) if args.json else show(f"{view['id']} is {view['status']}, in the session {view['session']}.")
    return 0


def add_checkpoint_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "goal", nargs="?", metavar="ID", help="by default your own, or the project's only unfinished one"
    )
    parser.add_argument("--context", action="store_true", help="print the longer context pack")


def checkpoint(args: argparse.Namespace) -> int:
    reply = Client().call("checkpoint", goal=args.goal, context=args.context)
    print_json(reply) if args.json else show(reply["text"].removesuffix("\n"))
    return 0
