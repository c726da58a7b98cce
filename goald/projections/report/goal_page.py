"""The report of a goal or a wave as blocks: what needs you, what failed, and only then what was proved."""

from itertools import groupby

from goald.projections.report import wave_page
from goald.projections.report.blocks import (
    Block,
    Card,
    Commands,
    Data,
    Fields,
    Fold,
    Line,
    Paragraph,
    Patch,
    Quoted,
    RoundChart,
    Timeline,
    Toned,
    bullets,
    code,
    dim,
    section,
    strong,
    table,
    toned,
)
from goald.text import count, one_line
from goald.units import format_duration, format_spend, local_time

OUTPUT_LINES_MAX = 10
_BY = {"host": "run by the host", "reviewer": "judged by the reviewer", "owner": "signed off by you"}
_MUST_FAIL = ("canary", "start")  # Runs in these views show that the check is able to fail.


def spend_line(report: Data) -> str:
    amounts = format_spend(report["wall_s"], report["tokens"], report["cost_usd"])
    return ", ".join([count(report["rounds"], "round"), *amounts])


def size_line(report: Data) -> str:
    stat = report["diffstat"]
    if stat and not stat["files"]:
        return "nothing"
    return f"{count(stat['files'], 'file')}, +{stat['added']:,} -{stat['removed']:,}" if stat else ""


def is_at_work(report: Data) -> bool:
    return not report["at_rest"] and report["result"] != "BLOCKED"


def standing(report: Data) -> list[str | Toned]:
    reason = f" ({report['reason']})" if report["reason"] else ""
    so_far = " so far" if is_at_work(report) else ""
    return [toned(report["result"]), dim(so_far), dim(f"  {report['status']}{reason}")]


def facts(report: Data) -> list[tuple[str, Line]]:
    """Where the work is, how large, and what it cost."""
    rows: list[tuple[str, Line]] = [
        ("branch", report["branch"] and [code(report["branch"])]),
        ("draft PR", report.get("pull_request", "")),
        ("changed", size_line(report)),
        ("spent", spend_line(report)),
    ]
    return [(label, line) for label, line in rows if line]


def needs_you(report: Data) -> list[Block]:
    blocks: list[Block] = []
    for decision in report["decisions"]:
        commands = [(f"goalctl decide {decision['id']} {choice}", does) for choice, does in decision["choices"].items()]
        if decision["kind"] == "budget" and report["next"]:
            commands.insert(0, (report["next"][0], "add to the budget, and go on"))
        body: list[Block] = [Quoted(decision["text"])]
        body += [Patch(decision["diff"])] if decision.get("diff") else []
        head: Line = [strong(decision["id"]), " ", Toned(decision["kind"], "warn")]
        blocks.append(Card(head, [*body, Commands(commands)], "warn"))
    if report["status"] in ("paused", "needs-decision") and not any(d["blocking"] for d in report["decisions"]):
        why = Paragraph(report["detail"] or "It is paused.")
        blocks += [why, Commands([(command, "") for command in report["next"]])]
    return blocks


def what_failed(report: Data) -> list[Block]:
    blocks: list[Block] = []
    if report["status"] in ("failed", "cancelled", "superseded") and report["detail"]:
        blocks.append(Card([toned(report["status"])], [Quoted(report["detail"])], "bad"))
    for finding in report["findings"]:
        if finding["effect"] == "refuse":
            blocks.append(Card([toned("refused"), f": {finding['kind']}"], [Quoted(finding["message"])], "bad"))
    wrong = (obstacle for obstacle in report.get("obstacles", ()) if not obstacle["pending"])
    for obstacle in wrong if report["status"] != "done" else ():
        head: Line = [Toned("in the way", "bad"), f": {obstacle['condition']}"]
        remedy = [Commands([(obstacle["command"], f"for {obstacle['who']}")])] if report["next"] else []
        blocks.append(Card(head, [Quoted(obstacle["text"]), *remedy], "bad"))
    if output := report.get("holdout_output"):
        blocks.append(Card("The hold-out that failed. Keep this from the agent.", [Quoted(output)], "bad"))
    unverified = [criterion for criterion in report["criteria"] if not criterion["verified"]]
    return blocks + [evidence(criterion) for criterion in sorted(unverified, key=lambda c: c["status"] != "fail")]


