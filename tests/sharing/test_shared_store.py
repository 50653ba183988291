"""What one machine writes, the next read on another sees, with the same ids, versions and history."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from memory_mcp import InputError, NotFoundError
from support.product import run, wait_for
from support.reading import keys, skip_ahead
from support.soundness import assert_sound
from support.team import contents, on, on_all, on_one, state_of

AWKWARD = '\'); DROP TABLE x; -- $1 %s \\x00 \\ \r\n$3\r\n*1\r\n\t{a,"b"} NULL 端口🎉 \u2028\ufeff\uffff'


@on_all
def test_the_next_read_on_another_machine_sees_each_kind_of_write(team):
    writer, reader = team.open(), team.open()
    saved = writer.remember("订单系统监听 5432", "port", tags=["ops"], details={"why": "habit"}, keywords=["socket"])
    assert reader.history("port") == [saved.entry]
    assert keys(reader.search("系统监")) == keys(reader.search("socket")) == keys(reader.list(tags=["OPS"])) == ["port"]
    writer.remember("Orders listen on 6543", "port")
    assert reader.search("系统监") == []
    writer.remember("Orders moved to a socket file", "file")
    writer.link("file", "port", "replaces", meta={"since": 3})
    assert reader.links("port") == writer.links("port") != []
    assert keys(reader.list(status="superseded")) == ["port"]
    writer.unlink("file", "port")
    assert reader.links("port") == []
    writer.forget("port")
    assert keys(reader.list()) == ["file"]
    writer.rollback("port", 1)
    assert reader.history("port") == writer.history("port")
    writer.rename("default", "shop")
    assert reader.stats()["namespaces"] == {"shop": 2}
    writer.purge("[shop:port]")
    with pytest.raises(NotFoundError):
        reader.history("[shop:port]")
    team.assert_agreed(writer, reader)


@on_all
def test_any_text_arrives_unchanged(team):
    fields = {"namespace": "n'\\,\"{}", "tags": ["a'b", "NULL"], "meta": {"text": AWKWARD, "big": 2**53, "x": 0.1}}
    writer = team.open()
    saved = [
        writer.remember(AWKWARD, "k'\\$1", details=AWKWARD, source="\\N", **fields),
        writer.remember("nul \0 and \ud800", details={"\0": "\udc00"}, meta={"\ud800": "\0"}, tags=["\x01"]),
        writer.remember("The longest names", "🎉" * 256, namespace="𠮷" * 256),
        writer.remember("A JSON object", details={"z": [None, 1.5e300], "a": AWKWARD}),
        writer.remember("Text that looks like JSON", details='{"a":  1}', ttl=36_500),
        writer.remember("记" * 349_000, "large", details="é" * 524_000),
    ]
    reader = team.open()
    assert [reader.history(each.entry.address) for each in saved] == [[each.entry] for each in saved]


@on_all
def test_ids_and_versions_are_given_out_once_across_machines_and_threads(team):
    memories = [team.open() for _ in range(3)]

    def write(number):
        memory = memories[number % 3]
        return memory.remember(f"own {number}", f"k{number}").entry.id, memory.remember(
            f"{number}", "all"
        ).entry.version

    with ThreadPoolExecutor(6) as pool:
        ids, versions = zip(*pool.map(write, range(36)))
    assert len(set(ids)) == 36
    assert sorted(versions) == list(range(1, 37))
    team.assert_agreed(*memories)


@on_all
def test_machines_can_make_the_store_at_the_same_moment(team):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda number: team.open().remember(f"note {number}", f"k{number}"), range(6)))
    assert len(team.open().list()) == 6


def test_the_id_of_a_purged_entry_is_not_used_again_by_a_new_machine(team):
    first = team.open()
    purged = first.remember("short-lived", "a").entry.id
    first.purge("a")
    assert team.open().remember("the next", "b").entry.id > purged


def test_a_machine_that_slept_through_a_swap_of_addresses_catches_up(team):
    writer, sleeper = team.open(), team.machine()
    for namespace in ("left", "right"):
        writer.remember(f"first in {namespace}", "k", namespace=namespace)
    writer.link("[left:k]", "[right:k]")
    writer.remember("the old tenant", "reused")
    sleeper.open().close()
    for old, new in (("left", "parked"), ("right", "left"), ("parked", "right")):
        writer.rename(old, new)
    writer.purge("reused")
    writer.remember("the new tenant", "reused")
    with sleeper.open() as woken:
        assert contents(woken.history("[left:k]")) == ["first in right"]
        assert contents(woken.search("tenant")) == ["the new tenant"]
        team.assert_agreed(writer, woken)
    assert_sound(sleeper.replica)


@on("postgresql")  # which pages two tables as one
def test_a_link_reaches_a_new_machine_though_its_ends_were_changed_long_after_it(team):
    writer = team.open()
    for key in "ab":
        writer.remember(f"note {key}", key)
    writer.link("a", "b")
    writer.import_entries({"content": f"filler {number}"} for number in range(1_050))
    writer.remember("note b, changed", "b")
    assert len(team.assert_agreed(writer)["links"]) == 1


@on_one
def test_a_reader_never_sees_half_of_a_large_write(team):
    writer, machine = team.open(), team.machine()
    readers, counts = [machine.open(), machine.open()], set()

    def watch(reader):
        wait_for(lambda: counts.add(count := reader.stats()["entries"]) or count)

    with ThreadPoolExecutor(2) as pool:
        watchers = [pool.submit(watch, reader) for reader in readers]
        writer.import_entries({"content": f"note {number}"} for number in range(1_050))
        for watcher in watchers:
            watcher.result()
    assert counts - {0} == {1_050}


def test_a_write_that_fails_or_is_a_dry_run_publishes_nothing_and_frees_the_lock(team, tmp_path):
    writer, other = team.open(), team.open(timeout=2)
    writer.remember("kept", "kept")
    before = state_of(other)
    with pytest.raises(InputError):
        writer.import_entries([{"content": "good"}, {"content": ""}])
    (tmp_path / "one.json").write_text('[{"content": "only tried"}]')
    assert writer.import_file(tmp_path / "one.json", dry_run=True)["added"] == 1
    assert state_of(other) == state_of(writer) == before
    assert not other.remember("from the other", "other").queued
    writer.remember("and again", "again")
    assert len(team.assert_agreed(writer, other)["entries"]) == 3


def test_hits_from_all_machines_add_up(team):
    reader = team.open()
    reader.remember("often wanted", "wanted")
    for count in (2, 3):
        with team.open() as memory:
            for _ in range(count):
                memory.recall("wanted")
    assert reader.list()[0].hits == 5


@on("postgresql")
def test_a_running_machine_sends_its_hits_by_itself(team):
    reader, running = team.open(), team.machine().open(upkeep=True)
    reader.remember("often wanted", "wanted")
    running.recall("wanted")
    reader.remember("changed meanwhile", "wanted")
    wait_for(lambda: reader.list()[0].hits == 1, timeout=30)
    assert contents(reader.history("wanted")) == ["changed meanwhile", "often wanted"]


def test_expired_entries_are_cleaned_out_of_the_engine_a_week_after_they_were_first_seen(team, monkeypatch):
    with monkeypatch.context() as patch:
        skip_ahead(patch, days=-10)
        reader = team.open()
        reader.remember("zqfleeting", "brief", ttl=1e-8)
        reader.remember("lasting", "lasting")
        team.machine().open(upkeep=True).close()
    assert "zqfleeting" in team.records()
    team.machine().open(upkeep=True).close()
    assert reader.stats()["expired"] == 0
    assert "zqfleeting" not in team.records()


def test_a_machine_whose_clock_is_ahead_expires_nothing_for_the_others(team, monkeypatch):
    reader = team.open()
    reader.remember("for a week", "week", ttl=7)
    with monkeypatch.context() as patch:
        skip_ahead(patch, days=400)
        team.machine().open(upkeep=True).close()
    assert keys(reader.list()) == ["week"]


def test_vectors_stay_on_the_machine_and_follow_the_changes_of_others(team):
    def embed(texts):
        return [[1.0, 0.0] if "walrus" in text or "tusks" in text else [0.0, 1.0] for text in texts]

    writer, reader = team.open(), team.machine().open(embed=embed)
    writer.remember("The walrus is asleep", "zoo")
    assert reader.embed() == 1
    assert keys(reader.search("tusks")) == ["zoo"]
    assert writer.search("tusks") == []
    writer.remember("The printer is broken", "zoo")
    assert reader.embed() == 1
    assert reader.search("tusks") == []


def test_a_purge_leaves_the_text_in_no_record_and_no_replica_that_has_pulled_it(team):
    machines = [team.machine() for _ in range(3)]
    writer, running, closed = (machine.open() for machine in machines)
    writer.remember("stays", "other")
    for version in ("zqfirstsecret", "zqsecondsecret"):
        writer.remember(f"The code is {version}", "code", details=version, tags=[version], keywords=[version])
        assert keys(running.search(version)) == keys(closed.search(version)) == ["code"]
    writer.link("other", "code", meta={"note": "zqlinksecret"})
    assert running.links("other") == closed.links("other")
    closed.close()
    assert "zqsecondsecret" in team.records()

    reply = machines[0].run("forget", "code", "--purge").ok().stdout
    assert "replica" in reply and "backup" in reply.lower()
    assert keys(running.list()) == keys(machines[2].open().list()) == ["other"]
    for secret in ("zqfirstsecret", "zqsecondsecret", "zqlinksecret"):
        assert secret not in team.records()
        # In another process, because closing a file in this one would drop SQLite's locks on it.
        assert run(["grep", "-rl", secret, team.folder]).stdout == ""


def test_two_prefixes_are_two_stores_and_nothing_else_is_touched(team):
    engine, machine = team.engine, team.machine()
    before = engine.names()
    one, two = machine.open(), machine.open(store_prefix=f"{team.prefix}_b")
    one.remember("in the first", "k")
    two.remember("in the second", "k")
    assert (contents(one.history("k")), contents(two.history("k"))) == (["in the first"], ["in the second"])
    made = engine.names() - before
    assert made and all(name.lstrip("{").startswith(team.prefix) for name in made)
    assert before <= engine.names()
    assert len(list(machine.folder.glob("replica-*.db"))) == 2


@on("postgresql")
def test_people_can_query_the_entries_with_sql(team):
    team.open().remember("端口是 8080", "port", namespace="shop")
    query = f"SELECT namespace, key, content, version FROM {team.prefix}_entries"
    assert team.engine.sql(query) == ["shop|port|端口是 8080|1"]
