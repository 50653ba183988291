"""Processes, threads and callbacks that use one store at once lose nothing, and never wait for each other for good."""

import io
import os
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest

from memory_mcp import Memory, MemoryMCPError, Site, StoreError
from support.crowd import BACKUPS_KEPT, assert_nothing_lost, run_crowd
from support.product import LONG, TESTS, python_command, run, wait_for
from support.selection import slow_after
from support.soundness import assert_sound


@contextmanager
def long_import(memory):
    """Holds the store's write lock, as a large import does, until the block ends."""
    state = []

    def entries():
        state.append("begun")
        wait_for(lambda: "over" in state, timeout=240)
        yield {"key": "imported", "content": "at last"}

    with ThreadPoolExecutor() as pool:
        importing = pool.submit(memory.import_entries, entries())
        wait_for(lambda: state)
        try:
            yield
        finally:
            state.append("over")
        assert importing.result()["added"] == 1


def keys_in(path, **filters):
    with Memory(path, upkeep=False) as memory:
        return {entry.key for entry in memory.list(**filters)}


@pytest.mark.parametrize("count", slow_after(1, [4, 16]))
def test_many_processes_on_a_new_file_lose_nothing(db, start_stdio, count):
    reports = run_crowd([sys.executable] * count, rounds=100 if LONG else 4)

    prompts = sorted(prompt for report in reports for prompt in report["prompts"])
    with Memory(db, upkeep=False) as memory, start_stdio():  # a server stores the turns that hooks had to queue
        assert_nothing_lost(memory, reports)
        wait_for(lambda: len(memory.list(type="message")) >= len(prompts))
        assert sorted(message.content for message in memory.list(type="message")) == prompts
    assert_sound(db)
    assert 1 <= len(list(db.parent.glob("backups/*Z.db"))) <= BACKUPS_KEPT
    backups = [backup for report in reports for backup in report["backups"]]
    for backup in backups:
        assert_sound(backup["path"])
        assert keys_in(backup["path"], namespace="own") >= set(backup["holds"])
    saves = sum(len(report["saved"]) + len(report["versions"]) for report in reports)
    print(f"{saves} lasting saves, {len(prompts)} hooks, {len(backups)} manual backups")


@pytest.mark.parametrize("path", [":memory:", "threads.db"])
def test_threads_share_one_memory(path):
    def work(name):
        for number in range(10):
            memory.remember(f"fact {name}/{number}.", f"{name}-{number}")
            memory.remember(f"turn {number} of {name}", "shared")
            assert memory.search(f"{name}/{number}.")[0].entry.key == f"{name}-{number}"
            memory.recall("shared")
        memory.export(io.BytesIO())
        memory.backup(f"copy-{name}.db")

    with Memory(path) as memory, ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
        shared = memory.recall("shared")
        assert (len(memory.list()), shared.version, shared.hits) == (81, 80, 81)


def test_saves_go_on_through_restores_and_get_new_ids(db, memory, cli):
    memory.remember("in the backup", "kept")
    backup, ids = memory.backup(), []
    with ThreadPoolExecutor() as pool:
        restoring = pool.submit(lambda: [cli("restore", backup, "--json").json()["kept"] for _ in range(3)])
        while not restoring.done():
            ids.append(memory.remember(f"save {len(ids)}", f"key-{len(ids)}").entry.id)

    assert ids == sorted(set(ids))
    everywhere = set().union(*map(keys_in, [db, *restoring.result()]))
    assert everywhere == {"kept", *(f"key-{number}" for number in range(len(ids)))}
    assert_sound(db)


def test_a_long_write_holds_up_neither_start_up_nor_reading(memory, start_stdio):
    memory.remember("the kettle is blue", "kettle")
    with long_import(memory):
        server = start_stdio()
        assert "the kettle is blue" in server.call("recall", key="kettle")
        assert "[default:kettle]" in server.call("search", query="kettle")
        assert "imported" not in server.call("list")


def test_a_server_exits_while_its_cleanup_waits_for_a_long_write(memory, start_stdio):
    memory.remember("soon gone", ttl=1e-8)
    with long_import(memory):
        assert start_stdio().close() == 0


def test_a_write_that_gives_up_says_so_and_changes_nothing(db, memory):
    with Memory(db, upkeep=False, timeout=0.1) as hasty:
        with long_import(memory), pytest.raises(StoreError, match="busy"):
            hasty.remember("too early", "early")
        hasty.remember("in time", "late")
    assert keys_in(db) == {"imported", "late"}


@pytest.mark.slow
def test_a_purge_that_a_reader_held_up_can_be_finished(db, memory):
    memory.remember("the code is zqxwvsecret", "code")
    with closing(sqlite3.connect(db, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM sqlite_master").fetchall()
        assert not memory.purge("code")["complete"]
    with suppress(LookupError):
        memory.purge("code")
    search = "from support.soundness import *; import pathlib; print(files_holding('zqxwv', pathlib.Path(sys.argv[1])))"
    found = run(python_command(search, db.parent), env={"PYTHONPATH": TESTS})
    assert found.ok().stdout.strip() == "[]"


def test_a_save_made_while_an_export_is_written_is_kept_or_refused(memory):
    acknowledged = set()

    class Journal(io.BytesIO):
        def writelines(self, pieces):
            super().writelines(pieces)
            with suppress(MemoryMCPError):
                acknowledged.add(memory.remember("exported today", "journal").entry.key)

    memory.export(Journal())
    assert {entry.key for entry in memory.list()} == acknowledged


@pytest.mark.parametrize("path", [":memory:", "store.db"])
@pytest.mark.parametrize("call", ["backup('copy.db')", "purge('first')"])
def test_a_call_from_inside_an_import_is_done_or_refused_at_once(path, call):
    program = f"""
import contextlib, memory_mcp
memory = memory_mcp.Memory({path!r}, upkeep=False, timeout=600)
memory.remember("first", "first")
def entries():
    yield dict(key="before", content="before")
    with contextlib.suppress(memory_mcp.MemoryMCPError):
        memory.{call}
    yield dict(key="after", content="after")
memory.import_entries(entries())
print(memory.recall("before").content, memory.recall("after").content)
"""
    assert run(python_command(program), timeout=30).ok().stdout.split() == ["before", "after"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_save_in_a_forked_child_is_kept_or_refused(db):
    program = """
import contextlib, os, memory_mcp
memory = memory_mcp.Memory(upkeep=False)
print(memory.remember("before the fork", "parent").entry.key, flush=True)
parent_closed, signal = os.pipe()
if os.fork():
    memory.close()
    os.write(signal, b"!")
    sys.exit(os.wait()[1])
os.read(parent_closed, 1)
with contextlib.suppress(memory_mcp.MemoryMCPError):
    print(memory.remember("after the fork", "child").entry.key, flush=True)
os._exit(0)  # as a worker of multiprocessing ends
"""
    acknowledged = set(run(python_command(program)).ok().stdout.split())
    assert keys_in(db) == acknowledged


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
def test_a_crowd_of_http_writers_fits_the_open_file_limit_of_macos(memory, start_server):
    limited = "import resource, memory_mcp; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)); memory_mcp.main()"
    server = start_server(command=python_command(limited))
    writers = Site.MAX_WRITES
    with ThreadPoolExecutor(writers) as pool:
        with long_import(memory):
            saves = [pool.submit(server.post, "/api/remember", {"content": f"fact {n}"}) for n in range(writers)]
            wait_for(lambda: all(save.running() or save.done() for save in saves))
            server.get("/")  # connections are accepted in order, so the writers are all inside by now
        assert [save.result().text for save in saves if save.result().status != 200] == []
