"""What holds for every command: examples, guesses, a next step, and quiet in a closed pipe."""

import shlex
import subprocess
import sys

import pytest

from goald.cli.commands import COMMANDS
from goald.cli.parsing import load_command

NO_EXAMPLES = {"demo", "hook", "mcp"}  # They take nothing, or no person runs them.


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - NO_EXAMPLES))
def test_help_has_examples_that_parse(name):
    text = load_command(name)[0].format_help().lower().replace("\\\n", "")
    examples = [line.strip() for line in text.partition("examples:")[2].split("\n") if f"goalctl {name}" in line]
    assert examples
    for line in (line for line in examples if line.startswith("goalctl")):
        command = line.partition("  ")[0].partition(" | ")[0].partition(" && ")[0].partition(" > ")[0]
        load_command(name)[0].parse(shlex.split(command)[2:])


@pytest.mark.parametrize(
    ("arguments", "guess"),
    [(("ls",), "status"), (("batch", "shedule"), "schedule"), (("decide", "d1", "acept"), "accept")],
)
def test_a_slip_gets_a_guess(host, arguments, guess):
    assert f"Did you mean {guess}?" in host.ctl(*arguments, expect=2).stderr


@pytest.mark.parametrize("arguments", [("log",), ("report", "--html", "-"), ("--help",), ("status", "--help")])
def test_a_closed_pipe_is_quiet(night, arguments):
    process = night.spawn(*arguments, stdout=subprocess.PIPE)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


def test_a_full_disk_is_an_error_with_a_next_step(night):
    with open("/dev/full", "w") as full:
        process = night.spawn("status", stdout=full)
    assert process.stderr.read().startswith("goalctl: No space left on device.\nMend") and process.wait() == 1


def test_status_loads_nothing_for_its_rarer_options():
    code = "import sys; from goald.cli import main, parsing; parsing.load_command('status')[0].parse([])"
    code += "; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"goald.cli.moments", "goald.cli.examples", "datetime", "difflib", "goald.tui"} & set(loaded)
