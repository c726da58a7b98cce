"""A wave's status and its events, for a person to read."""

from goald.cli.output import show, styled
from goald.cli.status_text import field, show_criterion
from goald.text import one_line
lazy from goald.cli.status_text import View

AGENTS_SHOWN_MAX = 30
OBSTACLES_SHOWN_MAX = 10
_STYLES = {
    **dict.fromkeys(("met", "accepted"), "pass"),
    **dict.fromkeys(("unmet", "refused", "conflict"), "fail"),
    **dict.fromkeys(("pending", "due"), "dim"),
}


def _row(label: str, status: str, text: str) -> None:
    show(styled(f"  {label:<10}", "dim"), styled(f"{status:<11}", _STYLES.get(status, "running")), text)


def show_wave(view: View) -> None:
    field("stages", ", ".join(f"{stage['id']} {stage['status']}" for stage in view["stages"]))
    agents = sorted(view["agents"], key=lambda agent: (agent["status"] == "accepted", not agent["concerns"]))
    for position, agent in enumerate(agents[:AGENTS_SHOWN_MAX]):
        gaps = (f"gap in {gap}" for gap in agent["gaps"][:2])
        awaited = "the wave waits for its claim" if agent["resident"] and agent["status"] == "working" else None
        remarks = filter(None, (agent["stage"], awaited, agent["branch"], agent["concerns"], *gaps))
        text = f"{agent['id']} {one_line(agent['title'], 60)} ({one_line('; '.join(remarks), 300)})"
        _row("" if position else "agents", agent["status"], text)
    if len(agents) > AGENTS_SHOWN_MAX:
        field("", f"and {len(agents) - AGENTS_SHOWN_MAX} more; --json has them all")
    for condition in view["conditions"] if view["status"] != "done" else ():
        _row(
            "" if condition["number"] > 1 else "closure",
            condition["status"],
            f"{condition['number']} {condition['title']}",
        )
    for position, check in enumerate(view["criteria"]):
        show_criterion("" if position else "checks", {**check, "waived": False, "essential": True})
    wrong = [obstacle for obstacle in view["obstacles"] if not obstacle["pending"]]
    for position, obstacle in enumerate(wrong[:OBSTACLES_SHOWN_MAX] if view["status"] != "done" else ()):
        what = obstacle["condition"] if obstacle["text"] in view["detail"] else one_line(obstacle["text"], 300)
        field("" if position else "to close", f"{what}: {obstacle['who']} must act: {obstacle['command']}")
    for decision in view["decisions"]:
        if decision["text"] != view["detail"]:
            field("needs you", f"{decision['id']}: {one_line(decision['text'])}")
    notes = (finding["message"] for finding in view["findings"] if finding["effect"] == "note")
    for notice in (*notes, *view["notices"]):
        field("noticed", one_line(notice, 500))
    for label, key in (("checked", "checked"), ("unchecked", "not_checked")) if view["status"] == "done" else ():
        if view[key]:
            field(label, "\n".join(one_line(line, 300) for line in view[key]))
    for label, key in (("branch", "branch"), ("reports", "kept")):
        if view[key]:
            field(label, view[key])
