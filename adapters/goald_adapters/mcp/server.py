"""The MCP server. It only passes calls on: each verb's one implementation is a method of the daemon."""

import importlib
import json
import pkgutil
from typing import Any

import anyio
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from goald.errors import GoaldError, Invalid
from goald.text import did_you_mean, encodable, one_line
from goald.version import __version__
from goald_adapters.agents.cli import MCP_SERVER
from goald_adapters.mcp import tools
from goald_adapters.mcp.table import Tool

_INSTRUCTIONS = (
    "goald holds you to a goal until its own checks have proved it. Use these tools in place of goalctl, which a "
    "sandbox may keep from its daemon. Only the user approves, changes, pauses or ends a goal."
)
_TYPES: dict[str, Any] = {"string": str, "array": list, "number": int | float, "integer": int, "boolean": bool}
TOOLS: dict[str, Tool] = {
    tool.name: tool
    for module in pkgutil.iter_modules(tools.__path__)
    for tool in importlib.import_module(f"{tools.__name__}.{module.name}").TOOLS
}


def serve() -> None:
    server = Server(
        MCP_SERVER, version=__version__, instructions=_INSTRUCTIONS, on_list_tools=_list_tools, on_call_tool=_call_tool
    )

    async def run() -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(run)


async def _list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[_described(tool) for tool in TOOLS.values()])


def _described(tool: Tool) -> types.Tool:
    schema = {"type": "object", "properties": {**tool.required, **tool.optional}, "required": list(tool.required)}
    hints = types.ToolAnnotations(read_only_hint=tool.reads_only, destructive_hint=False, open_world_hint=False)
    return types.Tool(name=tool.name, description=tool.description, input_schema=schema, annotations=hints)


async def _call_tool(context: ServerRequestContext[Any], params: types.CallToolRequestParams) -> types.CallToolResult:
    try:
        tool = _named(params.name)
        answer = await anyio.to_thread.run_sync(tool.call, _checked(tool, params.arguments), abandon_on_cancel=True)
    except GoaldError as error:
        return _result(f"{error.message} {error.hint}".strip(), is_error=True)
    return _result(answer[tool.shown] if tool.shown else json.dumps(answer, ensure_ascii=False), is_error=False)


def _result(text: str, *, is_error: bool) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=encodable(text))], is_error=is_error)


def _named(name: str) -> Tool:
    if name not in TOOLS:
        raise Invalid("no-such-tool", f"There is no tool {one_line(name, 80)}.", did_you_mean(name, list(TOOLS)))
    return TOOLS[name]


def _checked(tool: Tool, arguments: dict[str, Any] | None) -> dict[str, Any]:
    given = {name: value for name, value in (arguments or {}).items() if value is not None}
    known = {**tool.required, **tool.optional}
    for name in (*tool.required, *given):
        if name not in known:
            message = f"{tool.name} has no argument {one_line(name, 80)}."
            raise Invalid("bad-params", message, f"It takes {', '.join(known)}.")
        if not isinstance(given.get(name), _TYPES.get(known[name].get("type", ""), object)):
            raise Invalid("bad-params", f"{tool.name} needs {name}, of the type {known[name]['type']}.")
    return given