def what_was_proved(report: Data) -> list[Block]:
    return [evidence(criterion) for criterion in report["criteria"] if criterion["verified"]]


def grade(criterion: Data) -> list[str | Toned]:
    if criterion["verified"]:
        flaky: list[str | Toned] = [" ", toned("FLAKY")] if criterion["flaky"] else []
        return [Toned(f"verified: {criterion['tier']}", "good"), *flaky]
    if criterion["not_run"]:
        return [Toned(f"unverified: NOT RUN: {criterion['not_run']}", "warn")]
    return [Toned("unverified: failed", "bad")]


def _outcome(status: str, tests: str) -> list[str | Toned]:
    return [toned("not run" if status == "unknown" else status, status), dim(f" ({tests})" if tests else "")]


def evidence(criterion: Data) -> Card:
    kinds = {"invariant": criterion["invariant"], "optional": not criterion["essential"], "waived": criterion["waived"]}
    remarks = "".join(f" ({word})" for word, applies in kinds.items() if applies)
    by = dim(f" ({_BY[criterion['by']]})" if criterion["by"] else "")
    rows: list[tuple[str, Line]] = [("evidence", [*grade(criterion), by])]
    rows += [("why", criterion["why_not"])] if criterion["why_not"] else []
    rows += [("check", _check(criterion, 2000))]
    if runs := criterion["runs"]:
        rows += [("runs", _runs_line(runs))]
    if criterion["flaky"]:
        rows += [("flaky", [Toned("It has both passed and failed on the same tree.", "warn")])]
    rows += [("quoted", [f"{q['path']}: ", code(one_line(q["text"], 300))]) for q in criterion["quotes"]]
    body: list[Block] = [Fields(rows)]
    if criterion["detail"].strip() and (criterion["status"] == "fail" or criterion["by"] == "reviewer"):
        body.append(Quoted(criterion["detail"], OUTPUT_LINES_MAX))
    if criterion["first"] == "fail" and criterion["first_detail"] != criterion["detail"]:
        body.append(Fold("The first run's output", [Quoted(criterion["first_detail"])]))
    tone = "good" if criterion["verified"] else "bad" if criterion["status"] == "fail" else "warn"
    return Card([strong(criterion["id"]), f" {criterion['statement']}", dim(remarks)], body, tone)


def _run_result(run: Data) -> Toned:
    word = "pass" if run["passed"] else "fail"
    if run["void"]:
        return dim(f"{word} (void)")
    return dim("fail (as it must)") if run["view"] in _MUST_FAIL and not run["passed"] else toned(word)


def _runs_line(runs: list[Data]) -> list[str | Toned]:
    line: list[str | Toned] = []
    for (view, result), same in groupby(runs, lambda run: (run["view"], _run_result(run))):
        times = len(list(same))
        line += [", then " if line else "", "" if view == "workspace" else f"{view} ", result]
        line += [f" x{times}"] if times > 1 else []
    return line


def first_and_last(report: Data) -> list[Block]:
    rows: list[list[Line]] = [
        [
            [strong(c["id"])],
            _outcome(c["first"], c["first_tests"]),
            _outcome("as edited" if c["status"] == "unknown" and c["by"] else c["status"], c["tests"]),
            grade(c),
            _check(c, 100),
        ]
        for c in sorted(report["criteria"], key=lambda criterion: criterion["verified"])
    ]
    return table(("id", "first run", "last run", "evidence", "check"), rows)


def _check(criterion: Data, chars_max: int) -> Line:
    text = one_line(criterion["check"], chars_max)
    return [code(text)] if criterion["kind"] == "command" else text


def rounds(report: Data) -> list[Block]:
    rows = []
    for row in report["history"]:
        statuses = list(row["criteria"].values())
        green = f"{statuses.count('pass')}/{len(statuses)}" if statuses else ""
        spent = ", ".join(format_spend(row["seconds"] or None, row["tokens"], row["cost_usd"]))
        account: list[str | Toned] = [f"[{row['claim']}] " if row["claim"] else "", row["said"] and f"{row['said']} "]
        account += [Toned(f"Refused: {', '.join(row['refused_over'])}. ", "bad")] if row["refused_over"] else []
        account += [dim(f"Not charged: {', '.join(row['uncharged'])}.")] if row["uncharged"] else []
        rows.append([row["label"], green, spent, account if any(account) else ""])
    chart = [RoundChart(report["history"])] if report["criteria"] and rows else []
    return [*chart, *table(("when", "green", "spent", "the agent's word"), rows)]


