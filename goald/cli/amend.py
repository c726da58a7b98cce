"""`amend` and `revert`."""

import argparse

from goald.cli.output import print_json, show
from goald.client import Client


def add_amend_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID")
    parser.add_argument("file", metavar="FILE", help="the whole new contract")
    parser.add_argument("--why", required=True, metavar="TEXT", help="the reason, for the record")
    parser.add_argument("--expected-lock", metavar="LOCK", help="refuse unless the lock still starts with this")


def amend(args: argparse.Namespace) -> int:
    return _report(args, "amend", file=args.file, why=args.why, expected_lock=args.expected_lock)


def add_revert_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID")


def revert(args: argparse.Namespace) -> int:
    return _report(args, "revert")


def _report(args: argparse.Namespace, method: str, **params: object) -> int:
    view = Client().call(method, goal=args.id, **params)
    if args.json:
        print_json(view)
    elif view["applied"]:
        show(f"{view['id']} is now at generation {view['generation']}, locked as {view['lock'][:12]}.")
        for change in view["changes"] or ["Its meaning is unchanged."]:
            show(f"  {change}")
    else:
        show("That is the contract that is already locked.")
    return 0
