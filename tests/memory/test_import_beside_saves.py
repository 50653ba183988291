"""A save that meets a long import is queued, and one that meets a dry run is not held up."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.importing import write
from support.notebook import held
from support.product import cli, python_command, run

COUNT = 1_001  # enough for `progress` to be called


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "a.json", json.dumps([{"content": f"Entry {number}"} for number in range(COUNT)]))


def test_a_dry_run_holds_no_lock_and_a_save_goes_through(path, memory, db):
    def save(_):
        with closing(sqlite3.connect(db, timeout=0)) as other:
            other.execute("BEGIN IMMEDIATE")
        replies.append(cli("remember", "Tea is free").ok().stdout)

    replies = []
    assert memory.import_file(path, dry_run=True, progress=save)["added"] == COUNT
    assert "Saved" in replies[0] and "queued" not in replies[0]
    assert held(memory) == ["Tea is free"]


def test_saves_are_queued_and_stored_afterwards_and_reading_goes_on(path, memory, stdio, server):
    def save(_):
        assert "8080" in stdio.call("search", query="port")
        assert "Entry" not in stdio.call("list")
        with ThreadPoolExecutor() as pool:
            command = pool.submit(cli, "remember", "Tea is free", "--key", "tea")
            forwarded = pool.submit(cli, "remember", "Wrap at 100", "--key", "wrap", "--url", server.url)
            replies.append(stdio.call("remember", content="The port is 9090", key="port"))
            replies.extend(future.result().ok().stdout for future in (command, forwarded))

    replies = []
    memory.remember("The port is 8080", "port")
    batch = memory.import_file(path, progress=save)["batch"]
    assert ["queued" in reply for reply in replies] == [True] * 3
    memory.undo(batch)
    assert held(memory) == ["Tea is free", "The port is 9090", "Wrap at 100"]


@pytest.mark.slow
def test_a_queued_save_outlives_an_import_that_is_killed(path, memory):
    code = """
import os, subprocess, memory_mcp
def save_and_die(_):
    subprocess.run([sys.executable, memory_mcp.__file__, "remember", "Tea is free"])
    os._exit(9)
memory_mcp.Memory(upkeep=False).import_file(sys.argv[1], progress=save_and_die)
"""
    assert "queued" in run(python_command(code, path)).stdout
    assert "queued" not in cli("remember", "Wrap at 100").ok().stdout
    assert held(memory) == ["Tea is free", "Wrap at 100"]
