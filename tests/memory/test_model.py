"""Whatever is done to a Memory, it agrees with a plain dictionary, and any piece of an entry finds it."""

import itertools
import random
import tempfile
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from memory_mcp import InputError, Memory, NotFoundError
from support import engines
from support.product import LONG
from support.soundness import assert_sound
from support.team import Team

VERSIONS_KEPT = 4
START, DAY = 1_600_000_000, 86_400  # in the past, since a shared store cleans up only what its engine finds expired

namespaces = st.sampled_from(["default", "工作"])
keys = st.sampled_from(["a", "a-2", "user:名"])
relations = st.sampled_from(["related", "replaces"])
choices = st.runner().flatmap(lambda machine: st.sampled_from(sorted(machine.model)))


class Version(NamedTuple):
    number: int
    content: str
    tags: tuple
    status: str
    last_day: int  # 0 if it never expires


class Record:
    """An entry's versions, oldest first. Links hold on to the record, wherever it moves."""

    def __init__(self):
        self.versions = []
        self.tombstone_of_expiry = None

    @property
    def current(self):
        return self.versions[-1]

    @property
    def alive(self):
        return bool(self.versions) and self.current.status != "deleted"

    def add(self, version):
        number = self.current.number + 1 if self.versions else 1
        self.versions = [*self.versions, version._replace(number=number)][-VERSIONS_KEPT:]

    def expire(self):
        self.tombstone_of_expiry = self.current._replace(number=self.current.number + 1, status="deleted")
        self.versions.append(self.tombstone_of_expiry)

    def drop_expiring_versions(self):
        number = self.current.number + (self.current is not self.tombstone_of_expiry)
        self.versions = [old for old in self.versions if not old.last_day]
        if self.versions:
            self.versions.append(self.current._replace(number=number, status="deleted"))


def as_version(entry):
    last_day = (entry.expires_at.timestamp() - START) / DAY if entry.expires_at else 0
    return Version(entry.version, entry.content, entry.tags, entry.status, last_day)


def found(memory, query):
    return [hit.entry for hit in memory.search(query, limit=1000) if hit.level != "weak"]


def written(address):
    return "[{}:{}]".format(*address)


