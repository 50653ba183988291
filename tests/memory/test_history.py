"""Versions, tombstones and rollback."""

import re

import pytest

from memory_mcp import Memory, NotFoundError
from support.reading import REPLY_LIMIT, keys


def write(memory, *contents):
    for content in contents:
        memory.remember(content, "k")


def versions(memory):
    return [(entry.version, entry.content) for entry in memory.history("k")]


def test_history_is_newest_first(memory):
    write(memory, "one", "two", "three")
    assert versions(memory) == [(3, "three"), (2, "two"), (1, "one")]


def test_the_last_twenty_versions_are_kept(memory):
    write(memory, *(f"text {number}" for number in range(1, 26)))
    assert versions(memory) == [(number, f"text {number}") for number in range(25, 5, -1)]
    with pytest.raises(NotFoundError, match="version 5"):
        memory.rollback("k", 5)
    assert memory.rollback("k", 6).content == "text 6"


def test_the_number_of_versions_is_a_setting(db, monkeypatch):
    monkeypatch.setenv("MEMORY_MCP_MAX_VERSIONS_PER_ENTRY", "2")
    with Memory(db, upkeep=False) as memory:
        write(memory, "one", "two", "three")
        assert versions(memory) == [(3, "three"), (2, "two")]


def test_a_delete_can_be_undone_even_when_only_one_version_is_kept(db):
    with Memory(db, upkeep=False, max_versions_per_entry=1) as memory:
        write(memory, "one", "two")
        memory.forget("k")
        assert memory.rollback("k").content == "two"


def test_only_the_current_version_is_searched(memory):
    write(memory, "aardvark", "zebra")
    assert (keys(memory.search("aardvark")), keys(memory.search("zebra"))) == ([], ["k"])
    memory.rollback("k")
    assert (keys(memory.search("aardvark")), keys(memory.search("zebra"))) == (["k"], [])


def test_a_forgotten_entry_shows_only_in_its_history(memory):
    memory.remember("aardvark", "k", tags=["pinned"])
    memory.forget("k")
    assert memory.list() == memory.list(tags=["pinned"]) == memory.search("aardvark") == memory.search("k") == []
    assert "aardvark" not in memory.summarize()
    assert memory.stats()["entries"] == 0
    assert [entry.status for entry in memory.history("k")] == ["deleted", "active"]
    for action in (memory.recall, memory.forget):
        with pytest.raises(NotFoundError, match="rollback"):
            action("k")


def test_rollback_undoes_a_delete_with_every_field(memory):
    saved = memory.remember("text", "k", tags=["a"], type="habit", details={"x": 1}, meta={"m": 2}, ttl=9).entry
    memory.forget("k")
    restored = memory.rollback("k")
    assert restored.version == 3
    assert restored._replace(version=1, operation=saved.operation, updated_at=saved.updated_at) == saved
    assert keys(memory.search("text", tags=["a"])) == ["k"]


def test_rollback_is_a_new_version_and_can_itself_be_undone(memory):
    write(memory, "one", "two", "three")
    memory.rollback("k", 1)
    memory.rollback("k")
    assert versions(memory) == [(5, "three"), (4, "one"), (3, "three"), (2, "two"), (1, "one")]


def test_rollback_drops_fields_that_were_added_later(memory):
    write(memory, "plain")
    memory.remember("rich", "k", tags=["a"], details="more", type="habit", ttl=1)
    entry = memory.rollback("k")
    assert (entry.tags, entry.details, entry.type, entry.expires_at) == ((), None, "note", None)


def test_a_rollback_with_nothing_to_go_back_to_changes_nothing(memory):
    write(memory, "one")
    for key, version in (("k", None), ("k", 2), ("missing", None)):
        with pytest.raises(NotFoundError):
            memory.rollback(key, version)
    assert versions(memory) == [(1, "one")]


def test_a_write_over_a_tombstone_starts_afresh_but_keeps_the_history(memory):
    memory.remember("old", "k", tags=["pinned"], details="private")
    memory.forget("k")
    saved = memory.remember("new", "k")
    assert (saved.created, saved.replaced, saved.entry.tags, saved.entry.details) == (True, None, (), None)
    assert [number for number, _ in versions(memory)] == [3, 2, 1]
    assert memory.rollback("k", 1).details == "private"


def test_undoing_the_rejection_of_a_candidate_does_not_confirm_it(memory):
    memory.import_entries([{"key": "k", "content": "maybe", "status": "pending"}])
    memory.forget("k")
    assert memory.rollback("k").status == "pending"


def test_an_id_is_not_reused_after_a_purge(memory):
    last = memory.remember("text", "k").entry.id
    memory.purge("k")
    assert memory.remember("text", "k").entry.id > last


def test_the_tools_lead_from_a_delete_back_to_the_entry(stdio):
    for content in ("first text", "second text"):
        stdio.call("remember", key="k", content=content)
    assert "rollback" in stdio.call("forget", key="k")
    assert "rollback" in stdio.call_error("recall", key="k")
    assert re.findall(r"^version (\d)", stdio.call("history", key="k"), re.MULTILINE) == ["3", "2", "1"]
    assert "second text" in stdio.call("rollback", key="k")
    assert "first text" in stdio.call("rollback", key="k", version=1)


def test_a_history_of_long_versions_is_bounded_and_shows_them_all(memory, stdio):
    write(memory, *(f"draft {number} " + "word " * 2_000 for number in range(20)))
    reply = stdio.call("history", key="k")
    assert len(reply) < REPLY_LIMIT
    assert len(re.findall(r"draft \d+", reply)) == 20
    assert len(stdio.call("rollback", key="k")) < REPLY_LIMIT
