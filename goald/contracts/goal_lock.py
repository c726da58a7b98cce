"""A goal-lock input sheet, Full or Quick, as a contract."""

import re

from goald.contracts import markdown
from goald.contracts.imported import Importer, evidence_items
from goald.contracts.markdown import Item, Line, Section
from goald.contracts.names import slug, title_from
from goald.contracts.problems import letters, nearest, quoted
from goald.contracts.prose_budget import read_budget
from goald.contracts.prose_scope import SIDE, Scope, read_scope
from goald.domain.contract import Contract

_QUICK_FIELDS = ("GOAL", "DONE EVIDENCE", "SCOPE")
_FULL_FIELDS = (*_QUICK_FIELDS, "CONTEXT", "STARTING POINT", "CONSTRAINTS")
_FIELDS = {name.lower(): name for name in (*_FULL_FIELDS, "BUDGET", "EVAL TYPE")}
_FIELDS |= {"starting points": "STARTING POINT", "constraint": "CONSTRAINTS"}
_FIELDS |= {"scope include": "SCOPE Include", "scope exclude": "SCOPE Exclude"}  # As the task templates have them.
_SHEET_TITLE = re.compile(r"[#*\s]*goal\s*(?:(input sheet)|\(?quick\)?)(?:\W.*)?", re.IGNORECASE)
_SWITCHES = {
    r"(new )?dep(endencie)?s": "a new dependency",
    r"network|api\b": "a network or API call",
    r"commit|push|pr\b": "a commit, pull request or push",
    r"migration|db\b|database": "a migration or a database change",
    r"destructive": "a destructive action",
}
_ESCALATIONS = (
    "The goal turns out to be two or more goals",
    "Something that the work needs is missing from the sheet, or the sheet contradicts itself",
    "Something excluded from the scope would have to change",
    "A check contradicts an explicit instruction",
)
_SUBJECTIVE = re.compile(
    r"\b((works?|working|runs?|behaves?) (well|fine|properly|correctly|nicely|great|ok|as expected)|it (just )?works"
    r"|(looks?|feels?|seems?|is|are|be) (\w+ )?(good|nice|right|fine|great|better|cleaner|fast|faster|snappy|ok|happy"
    r"|satisfied|intuitive|polished|elegant)|good enough|should work|user-friendly|(high|good)[ -]quality"
    r"|code is (\w+ )?clean|everything works)\b",
    re.IGNORECASE,
)


def read_goal_lock(text: str, importer: Importer) -> Contract | None:
    sheet = _Sheet(markdown.lines_of(text), importer)
    goal = sheet.goal()
    sheet.evidence()
    included, excluded, protect = sheet.scope()
    constraints, forbidden = sheet.constraints()
    budget, other_limits = read_budget(sheet.items("BUDGET"), importer)
    if importer.report.failed:
        return None
    background = [f"{name.capitalize()}:\n{sheet.body(name)}" for name in _FULL_FIELDS[3:5] if sheet.body(name)]
    return Contract(
        id=slug(goal),
        title=title_from(goal),
        outcome=goal,
        intent=goal,
        criteria=importer.criteria,
        scope_in=included,
        scope_out=excluded,
        non_goals=(*excluded, "Flags, parameters or features that were not asked for, even in an included file"),
        constraints=(*constraints, *other_limits),
        protect=protect,
        budget=budget,
        escalate_when=(*_ESCALATIONS, *(f"The work would need {action}" for action in forbidden)),
        background="\n\n".join(background),
    )


