"""What is stored once and found once, though it was said, delivered or copied several times."""

import pytest

from support.chat import ChatHere, messages
from support.product import here
from support.talks import talk

DECISION = "We decided to use PostgreSQL for orders."
QUESTION = "Which database do we use for orders?"


@pytest.fixture
def shop(tmp_path):
    return tmp_path / "shop"


def found(memory, query, **options):
    return [hit.entry.content for hit in memory.search(query, **options)]


@pytest.mark.parametrize("fields", [{}, {"prompt_id": "p1"}], ids=["no id", "id"])
def test_search_never_answers_with_the_prompt_that_was_just_typed(shop, memory, fields):
    memory.remember("Orders are in a PostgreSQL database", namespace="shop")
    chat = ChatHere(shop)
    chat.say(QUESTION, **fields)
    assert found(memory, QUESTION) == ["Orders are in a PostgreSQL database"]
    assert QUESTION not in here("search", "database for orders", "--project", "shop").ok().stdout
    chat.reply("That one.")
    assert QUESTION in found(memory, QUESTION)


def test_nor_with_the_prompts_of_parallel_conversations(shop, memory):
    ChatHere(shop).say(QUESTION)
    ChatHere(shop).say("Back up the orders database")
    assert found(memory, "orders database") == []


def test_a_prompt_that_was_never_answered_is_found_once_its_conversation_is_over(shop, memory):
    talk(shop, QUESTION)
    assert found(memory, "orders database") == [QUESTION]


@pytest.mark.parametrize(
    ("prompt", "query"),
    [
        (DECISION, "PostgreSQL"),
        ("pls remember that orders are kept in PostgreSQL", "PostgreSQL"),
        ("记住，发布只在周二进行", "发布"),
        ("Why is the checkout test flaky?", "checkout test"),
        ("I prefer small commits with imperative subjects.", "small commits"),
    ],
)
def test_copies_of_one_statement_take_one_place(shop, memory, prompt, query):
    for days_ago in (3, 2, 1):
        talk(shop, prompt, days_ago=days_ago)
    assert len(found(memory, query)) == 1


def test_the_place_goes_to_the_note_and_the_others_to_other_answers(shop, memory):
    memory.import_entries([{"content": f"Orders report {n} is sent by mail every week"} for n in range(3)])
    for _ in range(8):
        talk(shop, DECISION)
    hits = found(memory, "PostgreSQL for orders", limit=3, also=["orders"])
    assert hits[0] == DECISION
    assert len(set(hits)) == 3 and all("report" in hit for hit in hits[1:])


def test_a_message_is_still_found_by_what_else_it_says(shop, memory):
    talk(shop, f"{DECISION} Why is the checkout test flaky?", "Right.")
    assert found(memory, "checkout test")[0] == f"{DECISION} Why is the checkout test flaky?"


@pytest.mark.parametrize("word", ["yes", "继续"])
def test_without_an_id_only_an_immediate_repeat_is_a_redelivery(shop, memory, word):
    chat = ChatHere(shop)
    for _ in range(3):
        chat.say(word)
        chat.say(word)
        chat.reply("Done.")
        chat.reply("Done.")
    assert messages(memory) == [word, "Done."] * 3


def test_with_an_id_a_late_redelivery_is_dropped_too(shop, memory):
    chat = ChatHere(shop)
    chat.say("yes", prompt_id="p1")
    chat.reply("Done.", prompt_id="p1")
    chat.say("yes", prompt_id="p1")
    assert messages(memory) == ["yes", "Done."]
