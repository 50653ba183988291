"""People move, copy and replace the database. No log meets a file that is not its own, and no save is lost unsaid."""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest

from memory_mcp import Memory, StoreError
from support.backups import keys_in, visit
from support.chat import ChatHere, messages
from support.gate import COMMITTING, Gate
from support.product import here
from support.reading import addresses, keys
from support.soundness import assert_sound

pytestmark = pytest.mark.skipif(os.name != "posix", reason="moves a file that a server has open")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only there can a server tell deleted from moved")

OLD = {f"old{number}" for number in range(60)}
LOGGED = {f"logged{number}" for number in range(4)}


@pytest.fixture(autouse=True)
def _store(db, home, monkeypatch):
    """A closed store with the OLD entries."""
    monkeypatch.setenv("MEMORY_MCP_BACKUP_HOURS", "0")
    fill(db, OLD)


@pytest.fixture
def away(tmp_path):
    return tmp_path / "away.db"


@pytest.fixture
def busy(start_stdio):
    """A running server, whose LOGGED saves are still only in the log."""
    return save(start_stdio(), *LOGGED)


def fill(path, names):
    with Memory(path, upkeep=False) as memory:
        memory.import_entries({"key": key, "content": f"text of {key} " * 40} for key in sorted(names))


def save(server, *names):
    for key in sorted(names):
        server.call("remember", key=key, content=f"text of {key}")
    return server


def kill(*servers):
    for server in servers:
        server.process.kill()
        server.close()


def stop(*servers):
    for server in servers:
        server.close()
        assert "Traceback" not in server.stderr


def stored(path):
    with Memory(path, upkeep=False) as memory:
        found = set(keys(memory.list(namespace="default")))
    assert_sound(path)
    return found


def log_of(db):
    return Path(f"{db}-wal")


def set_aside(db):
    return sorted(db.parent.glob(f"{db.name}-wal.orphaned*"))


def move(source, target, suffixes=("",), how=os.rename):
    for suffix in suffixes:
        how(f"{source}{suffix}", f"{target}{suffix}")


def suffixes_of(db):
    return [path.name.removeprefix(db.name) for path in db.parent.glob(f"{db.name}*") if path.is_file()]


def explains_the_move(text, db):
    return db.name in text and "back" in text and "-wal" in text


# ---- Moved away, and back


@pytest.mark.parametrize("end", [stop, kill])
@pytest.mark.parametrize("count", [1, 2])
def test_calls_are_refused_while_the_file_is_away_and_nothing_is_lost(db, away, busy, start_stdio, count, end):
    servers = [busy, *(start_stdio() for _ in range(count - 1))]
    db.rename(away)
    assert explains_the_move(busy.call_error("remember", key="refused", content="text"), db)
    assert explains_the_move(busy.call_error("search", query="text"), db)
    assert not db.exists()

    away.rename(db)
    later = {f"later{number}": server for number, server in enumerate(servers * 2)}
    for key, server in later.items():
        save(server, key)
    for server in servers:
        assert len(addresses(server.call("search", query="later0 later1"))) >= 2
    end(*servers)
    assert stored(db) == OLD | LOGGED | set(later)
    assert set_aside(db) == []


def test_every_entrance_refuses_and_recovers(db, away, busy, start_stdio, start_server, tmp_path):
    web, chat = start_server(), ChatHere(tmp_path / "shop")
    db.rename(away)
    newcomer = start_stdio()
    assert explains_the_move(newcomer.call_error("list"), db)
    refused = web.post("/api/remember", {"content": "text"})
    assert refused.status == 503 and explains_the_move(refused.json()["error"], db)
    assert web.get("/health").status == 503
    for command in (["remember", "text"], ["stats"], ["backup"], ["export"], ["doctor"], ["forget", "old1", "--purge"]):
        done = here(*command)
        assert done.returncode == 1 and explains_the_move(done.stdout + done.stderr, db), done
    with pytest.raises(StoreError, match="back"):
        Memory(db)
    chat.say("Said while the file was away.")
    assert not db.exists()

    away.rename(db)
    save(newcomer, "stdio"), save(web, "http"), save(busy, "busy")
    chat.say("Said afterwards.")
    assert stored(db) == OLD | LOGGED | {"stdio", "http", "busy"}
    with Memory(db, upkeep=False) as memory:
        assert messages(memory) == ["Said while the file was away.", "Said afterwards."]


@pytest.mark.parametrize("end", [stop, kill])
@pytest.mark.parametrize("asked", [True, False], ids=["after a call", "unaware"])
def test_a_server_may_end_while_the_file_is_away(db, away, busy, end, asked):
    db.rename(away)
    if asked:
        busy.call_error("list")
    end(busy)
    away.rename(db)
    assert stored(db) == OLD | LOGGED


