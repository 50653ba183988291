"""Tool arguments as real clients send them: stringified, padded with fillers, or plainly wrong."""

import json

import pytest

from memory_mcp import Memory
from support.product import here
from support.reading import addresses
from support.stdio_server import StdioServer

FILLERS = [None, "", "null"]


@pytest.fixture(scope="module")
def shared_db(tmp_path_factory):
    return tmp_path_factory.mktemp("arguments") / "memory.db"


@pytest.fixture(scope="module")
def memory(shared_db):
    with Memory(shared_db, upkeep=False) as memory:
        memory.import_entries({"key": f"w{number}", "content": f"walrus {number}"} for number in range(12))
        yield memory


@pytest.fixture(scope="module")
def stdio(shared_db, memory):
    with StdioServer("--db", shared_db) as server:
        yield server


@pytest.mark.parametrize(
    "tags", [["a", "b"], '["a","b"]', ' [ "a", "b" ] ', "a,b", "a, b,", "a，b", ["a", None, "", "b"]]
)
def test_tags_in_any_spelling(stdio, memory, tags):
    memory.remember("text", "tagged", tags=["other"])
    stdio.call("remember", key="tagged", content="text", tags=tags)
    assert memory.recall("tagged").tags == ("a", "b")
    assert addresses(stdio.call("list", tags=tags)) == ["[default:tagged]"]


@pytest.mark.parametrize(("limit", "count"), [(3, 3), ("3", 3), (3.0, 3), (" 3 ", 3), (None, 10), ("", 10), (0, 10)])
def test_limit_in_any_spelling(stdio, limit, count):
    assert len(addresses(stdio.call("search", query="walrus", limit=limit))) == count


@pytest.mark.parametrize("ttl", [1.5, "1.5"])
def test_ttl_in_any_spelling(stdio, memory, ttl):
    stdio.call("remember", key="brief", content="text", ttl=ttl)
    entry = memory.recall("brief")
    assert (entry.expires_at - entry.updated_at).total_seconds() == pytest.approx(1.5 * 86_400, abs=1)


@pytest.mark.parametrize(
    ("flag", "meant"), [(True, True), ("true", True), ("True", True), ("false", False), (0, False)]
)
def test_booleans_in_any_spelling(stdio, memory, flag, meant):
    memory.remember("kept", "flag")
    stdio.call("import", json='[{"key": "flag", "content": "overwritten"}]', overwrite=flag)
    assert memory.recall("flag").content == ("overwritten" if meant else "kept")


@pytest.mark.parametrize(
    ("details", "stored"),
    [({"a": [1]}, {"a": [1]}), ('{"a": [1]}', {"a": [1]}), ("{not json", "{not json"), ("plain", "plain")],
)
def test_details_are_text_or_an_object(stdio, memory, details, stored):
    stdio.call("remember", key="detailed", content="text", details=details)
    assert memory.recall("detailed").details == stored


def test_numbers_serve_as_text(stdio, memory):
    stdio.call("remember", key=42, content=8080, tags=[2026])
    assert (memory.recall("42").content, memory.recall("42").tags) == ("8080", ("2026",))
    assert "[default:42]" in stdio.call("search", query=8080)


def test_import_takes_json_that_the_client_has_parsed(stdio, memory):
    stdio.call("import", json={"entries": [{"key": "parsed", "content": "文本"}]})
    assert memory.recall("parsed").content == "文本"


@pytest.mark.parametrize(
    "fillers",
    [
        *(dict.fromkeys(["namespace", "tags", "type", "details", "ttl"], filler) for filler in FILLERS),
        {"tags": [], "details": {}, "ttl": 0},
        {"tags": ["null"]},
        {"tags": "[]"},
        {"tags": [""]},
        {"tags": [None]},
        {"details": "{}"},
    ],
    ids=json.dumps,
)
def test_a_filler_never_erases(stdio, memory, fillers):
    memory.remember("old", "kept", tags=["a"], type="habit", details="why")
    stdio.call("remember", key="kept", content="new", **fillers)
    entry = memory.recall("kept")
    assert (entry.content, entry.tags, entry.type, entry.details) == ("new", ("a",), "habit", "why")
    assert entry.expires_at is None


@pytest.mark.parametrize("filler", FILLERS)
@pytest.mark.parametrize(
    ("tool", "needed"), [("search", {"query": "walrus"}), ("list", {}), ("summarize", {}), ("history", {"key": "w1"})]
)
def test_a_filler_in_every_optional_argument_changes_nothing(stdio, tool, needed, filler):
    (schema,) = (entry["inputSchema"] for entry in stdio.result("tools/list")["tools"] if entry["name"] == tool)
    padded = {**dict.fromkeys(schema["properties"], filler), **needed}
    assert stdio.call(tool, **padded) == stdio.call(tool, **needed)


def test_the_word_null_can_be_saved_by_a_person_and_found_by_a_model(stdio, shared_db):
    here("remember", "null", "--key", "word", "--db", shared_db).ok()
    assert "[default:word]" in stdio.call("search", query="null")


def test_null_from_a_model_does_not_overwrite_a_note(stdio, memory):
    memory.remember("Kept", "k")
    stdio.call("remember", key="k", content="null", tags=["pinned"])
    assert (memory.recall("k").content, memory.recall("k").tags) == ("Kept", ("pinned",))


@pytest.mark.parametrize(
    ("tool", "name", "value"),
    [
        *(("search", "limit", value) for value in ("abc", -1, 2.5, True, [3], "1e999", "nan", 10**30)),
        *(("search", "since", value) for value in ("whenever", "2026-13-45", "2026-02-30", "03/04/2026", ["2026"])),
        ("search", "until", "99999-01-01"),
        ("search", "query", {"text": "x"}),
        ("search", "query", "   "),
        ("list", "sort", "sideways"),
        ("list", "status", "lost"),
        ("list", "offset", -1),
        ("list", "tags", {"a": 1}),
        ("list", "tags", [["a"]]),
        ("remember", "content", ["a"]),
        ("remember", "content", None),
        ("remember", "ttl", "7 days"),
        ("remember", "ttl", float("nan")),
        ("remember", "namespace", {"a": 1}),
        ("remember", "type", "t" * 500),
        ("remember", "details", {"a": float("inf")}),
        ("remember", "contents", "a misspelt name"),
        ("recall", "depth", "deep"),
        ("recall", "key", ""),
        ("rollback", "version", "last"),
        ("link", "remove", "perhaps"),
        ("link", "to", None),
        ("link", "to", "t" * 500),
        ("export", "cursor", "nonsense"),
        ("import", "json", "{broken"),
        ("import", "overwrite", "perhaps"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_argument_is_a_tool_error_that_names_it(stdio, memory, tool, name, value):
    valid = {
        "search": {"query": "walrus"},
        "remember": {"content": "never saved"},
        "recall": {"key": "w1"},
        "rollback": {"key": "w1"},
        "link": {"key": "w1", "to": "w2"},
        "import": {"json": "[]"},
    }
    before = memory.list()
    words = stdio.call_error(tool, **{**valid.get(tool, {}), name: value}).lower().replace("'", " ").replace(":", " ")
    assert name in words.split()
    assert [entry[:6] for entry in memory.list()] == [entry[:6] for entry in before]


def test_the_import_tool_does_not_take_a_path(stdio, memory, tmp_path):
    file = tmp_path / "entries.json"
    file.write_text('[{"content": "from a file"}]')
    stdio.call_error("import", json=str(file))
    assert "from a file" not in [entry.content for entry in memory.list()]
