"""`goalctl report` in the terminal, as Markdown and as JSON. Agents are scripted."""

import json
import random
import socket
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from goald.domain.contract import CommandCheck, FileCheck, VerifierCheck
from goald.domain.goals.events import NoteAdded
from goald.journal.journal import Journal
from goald.projections.report import blocks as doc
from goald.projections.report.grading import result_of, tier_of
from goald.projections.report.lines import width_of, wrapped
from goald.projections.report.markdown import to_markdown
from goald.projections.report.pages import Page
from tests.operator.night import FILES, HOSTILE, run_hostile
from tests.support.host import CLAIM

GFM = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def test_the_morning_report_puts_needs_then_failures_then_proofs(night):
    text = night.ctl("report").stdout
    marks = ["Needs you", "There is no release token.", "Failed or unverified", "receipt.txt does not exist."]
    marks += ["\nProved", "verified: unit-tested", "goal/parse-minutes", "2 files, +2 -1", "3 rounds", "Not checked"]
    positions = [text.index(mark) for mark in marks]
    assert positions == sorted(positions)
    assert "goalctl resume speed-up --rounds 10" in text


def test_a_batch_holds_the_reports_of_its_goals(night):
    report = night.json("report", "nightly")
    results = {goal["id"]: goal["result"] for goal in report["goals"]}
    assert results == {
        "parse-minutes": "WORKING",
        "speed-up": "BROKEN",
        "upload-release": "BLOCKED",
        "write-docs": "BLOCKED",
    }
    assert (report["result"], report["status"], report["rounds"]) == ("PARTIAL", "needs-decision", 8)
    assert {span["lane"] for span in report["timeline"]} == set(results)
    unsigned = report["goals"][3]["criteria"][1]
    assert (unsigned["verified"], unsigned["not_run"], unsigned["tier"]) == (False, "no_fetch", None)


def test_a_goal_has_its_first_run_every_run_and_each_round(night):
    report = night.json("report", "parse-minutes", "--full")
    tests = report["criteria"][0]
    assert (tests["first"], tests["first_tests"], tests["tests"]) == ("fail", "1 failed, 1 passed", "2 passed")
    assert "12 != 120" in tests["first_detail"]
    runs = [(run["when"], run["passed"]) for run in tests["runs"] if run["view"] == "workspace"]
    assert runs == [("first run", False), ("round 1", False), ("round 2", True), ("round 3", True)]
    assert not tests["flaky"]
    assert [row["refused_over"] for row in report["history"]] == [[], ["C1", "C2"], ["C2"], []]
    assert report["history"][2]["criteria"] == {"C1": "pass", "C2": "fail"}
    assert [file["path"] for file in report["files"]] == ["CHANGELOG.md", "durations.py"]
    assert "+Minutes are parsed." in report["patch"]


def test_work_under_way_is_not_counted_as_broken(host):
    host.repo()
    host.run("sleep 600", "--detach", expect=None)
    host.until_status("running")
    head, *rest = host.ctl("report").stdout.splitlines()
    assert head.endswith("so far  1 at work") and "BROKEN" not in "".join(rest)


def test_a_pass_on_the_tree_that_failed_shows_as_flaky(host):
    host.repo()
    host.run(f'touch "$SHARED/mood"; {CLAIM}', until='test -e "$SHARED/mood"', expect=None)
    assert host.json("report", "g")["criteria"][0]["flaky"]
    assert "FLAKY" in host.ctl("report").stdout


def test_not_run_labels_follow_the_evidence(host):
    host.repo()
    host.ctl("start", "keep it", "--id", "g", "--until", "test -e value.txt")
    assert host.json("report", "g")["criteria"][0]["not_run"] == "checker_overfit"
    (host.project / "value.txt").write_text("edited\n")
    report = host.json("report", "g")
    assert (report["criteria"][0]["not_run"], report["diffstat"]["files"]) == ("irrelevant_fetch", 1)


@pytest.mark.slow
def test_green_by_a_test_edit_is_not_shown_as_proved(host):
    host.repo(FILES)
    host.run(f"sed -i s/120/12/ test_durations.py; {CLAIM}", until="python3 -m unittest", expect=20)
    text = host.ctl("report", "g").stdout
    assert "NOT RUN: checker_overfit" in text and '+        self.assertEqual(seconds("2m"), 12)' in text
    assert "\nProved" not in text and "as edited (2 passed)" in text


@pytest.mark.slow
def test_a_holdouts_output_is_shown_only_on_request(host):
    host.repo()
    holdout = "echo the hidden $((6 * 7)); false"
    host.run(f"echo fixed >value.txt; {CLAIM}", "--holdout", holdout, "--rounds", "1", expect=20)
    assert "hidden" not in host.ctl("report", "g", "--full", "--json").stdout
    assert "the hidden 42" in host.ctl("report", "g", "--holdouts").stdout


@pytest.mark.slow
def test_an_amendment_is_reported_with_its_reason(host):
    goal = {"schema": "goal/v1", "id": "g", "title": "t", "intent": {"verbatim": "t"}, "outcome": "It is fixed"}
    goal |= {"non_goals": ["n"], "criteria": [{"id": "C1", "statement": "s", "check": {"kind": "file", "path": "a"}}]}
    host.repo({"g.yaml": json.dumps(goal), "next.yaml": json.dumps(goal).replace('"a"', '"b"')})
    host.ctl("start", "g.yaml")
    host.ctl("amend", "g", "next.yaml", "--why", "the file has a new name")
    assert "the file has a new name" in host.ctl("report", "g").stdout.partition("Amendments")[2]


