"""Each fault that the log must survive, and each that must stop it."""

import errno
import os
import shutil
import sqlite3
import subprocess
from zlib import crc32

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goald.daemon.commits import NotDurable
from goald.domain.goals.events import NoteAdded
from goald.journal import journal as journal_module
from goald.journal import lines
from goald.journal import log as log_module
from goald.journal.index import Index
from goald.journal.journal import Journal
from goald.journal.log import Damaged, Log
from tests.support.scenes import START, Scene


@pytest.fixture
def scene(tmp_path):
    made = Scene(tmp_path)
    made.start(agent=None)
    yield made
    made.close()


def notes(*texts, key=""):
    return (lambda transaction: transaction.record("g", [NoteAdded("edit", text) for text in texts]), key)


def texts(journal):
    return [event.text for event in journal.history("g") if isinstance(event, NoteAdded)]


def segment_of(scene):
    return scene.journal.log.segments[-1]


def test_a_cut_at_any_byte_keeps_whole_commands_only_and_loses_no_byte(scene, tmp_path):
    scene.together(notes("kept"))
    before = segment_of(scene).stat().st_size
    scene.together(notes("a", "b"))
    whole = segment_of(scene).read_bytes()
    for cut in range(before, len(whole) + 1, 7):
        home = tmp_path / f"cut-{cut}"
        (home / "log").mkdir(parents=True)
        (home / "log" / segment_of(scene).name).write_bytes(whole[:cut])
        journal = Journal(home)
        is_whole = cut >= len(whole) - 1
        assert texts(journal) == (["kept", "a", "b"] if is_whole else ["kept"])
        assert (journal.set_aside.read_bytes() if journal.set_aside else b"") == (
            b"" if is_whole else whole[before:cut]
        )
        journal.close()


def test_a_lost_final_newline_loses_no_event(scene):
    scene.together(notes("a"))
    segment_of(scene).write_bytes(segment_of(scene).read_bytes().rstrip())
    scene.restart()
    scene.together(notes("b"))
    assert texts(scene.journal) == ["a", "b"]


def test_a_change_to_any_byte_is_damage_with_its_line(scene):
    scene.together(notes("a"), notes("b"))
    segment = segment_of(scene)
    whole = segment.read_bytes()
    for position in range(0, len(whole) - 1, 3):
        segment.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        line = whole.count(b"\n", 0, position) + 1
        with pytest.raises(Damaged, match=f"{segment.name}:{line}:"):
            list(Log(segment.parent).blocks())
    segment.write_bytes(whole)


@pytest.mark.parametrize("harm", ["drop a line", "drop a segment", "cut a sealed segment", "flip a sealed byte"])
def test_harm_to_older_segments_is_found_behind_a_snapshot(tmp_path, harm):
    scene = Scene(tmp_path, segment_bytes_max=600)
    scene.start(agent=None)
    for number in range(30):
        scene.together(notes(str(number)))
    scene.close()
    victim = scene.journal.log.segments[2]
    content = victim.read_bytes()
    harmed = {
        "drop a line": content.partition(b"\n")[2],
        "cut a sealed segment": content[:-9],
        "flip a sealed byte": content.replace(b"edit", b"risk", 1),
    }
    victim.write_bytes(harmed[harm]) if harm in harmed else victim.unlink()
    with pytest.raises(Damaged):
        Journal(tmp_path)


@pytest.mark.parametrize("call", ["write", "fdatasync"])
def test_after_a_failed_write_nothing_is_acknowledged_or_remembered(scene, monkeypatch, call):
    real = getattr(os, call)

    def fail_once(descriptor, *data):
        monkeypatch.setattr(os, call, real)
        real(descriptor, *(part[:20] for part in data))
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, call, fail_once)
    assert [type(result) for result in scene.together(notes("lost", key="k"), notes("lost"))] == [NotDurable] * 2
    assert scene.goal().notes == {}
    scene.together(notes("retried", key="k"))
    scene.restart()
    assert texts(scene.journal) == ["retried"]


