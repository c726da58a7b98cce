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
