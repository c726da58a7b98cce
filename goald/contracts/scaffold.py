"""Drafts a contract from a template and from how the repository's own commands fared when they were tried."""

import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from goald.contracts.names import title_from
from goald.contracts.render import to_yaml
from goald.contracts.repository import Role, find_commands
from goald.domain.contract import AbsentCheck, Check, CommandCheck, Contract, Criterion, Step, VerifierCheck


class Trial(NamedTuple):
    command: str
    result: Literal["passes", "fails", "timed out", "cannot run"]
    seconds: float


class Template(NamedTuple):
    cue: str  # Words that suggest it.
    words: str  # The goal, if the owner gives none.
    statement: str
    ask: str
    non_goal: str
    steps: tuple[str, str]
    advice: str


TEMPLATES = {
    "speedup": Template(
        r"speed|faster|slow|latency|perf",
        "The slowest path takes less time than at the start",
        "A measurement before and after, under the same conditions, shows the gain",
        "Do the files hold a repeatable benchmark, and its figures before and after, that show this?",
        "Changing results, or the conditions of the measurement",
        ("Measure and profile the starting point", "Remove the main cost and measure again"),
        "State the target as a check: {kind: command, run: 'your-benchmark --max-ms 200', runs: 3}",
    ),
    "migration": Template(
        r"migrat|upgrade|replace|port\b",
        "Nothing uses the old interface any more",
        "Every use of the old way is converted",
        "Is every use converted, with no shim or leftover of the old way?",
        "Changes of behaviour, and new features",
        ("List every use of the old way", "Convert them and remove the old way"),
        "Name what must be gone: {kind: absent, pattern: 'old_name', paths: [src]}",
    ),
    "refactor": Template(
        r"refactor|extract|split|renam|simplif|clean",
        "The code has its new structure and behaves as before",
        "The code has the structure that was asked for",
        "Does the code have this structure, with no old copy left and no change of behaviour?",
        "Changes of behaviour, and new features",
        ("Cover the present behaviour with tests", "Restructure in small steps"),
        "Pin what must not move, as an invariant: {kind: diff, paths: [api/]}",
    ),
    "bugfix": Template(
        r"fix|bug|crash|broken|fail|regress|pass",
        "The test suite passes",
        "A new test reproduces the bug, and the cause is fixed",
        "Is there a test that would fail without the fix, and does the fix remove the cause?",
        "Refactoring or features beyond the fix",
        ("Reproduce the bug with a failing test", "Fix its cause"),
        "If one test shows the bug, name it: {kind: command, run: 'your-runner that-test'}",
    ),
    "feature": Template(
        r"",
        "The new feature is in place and tested",
        "The feature is implemented, and tests exercise it",
        "Is this implemented in full, with tests that exercise it and no stubs?",
        "Changes to unrelated behaviour",
        ("Write tests for the new behaviour", "Implement it"),
        "Add a criterion for each scenario: {kind: command, run: 'your-runner that-test'}",
    ),
}
_NOUNS: dict[Role, str] = {"test": "test suite", "lint": "linter", "types": "type check", "bench": "benchmark"}


def template_for(words: str) -> str:
    """The template that the first telling word suggests."""
    cues = {name: re.search(rf"\b(?:{t.cue})", words, re.IGNORECASE) for name, t in TEMPLATES.items() if t.cue}
    starts = {name: cue.start() for name, cue in cues.items() if cue}
    if re.match(r"(add|implement|support|create|build)\b", words, re.IGNORECASE) or (words and not starts):
        return "feature"
    return min(starts, key=lambda name: starts[name], default="bugfix")


def try_commands(project: Path, template: str, run: Callable[[str], Trial]) -> dict[Role, Trial]:
    """For each role that the template uses, the first candidate that can run here, or else the likeliest."""
    trials: dict[Role, Trial] = {}
    for role, candidates in find_commands(project).items():
        for command in candidates if role in _NOUNS and (role != "bench" or template == "speedup") else ():
            trial = run(command)
            if trial.result != "cannot run":
                trials[role] = trial
                break
            trials.setdefault(role, trial)
    return trials


def draft(goal_id: str, words: str, template: str, trials: dict[Role, Trial], project: Path) -> str:
    """The text of a goal/v1 file, with advice in comments."""
    shape = TEMPLATES[template]
    goal = words or shape.words
    criteria: list[tuple[str, Check]] = []
    invariants: list[tuple[str, Check]] = []
    notes = [shape.advice]
    for role, trial in sorted(trials.items(), key=lambda entry: list(_NOUNS).index(entry[0])):
        is_target = role == "bench" or (role == "test" and template in ("bugfix", "feature"))
        if trial.result == "cannot run" or (trial.result == "fails" and role in ("lint", "types")):
            notes.append(f"Left out, because it {trial.result} now: {trial.command}")
        elif is_target or trial.result == "fails":
            criteria.append((f"The {_NOUNS[role]} passes", _command(trial)))
        else:
            invariants.append((f"The {_NOUNS[role]} still passes", _command(trial)))
    if template == "migration" and (old := _old_name(words)):
        criteria.append((f"`{old}` appears nowhere", AbsentCheck(re.escape(old))))
    # A red suite is the proof of a bug fix. Otherwise the commands alone would not show that the work is done.
    if not (template == "bugfix" and "test" in trials and trials["test"].result == "fails"):
        criteria.append((shape.statement, VerifierCheck(f"{shape.ask} The goal: {goal}")))
    numbered = [Criterion(f"C{n}", statement, check) for n, (statement, check) in enumerate(criteria, 1)]
    kept = [Criterion(f"I{n}", statement, check, invariant=True) for n, (statement, check) in enumerate(invariants, 1)]
    benchmarks = [name for name in ("bench", "benches", "benchmarks") if os.path.isdir(project / name)]
    contract = Contract(
        id=goal_id,
        title=title_from(goal),
        outcome=goal,
        intent=goal,
        criteria=(*numbered, *kept),
        non_goals=(shape.non_goal,),
        protect=tuple(f"{name}/**" for name in benchmarks if template == "speedup" and "bench" in trials),
        plan=(Step("S1", shape.steps[0]), Step("S2", shape.steps[1], "", tuple(c.id for c in numbered), ("S1",))),
    )
    return to_yaml(contract) + "".join(f"\n# {note}" for note in notes) + "\n"


def _command(trial: Trial) -> CommandCheck:
    ample_s = 3600 if trial.result == "timed out" else 60 * math.ceil(trial.seconds * 5 / 60)
    return CommandCheck(trial.command, timeout_s=max(ample_s, CommandCheck("").timeout_s))


def _old_name(words: str) -> str | None:
    """The name to be rid of, if it is spelt like code. A plain word would match too much."""
    named = re.search(r"\b(?:from|replace) (`[^`]+`|\S+) (?:to|with|by) (.*)", words, re.IGNORECASE)
    if not named or not re.search(r"`|\w[._]\w|[a-z][A-Z]", named[1]):
        return None
    old = named[1].strip("`")
    return None if old in named[2] else old
