"""doctor, its repair, and backups, on logs that the real daemon wrote. Agents are scripted."""

import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from goald import autostart
from goald.errors import GoaldError, Refused
from goald.journal import lines
from goald.journal.repair import Salvage, verify
from tests.support.contracts import command, write_contract
from tests.support.host import Host, wait_for
from tests.waves.support import WAVE, Crew, agent, wave_text

FIX = "echo fixed > value.txt"
SEGMENT = "log/0000000000000001.jsonl"


@pytest.fixture(scope="module")
def history(tmp_path_factory, tools):
    """The lines of three goals: `first` is done, `open` is left unfinished, and then `last` is done."""
    host = Host(tmp_path_factory.mktemp("history"), tools)
    try:
        host.repo()
        host.run(FIX, "--worktree", goal_id="first")
        host.ctl("start", "fix it", "--id", "open", "--until", "false")
        with host.client() as client:
            for text in ("one", "two"):
                client.note("open", "decision", text)
        host.run(FIX, "--worktree", goal_id="last")
    finally:
        host.close()
    return (host.home / SEGMENT).read_bytes().splitlines(keepends=True)


def write_log(home, content):
    (home / "log").mkdir(mode=0o700, parents=True)
    home.chmod(0o700)
    (home / SEGMENT).write_bytes(b"".join(content))


def position(history, event_type, goal):
    events = map(json.loads, history)
    return next(n for n, e in enumerate(events) if e["type"] == event_type and e["stream"].startswith(f"{goal}."))


def by_name(report):
    return {check["name"]: check for check in report["checks"]}


def salvaged(home, content):
    write_log(home, content)
    (salvage := Salvage(home / "log")).repair(home / "kept")
    return salvage, verify(home / "log")


def test_a_new_machine_is_sound_and_stays_untouched(host):
    report = host.json("doctor")
    assert report["ok"] and {"log", "space", "settings", "git", "sandbox", "overlays", "identity"} <= set(
        by_name(report)
    )
    assert not host.home.exists()


@pytest.mark.slow
def test_a_daemon_whose_socket_was_removed_is_named_and_not_waited_for(host, monkeypatch):
    pid = host.json("daemon", "start")["pid"]
    (host.home / "goald.sock").rename(host.home / "moved")
    try:
        assert f"kill {pid}" in host.ctl("daemon", "stop", expect=1).stderr
        assert f"kill {pid}" in by_name(host.json("doctor", expect=1))["daemon"]["fix"]
        monkeypatch.setattr(autostart, "HOLDER_WAIT_S", 0.01)
        with pytest.raises(GoaldError, match=f"Process {pid} holds"):
            autostart.start_daemon(str(host.home), lambda: None)
    finally:
        (host.home / "moved").rename(host.home / "goald.sock")
    assert host.json("daemon", "restart")["pid"] not in (pid, None)
    assert "has stopped" in host.ctl("daemon", "stop").stdout


def test_strict_counts_a_missing_sandbox_as_a_fault(host, tools):
    (host.root / "bin").mkdir()
    (host.root / "bin/git").symlink_to(tools / "git")
    report = host.json("doctor", "--strict", env={"PATH": str(host.root / "bin")}, expect=1)
    assert report["summary"]["failed"] == 0
    assert [by_name(report)[name]["status"] for name in ("sandbox", "overlays", "identity")] == ["warn"] * 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings, name",
    [
        ('output_retention = "soon"', "settings"),
        ('metrics_file = "relative.prom"', "settings"),
        ('notify.receipt_url = "example.invalid"', "settings"),
        ('notify.urls = ["nosuch://dummy-secret"]', "notifications"),
    ],
)
def test_bad_settings_are_a_fault(host, settings, name):
    host.settings(settings)
    report = host.json("doctor", expect=1)
    assert by_name(report)[name]["status"] == "fail"
    assert "dummy-secret" not in json.dumps(report)


def test_repair_loses_what_was_announced_and_keeps_the_bytes(host, history):
    damaged, at = list(history), position(history, "attempt.ended", "first")
    damaged[at] = damaged[at].replace(b"exited", b"exiXed")
    write_log(host.home, damaged)
    report = host.json("doctor", expect=1)
    assert f"{SEGMENT}:{at + 1}" in by_name(report)["log"]["message"]
    assert (host.home / SEGMENT).read_bytes() == b"".join(damaged)
    (lost,) = report["repair"]["lost"]
    assert (lost["id"], lost["from_event"], lost["extent"]) == ("first", at + 1, "rest")

    repair = host.json("doctor", "--repair")["repair"]
    assert repair["lost"] == [lost]
    assert Path(repair["kept"], Path(SEGMENT).name).read_bytes() == b"".join(damaged)
    after = (host.home / SEGMENT).read_bytes().splitlines(keepends=True)
    assert len(set(history) - set(after)) == sum(lost["events"].values())
    statuses = {goal["id"]: goal["status"] for goal in host.json("status")["goals"]}
    assert statuses == {"first": "paused", "open": "running", "last": "done"}


def test_a_damaged_note_costs_only_itself(tmp_path, history):
    damaged = [line.replace(b'"one"', b'"onX"') for line in history]
    salvage, found = salvaged(tmp_path, damaged)
    assert [(dict(lost.types), lost.is_cut) for lost in salvage.lost.values()] == [({"note.added": 1}, False)]
    assert found.events == len(history)


