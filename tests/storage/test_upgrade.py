"""A store in an earlier format is backed up and then upgraded, by a server, a command or the library."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from memory_mcp import Memory, StoreError
from support.chat import Chat, messages
from support.old_store import PRESENT_SCHEMA, held_up, tables_of, upgrade_backups, version_of
from support.product import PATIENCE, here, python_command, run, wait_for
from support.reading import addresses, keys
from support.soundness import assert_sound

UNDER_WAY = "upgrade is under way"
PROMPT = "Why are the invoices rounded twice?"


def upgrade(db, **settings):
    Memory(db, upkeep=False, **settings).close()


@pytest.mark.parametrize("by", ["library", "command", "stdio", "server"])
def test_it_is_backed_up_and_upgraded_once(request, old, db, by):
    if by == "library":
        upgrade(db)
    elif by == "command":
        assert addresses(here("search", "订单").ok().stdout) == ["[shop:port]"]
    else:
        assert addresses(request.getfixturevalue(by).call("search", query="订单")) == ["[shop:port]"]
    old.assert_upgraded(db)
    (backup,) = upgrade_backups(db)
    old.assert_untouched(backup)


def test_an_upgraded_store_has_the_schema_of_a_new_one(old, db, tmp_path):
    def shape(path):
        upgrade(path)
        with closing(sqlite3.connect(path)) as connection:
            columns = "SELECT m.name, c.name, c.type FROM sqlite_master m LEFT JOIN pragma_table_info(m.name) c"
            return set(connection.execute(columns))

    assert shape(db) == shape(tmp_path / "new.db")
    assert upgrade_backups(tmp_path / "new.db") == []


def test_old_entries_take_keywords_and_keep_their_history(old, db):
    with Memory(db, upkeep=False) as memory:
        assert memory.remember("The port is 6000", "[shop:port]", keywords=["harbour"]).entry.version == 3
        assert keys(memory.search("harbour")) == ["port"]
        assert memory.rollback("[shop:port]", 1).content == "訂單系統監聽端口 5432"
        assert keys(memory.search("harbour")) == []
        assert not memory.remember("Note 8: 第8條記錄").created
    assert_sound(db)


# ---- The backup comes first


def test_it_is_made_in_the_chosen_folder_even_with_backups_off(old, db, tmp_path):
    upgrade(db, backup_dir=tmp_path, backup_hours=0)
    (backup,) = tmp_path.glob("memory-*-before-upgrade.db")
    old.assert_untouched(backup)


def test_without_a_backup_there_is_no_upgrade(old, db):
    (db.parent / "backups").write_text("a file in the folder's place")
    done = here("stats")
    assert done.returncode == 1
    assert "backup" in done.stderr
    old.assert_untouched(db)
    (db.parent / "backups").unlink()
    here("stats").ok()
    old.assert_upgraded(db)


def test_a_store_whose_backup_would_be_unsound_is_left_as_it_is(old, db):
    with closing(sqlite3.connect(db)) as connection:
        (size,) = connection.execute("PRAGMA page_size").fetchone()
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'links_by_target'").fetchone()
    with db.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    damaged = db.read_bytes()
    with pytest.raises(StoreError, match="restore"):
        upgrade(db)
    assert (db.read_bytes() == damaged, upgrade_backups(db)) == (True, [])
    here("restore", old.path).ok()
    old.assert_upgraded(db)


def test_rotation_spares_it(old, db):
    for _ in range(3):
        with Memory(db, backup_hours=1e-9, backup_keep=1) as memory:
            memory.remember("Something new")
    assert len(upgrade_backups(db)) == 1


def test_a_purge_says_that_it_still_holds_the_entry(old, db):
    done = here("forget", "walrus", "--purge").ok()
    assert upgrade_backups(db)[0].name in done.stdout


# ---- Old backups and exports


def test_the_backup_restores_under_a_running_server(old, db, stdio):
    stdio.call("remember", content="The otter is awake", keywords=["mustelid"])
    (backup,) = upgrade_backups(db)
    before = backup.read_bytes()
    here("restore", backup).ok()
    assert version_of(db) == PRESENT_SCHEMA
    assert addresses(stdio.call("search", query="订单", also=["mustelid"])) == ["[shop:port]"]
    old.assert_upgraded(db)
    assert backup.read_bytes() == before
    stdio.call("remember", content="The otter is back", keywords=["mustelid"])


@pytest.mark.parametrize("over", ["nothing", "an old store"])
def test_an_old_backup_restores(old_store, db, tmp_path, over):
    if over == "an old store":
        old_store.copy_to(db)
    here("restore", shutil.copy(old_store.path, tmp_path / "backup.db")).ok()
    here("doctor").ok()
    old_store.assert_upgraded(db)


def test_an_old_export_imports(old_store, db):
    here("import", old_store.export).ok()
    old_store.assert_upgraded(db)


# ---- Meanwhile


def test_processes_that_start_together_upgrade_once_and_all_succeed(old, db, cli):
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: cli("search", "订单").ok().stdout, range(6)))
    assert list(map(addresses, replies)) == [["[shop:port]"]] * 6
    old.assert_upgraded(db)
    (backup,) = upgrade_backups(db)
    old.assert_untouched(backup)


def test_threads_that_open_it_together_upgrade_once(old, db):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(upgrade, [db] * 6))
    old.assert_upgraded(db)
    assert len(upgrade_backups(db)) == 1


def test_a_hook_never_upgrades_and_its_turns_are_stored_afterwards(old, db, tmp_path, start_stdio):
    chat = Chat(tmp_path / "shop")
    chat.start()
    chat.say(PROMPT)
    chat.reply("The exporter rounds again.")
    chat.end()
    old.assert_untouched(db)
    assert upgrade_backups(db) == []
    start_stdio().call("stats")
    with Memory(db, upkeep=False) as memory:
        wait_for(lambda: messages(memory, "shop") == [PROMPT, "The exporter rounds again."])


def test_waiting_for_an_upgrade_is_not_a_hook_s_failure(old, tmp_path):
    Chat(tmp_path / "shop").say(PROMPT)
    assert "hook failed" not in here("doctor").stdout


@pytest.mark.slow
def test_a_server_greets_and_explains_before_the_upgrade_ends(old, db, start_stdio, tmp_path):
    with held_up(db):
        server = start_stdio(greet=False)
        about = {"protocolVersion": server.version, "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
        server.send(server.message("initialize", about))
        assert server.receive(PATIENCE / 4)["result"]["instructions"]
        assert server.result("tools/list")["tools"]
        Chat(tmp_path / "shop").say(PROMPT)
        assert UNDER_WAY in server.call_error("remember", content="The otter is awake")
        assert version_of(db) == old.schema
    assert addresses(server.call("search", query="订单", also=["otter"])) == ["[shop:port]"]
    with Memory(db, upkeep=False) as memory:
        wait_for(lambda: messages(memory, "shop") == [PROMPT])
    assert len(upgrade_backups(db)) == 1


def test_the_library_waits_no_longer_for_another_writer_than_it_is_told_to(old, db):
    opening = python_command("import memory_mcp; memory_mcp.Memory(sys.argv[1], timeout=0.2)", db)
    with held_up(db):
        done = run(opening, timeout=PATIENCE / 4)
    assert done.returncode == 1
    assert "upgrade" in done.stderr.splitlines()[-1]
    old.assert_untouched(db)


def test_a_server_that_is_closed_meanwhile_exits_and_harms_nothing(old, db, start_stdio):
    with held_up(db):
        assert start_stdio().close() in (0, 1)
    assert tables_of(db) == tables_of(old.path)
    upgrade(db)
    old.assert_upgraded(db)
