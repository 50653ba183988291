"""The `export` and `import` tools, the lossless file export, and who wins when an import meets stored entries."""

import json
import tracemalloc

import pytest

from memory_mcp import InputError, Memory
from support.reading import REPLY_LIMIT, days_ago, exported, keys

PAGE_LIMIT = 40_000


@pytest.fixture
def other(tmp_path):
    with Memory(tmp_path / "other.db", upkeep=False) as memory:
        yield memory


@pytest.fixture
def lived_in(memory):
    """A store with one of everything."""
    fields = {"tags": ["身份"], "details": {"a": [1, None]}, "source": "me", "episode": "e", "meta": {"title": "T"}}
    memory.remember("first draft", "name")
    memory.remember(' 用户叫张三 🎉\r\n"\\\u2028 ', "name", **fields)
    memory.recall("name")
    memory.remember("for a week", "[shop:brief]", ttl=7, type="decision", details='{"text": "that looks like JSON"}')
    for key in ("gone", "outdated", "revived", "[odd%3A:%5B1%5D]", "007"):
        memory.remember(f"text of {key}", key)
    memory.link("name", "[shop:brief]", "impacts", meta={"why": "因为"})
    memory.link("name", "gone")
    memory.forget("gone")
    memory.link("name", "outdated", "replaces")
    memory.link("name", "revived", "replaces")
    memory.rollback("revived")
    memory.remember("hello", "said", type="message", meta={"role": "user"})
    memory.import_entries([{"key": "maybe", "content": "a candidate", "status": "pending"}])
    return memory


def without_ids(document):
    return json.loads(json.dumps(document), object_hook=lambda fields: {**fields, "id": None})


def pages(server, **arguments):
    """The text of each page of the export tool."""
    texts = [server.call("export", **arguments)]
    while cursor := json.loads(texts[-1]).get("nextCursor"):
        texts.append(server.call("export", cursor=cursor, **arguments))
    return texts


def test_a_file_export_carries_everything_to_another_store(lived_in, other, tmp_path):
    lived_in.export(tmp_path / "all.json")
    other.purge(other.remember("moves the ids along").entry.key)
    other.import_file(tmp_path / "all.json")
    arrived = exported(other)
    del arrived["traces"]  # of that purge
    assert without_ids(arrived) == without_ids(exported(lived_in))
    for status in ("active", "pending", "superseded", "deleted"):
        assert [entry[1:] for entry in other.list(status=status)] == [e[1:] for e in lived_in.list(status=status)]
    assert keys(other.search("张三")) == ["name"]
    assert keys(other.list(type="message")) == ["said"]
    assert other.rollback("name", 1).content == "first draft"
    other.rollback("gone")
    assert [link.source.key for link in other.links("gone")] == ["name"]


def test_the_order_of_an_exports_lists_does_not_matter(lived_in, other, tmp_path):
    document = exported(lived_in)
    (path := tmp_path / "reordered.json").write_text(json.dumps(dict(reversed(document.items()))))
    assert other.import_file(path)["notes"] == []
    assert document["history"] and without_ids(exported(other)) == without_ids(document)


def test_history_without_its_entry_is_reported(memory, tmp_path):
    document = {"entries": [{"key": "a", "content": "kept"}], "history": [{"key": "b", "content": "orphan"}]}
    (path := tmp_path / "orphan.json").write_text(json.dumps(document))
    (note,) = memory.import_file(path)["notes"]
    assert note.startswith("Left out 1 version of a missing entry")


def test_importing_a_store_into_itself_changes_nothing(lived_in, tmp_path):
    before = exported(lived_in)
    lived_in.export(tmp_path / "all.json")
    for overwrite in (False, True):
        report = lived_in.import_file(tmp_path / "all.json", overwrite=overwrite)
        assert (report["added"], report["updated"], report["links"], report["conflicts"]) == (0, 0, 0, [])
    assert exported(lived_in) == before