def test_no_second_store_is_started_beside_a_server_that_has_only_read(db, away, stdio):
    stdio.call("list")
    db.rename(away)
    for _ in range(2):
        assert "back" in stdio.call_error("remember", content="text")
    assert "back" in here("remember", "text").stderr
    away.rename(db)
    save(stdio, "later")
    assert stored(db) == OLD | {"later"}


def test_a_killed_servers_log_waits_for_its_file(db, away, busy):
    kill(busy)
    db.rename(away)
    assert explains_the_move(here("remember", "text").stderr, db)
    away.rename(db)
    assert stored(db) == OLD | LOGGED


def test_the_file_may_come_back_as_a_copy(db, away, busy):
    """As after a move to another disk and back, which gives it a new inode."""
    kill(busy)
    shutil.copy(db, away)
    db.rename(away.with_name("holds the inode"))
    shutil.copy(away, db)
    assert stored(db) == OLD | LOGGED


def test_deleting_the_log_as_advised_starts_afresh(db, away, busy):
    kill(busy)
    db.rename(away)
    log_of(db).unlink()
    here("remember", "text", "--key", "fresh").ok()
    assert stored(db) == {"fresh"}
    assert stored(away) == OLD


def test_the_advice_can_be_followed_while_the_server_runs(db, away, busy):
    db.rename(away)
    assert explains_the_move(busy.call_error("list"), db)
    log_of(db).unlink()
    here("remember", "text", "--key", "fresh").ok()
    kill(save(busy, "later"))
    assert stored(db) == {"fresh", "later"}
    assert stored(away) >= OLD


@pytest.mark.parametrize("what", ["the folder", "the file with its side files"])
def test_everything_may_be_moved_away_and_back_under_servers(db, busy, start_stdio, tmp_path, what):
    idle, suffixes = start_stdio(), suffixes_of(db)
    there, back = (db.parent, tmp_path / "moved"), (tmp_path / "moved", db.parent)
    shift = move if what == "the folder" else partial(move, suffixes=suffixes)
    if what != "the folder":
        there, back = (db, tmp_path / "moved.db"), (tmp_path / "moved.db", db)
    shift(*there)
    for server in (busy, idle, busy):
        assert "back" in server.call_error("remember", key="refused", content="text")
    assert not there[0].exists(), "`mv` would now put the folder inside a new one of that name"

    shift(*back)
    kill(save(idle, "later0"), save(busy, "later1"))
    assert stored(db) == OLD | LOGGED | {"later0", "later1"}


def test_a_folder_that_was_moved_for_good_holds_every_save(db, busy, tmp_path):
    db.parent.rename(moved := tmp_path / "moved")
    busy.call_error("remember", key="refused", content="text")
    here("remember", "text", "--key", "there", "--db", moved / db.name).ok()
    stop(busy)
    assert stored(moved / db.name) == OLD | LOGGED | {"there"}


@pytest.mark.parametrize("end", [None, stop, kill], ids=["running", "stopped", "killed"])
def test_a_file_that_was_used_elsewhere_does_not_get_its_old_log(db, away, busy, end):
    elsewhere = {f"elsewhere{number}" for number in range(60)}
    db.rename(away)
    if end:
        end(busy)
    fill(away, elsewhere)
    expected = set(keys_in(away))  # while the server has it open, the latest saves stay in the log beside it
    away.rename(db)
    if not end:
        kill(save(busy, "later"))
        expected.add("later")
    assert stored(db) == expected >= OLD | (elsewhere if end else set())
    assert expected >= LOGGED or "orphaned" in here("doctor").stdout


def test_a_file_that_was_only_read_elsewhere_still_gets_its_log(db, away, busy):
    db.rename(away)
    here("list", "--db", away).ok()
    away.rename(db)
    kill(save(busy, "later"))
    assert stored(db) == OLD | LOGGED | {"later"}


@pytest.mark.parametrize("change", ["moved", "replaced"])
def test_a_save_during_which_the_file_goes_is_not_acknowledged(db, away, start_stdio, tmp_path, change):
    fill(other := tmp_path / "other.db", {"other"})
    gate = Gate(tmp_path, COMMITTING, shut=False)
    server = save(start_stdio(command=gate.command), *LOGGED)
    gate.shut()
    server.send(server.message("tools/call", {"name": "remember", "arguments": {"key": "late", "content": "text"}}))
    gate.wait_until_reached()
    db.rename(away)
    if change == "replaced":
        other.rename(db)
    gate.open()
    assert server.receive()["result"]["isError"]
    if change == "moved":
        away.rename(db)
    kill(save(server, "later"))
    assert stored(db) - {"late"} == {"later"} | (OLD | LOGGED if change == "moved" else {"other"})


