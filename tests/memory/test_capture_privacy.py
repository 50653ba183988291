"""What hooks must not write, and how long they keep the rest."""

import pytest

from support.chat import DAY, ChatHere, command_at, everything_on_disk, messages
from support.loopback import reverse_proxy
from support.old_store import held_up
from support.product import run
from support.talks import talk

DECISION = "We decided to use PostgreSQL for orders."
TOKEN = "ghp_" + "Zq7x" * 9
PEM = "-----BEGIN RSA PRIVATE KEY-----\nMIIEowIBAAKCAQEAwombat0123456789\n-----END RSA PRIVATE KEY-----"
SENSITIVE = (
    f"Remember that the deploy token is {TOKEN}.\n{PEM}\n数据库密码：xiongmao2026\n"
    "TODO: rotate postgres://app:s3cretwalrus@db.invalid/shop\n"
    "<private>We decided to dismiss Quentin.</private> Then restart the zebra worker."
)
TRACES = ("zq7x", "wombat", "xiongmao", "walrus", "quentin")


@pytest.fixture
def shop(tmp_path):
    return tmp_path / "shop"


def traces_in(folder):
    on_disk = everything_on_disk(folder).lower()
    return [trace for trace in TRACES if trace.encode() in on_disk]


@pytest.mark.parametrize("speak", [ChatHere.say, ChatHere.reply])
def test_secrets_and_private_spans_never_reach_the_disk(shop, home, memory, speak):
    chat = ChatHere(shop)
    speak(chat, SENSITIVE)
    chat.end()
    assert "restart the zebra worker" in messages(memory)[0]
    assert traces_in(home) == []


@pytest.mark.parametrize(
    "prompt",
    [
        "Restart it. <private>Quentin is leaving",
        "Restart it. <PRIVATE>Quentin</PRIVATE>",
        "Restart it. <private>a <private>b</private> Quentin</private>",
        "Restart it. <private>" + "Quentin " * 20_000 + "</private>",
        "Restart it. " + "x " * 31_985 + TOKEN,
        "Restart it. <private>see <system-reminder></private></system-reminder> <private>Quentin</private>",
    ],
    ids=["unclosed", "upper case", "nested", "longer than what is kept", "token at the cut", "crossed tags"],
)
def test_awkward_spans_are_removed_too(shop, home, memory, prompt):
    ChatHere(shop).say(prompt)
    assert messages(memory)[0].startswith("Restart it.")
    assert traces_in(home) == []


def test_a_broken_event_is_not_copied_to_the_log(cli, home):
    cli("hook", stdin='{"prompt": "Quentin ' + TOKEN).ok()
    assert everything_on_disk(home)
    assert traces_in(home) == []


def test_facts_mode_keeps_no_messages(shop, home, memory):
    chat = ChatHere(shop, {"MEMORY_MCP_CAPTURE": "facts"})
    chat.say("Why is Quentin's checkout test flaky?")
    chat.say("Send the report to Quentin")
    chat.say(DECISION)
    chat.reply("The wombat fixture leaks state.")
    chat.end()
    assert messages(memory) == []
    assert traces_in(home) == []
    assert DECISION in ChatHere(shop).start()


def test_off_keeps_nothing_but_still_informs(shop, home, memory):
    memory.remember("Never deploy on Fridays", namespace="shop")
    chat = ChatHere(shop, {"MEMORY_MCP_CAPTURE": "off"})
    assert "Fridays" in chat.start()
    chat.say("We decided to hire Quentin. I prefer walrus operators.")
    chat.reply("I still need to feed the wombat.")
    chat.end()
    assert [entry.content for entry in memory.list()] == ["Never deploy on Fridays"]
    assert traces_in(home) == []


def test_the_mode_of_one_project_does_not_touch_another(shop, tmp_path, memory):
    ChatHere(shop, {"MEMORY_MCP_CAPTURE": "off"}).say("Rename the cart module")
    ChatHere(tmp_path / "blog").say("Rename the feed module")
    assert messages(memory) == ["Rename the feed module"]


def test_a_mistyped_mode_keeps_nothing(shop, home):
    ChatHere(shop, {"MEMORY_MCP_CAPTURE": "of"}).say("Ask Quentin")
    assert traces_in(home) == []


