"""The MCP server. It only passes calls on: each verb's one implementation is a method of the daemon."""

import json
from typing import Any

import anyio
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from goald.client import Client
from goald.errors import GoaldError, Invalid
from goald.text import did_you_mean, encodable, one_line
from goald.version import __version__
from goald_adapters import MCP_SERVER
from goald_adapters.mcp.table import CLIENT
from goald_adapters.mcp.tools import goals, waves

TOOLS = {tool.name: tool for tool in (*goals.TOOLS, *waves.TOOLS)}
_INSTRUCTIONS = (
    "goald holds you to a goal until its own checks have proved it. Use these tools in place of goalctl, which a "
    "sandbox may keep from its daemon. Only the user approves, changes, pauses or ends a goal."
)


def serve() -> None:
    server = Server(
        MCP_SERVER, version=__version__, instructions=_INSTRUCTIONS, on_list_tools=_list_tools, on_call_tool=_call_tool
    )

    async def run() -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(run)


async def _list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[types.Tool.model_validate(tool.described()) for tool in TOOLS.values()])


async def _call_tool(context: ServerRequestContext[Any], params: types.CallToolRequestParams) -> types.CallToolResult:
    client, is_error = Client(), False
    try:
        text = await anyio.to_thread.run_sync(_answer, client, params, abandon_on_cancel=True)
    except GoaldError as error:
        text, is_error = f"{error.message} {error.hint}".strip(), True
    finally:
        client.hang_up()  # Or a cancelled wait would acknowledge a signal that no agent has seen.
    return types.CallToolResult(content=[types.TextContent(type="text", text=encodable(text))], is_error=is_error)


def _answer(client: Client, params: types.CallToolRequestParams) -> str:
    if (tool := TOOLS.get(params.name)) is None:
        message = f"There is no tool {one_line(params.name, 80)}."
        raise Invalid("no-such-tool", message, did_you_mean(params.name, list(TOOLS)))
    CLIENT.set(client)
    with client:
        answer = tool.call(params.arguments or {})
    return str(answer[tool.shown]) if tool.shown else json.dumps(answer, ensure_ascii=False)
