"""A sentence is copied into its message and its conversation's summary. Forgetting it reaches every copy."""

import json

import pytest

from memory_mcp import Memory
from support.chat import ChatHere, everything_on_disk, messages
from support.entrances import Command
from support.product import here
from support.talks import ReleasedChat, briefing, entry_with, notes, quotations, reminder, talk

DECISION = "We decided to use Walrus for the order queue."
RULE = "I prefer Walrus for the order queue."
OTHER = "Why is the checkout test flaky?"
QUESTION = "which order queue do we use, is it Walrus?"


@pytest.fixture
def shop(tmp_path):
    return tmp_path / "shop"


@pytest.fixture(params=[ChatHere, ReleasedChat], ids=["present", "1.0.0"])
def said(request, shop, db):
    """Holds a conversation through one release's hooks, and then opens the store with the present one."""
    opened = []

    def said(*texts):
        talk(shop, *texts, chat=request.param)
        opened.append(Memory(db, upkeep=False, project="shop"))
        return opened[-1]

    yield said
    for memory in opened:
        memory.close()


def ways_that_offer(word, shop):
    """The names of the ways by which an assistant can come upon a word, without asking for what was forgotten."""
    caller = Command(project="shop")
    copies = [
        entry for kind in ("message", "episode") for entry in here("list", "--type", kind, "--json").json()["entries"]
    ]
    replies = {
        "briefing": briefing(shop),
        "reminder": reminder(shop, QUESTION),
        "summarize": caller.call("summarize"),
        "list": caller.call("list") + json.dumps(copies),
        "pending": caller.call("list", status="pending") + caller.call("memory_get_pending"),
        "search": "".join(caller.call("search", query=query) for query in (word, "order queue", "checkout test")),
        "recall": "".join(caller.call("recall", key=entry["address"]) for entry in copies),
        "history": "".join(caller.call("history", key=entry["address"]) for entry in copies),
        "memory_recall": caller.call("memory_recall", query="order queue checkout"),
        "memory_list_episodes": caller.call("memory_list_episodes"),
        "memory_search_by_type": caller.call("memory_search_by_type", entity_type="Episode"),
        "memory_get_episode_detail": "".join(
            caller.call("memory_get_episode_detail", episode_id=episode["id"])
            for episode in caller.json("memory_list_episodes")
        ),
        "mpulse_recall": caller.call("mpulse_recall", query="order queue checkout"),
        "mpulse_timeline": caller.call("mpulse_timeline", projectId="shop"),
        "memory_search": caller.call("memory_search", query="order queue checkout"),
        "memory_get": "".join(caller.call("memory_get", id=entry["address"]) for entry in copies),
        "memory_history": "".join(caller.call("memory_history", id=entry["address"]) for entry in copies),
        "mpulse_relations": "".join(caller.call("mpulse_relations", memoryId=entry["address"]) for entry in copies),
        "memory_list": caller.call("memory_list"),
        "search_memories": caller.call("search_memories", query="order queue checkout"),
        "get_all_memories": caller.call("get_all_memories"),
    }
    return {way for way, reply in replies.items() if word.lower() in reply.lower()}


@pytest.mark.parametrize(("sentence", "status"), [(DECISION, "active"), (RULE, "pending")], ids=["note", "quotation"])
def test_no_copy_of_a_forgotten_sentence_is_offered_until_a_rollback(said, shop, sentence, status):
    memory = said(f"{sentence} {OTHER}", "The cause was a frozen clock.")
    before = ways_that_offer("Walrus", shop)
    assert before >= {"briefing", "reminder", "search", "recall", "list"}
    address = entry_with("Walrus", memory, status=status).address

    memory.forget(address)
    assert ways_that_offer("Walrus", shop) == set()
    assert any(OTHER in hit.entry.content for hit in memory.search("checkout test"))

    memory.rollback(address)
    assert ways_that_offer("Walrus", shop) == before
    assert memory.recall(address).status == status


def test_the_export_tool_has_no_copy_either(said, start_stdio):
    memory = said(f"{DECISION} {OTHER}")
    memory.forget(entry_with("Walrus", memory).address)
    exported = start_stdio().call("export")
    assert "checkout" in exported
    assert "Walrus" not in exported


