"""Notes, the checkpoint and the context pack, and the import of a Goalkeeper session."""

import json
import shutil
from pathlib import Path
from typing import get_args

import pytest

from goald.contracts.goalkeeper import find_session, read_session
from goald.domain.goals.events import NoteType
from goald.errors import Invalid
from tests.sessions.support import add_notes, context, hook, start_contract
from tests.support.host import wait_for
from tests.support.repos import write_files

CORPUS = Path(__file__).parents[3] / "shared/corpus/goalkeeper"
CHECKPOINT = """\
# Checkpoint: csv

## Active Goal
- Objective: Exports keep their zeros
- Done criteria: `test -e done.txt` passes
- Current status: Open.

## Constraints
- Non-negotiable:
  - Keep the column order
- Forbidden approaches:
  - Casting to int

## Open Risks
- None recorded.

## Next Action
- Fix the writer

## Last Updated
- 2026-05-17
"""
EVENTS = [
    {"ts": "t1", "type": "user_constraint", "text": "No new dependency"},
    {"ts": "t2", "type": "user_constraint", "text": "Stay on 3.9"},
    {"ts": "t3", "type": "user_constraint", "text": "Stay on 3.11", "supersedes": "t2"},
    {"ts": "t4", "type": "failure", "text": "Quoting all cells", "reason": "it broke the importer", "files": ["a.py"]},
]


