"""Import reads JSON files and databases, untidy ones too, and names what it cannot read."""

import gzip
import json
import random
import shutil
import sqlite3
import tracemalloc
from contextlib import closing
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.importing import count_readable, damaged_copies, read, refusal, write
from support.outside import need_data
from support.product import here
from support.reading import exported
from support.stdio_server import StdioServer

MOMENT = datetime(2025, 3, 14, 9, 30, tzinfo=timezone.utc)
STAMP = "2025-03-14T09:30:00.000Z"
ENTRIES = [
    {"key": "tea", "namespace": "home", "content": "  Green tea,\r\nno sugar 🍵 ", "tags": ["drink"]},
    {"key": "语言", "content": "代码注释用中文，提交信息用英文"},
]
DATED = {"entries": ("createdAt", "updatedAt"), "links": ("createdAt",), "namespaces": ("createdAt",)}
EXPORT = {"version": 1, "exportedAt": STAMP, "entries": ENTRIES}
GRAPH = [
    {"type": "relation", "from": "Atlas", "to": "Build farm", "relationType": "Runs on"},
    {"type": "entity", "name": "Atlas", "entityType": "Web Service", "observations": ["Written in Go", "端口是8080"]},
    {"type": "entity", "name": "Build farm", "entityType": "place", "observations": []},
]
LISTED = {
    "id": "freeze",
    "title": "Release freeze",
    "body": "No deploys on Fridays.",
    "type": "state",
    "tags": ["ops"],
    "source": "cli",
    "project": "",
    "created": "2025-03-14",
    "updated": "2025-03-15",
    "hits": 4,
    "ttl": "43200",
}


def as_json(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


def as_lines(values):
    return "\n".join(map(as_json, values))


def one_entry(**fields):
    (entry,) = read(write(Path("entry.json"), as_json({"content": "text", **fields})))
    del entry["key"]
    return entry


def assert_lasts_half_a_day(expiry):
    assert timedelta(hours=11) < expiry - datetime.now(timezone.utc) <= timedelta(hours=12)


@pytest.fixture
def upload(tmp_path):
    """Writes a file whose name has no suffix, and which is therefore taken for JSON."""
    return lambda content: write(tmp_path / "upload", content)


# ---- Layouts and encodings

LAYOUTS = {
    "export": as_json(EXPORT),
    "indented": as_json(EXPORT, indent=2),
    "version last": as_json(dict(reversed(EXPORT.items()))),
    "other case": as_json({"Version": "1", "exported_at": STAMP, "ENTRIES": ENTRIES, "links": None}),
    "list": as_json(ENTRIES),
    "lines": as_lines(ENTRIES),
    "blank lines": "\n \n" + as_lines(ENTRIES).replace("\n", "\n\n\t\n") + "\n\n",
    "CRLF": as_json(EXPORT, indent=2).replace("\n", "\r\n"),
    "CR": as_lines(ENTRIES).replace("\n", "\r"),
    "joined pages": "".join("\ufeff" + as_json({**EXPORT, "entries": [entry]}) for entry in ENTRIES),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_entries(upload, layout):
    assert read(upload(LAYOUTS[layout])) == ENTRIES


def test_the_import_tool_takes_every_layout_too(stdio):
    assert "added 2" in stdio.call("import", json=as_json(ENTRIES))
    reports = {layout: stdio.call("import", json=text) for layout, text in LAYOUTS.items()}
    assert reports == dict.fromkeys(LAYOUTS, "Imported: added 0, updated 0, skipped 2, links 0.")


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["bare", "marked"])
@pytest.mark.parametrize("encoding", [None, "utf-16-le", "utf-16-be", "GB18030"])
def test_a_named_encoding_gives_the_same_entries(upload, encoding, mark):
    assert read(upload((mark + as_lines(ENTRIES)).encode(encoding or "utf-8")), encoding=encoding) == ENTRIES


TEXT_FILES = {"a.json": '{{"content": "{}"}}\n', "a.csv": "content\n{}\n", "a.md": "- {}\n"}


@pytest.mark.parametrize("name", TEXT_FILES)
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Tomás works in São Paulo"),
        ("gb18030", "代码注释用中文"),
        ("shift_jis", "設定ファイルを変更する"),
        ("utf-16", "代码注释用中文"),
        ("utf-16-le", "Tea is free"),
    ],
)
def test_another_encoding_is_refused_until_it_is_named(tmp_path, memory, way, name, encoding, text):
    path = write(tmp_path / name, TEXT_FILES[name].format(text).encode(encoding))
    refused = here("import", path, *way)
    assert refused.returncode and "not UTF-8" in refused.stderr and "--encoding" in refused.stderr
    here("import", path, "--encoding", encoding, *way).ok()
    assert [entry.content for entry in memory.list()] == [text]


