"""`also` gives a search other wordings, which are searched separately and merged by rank."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.sets import strong
from memory_mcp import Memory
from support.entrances import Refused, every_entrance
from support.everyday import QUESTIONS, notebook
from support.loopback import Loopback
from support.product import here
from support.reading import addresses, keys
from support.toy_model import FACTS, Toy

ZOO = {"k1": "The walrus is asleep", "k2": "海象在吃鱼", "k3": "The otter is awake"}


@pytest.fixture
def zoo(memory):
    for key, content in ZOO.items():
        memory.remember(content, key)
    return memory


@pytest.fixture(scope="module")
def notes():
    with notebook() as memory:
        yield memory


@every_entrance
def test_each_wording_brings_its_own_hits(zoo, enter):
    reply = enter().call("search", query="walrus", also=["海象", "pinniped"])
    assert [key for key, content in ZOO.items() if content in reply] == ["k1", "k2"]


@every_entrance
def test_five_are_the_most(zoo, enter):
    caller, wordings = enter(), ["one", "two", "three", "four", "otter", "six"]
    assert ZOO["k3"] in caller.call("search", query="volcano", also=wordings[:5])
    with pytest.raises(Refused, match="also"):
        caller.call("search", query="volcano", also=wordings)


def test_wordings_that_match_nothing_do_not_silence_one_that_does(notes):
    strangers = ["volcanic eruptions in Iceland", "火山喷发", "sourdough starter hydration", "普洱茶的产地"]
    alone = keys(strong(notes.search("1213 deadlock")))
    assert alone
    assert keys(strong(notes.search("1213 deadlock", also=strangers))) == alone
    assert keys(strong(notes.search(strangers[0], also=[*strangers[1:], "1213 deadlock"]))) == alone
    assert strong(notes.search(strangers[0], also=strangers[1:])) == []


def test_what_several_wordings_find_comes_first_and_once(zoo):
    zoo.remember("The walrus and the otter share a pool with a seal", "k4")
    found = keys(zoo.search("walrus", also=["otter", "seal"]))
    assert (found[0], sorted(found)) == ("k4", ["k1", "k3", "k4"])


def test_the_query_itself_wins_a_tie(zoo):
    assert keys(zoo.search("walrus", also=["otter"])) == ["k1", "k3"]
    assert keys(zoo.search("otter", also=["walrus"])) == ["k3", "k1"]


def test_a_wording_with_many_hits_does_not_crowd_out_another(zoo):
    zoo.import_entries({"content": f"penguin number {number}"} for number in range(100))
    hits = zoo.search("penguin", also=["otter"], limit=3)
    assert len(hits) == 3
    assert "k3" in keys(hits)


@pytest.mark.parametrize("only", [{"namespace": "sea"}, {"tags": ["rare"]}, {"type": "habit"}], ids=str)
def test_filters_apply_to_every_wording(zoo, only):
    zoo.remember("The otter floats", "k4", namespace="sea", tags=["rare"], type="habit")
    assert keys(zoo.search("walrus", also=["otter"], **only)) == ["k4"]


def test_the_excerpt_shows_what_the_other_wording_matched(memory, stdio):
    memory.remember("filler " * 300 + "the otter woke " + "filler " * 300, "k1")
    assert "the otter woke" in stdio.call("search", query="walrus", also=["otter"])


@pytest.mark.parametrize("sent", ["otter", '["otter"]', ["otter", "", "  "]], ids=str)
def test_a_model_may_send_them_loosely(zoo, stdio, sent):
    assert addresses(stdio.call("search", query="walrus", also=sent)) == ["[default:k1]", "[default:k3]"]


def test_the_library_takes_one_string_as_one_wording(zoo):
    assert keys(zoo.search("volcano", also="otter")) == ["k3"]


def test_the_flag_may_be_repeated(zoo):
    assert len(addresses(here("search", "walrus", "--also", "海象", "--also", "otter").ok().stdout)) == len(ZOO)


def test_each_wording_is_searched_by_meaning_too(db):
    with Memory(db, embed=Toy(), upkeep=False) as memory:
        memory.import_entries({"key": key, "content": content} for key, content in FACTS.items())
        memory.embed()
        assert sorted(keys(strong(memory.search("pooch", also=["wagon"])))) == ["pet", "ride"]


def test_a_failing_endpoint_is_not_asked_again_for_each_wording(zoo, db):
    with Loopback(lambda _: (500, {}, b"")) as failing, Memory(db, upkeep=False, embed_url=failing.url) as memory:
        hits = memory.search("walrus", also=["otter", "seal", "whale", "海象", "海豹"])
    assert sorted(keys(hits)) == sorted(ZOO)
    assert hits.notice.count("words only") == 1
    assert len(failing.seen) <= 2


@given(st.sampled_from(QUESTIONS), st.integers(1, 12))
def test_the_merged_hits_all_come_from_some_wording(notes, asked, limit):
    wordings = [asked["query"], *asked["also"]]
    separate = {key for wording in wordings for key in keys(strong(notes.search(wording, limit=200)))}
    merged = keys(strong(notes.search(asked["query"], also=asked["also"], limit=limit)))
    assert set(merged) <= separate
    assert len(merged) == len(set(merged)) == min(limit, len(separate))


@given(st.sampled_from(QUESTIONS))
def test_repeating_the_query_changes_nothing(notes, asked):
    query = asked["query"]
    assert keys(notes.search(query, also=[query])) == keys(notes.search(query, also=[])) == keys(notes.search(query))
