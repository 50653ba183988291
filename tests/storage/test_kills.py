"""A process killed at any point of a write leaves a sound store, which holds all of that write or none of it."""

import random
import shutil
import sys
import time
from contextlib import nullcontext, suppress

import pytest

from memory_mcp import Memory, NotFoundError, StoreError, main
from support.child import Child
from support.crowd import TESTS
from support.product import LONG
from support.soundness import assert_sound, files_holding
from support.victim import IMPORT_SIZE, secret_of, text_of

KILLS = 40 if LONG else 3  # for each operation
SEED_SIZE = 200


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    """A folder with two backups of one store, between which every entry was rewritten."""
    folder = tmp_path_factory.mktemp("kills")
    with Memory(folder / "seed.db", upkeep=False) as memory:
        for state in (0, 1):
            entries = [{"key": key, "content": content} for key, content in seed(state).items()]
            memory.import_entries(entries, namespace="seed", overwrite=True)
            memory.backup(folder / f"state{state}.db")
    return folder


def seed(state):
    return {f"key{number}": text_of(f"state{state}-{number}")[:2_000] for number in range(SEED_SIZE)}


def contents(path, namespace="seed"):
    assert_sound(path)
    with Memory(path, upkeep=False) as memory:
        return {entry.key: entry.content for entry in memory.list(namespace=namespace)}


def kill_during(operation, folder, fraction):
    """Times one run, and kills the next at that `fraction` of it. Returns the run that was cut short, if any was."""
    with Child([sys.executable, "-m", "support.victim", operation], env={"PYTHONPATH": TESTS}, cwd=folder) as victim:
        times = []
        with victim.process.stdout as lines:
            for expected in ("begin 0", "end 0", "begin 1"):
                assert lines.readline().decode().strip() == expected, (victim.close(), victim.stderr)
                times.append(time.monotonic())
            time.sleep(fraction * (times[1] - times[0]))
            assert victim.process.poll() is None, victim.stderr
            victim.process.kill()
            event, number = (b"begin 1 " + lines.read()).split()[-2:]
    assert victim.stderr == ""
    return int(number) if event == b"begin" else None


def kills(operation, states, *, bystanders=True):
    """Yields a store and the number of the run that died in it. A kill between two runs does not count."""
    chance, landed = random.Random(operation), 0
    for attempt in range(20 * KILLS):
        (folder := states / f"{operation}{attempt}").mkdir()
        db = shutil.copy(states / "state1.db", folder / "memory.db")
        # With another process connected, the log is not recovered from scratch afterwards.
        with Memory(db, upkeep=False) if bystanders and attempt % 2 else nullcontext():
            number = kill_during(operation, folder, (landed + chance.random()) / KILLS)
            if number is not None:
                landed += 1
                yield db, number
                assert_usable(db)
        shutil.rmtree(folder)
        if landed == KILLS:
            print(f"{operation}: {landed} of {attempt + 1} kills landed inside it")
            return
    pytest.fail("the kills keep missing")


def assert_usable(db):
    """No lock outlives its holder, and the next backup clears away what was half written."""
    with Memory(db, upkeep=False, timeout=5) as memory:
        memory.remember("life goes on", "after")
        assert memory.search("fe goes o")[0].entry.key == "after"
        memory.backup()
    assert list(db.parent.rglob("*partial*")) == []


def test_a_killed_save_keeps_every_acknowledged_one(states):
    for db, number in kills("save", states):
        assert contents(db) == seed(1)
        with Memory(db, upkeep=False) as memory:
            entry = memory.recall("saved")
            last = entry.version - 1
            assert last in (number - 1, number)
            assert (entry.content, entry.tags) == (text_of(f"save{last}"), (f"tag{last}",))
            assert memory.search(f"save{last}/7", tags=entry.tags)[0].entry.key == "saved"
            assert memory.history("saved")[-1].version == max(1, entry.version - 19)


@pytest.mark.slow
def test_a_killed_import_is_whole_or_absent(states):
    for db, number in kills("import_file", states):
        assert contents(db) == seed(1)
        with Memory(db, upkeep=False) as memory:
            sizes = [len(memory.list(namespace=f"import{run}")) for run in range(number + 1)]
        assert sizes[:-1] == [IMPORT_SIZE] * number and sizes[-1] in (0, IMPORT_SIZE)


@pytest.mark.parametrize("operation", ["back_up", "rotate"])
def test_a_killed_backup_leaves_a_whole_one_and_no_part_that_passes_for_one(states, operation):
    for db, number in kills(operation, states):
        backups = list(db.parent.glob("backups/*.db"))
        assert len(backups) in ((1, 2) if operation == "rotate" else (number, number + 1))
        for path in (db, *backups):
            assert contents(path) == seed(1)


def test_a_killed_restore_leaves_the_old_state_or_the_new(states):
    for db, number in kills("restore", states):
        old, new = seed((number + 1) % 2), seed(number % 2)
        kept = [contents(path) for path in sorted(db.parent.glob("backups/*.db"))]
        assert all(state in (old, new) for state in kept)
        assert contents(db) == old or (contents(db), len(kept), kept[-1]) == (new, number + 1, old)


def test_a_killed_restore_over_a_destroyed_header_is_done_or_can_be_repeated(states):
    for db, number in kills("rescue", states, bystanders=False):
        try:
            Memory(db, upkeep=False).close()
        except StoreError:
            assert main(["restore", str(states / f"state{number % 2}.db"), "--db", str(db)]) == 0
        assert contents(db) == seed(number % 2)


def test_a_killed_purge_harms_nothing_else_and_repeating_it_erases_the_text(states):
    for db, number in kills("purge", states, bystanders=False):
        assert contents(db) == seed(1)
        with Memory(db, upkeep=False) as memory, suppress(NotFoundError):
            assert memory.purge(f"secret{number}")["complete"]
        assert [files_holding(secret_of(run), db.parent) for run in range(number + 1)] == [[]] * (number + 1)
