"""`log`."""

import argparse
import sys
from datetime import datetime
from fnmatch import fnmatchcase
lazy from collections.abc import Iterator, Mapping
lazy from typing import Any

from goald.cli import parsing
from goald.cli.event_text import DESCRIBERS, describe, subject_of, tone_of_event
from goald.cli.moments import moment_params, past_moment
from goald.cli.output import print_json, say, show, styled
from goald.client import Client
from goald.errors import Invalid
from goald.text import did_you_mean
from goald.units import local_time

type Event = Mapping[str, Any]

_EXAMPLES = """\
examples:
  goalctl log my-goal --type verification,decision
  goalctl log --actor owner --since 23:00 --until 07:00
  goalctl log --all --follow -n 20 --json | jq .type"""


def add_log_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("id", nargs="?", metavar="ID", help="a goal, a batch or a wave; by default the whole project")
    parser.add_argument("-f", "--follow", action="store_true", help="go on with new events, until ID has ended")
    parser.add_argument("--all", action="store_true", help="every project's events")
    group = parser.add_argument_group("filters")
    group.add_argument("--type", action="append", default=[], metavar="TYPE", help="goal.status, attempt or '*.ended'")
    group.add_argument("--actor", action="append", default=[], metavar="ACTOR", help="owner, goald, agent or check")
    group.add_argument("--since", type=past_moment, metavar="SEQ|TIME", help="from 120, 2h, 07:00 or 2030-01-31T23:00")
    group.add_argument("--until", type=past_moment, metavar="SEQ|TIME", help="up to and with this")
    group.add_argument("-n", "--last", type=parsing.count, metavar="N", help="only the last N that match")


def _names(given: list[str]) -> list[str]:
    return [name.strip() for each in given for name in each.split(",") if name.strip()]


def _types(patterns: list[str]) -> set[str]:
    """A mistyped filter would look like an empty log, so it is an error."""
    types: set[str] = set()
    for pattern in patterns:
        lower = pattern.lower()
        found = {name for name in DESCRIBERS if fnmatchcase(name, lower) or name.startswith(f"{lower.rstrip('.')}.")}
        if not found:
            families = sorted({name.partition(".")[0] for name in DESCRIBERS})
            hint = f"{did_you_mean(lower, [*families, *DESCRIBERS])}Types begin with: {', '.join(families)}."
            raise Invalid("no-such-type", f"No type of event matches {pattern!r}.", hint)
        types |= found
    return types


def _position(event: Event, moment: int | datetime) -> float:
    """Below zero before the moment, and above zero after it."""
    if isinstance(moment, int):
        return int(event["seq"]) - moment
    return (datetime.fromisoformat(event["at"]) - moment).total_seconds()


class _Reader:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args, self._types, self._actors = args, _types(_names(args.type)), _names(args.actor)
        self._client = Client()
        self._cursor = 0
        self._is_over = False

    def _matches(self, event: Event) -> bool:
        actor, since = event["actor"], self._args.since
        return (
            (not self._types or event["type"] in self._types)
            and (not self._actors or any(name == actor or name in actor.split(":") for name in self._actors))
            and (since is None or _position(event, since) >= 0)
        )

    def _go_to(self, moment: int | datetime) -> int:
        """Returns the number of the log's last event."""
        found = self._client.call("events.cursor", **moment_params(moment))
        self._cursor, self._is_over = found["cursor"], False
        return int(found["seq"])

    def _read(self, follow: bool) -> Iterator[Event]:
        args = self._args
        while not self._is_over:
            page = self._client.call("events", goal=args.id, all=args.all, cursor=self._cursor, wait=follow)
            self._cursor, self._is_over = page["cursor"], page["finished"] and not page["more"]
            for event in page["events"]:
                if args.until is not None and _position(event, args.until) > 0:
                    self._is_over = True
                elif self._matches(event):
                    yield event
            sys.stdout.flush()
            if not (follow or page["more"]):
                return

    def _last(self, wanted: int) -> list[Event]:
        """Looks ever further back, so that the end of a long log costs no more than that of a short one."""
        end, reach = self._go_to(0), wanted
        while True:
            self._go_to(max(end - reach, 0))
            found = list(self._read(follow=False))
            if len(found) >= wanted or reach >= end:
                return found[-wanted:]
            reach *= 16

    def events(self) -> Iterator[Event]:
        if self._args.last:
            yield from self._last(self._args.last)
        elif self._args.since is not None:
            self._go_to(self._args.since)
        if self._args.follow or not self._args.last:
            sys.stdout.flush()
            yield from self._read(self._args.follow)


def log(args: argparse.Namespace) -> int:
    shown = 0
    for event in _Reader(args).events():
        shown += 1
        if args.json:
            print_json(event)
            continue
        when = styled(f"{event['seq']:>6} {local_time(event['at'], '%b %d %H:%M:%S')} ", "dim")
        subject = "" if subject_of(event) == args.id else f"{subject_of(event):<16} "
        source = styled(f"{event['actor']:<8} {event['type']:<22} ", "dim")
        show(when, subject, source, styled(describe(event), tone_of_event(event) or "plain"))
    if not shown and not args.json:
        filtered = args.type or args.actor or args.since or args.until
        say("No event matches. Try fewer filters." if filtered else "No events here. For every project: --all")
    return 0
