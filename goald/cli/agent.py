"""`agent` and `note`: what an agent may say. The daemon decides who is speaking, whatever the flags claim."""

import argparse
import os
lazy from pathlib import Path

from goald.cli.output import print_json, show
from goald.cli.parsing import seconds
from goald.client import Client
lazy from goald.contracts.problems import read_exact

NOTE_TYPES = (
    *("goal", "user_constraint", "decision", "attempt", "failure", "edit", "command", "verification", "risk"),
    *("handoff", "next_action", "compact_observed", "recovery_violation", "close"),
)
_NOT_SENT = ("json", "innermost_parser", "verb", "file")


def add_note_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("goal", metavar="ID")
    parser.add_argument("text", metavar="TEXT")
    parser.add_argument("--type", required=True, choices=NOTE_TYPES, metavar="TYPE", help=", ".join(NOTE_TYPES))
    parser.add_argument("--status", choices=("open", "done", "failed", "blocked", "superseded", "closed"))
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument("--supersedes", metavar="NOTE", help="an earlier note, such as n12, that this one replaces")
    earlier.add_argument("--resolves", metavar="NOTE", help="an earlier note that no longer holds")
    parser.add_argument("--file", dest="files", action="append", default=[], metavar="PATH")
    parser.add_argument("--command", dest="commands", action="append", default=[], metavar="CMD")
    parser.add_argument("--evidence", default="", metavar="TEXT")


def _params(args: argparse.Namespace) -> dict[str, object]:
    return {name: value for name, value in vars(args).items() if name not in _NOT_SENT}


def note(args: argparse.Namespace) -> int:
    reply = Client().call("note", **_params(args))
    print_json(reply) if args.json else show(f"Noted as {reply['id']}.")
    return 0


def add_agent_arguments(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")

    def verb(name: str, summary: str) -> argparse.ArgumentParser:
        added: argparse.ArgumentParser = verbs.add_parser(name, help=summary, description=summary)
        added.add_argument("--goal", metavar="ID", help="by default your own, or the project's only unfinished one")
        return added

    progress = verb("progress", "say how far you are")
    progress.add_argument("text", metavar="TEXT")
    progress.add_argument("--next", default="", metavar="TEXT", help="what the next round should do")
    progress.add_argument("--step-done", metavar="STEP", help="a step of the plan that is finished")
    claim = verb("claim", "say that the goal is met, so that goald checks it")
    claim.add_argument("text", nargs="?", default="The goal is met.", metavar="SUMMARY")
    claim.add_argument("--evidence", default="", metavar="TEXT", help="commands and their results")
    block = verb("block", "say what keeps you from going on")
    block.add_argument("text", metavar="REASON")
    block.add_argument(
        "--key", dest="blocker_key", default="", help="a short name that stays the same for this blocker"
    )
    flag = verb("flag", "stop the goal for the owner")
    flag.add_argument("kind", choices=("impossible", "contradictory", "unsafe"))
    flag.add_argument("text", metavar="REASON")
    flag.add_argument("--criterion", metavar="ID")
    verb("ask", "put a question to the owner").add_argument("text", metavar="QUESTION")
    wait = verb("wait", "have no round start for a while")
    wait.add_argument("seconds", type=seconds, metavar="SECONDS", help="or a duration, such as 10m")
    wait.add_argument("text", nargs="?", default="", metavar="REASON")
    verb("contract", "print the locked contract")
    propose = verb("propose", "propose a changed contract")
    propose.add_argument("file", metavar="FILE")
    propose.add_argument("--why", required=True, metavar="TEXT")
    propose.add_argument("--expected-lock", metavar="LOCK", help="refuse unless this is still the lock")


def agent(args: argparse.Namespace) -> int:
    params = _params(args) | {"goal": args.goal or os.environ.get("GOALD_GOAL")}
    if args.verb == "propose":
        # The daemon opens no file for an agent, and could not see one in the sandbox's own /tmp.
        params["text"] = read_exact(Path(args.file))
    reply = Client().call("contract" if args.verb == "contract" else f"agent.{args.verb}", **params)
    print_json(reply) if args.json else show(reply.get("message") or reply["text"])
    return 0
