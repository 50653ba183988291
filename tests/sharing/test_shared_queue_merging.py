"""A queued save was made without seeing what others did meanwhile, and meets that by the rule for such changes."""

import time

import pytest

from memory_mcp import NotFoundError
from support.reading import keys
from support.team import contents, on_one

pytestmark = on_one


def queue(laptop, *saves):
    """Make saves offline, each as (text, key), and return the Memory, which delivers them at its next call."""
    memory = laptop.open()
    with laptop.network.refusing():
        assert all(memory.remember(*save).queued for save in saves)
    time.sleep(0.01)  # so that whatever follows is later by the clock
    return memory


def rivals(machine, key):
    return [rival["content"] for rival in machine.run("recall", key, "--json").json()["conflicts"]]


def test_a_later_save_holds_and_the_queued_one_is_shown_as_a_conflict(laptop, office, team):
    memory = queue(laptop, ("The walrus is hungry", "walrus"))
    office.remember("The walrus is awake", "walrus", tags=["zoo"])
    assert memory.recall("walrus").content == "The walrus is awake"
    assert rivals(team.machine(), "walrus") == ["The walrus is hungry"]
    assert "The walrus is hungry" in contents(office.history("walrus"))
    assert memory.remember("The walrus is fed", "walrus").entry.tags == ("zoo",)
    assert rivals(team.machine(), "walrus") == []
    team.assert_agreed(memory, office)


def test_an_earlier_save_that_it_had_not_seen_is_shown_as_a_conflict(laptop, office, team):
    memory = laptop.open()
    with laptop.network.refusing():
        office.remember("The walrus is awake", "walrus")
        time.sleep(0.01)
        memory.remember("The walrus is hungry", "walrus")
    assert memory.recall("walrus").content == "The walrus is hungry"
    assert rivals(team.machine(), "walrus") == ["The walrus is awake"]


def test_saves_that_met_no_other_change_are_no_conflict(laptop, office):
    memory = queue(laptop, *((text, key) for key in ("walrus", "new") for text in ("one", "two", "three")))
    assert memory.stats()["conflicts"] == 0
    assert contents(office.history("new")) == contents(office.history("walrus"))[:3] == ["three", "two", "one"]


def test_of_several_queued_saves_only_the_last_conflicts(laptop, office):
    memory = queue(laptop, ("one", "walrus"), ("two", "walrus"))
    office.remember("The walrus is awake", "walrus")
    assert memory.recall("walrus").content == "The walrus is awake"
    assert rivals(laptop, "walrus") == ["two"]


def test_a_later_forget_is_not_undone(laptop, office):
    memory = queue(laptop, ("The printer is mended", "printer"))
    office.forget("printer")
    assert keys(memory.list()) == keys(office.list()) == ["walrus"]
    assert "The printer is mended" in contents(office.history("printer"))


def test_a_purge_is_not_undone_and_a_save_that_has_seen_it_is_a_new_note(laptop, office, team):
    memory = queue(laptop, ("The printer's code is zqsecret", "printer"))
    office.purge("printer")
    with pytest.raises(NotFoundError):
        memory.history("printer")
    assert "zqsecret" not in team.records()
    assert contents(queue(laptop, ("A new printer", "printer")).history("printer")) == ["A new printer"]


def test_a_queued_save_follows_a_rename(laptop, office):
    office.remember("Tills close at six", "[shop:tills]")
    laptop.run("stats").ok()
    memory = queue(laptop, ("Tills close at seven", "[shop:tills]"), ("Bins go out on Monday", "[shop:bins]"))
    office.rename("shop", "store")
    assert memory.stats()["namespaces"] == {"default": 2, "store": 2}
    assert office.recall("[store:tills]").content == "Tills close at seven"


def test_a_queued_change_of_tags_alone_is_not_lost_to_a_change_of_text(laptop, office):
    memory = laptop.open()
    with laptop.network.refusing():
        office.remember("The walrus is awake", "walrus")
        time.sleep(0.01)
        assert memory.remember(key="walrus", tags=["pinned"]).queued
    entry = memory.recall("walrus")
    assert (entry.content, entry.tags) == ("The walrus is awake", ("pinned",))


def test_offline_what_was_just_queued_is_found(laptop):
    memory = laptop.open()
    with laptop.network.refusing():
        memory.remember("The otter is hungry", "otter")
        memory.remember("The walrus is awake", "walrus")
        assert contents(memory.search("otter")) == ["The otter is hungry"]
        assert memory.recall("walrus").content == "The walrus is awake"
        for command in ("search otter", "recall otter", "list", "summarize"):
            assert "The otter is hungry" in laptop.run(*command.split()).ok().stdout, command
    assert memory.recall("otter").version == 1


SAVES = {
    "mpulse_store": {"content": "The otter is hungry"},
    "mpulse_store_solution": {"problem": "The otter is hungry", "rootCause": "No fish", "solution": "Fish"},
    "memory_add_entity": {"entity_type": "Concept", "content": "The otter is hungry"},
    "save_memory": {"text": "The otter is hungry"},
    "memory_set": {"title": "Feeding", "type": "decision", "tags": ["zoo"], "body": "The otter is hungry"},
}


@pytest.mark.parametrize("tool", SAVES)
def test_the_saves_of_the_other_tool_sets_are_queued(laptop, office, tool):
    server = laptop.stdio("--tools", "all")
    with laptop.network.refusing():
        assert "queued" in server.call(tool, **SAVES[tool]).lower()
    laptop.run("stats").ok()
    assert len(office.search("otter")) == 1
