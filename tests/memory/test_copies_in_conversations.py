"""What a conversation leaves behind is told once, in its own project, and not after it was forgotten."""

import pytest

from memory_mcp import Memory
from support.chat import everything_on_disk, messages
from support.entrances import Command
from support.talks import briefing, day, entry_with, line_with, notes, talk


@pytest.fixture
def shop(tmp_path):
    return tmp_path / "shop"


@pytest.fixture
def in_shop(db):
    with Memory(db, upkeep=False, project="shop") as memory:
        yield memory


@pytest.mark.parametrize("way", ["forget", "purge"])
@pytest.mark.parametrize(
    "other", ["the timeout is 300 in tests", "the timeout is 30.5 in tests", "bathe timeout is 30"]
)
def test_forgetting_leaves_longer_words_and_numbers_alone(in_shop, shop, way, other):
    in_shop.remember("The timeout is 30", "timeout")
    talk(shop, other, "I see.", "And by default?", "The timeout is 30.")
    getattr(in_shop, way)("timeout")
    assert messages(in_shop) == [other, "I see.", "And by default?"]


@pytest.mark.parametrize("way", ["forget", "purge"])
def test_a_reply_that_repeats_a_forgotten_fact_in_other_words_goes_too(in_shop, shop, home, way):
    talk(
        shop, "Remember that the staging db is on 54331", "Noted: staging listens on port 54331. Shall I run the tests?"
    )
    getattr(in_shop, way)(entry_with("54331", in_shop).address)
    assert "54331" not in Command(project="shop").call("search", query="staging port") + "".join(messages(in_shop))
    assert (b"54331" in everything_on_disk(home)) == (way == "forget")


def test_the_neighbours_of_a_forgotten_message_are_no_hits(in_shop, shop):
    talk(shop, "We decided to use Walrus for the order queue.", "Understood.", "thanks", "Any time.")
    in_shop.forget(entry_with("Walrus", in_shop).address)
    assert in_shop.search("Walrus order queue") == []


def test_forgetting_names_a_note_that_says_the_same(in_shop):
    in_shop.remember("The staging database is on port 5433", "first")
    in_shop.remember("Staging database port is 5433", "second")
    assert "second] says much the same" in Command(project="shop").call("forget", key="first")


def test_what_replaces_a_projects_note_stays_in_that_project(memory):
    memory.remember("The staging database is on port 5433", "db", namespace="shop")
    Command(project="shop").call("remember", content="Staging moved to port 6432", replaces="[shop:db]")
    assert notes(memory) == [("shop", "Staging moved to port 6432")]


def test_a_summary_dates_two_decisions_on_one_subject(shop):
    talk(shop, "We decided to use Walrus for the order queue.", days_ago=9)
    talk(shop, "We decided to use Kafka for the order queue.", "Noted.", days_ago=2)
    told = Command(project="shop").call("summarize")
    assert day(9) in line_with("use Walrus", told) and day(2) in line_with("use Kafka", told)


def test_another_projects_prompts_and_tasks_are_not_offered(shop, tmp_path):
    talk(shop, "Why does the walrus report crash?", "I still need to rewrite the walrus parser.")
    assert "walrus parser" in briefing(shop)
    elsewhere = Command(project="blog")
    assert "walrus" not in elsewhere.call("search", query="walrus report") + elsewhere.call("summarize")
