"""A store that a release itself has written, and ways to look at an upgrade or to cut it short."""

import functools
import random
import shutil
import sqlite3
from contextlib import closing, contextmanager

from memory_mcp import Memory
from support import released
from support.product import LONG, run
from support.reading import exported, keys
from support.soundness import assert_sound

SCHEMAS = {"1.0.0": 1, "1.1.0": 2}
PRESENT_SCHEMA = 3
FILLING = """
import memory_mcp
with memory_mcp.Memory(sys.argv[1], upkeep=False, project="") as memory:
    memory.import_entries({"key": f"k{n}", "content": f"Note {n}: 第{n}條記錄"} for n in range(300))
    memory.remember("The walrus is asleep", "walrus", tags=["運維", "Zoo"], details={"where": "北極"})
    for port in (5432, 5433):
        memory.remember(f"訂單系統監聽端口 {port}", "port", namespace="shop")
    memory.link("walrus", "[shop:port]", "impacts")
    memory.forget("k7")
    memory.export(sys.argv[2])
"""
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
memory_mcp.Memory(sys.argv[1] or None, upkeep=False).close()
"""


class OldStore:
    """Made once in `folder`, and then copied."""

    def __init__(self, folder, release="1.0.0"):
        self.release, self.schema = release, SCHEMAS[release]
        self.path, self.export = folder / "memory.db", folder / "export.json"
        run(released.python_command(FILLING, self.path, self.export, version=release)).ok()

    @property
    def command(self):
        return released.command(self.release)

    def copy_to(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(self.path, path)

    @functools.cached_property
    def records(self):
        """What the present release makes of its export."""
        with Memory(":memory:", upkeep=False) as memory:
            memory.import_file(self.export)
            return records_of(memory)

    def assert_untouched(self, path):
        assert (version_of(path), tables_of(path)) == (self.schema, tables_of(self.path))
        assert_sound(path)

    def assert_upgraded(self, path):
        """It has the new format already, every record, and indexes that find them."""
        assert version_of(path) == PRESENT_SCHEMA
        assert_sound(path)
        with Memory(path, upkeep=False) as memory:
            assert records_of(memory) == self.records
            assert keys(memory.search("单系统监")) == ["port"]
            assert keys(memory.search("监听的是什么端口")) == ["port"]
            assert keys(memory.list(tags=["運維"])) == keys(memory.search("北极")) == ["walrus"]
            assert len(memory.search("条记录", limit=500)) == 299


def records_of(memory):
    """Without what an import gives anew: the id, and the writer of an entry that names none."""
    document, blanks = exported(memory), dict.fromkeys(("id", "writtenBy", "writtenWith"))
    lists = {name: document[name] for name in ("entries", "history", "links")}
    return {name: [record | blanks for record in records] for name, records in lists.items()}


def version_of(path):
    with closing(sqlite3.connect(path, timeout=60)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def tables_of(path):
    """The schema, and the rows of the tables that hold memories."""
    with closing(sqlite3.connect(path, timeout=60)) as connection:
        tables = {name: f"SELECT * FROM {name}" for name in ("entries", "versions", "tags", "links", "texts")}
        tables["schema"] = "SELECT name, sql FROM sqlite_master ORDER BY name"
        return {name: connection.execute(sql).fetchall() for name, sql in tables.items()}


def upgrade_backups(db):
    return sorted(db.parent.glob("backups/*-before-upgrade.db"))


@contextmanager
def held_up(db):
    """While this lasts no upgrade can end, as if the store were very large."""
    with closing(sqlite3.connect(db, isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        yield


def places_to_die(statements):
    """On both sides of each commit and each change of the schema, and at a few places in between."""
    turning = ("COMMIT", "ALTER", "CREATE TABLE", "DROP", "PRAGMA USER_VERSION=")
    edges = [place for place, statement in enumerate(statements) if statement[1:].upper().startswith(turning)]
    assert edges
    others = random.Random(1).sample(range(len(statements)), 60 if LONG else 4)
    return sorted({*edges, *(place + 1 for place in edges), *others} & set(range(len(statements))))
