"""Markers: the lines of an agent's final message in which it makes its role's claims."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Literal, get_args, get_origin

import msgspec

from goald.domain.contract import Record
from goald.domain.waves.plan import Completion, ComponentLevel, DocImpact, Durability, ProofLevel, Stage, WaveAgent

GateValue = Literal["pass", "concerns", "blocked", "gap"]


class _Marker(Record, frozen=True, tag_field="marker"):
    """A field without a default is a required key."""


class Proof(_Marker, frozen=True, tag="wave-proof"):
    completion: Completion
    durability: Durability
    proof: ProofLevel
    state: Literal["met", "gap"]
    detail: str = ""


class DocDelta(_Marker, frozen=True, tag="wave-doc-delta"):
    state: DocImpact
    paths: tuple[str, ...] = ()
    detail: str = ""


class Component(_Marker, frozen=True, tag="wave-component"):
    component: str
    level: ComponentLevel
    state: Literal["met", "gap"]
    detail: str = ""


class Gap(_Marker, frozen=True, tag="wave-gap"):
    kind: Literal["architecture", "integration", "durability", "ops", "docs"]
    detail: str = ""


class Design(_Marker, frozen=True, tag="wave-design"):
    state: Literal["ready-for-implementation", "needs-clarification", "blocked"]
    decisions: int
    assumptions: int
    open_questions: int
    detail: str = ""


class Eval(_Marker, frozen=True, tag="wave-eval"):
    state: Literal["satisfied", "needs-more-work", "blocked"]
    targets: int
    benchmarks: int
    regressions: int
    target_ids: tuple[str, ...] = ()
    benchmark_ids: tuple[str, ...] = ()
    detail: str = ""


class Security(_Marker, frozen=True, tag="wave-security"):
    state: Literal["clear", "concerns", "blocked"]
    findings: int
    approvals: int
    detail: str = ""


class Integration(_Marker, frozen=True, tag="wave-integration"):
    state: Literal["ready-for-doc-closure", "needs-more-work"]
    claims: int
    conflicts: int
    blockers: int
    detail: str = ""


class DocClosure(_Marker, frozen=True, tag="wave-doc-closure"):
    state: Literal["closed", "no-change", "delta"]
    paths: tuple[str, ...] = ()
    detail: str = ""


class Gate(_Marker, frozen=True, tag="wave-gate"):
    architecture: GateValue
    integration: GateValue
    durability: GateValue
    live: GateValue
    docs: GateValue
    detail: str = ""

    @property
    def unmet(self) -> tuple[str, ...]:
        """Each value other than `pass`, as key=value."""
        values = msgspec.structs.asdict(self)
        return tuple(f"{key}={value}" for key, value in values.items() if key != "detail" and value != "pass")


class Verdict(_Marker, frozen=True, tag="wave-verdict"):
    """Also the `Verdict:` line."""

    state: Literal["pass", "concerns", "blocked"]
    detail: str = ""


class Phase(_Marker, frozen=True, tag="wave-phase"):
    phase: str
    detail: str = ""


class DeployStatus(_Marker, frozen=True, tag="deploy-status"):
    service: str
    state: Literal["deploying", "healthy", "failed", "rolled-back"]
    detail: str = ""


class InfraStatus(_Marker, frozen=True, tag="infra-status"):
    kind: str
    target: str
    state: str
    detail: str = ""

    @property
    def blocks(self) -> bool:
        return self.state not in _INFRA_STATES_CLEAR


Marker = (
    Proof | DocDelta | Component | Gap | Design | Eval | Security | Integration | DocClosure | Gate | Verdict
    | Phase | DeployStatus | InfraStatus
)  # fmt: skip


class Rejection(Record, frozen=True):
    line: int  # From 1.
    text: str
    reason: str


class Reading(Record, frozen=True):
    markers: tuple[Marker, ...] = ()  # Every gap, and the last of each other type (per component, service, target).
    rejected: tuple[Rejection, ...] = ()  # The last few lines that look like a marker and do not count.

    def every[M: Marker](self, kind: type[M]) -> tuple[M, ...]:
        return tuple(marker for marker in self.markers if isinstance(marker, kind))

    def last[M: Marker](self, kind: type[M]) -> M | None:
        return next(reversed(self.every(kind)), None)


STAGE_MARKERS: dict[Stage, tuple[type[Marker], ...]] = {
    "design": (Design,),
    "implementation": (Proof, DocDelta, Component),
    "security": (Security,),
    "cont-eval": (Eval,),
    "integration": (Integration,),
    "documentation": (DocClosure,),
    "cont-qa": (Gate, Verdict),
}

fields_of = cache(msgspec.structs.fields)
_INFRA_STATES_CLEAR = (
    *("conformant", "setup-required", "setup-in-progress"),
    *("action-required", "action-approved", "action-complete"),
)


def owned_markers(agent: WaveAgent, stages: Sequence[Stage]) -> tuple[type[Marker], ...]:
    """The markers that count from this agent in these stages. Anyone may report a gap or a phase."""
    specialist: dict[type[Marker], bool] = {InfraStatus: agent.infra, DeployStatus: agent.deploy}
    by_stage = (kind for stage in stages for kind in STAGE_MARKERS[stage])
    return (*by_stage, *(kind for kind, applies in specialist.items() if applies), Gap, Phase)


def contradictions(reading: Reading) -> tuple[str, ...]:
    """Where one message disagrees with itself."""
    found = [conflict for marker in reading.markers for conflict in _against_counts(marker)]
    verdicts = [verdict.state.upper() for verdict in reading.every(Verdict)]
    if len(set(verdicts)) > 1:
        found.append(f"the verdict is given as both {' and '.join(verdicts)}")
    elif verdicts and (gate := reading.last(Gate)) and (verdicts[0] == "PASS") == bool(gate.unmet):
        found.append(f"the verdict is {verdicts[0]}, but [wave-gate] says {' '.join(gate.unmet) or 'pass throughout'}")
    return tuple(found)


def templates(agent: WaveAgent, stage: Stage) -> tuple[str, ...]:
    """The lines to teach an agent for a stage. None of them reads as a claim."""
    unasked = {Phase: True, Component: not agent.components} | dict.fromkeys((Proof, DocDelta), not agent.exit_contract)
    return tuple(template_of(kind) for kind in owned_markers(agent, [stage]) if not unasked.get(kind))


def template_of(kind: type[Marker]) -> str:
    if kind is Verdict:
        return "Verdict: <PASS|CONCERNS|BLOCKED>"
    shapes = {field.name: _shape(field.type) for field in fields_of(kind)}
    if kind is InfraStatus:
        shapes["state"] = "|".join((*_INFRA_STATES_CLEAR, "drift", "blocked", "failed"))
    return " ".join([f"[{kind.__struct_config__.tag}]", *(f"{key}=<{shape}>" for key, shape in shapes.items())])


def _shape(annotation: object) -> str:
    if get_origin(annotation) is Literal:
        return "|".join(get_args(annotation))
    return "n" if annotation is int else "text" if annotation is str else "comma-separated"


def _against_counts(marker: Marker) -> Iterator[str]:
    tag = f"[{marker.__struct_config__.tag}]"
    match marker:
        case Security(state="clear"):
            must_be_zero = {"findings": marker.findings, "approvals": marker.approvals}
        case Integration(state="ready-for-doc-closure"):
            must_be_zero = {"conflicts": marker.conflicts, "blockers": marker.blockers}
        case Eval():
            must_be_zero = {"regressions": marker.regressions} if marker.state == "satisfied" else {}
            for key, said, ids in (
                ("targets", marker.targets, marker.target_ids),
                ("benchmarks", marker.benchmarks, marker.benchmark_ids),
            ):
                if ids and said != len(ids):
                    yield f"{tag} says {key}={said}, but lists {len(ids)}"
        case _:
            return
    if counts := [f"{key}={number}" for key, number in must_be_zero.items() if number]:
        yield f"{tag} says state={marker.state}, but also {' '.join(counts)}"