# ---- Another file in its place


def a_backup(db, path):
    here("backup", path).ok()
    fill(db, {f"since{number}" for number in range(60)})
    return OLD


def a_plain_copy(db, path):
    shutil.copy(db, path)
    fill(db, {f"since{number}" for number in range(60)})
    return OLD


def a_copy_that_went_its_own_way(db, path):
    shutil.copy(db, path)
    visit(path, "theirs")
    visit(db, "ours")
    return OLD | {"theirs"}


def a_copy_from_before_a_clear_out(db, path):
    """The store has gained no entry and no text since."""
    shutil.copy(db, path)
    with Memory(db, upkeep=False) as memory:
        for key in sorted(OLD):
            memory.forget(key)
    return OLD


def the_file_of_a_copied_folder(db, path):
    """As when the folder goes to a laptop, is used there, and only the database is brought back."""
    laptop = shutil.copytree(db.parent, path.parent / "laptop") / db.name
    fill(laptop, names := {f"laptop{number}" for number in range(60)})
    laptop.rename(path)
    return OLD | names


def another_store(_db, path):
    fill(path, names := {f"other{number}" for number in range(90)})
    return names


def remove_and_copy(source, target):
    os.remove(target)
    shutil.copy(source, target)


REPLACEMENTS = [
    a_backup,
    a_plain_copy,
    a_copy_that_went_its_own_way,
    a_copy_from_before_a_clear_out,
    the_file_of_a_copied_folder,
    another_store,
]
WAYS = {"mv": os.replace, "cp": shutil.copyfile, "rm and cp": remove_and_copy}
swaps = pytest.mark.parametrize(
    ("make", "way"), [*((make, way) for make in REPLACEMENTS for way in ("mv", "cp")), (a_backup, "rm and cp")]
)


@swaps
def test_a_file_put_in_place_under_servers_is_used_whole(db, away, start_stdio, make, way):
    expected = make(db, away)
    first, second, idle = save(start_stdio(), *LOGGED), start_stdio(), start_stdio()
    second.call("list")
    WAYS[way](away, db)

    assert "orphaned" in first.call("remember", key="later0", content="text")
    save(second, "later1")
    stop(idle)  # on its way out, it must neither apply its log nor remove the new one
    save(first, "later2")
    second.call_error("recall", key="logged0")
    kill(first, second)
    assert stored(db) == expected | {"later0", "later1", "later2"}
    (log,) = set_aside(db)
    assert b"text of logged3" in log.read_bytes()
    assert log.name in first.stderr


@swaps
def test_a_killed_servers_log_is_not_applied_to_another_file(db, away, start_stdio, make, way):
    expected = make(db, away)
    kill(save(start_stdio(), *LOGGED))
    WAYS[way](away, db)
    said = here("list").ok().stderr
    assert stored(db) == expected
    (log,) = set_aside(db)
    assert log.name in said
    assert log.name in here("doctor").stdout


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("make", [a_backup, another_store])
def test_a_server_that_only_exits_after_the_swap_harms_nothing(db, away, start_stdio, make, way):
    expected = make(db, away)
    server = save(start_stdio(), *LOGGED)
    WAYS[way](away, db)
    stop(server)
    assert stored(db) == expected
    assert "orphaned" in here("doctor").stdout


@pytest.mark.parametrize("way", WAYS)
def test_a_command_may_be_the_first_to_meet_the_new_file(db, away, start_stdio, way):
    expected = a_backup(db, away)
    server = save(start_stdio(), *LOGGED)
    WAYS[way](away, db)
    assert "orphaned" in here("remember", "text", "--key", "command").ok().stderr
    server.call("recall", key="command")
    stop(save(server, "later"))
    assert stored(db) == expected | {"command", "later"}


def test_two_stores_swapped_under_their_servers_stay_apart(db, away, busy, start_stdio, tmp_path):
    theirs = another_store(db, away)
    neighbour = save(start_stdio("--db", away), "their log")
    db.rename(tmp_path / "spare"), away.rename(db), (tmp_path / "spare").rename(away)
    kill(save(busy, "here"), save(neighbour, "there"))
    assert stored(db) - {"their log"} == theirs | {"here"}
    assert stored(away) - LOGGED == OLD | {"there"}


def test_a_log_that_is_set_aside_does_not_overwrite_an_earlier_one(db, away, stdio):
    for turn in range(3):
        fill(away, {f"store{turn}"})
        save(stdio, f"turn{turn}")
        away.replace(db)
    stdio.call("list")
    kept = b"".join(log.read_bytes() for log in set_aside(db))
    assert [turn for turn in range(3) if f"text of turn{turn}".encode() not in kept] == []


