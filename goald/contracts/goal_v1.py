"""A goal/v1 file as a contract."""

import os
import shlex
from pathlib import Path
from typing import get_args

from goald.contracts import goal_v1_checks as checks
from goald.contracts import goal_v1_model as model
from goald.contracts.fields import validated
from goald.contracts.goal_v1_rules import check_rules
from goald.contracts.names import folder_id
from goald.contracts.problems import Report, quoted
from goald.contracts.protected_work import warn_of_protected_work
from goald.contracts.shell_words import stopping_at_a_failure
from goald.contracts.yaml_reader import Location, Mapping, Scalar, line_of, read_yaml
from goald.domain import contract as domain
from goald.files import read_untrusted

_PROSE_KEYS = ("title", "statement", "outcome", "why", "verbatim", "rationale", "detail", "ask", "when")
_AMEND_CEILINGS: dict[str, tuple[domain.AmendClass, ...]] = {
    "conservative": (),
    "standard": ("timeout", "recover"),
    "full": get_args(domain.AmendClass),
}


def read_goal_v1(text: str, path: Path, project: Path | None, report: Report) -> domain.Contract | None:
    root = read_yaml(text, report, _is_prose)
    if root is None:
        return None
    goal = validated(model.GoalFile, root, report)
    check_rules(root, report)
    _check_folder(root, path, report)
    holdouts = _holdouts(root, path, project, report)
    if goal is None:
        return None
    contract = _contract(goal, holdouts, _autonomy(goal.autonomy, root, report))
    warn_of_protected_work(contract, project, report, lambda index: line_of(root, ("protect", index)))
    return contract


def _is_prose(location: Location) -> bool:
    return location[-1] in _PROSE_KEYS or location[0] in ("assumptions", "meta", "scope", "stop")


def _check_folder(root: Mapping, path: Path, report: Report) -> None:
    folder, name = folder_id(path), root.get(Scalar("id"))
    if folder and isinstance(name, Scalar) and name.strip() != folder:
        message = f"the id {quoted(name)} differs from the name of its directory, {quoted(folder)}"
        report.error(name.line, message, "Change the id, or rename the directory.", "id")


def _holdouts(root: Mapping, path: Path, project: Path | None, report: Report) -> tuple[str, ...]:
    value = root.get(Scalar("holdout"))
    commands = []
    for name in value if isinstance(value, list) else [value]:
        if not isinstance(name, Scalar) or not name.strip():
            continue
        script = Path(os.path.abspath((project or path.parent) / os.path.expanduser(name.strip())))
        if project and any(
            Path(os.path.realpath(p)).is_relative_to(project.resolve()) for p in (script, script.parent)
        ):
            message = f"the hold-out script {quoted(name)} is inside the repository, where the agent can read it"
            report.error(name.line, message, "Move it outside the repository.", "holdout")
        elif not os.path.isfile(script):
            fix = "Give the path of a script outside the repository: absolute, or relative to the project's root."
            message = f"there is no hold-out script at {quoted(script)}"
            report.add("error" if project else "warning", name.line, message, fix, "holdout")
        commands.append(shlex.join([*_interpreter(script), str(script)]))
    return tuple(commands)


def _interpreter(script: Path) -> list[str]:
    """What runs a script that was saved without the right to execute it."""
    if os.access(script, os.X_OK):
        return []
    try:
        first_line = read_untrusted(script.resolve(), 2**24).partition(b"\n")[0].decode()
    except OSError, ValueError, RuntimeError:
        return []
    if first_line.startswith("#!"):
        return first_line[2:].split()
    return ["python3" if script.suffix == ".py" else "sh"]


def _autonomy(given: model.Autonomy, root: Mapping, report: Report) -> domain.Autonomy:
    on_stall, amend = given.on_stall or "pause", tuple(dict.fromkeys(given.amend or ()))
    if given.level:
        ceiling = _AMEND_CEILINGS[given.level]
        may_continue = given.level != "conservative"
        wider = {"amend": not set(amend) <= set(ceiling), "on_stall": on_stall == "continue" and not may_continue}
        for key in (key for key, is_wider in wider.items() if is_wider):
            message = f"`autonomy.{key}` asks for more than the level `{given.level}` allows, and the level wins"
            report.warning(line_of(root, ("autonomy", key)), message, "Raise or remove the level.", f"autonomy.{key}")
        on_stall = (given.on_stall or "continue") if may_continue else "pause"
        amend = ceiling if given.amend is None else tuple(name for name in amend if name in ceiling)
    return domain.Autonomy(given.questions, given.on_user_message, given.on_interrupt, on_stall, amend)


def _check(check: checks.AnyCheck) -> domain.Check:
    match check:
        case checks.Command():
            expect = check.expect
            return domain.CommandCheck(
                stopping_at_a_failure(check.run),
                expect.exit,
                expect.stdout_contains,
                expect.stdout_regex,
                check.timeout,
                check.runs,
                check.live,
            )
        case checks.File():
            return domain.FileCheck(check.path, check.exists)
        case checks.Contains():
            return domain.ContainsCheck(check.path, check.text, None if check.text else check.regex)
        case checks.Absent():
            return domain.AbsentCheck(check.pattern, check.paths)
        case checks.Diff():
            return domain.DiffCheck(check.paths)
        case checks.Question():
            return domain.VerifierCheck(check.ask) if check.kind == "verifier" else domain.HumanCheck(check.ask)


def _contract(goal: model.GoalFile, holdouts: tuple[str, ...], autonomy: domain.Autonomy) -> domain.Contract:
    criteria = [domain.Criterion(c.id, c.statement, _check(c.check), c.essential) for c in goal.criteria]
    criteria += [domain.Criterion(c.id, c.statement, _check(c.check), invariant=True) for c in goal.invariants]
    budget, scope, stop, extra = goal.budget, goal.scope, goal.stop, goal.goald
    review = goal.verification
    return domain.Contract(
        id=extra.id or goal.id,
        title=goal.title,
        outcome=goal.outcome,
        criteria=tuple(criteria),
        intent=goal.intent.verbatim if goal.intent else "",
        why=goal.why,
        priority=goal.priority,
        supersedes=goal.supersedes,
        workspace=goal.workspace,
        scope_in=scope.in_,
        scope_out=scope.out,
        non_goals=goal.non_goals,
        constraints=goal.constraints,
        protect=goal.protect,
        allow_test_edits=goal.allow_test_edits,
        holdouts=holdouts,
        assumptions=tuple(
            domain.Assumption(a.id or f"A{number}", a.text, a.rationale, a.reversible, a.status)
            for number, a in enumerate(goal.assumptions, 1)
        ),
        plan=tuple(domain.Step(s.id, s.title, s.detail, s.proves, s.depends_on) for s in goal.plan),
        step_per_round=extra.step_per_round,
        budget=domain.Budget(budget.turns, budget.wall, budget.tokens, budget.cost_usd),
        stop_when=stop.when,
        escalate_when=stop.escalate_when,
        autonomy=autonomy,
        verification=domain.Verification(review.mode, review.max_rejections, review.read, review.model),
        background=extra.background,
        isolated=extra.isolated,
        branch=extra.branch,
    )
