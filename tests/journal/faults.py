"""What the simulation puts in place of the disk, the clock and the kernel's file events."""

import asyncio
import errno
import os

import watchfiles


class Crash(SystemExit):
    pass


class Disk:
    """Stands between the log and the kernel. What was not synced may be lost, in whole or in part, at a crash."""

    def __init__(self, dice, monkeypatch):
        self.dice, self.faulty, self._write = dice, False, os.write
        self._unsynced_from = None
        monkeypatch.setattr(os, "write", self.write)
        monkeypatch.setattr(os, "fdatasync", self.sync)
        monkeypatch.setattr(os, "fsync", lambda _: None)

    def _fault(self):
        return self.dice.choices([None, "crash", errno.ENOSPC, errno.EIO], [94, 3, 2, 1])[0] if self.faulty else None

    def write(self, descriptor, data):
        if self._unsynced_from is None:
            self._unsynced_from = os.fstat(descriptor).st_size
        fault, short = self._fault(), self.dice.random() < 0.1
        written = self._write(descriptor, data[: self.dice.randint(1, len(data))] if fault or short else data)
        self._suffer(fault, descriptor)
        return written

    def sync(self, descriptor):
        self._suffer(self._fault(), descriptor)
        self._unsynced_from = None
        self._suffer("crash" if self._fault() == "crash" else None, descriptor)  # Durable, but never acknowledged.

    def _suffer(self, fault, descriptor):
        if fault:
            self.faulty = False
        if fault == "crash":
            size = os.fstat(descriptor).st_size
            os.ftruncate(descriptor, self.dice.randint(min(self._unsynced_from or size, size), size))
            self._unsynced_from = None
            raise Crash
        if fault:
            raise OSError(fault, os.strerror(fault))


class FileEvents:
    """Tells the daemon's watcher of only some changes, and of some twice."""

    def __init__(self, dice, monkeypatch):
        self.dice, self._queue = dice, asyncio.Queue()
        monkeypatch.setattr(watchfiles, "awatch", lambda *_, **__: self)
        monkeypatch.setattr(asyncio, "to_thread", _in_this_thread)  # A real one would not follow the seed.

    def changed(self, path):
        for _ in range(self.dice.choices([0, 1, 2], [5, 4, 1])[0]):
            self._queue.put_nowait({(watchfiles.Change.modified, str(path))})

    def lose_all(self):
        self._queue = asyncio.Queue()

    def __aiter__(self):
        return self

    async def __anext__(self):
        return await self._queue.get()


async def _in_this_thread(function, *arguments):
    return function(*arguments)


class Loop(asyncio.SelectorEventLoop):
    """Its timers follow `elapsed_s`, which a jump of the time of day does not move."""

    elapsed_s = 0.0

    def time(self):
        return self.elapsed_s

    def run_until_idle(self):
        while self._ready or any(timer.when() <= self.elapsed_s and not timer.cancelled() for timer in self._scheduled):
            self.stop()
            self.run_forever()

    def kill(self):
        """No task gets to finish or to clean up."""
        self.set_exception_handler(lambda *_: None)
        for task in asyncio.all_tasks(self):
            task.get_coro().close()
        self.close()
