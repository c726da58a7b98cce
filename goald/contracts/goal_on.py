"""A goal-on brief as a contract. Its ticks, evidence, status and turn count are the agent's word, and are left out."""

import os
import re
import shlex
from pathlib import Path

from goald.contracts import markdown
from goald.contracts.imported import Importer
from goald.contracts.markdown import Item, Line, Section
from goald.contracts.names import slug, title_from
from goald.contracts.problems import Level, Report, letters, nearest, quoted, read_text
from goald.domain.contract import AbsentCheck, Budget, CommandCheck, Contract, Step
from goald.errors import Invalid
from goald.repos import find_repository

TURN_BUDGET_DEFAULT = 8
_SECTIONS = {name.lower(): name for name in ("Task", "Scope", "Constraints", "Outcome", "Stop Rules")}
_SECTIONS |= {"verification evidence": "Evidence", "outcomes": "Outcome", "stop rule": "Stop Rules"}
_KEYS = ("status", "route", "turn_budget", "turns_used", "branch", "workspace", "repo", "worktree", "plan")
_STATUS_NOTES = {
    "done": "this brief is finished; running it starts the goal anew",
    "failed": "this brief has failed; running it starts the goal anew, with its whole turn budget",
    "cleared": "this brief was abandoned; running it starts the goal anew",
    "pendingapproval": "this brief awaits your approval; running it approves it",
    "needsdecision": "this brief awaits a decision of yours; running it goes on without one",
}
_ONLY_A_PULL_REQUEST = re.compile(
    r"(an? |the )?(draft )?(PR|pull request) (is |has been )?(open(ed)?|raised|created|exists)"
    r"( (on|for|from|against) \S+){0,2}\.?",
    re.IGNORECASE,
)


class _Header:
    """The lines between `---` and `---`. goal-on reads them one by one, not as YAML."""

    def __init__(self, lines: list[Line], report: Report) -> None:
        self._values: dict[str, Line] = {}
        rules = [line.number for line in lines if line.text.strip() == "---"]
        first_heading = next((line.number for line in lines if line.text.startswith("##")), len(lines))
        self.end = rules[1] if len(rules) > 1 and rules[1] < first_heading else 0
        if not self.end:
            fix = "Start the file with `---`, lines such as `route: artifact`, and `---` again."
            report.error(1, "the brief has no header between two `---` lines", fix)
        for line in (line for line in lines if line.number < self.end and not line.text.lstrip().startswith("#")):
            typed, colon, value = line.text.partition(":")
            key = next((key for key in _KEYS if letters(key) == letters(typed)), None)
            value = re.split(r"(?:^|\s)#", value, maxsplit=1)[0].strip().strip("\"'")
            if key and self.get(key) not in ("", value):
                report.error(line.number, f"`{key}` appears twice in the header", "Keep one.")
            elif key:
                self._values[key] = line._replace(text=value)
            elif colon and (meant := nearest(typed, _KEYS)):
                say = report.error if meant in ("turn_budget", "route") else report.warning
                say(line.number, f"unknown key {quoted(typed)} in the header", f"Did you mean `{meant}`?")

    def get(self, key: str) -> str:
        value = self._values[key].text if key in self._values else ""
        return "" if value.upper().startswith("TBD") or "<" in value else value

    def line(self, key: str) -> int:
        return self._values[key].number if key in self._values else 1


def read_goal_on(text: str, importer: Importer) -> Contract | None:
    report, lines = importer.report, markdown.lines_of(text)
    header = _Header(lines, report)
    parts: dict[str, list[Line]] = {name: [] for name in _SECTIONS.values()}
    outcome: list[Item] = []
    for name, section in markdown.sections([line for line in lines if line.number > header.end], _SECTIONS):
        parts[name] += section.lines
        if name == "Outcome":
            outcome += _outcome_items(section, importer)
    task = markdown.body(parts["Task"])
    for name, content in (("Task", task), ("Outcome", outcome)):
        if not content:
            line = parts[name][0].number if parts[name] else header.end or 1
            what = "one sentence" if name == "Task" else "items such as - [ ] `make test` passes"
            report.error(line, f"the section `## {name}` is missing or empty", f"Add it, with {what}.")
    _check_status(header, report)
    _check_repository(header, importer)
    is_code, branch = _is_code_route(header, report), header.get("branch")
    isolated = header.get("workspace").lower() == "worktree"
    importer.add_evidence([item for item in outcome if not (is_code and _ONLY_A_PULL_REQUEST.fullmatch(item.text))])
    plan = _plan(header, importer, isolated)
    if is_code:
        statement = f"A pull request, draft or not, is open or merged for {branch or 'the branch'}"
        importer.add(statement, _pull_request(branch))
    if outcome and not importer.criteria:
        fix = "Add an item such as - [ ] `make test` passes."
        report.error(outcome[0].line, "the Outcome names nothing to check", fix)
    budget = Budget(rounds=_turn_budget(header, report))
    if report.failed:
        return None
    handing_in = (
        f"Commit your own changes, and none that were there before, on {branch or 'a new branch'}; push it and open "
        "a draft pull request; do not merge it, or wait for the merge"
    )
    return Contract(
        id=slug(branch.removeprefix("goal/") or task),
        title=title_from(task),
        outcome=task,
        intent=task,
        criteria=importer.criteria,
        scope_in=_texts(parts["Scope"]),
        constraints=_texts(parts["Constraints"]) + ((handing_in,) if is_code else ()),
        plan=plan,
        budget=budget,
        escalate_when=_texts(parts["Stop Rules"]),
        isolated=isolated,
        branch=branch or None,
    )


