"""`log`."""

import argparse
import sys

from goald.cli.event_text import describe
from goald.cli.output import print_json, show, styled
from goald.cli.status_text import local_time
from goald.client import Client


def add_log_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="a goal, a batch or a wave; by default the whole project")
    parser.add_argument("-f", "--follow", action="store_true", help="go on with new events, until ID has ended")
    parser.add_argument("--all", action="store_true", help="every project's events")


def log(args: argparse.Namespace) -> int:
    for event in Client().events(args.id, follow=args.follow, all=args.all):
        if args.json:
            print_json(event)
        else:
            subject = event["stream"].partition(".")[0]
            when = styled(f"{event['seq']:>6} {local_time(event['at'], '%b %d %H:%M:%S')} ", "dim")
            show(
                when,
                "" if subject == args.id else f"{subject} ",
                f"{event['actor']:<8} {event['type']:<22} {describe(event)}",
            )
        if args.follow:
            sys.stdout.flush()
    return 0
