"""Tells whether words from a sentence are a command, and whether it is fit to be run again and again as a check."""

import functools
import re
import shlex
from pathlib import PurePosixPath


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their exit status is a verdict.
_JUDGES = _words(
    "pytest py.test python python3 node deno bun bunx npm npx pnpm yarn tsc eslint prettier biome jest vitest mocha "
    "playwright ruff mypy pyright flake8 pylint black tox nox uv uvx poetry pipenv hatch pdm go gofmt golangci-lint "
    "cargo make just task mvn gradle dotnet swift xcodebuild flutter dart mix bundle rake rspec rubocop ruby php "
    "composer phpunit ctest cmake bazel zig sh bash shellcheck bats pre-commit turbo nx forge test [ cmp diff "
    "true false"
)
# They show something, and mostly succeed whatever they show.
_OBSERVERS = _words("grep egrep rg git gh curl cat ls find wc head tail jq echo printf stat awk sed")
_TAKE_ANY_WORD = _words("grep egrep rg test [ cat ls wc head tail jq echo printf pytest diff cmp")
_ACTIONS = _words(
    "rm mv dd sudo ssh scp kill pkill shutdown reboot mkfs chmod chown truncate push reset publish deploy release "
    "upload apply destroy delete drop create migrate seed install uninstall init dev start serve server runserver "
    "preview watch up down --watch --fix --write -delete"
)
_TOOL_ACTIONS = _words("add remove update upgrade commit merge rebase checkout switch restore stash pull close")
_MANAGERS = _words("git gh npm pnpm yarn bun uv poetry cargo bundle composer")
_SUBCOMMANDS = _words(
    "test tests check build lint typecheck vet clippy fmt format run exec verify analyze discover src"
)
_COMMAND_CHARS_MAX = 10_000  # shlex takes quadratic time over a long word.
_PLACEHOLDER = re.compile(r"<[A-Za-z][\w -]*>|(?<!\S)\.\.\.(?!\S)|…|/path/to\b|\bTODO\b$")


@functools.lru_cache(maxsize=16)  # Each command is asked several questions in a row.
def _simple_commands(command: str) -> list[list[str]]:
    """Each program with its arguments; nothing if the quotes do not balance."""
    if len(command) > _COMMAND_CHARS_MAX:
        return []
    lexer = shlex.shlex(command.replace("\n", " ; "), posix=True, punctuation_chars=";&|()")
    lexer.whitespace_split, lexer.commenters = True, ""
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word and not word.strip(";&|()"):
                commands.append([])
            elif commands[-1] or not re.fullmatch(r"\w+=.*|!|env|time|timeout|\d+[smh]?", word):
                commands[-1].append(word)
    except ValueError:
        return []
    return [words for words in commands if words and words[0] != "cd"]


def programs(command: str) -> list[str]:
    return [PurePosixPath(words[0]).name for words in _simple_commands(command)]


def is_known(command: str) -> bool:
    """It starts with a well-known tool or with a script of the project's."""
    if not (commands := _simple_commands(command)):
        return False
    first = commands[0][0]
    is_script = re.fullmatch(
        r"\./[\w./-]*\w|[\w./-]+/[\w.-]+\.sh|(\.?venv/bin|bin|scripts?)/[\w-]+|python3\.\d+", first
    )
    return bool(is_script) or first in _JUDGES | _OBSERVERS


def is_plausible(command: str) -> bool:
    """It could be a command, of a tool that is not known here."""
    commands = _simple_commands(command)
    if not commands or not re.fullmatch(r"[a-z_./$~][\w./$~+-]*", commands[0][0]) or re.match(r"[\w.]+\(", command):
        return False
    return len(commands[0]) > 1 or is_known(command) or commands[0][0].endswith(".sh")


def only_observes(command: str) -> bool:
    gives_verdict = re.search(r"^!|\s(--exit-code|--quiet|--check|--fail|-[a-zA-Z]*[qf][a-zA-Z]*)\b", command)
    return programs(command)[-1] in _OBSERVERS and not gives_verdict


def is_search(command: str) -> bool:
    """Its exit status says whether it found a match."""
    return programs(command)[-1] in ("grep", "egrep", "rg") or command.startswith("git grep")


def is_runner(command: str) -> bool:
    """It is a test, lint or build tool, as against a program or script that could do anything."""
    program = programs(command)[-1]
    if re.fullmatch(r"python[\d.]*|node|deno|ruby|php|sh|bash", program):
        return bool(re.search(r" (-m (pytest|unittest|mypy|ruff)|--test|test)\b(?![\w./])", command))
    return program in _JUDGES


def reads_as_command(words: str) -> bool:
    """For words without backticks: `make test` does, and `make sure that it builds` does not."""
    if not is_known(words):
        return False
    for program, *arguments in _simple_commands(words):
        if program in ("make", "just") and len(arguments) == 1 and arguments[0] not in ("it", "sure", "this"):
            continue
        is_free = program in ("grep", "rg") and any(argument.startswith("-") for argument in arguments)
        if not arguments and program in _OBSERVERS | {"test", "task", "go", "node", "python", "bundle", "diff"}:
            return False
        for before, argument in zip([program, *arguments], arguments, strict=False):
            is_named = before == "run" or before.startswith("-") or argument in _SUBCOMMANDS | _JUDGES
            is_path = re.search(r"^-|[/.:=_]", argument) and (program != "test" or arguments[0].startswith("-"))
            if not (is_free or is_named or is_path or " " in argument):
                return False
    return True


def is_safe_to_repeat(command: str) -> bool:
    """It has no blank to fill in, ends by itself, and is not there to change something."""
    if _PLACEHOLDER.search(command) or not (commands := _simple_commands(command)):
        return False
    for position, (program, *arguments) in enumerate(commands):
        name = PurePosixPath(program).name
        if position and name in ("sh", "bash") and not arguments:
            return False
        if name == "curl" and re.search(r"\s(-X\s*(?!GET|HEAD)\w|-[dFT]\b|--(data|json|form|request))", command):
            return False
        if name in ("sh", "bash") and arguments[:1] == ["-c"] and not all(map(is_safe_to_repeat, arguments[1:2])):
            return False
        if (name in _MANAGERS and _TOOL_ACTIONS.intersection(arguments[:3])) or (
            name == "git" and "clean" in arguments
        ):
            return False
        if name in _TAKE_ANY_WORD or "pytest" in arguments or "test" in arguments[:2]:
            arguments = [argument for argument in arguments if argument == "--watch"]
        for word in (name, *arguments):
            if _ACTIONS.intersection(re.sub(r"^.*/(?=.*\.sh$)|\.sh$", "", word).split(":")):
                return False
    return True


def stopping_at_a_failure(script: str) -> str:
    """Lines of tests and linters must all pass, although the shell would report only the last."""
    earlier = script.replace("\\\n", " ").strip().split("\n")[:-1]
    drops_a_verdict = any(
        programs(line) and is_runner(line) and not re.search(r"^\s*(if|while|until|#)|[|&]\s*$", line)
        for line in earlier
    )
    return f"set -e\n{script}" if drops_a_verdict and not re.search(r"\$\?|\bset [-+]\w*e|<<", script) else script
