"""The prompt of a wave's agent. What the wave file says is given word for word; every other part has a limit."""

from collections.abc import Mapping
from itertools import islice

from goald.domain.waves.events import AttemptStarted
from goald.domain.waves.judge import command_of, owed_files
from goald.domain.waves.markers import templates
from goald.domain.waves.plan import CLOSURE_STAGES, RESIDENT_SKILL, STAGES, Stage, WaveAgent
from goald.domain.waves.state import Wave
from goald.projections.prompt import bullets, quoted
from goald.projections.waves.board import LINES_MAX, inbox_text, ledger_text, sections, summary_text
from goald.text import clip_start, one_line

CONDUCT_SKILL = "wave-conduct"

_JUDGING = (
    "Judge the merged work in your workspace: `git diff {base}` shows all of it. If something is wrong, post a request "
    "to the agent that owns the file, which starts it again, and say so in your marker. You then run again on its "
    "result. Never pass work because you were asked twice."
)


def agent_prompt(wave: Wave, attempt: AttemptStarted, own_skills: Mapping[str, str]) -> str:
    agent, stage = wave.agent(attempt.agent), attempt.stage
    judges = stage in CLOSURE_STAGES
    skills = [own_skills[CONDUCT_SKILL], *([own_skills[RESIDENT_SKILL]] if agent.resident else [])]
    skills += [skill.text for skill in wave.plan.skills if skill.id in agent.skills]
    parts = {
        "Your task": agent.prompt,
        "What you owe": _owed(wave, agent, stage),
        "Your role": _JUDGING.format(base=wave.base) if judges else "",
        "The agents": ledger_text(wave).strip(),
        "What the others said, which is not verified": _accounts(wave, stage) if judges else "",
        "The checks on the implementers' merged work": _interim(wave) if judges else "",
        "The shared summary": quoted(summary_text(wave)),
        "Your inbox": quoted(inbox_text(wave, agent.id)),
        "How to work": "\n\n".join(skills),
        "Your markers": _markers(agent, stage),
    }
    opening = (
        f"You are {agent.id} ({one_line(agent.title)}), at the {stage} stage of {wave.id}, which goald supervises."
    )
    return f"{opening} No one is watching.\n\n{sections(parts)}\n"


def _owed(wave: Wave, agent: WaveAgent, stage: Stage) -> str:
    lines = [f"Change only: {', '.join(agent.ownership)}" if agent.ownership else "Change no file."]
    lines += [f"Never change: {', '.join(wave.contract.protect)}"] if wave.contract.protect else []
    lines += [f"Leave in place: {path}" for path in owed_files(agent, stage)]
    lines += [f"`{check.run}` must succeed in your workspace." for check in agent.checks]
    others = (criterion for criterion in wave.contract.criteria if criterion.check not in agent.checks)
    lines += [f"{command_of(wave, c.id)} must succeed on the merged tree." for c in islice(others, LINES_MAX)]
    if stage == "implementation" and (wanted := agent.exit_contract):
        levels = f"completion {wanted.completion}, durability {wanted.durability}, proof {wanted.proof}"
        lines.append(f"Your exit contract: {levels}, doc impact {wanted.doc_impact}.")
    if stage == "implementation":
        lines += [f"Bring the component {p.component} to {p.level}." for p in wave.plan.promotions_of(agent)]
    for target in wave.plan.eval_targets if stage == "cont-eval" else ():
        benchmarks = ", ".join(target.benchmarks) or f"your choice from the family {target.family}"
        lines.append(f"Target {target.id}: {target.objective} Threshold: {target.threshold} Benchmarks: {benchmarks}")
    return bullets(lines)


def _accounts(wave: Wave, stage: Stage) -> str:
    earlier = [part for part in wave.all_parts() if STAGES.index(part.stage) < STAGES.index(stage)][-LINES_MAX:]
    return "\n".join(f"{p.agent}:\n{quoted(clip_start(p.account.message, 800))}" for p in earlier if p.account)


def _interim(wave: Wave) -> str:
    results = sorted(wave.interim.results, key=lambda result: result.passed) if wave.interim else []
    return bullets(
        command_of(wave, result.criterion)
        + (" passes." if result.passed else f" fails:\n{quoted(clip_start(result.detail, 1000))}")
        for result in results[:LINES_MAX]
    )


def _markers(agent: WaveAgent, stage: Stage) -> str:
    where = "the text of your claim" if agent.resident else "your final message"
    return (
        f"End {where} with these lines, each on a line of its own and outside any code fence, with one true value for "
        "each key. Give them again each time you run. Write [wave-gap] only for a real gap.\n"
        + "\n".join(templates(agent, stage))
    )
