"""A status, for a person to read: what needs them and what failed come first."""

lazy from collections.abc import Mapping, Sequence
lazy from datetime import UTC, datetime
lazy from typing import Any

from goald.cli.output import indented, show, styled
from goald.text import count, one_line
from goald.units import format_duration, format_spend, local_time
lazy from goald.cli.wave_text import show_wave

type View = Mapping[str, Any]

CRITERIA_SHOWN_MAX = 40


def seconds_until(time: str) -> float:
    return (datetime.fromisoformat(time) - datetime.now(UTC)).total_seconds()


def spend_text(view: View) -> str:
    wall_s = view["wall_s"] - (seconds_until(view["working_since"]) if view["working_since"] else 0)
    return ", ".join([count(view["rounds"], "round"), *format_spend(wall_s, view["tokens"], view["cost_usd"])])


def limits_text(budget: View) -> str:
    rounds = count(budget["rounds"], "round") if budget["rounds"] else "200 rounds (the backstop)"
    return ", ".join([rounds, *format_spend(budget["wall_s"], budget["tokens"], budget["cost_usd"])])


def status_text(view: View) -> str:
    return f"{view['status']} ({view['reason']})" if view["reason"] else str(view["status"])


def show_table(views: Sequence[View], last_column: str = "") -> None:
    rows = [(view["id"], status_text(view), view["progress"], spend_text(view)) for view in views]
    widths = [max(len(row[column]) for row in rows) + 2 for column in range(4)]
    for view, row in zip(views, rows, strict=True):
        name, status, progress, spend = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        show(
            name,
            styled(status, view["status"]),
            progress,
            spend,
            styled(one_line(view.get(last_column) or "", 100 if last_column != "title" else 40), "dim"),
        )
        if view.get("activity"):
            show("  ", styled(one_line(view["activity"]), "dim"))


def field(label: str, text: str) -> None:
    show(styled(f"  {label:<10}", "dim"), text.replace("\n", "\n" + " " * 12))


def show_status(view: View) -> None:
    show(styled(view["id"], "bold"), "  ", styled(status_text(view), view["status"]))
    field(view["kind"], one_line(view["title"]))
    if view["detail"]:
        field("why", view["detail"])
    if view.get("until"):
        left_s = seconds_until(view["until"])
        field("until", local_time(view["until"]) + (f", in {format_duration(left_s)}" if left_s > 0 else ""))
    if view.get("activity"):
        field("now", one_line(view["activity"]))
    field("spent", spend_text(view))
    if view["kind"] == "goal":
        _show_goal(view)
    elif view["kind"] == "batch":
        show()
        show_table(view["goals"], last_column="branch")
        show()
        for goal in view["goals"]:
            for notice in goal["notices"]:
                field("noticed", one_line(f"{goal['id']}: {notice}", 500))
    else:
        show_wave(view)
    for position, command in enumerate(view["next"]):
        field("" if position else "next", command)


def _show_goal(view: View) -> None:
    if view["status"] != "done":
        field("limits", limits_text(view["budget"]))
    criteria = sorted(view["criteria"], key=lambda each: (each["status"] != "fail", each["status"] == "pass"))
    for position, criterion in enumerate(criteria[:CRITERIA_SHOWN_MAX]):
        show_criterion("" if position else "criteria", criterion)
    if rest := [criterion["status"] for criterion in criteria[CRITERIA_SHOWN_MAX:]]:
        counts = ", ".join(f"{rest.count(status):,} {status}" for status in dict.fromkeys(rest))
        field("", f"and {len(rest):,} more ({counts}), which goalctl report {view['id']} lists")
    if view["plan"]:
        field("plan", f"{sum(step['done'] for step in view['plan'])} of {count(len(view['plan']), 'step')} done")
    for finding in view["findings"]:
        field("noticed" if finding["effect"] == "note" else "refused", one_line(finding["message"], 500))
    for notice in view["notices"]:
        field("noticed", one_line(notice, 500))
    for decision in view["decisions"]:
        if decision["text"] != view["detail"]:
            field("needs you", f"{decision['id']}: {one_line(decision['text'])}")
    if view["status"] == "done":
        for label, lines in (("checked", view["checked"]), ("unchecked", view["not_checked"])):
            if lines:
                field(label, "\n".join(one_line(line, 300) for line in lines))
    if stat := view["diffstat"]:
        field("changed", f"{count(stat['files'], 'file')}, +{stat['added']} -{stat['removed']}")
    for label, key in (("branch", "branch"), ("draft PR", "pull_request")):
        if view[key]:
            field(label, view[key])


def show_criterion(label: str, criterion: View) -> None:
    remarks = [criterion["tests"]] if criterion["tests"] else []
    if criterion["first"] not in ("unknown", criterion["status"]):
        remarks.append(f"first run: {criterion['first']}")
    remarks += ["waived"] if criterion["waived"] else [] if criterion["essential"] else ["not essential"]
    text = one_line(criterion["statement"], 160) + (f" ({'; '.join(remarks)})" if remarks else "")
    status = styled(f"{criterion['status']:<8}", criterion["status"])
    show(styled(f"  {label:<10}", "dim"), status, f"{one_line(criterion['id'])} {text}")
    if criterion["status"] == "fail" and criterion["detail"].strip():
        show(styled(indented(criterion["detail"], " " * 14 + "| ", 6), "dim"))
