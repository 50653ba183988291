"""Facts and open items are picked out of what people type, and junk is not.

data/distilling.jsonl is model-labelled. A label is a type, "remember" (an explicit request, of any type) or "none".
Its negatives were written to sound like facts, so their shares are far above those of ordinary talk.
"""

import json

import pytest

from memory_mcp import distill, open_items
from support.product import TESTS

LINES = (TESTS / "data" / "distilling.jsonl").read_text(encoding="utf-8").splitlines()
LABELLED = [json.loads(line) for line in LINES]


def share(outcomes):
    assert len(outcomes) >= 20
    return sum(outcomes) / len(outcomes)


def found(text):
    return [finding.sentence for finding in distill(text)]


@pytest.fixture(params=["English", "Chinese"])
def rows(request):
    return [row for row in LABELLED if row["text"].isascii() == (request.param == "English")]


def test_what_is_saved_unasked_is_right(rows):
    saved = [(row["label"], finding) for row in rows for finding in distill(row["text"]) if finding.certain]
    assert share([label in ("remember", finding.type) for label, finding in saved]) >= 0.95


@pytest.mark.parametrize("label", ["remember", "decision", "preference"])
def test_most_requests_decisions_and_rules_are_caught(rows, label):
    assert share([bool(distill(row["text"])) for row in rows if row["label"] == label]) >= 0.85


@pytest.mark.parametrize("label", ["architecture", "file", "concept", "habit"])
def test_the_other_types_of_the_episodes_tools_still_have_candidates(label):
    assert share([bool(distill(row["text"])) for row in LABELLED if row["label"] == label]) >= 0.5


def test_most_negatives_are_not_even_quoted(rows):
    """A quotation is marked as unconfirmed, so a wrong one costs only room."""
    assert share([bool(distill(row["text"])) for row in rows if row["label"] == "none"]) <= 0.45


def test_findings_are_whole_sentences_of_the_right_type(rows):
    facts = [row for row in rows if row["label"] not in ("none", "remember")]
    pairs = [(row, finding) for row in facts for finding in distill(row["text"])]
    assert all(finding.sentence == row["text"] for row, finding in pairs)
    assert share([finding.type == row["label"] for row, finding in pairs]) >= 0.85


@pytest.mark.parametrize(
    ("text", "kind", "sentence", "certain"),
    [
        ("We decided to use SQLite", "decision", "We decided to use SQLite", True),
        ("我们决定不用全局变量。", "decision", "我们决定不用全局变量。", True),
        ("禁止使用全局变量。", "preference", "禁止使用全局变量。", False),
        ("Please remember that the office closes at six.", "note", "the office closes at six.", True),
        ("Remember:\n- the office closes at six", "note", "the office closes at six", True),
        ("记住，我喜欢简短的回答", "preference", "我喜欢简短的回答", True),
        ("Remember that the VPN is down today.", "note", "the VPN is down today.", False),
        ("周五不发版，记一下", "note", "周五不发版", True),
        ("Remember I use vim", "note", "I use vim", True),
        ("Remember that PORT = 8080 here", "note", "PORT = 8080 here", True),
        ("Remember that my dentist is Dr. Wu.", "note", "my dentist is Dr. Wu.", True),
        ("Remember this:\nThe office closes at six.", "note", "The office closes at six.", True),
    ],
)
def test_single_findings(text, kind, sentence, certain):
    assert [(each.type, each.sentence, each.certain) for each in distill(text)] == [(kind, sentence, certain)]


@pytest.mark.parametrize(
    "text",
    [
        "Add a back button and remember the scroll position.",
        "记住用户上次选择的语言",
        "The customer wrote: we decided to cancel the contract.",
        "She said: remember that the office closes at six.",
    ],
)
def test_a_feature_request_or_reported_speech_is_not_certain(text):
    assert [finding for finding in distill(text) if finding.certain] == []


@pytest.mark.parametrize(
    "text",
    [
        "gave up on celery. rq from this sprint onward, far less to babysit",
        "报表那套换 duckdb 了 pandas 吃内存太厉害 扛不住",
    ],
)
def test_a_short_explanation_without_a_cue_is_quoted_as_unlikely(text):
    assert [(each.sentence, each.likely) for each in distill(text)] == [(text, False)]


def test_facts_are_lifted_out_of_a_longer_message():
    fact = "We decided to use v1.2 of the loader, e.g. in config.py."
    assert found(f"Thanks! {fact} Can you wire it up?\n```\nI prefer tabs.\n```\n好。我习惯先写测试。继续") == [
        fact,
        "我习惯先写测试。",
    ]


def test_a_wrapped_sentence_stays_whole():
    first, second = "We decided to use the managed queue for every job that does", "not need ordering."
    assert found(f"In the end, {first}\n{second}") == [f"In the end, {first} {second}"]


@pytest.mark.parametrize(
    "text", ["```\nWe decided to use Go.", 'She wrote "Fine. We decided to use Go. Bye." to me.', "", "\0\ud800"]
)
def test_nothing_comes_of(text):
    assert distill(text) == []


def test_findings_are_few_distinct_and_the_certain_ones_come_first():
    likes = [f"I prefer style {number}." for number in range(12)]
    assert found(" ".join([likes[0], *likes, "We decided to use Go."])) == ["We decided to use Go.", *likes[:7]]


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("The parser is done. We still need to document it.", ["We still need to document it."]),
        ("TODO: handle empty files", ["TODO: handle empty files"]),
        ("I haven't tested it on Windows yet.", ["I haven't tested it on Windows yet."]),
        ("Let's do the cache tomorrow.", ["Let's do the cache tomorrow."]),
        ("Done:\n- parser\n\nNext steps:\n1. Add tests\n2. Ship it\n\nThanks.\n- other", ["Add tests", "Ship it"]),
        ("## Remaining\n\n- **docs** for `run`\n## Changed\n- parser", ["docs for `run`"]),
        ("- [x] parser\n- [ ] printer", ["printer"]),
        ("登录做完了。注册还没写。导出明天再弄。", ["注册还没写。", "导出明天再弄。"]),
        ("待办：\n1、补测试\n2、更新文档", ["补测试", "更新文档"]),
        ("What is the next step?", []),
        ("Nothing is left to do.", []),
        ("Remaining:\n- None", []),
        ("Changes to the Next.js app:\n- new header", []),
        ("Build a todo list app.", []),
        ("```python\n# TODO: tidy\n```", []),
    ],
)
def test_open_items(text, items):
    assert open_items(text) == items


@pytest.mark.parametrize("unit", ["a", "a.", "ok ", "“", "we decided ", "记住", "好。", "```\n", "- \n", " "])
def test_the_last_sentence_is_read_after_a_long_run_of_noise(unit):
    text = unit * (2**17 // len(unit)) + "\n\nWe decided to use Go. We still need to test it."
    assert found(text) == ["We decided to use Go."]
    assert open_items(text) == ["We still need to test it."]
