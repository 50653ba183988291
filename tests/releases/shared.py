"""A release's sample as PostgreSQL and Valkey hold it: writing those two files, and loading them again."""

import json
import tempfile
from pathlib import Path

from memory_mcp import Memory
from releases.frozen import FOLDER, place_hook_file
from support import engines

PREFIX = "frozen"


def dump_postgresql(engine):
    dump = engine.client("pg_dump", "--no-owner", "--no-privileges", "--inserts", "--table", f"{PREFIX}_*")
    kept = (line for line in dump.splitlines() if line and not line.startswith(("--", "SET ", "SELECT pg_", "\\")))
    return "\n".join(kept) + "\n"


def dump_valkey(engine):
    """One command a line, as JSON."""
    commands = []
    for name in ("head", "records"):
        words = engine.call("HGETALL", f"{{{PREFIX}}}:{name}")
        commands += [["HSET", f"{{{PREFIX}}}:{name}", *pair] for pair in zip(words[::2], words[1::2])]
    words = engine.call("ZRANGE", f"{{{PREFIX}}}:feed", 0, -1, "WITHSCORES")
    commands += [["ZADD", f"{{{PREFIX}}}:feed", score, name] for name, score in zip(words[::2], words[1::2])]
    return "".join(json.dumps(command, ensure_ascii=False) + "\n" for command in commands)


DUMPS = {engines.Postgres: dump_postgresql, engines.Valkey: dump_valkey}


def freeze_shared(release):
    """`release` is the folder that has its export."""
    for kind, dump in DUMPS.items():
        with kind() as engine, tempfile.TemporaryDirectory() as folder:
            settings = {"store_url": engine.url(), "store_prefix": PREFIX, "upkeep": False, "isolated": True}
            with Memory(Path(folder, "memory.db"), **settings) as memory:
                memory.import_file(release / "export.json")
            (release / f"{engine.name}.txt").write_text(dump(engine), encoding="utf-8")


def load_shared(release, engine, prefix):
    text = (release / f"{engine.name}.txt").read_text(encoding="utf-8")
    if engine.name == "postgresql":
        engine.sql("SET ROLE memory;\n" + text.replace(f"{PREFIX}_", f"{prefix}_"))
    else:
        for command, key, *words in map(json.loads, text.splitlines()):
            engine.call(command, key.replace(PREFIX, prefix), *words)


def machine_of_release(team, release):
    """Load a release's hooks/ into the team's store, and return a machine whose replica that release wrote."""
    load_shared(FOLDER / release / "hooks", team.engine, team.prefix)
    machine = team.machine(capture="all")
    machine.run("stats").ok()  # which names the replica after the store's address
    place_hook_file(release, f"{team.engine.name}-replica.db.gz", machine.replica)
    return machine