def test_a_command_that_fails_half_way_leaves_nothing_and_spares_its_group(scene):
    def half(transaction):
        notes("half")[0](transaction)
        raise RuntimeError

    results = scene.together(notes("before"), (half, ""), notes("after"))
    assert isinstance(results[1], RuntimeError)
    assert texts(scene.journal) == [note.text for note in scene.goal().notes["edit"]] == ["before", "after"]


def test_writers_that_wait_together_share_one_fsync(scene, monkeypatch):
    syncs = []
    monkeypatch.setattr(os, "fdatasync", syncs.append)
    scene.together(*(notes(str(number)) for number in range(64)))
    assert (len(syncs), len(texts(scene.journal))) == (1, 64)


@pytest.mark.parametrize("index", ["kept", "deleted", "garbage"])
def test_the_index_is_disposable_and_finished_goals_leave_memory(scene, monkeypatch, index):
    monkeypatch.setattr(journal_module, "EVENTS_PER_SNAPSHOT", 5)
    [first] = scene.together(notes("once", key="k"))
    scene.start("other")
    proved = scene.end_round("other", tree="green")
    scene.together(*(notes(str(number)) for number in range(9)))
    assert list(scene.journal.world.subjects) == ["g"]
    before = scene.goal()
    scene.journal.abandon()
    for path in scene.home.glob("index.*") if index != "kept" else ():
        path.unlink() if index == "deleted" else path.write_bytes(b"garbage" * 999)
    scene.restart()
    assert (scene.goal(), scene.goal("other")) == (before, proved)
    assert scene.together(notes("twice", key="k")) == [first]


@pytest.mark.parametrize("saves_that_work", [0, 2, 99])
def test_a_replay_saves_on_its_way_and_loses_nothing_if_it_cannot(scene, monkeypatch, saves_that_work):
    monkeypatch.setattr(journal_module, "EVENTS_PER_SNAPSHOT_IN_REPLAY", 3)
    monkeypatch.setattr(log_module, "_BLOCK_BYTES", 300)
    scene.start("other")
    scene.end_round("other", tree="green")
    applied = scene.together(*(notes(str(number), key=str(number)) for number in range(9)))
    scene.do("other", lambda _: [NoteAdded("edit", "long after its end")])
    before = scene.goal(), scene.goal("other"), texts(scene.journal)
    saves, save = [], Index.save

    def save_until_full(index, changes):
        saves.append(changes)
        if len(saves) > saves_that_work:
            raise sqlite3.OperationalError("database or disk is full")
        save(index, changes)

    monkeypatch.setattr(Index, "save", save_until_full)
    scene.restart()
    assert len(saves) > min(saves_that_work, 3)
    assert (scene.goal(), scene.goal("other"), texts(scene.journal)) == before
    assert [scene.journal.applied(str(number)) for number in range(9)] == applied


@settings(derandomize=True, max_examples=150, database=None, deadline=None)
@given(st.text(), st.booleans())
def test_any_text_is_one_line_that_reads_back(text, more):
    body, _ = lines.draft(NoteAdded("edit", text, seq=1, at=START))
    line = lines.seal(body, more)
    assert line.count(b"\n") == 1
    assert (lines.read(line).text, lines.read(line).more) == (text, more)


def test_a_line_of_a_newer_format_is_named_as_such():
    opened = b'{"type":"note.added","seq":1,"v":2'
    with pytest.raises(lines.BadLine, match="format 2"):
        lines.read(opened + b',"crc":"%08x"}\n' % crc32(opened))


@pytest.mark.skipif(shutil.which("jq") is None, reason="jq is not installed")
def test_jq_reads_the_log(scene):
    done = subprocess.run(["jq", "-c", "[.seq, .at, .type, .actor, .v]", segment_of(scene)], capture_output=True)
    assert done.stdout.startswith(b'[1,"2030-01-01T23:00:00Z","goal.created","goald",1]')
