"""Saving over a forgotten key starts afresh, while a rollback brings back all that the entry had."""

import pytest

from support.entrances import every_entrance


@pytest.fixture
def forgotten(memory):
    for key in ("db", "old-db", "backups"):
        memory.remember(f"About {key}", key)
    memory.link("db", "old-db", "replaces")
    memory.link("backups", "db", "impacts")
    memory.forget("db")


def relations(memory, key):
    return sorted(link.relation for link in memory.links(key))


@every_entrance
@pytest.mark.parametrize("tool", ["remember", "import"])
def test_a_new_entry_under_a_forgotten_key_has_no_links(enter, memory, forgotten, tool):
    entry = {"key": "db", "content": "Decibels measure loudness"}
    enter().call(tool, **(entry if tool == "remember" else {"json": [entry], "overwrite": True}))
    assert memory.recall("db").content == entry["content"]
    assert relations(memory, "db") == relations(memory, "backups") == relations(memory, "old-db") == []


def test_the_entries_set_starts_afresh_too(memory, forgotten, cli):
    cli("memory_set", "Decibels", "They measure loudness", "note", "sound", "--id", "db", "--tools", "entries").ok()
    assert relations(memory, "db") == []


@every_entrance
def test_a_rollback_of_the_forget_keeps_the_links(enter, memory, forgotten):
    enter().call("rollback", key="db")
    assert relations(memory, "db") == ["impacts", "replaces"]


@every_entrance
def test_a_new_version_of_a_live_entry_keeps_its_links(enter, memory, forgotten):
    memory.rollback("db")
    enter().call("remember", key="db", content="PostgreSQL 17")
    assert relations(memory, "db") == ["impacts", "replaces"]
