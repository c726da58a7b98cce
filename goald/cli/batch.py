"""`batch run`, `schedule`, `list` and `remove`."""

import argparse
import os
from collections.abc import Mapping
from typing import Any

lazy import tzlocal

from goald.cli import parsing
from goald.cli.following import conclude, follow
from goald.cli.output import print_json, say, say_notices, show, styled
from goald.cli.starting import add_agent_options, add_hand_off_arguments, add_proof_arguments, additions_of, wishes_of
from goald.cli.status_text import show_table
from goald.client import Client
from goald.errors import Invalid
from goald.text import one_line
from goald.units import local_time

_EXAMPLES = """\
examples:
  goalctl batch run goals/ --setup "npm ci" --dry-run
  goalctl batch run goals/ --setup "npm ci" --stop-at 07:00 --total-cost 40 --detach
  goalctl batch schedule nightly.yaml --cron "0 23 * * 1-5\""""


def add_batch_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    run = actions.add_parser("run", help="run goals side by side, each in a workspace and on a branch of its own")
    run.add_argument("--dry-run", action="store_true", help="try the set-up and the first checks, and run no agent")
    schedule = actions.add_parser("schedule", help="run a batch later, or again and again")
    when = schedule.add_mutually_exclusive_group(required=True)
    when.add_argument("--cron", metavar="EXPR", help='such as "0 23 * * 1-5"')
    when.add_argument("--at", metavar="TIME", help="once: 23:00, 2h or 2030-01-31T23:00")
    for action in (run, schedule):
        _add_request_arguments(action)
    actions.add_parser("list", help="list schedules and recent batches").add_argument("--all", action="store_true")
    actions.add_parser("remove", help="remove a schedule").add_argument("id", metavar="ID")


def _add_request_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="contracts, a folder of them, or one batch file")
    parser.add_argument("--id", help="the batch's id")
    group = parser.add_argument_group("the whole batch")
    group.add_argument("-j", "--concurrency", type=parsing.count, metavar="N", help="goals at work at once (3)")
    group.add_argument("--stop-at", metavar="TIME", help="07:00, 8h or 2030-01-31T07:00")
    group.add_argument("--time-zone", metavar="ZONE", help="for --stop-at, --at and --cron; by default yours")
    group.add_argument("--total-rounds", type=parsing.count, metavar="N")
    group.add_argument("--total-tokens", type=parsing.tokens, metavar="30M")
    group.add_argument("--total-cost", type=parsing.cost, metavar="100")
    parsing.add_budget_arguments(parser, "budget for each goal")
    add_agent_options(parser)
    add_proof_arguments(parser)
    add_hand_off_arguments(parser)


def _request(args: argparse.Namespace) -> dict[str, Any]:
    request = {
        "files": args.files,
        "folder": os.getcwd(),
        "id": args.id,
        "time_zone": args.time_zone or _local_zone(),
        "concurrency": args.concurrency,
        "stop_at": args.stop_at,
        "total": {"rounds": args.total_rounds, "tokens": args.total_tokens, "cost_usd": args.total_cost},
        "each": parsing.budget_of(args),
        "additions": additions_of(args),
        "wishes": wishes_of(args),
    }
    return {"request": request, "env": dict(os.environ)}


def _local_zone() -> str:
    try:
        return tzlocal.get_localzone_name() or "UTC"
    except LookupError as error:
        raise Invalid("bad-zone", f"Cannot tell your time zone: {error}", "Pass --time-zone.") from None


def batch(args: argparse.Namespace) -> int:
    client = Client()
    if args.action == "list":
        reply = client.call("batch.list", all=args.all)
        print_json(reply) if args.json else _show_list(reply)
    elif args.action == "remove":
        reply = client.call("batch.remove", goal=args.id)
        print_json(reply) if args.json else show(f"The schedule {reply['id']} is removed.")
    elif args.action == "schedule":
        reply = _told(client.call("batch.schedule", cron=args.cron, at=args.at, **_request(args)))
        print_json(reply) if args.json else _show_schedule(reply)
        say("It fires only while the daemon runs. To have it survive a reboot: goalctl install systemd")
    elif args.dry_run:
        say("Trying each goal's set-up and checks. No agent runs, and nothing is recorded.")
        reply = _told(client.call("batch.rehearse", **_request(args)))
        print_json(reply) if args.json else _show_rehearsal(reply)
        return 0 if all(goal["ready"] for goal in reply["goals"]) else 2
    else:
        begun = _told(client.call("batch.run", **_request(args)))
        say(f"Batch {begun['status']['id']}: {begun['status']['title']}")
        if not args.detach:
            return follow(args, client, begun["status"], begun["cursor"])
        conclude(args, begun["status"])
    return 0


def _told(reply: dict[str, Any]) -> dict[str, Any]:
    say_notices(reply["notices"])
    return reply


def _show_rehearsal(reply: Mapping[str, Any]) -> None:
    for goal in reply["goals"]:
        verdict = styled("ready    ", "pass") if goal["ready"] else styled("not ready", "fail")
        show(verdict, f"  {goal['id']}  ", ", ".join(f"{each['id']} {each['status']}" for each in goal["criteria"]))
        for remark in filter(None, (goal["problem"], *goal.get("notes", ()))):
            show(f"           {one_line(remark, 1500)}")


def _show_schedule(schedule: Mapping[str, Any]) -> None:
    when = f"{schedule['cron']} ({schedule['time_zone']})" if schedule["cron"] else "once"
    upcoming = f"; next at {local_time(schedule['next_at'], '%a %d %b %H:%M')}" if schedule["next_at"] else ""
    show(styled(schedule["id"], "bold"), f"  {when}{upcoming}  ", styled(one_line(" ".join(schedule["files"])), "dim"))
    if schedule["last_problem"]:
        show("  ", styled("Its last firing failed: ", "fail"), one_line(schedule["last_problem"], 1000))


def _show_list(reply: Mapping[str, Any]) -> None:
    for schedule in reply["schedules"]:
        _show_schedule(schedule)
    if reply["batches"]:
        show_table(reply["batches"])
    elif not reply["schedules"]:
        show("No batches and no schedules. Start one: goalctl batch run FOLDER")