class _Sheet:
    def __init__(self, lines: list[Line], importer: Importer) -> None:
        self._importer = importer
        self._report = importer.report
        titles = {line.number: title for line in lines if (title := _SHEET_TITLE.fullmatch(line.text[:200]))}
        self._fields: dict[str, Section] = {}
        for name, section in markdown.sections([line for line in lines if line.number not in titles], _FIELDS):
            own, others = markdown.split_at_stranger(section, SIDE.fullmatch)
            self._check_headings(others)
            if name.startswith("SCOPE "):
                own[0] = own[0]._replace(text=f"{name.removeprefix('SCOPE ')}: {own[0].text}")
                self._fields.setdefault("SCOPE", section._replace(lines=[])).lines.extend(own)
                continue
            if self.body(name):
                message = f"{name} appears twice, but a sheet holds one goal"
                self._report.error(section.line, message, "Merge the two, or give each goal a file of its own.")
            self._fields[name] = section._replace(lines=own)
        is_full = any(title[1] and "quick" not in title[0].lower() for title in titles.values())
        for name in _FULL_FIELDS if is_full else _QUICK_FIELDS:
            if not self.body(name):
                line = self._fields[name].line if name in self._fields else min(titles, default=1)
                quick = "" if name in _QUICK_FIELDS else " Or title the sheet `## GOAL (Quick)`, which does without."
                self._report.error(line, f"{name} is missing or not filled in", f"Fill in `### {name}`.{quick}")

    def _check_headings(self, lines: list[Line]) -> None:
        for line in filter(markdown.heading_level, lines):
            if meant := nearest(markdown.heading_words(line), _FIELDS.values()):
                self._report.error(line.number, f"unknown field {quoted(line.text)}", f"Did you mean {meant}?")
            else:
                self._report.warning(line.number, f"the section {quoted(line.text)} is ignored", "Move it to CONTEXT.")

    def body(self, name: str) -> str:
        text = markdown.body(self._fields[name].lines) if name in self._fields else ""
        return "" if markdown.is_unfilled(text) else text

    def items(self, name: str) -> list[Item]:
        return markdown.items(self._fields[name].lines) if self.body(name) else []

    def goal(self) -> str:
        items = self.items("GOAL")
        listed = [item for item in items if item.depth == items[0].depth >= 0]
        text = items[0].text if len(items) == 1 else self.body("GOAL")
        second = r"\band also\b|[.;] (also|additionally|separately)\b|\b(goal|task) 2\b|^\(?1[.)] .* \(?2[.)] "
        inline = re.search(second, self.body("GOAL"), re.IGNORECASE)
        if len(listed) > 1 or (inline and items):
            line = listed[1].line if len(listed) > 1 else items[0].line
            fix = "Narrow it to one; give the others their own sheets."
            self._report.error(line, "GOAL holds more than one goal", fix)
        if blank := re.search(r"(?<!\S)\[(symptom|feature|target)\](?!\S)", text):
            self._report.error(items[0].line, f"GOAL still has the blank {quoted(blank[0])}", "Fill it in.")
        return text

    def evidence(self) -> None:
        # The examples below a template's hint would otherwise be run as if they were the owner's.
        if hint := re.match(r"\[[^\[\]]{20,}\]\n", self.body("DONE EVIDENCE")):
            message = f"DONE EVIDENCE still has the template's hint, {quoted(hint[0])}"
            self._report.error(self._fields["DONE EVIDENCE"].line, message, "Remove it, and its examples too.")
            return
        items = [item for item in self.items("DONE EVIDENCE") if item.is_code or not markdown.is_unfilled(item.text)]
        for item in evidence_items(items):
            vague = None if item.is_code else _SUBJECTIVE.search(item.text)
            is_measured = re.search(r"\d", item.text) or self._importer.find(item.text, is_evidence=True).checks
            if vague and not is_measured:
                fix = "Give a command and its expected result, or say what a reviewer checks off or who signs off."
                self._report.error(item.line, f"DONE EVIDENCE is subjective: {quoted(vague[0])}", fix)
        self._importer.add_evidence(items)
        if self.body("DONE EVIDENCE") and not self._importer.criteria:
            self._report.error(self._fields["DONE EVIDENCE"].line, "DONE EVIDENCE names no proof", "Give a command.")

    def scope(self) -> Scope:
        return read_scope(self._fields["SCOPE"], self._importer) if self.body("SCOPE") else Scope()

    def constraints(self) -> tuple[list[str], list[str]]:
        """The constraints word for word, and the actions that the switches forbid."""
        allowed: dict[str, bool] = {}
        items = self.items("CONSTRAINTS")
        for item in items:
            name, _, setting = item.text.replace("*", "").replace(" → ", ":").lower().partition(":")
            action = next((action for start, action in _SWITCHES.items() if re.match(start, name)), None)
            yes = re.match(r"\W*(allow|yes\b|ok\b|permit)", setting)
            no = re.match(r"\W*(forbid|no\b|none\b|not allowed|never|deny|denied|disallow)", setting)
            if action and re.match(r"\W*allow ?[/|] ?forbid", setting):
                self._report.error(item.line, f"the switch {quoted(item.text)} is not set", "Keep allow or forbid.")
            elif action and (yes or no) and allowed.setdefault(action, bool(yes)) != bool(yes):
                message = f"CONSTRAINTS is contradictory: it both allows and forbids {action}"
                self._report.error(item.line, message, "Keep one of the two lines.")
        forbidden = [action for action, is_allowed in allowed.items() if not is_allowed]
        self._importer.uncheckable += [
            f"The agent is forbidden {action}, but no check enforces it" for action in forbidden
        ]
        constraints = [item.text for item in items if letters(item.text) not in ("none", "na")]
        if re.match(r"\W*yes\b", self.body("EVAL TYPE"), re.IGNORECASE):
            constraints.append("This task measures a checker: record every run, and never run one again off the record")
        return constraints, forbidden
