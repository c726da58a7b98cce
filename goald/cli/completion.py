"""`completion`. The scripts only ask goalctl, so they never fall behind its commands, flags and ids."""

import argparse
import os
from collections.abc import Mapping

from goald.cli.commands import COMMANDS
from goald.cli.output import print_json
from goald.cli.parsing import load_command
from goald.client import Client
from goald.errors import GoaldError, Invalid
from goald.text import one_line
lazy from goald.cli.event_text import DESCRIBERS

ANSWER_WAIT_S = 1.0
_FILES_TOO = ":files"

_SCRIPTS = {
    "bash": r"""_goalctl() {
    local IFS=$'\n' line
    COMPREPLY=()
    while read -r line; do
        if [[ $line == :files ]]; then
            compopt -o default 2>/dev/null
        else
            COMPREPLY+=("${line%%$'\t'*}")
        fi
    done < <(goalctl completion bash --typed="${COMP_WORDS[*]:1:COMP_CWORD}" 2>/dev/null)
}
complete -F _goalctl goalctl
""",
    "zsh": r"""#compdef goalctl
_goalctl() {
    local line
    local -a offers
    for line in ${(f)"$(goalctl completion zsh --typed="${(pj:\n:)words[2,CURRENT]}" 2>/dev/null)"}; do
        if [[ $line == :files ]]; then
            _files
        else
            offers+=("${${line//:/\\:}/$'\t'/:}")
        fi
    done
    _describe goalctl offers
}
if [[ $funcstack[1] == _goalctl ]]; then
    _goalctl "$@"
else
    (( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
    compdef _goalctl goalctl
fi
""",
    "fish": r"""function __goalctl_offers
    set -l current (commandline -ct)
    set -l typed (string join \n -- (commandline -opc)[2..] "$current" | string collect --no-trim-newlines)
    for line in (goalctl completion fish --typed="$typed" 2>/dev/null)
        if test "$line" = :files
            __fish_complete_path "$current"
        else
            printf '%s\n' $line
        end
    end
end
complete -c goalctl -f -a '(__goalctl_offers)'
""",
}
_EXAMPLES = """\
examples:
  echo 'source <(goalctl completion bash)' >> ~/.bashrc
  echo 'source <(goalctl completion zsh)' >> ~/.zshrc
  echo 'goalctl completion fish | source' >> ~/.config/fish/config.fish"""


def add_completion_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("shell", nargs="?", choices=list(_SCRIPTS), help="by default, the one that $SHELL names")
    parser.add_argument("--typed", help=argparse.SUPPRESS)  # The words after goalctl, one on each line.


def completion(args: argparse.Namespace) -> int:
    shell = args.shell or os.path.basename(os.environ.get("SHELL", ""))
    if shell not in _SCRIPTS:
        raise Invalid("which-shell", "Cannot tell which shell you use.", "Name it: goalctl completion bash|zsh|fish")
    if args.typed is not None:
        *before, current = (args.typed.removesuffix("\n") if shell == "fish" else args.typed).split("\n")
        for word, about in _offers(before, current).items():
            if word == _FILES_TOO or word.startswith(current):
                print(f"{word}\t{one_line(about, 80)}" if about else word)
    elif args.json:
        print_json({"shell": shell, "script": _SCRIPTS[shell]})
    else:
        print(_SCRIPTS[shell], end="")
    return 0


def _offers(before: list[str], current: str) -> Mapping[str, str]:
    """Words that could come next, each with what it means."""
    if before in ([], ["help"]):
        return {name: summary for name, (_, summary) in COMMANDS.items()}
    if before[0] not in COMMANDS:
        return {}
    parser: argparse.ArgumentParser = load_command(before[0])[0]
    taking: argparse.Action | None = None  # The flag that waits for its value.
    given = 0
    for word in before[1:]:
        positional = _positional(parser, given)
        if taking:
            taking = taking if word == "=" else None  # bash splits --flag=value into three words.
        elif word.startswith("-"):
            flag = parser._option_string_actions.get(word)
            taking = flag if flag and flag.nargs != 0 else None
        elif isinstance(positional, argparse._SubParsersAction) and word in positional.choices:
            parser, given = positional.choices[word], 0
        else:
            given += 1
    if taking is None and current.startswith("-"):
        flags = (action for action in parser._actions if action.option_strings and action.help != argparse.SUPPRESS)
        return {flag.option_strings[-1]: flag.help or "" for flag in flags}
    action = taking or _positional(parser, given)
    return _values(before[0], action) if action else {}


def _positional(parser: argparse.ArgumentParser, given: int) -> argparse.Action | None:
    positionals = [action for action in parser._actions if not action.option_strings]
    takes_many = bool(positionals) and positionals[-1].nargs in ("+", "*")
    return positionals[given] if given < len(positionals) else positionals[-1] if takes_many else None


def _values(command: str, action: argparse.Action) -> Mapping[str, str]:
    if isinstance(action, argparse._SubParsersAction):
        return dict.fromkeys(action.choices, "") | {each.dest: each.help or "" for each in action._choices_actions}
    if action.choices:
        return dict.fromkeys(map(str, action.choices), "")
    if (command, action.dest) == ("log", "type"):
        return dict.fromkeys(DESCRIBERS, "")
    if action.metavar in ("ID", "WAVE", "DECISION") and "--id" not in action.option_strings:
        return _from_the_daemon(command, action.metavar)
    return {_FILES_TOO: ""} if action.metavar in ("FILE", "GOAL", "PATH", "GLOB", "CMD") else {}


def _from_the_daemon(command: str, metavar: object) -> Mapping[str, str]:
    """Pressing Tab starts no daemon, and waits for none."""
    try:
        with Client(autostart=False, timeout_s=ANSWER_WAIT_S) as client:
            if metavar == "DECISION":
                return {each["id"]: f"{each['goal']}: {each['kind']}" for each in client.call("decisions")}
            names = client.call("names")
    except GoaldError:
        return {}
    kinds = {"batch": ("schedule",), "wave": ("wave",)}.get(command, ("goal", "batch", "wave"))
    return {
        name: f"{each['kind']}, {each['status']}".rstrip(", ") for name, each in names.items() if each["kind"] in kinds
    }
