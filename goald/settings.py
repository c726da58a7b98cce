"""The owner's settings, from config.toml. They are read for each use, so a change needs no restart."""

import re
import tomllib
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from goald.contracts.problems import unfenced
from goald.domain.attempts import Usage
from goald.errors import Invalid
from goald.home import xdg_folder
from goald.text import did_you_mean, one_line
from goald.units import parse_duration
lazy from goald_adapters import registry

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


_TABLES: dict[str, type[_Section]] = {
    "": Settings,
    "notify": Notify,
    "remote": Remote,
    "NAME": AgentSettings,
    "price": Price,
}


def settings_path() -> Path:
    return Path(xdg_folder("XDG_CONFIG_HOME", "~/.config"), "goald", "config.toml")


def load_settings() -> Settings:
    path = settings_path()
    try:
        # Text copied from a web page has no-break spaces, which TOML does not take for spaces.
        text = unfenced(path.read_text(encoding="utf-8-sig").replace("\u00a0", " "))
        settings = msgspec.convert(tomllib.loads(text), Settings, dec_hook=lambda _, value: Duration(value))
    except FileNotFoundError:
        return Settings()
    except msgspec.ValidationError as error:
        raise _bad_settings(*_explained(str(error))) from None
    except UnicodeError:
        raise _bad_settings("the file is not UTF-8 text", "Save it with the encoding UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        fix = 'Write each setting once, as key = "value" with straight quotes.'
        raise _bad_settings(f"this is not valid TOML: {error}", fix) from None
    except OSError as error:
        raise _bad_settings(error.strerror or "it cannot be read", "Make it a file that you can read.") from None
    _require_known_agents(settings)
    return settings


def _bad_settings(cause: str, fix: str) -> Invalid:
    return Invalid("bad-settings", f"{settings_path()}: {cause}", f"{fix} No restart is needed.")


def _explained(error: str) -> tuple[str, str]:
    """msgspec's message in the file's own terms, and a fix."""
    cause, _, place = error.partition(" - at `$.")
    place = place.removesuffix("`").replace("[...]", ".NAME")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        key, known = unknown[1], list(_TABLES[place.rpartition(".")[2]].__struct_fields__)
        fix = f"{did_you_mean(key.lower(), known)}The settings here are {', '.join(known)}."
        if key in Settings.__struct_fields__:
            fix = "Move it above the first [table]: all that follows a table's heading belongs to it."
        return f"unknown setting `{one_line(key)}`" + (f" in [{place}]" if place else ""), fix
    fix = 'Write a list, as in ["a", "b"].' if cause.startswith("Expected `array`") else "Correct it."
    return f"`{place}`: {cause}" if place else cause, fix


def _require_known_agents(settings: Settings) -> None:
    """A table under a misspelt name would lose its model, arguments and price without a word."""
    for name in filter(None, (settings.agent, settings.reviewer, settings.fallback_agent, *settings.agents)):
        try:
            registry.by_name(name)
        except Invalid as error:
            raise _bad_settings(error.message, error.hint) from None