def test_after_replaces_no_copy_is_current_until_a_rollback(said, shop):
    memory = said(f"{DECISION} {OTHER}", "The cause was a frozen clock.")
    address = entry_with("Walrus", memory).address
    memory.remember("The order queue is NATS", type="decision", replaces=address)
    current = {"briefing", "reminder", "summarize", "search", "list", "memory_recall"}
    assert ways_that_offer("Walrus", shop) & current == set()
    assert "NATS" in reminder(shop, QUESTION)
    memory.rollback(address)
    assert ways_that_offer("Walrus", shop) >= current


def test_a_quotation_can_be_replaced_too(shop, memory):
    talk(shop, RULE)
    memory.remember("The order queue is NATS", replaces=entry_with("Walrus", memory, status="pending").address)
    assert "Walrus" not in briefing(shop) + reminder(shop, QUESTION)


def test_a_captured_note_that_is_corrected_leaves_no_copy_of_its_old_words(shop, memory):
    talk(shop, f"We decided that the order queue of the shop goes on one machine running Walrus. {OTHER}")
    memory.remember("We use NATS for the order queue.", entry_with("Walrus", memory).address)
    assert ways_that_offer("Walrus", shop) == set()


@pytest.mark.parametrize(
    "texts",
    [
        ("pls remember the order queue runs on Walrus",),
        ("订单队列用的是Walrus，记一下",),
        ("We decided to use **Walrus** for the order queue.",),
        ("We decided to use one managed service for all the order queue jobs that do\nnot need order, Walrus.",),
        ("We decided to use Walrus for the order queue" + ", and for much else" * 12 + ".",),
        ("Remember that we still need to move the order queue to Walrus.",),
        (DECISION, f"Noted: {DECISION.lower()} I changed the config."),
    ],
    ids=["request", "Chinese", "emphasis", "wrapped", "cut short", "also a task", "echoed"],
)
@pytest.mark.parametrize("purge", [False, True], ids=["forget", "purge"])
def test_copies_in_other_shapes_go_too(shop, home, memory, texts, purge):
    talk(shop, *texts)
    (memory.purge if purge else memory.forget)(entry_with("Walrus", memory).address)
    assert ways_that_offer("Walrus", shop) == set()
    assert (b"walrus" in everything_on_disk(home).lower()) != purge


def test_forgetting_reaches_every_conversation_that_said_it(shop, memory):
    talk(shop, DECISION, days_ago=2)
    talk(shop, f"{OTHER} {DECISION}")
    memory.forget(entry_with("Walrus", memory).address)
    assert ways_that_offer("Walrus", shop) == set()


def test_a_rejection_outlasts_the_messages_that_it_covers(shop, memory):
    talk(shop, "the order queue should only use Walrus", env={"MEMORY_MCP_MESSAGE_DAYS": 0})
    memory.forget(entry_with("Walrus", memory, status="pending").address)
    assert ChatHere(shop, later=500 * 86_400).start().count("Walrus") == 0
    talk(shop, "the order queue should only use Walrus", days_ago=-500)
    assert quotations(briefing(shop, days_later=500)) == []


def test_asking_again_to_remember_it_undoes_a_forgetting(shop, memory):
    talk(shop, DECISION, days_ago=1)
    memory.forget(entry_with("Walrus", memory).address)
    talk(shop, DECISION)
    assert notes(memory) == [("shop", DECISION)]
    assert DECISION in briefing(shop)


def test_forgetting_one_of_two_equal_notes_leaves_the_other_whole(shop, memory):
    talk(shop, DECISION)
    address = entry_with("Walrus", memory).address
    memory.remember(DECISION, "mine", namespace="shop")
    memory.forget(address)
    assert memory.recall("[shop:mine]").content == DECISION
    assert DECISION in briefing(shop)


def test_a_rule_rejected_in_one_project_still_holds_in_another(shop, tmp_path, memory):
    rule = "always use Walrus for the order queue"
    for folder in (shop, tmp_path / "blog"):
        talk(folder, rule)
    memory.forget(entry_with("Walrus", memory, status="pending", namespace="shop").address)
    assert quotations(briefing(shop)) == []
    assert quotations(briefing(tmp_path / "blog")) == [rule]


