"""What a release's hooks stored and queued is still there. tests/releases/freeze_hooks.py shows what that is."""

import pytest

from memory_mcp import Memory
from releases.frozen import RELEASES, back_to_freezing, hook_facts, place_hook_file
from support.chat import messages
from support.notebook import found
from support.product import here
from support.talks import briefing


@pytest.fixture(params=RELEASES[1:])  # the first has no hooks/
def release(request, monkeypatch):
    back_to_freezing(monkeypatch, request.param)
    return request.param


@pytest.mark.parametrize(
    ("command", "name"), [(None, "memory.db"), ("restore", "backup.db"), ("import", "export.json")]
)
def test_what_was_kept_is_found_and_what_was_forgotten_is_not(release, db, tmp_path, command, name):
    path, facts = place_hook_file(release, name, tmp_path / name if command else db), hook_facts(release)["local"]
    if command:
        here(command, path).ok()
    with Memory(db, upkeep=False, project="shop") as memory:
        for case in ("hook note", "fix"):
            assert any(facts["shown"][case] in text for text in found(memory, facts["shown"][case]))
        assert not any("Walrus" in text for text in found(memory, "Walrus"))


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