def every_run(report: Data) -> list[Block]:
    runs = sorted((run for criterion in report["criteria"] for run in criterion["runs"]), key=lambda run: run["at"])
    rows = [
        [
            run["when"],
            run["criterion"],
            run["view"],
            [_run_result(run)],
            "" if run["exit_code"] is None else str(run["exit_code"]),
            "" if run["seconds"] is None else format_duration(run["seconds"]),
            run["tests"],
            [code(run["tree"][:10])],
        ]
        for run in runs
    ]
    headers = ("when", "check", "where", "result", "exit", "took", "tests", "tree")
    return [Fold(f"Every run of a check ({len(rows):,})", table(headers, rows))] if rows else []


def findings(report: Data) -> list[Block]:
    noted = (finding for finding in report["findings"] if finding["effect"] != "refuse")
    items: list[Line] = [[Toned(f["kind"], "warn"), f": {one_line(f['message'], 600)}"] for f in noted]
    items += [one_line(notice, 600) for notice in report["notices"]]
    items += [[Toned(note["type"], "warn"), f" note: {one_line(note['text'], 600)}"] for note in report["open_notes"]]
    for each in report["earlier_findings"]:
        when = " to ".join(dict.fromkeys((each["when"][0], each["when"][-1])))
        items.append([dim(f"earlier ({when}) "), f"{each['kind']}: {one_line(each['message'], 600)}"])
    return bullets(items)


def interventions(entries: list[Data]) -> list[Block]:
    return bullets(
        [
            [
                dim(f"{local_time(each['at'])} {each['kind']} by {each['by']}: "),
                each["text"],
                f" [{'; '.join(each['changes'])}]" if each["changes"] else "",
            ]
            for each in entries
        ]
    )


def diff(report: Data) -> list[Block]:
    if problem := report.get("diff_problem"):
        return [Paragraph(problem)]
    rows = [[_line_counts(file), [code(file["path"])]] for file in report["files"]]
    blocks = table(("lines", "file"), rows)
    if rows and (more := report["diffstat"]["files"] - len(rows)):
        blocks.append(Paragraph([dim(f"And {count(more, 'more file')}.")]))
    blocks += [Patch(report["patch"])] if report["patch"] else []
    if report["patch_is_cut"]:
        whole = f"git diff {report['base']} {report['commit']}" if "base" in report else f"goalctl diff {report['id']}"
        blocks.append(Paragraph(["The diff is cut short here. All of it: ", code(whole)]))
    return blocks


def _line_counts(file: Data) -> Line:
    if file["added"] is None:
        return "binary"
    return [Toned(f"+{file['added']:,}", "good"), " ", Toned(f"-{file['removed']:,}", "bad")]


def not_checked(report: Data) -> list[str]:
    assumed = [f"Assumed, and not confirmed: {text}" for text in report["assumptions"]]
    return [*(report["not_checked"] if report["start_tree"] else ["No check has run yet."]), *assumed]


def goal_sections(report: Data, now: str, level: int = 2) -> list[Block]:
    proved = what_was_proved(report)
    has_worked = any(span["kind"] != "check" for span in report["timeline"])
    timeline = [Timeline(report["timeline"], now)] if has_worked else []
    is_wave = report["kind"] == "wave"
    return [
        *section("Needs you", needs_you(report), level),
        *section("Failed or unverified", what_failed(report), level),
        *section("First run and last", first_and_last(report), level),
        *section("Rounds", [*rounds(report), *timeline, *every_run(report)], level),
        *section("Agents", wave_page.agents(report) if is_wave else [], level),
        *section("Closure", wave_page.closure(report) if is_wave else [], level),
        *section("Proved", proved and proved + bullets(report["checked"]), level),
        *section("Findings", findings(report), level),
        *section("Amendments", interventions(report["amendments"]), level),
        *section("Decisions and messages", interventions(report["interventions"]), level),
        *section("Diff", diff(report), level),
        *section("Not checked", bullets(not_checked(report)), level),
    ]
