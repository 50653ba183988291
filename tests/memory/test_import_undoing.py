"""One step undoes any import, from any entrance. What was forgotten or purged here comes back only when asked for."""

import json
import re

import pytest

from memory_mcp import Memory
from support.chat import everything_on_disk, messages
from support.importing import write
from support.notebook import held, reply_to, report_of
from support.product import here
from support.talks import briefing, entry_with, talk
from support.transcripts import aider_log, chatgpt_chat, write_transcript

DECISION = "We decided to use Walrus for the order queue."
TEXTS = [DECISION, "Noted.", "这个项目一律用pnpm", "好的。"]
ENTRIES = [{"key": "port", "content": "The port is 9090", "tags": ["new"]}, {"content": "Tag every release"}]


def batch_in(reply):
    return re.search(r"--batch ([\w-]+)", reply)[1]


def state(memory):
    """All that can be found, whatever its status."""
    lists = (
        memory.list(status=status, type=type)
        for status in ("active", "pending", "superseded")
        for type in (None, "message")
    )
    return sorted((entry.address, entry.content, entry.tags, entry.status) for listed in lists for entry in listed)


@pytest.fixture
def before(memory):
    memory.remember("The port is 8080", "port", tags=["old"])
    memory.remember("Tea is free", "tea")
    return state(memory)


@pytest.mark.parametrize("entrance", ["command", "pipe", "forwarded", "route", "tool", "file", "entries"])
def test_every_entrance_names_a_batch_that_undoes_what_it_overwrote(entrance, before, memory, tmp_path, request):
    text = json.dumps(ENTRIES)
    path, fixture = write(tmp_path / "a.json", text), request.getfixturevalue
    batch = {
        "command": lambda: batch_in(reply_to(path, "--overwrite")),
        "pipe": lambda: batch_in(reply_to("-", "--overwrite", stdin=text)),
        "forwarded": lambda: batch_in(reply_to(path, "--overwrite", "--url", fixture("server").url)),
        "route": lambda: fixture("server").post("/import?overwrite=true", text.encode()).json()["batch"],
        "tool": lambda: batch_in(fixture("stdio").call("import", json=text, overwrite=True)),
        "file": lambda: memory.import_file(path, overwrite=True)["batch"],
        "entries": lambda: memory.import_entries(ENTRIES, overwrite=True)["batch"],
    }[entrance]()
    assert held(memory) == ["Tag every release", "Tea is free", "The port is 9090"]
    if entrance == "tool":
        fixture("stdio").call("rollback", batch=batch)
    else:
        here("rollback", "--batch", batch).ok()
    assert state(memory) == before


FILES = {
    "notes.md": "# Ops\n- Tag every release\n\n## Old\nStatus: rejected\n",
    "table.csv": "Title,Notes\nCeladon,Too runny\nTenmoku,\n",
    "conversations.json": json.dumps([chatgpt_chat(TEXTS)]),
    "memories.json": json.dumps([{"conversations_memory": "Runs a pottery."}]),
    "aider.md": aider_log(TEXTS),
    "replacing.json": json.dumps(
        {
            "entries": [{"key": "new", "content": "The port is 9090"}],
            "links": [{"from": "new", "to": "port", "relation": "replaces"}],
        }
    ),
    "deleting.json": json.dumps([{"key": "tea", "content": "x", "status": "deleted", "updatedAt": "2125-01-01"}]),
}


@pytest.mark.parametrize("name", FILES)
def test_any_kind_of_import_is_undone_and_can_be_made_again(before, memory, tmp_path, name):
    batch = report_of(path := write(tmp_path / name, FILES[name]))["batch"]
    after = state(memory)
    assert after != before
    memory.undo(batch)
    assert state(memory) == before
    report_of(path)
    assert [entry[1:] for entry in state(memory)] == [entry[1:] for entry in after]


def test_an_import_of_links_alone_is_undone(before, memory, tmp_path):
    path = write(tmp_path / "a.json", json.dumps({"links": [{"from": "tea", "to": "port"}]}))
    batch = report_of(path)["batch"]
    assert len(memory.links("tea")) == 1
    memory.undo(batch)
    assert memory.links("tea") == []


def test_undoing_the_rest_of_a_conversation_leaves_its_start(tmp_path, memory):
    shop = tmp_path / "shop"
    session = talk(shop, *TEXTS[2:]).session
    before, told = state(memory), briefing(shop)
    path = write_transcript(tmp_path / "a.jsonl", "claude-code", shop, [*TEXTS[2:], *TEXTS[:2]], session=session)
    memory.undo(report_of(path)["batch"])
    assert (state(memory), briefing(shop)) == (before, told)
    assert report_of(path)["added"] == 2
    assert sorted(messages(memory)) == sorted(TEXTS)


