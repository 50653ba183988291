"""Backups from a replica, an engine that goes back in time, and what `doctor` finds."""

import json
import re

import pytest

from memory_mcp import Memory
from support.engines import ADMIN_PASSWORD
from support.product import here
from support.reading import keys
from support.soundness import assert_sound
from support.team import on, on_one, state_of


def kept_files(machine):
    return sorted(machine.folder.glob("backups/*-before-rebuild.db"))


def test_a_backup_from_any_replica_is_an_ordinary_database_with_the_latest_writes(team, tmp_path):
    writer, other = team.open(), team.open()
    for content in ("first", "second"):
        writer.remember(content, "k")
    assert_sound(path := other.backup())
    with Memory(path, upkeep=False) as copy:
        assert state_of(copy) == state_of(writer)
        copy.remember("only in the copy", "k")
    assert writer.recall("k").content == "second"
    here("restore", path, "--db", tmp_path / "local.db").ok()


@on_one
def test_backups_are_made_on_schedule_and_offline(team):
    laptop = team.laptop()
    laptop.open().remember("kept", "k")
    laptop.open(upkeep=True, backup_hours=24).close()
    with laptop.network.refusing():
        laptop.run("backup").ok()
    backups = list(laptop.folder.glob("backups/*.db"))
    assert len(backups) == 2
    for path in backups:
        with Memory(path, upkeep=False) as copy:
            assert keys(copy.list()) == ["k"]


@on_one
def test_restore_refuses_and_names_the_way(team):
    machine = team.machine()
    memory = machine.open()
    backup = memory.backup()
    memory.remember("after the backup", "k")
    done = machine.run("restore", backup)
    assert done.returncode != 0 and "import" in done.stderr
    assert here("restore", backup, "--db", machine.replica).returncode != 0
    assert len(team.assert_agreed(memory)["entries"]) == 1


@pytest.mark.parametrize("later_writes", [0, 2, 5], ids=["behind", "level", "ahead"])
def test_an_engine_that_went_back_is_noticed_and_what_it_lost_can_be_imported(team, later_writes):
    """Other machines may already have written the engine up to the replica's position, or past it."""
    machine = team.machine()
    memory = machine.open()
    memory.remember("before the backup", "old")
    with team.engine.undone(team.prefix):
        memory.remember("lost by the engine", "lost")
        memory.remember("changed after the backup", "old")
    other = team.open()
    for number in range(later_writes):
        other.remember(f"later {number}", f"later{number}")

    notice = memory.search("engine").notice
    (kept,) = kept_files(machine)
    assert f"{kept}" in notice and "import" in notice and "--only '*' --messages" in notice
    assert "lost" not in keys(memory.list())
    team.assert_agreed(memory, other)
    assert str(kept) in machine.run("list").ok().stdout
    assert str(kept) in machine.run("doctor").stdout

    machine.run("import", kept, "--only", "*", "--messages").ok()
    assert other.recall("lost").content == "lost by the engine"
    assert other.recall("old").content == "changed after the backup"
    assert len(other.list()) == 2 + later_writes
    kept.unlink()
    assert not memory.search("engine").notice


def test_a_write_is_the_first_to_meet_an_engine_that_went_back(team):
    machine = team.machine()
    neighbour, server = machine.open(), machine.stdio()
    server.call("remember", content="before the backup", key="old")
    with team.engine.undone(team.prefix):
        server.call("remember", content="lost by the engine", key="lost")
    reply = server.call("remember", content="after the restore", key="new")
    (kept,) = kept_files(machine)
    assert str(kept) in reply
    assert sorted(keys(neighbour.list())) == ["new", "old"]
    team.assert_agreed(neighbour)
    chat = machine.chat()
    assert str(kept) in chat.start() + chat.output.get("systemMessage", "")


def test_a_replica_that_saw_nothing_of_what_was_lost_just_goes_on(team):
    writer, machine = team.open(), team.machine()
    writer.remember("before the backup", "old")
    reader = machine.open()
    with team.engine.undone(team.prefix):
        writer.remember("lost by the engine", "lost")
    assert not reader.search("backup").notice
    assert kept_files(machine) == []


