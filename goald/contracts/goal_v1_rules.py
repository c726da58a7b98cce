"""The rules of goal/v1 that span fields, and its warnings.

They read the YAML itself, not the models, so that one bad field hides none of them.
"""

import re
from collections.abc import Iterator

from goald.contracts.fields import is_blank, listed
from goald.contracts.names import TITLE_CHARS_MAX
from goald.contracts.plans import find_cycle
from goald.contracts.problems import Level, Report, quoted
from goald.contracts.shell_words import stopping_at_a_failure
from goald.contracts.yaml_reader import Mapping, Scalar, key_path, line_of

_ACTIVITY = re.compile(
    r"(keep|continue|improve|investigate|explore|work on|look into|try to|help|refactor as needed|clean up)\b", re.I
)
_VAGUE = re.compile(
    r"\b(fast|faster|quick|quickly|robust|clean|cleaner|better|properly|proper|nice|good|efficient|scalable|intuitive"
    r"|user-friendly|seamless|seamlessly|optimal|optimized|improved|reasonable|appropriate|correctly|works)\b",
    re.I,
)
_INVERTED_STOP = re.compile(r"(never|do not|don't) (stop|pause|escalate|ask)|keep (going|working)|continue\b", re.I)
_EXACT_VERSION = re.compile(r"(?:(?i:version)\W{1,5}|^v?|\bv|^#+ \[?)\d+\.\d+\.\d+(?!\.?\d)")
_JUDGED_KINDS = ("verifier", "human")


def check_rules(root: Mapping, report: Report) -> None:
    rules = _Rules(root, report)
    rules.required()
    rules.wording()
    rules.criteria()
    rules.plan()
    rules.unique_ids()
    rules.unused()


def _get(node: object, *keys: str) -> object:
    for key in keys:
        node = node.get(Scalar(key)) if isinstance(node, Mapping) else None
    return node


def _text(node: object, *keys: str) -> str:
    value = _get(node, *keys)
    return value.strip() if isinstance(value, str) else ""


def _texts(node: object, *keys: str) -> list[Scalar]:
    return [item for item in listed(_get(node, *keys)) if isinstance(item, Scalar)]


def _entries(node: object, *keys: str) -> list[Mapping]:
    return [item for item in listed(_get(node, *keys)) if isinstance(item, Mapping)]


