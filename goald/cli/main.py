"""The `goalctl` command. Start-up is most of what a call costs, so each import here is paid for by every command."""

import os
import sys

from goald.cli.commands import COMMANDS, GROUPS
from goald.cli.output import print_json, say
from goald.errors import GoaldError, Invalid
from goald.text import did_you_mean
from goald.version import __version__

_EXAMPLES = """\
Examples:
  goalctl run "make the parser tests pass" --until "pytest -q"
  goalctl status

goalctl COMMAND --help says more. Every command takes --json.
Exit status: 0 worked, or proved done; 1 goald failed; 2 bad input; 3 refused; 10 not done yet;
20 stopped for you; 30 a new signal; 40 failed, cancelled or superseded."""


def main() -> None:
    arguments = sys.argv[1:]
    try:
        try:
            status = run(arguments)
        except GoaldError as error:
            status = error.exit_status
            say(f"goalctl: {error.message}" + (f"\n{error.hint}" if error.hint else ""))
            if "--json" in arguments:
                print_json({"error": {"code": error.code, "message": error.message, "hint": error.hint}})
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 141
    os._exit(status)  # Tearing the interpreter down would add a tenth to the time of a call.


def run(arguments: list[str]) -> int:
    if arguments[:1] == ["--json"] and len(arguments) > 1:
        arguments = [arguments[1], "--json", *arguments[2:]]
    if arguments[:1] == ["help"] and len(arguments) > 1:
        arguments = [*arguments[1:], "--help"]
    name = arguments[0] if arguments else "help"
    if name in ("help", "-h", "--help"):
        print(overview())
        return 0
    if name == "--version":
        print(f"goalctl {__version__}")
        return 0
    if name not in COMMANDS:
        hint = f"{did_you_mean(name, list(COMMANDS))}goalctl --help lists the commands."
        raise Invalid("no-such-command", f"There is no command {name!r}.", hint)
    if name == "hook":
        from goald.cli.hook import answered_without_parser

        if answered_without_parser(arguments[1:]):
            return 0
    from goald.cli.parsing import load_command

    parser, command = load_command(name)
    return command(parser.parse(arguments[1:]))


def overview() -> str:
    lines = ["goalctl keeps coding agents working until the host has proved their goal.", ""]
    for title, commands in GROUPS.items():
        lines += [f"{title}:", *(f"  {name:<11}{summary}" for name, (_, summary) in commands.items()), ""]
    return "\n".join([*lines, _EXAMPLES])
