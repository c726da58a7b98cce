"""The real daemon, started by systemd-socket-activate and reporting to a real notification socket."""

import os
import shutil
import signal
import socket
import subprocess

import pytest

from goald.errors import GoaldError
from tests.support.host import BIN, DEADLINE_S, wait_for

ACTIVATE = shutil.which("systemd-socket-activate")
needs_activate = pytest.mark.skipif(not ACTIVATE, reason="systemd is not installed")


@pytest.fixture
def manager():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("")  # The kernel picks an abstract name.
        listener.settimeout(DEADLINE_S)
        yield listener


def notify_env(manager, **more):
    return {"NOTIFY_SOCKET": "@" + manager.getsockname()[1:].decode(), **more}


def activate(host, manager, path):
    host.home.mkdir(exist_ok=True)
    passed = [f"--setenv={name}={value}" for name, value in (host.env | notify_env(manager)).items()]
    process = host.spawn("--listen", path, *passed, BIN / "goald", program=ACTIVATE)
    assert "Listening on" in process.stderr.readline()
    return process


@needs_activate
def test_first_call_activates_the_daemon_which_leaves_the_socket_in_place(host, manager):
    path = host.home / "goald.sock"
    process = activate(host, manager, path)
    inode = path.stat().st_ino
    assert host.json("daemon", "status")["pid"] == process.pid
    assert manager.recv(4096).startswith(b"READY=1\n")
    process.terminate()
    assert manager.recv(4096).startswith(b"STOPPING=1")
    assert process.wait(DEADLINE_S) == 0
    assert path.stat().st_ino == inode


@needs_activate
def test_activated_elsewhere_it_also_listens_in_its_home(host, manager):
    process = activate(host, manager, host.root / "other")
    with socket.socket(socket.AF_UNIX) as caller:
        caller.connect(str(host.root / "other"))
        caller.sendall(b'{"jsonrpc": "2.0", "id": 1, "method": "daemon.status"}\n')
        assert b'"running":true' in caller.recv(4096)
    assert manager.recv(4096).startswith(b"READY=1")
    assert host.daemon_pid() == process.pid


@needs_activate
def test_a_damaged_log_is_told_to_the_waiting_client_and_prevents_a_restart(host, manager):
    (host.home / "log").mkdir(parents=True)
    (host.home / "log/0000000000000001.jsonl").write_text("damage\n")
    process = activate(host, manager, host.home / "goald.sock")
    with host.client() as client, pytest.raises(GoaldError, match=r"0001\.jsonl:1"):
        client.call("status")
    assert manager.recv(4096).startswith(b"STATUS=The log is damaged")
    assert process.wait(DEADLINE_S) == 65


def test_ready_means_answering_and_the_watchdog_is_fed_by_the_event_loop(host, manager):
    host.settings('output_retention = "1s"')  # So that it reads its settings often.
    process = host.spawn(program="goald", env=notify_env(manager, WATCHDOG_USEC="60000"))
    assert manager.recv(4096).startswith(b"READY=1")
    assert host.daemon_pid() == process.pid
    assert [manager.recv(4096) for _ in range(3)] == [b"WATCHDOG=1"] * 3

    settings = host.root / "user/.config/goald/config.toml"
    os.mkfifo(host.root / "pipe")  # The loop hangs in opening it, as it would on a dead network drive.
    os.replace(host.root / "pipe", settings)
    manager.settimeout(1)
    with pytest.raises(TimeoutError):
        wait_for(lambda: not manager.recv(4096), "the pings to stop")
    process.send_signal(signal.SIGABRT)
    assert "in load_settings" in process.communicate(timeout=DEADLINE_S)[1]


def test_a_daemon_that_goalctl_starts_does_not_speak_for_the_callers_unit(host, manager):
    host.ctl("daemon", "start", env=notify_env(manager))
    host.ctl("daemon", "stop")
    with pytest.raises(BlockingIOError):
        manager.setblocking(False)
        manager.recv(4096)


def test_priorities_are_written_only_to_the_journals_own_stream(host):
    (host.home / "log").mkdir(parents=True)
    (host.home / "log/0000000000000001.jsonl").write_text("damage\n")
    for is_ours, start in ((True, "<3>goald: The log"), (False, "goald: The log")):
        with (host.root / "stream").open("w+") as stream:
            stat = os.fstat(stream.fileno())
            env = {"JOURNAL_STREAM": f"{stat.st_dev}:{stat.st_ino + (not is_ours)}"}
            assert host.spawn(program="goald", env=env, stderr=stream, stdout=subprocess.DEVNULL).wait(DEADLINE_S) == 1
        assert (host.root / "stream").read_text().startswith(start)
