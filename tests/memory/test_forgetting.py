"""Forgetting hides the exchange that an entry came from, and its project's earlier copies of it. It hides no more."""

import json

import pytest

from memory_mcp import Memory
from support.chat import ChatHere, everything_on_disk, messages
from support.entrances import Command
from support.product import here
from support.talks import briefing, entry_with, notes, quotations, reminder, talk

DECISION = "We decided to use Walrus for the order queue."
RULE = "I prefer Walrus for the order queue."
OTHER = "Why is the checkout test flaky?"
QUESTION = "is the order queue Walrus?"
ECHO = "Understood, Walrus it is."
FIX = "The cause was a frozen clock in the fixture."


@pytest.fixture
def shop(tmp_path):
    return tmp_path / "shop"


@pytest.fixture
def memory(db):
    with Memory(db, upkeep=False, project="shop") as memory:
        yield memory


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
def test_no_copy_of_a_forgotten_sentence_is_offered_until_a_rollback(memory, shop, sentence, status):
    talk(shop, sentence, ECHO, OTHER, FIX)
    before = ways_that_offer("Walrus", shop)
    assert before >= {"briefing", "reminder", "search", "recall", "list"}
    address = entry_with("Walrus", memory, status=status).address

    memory.forget(address)
    assert ways_that_offer("Walrus", shop) == set()
    assert messages(memory) == [OTHER, FIX]

    memory.rollback(address)
    assert ways_that_offer("Walrus", shop) == before
    assert sorted(messages(memory)) == sorted([sentence, ECHO, OTHER, FIX])
    assert memory.recall(address).status == status


def test_the_export_tool_has_no_copy_either(memory, shop, start_stdio):
    talk(shop, DECISION, ECHO, "Remember that the checkout test is flaky.")
    memory.forget(entry_with("Walrus", memory).address)
    exported = start_stdio().call("export")
    assert "checkout" in exported
    assert "Walrus" not in exported


def test_a_note_that_was_replaced_is_not_told_through_its_exchange(memory, shop):
    talk(shop, DECISION, "Understood: the order queue runs on Walrus, and the workers all read from it.", OTHER, FIX)
    address = entry_with("Walrus", memory).address
    memory.remember("The order queue is NATS", type="decision", replaces=address)
    assert ways_that_offer("Walrus", shop) & {"briefing", "reminder", "summarize"} == set()
    assert "NATS" in reminder(shop, QUESTION)
    assert memory.search("order queue")[0].entry.content == "The order queue is NATS"
    memory.rollback(address)
    assert DECISION in briefing(shop)


def test_a_quotation_can_be_replaced_too(shop, memory):
    talk(shop, RULE, "Noted.")
    memory.remember("The order queue is NATS", replaces=entry_with("Walrus", memory, status="pending").address)
    assert "Walrus" not in briefing(shop) + reminder(shop, QUESTION)


def test_rewording_a_quotation_alters_no_text(shop, memory):
    rule = "Never deploy the storefront on Fridays"
    talk(shop, rule, "All right.")
    address = entry_with(rule, memory, status="pending").address
    memory.remember(f"{rule}, after 3pm", address)
    assert memory.recall(address).content == f"{rule}, after 3pm"
    assert f"{rule}, after 3pm" in briefing(shop)
    assert messages(memory) == [rule, "All right."]


def test_rejecting_two_sentences_leaves_neither(shop, memory):
    first, second = "The Walrus parser is vendored.", "Never edit it in place."
    talk(shop, f"{first} Where is it?", "In lib/.", days_ago=2)
    talk(shop, f"{first} {second}", "Good to know.")
    memory.forget(entry_with(second, memory, status="pending").address)
    assert memory.search(first) == memory.search(second) == []
    assert ways_that_offer("Walrus", shop) == set()


@pytest.mark.parametrize("way", ["forget", "purge"])
def test_it_reaches_no_other_project_no_longer_sentence_and_nothing_later(shop, tmp_path, memory, way):
    elsewhere = ["Use port 8080", "The cause was a clash with the proxy. Use port 8080."]
    longer = "Use port 8080 only for the admin server"
    talk(tmp_path / "blog", *elsewhere, days_ago=3)
    talk(shop, longer, "Fine.", "The proxy is up. Use port 8080.", "Switched.", days_ago=2)
    memory.remember("Use port 8080", "port")
    getattr(memory, way)("port")
    later = "Use port 8080 in tests, and never in production"
    talk(shop, later, "Noted.")
    assert messages(memory, "blog") == elsewhere
    assert messages(memory, "shop") == [longer, "Fine.", later, "Noted."]
    assert later in quotations(briefing(shop))
    assert elsewhere[1] in briefing(tmp_path / "blog")


