"""Splits a wave file's Markdown into the wave's sections and each agent's, with line numbers."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from goald.contracts.problems import Report, letters, nearest, quoted

WAVE_SECTIONS = ("Checks", "Component promotions", "Eval targets")
AGENT_SECTIONS = (
    *("Prompt", "Role prompts", "File ownership", "Executor", "Skills", "Capabilities", "Components"),
    *("Exit contract", "Deliverables", "Proof artifacts", "Checks", "Depends on agents"),
)
_UNUSED_SECTIONS = ("Context7 defaults", "Deploy environments")
_CONDITIONS = (*WAVE_SECTIONS, "Exit contract", "Deliverables", "Proof artifacts")
_NAMES = {letters(name): name for name in (*WAVE_SECTIONS, *AGENT_SECTIONS, *_UNUSED_SECTIONS)}
_NAMES |= {key.removesuffix("s") + ending: name for key, name in _NAMES.items() for ending in ("", "s")}
_NAMES |= {"ownership": "File ownership", "dependson": "Depends on agents"}

# Without a colon or a dash, only a digit tells an id from prose such as "Agent overview".
_AGENT_HEADING = re.compile(r"agent ++(?:([^:\s]++) *+(?::|[-\u2013\u2014] )|([a-z]*+\d[\w.-]*+)(?!\S))(.*)", re.I)
_COMMIT_MESSAGE = re.compile(r"^\**commit message\** ?:\**(.*)", re.I | re.M)
_HEADING_WITHOUT_SPACE = re.compile(r"#{2,4}[A-Za-z]")

# Indentation is never code here, so that an indented list is still a list.
_MARKDOWN = MarkdownIt("commonmark").disable(["inline", "code", "reference"])


class Line(NamedTuple):
    number: int
    text: str


@dataclass
class Section:
    name: str
    line: int
    level: int
    source: list[Line] = field(default_factory=list)
    bullets: list[Line] = field(default_factory=list)
    prose: list[Line] = field(default_factory=list)
    fences: list[Line] = field(default_factory=list)


@dataclass
class AgentOutline:
    id: str
    title: str
    line: int
    level: int
    sections: dict[str, Section] = field(default_factory=dict)


class UnusedSettings:
    """Warns about each setting that has no effect, at its first use only."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._seen: set[str] = set()

    def warn(self, line: int | None, name: str, fix: str = "") -> None:
        if name.casefold() not in self._seen:
            self._seen.add(name.casefold())
            self._report.warning(line, f"goald does not act on {quoted(name)}", fix)


