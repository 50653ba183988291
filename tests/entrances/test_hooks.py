"""What hooks store: messages and episodes."""

import json

import pytest

from support.chat import MINUTE, Chat, ChatHere, command_at, messages
from support.product import run, wait_for

DECISION = "We decided to use PostgreSQL for orders."


@pytest.fixture
def shop(tmp_path):
    return tmp_path / "shop"


def episodes(memory):
    return sorted(memory.list(type="episode"), key=lambda episode: episode.id)


@pytest.mark.parametrize("query", ["orders", "what did we pick for orders?", "发布"])
def test_a_fact_ranks_above_the_conversation_that_it_came_from(shop, memory, query):
    chat = Chat(shop)
    chat.say(DECISION)
    chat.say("记住，发布只在周二。")
    chat.reply("I still need to add an index on orders.")
    chat.end()
    assert memory.search(query)[0].entry.type in ("decision", "note", "rule")


def test_a_conversation_is_stored_and_its_episode_copies_none_of_it(shop, memory):
    chat = Chat(shop)
    reply = "I froze the clock:\n```python\nwith freeze():\n    run()\n```\nI still need to add an index on orders."
    assert "No memories yet." in chat.start()
    chat.say("Why is the checkout test flaky?")
    assert chat.reply(reply) == ""
    chat.say(DECISION)
    assert chat.end() == ""

    (episode,) = episodes(memory)
    assert (episode.namespace, episode.meta["state"]) == ("shop", "closed")
    assert [word for word in ("checkout", "PostgreSQL", "index") if word in repr(episode)] == []
    stored = memory.list(type="message", sort="oldest")
    assert [entry.content for entry in stored] == ["Why is the checkout test flaky?", reply, DECISION]
    assert [entry.meta["role"] for entry in stored] == ["user", "assistant", "user"]
    (decision,) = memory.list(type="decision")
    assert decision.source
    assert {(entry.namespace, entry.episode) for entry in [*stored, decision]} == {("shop", episode.key)}


def test_a_chinese_conversation_is_kept_whatever_the_console_s_encoding(tmp_path, memory):
    chat = Chat(tmp_path / "博客", env={"PYTHONIOENCODING": "gbk"})
    chat.say("帮我看一下为什么首页加载很慢🎉")
    chat.say("我们决定用 Redis 做缓存，不用 Memcached。")
    chat.reply("缓存已经加好了。还需要给缓存加失效逻辑。")
    chat.end()
    assert "首页加载很慢🎉" in messages(memory)[0]
    assert "不用 Memcached" in Chat(tmp_path / "博客", env={"PYTHONIOENCODING": "ascii"}).start()


def test_a_conversation_in_which_nothing_happened_leaves_nothing(shop, memory):
    chat = ChatHere(shop)
    chat.start()
    chat.end()
    assert memory.list() == []


def test_the_assistant_s_words_are_never_facts(shop, memory):
    ChatHere(shop).reply(f"{DECISION} Remember that the port is 8080. I prefer tabs.")
    assert [entry.type for entry in memory.list()] == ["episode"]
    assert memory.list(status="pending") == []


def test_outside_a_project_conversations_are_unfiled(home, memory):
    ChatHere(home, env={"CLAUDE_PROJECT_DIR": None}).say("Why is the checkout test flaky?")
    assert {entry.namespace for entry in memory.list() + memory.list(type="message")} == {"unfiled"}


def test_the_project_is_found_from_the_event_s_folder(shop, memory):
    (shop / ".git").mkdir(parents=True)
    ChatHere(shop / "src" / "cart", env={"CLAUDE_PROJECT_DIR": None}).say(DECISION)
    assert memory.list(type="decision")[0].namespace == "shop"


def test_interleaved_conversations_never_mix(shop, memory):
    first, second = ChatHere(shop), ChatHere(shop)
    first.say("Why is the checkout test flaky?")
    second.say("Translate the landing page into German")
    first.reply("I still need to freeze the clock.")
    second.say(DECISION)
    first.end()
    assert [episode.meta["state"] for episode in episodes(memory)] == ["closed", "open"]
    second.end()

    one, two = episodes(memory)
    assert [entry.episode for entry in memory.list(type="message", sort="oldest")] == [one.key, two.key] * 2


def test_a_resumed_conversation_continues_its_episode(shop, memory):
    chat = ChatHere(shop)
    chat.say("Why is the checkout test flaky?")
    chat.end()
    chat.start("resume")
    assert episodes(memory)[0].meta["state"] == "open"
    chat.say("Translate the landing page into German")
    chat.end()
    (episode,) = episodes(memory)
    assert [entry.episode for entry in memory.list(type="message")] == [episode.key] * 2


def test_an_abandoned_episode_is_closed_by_a_later_hook(shop, tmp_path, memory):
    ChatHere(shop).say("Why is the checkout test flaky?")
    ChatHere(tmp_path / "blog", later=5 * MINUTE).start()
    assert episodes(memory)[0].meta["state"] == "open"
    ChatHere(tmp_path / "blog", later=180 * MINUTE).start()
    assert episodes(memory)[0].meta["state"] == "closed"
    assert messages(memory) == ["Why is the checkout test flaky?"]


