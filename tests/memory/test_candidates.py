"""A quotation waits for the user's word."""

import pytest

from support.chat import DAY, ChatHere, command_at
from support.product import run
from support.talks import briefing, line_with, notes, quotations, reminder

PREFERENCE = "I prefer small commits with imperative subjects."


@pytest.fixture
def shop(tmp_path):
    return tmp_path / "shop"


@pytest.fixture
def candidate(shop, memory):
    chat = ChatHere(shop)
    chat.say(PREFERENCE)
    chat.reply("Noted.")
    chat.end()
    (entry,) = memory.list(status="pending")
    return entry


def listed(days_later, *filters):
    return [
        entry["content"] for entry in run(command_at(days_later * DAY, "list", "--json", *filters)).json()["entries"]
    ]


def test_a_candidate_is_told_only_as_unconfirmed(candidate, shop, memory):
    assert (candidate.content, candidate.namespace) == (PREFERENCE, "shop")
    assert quotations(briefing(shop)) == [PREFERENCE]
    assert "unconfirmed" in line_with(PREFERENCE, reminder(shop, "Make small commits for this work"))
    assert {hit.entry.type for hit in memory.search("imperative subjects")} == {"message"}


@pytest.mark.parametrize("text", [(PREFERENCE,), ()], ids=["retyped", "by its key alone"])
def test_remember_confirms_it_for_good(candidate, shop, cli, text):
    cli("remember", *text, "--key", candidate.address).ok()
    assert listed(0, "--status", "pending") == []
    told = briefing(shop, days_later=1_000)
    assert PREFERENCE in told and quotations(told) == []


def test_once_rejected_it_is_not_proposed_again(candidate, shop, memory, cli):
    cli("forget", candidate.address).ok()
    ChatHere(shop).say(PREFERENCE)
    assert memory.list(status="pending") == []
    assert notes(memory) == []


@pytest.mark.parametrize(("prompt", "days"), [(PREFERENCE, 400), ("the worker logs warnings", 90)])
def test_a_likely_rule_lapses_after_more_than_a_year_and_another_with_its_message(shop, prompt, days):
    ChatHere(shop).say(prompt)
    assert listed(days - 1, "--status", "pending") == [prompt]
    assert listed(days + 1, "--status", "pending") == []


def test_said_again_it_is_still_one_candidate(candidate, shop, memory):
    ChatHere(shop).say(PREFERENCE)
    assert [entry.id for entry in memory.list(status="pending")] == [candidate.id]


def test_asking_to_remember_it_confirms_it(candidate, shop, memory):
    ChatHere(shop).say(f"Remember that {PREFERENCE}")
    assert memory.list(status="pending") == []
    assert [(entry.content, entry.expires_at) for entry in memory.list(type="rule")] == [(PREFERENCE, None)]


def test_saving_the_same_fact_without_its_key_leaves_no_candidate_to_review(candidate, memory):
    memory.remember(PREFERENCE, type="preference", namespace="shop")
    assert memory.list(status="pending") == []


def test_what_is_known_already_is_not_proposed(shop, memory):
    memory.remember("我喜欢用中文写注释。", type="preference")
    ChatHere(shop).say("我喜欢用中文写注释。")
    assert memory.list(status="pending") == []
