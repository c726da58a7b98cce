"""Holds one agent's work against what its role owes."""

from collections.abc import Iterator

from goald.domain.waves import markers, plan
from goald.domain.waves.events import BundleRegistered, Condition, Fault, Work
from goald.domain.waves.markers import Reading, template_of
from goald.domain.waves.plan import Stage, WaveAgent, reaches
from goald.domain.waves.state import Part, Wave
from goald.text import one_line

CONDITION_OF_STAGE: dict[Stage, Condition] = {
    "design": "design",
    "implementation": "exit-contracts",
    "security": "security",
    "cont-eval": "cont-eval",
    "integration": "integration",
    "documentation": "documentation-and-qa",
    "cont-qa": "documentation-and-qa",
}
_Stated = markers.Design | markers.Security | markers.Eval | markers.Integration | markers.DocClosure | markers.Verdict
_PASSING: dict[Stage, tuple[type[_Stated], tuple[str, ...]]] = {
    "design": (markers.Design, ("ready-for-implementation",)),
    "security": (markers.Security, ("clear", "concerns")),
    "cont-eval": (markers.Eval, ("satisfied",)),
    "integration": (markers.Integration, ("ready-for-doc-closure",)),
    "documentation": (markers.DocClosure, ("closed", "no-change")),
    "cont-qa": (markers.Verdict, ("pass",)),
}


def named(paths: tuple[str, ...] | list[str]) -> str:
    return one_line(", ".join(paths[:8]), 600) + (" and more" if len(paths) > 8 else "")


def owed_files(agent: WaveAgent, stage: Stage) -> dict[str, Fault]:
    """What must exist once it has done this stage, each with the fault if it does not."""
    owed: dict[str, Fault] = {}
    if stage == agent.role and agent.report:
        owed[agent.report] = Fault(CONDITION_OF_STAGE[stage], f"its report {agent.report} is missing")
    if stage == agent.stages[-1]:
        for path in (artifact.path for artifact in agent.proof_artifacts if artifact.required):
            owed[path] = Fault("exit-contracts", f"the proof artifact {path} is missing")
        for path in agent.deliverables:
            owed[path] = Fault("deliverables", f"the deliverable {path} is missing")
    return owed


def missing_files(wave: Wave, part: Part, missing: set[str]) -> list[Fault]:
    """A bundle can supply a proof artifact, but no deliverable."""
    bundle = wave.bundle_of(part.agent)
    supplied = {artifact.path for artifact in bundle.artifacts} if bundle else set()
    owed = owed_files(wave.agent(part.agent), part.stage).items()
    return [f for path, f in owed if path in missing and not (path in supplied and f.condition == "exit-contracts")]


def faults_of(wave: Wave, part: Part) -> tuple[Fault, ...]:
    if part.account is None or part.work is None:
        raise AssertionError("there is no work to judge")
    agent, work, reading = wave.agent(part.agent), part.work, part.account.reading
    condition = CONDITION_OF_STAGE[part.stage]
    seen = missing_files(wave, part, set(owed_files(agent, part.stage)) - work.files.keys())
    for result in work.checks:
        if not result.passed:
            seen.append(Fault(condition, f"its check {command_of(wave, result.criterion)} fails", result.detail))
    faults = [Fault(condition, part.account.unfinished)] if part.account.unfinished else []
    if work.outside:
        faults.append(Fault("deliverables", f"it changed {named(work.outside)}, outside its ownership"))
    faults += seen
    if part.stage == "implementation":
        faults += _implementation(wave, agent, reading, wave.bundle_of(agent.id))
    else:
        faults += (Fault(condition, text) for text in _closure_role(wave, part.stage, reading))
    if not part.excused:
        faults += (Fault("contradiction", text) for text in _contradictions(reading, work, seen))
    return tuple(faults)


def command_of(wave: Wave, criterion: str) -> str:
    checks = (each.check for each in wave.contract.criteria if each.id == criterion)
    return f"`{one_line(getattr(next(checks), 'run', criterion))}`"


def _lacks(kind: type[markers.Marker], reading: Reading) -> str:
    tag = "verdict" if kind is markers.Verdict else str(kind.__struct_config__.tag)
    near = next((each for each in reversed(reading.rejected) if tag in each.text.lower()), None)
    why = f" (line {near.line} does not count: {near.reason})" if near else ""
    return f"its final message has no line {template_of(kind)}{why}"


def _with_detail(text: str, detail: str) -> str:
    return f"{text}: {detail}" if detail else text


