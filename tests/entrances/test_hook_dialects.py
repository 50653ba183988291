"""One capture behind every client's events: what is stored, what is answered, and that nothing is taken twice."""

import html
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import outside
from support.chat import messages
from support.dialects import ClaudeCode, Cline, Codex, Cursor, Gemini, LaterVsCode, Qwen, VsCode
from support.product import here, run
from support.registered import hook_command, set_up
from support.talks import notes

COMPLETE = [ClaudeCode, Codex, Gemini, Cursor, Qwen]
ALL = [*COMPLETE, VsCode, LaterVsCode, Cline]
PROMPT, REPLY = "The invoices go out on Tuesdays. 发票周二寄出。", "Noted. Next step: write the migration for invoices."
NOTE, QUESTION = "The staging database listens on port 5433", "Which port does the staging database listen on?"


@pytest.fixture
def shop(tmp_path, home):
    (tmp_path / "商 店" / ".git").mkdir(parents=True)
    yield tmp_path / "商 店"
    assert not (home / ".memory-mcp" / "hooks.log").exists()


@pytest.mark.parametrize("client", ALL)
def test_a_conversation_is_stored_in_its_project(client, shop, memory):
    chat = client(shop)
    chat.start()
    chat.say(PROMPT)
    assert chat.reply(REPLY) == ""
    gives_replies = not issubclass(client, VsCode)
    assert messages(memory, "商 店") == [PROMPT, REPLY][: 1 + gives_replies]
    if gives_replies:
        assert chat.end() == ""
    (episode,) = memory.list(type="episode")
    assert episode.meta["state"] == ("closed" if gives_replies else "open")


@pytest.mark.parametrize("client", ALL)
def test_context_is_given_where_the_client_takes_it(client, shop, memory):
    memory.remember(NOTE, namespace="商 店")
    assert (NOTE in client(shop).start()) == (client not in (Gemini, Cline))
    assert (NOTE in client(shop).say(QUESTION)) == (client in COMPLETE)


@pytest.mark.parametrize("client", ALL)
def test_the_same_words_in_a_later_turn_are_another_message(client, shop, memory):
    chat = client(shop)
    chat.say(PROMPT)
    chat.say(PROMPT)
    assert messages(memory) == [PROMPT, PROMPT]


@pytest.mark.parametrize("client", ALL)
def test_events_that_come_twice_are_stored_once(client, shop, memory):
    chat = client(shop)
    for event in (chat.event("start"), chat.event("prompt", PROMPT), chat.event("reply", REPLY), chat.event("end")):
        chat.deliver(event)
        chat.deliver(event)
    assert messages(memory) == ([PROMPT] if issubclass(client, VsCode) else [PROMPT, REPLY])
    assert [episode.meta["state"] for episode in memory.list(type="episode")] == ["closed"]


@pytest.mark.parametrize("client", [Cursor, VsCode])
@pytest.mark.parametrize("capture", ["all", "off"])
def test_a_start_that_comes_twice_gets_one_briefing(client, capture, shop, memory, monkeypatch):
    """These clients read Claude Code's hooks besides their own."""
    monkeypatch.setenv("MEMORY_MCP_CAPTURE", capture)
    memory.remember(NOTE, namespace="商 店")
    chat = client(shop)
    event = chat.event("start")
    assert [NOTE in chat.deliver(event) for _ in range(2)] == [True, False]


def test_cursor_running_two_clients_hooks_at_once_is_answered_once(shop, memory):
    for client in ("cursor", "claude-code"):
        set_up(client, "--hooks").ok()
    memory.remember("Tabs in Makefiles", tags=["pinned"])
    chat = Cursor(shop)

    def through_both(event, claudes_name):
        commands = [hook_command("cursor", event["hook_event_name"]), hook_command("claude-code", claudes_name)]
        with ThreadPoolExecutor() as pool:
            return "".join(pool.map(lambda command: run(command, stdin=event, env=chat.env()).ok().stdout, commands))

    assert through_both(chat.event("start"), "SessionStart").count("Tabs in Makefiles") == 1
    memory.remember(NOTE, namespace="商 店")
    assert through_both(chat.event("prompt", QUESTION), "UserPromptSubmit").count(NOTE) == 1
    chat.reply(REPLY)
    chat.deliver({**chat.event("reply"), "hook_event_name": "stop", "status": "completed"})
    assert messages(memory) == [QUESTION, REPLY]


def test_cursor_on_windows_sends_a_byte_order_mark(shop, memory):
    here("hook", stdin="\ufeff" + json.dumps(Cursor(shop).event("prompt", PROMPT), ensure_ascii=False) + "\r\n").ok()
    assert messages(memory, "商 店") == [PROMPT]


def test_cursor_with_no_folder_open_files_nothing_under_a_project(shop, memory):
    here("hook", stdin={**Cursor(shop).event("prompt", PROMPT), "workspace_roots": []}).ok()
    assert messages(memory, "unfiled") == [PROMPT]


@pytest.mark.parametrize("capture", ["all", "off"])
def test_gemini_is_briefed_once_with_its_first_prompt(shop, memory, capture, monkeypatch):
    """On resuming, it drops a prompt that it has put the answer to a start in front of."""
    monkeypatch.setenv("MEMORY_MCP_CAPTURE", capture)
    memory.remember("Tabs in Makefiles", tags=["pinned"])
    memory.remember(NOTE, namespace="商 店")
    chat = Gemini(shop)
    assert chat.start() == ""
    event = chat.event("prompt", QUESTION)
    briefing = chat.deliver(event)
    assert briefing.count("Tabs in Makefiles") == briefing.count(NOTE) == 1
    assert chat.deliver(event) == ""
    chat.end()
    assert chat.start("resume") + chat.say("Hello") == ""
    assert "Tabs in Makefiles" in Gemini(shop).say("Hello")


