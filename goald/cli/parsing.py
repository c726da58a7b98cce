"""argparse, set up so that a mistake in a flag can never pass for part of a goal."""

import argparse
import os
import sys
lazy from collections.abc import Callable
lazy from typing import Any, NoReturn

from goald import units
from goald.cli.commands import COMMANDS
from goald.errors import Invalid
from goald.text import did_you_mean
lazy from goald.cli.examples import EXAMPLES
lazy from goald.secret_values import with_placeholders

# goalctl speaks only English, and argparse's search for translations takes a twentieth of a call.
argparse._ = str  # type: ignore[attr-defined]
# Arguments that go to the log as they are typed.
_COMMANDS = ("until", "holdout", "setup", "ship", "agent_cmd", "reviewer_cmd")
_RECORDED = (*_COMMANDS, "goal", "text", "why", "summary", "detail", "reason", "response")


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # Left to find the width itself, argparse imports shutil for every call.
        super().__init__(prog, max_help_position=30, width=os.get_terminal_size().columns - 2 if os.isatty(1) else 100)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False, formatter_class=_Formatter)
        self.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON on stdout")
        self.set_defaults(innermost_parser=self)

    def parse(self, arguments: list[str]) -> argparse.Namespace:
        # Only the intermixed form lets a flag stand between positional arguments, but it cannot have subcommands.
        is_flat = all(action.nargs != argparse.PARSER for action in self._actions)
        parse = self.parse_known_intermixed_args if is_flat and len(arguments) > 2 else self.parse_known_args
        args, unknown = parse(arguments, argparse.Namespace(json=False))
        if unknown:
            parser: Parser = args.innermost_parser
            guess = did_you_mean(unknown[0].partition("=")[0], list(parser._option_string_actions))
            parser.error(f"unrecognized arguments: {' '.join(unknown)}", guess if unknown[0].startswith("-") else "")
        _hide_secrets(args, "\0".join(arguments))
        return args

    def format_help(self, formatter: argparse.HelpFormatter | None = None) -> str:
        examples = "".join(f"  goalctl {line}\n" for line in EXAMPLES.get(self.prog.partition(" ")[2], ()))
        return super().format_help(formatter) + (f"\nexamples:\n{examples}" if examples else "")

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        """argparse's own error for a wrong choice has no place for a guess."""
        if action.choices is not None and value not in action.choices:
            known = [str(choice) for choice in action.choices]
            what = action.option_strings[-1] if action.option_strings else action.metavar or action.dest
            self.error(f"{what} cannot be {value!r}; choose from {', '.join(known)}", did_you_mean(str(value), known))

    def error(self, message: str, guess: str = "") -> NoReturn:
        raise Invalid("usage", message, f"{guess}See {self.prog} --help")


def _hide_secrets(args: argparse.Namespace, typed: str) -> None:
    if "GOALD_SOCKET" in os.environ:  # What a round says, the daemon redacts.
        return
    if not any(len(value) > 11 and value in typed for value in os.environ.values()):  # Spares most calls the import.
        return
    for name in _RECORDED:
        match getattr(args, name, None):
            case str(text):
                setattr(args, name, with_placeholders(text, os.environ))
            case list(texts):
                setattr(args, name, [with_placeholders(text, os.environ) for text in texts])


def load_command(name: str) -> tuple[Parser, Callable[[argparse.Namespace], int]]:
    module_name, summary = COMMANDS[name]
    __import__(f"goald.cli.{module_name}")
    module = sys.modules[f"goald.cli.{module_name}"]
    parser = Parser(prog=f"goalctl {name}", description=f"{summary[0].upper()}{summary[1:]}.")
    getattr(module, f"add_{name}_arguments")(parser)
    return parser, getattr(module, f"{name}_" if name == "import" else name)


def _typed(parse: Callable[[str], float]) -> Callable[[str], float]:
    def convert(text: str) -> float:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def _parse_count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) > 0):
        raise ValueError(f"{text!r} is not a whole number above zero; leave the limit out to have none")
    return int(text)


def _parse_seconds(text: str) -> float:
    return float(text) if text.isascii() and text.replace(".", "", 1).isdigit() else units.parse_duration(text)


duration = _typed(units.parse_duration)
seconds = _typed(_parse_seconds)
count = _typed(_parse_count)
tokens = _typed(units.parse_tokens)
cost = _typed(units.parse_cost)


def add_budget_arguments(parser: argparse.ArgumentParser, title: str) -> None:
    group = parser.add_argument_group(title)
    group.add_argument("--rounds", type=count, metavar="N", help="agent rounds")
    group.add_argument("--wall", type=duration, metavar="3h", help="time spent working or waiting")
    group.add_argument("--tokens", type=tokens, metavar="3M", help="input and output tokens")
    group.add_argument("--cost", type=cost, metavar="20", help="US dollars")


def budget_of(args: argparse.Namespace) -> dict[str, Any]:
    return {"rounds": args.rounds, "wall_s": args.wall, "tokens": args.tokens, "cost_usd": args.cost}
