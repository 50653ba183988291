"""A shared store that a release wrote opens whole."""

import pytest

from releases.frozen import FOLDER, RELEASES, frozen_json
from releases.shared import load_shared
from support.reading import exported


@pytest.mark.parametrize("release", RELEASES[1:])  # the first had no shared stores
def test_every_record_is_there_and_can_be_changed(team, release):
    load_shared(FOLDER / release, team.engine, team.prefix)
    memory, frozen = team.open(), frozen_json(release, "export.json")
    fresh = exported(memory)
    for name in ("entries", "history", "links", "groups", "namespaces"):
        fields = frozen[name][0].keys() - {"id"}
        now, then = ([{field: record[field] for field in fields} for record in side[name]] for side in (fresh, frozen))
        assert now == then, name
    assert memory.search("通勤")[0].entry.address == "[ana:commute]"
    assert memory.remember("The staging database moved to Oslo", "[shop:staging]").entry.version == 5
    team.assert_agreed(memory)
