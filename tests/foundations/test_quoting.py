"""Which prompts are notes, which sentences can be quoted, and where a reply reports a fix.

data/sentences.jsonl is model-labelled. A label is a type, "remember" (an explicit request, of any type) or "none".
Its negatives were written to sound like facts, so their shares are far above those of ordinary talk.
"""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_mcp import fix_in, note_in, quotations_in
from support.product import TESTS

LINES = (TESTS / "data" / "sentences.jsonl").read_text(encoding="utf-8").splitlines()
LABELLED = [json.loads(line) for line in LINES]


def share(outcomes):
    assert len(outcomes) >= 10
    return sum(outcomes) / len(outcomes)


@pytest.fixture(params=["English", "Chinese"])
def rows(request):
    return [row for row in LABELLED if row["text"].isascii() == (request.param == "English")]


def test_what_becomes_a_note_is_a_request_or_a_decision(rows):
    assert share([row["label"] in ("remember", "decision") for row in rows if note_in(row["text"])[1]]) >= 0.75


def test_almost_every_fact_is_a_note_or_can_be_quoted(rows):
    facts = [row["text"] for row in rows if row["label"] != "none"]
    assert share([bool(note_in(text)[1] or quotations_in(text)) for text in facts]) >= 0.95


@pytest.mark.parametrize(
    ("prompt", "kind", "text"),
    [
        ("We decided to use SQLite", "decision", "We decided to use SQLite"),
        ("我们决定不用全局变量。", "decision", "我们决定不用全局变量。"),
        ("Please remember that the office closes at six.", "note", "the office closes at six."),
        ("记住，我喜欢简短的回答", "rule", "我喜欢简短的回答"),
        ("周五不发版，记一下", "note", "周五不发版"),
        ("Remember I use vim", "note", "I use vim"),
        ("Remember to never push to main", "rule", "to never push to main"),
        ("Remember that PORT = 8080 here", "note", "PORT = 8080 here"),
        ("Remember that my dentist is Dr. Wu.", "note", "my dentist is Dr. Wu."),
        ("Remember this:\nThe office closes at six.", "note", "The office closes at six."),
    ],
)
def test_the_type_and_the_text_of_a_note(prompt, kind, text):
    assert note_in(prompt) == (kind, text)


def test_a_short_line_is_quoted_whole_and_a_long_one_by_sentence():
    short = "You can force-push. Only on your own branch."
    long = [f"We use v1.{number} of the loader, e.g. in config.py, for all the nightly jobs." for number in range(3)]
    assert quotations_in(f"{short}\n```\nI prefer tabs.\n```\n{' '.join(long)}\n{short}") == [short, *long]


def test_a_wrapped_sentence_stays_whole():
    first, second = "In the end, we went for the managed queue for every job that does", "not need ordering."
    assert quotations_in(f"{first}\n{second}") == [f"{first} {second}"]


def test_the_middle_of_a_long_prompt_is_not_quoted():
    lines = [f"Paragraph {number} describes the warehouse." for number in range(40)]
    assert quotations_in("\n".join(lines)) == lines[:6] + lines[-6:]


@pytest.mark.parametrize(
    "text",
    ["```\nWe decided to use Go.", "", "\0\ud800", "ok", "继续", "thanks!", "/compact", "the password is [redacted]"],
)
def test_nothing_comes_of(text):
    assert (note_in(text), quotations_in(text), fix_in(text)) == (("", ""), [], "")


PIECES = [
    "Remember that ",
    "We decided ",
    "记住，",
    "never ",
    "use Go",
    "the cart",
    "测试库",
    ", remember that",
    *".?。 `“",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_nothing_is_reworded(prompt):
    assert all(text in prompt for text in (note_in(prompt)[1], *quotations_in(prompt)))


@pytest.mark.parametrize(
    ("reply", "fix"),
    [
        ("I read the log. The cause was a stale lock. I removed it.", "The cause was a stale lock. I removed it."),
        ("看了日志。原因是缺少索引。", "原因是缺少索引。"),
        ("Renamed the module.", ""),
        ("Could the cause be the cache?", ""),
        ("```\n# the cause was here\n```", ""),
    ],
)
def test_a_fix_begins_where_a_reply_names_the_cause(reply, fix):
    assert fix_in(reply) == fix


@pytest.mark.parametrize("unit", ["a", "a.", "ok ", "“", "we decided ", "记住", "好。", "```\n", "- \n", " "])
def test_the_last_sentence_is_read_after_a_long_run_of_noise(unit):
    text = unit * (2**17 // len(unit)) + "\n\nNever deploy on Fridays."
    assert note_in(text) == ("", "")
    assert quotations_in(text)[-1] == "Never deploy on Fridays."
