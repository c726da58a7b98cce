"""Each feature through each interface, at ten times the usual size against the usual one."""

import contextlib
import json
from functools import partial

from ops.benchmarks.harness import command, compare, fill_repository, interleave
from ops.benchmarks.interfaces import mcp_server, open_top
from tests.sessions.support import add_notes, payload
from tests.support.contracts import command as command_criterion
from tests.support.contracts import write_contract
from tests.support.repos import git, write_files
from tests.waves.support import WAVE, Crew, agent, wave_text

# The usual size.
FILES, CRITERIA, ROUNDS, TESTS, NOTES, STORIES, BATCH_GOALS, WAVE_AGENTS = 1000, 8, 5, 200, 50, 15, 20, 6
TESTS_PER_FILE = 20
CALLS_ON_MANY = [
    ("status",),
    ("status", "nightly"),
    ("log", "nightly"),
    ("report",),
    ("report", "nightly", "--html", "-"),
    ("report", WAVE, "--html", "-"),
    ("batch", "list"),
    ("wave", "status"),
    ("wave", "board"),
    ("wave", "inbox", "A1"),
    ("doctor",),
]
CALLS_ON_LARGE = [
    ("validate", "../long.yaml"),
    ("import", "../prd.json", "--force"),
    ("status", "long"),
    ("status", "long", "--at", "now"),
    ("log", "long"),
    ("diff", "long"),
    ("report", "long"),
    ("report", "long", "--html", "-"),
    ("decide",),
    ("checkpoint", "open"),
    ("note", "open", "--type", "edit", "x"),
    ("signal", "send", "helper", "resume-ready", "--goal", "open"),
]


def run(bench):
    _many({bench.host(): 10, bench.host(): 1})
    _large({bench.host(): 10, bench.host(): 1})


def _many(hosts):
    """More goals and agents, in a small project."""
    for host in hosts:
        host.repo({".gitignore": ".tmp/\n"})
        host.ctl("daemon", "start")
    _once("a whole batch", _batch, hosts)
    _once("a whole wave", _wave, hosts)
    _calls(CALLS_ON_MANY, hosts)
    _compare("goalctl top, until its first frame", [partial(_first_frame, host) for host in hosts], times=3)


def _large(hosts):
    """More files, tests, criteria, rounds and notes."""
    for host, scale in hosts.items():
        _write_inputs(host, scale)
    _once("a goal with pytest, in a clone", _tests, hosts)
    _once("a goal's rounds", _rounds, hosts)
    _once("goalctl start", lambda host, _: host.ctl("start", "../open.yaml", "--session", "A"), hosts)
    for host, scale in hosts.items():
        add_notes(host, [("decision", f"note {number}") for number in range(NOTES * scale)], "open")
    _calls(CALLS_ON_LARGE, hosts)
    _calls([("verify", "open")], hosts, expect=10)
    for event in ("session-start", "prompt", "pre-tool"):
        _compare(f"hook {event}", [_hook(host, event) for host in hosts])
    _compare("hook stop, with its checks", [_hook(host, "stop") for host in hosts], times=2, warm_up=0)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(host.client()) for host in hosts]
        _compare("Client.status", [partial(client.status, "long") for client in clients])
        _compare("Client.events", [lambda client=client: list(client.events("long")) for client in clients])
        servers = [stack.enter_context(mcp_server(host)) for host in hosts]
        for tool in ("status", "checkpoint"):
            _compare(f"MCP {tool}", [partial(use, tool, goal="open") for use in servers])


def _once(work, act, hosts):
    _compare(work, [partial(act, host, scale) for host, scale in hosts.items()], times=1, warm_up=0)


def _calls(calls, hosts, expect=0):
    for call in calls:
        _compare(f"goalctl {' '.join(call)}", [command(host, "goalctl", *call, expect=expect) for host in hosts])


def _compare(work, pair, times=7, warm_up=1):
    large, usual = interleave(*pair, times=times, warm_up=warm_up)
    compare(work, large, "the usual size", usual)


def _write_inputs(host, scale):
    project = fill_repository(host, FILES * scale)
    tests = "".join(f"def test_{number}():\n    assert VALUE == 'fixed'\n" for number in range(TESTS_PER_FILE))
    names = (f"tests/test_part{number}.py" for number in range(TESTS * scale // TESTS_PER_FILE))
    write_files(project, dict.fromkeys(names, f"VALUE = open('value.txt').read().strip()\n{tests}"))
    (project / ".gitignore").write_text("__pycache__/\n")
    git(project, "add", "-A")
    git(project, "-c", "gc.auto=0", "commit", "-q", "-m", "Add tests")
    criteria = [command_criterion("C1", "grep -q fixed value.txt")]
    for number in range(2, CRITERIA * scale + 1):
        check = {"kind": "contains", "path": f"src/part0/module{number}.py", "text": "return"}
        criteria.append({"id": f"C{number}", "statement": f"Module {number} returns a value", "check": check})
    for name in ("long", "open"):
        write_contract(host.root, criteria, id=name)
    stories = [
        {
            "id": f"US-{number}",
            "title": f"Page {number}",
            "acceptanceCriteria": ["It has a title", "`make test` passes"],
        }
        for number in range(STORIES * scale)
    ]
    (host.root / "prd.json").write_text(json.dumps({"project": "Pages", "userStories": stories}, indent=1))
    host.ctl("daemon", "start")


def _batch(host, scale):
    (goals := host.root / "goals").mkdir()
    for number in range(BATCH_GOALS * scale):
        write_contract(goals, [command_criterion("C1", "test -s result.txt")], id=f"goal-{number}")
    host.ctl("batch", "run", goals, "--id", "nightly", "--agent-cmd", "echo $GOALD_GOAL >result.txt", timeout=900)


def _wave(host, scale):
    names = [f"A{number}" for number in range(11, 10 + WAVE_AGENTS * scale)] + ["A1"]
    text = wave_text(*(agent(name, f"{name}.txt", title="Work") for name in names), checks=["test -s A1.txt"])
    Crew(host, text, others="put $GOALD_AGENT.txt").run(timeout=900)


def _tests(host, scale):
    until = "python -m pytest -q --tb=line -p no:cacheprovider tests"
    host.run("echo fixed >value.txt", "--worktree", until=until, goal_id="tested", timeout=900)


def _rounds(host, scale):
    """Each round changes ten files and turns nothing green, so the owner resumes it whenever it stalls."""
    edit = 'for file in src/part1/module1[0-9]0.py; do echo "# round $GOALD_ROUND" >>$file; done'
    arguments = ("run", "../long.yaml", "--agent-cmd", edit, "--rounds", ROUNDS * scale)
    view = host.json(*arguments, expect=20, timeout=900)
    while view["reason"] == "stalled":
        view = host.json("run", "long", expect=20, timeout=900)


def _hook(host, event):
    given = payload(host, prompt="go on", tool_name="Write", tool_input={"file_path": "value.txt"}).encode()
    return command(host, "goalctl", "hook", "claude", event, stdin=given)


def _first_frame(host):
    with open_top(host, rb"(nightly)"):
        pass
