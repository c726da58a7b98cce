"""Codex."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from goald.domain.attempts import Usage
from goald.execution.sandbox import find_bwrap, works
from goald_adapters import MCP_SERVER
from goald_adapters.agents import failures
from goald_adapters.agents.cli import AgentCli, goald_variables, option
from goald_adapters.agents.events import CliError, Count
from goald_adapters.agents.places import Places, ensure_folder, folder_from, private_folders, state_folder
from goald_adapters.agents.sessions import SessionFile, SessionId, SessionTranscript
from goald_adapters.seam import Launch, Request, Result, Transcript

_NETWORK_WAITS_MAX = 4  # It would wait for ever.
_SUBAGENTS_MAX = 256
_RECONNECTING = re.compile(r"Reconnecting\.\.\. [^(]*\((.*)\)", re.S)
_REJECTED = re.compile(r'exec_command failed: .*?Rejected\(\\"(.*)\\"\)')
_SHELL = re.compile(r"\S*sh -l?c (['\"]?)(.*)\1", re.S)


class Codex(AgentCli):
    name = program = "codex"
    confines_itself = True
    settings_folder = ".codex"
    session_variables = ("CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "CODEX_THREAD_ID", "CODEX_SESSION_ID")

    def invoke(self, request: Request) -> Launch:
        argv = [self.program, "exec", "--json", "--skip-git-repo-check", *option("--model", request.model)]
        # A login shell may reset the PATH, and the agent would then miss goalctl and the tools that the checks use.
        settings = {"approval_policy": _toml("never"), "allow_login_shell": "false"}
        argv.append(f"--sandbox={_sandbox_mode(request)}")
        if request.role == "reviewer":
            argv.append("--ignore-rules")  # A rule can let a command out of the sandbox.
            settings |= {
                "projects": f'{{{_toml(str(request.workspace))}={{trust_level="untrusted"}}}}',
                "project_doc_max_bytes": "0",
                "skills.include_instructions": "false",
                "features.hooks": "false",
                "developer_instructions": _toml("You are a reviewer: the workspace is read-only."),
            }
        elif request.sandbox == "own":
            argv.append(f"--add-dir={request.folder}")
        if request.mcp_command:
            server = {
                "command": request.mcp_command[0],
                "args": request.mcp_command[1:],
                "env_vars": list(goald_variables(request)),
                "default_tools_approval_mode": "approve",
                "required": False,
            }
            settings |= {f"mcp_servers.{MCP_SERVER}.{key}": _toml(value) for key, value in server.items()}
        return Launch(argv=(*argv, *(f"--config={key}={value}" for key, value in settings.items())))

    def places(self, request: Request) -> Places:
        root = ensure_folder(_codex_home(request.env))
        return private_folders(root, "shell_snapshots", "tmp") + state_folder(
            root,
            folders=("agents", "hooks", "plugins", "prompts", "rules", "skills"),
            files={
                "config.toml": "",
                "hooks.json": '{"hooks": {}}\n',
                ".env": "",
                "AGENTS.md": "",
                "AGENTS.override.md": "",
            },
            patterns=("*.toml", "packages"),
        )

    def transcript(self, env: Mapping[str, str]) -> Transcript:
        return CodexTranscript(env)


def _sandbox_mode(request: Request) -> str:
    if request.role == "worker":
        return "workspace-write" if request.sandbox == "own" else "danger-full-access"
    # It reads files through its shell. Where its sandbox cannot start inside goald's, as for root, goald's must do.
    bwrap = find_bwrap(request.env) if request.sandbox == "goald" else None
    cannot_nest = bwrap and not works(bwrap, bwrap, "--unshare-user", "--ro-bind", "/", "/")
    return "danger-full-access" if cannot_nest else "read-only"


def _codex_home(env: Mapping[str, str]) -> Path:
    return folder_from(env, "CODEX_HOME", ".codex")


def _toml(value: object) -> str:
    """For strings, booleans and lists, JSON is TOML, as long as it escapes no surrogate pair."""
    return json.dumps(value, ensure_ascii=False)


class _Tokens(Struct):
    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    output_tokens: Count = 0

    def as_usage(self) -> Usage:
        fresh = max(0, self.input_tokens - self.cached_input_tokens)
        return Usage(fresh, self.cached_input_tokens, self.output_tokens)


class _Error(Struct):
    message: str = ""


class _Change(Struct):
    path: str = ""


class _Item(Struct):
    type: str
    status: str = ""
    text: str = ""
    command: str = ""
    changes: list[_Change] = []
    server: str = ""
    tool: str = ""
    error: _Error | None = None


class _Event(Struct):
    type: str
    thread_id: SessionId | None = None
    message: str = ""
    item: _Item | None = None
    usage: _Tokens | None = None
    error: _Error | None = None


class _Totals(Struct):
    total_token_usage: _Tokens


class _Activity(Struct):
    agent_thread_id: SessionId | None = None


class _Payload(Struct):
    info: _Totals | None = None
    item: _Activity | None = None
    thread_id: str = ""
    usage: _Tokens | None = None  # Of one answer.


class _SessionEntry(Struct):
    payload: _Payload


class CodexTranscript(SessionTranscript[_Event]):
    program = Codex.program
    event_type = _Event

    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__(env)
        self._network_waits = 0
        self._files: dict[str, SessionFile] = {}  # By thread.
        self._subagents: list[str] = []  # Their threads. The totals that it prints leave them out.
        self._own_usage = self._subagents_usage = Usage()

    def finish(self, exit_code: int, stderr_tail: str, now: datetime) -> Result:
        for command in _REJECTED.findall(stderr_tail):  # These get no event.
            self.denied(f"Shell: {command}")
        return super().finish(exit_code, stderr_tail, now)

    def take(self, event: _Event) -> None:
        match event:
            case _Event(type="thread.started", thread_id=str(thread_id)):
                self.session = self._follow(thread_id)
            case _Event(item=_Item() as item) if item.type != "error":  # An error item is only a warning.
                self._network_waits = 0
                self._take_item(item)
            case _Event(type="error", message=message) if found := _RECONNECTING.fullmatch(message):
                self._network_waits += "waiting for network" in message
                in_vain = self._network_waits >= _NETWORK_WAITS_MAX or failures.kind_of(found[1]) == "login"
                self.retrying(CliError(found[1]), in_vain=in_vain)
            case _Event(type="error", message=message) | _Event(type="turn.failed", error=_Error(message=message)):
                self.error = CliError(message)
            case _Event(type="turn.completed", usage=_Tokens() as tokens):
                self.usage = self._own_usage = tokens.as_usage()
                self.working("")

    def _take_item(self, item: _Item) -> None:
        match item.type:
            case "agent_message":
                self.said(item.text)
                return
            case "command_execution":
                wrapped = _SHELL.fullmatch(item.command)
                call = f"Shell: {wrapped[2] if wrapped else item.command}"
            case "file_change":
                call = f"Edit: {', '.join(change.path for change in item.changes)}"
            case "mcp_tool_call":
                call = f"{item.server}: {item.tool}"
            case _:
                call = item.text
        self.working(call)
        if item.status == "declined" or (item.error and "requires approval" in item.error.message):
            self.denied(call)

    def count_from(self, session: SessionFile) -> None:
        for payload in self._read(session, b'"total_token_usage"'):
            if payload.info:
                self._own_usage = max(
                    self._own_usage, payload.info.total_token_usage.as_usage(), key=lambda usage: usage.tokens
                )
        for thread_id in self._subagents:  # It grows meanwhile, if they have started some of their own.
            for payload in self._read(self._files[thread_id], b'"token_usage_record"'):
                if payload.usage and payload.thread_id == thread_id:  # A fork begins with its parent's entries.
                    self._subagents_usage += payload.usage.as_usage()
        self.usage = self._own_usage + self._subagents_usage

    def _read(self, file: SessionFile, keyword: bytes) -> Iterator[_Payload]:
        for entry in file.new_entries(_SessionEntry, keyword, b'"agent_thread_id"'):
            started = entry.payload.item and entry.payload.item.agent_thread_id
            if started and started not in self._files and len(self._subagents) < _SUBAGENTS_MAX:
                self._subagents.append(started)
                self._follow(started)
            yield entry.payload

    def _follow(self, thread_id: str) -> SessionFile:
        file = SessionFile(_codex_home(self.env) / "sessions", f"*/*/*/rollout-*-{thread_id}.jsonl")
        return self._files.setdefault(thread_id, file)
