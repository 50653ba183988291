"""A shared store that a release wrote opens whole."""

import pytest

from releases.frozen import FOLDER, RELEASES, assert_same_records, back_to_freezing, frozen_json, hook_facts
from releases.shared import load_shared, machine_of_release
from support.reading import exported


@pytest.mark.parametrize("release", RELEASES[1:])  # the first had no shared stores
def test_every_record_is_there_and_can_be_changed(team, release):
    load_shared(FOLDER / release, team.engine, team.prefix)
    memory, frozen = team.open(), frozen_json(release, "export.json")
    fresh = exported(memory, everyone=True)
    for name in ("entries", "history", "links", "groups", "namespaces"):
        assert_same_records(fresh, frozen, name)
    assert memory.search("通勤", namespace="ana")[0].entry.address == "[ana:commute]"
    assert memory.remember("The staging database moved to Oslo", "[shop:staging]").entry.version == 5
    team.assert_agreed(memory)


@pytest.mark.parametrize("release", RELEASES[1:])
def test_a_replica_with_hook_data_goes_on_without_a_rebuild(team, release, monkeypatch):
    back_to_freezing(monkeypatch, release)
    machine, facts = machine_of_release(team, release), hook_facts(release)[team.engine.name]
    memory = machine.open(project="shop")
    assert facts["shown"]["fix"] in memory.search("missing index")[0].entry.content
    assert not any("Walrus" in hit.entry.content for hit in memory.search("Walrus"))
    memory.remember("The tills close at six", "tills")
    assert list(machine.folder.rglob("*before-rebuild*")) == []
    team.assert_agreed(memory)
