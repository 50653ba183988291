"""Everyday questions find their notes, and only those on another topic find no strong hit."""

from statistics import mean

import pytest

from bench.sets import strong
from bench.unrelated import CHINESE_WITHOUT_COMPUTING, ENGLISH_WITHOUT_COMPUTING
from support.everyday import QUESTIONS, hit_at_5, notebook, places


@pytest.fixture(scope="module")
def plain():
    with notebook() as memory:
        yield memory


@pytest.fixture(scope="module")
def with_keywords():
    with notebook(keywords=True) as memory:
        yield memory


def test_most_are_answered_as_they_are(plain):
    assert hit_at_5(lambda asked: places(plain.search(asked["query"]))) >= 0.7


def test_keywords_answer_nearly_all(with_keywords):
    assert hit_at_5(lambda asked: places(with_keywords.search(asked["query"]))) >= 0.93


def test_other_wordings_answer_nearly_all(plain):
    assert hit_at_5(lambda asked: places(plain.search(asked["query"], also=asked["also"]))) >= 0.97


def test_a_note_s_own_words_always_find_it(plain, with_keywords):
    literal = [asked for asked in QUESTIONS if asked["kind"] == "keyword"]
    assert hit_at_5(lambda asked: places(plain.search(asked["query"])), literal) == 1
    assert hit_at_5(lambda asked: places(with_keywords.search(asked["query"])), literal) == 1


def test_silence_is_for_other_topics(plain):
    """Either half is easily met at the cost of the other."""

    def silent(queries):
        return mean(not strong(plain.search(query)) for query in queries)

    assert silent(asked["query"] for asked in QUESTIONS) <= 0.22
    assert silent(ENGLISH_WITHOUT_COMPUTING) >= 0.75
    assert silent(CHINESE_WITHOUT_COMPUTING) >= 0.75


@pytest.mark.parametrize(
    ("query", "word"),
    [
        ("sqlc 是干什么用的，当初为啥选它", "sqlc"),
        ("remind me whereabouts that wretched keepalive thingy got tweaked", "keepalive"),
        ("這個 Atlas 到底是拿來幹嘛的", "Atlas"),
    ],
)
def test_a_rare_name_is_found_among_words_that_no_note_has(plain, query, word):
    assert any(word.lower() in hit.entry.content.lower() for hit in plain.search(query, limit=5))
