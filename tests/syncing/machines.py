"""Machines with a store each, and a folder that they all can reach."""

import socket
import time
from unittest import mock

from memory_mcp import Memory
from support.product import here
from support.reading import exported

DAY = 86_400


class Machine:
    """Its `name` is its host's too, in what this process syncs."""

    def __init__(self, home, folder):
        self.home, self.folder, self.name = home, folder, home.name
        self.db = home / ".memory-mcp" / "memory.db"
        self.env = {"HOME": home, "MEMORY_MCP_BACKUP_HOURS": 0}
        self.open()

    def open(self):
        self.memory = Memory(self.db, upkeep=False, isolated=True, backup_hours=0)

    def as_host(self):
        return mock.patch.object(socket, "gethostname", lambda: self.name)

    def run(self, *arguments, env=None, **options):
        with self.as_host():
            return here(*arguments, env=self.env | (env or {}), **options)

    def sync(self, folder=None, **options):
        with self.as_host():
            return self.memory.sync(folder or self.folder, **options)

    def export(self):
        with open(path := self.home / "export.json", "wb") as file:
            self.memory.export(file)
        return path

    @property
    def file(self):
        (path,) = self.folder.glob(f"{self.name}-*.jsonl")
        return path

    def texts(self):
        """The text of each active note, by its address."""
        return {entry.address: entry.content for entry in self.memory.list(limit=200) if entry.type != "episode"}

    def links(self):
        links = exported(self.memory).get("links", ())
        return sorted((link["from"]["key"], link["relation"], link["to"]["key"]) for link in links)

    def rivals(self, key):
        """The texts that `recall` shows as conflicting with a note."""
        return [rival["content"] for rival in self.run("recall", key, "--json").json()["conflicts"]]

    def history(self, key):
        return [version.content for version in self.memory.history(key)]


def in_step(*machines):
    """Sync until every machine has what every other had. Returns the notes, which must then be the same."""
    for machine in machines * 3:
        assert not machine.sync()["skipped"]
    first, *others = (machine.texts() for machine in machines)
    assert others == [first] * len(others)
    return first


def clock_off_by(seconds):
    return mock.patch.object(time, "time", lambda real=time.time: real() + seconds)


def later():
    """For the second of two changes, which must not share a millisecond with the first."""
    return clock_off_by(1)