def test_undoing_an_import_of_our_own_export(before, memory, tmp_path):
    memory.export(tmp_path / "a.json")
    with Memory(":memory:", upkeep=False) as other:
        other.import_file(tmp_path / "a.json")
        other.remember("The port is 9090", "port")
        other.remember("Tag every release")
        other.forget("tea")
        other.export(tmp_path / "b.json")
    batch = report_of(tmp_path / "b.json")["batch"]
    assert held(memory) == ["Tag every release", "The port is 9090"]
    memory.undo(batch)
    assert state(memory) == before


def test_undoing_spares_what_was_changed_since_and_other_imports(before, memory, tmp_path):
    batch = memory.import_entries(ENTRIES, overwrite=True)["batch"]
    report_of(write(tmp_path / "a.md", "- Wrap at 100"))
    memory.remember("The port is 7070", "port")
    assert memory.undo(batch) == {"count": 1, "skipped": 1}
    assert held(memory) == ["Tea is free", "The port is 7070", "Wrap at 100"]


def test_an_import_that_changed_nothing_has_no_batch(memory):
    assert [bool(memory.import_entries(ENTRIES)["batch"]) for _ in range(2)] == [True, False]


# ---- Two files of one name


def test_two_files_of_one_name_are_two_sources(tmp_path, memory, way):
    for name in ("shop", "blog"):
        assert report_of(write(tmp_path / name / "ops.md", f"- The {name} is up"), "--sync", *way)["notes"] == []
    here("forget", "--imported-from", tmp_path / "shop" / "ops.md", "--yes", *way).ok()
    assert held(memory) == ["The blog is up"]


def test_so_are_two_uploads_from_a_browser_which_gives_no_folder(server, memory):
    for name in ("shop", "blog"):
        assert server.post("/import?name=ops.md", f"- The {name} is up".encode()).json()["notes"] == []
    assert held(memory) == ["The blog is up", "The shop is up"]


# ---- What was removed here

HOLDERS = {
    "notes.md": "- The wombat lives next door\n- Tea is free\n",
    "keyed.md": "---\nkey: pet\n---\nThe wombat lives next door",
    "table.csv": "content,tags\nThe wombat lives next door,home\nTea is free,\n",
    "titled.csv": "Name,Owner,Notes\nPet,Ana,The wombat lives next door\n",
    "keyed.csv": "key,content\npet,The wombat lives next door\n",
    "entries.json": json.dumps([{"content": "The wombat lives next door"}]),
    "dated.json": json.dumps([{"content": "The wombat lives next door", "createdAt": "2025-03-14"}]),
    "export.json": None,
}


@pytest.mark.parametrize("removal", ["forget", "purge"])
@pytest.mark.parametrize("name", HOLDERS)
def test_what_was_removed_stays_out_and_the_report_says_how_to_have_it(tmp_path, home, memory, name, removal):
    path = tmp_path / name
    with Memory(":memory:", upkeep=False) as other:
        other.remember("The wombat lives next door")
        other.export(path) if HOLDERS[name] is None else write(path, HOLDERS[name])
    report_of(path)
    getattr(memory, removal)(entry_with("wombat", memory).address)
    for flags in ([], ["--sync"]):
        assert re.search(r"1 memory left out as (forgotten|purged) .*--overwrite", reply_to(path, *flags))
    assert memory.search("wombat") == []
    assert (b"wombat" in everything_on_disk(home)) == (removal == "forget")
    report_of(path, "--overwrite")
    assert len(memory.search("wombat")) == 1
    assert "left out" not in reply_to(path)


def test_an_edit_from_another_machine_s_export_is_a_conflict_and_both_texts_are_kept(memory, tmp_path):
    memory.remember("Buy clay", "list")
    memory.export(tmp_path / "a.json")
    with Memory(":memory:", upkeep=False) as other:
        other.import_file(tmp_path / "a.json")
        memory.remember("Buy clay and glaze", "list")
        other.remember("Buy clay and cones", "list")
        other.export(tmp_path / "b.json")
    assert re.search(r"conflict.*\[default:list\]", reply_to(tmp_path / "b.json"))
    assert {version.content for version in memory.history("list")} == {
        "Buy clay",
        "Buy clay and glaze",
        "Buy clay and cones",
    }


def test_a_namespace_that_was_renamed_does_not_return_with_an_older_export(memory, tmp_path):
    memory.remember("The port is 8080", "[shop:port]")
    memory.export(tmp_path / "a.json")
    here("rename", "shop", "store").ok()
    report_of(tmp_path / "a.json")
    assert [entry.address for entry in memory.list()] == ["[store:port]"]
