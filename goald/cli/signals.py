"""`signal send`, `show` and `wait`."""

import argparse
import json
import os

from goald.cli.output import print_json, say, show
from goald.cli.parsing import seconds
from goald.client import Client
from goald.text import one_line

KINDS = (
    *("completed", "failed", "feedback-requested", "feedback-answered"),
    *("coordination-action", "resume-ready", "waiting", "stable"),
)


def add_signal_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    send = actions.add_parser("send", help="publish a signal; registers an agent that is not known")
    send.add_argument("agent", metavar="AGENT")
    send.add_argument("kind", choices=KINDS, metavar="KIND", help=", ".join(KINDS))
    send.add_argument("--reason", default="", metavar="TEXT", help="the version rises only if this or KIND changes")
    shown = actions.add_parser("show", help="print the signal file")
    wait = actions.add_parser("wait", help="block until there is a new actionable version, and acknowledge it")
    wait.epilog = "Exit status: 0 completed; 40 failed; 20 feedback-requested; 30 any other actionable; 10 timed out."
    wait.add_argument("--timeout", dest="timeout_s", type=seconds, metavar="SECONDS")
    for action in (shown, wait):
        action.add_argument("agent", nargs="?", metavar="AGENT", help="by default yourself")
    for action in (send, shown, wait):
        which = action.add_mutually_exclusive_group()
        which.add_argument("--goal", metavar="ID")
        which.add_argument("--wave", type=int, metavar="N")
        action.add_argument("--lane", default="main", type=str.lower, help="the wave's lane")


def signal(args: argparse.Namespace) -> int:
    subject = f"{args.lane}-wave-{args.wave}" if args.wave is not None else args.goal or os.environ.get("GOALD_GOAL")
    params = {name: getattr(args, name) for name in ("agent", "kind", "reason", "timeout_s") if name in args}
    document = Client().call(f"signal.{args.action}", goal=subject, **params)
    status = int(document.pop("exit", 0))
    if args.json:
        print_json(document)
    elif args.action == "show":
        print(json.dumps(document, indent=2))
    elif status == 10:
        say("No new signal yet.")
    else:
        show(f"signal={document['signal']} version={document['version']} agent={document['agentId']}")
        for key, value in {"reason": document.get("reason"), **document.get("artifacts", {})}.items():
            if value:
                show(f"  {key}: {one_line(value, 2000)}")
    return status
