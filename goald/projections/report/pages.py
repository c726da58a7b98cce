"""Any report as a page: a head, and blocks."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from goald.projections.report import goal_page
from goald.projections.report.blocks import (
    Block,
    Card,
    Data,
    Fields,
    Fold,
    Line,
    Paragraph,
    Quoted,
    Timeline,
    bullets,
    code,
    dim,
    section,
    strong,
    table,
    toned,
)
from goald.projections.report.goal_page import facts, goal_sections, is_at_work, size_line, spend_line, standing
from goald.text import count, one_line
from goald.units import local_time

NAMES_SHOWN_MAX = 8
_AT_WORK = "at work"
_RESULTS_WORST_FIRST = ("BLOCKED", "BROKEN", "PARTIAL", "WORKING")


class Page(NamedTuple):
    kind: str
    name: str
    title: str
    standing: Line
    facts: Sequence[tuple[str, Line]]
    blocks: Sequence[Block]
    stamp: str


def page_of(report: Data) -> Page:
    now = report["generated_at"]
    stamp = f"As of event {report['seq']:,}, {local_time(now, '%a %d %b %Y %H:%M %Z')}."
    if report["kind"] in ("batch", "project"):
        return _group_page(report, now, stamp)
    rows = [*facts(report), *_terms(report)]
    return Page(
        report["kind"], report["id"], report["title"], standing(report), rows, goal_sections(report, now), stamp
    )


def _terms(report: Data) -> list[tuple[str, Line]]:
    rows: list[tuple[str, Line]] = []
    if report["detail"] and report["status"] == "waiting":
        rows.append(("waiting", report["detail"]))
    rows += [(role, one_line(report[role], 60)) for role in ("agent", "reviewer") if report.get(role)]
    generation = f" generation {report['generation']}" if report.get("generation", 1) > 1 else ""
    rows.append(("lock", [code(report["lock"][:12]), generation]))
    return rows + [(key, [code(report[key][:12])]) for key in ("tree", "commit") if report.get(key)]


def _group_page(report: Data, now: str, stamp: str) -> Page:
    parts, is_batch = report["goals"], report["kind"] == "batch"
    waiting = [part for part in parts if goal_page.needs_you(part)]
    failed = [part for part in parts if part["status"] != "done" and part["at_rest"] and _has_failures(part)]
    proved = [part for part in parts if part["status"] == "done"]
    missed: list[Block] = [
        Card([strong(each["id"]), "  a schedule that could not start its batch"], [Quoted(each["problem"])], "bad")
        for each in report.get("missed_schedules", ())
    ]
    details: list[Block] = [Fold(_head(part), [Fields(facts(part)), *goal_sections(part, now, 3)]) for part in parts]
    blocks = [
        *section("Needs you", _cards(waiting, goal_page.needs_you, "warn")),
        *section("Failed or unverified", missed + _cards(failed, _failure, "bad")),
        *section("Still at work", _overview([part for part in parts if not part["at_rest"]])),
        *section("Proved", _cards(proved, _proof, "good")),
        *section("At a glance", _overview(parts)),
        *([Timeline(report["timeline"], now)] if report["timeline"] else []),
        *section("Not checked", _not_checked(parts)),
        *section("Each in full", details),
    ]
    if not blocks:
        blocks = [Paragraph(["Nothing to report yet. Start a goal: ", code('goalctl run "..." --until CMD')])]
    rows: list[tuple[str, Line]] = [("spent", spend_line(report))] if parts else []
    rows += [("batch", [each["id"], dim(f"  {each['progress']} proved")]) for each in report.get("batches", ())]
    title = report["title"] if is_batch else _contents(parts)
    return Page("batch" if is_batch else "morning report", report["id"], title, _tally(report), rows, blocks, stamp)


def _contents(parts: Sequence[Data]) -> str:
    kinds = Counter(part["kind"] for part in parts) or {"goal": 0}
    return f"{' and '.join(count(number, kind) for kind, number in kinds.items())}, unfinished or lately ended"


def _tally(report: Data) -> Line:
    """Work that is under way has not broken, however red it still is."""
    words = Counter(_AT_WORK if is_at_work(part) else part["result"] for part in report["goals"])
    counts = ", ".join(f"{words[word]} {word}" for word in (*_RESULTS_WORST_FIRST, _AT_WORK) if word in words)
    so_far = " so far" if _AT_WORK in words else ""
    return [toned(report["result"]), dim(f"{so_far}  {counts}")] if report["result"] else ""


def _head(part: Data) -> Line:
    return [strong(part["id"]), "  ", *standing(part), f"  {one_line(part['title'], 120)}"]


def _cards(parts: Sequence[Data], body: Callable[[Data], list[Block]], tone: str) -> list[Block]:
    return [Card(_head(part), body(part), tone) for part in parts]


def _has_failures(part: Data) -> bool:
    return bool(goal_page.what_failed(part)) or not goal_page.needs_you(part)


def _failure(part: Data) -> list[Block]:
    return [*goal_page.what_failed(part), Fields(facts(part))]


def _proof(part: Data) -> list[Block]:
    rows: list[tuple[str, Line]] = [("noticed", one_line(finding["message"], 300)) for finding in part["findings"]]
    rows += [("noticed", one_line(notice, 300)) for notice in part["notices"]]
    rows += [("amended", each["text"]) for each in part["amendments"]]
    return [*goal_page.first_and_last(part), Fields([*rows, *facts(part)])]


def _overview(parts: Sequence[Data]) -> list[Block]:
    ordered = sorted(parts, key=lambda part: _RESULTS_WORST_FIRST.index(part["result"]))
    rows: list[list[Line]] = [
        [
            [strong(part["id"])],
            [dim(_AT_WORK) if is_at_work(part) else toned(part["result"])],
            part["reason"] if part["status"] == "needs-decision" else part["status"],
            part["progress"].partition(" ")[0],
            size_line(part),
            spend_line(part),
        ]
        for part in ordered
    ]
    return table(("id", "result", "status", "green", "changed", "spent"), rows)


def _not_checked(parts: Sequence[Data]) -> list[Block]:
    names: dict[str, list[str]] = {}
    for part in parts:
        for sentence in goal_page.not_checked(part):
            names.setdefault(sentence, []).append(part["id"])
    return bullets([[sentence, dim(f" ({_some(ids, len(parts))})")] for sentence, ids in names.items()])


def _some(ids: Sequence[str], of: int) -> str:
    if len(ids) == of > 1:
        return "all"
    more = f" and {len(ids) - NAMES_SHOWN_MAX} more" if len(ids) > NAMES_SHOWN_MAX else ""
    return ", ".join(ids[:NAMES_SHOWN_MAX]) + more