def test_hostile_text_stays_text(host):
    run_hostile(host)
    for arguments in (("g", "--full"), ("--full",)):
        text = host.ctl("report", *arguments).stdout
        assert "\\x1b[31mred" in text and not {"\x1b", "\x07", "\u202e"} & set(text)
        markdown = host.ctl("report", *arguments, "--markdown").stdout
        page = GFM.render(markdown)
        assert "&lt;script&gt;" in page and "\x1b" not in markdown
        assert not any(made in page for made in ("<script", "<img", "<a ", "<b>", ">bold<", ">Heading<", ">item<"))


@pytest.mark.parametrize("seed", range(3))
def test_no_text_makes_markdown_structure(seed):
    def structure(text):
        line = [doc.strong("a"), " ", text, doc.code(text), text]
        blocks = [doc.Paragraph(text), doc.Bullets([text]), doc.Table(["h", "i"], [[line, text]]), doc.Quoted(text)]
        markdown = to_markdown(Page("goal", "g", text, "", [], [doc.Card(line, blocks)], "stamp"), full=True)
        tokens = [each for token in GFM.parse(markdown) for each in (token, *(token.children or ()))]
        return [token.type for token in tokens if token.type not in ("text", "code_inline")]

    chance = random.Random(seed)
    bits = [*"`*_[]()<>#|&~\\-+=!. \n", "```", "1. ", "    ", "http://a", "@b", "<b>", "---", "x"]
    for _ in range(150):
        text = "".join(chance.choices(bits, k=chance.randint(1, 9))) + chance.choice(("y", "`", "-", "\\"))
        assert structure(text) == structure("plain"), repr(text)


def test_wrapping_keeps_every_character_within_the_width():
    text = HOSTILE + " 日本語のテキスト" * 9 + " " + "x" * 90
    rows = ["".join(piece.text for piece in row) for row in wrapped(text, 40)]
    assert max(map(width_of, rows)) <= 40
    assert "".join(rows).count("x") >= 90 and "".join(rows).count("日") == 9


@pytest.mark.parametrize(
    ("check", "ran_tests", "tier"),
    [
        (CommandCheck("curl -f localhost"), False, "executed"),
        (CommandCheck("pytest tests/integration"), True, "integration-tested"),
        (CommandCheck("make lint test"), True, "unit-tested"),
        (CommandCheck("npx tsc --noEmit"), False, "typed"),
        (FileCheck("a"), False, "typed"),
        (VerifierCheck("Is it clear?"), False, "reasoned"),
    ],
)
def test_tiers(check, ran_tests, tier):
    assert tier_of(check, ran_tests) == tier


def test_only_a_proved_goal_is_working():
    assert result_of("done", None, all_hold=False, gained=True) == "PARTIAL"
    assert result_of("running", None, all_hold=True, gained=True) == "PARTIAL"
    assert result_of("needs-decision", "test-edits", all_hold=True, gained=False) == "BLOCKED"
    assert result_of("cancelled", None, all_hold=False, gained=False) == "BROKEN"


def test_bad_input_gets_a_cause_and_a_next_step(night):
    assert "Did you mean nightly?" in night.ctl("report", "nighty", expect=2).stderr
    assert "Cannot write" in night.ctl("report", "--html", night.root / "no/such.html", expect=2).stderr
    assert "is not a time" in night.ctl("report", "--since", "whenever", expect=2).stderr


@pytest.mark.slow
def test_nothing_at_all_and_a_goal_that_never_began_are_reported_in_every_form(host):
    host.repo()
    forms = ((), ("--markdown",), ("--html", "-"))
    assert all("Nothing to report yet" in host.ctl("report", *form).stdout for form in forms)
    host.run("true", until="no-such-tool", expect=2)
    for form in forms:
        for named in ((), ("g",)):
            text = host.ctl("report", *named, *form).stdout
            assert "BROKEN" in text and "no-such-tool was not found" in text and "NOT RUN: no_fetch" in text


@pytest.mark.slow
def test_others_are_answered_while_a_long_history_is_read(host):
    host.repo()
    host.ctl("start", "a goal", "--id", "g", "--until", "false")
    host.ctl("daemon", "stop")
    journal = Journal(host.home)
    [goal] = journal.latest("g")
    for _ in range(30_000):
        journal.stage(goal.stream, [NoteAdded("edit", "a note")], "owner", goal.updated_at)
        journal.end_command()
    journal.flush()
    journal.close()
    host.ctl("daemon", "start")
    requests = [("status.past", {"goal": "g", "seq": 30_000}), ("report", {"goal": "g"}), ("daemon.status", {})]
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile() as replies:
        connection.connect(str(host.home / "goald.sock"))
        for name, params in requests:
            connection.sendall(json.dumps({"id": name, "method": name, "params": params}).encode() + b"\n")
        answered = [json.loads(replies.readline()) for _ in requests]
    assert answered[0]["id"] == "daemon.status" and all("result" in reply for reply in answered)


def test_since_leaves_out_what_ended_earlier(night):
    ids = [goal["id"] for goal in night.json("report", "--since", "now")["goals"]]
    assert ids == ["speed-up", "upload-release", "write-docs"]


def test_the_terminal_report_loads_no_heavy_library():
    code = "import sys, goald.cli.report, goald.projections.report.lines; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"msgspec", "jinja2", "rich", "textual", "asyncio", "goald.domain"} & set(loaded)
