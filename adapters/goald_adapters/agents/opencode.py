"""OpenCode."""

import tempfile
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from goald.domain.attempts import Usage
from goald.text import encodable
from goald_adapters import MCP_SERVER
from goald_adapters.agents.cli import AgentCli, option
from goald_adapters.agents.events import RETRY_WAIT_S_MAX, CliError, Count, Dollars, EventTranscript, describe_call
from goald_adapters.agents.places import Places, ensure_file, ensure_folder, folder_from, home, within
from goald_adapters.agents.settings import added_to
from goald_adapters.seam import Launch, Request, Transcript

_INLINE_SETTINGS = "OPENCODE_CONFIG_CONTENT"
_PLUGIN = Path(__file__).with_name("opencode_events.js")
_REVIEWER = "goald-reviewer"
_RETRIES_MAX = 10
# It writes this to each folder of settings that has none, and stops if that folder is read-only.
_GITIGNORE = "node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore"


class OpenCode(AgentCli):
    name = program = "opencode"
    reports_cost = True
    session_variables = ("OPENCODE", "OPENCODE_PID", "OPENCODE_CLIENT", "OPENCODE_SERVER_PASSWORD")

    def invoke(self, request: Request) -> Launch:
        # Without a title, it asks the model for one.
        argv = [self.program, "run", "--format=json", "--title=goald", *option("--model", request.model)]
        settings: dict[str, object] = {"plugin": [_PLUGIN.as_uri()]}
        env: dict[str, str] = {}
        if request.role == "reviewer":
            # Even with project settings off, it runs the plugins of the folder that it works in.
            desk = Path(tempfile.mkdtemp(prefix="opencode-", dir=request.folder))
            settings |= _reviewer_settings(request, desk)
            argv += (f"--dir={desk}", f"--agent={_REVIEWER}")
            env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        else:
            argv.append("--auto")
        if request.mcp_command:
            settings["mcp"] = {MCP_SERVER: {"type": "local", "command": request.mcp_command, "enabled": True}}
        env[_INLINE_SETTINGS] = added_to(request.env.get(_INLINE_SETTINGS, ""), settings, source=_INLINE_SETTINGS)
        return Launch(argv=tuple(argv), env=env, readonly=(_PLUGIN,))

    def places(self, request: Request) -> Places:
        env = request.env
        defaults = {"DATA": ".local/share", "STATE": ".local/state", "CACHE": ".cache", "CONFIG": ".config"}
        data, state, cache, settings = (
            ensure_folder(folder_from(env, f"XDG_{kind}_HOME", default) / "opencode")
            for kind, default in defaults.items()
        )
        elsewhere = folder_from(env, "OPENCODE_CONFIG_DIR", ".opencode")
        in_workspace = within(request.workspace, [request.workspace / ".opencode"])
        for folder in (settings, home(env) / ".opencode", elsewhere, *in_workspace):
            ensure_file(folder / ".gitignore", _GITIGNORE)
        # The sandbox leaves every cache writable, and this one holds plugins.
        programs = [path for pattern in ("packages/*", "node_modules", "bin/*") for path in cache.glob(pattern)]
        return Places(writable=(data, state), readonly=(settings, *within(cache.parent, programs)))

    def transcript(self, env: Mapping[str, str]) -> Transcript:
        return OpenCodeTranscript(env)


def _reviewer_settings(request: Request, desk: Path) -> dict[str, object]:
    notes = desk / "notes.md"
    notes.write_text(encodable(f"The files to review are in {request.workspace}. Give tools absolute paths.\n"))
    readable = {f"{folder}/*": "allow" for folder in (request.workspace, *request.readable)}
    tools = dict.fromkeys(("read", "grep", "glob", f"{MCP_SERVER}_*"), "allow")
    permission = {"*": "deny", **tools, "external_directory": {"*": "deny", **readable}}
    reviewer = {"mode": "primary", "permission": permission}
    return {"agent": {_REVIEWER: reviewer}, "instructions": [str(notes)], "lsp": False}


class _Cache(Struct, frozen=True):
    read: Count = 0
    write: Count = 0


class _Tokens(Struct, frozen=True):
    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    cache: _Cache = _Cache()


class _ToolState(Struct, frozen=True):
    input: object = None
    error: str = ""


class _Part(Struct, frozen=True, rename={"message_id": "messageID"}):
    message_id: str = ""
    text: str = ""
    synthetic: bool = False
    tool: str = ""
    state: _ToolState = _ToolState()
    tokens: _Tokens = _Tokens()
    cost: Dollars = 0


class _ErrorData(Struct, frozen=True, rename="camel"):
    message: str = ""
    status_code: int | None = None


class _Error(Struct):
    name: str = ""
    data: _ErrorData = _ErrorData()


class _Event(Struct):
    type: str
    part: _Part = _Part()
    error: _Error | None = None
    message: str = ""
    attempt: int = 0
    wait_ms: float = 0
    next_ms: Annotated[float, Meta(ge=0, le=1e13)] = 0


class OpenCodeTranscript(EventTranscript[_Event]):
    program = OpenCode.program
    event_type = _Event

    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__(env)
        self._message_id = ""

    def take(self, event: _Event) -> None:
        part = event.part
        match event:
            case _Event(type="text") if not part.synthetic:
                continues = part.message_id == self._message_id and self.final_message
                self.said(f"{self.final_message}\n{part.text}" if continues else part.text)
                self._message_id = part.message_id
            case _Event(type="tool_use"):
                call = describe_call(part.tool, part.state.input)
                self.working(call)
                if part.state.error.startswith(("The user rejected permission", "The user has specified a rule")):
                    self.denied(call)
            case _Event(type="step_finish"):
                tokens = part.tokens
                # A model with no known price costs 0 here, which is not the same as free.
                written, output = tokens.input + tokens.cache.write, tokens.output + tokens.reasoning
                self.usage += Usage(written, tokens.cache.read, output, part.cost or None)
                self.working("")
            case _Event(type="goald_retry"):
                long_wait = event.wait_ms > RETRY_WAIT_S_MAX * 1000
                resets_at = datetime.fromtimestamp(event.next_ms / 1000, UTC) if long_wait else None
                error = CliError(event.message, resets_at=resets_at)
                self.retrying(error, in_vain=long_wait or event.attempt > _RETRIES_MAX)
            case _Event(type="error", error=_Error(name=name, data=data)):
                status = 401 if name == "ProviderAuthError" else data.status_code
                self.error = CliError(data.message or name, status)
