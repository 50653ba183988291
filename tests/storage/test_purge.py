"""`forget --purge` leaves no trace in the store, and names every copy that it knows to hold the entry."""

import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from memory_mcp import Memory
from support.backups import backups, visit
from support.child import Child
from support.gate import COPYING, VERIFYING, Gate
from support.product import CACHED, PATIENCE, here
from support.reading import addresses, skip_ahead

SECRET = "zqxjvkwpfh"  # no other text in a store has three of these letters in a row


def traces(db):
    """The files of the store that hold a piece of the secret. This process must not have them open."""
    pieces = [text.encode() for text in (SECRET[:4], SECRET[3:7], SECRET[-4:], "鼹")]
    files = [path for path in (*db.parent.glob("memory.db*"), *db.parent.glob("memory.db*/*")) if path.is_file()]
    return [file.name for file in files if any(piece in file.read_bytes() for piece in pieces)]


@pytest.mark.parametrize("state", ["current", "rewritten", "forgotten"])
def test_purge_leaves_no_trace_while_a_server_runs(start_stdio, cli, db, state):
    server = start_stdio("--backup-hours", "0")
    server.call("import", json=[{"key": f"k{number}", "content": f"note {number}"} for number in range(200)])
    server.call("remember", key="oops", content=f"鼹鼠 {SECRET}", details=f"{SECRET} " * 2_000, tags=[SECRET])
    if state == "rewritten":
        server.call("remember", key="oops", content="harmless", details="harmless", tags=["harmless"])
    if state == "forgotten":
        server.call("forget", key="oops")
    for number in range(20):
        server.call("remember", content=f"later note {number}")
    assert traces(db)

    cli("forget", "oops", "--purge").ok()
    assert traces(db) == []
    server.call_error("history", key="oops")
    assert addresses(server.call("search", query="note 199"))[0] == "[default:k199]"


def test_a_secret_that_has_expired_can_still_be_purged(db, cli, monkeypatch):
    with Memory(db, upkeep=False) as memory:
        memory.remember(SECRET, "oops", ttl=1)
    skip_ahead(monkeypatch, days=2)
    visit(db, backup_hours=0)
    cli("forget", "oops", "--purge")  # cleanup has left no entry to name, so only the bytes matter
    assert traces(db) == []


def test_purge_names_the_backups_and_entries_that_still_hold_the_text(memory, cli):
    memory.remember("text")
    clean = memory.backup()
    memory.remember(f"the code is {SECRET}", "oops")
    memory.remember(f"I said the code is {SECRET}!", "said")
    holding = memory.backup()
    output = cli("forget", "oops", "--purge").ok().stdout
    assert holding in output
    assert clean not in output
    assert "[default:said]" in output


