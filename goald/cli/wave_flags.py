"""The arguments of `goalctl wave`."""

import argparse
import sys
lazy from typing import Any

from goald.cli.parsing import add_budget_arguments, count, seconds
lazy from goald.cli.starting import add_agent_options, add_proof_arguments

KINDS = (
    *("request", "ack", "claim", "evidence", "decision", "blocker", "handoff", "clarification-request"),
    *("orchestrator-guidance", "resolved-by-policy", "human-escalation", "human-feedback", "integration-summary"),
    *("fact", "contradiction", "clarification", "human-input", "escalation"),
)
TASK_ACTIONS = (
    "list",
    "get",
    "create",
    "ack",
    "start",
    "resolve",
    "answer",
    "dismiss",
    "reassign",
    "escalate",
    "defer",
)
_PRIORITIES = ("low", "normal", "high", "urgent")
_STATUSES = ("open", "acknowledged", "in_progress", "resolved", "closed", "superseded", "cancelled")
_MANY: dict[str, Any] = {"action": "append", "default": []}
_EXAMPLES = """\
examples:
  goalctl wave run docs/plans/waves/wave-1.md --until "make test"
  goalctl wave status
  goalctl wave post --kind request --target A2 --summary "Export parse() from the library"
  goalctl wave task resolve r41 --response "It is exported now"
  goalctl wave rerun --agent A1 --reason "Use the new schema\""""


def add_wave_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    table = {
        "run": ("run a wave file until the wave closes or needs you", _run),
        "status": ("why it is not closed, who must act, and with what command", _status),
        "board": ("the open tasks and the latest records", _named),
        "summary": ("what every agent should know", _named),
        "ledger": ("who owns what, and how far each is", _named),
        "inbox": ("one agent's tasks, answers and send-backs", _inbox),
        "post": ("append a coordination record", _post),
        "task": ("list tasks, or act on one", _task),
        "proof": ("register, supersede, revoke or list proof bundles", _proof),
        "rerun": ("have agents or a stage run again, and every later stage", _rerun),
        "dep": ("post, resolve, defer or show tickets between lanes", _dep),
        "export": ("print Wave's coordination or control-plane log", _export),
    }
    # Agents call this often, so only the command in use pays for its flags.
    in_use = table.keys() & sys.argv or table.keys()
    for name, (summary, add_arguments) in table.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in in_use:
            add_arguments(command)


