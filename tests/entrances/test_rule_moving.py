"""An entry that moves to another namespace keeps what it had, displaces nothing, and can be moved back."""

import pytest

from memory_mcp import ConflictError
from support.entrances import Command, every_entrance, every_entrance_with_sets, places_of

TEXT = "Orders travel through NATS"
MOVES = {
    "update_memory": lambda entry: {"memory_id": entry.id, "bucket_id": "blog"},
    "memory_set": lambda entry: {
        "id": entry.address,
        "project": "blog",
        "title": "Queue",
        "body": TEXT,
        "type": "note",
        "tags": ["ops"],
    },
}
every_move = pytest.mark.parametrize("tool", MOVES)


@pytest.fixture
def entry(memory):
    memory.remember("Orders are polled", "[shop:queue]")
    memory.remember("Polling is too slow", "why")
    memory.link("[shop:queue]", "why")
    return memory.remember(TEXT, "[shop:queue]", tags=["ops"]).entry


def assert_whole_at(memory, entry, address):
    versions = memory.history(address)
    assert (versions[0].id, versions[0].content, versions[0].tags) == (entry.id, TEXT, ("ops",))
    assert versions[-1].content == "Orders are polled"
    assert [link.target.key for link in memory.links(address)] == ["why"]
    assert [hit.entry.address for hit in memory.search("NATS")] == [address]


@every_entrance_with_sets
@every_move
def test_a_moved_entry_keeps_its_id_history_and_links(enter, memory, entry, tool):
    enter().call(tool, **MOVES[tool](entry))
    assert_whole_at(memory, entry, "[blog:queue]")


@pytest.mark.parametrize("entrance", ["library", "command", "route", "forwarded"])  # models cannot rename
def test_a_renamed_namespace_takes_its_entries_along_whole(enter, memory, entry):
    enter().call("rename", old="shop", new="blog")
    assert_whole_at(memory, entry, "[blog:queue]")


@pytest.mark.parametrize("tool", [*MOVES, "rename"])
@pytest.mark.parametrize("forgotten", [False, True], ids=["live", "forgotten"])
def test_a_moved_entry_gives_way_to_a_live_namesake_and_not_to_a_tombstone(memory, entry, tool, forgotten):
    rival = memory.remember("Comments wait for review", "[blog:queue]").entry
    if forgotten:
        memory.forget(rival.address)
    Command().call(tool, **(MOVES[tool](entry) if tool in MOVES else {"old": "shop", "new": "blog"}))
    assert_whole_at(memory, entry, "[blog:queue]" if forgotten else "[blog:queue-2]")
    assert memory.history("[blog:queue-2]" if forgotten else "[blog:queue]")[0].id == rival.id


@every_entrance
@every_move
def test_a_rollback_of_a_move_moves_the_entry_back(enter, memory, entry, tool):
    Command().call(tool, **MOVES[tool](entry))
    reply = enter().call("rollback", key="[blog:queue]")
    assert_whole_at(memory, entry, "[shop:queue]")
    assert "shop" in reply


@every_entrance_with_sets
def test_the_rollback_of_the_entries_set_moves_it_back_too(enter, memory, entry):
    caller = enter()
    caller.call("memory_set", **MOVES["memory_set"](entry))
    caller.call("memory_rollback", id="queue", version_index=1)
    assert_whole_at(memory, entry, "[shop:queue]")


@every_move
def test_moving_back_displaces_nothing(memory, entry, tool):
    Command().call(tool, **MOVES[tool](entry))
    newcomer = memory.remember("Customers queue at the door", "[shop:queue]").entry
    with pytest.raises(ConflictError, match=r"\[shop:queue\], which is in use"):
        memory.rollback("[blog:queue]")
    assert_whole_at(memory, entry, "[blog:queue]")
    assert memory.history("[shop:queue]") == [newcomer]


def test_a_rollback_of_an_edit_does_not_undo_an_earlier_move_or_rename(memory, entry):
    Command().call("update_memory", **MOVES["update_memory"](entry))
    memory.remember("A slip", "[blog:queue]")
    memory.rename("blog", "journal")
    assert memory.rollback("[journal:queue]").address == "[journal:queue]"
    assert places_of(memory, TEXT) == ["journal"]
