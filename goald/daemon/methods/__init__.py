"""The socket's methods, and the one gate that every call passes."""

import functools
import importlib
import re
from pathlib import Path
from typing import Any

import msgspec

from goald.daemon.host import Host
from goald.daemon.identity import Caller
from goald.daemon.methods.registry import METHODS, Call
from goald.errors import Invalid, Refused
from goald.text import clip, encodable
from goald.version import __version__

KEY_CHARS_MAX = 128


@functools.cache
def _modules_by_method() -> dict[str, str]:
    """Read from the sources, so that a call waits only for its own module: all of them take longer than the start."""
    sources = {path.stem: path.read_text() for path in Path(__file__).parent.glob("*.py")}
    return {name: stem for stem, text in sources.items() for name in re.findall(r'^@method\("([^"]+)"', text, re.M)}


async def dispatch(host: Host, caller: Caller, name: str, given: dict[str, Any]) -> object:
    if name not in METHODS and name in _modules_by_method():
        importlib.import_module(f"{__name__}.{_modules_by_method()[name]}")
    client = given.get("client") if isinstance(given, dict) else None
    if client not in (None, __version__) and not name.startswith("daemon."):
        message = f"The daemon is version {__version__}, but this goalctl is {clip(str(client), 40)}."
        raise Refused("other-version", message, "Run goalctl daemon stop, then try again. Running rounds go on.")
    if name not in METHODS:
        raise Invalid("no-such-method", f"There is no method {clip(name, 100)!r}.")
    handler, params_type, access = METHODS[name]
    if caller.kind == "stranger" or (access == "owner" and caller.kind != "owner"):
        hint = "An agent may report, ask and propose: see goalctl agent --help. The owner uses a terminal of their own."
        raise Refused("owner-only", f"Only the owner may use {name}.", hint)
    try:
        params = msgspec.convert(given, params_type)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Invalid("bad-params", f"Bad input for {name}: {error}") from None
    if len(params.key) > KEY_CHARS_MAX or not (params.key.isascii() and params.key.isprintable()):
        raise Invalid("bad-params", f"A key has at most {KEY_CHARS_MAX} printable ASCII characters.")
    if params.cwd and params.cwd != encodable(params.cwd):
        raise Invalid("not-utf-8", f"The path {encodable(params.cwd)} is not valid UTF-8.", "Rename that folder.")
    return await handler(Call(host, caller, params), params)
