"""The lines that lead an assistant to call `remember`, and the setting that turns all injection off."""

import re

import pytest

from support.chat import ChatHere, messages
from support.product import here
from support.talks import GUIDANCE, briefing, line_with, notes

DECISION = "We decided to use PostgreSQL for orders."
STAGING = "The staging database is behind PgBouncer on port 6432"
MOVED = "fyi the staging database moved to port 7000"


@pytest.fixture
def shop(tmp_path):
    return tmp_path / "shop"


@pytest.mark.parametrize("saved", [0, 1, 300])
def test_every_briefing_ends_by_saying_when_to_remember(shop, memory, saved):
    memory.import_entries(({"content": f"Note {n} " + "detail " * 40} for n in range(saved)), namespace="shop")
    injected = briefing(shop)
    assert len(injected) <= 4_000
    for told in (injected.removesuffix("</memory-notes>"), memory.summarize(), here("summarize").ok().stdout):
        advice = told.strip().rpartition("\n\n")[2]
        assert 2 <= len(advice.splitlines()) <= 3
        assert all(word in advice for word in ("`remember`", "corrects", "decided", "fix", "cause", "`replaces`"))


@pytest.mark.parametrize(
    "prompt",
    [
        "no, never use default exports in this repo",
        "from now on always run the linter before you commit",
        "I prefer small commits with imperative subjects.",
        "这个项目一律用pnpm",
        "以後註釋一律用中文寫",
    ],
)
def test_a_lasting_prompt_gets_one_line_that_says_so(shop, prompt):
    line = line_with(GUIDANCE, ChatHere(shop).say(prompt))
    assert "`remember`" in line
    assert "`replaces`" not in line


@pytest.mark.parametrize(
    "prompt",
    [
        "rename this variable",
        "why does the build always fail?",
        "don't touch this file for now",
        "ugh",
        "帮我看看这个报错",
        "Translate this:\nFrom now on, always lock the door.",
        DECISION,  # the hook saves it
    ],
)
def test_other_prompts_get_no_such_line(shop, prompt):
    assert ChatHere(shop).say(prompt) == ""


@pytest.mark.parametrize("mode", ["all", "facts"])
def test_the_line_names_the_note_that_one_call_then_replaces(shop, memory, mode):
    memory.remember(STAGING, "staging-db", namespace="shop")
    memory.remember("Prices are stored as integer cents", "money", namespace="shop")
    memory.remember("The staging database of the blog is on port 5432", "staging-db", namespace="blog")
    told = ChatHere(shop, {"MEMORY_MCP_CAPTURE": mode}).say(MOVED)
    named = re.findall(r"\[.*?\]", line_with(GUIDANCE, told))
    assert named == ["[shop:staging-db]"]

    here("remember", "The staging database is on port 7000", "--namespace", "shop", "--replaces", *named).ok()
    assert "7000" in briefing(shop)
    assert "6432" not in briefing(shop)


def test_the_line_fits_beside_a_full_reminder(shop, memory):
    entries = ({"content": f"{STAGING}. {n} " + "detail " * 300, "key": f"{n}" * 200} for n in range(9))
    memory.import_entries(entries, namespace="shop")
    told = ChatHere(shop).say("from now on the staging database is always on port 7000")
    assert GUIDANCE in told
    assert len(told) <= 1_500


def test_no_hook_blocks_a_stop_or_forces_a_turn(shop):
    chat = ChatHere(shop)
    chat.say("no, never use default exports in this repo")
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
