"""Goals, batches and waves on real workers, through a real Temporal server and git remote. Agents are scripted."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.host import CLAIM, needs_sandbox, wait_for
from tests.support.repos import git
from tests.waves.support import WAVE, WHOLE_SCRIPTS, WHOLE_WAVE, Crew

pytestmark = pytest.mark.slow

TEST = "import unittest, calc\nclass T(unittest.TestCase):\n    def test_add(self): assert calc.add(2, 2) == 4\n"


@needs_sandbox
def test_a_goal_is_proved_elsewhere_and_no_secret_travels(fleet):
    """The first round special-cases the visible test, and only the hold-out can tell."""
    host = fleet.host
    project = fleet.repo({"calc.py": "def add(a, b): return 0\n", "test_calc.py": TEST, ".gitignore": ".env\ndeps/\n"})
    git(project, "commit", "--allow-empty", "-m", "not pushed")
    (project / "draft.txt").write_text("not committed\n")
    (project / ".env").write_text("ignored-secret\n")
    (project / "large.bin").write_bytes(os.urandom(3 << 20))
    holdout = host.shared / "holdout.sh"
    holdout.write_text("test -e deps/lib && python -c 'import calc; assert calc.add(1234, 1) == 1235'\n")
    fleet.start("one", WORKER_KEY="the-workers-key", TEMPORAL_GRPC_META_TEAM="for-temporal-only")
    agent = f"""
        cat "$SHARED/holdout.sh" {host.home}/log/* >>"$SHARED/peeked"
        {{ env; ls -A; git log --format=%s; git status --short; }} >"$SHARED/seen"
        test "$GOALD_ROUND" = 1 && answer=4 || answer='a + b'
        echo "def add(a, b): return $answer" >calc.py
        goalctl note "$GOALD_GOAL" --type decision "tried $WORKER_KEY"
        goalctl cancel "$GOALD_GOAL"; echo "cancel $?" >>"$SHARED/seen"
        echo "$WORKER_KEY"; {CLAIM}"""

    status = fleet.run(
        agent,
        *("--holdout", f"sh {holdout} # hidden-command", "--setup", "mkdir -p deps && touch deps/lib"),
        until='echo "$WORKER_KEY"; test -e deps/lib && python -m unittest',
        env={"OWNERS_KEY": "the-owners-key"},
    )

    assert (status["status"], status["rounds"]) == ("done", 2)
    assert (project / "calc.py").read_text() == "def add(a, b): return a + b\n"
    assert git(project, "status", "--short").split() == ["M", "calc.py", "??", "draft.txt", "??", "large.bin"]
    verdicts = [event["verdict"] for event in host.events("g", "verification.finished")]
    assert [verdict["worker"] for verdict in verdicts] == ["one"] * 3
    assert "holdout" in [finding["kind"] for finding in verdicts[1]["findings"]]
    assert verdicts[2]["tree"] == status["tree"]
    assert "1 hold-out check passed." in status["checked"]
    assert any("none of the first run's is missing" in line for line in status["checked"])
    notes = host.events("g", "note.added")
    assert [(note["actor"], note["text"]) for note in notes] == [(f"agent:{n}", "tried $WORKER_KEY") for n in (1, 2)]

    seen = (host.shared / "seen").read_text()
    assert all(
        text in seen for text in ("the-workers-key", "draft.txt", "not pushed", "deps", " M calc.py", "cancel 3")
    )
    assert not any(text in seen for text in ("the-owners-key", "for-temporal-only", "\n.env\n"))
    assert (host.shared / "peeked").read_text() == ""
    payloads = fleet.payloads()
    assert b"make it pass" in payloads
    assert len(payloads) < 1 << 20
    for secret in (b"the-owners-key", b"the-workers-key", b"hidden-command", b"1235"):
        assert secret not in payloads
    assert not any(b"the-workers-key" in file.read_bytes() for file in host.home.rglob("*") if file.is_file())
    fleet.await_no_transit_refs()
    published = subprocess.check_output(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=fleet.origin)
    assert [text for text in (b"not committed", b"draft.txt", b"not pushed", b"a + b") if text in published] == []
    assert 3 << 20 < len(published) < 4 << 20  # large.bin travelled once.


def test_the_owners_changes_outlast_a_round_and_void_a_check(fleet):
    host, lines = fleet.host, "".join(f"{number}\n" for number in range(9))
    project = fleet.repo({"value.txt": "broken\n", "both.txt": lines, "clash.txt": "old\n"})
    fleet.start("one")
    hold = 'touch "$SHARED/{0}"; until test -e "$SHARED/{0}-go"; do sleep 0.02; done'
    agent = "echo fixed >value.txt; echo agent >>both.txt; echo agent >clash.txt; git commit -qam Theirs; "
    agent += hold.format("round")
    fleet.run(agent, "--detach", until=f"grep -q fixed value.txt && {{ {hold.format('check')}; }}")

    wait_for((host.shared / "round").exists)
    assert fleet.activity("on one")
    (project / "both.txt").write_text(f"owner\n{lines}")
    (project / "clash.txt").write_text("owner\n")
    git(project, "commit", "-m", "Mine", "clash.txt")
    (host.shared / "round-go").touch()
    wait_for((host.shared / "check").exists)
    (project / "late.txt").write_text("owner\n")
    (host.shared / "check-go").touch()

    status = host.json("wait", "g")
    assert status["rounds"] == 1
    assert (project / "both.txt").read_text() == f"owner\n{lines}agent\n"
    assert [(project / name).read_text() for name in ("clash.txt", "late.txt")] == ["owner\n"] * 2
    saved, ref = (notice.split()[-1] for notice in status["notices"][:2])
    assert Path(saved, "clash.txt").read_text() == "agent\n"
    assert [git(project, "log", "-1", "--format=%s", name) for name in ("HEAD", ref)] == ["Mine", "Theirs"]
    verdicts = [event["verdict"] for event in host.events("g", "verification.finished")]
    assert [verdict.get("void", False) for verdict in verdicts] == [False, True, False]


@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_an_agents_commits_and_ignored_files_come_back_and_reach_its_checks(fleet, flags):
    project = fleet.repo({"value.txt": "broken\n", "staged.txt": "old\n", ".gitignore": "dist/\nnode_modules/\n"})
    git(project, "config", "user.name", 'A "B" C')
    (project / "staged.txt").write_text("new\n")
    git(project, "add", "staged.txt")
    fleet.start("one")
    agent = """set -e; mkdir -p dist node_modules/a; echo "$GOALD_ROUND" | tee -a dist/out node_modules/a/b >>value.txt
        goalctl agent progress half; git commit -qm "Round $GOALD_ROUND" value.txt"""

    status = fleet.run(agent, *flags, until="grep -q 2 value.txt && grep -q 1 node_modules/a/b")

    assert (status["status"], status["rounds"]) == ("done", 2)
    log = git(project, "log", "-2", "--format=%s by %an", "goal/g" if flags else "HEAD")
    assert log.splitlines() == ['Round 2 by A "B" C', 'Round 1 by A "B" C']
    assert git(project, "status", "--short") == "M  staged.txt"
    [built] = fleet.host.home.glob("results/*/ignored-files/dist/out") if flags else [project / "dist/out"]
    assert built.read_text() == "1\n2\n"
    git(project, "fsck")


