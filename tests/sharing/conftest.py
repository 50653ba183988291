"""Fixtures for the tests of a shared store. The servers are started once, and each test has a prefix of its own."""

import os

import pytest

from support import engines
from support.team import Team


@pytest.fixture(autouse=True)
def _no_engine_of_the_user(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PG", "DATABASE_URL", "VALKEY_URL", "CLINE_", "GEMINI_")):
            monkeypatch.delenv(name)


@pytest.fixture(params=["postgresql", "valkey"])
def engine(request):
    """Both engines in turn. A test chooses others with the marks in support/team.py."""
    return engines.running(request.param, request.config)


@pytest.fixture
def team(engine, tmp_path):
    with Team(engine, tmp_path) as team:
        yield team


@pytest.fixture
def office(team):
    """A machine that never loses the engine."""
    memory = team.open()
    memory.remember("The walrus is asleep", "walrus")
    memory.remember("The printer is broken", "printer")
    return memory


@pytest.fixture
def laptop(team, office):
    return team.laptop()