def test_the_doctor_stops_warning_once_the_log_is_deleted(db, away, busy):
    another_store(db, away)
    away.replace(db)
    assert "orphaned" in busy.call("list")
    assert "orphaned" not in busy.call("list")
    (log,) = set_aside(db)
    assert log.name in here("doctor").stdout
    log.unlink()
    assert "orphaned" not in here("doctor").ok().stdout


def test_a_file_that_is_no_store_gets_no_log_and_the_store_can_come_back(db, away, busy):
    db.rename(away)
    db.write_text(text := "a shopping list\n" * 500)
    assert db.name in busy.call_error("remember", content="text")
    assert db.read_bytes() == text.encode()
    away.replace(db)
    kill(save(busy, "later"))
    found = stored(db)
    assert found - LOGGED == OLD | {"later"}
    assert found >= LOGGED or "orphaned" in here("doctor").stdout


@pytest.mark.parametrize("end", [None, kill], ids=["running", "killed"])
def test_restore_works_while_the_file_is_missing(db, away, busy, tmp_path, end):
    here("backup", tmp_path / "backup.db").ok()
    save(busy, "since")
    if end:
        end(busy)
    db.rename(away)
    here("restore", tmp_path / "backup.db").ok()
    if not end:
        kill(save(busy, "later"))
    assert stored(db) - {"later"} == OLD | LOGGED
    kept = b"".join(path.read_bytes() for path in (away, *set_aside(db), *db.parent.glob("backups/*")))
    assert b"text of since" in kept, "the moved file's last saves were destroyed"


# ---- Deleted


@linux_only
def test_a_server_that_sees_the_deletion_starts_afresh_and_says_so(db, busy, start_stdio):
    second = start_stdio()
    db.unlink()
    assert "orphaned" in busy.call("remember", key="fresh", content="text")
    kill(save(second, "second"), busy)
    assert stored(db) == {"fresh", "second"}


def test_a_store_that_was_closed_and_deleted_starts_afresh_without_a_word(db):
    db.unlink()
    assert here("remember", "text", "--key", "fresh").ok().stderr == ""
    assert stored(db) == {"fresh"}


# ---- What must go on working while nothing runs


@pytest.mark.parametrize("how", [os.rename, shutil.copy, shutil.copy2])
@pytest.mark.parametrize("taken", ["all side files", "only the log"])
def test_a_store_may_be_taken_elsewhere_with_its_log(db, away, busy, taken, how):
    kill(busy)
    move(db, away, suffixes_of(db) if taken == "all side files" else ["", "-wal"], how)
    assert here("list", "--db", away).ok().stderr == ""
    assert stored(away) == OLD | LOGGED


@pytest.mark.parametrize("over", ["nothing", "the later files", "a later log"])
def test_a_copy_of_the_whole_folder_may_be_put_back(db, busy, start_stdio, tmp_path, over):
    kill(busy)
    shutil.copytree(db.parent, tmp_path / "copy")
    visit(db, "since")
    if over == "nothing":
        shutil.rmtree(db.parent)
    if over == "a later log":
        kill(save(start_stdio(), "since then"))
    shutil.copytree(tmp_path / "copy", db.parent, dirs_exist_ok=True)
    assert stored(db) == OLD | LOGGED


def test_a_file_and_its_log_may_be_put_back_over_a_closed_store(db, away, busy):
    kill(busy)
    move(db, away, ["", "-wal"], shutil.copy)
    visit(db, "since")
    move(away, db, ["", "-wal"], shutil.copy)
    assert stored(db) == OLD | LOGGED


def test_a_closed_store_may_be_replaced_without_a_word(db, away):
    expected = another_store(db, away)
    away.replace(db)
    assert here("list").ok().stderr == ""
    assert (stored(db), set_aside(db)) == (expected, [])


@pytest.mark.parametrize("seal", [None, b"", b"\xa5" * 300, b"[]", b'{"a":'], ids=repr)
def test_a_lost_or_spoilt_seal_costs_no_save(db, busy, seal):
    kill(busy)
    Path(f"{db}.seal").unlink()
    if seal is not None:
        Path(f"{db}.seal").write_bytes(seal)
    assert stored(db) == OLD | LOGGED


@pytest.mark.parametrize("touch", [os.utime, partial(os.chmod, mode=0o640)], ids=["touch", "chmod"])
@pytest.mark.parametrize("end", [None, kill], ids=["running", "killed"])
def test_a_change_of_the_files_attributes_is_no_swap(db, busy, touch, end):
    if end:
        end(busy)
    touch(db)
    if not end:
        kill(save(busy, "later"))
    assert stored(db) - {"later"} == OLD | LOGGED
    assert set_aside(db) == []