class MemoryAndModel(RuleBasedStateMachine):
    """The clock stands still between waits, so changes also meet within one millisecond."""

    def __init__(self):
        super().__init__()
        self.model, self.links, self.day = {}, set(), 0
        self.serial = itertools.count()
        self.folder = tempfile.TemporaryDirectory()
        self.clock = mock.patch("time.time", lambda: START + self.day * DAY)
        self.clock.start()
        self.open_new()

    def new_path(self):
        return Path(self.folder.name, str(next(self.serial)))

    def open_new(self):
        self.path = self.new_path()
        self.open()

    def open(self):
        self.memory = Memory(self.path, backup_hours=0, max_versions_per_entry=VERSIONS_KEPT)

    def close(self):
        self.memory.close()
        assert_sound(self.path)

    def teardown(self):
        try:
            with self.folder:
                self.close()
        finally:
            self.clock.stop()

    @initialize()
    def begin_with_a_few(self):
        for address in (("default", "a"), ("default", "user:名"), ("工作", "a")):
            self.save(*address, tags=None, ttl=None)

    @rule(
        namespace=namespaces, key=keys, tags=st.sampled_from([None, (), ("x", "标签")]), ttl=st.sampled_from([0, 1, 3])
    )
    def save(self, namespace, key, tags, ttl):
        content, record = f"fact <{next(self.serial)}> 内容", self.model.setdefault((namespace, key), Record())
        saved = self.memory.remember(content, key, namespace=namespace, tags=tags, ttl=ttl)
        assert (saved.replaced and as_version(saved.replaced)) == (record.current if record.alive else None)
        kept_tags = record.current.tags if record.alive else ()
        record.add(Version(0, content, kept_tags if tags is None else tags, "active", self.day + ttl if ttl else 0))

    @precondition(lambda self: self.day < 6)  # within the week for which an expired entry can be restored
    @rule(days=st.sampled_from([1, 2]))
    def wait(self, days):
        self.day += days
        for record in self.expired():
            if record.alive:
                record.expire()

    def expired(self):
        return [record for record in self.model.values() if 0 < record.current.last_day <= self.day]

    @rule()
    def restart(self):
        self.close()
        self.open()

    @precondition(lambda self: self.model)
    @rule(address=choices)
    def forget(self, address):
        record = self.model[address]
        if record.alive:
            self.memory.forget(written(address))
            record.add(record.current._replace(status="deleted"))
        else:
            with pytest.raises(NotFoundError):
                self.memory.forget(written(address))

    @precondition(lambda self: self.model)
    @rule(address=choices)
    def purge(self, address):
        self.memory.purge(written(address))
        self.model.pop(address).versions.clear()

    @precondition(lambda self: self.model)
    @rule(address=choices, back=st.none() | st.integers(0, VERSIONS_KEPT))
    def roll_back(self, address, back):
        record = self.model[address]
        if back is None:
            number, earlier = None, [old for old in record.versions[:-1] if old.status != "deleted"]
            targets = earlier or ([] if record.alive else [record.current])
        else:
            number = max(1, record.current.number - back)
            targets = [old for old in record.versions if old.number == number]
        if not targets:
            with pytest.raises(NotFoundError):
                self.memory.rollback(written(address), number)
            return
        self.memory.rollback(written(address), number)
        target = targets[-1]
        status = "active" if target.status == "deleted" else target.status
        record.add(target._replace(status=status, last_day=target.last_day if target.last_day > self.day else 0))

    @precondition(lambda self: self.model)
    @rule(start=choices, relation=relations, end=choices)
    def link(self, start, relation, end):
        source, target = self.model[start], self.model[end]
        if source is target or not (source.alive and target.alive):
            with pytest.raises((NotFoundError, InputError)):
                self.memory.link(written(start), written(end), relation)
            return
        self.memory.link(written(start), written(end), relation)
        if relation == "replaces" and (end, relation, start) in self.visible_links():  # a change of mind
            self.drop_link(end, relation, start)
        self.links.add((source, relation, target))
        if relation == "replaces" and target.current.status == "active":
            target.add(target.current._replace(status="superseded"))

    @precondition(lambda self: self.visible_links())
    @rule(data=st.data())
    def unlink(self, data):
        start, relation, end = data.draw(st.sampled_from(sorted(self.visible_links())))
        self.memory.unlink(written(start), written(end), relation)
        self.drop_link(start, relation, end)

    def drop_link(self, start, relation, end):
        self.links.remove((self.model[start], relation, target := self.model[end]))
        still_replaced = any(link[1:] == ("replaces", end) for link in self.visible_links())
        if relation == "replaces" and target.current.status == "superseded" and not still_replaced:
            target.add(target.current._replace(status="active"))

    @precondition(lambda self: not self.expired())  # which no listing would show
    @rule(old=namespaces, new=st.sampled_from(["default", "工作", "third"]))
    def rename(self, old, new):
        moving = {key: record for (namespace, key), record in self.model.items() if namespace == old}
        if old == new or not moving:
            with pytest.raises((NotFoundError, InputError)):
                self.memory.rename(old, new)
            return
        staying = {address: record for address, record in self.model.items() if address[0] != old}
        rekeyed = self.memory.rename(old, new)["rekeyed"]
        # The store chooses the new keys. A record is known again by its content, which no other has.
        records = {record.current.content: record for record in self.model.values()}
        listed = self.memory.list() + self.memory.list(status="superseded") + self.memory.list(status="deleted")
        self.model = {(entry.namespace, entry.key): records.pop(entry.content) for entry in listed}
        assert records == {}
        assert all(self.model[address] is record for address, record in staying.items() if record.alive)
        assert all(self.model[new, rekeyed.get(key, key)] is record for key, record in moving.items() if record.alive)

    @rule()
    def move_to_a_new_store(self):
        self.memory.export(export := self.new_path())
        self.close()
        self.open_new()
        for record in self.expired():
            record.drop_expiring_versions()
        self.model = {address: record for address, record in self.model.items() if record.versions}
        assert self.memory.import_file(export)["added"] == len(self.model)

    @rule(overwrite=st.booleans())
    def import_its_own_export(self, overwrite):
        self.memory.export(export := self.new_path())
        report = self.memory.import_file(export, overwrite=overwrite)
        assert (report["added"], report["updated"], report["conflicts"], report["links"]) == (0, 0, [], 0)

    def visible_links(self):
        live = {record: address for address, record in self.model.items() if record.alive}
        return {(live[start], relation, live[end]) for start, relation, end in self.links if {start, end} <= set(live)}

    @invariant()
    def histories_agree(self):
        for address, record in self.model.items():
            assert list(map(as_version, self.memory.history(written(address)))) == record.versions[::-1]

    @invariant()
    def listing_and_search_agree(self):
        active = {at: record.current for at, record in self.model.items() if record.current.status == "active"}
        tagged = {at: version for at, version in active.items() if version.tags}
        for entries, expected in (
            (self.memory.list(), active),
            (self.memory.list(tags=["标签"]), tagged),
            (found(self.memory, "> 内"), active),
            (found(self.memory, "facts"), active),
        ):
            assert {(entry.namespace, entry.key): as_version(entry) for entry in entries} == expected

    @invariant()
    def links_agree(self):
        live = [address for address, record in self.model.items() if record.alive]
        links = [link for address in live for link in self.memory.links(written(address))]
        assert {
            ((link.source.namespace, link.source.key), link.relation, (link.target.namespace, link.target.key))
            for link in links
        } == self.visible_links()


