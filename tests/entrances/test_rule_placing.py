"""Where an entry goes, and where a key is looked up, is the same through every entrance."""

import pytest

from memory_mcp import Memory
from support.entrances import Refused, every_entrance, every_entrance_with_sets, places_of, stored
from support.product import here
from support.selection import slow_after

NOTES = ("decision", "solution", "session", "config", "note", "preference", "rule", "habit")
CALLERS = {
    "in a project": ({"project": "shop"}, "shop", "shop"),
    "without a project": ({}, "default", "unfiled"),
    "with a user alone": ({"user_namespace": "ann"}, "ann", "unfiled"),
    "with a user": ({"project": "shop", "user_namespace": "ann"}, "shop", "shop"),
}


@every_entrance
@pytest.mark.parametrize("tool", ["remember", "import"])
@pytest.mark.parametrize("who", slow_after(2, CALLERS))
def test_a_new_entry_goes_to_the_nearest_namespace(enter, db, who, tool):
    settings, nearest, conversations = CALLERS[who]
    homes = {**dict.fromkeys(NOTES, nearest), "message": conversations}
    entries, caller = [{"content": f"<{kind}>", "type": kind} for kind in homes], enter(**settings)
    for arguments in entries if tool == "remember" else [{"json": entries}]:
        caller.call(tool, **arguments)
    with Memory(db, upkeep=False, user_namespace=settings.get("user_namespace")) as memory:
        assert {kind: places_of(memory, f"<{kind}>") for kind in homes} == {kind: [homes[kind]] for kind in homes}


@every_entrance
def test_an_address_or_a_namespace_beats_a_known_key_which_beats_the_project(enter, memory):
    memory.remember("first", "known")
    caller = enter(project="shop")
    caller.call("remember", content="by key", key="known", type="decision")
    caller.call("remember", content="by namespace", key="known", namespace="named")
    caller.call("remember", content="by address", key="[addressed:known]")
    caller.call("remember", content="by both", key="[agreed:known]", namespace="agreed")
    places = [places_of(memory, f"by {way}") for way in ("key", "namespace", "address", "both")]
    assert places == [["default"], ["named"], ["addressed"], ["agreed"]]


@every_entrance
def test_an_address_that_contradicts_the_namespace_is_refused(enter, memory):
    memory.remember("Theirs", "[other:k]")
    caller = enter()
    for tool in ("remember", "recall", "history", "forget"):
        with pytest.raises(Refused, match="namespace"):
            caller.call(tool, key="[other:k]", namespace="mine", **({"content": "Mine"} if tool == "remember" else {}))
    assert [(entry.content, entry.version) for entry in stored(memory)] == [("Theirs", 1)]


@every_entrance
def test_a_key_is_looked_up_in_the_project_then_with_the_user_and_a_tombstone_ends_that(enter, memory, anns):
    for address in ("[shop:both]", "[ann:both]", "[ann:own]", "[blog:foreign]", "[default:foreign]"):
        memory.remember(f"kept at {address}", address)
    caller = enter(project="shop", user_namespace="ann")
    assert "kept at [shop:both]" in caller.call("recall", key="both")
    assert "kept at [ann:own]" in caller.call("recall", key="own")
    with pytest.raises(Refused, match="No entry"):
        caller.call("recall", key="foreign")
    caller.call("forget", key="both")
    with pytest.raises(Refused, match="was deleted"):
        caller.call("forget", key="both")
    assert places_of(anns, ":both]") == ["ann"]


ENTRY = {"title": "Title", "type": "decision", "tags": ["a"]}
THROUGH_THE_SETS = [  # the tool, the argument that takes the text, the others, and where the entry belongs
    ("mpulse_store", "content", {}, "shop"),
    ("mpulse_store", "content", {"projectId": "global"}, "ann"),
    ("mpulse_store_session", "summary", {"projectId": "blog"}, "blog"),
    ("memory_add_entity", "content", {"entity_type": "Decision"}, "shop"),
    ("memory_add_entity", "content", {"entity_type": "Habit"}, "ann"),
    ("memory_cache_message", "content", {"role": "assistant"}, "shop"),
    ("memory_set", "body", ENTRY, "ann"),  # in this set, no project means every project
    ("memory_set", "body", {**ENTRY, "project": "blog"}, "blog"),
    ("save_memory", "text", {"type": "DECISION"}, "ann"),  # and in this one, no bucket means the default bucket
    ("save_memory", "text", {"bucket_id": "blog"}, "blog"),
]


@pytest.fixture
def anns(db):
    with Memory(db, upkeep=False, user_namespace="ann") as memory:
        yield memory


@every_entrance_with_sets
def test_each_tool_set_places_entries_by_the_rule_or_by_its_own_names(enter, anns):
    caller = enter(project="shop", user_namespace="ann", capture="all")
    for number, (tool, name, arguments, home) in enumerate(THROUGH_THE_SETS):
        caller.call(tool, **arguments, **{name: f"({number})"})
        assert places_of(anns, f"({number})") == [home], (tool, arguments)


DECISIONS = [
    {"content": "Orders travel through NATS", "type": "decision", "key": "queue"},
    {"content": "Prices are in cents", "type": "decision"},
    {"content": "Tax is rounded once", "type": "solution", "createdAt": "2025-03-14T09:30:00Z"},
    {"content": "Shall we ship on Friday?", "type": "message"},
]


def test_imported_links_and_history_follow_their_entries_into_the_project(memory):
    document = {
        "entries": [{**DECISIONS[0], "version": 2}, {"content": "Polling is too slow", "key": "why"}],
        "history": [{**DECISIONS[0], "content": "Orders are polled"}],
        "links": [{"from": {"key": "queue"}, "to": {"key": "why"}}],
    }
    assert here("import", "-", "--project", "shop", "--json", stdin=document).json()["notes"] == []
    assert [link.target.address for link in memory.links("[shop:queue]")] == ["[shop:why]"]
    assert [entry.version for entry in memory.history("[shop:queue]")] == [2, 1]
