"""Entries with a ttl: invisible at once, restorable for a week, and never taking permanent versions along."""

import json
from datetime import timedelta

import pytest

from memory_mcp import InputError, Memory, NotFoundError
from support.product import wait_for
from support.reading import exported, keys, skip_ahead

INSTANT = 1e-8  # days: one millisecond


def clean_up(db):
    """Closing does a round of cleanup, of up to 100 entries."""
    Memory(db, backup_hours=0).close()


def clean_up_for_a_week(db, monkeypatch):
    clean_up(db)
    skip_ahead(monkeypatch, days=7, minutes=1)
    clean_up(db)


@pytest.mark.parametrize("days", [7, 0.5, 36_500])
def test_ttl_is_in_days(memory, days):
    entry = memory.remember("text", ttl=days).entry
    assert entry.expires_at - entry.created_at == timedelta(days=days)


@pytest.mark.parametrize("ttl", [-1, 36_501, float("nan"), float("inf"), "soon", True])
def test_a_bad_ttl_is_refused(memory, ttl):
    with pytest.raises(InputError, match="ttl"):
        memory.remember("text", ttl=ttl)


def test_an_entry_lasts_its_time_and_is_then_invisible_without_any_cleanup(memory, monkeypatch):
    memory.remember("临时补丁说明", "hotfix", ttl=7, tags=["pinned"])
    memory.remember("anchor", "anchor")
    memory.link("anchor", "hotfix")
    skip_ahead(monkeypatch, days=6, hours=23)
    assert keys(memory.search("补丁")) == ["hotfix"]

    skip_ahead(monkeypatch, hours=1, seconds=1)
    assert memory.search("补丁") == memory.search("hotfix") == memory.links("anchor") == []
    assert keys(memory.list()) == ["anchor"]
    assert "补丁" not in memory.summarize()
    assert (memory.stats()["entries"], memory.stats()["expired"]) == (1, 1)
    for action in (memory.recall, memory.forget):
        with pytest.raises(NotFoundError):
            action("hotfix")
    assert memory.remember("临时补丁说明二", "next").similar == []
    assert "hotfix" not in json.dumps(exported(memory))


def test_the_export_tool_leaves_out_what_has_expired(memory, stdio):
    memory.remember("brief", ttl=INSTANT)
    memory.remember("lasting", "lasting", ttl=1)
    assert [entry["key"] for entry in json.loads(stdio.call("export"))["entries"]] == ["lasting"]


def test_a_write_without_a_ttl_never_expires(memory, monkeypatch):
    memory.remember("for now", "k", ttl=1)
    memory.remember("for good", "k")
    skip_ahead(monkeypatch, days=2)
    assert memory.recall("k").expires_at is None


def test_a_new_ttl_counts_from_the_new_write(memory, monkeypatch):
    memory.remember("text", "k", ttl=2)
    skip_ahead(monkeypatch, days=1.5)
    memory.remember("text", "k", ttl=2)
    skip_ahead(monkeypatch, days=1.5)
    assert keys(memory.list()) == ["k"]


def test_it_can_be_restored_as_it_last_was_for_a_week_after_cleanup_first_sees_it(memory, db, monkeypatch):
    for key in ("wanted", "unwanted"):
        memory.remember("before the correction", key)
        memory.remember("corrected", key, ttl=1)
    skip_ahead(monkeypatch, days=400)
    clean_up(db)
    skip_ahead(monkeypatch, days=6, hours=23)
    clean_up(db)
    restored = memory.rollback("wanted")
    assert (restored.content, restored.expires_at) == ("corrected", None)
    skip_ahead(monkeypatch, hours=2)
    clean_up(db)
    assert keys(memory.list()) == ["wanted"]
    assert "corrected" not in [version.content for version in memory.history("unwanted")]


def test_permanent_versions_stay_under_a_tombstone(memory, db, monkeypatch):
    memory.remember("permanent", "k")
    memory.remember("fleeting", "k", ttl=1)
    memory.remember("fleeting again", "k", ttl=1)
    skip_ahead(monkeypatch, days=2)
    clean_up_for_a_week(db, monkeypatch)
    assert memory.list() == []
    history = memory.history("k")
    assert history[0].status == "deleted"
    assert {entry.content for entry in history} == {"permanent"}
    restored = memory.rollback("k")
    assert (restored.content, restored.expires_at) == ("permanent", None)
    assert restored.version > 3


def test_a_rollback_keeps_an_expiry_to_come_and_drops_one_that_has_passed(memory, monkeypatch):
    first = memory.remember("fleeting", "k", ttl=1).entry
    memory.remember("permanent", "k")
    assert memory.rollback("k", 1).expires_at == first.expires_at
    memory.rollback("k")
    skip_ahead(monkeypatch, days=2)
    assert memory.rollback("k", 1).expires_at is None
    assert memory.recall("k").content == "fleeting"


def test_a_write_to_an_expired_key_inherits_nothing(memory, monkeypatch):
    memory.remember("old", "k", ttl=1, tags=["a"], details="private")
    skip_ahead(monkeypatch, days=2)
    saved = memory.remember("new", "k")
    assert (saved.created, saved.replaced, saved.entry.tags, saved.entry.details) == (True, None, (), None)
    assert saved.entry.expires_at is None


def test_a_forgotten_entry_still_expires(memory, db, monkeypatch):
    memory.remember("fleeting", "k", ttl=1)
    memory.forget("k")
    skip_ahead(monkeypatch, days=2)
    clean_up_for_a_week(db, monkeypatch)
    assert exported(memory)["entries"] == []


def test_a_running_server_cleans_up_by_itself(memory, db, start_stdio, monkeypatch):
    with monkeypatch.context() as past:
        skip_ahead(past, days=-10)
        memory.import_entries({"content": f"note {number}", "ttl": 1} for number in range(250))
        memory.remember("stays", "stays")
        skip_ahead(past, days=2)
        for _ in range(3):
            clean_up(db)
    assert memory.stats()["expired"] == 250
    start_stdio()
    wait_for(lambda: memory.stats()["expired"] == 0)
    assert keys(memory.list()) == ["stays"]