@pytest.mark.parametrize("total", [500, pytest.param(10_000, marks=pytest.mark.slow)])
def test_after_many_notes_a_compaction_brings_back_every_constraint(host, total):
    start_contract(host)
    rules = [f"Regel {number}: ändere m{number} nicht" for number in range(25)]
    types = [name for name in get_args(NoteType) if name != "user_constraint"]
    notes = [(types[n % len(types)], f"Notiz {n} " + "é" * 99) for n in range(total)]
    notes[:: total // len(rules)] = [("user_constraint", rule) for rule in rules]
    add_notes(host, notes)

    text = context(hook(host, "session-start", source="compact"))

    assert len(text.encode()) <= 8000
    wanted = (
        *rules,
        "Keep the file in ASCII",
        "golden/**",
        "The value and its copy are fixed",
        "Not yet proved: C2, C3",
    )
    assert [words for words in wanted if words not in text] == []
    assert f"Notiz {total - 1} " in text
    assert host.ctl("checkpoint", "g").stdout == text
    assert text.strip() == context(hook(host, "prompt", harness="gemini", prompt="go on"))  # It reports no compaction.


def test_constraints_that_overflow_are_said_to_and_the_owners_come_first(host):
    start_contract(host)
    rules = [f"Rule {number} " + "x" * 200 for number in range(60)]
    add_notes(host, [("user_constraint", rule) for rule in rules])
    shown = host.json("checkpoint", "g")
    assert shown["bytes"] <= 8000
    assert shown["left_out"] == sum(rule not in shown["text"] for rule in rules) > 0
    assert f"overflow this checkpoint: {shown['left_out']} more constraints" in shown["text"]
    pack = host.ctl("checkpoint", "g", "--context").stdout
    assert all(rule in pack for rule in rules)


def test_notes_are_superseded_and_resolved_and_the_files_follow_the_log(host):
    start_contract(host)
    path = Path(host.json("checkpoint", "g")["path"])
    with host.client() as client:
        old, risk = client.note("g", "user_constraint", "Use tabs"), client.note("g", "risk", "A flaky clock")
        client.call("note", goal="g", type="user_constraint", text="Use spaces", supersedes=old)
        client.call("note", goal="g", type="risk", text="Settled", resolves=risk)
        client.call("note", goal="g", type="failure", text="Caching", files=["cache.py"], evidence="3 failed")
    files = path, path.with_name("context-pack.md")
    wait_for(lambda: all(file.exists() and "Caching" in file.read_text() for file in files))
    before = tuple(file.read_text() for file in files)
    assert [words in before[0] for words in ("Use spaces", "Use tabs", "flaky")] == [True, False, False]
    assert "Files: cache.py\n  Evidence: 3 failed" in before[1]

    host.kill_daemon()
    for name in ("checkpoints", "sessions"):
        shutil.rmtree(host.home / name)
    (host.home / "index.sqlite").unlink()
    assert (host.ctl("checkpoint", "g").stdout, host.ctl("checkpoint", "g", "--context").stdout) == before
    assert context(hook(host, "session-start", source="resume")) == before[0]


def goalkeeper(folder, events=None, checkpoint=CHECKPOINT):
    events = "\r\n\n".join(map(json.dumps, EVENTS)) + '\n{"ts": "t5", "ty' if events is None else events
    files = {"sessions/csv/checkpoint.md": checkpoint, "sessions/csv/events.jsonl": events, "sessions/other/x": ""}
    write_files(folder / ".goalkeeper", files | {"active-session": "csv\n"})
    return folder / ".goalkeeper"


def test_a_goalkeeper_session_keeps_the_constraints_that_its_checkpoint_dropped(tmp_path):
    session = read_session(find_session(goalkeeper(tmp_path)), None)
    contract = session.contract
    assert (contract.id, contract.outcome) == ("csv", "Exports keep their zeros")
    assert [criterion.check.run for criterion in contract.criteria] == ["test -e done.txt"]
    assert contract.constraints == (
        "No new dependency",
        "Stay on 3.11",
        "Keep the column order",
        "Forbidden: Casting to int",
    )
    assert contract.background == (
        "Next actions:\n- Fix the writer\nTried, and failed:\n- Quoting all cells Why: it broke the importer"
    )
    assert [(problem.level, problem.line) for problem in session.problems] == [("warning", 8)]


def test_a_damaged_event_or_an_unclear_session_is_refused(tmp_path):
    folder = goalkeeper(tmp_path, events='{"type": "user_con\n{"type": "risk", "text": "x"}\n')
    with pytest.raises(Invalid, match=r"events\.jsonl:1: error"):
        read_session(find_session(folder), None)
    (folder / "active-session").write_text("../..")
    with pytest.raises(Invalid, match="2 sessions"):
        find_session(folder)


@pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus is not there")
def test_goalkeepers_own_example(tmp_path):
    for name in ("checkpoint.md", "events.jsonl"):
        shutil.copy(next(CORPUS.glob(f"*.{name}")), tmp_path / name)
    session = read_session(find_session(tmp_path), None)
    assert (len(session.contract.constraints), len(session.contract.criteria), session.problems) == (4, 1, ())


@pytest.mark.slow
def test_import_writes_a_contract_or_adds_the_notes_once(host):
    start_contract(host)
    goalkeeper(host.project)
    assert "Stay on 3.11" in Path(host.json("import", ".goalkeeper")["path"]).read_text()
    for _ in range(2):
        host.ctl("import", ".goalkeeper", "--into", "g")
    assert len(host.events("g", "note.added")) == 6
    assert "Quoting all cells" in host.ctl("checkpoint", "g").stdout


@pytest.mark.slow
def test_each_of_fifty_rounds_is_a_new_process_with_a_bounded_prompt(host):
    host.repo()
    agent = (
        'wc -c >>"$SHARED/prompts"; '
        'goalctl note g --type decision "$(seq -s . $GOALD_ROUND 999)"; echo $GOALD_ROUND >value.txt'
    )
    host.run(agent, "--rounds", 50, expect=20)
    while host.status()["reason"] == "stalled":
        host.ctl("resume", "g")
        host.ctl("wait", "g", expect=20)
    sizes = (host.shared / "prompts").read_text().split()
    assert len(sizes) == len(host.events("g", "attempt.started")) == 50
    assert max(map(int, sizes)) < 8000
