"""The two servers under measurement, behind one interface: this project and the reference memory server."""

import json
from pathlib import Path

import harness
from support import outside, product, registered
from support.stdio_server import StdioServer

PEER = "@modelcontextprotocol/server-memory"


def set_up():
    """The server's command, as `setup` registers it in the scratch home."""
    product.cli("setup", "claude-code").ok()
    return registered.command(registered.entry("claude-code"))


class Ours:
    def __init__(self, folder, name, entries, model=None):
        self.file = folder / f"{name}.db"
        self.env = {"MEMORY_MCP_DB": self.file, "MEMORY_MCP_MODEL": model}
        source = harness.write_lines(folder / "entries.jsonl", entries)
        self.import_cost = harness.run_command("import", source, env=self.env)
        self.size_mb = harness.store_mb(self.file)
        source.unlink()
        # With a fresh backup none is due, as on nearly every start of a store in use.
        self.backup_cost = harness.run_command("backup", env=self.env)

    def start(self, command=product.COMMAND):
        return StdioServer(command=command, env=self.env)

    @staticmethod
    def search(arguments):
        return "search", arguments

    @staticmethod
    def save(arguments):
        return "remember", arguments


class Peer:
    """Each entry is one entity with one observation. It has no namespaces, so it always searches everything."""

    def __init__(self, folder, name, entries):
        self.command = [outside.find("node"), self.package() / "dist" / "index.js"]
        entities = ({"type": "entity", **self.entity(entry)} for entry in entries)
        self.file = harness.write_lines(folder / f"{name}.jsonl", entities)
        self.size_mb = harness.store_mb(self.file)

    @staticmethod
    def package():
        if not (outside.find("node") and outside.find("node_modules")):
            raise SystemExit(f"{PEER} is not installed: see tests/bench/README.md")
        return Path(outside.find("node_modules"), PEER)

    @classmethod
    def describe(cls):
        version = json.loads((cls.package() / "package.json").read_bytes())["version"]
        return f"{PEER} {version} on Node {product.run([outside.find('node'), '--version']).ok().stdout.strip()}"

    @staticmethod
    def entity(entry):
        return {"name": entry["key"], "entityType": entry["type"], "observations": [entry["content"]]}

    def start(self):
        return StdioServer(command=self.command, env={"MEMORY_FILE_PATH": self.file})

    @staticmethod
    def search(arguments):
        return "search_nodes", {"query": arguments["query"]}

    @classmethod
    def save(cls, arguments):
        return "create_entities", {"entities": [cls.entity(arguments)]}