def _implementation(wave: Wave, agent: WaveAgent, reading: Reading, bundle: BundleRegistered | None) -> Iterator[Fault]:
    yield from (Fault("exit-contracts", text) for text in _exit_contract(agent, reading, bundle))
    claimed = {marker.component: marker for marker in reading.every(markers.Component)}
    for promotion in bundle.components if bundle else ():
        claimed[promotion.component] = markers.Component(promotion.component, promotion.level, "met")
    for promotion in wave.plan.promotions_of(agent):
        wanted = f"the component {promotion.component} is to reach {promotion.level}"
        if (marker := claimed.get(promotion.component)) is None:
            yield Fault("components", f"{wanted}, but {_lacks(markers.Component, reading)}")
        elif marker.state != "met" or not reaches(plan.COMPONENT_LEVELS, marker.level, promotion.level):
            yield Fault("components", _with_detail(f"{wanted}, but is {marker.state} at {marker.level}", marker.detail))
    for infra in reading.every(markers.InfraStatus):
        if infra.blocks:
            yield Fault("exit-contracts", _with_detail(f"{infra.target} is {infra.state}", infra.detail))
    for deploy in reading.every(markers.DeployStatus):
        if deploy.state != "healthy":
            yield Fault("exit-contracts", _with_detail(f"{deploy.service} is {deploy.state}", deploy.detail))


def _exit_contract(agent: WaveAgent, reading: Reading, bundle: BundleRegistered | None) -> Iterator[str]:
    proof, delta, wanted = reading.last(markers.Proof), reading.last(markers.DocDelta), agent.exit_contract
    if bundle and (levels := bundle.levels):
        proof = markers.Proof(levels.completion, levels.durability, levels.proof, "met")
        delta = markers.DocDelta(levels.doc_impact)
    if proof and proof.state == "gap":
        yield _with_detail("it reports a gap in its proof", proof.detail)
    if wanted is None:
        return
    scales: list[tuple[str, tuple[str, ...], str, str]] = []
    if proof is None:
        yield _lacks(markers.Proof, reading)
    else:
        scales.append(("completion", plan.COMPLETIONS, proof.completion, wanted.completion))
        scales.append(("durability", plan.DURABILITIES, proof.durability, wanted.durability))
        scales.append(("proof", plan.PROOF_LEVELS, proof.proof, wanted.proof))
    if delta:
        scales.append(("doc-impact", plan.DOC_IMPACTS, delta.state, wanted.doc_impact))
    elif wanted.doc_impact != "none":
        yield _lacks(markers.DocDelta, reading)
    for name, scale, reached, level in scales:
        if not reaches(scale, reached, level):
            yield f"its exit contract asks for {name}={level}, but it reached {reached}"


def _closure_role(wave: Wave, stage: Stage, reading: Reading) -> Iterator[str]:
    kind, passing = _PASSING[stage]
    marker = reading.last(kind)
    if marker is None:
        yield _lacks(kind, reading)
    elif marker.state not in passing:
        said = f"its verdict is {marker.state.upper()}" if stage == "cont-qa" else f"it reports {marker.state}"
        yield _with_detail(said, marker.detail)
    elif isinstance(marker, markers.Eval):
        yield from _eval_targets(wave, marker)
    if stage == "cont-qa":
        if (gate := reading.last(markers.Gate)) is None:
            yield _lacks(markers.Gate, reading)
        elif gate.unmet:
            yield _with_detail(f"its gate says {' '.join(gate.unmet)}", gate.detail)


def _eval_targets(wave: Wave, marker: markers.Eval) -> Iterator[str]:
    targets = wave.plan.eval_targets
    declared = [target.id for target in targets]
    if targets and set(marker.target_ids) != set(declared):
        yield f"target_ids must be {named(declared)}, but is {named(marker.target_ids) or 'missing'}"
    pinned = dict.fromkeys(name for target in targets for name in target.benchmarks)
    if unrun := [name for name in pinned if name not in marker.benchmark_ids]:
        yield f"benchmark_ids lacks {named(unrun)}"
    elif targets and not marker.benchmark_ids:
        yield "benchmark_ids names no benchmark"


def _contradictions(reading: Reading, work: Work, seen: list[Fault]) -> Iterator[str]:
    yield from markers.contradictions(reading)
    proof, verdict = reading.last(markers.Proof), reading.last(markers.Verdict)
    if seen and proof and proof.state == "met":
        yield f"[wave-proof] says met, but {seen[0].text}"
    if verdict and work.report_verdict not in (None, verdict.state):
        yield f"the verdict is {verdict.state.upper()}, but {str(work.report_verdict).upper()} in its report"
    closure = reading.last(markers.DocClosure)
    listed = closure.paths if closure and closure.state == "closed" else ()
    if absent := [path for path in listed if path not in work.files and path not in work.changed]:
        yield f"[wave-doc-closure] says closed, but there is no {named(absent)}"
