"""Where each agent CLI keeps its hooks, MCP servers and skills, and what goald puts there."""

import json
import os
import re
import shlex
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from goald_adapters import MCP_SERVER
from goald_adapters.agents.places import folder_from, home
from goald_adapters.hooks.dialects import DIALECTS, HOOK_TIMEOUT_S
from goald_adapters.install.changes import Changes

_SKILLS = Path(__file__).parent.parent / "skills"
_PLUGIN = Path(__file__).parent.parent / "hooks" / "opencode.js"
_PLUGIN_COMMAND = re.compile(r"^const GOALCTL = (.*);$", re.MULTILINE)


@dataclass(frozen=True)
class Harness(ABC):
    project: Path | None  # None: for the user.

    name = ""

    @property
    def root(self) -> Path:
        return self.project or home(os.environ)

    @property
    def folder(self) -> Path:
        return self.project / f".{self.name}" if self.project else self.users_folder()

    @abstractmethod
    def users_folder(self) -> Path: ...

    def plan(self, goalctl: list[str] | None) -> Changes:
        """Without `goalctl`, the changes take goald out."""
        changes = Changes()
        self.set_hooks(changes, goalctl)
        self.set_server(changes, [*goalctl, "mcp"] if goalctl else None)
        for skill in sorted(path.parent for path in _SKILLS.glob("*/SKILL.md")):
            files = {str(p.relative_to(skill)): p.read_text("utf-8") for p in sorted(skill.rglob("*")) if p.is_file()}
            changes.set_folder(self.folder / "skills" / skill.name, files, wanted=goalctl is not None)
        return changes

    @abstractmethod
    def set_hooks(self, changes: Changes, goalctl: list[str] | None) -> None: ...

    @abstractmethod
    def set_server(self, changes: Changes, command: list[str] | None) -> None: ...

    @abstractmethod
    def hook_commands(self) -> dict[str, str]:
        """As configured now, by goald's name for the event."""

    def obstacle(self) -> str | None:
        """A setting of the user's under which no hook runs."""
        return None

    @abstractmethod
    def steps_left(self) -> list[str]: ...


class _CommandHooks(Harness):
    hooks_file_name = "settings.json"
    timeout: int = HOOK_TIMEOUT_S

    @property
    def hooks_file(self) -> Path:
        return self.folder / self.hooks_file_name

    def set_hooks(self, changes: Changes, goalctl: list[str] | None) -> None:
        for event, theirs in DIALECTS[self.name].events.items():
            command = goalctl and shlex.join([*goalctl, "hook", self.name, event])
            group = {"hooks": [{"type": "command", "command": command, "timeout": self.timeout}]} if command else None
            keys = ("hooks", theirs)
            shared = [g for g in _list(changes.json_at(self.hooks_file, keys)) if self._ours(g) and len(g["hooks"]) > 1]
            if shared:
                changes.notes.append(f"Left the {theirs} hook in {self.hooks_file}: it is grouped with your own.")
            else:
                changes.set_item(self.hooks_file, keys, group, lambda group: bool(self._ours(group)))

    def hook_commands(self) -> dict[str, str]:
        changes, events = Changes(), DIALECTS[self.name].events
        groups = {event: _list(changes.json_at(self.hooks_file, ("hooks", theirs))) for event, theirs in events.items()}
        return {event: command for event in events for group in groups[event] for command in self._ours(group)}

    def _ours(self, group: object) -> list[str]:
        hooks = _list(group.get("hooks")) if isinstance(group, dict) else []
        commands = (str(hook.get("command")) for hook in hooks if isinstance(hook, dict))
        return [text for text in commands if re.search(rf"(goalctl|goald\.cli)'? hook {self.name} [a-z-]+$", text)]


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _server(command: list[str] | None, **more: object) -> dict[str, object] | None:
    return {"command": command[0], "args": command[1:], **more} if command else None


