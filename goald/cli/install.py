"""`install` and `uninstall`: an agent CLI's hooks, MCP server and skills, or the systemd units."""

import argparse
import os
import sys
from pathlib import Path

from goald.cli.output import print_json, show
from goald.cli.units import add_unit_arguments, install_units, uninstall_units
from goald.errors import Invalid
from goald.repos import find_repository
from goald_adapters.install.harnesses import HARNESSES


def add_install_arguments(parser: argparse.ArgumentParser) -> None:
    targets = (*HARNESSES, "systemd")
    parser.add_argument("harness", choices=targets, metavar="HARNESS", help=", ".join(targets))
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("--project", action="store_true", help="in this project's settings (the default)")
    scope.add_argument("--user", action="store_true", help="in your own settings, for every project")
    parser.add_argument("--dry-run", action="store_true", help="only say what would change")
    add_unit_arguments(parser)


add_uninstall_arguments = add_install_arguments


def install(args: argparse.Namespace) -> int:
    return install_units(args) if args.harness == "systemd" else _change(args, own_goalctl())


def uninstall(args: argparse.Namespace) -> int:
    return uninstall_units(args) if args.harness == "systemd" else _change(args, None)


def project_around(folder: str) -> Path:
    repository = find_repository(folder)
    return Path(repository.work_tree if repository else folder)


def own_goalctl() -> list[str]:
    """By its full path, since a hook may get any PATH."""
    script = Path(sys.executable).with_name("goalctl")
    return [str(script)] if os.access(script, os.X_OK) else [sys.executable, "-P", "-m", "goald.cli"]


def _change(args: argparse.Namespace, goalctl: list[str] | None) -> int:
    if args.system:
        raise Invalid("usage", "--system is only for systemd.", "For every project of yours, use --user.")
    project = None if args.user else project_around(os.getcwd())
    harness = HARNESSES[args.harness](None if project == Path.home() else project)
    changes = harness.plan(goalctl)
    steps = [*filter(None, [harness.obstacle()]), *harness.steps_left()] if goalctl else []
    if not args.dry_run:
        changes.apply(harness.root)
    written = [str(path) for path, text in changes.pending.items() if text is not None]
    removed = [str(path) for path, text in changes.pending.items() if text is None]
    if args.json:
        scope = {"harness": harness.name, "scope": "project" if harness.project else "user", "dry_run": args.dry_run}
        print_json({**scope, "written": written, "removed": removed, "notes": changes.notes, "next": steps})
        return 0
    verbs = ("Would write", "Would remove") if args.dry_run else ("Wrote", "Removed")
    lines = [f"{verb} {path}" for verb, paths in zip(verbs, (written, removed), strict=True) for path in paths]
    for line in (*(lines or ["Nothing to change."]), *changes.notes, *(f"Next: {step}" for step in steps)):
        show(line)
    return 0
