"""Works out which agent CLI runs an agent, from its `### Executor` and the configuration."""

import re
from collections.abc import Callable
lazy from importlib.metadata import entry_points

from goald.contracts.problems import Report, letters, nearest, quoted
from goald.contracts.waves import values
from goald.contracts.waves.outline import Line, Section, UnusedSettings
from goald.contracts.waves.settings import Config, Profile
from goald.domain.waves.plan import Executor
from goald.units import parse_duration

_CLIS = ("claude", "codex", "gemini", "opencode")
_USED = ("id", "profile", "model", "fallbacks", "retry-policy", "allow-fallback-on-retry", "budget.minutes")
_VENDOR_KEYS = {
    "codex": "command sandbox profile_name config search images add_dirs json ephemeral",
    "claude": "command agent permission_mode permission_prompt_tool effort max_turns mcp_config settings settings_json "
    "hooks_json allowed_http_hook_urls output_format allowed_tools disallowed_tools",
    "opencode": "command agent attach files format steps instructions permission config_json",
}
_UNUSED = ("tags", "budget.turns", *(f"{cli}.{key}" for cli, keys in _VENDOR_KEYS.items() for key in keys.split()))
_KEYS = {letters(key): key for key in (*_USED, *_UNUSED)}
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


class ExecutorReader:
    def __init__(self, config: Config, report: Report, unused: UnusedSettings, *, open_keys: bool) -> None:
        self._config = config
        self._report = report
        self._unused = unused
        self._open_keys = open_keys  # The dialect with front matter has no fixed list of keys.
        self._missing_profiles: set[str] = set()

    def read(self, section: Section | None, role: str) -> Executor:
        given = values.keyed(values.bullets(section, self._report), self._entry, self._report)
        lines = {key: Line(line, text) for key, (text, line) in given.items()}
        for key in (key for key in lines if key not in _USED):
            self._unused.warn(lines[key].number, key)
        profile = self._profile(lines.get("profile"))
        policy = self._config.runtime_policy
        cli = self._one(lines.get("id"), _cli) or profile.id or _implied_cli(lines)
        cli = (cli or policy.default_executor_by_role.get(role, "")).lower() or None
        if cli == "local":
            self._unused.warn(section.line if section else None, "id: local", "Use --agent-cmd for a script.")
            cli = None
        vendors = {"claude": self._config.executors.claude, "opencode": self._config.executors.opencode}
        vendor_model = vendors[cli].model if cli in vendors else None
        return Executor(
            cli=cli,
            model=self._one(lines.get("model"), values.bare) or profile.model or vendor_model,
            fallbacks=tuple(name for name in self._fallbacks(lines, profile) if name not in (cli, "local")),
            minutes=self._one(lines.get("budget.minutes"), _minutes) or profile.budget.minutes,
        )

    def _entry(self, text: str) -> tuple[str, str]:
        key, value = values.pair(values.single_line(text))
        if letters(key) in _KEYS or self._open_keys:
            return _KEYS.get(letters(key), key), value
        meant = nearest(key, _KEYS.values())
        fix = f"Did you mean `{meant}`?" if meant else f"Use one of {', '.join(_USED)}."
        raise values.Unreadable(f"{quoted(key)} is not an executor setting", fix)

    def _one[T](self, line: Line | None, read: Callable[[str], T]) -> T | None:
        return next(iter(values.each([line] if line else [], read, self._report)), None)

    def _profile(self, line: Line | None) -> Profile:
        name = self._one(line, values.bare)
        profiles = self._config.executors.profiles
        if line and name and name not in profiles and name not in self._missing_profiles:
            self._missing_profiles.add(name)
            fix = "Define it under executors.profiles in wave.config.json, or name the agent CLI with `id`."
            self._report.warning(line.number, f"the executor profile {quoted(name)} is not defined", fix)
        return profiles.get(name or "") or Profile()

    def _fallbacks(self, lines: dict[str, Line], profile: Profile) -> list[str]:
        own = values.each(values.split_commas([lines["fallbacks"]] if "fallbacks" in lines else []), _cli, self._report)
        policies = ("sticky", "fallback-allowed")
        policy = self._one(lines.get("retry-policy"), lambda text: values.choice(text, policies, "retry policy"))
        answer = self._one(lines.get("allow-fallback-on-retry"), lambda text: values.choice(text, _YES + _NO, "answer"))
        allowed = answer in _YES if answer else profile.allow_fallback_on_retry
        if allowed is False or (allowed is None and (policy or profile.retry_policy) == "sticky"):
            return []
        names = [*profile.fallbacks, *own] or self._config.runtime_policy.fallback_executor_order
        return list(dict.fromkeys(map(str.lower, names)))


def _cli(text: str) -> str:
    if (name := values.bare(text).lower()) in (*_CLIS, "local"):
        return name
    return values.choice(text, tuple(sorted({*_CLIS, *entry_points(group="goald.agents").names})), "agent CLI")


def _implied_cli(lines: dict[str, Line]) -> str | None:
    """A model is of use to one CLI only, so `codex.search` or `profile: review-codex` is taken to name it."""
    words = {key.partition(".")[0] for key in lines}
    if "profile" in lines:
        words.update(re.findall(r"[a-z]+", lines["profile"].text.lower()))
    named = words.intersection(_CLIS)
    return named.pop() if len(named) == 1 else None


def _minutes(text: str) -> float:
    written = values.bare(text)
    try:
        return parse_duration(written if re.search("[A-Za-z]", written) else f"{written}m") / 60
    except ValueError:
        raise values.Unreadable(f"{quoted(text)} is not a time above zero", "Give minutes, such as 45.") from None
