"""Words and meaning make one list, in which the stronger evidence wins."""

import json
import urllib.request
from operator import mul

import pytest

from bench.sets import is_chinese, strong
from memory_mcp import Memory
from support.everyday import NOTES, QUESTIONS, hit_at_5, notebook, places
from support.product import PATIENCE
from support.reading import keys
from support.toy_model import Toy

STRANGERS = [
    "Winter tyres are in the cellar",
    "The laptop goes to sleep after ten minutes",
    "Lunch is usually at noon",
    *(f"Invoice {number} was paid" for number in range(60)),
]


@pytest.fixture
def embedded(db):
    def embedded(**notes):
        memory.import_entries({"key": key, "content": content} for key, content in notes.items())
        memory.embed()
        return memory

    with Memory(db, embed=Toy(), upkeep=False) as memory:
        memory.import_entries({"content": content} for content in STRANGERS)
        yield embedded


def test_a_strong_match_by_meaning_beats_weak_ones_by_words(embedded):
    hits = embedded(k1="小狗在厨房").search("where does the pooch usually sleep in winter")
    assert (hits[0].entry.key, hits[0].level) == ("k1", "meaning")


def test_a_strong_match_by_words_is_not_buried_by_meaning(embedded):
    memory = embedded(k1="The vaccination booster is due in March", **{f"d{n}": f"hound {n}" for n in range(30)})
    assert "k1" in keys(memory.search("when is the vaccination booster due in March for pooch", limit=3))


def test_an_exact_match_stays_first(embedded):
    memory = embedded(k1="The truck is parked at gate E4021", k2="Ticket E4022 is open")
    assert keys(memory.search("gate E4021"))[0] == "k1"


def test_both_together_beat_either_alone(embedded):
    memory = embedded(k1="The hound is in the kitchen", k2="The kitchen was painted", k3="小狗很吵")
    found = keys(strong(memory.search("pooch kitchen")))
    assert (found[0], sorted(found)) == ("k1", ["k1", "k2", "k3"])


def test_meaning_answers_when_no_word_is_known_and_other_topics_stay_silent(embedded):
    memory = embedded(k1="小狗在厨房")
    assert keys(strong(memory.search("whereabouts might our beloved pooch snooze"))) == ["k1"]
    assert strong(memory.search("whereabouts might volcanic eruptions occur")) == []


def unit_vectors(url, texts):
    request = urllib.request.Request(url, json.dumps({"input": texts}).encode())
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=4 * PATIENCE) as response:
        vectors = [item["embedding"] for item in json.load(response)["data"]]
    lengths = [sum(map(mul, vector, vector)) ** 0.5 for vector in vectors]
    return {text: [value / length for value in vector] for text, vector, length in zip(texts, vectors, lengths)}


def test_with_a_real_model_the_list_is_no_worse_than_either_half_in_either_language(embed_url):
    vectors = unit_vectors(embed_url, [note["content"] for note in NOTES] + [asked["query"] for asked in QUESTIONS])

    def by_cosine(asked):
        nearness = [sum(map(mul, vectors[asked["query"]], vectors[note["content"]])) for note in NOTES]
        return sorted(range(len(NOTES)), key=nearness.__getitem__, reverse=True)

    with notebook() as words, notebook(embed_url=embed_url) as both:
        for chinese in (False, True):
            questions = [asked for asked in QUESTIONS if is_chinese(asked["query"]) == chinese]
            fused = hit_at_5(lambda asked: places(both.search(asked["query"])), questions)
            assert fused >= hit_at_5(lambda asked: places(words.search(asked["query"])), questions)
            assert fused >= hit_at_5(by_cosine, questions)
