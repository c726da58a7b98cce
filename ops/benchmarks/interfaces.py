"""Drives the two interfaces that stay open: the MCP server, and `top` on a terminal."""

import contextlib
import fcntl
import json
import os
import pty
import queue
import re
import struct
import subprocess
import termios
import threading
import time


@contextlib.contextmanager
def mcp_server(host):
    """Gives a function that calls a tool, once the server has answered `initialize`."""
    server = host.spawn("mcp", stdin=subprocess.PIPE)

    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

    def ask(method, **params):
        send(id=1, method=method, params=params)
        answer = json.loads(server.stdout.readline())
        assert not answer["result"].get("isError"), answer

    ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "bench", "version": "1"})
    send(method="notifications/initialized")
    yield lambda tool, **arguments: ask("tools/call", name=tool, arguments=arguments)
    server.kill()
    server.communicate()


@contextlib.contextmanager
def open_top(host, watched):
    """The real command on a terminal of 160x50, once it has drawn the pattern. Gives each later match with its time."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = host.spawn("top", env={"TERM": "xterm-256color"}, **streams)
    os.close(theirs)
    drawn = queue.SimpleQueue()

    def read():
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 1 << 16):
                for name in re.findall(watched, chunk):
                    drawn.put((name.decode(), time.perf_counter()))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        drawn.get(timeout=60)
        yield process, ours, drawn
    finally:
        process.kill()
        process.wait()
        reader.join()
        os.close(ours)
