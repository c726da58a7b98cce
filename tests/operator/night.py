"""A night's batch with one goal of each fate. The agent is scripted; the daemon, git and the checks are real."""

import json

HOSTILE = (
    "\x1b[31mred\x1b]0;title\x07 [bold red]markup[/] [/some/path] <script>document.title='owned'</script> "
    "<img src=x onerror=alert(1)> **bold** [link](http://example.invalid) `tick` | pipe \u202e\n# Heading\n```\n- item"
)

FILES = {
    ".gitignore": "__pycache__/\n",
    "durations.py": 'def seconds(text):\n    return int(text[:-1]) * {"s": 1, "m": 6}[text[-1]]\n',
    "test_durations.py": """\
import unittest

from durations import seconds


class Durations(unittest.TestCase):
    def test_seconds(self):
        self.assertEqual(seconds("45s"), 45)

    def test_minutes(self):
        self.assertEqual(seconds("2m"), 120)
""",
    "scripted-agent": """\
#!/bin/sh
say() { echo "$2"; printf '{"status": "%s", "summary": "(scripted) %s", "blocker": "%s"}' "$@" >"$GOALD_HANDOFF"; }
echo "Reading the contract of $GOALD_GOAL"
sleep "${THINK_S:-0}"
case "$GOALD_GOAL.$GOALD_ROUND" in
parse-minutes.1) say complete "All tests pass!" ;;
parse-minutes.2) sed -i 's/"m": 6}/"m": 60}/' durations.py; say complete "A minute is 60 seconds now." ;;
parse-minutes.*) echo "Minutes are parsed." >CHANGELOG.md; say complete "Added the changelog entry." ;;
write-docs.*) echo "Use seconds('2m')." >USAGE.md; say complete "Wrote the page." ;;
upload-release.*) say blocked "Cannot upload." "There is no release token." ;;
*) echo "# try $GOALD_ROUND" >>durations.py; say complete "It is faster, I believe." ;;
esac
""",
}


def criterion(name, statement, **check):
    return {"id": name, "statement": statement, "check": check}


def contract(name, title, *criteria, **more):
    head = {"schema": "goal/v1", "id": name, "title": title, "intent": {"verbatim": title}, "outcome": title}
    return json.dumps({**head, "non_goals": ["Anything else"], "criteria": criteria, **more})


GOALS = {
    "goals/parse-minutes.yaml": contract(
        "parse-minutes",
        "Durations in minutes are parsed",
        criterion("C1", "The duration tests pass", kind="command", run="python3 -m unittest"),
        criterion("C2", "The changelog names it", kind="contains", path="CHANGELOG.md", text="Minutes"),
    ),
    "goals/speed-up.yaml": contract(
        "speed-up",
        "The parser is cached",
        criterion("C1", "It uses a cache", kind="command", run="grep -q lru_cache durations.py"),
        budget={"turns": 2},
    ),
    "goals/upload-release.yaml": contract(
        "upload-release",
        "The release is uploaded",
        criterion("C1", "A receipt exists", kind="file", path="receipt.txt"),
    ),
    "goals/write-docs.yaml": contract(
        "write-docs",
        "Usage is documented",
        criterion("C1", "The page exists", kind="file", path="USAGE.md"),
        criterion("C2", "It reads well", kind="human", ask="Is the usage page clear?"),
    ),
}


def run_night(host, *arguments, **options):
    host.repo(FILES | GOALS)
    flags = ("--id", "nightly", "--agent-cmd", "./scripted-agent")
    return host.json("batch", "run", "goals", *flags, *arguments, **options)


def run_hostile(host):
    """Stops at its budget, with HOSTILE in its title, a check's output, the agent's words, a note and the diff."""
    host.repo({"hostile.txt": HOSTILE})
    agent = "cat hostile.txt; cp hostile.txt '<b>copy`|.md'"
    flags = ("--id", "g", "--until", "cat hostile.txt; false", "--agent-cmd", agent, "--rounds", "1")
    host.ctl("run", HOSTILE.replace("\n", " "), *flags, expect=20)
    host.ctl("note", "g", "--type", "risk", HOSTILE)
    host.ctl("steer", "g", HOSTILE)
