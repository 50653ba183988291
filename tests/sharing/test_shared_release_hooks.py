"""What a release hid in a shared store stays hidden, on a machine that it had used and on a new one."""

import pytest

from releases.frozen import FOLDER, RELEASES, back_to_freezing, hook_facts
from releases.hidden import assert_hidden_as_before, assert_rollback_reveals
from releases.shared import load_shared, machine_of_release


@pytest.mark.parametrize("release", RELEASES[1:])  # the first had no shared stores
@pytest.mark.parametrize(("engine", "has_replica"), [("postgresql", True), ("valkey", False)], indirect=["engine"])
def test_it_stays_hidden_until_a_rollback(team, release, has_replica, monkeypatch):
    back_to_freezing(monkeypatch, release)
    facts = hook_facts(release)[team.engine.name]
    if has_replica:
        machine = machine_of_release(team, release)
    else:
        load_shared(FOLDER / release / "hooks", team.engine, team.prefix)
        machine = team.machine()
    assert_hidden_as_before(machine.run, facts)
    assert_rollback_reveals(team.machine().run, facts)
    team.assert_agreed(machine.open())
