"""Confirming or rejecting a candidate has one outcome, whichever tool does it and through whichever entrance."""

import pytest

from support.entrances import Refused, Route, every_entrance, every_entrance_with_sets, stored
from support.selection import slow_after

TEXT = "Invoices are numbered per year"


def propose(memory, namespace, kind, text=TEXT, key="guess"):
    memory.import_entries(
        [{"namespace": namespace, "key": key, "content": text, "type": kind, "status": "pending", "ttl": 30}]
    )
    return memory.history(key, namespace=namespace)[0].id


@every_entrance
@pytest.mark.parametrize("naming", [{"key": "guess"}, {"key": "[shop:guess]"}, {"type": "decision"}], ids=str)
def test_saving_a_candidate_again_makes_it_a_lasting_fact(enter, memory, naming):
    number = propose(memory, "shop", "decision")
    enter(project="shop").call("remember", content=TEXT, **naming)
    [entry] = stored(memory)
    assert (entry.id, entry.address, entry.status, entry.expires_at) == (number, "[shop:guess]", "active", None)


WAYS = {
    "remember": lambda key, kind: {"key": key, "content": key, "type": kind},
    "memory_confirm_entity": lambda key, kind: {"candidate_id": key, "content": key, "entity_type": kind.title()},
    "edit": lambda key, kind: {"key": key, "version": 1, "status": "active", "type": kind},
}


@every_entrance_with_sets
@pytest.mark.parametrize(
    ("namespace", "detected", "confirmed"),
    slow_after(
        2,
        [
            ("shop", "decision", "preference"),
            ("default", "habit", "decision"),
            ("shop", "concept", "concept"),
            ("shop", "decision", "decision"),
            ("default", "habit", "habit"),
        ],
        several_arguments=True,
    ),
)
def test_a_confirmed_candidate_stays_put_unless_its_tool_set_has_levels(enter, memory, namespace, detected, confirmed):
    numbers = {tool: propose(memory, namespace, detected, text=tool, key=tool) for tool in WAYS}
    caller = enter(project="shop")
    with Route(project="shop") as dashboard:
        for tool, arguments in WAYS.items():
            (dashboard if tool == "edit" else caller).call(tool, **arguments(tool, confirmed))
    entries = stored(memory)
    assert sorted((entry.key, entry.id) for entry in entries) == sorted(numbers.items())
    assert {(entry.status, entry.type, entry.expires_at) for entry in entries} == {("active", confirmed, None)}
    places = {entry.key: entry.namespace for entry in entries}
    level = "shop" if confirmed == "decision" else "default"
    assert places == {"remember": namespace, "edit": namespace, "memory_confirm_entity": level}


@every_entrance
def test_a_forgotten_candidate_comes_back_as_a_candidate(enter, memory):
    number, caller = propose(memory, "shop", "decision"), enter(project="shop")
    caller.call("forget", key="guess")
    assert stored(memory) == []
    caller.call("rollback", key="guess")
    assert [(entry.id, entry.status) for entry in stored(memory)] == [(number, "pending")]


@every_entrance_with_sets
def test_only_a_candidate_can_be_confirmed_or_rejected(enter, memory):
    fact, caller = memory.remember("The shop opens at nine", "[shop:hours]").entry, enter(project="shop")
    propose(memory, "shop", "decision")
    with pytest.raises(Refused, match="not awaiting review"):
        caller.call("memory_reject_candidate", candidate_id="hours")
    with pytest.raises(Refused, match="not awaiting review"):
        caller.call("memory_confirm_entity", candidate_id="hours", entity_type="Habit", content="Changed")
    caller.call("memory_reject_candidate", candidate_id="guess")
    assert stored(memory) == [fact]
