"""Hooks, the checkpoint and an MCP call."""

from ops.benchmarks.harness import command, compare, interleave, report
from ops.benchmarks.interfaces import mcp_server
from tests.sessions.support import add_notes, payload, start_contract

EVENTS = ("stop", "session-start", "prompt", "pre-tool")
NOTES = 10_000


def run(bench):
    host = bench.host()
    start_contract(host)
    _hooks(host, "a session with no goal, daemon running", "other", EVENTS)
    _hooks(host, "the goal's session", "A", EVENTS[1:])
    _large_inputs(host)
    few = _memory(host)
    add_notes(host, [("decision" if number % 500 else "user_constraint", f"note {number}") for number in range(NOTES)])
    for (work, before), after in zip(few.items(), _memory(host).values(), strict=True):
        compare(f"{work} after {NOTES:,} notes", after, "the same with few", before)
    _mcp(host)
    host.kill_daemon()
    _hooks(host, "a session with no goal, no daemon", "other", EVENTS)
    _hooks(host, "the goal's session, no daemon", "A", ["stop"])


def _hooks(host, case, session, events):
    given = payload(host, session, prompt="go on", tool_name="Write", tool_input={"file_path": "value.txt"}).encode()
    hooks = [command(host, "goalctl", "hook", "claude", event, stdin=given) for event in events]
    bare, *timed = interleave(command(host, "python", "-c", "pass"), *hooks)
    for event, samples in zip(events, timed, strict=True):
        compare(f"hook {event}, {case}", samples, "python -c pass", bare, at_most=3)


def _large_inputs(host):
    (transcript := host.root / "transcript.jsonl").write_text("{}\n" * ((50 << 20) // 3))
    start = command(
        host, "goalctl", "hook", "claude", "session-start", stdin=payload(host, transcript_path=transcript).encode()
    )
    bare, samples = interleave(command(host, "python", "-c", "pass"), start)
    compare("hook session-start, with a 50 MB transcript", samples, "python -c pass", bare, at_most=3)
    patch = "*** Add File: a.py\n" + "+a = 'line of code'\n" * ((5 << 20) // 20)
    given = payload(host, tool_name="apply_patch", tool_input={"command": patch}).encode()
    parse = command(host, "python", "-c", "import json, sys; json.load(sys.stdin.buffer)", stdin=given)
    parsed, samples = interleave(parse, command(host, "goalctl", "hook", "claude", "pre-tool", stdin=given))
    compare("hook pre-tool, with a 5 MB patch", samples, "parsing its JSON in Python", parsed, at_most=2)


def _memory(host):
    calls = {
        "checkpoint": ("checkpoint", "g"),
        "checkpoint --context": ("checkpoint", "g", "--context"),
        "status": ("status", "g"),
        "note": ("note", "g", "--type", "edit", "x"),
    }
    timed = interleave(*(command(host, "goalctl", *call) for call in calls.values()))
    return {f"goalctl {name}": samples for name, samples in zip(calls, timed, strict=True)}


def _mcp(host):
    def start():
        with mcp_server(host):
            pass

    report("the MCP server's start", *interleave(start, times=5, warm_up=1))
    with mcp_server(host) as use:
        report("an MCP call of checkpoint", *interleave(lambda: use("checkpoint")))