TestMemoryAgainstModel = MemoryAndModel.TestCase
TestMemoryAgainstModel.settings = settings(max_examples=300 if LONG else 15, stateful_step_count=50 if LONG else 30)


class ReplicasAndModel(MemoryAndModel):
    """Each call goes to either of two replicas, while a third falls behind."""

    def __init__(self, engine):
        self.engine, self.chance = engine, random.Random(0)
        super().__init__()

    @property
    def memory(self):
        return self.chance.choice(self.replicas[:2])

    def open_new(self):
        self.team = Team(self.engine, Path(self.folder.name))
        self.machines = [self.team.machine(max_versions_per_entry=VERSIONS_KEPT) for _ in range(3)]
        self.open()

    def open(self):
        self.replicas = [machine.open(upkeep=True) for machine in self.machines]

    def close(self):
        with self.team:
            self.team.assert_agreed(*self.replicas)
        for machine in self.machines:
            assert_sound(machine.replica)

    @rule()
    def wake_the_third(self):
        self.replicas.insert(0, self.replicas.pop())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["postgresql", "valkey"])
def test_three_replicas_against_the_model(name, pytestconfig):
    engine = engines.running(name, pytestconfig)
    limits = settings(max_examples=150 if LONG else 10, stateful_step_count=50 if LONG else 30)
    run_state_machine_as_test(lambda: ReplicasAndModel(engine), settings=limits)


# ---- Pieces

AWKWARD = "aAeé\u0301ßẞİıΣσςﬁǅ½①Ａｶﾞ注释用中文한글\u1112\u1161ก้ำ"
AWKWARD += "\"'*%_\\-+#:^(){}. \t\n\u00a0\u200d\u2028👩💻\ufe0f\0\ufffe\uffff"
texts = st.text(st.sampled_from(AWKWARD) | st.characters(), min_size=1, max_size=60).filter(str.strip)


def is_more_than_accents(piece):
    return any(not (char.isspace() or unicodedata.combining(char)) for char in unicodedata.normalize("NFKD", piece))


@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=4), st.data())
@settings(max_examples=2_000 if LONG else 150)
def test_any_piece_of_an_entry_finds_it(written_texts, data):
    with Memory(":memory:", upkeep=False) as memory:
        entries = [memory.remember(content, details=details).entry for content, details in written_texts]
        entry = data.draw(st.sampled_from(entries))
        text = data.draw(st.sampled_from([entry.content, entry.details]))
        start = data.draw(st.integers(0, len(text) - 1))
        pieces = [text[start : start + size] for size in (1, 2, 3, 4, 9, 25, 60)]
        assume(pieces := list(filter(is_more_than_accents, pieces)))
        for piece in pieces:
            assert entry.id in [other.id for other in found(memory, piece)], piece


def test_pieces_of_a_long_entry_find_it_among_many_alike(memory):
    text = " ".join(f"line{number} 第{number}行" for number in range(20_000))
    memory.remember(text, "long")
    memory.import_entries({"content": f"第{number}行 line{number}, in short"} for number in range(500))
    for start, size in itertools.product((0, 1_003, len(text) // 2, len(text) - 30), (30, 400, 50_000)):
        assert memory.search(text[start : start + size], limit=1)[0].entry.key == "long"


# ---- Whatever the store accepts, its export brings back


def round_trip(memory, tmp_path, key):
    memory.export(tmp_path / "export.json")
    with Memory(":memory:", upkeep=False) as other:
        other.import_file(tmp_path / "export.json")
        assert other.history(key) == memory.history(key)


def test_an_export_with_twenty_large_versions_can_be_imported(memory, tmp_path):
    for number in range(20):
        memory.remember(f"draft {number}", "large", details=f"{number}" + " " * 1_000_000)
    round_trip(memory, tmp_path, "large")


def test_an_endless_number_is_refused_or_survives_an_export(memory, tmp_path):
    memory.remember("a small number", "number")
    with suppress(InputError):
        memory.remember("an endless number", "number", details={"value": 10**500})
    round_trip(memory, tmp_path, "number")