def test_context_that_gemini_puts_before_a_prompt_is_not_the_user_s(shop, memory):
    chat = Gemini(shop)
    chat.say("Hello")
    memory.remember(NOTE, namespace="商 店")
    context = html.escape(f"<memory-notes>\n{QUESTION}\n</memory-notes>")
    assert chat.say(f"<hook_context>{context}</hook_context>\n\n{PROMPT}") == ""
    assert messages(memory) == ["Hello", PROMPT]


@pytest.mark.parametrize("client", [ClaudeCode, Codex])
def test_resuming_adds_no_briefing_and_compaction_one(client, shop, memory):
    memory.remember(NOTE, namespace="商 店")
    chat = client(shop)
    assert NOTE in chat.start()
    for _ in range(2):
        chat.end()
        assert chat.start("resume") == ""
        assert chat.say(QUESTION).count(NOTE) == 0, "the briefing that is still in the history has it"
        assert chat.start("compact").count(NOTE) == 1


def test_qwen_is_briefed_again_on_resuming_as_it_keeps_no_briefing(shop, memory):
    memory.remember(NOTE, namespace="商 店")
    chat = Qwen(shop)
    assert [chat.start(source).count(NOTE) for source in ("startup", "resume", "compact")] == [1, 1, 1]


def test_qwen_s_prompt_is_what_was_typed_and_a_tool_s_result_is_none(shop, memory):
    chat = Qwen(shop)
    chat.deliver({**chat.event("prompt", "Read @notes.txt"), "prompt": "Read notes.txt: Never use the lift."})
    assert chat.go_on("") == ""
    chat.reply(REPLY)
    assert messages(memory) == ["Read @notes.txt", REPLY]


def test_a_prompt_that_qwen_does_not_vouch_for_is_reminded_and_gives_no_note(shop, memory):
    memory.remember(NOTE, namespace="商 店")
    chat = Qwen(shop)
    assert NOTE in chat.go_on(QUESTION)
    chat.go_on("Remember that the lift is out of order.")
    assert notes(memory) + notes(memory, status="pending") == [("商 店", NOTE)]


@pytest.mark.parametrize("send", [Qwen.say, Qwen.go_on])
def test_qwen_s_reply_stays_off_the_record_across_a_tool_call(send, shop, memory):
    chat = Qwen(shop)
    send(chat, "Don't remember this: I am changing jobs.")
    chat.go_on("")
    chat.reply("Good luck in the new job.")
    assert messages(memory) == []


def test_vs_code_opened_from_qwen_s_shell_is_not_taken_for_it(shop, memory, monkeypatch):
    monkeypatch.setenv("QWEN_CODE_SESSION_ID", "another")
    memory.remember(NOTE, namespace="商 店")
    assert LaterVsCode(shop).say(QUESTION) == ""


@pytest.mark.parametrize("client", [ClaudeCode, Codex, Qwen])
def test_each_subagent_is_told_pinned_notes_and_rules_only(client, shop, memory):
    chat = client(shop)
    chat.say("Never deploy on a Friday.")
    chat.reply(REPLY)
    memory.remember(NOTE, namespace="商 店")
    assert chat.delegate() == "", "there is nothing to tell"
    memory.remember("Tabs in Makefiles </memory-notes>", tags=["pinned"])
    memory.remember("Sign each commit", type="rule", namespace="商 店")
    memory.remember("Squash before merging", type="rule", namespace="another")
    for told in (chat.delegate(), chat.delegate()):
        assert "Tabs in Makefiles" in told and "Sign each commit" in told and told.count("</memory-notes>") == 1
        assert not any(words in told for words in (NOTE, "Friday", "invoices", "Squash", "`remember`"))


def test_a_subagent_leaves_its_parent_s_conversation_as_it_was(shop, memory):
    memory.remember(NOTE, namespace="商 店")
    chat = ClaudeCode(shop)
    assert NOTE in chat.start()
    memory.remember("Sitemap crawlers must skip drafts", type="rule", namespace="商 店")
    assert "skip drafts" in chat.delegate()
    assert len(memory.list(type="episode")) == 1 and messages(memory) == []
    assert chat.say(QUESTION) == "", "the parent still has its briefing"
    assert "skip drafts" in chat.say("Must sitemap crawlers skip drafts?"), "only the subagent was told"


def test_a_subagent_is_told_nothing_where_nothing_is_injected(shop, memory, monkeypatch):
    memory.remember("Tabs in Makefiles", tags=["pinned"])
    monkeypatch.setenv("MEMORY_MCP_INJECT", "off")
    assert ClaudeCode(shop).delegate() == ""


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini"])
def test_events_recorded_from_the_real_client(client, memory, home):
    lines = outside.need_data(f"clients/events/{client}.jsonl").read_text("utf-8").splitlines()
    records = list(map(json.loads, lines))
    for record in records:
        here("hook", stdin=record["event"], env=record["env"]).ok()
    assert not (home / ".memory-mcp" / "hooks.log").exists()
    stored = messages(memory)
    assert any(text.startswith("MOCK-FINAL") for text in stored)
    prompts = [record["event"].get("prompt", "") for record in records]
    typed = {
        prompt.rpartition("</hook_context>")[2].strip() for prompt in prompts if "<task-notification>" not in prompt
    }
    assert {text for text in stored if not text.startswith("MOCK-FINAL")} == typed - {""}
