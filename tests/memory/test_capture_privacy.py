"""What hooks must not write, and how long they keep the rest."""

import pytest

from support.chat import DAY, ChatHere, command_at, everything_on_disk, messages
from support.product import run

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
    chat.say(f"Why is Quentin's checkout test flaky? {DECISION}")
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
def test_messages_expire_while_summaries_and_facts_stay(shop, setting, still_there, gone):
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
    ChatHere(shop).reply("The sitemap was empty because the crawler skipped drafts; I fixed crawler.py.")
    off = {"MEMORY_MCP_CAPTURE": "off"}
    assert "crawler" in ChatHere(shop, off, later=89 * DAY).say("The sitemap is empty again")
    assert ChatHere(shop, off, later=91 * DAY).say("The sitemap is empty again") == ""
    assert "crawler" not in run(command_at(91 * DAY, "export")).ok().stdout
