"""`goalctl validate`, `import` and `new`. None of them needs the daemon."""

import argparse
import gc
import os
import re
import shlex
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from goald.cli import parsing
from goald.cli.output import print_json, say, show
from goald.contracts.load import Loaded, find_contract, is_batch_file, load, require
from goald.contracts.names import GOAL_FILE, ID_PATTERN, OWN_GOALS_FOLDER, folder_id, slug
from goald.contracts.problems import FILE_BYTES_MAX, InvalidFile, Problem, read_text
from goald.errors import Invalid
from goald.files import replace_file
from goald.text import count, encodable, one_line
lazy from goald.cli.sessions import import_notes
lazy from goald.cli.trials import try_command
lazy from goald.contracts import scaffold
lazy from goald.contracts.batch_file import read_batch
lazy from goald.contracts.goalkeeper import Session, find_session, read_session
lazy from goald.contracts.render import to_yaml
lazy from goald.contracts.waves import is_wave_file, load_wave
lazy from goald.daemon.times import next_time
lazy from goald.repos import find_repository

SCHEMA_FILE = Path(__file__).parent.parent / "contracts" / "goal-v1.schema.json"
_UNCHECKABLE_SHOWN = 10
_ALLOCATIONS_PER_COLLECTION = 200_000  # Most of the wait is for imports, which leave no garbage to collect.


def add_validate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="a contract, batch or wave file, or a goal's id")
    parser.add_argument("--schema", action="store_true", help="print the JSON Schema of goal/v1, for editors")


def add_import_arguments(parser: argparse.ArgumentParser) -> None:
    formats = "a goal-lock sheet, a goal-on brief, a prd.json, a goal/v1 file or a .goalkeeper folder"
    parser.add_argument("file", metavar="FILE", help=formats)
    parser.add_argument("--into", metavar="ID", help="for Goalkeeper: add its notes to this goal, and write no file")
    _add_output_arguments(parser)


def add_new_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="*", metavar="WORDS", help="what should become true")
    parser.add_argument("--template", choices=sorted(scaffold.TEMPLATES), help="default: guessed from the words")
    parser.add_argument("--timeout", type=parsing.seconds, default=60.0, metavar="60s", help="for trying each command")
    _add_output_arguments(parser)


def _add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--id", help="the goal's id")
    default = f"{OWN_GOALS_FOLDER}/ID/{GOAL_FILE}"
    parser.add_argument("-o", "--output", metavar="FILE", help=f"where to write; - for stdout (default: {default})")
    parser.add_argument("--force", action="store_true", help="overwrite a file that exists")


def validate(args: argparse.Namespace) -> int:
    if args.schema == bool(args.files):
        raise Invalid("usage", "Give either the files to check or --schema.", "See goalctl validate --help")
    if args.schema:
        print(SCHEMA_FILE.read_text(), end="")
        return 0
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    results = [validate_file(name) for name in args.files]
    is_valid = all(result["valid"] for result in results)
    if args.json:
        print_json(msgspec.to_builtins({"valid": is_valid, "files": results}))
    for result in () if args.json else results:
        _tell(result["problems"], result["uncheckable"], _UNCHECKABLE_SHOWN)
        levels = [problem.level for problem in result["problems"]]
        tallies = [count(levels.count(level), level) for level in ("error", "warning") if level in levels]
        verdict = f"valid {result['format']}" if result["valid"] else "invalid"
        show(f"{one_line(result['file'], 4096)}: {', '.join([verdict, *tallies])}")
    return 0 if is_valid else Invalid.exit_status


def validate_file(name: str) -> dict[str, Any]:
    result: dict[str, Any] = {
        "file": encodable(name),
        "format": None,
        "valid": False,
        "problems": (),
        "uncheckable": (),
    }
    try:
        path = _find(name)
        result["file"] = encodable(str(path))
        return result | _read_by_kind(path, _repository())
    except InvalidFile as error:
        return result | {"problems": error.problems}
    except Invalid as error:
        return result | {"problems": (Problem("error", result["file"], None, encodable(error.message), error.hint),)}


def _read_by_kind(path: Path, project: Path | None) -> dict[str, Any]:
    if is_batch_file(path):
        batch, entries = read_batch([str(path)], Path(), project or Path())
        if batch.stop_at:
            next_time(batch.stop_at, "Etc/GMT+12", datetime.now(UTC))  # The last zone in which any time passes.
        return {"format": "batch", "valid": True, "problems": [p for entry in entries for p in entry.loaded.problems]}
    if path.suffix.lower() not in (".yaml", ".yml", ".json") and is_wave_file(path, read_text(path)):
        wave = load_wave(path, project)
        return {"format": "wave", "valid": wave.plan is not None, "problems": wave.problems}
    loaded = load(path, project)
    return {
        "format": loaded.format,
        "valid": loaded.contract is not None,
        "id": loaded.contract and loaded.contract.id,
        "lock": loaded.lock,
        "problems": loaded.problems,
        "uncheckable": loaded.uncheckable,
    }


