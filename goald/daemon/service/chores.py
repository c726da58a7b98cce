"""Keeps the daemon's background work going, whatever fails in it."""

import asyncio
from collections.abc import Awaitable, Callable

from goald.daemon.host import Host
from goald.daemon.logs import log
from goald.daemon.service.metrics import Metrics
from goald.daemon.service.notifications import Notifications
from goald.daemon.service.receipts import Receipts
from goald.daemon.service.sweeper import Sweeper
from goald.errors import GoaldError

FIRST_ANSWER_S = 0.2  # Whoever started the daemon is served first.
RETRY_S = 5.0


class Chores:
    def __init__(self, host: Host) -> None:
        """Before the first command, so that they miss no event."""
        self._receipts = Receipts(host)
        chores = {
            "receipts": self._receipts.run,
            "notifications": Notifications(host).run,
            "metrics": Metrics(host).run,
            "sweep": Sweeper(host).run,
        }
        self._tasks = [asyncio.create_task(_keep_at(name, work)) for name, work in chores.items()]

    async def stop(self) -> None:
        await self._receipts.finish()
        for task in self._tasks:
            task.cancel()


async def _keep_at(name: str, work: Callable[[], Awaitable[None]]) -> None:
    await asyncio.sleep(FIRST_ANSWER_S)
    told = None
    while True:
        try:
            await work()
        except Exception as error:
            if str(error) != told:  # Broken settings or a full disk may last all night.
                is_expected = isinstance(error, GoaldError | OSError)
                log().error("chore_failed", chore=name, cause=str(error), exc_info=not is_expected)
            told = str(error)
        await asyncio.sleep(RETRY_S)
