"""A real Temporal development server on loopback, and real workers, each with a machine's folders of its own."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import zlib
from pathlib import Path

from tests.support.host import BIN, DEADLINE_S, wait_for
from tests.support.repos import git

TEMPORAL = Path(__file__).parents[2] / ".tools/temporal/bin/temporal"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def dev_server(folder):
    """Yields its address."""
    port = free_port()
    address, options = f"127.0.0.1:{port}", {"env": {"HOME": str(folder)}, "stdin": subprocess.DEVNULL}
    command = [TEMPORAL, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    with (
        (folder / "temporal.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, **options) as server,
    ):
        try:
            describe = [TEMPORAL, "task-queue", "describe", "--task-queue", "none", "--address", address]
            wait_for(lambda: subprocess.run(describe, capture_output=True, **options).returncode == 0, "Temporal")
            yield address
        finally:
            server.kill()


class Fleet:
    """Gives a host a git remote and Temporal's address, and starts workers that share only $SHARED with it."""

    def __init__(self, host, address):
        self.host, self.address = host, address
        self.queue = f"queue-{os.urandom(4).hex()}"
        self.origin = host.root / "origin.git"
        self.workers = {}
        host.env["GOALD_TEMPORAL"] = address

    def repo(self, files=None):
        self.host.repo(files)
        self.add_origin()
        return self.host.project

    def add_origin(self):
        git(self.host.root, "clone", "--quiet", "--bare", "--no-local", str(self.host.project), str(self.origin))
        git(self.host.project, "remote", "add", "origin", str(self.origin))

    def start(self, *names, flags=(), **variables):
        for name in names:
            root = self.host.root / f"machine-{name}"
            root.mkdir()
            env = {
                key: self.host.env[key] for key in ("PATH", "SHARED", "LANG", "GIT_CONFIG_NOSYSTEM", "GOALD_TEMPORAL")
            }
            env |= {"HOME": str(root), "GOALD_HOME": str(root / "state"), "MACHINE": name, **variables}
            command = [BIN / "goalctl", "worker", "--queue", self.queue, "--name", name, "--json", *flags]
            with (root / "log").open("w") as log:
                self.workers[name] = subprocess.Popen(
                    command, cwd=root, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
                )
        for name in names:
            assert json.loads(self.workers[name].stdout.readline()).get("name") == name, self.log(name)

    def log(self, name):
        return (self.host.root / f"machine-{name}/log").read_text()

    def run(self, agent, *arguments, **options):
        return self.host.run(agent, "--on", self.queue, *arguments, **options)

    def activity(self, wanted, goal="g"):
        with self.host.client() as client:
            return wait_for(lambda: wanted in (text := client.status(goal).get("activity", "")) and text, wanted)

    def await_no_transit_refs(self):
        wait_for(lambda: not git(self.origin, "for-each-ref", "refs/goald"), "the git remote to be cleared")

    def payloads(self):
        """Everything that went through Temporal for this queue, unpacked."""
        from temporalio.client import Client

        def within(message):
            if message.DESCRIPTOR.name == "Payload":
                yield zlib.decompress(message.data) if message.metadata["encoding"] == b"binary/plain" else message.data
            for _, value in message.ListFields():
                for each in value if hasattr(value, "append") else [value]:
                    yield from within(each) if hasattr(each, "ListFields") else ()

        async def read():
            client, found = await Client.connect(self.address), []
            for job in {line.partition("job=")[2] for name in self.workers for line in self.log(name).splitlines()}:
                for event in (await client.get_workflow_handle(job).fetch_history()).events if job else ():
                    found += within(event)
            return b"\n".join(found)

        return asyncio.run(read())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers.values():
            worker.send_signal(signal.SIGKILL)
            worker.communicate(timeout=DEADLINE_S)
        for name in self.workers:
            assert "Traceback" not in self.log(name), self.log(name)
