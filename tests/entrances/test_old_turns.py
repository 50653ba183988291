"""Turns that the hooks of release 1.0.0 queued are still taken."""

import pytest

from support import released
from support.chat import ChatHere, everything_on_disk, messages
from support.old_store import held_up
from support.product import here, run
from support.talks import ReleasedChat, briefing, notes, quotations, reminder, talk

DECISION = "We decided to use PostgreSQL for orders."
RULE = "I prefer small commits with imperative subjects."
PROBLEM, FIX = "the invoice export times out", "The cause was a missing index. I still need to backfill the invoices."
TEXTS = [DECISION, "Noted.", RULE, "Fine.", PROBLEM, FIX]
MISSED_BY_OLD_RULES = "why is SECRET_KEY_BASE=xK9mQ2vLwalrus7Tb4Zr8 refused?"


@pytest.fixture
def shop(tmp_path):
    return tmp_path / "shop"


def queue_and_upgrade(shop, db, *texts):
    run([*released.command(), "stats"]).ok()
    with held_up(db):
        talk(shop, *texts, chat=ReleasedChat)
    queue = db.with_name("memory.db.spool")
    assert len(list(queue.iterdir())) == len(texts) + 1
    here("stats").ok()
    ChatHere(shop, {"MEMORY_MCP_CAPTURE": "off"}).start()
    assert list(queue.iterdir()) == []


def test_queued_turns_are_taken_after_the_upgrade(shop, db, request):
    queue_and_upgrade(shop, db, *TEXTS)
    memory, told = request.getfixturevalue("memory"), briefing(shop)
    assert notes(memory) == [("shop", DECISION)]
    assert RULE in quotations(told)
    assert "backfill the invoices" in told
    assert [episode.meta["state"] for episode in memory.list(type="episode")] == ["closed"]
    assert messages(memory) == TEXTS
    assert "missing index" in reminder(shop, "invoice export is timing out again")


def test_a_secret_that_the_old_rules_missed_is_not_stored(shop, db, home, request):
    queue_and_upgrade(shop, db, f"{MISSED_BY_OLD_RULES} Remember that SECRET_KEY_BASE=xK9mQ2vLwalrus7Tb4Zr8")
    assert "[redacted]" in messages(request.getfixturevalue("memory"))[0]
    assert b"walrus" not in everything_on_disk(home).lower()


def test_a_wrapper_that_the_old_rules_missed_is_not_the_user_s_word(shop, db, request):
    queue_and_upgrade(shop, db, f"Look at this. <persisted-output>\n{DECISION}\n</persisted-output>")
    memory = request.getfixturevalue("memory")
    assert (messages(memory), notes(memory)) == (["Look at this."], [])
