"""The parts of a report, and of the dashboard, that only a wave has. They need no more than its status."""

from goald.projections.report.blocks import Block, Data, Line, Toned, dim, strong, table, toned
from goald.text import count, one_line


def stages(wave: Data) -> Line:
    line: list[str | Toned] = []
    for stage in wave["stages"]:
        line += [dim(", ") if line else "", f"{stage['id']} ", toned(stage["status"])]
    return line


def agents(wave: Data) -> list[Block]:
    order = [stage["id"] for stage in wave["stages"]]
    rows: list[list[Line]] = []
    for agent in sorted(wave["agents"], key=lambda agent: order.index(agent["stage"])):
        remarks: list[str | Toned] = [one_line(agent["title"], 80)]
        remarks += [dim(f" ({count(agent['rounds'], 'round')})")] if agent["rounds"] > 1 else []
        remarks += [Toned(f"; {one_line(fault, 300)}", "bad") for fault in agent["faults"][:3]]
        remarks += [Toned(f"; a gap, by its own word: {one_line(gap, 200)}", "warn") for gap in agent["gaps"][:3]]
        remarks += [Toned(f"; {one_line(agent['concerns'], 300)}", "warn")] if agent["concerns"] else []
        rows.append([[strong(agent["id"])], agent["stage"], [toned(agent["status"])], remarks])
    return table(("agent", "stage", "status", "task"), rows)


def closure(wave: Data) -> list[Block]:
    rows: list[list[Line]] = [
        [
            [toned(condition["status"])],
            [condition["title"], dim(f": {one_line(condition['detail'], 300)}" if condition["detail"] else "")],
        ]
        for condition in wave["conditions"]
    ]
    return table(("status", "condition"), rows)
