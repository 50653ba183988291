"""Links between entries, and what `replaces` does."""

import pytest

from memory_mcp import InputError, NotFoundError
from support.reading import REPLY_LIMIT, keys


@pytest.fixture
def memory(memory):
    memory.import_entries({"key": key, "content": f"text of {key * 3}"} for key in "abcd")
    return memory


def links(memory, key):
    return [(link.source.key, link.relation, link.target.key) for link in memory.links(key)]


def test_a_link_shows_from_both_ends(memory):
    memory.link("a", "b", meta={"why": "同一个模块"})
    assert links(memory, "a") == links(memory, "b") == [("a", "related", "b")]
    assert memory.links("b")[0].meta == {"why": "同一个模块"}


def test_any_word_is_a_relation_and_a_repeat_adds_nothing(memory):
    for relation in ("impacts", "derived_from", "依赖", "Impacts"):
        memory.link("a", "b", relation)
    assert [relation for _, relation, _ in links(memory, "a")] == ["impacts", "derived_from", "依赖"]


def test_linking_again_stores_the_meta_that_it_returns(memory):
    memory.link("a", "b", meta={"weight": 1})
    returned = memory.link("a", "b", meta={"weight": 2})
    assert [link.meta for link in memory.links("a")] == [returned.meta]


def test_a_link_needs_two_different_live_entries(memory):
    memory.forget("b")
    for ends in (("a", "missing"), ("missing", "a"), ("a", "b")):
        with pytest.raises(NotFoundError):
            memory.link(*ends)
    with pytest.raises(InputError):
        memory.link("a", "[default:a]", "replaces")
    assert links(memory, "a") == []


def test_the_target_is_sought_in_the_given_namespace_and_an_address_reaches_any(memory):
    memory.import_entries([{"key": key, "content": "text"} for key in "ab"], namespace="shop")
    assert memory.link("a", "b", namespace="shop").target.address == "[shop:b]"
    assert memory.link("a", "[default:b]", namespace="shop").target.address == "[default:b]"


def test_replaces_hides_the_target_unless_it_is_asked_for(memory):
    memory.link("a", "b", "replaces")
    assert "b" not in keys(memory.list()) + keys(memory.search("bbb"))
    assert "bbb" not in memory.summarize()
    assert keys(memory.list(status="superseded")) == ["b"]
    assert memory.recall("b").status == "superseded"


def test_the_target_is_active_again_once_nothing_replaces_it(memory):
    for key in "ac":
        memory.link(key, "b", "replaces")
    memory.unlink("a", "b")
    assert memory.recall("b").status == "superseded"
    memory.unlink("c", "b")
    assert keys(memory.search("bbb")) == ["b"]


def test_being_superseded_can_be_rolled_back(memory):
    memory.link("a", "b", "replaces")
    assert memory.rollback("b").status == "active"


def test_replacing_in_the_other_direction_does_not_hide_both(memory):
    memory.link("a", "b", "replaces")
    memory.link("b", "a", "replaces")
    assert {"a", "b"} & set(keys(memory.list())) == {"b"}


def test_removing_takes_one_relation_or_all(memory):
    for relation in ("related", "impacts", "blocks"):
        memory.link("a", "b", relation)
    memory.unlink("a", "b", "impacts")
    assert len(links(memory, "a")) == 2
    memory.unlink("a", "b")
    assert links(memory, "a") == []
    with pytest.raises(NotFoundError):
        memory.unlink("a", "b")


def test_links_outlast_rewrites_and_return_with_a_rollback(memory):
    memory.link("a", "b")
    memory.remember("new text", "b")
    memory.forget("b")
    assert links(memory, "a") == []
    memory.rollback("b")
    assert links(memory, "a") == [("a", "related", "b")]


def test_a_purged_entry_leaves_no_link_for_a_namesake(memory):
    memory.link("a", "b")
    memory.purge("b")
    memory.remember("unrelated", "b")
    assert links(memory, "a") == []


def test_the_link_tool_adds_and_removes(memory, stdio):
    assert "[default:a] related [default:b]" in stdio.call("link", key="a", to="b")
    assert "superseded" in stdio.call("link", key="a", to="c", relation="replaces")
    stdio.call("link", key="a", to="b", remove=True)
    assert links(memory, "a") == [("a", "replaces", "c")]


def test_recall_follows_links_to_the_depth_asked(memory, stdio):
    for ends in ("ab", "cb", "cd"):
        memory.link(*ends)
    for depth, reached in enumerate(["a", "ab", "abc", "abcd"]):
        reply = stdio.call("recall", key="a", depth=depth)
        assert "".join(key for key in "abcd" if key * 3 in reply) == reached


def test_a_cycle_shows_each_link_once(memory, stdio):
    for ends in ("ab", "bc", "ca"):
        memory.link(*ends, "impacts")
    assert stdio.call("recall", key="a", depth=1_000).count(" impacts ") == 3


def test_recall_of_a_hub_is_bounded_and_says_so(memory, stdio):
    memory.import_entries({"key": f"spoke-{number}", "content": "word " * 50} for number in range(80))
    for number in range(80):
        memory.link("a", f"spoke-{number}")
    reply = stdio.call("recall", key="a")
    assert len(reply) < REPLY_LIMIT
    assert "text of aaa" in reply
    assert "cut" in reply
