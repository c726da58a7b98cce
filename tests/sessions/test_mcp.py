"""`goalctl mcp`, through the official SDK's client and the real daemon."""

import json

import anyio
import pytest
from mcp import Client, StdioServerParameters

from tests.sessions.support import CONTRACT, DRAFT, FILES, StandIn, status
from tests.support.host import BIN, wait_for


def test_every_verb_and_a_client_that_stays_the_owner(host):
    host.repo(FILES | {"bad.yaml": CONTRACT.replace("kind: file", "kind: flie")})
    server = StdioServerParameters(command=str(BIN / "goalctl"), args=["mcp"], env=host.env, cwd=host.project)

    async def talk():
        async with Client(server) as client:

            async def call(tool, refused=False, **arguments):
                result = await client.call_tool(tool, arguments)
                assert result.is_error == refused, result.content
                return result.content[0].text

            listed = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert (listed["note"].input_schema["required"], listed["status"].annotations.read_only_hint) == (
                ["type", "text"],
                True,
            )
            assert "flie" in json.loads(await call("validate", file="bad.yaml"))["problems"][0]["message"]
            assert json.loads(await call("draft", goal="goal.yaml"))["status"] == "draft"
            assert "draft" in await call("claim", refused=True, text="done")
            host.ctl("decide", "g", "accept")
            wait_for(lambda: status(host)["status"] == "running")

            assert "no argument cwd" in await call("note", refused=True, type="risk", text="x", cwd="/")
            assert "needs text" in await call("note", refused=True, type="risk")
            await call("note", type="user_constraint", text="Mind the gap")
            assert "Mind the gap [n" in await call("checkpoint")
            assert await call("checkpoint", context=True) == host.ctl("checkpoint", "g", "--context").stdout
            await call("progress", text="half")
            await call("block", text="no key")
            await call("ask", text="Which?")
            await call("claim", text="done")
            await call("wait", seconds=60)
            locked = json.loads(await call("contract"))["text"]
            await call("flag", kind="unsafe", text="It deletes data")
            await call("propose-amendment", text=locked.replace("copy.txt", "value.txt"), why="easier")
            return json.loads(await call("status"))

    seen = anyio.run(talk)

    assert [decision["kind"] for decision in seen["decisions"]] == ["question", "impossible", "amendment"]
    said = [event for event in host.events() if event["type"].startswith(("agent.", "note."))]
    assert [event["actor"] for event in said] == ["agent:session"] * 5
    assert host.json("cancel", "g")["status"] == "cancelled"


@pytest.mark.slow
def test_the_server_registers_the_cli_that_starts_it(host):
    host.repo()
    cli = StandIn(host)
    assert cli.feed("goalctl mcp", "").returncode == 0
    assert json.loads(cli.shell(DRAFT).stdout)["status"] == "draft"
    assert cli.shell("goalctl decide g accept").returncode == 3


@pytest.mark.slow
def test_a_cancelled_wait_acknowledges_nothing(host):
    host.repo()
    agent = 'tail -f "$SHARED/in" | goalctl mcp >"$SHARED/out"'
    (host.shared / "in").touch()
    (host.shared / "out").touch()
    host.run(agent, "--resident", "--detach", goal_id="r")

    def send(*messages):
        with (host.shared / "in").open("a") as file:
            file.writelines(json.dumps({"jsonrpc": "2.0", **each}) + "\n" for each in messages)

    def answers(count):
        wait_for(lambda: (host.shared / "out").read_text().count("\n") >= count)
        return [json.loads(line) for line in (host.shared / "out").read_text().splitlines()]

    def call(number, tool):
        return {"id": number, "method": "tools/call", "params": {"name": tool}}

    greeting = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    send({"id": 3, "method": "initialize", "params": greeting})
    answers(1)
    send({"method": "notifications/initialized"})
    send(call(4, "signal_wait"), call(5, "status"))
    answers(2)
    send({"method": "notifications/cancelled", "params": {"requestId": 4}}, call(6, "status"))
    answers(3)
    host.ctl("steer", "r", "begin")
    assert host.events("r", "signal.acked") == []
    send(call(7, "signal_wait"))
    assert [each["id"] for each in answers(4)] == [3, 5, 6, 7]
    assert json.loads(answers(4)[-1]["result"]["content"][0]["text"])["exit"] == 30
