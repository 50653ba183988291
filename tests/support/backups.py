"""Small ways to make and to read the backups of a store."""

import sqlite3
from contextlib import closing
from pathlib import Path

from memory_mcp import Memory


def backups(db):
    return sorted((db.parent / "backups").glob("*.db"))


def visit(db, key=None, **settings):
    """What a short-lived server does: open, perhaps save, and close."""
    with Memory(db, **settings) as memory:
        if key:
            memory.remember(f"text of {key}", key)


def keys_in(path):
    """The keys in a file that no program has open, without regard to any log beside it."""
    with closing(sqlite3.connect(f"{Path(path).as_uri()}?immutable=1", uri=True)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return sorted(key for (key,) in connection.execute("SELECT key FROM entries"))