def test_an_abandoned_episode_is_closed_by_a_server(shop, memory, start_stdio):
    ChatHere(shop, later=-180 * MINUTE).say("Why is the checkout test flaky?")
    start_stdio()
    wait_for(lambda: episodes(memory)[0].meta["state"] == "closed")
    assert messages(memory) == ["Why is the checkout test flaky?"]


@pytest.mark.parametrize(("prompt", "status"), [(DECISION, "active"), ("I prefer small commits.", "pending")])
def test_an_event_delivered_five_times_is_stored_once(shop, memory, prompt, status):
    chat = ChatHere(shop)
    for _ in range(5):
        chat.say(prompt)
    assert messages(memory) == [prompt]
    assert [entry.version for entry in memory.list(status=status) if entry.type != "episode"] == [1]


def test_the_same_words_typed_twice_are_two_messages(shop, memory):
    chat = ChatHere(shop)
    chat.say("run the migration", prompt_id="first")
    chat.say("run the migration", prompt_id="second")
    assert messages(memory) == ["run the migration"] * 2


def test_injected_text_fed_back_is_never_stored(shop, memory):
    memory.remember(DECISION, "orders-db", namespace="shop")
    briefing, reminder = ChatHere(shop).start(), ChatHere(shop).say("Is PostgreSQL right for orders?")
    assert DECISION in briefing
    assert DECISION in reminder
    chat = ChatHere(shop)
    chat.say(f"{briefing}\nRename the cart module")
    chat.say(f"<system-reminder>{reminder}</system-reminder>")
    chat.reply(reminder)
    assert messages(memory) == ["Is PostgreSQL right for orders?", "Rename the cart module"]
    assert memory.list(type="decision") == []


def test_text_that_the_client_generated_is_not_stored(shop, memory):
    chat = ChatHere(shop)
    chat.say("[Request interrupted by user for tool use]")
    chat.say("<command-name>/clear</command-name>\n<local-command-stdout>We decided on X.</local-command-stdout>")
    chat.say("<ide_selection>We decided to use Oracle.</ide_selection>Explain the selected lines")
    assert messages(memory) == ["Explain the selected lines"]


def test_a_prompt_that_only_mentions_a_client_s_tag_is_kept_whole(shop, memory):
    prompt = f"Our parser chokes on the `<command-name>` tag. {DECISION}"
    ChatHere(shop).say(prompt)
    assert messages(memory) == [prompt]


def test_a_huge_prompt_is_stored_in_part(shop, memory):
    ChatHere(shop).say("Explain this log\n" + "12:00:01 worker retrying job 7\n" * 60_000)
    (stored,) = messages(memory)
    assert stored.startswith("Explain this log")
    assert stored.endswith("…")


def transcript_line(kind, uuid, content, reply_id=None, **fields):
    return json.dumps({"type": kind, "uuid": uuid, "message": {"id": reply_id, "content": content}, **fields})


def text(words):
    return [{"type": "text", "text": words}]


def test_the_transcript_is_the_fallback_for_a_reply(shop, tmp_path, memory):
    lines = [
        transcript_line("assistant", "a0", text("An older reply."), "m0"),
        transcript_line("user", "u1", "Fix the cart"),
        transcript_line("assistant", "a1", [{"type": "tool_use", "id": "t", "input": {}}], "m1"),
        transcript_line("user", "u2", [{"type": "tool_result", "content": "tool output"}]),
        transcript_line("assistant", "a2", [{"type": "thinking", "thinking": "Hmm."}, *text("购物车 is fixed.")], "m2"),
        "not json",
        *[transcript_line("assistant", "a3", text("Totals round down now."), "m2")] * 2,
        transcript_line("assistant", "s1", text("A subagent's words."), "m3", isSidechain=True),
        '{"type": "summary"}',
        '{"type": "assistant", "mess',
    ]
    (transcript := tmp_path / "chat.jsonl").write_text("\n".join(lines), encoding="utf-8")
    ChatHere(shop).send("Stop", transcript_path=str(transcript))
    ChatHere(shop).reply("From the event.", transcript_path=str(transcript))
    assert messages(memory) == ["购物车 is fixed.\nTotals round down now.", "From the event."]


def test_a_lagging_or_missing_transcript_gives_no_reply(shop, tmp_path, memory):
    lines = [transcript_line("assistant", "a0", text("An older reply."), "m0"), transcript_line("user", "u1", "Go on")]
    (transcript := tmp_path / "chat.jsonl").write_text("\n".join(lines))
    for path in (transcript, tmp_path / "gone.jsonl", tmp_path):
        ChatHere(shop).send("Stop", transcript_path=str(path))
    assert messages(memory) == []


def test_other_events_are_ignored(shop, db):
    event = {"hook_event_name": "PreCompact", "session_id": "s", "trigger": "auto"}
    assert run(command_at(0, "hook"), stdin=event).ok().stdout == ""
    assert not db.exists()
