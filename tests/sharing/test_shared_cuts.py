"""A connection that breaks or hangs in the middle of a write: that write happens once, or not at all."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from memory_mcp import StoreError
from support.chat import messages
from support.product import LONG, PATIENCE, wait_for
from support.team import contents, on, on_all, state_of

ENGINES_WITH_SHORT_WAITS = ["valkey", "postgresql"] if LONG else ["valkey"]  # a lock lasts 3 s there, and else 10 s
every_loss = pytest.mark.parametrize("lost", ["request", "reply"])
briefly_and_for_long = pytest.mark.parametrize("lasting", [False, True], ids=["brief", "lasting"])


def cuts(network, lost, lasting):
    """Yields blocks that are cut at their first request, at their second and so on, until one has too few."""
    traps = []

    @contextmanager
    def cut(number):
        requests = itertools.count()
        with network.trap(lambda _: next(requests) == number, lost, lasting=lasting) as trap:
            traps.append(trap)
            yield number

    while not traps or traps[-1].sprung.is_set():
        yield cut(len(traps))
    assert len(traps) > 1


@on_all
@every_loss
@briefly_and_for_long
def test_a_save_happens_once_wherever_it_is_cut(team, lost, lasting):
    laptop, office, saved = team.laptop(), team.open(), []
    memory = laptop.open()
    for cut in cuts(laptop.network, lost, lasting):
        with cut as number:
            saved.append(f"save {number}")
            memory.remember(saved[-1], "k")
        office.remember(f"another's write after {number}", "other")
        assert contents(memory.history("k"))[::-1] == saved
    team.assert_agreed(memory, office)


@every_loss
@briefly_and_for_long
def test_another_write_tells_the_truth_wherever_it_is_cut(team, lost, lasting):
    laptop, office = team.laptop(), team.open()
    memory = laptop.open()
    for content in ("first", "second"):
        memory.remember(content, "k")
    for cut in cuts(laptop.network, lost, lasting):
        before = memory.history("k")[0].version
        with cut:
            try:
                memory.rollback("k")
                possible = {1}
            except StoreError as error:
                possible = {0, 1} if "unknown" in str(error) or "not known" in str(error) else {0}
        assert office.history("k")[0].version - before in possible
        assert lasting or len(possible) == 1
    team.assert_agreed(memory, office)


@every_loss
def test_a_queue_is_delivered_once_wherever_its_delivery_is_cut(team, lost):
    laptop, office, saved = team.laptop(max_versions_per_entry=200), team.open(), []
    memory = laptop.open()
    for cut in cuts(laptop.network, lost, lasting=True):
        with laptop.network.refusing():
            for _ in range(2):
                saved.append(f"save {len(saved)}")
                assert memory.remember(saved[-1], "k").queued
        with cut:
            memory.stats()
        memory.stats()
        assert contents(office.history("k"))[::-1] == saved


@every_loss
def test_a_turn_is_stored_once_wherever_it_is_cut(team, lost):
    laptop, office, said = team.laptop(capture="all"), team.open(), []
    chat = laptop.chat()
    for cut in cuts(laptop.network, lost, lasting=True):
        with cut as number:
            said.append(f"Question number {number}?")
            chat.say(said[-1])
        laptop.run("stats").ok()
        assert messages(office) == said


@pytest.mark.parametrize("lost", ["request", "reply"] if LONG else ["reply"])
@pytest.mark.slow
def test_a_large_import_is_all_or_nothing_wherever_it_is_cut(team, lost):
    laptop, office = team.laptop(), team.open()
    memory = laptop.open()
    size = 1_010 if team.engine.name == "postgresql" else 300  # more than one statement takes, or than one packet
    for cut in cuts(laptop.network, lost, lasting=True):
        with cut as number, suppress(StoreError):
            entries = ({"content": f"note {place}"} for place in range(size))
            memory.import_entries(entries, namespace=f"n{number}")
        memory.remember("the next write", f"k{number}")
        assert office.stats()["namespaces"].get(f"n{number}") in (None, size)
    assert office.stats()["namespaces"][f"n{number}"] == size
    assert memory.stats()["namespaces"] == office.stats()["namespaces"]


def test_a_pull_that_is_cut_shows_whole_writes_only(team):
    office, laptop = team.open(), team.laptop()
    office.import_entries({"content": f"note {number}"} for number in range(1_050))
    for cut in cuts(laptop.network, "reply", lasting=True):
        with cut:
            count = laptop.run("stats", "--json").json()["entries"]
        assert count in (0, 1_050)
    assert count == 1_050 and state_of(laptop.open()) == state_of(office)


@on(*ENGINES_WITH_SHORT_WAITS)
def test_a_writer_that_hangs_with_the_lock_holds_up_no_reader_and_no_writer_for_ever(team):
    laptop, office = team.laptop(), team.open()
    memory = laptop.open()
    with laptop.network.holding_up(memory.remember, "zqlate", "k", containing=b"zqlate") as late:
        assert not office.search("anything").notice
        office.remember("in time", "k")  # which is queued if the wait is long
        wait_for(lambda: not office.stats()["queued"])
    late.result()
    assert {"zqlate", "in time"} == set(contents(memory.history("k")))
    team.assert_agreed(memory, office)


@on(*ENGINES_WITH_SHORT_WAITS)
def test_a_slow_write_keeps_its_turn(team):
    """It lasts longer than a lease in Valkey, and than PostgreSQL lets a transaction stand idle."""
    slow, other, begun = team.open(), team.open(), threading.Event()

    def entries():
        for number in range(600 if team.engine.name == "postgresql" else 180):
            begun.set()
            time.sleep(0.02)
            yield {"content": f"note {number}"}

    with ThreadPoolExecutor(1) as pool:
        importing = pool.submit(slow.import_entries, entries())
        assert begun.wait(PATIENCE)
        other.remember("meanwhile", "k")
        added = importing.result()["added"]
    assert other.stats()["queued"] == 0
    assert len(team.assert_agreed(slow, other)["entries"]) == added + 1