class _Rules:
    def __init__(self, root: Mapping, report: Report) -> None:
        self._root = root
        self._report = report
        self._criteria = _entries(root, "criteria")
        self._invariants = _entries(root, "invariants")

    def _say(self, level: Level, owner: Mapping, keys: str, message: str, fix: str) -> None:
        location = tuple(keys.split("."))
        self._report.add(level, line_of(owner, location), message, fix, key_path((*owner.location, *location)))

    def required(self) -> None:
        fixes = {"intent": "Add `intent:` with the request in your own words.", "non_goals": "List at least one."}
        for key, fix in fixes.items():
            if not listed(_get(self._root, key)) and key not in _texts(self._root, "goald", "unstated"):
                self._say("error", self._root, key, f"`{key}` is required, but is missing or empty", fix)

    def wording(self) -> None:
        if len(_text(self._root, "title")) > TITLE_CHARS_MAX:
            message = f"the title is longer than {TITLE_CHARS_MAX} characters"
            self._say("warning", self._root, "title", message, "Shorten it; details belong in `outcome`.")
        if activity := _ACTIVITY.match(_text(self._root, "outcome")):
            message = f"the outcome starts with {quoted(activity[0])}, which is an activity and not an end state"
            self._say("warning", self._root, "outcome", message, "Say what is true when the work is done.")
        statements = [(entry, "statement") for entry in (*self._criteria, *self._invariants)]
        for owner, key in [(self._root, "outcome"), *statements]:
            if (vague := _VAGUE.search(_text(owner, key))) and not re.search(r"\d", _text(owner, key)):
                message = f"the {key} has the vague word {quoted(vague[0])} and no number"
                self._say("warning", owner, key, message, "Give a threshold, or name what can be observed.")
        for key in ("when", "escalate_when"):
            for rule in filter(_INVERTED_STOP.match, _texts(self._root, "stop", key)):
                message = f"the stop rule {quoted(rule)} says when not to stop"
                self._report.warning(rule.line, message, "State the case in which to stop.", f"stop.{key}")

    def criteria(self) -> None:
        essential = [entry for entry in self._criteria if _is_essential(entry)]
        if self._criteria and not essential:
            self._say("error", self._root, "criteria", "no criterion is essential", "Remove an `essential: false`.")
        elif essential and all(_kind(entry) in _JUDGED_KINDS for entry in essential):
            message = "no essential criterion has a check that the host can run"
            self._say("warning", self._root, "criteria", message, "Add a command, file, contains or absent check.")
        if _text(self._root, "verification", "mode").lower() == "host":
            for entry in (entry for entry in self._criteria if _kind(entry) == "verifier"):
                level: Level = "error" if _is_essential(entry) else "warning"
                message = f"{_text(entry, 'id')} needs the verifier, which `verification.mode: host` never calls"
                self._say(level, entry, "check", message, "Set the mode to host+verifier, or use another kind.")
        for entry in self._invariants:
            if _kind(entry) in _JUDGED_KINDS:
                message = f"an invariant needs a check that the host can run, not `{_kind(entry)}`"
                self._say("error", entry, "check.kind", message, "Move it to `criteria`, or use another kind.")
            if not _is_essential(entry):
                message = "an invariant is always essential"
                self._say("warning", entry, "essential", message, "Remove the key, or move it to `criteria`.")
        for entry in (*self._criteria, *self._invariants):
            self._check(entry)

    def _check(self, entry: Mapping) -> None:
        run = _text(entry, "check", "run")
        if "\n" in run.replace("\\\n", "") and not stopping_at_a_failure(run).startswith("set -e"):
            message = "the command has a line break, so each line runs by itself and only the last one's status counts"
            self._say("warning", entry, "check.run", message, "Join the lines with &&, or start with `set -e`.")
        for key in ("run", "pattern", "regex", "text", "path"):
            if isinstance(value := _get(entry, "check", key), Scalar) and value.quoted and "\u00a0" in value:
                message = f"`{key}` has a no-break space (U+00A0), which is not the same as a space"
                self._say("warning", entry, f"check.{key}", message, "Type its spaces again.")
        for keys in ("check.text", "check.expect.stdout_contains"):
            if entry.location[0] == "criteria" and _EXACT_VERSION.search(_text(entry, *keys.split("."))):
                message = "it names an exact version, so a patch release in the meantime would turn it red"
                self._say("warning", entry, keys, message, "If any patch will do, end the text after the minor number.")
        for keys in ("check.regex", "check.expect.stdout_regex"):
            if (pattern := _text(entry, *keys.split("."))).count("(?=.*") > 1 and not pattern.startswith("(?s"):
                message = "`.` stops at a line's end, so all the lookaheads must match in one line"
                self._say("warning", entry, keys, message, "Write a criterion for each, or start with (?s).")
        for key in ("stdout_contains", "stdout_regex"):
            expect = _get(entry, "check", "expect")
            if isinstance(expect, Mapping) and key in expect and is_blank(_get(expect, key)):
                self._say("error", expect, key, f"`{key}` is empty", "Give it a value in single quotes, or remove it.")
        needles = [key for key in ("text", "regex") if not is_blank(_get(entry, "check", key))]
        if _kind(entry) == "contains" and not needles:
            self._say("error", entry, "check", "a contains check needs `text` or `regex`", "Add one, in single quotes.")
        elif _kind(entry) == "contains" and len(needles) > 1:
            message = "`regex` is ignored, because `text` is given too"
            self._say("warning", entry, "check.regex", message, "To require both, write two criteria.")

    def plan(self) -> None:
        steps = _entries(self._root, "plan")
        criterion_ids = {_text(entry, "id") for entry in (*self._criteria, *self._invariants)}
        needs = {_text(step, "id"): [name.strip() for name in _texts(step, "depends_on")] for step in steps}
        for step in steps:
            for key, noun, known in (("proves", "criterion", criterion_ids), ("depends_on", "step", needs.keys())):
                for name in _texts(step, key):
                    if name.strip() not in known:
                        meant = name.upper() if name.upper() in known else None
                        fix = f"Did you mean `{meant}`?" if meant else f"List ids as [{noun[0].upper()}1], or add it."
                        self._say("error", step, key, f"`{key}` names {quoted(name)}, which is no {noun} here", fix)
        if cycle := find_cycle(needs):
            step = next(step for step in steps if _text(step, "id") == cycle[0])
            message = f"the plan has a cycle: {quoted(' -> '.join(cycle))}"
            self._say("error", step, "depends_on", message, "Remove one of these dependencies.")

    def unique_ids(self) -> None:
        for ids in (self._ids("criteria", "invariants"), self._ids("plan"), self._ids("assumptions"), self._tasks()):
            first_lines: dict[str, int] = {}
            for name, line, path in ids:
                if name in first_lines:
                    message = f"duplicate id {quoted(name)}; it is already used on line {first_lines[name]}"
                    self._report.error(line, message, "Give each an id of its own.", path)
                first_lines.setdefault(name, line)

    def _ids(self, *keys: str) -> Iterator[tuple[str, int, str]]:
        for key in keys:
            for index, entry in enumerate(listed(_get(self._root, key))):
                name = _text(entry, "id") or (f"A{index + 1}" if key == "assumptions" else "")
                if name and isinstance(entry, Mapping | Scalar):
                    line = line_of(entry, ("id",)) if isinstance(entry, Mapping) else entry.line
                    yield name, line, f"{key}[{index}].id"

    def _tasks(self) -> Iterator[tuple[str, int, str]]:
        for index, task in enumerate(listed(_get(self._root, "cleo", "tasks"))):
            if isinstance(task, Mapping | Scalar) and (name := _text(task) or _text(task, "id")):
                yield name, task.line, f"cleo.tasks[{index}]"

    def unused(self) -> None:
        for task in _entries(self._root, "cleo", "tasks"):
            if "acs" in task:
                self._say("warning", task, "acs", "`acs` is deprecated", "Link each criterion with its own `proves`.")
        for key in ("visit_new_projects", "continue_past_budget"):
            if _text(self._root, "autonomy", key).lower() == "true":
                message = f"`autonomy.{key}` has no effect: goald leaves that to the owner"
                self._say("warning", self._root, f"autonomy.{key}", message, "Remove it.")


def _is_essential(entry: Mapping) -> bool:
    return _text(entry, "essential").lower() != "false"


def _kind(entry: Mapping) -> str:
    return _text(entry, "check", "kind").lower()