@pytest.mark.slow
def test_purge_does_not_claim_success_while_a_reader_pins_the_old_pages(memory, db):
    memory.remember(SECRET, "oops")
    with closing(sqlite3.connect(db, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM sqlite_master").fetchall()
        assert memory.purge("oops")["complete"] is False


def test_a_repeated_purge_cannot_erase_a_namesake(memory, cli):
    for namespace in ("default", "shop"):
        memory.remember(f"token of {namespace}", "token", namespace=namespace)
    codes = [cli("forget", "token", "--purge", "--project", "shop").returncode for _ in range(2)]
    assert [entry.address for entry in memory.list()] == ["[default:token]"]
    assert codes[0] == 0 != codes[1]


# ---- Copies outside the database


@pytest.fixture
def secret(db, home, monkeypatch):
    """A closed store that holds the secret, and makes no backup unasked."""
    monkeypatch.setenv("MEMORY_MCP_BACKUP_HOURS", "0")
    here("remember", f"the code is {SECRET}", "--key", "oops").ok()


def purge():
    return here("forget", "oops", "--purge").ok().stdout


def unnamed(output, *folders):
    """The files that hold the secret, and that the purge did not name."""
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return [path for path in files if SECRET.encode() in path.read_bytes() and str(path) not in output]


def test_purge_does_not_vouch_for_copies_that_it_cannot_know(secret):
    output = purge()
    assert "No backup holds it." not in output
    assert "cop" in output.lower()


@pytest.mark.parametrize("maker", ["command", "library"])
def test_purge_names_copies_made_under_a_name_of_the_users_choice(db, tmp_path, maker):
    def back_up(path):
        if maker == "command":
            return here("backup", os.path.relpath(path)).ok()
        with Memory(db, upkeep=False) as memory:
            return memory.backup(path)

    visit(db, "k")
    back_up(tmp_path / "earlier.db")
    here("remember", SECRET, "--key", "oops").ok()
    for path in (tmp_path / "我的 copy", tmp_path / "deleted.db", db.parent / "backups" / "before-the-move.db"):
        back_up(path)
    (tmp_path / "deleted.db").unlink()
    output = purge()
    assert unnamed(output, tmp_path, db.parent) == []
    assert "earlier.db" not in output
    assert not (tmp_path / "deleted.db").exists()


def test_a_named_copy_is_remembered_across_a_restore(db, secret, tmp_path):
    for name in ("first.db", "second.db"):
        here("backup", tmp_path / name).ok()
    here("restore", tmp_path / "first.db").ok()
    assert unnamed(purge(), tmp_path, db.parent) == []


def test_purge_names_a_backup_in_a_folder_that_was_used_earlier(db, secret, tmp_path):
    here("backup", "--backup-dir", tmp_path).ok()
    assert unnamed(purge(), tmp_path, db.parent) == []


def test_purge_names_a_backup_of_the_entry_under_its_former_address(db, secret):
    here("backup").ok()
    here("rename", "default", "moved").ok()
    assert unnamed(here("forget", "[moved:oops]", "--purge").ok().stdout, db.parent) == []


@pytest.mark.parametrize("step", [COPYING, VERIFYING], ids=["copying", "verifying"])
@pytest.mark.parametrize("kind", ["scheduled", "manual", "named", "restore"])
def test_what_a_killed_backup_left_is_removed_or_named(db, secret, tmp_path, kind, step):
    if kind == "restore":
        here("backup", tmp_path / "source.db").ok()
    arguments = {
        "scheduled": ["remember", "text", "--backup-hours", "24"],
        "manual": ["backup"],
        "named": ["backup", tmp_path / "copy.db"],
        "restore": ["restore", tmp_path / "source.db"],
    }
    gate = Gate(tmp_path, step)
    with Child([*gate.command, *arguments[kind]]) as victim:
        gate.wait_until_reached()
        victim.process.kill()
        victim.process.stdout.close()
    assert unnamed(purge(), tmp_path, db.parent) == []


@pytest.mark.parametrize("step", [COPYING, VERIFYING], ids=["copying", "verifying"])
def test_purge_waits_for_a_backup_in_progress_and_names_it(db, secret, start_stdio, tmp_path, step):
    gate, lines = Gate(tmp_path, step), []
    server = start_stdio("--backup-hours", "24", command=gate.command)
    gate.wait_until_reached()
    with Child([*CACHED, "forget", "oops", "--purge"]) as purging:
        purging.read_lines(purging.process.stdout, lines.append)
        with pytest.raises(subprocess.TimeoutExpired):
            purging.process.wait(1)
        gate.open()
        assert purging.process.wait(PATIENCE) == 0, purging.stderr
    server.close()
    (backup,) = backups(db)
    assert str(backup) in b"".join(lines).decode()


@pytest.mark.skipif(os.name != "posix", reason="replaces a file that a server has open")
def test_purge_names_a_log_that_was_set_aside(db, secret, start_stdio, tmp_path):
    here("backup", tmp_path / "backup.db").ok()
    server = start_stdio()
    server.call("remember", key="oops", content=f"the code is still {SECRET}")
    (tmp_path / "backup.db").replace(db)
    server.call("list")
    output = purge()
    assert "orphaned" in output
    assert unnamed(output, db.parent) == []


def test_purge_names_the_log_that_a_restore_kept_with_a_damaged_store(db, secret, start_stdio):
    backup = here("backup", "--json").json()["path"]
    server = start_stdio()
    server.call("remember", key="oops", content=f"the code is still {SECRET}")
    server.process.kill()
    server.close()
    db.write_bytes(b"\xa5" * db.stat().st_size)
    here("restore", backup).ok()
    assert unnamed(purge(), db.parent) == []
