"""Fixtures for the tests of merging and syncing."""

import pytest

from syncing.machines import Machine


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "cloud").mkdir()
    return path


def machine_named(name):
    @pytest.fixture(name=name)
    def machine(tmp_path, folder):
        machine = Machine(tmp_path / name, folder)
        yield machine
        machine.memory.close()

    return machine


laptop, desktop, tablet = map(machine_named, ["laptop", "desktop", "tablet"])
