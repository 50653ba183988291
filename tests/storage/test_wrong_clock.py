"""A clock that jumps forward costs no entry that a backup does not hold, and its backups disturb no others."""

import json
from datetime import date

import pytest

from memory_mcp import Memory
from support.backups import backups, keys_in, visit
from support.chat import DAY, Chat, command_at
from support.gate import COPYING, Gate
from support.product import here, run, wait_for
from support.reading import keys, skip_ahead

JUMP = 400 * DAY


@pytest.fixture
def perishable(db):
    """A store with one backup, and an entry saved since then that cleanup saw as expired a week before the jump."""
    visit(db, "lasting")
    with Memory(db, upkeep=False) as memory:
        memory.remember("the door code of this month", "perishable", ttl=30)
    run(command_at(JUMP - 8 * DAY, "remember", "earlier", "--backup-hours", "0")).ok()
    assert in_store(db) and not in_a_backup(db)


def in_store(db):
    with Memory(db, upkeep=False) as memory:
        return "perishable" in keys(memory.list())


def in_a_backup(db):
    return any("perishable" in keys_in(path) for path in backups(db))


@pytest.mark.parametrize("command", [["remember", "text"], ["forget", "lasting"], []], ids=["save", "forget", "server"])
def test_the_backup_comes_before_the_cleanup(db, perishable, command):
    run(command_at(JUMP, *command)).ok()
    assert in_a_backup(db)
    assert not in_store(db), "cleanup still has to happen"


def test_a_running_server_backs_up_first(db, perishable, start_stdio):
    start_stdio(command=command_at(JUMP))
    wait_for(lambda: not in_store(db))
    assert in_a_backup(db)


def test_the_library_backs_up_first(db, perishable, monkeypatch):
    with monkeypatch.context() as future:
        skip_ahead(future, seconds=JUMP)
        visit(db)
    assert in_a_backup(db)


@pytest.mark.parametrize(
    "command",
    [
        ["export"],
        ["export", "--format", "markdown"],
        ["backup"],
        ["doctor"],
        ["stats"],
        ["list"],
        ["recall", "perishable"],
        ["history", "perishable"],
        ["search", "door code"],
    ],
    ids=" ".join,
)
def test_reading_cleans_up_nothing(db, perishable, monkeypatch, command):
    with monkeypatch.context() as future:
        skip_ahead(future, seconds=JUMP)
        here(*command)
    assert in_store(db)


def test_hooks_clean_up_nothing_that_has_no_backup(db, perishable, tmp_path):
    chat = Chat(tmp_path / "shop", later=JUMP)
    chat.start(), chat.say("What is the door code of this month?"), chat.end()
    assert in_store(db) or in_a_backup(db)


def test_an_export_shows_the_lasting_version_under_an_expired_one(db, monkeypatch):
    with Memory(db, upkeep=False) as memory:
        memory.remember("the usual office", "office")
        memory.remember("the office for this week", "office", ttl=7)
    skip_ahead(monkeypatch, days=8)
    assert "the usual office" in json.dumps(json.loads(here("export").ok().stdout))


def test_nothing_is_cleaned_up_while_the_due_backup_fails(db, perishable, tmp_path):
    (tmp_path / "file").write_text("not a folder")
    run(command_at(JUMP, "remember", "text", "--backup-dir", tmp_path / "file")).ok()
    assert in_store(db)


@pytest.mark.slow
def test_nothing_is_cleaned_up_while_another_process_is_at_the_backup(db, perishable, start_stdio, tmp_path):
    gate = Gate(tmp_path, COPYING)
    slow = start_stdio("--backup-hours", "1e-9", command=gate.command)
    gate.wait_until_reached()
    run(command_at(JUMP, "remember", "text")).ok()
    slow.process.kill()
    assert in_store(db) or in_a_backup(db)


def test_with_backups_off_cleanup_does_not_wait(db, perishable):
    run(command_at(JUMP, "remember", "text", "--backup-hours", "0")).ok()
    assert not in_store(db)


@pytest.fixture
def from_the_future(db, monkeypatch):
    """Three scheduled backups, made while the clock was years ahead."""
    with monkeypatch.context() as future:
        skip_ahead(future, days=3_000)
        for day in range(3):
            skip_ahead(future, hours=25)
            visit(db, f"future{day}")
    return backups(db)


def test_backups_from_the_future_take_no_place_in_the_rotation_and_are_kept(db, from_the_future, monkeypatch):
    for day in range(5):
        skip_ahead(monkeypatch, hours=25)
        visit(db, f"day{day}", backup_keep=3)
    assert backups(db)[3:] == from_the_future
    assert [len(keys_in(path)) for path in backups(db)[:3]] == [6, 7, 8]


def test_a_backup_from_the_future_is_not_the_newest(db, from_the_future):
    assert here("stats", "--json").json()["lastBackup"] is None
    visit(db)
    assert int(here("stats", "--json").json()["lastBackup"][:4]) <= date.today().year + 1
    assert backups(db)[0].name in here("doctor").stdout
