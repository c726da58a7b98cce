"""The socket, as an outside script uses it."""

import json
import random
import resource
import socket
import stat
import subprocess
import sys

import pytest

from goald.client import MESSAGE_BYTES_MAX
from goald.daemon.rpc import CONNECTIONS_MAX


@pytest.fixture
def connect(host):
    host.repo()
    host.ctl("start", "a goal", "--id", "g", "--until", "false")
    address, opened = host.json("daemon", "status")["socket"], []

    def connection():
        opened.append(socket.socket(socket.AF_UNIX))
        opened[-1].settimeout(60)
        opened[-1].connect(address)
        return opened[-1]

    yield connection
    for each in opened:
        each.close()


def request(method, request_id=1, **params):
    return json.dumps({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}).encode() + b"\n"


def ask(connection, data, replies=1):
    if data:
        connection.sendall(data)
    with connection.makefile("rb") as file:
        return [json.loads(file.readline()) for _ in range(replies)]


def test_the_two_fixed_methods_and_owner_only_modes(host, connect):
    assert ask(connect(), request("note", goal="g", type="risk", text="a\u2028b"))[0]["result"]["seq"] > 1
    assert ask(connect(), request("status", goal="g"))[0]["result"]["status"] == "running"
    assert host.events("g", "note.added")[0]["text"] == "a\u2028b"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (host.home, host.home / "goald.sock")] == [0o700, 0o600]


def test_a_repeated_key_is_applied_once_also_after_a_crash(host, connect):
    note = request("note", goal="g", type="edit", text="once", key="k1")
    first, second = ask(connect(), note * 2, replies=2)
    host.kill_daemon()
    host.ctl("daemon", "start")
    assert first == second == ask(connect(), note)[0]
    assert len(host.events("g", "note.added")) == 1


def test_bad_messages_get_the_standard_codes_and_the_connection_lives_on(connect):
    connection = connect()
    messages = [
        (b"{nonsense\n", -32700),
        (b"\xff\n", -32700),
        (b"[" * 100_000 + b"\n", -32700),
        (b"[1]\n", -32600),
        (request("nothing"), -32601),
        (request("note", goal="g", type="gossip", text="x"), -32602),
        (request("note", goal="g", type="edit", text="\udc80"), -32000),
        (b'{"id": 1, "method": "status", "params": [1]}\n', -32602),
    ]
    assert [ask(connection, data)[0]["error"]["code"] for data, _ in messages] == [code for _, code in messages]
    assert "result" in ask(connection, request("status", goal="g"))[0]


def test_an_endless_message_is_refused_at_the_limit(connect):
    assert "4,194,304" in ask(connect(), b"x" * MESSAGE_BYTES_MAX)[0]["error"]["message"]


def test_pipelined_requests_are_all_answered_after_a_half_close(host, connect):
    connection = connect()
    connection.sendall(b"".join(request("note", n, goal="g", type="edit", text=str(n)) for n in range(300)))
    connection.shutdown(socket.SHUT_WR)
    with connection.makefile("rb") as file:
        assert sorted(json.loads(line)["id"] for line in file) == list(range(300))
    assert [event["text"] for event in host.events("g", "note.added")] == [str(n) for n in range(300)]


def test_framing_does_not_depend_on_how_the_bytes_arrive(connect):
    for seed in range(30):
        dice, connection = random.Random(seed), connect()
        junk = [b"\n", b" \r\n", b"{\n", dice.randbytes(40).replace(b"\n", b"") + b"!\n"]
        parts = [dice.choice([request("daemon.status", number), *junk]) for number in range(20)]
        stream = b"".join(parts)
        cuts = sorted(dice.sample(range(len(stream)), 12))
        for start, end in zip([0, *cuts], [*cuts, None], strict=True):
            connection.sendall(stream[start:end])
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as file:
            answered = [json.loads(line)["id"] for line in file]
        expected = [number if b"daemon" in part else None for number, part in enumerate(parts) if part.strip()]
        assert sorted(answered, key=str) == sorted(expected, key=str), f"seed {seed}"


@pytest.mark.slow
def test_each_limit_is_refused_under_a_memory_cap(host, connect):
    resource.prlimit(host.daemon_pid(), resource.RLIMIT_DATA, (200 << 20, 200 << 20))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * CONNECTIONS_MAX), hard))
    with (huge := host.root / "huge.yaml").open("wb") as file:
        file.truncate(8 << 30)
    assert "1 MiB" in host.ctl("amend", "g", huge, "--why", "x", expect=2).stderr
    assert "16,000" in host.ctl("note", "g", "--type", "edit", "x" * 100_000, expect=2).stderr
    flood = "head -c 400000000 /dev/zero | tr '\\0' x"
    assert (
        host.run(
            f"{flood}; echo fixed >value.txt", "--worktree", until=f"{flood}; grep -q fixed value.txt", goal_id="h"
        )["rounds"]
        == 1
    )
    assert sum(path.stat().st_size for path in host.home.rglob("stdout*")) <= 64 << 20
    held = [connect() for _ in range(CONNECTIONS_MAX)]
    assert "1024 connections" in ask(connect(), b"")[0]["error"]["message"]
    assert "result" in ask(held[0], request("status", goal="g"))[0]


def test_a_client_that_never_reads_holds_up_no_other(connect):
    slow = connect()
    slow.setblocking(False)
    with pytest.raises(BlockingIOError):
        for _ in range(1_000_000):
            slow.send(request("status", goal="g"))
    connect().sendall(b'{"half a messa')
    assert "result" in ask(connect(), request("note", goal="g", type="edit", text="through"))[0]


def test_a_client_of_another_version_is_told_what_to_do(connect):
    error = ask(connect(), request("status", client="0.0.1"))[0]["error"]
    assert "0.0.1" in error["message"] and "daemon stop" in error["data"]["hint"]
    assert "result" in ask(connect(), request("daemon.status", client="0.0.1"))[0]


def test_a_home_too_long_for_a_socket_path_works(host):
    host.home = host.root / ("long" * 30)
    host.env["GOALD_HOME"] = str(host.home)
    host.repo()
    assert host.run("goalctl note g --type edit x && echo fixed >value.txt")["rounds"] == 1
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(host.json("daemon", "status")["socket"])
        assert ask(connection, request("status", goal="g"))[0]["result"]["status"] == "done"


def test_status_loads_nothing_slow(host, connect):
    probe = "import sys; from goald.cli.main import run; run(['status', 'g']); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", probe], env=host.env, capture_output=True, text=True, check=True)
    slow = {"asyncio", "dataclasses", "msgspec", "pathlib", "pydantic", "rich", "shutil", "socket", "typing"}
    assert not slow & set(done.stderr.split())
