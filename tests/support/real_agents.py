"""Sets up the pinned agent CLIs to talk to a scripted model, with a scratch HOME and a dummy key.

Run such tests with: ops/install-agents && ops/loopback-only .venv/bin/pytest --all -m real_agent
"""

import fcntl
import json
import os
import shutil
import socket
import struct
from pathlib import Path

import pytest

from tests.support.repos import write_files

AGENTS = ("claude", "codex", "opencode", "gemini")
PINNED = Path(__file__).parents[2] / ".tools/agents/node_modules/.bin"
_SIOCGIFFLAGS, _IFF_UP = 0x8913, 1


def agent_env(agent, home, model, *, subscription=False):
    """The whole environment for one CLI. Its settings are written to `home`. Merge several for several CLIs.

    Claude Code reports a usage limit only with `subscription`.
    """
    _refuse_a_real_network()
    if not all((PINNED / name).exists() for name in AGENTS):
        pytest.fail("The pinned agent CLIs are missing. Run ops/install-agents.", pytrace=False)
    env, files = _SET_UPS[agent](model.url)
    if agent == "claude" and subscription:
        env["CLAUDE_CODE_OAUTH_TOKEN"] = env.pop("ANTHROPIC_API_KEY")
    (home / "tmp").mkdir(parents=True, exist_ok=True)
    write_files(home, files)
    # All four come first, so that none on the machine can be found.
    tools = [os.path.dirname(path) for name in ("node", "git", "bwrap") if (path := shutil.which(name))]
    path = os.pathsep.join(dict.fromkeys([str(PINNED), *tools, "/usr/bin", "/bin"]))
    return {"HOME": str(home), "PATH": path, "TMPDIR": str(home / "tmp"), "LANG": "C.UTF-8", **env}


def _refuse_a_real_network():
    with socket.socket() as handle:
        for _, name in socket.if_nameindex():
            _, flags = struct.unpack("16sH22x", fcntl.ioctl(handle, _SIOCGIFFLAGS, struct.pack("40s", name.encode())))
            if flags & _IFF_UP and name != "lo":
                pytest.fail("Agent CLIs run only without a network. Run pytest under ops/loopback-only.", pytrace=False)


def _claude(url):
    switches = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY")
    env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy", "CLAUDE_CODE_AUTO_COMPACT_WINDOW": "100000"}
    return env | dict.fromkeys(switches, "1"), {}


def _codex(url):
    settings = f"""\
model_provider = "scripted"
model_auto_compact_token_limit = 90000
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
"""
    return {"SCRIPTED_KEY": "dummy"}, {".codex/config.toml": settings}


def _opencode(url):
    model = {"limit": {"context": 100_000, "output": 4000}, "cost": {"input": 3, "output": 15}}
    options = {"baseURL": f"{url}/v1", "apiKey": "dummy"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"model": model}}
    settings = {"model": "scripted/model", "autoupdate": False, "share": "disabled", "provider": {"scripted": provider}}
    env = {
        f"OPENCODE_DISABLE_{name}": "1" for name in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    }
    return env | {"npm_config_offline": "true"}, {".config/opencode/opencode.json": json.dumps(settings)}


def _gemini(url):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        # Otherwise a router and a loop checker make requests of their own.
        "model": {"name": "gemini-2.5-pro", "disableLoopDetection": True},
    }
    env = {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": url, "GEMINI_TELEMETRY_ENABLED": "false"}
    return env, {".gemini/settings.json": json.dumps(settings)}


_SET_UPS = {"claude": _claude, "codex": _codex, "opencode": _opencode, "gemini": _gemini}
