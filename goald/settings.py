"""The owner's settings, from config.toml. They are read for each use, so a change needs no restart."""

import re
import tomllib
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from goald.domain.attempts import Usage
from goald.errors import Invalid
from goald.home import xdg_folder
from goald.units import parse_duration

_Dollars = Annotated[float, Meta(ge=0)]


class Duration:
    def __init__(self, text: object) -> None:
        self.text = str(text)
        self.seconds = parse_duration(self.text)


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Price(_Section, frozen=True):
    input: Annotated[_Dollars, Meta(description="US dollars for a million input tokens.")]
    output: Annotated[_Dollars, Meta(description="US dollars for a million output tokens.")]
    cached: Annotated[_Dollars | None, Meta(description="The same for cached input; by default as input.")] = None

    def applied_to(self, usage: Usage) -> Usage:
        cached = self.input if self.cached is None else self.cached
        millionths = usage.input_tokens * self.input + usage.cached_tokens * cached + usage.output_tokens * self.output
        return msgspec.structs.replace(usage, cost_usd=millionths / 1e6)


class AgentSettings(_Section, frozen=True):
    model: Annotated[str | None, Meta(description="The model to ask the CLI for.")] = None
    args: Annotated[tuple[str, ...], Meta(description="Further arguments for the CLI.")] = ()
    price: Annotated[Price | None, Meta(description="For a CLI that reports tokens but no cost.")] = None


class Notify(_Section, frozen=True):
    urls: Annotated[tuple[str, ...], Meta(description="Apprise URLs to tell when work ends or needs you.")] = ()
    receipt_url: Annotated[str | None, Meta(description="Gets a JSON receipt for each round and stop.")] = None

    def __post_init__(self) -> None:
        if self.receipt_url and not re.fullmatch(r"https?://[^/?@\s]+([/?]\S*)?", self.receipt_url):
            raise ValueError("receipt_url must be an http:// or https:// address, without a user name")


class Remote(_Section, frozen=True):
    temporal: Annotated[str | None, Meta(description="Temporal's HOST:PORT; GOALD_TEMPORAL wins over it.")] = None
    git_remote: Annotated[str, Meta(description="The git remote, or URL, that workspaces travel through.")] = "origin"
    worker_timeout: Annotated[Duration, Meta(description="A worker this long silent is lost.")] = Duration("15s")

    def __post_init__(self) -> None:
        if self.worker_timeout.seconds < 2:
            raise ValueError("worker_timeout must be at least 2s")


class Settings(_Section, frozen=True):
    agent: Annotated[str | None, Meta(description="The agent CLI; by default the first one installed.")] = None
    reviewer: Annotated[str | None, Meta(description="The reviewing CLI; by default the agent's.")] = None
    fallback_agent: Annotated[str | None, Meta(description="Works while the agent is at a usage limit.")] = None
    check_timeout: Annotated[Duration, Meta(description="For each --until command.")] = Duration("1h")
    round_timeout: Annotated[Duration, Meta(description="For each round and review.")] = Duration("3h")
    silence_timeout: Annotated[Duration, Meta(description="Ends an agent that prints nothing.")] = Duration("45m")
    session_timeout: Annotated[Duration, Meta(description="Unattended after no hook fires.")] = Duration("15m")
    output_retention: Annotated[Duration, Meta(description="Keeps agents' output after a goal ends.")] = Duration("14d")
    writable: Annotated[tuple[str, ...], Meta(description="Further paths that the sandbox may write to.")] = ()
    metrics_file: Annotated[str | None, Meta(description="Where to write Prometheus metrics.")] = None
    agents: Annotated[dict[str, AgentSettings], Meta(description="One table for each agent CLI.")] = {}
    notify: Notify = Notify()
    remote: Remote = Remote()

    def __post_init__(self) -> None:
        if self.metrics_file and not self.metrics_file.startswith(("/", "~/")):
            raise ValueError("metrics_file must be a full path, such as ~/metrics/goald.prom")

    def for_agent(self, name: str) -> AgentSettings:
        return self.agents.get(name, AgentSettings())


def settings_path() -> Path:
    return Path(xdg_folder("XDG_CONFIG_HOME", "~/.config"), "goald", "config.toml")


def load_settings() -> Settings:
    path = settings_path()
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return msgspec.convert(table, Settings, dec_hook=lambda _, value: Duration(value))
    except FileNotFoundError:
        return Settings()
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise Invalid("bad-settings", f"{path}: {error}", "Correct the file; no restart is needed.") from None
