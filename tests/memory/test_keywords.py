"""Keywords are other words to find an entry by: kept like tags, searched, and shown only by `recall`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_mcp import InputError, Memory
from support.chat import Chat, noted_keys
from support.entrances import Refused, every_entrance
from support.product import here
from support.reading import exported, keys
from support.soundness import assert_sound, files_holding

FACT = "Biscuit sleeps in the kitchen"
WORDS = ("greyhound", "宠物")


@pytest.fixture
def pet(memory):
    return memory.remember(FACT, "k1", keywords=WORDS).entry


@every_entrance
def test_they_are_saved_searched_and_recalled(enter, memory):
    caller = enter()
    caller.call("remember", content=FACT, key="k1", keywords=list(WORDS))
    assert memory.recall("k1").keywords == WORDS
    for word in WORDS:
        assert FACT in caller.call("search", query=word)
        assert word in caller.call("recall", key="k1")


@every_entrance
def test_twenty_are_the_most(enter, memory):
    caller, words = enter(), [f"word{number}" for number in range(21)]
    caller.call("remember", content=FACT, key="k1", keywords=words[:20])
    with pytest.raises(Refused, match="keywords"):
        caller.call("remember", content="changed", key="k1", keywords=words)
    assert (memory.recall("k1").content, memory.recall("k1").keywords) == (FACT, tuple(words[:20]))


@pytest.mark.parametrize(
    "query", ["GREYHOUND", "greyhounds", "yhoun", "where is the greyhound?", "我的宠物在哪", "寵物"]
)
def test_they_are_matched_as_content_is(pet, memory, query):
    assert keys(memory.search(query)) == ["k1"]


def test_no_listing_shows_them(memory, stdio, tmp_path):
    saved = stdio.call("remember", content=FACT, key="k1", keywords=list(WORDS), tags=["pinned"])
    replies = [saved, stdio.call("list"), stdio.call("summarize"), Chat(tmp_path / "shop").start()]
    replies += [stdio.call("search", query=query) for query in ("kitchen", *WORDS)]
    assert all("k1" in reply for reply in replies)
    assert [reply for reply in replies if any(word in reply for word in WORDS)] == []


def test_they_are_not_tags(pet, memory):
    assert pet.tags == ()
    assert memory.list(tags=[WORDS[0]]) == []


def test_they_bring_a_reminder(memory, tmp_path):
    memory.remember(FACT, "k1", keywords=["greyhound", "kennel"])
    assert noted_keys(Chat(tmp_path / "shop").say("Book a kennel for the greyhound")) == ["k1"]


def test_they_are_kept_until_replaced_or_cleared(pet, memory):
    assert memory.remember("Biscuit sleeps upstairs", "k1").entry.keywords == WORDS
    assert keys(memory.search("greyhound")) == ["k1"]
    assert memory.remember("Biscuit sleeps upstairs", "k1", keywords=["lurcher"]).entry.keywords == ("lurcher",)
    assert (keys(memory.search("greyhound")), keys(memory.search("lurcher"))) == ([], ["k1"])
    assert memory.remember("Biscuit sleeps upstairs", "k1", keywords=[]).entry.keywords == ()
    assert memory.search("lurcher") == []
    assert [entry.keywords for entry in memory.history("k1")] == [(), ("lurcher",), WORDS, WORDS]


def test_a_rollback_brings_back_that_version_s(pet, memory, db):
    memory.remember("Biscuit sleeps upstairs", "k1", keywords=["lurcher"])
    assert memory.rollback("k1").keywords == WORDS
    memory.forget("k1")
    assert memory.search("greyhound") == []
    assert memory.rollback("k1").keywords == WORDS
    assert (keys(memory.search("greyhound")), keys(memory.search("lurcher"))) == (["k1"], [])
    assert_sound(db)


def test_they_survive_other_changes_to_the_entry(memory):
    memory.remember(FACT, "k1", namespace="home", keywords=WORDS)
    memory.rename("home", "house")
    memory.remember("Biscuit has a basket", "k2", namespace="house")
    memory.link("[house:k2]", "[house:k1]", "replaces")
    memory.unlink("[house:k2]", "[house:k1]")
    assert {entry.keywords for entry in memory.history("[house:k1]")} == {WORDS}


def test_saving_the_same_fact_again_with_keywords_adds_them(memory):
    first = memory.remember(FACT).entry
    memory.remember(FACT, keywords=WORDS)
    assert keys(memory.list()) == keys(memory.search("greyhound")) == [first.key]


def test_a_purge_erases_them(db):
    with Memory(db, upkeep=False) as memory:
        for word in ("zqxfirst", "zqxsecond"):
            memory.remember(FACT, "k1", keywords=[word])
        memory.purge("k1")
    assert files_holding("zqxfirst", db.parent) == files_holding("zqxsecond", db.parent) == []


@pytest.mark.parametrize("sent", ["greyhound,宠物", "greyhound, 宠物, greyhound, ", '["greyhound", "宠物"]'])
def test_a_model_may_send_them_as_one_string(stdio, memory, sent):
    stdio.call("remember", content=FACT, key="k1", keywords=sent)
    assert memory.recall("k1").keywords == WORDS


def test_the_flag_may_be_repeated(memory):
    here("remember", FACT, "--key", "k1", "--keywords", WORDS[0], "--keywords", WORDS[1]).ok()
    assert here("recall", "k1", "--json").json()["entry"]["keywords"] == list(WORDS)


@pytest.mark.parametrize("bad", [{"a": 1}, [["nested"]], ["x" * 10_000]], ids=["object", "nested", "long"])
def test_bad_ones_are_refused_but_an_import_keeps_them_as_another_program_s_field(memory, bad):
    with pytest.raises(InputError, match="keywords"):
        memory.remember(FACT, keywords=bad)
    memory.import_entries([{"content": FACT, "keywords": bad}])
    assert [(entry.keywords, entry.meta) for entry in memory.list()] == [((), {"keywords": bad})]


@pytest.mark.parametrize("form", ["json", "jsonl"])
def test_an_export_carries_every_version_s(pet, memory, tmp_path, form):
    memory.remember("Biscuit sleeps upstairs", "k1", keywords=["lurcher"])
    if form == "json":
        memory.export(file := tmp_path / "export.json")
    else:
        (file := tmp_path / "export.jsonl").write_text(json.dumps(exported(memory)["entries"][0]) + "\n")
    with Memory(":memory:", upkeep=False) as copy:
        copy.import_file(file)
        assert keys(copy.search("lurcher")) == ["k1"]
        assert [entry.keywords for entry in copy.history("k1")] == [("lurcher",), *[WORDS] * (form == "json")]


def test_the_export_and_import_tools_carry_them(pet, stdio, start_stdio, tmp_path):
    other = start_stdio("--db", tmp_path / "other.db")
    other.call("import", json=stdio.call("export"))
    assert FACT in other.call("search", query="greyhound")


@given(st.lists(st.text(st.characters(categories=["Ll", "Lo", "Nd"]), min_size=1, max_size=12), max_size=20))
def test_any_keyword_finds_its_entry_after_an_export_and_an_import(words):
    with Memory(":memory:", upkeep=False) as memory, Memory(":memory:", upkeep=False) as copy:
        saved = memory.remember(FACT, "k1", keywords=words).entry
        copy.import_entries(exported(memory)["entries"])
        assert copy.recall("k1").keywords == saved.keywords
        assert [word for word in words if keys(copy.search(word)) != ["k1"]] == []
