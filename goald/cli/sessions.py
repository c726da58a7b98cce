"""`attach`, `checkpoint` and `import --into`."""

import argparse
lazy import hashlib

from goald.cli.output import print_json, say, show
from goald.client import Client
from goald.text import count
lazy from goald.contracts.goalkeeper import Session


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


def import_notes(args: argparse.Namespace, session: Session) -> int:
    client = Client()
    goal = client.status(args.into)
    for note in session.notes:
        # Under a key of its own, so that an import that is run again adds only what is new.
        key = hashlib.sha256(f"{goal['stream']} {note.type} {note.text}".encode()).hexdigest()
        client.call("note", goal=goal["stream"], key=key, **note._asdict())
    for problem in session.problems:
        say(str(problem))
    told = f"{goal['id']} now has the session's {count(len(session.notes), 'note')}."
    print_json({"goal": goal["id"], "notes": len(session.notes)}) if args.json else show(told)
    return 0
