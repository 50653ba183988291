"""What a release's hooks stored and queued is still there, and what it hid stays hidden.

tests/releases/freeze_hooks.py shows what that is.
"""

import pytest

from memory_mcp import Memory
from releases.frozen import RELEASES, back_to_freezing, hook_facts, place_hook_file
from releases.hidden import assert_hidden_as_before, assert_rollback_reveals
from support.chat import messages
from support.product import here
from support.talks import briefing


@pytest.fixture(params=RELEASES[1:])  # the first has no hooks/
def release(request, monkeypatch):
    back_to_freezing(monkeypatch, request.param)
    return request.param


@pytest.fixture(
    params=[(None, "memory.db"), ("restore", "backup.db"), ("import", "export.json")], ids=lambda way: way[1]
)
def upgraded(request, release, db, tmp_path):
    command, name = request.param
    path = place_hook_file(release, name, tmp_path / name if command else db)
    here(*([command, path] if command else ["stats"])).ok()


def test_what_was_kept_is_found_and_what_was_hidden_is_not(upgraded, release):
    assert_hidden_as_before(here, hook_facts(release)["local"])


def test_a_rollback_brings_back_what_the_release_hid(upgraded, release):
    assert_rollback_reveals(here, hook_facts(release)["local"])


def test_the_queue_is_delivered(release, db, tmp_path):
    place_hook_file(release, "memory.db", db)
    queue = place_hook_file(release, "memory.db.spool", db.with_name("memory.db.spool"))
    here("stats").ok()  # upgrades the store, which a hook does not wait for
    briefing(tmp_path / "shop")
    queued = hook_facts(release)["queued"]
    assert list(queue.iterdir()) == []
    with Memory(db, upkeep=False) as memory:
        assert messages(memory, "shop")[-2:] == [queued["user"], queued["assistant"]]
        assert memory.recall("[shop:returns]").content == queued["draft"]


@pytest.mark.parametrize("release", RELEASES[2:])  # the first two had no sync
def test_a_new_machine_gets_the_notes_of_a_synced_folder(release, memory, tmp_path):
    facts = hook_facts(release)["local"]
    memory.sync(place_hook_file(release, "synced", tmp_path / "synced"))
    notes = [entry.content for namespace in ("shop", "blog") for entry in memory.list(namespace=namespace)]
    assert facts["shown"]["note of a review"] in notes
    assert [text for text in facts["hidden"].values() if text in notes] == []
    assert (
        memory.rollback(facts["addresses"]["forgotten saved note"]).content == facts["hidden"]["forgotten saved note"]
    )


@pytest.mark.parametrize("release", RELEASES[2:], indirect=True)  # nor reviews
def test_a_note_of_a_review_keeps_the_words_that_it_came_from(upgraded, release):
    assert hook_facts(release)["local"]["shown"]["quotation"] in here("recall", "[shop:commits]").ok().stdout
