"""Claude Code."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from goald.domain.attempts import Usage
from goald_adapters import MCP_SERVER
from goald_adapters.agents.cli import AgentCli, option
from goald_adapters.agents.events import RETRY_WAIT_S_MAX, CliError, Count, Dollars, describe_call
from goald_adapters.agents.places import Places, ensure_folder, folder_from, private_folders, state_folder, within
from goald_adapters.agents.sessions import SessionFile, SessionId, SessionTranscript
from goald_adapters.seam import Launch, Request, Transcript

_RETRIES_MAX = 10  # Its own default, which the environment can lift.
_OPEN_MESSAGES_MAX = 64


class Claude(AgentCli):
    name = program = "claude"
    reports_cost = True
    settings_folder = ".claude"
    session_variables = (
        *("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_CHILD_SESSION"),
        *("CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN", "CLAUDE_PID"),
        *("CLAUDE_ENV_FILE", "CLAUDE_PROJECT_DIR", "CLAUDE_CODE_TMPDIR"),
    )

    def invoke(self, request: Request) -> Launch:
        # Only the partial messages count output tokens before the end, and show life during a long answer.
        argv = [self.program, "-p", "--output-format=stream-json", "--verbose", "--include-partial-messages"]
        argv += option("--model", request.model) + option("--max-budget-usd", request.cost_usd_max)
        argv += [f"--add-dir={folder}" for folder in request.readable]
        env = {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}  # A round inherits only the workspace and its prompt.
        if request.role == "reviewer":
            argv += ("--permission-mode=dontAsk", "--tools=Read,Grep,Glob", "--strict-mcp-config")
            argv += ("--setting-sources=user", '--settings={"disableAllHooks":true}')
        else:
            argv.append("--dangerously-skip-permissions")
            env["IS_SANDBOX"] = "1"  # Without it, root may not skip permissions.
        if request.mcp_command:
            server = {"command": request.mcp_command[0], "args": request.mcp_command[1:]}
            argv += option("--mcp-config", json.dumps({"mcpServers": {MCP_SERVER: server}}))
            argv += option("--allowedTools", f"mcp__{MCP_SERVER}")
        return Launch(argv=tuple(argv), env=env)

    def places(self, request: Request) -> Places:
        root = ensure_folder(_claude_home(request.env))
        private = private_folders(root, "session-env", "shell-snapshots")
        if not (root / ".credentials.json").exists():
            return private + Places(writable=within(root, [ensure_folder(root / "projects")]), readonly=(root,))
        # Renewing a login takes a lock in this folder and replaces a file there.
        return private + state_folder(
            root,
            folders=("agents", "commands", "hooks", "output-styles", "plugins", "rules", "skills", "workflows"),
            files={"settings.json": "{}\n", "CLAUDE.md": ""},
            patterns=("*settings*.json", "keybindings.json", ".claude.json", ".config.json", "local"),
        )

    def transcript(self, env: Mapping[str, str]) -> Transcript:
        return ClaudeTranscript(env)


def _claude_home(env: Mapping[str, str]) -> Path:
    return folder_from(env, "CLAUDE_CONFIG_DIR", ".claude")


class _Tokens(Struct, frozen=True):
    input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    output_tokens: Count | None = None


class _ModelTotal(Struct, rename="camel"):
    input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    output_tokens: Count = 0


class _Block(Struct):
    type: str
    text: str = ""
    name: str = ""
    input: object = None


class _Message(Struct):
    id: str = ""
    content: list[_Block] = []
    usage: _Tokens = _Tokens()


class _StreamEvent(Struct):
    type: str
    message: _Message | None = None
    usage: _Tokens = _Tokens()


class _Limit(Struct, rename="camel"):
    status: str = ""
    resets_at: Annotated[float, Meta(ge=0, le=1e10)] | None = None


class _Denial(Struct):
    tool_name: str = ""
    tool_input: object = None


class _Event(Struct, rename={"model_usage": "modelUsage"}):
    type: str
    subtype: str = ""
    session_id: SessionId | None = None
    message: _Message | str = ""
    event: _StreamEvent | None = None
    parent_tool_use_id: str | None = None
    error: object = None
    attempt: int = 0
    retry_delay_ms: float = 0
    error_status: int | None = None
    rate_limit_info: _Limit | None = None
    result: str | None = None
    is_error: bool = False
    errors: list[str] = []
    api_error_status: int | None = None
    total_cost_usd: Dollars | None = None
    model_usage: dict[str, _ModelTotal] = {}
    permission_denials: list[_Denial] = []


class _BudgetReminder(Struct, frozen=True):
    used: Dollars = 0


class _SessionEntry(Struct):
    attachment: _BudgetReminder = _BudgetReminder()  # Before each request, if the run has a budget.
    cost_at_exit: Dollars = field(default=0, name="totalCostUSD")  # Also after SIGTERM, when it prints no result.


class ClaudeTranscript(SessionTranscript[_Event]):
    program = Claude.program
    event_type = _Event

    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__(env)
        self._counted: dict[str, Usage] = {}
        self._streaming_id = ""
        self._resets_at: datetime | None = None

    def take(self, event: _Event) -> None:
        match event:
            case _Event(type="system", subtype="init", session_id=str(session_id)):
                self.session = SessionFile(_claude_home(self.env) / "projects", f"*/{session_id}.jsonl")
            case _Event(type="stream_event", event=_StreamEvent(type="message_start", message=_Message() as message)):
                self._streaming_id = message.id
                self._count(message.id, message.usage)
            case _Event(type="stream_event", event=_StreamEvent(type="message_delta", usage=tokens)):
                self._count(self._streaming_id, tokens)
            case _Event(type="assistant", message=_Message() as message, error=None):
                self._take_message(message, from_subagent=event.parent_tool_use_id is not None)
            case _Event(type="system", subtype="api_retry"):
                self._take_retry(event)
            case _Event(type="rate_limit_event", rate_limit_info=_Limit(status=status, resets_at=epoch)):
                self._resets_at = datetime.fromtimestamp(epoch, UTC) if epoch and status == "rejected" else None
            case _Event(type="result"):
                self._take_result(event)

    def count_from(self, session: SessionFile) -> None:
        for entry in session.new_entries(_SessionEntry, b'"budget_usd"', b'"cost-state"'):
            self._charge(max(entry.attachment.used, entry.cost_at_exit))

    def _charge(self, total_usd: float) -> None:
        """The agent can write to the session's file, so a total never falls."""
        self.usage = replace(self.usage, cost_usd=max(total_usd, self.usage.cost_usd or 0) or None)

    def _take_message(self, message: _Message, *, from_subagent: bool) -> None:
        self._count(message.id, message.usage)
        for block in message.content:
            if block.type == "text" and not from_subagent:
                self.said(block.text)
            else:
                self.working(describe_call(block.name, block.input))

    def _take_retry(self, event: _Event) -> None:
        status = event.error_status
        message = f"the API answered HTTP {status} ({event.error})" if status else "no connection to the API"
        # One refusal is normal when a login has just expired: it is renewed before the next try.
        bad_login = status in (401, 403) and event.attempt > 1
        endless = event.attempt > _RETRIES_MAX or event.retry_delay_ms > RETRY_WAIT_S_MAX * 1000
        self.retrying(CliError(message, status, self._resets_at), in_vain=bad_login or endless)

    def _take_result(self, event: _Event) -> None:
        # Unlike `usage`, `modelUsage` includes subagents and a request that broke the budget.
        totals = [
            Usage(
                each.input_tokens + each.cache_creation_input_tokens, each.cache_read_input_tokens, each.output_tokens
            )
            for each in event.model_usage.values()
        ]
        if totals:
            self.usage = sum(totals, Usage(cost_usd=self.usage.cost_usd))
        self._charge(event.total_cost_usd or 0)
        for denial in event.permission_denials:
            self.denied(describe_call(denial.tool_name, denial.tool_input))
        if event.is_error and not event.subtype.startswith("error_max_"):
            message = event.result or " ".join(event.errors) or event.subtype
            self.error = CliError(message, event.api_error_status, self._resets_at)
        else:
            self.said(event.result or self.final_message)

    def _count(self, message_id: str, tokens: _Tokens) -> None:
        """Several events report on one message, each with its running totals or with some of them."""
        before = self._counted.pop(message_id, Usage())
        written = (tokens.input_tokens or 0) + (tokens.cache_creation_input_tokens or 0)
        more = Usage(
            max(0, written - before.input_tokens),
            max(0, (tokens.cache_read_input_tokens or 0) - before.cached_tokens),
            max(0, (tokens.output_tokens or 0) - before.output_tokens),
        )
        self.usage += more
        self._counted[message_id] = before + more
        if len(self._counted) > _OPEN_MESSAGES_MAX:
            del self._counted[next(iter(self._counted))]
