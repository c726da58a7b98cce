"""Turns a wave file, in either dialect, into a plan."""

import re
from pathlib import Path

from goald.contracts.problems import Report, quoted, read_text, unfenced
from goald.contracts.waves import LoadedWave, values
from goald.contracts.waves.agents import AgentReader
from goald.contracts.waves.config import CONFIG_NAME, read_config, split_front_matter
from goald.contracts.waves.executors import ExecutorReader
from goald.contracts.waves.outline import Outline, UnusedSettings
from goald.contracts.waves.relations import related
from goald.contracts.waves.settings import Config, FrontMatter
from goald.contracts.waves.texts import ProjectTexts
from goald.domain.contract import CommandCheck
from goald.domain.waves.plan import COMPONENT_LEVELS, ComponentLevel, EvalTarget, Promotion, WaveAgent, WavePlan
from goald.errors import Invalid
from goald.text import encodable

AGENTS_MAX = 500

_NUMBER_IN_NAME = re.compile(r"wave[-_ ]?(\d{1,9})(?!\d)", re.I)
_NUMBERED_TITLE = re.compile(r"wave (\d{1,9})\b[ :.\u2013\u2014-]*", re.I)
_LEADING_NUMBER = re.compile(r"(\d{1,3})(?!\d)")
_EVAL_KEYS = ("id", "selection", "benchmarks", "benchmark-family", "objective", "threshold")


def load(path: Path, project: Path | None, lane: str | None) -> LoadedWave:
    report = Report(str(path))
    try:
        text = unfenced(read_text(path))
    except Invalid as error:
        report.error(None, error.message, error.hint)
        return LoadedWave(None, report.problems)
    config_report = Report(str((project or Path()) / CONFIG_NAME))
    config, lane = read_config(project, _folder(path, project), lane, config_report)
    try:
        lane = values.name(lane.strip().lower())
    except values.Unreadable as problem:
        report.error(None, f"{quoted(lane)} cannot be the name of a lane", problem.fix)
    plan = _plan(path, text, lane, config, ProjectTexts(project, config.skills.dir, report), report)
    problems = (*report.problems, *config_report.problems)
    return LoadedWave(None if report.failed or config_report.failed else plan, problems)


def _plan(path: Path, text: str, lane: str, config: Config, texts: ProjectTexts, report: Report) -> WavePlan | None:
    if (escape := text.find("\x1b")) >= 0:
        fix = "Remove them, or save the text again without colour."
        report.error(text.count("\n", 0, escape) + 1, "the file holds terminal escape codes", fix)
        return None
    unused = UnusedSettings(report)
    written_front, body = split_front_matter(text, report)
    front = written_front or FrontMatter()
    outline = Outline(body, report, unused)
    if not outline.agents:
        report.error(1, "this wave has no agents", "Start each with a heading such as `## Agent A1: Title`.")
        return None
    if len(outline.agents) > AGENTS_MAX:
        message = f"this wave has more than the limit of {AGENTS_MAX} agents"
        report.error(outline.agents[AGENTS_MAX].line, message, "Split it into several waves.")
        return None
    promoted = values.keyed(values.bullets(outline.sections.get("Component promotions"), report), _promotion, report)
    executors = ExecutorReader(config, report, unused, open_keys=written_front is not None)
    reader = AgentReader(config, {name: level for name, (level, _) in promoted.items()}, texts, executors, report)
    agents = related([reader.read(agent) for agent in outline.agents], config.shared_plan_docs or (), report)
    number = _number(path, outline.title) if front.id is None else front.id
    if number in front.depends_on:
        report.error(1, f"wave {number} depends on itself", f"Remove {number} from depends_on.")
    numbered = _NUMBERED_TITLE.match(outline.title)
    checks = _checks(outline, front, config, report)
    if not checks and not any(agent.checks for agent in agents) and not report.failed:
        fix = "Add `## Checks` with a bullet such as - `make test`, or run it with --until."
        report.warning(1, "this wave has no checks, so it can close only with the owner's sign-off", fix)
    default_cli = (config.executors.default or "").lower()
    return WavePlan(
        lane=lane,
        number=number,
        title=front.title or outline.title[numbered.end() if numbered else 0 :] or encodable(path.stem),
        agents=agents,
        commit_message=outline.commit_message,
        depends_on=tuple(dict.fromkeys(front.depends_on)),
        checks=checks,
        promotions=_owned_promotions(promoted, agents, report, required=written_front is None),
        eval_targets=_eval_targets(outline, agents, report),
        skills=texts.skills,
        default_cli=None if default_cli in ("", "local") else default_cli,
    )


