"""Fixtures for the tests of memories."""

import pytest


@pytest.fixture(params=["local", "forwarded"])
def way(request):
    """The flags with which a command uses the store's file, or a server that has it."""
    return ["--url", request.getfixturevalue("server").url] if request.param == "forwarded" else []
