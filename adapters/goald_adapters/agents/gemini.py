"""Gemini CLI."""

import json
import tempfile
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from goald.domain.attempts import Usage
from goald_adapters import MCP_SERVER
from goald_adapters.agents.cli import AgentCli, goald_variables, option
from goald_adapters.agents.events import CliError, Count, describe_call
from goald_adapters.agents.places import Places, ensure_folder, folder_from, within
from goald_adapters.agents.sessions import SessionFile, SessionId, SessionTranscript
from goald_adapters.agents.settings import added_to
from goald_adapters.seam import Launch, Request, Result, Transcript

_HOME_VARIABLE = "GEMINI_CLI_HOME"
_LOGINS = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json", "mcp-oauth-tokens.json")
_STATE = ("tmp", "history", "projects.json")
# Plan mode is no protection: the model may leave it.
_REVIEWER_POLICY = """\
[[rule]]
toolName = "*"
decision = "deny"
priority = 998

[[rule]]
toolName = ["read_file", "read_many_files", "list_directory", "glob", "grep_search"]
decision = "allow"
priority = 999
"""
_STATUS_BY_EXIT = {status % 256: status for status in (400, 401, 403, 404, 429, 500, 502, 503, 504)}


class Gemini(AgentCli):
    name = program = "gemini"
    settings_folder = ".gemini"
    session_variables = ("GEMINI_CLI", "GEMINI_CLI_IDE_SERVER_PORT", "GEMINI_CLI_IDE_WORKSPACE_PATH")

    def invoke(self, request: Request) -> Launch:
        home = _home_for_one_run(request)
        argv = [self.program, "--output-format=stream-json", *option("--model", request.model)]
        argv += [f"--include-directories={folder}" for folder in (*request.readable, request.folder)]
        env = {_HOME_VARIABLE: str(home)}
        if request.role == "reviewer":
            # Only in an untrusted folder does it ignore the workspace's settings, hooks, skills and instructions.
            env["GEMINI_RESTRICTED_MODE"] = "true"
            _prepare_for_distrust(home)
            (home / "reviewer.toml").write_text(_REVIEWER_POLICY)
            argv += ("--approval-mode=default", f"--policy={home / 'reviewer.toml'}")
        else:
            env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
            argv.append("--approval-mode=yolo")
        return Launch(argv=tuple(argv), env=env)

    def places(self, request: Request) -> Places:
        root = _users_home(request.env) / ".gemini"
        return Places(writable=within(root, (root / name for name in _LOGINS)), readonly=(ensure_folder(root),))

    def transcript(self, env: Mapping[str, str]) -> Transcript:
        return GeminiTranscript(env)


def _users_home(env: Mapping[str, str]) -> Path:
    return folder_from(env, _HOME_VARIABLE, "")


def _home_for_one_run(request: Request) -> Path:
    """A home of links to the user's settings. No flag takes an MCP server, but an extension placed here can."""
    theirs = _users_home(request.env)
    ours = Path(tempfile.mkdtemp(prefix="gemini-", dir=request.folder))
    extensions = ensure_folder(ours / ".gemini/extensions")
    for pattern in (".agents", ".env", ".gemini/*", ".gemini/extensions/*"):
        for path in theirs.glob(pattern):
            if path.name not in (*_STATE, "extensions", MCP_SERVER):
                (ours / path.relative_to(theirs)).symlink_to(path)
    if request.mcp_command:
        server = {"command": request.mcp_command[0], "args": request.mcp_command[1:], "env": goald_variables(request)}
        manifest = {"name": MCP_SERVER, "version": "1.0.0", "mcpServers": {MCP_SERVER: server}}
        (ensure_folder(extensions / MCP_SERVER) / "gemini-extension.json").write_text(json.dumps(manifest))
    return ours


def _prepare_for_distrust(home: Path) -> None:
    """In an untrusted folder it starts only with folder trust switched off, and finds keys only in ~/.env."""
    if (home / ".gemini/.env").exists():
        (home / ".env").unlink(missing_ok=True)
        (home / ".env").symlink_to(".gemini/.env")
    link = home / ".gemini/settings.json"
    theirs = link.read_text(encoding="utf-8-sig", errors="replace") if link.exists() else ""
    settings = added_to(theirs, {"security": {"folderTrust": {"enabled": False}}}, source=str(link.resolve()))
    link.unlink(missing_ok=True)
    link.write_text(settings)


class _Stats(Struct, frozen=True):
    total_tokens: Count = 0
    input_tokens: Count = 0
    output_tokens: Count = 0
    cached: Count = 0

    def as_usage(self) -> Usage:
        output = max(self.output_tokens, self.total_tokens - self.input_tokens)  # Only the total includes thinking.
        return Usage(max(0, self.input_tokens - self.cached), self.cached, output)


class _AnswerTokens(Struct):
    total: Count = 0
    input: Count = 0
    output: Count = 0
    cached: Count = 0


class _SessionEntry(Struct):
    id: str
    tokens: _AnswerTokens


class _Error(Struct):
    type: str = ""
    message: str = ""


class _Event(Struct):
    type: str
    session_id: SessionId | None = None
    role: str = ""
    content: str = ""
    tool_name: str = ""
    parameters: object = None
    error: _Error | None = None
    stats: _Stats = _Stats()


class GeminiTranscript(SessionTranscript[_Event]):
    program = Gemini.program
    event_type = _Event

    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__(env)
        self._speaking = False
        self._call = ""
        self._counted_id = ""

    def take(self, event: _Event) -> None:
        match event:
            case _Event(type="init", session_id=str(session_id)) if self.folder:
                self.session = SessionFile(self.folder, f"gemini-*/.gemini/tmp/*/chats/*-{session_id[:8]}.jsonl")
            case _Event(type="message", role="assistant"):
                self.said(self.final_message + event.content if self._speaking else event.content)
                self._speaking = True
            case _Event(type="tool_use"):
                self._speaking = False
                self._call = describe_call(event.tool_name, event.parameters)
                self.working(self._call)
            case _Event(type="tool_result", error=_Error(type="policy_violation" | "tool_not_registered")):
                self.denied(self._call)
            case _Event(type="result"):
                self.usage, self.session = event.stats.as_usage(), None
                if event.error and event.error.type != "FatalTurnLimitedError":
                    self.error = CliError(event.error.message)
                else:
                    self.working("")

    def finish(self, exit_code: int, stderr_tail: str, now: datetime) -> Result:
        if self.error:
            self.error = CliError(self.error.message, _STATUS_BY_EXIT.get(exit_code))
        return super().finish(exit_code, stderr_tail, now)

    def count_from(self, session: SessionFile) -> None:
        for entry in session.new_entries(_SessionEntry, b'"tokens"'):
            if entry.id != self._counted_id:  # An answer is written again whenever one of its tool calls moves on.
                self._counted_id, tokens = entry.id, entry.tokens
                self.usage += _Stats(tokens.total, tokens.input, tokens.output, tokens.cached).as_usage()
