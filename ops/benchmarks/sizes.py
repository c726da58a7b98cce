"""Each feature through each interface, at ten times the usual size against the usual one."""

import contextlib
import json

from ops.benchmarks.harness import command, compare, fill_repository, interleave
from ops.benchmarks.interfaces import mcp_server, open_top
from tests.sessions.support import add_notes, payload
from tests.support.contracts import command as command_criterion
from tests.support.contracts import write_contract
from tests.support.repos import git, make_repo
from tests.waves.support import WAVE, Crew, agent, wave_text

# The usual size.
FILES, CRITERIA, ROUNDS, TESTS, NOTES, STORIES, BATCH_GOALS, WAVE_AGENTS = 1000, 8, 5, 200, 50, 15, 20, 6
CALLS = [
    ("validate", "../long.yaml"),
    ("import", "../prd.json"),
    ("status", "--all"),
    ("status", "long"),
    ("status", "long", "--at", "now"),
    ("status", "nightly"),
    ("log", "long"),
    ("log", "nightly"),
    ("diff", "long"),
    ("report", "--all"),
    ("report", "long"),
    ("report", "long", "--html", "-"),
    ("report", "nightly", "--html", "-"),
    ("report", WAVE, "--html", "-"),
    ("decide", "--all"),
    ("checkpoint", "open"),
    ("note", "open", "--type", "edit", "x"),
    ("signal", "send", "helper", "resume-ready", "--goal", "open"),
    ("batch", "list", "--all"),
    ("wave", "status"),
    ("wave", "board"),
    ("wave", "inbox", "A1"),
    ("doctor",),
]


def run(bench):
    large, usual = hosts = bench.host(), bench.host()
    for host, scale in ((large, 10), (usual, 1)):
        _write_inputs(host, scale)
    for work, act in WHOLE_RUNS.items():
        _compare(work, [lambda act=act: act(large, 10), lambda act=act: act(usual, 1)], times=1, warm_up=0)
    for host, scale in ((large, 10), (usual, 1)):
        add_notes(host, [("decision", f"note {number}") for number in range(NOTES * scale)], "open")
    for call in CALLS:
        _compare(f"goalctl {' '.join(call)}", [command(host, "goalctl", *call, expect=0) for host in hosts])
    _compare("goalctl verify", [command(host, "goalctl", "verify", "open", expect=10) for host in hosts])
    for event in ("session-start", "prompt", "pre-tool"):
        _compare(f"hook {event}", [_hook(host, event) for host in hosts])
    _compare("hook stop, with its checks", [_hook(host, "stop") for host in hosts], times=2, warm_up=0)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(host.client()) for host in hosts]
        _compare("Client.status", [lambda client=client: client.status("long") for client in clients])
        _compare("Client.events", [lambda client=client: list(client.events("long")) for client in clients])
        servers = [stack.enter_context(mcp_server(host)) for host in hosts]
        for tool in ("status", "checkpoint"):
            _compare(f"MCP {tool}", [lambda use=use, tool=tool: use(tool, goal="open") for use in servers])
    _compare("goalctl top, until its first frame", [lambda host=host: _first_frame(host) for host in hosts], times=3)


def _compare(work, pair, times=7, warm_up=1):
    large, usual = interleave(*pair, times=times, warm_up=warm_up)
    compare(work, large, "the usual size", usual)


def _write_inputs(host, scale):
    project = fill_repository(host, FILES * scale)
    tests = "".join(f"def test_{number}():\n    assert VALUE == 'fixed'\n" for number in range(TESTS * scale))
    (project / "test_value.py").write_text(f"VALUE = open('value.txt').read().strip()\n{tests}")
    (project / ".gitignore").write_text(".tmp/\n__pycache__/\n")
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
    (host.root / "goals").mkdir()
    for number in range(BATCH_GOALS * scale):
        write_contract(host.root / "goals", [command_criterion("C1", "test -s result.txt")], id=f"goal-{number}")
    host.ctl("daemon", "start")


def _batch(host, scale):
    """In a small project, so that only the number of goals grows."""
    project = make_repo(host.root / "small", {"README": ""})
    agent_command = ("--agent-cmd", "echo $GOALD_GOAL >result.txt")
    host.ctl("batch", "run", host.root / "goals", "--id", "nightly", *agent_command, cwd=project, timeout=900)


def _wave(host, scale):
    names = [f"A{number}" for number in range(11, 10 + WAVE_AGENTS * scale)] + ["A1"]
    text = wave_text(*(agent(name, f"{name}.txt", title="Work") for name in names), checks=["test -s A1.txt"])
    Crew(host, text, others="put $GOALD_AGENT.txt").run(timeout=900)


def _tests(host, scale):
    until = "python -m pytest -q -p no:cacheprovider test_value.py"
    host.run("echo fixed >value.txt", "--worktree", until=until, goal_id="tested", timeout=900)


def _rounds(host, scale):
    """Each round changes ten files and turns nothing green, so the owner resumes it whenever it stalls."""
    edit = 'for file in src/part1/module1[0-9]0.py; do echo "# round $GOALD_ROUND" >>$file; done'
    arguments = ("run", "../long.yaml", "--agent-cmd", edit, "--rounds", ROUNDS * scale)
    view = host.json(*arguments, expect=20, timeout=900)
    while view["reason"] == "stalled":
        view = host.json("run", "long", expect=20, timeout=900)


WHOLE_RUNS = {
    "a whole batch": _batch,
    "a whole wave": _wave,
    "a goal with pytest, in a clone": _tests,
    "a goal's rounds": _rounds,
    "goalctl start": lambda host, _: host.ctl("start", "../open.yaml", "--session", "A"),
}


def _hook(host, event):
    given = payload(host, prompt="go on", tool_name="Write", tool_input={"file_path": "value.txt"}).encode()
    return command(host, "goalctl", "hook", "claude", event, stdin=given)


def _first_frame(host):
    with open_top(host, rb"(nightly)"):
        pass
