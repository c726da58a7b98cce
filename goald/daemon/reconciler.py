"""Makes what is running match what the state says should be, by the same code after an event and after a restart."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime

from goald.daemon.host import Host
from goald.daemon.logs import log
from goald.domain.base import Event, Subject

# Work by name. A name is never used twice, and finished work records an event that makes it unwanted.
Effects = Mapping[str, Callable[[], Awaitable[None]]]


RETRY_S = 5.0
# The event loop's clock stands still in a suspend and ignores changes to the time of day.
SLEEP_S_MAX = 30.0


class Reconciler:
    def __init__(self, host: Host, wanted: Callable[[Host, Subject], Effects]) -> None:
        self._host, self._wanted = host, wanted
        self._running: dict[str, dict[str, asyncio.Task[None]]] = {}
        self._unwanted: dict[str, set[asyncio.Task[None]]] = {}
        host.commits.listeners.append(self._on_events)

    def start(self) -> None:
        for stream in list(self._host.world.subjects):
            self._reconcile(stream)

    async def stop(self) -> None:
        self._host.commits.listeners.remove(self._on_events)
        tasks = [task for running in self._running.values() for task in running.values()]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=RETRY_S)

    def _on_events(self, events: list[Event]) -> None:
        for stream in {event.stream for event in events}:
            self._reconcile(stream)

    def _reconcile(self, stream: str) -> None:
        subject = self._host.world[stream]
        wanted = dict(self._wanted(self._host, subject))
        if wake_at := subject.wake_at:
            wanted[f"wake {wake_at}"] = lambda: self._wake(stream, wake_at)
        running = self._running.pop(stream, {})
        for name in running.keys() - wanted.keys():
            self._dismiss(stream, running.pop(name))
        for name in wanted.keys() - running.keys():
            winding_down = set(self._unwanted.get(stream, ()))
            running[name] = asyncio.create_task(self._run(stream, name, wanted[name], winding_down))
        if running:
            self._running[stream] = running

    def _dismiss(self, stream: str, task: asyncio.Task[None]) -> None:
        def forget(_: object) -> None:
            self._unwanted[stream].discard(task)
            if not self._unwanted[stream]:
                del self._unwanted[stream]

        self._unwanted.setdefault(stream, set()).add(task)
        task.add_done_callback(forget)
        task.cancel()

    async def _run(
        self, stream: str, name: str, work: Callable[[], Awaitable[None]], winding_down: set[asyncio.Task[None]]
    ) -> None:
        if winding_down:
            await asyncio.wait(winding_down)  # They may still be using the workspace.
        while True:
            try:
                return await work()
            except Exception:
                log().exception("effect_failed", stream=stream, effect=name)
                await asyncio.sleep(RETRY_S)

    async def _wake(self, stream: str, at: datetime) -> None:
        while True:
            while (wait_s := (at - self._host.now()).total_seconds()) > 0:
                await asyncio.sleep(min(wait_s + 0.001, SLEEP_S_MAX))
            await self._host.commits.insist(lambda transaction: transaction.record(stream, []))
            await asyncio.sleep(RETRY_S)  # Still wanted, so the clock was set back meanwhile.


async def in_thread[T](work: Callable[[], T], interrupt: Callable[[], None] = lambda: None) -> T:
    """Like `asyncio.to_thread`, but a cancellation interrupts the work and waits until it has really stopped."""
    future = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        interrupt()
        with contextlib.suppress(Exception):
            await future
        raise
