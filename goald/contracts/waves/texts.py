"""The project's own files that a wave brings into prompts: role prompts and skills."""

import os
import re
from pathlib import Path

from goald.contracts.problems import Report, quoted, read_text
from goald.domain.waves.plan import RESIDENT_SKILL, Skill
from goald.errors import Invalid

# goald teaches these itself. A project's copies describe the commands of another program.
_BUILT_IN_SKILLS = ("wave-core", RESIDENT_SKILL)
_YAML_HEADER = re.compile(r"\A---\n.*?\n---\n", re.S)
_STANDING_PROMPT = re.compile(r"^#{1,6} ++standing prompt *$", re.I | re.M)
_FENCE_OPENING = re.compile(r"^(`{3,}+|~{3,}+).*\n", re.M)


class ProjectTexts:
    """Reads each file once, and so reports a missing one once."""

    def __init__(self, project: Path | None, skills_folder: str, report: Report) -> None:
        self._project = project
        self._skills_folder = skills_folder
        self._report = report
        self._role_prompts: dict[str, str] = {}
        self._skills: dict[str, str] = {}

    @property
    def skills(self) -> tuple[Skill, ...]:
        return tuple(Skill(skill, text) for skill, text in self._skills.items() if text)

    def role_prompt(self, path: str, line: int) -> str:
        if path not in self._role_prompts:
            self._role_prompts[path] = _standing_text(self._read(path, line, "role prompt"))
        return self._role_prompts[path]

    def add_skill(self, skill: str, line: int) -> None:
        if skill not in self._skills and skill not in _BUILT_IN_SKILLS:
            self._skills[skill] = self._read(f"{self._skills_folder}/{skill}/SKILL.md", line, "skill").strip()

    def _read(self, path: str, line: int, what: str) -> str:
        if not self._project or not os.path.exists(self._project / path):
            fix = "Add the file to the project. Without it, agents get the rest of their prompt."
            self._report.warning(line, f"the {what} {quoted(path)} was not found", fix)
            return ""
        file = (self._project / path).resolve()
        root = self._project.resolve()
        # The text goes to a model's provider, so a link must not lead to the owner's other files.
        if not file.is_relative_to(root) or ".git" in file.relative_to(root).parts:
            self._report.error(
                line, f"the {what} {quoted(path)} leads outside the repository", "Copy the file into it."
            )
            return ""
        try:
            return _YAML_HEADER.sub("", read_text(file))
        except Invalid as error:
            self._report.error(line, error.message, error.hint)
            return ""


def _standing_text(text: str) -> str:
    """The fenced block below `## Standing prompt`; failing that, all the text below it, or the whole file."""
    if not (heading := _STANDING_PROMPT.search(text)):
        return text.strip()
    if opening := _FENCE_OPENING.search(text, heading.end()):
        return re.split(rf"(?m)^{opening[1]}+ *$", text[opening.end() :], maxsplit=1)[0].strip()
    return text[heading.end() :].strip()