def _outcome_items(section: Section, importer: Importer) -> list[Item]:
    """Every box up to the next of the six headings, as in goal-on, and the list items and commands beside them."""
    own, others = map(markdown.items, markdown.split_at_stranger(section))
    has_boxes = any(item.has_box for item in own)
    kept = []
    for item in own:
        is_remark = item.depth < 0 and not item.is_code and (has_boxes or item.text.startswith("("))
        if not is_remark or importer.find(item.text, is_evidence=True).checks:
            kept.append(item)
        elif not item.text.endswith((":", ")")):
            importer.report.warning(item.line, f"{quoted(item.text)} is no item, so it is not checked", "Add `- [ ]`.")
    return kept + [item for item in others if item.has_box]


def _texts(lines: list[Line]) -> tuple[str, ...]:
    return tuple(item.text for item in markdown.items(lines))


def _check_status(header: _Header, report: Report) -> None:
    status = header.get("status")
    if note := _STATUS_NOTES.get(letters(status)):
        report.warning(header.line("status"), f"the status is {status}: {note}", "If that is meant, set it to ACTIVE.")
    elif status and letters(status) != "active":
        report.warning(header.line("status"), f"the unknown status {quoted(status)} counts as ACTIVE", "Write ACTIVE.")


def _is_code_route(header: _Header, report: Report) -> bool:
    route = header.get("route").lower()
    if route not in ("", "code", "artifact"):
        message = f"the route {quoted(route)} does not say whether a pull request is required"
        report.error(header.line("route"), message, "Write code or artifact.")
    return route == "code"


def _turn_budget(header: _Header, report: Report) -> int:
    typed = header.get("turn_budget")
    if (number := re.fullmatch(r"0*([1-9][0-9]{0,8})(?:\.0+| turns?)?", typed)) is not None:
        return int(number[1])
    if typed:
        message = f"`turn_budget` is {quoted(typed)}, so the default of {TURN_BUDGET_DEFAULT} applies"
        report.warning(header.line("turn_budget"), message, "Give a whole number above zero.")
    return TURN_BUDGET_DEFAULT


def _check_repository(header: _Header, importer: Importer) -> None:
    """Work in the wrong repository is refused. A folder that is not here may only be from another machine."""
    places = {key: place for key in ("worktree", "repo") if os.path.isabs(place := os.path.expanduser(header.get(key)))}
    if not importer.project or not places or _project_of(importer.project) in map(_project_of, places.values()):
        return
    key, place = places.popitem()
    message = f"the brief is for {quoted(place)}, but goald would work in {quoted(importer.project)}"
    level: Level = "error" if os.path.isdir(place) else "warning"
    importer.report.add(level, header.line(key), message, f"Run goalctl in that folder, or correct `{key}:`.")


def _project_of(folder: str | Path) -> Path:
    repository = find_repository(str(folder)) if os.path.isdir(folder) else None
    return Path(repository.project) if repository else _real(str(folder))


def _real(path: str) -> Path:
    return Path(os.path.realpath(path))


def _pull_request(branch: str) -> CommandCheck:
    # With an empty --head, gh would list the pull requests of every branch.
    find_branch, head = (
        ("", shlex.quote(branch)) if branch else ("branch=$(git symbolic-ref --short HEAD) && ", '"$branch"')
    )
    run = f"{find_branch}gh pr list --head {head} --state all --limit 30 --json state"
    return CommandCheck(run, stdout_regex=r"\b(OPEN|MERGED)\b", timeout_s=60)


def _plan(header: _Header, importer: Importer, isolated: bool) -> tuple[Step, ...]:
    if not (name := header.get("plan")):
        return ()
    try:
        if not os.path.isabs(name):
            raise Invalid("relative-plan", f"{quoted(name)} is not an absolute path")
        steps = _steps(markdown.lines_of(read_text(Path(name))))
    except Invalid as error:
        importer.report.warning(header.line("plan"), f"the plan is left out: {error.message}", "Correct `plan:`.")
        return ()
    project = importer.project.resolve() if importer.project else None
    if steps and project and not isolated and _real(name).is_relative_to(project):
        unticked = AbsentCheck(r"^\s*[-*] \[ \]", (str(_real(name).relative_to(project)),))
        importer.add("Every step of the plan file is ticked", unticked)
    elif steps:
        importer.uncheckable.append("The plan file is outside the workspace, so its ticks are not required")
    return steps


def _steps(lines: list[Line]) -> tuple[Step, ...]:
    """A step for each heading with boxes below it; without headings, one for each box."""
    groups: list[tuple[str, list[Line]]] = [("", [])]
    for line in lines:
        if markdown.heading_level(line):
            groups.append((line.text.strip("# ") if line.text.startswith("##") else "", []))
        else:
            groups[-1][1].append(line)
    steps: list[tuple[str, str]] = []
    for heading, group in groups:
        boxes = [item for item in markdown.items(group) if item.has_box]
        if heading and boxes:
            steps.append((heading, "\n".join(f"- {box.text}" for box in boxes)))
        else:
            steps += [(box.text, "") for box in boxes]
    return tuple(Step(f"S{number}", title, detail) for number, (title, detail) in enumerate(steps, 1))