def test_forgetting_a_short_note_blanks_no_other_use_of_its_word(shop, memory):
    talk(shop, "Is Walrus any good?")
    memory.remember("Walrus", "pet")
    memory.forget("pet")
    assert messages(memory) == ["Is Walrus any good?"]


@pytest.mark.parametrize(("sentence", "status"), [(DECISION, "active"), (RULE, "pending")], ids=["note", "quotation"])
@pytest.mark.parametrize("forgotten_first", [False, True])
def test_a_purge_erases_the_sentence_from_the_file(said, db, sentence, status, forgotten_first):
    memory = said(f"{sentence} {OTHER}", "The cause was a frozen clock.")
    address = entry_with("Walrus", memory, status=status).address
    if forgotten_first:
        memory.forget(address)
    report = here("forget", address, "--purge", "--json").json()
    assert (report["copies"], report["complete"]) == ([], True)
    holders = [path for path in db.parent.rglob("*") if path.is_file() and b"walrus" in path.read_bytes().lower()]
    assert sorted(map(str, holders)) == sorted(report["backups"])
    assert [OTHER in text for text in messages(memory)] == [True, False]
    assert "checkout" in memory.list(type="episode")[0].content


def test_a_purge_only_names_a_separate_note_with_the_same_text(shop, memory):
    talk(shop, DECISION)
    address = entry_with("Walrus", memory).address
    memory.remember(f"Minutes: {DECISION}", "minutes")
    assert "[default:minutes]" in here("forget", address, "--purge").ok().stdout
    assert memory.recall("minutes").content == f"Minutes: {DECISION}"
    assert not any("Walrus" in text for text in messages(memory))


def test_purging_a_message_erases_what_the_summary_took_from_it(said, db):
    memory = said("Why did Walrus lose the order queue? We still need to ask the Walrus vendor.", "Done.", OTHER)
    memory.purge(entry_with("Walrus", memory, type="message").address)
    assert b"walrus" not in b"".join(path.read_bytes() for path in db.parent.glob("memory.db*")).lower()
    assert messages(memory) == ["Done.", OTHER]


def test_forgetting_a_message_takes_it_out_of_the_summary(shop, memory):
    talk(shop, "Why did Walrus lose the order queue?", "No idea.", OTHER)
    memory.forget(entry_with("Walrus", memory, type="message").address)
    assert ways_that_offer("Walrus", shop) == set()


def test_a_conversation_takes_its_messages_along_and_one_rollback_brings_them_back(said, shop):
    texts = ["Why does the order queue stall?", "The cause was a Walrus timeout.", RULE]
    memory = said(*texts)
    (episode,) = memory.list(type="episode")
    talk(shop, OTHER)
    before = ways_that_offer("Walrus", shop)

    here("forget", episode.address).ok()
    assert messages(memory) == [OTHER]
    assert ways_that_offer("Walrus", shop) == set()

    here("rollback", episode.address).ok()
    assert sorted(messages(memory)) == sorted([*texts, OTHER])
    assert ways_that_offer("Walrus", shop) == before
    assert notes(memory, status="pending") == [("default", RULE)]


def test_that_rollback_restores_the_order_and_leaves_out_what_was_forgotten_by_itself(shop, memory):
    texts = ["First question?", "First answer.", "Second question?", "Second answer."]
    talk(shop, *texts, days_ago=1)
    (episode,) = memory.list(type="episode")
    memory.forget(entry_with("First answer", memory, type="message").address)
    memory.forget(episode.address)
    memory.rollback(episode.address)
    assert messages(memory) == [texts[0], *texts[2:]]


def test_a_note_outlives_its_conversation(shop, memory):
    talk(shop, DECISION)
    memory.forget(memory.list(type="episode")[0].address)
    assert DECISION in briefing(shop)


def test_purging_a_conversation_erases_its_messages_and_quotations(shop, home, memory):
    talk(shop, "Why does the order queue stall?", "The cause was a Walrus timeout.", RULE)
    memory.purge(memory.list(type="episode")[0].address)
    assert b"walrus" not in everything_on_disk(home).lower()
