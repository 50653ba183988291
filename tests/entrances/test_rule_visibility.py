"""What is hidden is hidden from every tool and through every entrance, and no limit hides what is not."""

import json
import re

import pytest

from support.entrances import Refused, every_entrance, every_entrance_with_sets

KINDS = {
    "fact": {},
    "pending": {"status": "pending"},
    "superseded": {"status": "superseded"},
    "deleted": {"status": "deleted"},
    "expired": {"expiresAt": "2020-01-01", "version": 2},
    "message": {"type": "message"},
    "foreignfact": {"namespace": "blog"},
    "foreignmessage": {"namespace": "blog", "type": "message"},
}
FACTS = {"fact", "foreignfact"}


@pytest.fixture
def orchard(memory):
    """One entry of each kind, all about apples."""
    memory.import_entries(
        {"namespace": "shop", "key": f"k{number}", "type": "decision", "content": f"apples ({kind})", **KINDS[kind]}
        for number, kind in enumerate(KINDS)
    )


def shown(reply):
    return set(re.findall(r"apples \((\w+)\)", reply))


@every_entrance
def test_the_core_tools_show_what_was_asked_for_and_no_more(enter, orchard):
    caller = enter(project="shop")
    for tool, arguments, kinds in [
        ("search", {"query": "apples"}, {*FACTS, "message"}),
        ("search", {"query": "apples", "type": "message"}, {"message"}),
        ("search", {"query": "apples", "namespace": "blog"}, {"foreignfact", "foreignmessage"}),
        ("list", {}, FACTS),
        ("list", {"type": "message"}, {"message"}),
        *(("list", {"status": status}, {status}) for status in ("pending", "superseded")),
    ]:
        assert shown(caller.call(tool, **arguments)) == kinds, (tool, arguments)
    assert shown(caller.call("summarize")) - {"pending"} == FACTS  # a briefing may quote a candidate, marked as one
    for kind in ("deleted", "expired"):
        with pytest.raises(Refused):
            caller.call("recall", key=f"k{list(KINDS).index(kind)}")


@every_entrance_with_sets
def test_the_tool_sets_hide_the_same(enter, orchard):
    caller = enter(project="shop")
    for tool, arguments, kinds in [
        ("mpulse_recall", {"query": "apples"}, {*FACTS, "superseded"}),  # this set marks what was replaced
        ("mpulse_timeline", {"projectId": "shop"}, {"fact", "superseded"}),
        ("memory_recall", {"query": "apples"}, {"fact"}),  # this one keeps to the project and the user
        ("memory_recall", {"query": "apples", "include_deprecated": True}, {"fact", "superseded"}),
        ("memory_search_by_type", {"entity_type": "Decision"}, {"fact"}),
        ("memory_get_pending", {}, {"pending"}),
        ("memory_search", {"query": "apples"}, FACTS),
        ("memory_search", {"query": "apples", "type": "message"}, {"message"}),
        ("memory_list", {}, FACTS),
        ("memory_list", {"type": "message"}, {"message"}),
        ("search_memories", {"query": "apples"}, FACTS),
        ("get_all_memories", {}, FACTS),
        ("get_bucket_memories", {"bucket_id": "shop"}, {"fact"}),
    ]:
        assert shown(caller.call(tool, **arguments)) == kinds, (tool, arguments)


def hints_at_more(reply):
    return json.loads(reply)["elsewhere"] if reply.startswith("{") else "elsewhere" in reply


@every_entrance_with_sets
def test_matches_elsewhere_are_only_those_that_the_caller_could_see(enter, memory):
    memory.remember("The merger is called Bluebird", namespace="blog", type="message")
    memory.remember("The mascot is a heron", namespace="blog")
    caller = enter(project="shop")
    hidden = caller.call("search", query="Bluebird", tags=["plans"])
    assert not hints_at_more(hidden) and "blog" not in hidden
    assert hints_at_more(caller.call("search", query="heron", tags=["plans"]))


@every_entrance_with_sets
def test_every_search_puts_a_whole_word_before_a_piece_of_one(enter, memory):
    memory.remember("My cat is called Zoë", "pet", type="habit")
    memory.remember("The application restarts nightly", "restarts", type="habit")
    memory.recall("restarts")
    caller = enter()
    for tool in ("search", "memory_search", "mpulse_recall", "memory_recall", "search_memories"):
        assert re.search("My cat|application", caller.call(tool, query="cat"))[0] == "My cat", tool


@every_entrance_with_sets
def test_an_address_is_found_however_many_namespaces_share_its_key(enter, memory):
    memory.import_entries({"namespace": f"p{n}", "key": "readme", "content": f"About p{n}."} for n in range(120))
    caller = enter()
    for number in (0, 99, 110, 119):
        assert caller.json("memory_get", id=f"[p{number}:readme]")["body"] == f"About p{number}."


def test_the_one_live_entry_is_found_among_many_forgotten_namesakes(memory, cli):
    names = [f"p{number:03}" for number in range(240)]
    states = {name: "active" if name == "p120" else "deleted" for name in names}
    memory.import_entries(
        {"namespace": name, "key": "readme", "content": name, "status": states[name]} for name in names
    )
    assert cli("memory_get", "readme", "--tools", "entries").json()["body"] == "p120"


@every_entrance_with_sets
def test_links_to_forgotten_entries_take_no_room_from_the_others(enter, memory, tmp_path):
    keys = [*(f"a{number}" for number in range(450)), "kept", *(f"z{number}" for number in range(450))]
    entries = [{"key": key, "content": f"<{key}>", "status": "active" if key == "kept" else "deleted"} for key in keys]
    links = [{"from": {"key": "hub"}, "to": {"key": key}} for key in keys]
    (path := tmp_path / "hub.json").write_text(
        json.dumps({"entries": [{"key": "hub", "content": "Hub"}, *entries], "links": links})
    )
    memory.import_file(path)
    caller = enter()
    assert "<kept>" in caller.call("recall", key="hub")
    assert "<kept>" in caller.call("mpulse_recall", query="hub")