class Outline:
    def __init__(self, text: str, report: Report, unused: UnusedSettings) -> None:
        self.title = ""
        self.commit_message = ""
        self.sections: dict[str, Section] = {}
        self.agents: list[AgentOutline] = []
        self._report = report
        self._unused = unused
        self._agent: AgentOutline | None = None
        self._section: Section | None = None
        self._read(text.replace("\u00a0", " "))

    def _read(self, text: str) -> None:
        lines = text.split("\n")
        start = 0
        for previous, token, number in _blocks(text):
            if token.type == "fence":
                self._fence(token, number)
            elif previous.type != "heading_open" or previous.level:
                self._paragraph(token, number)
            elif (heading := self._heading(token.content, int(previous.tag[1]), number)) is not self._section:
                self._keep_source(lines, start, number - 1)
                self._section, start = heading, previous.map[1] if previous.map else number
        self._keep_source(lines, start, len(lines))

    def _keep_source(self, lines: list[str], start: int, end: int) -> None:
        if self._section:
            self._section.source += [Line(index + 1, lines[index]) for index in range(start, end)]

    def _heading(self, text: str, level: int, line: int) -> Section | None:
        """The section that the text below this heading belongs to."""
        text = " ".join(text.strip("*_ ").split())
        name = _NAMES.get(letters(text.partition("(")[0]))
        match = _AGENT_HEADING.fullmatch(text)
        if match and (level > 1 or any(map(str.isdigit, match[1] or match[2]))):
            agent_id = (match[1] or match[2]).strip("`*")
            self._agent = AgentOutline(agent_id, match[3].strip("* ") or agent_id, line, level)
            self.agents.append(self._agent)
            return None
        if self._section and level > self._section.level and not name:
            return self._section
        if self._agent and level <= self._agent.level and (name not in AGENT_SECTIONS or name in WAVE_SECTIONS):
            self._agent = None
        elif self.agents and level > self.agents[-1].level and name in AGENT_SECTIONS and name != "Checks":
            self._agent = self.agents[-1]  # Prose with a heading of its own may stand between an agent's sections.
        if name in _UNUSED_SECTIONS:
            self._unused.warn(line, name)
        elif self._agent and name in AGENT_SECTIONS:
            return self._open(self._agent.sections, Section(name, line, level))
        elif name in WAVE_SECTIONS:
            return self._open(self.sections, Section(name, line, level))
        elif level == 1 and not self.title:
            self.title = text
        else:
            self._unknown(text, name, line)
        return None

    def _open(self, sections: dict[str, Section], section: Section) -> Section:
        first = sections.setdefault(section.name, section)
        if first is not section and section.name == "Prompt":
            fix = "Join the two, or start the next agent with a heading such as `## Agent A2: Title`."
            self._report.error(section.line, f"this agent already has a prompt, on line {first.line}", fix)
            return section
        return first

    def _unknown(self, text: str, name: str | None, line: int) -> None:
        if name:
            # Any other name may as well be the heading of some prose.
            lost = name in ("Prompt", "File ownership", "Exit contract")
            fix = "Put it below a heading such as `## Agent A1: Title`."
            self._report.add("error" if lost else "warning", line, f"`{name}` belongs to no agent", fix)
            return
        meant = nearest(text, AGENT_SECTIONS if self._agent else WAVE_SECTIONS)
        if meant in _CONDITIONS and _is_a_slip(letters(text), letters(meant)):
            # A warning would let the wave close without what this section asks for.
            self._report.error(line, f"there is no section {quoted(text)}", f"Did you mean `{meant}`?")
        elif meant or self._agent:
            self._unused.warn(line, text, f"Did you mean `{meant}`?" if meant else "")

    def _fence(self, token: Token, line: int) -> None:
        inner = token.content.split("\n")[:-1]
        if token.map and token.map[1] - token.map[0] < len(inner) + 2:
            self._report.error(line, "this code fence is never closed", f"End it with a line of {token.markup}.")
        elif any(text.lstrip().startswith(token.markup) for text in inner):
            fix = f"Close it before the next one, or put {token.markup}{token.markup[0]} around a text with fences."
            self._report.error(line, "another code fence starts inside this one", fix)
        if self._section:
            self._section.fences.append(Line(line, token.content))

    def _paragraph(self, token: Token, line: int) -> None:
        if match := _COMMIT_MESSAGE.search(token.content):
            self.commit_message = self.commit_message or match[1].strip(" `")
        for offset, text in enumerate(token.content.split("\n")):
            if _HEADING_WITHOUT_SPACE.match(text):
                self._report.error(line + offset, f"{quoted(text)} is not a heading", "Put a space after the last #.")
        if self._section and (text := _COMMIT_MESSAGE.sub("", token.content).strip()):
            (self._section.bullets if token.meta else self._section.prose).append(Line(line, text))


def _is_a_slip(written: str, meant: str) -> bool:
    """One letter more, fewer or other, or some swapped. `Checklist` is a word of its own."""
    return max((Counter(written) - Counter(meant)).total(), (Counter(meant) - Counter(written)).total()) <= 1


def _blocks(text: str) -> Iterator[tuple[Token, Token, int]]:
    """Each fence and each run of text, after the token that precedes it and with its line number."""
    tokens = _MARKDOWN.parse(text)
    for index, token in enumerate(tokens):
        if token.type in ("fence", "inline") and token.map:
            if index > 1 and tokens[index - 2].type == "list_item_open":
                token.meta["bullet"] = True
            yield tokens[index - 1], token, token.map[0] + 1
