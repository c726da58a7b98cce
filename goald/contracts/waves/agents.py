"""Reads one agent of a wave file."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from goald.contracts.problems import Report, quoted
from goald.contracts.waves import roles, values
from goald.contracts.waves.executors import ExecutorReader
from goald.contracts.waves.outline import AgentOutline, Line, Section
from goald.contracts.waves.settings import Config
from goald.contracts.waves.texts import ProjectTexts
from goald.domain.waves import plan
from goald.domain.waves.plan import ComponentLevel, ExitContract, ProofArtifact, WaveAgent

_OWNERSHIP_LABEL = re.compile(r"[\s#*]*+file ownership\b(?:(?: *+\([^()]*+\))?[* ]*+:[* ]*+(.*))?", re.I)
_BULLET = re.compile(r"\s*+(?:[-*+\u2022\u2013]|\d{1,3}[.)])\s++(.+)")
_SCALES: dict[str, tuple[str, ...]] = {
    "completion": plan.COMPLETIONS,
    "durability": plan.DURABILITIES,
    "proof": plan.PROOF_LEVELS,
    "doc-impact": plan.DOC_IMPACTS,
}


@dataclass(frozen=True)
class Placed:
    """An agent, with the lines that a fault between agents is reported at."""

    agent: WaveAgent
    line: int
    ownership: dict[str, int]
    depends_on: dict[str, int]


@dataclass(frozen=True)
class AgentReader:
    config: Config
    promotions: dict[str, ComponentLevel]
    texts: ProjectTexts
    executors: ExecutorReader
    report: Report

    def read(self, outline: AgentOutline) -> Placed:
        values.each([Line(outline.line, outline.id)], values.name, self.report)
        prompts = self._paths(outline, "Role prompts")
        capabilities = self._ids(outline, "Capabilities")
        role = roles.role_of(outline, prompts, capabilities, self.config.roles, self.report)
        specialities = [
            word
            for word in ("infra", "deploy", "research")
            if role == "implementation" and roles.specialises(word, outline.title, prompts, capabilities)
        ]
        configured_role = next(iter(specialities), role)
        skills = self._skills(outline, configured_role)
        prompt = self._prompt(outline)
        owned = self._ownership(outline, prompt, needed=role == "implementation" and plan.RESIDENT_SKILL not in skills)
        stages = roles.stages_of(role, owned)
        components = self._components(outline, implements="implementation" in stages)
        deliverables = self._paths(outline, "Deliverables")
        self._require_owned(outline, deliverables, owned)
        standing = [self.texts.role_prompt(path, line) for path, line in prompts.items()]
        agent = WaveAgent(
            id=outline.id,
            title=outline.title,
            prompt="\n\n".join(filter(None, [*standing, "\n".join(line.text.rstrip() for line in prompt).strip()])),
            role=role,
            stages=stages,
            infra="infra" in specialities,
            deploy="deploy" in specialities,
            ownership=tuple(owned),
            executor=self.executors.read(outline.sections.get("Executor"), configured_role),
            skills=skills,
            capabilities=tuple(capabilities),
            components=components,
            exit_contract=self._exit_contract(outline.sections.get("Exit contract"), "implementation" in stages),
            deliverables=tuple(deliverables),
            proof_artifacts=self._proof_artifacts(outline, owned, {self.promotions[name] for name in components}),
            report=roles.report_of(role, owned),
            checks=values.checks(outline.sections.get("Checks"), self.report),
        )
        others = values.split_commas(self._bullets(outline, "Depends on agents"))
        return Placed(agent, outline.line, owned, values.each(others, values.bare, self.report))

    def _bullets(self, outline: AgentOutline, name: str) -> list[Line]:
        return values.bullets(outline.sections.get(name), self.report)

    def _paths(self, outline: AgentOutline, name: str) -> dict[str, int]:
        return values.each(self._bullets(outline, name), values.path, self.report)

    def _ids(self, outline: AgentOutline, name: str) -> dict[str, int]:
        return values.each(values.split_commas(self._bullets(outline, name)), values.identifier, self.report)

    def _prompt(self, outline: AgentOutline) -> list[Line]:
        section = outline.sections.get("Prompt") or Section("Prompt", outline.line, 0)
        lines = section.source
        if section.fences:
            start, text = section.fences[0]
            fenced = [Line(*numbered) for numbered in enumerate(text.split("\n"), start + 1)]
            # After other text, a fence that declares no ownership is only an example within the prompt.
            if any(_ownership_in(fenced)) or not any(line.text.strip() for line in lines if line.number < start):
                lines = fenced
        if not any(line.text.strip() for line in lines):
            fix = "Add `### Prompt`, and below it the task in a code fence."
            self.report.error(section.line, f"agent {outline.id} has no prompt", fix)
        return lines

    def _ownership(self, outline: AgentOutline, prompt: list[Line], *, needed: bool) -> dict[str, int]:
        whole_section = outline.sections["Prompt"].source if "Prompt" in outline.sections else []
        lines = [*self._bullets(outline, "File ownership"), *_ownership_in(prompt)] or [*_ownership_in(whole_section)]
        if not lines:
            fix = "Add `### File ownership`, with a bullet for each file or folder that it may change."
            self.report.add("error" if needed else "warning", outline.line, f"agent {outline.id} owns no files", fix)
        return values.each(lines, values.path, self.report)

    def _require_owned(self, outline: AgentOutline, paths: dict[str, int], owned: Collection[str]) -> None:
        for path, line in paths.items():
            if not plan.covers(owned, path):
                fix = "Add it to the agent's file ownership, or move it to the agent that owns it."
                self.report.error(line, f"{quoted(path)} is outside what agent {outline.id} owns", fix)

    def _skills(self, outline: AgentOutline, role: str) -> tuple[str, ...]:
        configured = (*self.config.skills.base, *self.config.skills.by_role.get(role, ()))
        skills = dict.fromkeys(configured, outline.line) | self._ids(outline, "Skills")
        for skill, line in skills.items():
            self.texts.add_skill(skill, line)
        return tuple(skills)

    def _components(self, outline: AgentOutline, *, implements: bool) -> tuple[str, ...]:
        components = self._ids(outline, "Components")
        for name, line in components.items():
            if not implements:
                message = f"agent {outline.id} does not implement, so it cannot promote {quoted(name)}"
                self.report.error(line, message, "Move the component to an implementer.")
            elif name not in self.promotions:
                fix = f"To require a level, add `- {name}: repo-landed` under `## Component promotions`."
                self.report.warning(line, f"this wave does not promote {quoted(name)}", fix)
        return tuple(name for name in components if name in self.promotions)

    def _exit_contract(self, section: Section | None, implements: bool) -> ExitContract | None:
        lines = values.bullets(section, self.report)
        if not section or not lines:
            return None
        given = values.keyed(lines, _exit_level, self.report)
        if missing := [key for key in _SCALES if key not in given]:
            if len(given) == len(lines):  # Otherwise the entry that could not be read has been reported.
                fix = "Add " + " and ".join(f"`- {key}: {_SCALES[key][0]}`" for key in missing) + ", or a higher level."
                self.report.error(section.line, f"the exit contract lacks {', '.join(missing)}", fix)
            return None
        if not implements:
            self.report.warning(section.line, "only an implementer's exit contract has an effect", "Remove it.")
            return None
        levels: list[Any] = [given[key][0] for key in _SCALES]
        return ExitContract(*levels)

    def _proof_artifacts(
        self, outline: AgentOutline, owned: Collection[str], levels: Collection[str]
    ) -> tuple[ProofArtifact, ...]:
        lines = self._bullets(outline, "Proof artifacts")
        artifacts = values.keyed(lines, lambda text: _proof_artifact(text, levels), self.report)
        self._require_owned(outline, {path: line for path, (_, line) in artifacts.items()}, owned)
        return tuple(artifact for artifact, _ in artifacts.values())


def _ownership_in(prompt: list[Line]) -> Iterator[Line]:
    """The bullets below a line that starts with `File ownership`, and any paths on that line itself."""
    listing = started = False
    for number, text in prompt:
        if label := _OWNERSHIP_LABEL.match(text):
            same_line = [Line(number, part) for part in values.commas(label[1] or "")]
            started = bool(same_line) and all(" " not in part.text for part in same_line)
            listing = True
            yield from same_line if started else ()
        elif listing and (bullet := _BULLET.match(text)):
            started = True
            if not values.means_nothing(bullet[1]):
                yield Line(number, bullet[1])
        elif text.strip() and (started or text.rstrip().endswith(":")):
            listing = False


def _exit_level(text: str) -> tuple[str, str]:
    written, value = values.pair(text)
    key = values.choice(written, tuple(_SCALES), "exit contract key")
    return key, values.choice(value, _SCALES[key], f"level of {key}")


def _proof_artifact(text: str, levels: Collection[str]) -> tuple[str, ProofArtifact]:
    keyed = "|" in text or re.match(r"path *:", text, re.I)
    fields = values.record(text, ("path", "kind", "required-for")) if keyed else {"path": text}
    if (path := values.path(fields["path"])).endswith("/"):
        raise values.Unreadable(f"the proof artifact {quoted(path)} is a folder", "Name a file.")
    required_for = [
        values.choice(level, plan.COMPONENT_LEVELS, "component level")
        for level in values.commas(fields.get("required-for", ""))
    ]
    reached = any(plan.reaches(plan.COMPONENT_LEVELS, level, wanted) for level in levels for wanted in required_for)
    kind = values.unquoted(fields.get("kind", ""))
    return path, ProofArtifact(path, kind, required=reached or not required_for or not levels)