def test_the_commands_round_trip_through_a_pipe(lived_in, other, cli, tmp_path):
    cli("import", "-", "--db", tmp_path / "other.db", stdin=cli("export").ok().stdout).ok()
    assert without_ids(exported(other)) == without_ids(exported(lived_in))


def test_a_file_export_is_streamed(memory, tmp_path):
    memory.import_entries({"key": f"k{number}", "content": "-" * 5_000} for number in range(1_500))
    tracemalloc.start()
    try:
        memory.export(tmp_path / "all.json")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < (tmp_path / "all.json").stat().st_size / 3


@pytest.mark.parametrize("suffix", ["", "-wal"])
def test_the_database_is_refused_as_a_file(lived_in, db, suffix):
    for action in (lived_in.export, lived_in.import_file, lived_in.backup):
        with pytest.raises(InputError):
            action(f"{db}{suffix}")
    assert lived_in.recall("name").version == 2


def test_the_tool_gives_facts_without_messages_candidates_or_history(lived_in, stdio):
    text = stdio.call("export")
    page = json.loads(text)
    assert (page["version"], "nextCursor" in page) == (1, False)
    assert page["exportedAt"].endswith("Z")
    assert {entry["key"] for entry in page["entries"]} == {"name", "brief", "outdated", "revived", "[1]", "007"}
    assert "first draft" not in text
    names = "id namespace key content details type tags status source episode meta createdAt updatedAt expiresAt"
    assert set(page["entries"][0]) >= {*names.split(), "version", "hits"}
    assert [entry["key"] for entry in json.loads(stdio.call("export", namespace="shop"))["entries"]] == ["brief"]


def test_pages_are_bounded_and_import_one_by_one(memory, other, start_stdio, tmp_path):
    memory.import_entries({"key": f"k{number}", "content": f'第{number}条 "x" ' * 40} for number in range(150))
    memory.link("k0", "k149")
    memory.link("k148", "k1", "replaces")
    texts = pages(start_stdio())
    assert len(texts) > 2
    assert max(map(len, texts)) <= PAGE_LIMIT
    target = start_stdio("--db", tmp_path / "other.db")
    for text in texts:
        target.call("import", json=text)
    assert [entry[1:] for entry in other.list()] == [entry[1:] for entry in memory.list()]
    assert [link.target.key for link in other.links("k0")] == ["k149"]
    assert keys(other.list(status="superseded")) == ["k1"]


def test_an_entry_larger_than_a_page_has_one_to_itself(memory, stdio):
    for key, size in (("a", 10), ("b", 100_000), ("c", 10)):
        memory.remember("x" * size, key)
    sizes = [[len(entry["content"]) for entry in json.loads(text)["entries"]] for text in pages(stdio)]
    assert sizes == [[10], [100_000], [10]]


def test_a_delete_between_pages_skips_nothing(memory, stdio):
    memory.import_entries({"key": key, "content": key * 30_000} for key in "abc")
    cursor = json.loads(stdio.call("export"))["nextCursor"]
    memory.purge("a")
    assert json.loads(stdio.call("export", cursor=cursor))["entries"][0]["key"] == "b"


def test_only_content_is_required_and_a_repeat_adds_nothing(memory, stdio):
    text = '{"entries": [{"content": "喜欢喝茶"}]}'
    assert "added 1, updated 0, skipped 0" in stdio.call("import", json=text)
    assert "added 0, updated 0, skipped 1" in stdio.call("import", json=text)
    assert [entry.namespace for entry in memory.list()] == ["default"]


