"""How an MCP tool is declared. Each module in `tools` has a tuple `TOOLS`, and is found by itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from goald.client import Client

Schema = dict[str, Any]


def text(description: str, *choices: str) -> Schema:
    return {"type": "string", "description": description, **({"enum": list(choices)} if choices else {})}


def texts(description: str) -> Schema:
    return {"type": "array", "items": {"type": "string"}, "description": description}


def number(description: str, kind: str = "number") -> Schema:
    return {"type": kind, "description": description}


def switch(description: str) -> Schema:
    return {"type": "boolean", "description": description}


GOAL = {"goal": text("The goal's id. By default, your own goal.")}


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    # A method of the socket, which gets the arguments as they are; or a function of them.
    method: str | Callable[[dict[str, Any]], Any]
    required: Mapping[str, Schema] = field(default_factory=dict)
    optional: Mapping[str, Schema] = field(default_factory=lambda: GOAL)
    reads_only: bool = False
    shown: str | None = None  # The key of the answer that is its text. By default all of it is shown, as JSON.

    def call(self, arguments: dict[str, Any]) -> Any:
        return ask(self.method, **arguments) if isinstance(self.method, str) else self.method(arguments)


def ask(method: str, **params: Any) -> Any:
    with Client() as client:
        return client.call(method, **params)
