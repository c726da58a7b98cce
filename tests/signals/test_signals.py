"""Signals and acks, through the real daemon and its files. The agents are scripted."""

import json
from pathlib import Path

import pytest

from tests.support.host import wait_for
from tests.waves.support import RESIDENT, WAVE, Crew, agent, wave_text

KEYS = {"kind", "lane", "wave", "status", "phase", "signal", "reason", "attempt", "artifacts", "version", "changedAt"}
EXITS = {"waiting": 10, "stable": 10, "feedback-requested": 20, "feedback-answered": 30, "coordination-action": 30}
EXITS |= {"resume-ready": 30, "failed": 40, "completed": 0}
# It knows only the two files.
PLAIN_LOOP = r"""
seen=0
while :; do
    state=$(cat "$GOALD_SIGNAL" 2>/dev/null)
    version=$(echo "$state" | sed -n 's/^  "version": \([0-9]*\).*/\1/p')
    kind=$(echo "$state" | sed -n 's/^  "signal": "\(.*\)".*/\1/p')
    if test "${version:-0}" -gt "$seen"; then
        seen=$version
        printf '{"agentId": "%s", "version": %s, "signal": "%s", "observedAt": "now"}' \
            "${GOALD_AGENT:-agent}" "$version" "$kind" >"$GOALD_ACK"
        echo "$version $kind" >>"$SHARED/acted"
        if rm "$SHARED/finish" 2>/dev/null; then
            echo fixed >value.txt; echo '{"status": "complete"}' >"$GOALD_HANDOFF"
        fi
        case $kind in completed | failed) exit ;; esac
    fi
    sleep 0.02
done
"""


class Box:
    """One agent's signal, on a goal for which goald launches nothing."""

    def __init__(self, host):
        self.host = host
        host.repo()
        host.ctl("start", "make it pass", "--id", "g", "--until", "grep -q fixed value.txt")

    def send(self, kind, reason="", name="A1"):
        with self.host.client() as client:
            document = client.call("signal.send", goal="g", agent=name, kind=kind, reason=reason)
        self.path, self.ack_path = (Path(document["artifacts"][key]) for key in ("signalPath", "ackPath"))
        return document

    def read(self):
        return json.loads(self.path.read_text())

    def ack(self, version, name="A1"):
        self.ack_path.write_text(json.dumps({"agentId": name, "version": version, "signal": "x", "observedAt": "t"}))

    def events(self, kind):
        with self.host.client() as client:
            return [event for event in client.events("g") if event["type"] == f"signal.{kind}"]


@pytest.fixture
def box(host):
    return Box(host)


def test_each_kind_has_waves_keys_and_its_exit_status(host, box):
    """Signal hygiene: six kinds are actionable, and waiting and stable are not."""
    for version, (kind, status) in enumerate(EXITS.items(), 1):
        sent = host.json("signal", "send", "A1", kind, "--goal", "g")
        assert sent.keys() >= KEYS and (sent["version"], sent["shouldWake"]) == (version, status != 10)
        host.ctl("signal", "wait", "A1", "--goal", "g", "--timeout", 0, expect=status)


def test_a_version_rises_only_on_a_real_change_and_never_goes_back(host, box):
    """Signal hygiene: an agent stays idle while the version is unchanged."""
    assert [box.send("resume-ready", reason)["version"] for reason in ("a", "a", "b")] == [1, 1, 2]
    before = box.read()
    host.kill_daemon()
    box.path.unlink()
    for path in host.home.glob("index.sqlite*"):
        path.unlink()
    host.ctl("daemon", "start")
    assert wait_for(lambda: box.path.exists() and box.read()) == before


def test_wait_blocks_until_there_is_a_signal_and_acks_it_once(host, box):
    """Signal hygiene: a missing signal means wait on; a version is acked before it is acted on, and only once."""
    waiting = host.spawn("signal", "wait", "A1", "--goal", "g", "--json")
    box.send("waiting")
    box.send("coordination-action", "look")
    assert (json.loads(waiting.communicate(timeout=60)[0])["reason"], waiting.returncode) == ("look", 30)
    assert (box.read()["ack"]["version"], box.read()["shouldWake"]) == (2, False)
    host.ctl("signal", "wait", "A1", "--goal", "g", "--timeout", 0, expect=10)


