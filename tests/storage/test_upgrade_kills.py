"""An upgrade that dies at any statement is whole or absent, and the next one succeeds."""

import random

import pytest

from memory_mcp import Memory
from support.old_store import upgrade_backups, version_of
from support.product import LONG, python_command, run

DIED = 9
# Opens the store, and prints each statement that SQLite begins. At the one given, it ends without any cleaning up.
VICTIM = f"""
import itertools, os, sqlite3, memory_mcp
numbers, connect = itertools.count(), sqlite3.connect
def trace(statement):
    if next(numbers) == int(sys.argv[2]):
        os._exit({DIED})
    print(ascii(statement[:40]))
def traced(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(trace)
    return connection
sqlite3.connect = traced
memory_mcp.Memory(sys.argv[1], upkeep=False).close()
"""


def places_to_die(statements):
    """On both sides of each commit and each change of the schema, and at a few places in between."""
    turning = ("COMMIT", "ALTER", "PRAGMA USER_VERSION=")
    edges = [place for place, statement in enumerate(statements) if statement[1:].upper().startswith(turning)]
    assert edges
    others = random.Random(1).sample(range(len(statements)), 60 if LONG else 4)
    return sorted({*edges, *(place + 1 for place in edges), *others} & set(range(len(statements))))


def test_a_killed_upgrade_is_whole_or_absent(old_store, tmp_path):
    statements = run(python_command(VICTIM, old_store.copy_to(tmp_path / "trial" / "memory.db"), -1)).ok().stdout
    outcomes = set()
    for place in places_to_die(statements.splitlines()):
        db = old_store.copy_to(tmp_path / str(place) / "memory.db")
        assert run(python_command(VICTIM, db, place)).returncode == DIED
        outcomes.add((version_of(db), bool(upgrade_backups(db))))
        if version_of(db) == 1:
            old_store.assert_untouched(db)
            Memory(db, upkeep=False, timeout=5).close()
        old_store.assert_upgraded(db)
        assert upgrade_backups(db)
        for backup in upgrade_backups(db):
            old_store.assert_untouched(backup)
        assert list(db.parent.rglob("*partial*")) == []
    assert (1, True) in outcomes, "no kill came between the backup and the commit"
    assert (2, False) not in outcomes


def test_a_disk_that_fills_up_leaves_the_old_store(old, db):
    pytest.importorskip("resource")
    code = (
        "import resource, memory_mcp; resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)\n"
        "sys.exit(memory_mcp.main(['stats']))"
    )
    done = run(python_command(code, db.stat().st_size // 2))
    assert done.returncode == 1
    assert "full" in done.stderr
    old.assert_untouched(db)
    assert upgrade_backups(db) == []
    Memory(db, upkeep=False).close()
    old.assert_upgraded(db)
