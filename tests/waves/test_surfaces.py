"""The example, the MCP tools, and a real agent CLI in a wave. Only the agents' minds are scripted."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.model_server import Say, ScriptedModel, Shell
from tests.support.real_agents import agent_env
from tests.waves.support import WHOLE_SCRIPTS, WHOLE_WAVE, Crew, agent, member, wave_text

EXAMPLE = Path(__file__).parents[2] / "examples/wave/run"
MCP_AGENT = """
import asyncio, json, os
from mcp import Client, StdioServerParameters

async def main():
    async with Client(StdioServerParameters(command="goalctl", args=["mcp"], env=dict(os.environ))) as client:
        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            return result.content[0].text

        task = json.loads(await call("wave_post", kind="request", summary="a note to self", targets=["A1"]))
        signal = json.loads(await call("signal_wait"))
        assert (signal["exit"], signal["pendingTaskIds"]) == (30, [task["id"]])
        for name in ("inbox", "board", "summary", "status", "tasks"):
            assert "a note to self" in await call(f"wave_{name}")
        assert "a.txt" in await call("wave_ledger")
        await call("wave_task", id=task["id"], action="resolve")
        assert json.loads(await call("signal_show"))["pendingTaskIds"] == []
        assert await call("wave_dep", action="show") == "[]"

asyncio.run(main())
"""


@pytest.mark.slow
def test_the_example_closes(host):
    env = host.env | {"TMPDIR": str(host.shared)}
    done = subprocess.run([EXAMPLE], env=env, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    assert "A2 is refused: it changed README.md, outside its ownership" in done.stderr


@pytest.mark.slow
def test_an_agent_coordinates_through_mcp(host):
    text = wave_text(agent("A1", "a.txt"), checks=["test -s a.txt"])
    crew = Crew(host, text, A1='python "$SHARED/client.py" && put a.txt')
    (host.shared / "client.py").write_text(MCP_AGENT)
    assert crew.run()["rounds"] == 1
    assert crew.wave("board")["records"][0]["author"] == "A1"


@pytest.mark.real_agent
def test_a_whole_wave_closes_with_real_agent_clis(host):
    """Codex runs A2, as the wave file says, and Claude Code the rest. Markers in tool output are no claims."""
    Crew(host, WHOLE_WAVE.replace("Do your part, A2.\n```\n", "Do your part, A2.\n```\n### Executor\n- id: codex\n"))
    helpers = 'put() { mkdir -p "$(dirname "$1")"; echo done >"$1"; }; '
    steps = []
    for name, script in WHOLE_SCRIPTS.items():
        said = subprocess.run(["sh", "-c", "put() { :; }; cat() { :; }; test() { :; }; " + script], capture_output=True)
        steps += [Shell(helpers + script), Say("I ran it.")] if name == "A8" else []
        steps += [Shell(helpers + script), Say(f"Done.\n{said.stdout.decode()}")]
    with ScriptedModel() as model:
        model.worker(*steps)
        for cli in ("claude", "codex"):
            host.env |= agent_env(cli, host.root / "user", model)
        arguments = ("wave", "run", host.root / "wave-1.md", "--agent", "claude", "--parallel", 1, "--json")
        view = json.loads(host.ctl(*arguments, timeout=400).stdout)
    executors = [member(view, name)["attempts"][0]["executor"] for name in ("A1", "A2")]
    assert (view["status"], executors, member(view, "A8")["rounds"]) == ("done", ["claude", "codex"], 2)
    assert view["tokens"] > 0
