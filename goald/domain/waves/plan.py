"""What a wave file asks for. It is stored in the log, so a field is never renamed."""

from collections.abc import Container
from itertools import accumulate
from typing import Literal, get_args

from goald.domain.contract import CommandCheck, Record

# A role has the name of its own stage. Stages run in this order.
Stage = Literal["design", "implementation", "security", "cont-eval", "integration", "documentation", "cont-qa"]
Role = Stage
STAGES: tuple[Stage, ...] = get_args(Stage)
CLOSURE_STAGES = STAGES[STAGES.index("implementation") + 1 :]

# Each scale ascends.
Completion = Literal["contract", "integrated", "authoritative", "live"]
Durability = Literal["none", "ephemeral", "durable"]
ProofLevel = Literal["unit", "integration", "live"]
DocImpact = Literal["none", "owned", "shared-plan"]
ComponentLevel = Literal[
    "inventoried",
    "contract-frozen",
    "repo-landed",
    "baseline-proved",
    "pilot-live",
    "qa-proved",
    "fleet-ready",
    "cutover-ready",
    "deprecation-ready",
]
COMPLETIONS: tuple[Completion, ...] = get_args(Completion)
DURABILITIES: tuple[Durability, ...] = get_args(Durability)
PROOF_LEVELS: tuple[ProofLevel, ...] = get_args(ProofLevel)
DOC_IMPACTS: tuple[DocImpact, ...] = get_args(DocImpact)
COMPONENT_LEVELS: tuple[ComponentLevel, ...] = get_args(ComponentLevel)

RESIDENT_SKILL = "signal-hygiene"
WHOLE_REPOSITORY = "./"


class ExitContract(Record, frozen=True):
    completion: Completion
    durability: Durability
    proof: ProofLevel
    doc_impact: DocImpact


class Executor(Record, frozen=True):
    cli: str | None = None  # None: the one that the owner names for the run, else the plan's default_cli.
    model: str | None = None  # Not meant for a fallback.
    fallbacks: tuple[str, ...] = ()  # Empty under a sticky retry policy.
    minutes: float | None = None


class Promotion(Record, frozen=True):
    component: str
    level: ComponentLevel


class ProofArtifact(Record, frozen=True):
    path: str
    kind: str = ""
    required: bool = True  # False if it is required only for levels that its agent does not promote to.


class EvalTarget(Record, frozen=True):
    id: str
    objective: str = ""
    threshold: str = ""
    benchmarks: tuple[str, ...] = ()  # Pinned. If there are none, the eval agent chooses them, from `family`.
    family: str = ""


class Skill(Record, frozen=True):
    id: str
    text: str


class WaveAgent(Record, frozen=True):
    id: str  # Safe as a file name and in a branch name.
    title: str
    prompt: str  # The standing text of its role prompts, then its own.
    role: Role = "implementation"
    stages: tuple[Stage, ...] = ("implementation",)  # In running order. A design or eval agent may also implement.
    infra: bool = False
    deploy: bool = False
    ownership: tuple[str, ...] = ()  # Every path here is normalised and relative to the repository's root.
    executor: Executor = Executor()
    skills: tuple[str, ...] = ()
    capabilities: tuple[str, ...] = ()
    components: tuple[str, ...] = ()  # Each is among the plan's promotions.
    exit_contract: ExitContract | None = None
    deliverables: tuple[str, ...] = ()  # Within its ownership. One that ends in / is a folder.
    proof_artifacts: tuple[ProofArtifact, ...] = ()  # Files within its ownership.
    report: str | None = None  # The file that a design, security, eval or QA agent has to leave, if it owns one.
    checks: tuple[CommandCheck, ...] = ()
    depends_on: tuple[str, ...] = ()  # Agents whose first stage is no later than its own. There is no cycle.

    @property
    def implements(self) -> bool:
        return "implementation" in self.stages

    @property
    def stage_to_mend(self) -> Stage:
        """The one in which it runs again for a task or a red check."""
        return "implementation" if self.implements else self.role

    @property
    def resident(self) -> bool:
        return RESIDENT_SKILL in self.skills

    def owns(self, path: str) -> bool:
        return covers(self.ownership, path)


class WavePlan(Record, frozen=True):
    lane: str  # Safe as a file name and in a branch name.
    number: int
    title: str
    agents: tuple[WaveAgent, ...]
    commit_message: str = ""
    depends_on: tuple[int, ...] = ()  # Waves of the same lane.
    checks: tuple[CommandCheck, ...] = ()
    promotions: tuple[Promotion, ...] = ()  # Each is among some implementer's components.
    eval_targets: tuple[EvalTarget, ...] = ()  # Only with an eval agent.
    skills: tuple[Skill, ...] = ()  # The project's own text for the skills that agents name, where it has one.
    default_cli: str | None = None

    def agents_in(self, stage: Stage) -> tuple[WaveAgent, ...]:
        return tuple(agent for agent in self.agents if stage in agent.stages)

    def promotions_of(self, agent: WaveAgent) -> tuple[Promotion, ...]:
        return tuple(promotion for promotion in self.promotions if promotion.component in agent.components)


def reaches(scale: tuple[str, ...], value: str, wanted: str) -> bool:
    return scale.index(value) >= scale.index(wanted)


def covers(ownership: Container[str], path: str) -> bool:
    """Whether a path, as git spells it, is one of these or lies below one."""
    parts = path.split("/")
    if not parts[0] or ".." in parts:
        return False
    folders = accumulate(f"{part}/" for part in parts)
    return WHOLE_REPOSITORY in ownership or any(folder in ownership or folder[:-1] in ownership for folder in folders)