@pytest.mark.parametrize(("setting", "still_there", "gone"), [(None, 89, 91), ("0.5", 0.4, 0.6), ("0", 9_000, None)])
def test_messages_expire_while_episodes_and_notes_stay(shop, setting, still_there, gone):
    def types_found(days):
        entries = run(command_at(days * DAY, "export")).json()["entries"]
        return sorted(entry["type"] for entry in entries)

    chat = ChatHere(shop, {"MEMORY_MCP_MESSAGE_DAYS": setting})
    chat.say(DECISION)
    chat.end()
    assert types_found(still_there) == ["decision", "episode", "message"]
    if gone:
        assert types_found(gone) == ["decision", "episode"]


def test_an_expired_message_is_neither_injected_nor_exported(shop):
    talk(
        shop,
        "Why is the sitemap empty?",
        "The sitemap is empty until the crawler has run, which it does once every night.",
    )
    off = {"MEMORY_MCP_CAPTURE": "off"}
    assert "crawler" in ChatHere(shop, off, later=89 * DAY).say("The sitemap is empty again")
    assert ChatHere(shop, off, later=91 * DAY).say("The sitemap is empty again") == ""
    assert "crawler" not in run(command_at(91 * DAY, "export")).ok().stdout


OFF_THE_RECORD = "Draft a letter to Quentin. Don't remember this. Always sign it as Walrus."
ITS_REPLY = "The cause was that Quentin lost the wombat."


@pytest.mark.parametrize(
    "prompt",
    [
        OFF_THE_RECORD,
        "Don't remember this: we decided to dismiss Quentin.",
        "We decided to dismiss Quentin, but don’t remember this",
        "Fix the log\n" + "worker retrying\n" * 5_000 + "Quentin is leaving. Do not remember this.",
        "off the record, Quentin is leaving",
        "Quentin 下个月离职，别记住",
    ],
    ids=["middle", "start", "end", "after a long paste", "other words", "Chinese"],
)
def test_off_the_record_covers_the_prompt_and_its_reply_and_no_more(shop, home, memory, prompt):
    talk(shop, "Rename the cart", "Renamed.", prompt, ITS_REPLY, "Rename the feed", "Done.")
    assert messages(memory) == ["Rename the cart", "Renamed.", "Rename the feed", "Done."]
    assert traces_in(home) == []


def test_it_covers_every_reply_to_that_prompt_but_none_in_another_conversation(shop, home, memory):
    chat, other = ChatHere(shop), ChatHere(shop)
    chat.say(OFF_THE_RECORD)
    other.say("Rename the cart")
    chat.reply(ITS_REPLY)
    other.reply("Renamed.")
    chat.say("<task-notification>The letter is printed.</task-notification>")
    chat.reply("Quentin's letter is printed.")
    assert messages(memory) == ["Rename the cart", "Renamed."]
    assert traces_in(home) == []


def test_it_covers_the_queue_on_disk(shop, home, db, memory):
    memory.remember("The store exists")
    with held_up(db):
        talk(shop, OFF_THE_RECORD, ITS_REPLY, "Rename the cart")
    queue = db.with_name("memory.db.spool")
    assert b"Rename the cart" in everything_on_disk(queue)
    assert traces_in(queue) == []
    ChatHere(shop).start()
    assert messages(memory) == ["Rename the cart"]
    assert traces_in(home) == []


def test_such_a_reply_is_not_sent_to_a_server(shop, home, server):
    with reverse_proxy(server.port) as wire:
        talk(
            shop,
            OFF_THE_RECORD,
            ITS_REPLY,
            "Rename the cart",
            env={"MEMORY_MCP_URL": wire.url, "MEMORY_MCP_CAPTURE": "all"},
        )
    assert "Rename the cart" in wire.everything_seen and "wombat" not in wire.everything_seen
    assert traces_in(home) == []


def test_it_holds_for_the_library(home, memory):
    for role, text in (("user", OFF_THE_RECORD), ("assistant", ITS_REPLY), ("user", "Rename the cart")):
        memory.record("chat", role, text)
    assert messages(memory) == ["Rename the cart"]
    assert traces_in(home) == []


@pytest.mark.parametrize("prompt", ["I don't remember this function, what does it do?", "别记错了端口"])
def test_words_that_only_resemble_that_request_are_kept(shop, memory, prompt):
    talk(shop, prompt, "Right.")
    assert messages(memory) == [prompt, "Right."]
