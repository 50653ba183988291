"""When few hits are strong, the nearest other entries fill up the first five, marked as weak."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.sets import strong
from memory_mcp import Memory
from support.chat import ChatHere
from support.everyday import QUESTIONS, hit_at_5, notebook, places
from support.outside import need_data
from support.product import here
from support.reading import addresses, keys

FILLED = 5
VAGUE = "pruning rambling roses against frost before the winter"  # it shares one word with the note on tyres
NEARNESS = {"pooch": 1.0, "hound": 0.95, "wolf": 0.25, "fox": 0.2, "cat": 0.15, "mole": 0.1, "newt": 0.05}


def graded(texts):
    """A model in which each text's cosine with "pooch" is its NEARNESS, and any other text is unrelated."""
    return [[NEARNESS[text], (1 - NEARNESS[text] ** 2) ** 0.5, 0] if text in NEARNESS else [0, 0, 1] for text in texts]


@pytest.fixture
def animals():
    with Memory(":memory:", embed=graded, upkeep=False) as memory:
        for name in ("mole", "wolf", "newt", "hound", "cat", "fox"):
            memory.remember(name, name, tags=["small"] if name in ("mole", "newt") else [])
        memory.embed()
        yield memory


@pytest.fixture
def cellar(memory):
    memory.remember("Winter tyres are in the cellar", "tyres")
    memory.import_entries({"content": f"Invoice {number} was paid"} for number in range(60))
    return memory


@pytest.fixture(scope="module")
def notes():
    with notebook() as memory:
        yield memory


def levels(hits):
    return [(hit.entry.key, hit.level) for hit in hits]


def test_the_nearest_fill_the_first_five_behind_the_strong_hits(animals):
    weak = [(name, "weak") for name in ("wolf", "fox", "cat", "mole")]
    assert levels(animals.search("pooch")) == [("hound", "meaning"), *weak]


def test_the_limit_holds(animals):
    assert keys(animals.search("pooch", limit=2)) == ["hound", "wolf"]


def test_filters_hold(animals):
    assert levels(animals.search("pooch", tags=["small"])) == [("mole", "weak"), ("newt", "weak")]


def test_a_forgotten_entry_is_no_weak_hit(animals):
    animals.forget("wolf")
    assert keys(animals.search("pooch")) == ["hound", "fox", "cat", "mole", "newt"]


def test_one_shared_word_makes_a_weak_hit_and_none_makes_no_hit(cellar):
    assert levels(cellar.search(VAGUE)) == [("tyres", "weak")]
    assert cellar.search("pruning rambling roses") == []


def test_what_any_wording_finds_strongly_is_strong_and_listed_once(cellar):
    assert levels(cellar.search(VAGUE, also=["cellar"])) == [("tyres", "exact")]


def test_the_reply_marks_them_and_says_that_none_is_strong(cellar):
    reply = here("search", VAGUE).stdout
    assert addresses(reply) == ["[default:tyres]"]
    assert "weak match" in reply.splitlines()[0]
    assert "No strong matches" in reply
    assert re.search(r'"level": ?"weak"', here("search", VAGUE, "--json").stdout)


def test_beside_a_strong_hit_only_the_weak_one_is_marked(cellar):
    cellar.remember("Lunch is at noon", "lunch")
    reply = here("search", VAGUE, "--also", "lunch").ok().stdout
    assert addresses(reply) == ["[default:lunch]", "[default:tyres]"]
    assert ["weak match" in line for line in reply.splitlines()] == [False, True]


def test_a_weak_hit_does_not_hide_that_there_are_matches_elsewhere(cellar):
    cellar.remember("Lunch is at noon", namespace="garden")
    reply = here("search", VAGUE, "--also", "lunch", "--namespace", "default").stdout
    assert addresses(reply) == ["[default:tyres]"]
    assert "matches elsewhere (in garden)" in reply


@pytest.mark.parametrize("tool", ["memory_search", "search_memories"])
def test_the_other_tool_sets_get_none(cellar, start_stdio, tool):
    server = start_stdio(env={"MEMORY_MCP_TOOLS": "all"})
    assert "Winter tyres" in server.call(tool, query="winter tyres")
    assert "Winter tyres" not in server.call(tool, query=VAGUE)


def test_reminders_use_none(cellar, tmp_path, db):
    chat = ChatHere(tmp_path / "shop", {"MEMORY_MCP_DB": db})
    assert "Winter tyres" not in chat.say(VAGUE)
    assert "Winter tyres" in chat.say("Where are the winter tyres?")


@given(st.sampled_from(QUESTIONS), st.booleans(), st.integers(1, 12))
def test_weak_hits_only_ever_fill_up(notes, asked, also, limit):
    hits = notes.search(asked["query"], also=asked["also"] if also else [], limit=limit)
    firm = strong(hits)
    assert hits[: len(firm)] == firm
    assert len(set(keys(hits))) == len(hits) <= min(limit, max(FILLED, len(firm)))


def test_they_answer_everyday_questions_that_strong_hits_miss():
    with notebook(model=str(need_data("static-model-zh-en"))) as memory:
        found = {asked["query"]: memory.search(asked["query"]) for asked in QUESTIONS}
    filled = hit_at_5(lambda asked: places(found[asked["query"]]))
    assert filled >= 0.79
    assert filled > hit_at_5(lambda asked: places(strong(found[asked["query"]])))
