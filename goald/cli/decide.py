"""`decide`: the one queue of all that needs the owner."""

import argparse
import sys
from collections.abc import Mapping
from typing import Any

from goald.cli.output import indented, print_json, say, show, styled
from goald.cli.status_text import status_text
from goald.client import Client
from goald.errors import GoaldError, Invalid

CHOICES = ("accept", "reject", "answer", "adopt", "restore", "leave")


def add_decide_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("decision", nargs="?", metavar="DECISION", help="its id, or the id of its goal")
    parser.add_argument("choice", nargs="?", choices=CHOICES, metavar="CHOICE", help=", ".join(CHOICES))
    parser.add_argument("text", nargs="?", default="", metavar="TEXT", help="your answer or comment, for the agent")
    parser.add_argument("--all", action="store_true", help="list every project's")
    parser.add_argument("--list", action="store_true", help="only list them, also on a terminal")


def decide(args: argparse.Namespace) -> int:
    client = Client()
    if args.choice:
        _settle(client, args, args.decision, args.choice, args.text)
        return 0
    decisions = client.call("decisions", all=args.all or args.decision is not None)
    if args.decision:
        decisions = [decision for decision in decisions if args.decision in (decision["id"], decision["goal"])]
        if not decisions:
            raise Invalid("no-such-decision", f"No decision is open for {args.decision}.", "See goalctl decide")
    if args.json:
        print_json(decisions)
        return 0
    for decision in decisions:
        _show(decision)
        if sys.stdin.isatty() and sys.stdout.isatty() and not args.list and not _ask(client, args, decision):
            break
    if not decisions:
        show("Nothing needs you.")
    return 0


def _show(decision: Mapping[str, Any]) -> None:
    show(styled(decision["id"], "bold"), f"  {decision['goal']}  ", styled(decision["kind"], "needs-decision"))
    for text in filter(None, (decision["text"], decision.get("diff"))):
        show(indented(text, "  | ", 400, chars_max=4000))
    if decision["kind"] == "budget":
        top_up = decision.get("top_up", f"goalctl resume {decision['goal']} --rounds N")
        show(f"  {top_up}".ljust(38), styled(" go on; --rounds, --wall, --tokens and --cost add to a limit", "dim"))
    for choice, meaning in decision["choices"].items():
        show(f"  goalctl decide {decision['id']} {choice}".ljust(38), styled(f" {meaning}", "dim"))
    show()


def _ask(client: Client, args: argparse.Namespace, decision: Mapping[str, Any]) -> bool:
    """False once the owner has had enough."""
    while True:
        try:
            typed = input(f"{', '.join(decision['choices'])}, skip or quit? ").strip().lower() or "skip"
            matches = [choice for choice in (*decision["choices"], "skip", "quit") if choice.startswith(typed)]
            if matches in (["skip"], ["quit"]):
                return matches == ["skip"]
            if len(matches) == 1:
                text = input("Your message: ") if matches[0] in ("answer", "reject") else ""
                _settle(client, args, decision["id"], matches[0], text)
                return True
        except EOFError:
            return False
        except GoaldError as error:
            say(f"{error.message} {error.hint}")


def _settle(client: Client, args: argparse.Namespace, decision: str, choice: str, text: str) -> None:
    view = client.call("decide", decision=decision, choice=choice, text=text)
    print_json(view) if args.json else show(f"{view['id']} is ", styled(status_text(view), view["status"]), ".")