def _folder(path: Path, project: Path | None) -> str:
    folder = path.parent.resolve()
    return str(folder.relative_to(project.resolve())) if project and folder.is_relative_to(project.resolve()) else ""


def _number(path: Path, title: str) -> int:
    match = _NUMBER_IN_NAME.search(path.stem) or _NUMBERED_TITLE.match(title) or _LEADING_NUMBER.match(path.stem)
    return int(match[1]) if match else 0


def _checks(outline: Outline, front: FrontMatter, config: Config, report: Report) -> tuple[CommandCheck, ...]:
    checks = [*values.checks(outline.sections.get("Checks"), report), *map(CommandCheck, front.validation)]
    if command := config.validation.test_command:
        timeout_s = config.validation.test_command_timeout
        checks.append(CommandCheck(command, timeout_s=timeout_s) if timeout_s else CommandCheck(command))
    return tuple({check.run: check for check in checks}.values())


def _promotion(text: str) -> tuple[str, ComponentLevel]:
    component, level = values.pair(text)
    return values.identifier(component), values.choice(level, COMPONENT_LEVELS, "component level")


def _owned_promotions(
    promoted: dict[str, tuple[ComponentLevel, int]], agents: tuple[WaveAgent, ...], report: Report, *, required: bool
) -> tuple[Promotion, ...]:
    """The dialect with front matter does not require an owner for each."""
    owned = {component for agent in agents for component in agent.components}
    for component, (_, line) in promoted.items():
        if component not in owned:
            message = f"no agent owns the component {quoted(component)}, so nothing can prove its promotion"
            report.add("error" if required else "warning", line, message, "List it under an agent's `### Components`.")
    return tuple(Promotion(component, level) for component, (level, _) in promoted.items() if component in owned)


def _eval_targets(outline: Outline, agents: tuple[WaveAgent, ...], report: Report) -> tuple[EvalTarget, ...]:
    lines = values.bullets(outline.sections.get("Eval targets"), report)
    if lines and not any(agent.role == "cont-eval" for agent in agents):
        report.error(lines[0].number, "no agent judges these eval targets", "Add `## Agent E0: cont-EVAL`.")
    return tuple(target for target, _ in values.keyed(lines, _eval_target, report).values())


def _eval_target(text: str) -> tuple[str, EvalTarget]:
    fields = values.record(text, _EVAL_KEYS)
    benchmarks = tuple(dict.fromkeys(map(values.identifier, values.commas(fields.get("benchmarks", "")))))
    selection = fields.get("selection", "pinned" if benchmarks else "delegated")
    if (values.choice(selection, ("pinned", "delegated"), "selection") == "pinned") != bool(benchmarks):
        fix = "Write `selection: pinned | benchmarks: a,b`, or `selection: delegated | benchmark-family: name`."
        raise values.Unreadable("a pinned target lists its benchmarks, and a delegated one does not", fix)
    target = EvalTarget(
        id=values.identifier(fields["id"]),
        objective=fields.get("objective", ""),
        threshold=fields.get("threshold", ""),
        benchmarks=benchmarks,
        family=values.unquoted(fields.get("benchmark-family", "")),
    )
    return target.id, target
