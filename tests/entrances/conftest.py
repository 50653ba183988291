"""Fixtures for the tests of the entrances."""

import os

import pytest


@pytest.fixture(autouse=True)
def _no_real_client(monkeypatch):
    """These would lead `setup` out of the scratch home."""
    for name in list(os.environ):
        if name.startswith(("CLINE_", "GEMINI_", "LOCALAPPDATA")):
            monkeypatch.delenv(name)
