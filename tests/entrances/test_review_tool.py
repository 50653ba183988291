"""A review through each entrance, and the places that say how much is waiting."""

import json
import re

import pytest

from support.entrances import Refused, every_entrance_with_sets
from support.product import here
from support.reviewing import NOTE, SAID, first_id, review, say, shop, waiting
from support.talks import notes
from support.transcripts import write_transcript

IN_SHOP = {"MEMORY_MCP_PROJECT": "shop"}


@pytest.fixture
def memory():
    with shop() as memory:
        say(memory, SAID)
        yield memory


def name_and_source(reply):
    if reply.startswith("{"):
        batch = json.loads(reply)
        return batch["batch"], batch["messages"][0]["id"]
    return re.search(r'batch="(.+?)"', reply)[1], first_id(reply)


@every_entrance_with_sets
def test_a_batch_is_given_refused_answered_and_undone(memory, enter):
    caller = enter(project="shop")
    given = caller.call("review")
    assert SAID in given
    batch, source = name_and_source(given)
    good = {"from": source, "key": "exports", "content": NOTE, "type": "rule", "tags": ["style"], "details": "Why"}
    with pytest.raises(Refused, match=r"Change 2 \(baseless\)"):
        caller.call("review", batch=batch, changes=[good, {"key": "baseless", "content": "A guess"}])
    assert notes(memory) == []
    assert "[shop:exports]" in caller.call("review", batch=batch, changes=[good])
    assert (memory.recall("exports").tags, memory.recall("exports").details) == (("style",), "Why")
    assert SAID in caller.call("recall", key="exports")
    caller.call("rollback", batch=batch)
    assert notes(memory) == []


@every_entrance_with_sets
def test_an_empty_list_closes_a_batch_and_a_missing_one_does_not(memory, enter):
    caller = enter(project="shop")
    batch, source = name_and_source(caller.call("review"))
    with pytest.raises(Refused, match="changes is required"):
        caller.call("review", batch=batch)
    with pytest.raises(Refused, match="batch is required"):
        caller.call("review", changes=[{"from": source, "content": NOTE}])
    with pytest.raises(Refused, match="No batch"):
        caller.call("review", batch="made-up", changes=[])
    assert waiting(memory) == 1
    caller.call("review", batch=batch, changes=[])
    assert waiting(memory) == 0


def test_the_command_s_json(memory):
    batch = here("review", "--json", env=IN_SHOP).json()
    (message,) = batch["messages"]
    assert (type(message["id"]), message["role"], message["text"], batch["notes"]) == (int, "user", SAID, [])
    assert here("review", "--json", env=IN_SHOP).json() == {"batch": None, "messages": [], "notes": []}


@pytest.mark.parametrize("form", [str, "id {}".format, lambda number: [number]])
def test_a_source_may_be_written_as_models_write_it(memory, start_stdio, form):
    server = start_stdio(env=IN_SHOP)
    batch, source = name_and_source(server.call("review"))
    server.call("review", batch=batch, changes=[{"from": form(source), "content": NOTE}])
    assert notes(memory) == [("shop", NOTE)]


@pytest.mark.parametrize("entrance", ["stdio", "command", "route"])
def test_a_forget_that_says_false_in_words_forgets_nothing(memory, enter):
    memory.remember("Default exports are fine", "old")
    caller = enter(project="shop")
    batch, source = name_and_source(caller.call("review"))
    caller.call("review", batch=batch, changes=[{"from": source, "key": "old", "content": NOTE, "forget": "false"}])
    assert notes(memory) == [("shop", NOTE)]


def test_stats_and_doctor_say_how_much_is_waiting(memory):
    for command in ("stats", "doctor"):
        assert "aiting for review: 1 message (shop 1)" in here(command).stdout
    review(memory)
    assert "aiting for review: 0 messages" in here("stats").ok().stdout


def test_the_prompt_leads_through_a_backlog_in_other_projects(memory, stdio):
    assert "review" in [prompt["name"] for prompt in stdio.result("prompts/list")["prompts"]]
    (message,) = stdio.result("prompts/get", {"name": "review"})["messages"]
    assert "(shop 1)" in message["content"]["text"] and "until nothing is waiting" in message["content"]["text"]
    assert "Messages wait in the namespaces shop" in stdio.call("review")
    assert SAID in stdio.call("review", namespace="shop")


def test_an_imported_transcript_waits_for_review(tmp_path):
    (tmp_path / "shop" / ".git").mkdir(parents=True)
    here("import", write_transcript(tmp_path / "s1.jsonl", "claude-code", tmp_path / "shop", [SAID, "Noted."])).ok()
    assert SAID in here("review", env=IN_SHOP).ok().stdout


def test_the_review_page_shows_what_waits_for_a_pinned_note_and_confirms_it(memory, server, browser):
    memory.remember("Default exports are fine", "old", tags=["pinned"])
    review(memory, {"key": "old", "content": NOTE})
    with browser.new_context(locale="en-US") as context:
        page = context.new_page()
        page.goto(f"{server.url}/#/review")
        page.get_by_text("Change the pinned note [shop:old]").wait_for()
        page.get_by_text(NOTE, exact=True).wait_for()
        page.get_by_role("button", name="Confirm").first.click()
        page.get_by_text("Confirmed", exact=True).wait_for()
    assert notes(memory) == [("shop", NOTE)] and memory.recall("old").tags == ("pinned",)
