"""Stops a real process at a chosen point of its work with SQLite, for as long as a test needs."""

from support.product import python_command, wait_for

PRELUDE = """
import os, re, sqlite3, time
folder, pattern = sys.argv[1:3]

def stop_at(step):
    if re.search(pattern, step) and os.path.exists(f"{folder}/shut"):
        open(f"{folder}/reached", "w").close()
        while os.path.exists(f"{folder}/shut"):
            time.sleep(0.01)

class Gated(sqlite3.Connection):
    def execute(self, sql, *values):
        stop_at(sql)
        return super().execute(sql, *values)

    def backup(self, *arguments, **options):
        super().backup(*arguments, **options)
        stop_at("pages copied")

connect = sqlite3.connect
sqlite3.connect = lambda *arguments, **options: connect(*arguments, **options, factory=Gated)
import memory_mcp
sys.exit(memory_mcp.main(sys.argv[3:]))
"""
COPYING, VERIFYING, COMMITTING = "^pages copied$", "integrity_check", "^COMMIT$"


class Gate:
    """While it is shut, `.command` is the program, except that it waits before each step that matches `pattern`."""

    def __init__(self, folder, pattern, *, shut=True):
        self.folder = folder / "gate"
        self.folder.mkdir(exist_ok=True)
        self.command = python_command(PRELUDE, self.folder, pattern)
        if shut:
            self.shut()

    def shut(self):
        (self.folder / "reached").unlink(missing_ok=True)
        (self.folder / "shut").touch()

    def wait_until_reached(self):
        wait_for((self.folder / "reached").exists)

    def open(self):
        (self.folder / "shut").unlink()
