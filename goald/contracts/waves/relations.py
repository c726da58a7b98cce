"""Checks the agents of a wave against each other."""

from collections.abc import Collection
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from goald.contracts.problems import Report, quoted
from goald.contracts.waves.agents import Placed
from goald.domain.waves.plan import STAGES, WaveAgent, reaches

_SINGLE_ROLES = ("cont-eval", "integration", "documentation", "cont-qa")


def related(placed: list[Placed], shared_plans: Collection[str], report: Report) -> tuple[WaveAgent, ...]:
    """The agents, with their dependencies resolved."""
    by_id: dict[str, Placed] = {}
    by_role: dict[str, Placed] = {}
    for entry in placed:
        agent = entry.agent
        if (first := by_id.setdefault(agent.id.lower(), entry)) is not entry:
            message = f"the agent id {quoted(agent.id)} is already used on line {first.line}"
            report.error(entry.line, message, "Give each agent an id of its own.")
        elif agent.role in _SINGLE_ROLES and (first := by_role.setdefault(agent.role, entry)) is not entry:
            message = f"agents {first.agent.id} and {agent.id} both have the {agent.role} role"
            report.error(entry.line, message, "Keep one. The id or a role prompt sets the role.")
    _report_overlaps(placed, report)
    if steward := by_role.get("documentation"):
        _reserve_for_steward(steward.agent, placed, set(shared_plans), report)
    agents = tuple(replace(entry.agent, depends_on=_dependencies(entry, by_id, report)) for entry in placed)
    try:
        TopologicalSorter({agent.id: agent.depends_on for agent in agents}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"agents wait for each other: {' -> '.join(cycle)}"
        report.error(min(by_id[cycle[0].lower()].depends_on.values(), default=None), message, "Remove one dependency.")
    return agents


def _dependencies(entry: Placed, by_id: dict[str, Placed], report: Report) -> tuple[str, ...]:
    kept: dict[str, None] = {}
    for name, line in entry.depends_on.items():
        if not (other := by_id.get(name.lower())):
            report.error(line, f"this wave has no agent {quoted(name)}", "Use an id from an `## Agent` heading.")
        elif reaches(STAGES, entry.agent.stages[0], other.agent.stages[0]):
            kept[other.agent.id] = None
        else:
            message = f"agent {entry.agent.id} cannot wait for {other.agent.id}, whose stage comes later"
            report.warning(line, message, f"Stages run in the order {', '.join(STAGES)}.")
    return tuple(kept)


def _reserve_for_steward(steward: WaveAgent, placed: list[Placed], shared_plans: set[str], report: Report) -> None:
    for entry in placed:
        for path in shared_plans.intersection(entry.ownership) if entry.agent is not steward else ():
            message = f"{quoted(path)} is one of the sharedPlanDocs, so agent {entry.agent.id} cannot own it"
            report.error(entry.ownership[path], message, f"Give it to {steward.id}, the documentation agent.")


def _report_overlaps(placed: list[Placed], report: Report) -> None:
    """Walks a tree of the owned paths, so that no two paths need comparing."""
    owned = [(path, line, entry.agent.id) for entry in placed for path, line in entry.ownership.items()]
    children: dict[tuple[int, str], int] = {}
    owners: dict[int, tuple[str, str]] = {}
    for path, line, agent in sorted(owned, key=lambda item: len(_parts(item[0]))):
        nodes = [0]
        for part in _parts(path):
            nodes.append(children.setdefault((nodes[-1], part), len(children) + 1))
        if others := [owners[node] for node in nodes if node in owners and owners[node][0] != agent]:
            other, theirs = others[-1]
            message = f"ownership overlaps: agent {agent} owns {quoted(path)} and agent {other} owns {quoted(theirs)}"
            report.warning(line, message, "Give the path one owner. Edits that conflict keep the wave open.")
        owners.setdefault(nodes[-1], (agent, path))


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]
