"""Write the present version's database, export, shared stores, hook data and surface.

Run `python tests/releases/freeze.py` once, when releasing.
The files of a published release never change again: they stand for what its users have.
Add to the sample when there is a new kind of record, but change nothing in it, as the tests read every release alike.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.product import cli, enter_scratch_home  # first: it decides which memory_mcp is imported

# isort: split
import memory_mcp
from releases.freeze_hooks import freeze_hooks
from releases.frozen import FOLDER, embed_topics
from releases.shared import freeze_shared
from releases.surface import present_surface

# Nothing may lapse or depend on this machine: messages are kept for ever, and the project is named, not detected.
SETTINGS = {"MEMORY_MCP_BACKUP_HOURS": 0, "MEMORY_MCP_MESSAGE_DAYS": 0, "MEMORY_MCP_PROJECT": "shop", "TZ": "UTC"}

# A hook's quotation would lapse, and a detected project would have a folder of this machine as a mark.
IMPORTED = {
    "entries": [{"key": "guess", "content": "I usually squash commits", "type": "habit", "status": "pending"}],
    "projects": [
        {"mark": "remote:example.com/acme/shop", "namespace": "shop"},
        {"mark": "repository:1-1", "namespace": "shop"},
        {"mark": "folder:/example/shop", "namespace": "shop"},
    ],
}
CONVERSATION = (
    {"hook_event_name": "SessionStart"},
    {"hook_event_name": "UserPromptSubmit", "prompt": "Why are invoices rounded twice? 记住：发票金额以分为单位。"},
    {"hook_event_name": "Stop", "last_assistant_message": "The exporter rounds again. TODO: migrate the old invoices."},
    {"hook_event_name": "SessionEnd"},
)


def add_facts(memory):
    memory.remember("The user's cat is called Zoë", "pet", tags=["pinned", "Family"], source="chat", meta={"mood": 1})
    memory.remember("代码注释用中文", "风格", namespace="shop", type="preference", details="变量名仍然用英文。")
    memory.remember("The lease runs for a century", "lease", ttl=36_500)
    memory.remember("parseHttpRequest lives in C++", "odd [key]: 100%", namespace="a:b")
    choice = {"question": "Which queue?", "options": [{"name": "Kafka"}, {"name": "NATS"}], "chosen": "NATS"}
    memory.remember("Orders travel through a queue", "queue", namespace="shop", type="decision", details=choice)
    memory.recall("pet")


def add_history(memory):
    for port in (5432, 5433, 6000):
        memory.remember(f"The staging database listens on port {port}", "staging", namespace="shop")
    memory.rollback("[shop:staging]")
    memory.remember("The office is in Lisbon", "office")
    memory.link("office", "lease", "blocks", meta={"why": "a link outlasts a tombstone"})
    memory.forget("office")


def add_links(memory):
    memory.remember("Orders are polled every minute", "polling", namespace="shop")
    targets = {"replaces": "polling", "impacts": "staging", "related": "风格", "derived_from": "[default:lease]"}
    for relation, target in targets.items():
        memory.link("[shop:queue]", target, relation, meta={"why": f"{relation} 的理由"})


def fill(folder):
    db = folder / "memory.db"

    def command(*arguments, stdin=""):
        cli(*arguments, "--db", db, stdin=stdin, env={**SETTINGS, "MEMORY_MCP_TOOLS": "all"}).ok()

    with memory_mcp.Memory(db, upkeep=False, project="") as memory:
        add_facts(memory)
        add_history(memory)
        add_links(memory)
    with memory_mcp.Memory(db, upkeep=False, project="", user_namespace="ana") as memory:
        memory.remember("Ana walks to work", "commute", keywords=["transport", "通勤"])
        memory.remember("Parking costs nothing", "parking", type="perk")
    command("forget", "--type", "perk", "--yes")
    command("import", "-", stdin=IMPORTED)
    for event in CONVERSATION:
        command("hook", stdin={**event, "session_id": "sample"})
    command("mpulse_set_project_group", "retail", "shop,warehouse")
    command("create_bucket", "empty")
    with memory_mcp.Memory(db, upkeep=False, project="", embed=embed_topics) as memory:
        for quotation in memory.list(namespace="shop", type="note", status="pending"):  # confirmed, or it would lapse
            memory.remember(key=quotation.address, ttl=36_500)
        memory.embed()
        memory.export(folder / "export.json", everyone=True)
    assert not (folder / "memory.db-wal").exists(), "the database must be one file"


def write_lines(path, items):
    lines = (f"{json.dumps(name)}: {json.dumps(item, ensure_ascii=False)}" for name, item in items.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def freeze_data(release, scratch):
    release.mkdir(exist_ok=True)
    fill(Path(scratch))
    for name in ("memory.db", "export.json"):
        assert scratch.encode() not in Path(scratch, name).read_bytes(), f"{name} holds a path of this machine"
        shutil.copyfile(Path(scratch, name), release / name)


def freeze(release):
    with tempfile.TemporaryDirectory() as scratch:
        enter_scratch_home(Path(scratch))
        freeze_data(release, scratch)
        freeze_shared(release)
        write_lines(release / "surface.json", present_surface())
    freeze_hooks(release)


if __name__ == "__main__":
    freeze(FOLDER / memory_mcp.__version__)
