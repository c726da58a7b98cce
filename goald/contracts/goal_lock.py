"""A goal-lock input sheet, Full or Quick, as a contract."""

import re
from pathlib import PurePosixPath

from goald.contracts import markdown
from goald.contracts.imported import Importer, evidence_items
from goald.contracts.markdown import Item, Line, Section
from goald.contracts.names import slug, title_from
from goald.contracts.patterns import glob_fault
from goald.contracts.problems import letters, nearest, quoted
from goald.contracts.prose_budget import read_budget
from goald.domain.contract import Contract

_QUICK_FIELDS = ("GOAL", "DONE EVIDENCE", "SCOPE")
_FULL_FIELDS = (*_QUICK_FIELDS, "CONTEXT", "STARTING POINT", "CONSTRAINTS")
_FIELDS = {name.lower(): name for name in (*_FULL_FIELDS, "BUDGET", "EVAL TYPE")}
_FIELDS |= {"starting points": "STARTING POINT", "constraint": "CONSTRAINTS"}
_SHEET_TITLE = re.compile(r"[#*\s]*goal\s*(?:(input sheet)|\(?quick\)?)(?:\W.*)?", re.IGNORECASE)
_SIDE = re.compile(r"includ(?:ed?|es)|in(?: scope)?|exclud(?:ed?|es)|out(?: of scope)?")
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


def _is_blank(text: str) -> bool:
    """Nothing, or the template's own `[hint]`."""
    return bool(re.fullmatch(r"\[[^\[\]]*\]|<[^<>]*>|todo|tbd|\W*", text.strip(), re.IGNORECASE))


class _Sheet:
    def __init__(self, lines: list[Line], importer: Importer) -> None:
        self._importer = importer
        self._report = importer.report
        titles = {line.number: title for line in lines if (title := _SHEET_TITLE.fullmatch(line.text[:200]))}
        self._fields: dict[str, Section] = {}
        for name, section in markdown.sections([line for line in lines if line.number not in titles], _FIELDS):
            if self.body(name):
                message = f"{name} appears twice, but a sheet holds one goal"
                self._report.error(section.line, message, "Merge the two, or give each goal a file of its own.")
            own, others = markdown.split_at_stranger(section, _SIDE.fullmatch)
            self._fields[name] = section._replace(lines=own)
            self._check_headings(others)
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
        return "" if _is_blank(text) else text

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
            self._report.error(
                line, "GOAL holds more than one goal", "Narrow it to one; give the others their own sheets."
            )
        return text

    def evidence(self) -> None:
        items = [item for item in self.items("DONE EVIDENCE") if item.is_code or not _is_blank(item.text)]
        for item in evidence_items(items):
            vague = None if item.is_code else _SUBJECTIVE.search(item.text)
            if (
                vague
                and not re.search(r"\d", item.text)
                and not self._importer.find(item.text, is_evidence=True).checks
            ):
                fix = "Give a command and its expected result, or say what a reviewer checks off or who signs off."
                self._report.error(item.line, f"DONE EVIDENCE is subjective: {quoted(vague[0])}", fix)
        self._importer.add_evidence(items)
        if self.body("DONE EVIDENCE") and not self._importer.criteria:
            self._report.error(self._fields["DONE EVIDENCE"].line, "DONE EVIDENCE names no proof", "Give a command.")

    def scope(self) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
        included, excluded = self._sides()
        if self.body("SCOPE") and not included:
            fix = "Add `- **Include**:` with what may be changed."
            self._report.error(self._fields["SCOPE"].line, "SCOPE includes nothing", fix)
        inside = {entry.casefold() for item in included for entry in _entries(item.text)}
        inside |= {str(folder) for entry in inside if _is_path(entry) for folder in PurePosixPath(entry).parents}
        protect = []
        for item in excluded:
            for entry in _entries(item.text):
                if entry.casefold() in inside:
                    message = f"Include and Exclude overlap: {quoted(entry)} appears in both"
                    self._report.error(item.line, message, "Take it out of one, or narrow it.")
            paths = [entry for entry in _entries(item.text, keep_slash=True) if _is_path(entry)]
            protect += paths
            if others := [entry for entry in _entries(item.text, keep_slash=True) if not _is_path(entry)]:
                self._importer.uncheckable.append(f"No check enforces the exclusion of {quoted(', '.join(others))}")
        return tuple(i.text for i in included), tuple(i.text for i in excluded), tuple(dict.fromkeys(protect))

    def _sides(self) -> tuple[list[Item], list[Item]]:
        sides: dict[bool, list[Item]] = {False: [], True: []}
        is_out = False
        lines = self._fields["SCOPE"].lines if self.body("SCOPE") else []
        label = rf"[*_]*({_SIDE.pattern})[*_]* ?(?:[:—\u2013]|- |$)[*_]*"
        as_bullets = [line._replace(text=re.sub(rf"(?i)^(?:#+ *)?(?={label})", "- ", line.text)) for line in lines]
        for item in markdown.items(as_bullets):
            if side := re.match(label, item.text, re.IGNORECASE):
                is_out = side[1].lower().startswith(("ex", "out"))
            text = item.text[side.end() :].strip() if side else item.text
            if not _is_blank(text) and letters(text) not in ("none", "nothing", "na"):
                sides[is_out].append(item._replace(text=text))
        return sides[False], sides[True]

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


def _entries(text: str, keep_slash: bool = False) -> list[str]:
    """The things that a line of SCOPE lists, without the words that only say not to touch them."""
    untouched = r"(?:do not|don't|never) (?:touch|modify|edit|change)|no (?:changes|edits)(?: to)?|read-?only"
    text = re.sub(rf"(?i)\((?:{untouched})\)|^(?:{untouched})|[—\u2013-] (?:{untouched})\.?$", "", text)
    if re.search(r"(?i)\b(except|other than|apart from|but|outside|besides|unless)\b", text):
        return [text.strip()]
    parts = (
        part.strip().removesuffix(".").strip("` ") for part in re.split(r"[;·]|,(?![^(){}]{0,200}[)}])| and ", text)
    )
    cleaned = (part.removeprefix("./") for part in parts if part)
    return [part if keep_slash else re.sub(r"/(\*\*?)?$", "", part) for part in cleaned]


def _is_path(entry: str) -> bool:
    is_relative = len(entry) < 300 and not entry.startswith(("/", "~")) and ".." not in entry
    return (
        is_relative
        and not glob_fault(entry)
        and bool(re.fullmatch(r"[\w.@*/{},\[\]-]+", entry) and re.search(r"[/*]|\.[A-Za-z]", entry))
    )