def test_a_foreign_byte_late_in_a_file_imports_nothing(upload, memory):
    path = upload(as_lines([{"content": "x" * 500_000}] * 5 + [{"content": "un café"}]).encode("cp1252"))
    assert "--encoding" in here("import", path).stderr
    assert memory.list() == []


@pytest.mark.parametrize("encoding", ["klingon", "base64", "a\0"])
def test_what_is_no_encoding_is_refused(upload, encoding):
    assert "encoding must be" in refusal(upload(as_json(ENTRIES)), encoding=encoding)


def test_the_route_takes_a_format_and_an_encoding(server, memory):
    server.post("/import?format=csv&encoding=gb18030", "内容\n报销单每月提交\n".encode("gb18030"))
    assert [entry.content for entry in memory.list()] == ["报销单每月提交"]


REFUSED = {
    "empty": (" \n", "empty"),
    "cut short": (as_json(EXPORT)[:-2], "ends too early"),
    "cut in a string": ('[{"content": "ab', "line 1, column 14: not valid JSON: unterminated string"),
    "head cut off": (as_json(EXPORT, indent=2)[12:], "not valid JSON"),
    "bad line": ('{"content":"a"}\n\n{"content":b}', "line 3, column 12"),
    "missing comma": ('[{"content":"a"}\n{"content":"b"}]', "line 2, column 1"),
    "comma in a list": ('[{"content":"a"},]', "a comma follows the last item"),
    "comma in an object": ('{"content":"a",}', "a comma follows the last item"),
    "single quotes": ("[{'content': 'a'}]", "double quotes"),
    "comment": ("// notes\n" + as_json(EXPORT), "comment"),
    "code fence": (f"```json\n{as_json(EXPORT)}\n```", "code fence"),
    "text after": (as_json(EXPORT) + "\n# Notes", "line 2, column 1"),
    "newer export": (as_json({**EXPORT, "version": 2}), "version 2"),
    "newer, version last": (as_json({"entries": [], "version": 2}), "version 2"),
    "entries not a list": ('{"entries": {"a": 1}}', "entries must be a list"),
    "other JSON": ('{"name": "app", "private": true}', "content is missing or empty (the fields are: name, private)"),
    "list of texts": ('["a", "b"]', "entry 1 (line 1): expected an object"),
    "no content": ('[{"content":"a"},\n{"key":"b"}]', "entry 2 (line 2): content is missing"),
    "two spellings": ('{"content":"a","Content":"b"}', "content is given twice"),
    "unclear date": ('{"content":"a","createdAt":"03/04/2025"}', "line 1: createdAt '03/04/2025' is ambiguous"),
    "link without end": ('{"entries":[],"links":[{"from":{"key":"a"}}]}', "link 1 (line 1): to is missing"),
    "deep": ('[{"content":"a","meta":' + "[" * 200_000, "nested too deeply"),
    "endless number": ('{"content":"a","hits":' + "9" * 5000 + "}", "endless number"),
    "CSV": ('key,value\na,"one\n- two"\n', "--format"),
    "notes": ("# Ops\n- Tag every release\n", "--format"),
    "gzip": (gzip.compress(as_json(EXPORT).encode(), mtime=0), "not UTF-8 text"),
    "zeros": (bytes(4096), "not UTF-8 text"),
    "false database": (b"SQLite format 3\0" + b"x" * 4096, "database cannot be read"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(upload, case):
    content, cause = REFUSED[case]
    assert cause in refusal(upload(content))


def test_a_missing_file_is_named(tmp_path):
    assert "nowhere.json" in refusal(tmp_path / "nowhere.json")


@pytest.mark.parametrize("name", ["memories.yaml", "notes.txt"])
def test_a_name_that_does_not_tell_the_format_needs_the_flag(tmp_path, name):
    path = write(tmp_path / name, "- Tag every release\n")
    assert "--format" in refusal(path)
    assert [entry["content"] for entry in read(path, format="markdown")] == ["Tag every release"]


def test_the_flag_beats_the_name_and_must_be_known(tmp_path):
    path = write(tmp_path / "notes.md", as_json(ENTRIES))
    assert read(path, format="json") == ENTRIES
    assert "format must be" in refusal(path, format="xml")


# ---- Streaming


@pytest.mark.parametrize("indent", [None, 1])
def test_a_large_export_is_read_in_little_memory(tmp_path, memory, indent):
    # Escapes and deleted entries make the file large, while the text to index stays small.
    entries = [
        {"key": str(number), "content": 'a"\\é' + "\x01" * (number * 7 % 4000), "is_deleted": number % 500 > 0}
        for number in range(3500)
    ]
    path = write(tmp_path / "all.json", json.dumps({"version": 1, "entries": entries}, indent=indent))
    tracemalloc.start()
    try:
        memory.import_file(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert {entry.key: entry.content for entry in memory.list()} == {
        entry["key"]: entry["content"] for entry in entries[::500]
    }
    assert peak < path.stat().st_size / 3


def test_positions_stay_right_far_into_a_file(upload):
    line = as_json({"content": "x" * 1000, "is_deleted": True})
    assert refusal(upload(f"{line}\n" * 4000 + "  ?")).startswith("line 4001, column 3:")
    text = "[" + f"{line}," * 4000 + "?"
    assert refusal(upload(text)).startswith(f"line 1, column {len(text)}:")


@pytest.mark.parametrize("form", ["%s", "[%s]"])
def test_one_record_may_be_long_but_not_endless(upload, form):
    entry = {"key": "long", "content": "\x01" * 400_000 + "x", "details": {"log": ["y"] * 200_000}}
    assert len(as_json(entry)) > 3_000_000
    assert read(upload(form % as_json(entry))) == [entry]
    assert "at most 16 MiB" in refusal(upload(form % as_json({"content": "x" * (16 * 1024 * 1024 + 1)})))


def test_an_export_puts_one_record_on_a_line_and_reads_back(upload):
    lists = {
        "entries": ENTRIES,
        "links": [{"from": {"namespace": "home", "key": "tea"}, "to": {"key": "语言"}, "relation": "related"}],
        "projects": [{"mark": "folder:/src/home", "namespace": "home"}],
        "groups": [{"name": "all", "namespaces": ["home", "work"]}],
        "namespaces": [{"name": "work"}],
    }
    lists = {
        name: [{**record, "createdAt": STAMP} if name in DATED else record for record in lists[name]] for name in lists
    }
    here("import", upload(as_json(lists))).ok()
    text = here("export").ok().stdout
    document = json.loads(text)
    on_lines = [json.loads(line.rstrip(",")) for line in text.split("\n") if line.startswith("{") and line[-1] in "},"]
    assert on_lines == [record for name in lists for record in document[name]]
    times = {"createdAt": MOMENT, "updatedAt": MOMENT}
    for name, records in lists.items():
        dates = {field: times[field] for field in DATED.get(name, ())}
        assert read(upload(text), name) == [{**record, **dates} for record in records]


def test_an_export_without_entries_still_has_the_list(memory, upload):
    empty = exported(memory)
    assert (empty["version"], empty["entries"]) == (1, [])
    namespaces = [{"name": "work", "createdAt": STAMP}]
    memory.import_file(upload(as_json({"entries": [], "namespaces": namespaces})))
    assert exported(memory) == {**empty, "namespaces": namespaces}


def test_what_an_export_holds_beside_its_lists_is_reported(upload):
    notes = read(upload(as_json({**EXPORT, "nextCursor": "7", "owner": "ops"})), "notes")
    assert "one page" in notes[0]
    assert "'owner'" in notes[1]


# ---- Fields


@pytest.mark.parametrize("name", ["createdAt", "created_at", "CREATED_AT", "Created At", "created"])
@pytest.mark.parametrize(
    "spelling", [STAMP, "2025-03-14 17:30:00+08:00", "Fri, 14 Mar 2025 09:30:00 GMT", 1741944600, "1741944600000"]
)
def test_names_and_dates_may_be_spelled_otherwise(name, spelling):
    assert one_entry(**{name: spelling}) == {"content": "text", "createdAt": MOMENT, "updatedAt": MOMENT}


def test_an_expiry_date_includes_that_day():
    assert one_entry(expiresAt="2040-05-01")["expiresAt"] == datetime(2040, 5, 2).astimezone()


def test_numbers_may_be_text_and_blanks_are_absent():
    fields = one_entry(hits="3", version=2.0, ttl="0.5", id=9, key="", details=None, tags="a, b")
    assert_lasts_half_a_day(fields.pop("expiresAt"))
    assert fields == {"content": "text", "hits": 3, "version": 2, "tags": ["a", "b"]}


def test_unknown_fields_are_kept_in_meta(upload):
    entry = {"links": ["https://example.test"], "content": "text", "id": "n-1", "mood": "calm", "meta": {"mood": "ok"}}
    meta = {"links": ["https://example.test"], "id": "n-1", "mood": "ok", "mood_": "calm"}
    assert [(entry["content"], entry["meta"]) for entry in read(upload(as_json(entry)))] == [("text", meta)]


def test_history_is_normalised_and_its_faults_are_placed(upload):
    def with_history(*versions):
        return upload(as_json({"entries": [{"key": "k", "content": "new", "version": 2}], "history": versions}))

    (version,) = read(with_history({"Key": "k", "Content": "old", "updated_at": STAMP}), "history")
    assert (version["content"], version["updatedAt"]) == ("old", MOMENT)
    assert "version 2 (line 1): content is missing" in refusal(with_history({"key": "k", "content": "old"}, {}))


# ---- The knowledge graph and the `entries` listing


@pytest.mark.parametrize(
    "text", [as_lines(GRAPH), as_json(GRAPH), as_json({"entities": GRAPH[1:], "relations": GRAPH[:1]})]
)
def test_knowledge_graph(upload, text):
    assert read(upload(text)) == [
        {
            "key": "Atlas",
            "content": "Atlas\n- Written in Go\n- 端口是8080",
            "type": "web_service",
            "meta": {"type": "Web Service"},
        },
        {"key": "Build farm", "content": "Build farm", "type": "place"},
    ]
    link = {"from": {"key": "Atlas"}, "to": {"key": "Build farm"}, "relation": "runs_on"}
    assert read(upload(text), "links") == [link]


def test_an_entity_fits_our_limits_and_stays_visible(upload):
    name = "long " * 100
    path = upload(as_lines([{**GRAPH[1], "name": name, "entityType": "episode"}, {**GRAPH[0], "from": name}, GRAPH[2]]))
    entry, _ = read(path)
    assert (len(entry["key"]), entry.get("type", "note"), entry["meta"]) == (256, "note", {"type": "episode"})
    assert read(path, "links")[0]["from"] == {"key": entry["key"]}


def test_entries_listing(upload):
    first, second = read(upload(as_json({"count": 2, "results": [LISTED, {**LISTED, "project": "shop", "ttl": ""}]})))
    assert_lasts_half_a_day(first.pop("expiresAt"))
    assert first == {
        "key": "freeze",
        "content": "No deploys on Fridays.",
        "meta": {"title": "Release freeze"},
        "type": "state",
        "tags": ["ops"],
        "source": "cli",
        "hits": 4,
        "createdAt": datetime(2025, 3, 14, tzinfo=timezone.utc),
        "updatedAt": datetime(2025, 3, 15, tzinfo=timezone.utc),
    }
    assert second["namespace"] == "shop"
    assert "expiresAt" not in second


# ---- Memory Pulse

PULSE_MEMORIES = """
    CREATE TABLE memories (id, projectId, sessionId, timestamp, type, tags, summary, data, context,
                           replaces, relatedTo, impacts, derivedFrom, createdAt, updatedAt)
"""
PULSE_LATER_TABLES = """
    CREATE TABLE memory_relations (sourceId, targetId, type, confidence, isAutoGenerated, reason, createdAt);
    INSERT INTO memory_relations VALUES ('mem_b', 'mem_a', 'derivedFrom', 1.0, 0, NULL, 1741944600),
                                        ('mem_b', 'mem_a', 'relatedTo', 0.5, 1, 'same tags', 1741944600);
    CREATE TABLE project_groups (name, projects);
    INSERT INTO project_groups VALUES ('shop', '["shop-api", "global"]');
"""


def add_memory(connection, **columns):
    row = {"projectId": "shop-api", "type": "code", "summary": "text", **columns}
    row.update(timestamp=STAMP, createdAt=STAMP, updatedAt=STAMP)
    connection.execute(f"INSERT INTO memories ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()])


@pytest.fixture
def pulse_path(tmp_path):
    return write(tmp_path / "pulse" / "upload", b"")


@pytest.fixture
def pulse(pulse_path):
    """An older database, without the two smaller tables. Its server is still running, so all rows are in the WAL."""
    with closing(sqlite3.connect(pulse_path, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute(PULSE_MEMORIES)
        add_memory(connection, id="mem_a", projectId="global")
        add_memory(
            connection,
            id="mem_b",
            sessionId="s-1",
            type="decision",
            summary="[决策] 用什么队列？",
            tags='["queue"]',
            context='{"chosen": "NATS"}',
            data='{"port": 4222}',
            derivedFrom="mem_a",
        )
        yield connection


def test_pulse_database(pulse, pulse_path):
    pulse.executescript(PULSE_LATER_TABLES)
    times = {"createdAt": MOMENT, "updatedAt": MOMENT}
    assert read(pulse_path) == [
        {"key": "mem_a", "content": "text", "type": "code", **times},
        {
            "key": "mem_b",
            "namespace": "shop-api",
            "content": "[决策] 用什么队列？",
            "details": {"chosen": "NATS", "data": {"port": 4222}},
            "type": "decision",
            "tags": ["queue"],
            "episode": "s-1",
            **times,
        },
    ]
    ends = {"from": {"namespace": "shop-api", "key": "mem_b"}, "to": {"key": "mem_a"}, "createdAt": MOMENT}
    assert read(pulse_path, "links") == [
        {**ends, "relation": "derived_from"},
        {**ends, "relation": "related", "meta": {"automatic": True, "confidence": 0.5, "reason": "same tags"}},
    ]
    assert read(pulse_path, "groups") == [{"name": "shop", "namespaces": ["shop-api", "default"]}]


def test_an_older_pulse_database_has_its_links_in_its_rows(pulse, pulse_path):
    add_memory(pulse, id="mem_c", replaces='["mem_b", "mem_gone"]')
    links = [(link["relation"], link["to"]["key"]) for link in read(pulse_path, "links")]
    assert links == [("derived_from", "mem_a"), ("replaces", "mem_b")]
    assert "1 link to a missing entry" in read(pulse_path, "notes")[0]


def test_what_pulse_never_checked_is_kept(pulse, pulse_path):
    tags = [f"tag{number}" for number in range(25)]
    add_memory(pulse, id="mem_c", tags='"a,b"', context="not JSON", data="[1]")
    add_memory(pulse, id="mem_d", tags=as_json(tags))
    odd, tagged = read(pulse_path)[2:]
    assert (odd["tags"], odd["details"]) == (["a", "b"], {"text": "not JSON", "data": {"value": [1]}})
    assert (tagged["tags"], tagged["meta"]) == (tags[:20], {"tags": tags})


def test_the_pulse_folder_is_left_untouched(pulse, pulse_path):
    def folder_state():
        return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in (folder, *folder.iterdir())}

    folder = pulse_path.parent
    pulse.close()
    before = folder_state()
    folder.chmod(0o555)
    try:
        assert len(read(pulse_path)) == 2
    finally:
        folder.chmod(0o755)
    assert folder_state() == before


def test_another_database_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as connection:
        connection.executescript("CREATE TABLE memories (text); INSERT INTO memories VALUES ('a');")
    assert "as Memory Pulse writes it" in refusal(tmp_path / "other.db")


NAMES = st.sampled_from(["data", "data_", "data__", "question", "content", "Content", "id", "type", "createdAt"])
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(-1e9, 1e9)
    | st.text(st.characters(min_codepoint=1, codec="utf-8"), max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def pulse_server():
    with StdioServer("--db", ":memory:", "--tools", "pulse") as server:
        yield server


@given(st.dictionaries(NAMES, VALUES), st.dictionaries(NAMES, VALUES))
def test_pulse_details_lose_nothing(pulse_server, raw_context, data):
    saved = json.loads(pulse_server.call("mpulse_store", content="text", rawContext=raw_context, data=data))
    (shown,) = pulse_server.result("resources/read", {"uri": f"memory://memory/{saved['id']}"})["contents"]
    assert json.loads(shown["text"])["content"] == {"summary": "text", "data": data, "rawContext": raw_context}


# ---- Through the command


def outcome(cli, *args, **options):
    report = cli("import", *args, "--json", **options).json()
    return report["added"], report["links"], report["updated"] + report["conflicting"]


@pytest.mark.parametrize(
    ("text", "entries", "links"),
    [
        (as_json(EXPORT), 2, 0),
        (as_lines(GRAPH), 2, 1),
        (as_json({"results": [LISTED]}), 1, 0),
        ('{"content":"a"}', 1, 0),
    ],
    ids=["export", "graph", "listing", "keyless"],
)
def test_importing_twice_adds_nothing(cli, upload, text, entries, links):
    assert outcome(cli, "-", "--encoding", "utf-16", stdin=text.encode("utf-16")) == (entries, links, 0)
    assert outcome(cli, upload(text)) == (0, 0, 0)


def test_a_pulse_database_can_come_through_stdin(cli, memory, pulse, pulse_path):
    pulse.close()
    assert outcome(cli, "-", stdin=pulse_path.read_bytes()) == (2, 1, 0)
    assert memory.search("NATS")[0].entry.address == "[shop-api:mem_b]"


@pytest.mark.parametrize("zone", ["CST-8", "PST8"])
def test_listing_days_are_utc_in_any_zone(cli, memory, upload, zone):
    cli("import", upload(as_json(LISTED)), env={"TZ": zone}).ok()
    assert memory.search("freeze")[0].entry.created_at == datetime(2025, 3, 14, tzinfo=timezone.utc)


def test_a_fault_late_in_a_file_imports_nothing(cli, upload):
    result = cli("import", upload(as_lines(ENTRIES) + '\n{"content": '))
    assert result.returncode != 0
    assert "line 3" in result.stderr
    assert cli("export").json()["entries"] == []


def test_our_own_database_is_read_like_its_export(memory, tmp_path):
    memory.import_entries(ENTRIES)
    memory.export(tmp_path / "all.json")
    entries = read(memory.backup(tmp_path / "copy.db"))
    assert [entry["content"] for entry in entries] == [entry["content"] for entry in ENTRIES]
    assert [entry["key"] for entry in entries] == [entry["key"] for entry in read(tmp_path / "all.json")]


@pytest.mark.parametrize(
    ("name", "entries", "links", "query", "key"),
    [
        ("pulse-memory.db", 12, 19, "AssertionError", "mem_Evu0zrPL3BbljYyqhD4HA"),
        ("knowledge-graph.jsonl", 10, 10, "Porto", "Tomás Ferreira"),
        ("entries-list.json", 8, 0, "使用Valkey", "shop-cache-choice"),
    ],
)
def test_files_written_by_the_real_servers(cli, memory, tmp_path, name, entries, links, query, key):
    path = shutil.copyfile(need_data(f"samples/{name}"), tmp_path / "upload")
    assert outcome(cli, path) == (entries, links, 0)
    assert outcome(cli, path) == (0, 0, 0)
    assert memory.search(query)[0].entry.key == key


# ---- Fuzzing

ODD_VALUES = (None, True, 0, -1, 10**30, 1e999, "", " ", "\0\ud800", "x" * 300, "99:99", [], [[]], [None], {}, {"a": 1})
FULL_ENTRY = {**ENTRIES[0], "meta": {}, "id": 1, "ttl": 1, "status": "active", "expiresAt": STAMP}


@pytest.mark.parametrize("sample", [EXPORT, GRAPH, {"results": [LISTED]}], ids=["export", "graph", "listing"])
def test_damaged_text_is_read_or_refused(tmp_path, sample):
    copies = list(damaged_copies(as_json(sample, indent=1).encode()))
    assert 0 < count_readable(tmp_path / "upload", copies) < len(copies)


@pytest.mark.parametrize("sample", [FULL_ENTRY, LISTED, *GRAPH[:2]], ids=["entry", "listed", "relation", "entity"])
def test_any_value_in_any_field_is_read_or_refused(tmp_path, sample):
    copies = [json.dumps({**sample, name: value}) for name in sample for value in ODD_VALUES]
    assert 0 < count_readable(tmp_path / "upload", copies) < len(copies)


def test_a_damaged_database_is_read_or_refused(pulse, pulse_path, tmp_path):
    pulse.executescript(PULSE_LATER_TABLES)
    pulse.close()
    data, chance = pulse_path.read_bytes(), random.Random(1)
    spots = chance.sample([index for index, byte in enumerate(data) if byte], 400)
    copies = (data[:spot] + bytes([chance.randrange(256)]) + data[spot + 1 :] for spot in spots)
    assert 0 < count_readable(tmp_path / "upload", copies) < len(spots)