def _which(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--wave", metavar="N", help="its number or id; by default your own, or the only open one")
    parser.add_argument("--lane", metavar="LANE", type=str.lower)


def _named(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="ID", help="a wave, such as main-wave-1")
    _which(parser)


def _run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--lane", metavar="LANE", help="by default from the file's folder, else main")
    parser.add_argument(
        "--from", dest="start_from", metavar="REV", help="by default the lane's last closed wave, or HEAD"
    )
    parser.add_argument("--again", action="store_true", help="run it afresh, although it has closed")
    parser.add_argument("--parallel", type=count, metavar="N", help="agents at work at one time; by default all")
    parser.add_argument("--ack-timeout", dest="ack_timeout_s", type=seconds, metavar="5m", help="for tasks and signals")
    add_proof_arguments(parser)
    add_budget_arguments(parser, "budget, for all agents together")
    add_agent_options(parser)
    parser.add_argument("--worktree", action="store_true", help="always so: each agent has a clone of its own")


def _status(parser: argparse.ArgumentParser) -> None:
    _named(parser)
    parser.add_argument("--agent", metavar="ID", help="show only this agent")


def _inbox(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("whose", nargs="?", metavar="AGENT", help="by default your own")
    parser.add_argument("--agent", metavar="ID", help="the same")
    _which(parser)


def _record(parser: argparse.ArgumentParser) -> None:
    _which(parser)
    parser.add_argument("--kind", choices=KINDS, metavar="KIND", help=", ".join(KINDS[:-3]))
    parser.add_argument("--summary", metavar="TEXT")
    parser.add_argument("--detail", metavar="TEXT")
    parser.add_argument("--target", dest="targets", metavar="ID", help="an agent, or capability:NAME", **_MANY)
    parser.add_argument("--priority", choices=_PRIORITIES)
    parser.add_argument(
        "--artifact", dest="artifacts", metavar="PATH", help="a request lends it to its helper", **_MANY
    )
    parser.add_argument("--depends-on", metavar="ID", help="a record that this one answers or follows up", **_MANY)
    parser.add_argument("--id", metavar="ID", help="the task that is meant")
    parser.add_argument("--topic", metavar="NAME", help="for a fact: what it is about")
    parser.add_argument(
        "--status", choices=_STATUSES, metavar="STATUS", help="a task may be posted as already resolved"
    )
    booleans = ("true", "false", "yes", "no", "on", "off", "1", "0")
    parser.add_argument("--blocking", nargs="?", const="true", default="true", choices=booleans, metavar="BOOL")
    severities = ("hard", "soft", "stale", "advisory", "proof-critical", "closure-critical")
    parser.add_argument("--severity", choices=severities, metavar="LEVEL", help="advisory and stale do not block")
    parser.add_argument("--closure-condition", metavar="clarification:ID", help="makes it that one's follow-up")
    parser.add_argument("--agent", metavar="ID", help="cannot change who is speaking")


def _post(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="?", metavar="SUMMARY")
    _record(parser)


def _task(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="*", metavar="ACTION [ID]", help=", ".join(TASK_ACTIONS))
    parser.add_argument("--response", metavar="TEXT", help="your answer, or what you did")
    parser.add_argument("--to", metavar="ID", help="for reassign: an agent, or capability:NAME")
    parser.add_argument("--all", action="store_true", help="also list the latest of those that have ended")
    parser.add_argument("--operator", help=argparse.SUPPRESS)
    _record(parser)


def _proof(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", default="get", choices=("register", "supersede", "revoke", "get", "list"))
    parser.add_argument("which", nargs="?", metavar="BUNDLE")
    _which(parser)
    parser.add_argument("--id", metavar="BUNDLE")
    parser.add_argument("--agent", metavar="ID", help="the implementer whose markers it stands in for")
    parser.add_argument("--artifact", dest="artifacts", metavar="FILE", help="hashed now, and at closure", **_MANY)
    parser.add_argument("--component", dest="components", metavar="ID[:LEVEL]", **_MANY)
    parser.add_argument("--satisfy-owned-components", dest="all_components", action="store_true")
    for flag, name in (("completion",) * 2, ("durability",) * 2, ("proof-level", "proof"), ("doc-delta", "doc_impact")):
        parser.add_argument(f"--{flag}", dest=name, metavar="LEVEL", help="by default as in the exit contract")
    parser.add_argument("--detail", metavar="TEXT")
    parser.add_argument("--authoritative", action="store_true", help="always so: only the owner registers one")
    parser.add_argument("--operator", help=argparse.SUPPRESS)


def _rerun(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="*", metavar="request|get|clear|AGENT")
    _which(parser)
    parser.add_argument("--agent", dest="agents", metavar="ID", **_MANY)
    parser.add_argument("--stage", "--resume-cursor", dest="stage", metavar="STAGE", help="all of its agents")
    parser.add_argument("--reason", metavar="TEXT", help="goes into their prompts")
    parser.add_argument("--requested-by", help=argparse.SUPPRESS)


def _dep(parser: argparse.ArgumentParser) -> None:
    actions = ("post", "resolve", "defer", "show", "list", "render")
    parser.add_argument("action", nargs="?", default="show", choices=actions)
    parser.add_argument("which", nargs="?", metavar="TICKET")
    _which(parser)
    parser.add_argument("--id", metavar="TICKET")
    for side in ("owner", "requester"):
        parser.add_argument(f"--{side}-lane", metavar="LANE")
        parser.add_argument(f"--{side}-wave", type=int, metavar="N")
    parser.add_argument("--summary", metavar="TEXT")
    parser.add_argument("--detail", metavar="TEXT")
    parser.add_argument("--target", dest="targets", metavar="ID", **_MANY)
    parser.add_argument("--artifact", dest="artifacts", metavar="PATH", **_MANY)
    parser.add_argument("--priority", choices=_PRIORITIES)
    parser.add_argument("--required", action="store_true", default=True, help="it keeps both waves open: the default")
    parser.add_argument("--optional", dest="required", action="store_false", help="it keeps neither open")
    parser.add_argument("--status", choices=("resolved", "closed", "deferred"), help="for resolve")
    for ignored in ("--agent", "--closure-condition"):
        parser.add_argument(ignored, help=argparse.SUPPRESS)


def _export(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", choices=("coordination", "control-plane"))
    _named(parser)