def test_copies_are_looked_for_once(shop, memory):
    memory.remember("The order queue runs on Walrus.", "queue")
    memory.forget("queue")
    talk(shop, "What do the docs say?", "The order queue runs on Walrus.")
    assert messages(memory) == ["What do the docs say?", "The order queue runs on Walrus."]


def test_an_exchange_comes_back_only_when_nothing_hides_it(shop, memory):
    rules = ["Never restart Walrus at noon.", "Always pack parcels in paper."]
    talk(shop, "\n".join(rules), "Noted.")
    first, second = (entry_with(rule, memory, status="pending").address for rule in rules)
    memory.forget(first)
    assert quotations(briefing(shop)) == rules[1:]
    memory.forget(second)
    memory.rollback(first)
    assert messages(memory) == []
    memory.rollback(second)
    assert messages(memory) == ["\n".join(rules), "Noted."]


def test_a_reply_that_comes_after_the_forgetting_is_hidden_with_its_prompt(shop, memory):
    chat = ChatHere(shop)
    chat.say(DECISION)
    address = entry_with("Walrus", memory).address
    memory.forget(address)
    chat.reply(ECHO)
    assert messages(memory) == []
    memory.rollback(address)
    assert messages(memory) == [DECISION, ECHO]


@pytest.mark.parametrize("kind", [{"status": "pending"}, {"type": "message"}], ids=["quotation", "message"])
def test_rejecting_a_bug_report_keeps_its_fix_and_only_a_purge_takes_that_along(shop, home, memory, kind):
    report = "the checkout test is flaky on Mondays"
    talk(shop, report, FIX)
    address = entry_with(report, memory, **kind).address
    memory.forget(address)
    assert messages(memory) == []
    assert [hit.entry.content for hit in memory.search("frozen clock")] == [FIX]
    assert FIX in reminder(shop, "the checkout test is flaky again")
    memory.purge(address)
    assert [word for word in (b"frozen", b"monday") if word in everything_on_disk(home).lower()] == []


def test_a_purge_takes_the_fix_along_after_the_messages_have_expired(shop, home, memory):
    report = "the checkout test must pass on Mondays"
    talk(shop, report, FIX, days_ago=100)
    assert messages(memory) == [] and memory.search("frozen clock")
    memory.purge(entry_with(report, memory, status="pending").address)
    assert memory.search("frozen clock") == []


def test_a_batch_that_is_undone_brings_its_exchanges_back(shop, memory):
    talk(shop, DECISION, ECHO)
    batch = here("forget", "--type", "decision", "--namespace", "shop", "--yes", "--json").json()["batch"]
    assert messages(memory) == []
    memory.undo(batch)
    assert messages(memory) == [DECISION, ECHO]


@pytest.mark.parametrize("way", ["forget", "purge"])
def test_a_saved_note_takes_along_the_exchange_of_what_it_restated(shop, home, memory, way):
    talk(shop, DECISION, ECHO)
    memory.remember("Decided: the order queue uses Walrus", "queue")
    getattr(memory, way)("queue")
    assert ways_that_offer("Walrus", shop) == set()
    assert (b"walrus" in everything_on_disk(home).lower()) == (way == "forget")


@pytest.mark.parametrize(
    "texts",
    [
        ("pls remember that the order queue runs on Walrus",),
        ("订单队列用的是Walrus，记一下",),
        ("We decided to use **Walrus** for the order queue.",),
        ("We decided to use Walrus for the order queue" + ", and for much else" * 12 + ".",),
        (DECISION, f"Noted: {DECISION.lower()} I changed the config."),
    ],
    ids=["request", "Chinese", "emphasis", "long", "echoed"],
)
@pytest.mark.parametrize("purge", [False, True], ids=["forget", "purge"])
def test_copies_in_other_shapes_go_too(shop, home, memory, texts, purge):
    talk(shop, *texts)
    (memory.purge if purge else memory.forget)(entry_with("Walrus", memory).address)
    assert ways_that_offer("Walrus", shop) == set()
    assert (b"walrus" in everything_on_disk(home).lower()) != purge