def test_illegible_damage_cuts_all_that_was_unfinished(tmp_path, history):
    at = position(history, "attempt.ended", "last")
    salvage, _ = salvaged(tmp_path, [*history[:at], b"\0" * 300 + b"\n", *history[at + 1 :]])
    assert {stream.partition(".")[0] for stream, lost in salvage.lost.items() if lost.is_cut} == {"open", "last"}


def test_an_editors_marks_and_repeated_lines_cost_nothing(tmp_path, history):
    edited = [b"\xef\xbb\xbf", *history[:5], b"\n", b"<<<<<<<\n", history[2], *history[5:]]
    salvage, _ = salvaged(tmp_path, [line.replace(b"\n", b"\r\n") for line in edited])
    assert not salvage.lost and not salvage.unreadable
    assert (tmp_path / SEGMENT).read_bytes() == b"".join(history)


def test_a_newer_log_is_not_repaired(tmp_path, history):
    with pytest.raises(Refused, match="newer"):
        salvaged(tmp_path, [*history, lines.seal(b'{"type":"from.the-future"}', more=False)])


@pytest.mark.parametrize("seed", range(40))
def test_after_any_damage_each_goal_keeps_the_start_of_its_record(tmp_path, history, seed):
    chance, content = random.Random(seed), bytearray(b"".join(history))
    for _ in range(chance.randint(1, 3)):
        start, size = chance.randrange(len(content)), chance.choice((1, 1, 40, 2000))
        content[start : start + size] = chance.choice((b"", b"\0" * size, chance.randbytes(size)))
    salvage, _ = salvaged(tmp_path, [content])

    def record(log, stream):
        events = map(json.loads, log)
        return [event["seq"] for event in events if event["stream"] == stream and event["type"] != "note.added"]

    after = (tmp_path / SEGMENT).read_bytes().splitlines()
    for stream in {json.loads(line)["stream"] for line in history}:
        before, kept = record(history, stream), record(after, stream)
        assert kept == before[: len(kept)]
        ends_early = len(after) < len(history)
        assert kept == before or stream in salvage.lost or not kept or ends_early


@pytest.mark.slow
def test_a_repaired_batch_goes_on_with_fresh_rounds(host):
    host.repo()
    contract = write_contract(host.root, [command("C1", "grep -q fixed value.txt")], id="g")
    agent = "echo >>$SHARED/runs; echo $GOALD_ROUND >other.txt; [ ! -e $SHARED/go ] || " + FIX
    host.ctl(
        "batch", "run", contract, "--id=b", "--rounds=3", "--agent-cmd", agent, "--writable", host.shared, expect=20
    )
    log = host.home / SEGMENT
    log.write_bytes(log.read_bytes().replace(b'"exited"', b'"exiXed"', 1))
    assert "of g in" in host.ctl("doctor", "--repair").stdout  # It stops the running daemon first.
    assert host.json("wait", "g", expect=20)["status"] == "paused"
    (host.shared / "go").touch()
    host.ctl("resume", "b")
    assert host.json("wait", "b")["status"] == "done"
    assert (host.shared / "runs").read_text() == "\n" * 4


@pytest.mark.slow
def test_repair_ends_a_cut_waves_running_agent_and_the_wave_can_go_on(host):
    crew = Crew(host, wave_text(agent("A1", "a.txt"), checks=["test -s a.txt"]), A1="await go; put a.txt")
    crew.run("--detach")
    wait_for(crew.runs)
    log = host.home / SEGMENT
    log.write_bytes(log.read_bytes().replace(b"wave.attempt-started", b"wave.attempt-sXarted", 1))
    assert [lost["id"] for lost in host.json("doctor", "--repair")["repair"]["lost"]] == [WAVE]
    assert not host.keepers()
    assert crew.wait(expect=20)["status"] == "paused"
    crew.go("go")
    host.ctl("resume", WAVE)
    assert crew.wait()["status"] == "done"


@pytest.mark.slow
def test_the_manuals_backup_restores_finished_and_unfinished_work(host):
    manual = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    backup, restore = re.findall(r"```sh\n(.*?)```", manual.partition("## Backup and restore")[2], re.DOTALL)[:2]
    host.repo()
    host.run(FIX, "--worktree", goal_id="proved")
    host.run(f"[ -e half.txt ] && {FIX}; touch half.txt", "--worktree", "--rounds", 1, expect=20)
    events, diff = host.events("proved"), host.ctl("diff", "proved").stdout
    subprocess.run(["sh", "-ec", backup], env=host.env, cwd=host.root, check=True)
    assert (host.root / "goald-backup.tar.gz").stat().st_mode & 0o077 == 0
    shutil.rmtree(host.home / "log")
    subprocess.run(["sh", "-ec", restore], env=host.env, cwd=host.root, check=True)
    assert (host.events("proved"), host.ctl("diff", "proved").stdout) == (events, diff)
    host.ctl("resume", "g", "--rounds", 1)
    wait_for(lambda: host.status()["status"] == "done")
    assert host.status()["rounds"] == 2