def test_an_engine_that_was_emptied_costs_no_memory_and_no_queued_save(team):
    laptop = team.laptop()
    memory = laptop.open()
    memory.remember("from before", "old")
    with laptop.network.refusing():
        memory.remember("queued meanwhile", "queued")
        team.engine.erase(team.prefix)
    assert "import" in memory.search("before").notice
    assert keys(team.open().list()) == ["queued"]
    for _ in range(2):  # rotation passes it by
        laptop.open(upkeep=True, backup_hours=1e-9, backup_keep=1).close()
    (kept,) = kept_files(laptop)
    laptop.run("import", kept, "--only", "*", "--messages").ok()
    assert sorted(keys(team.open().list())) == ["old", "queued"]


@on("postgresql")
def test_a_machine_that_reads_in_the_middle_of_a_restore_ends_up_with_everything(team):
    """pg_dump's script fills the tables one by one, in no transaction."""
    memory = team.open()
    for key in "ab":
        memory.remember(f"note {key}", key)
    memory.link("a", "b")
    dump, before = team.engine.dump(team.prefix), state_of(memory)
    memory.remember("lost by the engine", "lost")
    first, *steps = re.split(r"(?m)^(?=COPY )", re.sub(r"(?m)^\\(un)?restrict .*", "", dump))
    team.engine.sql(first)
    for step in steps:
        memory.list()
        team.engine.sql(step)
    assert team.assert_agreed(memory) == before


@on("postgresql")
def test_a_restore_over_tables_that_a_machine_has_just_made_anew_is_used_or_explained(team):
    """After a disaster the machines find the new, empty server before its backup is loaded."""
    machine = team.machine()
    machine.run("remember", "from before", "--key", "old").ok()
    rows = team.records()
    team.engine.erase(team.prefix)
    machine.run("stats").ok()
    team.engine.client("psql", "-Xq", stdin=rows)
    for arguments in (["recall", "old"], ["remember", "afterwards"]):
        done = machine.run(*arguments)
        assert done.returncode == 0 or "restore" in done.stderr, done.stderr


@on("valkey")
def test_no_key_can_be_evicted_unnoticed(team):
    """Whichever key goes, a new machine gets everything, or is told that something is wrong."""
    memory = team.open()
    for key in "ab":
        memory.remember(f"note {key}", key)
    memory.link("a", "b")
    for name in sorted(name for name in team.engine.names() if team.prefix in name):
        team.engine.call("RENAME", name, "aside")
        done = team.machine().run("export")
        assert done.returncode or len(done.json()["entries"]) == 2, name
        team.engine.call("RENAME", "aside", name)


@on_one
def test_a_damaged_replica_is_rebuilt_or_the_way_is_named(team):
    machine = team.machine()
    machine.run("remember", "published", "--key", "k").ok()
    machine.replica.write_bytes(b"not a database" * 500)
    done = machine.run("recall", "k")
    assert "published" in done.stdout or re.search("(?i)delete|remove", done.stderr), done.stderr


# ---- doctor


def checks(machine, level):
    found = json.loads(machine.run("doctor", "--json").stdout)["checks"]
    return "\n".join(check["text"] for check in found if check["level"] == level)


def test_doctor_checks_the_connection_and_the_replica_and_leaves_nothing_behind(team):
    laptop, office = team.laptop(), team.open()
    office.remember("the only one", "k")
    before = state_of(office)
    laptop.run("doctor").ok()
    assert f"127.0.0.1:{laptop.network.port}" in checks(laptop, "ok")
    assert "sound" in checks(laptop, "ok")
    assert state_of(office) == before
    with laptop.network.refusing():
        done = laptop.run("doctor")
        assert done.returncode == 1 and f"127.0.0.1:{laptop.network.port}" in done.stdout
    laptop.run("stats").ok()
    assert state_of(office) == before


@on("valkey")
@pytest.mark.parametrize("login", [{}, {"user": "default", "password": ADMIN_PASSWORD}], ids=["user", "administrator"])
def test_doctor_warns_of_a_valkey_that_may_lose_keys(team, login):
    machine, configured = team.machine(team.engine.url(**login)), team.engine.configured
    assert not re.search("evict|append", checks(machine, "warn"))
    with configured("maxmemory", "1gb"), configured("maxmemory-policy", "allkeys-lru"):
        assert "evict" in checks(machine, "warn")
    with configured("appendonly", "no"):
        assert "append" in checks(machine, "warn")
