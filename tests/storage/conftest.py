"""Fixtures for the tests of upgrades."""

import pytest

from support.old_store import OldStore


@pytest.fixture(scope="session")
def old_store(tmp_path_factory):
    return OldStore(tmp_path_factory.mktemp("old"))


@pytest.fixture
def old(old_store, db):
    """The same, after putting a copy where the default store goes."""
    old_store.copy_to(db)
    return old_store
