"""SQLite's own verdict on a database file, without the product. `python -m support.soundness FILE...` runs it too."""

import sqlite3
import sys
from contextlib import closing


def assert_sound(path):
    """Every page and reference is in order, and both text indexes agree with the text."""
    with closing(sqlite3.connect(str(path), timeout=60, isolation_level=None)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)], path
        assert connection.execute("PRAGMA foreign_key_check").fetchall() == [], path
        indexes = connection.execute("SELECT name FROM sqlite_master WHERE sql LIKE '%USING fts5 (%'").fetchall()
        assert len(indexes) == 2, f"{path} lacks its text indexes"
        connection.execute("BEGIN IMMEDIATE")
        for (index,) in indexes:
            connection.execute(f"INSERT INTO {index} ({index}, rank) VALUES ('integrity-check', 1)")
        connection.execute("ROLLBACK")


def files_holding(text, folder):
    """Reads the files as bytes, so this process must not have any of them open as a database."""
    return [path.name for path in folder.iterdir() if path.is_file() and text.encode() in path.read_bytes()]


if __name__ == "__main__":
    for name in sys.argv[1:]:
        assert_sound(name)
