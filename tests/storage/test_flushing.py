"""What a command reports as done survives a power cut: files are flushed before they get a name, and folders after."""

import json
import os

import pytest

from support.child import Child
from support.gate import COPYING, Gate
from support.product import here, python_command, run

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows cannot flush a folder")

# Runs a command, and records each flush and each change of a name in the order in which they happen.
RECORDER = """
import json, os, memory_mcp
events, fsync = [], os.fsync

def flush(descriptor):
    fsync(descriptor)
    events.append(["flush", os.fstat(descriptor).st_ino, os.fstat(descriptor).st_size])

def watch(event, arguments):
    if event in ("os.rename", "os.remove"):
        events.append([event.removeprefix("os."), os.path.realpath(arguments[event == "os.rename"])])

os.fsync = flush
sys.addaudithook(watch)
assert memory_mcp.main(sys.argv[1:]) == 0
print(json.dumps(events))
"""


def record(*arguments, **options):
    return json.loads(run(python_command(RECORDER, *arguments), **options).ok().stdout.splitlines()[-1])


def flushes(events, path):
    """The size that `path` had each time it was flushed."""
    return [event[2] for event in events if event[:2] == ["flush", path.stat().st_ino]]


def assert_safely_named(events, path):
    named = events.index(["rename", str(path.resolve())])
    assert path.stat().st_size in flushes(events[:named], path), "the file was not on disk when it got its name"
    assert flushes(events[named:], path.resolve().parent), "the name was not flushed"


@pytest.fixture(autouse=True)
def _store(home, monkeypatch):
    monkeypatch.setenv("MEMORY_MCP_BACKUP_HOURS", "0")
    here("remember", "text", "--key", "k").ok()


@pytest.mark.parametrize("command", [["export"], ["export", "--format", "markdown"], ["backup"]], ids=" ".join)
def test_a_finished_file_has_its_name(tmp_path, command):
    assert_safely_named(record(*command, tmp_path / "file"), tmp_path / "file")


@pytest.mark.parametrize("command", ["export", "backup"])
def test_folders_made_on_the_way_have_their_names_too(tmp_path, command):
    events = record(command, path := tmp_path / "new" / "newer" / "file")
    assert_safely_named(events, path)
    assert flushes(events, tmp_path / "new") and flushes(events, tmp_path)


def test_an_export_through_a_link_flushes_the_folder_of_its_target(tmp_path, home):
    (home / "link").symlink_to(tmp_path / "file")
    assert_safely_named(record("export", home / "link"), home / "link")


def test_a_scheduled_backup_has_its_final_name(db):
    events = record("remember", "more", "--backup-hours", "24")
    (backup,) = (db.parent / "backups").iterdir()
    assert_safely_named(events, backup)


def test_the_log_that_a_purge_has_emptied_is_flushed(db, stdio):
    stdio.call("remember", key="oops", content="a secret")
    assert 0 in flushes(record("forget", "oops", "--purge"), db.with_name("memory.db-wal"))


def test_the_removal_of_a_partial_backup_by_a_purge_is_flushed(db, tmp_path):
    gate = Gate(tmp_path, COPYING)
    with Child([*gate.command, "backup"]) as victim, victim.process.stdout:
        gate.wait_until_reached()
        victim.process.kill()
    events = record("forget", "k", "--purge")
    removed = max(place for place, event in enumerate(events) if event[0] == "remove" and "partial" in event[1])
    assert flushes(events[removed:], db.parent / "backups")
