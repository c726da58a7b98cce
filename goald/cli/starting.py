"""`run` and `start`."""

import argparse
import os
from typing import Any

from goald.cli.following import conclude, follow, pause_for_interrupt
from goald.cli.output import say, say_notices
from goald.cli.parsing import add_budget_arguments, budget_of, duration
from goald.cli.status_text import limits_text
from goald.cli.subfolders import require_clear_folder
from goald.client import Client
from goald.text import one_line

_WISHES = (
    *("agent", "agent_cmd", "model", "fallback_agent", "reviewer", "reviewer_cmd", "no_review", "round_timeout_s"),
    *("worktree", "setup", "writable", "no_sandbox", "resident", "draft_pr", "ship", "on"),
)
_RUN_EXAMPLES = """\
examples:
  goalctl run "make the parser tests pass" --until "pytest -q"
  goalctl run goal.yaml --agent codex --wall 3h --worktree
  goalctl run "fix the build" --until "make" --agent-cmd "./my-agent" --detach"""


def add_proof_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("proof")
    many: dict[str, Any] = {"action": "append", "default": []}
    group.add_argument("--until", metavar="CMD", help="must succeed at the repository's top; may be repeated", **many)
    group.add_argument("--protect", metavar="GLOB", help="paths that must not change", **many)
    group.add_argument("--allow-test-edits", metavar="GLOB", help="tests that the agent may change", **many)
    group.add_argument("--holdout", metavar="CMD", help="a check that the agent never sees", **many)
    review = group.add_mutually_exclusive_group()
    review.add_argument("--reviewer", metavar="NAME", help="the CLI that reviews; by default the agent's")
    review.add_argument("--reviewer-cmd", metavar="CMD", help="a command of your own that reviews")
    review.add_argument("--no-review", action="store_true", help="have no one read the diff")
    group = parser.add_argument_group("workspace")
    group.add_argument("--setup", metavar="CMD", help="prepares the workspace before the first run")
    group.add_argument("--writable", metavar="PATH", help="a further path that the sandbox may write to", **many)
    group.add_argument("--no-sandbox", action="store_true", help="let agents and checks do whatever you can")


def add_agent_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("agent")
    which = group.add_mutually_exclusive_group()
    which.add_argument("--agent", metavar="NAME", help="claude, codex, opencode or gemini")
    which.add_argument("--agent-cmd", metavar="CMD", help="a command of your own; it gets the prompt on stdin")
    group.add_argument("--model", metavar="NAME", help="the model to ask the agent CLI for")
    group.add_argument("--fallback-agent", metavar="NAME", help="works while the agent is at a usage limit")
    group.add_argument("--round-timeout", dest="round_timeout_s", type=duration, metavar="45m", help="for each round")
    group.add_argument("--on", metavar="QUEUE", help="run agents and checks on this queue's remote workers")
    parser.add_argument("--detach", action="store_true", help="return once the work has begun")


def add_hand_off_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--draft-pr", action="store_true", help="once proved, push the branch and open a draft PR")
    parser.add_argument("--ship", metavar="CMD", help="runs after --draft-pr, with $GOALD_BRANCH and $GOALD_PR")


def wishes_of(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in _WISHES if hasattr(args, name)}


def additions_of(args: argparse.Namespace) -> dict[str, Any]:
    require_clear_folder(args.until)
    return {
        "until": args.until,
        "protect": args.protect,
        "allow_test_edits": args.allow_test_edits,
        "holdouts": args.holdout,
    }


def _add_goal_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("goal", metavar="GOAL", help="a contract's file or id, or some words with --until")
    parser.add_argument("--id", help="the goal's id; by default from its contract or its words")
    add_proof_arguments(parser)
    add_budget_arguments(parser, "budget")


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _RUN_EXAMPLES
    _add_goal_arguments(parser)
    add_agent_options(parser)
    parser.add_argument("--worktree", action="store_true", help="work in a clone of HEAD, and leave a branch goal/ID")
    parser.add_argument("--resident", action="store_true", help="keep one agent alive, and wake it through signals")
    add_hand_off_arguments(parser)


def add_start_arguments(parser: argparse.ArgumentParser) -> None:
    _add_goal_arguments(parser)
    parser.add_argument("--session", metavar="ID", help="the agent session whose stops goald is to gate")


def run(args: argparse.Namespace) -> int:
    client = Client()
    begun = _begin(client, args, drive=True)
    return (
        _await_first_run(client, args, begun) if args.detach else follow(args, client, begun["status"], begun["cursor"])
    )


def start(args: argparse.Namespace) -> int:
    client = Client()
    return _await_first_run(client, args, _begin(client, args, drive=False, session=args.session))


def _begin(client: Client, args: argparse.Namespace, **params: object) -> Any:
    additions = {"id": args.id, **additions_of(args)}
    begun = client.call(
        "start",
        goal=args.goal,
        env=dict(os.environ),
        additions=additions,
        wishes=wishes_of(args),
        **budget_of(args),
        **params,
    )
    view = begun["status"]
    say_notices(begun["notices"])
    who = [
        f"{role}: {one_line(view[role] or 'none', 60)}" for role in ("agent", "reviewer") if view["agent"] or view[role]
    ]
    say("; ".join((f"Goal {view['id']}", *who, f"limits: {limits_text(view['budget'])}")))
    return begun


def _await_first_run(client: Client, args: argparse.Namespace, begun: Any) -> int:
    """A check that cannot run should be reported now, and not be found in the morning."""
    view = begun["status"]
    try:
        if not view["at_rest"]:
            view = client.call("wait", goal=view["stream"], first_run=True)
    except KeyboardInterrupt:
        view = pause_for_interrupt(client, view["stream"])
    status = conclude(args, view)
    return status if view["at_rest"] and (view["start_tree"] is None or view["reason"] == "baseline") else 0