def test_forgetting_reaches_every_conversation_that_said_it(shop, memory):
    talk(shop, DECISION, days_ago=2)
    talk(shop, f"{OTHER} {DECISION}", "No idea.")
    talk(shop, f"Look at this list.\n- {DECISION.lower()}")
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


def test_forgetting_a_short_note_hides_no_other_use_of_its_word(shop, memory):
    talk(shop, "Is Walrus any good?")
    memory.remember("Walrus", "pet")
    memory.forget("pet")
    assert messages(memory) == ["Is Walrus any good?"]


@pytest.mark.parametrize(("sentence", "status"), [(DECISION, "active"), (RULE, "pending")], ids=["note", "quotation"])
@pytest.mark.parametrize("forgotten_first", [False, True])
def test_a_purge_erases_the_sentence_from_the_file(memory, shop, db, sentence, status, forgotten_first):
    talk(shop, sentence, ECHO, OTHER, FIX)
    address = entry_with("Walrus", memory, status=status).address
    if forgotten_first:
        memory.forget(address)
    report = here("forget", address, "--purge", "--json").json()
    assert (report["copies"], report["complete"]) == ([], True)
    holders = [path for path in db.parent.rglob("*") if path.is_file() and b"walrus" in path.read_bytes().lower()]
    assert sorted(map(str, holders)) == sorted(report["backups"])
    assert messages(memory) == [OTHER, FIX]


def test_a_purge_only_names_a_separate_note_with_the_same_text(shop, memory):
    talk(shop, DECISION)
    address = entry_with("Walrus", memory).address
    memory.remember(f"Minutes: {DECISION}", "minutes")
    assert "[shop:minutes]" in here("forget", address, "--purge").ok().stdout
    assert memory.recall("minutes").content == f"Minutes: {DECISION}"
    assert not any("Walrus" in text for text in messages(memory))


@pytest.mark.parametrize("way", ["forget", "purge"])
def test_a_message_takes_its_reply_and_its_quotations_along(memory, shop, home, way):
    talk(shop, "Why did Walrus lose the order queue?\nNever trust the Walrus vendor.", "Walrus was full.", OTHER)
    getattr(memory, way)(entry_with("vendor", memory, type="message").address)
    assert messages(memory) == [OTHER]
    assert ways_that_offer("Walrus", shop) == set()
    assert (b"walrus" in everything_on_disk(home).lower()) == (way == "forget")


def test_a_conversation_takes_its_messages_along_and_one_rollback_brings_them_back(memory, shop):
    texts = ["Why does the order queue stall?", "The cause was a Walrus timeout.", RULE]
    talk(shop, *texts)
    (episode,) = memory.list(type="episode")
    talk(shop, OTHER)
    before = ways_that_offer("Walrus", shop)

    here("forget", episode.address).ok()
    assert messages(memory) == [OTHER]
    assert ways_that_offer("Walrus", shop) == set()

    here("rollback", episode.address).ok()
    assert sorted(messages(memory)) == sorted([*texts, OTHER])
    assert ways_that_offer("Walrus", shop) == before
    assert sorted(notes(memory, status="pending")) == [("shop", RULE), ("shop", texts[1])]


def test_that_rollback_restores_the_order_and_leaves_out_what_was_forgotten_by_itself(shop, memory):
    texts = ["First question?", "First answer.", "Second question?", "Second answer."]
    talk(shop, *texts, days_ago=1)
    (episode,) = memory.list(type="episode")
    memory.forget(entry_with("First answer", memory, type="message").address)
    memory.forget(episode.address)
    memory.rollback(episode.address)
    assert messages(memory) == texts[2:]


def test_a_note_outlives_its_conversation(shop, memory):
    talk(shop, DECISION)
    memory.forget(memory.list(type="episode")[0].address)
    assert DECISION in briefing(shop)


def test_purging_a_conversation_erases_its_messages_and_quotations(shop, home, memory):
    talk(shop, "Why does the order queue stall?", "The cause was a Walrus timeout.", RULE)
    memory.purge(memory.list(type="episode")[0].address)
    assert b"walrus" not in everything_on_disk(home).lower()
