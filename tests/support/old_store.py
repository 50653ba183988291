"""A store that release 1.0.0 itself has written, and ways to look at a store without upgrading it."""

import functools
import shutil
import sqlite3
from contextlib import closing, contextmanager

from memory_mcp import Memory
from support import released
from support.product import run
from support.reading import exported, keys
from support.soundness import assert_sound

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


class OldStore:
    """Made once in `folder`, and then copied."""

    def __init__(self, folder):
        self.path, self.export = folder / "memory.db", folder / "export.json"
        run(released.python_command(FILLING, self.path, self.export)).ok()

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
        assert (version_of(path), tables_of(path)) == (1, tables_of(self.path))
        assert_sound(path)

    def assert_upgraded(self, path):
        """It has the new format already, every record, and indexes that were made anew."""
        assert version_of(path) == 2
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
