"""A full disk, a read-only folder or a damaged file gets a clear message, stops no server and costs no backup."""

import ctypes
import io
import json
import os
import random
import shutil
import sqlite3
import sys
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import pytest

from memory_mcp import Memory, MemoryMCPError, StoreError, main
from support.product import COMMAND, LONG, python_command, run
from support.selection import slow_after
from support.soundness import assert_sound, files_holding

PAGE = 4096
FACTS = {f"key{number}": f"事实 number {number} is about topic{number * 7919}" for number in range(300)}

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and capabilities")
posix_only = pytest.mark.skipif(os.name != "posix", reason="changes a file that a server has open")

# Root ignores file permissions until it gives up its capabilities.
UNPRIVILEGED = """
import ctypes, memory_mcp
assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0
sys.exit(memory_mcp.main())
"""
SIZE_LIMITED = """
import resource, memory_mcp
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
sys.exit(memory_mcp.main(sys.argv[2:]))
"""


@pytest.fixture
def backup(db):
    """Fills the default store, closes it, and returns a backup of it."""
    with Memory(db, upkeep=False) as memory:
        memory.import_entries({"key": key, "content": content} for key, content in FACTS.items())
        memory.link("key1", "key2", meta={"reason": "they belong together"})
        return memory.backup()


def contents(db):
    assert_sound(db)
    with Memory(db, upkeep=False) as memory:
        return {entry.key: entry.content for entry in memory.list()}


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def sql(db, statement):
    with closing(sqlite3.connect(db, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def spoil_page(table, db):
    [(page,)] = sql(db, f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'")
    overwrite(db, (page - 1) * PAGE, b"\xa5" * PAGE)


DAMAGE = {
    "zeroed header": lambda db: overwrite(db, 0, bytes(100)),
    "first page overwritten": lambda db: overwrite(db, 0, b"\xa5" * PAGE),
    "unknown format in the header": lambda db: overwrite(db, 44, b"\xa5" * 4),
    "bad page of entries": partial(spoil_page, "entries"),
    "bad page of an index": partial(spoil_page, "grams_data"),
    "cut short": lambda db: os.truncate(db, db.stat().st_size // 2),
}
LOSS = {"emptied": lambda db: os.truncate(db, 0), "deleted": os.remove}


def assert_refused_clearly(done, advice):
    assert done.returncode == 1 and advice in done.stderr and "Traceback" not in done.stderr, done


# ---- A full disk


def limit_file_size(server, size):
    """Not every build of Python has `resource.prlimit`."""
    rlimit_fsize, limits = 1, (ctypes.c_int64 * 2)(size or -1, -1)
    assert ctypes.CDLL(None).prlimit(server.process.pid, rlimit_fsize, limits, None) == 0


@linux_only
def test_a_server_outlasts_a_full_disk(db, backup, start_stdio):
    server, saved = start_stdio("--backup-hours", "0"), {}
    limit_file_size(server, 400_000)
    for number in range(100):
        arguments = {"key": f"new{number}", "content": f"filler {number} " * 300}
        result = server.result("tools/call", {"name": "remember", "arguments": arguments})
        if result["isError"]:
            break
        saved[arguments["key"]] = arguments["content"]

    assert saved and "disk may be full" in result["content"][0]["text"]
    entries = json.dumps([{"content": f"imported {number} " * 50} for number in range(200)])
    assert "disk may be full" in server.call_error("import", json=entries)
    assert FACTS["key7"] in server.call("recall", key="key7")
    assert "[default:key7]" in server.call("search", query=FACTS["key7"])

    limit_file_size(server, None)
    server.call("remember", key="later", content="there is room again")
    assert contents(db) == {**FACTS, **saved, "later": "there is room again"}


def on_small_disk(folder, *command):
    """Runs `command` with a 3 MB file system at `folder`, which only that process has and which ends with it."""
    return ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=3m none "$0" && exec "$@"', folder, *command]


@linux_only
def test_a_server_outlasts_a_file_system_that_is_really_full(tmp_path, start_stdio):
    if not shutil.which("unshare") or run(on_small_disk(tmp_path, "true")).returncode:
        pytest.skip("this user may not mount a file system of their own")
    server = start_stdio("--db", tmp_path / "memory.db", command=on_small_disk(tmp_path, *COMMAND))
    server.call("remember", key="early", content="saved in time")
    disk = Path(f"/proc/{server.process.pid}/root{tmp_path}")
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(3 * 1024 * 1024))

    assert "disk may be full" in server.call_error("remember", key="refused", content="no room", details="x" * 500_000)
    assert "saved in time" in server.call("recall", key="early")

    (disk / "filler").unlink()
    server.call("remember", key="later", content="there is room again")
    for name in ("memory.db", "memory.db-wal"):
        shutil.copy(disk / name, tmp_path)
    assert contents(tmp_path / "memory.db").keys() == {"early", "later"}


@linux_only
@pytest.mark.parametrize("route", ["/export", "/import"])
def test_a_transfer_over_http_says_that_the_disk_is_full(backup, start_server, route):
    server = start_server("--backup-hours", "0")
    limit_file_size(server, 40_000)
    response = server.get(route) if route == "/export" else server.post(route, [{"content": "x" * 100_000}])
    assert response.status in (503, 507) and "full" in response.json()["error"], response.text


@linux_only
def test_on_a_full_disk_backup_export_and_restore_fail_whole(db, backup, memory, tmp_path):
    memory.remember("newer than the backup", "newer")
    (export := tmp_path / "export.json").write_text("the last export")
    cramped = python_command(SIZE_LIMITED, 50_000)

    assert_refused_clearly(run([*cramped, "backup"]), "disk may be full")
    assert_refused_clearly(run([*cramped, "export", export]), "too large")
    assert_refused_clearly(run([*cramped, "restore", backup]), "Nothing was changed")

    assert [str(path) for path in (db.parent / "backups").iterdir()] == [backup]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the last export"]
    assert contents(db) == {**FACTS, "newer": "newer than the backup"}


@linux_only
def test_a_purge_that_a_full_disk_stopped_can_be_finished(db, backup, cli):
    cli("remember", "the code is zqxwvsecret", "--key", "code", "--backup-hours", "0").ok()
    no_room_to_rewrite = python_command(SIZE_LIMITED, db.stat().st_size - PAGE, "forget", "code", "--purge")
    assert_refused_clearly(run(no_room_to_rewrite), "full")
    cli("forget", "code", "--purge")
    assert files_holding("zqxwv", db.parent) == []
    assert contents(db) == FACTS


# ---- Folders that cannot be used


@linux_only
def test_a_server_in_a_read_only_folder_explains_and_recovers(db, backup, start_stdio):
    db.parent.chmod(0o500)
    server = start_stdio(command=python_command(UNPRIVILEGED))
    assert "folder that you can write" in server.call_error("remember", content="no room here")
    assert_refused_clearly(run(python_command(UNPRIVILEGED, "restore", backup)), "folder that you can write")
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "hello there"}
    assert run(python_command(UNPRIVILEGED, "hook"), stdin=event).ok().stderr == ""

    db.parent.chmod(0o700)
    server.call("remember", key="later", content="writable again")
    assert contents(db) == {**FACTS, "later": "writable again"}


@linux_only
def test_a_folder_that_turns_read_only_under_a_server_is_explained(db, backup, start_stdio):
    db.with_name("memory.db.lock").unlink()  # as when a backup was copied into a new folder
    server = start_stdio(command=python_command(UNPRIVILEGED))
    db.parent.chmod(0o500)
    try:
        assert "folder that you can write" in server.call_error("remember", content="no room here")
        assert FACTS["key7"] in server.call("recall", key="key7")
    finally:
        db.parent.chmod(0o700)


@linux_only
def test_an_unreadable_backup_folder_stops_only_backups(db, backup, start_stdio):
    (db.parent / "backups").chmod(0)
    try:
        server = start_stdio(command=python_command(UNPRIVILEGED))
        server.call("remember", content="saving still works")
        assert "Entries: 301" in server.call("stats")
        assert_refused_clearly(run(python_command(UNPRIVILEGED, "backup")), "folder that you can write")
    finally:
        (db.parent / "backups").chmod(0o700)


# ---- Damage


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_server_explains_damage_and_sees_the_restore(db, backup, start_stdio, cli, kind):
    DAMAGE[kind](db)
    damaged = db.read_bytes()
    server = start_stdio()

    assert "restore" in server.call_error("remember", content="into the ruins")
    assert cli("doctor").returncode == 1
    assert db.read_bytes() == damaged

    kept = cli("restore", backup, "--json").json()["kept"]
    assert os.path.getsize(kept) == len(damaged)
    assert "[default:key7]" in server.call("search", query=FACTS["key7"])
    server.call("remember", key="later", content="after the restore")
    assert contents(db) == {**FACTS, "later": "after the restore"}


@posix_only
@pytest.mark.parametrize("kind", [*slow_after(1, DAMAGE), *LOSS])
def test_servers_outlast_harm_to_their_open_store_and_lose_nothing_after_the_restore(
    db, backup, start_stdio, cli, kind
):
    busy, idle = (start_stdio("--backup-hours", "0") for _ in range(2))
    busy.call("remember", key="unlucky", content="saved since the backup")
    sql(db, "PRAGMA wal_checkpoint(TRUNCATE)")  # or the log would hide the harm
    {**DAMAGE, **LOSS}[kind](db)
    assert busy.result("tools/call", {"name": "search", "arguments": {"query": "number"}})["content"]

    cli("restore", backup).ok()
    busy.call("remember", key="later", content="after the restore")
    assert idle.close() == 0  # on its way out, it must not take the new log for its own
    busy.process.kill()
    busy.close()
    assert contents(db) == {**FACTS, "later": "after the restore"}


@posix_only
@pytest.mark.parametrize("kind", LOSS)
def test_a_store_lost_under_servers_starts_afresh_and_keeps_every_new_save(db, start_stdio, kind):
    servers = [start_stdio("--backup-hours", "0") for _ in range(2)]
    for number, server in enumerate(servers * 3):
        server.call("remember", content=f"in the log of the old store, {number}")
    LOSS[kind](db)

    for number, server in enumerate([servers[0], start_stdio("--backup-hours", "0"), *servers]):
        server.call("remember", key=f"new{number}", content=f"afterwards {number}")
    assert contents(db).items() >= {f"new{number}": f"afterwards {number}" for number in range(4)}.items()


def test_ids_are_not_reused_after_repeated_damage(db, backup):
    ids = []
    for _ in range(3):
        with Memory(db, upkeep=False) as memory:
            ids.append(memory.remember("since the backup").entry.id)
        DAMAGE["zeroed header"](db)
        assert main(["restore", backup]) == 0
    assert len(set(ids)) == 3


@pytest.mark.parametrize("suffix", [".lock", ".backup-lock"])
def test_a_damaged_lock_file_is_mended_or_named(db, backup, suffix):
    db.with_name(db.name + suffix).write_bytes(b"\xa5" * PAGE)
    with Memory(db, upkeep=False) as memory:
        try:
            memory.remember("the store itself is sound")
            memory.backup()
        except StoreError as error:
            assert db.name + suffix in str(error)
    assert contents(db).items() >= FACTS.items()


@pytest.mark.parametrize("kind", [*DAMAGE, "emptied"])
def test_a_damaged_backup_is_refused_and_changes_nothing(db, backup, tmp_path, capsys, kind):
    spoilt = shutil.copy(backup, tmp_path / "spoilt.db")
    {**DAMAGE, **LOSS}[kind](spoilt)
    assert main(["restore", str(spoilt)]) == 1
    assert "spoilt.db" in capsys.readouterr().err
    assert contents(db) == FACTS


def use_in_every_way(db):
    with suppress(MemoryMCPError), Memory(db, upkeep=False, project="") as memory:
        reads = memory.stats, memory.summarize, memory.list, partial(memory.export, io.BytesIO())
        by_key = memory.search, memory.links, memory.related, memory.history, memory.forget, memory.rollback
        writes = partial(memory.remember, "a new fact"), partial(memory.rename, "default", "other"), memory.backup
        for action in (*reads, *(partial(method, "key1") for method in by_key), *writes):
            with suppress(MemoryMCPError):
                action()


@pytest.mark.slow
def test_stray_bytes_raise_only_our_own_errors_and_restore_mends_them(db, backup):
    sound, chance = db.read_bytes(), random.Random(7)
    landmarks = [sound.index(text) for text in (b"they belong", b"CREATE TABLE tags", b"entries_by_time", b"key1note")]
    for offset in [*landmarks, *(chance.randrange(100, len(sound)) for _ in range(400 if LONG else 12))]:
        for stray in (b"\xff\xfe", b'"\x01', chance.randbytes(200)) if offset in landmarks else [chance.randbytes(200)]:
            db.write_bytes(sound)
            overwrite(db, offset, stray)
            use_in_every_way(db)
            assert main(["restore", backup]) == 0, (offset, stray)
            assert contents(db) == FACTS


# ---- Rotation


def run_scheduled_backup(db, *facts):
    with suppress(StoreError), Memory(db, backup_hours=1e-9, backup_keep=2) as memory:
        for fact in facts:
            memory.remember(fact)


def spoil_index_content(db):
    """Leaves the pages well-formed, so only a check of the index itself can tell."""
    sql(db, "UPDATE grams_data SET block = zeroblob(length(block)) WHERE id > 10")


@pytest.mark.parametrize("saving", [False, True], ids=["left alone", "still in use"])
@pytest.mark.parametrize("kind", [*slow_after(1, DAMAGE), *slow_after(1, LOSS), "bad index content"])
def test_a_harmed_store_never_rotates_out_the_good_backups(db, backup, kind, saving):
    for _ in range(3):
        run_scheduled_backup(db)
    good = set(db.parent.glob("backups/*Z.db"))
    assert len(good) == 2

    {**DAMAGE, **LOSS, "bad index content": spoil_index_content}[kind](db)
    for day in range(3):
        run_scheduled_backup(db, *[f"a stray note of day {day}"] * saving)

    assert good <= set(db.parent.glob("backups/*Z.db"))
    assert main(["restore", str(max(good))]) == 0
    assert contents(db) == FACTS
