"""Real kills and a real full disk, under concurrent writers."""

import contextlib
import itertools
import os
import random
import subprocess
import threading

import pytest

from goald.errors import GoaldError
from tests.support.host import wait_for


@pytest.mark.parametrize("kills", [5, pytest.param(int(os.environ.get("GOALD_KILLS", "60")), marks=pytest.mark.slow)])
def test_kill_9_loses_nothing_acknowledged_and_a_retry_is_applied_once(host, kills):
    host.repo()
    host.ctl("start", "a goal", "--id", "g", "--until", "false")
    acknowledged, enough, dice = [], threading.Event(), random.Random(kills)

    def write(writer):
        with host.client() as client:
            for text in (f"{writer}-{number}" for number in itertools.count()):
                while not enough.is_set():
                    with contextlib.suppress(GoaldError):
                        client.call("note", goal="g", type="edit", text=text, key=text)
                        acknowledged.append(text)
                        break
                    enough.wait(0.01)
                else:
                    return

    writers = [threading.Thread(target=write, args=(writer,)) for writer in range(8)]
    for writer in writers:
        writer.start()
    try:
        for _ in range(kills):
            wanted = len(acknowledged) + dice.randint(1, 100)
            wait_for(lambda wanted=wanted: len(acknowledged) >= wanted)
            host.kill_daemon()
            host.ctl("daemon", "start")
    finally:
        enough.set()
        for writer in writers:
            writer.join()
    recorded = [event["text"] for event in host.events("g", "note.added")]
    assert len(recorded) == len(set(recorded)) and set(acknowledged) <= set(recorded)


def test_a_full_disk_gives_refusals_and_then_recovery(host):
    host.home.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", host.home], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        host.repo()
        host.ctl("start", "a goal", "--id", "g", "--until", "grep -q fixed value.txt")
        with contextlib.suppress(OSError), (host.home / "ballast").open("wb") as ballast:
            ballast.write(bytes(8 << 20))
        assert "No space" in host.ctl("note", "g", "--type", "edit", "refused" * 2000, expect=1).stderr
        assert host.status()["status"] == "running"
        (host.home / "ballast").unlink()
        host.ctl("note", "g", "--type", "edit", "kept")
        host.kill_daemon()
        assert [event["text"] for event in host.events("g", "note.added")] == ["kept"]
        (host.project / "value.txt").write_text("fixed\n")
        host.ctl("verify", "g")
    finally:
        host.kill_daemon()
        subprocess.run(["umount", "--lazy", host.home], check=True)
