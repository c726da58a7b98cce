"""Tells an agent's role, stages and report from its id, role prompts, capabilities and ownership."""

import posixpath
import re
from collections.abc import Collection

from goald.contracts.problems import Report
from goald.contracts.waves.outline import AgentOutline
from goald.contracts.waves.settings import Roles
from goald.domain.waves.plan import STAGES, Role, Stage

_REPORT_WORDS: dict[Role, re.Pattern[str]] = {
    "design": re.compile(r"design|handoff|decision-lineage", re.I),
    "security": re.compile(r"security", re.I),
    "cont-eval": re.compile(r"eval|(?:^|/)review", re.I),
    "cont-qa": re.compile(r"cont[-_]?qa|(?:^|/)review", re.I),
}
_TITLE_WORDS = re.compile(r"qa|quality|eval|integrat|doc|review|steward|clos|gate", re.I)


def role_of(
    agent: AgentOutline, prompts: Collection[str], capabilities: Collection[str], roles: Roles, report: Report
) -> Role:
    name = agent.id.lower()  # Or `a0` would implement, and the wave close without a verdict.
    signs: dict[Role, tuple[bool, str]] = {
        "cont-qa": (name == roles.cont_qa_agent_id.lower(), roles.cont_qa_role_prompt_path),
        "cont-eval": (name == roles.cont_eval_agent_id.lower(), roles.cont_eval_role_prompt_path),
        "integration": (name == roles.integration_agent_id.lower(), roles.integration_role_prompt_path),
        "documentation": (name == roles.documentation_agent_id.lower(), roles.documentation_role_prompt_path),
        "security": ("security-review" in capabilities, roles.security_role_prompt_path),
        "design": ("design" in capabilities, roles.design_role_prompt_path),
    }
    files = {posixpath.basename(prompt) for prompt in prompts}
    held = [role for role, (sign, path) in signs.items() if sign or path in prompts or f"wave-{role}-role.md" in files]
    if len(closing := [role for role in held if role != "design"]) > 1:
        fix = "Give each role an agent of its own. The id, a role prompt or a capability sets the role."
        report.error(agent.line, f"agent {agent.id} has the roles {' and '.join(closing)}", fix)
    elif held and held[0] not in ("security", "design") and not prompts and not _TITLE_WORDS.search(agent.title):
        fix = "If it is meant to implement, give it another id."
        report.warning(agent.line, f"the id {agent.id} makes this the {held[0]} agent", fix)
    return held[0] if held else "implementation"


def stages_of(role: Role, ownership: Collection[str]) -> tuple[Stage, ...]:
    """A design or eval agent that owns more than its reports is an implementer too."""
    report = report_of(role, ownership)
    implements = role in ("design", "cont-eval") and any(
        path != report and not _is_report(role, path) for path in ownership
    )
    return tuple(stage for stage in STAGES if stage == role or (implements and stage == "implementation"))


def report_of(role: Role, ownership: Collection[str]) -> str | None:
    if role not in _REPORT_WORDS:
        return None
    named = [path for path in ownership if _is_report(role, path)]
    return next(iter(named or filter(_is_document, ownership)), None)


def specialises(word: str, title: str, prompts: Collection[str], capabilities: Collection[str]) -> bool:
    """Whether an implementer is an `infra`, `deploy` or `research` agent."""
    return (
        any(capability.startswith(word) for capability in capabilities)
        or any(posixpath.basename(prompt).startswith(f"wave-{word}") for prompt in prompts)
        or re.search(rf"\b{word}\b", title, re.I) is not None
    )


def _is_document(path: str) -> bool:
    return path.lower().endswith((".md", ".txt"))


def _is_report(role: Role, path: str) -> bool:
    return _is_document(path) and _REPORT_WORDS[role].search(path) is not None