class Claude(_CommandHooks):
    name = "claude"

    def users_folder(self) -> Path:
        return folder_from(os.environ, "CLAUDE_CONFIG_DIR", ".claude")

    def set_server(self, changes: Changes, command: list[str] | None) -> None:
        users = folder_from(os.environ, "CLAUDE_CONFIG_DIR", "") / ".claude.json"
        path = self.project / ".mcp.json" if self.project else users
        changes.set_member(path, ("mcpServers", MCP_SERVER), _server(command, type="stdio"))
        rule = f"mcp__{MCP_SERVER}"
        changes.set_item(self.hooks_file, ("permissions", "allow"), rule if command else None, lambda r: r == rule)

    def obstacle(self) -> str | None:
        paths = (self.folder / "settings.local.json", self.hooks_file, self.users_folder() / "settings.json")
        values = ((path, Changes().json_at(path, ("disableAllHooks",))) for path in paths)
        path, disabled = next(((path, value) for path, value in values if value is not None), (None, False))
        return f"{path} sets disableAllHooks, so no hook runs." if disabled else None

    def steps_left(self) -> list[str]:
        trust = ["Trust this folder and approve its MCP server goald when Claude Code asks."] if self.project else []
        return [*trust, "Start a new session of Claude Code; /hooks lists the hooks."]


class Codex(_CommandHooks):
    name = "codex"
    hooks_file_name = "hooks.json"

    def users_folder(self) -> Path:
        return folder_from(os.environ, "CODEX_HOME", ".codex")

    def set_server(self, changes: Changes, command: list[str] | None) -> None:
        # It hands an MCP server little more than HOME and PATH.
        passed_on = ["GOALD_HOME", "GOALD_SOCKET", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "VIRTUAL_ENV"]
        server = _server(command, env_vars=passed_on, default_tools_approval_mode="approve")
        changes.set_toml_table(self.folder / "config.toml", "mcp_servers", MCP_SERVER, server)

    def steps_left(self) -> list[str]:
        trust = ["Trust this project when Codex asks."] if self.project else []
        return [*trust, "Trust goald's hooks with /hooks in Codex. Until then it skips them without a word."]


class Gemini(_CommandHooks):
    name = "gemini"
    timeout = HOOK_TIMEOUT_S * 1000

    def users_folder(self) -> Path:
        return folder_from(os.environ, "GEMINI_CLI_HOME", "") / ".gemini"

    def set_server(self, changes: Changes, command: list[str] | None) -> None:
        changes.set_member(self.hooks_file, ("mcpServers", MCP_SERVER), _server(command, trust=True))

    def steps_left(self) -> list[str]:
        return [
            "Trust the folder when Gemini CLI asks; headless, set GEMINI_CLI_TRUST_WORKSPACE=true, not --skip-trust."
        ]


class OpenCode(Harness):
    name = "opencode"

    def users_folder(self) -> Path:
        return folder_from(os.environ, "XDG_CONFIG_HOME", ".config") / "opencode"

    @property
    def plugin(self) -> Path:
        return self.folder / "plugins" / "goald.js"

    def set_hooks(self, changes: Changes, goalctl: list[str] | None) -> None:
        present = changes.text(self.plugin)
        if present is not None and not _PLUGIN_COMMAND.search(present):
            changes.notes.append(f"Left {self.plugin} alone: it is not goald's plugin.")
            return
        text = _PLUGIN_COMMAND.sub(lambda _: f"const GOALCTL = {json.dumps(goalctl)};", _PLUGIN.read_text("utf-8"))
        changes.put(self.plugin, text if goalctl else None)

    def set_server(self, changes: Changes, command: list[str] | None) -> None:
        paths = [(self.project or self.folder) / name for name in ("opencode.jsonc", "opencode.json")]
        chosen = next((path for path in paths if path.exists()), paths[-1])
        for path in paths:
            server = {"type": "local", "command": command} if command and path == chosen else None
            changes.set_member(path, ("mcp", MCP_SERVER), server)

    def hook_commands(self) -> dict[str, str]:
        found = _PLUGIN_COMMAND.search(Changes().text(self.plugin) or "")
        events = DIALECTS[self.name].events if found else ()
        return {event: shlex.join([*json.loads(found[1]), "hook", self.name, event]) for event in events if found}

    def steps_left(self) -> list[str]:
        return ["Restart OpenCode. Under `opencode run` no plugin can block a stop, so use goalctl run there."]


HARNESSES: dict[str, type[Claude | Codex | OpenCode | Gemini]] = {
    harness.name: harness for harness in (Claude, Codex, OpenCode, Gemini)
}
