"""Drives the dashboard with Textual's pilot, against a real daemon."""

import asyncio
import contextlib
import os
import pty
import select
import time

from textual._xterm_parser import XTermParser

from goald.tui.app import Dashboard
from tests.support.host import DEADLINE_S


class Operator:
    def __init__(self, app, pilot):
        self.app, self.press = app, pilot.press

    @property
    def screen(self):
        """What is on the screen, as text."""
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def selected(self):
        return self.app.target["id"]

    def burst(self, text):
        """Keys with no pause between them, as from a paste or a slow link."""
        for event in XTermParser().feed(text):
            self.app.post_message(event)

    async def until(self, condition, what="the condition"):
        deadline = time.monotonic() + DEADLINE_S / 3
        while not condition():
            assert time.monotonic() < deadline, f"timed out waiting for {what}:\n{self.screen}"
            await asyncio.sleep(0.03)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts), texts)

    async def select(self, name):
        def stream():
            return next((key for key in self.app.work.keys if self.app.board.rows[key]["id"] == name), None)

        await self.until(stream, name)
        await self.press("g", *"j" * self.app.work.keys.index(stream()))
        assert self.selected == name


def drive(host, scenario, size=(160, 50), **options):
    async def run():
        app = Dashboard(str(host.home), str(host.project), **options)
        async with app.run_test(size=size) as pilot:
            operator = Operator(app, pilot)
            await operator.sees("live")
            await scenario(operator)

    asyncio.run(run())


@contextlib.contextmanager
def terminal():
    """Our end of a pseudo-terminal, and a process's streams."""
    ours, theirs = pty.openpty()
    try:
        yield ours, dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    finally:
        os.close(ours)
        os.close(theirs)


def read_until(ours, text):
    seen = b""
    while text not in seen:
        assert select.select([ours], [], [], DEADLINE_S / 3)[0], seen
        seen += os.read(ours, 1 << 16)
    return seen