def import_(args: argparse.Namespace) -> int:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    loaded: Loaded | Session
    if folder := find_session(Path(args.file)):
        loaded = read_session(folder, _repository())
        if args.into:
            return import_notes(args, loaded)
        contract, source_format = loaded.contract, "goalkeeper"
    elif args.into:
        raise Invalid("usage", "--into takes only a .goalkeeper folder.", "To change a contract, use goalctl amend.")
    else:
        loaded = load(_find(args.file), _repository())
        contract, source_format = require(loaded), loaded.format
    goal_id = _goal_id(args, contract.id)
    if not args.json:
        _tell(loaded.problems, loaded.uncheckable, len(loaded.uncheckable))
    text = to_yaml(msgspec.structs.replace(contract, id=goal_id))
    details = {"format": source_format, "problems": loaded.problems, "uncheckable": loaded.uncheckable}
    return _write(args, goal_id, text, details)


def new(args: argparse.Namespace) -> int:
    words = encodable(" ".join(args.words)).strip()
    if not words and not args.json and sys.stdin.isatty() and sys.stderr.isatty():
        say("What should be true when the work is done?")
        words = encodable(sys.stdin.readline()).strip()
    template = args.template or scaffold.template_for(words)
    goal_id = _goal_id(args, slug(words or template))
    _target(args, goal_id)  # A file that is in the way is refused before any command is tried.
    project = _repository() or Path.cwd()
    trials = scaffold.try_commands(project, template, lambda command: try_command(command, project, args.timeout))
    if "test" not in trials or trials["test"].result == "cannot run":
        say("Found no test command that runs here. Add a check of your own, or only a reviewer can prove the goal.")
    text = scaffold.draft(goal_id, words, template, trials, project)
    tried = [{"role": role, **trial._asdict()} for role, trial in trials.items()]
    return _write(args, goal_id, text, {"template": template, "commands": tried})


def _repository() -> Path | None:
    repository = find_repository(os.getcwd())
    return Path(repository.work_tree) if repository else None


def _find(name: str) -> Path:
    path = find_contract(name, Path(), _repository() or Path())
    if path is None and not os.path.lexists(name):
        hint = f"Give a path, or the id of a goal in .opencode/goals or {OWN_GOALS_FOLDER}."
        raise Invalid("no-such-contract", f"There is no file or goal named {one_line(name)!r}.", hint)
    return path or (Path(name, GOAL_FILE) if os.path.isdir(name) else Path(name))


def _tell(problems: tuple[Problem, ...], uncheckable: tuple[str, ...], shown_max: int) -> None:
    for problem in problems:
        say(str(problem))
    if uncheckable:
        say("Could not be made checkable by the host:")
        for line in uncheckable[:shown_max]:
            say(f"  {line}")
    if len(uncheckable) > shown_max:
        say(f"  and {len(uncheckable) - shown_max:,} more; --json lists them all")


def _goal_id(args: argparse.Namespace, default: str) -> str:
    goal_id: str = args.id or (args.output and folder_id(Path(args.output))) or default
    if not re.fullmatch(ID_PATTERN, goal_id):
        hint = f"Use 1 to 64 of a-z, 0-9 and -, such as {slug(goal_id)}."
        raise Invalid("bad-id", f"{one_line(goal_id)!r} cannot be a contract's id.", hint)
    return goal_id


def _target(args: argparse.Namespace, goal_id: str) -> Path | None:
    """None stands for stdout."""
    if args.output == "-":
        return None
    own = Path(os.path.relpath((_repository() or Path()) / OWN_GOALS_FOLDER / goal_id / GOAL_FILE))
    target = Path(args.output) if args.output else own
    if os.path.exists(target) and not os.path.isfile(target):
        raise Invalid("not-a-file", f"{target} is not a regular file.", "Give -o a file's name, or - for stdout.")
    if os.path.lexists(target) and not args.force:
        raise Invalid("exists", f"{target} already exists.", "Choose another --id or -o, or overwrite it with --force.")
    return target


def _write(args: argparse.Namespace, goal_id: str, text: str, details: dict[str, Any]) -> int:
    if target := _target(args, goal_id):
        if len(text.encode()) > FILE_BYTES_MAX:
            message = "As goal/v1, the contract would be larger than the limit of 1 MiB."
            raise Invalid("too-large", message, "Run the file as it is, or split it into several goals.")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            replace_file(target, text.encode(), mode=0o644)
        except OSError as error:
            raise Invalid("unwritable", f"Cannot write {target}: {error.strerror}.", "Choose another -o.") from None
    if args.json:
        path = target and encodable(os.path.abspath(target))
        print_json(msgspec.to_builtins({"id": goal_id, "path": path, "text": text, **details}))
    elif target:
        show(f"Wrote {target}")
        say(f"Read it, then: goalctl run {shlex.quote(str(target))}")
    else:
        sys.stdout.buffer.write(text.encode())  # The renderer escapes every control character.
    return 0
