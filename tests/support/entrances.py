"""The ways in to the default store, behind one interface, so that a rule can be tried through each of them."""

import json
import re
from contextlib import ExitStack

import pytest

from memory_mcp import Memory, MemoryMCPError
from releases.frozen import frozen_json
from support.http_server import HttpServer
from support.product import here
from support.stdio_server import StdioServer

SURFACE = frozen_json("1.0.0", "surface.json")
SERVING = ("--tools", "all", "--backup-hours", "0")


class Refused(Exception):
    """What every entrance makes of an error."""


class Entrance(ExitStack):
    """One caller with its settings. `call` runs a tool and returns the reply as text, or raises Refused."""

    def __init__(self, **settings):
        super().__init__()
        self.settings = settings
        self.env = {f"MEMORY_MCP_{name.upper()}": value for name, value in settings.items()}

    def json(self, tool, /, **arguments):
        """For the tools whose reply is JSON in every form."""
        return json.loads(self.call(tool, **arguments))


class Library(Entrance):
    """It has the core tools alone."""

    def call(self, tool, /, **arguments):
        try:
            with Memory(upkeep=False, **self.settings) as memory:
                if tool == "import":
                    return repr(memory.import_entries(arguments.pop("json"), **arguments))
                return repr(getattr(memory, tool)(**arguments))
        except MemoryMCPError as error:
            raise Refused(error) from error


class Command(Entrance):
    def call(self, tool, /, **arguments):
        stdin = json.dumps(arguments.pop("json")) if tool == "import" else ""
        positional = SURFACE.get(f"command {tool}", {}).get("required", [])
        words = ["-"] if stdin else [as_word(arguments.pop(name)) for name in positional if name in arguments]
        for name, value in arguments.items():
            flag = "--" + re.sub("([A-Z])", r"-\1", name).lower().replace("_", "-")
            words += [flag] if value is True else [flag, as_word(value)]
        done = here(tool, *words, *SERVING, stdin=stdin, env=self.env)
        if done.returncode:
            raise Refused(done.stderr)
        return done.stdout


def as_word(value):
    return value if isinstance(value, str) else json.dumps(value)


class Forwarded(Command):
    def __enter__(self):
        self.env["MEMORY_MCP_URL"] = self.enter_context(HttpServer(*SERVING)).url
        return self


class Stdio(Entrance):
    def __enter__(self):
        self.server = self.enter_context(StdioServer(*SERVING, env=self.env))
        return self

    def call(self, tool, /, **arguments):
        result = self.server.result("tools/call", {"name": tool, "arguments": arguments})
        if result["isError"]:
            raise Refused(result["content"][0]["text"])
        return result["content"][0]["text"]


class Route(Entrance):
    """The JSON routes. The request names the project and the user, and any other setting is the server's."""

    def __enter__(self):
        named = [self.env.pop(f"MEMORY_MCP_{name}", None) for name in ("PROJECT", "USER_NAMESPACE")]
        self.headers = dict(zip(("Memory-Project", "Memory-User"), named))
        self.server = self.enter_context(HttpServer(*SERVING, env=self.env))
        return self

    def call(self, tool, /, **arguments):
        response = self.server.post(f"/api/{tool}", arguments, self.headers)
        if response.status in (400, 404, 409):
            raise Refused(response.json()["error"])
        assert response.status == 200, response.text
        return response.text


WITH_SETS = {"command": Command, "stdio": Stdio, "route": Route, "forwarded": Forwarded}
ENTRANCES = {"library": Library, **WITH_SETS}

every_entrance = pytest.mark.parametrize("entrance", ENTRANCES)
every_entrance_with_sets = pytest.mark.parametrize("entrance", WITH_SETS)


def stored(memory):
    """The live entries of every kind, read directly."""
    kinds = [{"type": "message"}, {"status": "pending"}, {"status": "superseded"}, {}]
    return [entry for kind in kinds for entry in memory.list(**kind)]


def places_of(memory, text):
    return sorted(entry.namespace for entry in stored(memory) if text in entry.content and entry.type != "episode")
