"""Repeats one operation on the store in the working directory until it is killed, telling when each begins and ends."""

import contextlib
import io
import itertools
import json
import sys
from pathlib import Path

import support.product  # noqa: F401 - decides which copy memory_mcp is

import memory_mcp  # isort: skip

IMPORT_SIZE = 150


def text_of(key):
    """Long enough for an import to spill into the log well before it commits."""
    return f"记录 {key} holds " + " ".join(f"{key}/{number}" for number in range(20)) + " " + "-" * 8_000


def secret_of(number):
    return f"zqxsecret{number}x"


@contextlib.contextmanager
def announced(number):
    print("begin", number, flush=True)
    yield
    print("end", number, flush=True)


def save(memory, number):
    with announced(number):
        memory.remember(text_of(f"save{number}"), "saved", tags=[f"tag{number}"])


def import_file(memory, number):
    keys = [f"import{number}-{place}" for place in range(IMPORT_SIZE)]
    entries = [{"namespace": f"import{number}", "key": key, "content": text_of(key)} for key in keys]
    Path("import.json").write_text(json.dumps(entries))
    with announced(number):
        memory.import_file("import.json")


def back_up(memory, number):
    with announced(number):
        memory.backup()


def rotate(_memory, number):
    scheduled = memory_mcp.Memory("memory.db", backup_hours=1e-9, backup_keep=1)
    with announced(number):
        scheduled.close()


def purge(memory, number):
    for version in ("first", "second"):
        memory.remember(f"the {version} code is {secret_of(number)}", f"secret{number}")
    with announced(number):
        memory.purge(f"secret{number}")


def restore(_memory, number):
    """Goes back and forth between two backups."""
    with announced(number), contextlib.redirect_stdout(io.StringIO()):
        assert memory_mcp.main(["restore", f"../state{number % 2}.db", "--db", "memory.db"]) == 0


def rescue(memory, number):
    """The same, over a destroyed header."""
    memory.close()
    with open("memory.db", "r+b") as file:
        file.write(bytes(100))
    restore(memory, number)


if __name__ == "__main__":
    opened = memory_mcp.Memory("memory.db", upkeep=False)
    for count in itertools.count():
        globals()[sys.argv[1]](opened, count)
