"""The README's commands and its install, as a new user runs them."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.operator.pilot import read_until, terminal
from tests.support.host import needs_sandbox

ROOT = Path(__file__).parents[1]
COMMANDS = re.findall(r"^    (\S.*)$", (ROOT / "README.md").read_text(), re.M)
PROJECT = {
    ".gitignore": "__pycache__\n",
    "pytest.ini": "[pytest]\n",
    "shop.py": "def total(cents):\n    return cents - 1\n",
    "test_shop.py": "from shop import total\n\n\ndef test_total():\n    assert total(5) == 5\n",
}
# No model is involved. It stands in for Claude Code, as the agent and as the reviewer.
SCRIPTED_CLAUDE = r"""#!/bin/sh
cat >/dev/null
case "$*" in
*--dangerously-skip-permissions*) sed -i 's/cents - 1/cents/' shop.py; said=Fixed ;;
*) said='{\"criteria\": [], \"findings\": []}' ;;
esac
printf '{"type": "result", "subtype": "success", "result": "%s", "total_cost_usd": 0.25}\n' "$said"
"""


@needs_sandbox
@pytest.mark.slow
def test_the_commands_run_as_it_says(host):
    project, stand_in = host.repo(PROJECT), host.root / "user/bin/claude"
    stand_in.parent.mkdir()
    stand_in.write_text(SCRIPTED_CLAUDE)
    stand_in.chmod(0o755)
    host.env["PATH"] += f":{stand_in.parent}"
    said = {}
    for program, *arguments in (shlex.split(line, comments=True) for line in COMMANDS):
        if program != "goalctl":
            assert os.access(ROOT / program, os.X_OK)  # The demo has a test of its own, and ops/test runs this one.
        elif arguments == ["top"]:
            with terminal() as (ours, streams):
                top = host.spawn(*arguments, env={"TERM": "xterm"}, **streams)
                read_until(ours, b"fix-the-round")
                os.write(ours, b"q")
                read_until(ours, b"\x1b[?1049l")
                assert top.wait() == 0
            host.ctl("wait", "fix-the-rounding-of-totals")  # The night passes.
        else:
            said[arguments[0]] = host.ctl(*arguments).stdout
            (project / "shop.py").write_text(PROJECT["shop.py"])  # So that the batch has the same bug to fix.
    assert "first run: fail" in said["run"] and re.search(r"make-the-parser-tests-pass +done", said["status"])
    assert "goal/fix-the-rounding-of-totals" in (project / "report.html").read_text()
    assert host.status("fix-the-rounding-of-totals")["cost_usd"] == 0.5  # A round and its review.


@pytest.mark.slow
def test_a_wheel_works_outside_the_checkout_with_only_its_declared_dependencies(host, tools):
    """What `pipx install .` does: a wheel, in an environment of its own."""
    home, pip = host.root / "venv", [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", host.root, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    wanted = ["--no-compile", "--constraint", ROOT / "constraints.txt", *host.root.glob("*.whl")]
    subprocess.run([*pip, "--python", home / "bin/python", "install", *wanted], check=True)
    [packages], project = home.glob("lib/*/site-packages"), host.repo()
    host.env["PATH"] = f"{home}/bin:{tools}"

    def goalctl(*arguments):
        return host.ctl(*arguments, program=home / "bin/goalctl").stdout

    places = {"goald": "goald", "adapters/goald_adapters": "goald_adapters", "systemd": "goald/unit_files"}
    for source, installed in places.items():
        files = [path for path in (ROOT / source).rglob("*.*") if path.suffix != ".pyc"]
        assert files and not [f for f in files if not (packages / installed / f.relative_to(ROOT / source)).exists()]
    loaded_late = "goald.tui.app, goald.daemon.effects.schedules, apprise, prometheus_client, watchfiles"
    subprocess.run([home / "bin/python", "-P", "-c", f"import {loaded_late}"], check=True)
    assert "criteria" in json.loads(goalctl("validate", "--schema"))["properties"]
    goalctl("install", "claude")
    assert "name: write-goal" in (project / ".claude/skills/write-goal/SKILL.md").read_text()
    service = Path(json.loads(goalctl("install", "systemd", "--json"))["files"][0])
    assert f"ExecStart={home}/bin/python " in service.read_text()
    goalctl("run", "fix it", "--until", "grep -q fixed value.txt", "--agent-cmd", "echo fixed >value.txt")
    page = goalctl("report", "--html", "-")
    assert "WORKING" in page and "<svg" in page and "prefers-color-scheme" in page