@pytest.mark.parametrize("forgotten", [False, True], ids=["entry", "tombstone"])
@pytest.mark.parametrize(
    ("dated", "overwrite", "replaces"),
    [
        ({"updatedAt": days_ago(-1)}, False, True),
        ({"updatedAt": days_ago(1)}, False, False),
        ({}, False, False),
        ({"createdAt": days_ago(1)}, False, False),
        ({"updatedAt": days_ago(1)}, True, True),
        ({}, True, True),
    ],
    ids=["later", "earlier", "undated", "only created", "earlier, overwrite", "undated, overwrite"],
)
def test_only_a_later_date_or_overwrite_replaces(memory, forgotten, dated, overwrite, replaces):
    memory.remember("stored", "k")
    if forgotten:
        memory.forget("k")
    before = memory.history("k")
    report = memory.import_entries([{"key": "k", "content": "imported", **dated}], overwrite=overwrite)
    if replaces:
        assert (report["updated"], report["conflicts"], memory.history("k")[1:]) == (1, [], before)
        assert memory.recall("k").content == "imported"
    else:
        assert (report["skipped"], memory.history("k")) == (1, before)
        assert report["conflicts"] == ([] if forgotten else ["[default:k]"])
        assert not forgotten or "--overwrite" in " ".join(report["notes"])


def test_an_equal_date_does_not_replace(memory):
    moment = memory.remember("stored", "k").entry.updated_at.isoformat()
    assert memory.import_entries([{"key": "k", "content": "imported", "updatedAt": moment}])["skipped"] == 1


def test_a_later_tombstone_carries_a_delete_across(memory, other, tmp_path):
    memory.remember("text", "k")
    other.import_entries(exported(memory)["entries"])
    memory.forget("k")
    memory.export(tmp_path / "all.json")
    other.import_file(tmp_path / "all.json")
    assert other.list() == []
    assert other.rollback("k").content == "text"


def test_entries_and_links_match_by_address_never_by_id(memory, other, tmp_path):
    for store, names in ((memory, "ab"), (other, "xyb")):
        store.import_entries({"key": key, "content": key} for key in names)
    memory.link("a", "b")
    memory.export(tmp_path / "all.json")
    other.import_file(tmp_path / "all.json")
    assert sorted(entry.content for entry in other.list()) == list("abxy")
    assert [(link.source.key, link.target.key) for link in other.links("b")] == [("a", "b")]
    assert other.links("x") == other.links("y") == []


@pytest.mark.parametrize(
    "bad",
    [{"key": "empty"}, "text", *({"content": "x", **field} for field in ({"key": "k" * 257}, {"updatedAt": "soon"}))],
    ids=["no content", "no object", "long key", "bad date"],
)
def test_one_bad_entry_stops_the_whole_import(memory, stdio, bad):
    memory.remember("stored", "k")
    before = exported(memory)
    entries = [{"content": "new"}, {"key": "k", "content": "changed"}, bad]
    assert "3" in stdio.call_error("import", json=json.dumps({"entries": entries}), overwrite=True)
    assert exported(memory) == before


def test_a_file_that_was_cut_short_imports_nothing(lived_in, other, tmp_path):
    file = tmp_path / "all.json"
    lived_in.export(file)
    file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[:4]))
    with pytest.raises(InputError):
        other.import_file(file)
    assert exported(other)["entries"] == []


def test_an_export_of_a_newer_format_is_refused(memory, stdio):
    assert "version" in stdio.call_error("import", json='{"version": 2, "entries": [{"content": "text"}]}')
    assert memory.list() == []


def test_many_conflicts_are_reported_briefly(memory, stdio):
    names = [f"{number:0200}" for number in range(200)]
    memory.import_entries({"key": name, "content": "stored"} for name in names)
    reply = stdio.call("import", json=json.dumps({"entries": [{"key": name, "content": "new"} for name in names]}))
    assert len(reply) < REPLY_LIMIT
    for part in ("skipped 200", names[0], "overwrite"):
        assert part in reply


@pytest.mark.parametrize("dated", [False, True], ids=["undated", "dated"])
def test_a_second_import_of_many_keyless_entries_with_one_content_adds_nothing(memory, dated):
    date = {"createdAt": "2025-03-14T09:30:00Z"} if dated else {}
    entries = [{"content": "The build passed", "details": {"run": number}, **date} for number in range(250)]
    assert memory.import_entries(entries)["added"] == 250
    assert memory.import_entries(entries)["added"] == 0
    assert not memory.remember("The build passed", details={"run": 125}).created
