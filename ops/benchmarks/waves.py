"""Waves of instant scripted agents, and posts to resident ones."""

import json
import os
import socket
import statistics
import time

from goald.home import SOCKET_NAME
from ops.benchmarks.harness import command, interleave, memory_mb, report
from tests.support.host import wait_for
from tests.waves.support import INTEGRATION, PASS, RESIDENT, WAVE, Crew, agent, wave_text

RESIDENTS = 200
POSTS = 500
WRITERS = 50
RECORDS = 100_000
# It is woken without polling, and so costs nothing while it idles.
WAITING = "while goalctl signal wait >/dev/null; test $? = 30; do :; done"


def run(bench):
    _whole_wave(bench.host())
    _posts(bench.host(), 1)
    host = bench.host()
    _posts(host, RESIDENTS)
    host.ctl("cancel", WAVE)
    _records(bench.host())


def _whole_wave(host):
    names = ("A1", "A2", "A3")
    implementers = [agent(name, f"{name}.txt", deliverables=[f"{name}.txt"]) for name in names]
    closure = [agent("A8", "integration.md"), agent("A9", "plan.md"), agent("A0", "cont-qa.md")]
    scripts = {
        "others": "put $GOALD_AGENT.txt",
        "A8": f"put integration.md; {INTEGRATION}",
        "A9": "put plan.md; echo '[wave-doc-closure] state=closed paths=plan.md'",
        "A0": f"put cont-qa.md; {PASS}",
    }
    crew = Crew(host, wave_text(*implementers, *closure, checks=["cat A1.txt A2.txt A3.txt"]), **scripts)
    whole = command(host, "goalctl", *map(str, crew.arguments), "--again")

    def tidied():
        wait_for(lambda: not any(host.home.glob("private/*")))

    cold, _, warm, _, _ = interleave(
        whole, tidied, whole, tidied, lambda: host.ctl("daemon", "stop"), times=9, warm_up=1
    )
    sandbox = host.status(WAVE)["sandbox"]
    report(f"goalctl wave run: six agents, checks and merges (sandbox: {sandbox})", warm, at_most=1360)
    report("the same, with the daemon's start", cold, at_most=1360)


def _posts(host, residents):
    """From the call until the signal file has the new version. The agents sleep, and their acks are written here."""
    names = [f"R{number}" for number in range(residents)]
    text = wave_text(*(agent(name, f"{name}.txt", **RESIDENT) for name in names), checks=["test -s R0.txt"])
    crew = Crew(host, text, others="exec sleep 3600")
    crew.run("--detach")
    wait_for(lambda: len(crew.runs()) == residents, deadline_s=600)
    paths = {path.parent.name: path for path in host.home.glob("signals/*/R*/signal.json")}
    samples = []
    with host.client() as client, _connection(host) as connection:
        for number in range(POSTS):
            path, summary = paths[names[number % residents]], f"task {number}."
            started = time.perf_counter()
            _post(connection, kind="request", summary=summary, targets=[path.parent.name])
            while summary.encode() not in (content := path.read_bytes()):
                time.sleep(0.0001)
            samples.append(time.perf_counter() - started)
            _ack(path.with_name("ack.json"), json.loads(content))
            client.call("wave.act", goal=WAVE, id=json.loads(connection.readline())["result"]["id"], action="resolve")
    work = f"from a post to the signal file, with {residents} resident"
    report(f"{work}, median", samples, at_most=5)
    report(f"{work}, p99", [statistics.quantiles(samples, n=100)[-1]], at_most=50)


def _connection(host):
    """The Python client waits for each answer, and here the file is to be watched meanwhile."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(host.home / SOCKET_NAME))
        return connection.makefile("rwb")


def _post(connection, **params):
    request = {"jsonrpc": "2.0", "id": 1, "method": "wave.post", "params": {"goal": WAVE, **params}}
    connection.write(json.dumps(request).encode() + b"\n")
    connection.flush()


def _fill(host, records):
    """Writers that wait together share one fsync."""
    connections = [_connection(host) for _ in range(WRITERS)]
    for _ in range(records // WRITERS):
        for connection in connections:
            _post(connection, kind="evidence", summary="the parser's tests pass")
        for connection in connections:
            assert "result" in json.loads(connection.readline())


def _ack(path, signal):
    ack = {"agentId": signal["agentId"], "version": signal["version"], "signal": signal["signal"], "observedAt": ""}
    path.with_suffix(".new").write_text(json.dumps(ack))
    os.replace(path.with_suffix(".new"), path)


def _records(host):
    crew = Crew(host, wave_text(agent("A1", "a.txt", **RESIDENT), checks=["test -s a.txt"]), A1=WAITING)
    crew.run("--detach")
    with host.client() as client:

        def post():
            client.call("wave.post", goal=WAVE, kind="evidence", summary="the parser's tests pass")

        status = command(host, "goalctl", "wave", "status")
        for more in (0, RECORDS - 1000):
            _fill(host, more)
            [posts], [statuses] = interleave(post, times=500, warm_up=0), interleave(status, times=9)
            records = client.call("wave.board", goal=WAVE)["total"]
            report(f"a post, at {records:,} records", posts)
            report("goalctl wave status then", statuses)
            report("the daemon's memory then", [memory_mb(host.daemon_pid())], unit="MB")
