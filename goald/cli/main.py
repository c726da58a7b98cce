"""The `goalctl` command. Start-up is most of what a call costs, so each import here is paid for by every command."""

import os
import sys

from goald.cli.commands import COMMANDS, GROUPS
from goald.cli.output import print_json, say
from goald.errors import GoaldError, Invalid
from goald.text import did_you_mean
from goald.version import __version__
lazy from goald.cli.hook import answered_without_parser
lazy from goald.cli.parsing import load_command

_KNOWN_ELSEWHERE_AS = {
    **dict.fromkeys(("ls", "list", "ps", "show"), "status"),
    **dict.fromkeys(("kill", "abort", "rm"), "cancel"),
    **dict.fromkeys(("approve", "accept", "reject"), "decide"),
    **dict.fromkeys(("watch", "dashboard"), "top"),
    "stop": "pause",
    "continue": "resume",
    "init": "new",
    "check": "verify",
}
_EXAMPLES = """\
Examples:
  goalctl run "make the parser tests pass" --until "pytest -q"
  goalctl top
  goalctl report --html report.html

goalctl COMMAND --help says more. Every command takes --json.
Exit status: 0 worked, or proved done; 1 goald failed; 2 bad input; 3 refused; 10 not done yet;
20 stopped for you; 30 a new signal; 40 failed, cancelled or superseded."""


def main() -> None:
    arguments = sys.argv[1:]
    try:
        try:
            status = run(arguments)
        except SystemExit as helped:  # argparse, after --help.
            status = int(helped.code or 0)
        except GoaldError as error:
            status = _complain(error, arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 141
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        say(f"goalctl: {error.strerror or error}{place}.\nMend that and try again, or run goalctl doctor.")
        status = 1
    os._exit(status)  # Tearing the interpreter down would add a tenth to the time of a call.


def _complain(error: GoaldError, arguments: list[str]) -> int:
    """Every error ends with something to do next."""
    command = f"{arguments[0]} " if arguments and arguments[0] in COMMANDS else ""
    fallback = {2: f"See goalctl {command}--help", 3: "See goalctl status"}.get(
        error.exit_status, "Run goalctl doctor."
    )
    say(f"goalctl: {error.message}\n{error.hint or fallback}")
    if "--json" in arguments:
        print_json({"error": {"code": error.code, "message": error.message, "hint": error.hint or fallback}})
    return error.exit_status


def run(arguments: list[str]) -> int:
    if arguments[:1] == ["--json"] and len(arguments) > 1:
        arguments = [arguments[1], "--json", *arguments[2:]]
    if arguments[:1] == ["help"] and len(arguments) > 1:
        arguments = [*arguments[1:], "--help"]
    name = arguments[0] if arguments else "help"
    if name in ("help", "-h", "--help"):
        print(overview())
        return 0
    if name in ("version", "--version"):
        print(f"goalctl {__version__}")
        return 0
    if name not in COMMANDS:
        hint = f"{did_you_mean(_KNOWN_ELSEWHERE_AS.get(name, name), list(COMMANDS))}goalctl --help lists the commands."
        raise Invalid("no-such-command", f"There is no command {name!r}.", hint)
    if name == "hook" and answered_without_parser(arguments[1:]):
        return 0
    parser, command = load_command(name)
    return command(parser.parse(arguments[1:]))


def overview() -> str:
    lines = ["goalctl keeps coding agents working until the host has proved their goal.", ""]
    for title, commands in GROUPS.items():
        lines += [f"{title}:", *(f"  {name:<11}{summary}" for name, (_, summary) in commands.items()), ""]
    return "\n".join([*lines, _EXAMPLES])