def test_an_ack_file_becomes_one_event_also_if_written_while_the_daemon_was_down(host, box):
    """Signal hygiene: the ack file is the agent's durable confirmation."""
    box.send("resume-ready")
    box.ack(1)
    wait_for(lambda: box.read()["ack"])
    box.ack(1)
    box.send("coordination-action")
    host.kill_daemon()
    box.ack(2)
    host.ctl("daemon", "start")
    wait_for(lambda: box.read()["ack"]["version"] == 2)
    assert [event["version"] for event in box.events("acked")] == [1, 2]


def test_a_half_written_foreign_or_future_ack_is_reported_and_harms_nothing(box):
    """Signal hygiene: an ack has the agent's own id, and a version that was published."""
    box.send("resume-ready")
    spoil = [lambda: box.ack_path.write_text('{"agentId": "A'), lambda: box.ack(1, "A2"), lambda: box.ack(9)]
    for number, write in enumerate(spoil, 1):
        write()
        wait_for(lambda number=number: len(box.events("ack-rejected")) == number)
        assert (box.read()["ack"], box.read()["shouldWake"]) == (None, True)
    box.ack(1)
    wait_for(lambda: not box.read()["shouldWake"])


def test_every_agent_gets_a_terminal_signal_that_stands(host, box):
    """Signal hygiene: no agent stays resident for ever."""
    box.send("waiting")
    host.ctl("cancel", "g")
    assert box.read()["signal"] == "failed"
    host.ctl("signal", "send", "A1", "resume-ready", "--goal", "g", expect=3)
    host.ctl("signal", "wait", "never-registered", "--goal", "g", expect=40)


def test_a_resident_agent_of_a_goal_is_woken_with_the_evidence(host):
    """Signal hygiene: on waking, an agent reads its inbox afresh."""
    host.repo()
    script = """cat >/dev/null; goalctl agent claim first; goalctl signal wait; echo $? >"$SHARED/exits"
        cp "$(dirname "$GOALD_SIGNAL")/inbox.md" "$SHARED/inbox"; echo fixed >value.txt
        goalctl agent claim second; goalctl signal wait; echo $? >>"$SHARED/exits" """
    view = host.run(script, "--resident")
    assert (view["status"], view["rounds"], len(host.events("g", "attempt.started"))) == ("done", 2, 1)
    wait_for(lambda: (host.shared / "exits").read_text() == "30\n0\n")
    assert "C1 fails" in (host.shared / "inbox").read_text()


@pytest.mark.parametrize("subject", ["wave", pytest.param("goal", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_plain_shell_agent_acts_once_on_each_version_across_restarts(host, subject):
    """Signal hygiene: act once for each version, never miss the latest, and stop on the terminal signal."""
    if subject == "wave":
        crew = Crew(host, wave_text(agent("A1", "value.txt", **RESIDENT), checks=["test -s value.txt"]), A1=PLAIN_LOOP)
        name, whose, tell = WAVE, "A1", ("wave", "post", "--kind", "handoff", "--target", "A1", "--summary")
        crew.run("--detach")
    else:
        host.repo()
        name, whose, tell = "g", "agent", ("steer", "g")
        host.run(PLAIN_LOOP, "--resident", "--detach")
    acted = host.shared / "acted"
    wait_for(acted.exists)
    for turn in range(2):
        for number in range(2):
            host.ctl(*tell, f"news {turn}.{number}")
        host.kill_daemon()
        latest = host.json("signal", "show", whose, "--goal", name)
        wait_for(lambda latest=latest: f"{latest['version']} coordination-action" in acted.read_text())
        path = Path(latest["artifacts"]["signalPath"])
        wait_for(lambda path=path: not json.loads(path.read_text())["shouldWake"])
    (host.shared / "finish").touch()
    host.ctl(*tell, "now finish")
    assert host.json("wait", name)["rounds"] == 1
    wait_for(lambda: not host.keepers())
    versions = [int(line.split()[0]) for line in acted.read_text().splitlines()]
    assert versions == sorted(set(versions)) and acted.read_text().endswith("completed\n")