def test_the_set_up_follows_the_dependencies_and_a_formatters_changes_come_back(fleet):
    project = fleet.repo({"value.txt": "broken\n", "requirements.txt": "old\n", "code.py": "x=1\n"})
    fleet.start("one")
    check = "sed -i 's/x=/x = /' code.py; date +%N >last-run.txt; grep -q new installed"

    status = fleet.run(
        "echo new >requirements.txt; echo x=2 >>code.py",
        "--setup",
        "cp requirements.txt installed",
        "--rounds",
        1,
        until=check,
    )

    assert (status["status"], status["rounds"]) == ("done", 1)
    assert (project / "code.py").read_text() == "x = 1\nx = 2\n"
    assert git(project, "status", "--short").split() == ["M", "code.py", "M", "requirements.txt"]


def test_a_batch_runs_across_two_workers(fleet):
    host = fleet.host
    project = fleet.repo()
    (goals := host.root / "goals").mkdir()
    for name in "abc":
        criterion = {"id": "C1", "statement": "It is there", "check": {"kind": "command", "run": f"test -s {name}.txt"}}
        contract = {"schema": "goal/v1", "id": name, "title": name, "intent": name, "outcome": f"{name}.txt exists"}
        (goals / f"{name}.yaml").write_text(json.dumps(contract | {"non_goals": ["none"], "criteria": [criterion]}))
    agent = """touch "$SHARED/$MACHINE"; until test -e "$SHARED/one" -a -e "$SHARED/two"; do sleep 0.02; done
        echo "$MACHINE" >"$GOALD_GOAL.txt" """

    command = ("batch", "run", goals, "--on", fleet.queue, "--agent-cmd", agent, "--writable", host.shared)
    assert "no worker serves" in host.ctl(*command, "--dry-run", expect=None).stdout
    fleet.start("one", "two", flags=("-j", "1"))

    status = host.json(*command)

    assert [goal["status"] for goal in status["goals"]] == ["done"] * 3
    machines = [git(project, "show", f"goal/{name}:{name}.txt").strip() for name in "abc"]
    assert set(machines) == {"one", "two"}
    assert [host.events(name, "attempt.ended")[0]["worker"] for name in "abc"] == machines
    assert git(project, "status", "--short") == ""
    fleet.await_no_transit_refs()


