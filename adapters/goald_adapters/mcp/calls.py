"""Runs an MCP tool. It only passes the call on: each verb's one implementation is a method of the daemon."""

import json
import threading
import traceback
from collections.abc import Callable
from typing import Any

from goald.client import Client
from goald.errors import GoaldError, Invalid
from goald.text import did_you_mean, encodable, one_line
from goald_adapters.mcp.table import CLIENT
from goald_adapters.mcp.tools import goals, waves

TOOLS = {tool.name: tool for tool in (*goals.TOOLS, *waves.TOOLS)}


class ToolCall(threading.Thread):
    """In a thread, since a call may wait for a long time. `finish` gets the answer, and whether it is an error."""

    def __init__(self, tool: str, arguments: dict[str, Any], finish: Callable[[str, bool], None]) -> None:
        super().__init__(daemon=True)
        self._tool, self._arguments, self._finish = tool, arguments, finish
        self._client = Client()

    def cancel(self) -> None:
        """Or an abandoned wait would acknowledge a signal that no agent has seen."""
        self._client.hang_up()

    def run(self) -> None:
        CLIENT.set(self._client)
        try:
            with self._client:
                text, is_error = self._answer(), False
        except GoaldError as error:
            text, is_error = f"{error.message} {error.hint}".strip(), True
        except Exception as error:  # The agent must not be left waiting.
            traceback.print_exc()
            text, is_error = f"goald failed: {error!r}", True
        self._finish(encodable(text), is_error)

    def _answer(self) -> str:
        if (tool := TOOLS.get(self._tool)) is None:
            message = f"There is no tool {one_line(self._tool, 80)}."
            raise Invalid("no-such-tool", message, did_you_mean(self._tool, list(TOOLS)))
        answer = tool.call(self._arguments)
        return str(answer[tool.shown]) if tool.shown else json.dumps(answer, ensure_ascii=False)
