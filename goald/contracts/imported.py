"""What the importers share: they gather criteria from sentences, and note what no host check could prove."""

import re
from functools import cached_property
from pathlib import Path

from goald.contracts import shell_words
from goald.contracts.markdown import Item
from goald.contracts.problems import Report
from goald.contracts.prose_checks import checks_in
from goald.contracts.prose_results import ARROW, Found
from goald.contracts.repository import Role, find_commands
from goald.domain.contract import Check, CommandCheck, Criterion, HumanCheck, VerifierCheck
from goald.text import one_line

CRITERIA_MAX = 2000
_SIGN_OFF = re.compile(
    r"\b(user|owner|human|maintainer|approver|lead|pm|designer|stakeholder|i) (\w+ )?(approves?|signs?[ -]off)\b"
    r"(?! (a|an|each|any)\b)|\b(signed[ -]off|sign-?off) (by|from)\b|\bapproved by (the )?(user|owner|me)\b",
    re.IGNORECASE,
)
# A reviewer can only quote files, so it could never prove these.
_OUTSIDE_THE_FILES = re.compile(
    r"\b((jira|linear) (ticket|issue)|ticket [A-Z]+-\d+|[A-Z]+-\d+ (ticket )?(is )?(updated|closed|moved|transitioned)"
    r"|^(an? |the )?(draft )?(PR|pull request)\b(?! template)|gh pr|browser drive|(posted|sent) (to|in) (slack|#\w+)"
    r"|(deployed to|live on) (staging|production)|manually (verified|tested|checked|confirmed))\b",
    re.IGNORECASE,
)
_NEEDS_ONE_SHELL = re.compile(r"^(cd|export|source|set|\.|if|for|while|case)\s|^\w+=\S*$|<<|[|&{]$", re.MULTILINE)


class Importer:
    def __init__(self, project: Path | None, report: Report) -> None:
        self.project = project
        self.report = report
        self.uncheckable: list[str] = []
        self._found: dict[tuple[str, bool], Found] = {}
        self._criteria: dict[Check, Criterion] = {}

    @property
    def criteria(self) -> tuple[Criterion, ...]:
        return tuple(self._criteria.values())

    @cached_property
    def _commands(self) -> dict[Role, list[str]]:
        return find_commands(self.project) if self.project else {}

    def add(self, statement: str, check: Check) -> str:
        """The id of the criterion with this check. A check that is asked for twice is run once."""
        if check not in self._criteria:
            self._criteria[check] = Criterion(f"C{len(self._criteria) + 1}", statement, check)
            if len(self._criteria) == CRITERIA_MAX + 1:
                message = f"the file has more than the limit of {CRITERIA_MAX:,} criteria"
                self.report.error(None, message, "Split it into several goals.")
        return self._criteria[check].id

    def find(self, sentence: str, *, is_evidence: bool) -> Found:
        if (sentence, is_evidence) not in self._found and len(self._criteria) <= CRITERIA_MAX:
            self._found[sentence, is_evidence] = checks_in(sentence, self._commands, is_evidence=is_evidence)
        return self._found.get((sentence, is_evidence), Found())

    def add_sentence(self, sentence: str, *, is_evidence: bool, subject: str = "") -> list[str]:
        """The ids of the criteria that together prove the sentence. `subject` says what it is about."""
        found = self.find(sentence, is_evidence=is_evidence)
        ids = [self.add(sentence, check) for check in found.checks]
        if found.is_whole:
            return ids
        statement = f"{subject}: {sentence}" if subject else sentence
        # In a user story, "the user approves" describes the product.
        if is_evidence and (_SIGN_OFF.search(sentence) or _OUTSIDE_THE_FILES.search(sentence)):
            judge, name = "needs your sign-off", self.add(statement, HumanCheck(statement))
        else:
            ask = f"Do the files show that this holds? {statement}"
            judge, name = "goes to the verifier", self.add(statement, VerifierCheck(ask))
        self.uncheckable.append(f"{name} {judge}: {one_line(statement)}")
        return [*ids, name]

    def add_command(self, command: str) -> list[str]:
        """For text that stands where only a command can."""
        if shell_words.is_safe_to_repeat(command):
            return [self.add(f"`{command}` succeeds", CommandCheck(command))]
        return self.add_sentence(f"This would succeed: {command}", is_evidence=False)

    def add_evidence(self, items: list[Item]) -> None:
        for item in evidence_items(items):
            if item.is_code:
                self.add_command(item.text)
            else:
                self.add_sentence(item.text, is_evidence=True)


def evidence_items(items: list[Item]) -> list[Item]:
    """One item for each thing to prove: a label joins what follows it, and an expected result what it follows."""
    joined: list[Item] = []
    label: Item | None = None
    for item, following in zip(items, [*items[1:], None], strict=False):
        if label and item.depth <= label.depth and not item.is_code:
            label = None
        if item.text.endswith(":") and following and (following.is_code or following.depth > item.depth):
            label = item
            continue
        for piece in _commands_in(item) if item.is_code else [item]:
            is_result = re.match(rf"(?i)expect(ed|s)?( result| output)?:|{ARROW}", piece.text.replace("*", ""))
            if is_result and joined and not piece.is_code:
                before = f"`{joined[-1].text}`" if joined[-1].is_code else joined[-1].text
                joined[-1] = joined[-1]._replace(text=f"{before} {piece.text}", is_code=False)
            elif label and not piece.is_code:
                joined.append(piece._replace(text=f"{label.text} {piece.text}"))
            elif label and re.search(r"\b(output|prints?|fails?|contains?|examples?|like)\b", label.text, re.I):
                joined.append(piece._replace(text=f"{label.text} {piece.text}", is_code=False))
            else:
                joined.append(piece)
    return joined


def _commands_in(block: Item) -> list[Item]:
    lines = [line.strip() for line in re.sub(r" *\\\n\s*", " ", block.text).split("\n")]
    if any(line.startswith("$ ") for line in lines):  # A transcript: the other lines are output.
        commands = [block._replace(text=line[2:].strip()) for line in lines if line.startswith("$ ")]
        output = " ".join(line for line in lines if line and not line.startswith(("$ ", "#")))
        shown = f"The output of {commands[-1].text} is like this: {output}"
        return [*commands, block._replace(text=shown, is_code=False)] if output else commands
    lines = [line for line in lines if line and not line.startswith("#")]
    if len(lines) > 1 and _NEEDS_ONE_SHELL.search("\n".join(lines)):
        return [block._replace(text=f"set -e\n{block.text.strip()}")]
    pieces = []
    for line in lines:
        command, *result = re.split(r" (?:# *)?(?:→|->|=>) (?=[^'\"]*$|['\"`])", line, maxsplit=1)
        if result:
            pieces.append(block._replace(text=f"`{command.strip(' `')}` → {result[0]}", is_code=False))
        else:
            is_command = shell_words.is_plausible(line) or shell_words.is_known(line)
            pieces.append(block._replace(text=line, is_code=is_command))
    return pieces
