"""`worker`: runs attempts and checks for a daemon on another machine."""

import argparse
import os
import sys
lazy import asyncio
lazy import shutil

from goald.cli import parsing
from goald.cli.output import print_json, say
from goald.errors import Invalid
lazy from goald.execution.sandbox import find_bwrap
lazy from goald.remote.seam import require_extra, require_queue_name
lazy from goald.remote.worker import serve

_EXAMPLES = """\
examples:
  GOALD_TEMPORAL=localhost:7233 goalctl worker --queue builds
  goalctl run goal.yaml --on builds       (where the daemon is)"""


def add_worker_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("--queue", required=True, help="the name that --on gives")
    parser.add_argument("--name", help="what status and evidence call this worker; by default HOST:PID")
    jobs_help = "agents at work at once, and as many verifications; by default one for each core"
    parser.add_argument("-j", "--concurrency", type=parsing.count, metavar="N", help=jobs_help)


def worker(args: argparse.Namespace) -> int:
    require_queue_name(args.queue)
    require_extra()
    name = f"{os.uname().nodename}:{os.getpid()}" if args.name is None else args.name
    if not (name.strip() and name.isprintable() and len(name) <= 100):
        raise Invalid("bad-name", "That cannot be a worker's name.", "Give up to 100 printable characters.")
    if shutil.which("git") is None:
        raise Invalid("no-git", "A worker needs git, which is not on the PATH.", "Install it.")
    places = args.concurrency or len(os.sched_getaffinity(0))

    def announce(address: str) -> None:
        say(f"The worker {name} serves the queue {args.queue} at {address}, {places} at a time.")
        if find_bwrap(os.environ) is None:
            say("bubblewrap does not work here, so work that expects the sandbox will be refused.")
        if args.json:
            print_json({"name": name, "queue": args.queue, "temporal": address, "concurrency": places})
            sys.stdout.flush()

    try:
        asyncio.run(serve(args.queue, name, places, announce))
    except OSError as error:
        raise Invalid("no-worker", f"The worker cannot run: {error}", "Check GOALD_HOME.") from None
    return 0
