"""The line that leads an assistant to call `remember`, and the setting that turns all injection off."""

import pytest

from support.chat import ChatHere, messages
from support.product import here
from support.talks import briefing, notes

DECISION = "We decided to use PostgreSQL for orders."
STAGING = "The staging database is behind PgBouncer on port 6432"


@pytest.fixture
def shop(tmp_path):
    return tmp_path / "shop"


@pytest.mark.parametrize("saved", [0, 1, 300])
def test_every_briefing_ends_by_saying_when_to_remember(shop, memory, saved):
    memory.import_entries(({"content": f"Note {n} " + "detail " * 40} for n in range(saved)), namespace="shop")
    injected = briefing(shop)
    assert len(injected) <= 4_400
    for told in (injected.removesuffix("</memory-notes>"), memory.summarize(), here("summarize").ok().stdout):
        advice = told.strip().rpartition("\n\n")[2]
        assert all(word in advice for word in ("`remember`", "corrects", "rule", "`replaces`"))


@pytest.mark.parametrize("prompt", ["no, never use default exports in this repo", "这个项目一律用pnpm", DECISION])
def test_a_prompt_s_own_wording_brings_no_advice(shop, prompt):
    assert ChatHere(shop).say(prompt) == ""


def test_no_hook_blocks_a_stop_or_forces_a_turn(shop, memory):
    memory.remember(STAGING, namespace="shop")
    chat = ChatHere(shop)
    chat.say("Connect to the staging database")
    assert list(chat.output) == ["hookSpecificOutput"]
    chat.reply("The cause was a default export; I fixed it. I still need to update the docs.")
    assert chat.output == {}
    chat.end()
    assert chat.output == {}


@pytest.mark.parametrize("forwarded", [False, True])
def test_with_injection_off_nothing_is_told_and_all_is_still_kept(shop, memory, start_server, forwarded):
    memory.remember(STAGING, namespace="shop")
    env = {"MEMORY_MCP_CAPTURE": "all", "MEMORY_MCP_URL": start_server().url if forwarded else None}
    chat = ChatHere(shop, {**env, "MEMORY_MCP_INJECT": "off"})
    prompts = ["Which port is the staging database on?", "never use default exports in this repo", DECISION]
    assert [chat.start(), *map(chat.say, prompts)] == [""] * 4
    assert messages(memory) == prompts
    assert ("shop", DECISION) in notes(memory)

    chat.env["MEMORY_MCP_INJECT"] = "on"
    assert "6432" in chat.say("Connect to the staging database")


def test_injection_is_turned_off_by_a_flag_too_and_a_tool_still_answers(shop, memory):
    memory.remember(STAGING)
    event = {"hook_event_name": "SessionStart", "session_id": "s", "source": "startup"}
    assert "6432" in here("hook", stdin=event).ok().stdout
    assert here("hook", "--inject", "off", stdin=event).ok().stdout == ""
    assert "6432" in here("summarize", env={"MEMORY_MCP_INJECT": "off"}).ok().stdout


def test_a_mistyped_injection_setting_is_named():
    done = here("stats", env={"MEMORY_MCP_INJECT": "no"})
    assert done.returncode
    assert "MEMORY_MCP_INJECT" in done.stderr and "on or off" in done.stderr