def test_a_whole_wave_closes_across_two_workers(fleet):
    """Its reports and proof lie where git ignores them, and still reach the later roles."""
    host = fleet.host
    fleet.repo({".gitignore": ".tmp/\n"})
    fleet.start("one", "two", flags=("-j", "1"))
    meet = 'touch "$SHARED/$MACHINE"; await one; await two; '
    crew = Crew(host, WHOLE_WAVE, **WHOLE_SCRIPTS | {name: meet + WHOLE_SCRIPTS[name] for name in ("A1", "A2")})

    status = crew.run("--on", fleet.queue)

    assert status["status"] == "done"
    assert crew.runs() == dict.fromkeys(WHOLE_SCRIPTS, 1)
    assert {"a/a.txt", "b/b.txt", "c.txt", "reviews/cont-qa.md"} <= crew.files()
    assert {event["worker"] for event in host.events(WAVE, "wave.attempt-ended")} == {"one", "two"}
    assert all(event["verdict"]["worker"] for event in host.events(WAVE) if "verdict" in event)
    fleet.await_no_transit_refs()


def test_a_resident_agent_keeps_its_signal_file_acks_and_verbs(fleet):
    host = fleet.host
    project = fleet.repo()
    fleet.start("one", flags=("-j", "1"))
    agent = """
        timeout 1 goalctl signal wait; touch "$SHARED/idle"
        until grep -q coordination-action "$GOALD_SIGNAL"; do sleep 0.02; done
        version=$(sed -n 's/^  "version": \\([0-9]*\\).*/\\1/p' "$GOALD_SIGNAL")
        grep -q "$GOALD_ACK" "$GOALD_SIGNAL" || exit 1
        echo "{\\"agentId\\": \\"agent\\", \\"version\\": $version}" >"$GOALD_ACK"
        until test -e "$SHARED/go"; do sleep 0.02; done
        echo fixed >value.txt; goalctl agent claim
        until goalctl signal wait; do :; done; touch "$SHARED/left" """
    fleet.run(agent, "--resident", "--detach")
    wait_for((host.shared / "idle").exists)

    host.ctl("steer", "g", "begin")
    [ack] = wait_for(lambda: host.events("g", "signal.acked"))
    assert (ack["actor"], ack.get("observed_at")) == ("agent:agent", None)  # From the file, not the abandoned wait.
    host.kill_daemon()
    (host.shared / "go").touch()

    status = host.json("wait", "g")
    assert (status["status"], status["rounds"]) == ("done", 1)
    assert (project / "value.txt").read_text() == "fixed\n"
    wait_for((host.shared / "left").exists)
    assert len(host.events("g", "attempt.started")) == 1
