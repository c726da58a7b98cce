"""Completion, in the real shells."""

import os
import shutil
import subprocess

import pytest

from goald.cli.commands import COMMANDS
from goald.cli.completion import _offers
from tests.operator.pilot import read_until, terminal


def in_shell(host, shell, script):
    done = subprocess.run([shell, "-c", script], cwd=host.project, env=host.env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return sorted(line.partition("\t")[0] for line in done.stdout.splitlines())


def in_bash(host, line):
    words = line.removesuffix(" ") + (" ''" if line.endswith(" ") else "")
    script = f"source <(goalctl completion bash); COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))"
    return in_shell(host, "bash", script + '; _goalctl; printf "%s\\n" "${COMPREPLY[@]}"')


def in_fish(host, line):
    return in_shell(host, "fish", f"goalctl completion fish | source; complete -C '{line}'")


needs_fish = pytest.mark.skipif(not shutil.which("fish"), reason="fish is not installed")


@pytest.mark.parametrize("complete", [in_bash, pytest.param(in_fish, marks=[needs_fish, pytest.mark.slow])])
def test_commands_flags_and_ids(night, complete):
    assert complete(night, "goalctl rep") == ["report"]
    assert complete(night, "goalctl pause sp") == ["speed-up"]
    assert complete(night, "goalctl batch run --dry") == ["--dry-run"]
    assert len(complete(night, "goalctl log --type attempt ")) == 5
    assert complete(night, "goalctl decide ") == sorted(decision["id"] for decision in night.json("decide"))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("zsh"), reason="zsh is not installed")
def test_tab_in_zsh_completes_an_id(night):
    options = {"cwd": night.project, "env": night.env | {"TERM": "xterm"}}
    with terminal() as (ours, streams), subprocess.Popen(["setsid", "-c", "zsh", "-fi"], **options, **streams) as shell:
        try:
            os.write(ours, b"source <(goalctl completion zsh)\ngoalctl status upl\t\n")
            assert b"upload-release" in read_until(ours, b"The release is uploaded")
        finally:
            shell.kill()


def test_tab_starts_no_daemon(host):
    host.repo()
    assert in_bash(host, "goalctl status ") == [""]
    assert host.daemon_pid() is None


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_offers_its_flags(name):
    assert {"--json", "--help"} <= set(_offers([name], "--"))
