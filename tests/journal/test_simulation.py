"""A seeded simulation of the real domain, commit loop, journal and signal files, with goals, batches and a wave.

The clock jumps, the disk fails, the daemon crashes and file events get lost. GOALD_SEEDS=10000 runs more seeds.
A failure names its seed, which replays it.
"""

import contextlib
import json
import os
import random
import shutil
from datetime import timedelta

import pytest

from goald.daemon.commits import CommitLoop, NotDurable
from goald.daemon.host import Host
from goald.daemon.layout import ACK_FILE, SIGNAL_FILE, Layout
from goald.daemon.signal_files import RESCAN_S, SignalFiles
from goald.errors import GoaldError
from goald.journal import journal as journal_module
from goald.journal.journal import Journal
from goald.journal.log import Log
from tests.journal import invariants, players
from tests.journal.faults import Crash, Disk, FileEvents, Loop
from tests.support.scenes import START

STEPS = 120
SEEDS = int(os.environ.get("GOALD_SEEDS", "200"))
SEEDS_PER_TEST = 10


class Simulation:
    def __init__(self, seed, home, monkeypatch):
        self.dice, self.layout, self.now = random.Random(seed), Layout(home), START
        self.disk, self.file_events = Disk(self.dice, monkeypatch), FileEvents(self.dice, monkeypatch)
        monkeypatch.setattr(journal_module, "EVENTS_PER_SNAPSHOT", self.dice.choice([7, 40, 2000]))
        monkeypatch.setattr(journal_module, "EVENTS_PER_SNAPSHOT_IN_REPLAY", self.dice.choice([30, 2000]))
        self.segment_bytes_max = self.dice.choice([3000, 1 << 20])
        self.goals, self.wave = players.Goals(self.dice), players.Wave(seed)
        self.wave_share = self.dice.choice([0, 0.3, 0.8])
        self.retries = []
        self.acknowledged = {}  # By key.
        self.seen, self.acked = {}, {}  # The versions that agents have read and confirmed, by stream and agent.
        self.start()

    def start(self):
        self.loop, self.journal = Loop(), Journal(self.layout.home, self.segment_bytes_max)
        self.commits = CommitLoop(self.journal, lambda: self.now)
        self.signal_files = SignalFiles(Host(self.layout, self.commits))
        self.loop.call_soon(self.signal_files.start)

    def kill(self):
        self.loop.kill()
        self.journal.abandon()
        self.file_events.lose_all()

    def restart(self):
        self.kill()
        for path in self.layout.home.glob("index.*") if self.dice.random() < 0.3 else ():
            path.unlink()
        self.start()

    def step(self, number):
        commands = self.retries + [(self.move(), f"{number}.{n}") for n in range(self.dice.randint(1, 3))]
        self.disk.faulty, self.retries = True, []
        results = self.together(commands + self.timers())
        self.disk.faulty = False
        for command, result in zip(commands, results, strict=False):
            if isinstance(result, NotDurable):
                self.retries.append(command)
            elif result and not isinstance(result, Exception):
                assert self.acknowledged.setdefault(command[1], result) == result
        self.play_a_resident()
        if self.dice.random() < 0.03:
            self.restart()
        jump_s = self.dice.choices([1, 60, 4000, -4000], [70, 20, 8, 2])[0]
        self.now += timedelta(seconds=jump_s)
        self.loop.elapsed_s += min(abs(jump_s), 60)

    def move(self):
        return self.wave.move if self.dice.random() < self.wave_share else self.goals.move(self.journal.world)

    def timers(self):
        subjects = self.journal.world.subjects
        due = sorted(name for name, subject in subjects.items() if subject.wake_at and subject.wake_at <= self.now)
        return [(lambda transaction, name=name: transaction.record(name, []), "") for name in due]

    def together(self, commands):
        """Each command's result or refusal, as its client sees it."""
        replies = []
        self.loop.call_soon(lambda: replies.extend(self.commits.commit(move, key=key) for move, key in commands))
        try:
            self.loop.run_until_idle()
        except Crash:
            self.disk.faulty = False
            self.restart()
        results = [
            (reply.exception() or reply.result()) if reply.done() else NotDurable(OSError()) for reply in replies
        ]
        for result in results:
            if isinstance(result, Exception) and not isinstance(result, GoaldError):
                raise result
        return results

    def play_a_resident(self):
        """An agent reads its signal file, and may confirm it."""
        subjects = self.journal.world.subjects
        boxes = sorted((stream, agent) for stream, subject in subjects.items() for agent in subject.mailboxes)
        if not boxes or not (folder := self.layout.signals(*(box := self.dice.choice(boxes)))).exists():
            return
        version = json.loads((folder / SIGNAL_FILE).read_bytes())["version"]
        assert version >= self.seen.get(box, 0), "a signal file went back"
        assert version <= subjects[box[0]].mailboxes[box[1]].version, "a signal file showed what is not on record"
        self.seen[box] = version
        if self.dice.random() < 0.7 and version > self.acked.get(box, 0):
            write_later(folder / ACK_FILE, json.dumps({"agentId": box[1], "version": version}))
            self.acked[box] = version
            self.file_events.changed(folder / ACK_FILE)

    def check(self):
        for _ in range(2):
            self.loop.elapsed_s += RESCAN_S
            self.together(self.timers())
        journal, home = self.journal, self.layout.home
        history = [event for block in Log(home / "log").blocks() for event in block.events]
        keyed = [(event.key, (event.stream, event.seq)) for event in history if event.key]
        assert len(keyed) == len(dict(keyed)), "a command was applied twice"
        assert self.acknowledged.items() <= dict(keyed).items(), "an acknowledged event was lost"
        shutil.copytree(home / "log", home / "copy/log")
        with contextlib.closing(Journal(home / "copy")) as replayed:
            for stream in {event.stream for event in history}:
                assert replayed.world[stream] == journal.world[stream], "replay differs from the live state"
                assert list(journal.history(stream)) == [event for event in history if event.stream == stream]
                invariants.check(journal.world[stream], history, journal.world)
                self.check_signal_files(journal.world[stream])

    def check_signal_files(self, subject):
        for agent, mailbox in subject.mailboxes.items():
            shown = json.loads((self.layout.signals(subject.stream, agent) / SIGNAL_FILE).read_bytes())
            assert shown["version"] == mailbox.version, "a signal file is behind the log"
            if mailbox.expects_ack and mailbox.should_wake and not subject.finished:
                assert mailbox.ack.version == self.acked.get((subject.stream, agent), 0), "an ack was missed"


def write_later(path, text):
    """The simulation outruns the file system's clock, which ticks every few milliseconds."""
    before = path.stat().st_ctime_ns if path.exists() else None
    path.write_text(text)
    while path.stat().st_ctime_ns == before:
        path.touch()


@pytest.mark.parametrize(
    "first_seed",
    [pytest.param(seed, marks=[pytest.mark.slow] if seed else []) for seed in range(0, SEEDS, SEEDS_PER_TEST)],
)
def test_the_invariants_hold_through_any_faults(first_seed, tmp_path):
    for seed in range(first_seed, first_seed + SEEDS_PER_TEST):
        (home := tmp_path / str(seed)).mkdir()
        with pytest.MonkeyPatch.context() as monkeypatch:
            simulation = Simulation(seed, home, monkeypatch)
            try:
                for number in range(STEPS):
                    simulation.step(number)
                simulation.check()
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise
            finally:
                simulation.kill()
        shutil.rmtree(home)
