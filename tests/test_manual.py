"""The manual's commands run, its links lead somewhere, and its references match the code."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from goald.cli.commands import COMMANDS
from goald.cli.parsing import load_command
from ops.reference_pages import pages

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def test_the_tutorial_runs_as_it_says(host):
    script = "\n".join(re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.M | re.S))
    done = subprocess.run(["sh", "-ec", script], cwd=host.root, env=host.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    told = ["needs-decision (stalled)", "exit 20", "needs-decision (test-edits)", "exit 20", "tax  done", "+    return"]
    assert re.search(".*".join(map(re.escape, told)), done.stdout, re.S), done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_example_commands_parse(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for line in re.findall(r"^(?:    |\$ )?goalctl ([a-z].*)$", text.replace("\\\n", ""), re.M):
        name, *arguments = shlex.split(re.split(r" [|>&]", line)[0], comments=True)
        if name in COMMANDS and not re.search(r"\[|\.\.\.|\b[A-Z]{2,}\b", line):
            load_command(name)[0].parse(arguments)


def test_the_references_are_up_to_date():
    assert {path: path.read_text() for path in pages()} == pages(), "run ops/references"
