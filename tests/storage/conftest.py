"""Fixtures for the tests of upgrades."""

import functools

import pytest

from support.old_store import SCHEMAS, OldStore


@pytest.fixture(scope="session")
def old_stores(tmp_path_factory):
    return functools.cache(lambda release: OldStore(tmp_path_factory.mktemp("old"), release))


@pytest.fixture(params=SCHEMAS)
def old_store(request, old_stores):
    """A store of each earlier format in turn."""
    return old_stores(request.param)


@pytest.fixture
def old(old_store, db):
    """The same, after putting a copy where the default store goes."""
    old_store.copy_to(db)
    return old_store
