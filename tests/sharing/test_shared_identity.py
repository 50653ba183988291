"""A replica and a queue belong to one store, though a pooler may tell two stores apart by the user alone."""

from contextlib import suppress

import pytest

from memory_mcp import StoreError
from support.chat import messages
from support.engines import PASSWORD
from support.relay import Relay
from support.team import BEHIND, contents, on

pytestmark = on("postgresql")


@pytest.fixture
def machine(team):
    """One machine, and the settings `a` and `b` for two stores. Each role has a schema of its own name."""
    network = team.enter_context(Relay(team.engine.port))
    machine = team.machine(capture="all")
    machine.network = network
    for name in "ab":
        role = f"{team.prefix}_{name}"
        team.engine.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA AUTHORIZATION {role}")
        setattr(machine, name, {"MEMORY_MCP_STORE_URL": team.engine.url(user=role, port=network.port)})
    return machine


def held(team, settings):
    """What a new machine finds in a store."""
    with team.machine(settings["MEMORY_MCP_STORE_URL"]).open() as memory:
        return sorted(contents(memory.list(type="note"))) + messages(memory)


def test_neither_a_queued_save_nor_an_offline_search_crosses_over(machine, team):
    machine.run("remember", "The walrus of A", env=machine.a).ok()
    machine.run("remember", "The walrus of B", env=machine.b).ok()
    with machine.network.refusing():
        machine.run("remember", "The queued walrus of A", env=machine.a).ok()
        found = machine.run("search", "walrus", env=machine.b).ok().stdout
        assert "of B" in found and "of A" not in found
    machine.run("stats", env=machine.b).ok()
    machine.run("stats", env=machine.a).ok()
    assert held(team, machine.a) == ["The queued walrus of A", "The walrus of A"]
    assert held(team, machine.b) == ["The walrus of B"]
    assert list(machine.folder.rglob("*before-rebuild*")) == []


def test_a_queue_follows_its_store_to_another_address_and_another_login(team, laptop, office):
    with laptop.network.refusing():
        laptop.run("remember", "Saved on the train", "--key", "train").ok()
    laptop.run("stats", "--store-url", team.engine.url(user="by_md5")).ok()
    assert office.recall("train").version == 1
    assert laptop.run("stats", "--json").json()["queued"] == 0
    assert office.recall("train").version == 1


def test_a_queue_is_kept_from_another_store_that_has_taken_the_address(team, laptop, office):
    with laptop.network.refusing():
        laptop.run("remember", "zqforthefirst").ok()
    with team.engine.undone(team.prefix):
        team.engine.erase(team.prefix)
        team.open().remember("Another team's note")
        laptop.run("stats").ok()
        assert "zqforthefirst" not in team.records()
    laptop.run("stats").ok()
    assert "zqforthefirst" in team.records()


@pytest.fixture
def used(machine):
    """Release 1.1.0 has used A, and has queued a save and a turn for it."""
    machine.run_released("remember", "The walrus of A", env=machine.a).ok()
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Is the train late?"}
    with machine.network.refusing():
        machine.run_released("remember", "The queued walrus of A", env=machine.a).ok()
        machine.run_released("hook", stdin=event, env=machine.a).ok()
    return machine


ALL_OF_A = ["The queued walrus of A", "The walrus of A", "Is the train late?"]


def test_the_replica_and_the_queue_of_an_earlier_release_go_to_their_own_store(used, team):
    replica = used.replica
    used.run("remember", "The walrus of B", env=used.b).ok()
    assert used.run("stats", "--json", env=used.a).json()["path"] == str(replica)
    assert (held(team, used.a), held(team, used.b)) == (ALL_OF_A, ["The walrus of B"])
    assert list(used.folder.rglob("*before-rebuild*")) == []


def test_they_carry_over_while_the_store_is_out_of_reach(used, team):
    with used.network.refusing():
        found = used.run("search", "walrus", env=used.a).ok().stdout
        assert "The walrus of A" in found and "The queued walrus of A" in found and BEHIND in found
        assert "of A" not in used.run("search", "walrus", env=used.b).stdout
    used.run("stats", env=used.a).ok()
    assert held(team, used.a) == ALL_OF_A


@pytest.mark.parametrize("failure", ["offline", "wrong password"])
def test_a_login_that_could_not_look_at_its_store_does_not_keep_them(used, team, failure):
    if failure == "offline":
        with used.network.refusing():
            used.run("stats", env=used.b)
    else:
        used.run("stats", "--store-url", team.engine.url(user=f"{team.prefix}_b", password="x", port=used.network.port))
    for settings in (used.b, used.a):
        used.run("stats", env=settings).ok()
    assert (held(team, used.a), held(team, used.b)) == (ALL_OF_A, [])


def test_nor_does_a_program_that_started_offline_deliver_them_to_its_own_store(used, team):
    with used.network.refusing():
        memory = used.open(store_url=used.b["MEMORY_MCP_STORE_URL"])
        assert memory.remember("The queued walrus of B").queued
    with suppress(StoreError):
        memory.stats()
    memory.close()
    for settings in (used.b, used.a):
        used.run("stats", env=settings).ok()
    assert (held(team, used.a), held(team, used.b)) == (ALL_OF_A, ["The queued walrus of B"])
