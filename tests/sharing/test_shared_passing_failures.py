"""An engine that answers, but cannot take a write at present: the save is queued, and arrives once."""

from contextlib import contextmanager

import pytest

from memory_mcp import StoreError
from support.engines import ClusterNode
from support.product import wait_for
from support.team import Team, assert_refused, assert_works, contents, on


@contextmanager
def slow_statements(team):
    table = f"{team.prefix}_entries"
    team.engine.sql(f"""
        CREATE OR REPLACE FUNCTION dawdle() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(5); END' LANGUAGE plpgsql;
        CREATE TRIGGER dawdle BEFORE INSERT ON {table} EXECUTE FUNCTION dawdle()""")
    yield
    team.engine.sql(f"DROP TRIGGER dawdle ON {table}")


FAILURES = {
    "statement timeout": slow_statements,
    "NOREPLICAS": lambda team: team.engine.configured("min-replicas-to-write", 1),
    "OOM": lambda team: team.engine.configured("maxmemory", 1),
}


@pytest.mark.parametrize(
    ("engine", "failure"),
    [("postgresql", "statement timeout"), ("valkey", "NOREPLICAS"), ("valkey", "OOM")],
    indirect=["engine"],
)
def test_a_save_is_queued_and_reads_go_on(team, office, failure):
    options = {"options": "-c statement_timeout=400"} if failure == "statement timeout" else {}
    memory = team.machine(team.engine.url(**options)).open()
    with FAILURES[failure](team):
        assert memory.remember("The walrus is awake", "walrus").queued
        assert memory.recall("walrus").content == "The walrus is awake"
        assert office.recall("walrus").content == "The walrus is asleep"
        with pytest.raises(StoreError, match=failure):
            memory.forget("printer")
    assert memory.stats()["queued"] == 0
    assert contents(office.history("walrus")) == ["The walrus is awake", "The walrus is asleep"]
    team.assert_agreed(memory, office)


@on("valkey")
def test_doctor_says_why_a_queue_is_not_delivered(team, office):
    machine = team.machine()
    with FAILURES["OOM"](team):
        machine.run("remember", "The walrus is awake").ok()
        assert "maxmemory" in machine.run("doctor").stdout


def test_a_node_of_a_cluster_names_the_one_that_has_our_keys(tmp_path):
    with ClusterNode() as owner, ClusterNode() as other, Team(owner, tmp_path) as team:
        owner.call("CLUSTER", "ADDSLOTSRANGE", 0, 16_383)
        other.call("CLUSTER", "MEET", "127.0.0.1", owner.port, owner.bus_port)
        wait_for(lambda: all("cluster_state:ok" in node.call("CLUSTER", "INFO") for node in (owner, other)))
        for cause in ("cluster", f"127.0.0.1:{owner.port}"):
            assert_refused(team.machine(other.url()), cause)
        assert_works(team, owner.url())
