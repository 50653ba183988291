"""Scheduled backups, `backup` and `restore`."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from memory_mcp import InputError, Memory
from support.backups import backups, keys_in, visit
from support.product import wait_for
from support.reading import addresses, keys, skip_ahead


def spoil_later_pages(path):
    data = Path(path).read_bytes()
    Path(path).write_bytes(data[:8192] + b"\xa5" * (len(data) - 8192))


def test_a_short_lived_server_makes_a_backup(stdio, db):
    stdio.call("remember", key="k", content="text")
    stdio.close()
    (backup,) = (db.parent / "backups").iterdir()
    assert re.fullmatch(r"memory-\d{8}T\d+Z\.db", backup.name)
    assert keys_in(backup) == ["k"]


def test_a_backup_is_due_by_the_age_of_the_newest(db, monkeypatch):
    counts = []
    for hours in (0, 23, 2, 1):
        skip_ahead(monkeypatch, hours=hours)
        visit(db, "k")
        counts.append(len(backups(db)))
    assert counts == [1, 1, 2, 2]


def test_a_running_server_keeps_making_backups(start_stdio, tmp_path):
    server = start_stdio(env={"MEMORY_MCP_BACKUP_HOURS": "0.0001", "MEMORY_MCP_BACKUP_DIR": tmp_path})
    server.call("remember", content="text")
    wait_for(lambda: len(list(tmp_path.glob("*.db"))) >= 3)
    assert re.search(r"Last backup: \d{4}", server.call("stats"))


@pytest.mark.parametrize("off", [{"backup_hours": 0}, {"upkeep": False}], ids=str)
def test_backups_can_be_turned_off(db, off):
    visit(db, "k", **off)
    assert backups(db) == []


def test_servers_that_stop_together_make_one_backup(start_stdio, memory, db):
    servers = [start_stdio() for _ in range(4)]
    memory.remember("text")
    for server in servers:
        server.process.stdin.close()
    assert [server.close() for server in servers] == [0] * 4
    assert len(list((db.parent / "backups").iterdir())) == 1


def test_a_backup_from_a_wrong_clock_does_not_stop_the_schedule(db, monkeypatch):
    with monkeypatch.context() as future:
        skip_ahead(future, days=3_000)
        visit(db, "a")
    visit(db, "b")
    assert keys_in(backups(db)[0]) == ["a", "b"]


@pytest.mark.parametrize(("settings", "kept"), [({}, 7), ({"backup_keep": 1}, 1)])
def test_rotation_keeps_the_newest(db, monkeypatch, settings, kept):
    for day in range(9):
        skip_ahead(monkeypatch, hours=25)
        visit(db, f"day-{day}", **settings)
    assert [len(keys_in(backup)) for backup in backups(db)] == list(range(10 - kept, 10))


def test_rotation_touches_only_its_own_scheduled_backups(db, tmp_path, monkeypatch):
    folder = db.parent / "backups"
    visit(tmp_path / "memory.db", "namesake", backup_dir=folder)
    visit(db.with_name("memory-work.db"), "neighbour")
    with Memory(db, upkeep=False) as memory:
        memory.remember("text")
        memory.backup()
        memory.backup(folder / "memory-before-the-move.db")
    (folder / "memory-20200101T000000000Z.db").write_text("someone else's")
    foreign = set(backups(db))
    for _ in range(3):
        skip_ahead(monkeypatch, hours=25)
        visit(db, "k", backup_keep=1)
    assert len(foreign) == 5
    assert foreign < set(backups(db))
    assert len(backups(db)) == 6


def test_a_damaged_store_never_rotates_out_a_good_backup(db, monkeypatch):
    with Memory(db, backup_keep=1) as memory:
        memory.remember("x " * 50_000, "k")
    good, data = backups(db), db.read_bytes()
    middle = data.index(b"x x x ", len(data) // 2) // 4096 * 4096
    db.write_bytes(data[:middle] + b"\xa5" * 8192 + data[middle + 8192 :])
    skip_ahead(monkeypatch, hours=25)
    visit(db, backup_keep=1)
    assert list((db.parent / "backups").iterdir()) == good


def test_a_backup_that_fails_is_reported_and_saving_goes_on(start_stdio, tmp_path):
    (tmp_path / "file").write_text("not a folder")
    server = start_stdio("--backup-dir", tmp_path / "file", "--backup-hours", "0.0001")
    server.call("remember", content="text")
    wait_for(lambda: "Problem with backup" in server.call("stats"))
    assert server.call("remember", content="more").startswith("Saved")


def test_backup_includes_what_a_running_server_has_saved_and_overwrites_nothing(stdio, cli, tmp_path):
    stdio.call("remember", key="k", content="text")
    target = tmp_path / "我的 100%#.db"
    assert cli("backup", target, "--json").json() == {"path": str(target)}
    assert list(tmp_path.iterdir()) == [target]
    stdio.call("remember", key="later", content="text")
    assert cli("backup", target).returncode == 2
    assert keys_in(target) == ["k"]
    cli("restore", target).ok()
    assert addresses(stdio.call("list")) == ["[default:k]"]


def test_a_backup_can_simply_be_copied_into_place(db):
    visit(db, "early")
    visit(db, "late")
    assert not Path(f"{db}-wal").exists()
    shutil.copy(backups(db)[0], db)
    with Memory(db) as memory:
        memory.remember("more text", "more")
        assert sorted(keys(memory.search("text"))) == ["early", "more"]


def test_restore_is_safe_while_servers_run_and_can_be_undone(memory, start_stdio, cli):
    memory.remember("the walrus was here first", "early")
    backup = memory.backup()
    servers = [start_stdio(), start_stdio()]
    servers[0].call("remember", key="late", content="a walrus came later")
    last_id = memory.recall("late").id

    kept = cli("restore", backup, "--json").json()["kept"]
    for server in servers:
        assert addresses(server.call("search", query="walrus")) == ["[default:early]"]
    servers[1].call("remember", key="after", content="saved after the restore")
    assert memory.recall("after").id > last_id

    last_id = memory.recall("after").id
    cli("restore", kept).ok()
    assert sorted(keys(memory.list())) == ["early", "late"]
    assert memory.remember("one more").entry.id > last_id
    cli("doctor").ok()


def test_restoring_a_backup_of_an_empty_store_reuses_no_id(memory, cli):
    backup = memory.backup()
    last_id = memory.remember("text").entry.id
    cli("restore", backup).ok()
    assert memory.remember("text").entry.id > last_id


def test_restore_onto_a_new_machine(memory, cli, tmp_path):
    memory.remember("text", "k")
    new = tmp_path / "new" / "memory.db"
    cli("restore", memory.backup(), "--db", new).ok()
    cli("recall", "k", "--db", new).ok()


def make_foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE recipes (name)")


def make_newer(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version=99")


BAD_BACKUPS = {
    "missing": Path.unlink,
    "empty": lambda path: path.write_bytes(b""),
    "text": lambda path: path.write_text("not a database " * 100),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:20_000]),
    "damaged": spoil_later_pages,
    "foreign": make_foreign,
    "newer": make_newer,
}


@pytest.mark.parametrize("fault", BAD_BACKUPS)
def test_restore_checks_the_file_first(memory, cli, tmp_path, db, fault):
    file = Path(memory.backup(tmp_path / "bad.db"))
    memory.remember("text", "k")
    BAD_BACKUPS[fault](file)
    done = cli("restore", file)
    assert done.returncode in (1, 2)
    assert "bad.db" in done.stderr
    assert "Traceback" not in done.stderr
    assert keys(memory.list()) == ["k"]
    assert list(db.parent.rglob(".partial*")) == []


@pytest.mark.parametrize("fault", ["text", "cut short", "damaged", "empty"])
def test_restore_replaces_an_unreadable_store_and_keeps_it_aside(db, cli, fault):
    visit(db, "early")
    with Memory(db, upkeep=False) as memory:
        last_id = memory.remember("lost", "late").entry.id
    BAD_BACKUPS[fault](db)
    wreck = db.read_bytes()
    kept = cli("restore", backups(db)[0], "--json").json()["kept"]
    assert Path(kept).read_bytes() == wreck
    with Memory(db, upkeep=False) as memory:
        assert keys(memory.search("text")) == ["early"]
        assert memory.remember("new").entry.id > last_id


def test_restore_after_the_store_was_deleted_reuses_no_id(db, cli):
    visit(db, "early")
    with Memory(db, upkeep=False) as memory:
        last_id = memory.remember("lost").entry.id
    db.unlink()
    cli("restore", backups(db)[0]).ok()
    assert cli("remember", "new", "--json").json()["entry"]["id"] > last_id


def test_a_server_on_a_damaged_store_recovers_after_a_restore(db, start_stdio, cli):
    visit(db, "early")
    BAD_BACKUPS["text"](db)
    server = start_stdio()
    assert "restore" in server.call_error("list")
    cli("restore", backups(db)[0]).ok()
    assert addresses(server.call("list")) == ["[default:early]"]


@pytest.mark.parametrize("fault", ["foreign", "newer"])
def test_restore_does_not_overwrite_a_database_that_is_not_its_own(db, cli, fault):
    visit(db, "k")
    BAD_BACKUPS[fault](db)
    before = db.read_bytes()
    assert cli("restore", backups(db)[0]).returncode == 1
    assert db.read_bytes() == before


def test_a_store_in_memory_is_backed_up_only_to_a_named_file(tmp_path):
    with Memory(":memory:") as memory:
        memory.remember("text", "k")
        with pytest.raises(InputError):
            memory.backup()
        assert keys_in(memory.backup(tmp_path / "copy.db")) == ["k"]
