"""`report`."""

import argparse
import os
import sys
from pathlib import Path

from goald.cli.moments import past_time
from goald.cli.output import print_json, say, show, styled
from goald.client import Client
from goald.errors import Invalid
from goald.projections.report.pages import Page, page_of
from goald.text import encodable
lazy from goald.projections.report.html import to_html
lazy from goald.projections.report.lines import page_lines
lazy from goald.projections.report.markdown import to_markdown

WIDTH_MAX = 120
WIDTH_IN_A_PIPE = 1000  # So that grep finds a sentence whole.

_EXAMPLES = """\
examples:
  goalctl report                            the morning report for this project
  goalctl report nightly --html night.html  one page to share
  goalctl report my-goal --markdown --full  for a pull request, with the diff"""


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("id", nargs="?", metavar="ID", help="a goal, a batch or a wave; by default the whole project")
    parser.add_argument("--html", metavar="FILE", help="write one self-contained page; - for stdout")
    parser.add_argument("--markdown", action="store_true", help="print Markdown")
    parser.add_argument("--full", action="store_true", help="with the diff, whole outputs and a table of every run")
    parser.add_argument("--holdouts", action="store_true", help="with the output of a hold-out that failed")
    group = parser.add_argument_group("without ID")
    group.add_argument("--since", type=past_time, metavar="TIME", help="what ended since: 3d, 23:00 or 2030-01-31")
    group.add_argument("--all", action="store_true", help="every project")


def report(args: argparse.Namespace) -> int:
    if args.json + args.markdown + (args.html == "-") > 1:
        raise Invalid("usage", "Only one of --json, --markdown and --html - can have stdout.", "Choose one.")
    if args.id and (args.since or args.all):
        raise Invalid("usage", "--since and --all are for the report of a whole project.", "Leave out the ID, or them.")
    since, patch = args.since and args.since.isoformat(), args.full or args.html is not None
    data = Client().call("report", goal=args.id, all=args.all, since=since, patch=patch, holdouts=args.holdouts)
    page = page_of(data)
    if args.html is not None:
        _write_html(page, args.html)
    if args.json:
        print_json(data)
    elif args.markdown:
        sys.stdout.write(encodable(to_markdown(page, full=args.full), sys.stdout.encoding))
    elif args.html is None:
        _show(page, args.full)
    return 0


def _write_html(page: Page, name: str) -> None:
    content = to_html(page).encode()
    if name == "-":
        sys.stdout.buffer.write(content)
        return
    try:
        Path(name).write_bytes(content)
    except OSError as error:
        hint = "Name a file in a folder that you can write to."
        raise Invalid("cannot-write", f"Cannot write {name!r}: {error.strerror}.", hint) from None
    say(f"Wrote {os.path.abspath(name)}")


def _show(page: Page, full: bool) -> None:
    width = min(os.get_terminal_size().columns or 80, WIDTH_MAX) if sys.stdout.isatty() else WIDTH_IN_A_PIPE
    for row in page_lines(page, width, full=full):
        show(*(styled(text, tone) if tone else text for text, tone in row))
