"""Who must mend a failure that shows only on the merged tree."""

from goald.domain.evidence import CheckResult, Verdict
from goald.domain.waves.events import Fault
from goald.domain.waves.judge import command_of, named
from goald.domain.waves.plan import CLOSURE_STAGES, WaveAgent
from goald.domain.waves.state import Wave
from goald.text import one_line


def faults_on_merged_tree(wave: Wave, verdict: Verdict) -> dict[str, list[Fault]]:
    """By agent. A verdict of the scope `live` is from before the closure roles wrote."""
    found: dict[str, list[Fault]] = {}
    checks = {criterion.id: criterion.check for criterion in wave.contract.criteria}
    to_mend = _before_closure_roles if verdict.scope == "live" else _after_closure_roles
    for result in (result for result in verdict.results if not result.passed):
        command = command_of(wave, result.criterion)
        text = f"the check {command} fails on the merged tree"
        if ignored := [path for path in wave.carried if path in command or path in result.detail]:
            text += f", which lacks {named(ignored)}: git ignores that, so no branch can have it"
        authors = [agent for agent in wave.plan.agents if checks[result.criterion] in agent.checks]
        for agent in to_mend(wave, authors, command, result):
            found.setdefault(agent.id, []).append(Fault("checks", text, result.detail))
    findings = (*verdict.findings, *(wave.review.findings if wave.review else ())) if verdict.scope == "full" else ()
    for finding in (finding for finding in findings if finding.effect == "refuse"):
        owners = [agent for agent in wave.plan.agents if any(map(agent.owns, finding.paths))]
        for agent in owners or _suspects(wave, finding.message):
            found.setdefault(agent.id, []).append(Fault("checks", one_line(finding.message, 1500)))
    return found


def _before_closure_roles(wave: Wave, authors: list[WaveAgent], command: str, result: CheckResult) -> list[WaveAgent]:
    """No closure role is paid to judge a red tree, unless the check may be waiting for what that role writes."""
    if authors:
        return [agent for agent in authors if agent.stages[-1] == "implementation"]
    agents = list(wave.plan.agents)
    closers = {agent.id for agent in agents if agent.stages[-1] in CLOSURE_STAGES}
    mentioned = _mentioned(agents, result.detail) or _mentioned(agents, command)
    if mentioned and all(agent.id in closers for agent in mentioned):
        return []
    if wave.left_unmended and any(wave.agent(name).ownership or wave.seats[name].grants for name in closers):
        return []
    suspects = _suspects(wave, f"{command}\n{result.detail}")
    return [agent for agent in suspects if agent.implements or agent.id not in closers]


def _after_closure_roles(wave: Wave, authors: list[WaveAgent], command: str, result: CheckResult) -> list[WaveAgent]:
    text = f"{command}\n{result.detail}"
    if wave.interim and any(each.passed and each.criterion == result.criterion for each in wave.interim.results):
        parts = wave.parts_after("implementation")
        writers = [wave.agent(part.agent) for part in parts if part.work and part.work.changed]
        return _mentioned(writers, text) or writers or authors or _suspects(wave, result.detail)
    return authors or _suspects(wave, text)


def _mentioned(agents: list[WaveAgent], text: str) -> list[WaveAgent]:
    return [agent for agent in agents if any(path in text for path in agent.ownership)]


def _suspects(wave: Wave, text: str) -> list[WaveAgent]:
    """Those whose files the failure names. Once they have had a try at it, every implementer."""
    mentioned = _mentioned(list(wave.plan.agents), text)
    if mentioned and not any(wave.seats[agent.id].refusals for agent in mentioned):
        return mentioned
    return list({agent.id: agent for agent in (*mentioned, *wave.plan.agents_in("implementation"))}.values())
