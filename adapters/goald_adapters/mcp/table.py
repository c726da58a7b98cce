"""How an MCP tool is declared."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from goald.client import Client
from goald.errors import Invalid
from goald.text import one_line

Schema = dict[str, Any]
CLIENT: ContextVar[Client] = ContextVar("client")  # Of the call that this thread runs.
_TYPES: dict[str, Any] = {"string": str, "array": list, "number": int | float, "integer": int, "boolean": bool}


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

    @property
    def parameters(self) -> dict[str, Schema]:
        return {**self.required, **self.optional}

    def described(self) -> dict[str, object]:
        schema = {"type": "object", "properties": self.parameters, "required": list(self.required)}
        hints = {"readOnlyHint": self.reads_only, "destructiveHint": False, "openWorldHint": False}
        return {"name": self.name, "description": self.description, "inputSchema": schema, "annotations": hints}

    def call(self, arguments: dict[str, Any]) -> Any:
        given, known = {name: value for name, value in arguments.items() if value is not None}, self.parameters
        for name in (*self.required, *given):
            if name not in known:
                message = f"{self.name} has no argument {one_line(name, 80)}."
                raise Invalid("bad-params", message, f"It takes {', '.join(known)}.")
            if not isinstance(given.get(name), _TYPES[known[name]["type"]]):
                raise Invalid("bad-params", f"{self.name} needs {name}, of the type {known[name]['type']}.")
        return ask(self.method, **given) if isinstance(self.method, str) else self.method(given)


def ask(method: str, **params: Any) -> Any:
    return CLIENT.get().call(method, **params)
