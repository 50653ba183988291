"""Sources, hidden messages and the leases of reviews travel through the engine. Those of imports stay at home."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from memory_mcp import NotFoundError, StoreError
from support.chat import messages
from support.importing import write
from support.notebook import held
from support.reading import exported, skip_ahead
from support.team import on_one

SAID, REPLY = "The parcels wait in the Heron depot until noon, which is why we print labels early.", "Understood."
OTHER = "Why is the checkout test flaky?"
NOTE = {"key": "depot", "content": "Parcels leave the depot at noon"}
SHOP = {"project": "shop", "capture": "all"}


@pytest.fixture
def desk(team):
    """A machine on which two conversations have taken place."""
    memory = team.open(**SHOP)
    memory.record("first", "user", SAID)
    memory.record("first", "assistant", REPLY)
    memory.record("second", "user", OTHER)
    return memory


@pytest.fixture
def other(team):
    """Another machine of the same user."""
    return team.open(**SHOP)


def answer(memory, batch):
    (said,) = [message["id"] for message in batch["messages"] if message["text"] == SAID]
    return memory.review(batch["batch"], [{**NOTE, "from": said}])


def recalled(team, **settings):
    return team.machine(**SHOP, **settings).run("recall", "depot").ok().stdout


# ---- Sources


def test_the_words_behind_a_note_reach_every_machine_of_their_speaker(team, desk, other):
    answer(desk, desk.review())
    assert SAID in recalled(team)
    assert "Heron" not in recalled(team, user_namespace="ben")
    assert {source["kind"] for source in team.assert_agreed(desk, other)["sources"]} >= {"message", "reviewed"}


def test_a_purge_takes_those_words_out_of_the_engine_and_of_every_replica(team, desk):
    machine = team.machine(**SHOP)
    answer(desk, desk.review())
    machine.run("stats").ok()
    assert b"Heron" in machine.replica.read_bytes()
    desk.purge("depot")
    machine.run("stats").ok()
    assert "Heron" not in str(team.records())
    assert b"Heron" not in machine.replica.read_bytes()
    team.assert_agreed(desk)


def test_a_review_is_undone_from_another_machine(team, desk, other):
    batch = answer(desk, desk.review())["batch"]
    assert other.undo(batch)["count"] >= 1
    assert held(desk, type="note") == []
    with pytest.raises(NotFoundError):
        desk.undo(batch)
    team.assert_agreed(desk, other)


def test_the_paths_of_imported_files_stay_on_their_machine(team, other):
    machine = team.machine()
    notes = write(machine.home / "private-folder" / "notes.md", "- Refunds need a second approval\n- 日志保留七天\n")
    machine.run("import", notes).ok()
    assert "private-folder" not in str(team.records())
    other.remember("Something else")
    assert machine.run("import", write(notes, "- 日志保留七天\n"), "--sync", "--json").json()["retired"] == 1
    assert held(other) == ["Something else", "日志保留七天"]


@on_one
def test_an_export_brings_its_sources_into_a_shared_store(team, memory, tmp_path):
    memory.record("first", "user", "Remember that parcels leave the depot at noon.")
    memory.export(tmp_path / "export.json")
    shared = team.open()
    shared.import_file(tmp_path / "export.json")
    assert team.assert_agreed(shared)["sources"] == exported(memory)["sources"] != []


# ---- Hidden messages


def test_forgetting_hides_the_exchange_everywhere_and_a_rollback_anywhere_shows_it(team, desk, other):
    answer(desk, desk.review())
    other.forget("depot")
    assert messages(desk) == messages(team.open(**SHOP)) == [OTHER]
    assert desk.search("Heron") == []
    team.assert_agreed(desk, other)
    team.open(**SHOP).rollback("depot")
    assert messages(desk) == [SAID, REPLY, OTHER]
    team.assert_agreed(desk, other)


# ---- Leases


def test_a_batch_that_is_out_on_one_machine_is_not_given_on_another(team, desk, other):
    batch = desk.review()
    assert other.review()["batch"] is None
    assert answer(other, batch)["saved"] == ["[shop:depot]"]
    assert answer(desk, batch)["repeated"]
    assert desk.review()["messages"] == team.open(**SHOP).review()["messages"] == []
    assert desk.recall("depot").version == 1
    team.assert_agreed(desk, other)


def test_machines_that_ask_together_get_no_message_twice(team, desk):
    memories = [desk, *(team.open(**SHOP) for _ in range(3))]
    with ThreadPoolExecutor(4) as pool:
        batches = list(pool.map(lambda memory: memory.review(), memories))
    texts = [message["text"] for batch in batches for message in batch["messages"] if message["role"] == "user"]
    assert sorted(texts) == [SAID, OTHER]


def test_an_unanswered_batch_comes_back_on_another_machine(desk, other, monkeypatch):
    first = desk.review()
    skip_ahead(monkeypatch, minutes=16)
    second = other.review()
    assert second["messages"] == first["messages"]
    with pytest.raises(NotFoundError):
        answer(desk, first)
    assert answer(other, second)["saved"] == ["[shop:depot]"]


@on_one
def test_a_teammate_neither_gets_nor_answers_the_batch(team, desk):
    ben = team.open(**SHOP, user_namespace="ben")
    assert ben.review()["messages"] == []
    with pytest.raises(NotFoundError):
        answer(ben, desk.review())


@on_one
def test_offline_no_batch_is_given_and_an_answer_can_be_repeated_later(team, desk):
    laptop = team.laptop(**SHOP)
    memory = laptop.open()
    with laptop.network.refusing(), pytest.raises(StoreError):
        memory.review()
    batch = memory.review()
    with laptop.network.refusing(), pytest.raises(StoreError, match="Nothing was changed"):
        answer(memory, batch)
    assert answer(memory, batch)["saved"] == ["[shop:depot]"]
    team.assert_agreed(desk, memory)
