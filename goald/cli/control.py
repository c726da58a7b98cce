"""`verify`, `diff`, `steer`, `pause`, `resume` and `cancel`."""

import argparse
import binascii
import os
import sys

from goald.cli.output import print_json, show, styled
from goald.cli.parsing import add_budget_arguments, budget_of
from goald.cli.status_text import limits_text, show_status, status_text
from goald.client import Client


def _add_id(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID")


add_verify_arguments = add_pause_arguments = add_cancel_arguments = _add_id


def verify(args: argparse.Namespace) -> int:
    view = Client().call("verify", goal=args.id, env=dict(os.environ))
    (print_json if args.json else show_status)(view)
    return int(view["exit"])


def add_diff_arguments(parser: argparse.ArgumentParser) -> None:
    _add_id(parser)
    parser.add_argument("--best", action="store_true", help="up to the tree with the most criteria green")


def diff(args: argparse.Namespace) -> int:
    reply = Client().call("diff", goal=args.id, best=args.best)
    patch = binascii.a2b_base64(reply.pop("patch_base64"))
    if args.json:
        print_json({**reply, "diff": patch.decode(errors="replace")})
    elif sys.stdout.isatty():
        for line in patch.decode(errors="replace").split("\n")[:-1]:
            show(styled(line, {"+": "pass", "-": "fail", "@": "running"}.get(line[:1], "plain")))
    else:
        sys.stdout.buffer.write(patch)  # Byte for byte, for git apply.
    return 0


def _confirm(args: argparse.Namespace, method: str, **params: object) -> int:
    view = Client().call(method, goal=args.id, **params)
    if args.json:
        print_json(view)
        return 0
    show(f"{view['id']} is ", styled(status_text(view), view["status"]), ".")
    if method == "resume" and view["kind"] == "goal":
        show(f"Limits: {limits_text(view['budget'])}.")
    if method == "steer" and view["kind"] == "wave":
        show("Agents at work find your message in their inbox, and later ones in their prompt.")
        show("To have one that has finished act on it: goalctl wave rerun --agent ID")
    elif method == "steer":
        show("Its next round gets your message.")
    if view["next"]:
        show(f"Next: {view['next'][0]}")
    return 0


def add_steer_arguments(parser: argparse.ArgumentParser) -> None:
    _add_id(parser)
    parser.add_argument("text", metavar="TEXT", help="for a lasting rule, use note --type user_constraint")


def steer(args: argparse.Namespace) -> int:
    return _confirm(args, "steer", text=args.text)


def pause(args: argparse.Namespace) -> int:
    return _confirm(args, "pause")


def cancel(args: argparse.Namespace) -> int:
    return _confirm(args, "cancel")


def add_resume_arguments(parser: argparse.ArgumentParser) -> None:
    _add_id(parser)
    parser.add_argument("--env", action="store_true", help="use this shell's environment from now on, as for a new key")
    add_budget_arguments(parser, "add to the budget")


def resume(args: argparse.Namespace) -> int:
    return _confirm(args, "resume", env=dict(os.environ), replace_env=args.env, **budget_of(args))
