"""Machines that share one store. Each has a home folder of its own, and so a replica of its own."""

import uuid
from contextlib import ExitStack

import pytest

from memory_mcp import Memory
from support import released
from support.chat import ChatHere
from support.engines import TELLTALE
from support.http_server import HttpServer
from support.product import here, run
from support.reading import exported
from support.relay import Relay
from support.stdio_server import StdioServer

BEHIND = "may be behind"


def on(*names):
    """Runs a test on these servers, in place of both engines."""
    return pytest.mark.parametrize("engine", names, indirect=True)


on_all = on("postgresql", "pgbouncer", "valkey")
on_one = on("valkey")  # for rules that lie above the engine


class Team(ExitStack):
    """A store under a new prefix. What its machines open is closed at the end of the `with` block."""

    def __init__(self, engine, folder):
        super().__init__()
        self.engine, self.folder = engine, folder
        self.prefix = f"t{uuid.uuid4().hex[:12]}"

    def machine(self, url=None, **settings):
        return Machine(self, url or self.engine.url(), settings)

    def laptop(self, **settings):
        """A machine that has joined, and that reaches the engine through `.network`, unencrypted."""
        network = self.enter_context(Relay(self.engine.port))
        machine = self.machine(self.engine.url(port=network.port, **self.engine.UNENCRYPTED), **settings)
        machine.network = network
        machine.run("stats").ok()
        return machine

    def open(self, **settings):
        """A Memory on a new machine."""
        return self.machine(**settings).open()

    def records(self):
        return self.engine.records(self.prefix)

    def assert_agreed(self, *memories):
        """These replicas, and a new one, export the same. Returns that export."""
        with self.open() as new:
            expected = state_of(new)
        for memory in memories:
            assert state_of(memory) == expected
        return expected


class Machine:
    def __init__(self, team, url, settings):
        self.team, self.url = team, url
        self.home = team.folder / f"machine-{uuid.uuid4().hex[:8]}"
        self.home.mkdir()
        self.folder = self.home / ".memory-mcp"
        self.db = self.folder / "memory.db"
        self.settings = {"store_url": url, "store_prefix": team.prefix, "backup_hours": 0, **settings}

    @property
    def env(self):
        return {"HOME": self.home} | {f"MEMORY_MCP_{name.upper()}": value for name, value in self.settings.items()}

    @property
    def replica(self):
        (path,) = self.folder.glob("replica-*.db")
        return path

    def open(self, **options):
        return self.team.enter_context(Memory(self.db, **{"upkeep": False, **self.settings, **options}))

    def run(self, *arguments, env=None, **options):
        return here(*arguments, env={**self.env, **(env or {})}, **options)

    def run_released(self, *arguments, env=None, **options):
        """Run a command of release 1.1.0."""
        return run([*released.command("1.1.0"), *arguments], env={**self.env, **(env or {})}, **options)

    def stdio(self, *arguments):
        return self.team.enter_context(StdioServer(*arguments, env=self.env))

    def serve(self, *arguments):
        return self.team.enter_context(HttpServer(*arguments, env=self.env))

    def chat(self, project="shop", kind=ChatHere, **options):
        return kind(self.home / project, {**self.env, "MEMORY_MCP_PROJECT": project}, **options)


def assert_works(team, url):
    assert not team.machine(url).open().remember("it works", "k").queued


def assert_refused(machine, cause):
    """A write, a read and `doctor` all fail and name the cause, and none takes it for being offline."""
    for arguments in (["remember", "zqrefused"], ["search", "text"], ["doctor"]):
        done = machine.run(*arguments)
        said = done.stdout + done.stderr
        assert done.returncode != 0, said
        assert cause in said.lower()
        assert TELLTALE not in said and BEHIND not in said and "Queued" not in said


def state_of(memory):
    """The whole export but for hits, which travel in batches."""
    document = exported(memory, everyone=True)
    for record in (*document["entries"], *document.get("history", ())):
        record.pop("hits", None)
    return document


def contents(entries):
    return [getattr(entry, "entry", entry).content for entry in entries]
