"""What mem0, mcp-memory-service and the forks of the knowledge-graph server write. The files are made up."""

import json
from datetime import datetime, timezone

import pytest

from support.importing import count_readable, read, write
from support.notebook import entries_of, found, held, reply_to, report_of

MOMENT = datetime(2025, 7, 1, 12, tzinfo=timezone.utc)
MEM0 = [
    {
        "id": "0a1b2c3d-0000-4000-8000-000000000001",
        "memory": text,
        "hash": "9f" * 16,
        "user_id": "u1",
        "metadata": metadata,
        "categories": ["food", "user_preferences"],
        "created_at": "2025-07-01T05:00:00.000000-07:00",
        "updated_at": None,
        "expiration_date": None,
        "structured_attributes": {"day": 1, "is_weekend": False},
    }
    for text, metadata in (("Takes tea without sugar", None), ("不吃香菜", {"source": "chat"}))
]
MEM0[1]["id"] = MEM0[1]["id"][:-1] + "2"
SERVICE = {
    "content": "Queues use SQS",
    "content_hash": "ab" * 32,
    "tags": ["infra"],
    "created_at": MOMENT.timestamp(),
    "created_at_iso": "2025-07-01T12:00:00Z",
    "updated_at": MOMENT.timestamp(),
    "memory_type": "decision",
    "metadata": {},
    "export_source": "laptop",
}
PLANNER = {"type": "entity", "name": "Planner", "entityType": "Project"}


def from_json(value):
    return entries_of(json.dumps(value, ensure_ascii=False), "upload")


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(MEM0),
        json.dumps({"results": MEM0}),
        json.dumps({"count": 2, "next": None, "previous": None, "results": MEM0}, indent=2),
        json.dumps({"results": MEM0, "relations": []}),
        json.dumps({"memories": MEM0}),
        json.dumps({"results": [{**memory, "score": 0.4} for memory in MEM0]}),
        "\n".join(map(json.dumps, MEM0)),
    ],
    ids=["list", "results", "page", "no relations", "memories", "search", "lines"],
)
def test_mem0(memory, tmp_path, text):
    assert [(entry["content"], entry["createdAt"]) for entry in entries_of(text, "m.json")] == [
        ("Takes tea without sugar", MOMENT),
        ("不吃香菜", MOMENT),
    ]
    assert [report_of("m.json")["added"] for _ in range(2)] == [2, 0]
    assert found(memory, "香菜") == ["不吃香菜"]


def test_mem0_s_categories_are_tags_and_its_user_is_kept():
    entry, _ = from_json(MEM0)
    assert (entry["tags"], entry["meta"]["user_id"]) == (["food", "user_preferences"], "u1")


def test_the_same_words_of_two_mem0_users_are_two_memories():
    assert len(from_json([MEM0[0], {**MEM0[0], "user_id": "u2", "created_at": "2025-07-02T12:00:00Z"}])) == 2


def test_what_has_expired_in_mem0_does_not_come_back():
    assert from_json([{**MEM0[0], "expiration_date": "2025-08-01"}]) == []


@pytest.mark.parametrize(
    "mark", [{"state": "deleted"}, {"deleted_at": "2025-08-01"}, {"is_deleted": True}, {"isForgotten": True}], ids=str
)
@pytest.mark.parametrize("sample", [MEM0[0], SERVICE], ids=["mem0", "service"])
def test_what_was_deleted_there_stays_out_and_is_counted(memory, tmp_path, sample, mark):
    live = {"content": "The studio is in Quarry Road", "state": "active", "deleted_at": None, "is_deleted": False}
    assert "Left out 1 memory" in reply_to(write(tmp_path / "m.json", json.dumps({"memories": [sample | mark, live]})))
    assert held(memory) == [live["content"]]


def test_what_was_archived_there_is_kept_out_of_sight():
    assert [entry["status"] for entry in from_json([MEM0[0] | {"state": "archived"}])] == ["superseded"]


def test_a_further_page_of_mem0_is_pointed_out(tmp_path):
    page = {"count": 250, "next": "https://example.test/v1/memories/?page=2", "results": MEM0}
    assert "page" in reply_to(write(tmp_path / "m.json", json.dumps(page)))


def test_mem0_s_graph_does_not_stop_its_memories(memory, tmp_path):
    relations = [{"source": "u1", "relationship": "likes", "target": "tea"}]
    report = report_of(write(tmp_path / "m.json", json.dumps({"results": MEM0, "relations": relations})))
    assert report["added"] >= 2 and (report["links"] or report["notes"])


def test_the_import_tool_takes_mem0_too(stdio):
    assert "added 2" in stdio.call("import", json=json.dumps({"results": MEM0}))


@pytest.mark.parametrize(
    "document",
    [
        {"export_metadata": {"source_machine": "laptop", "total_memories": 1}, "memories": [SERVICE]},
        {"memories": [{**SERVICE, "tags": "infra"}], "total": 1, "page": 1, "has_more": False},
        [{**SERVICE, "memory_type": "Decision"}],
        [{"memoryType" if name == "memory_type" else name: value for name, value in SERVICE.items()}],
    ],
    ids=["export", "page", "capital", "camel case"],
)
def test_mcp_memory_service(document):
    (entry,) = from_json(document)
    assert [entry[name] for name in ("content", "type", "tags", "createdAt")] == [
        *("Queues use SQS", "decision", ["infra"], MOMENT)
    ]


@pytest.mark.parametrize(
    ("label", "ours"),
    [(None, "note"), ("", "note"), ("Session Summary", "session_summary"), ("message", "note"), ("经验", "经验")],
)
def test_any_memory_type_leaves_the_memory_in_sight(memory, tmp_path, label, ours):
    report_of(write(tmp_path / "x.json", json.dumps({"memories": [{**SERVICE, "memory_type": label}]})))
    assert [entry.type for entry in memory.list()] == [ours]


def test_more_tags_than_we_allow_do_not_stop_the_import():
    assert from_json({"memories": [{**SERVICE, "tags": [f"t{number}" for number in range(30)]}]})[0]["tags"][0] == "t0"


@pytest.mark.parametrize(
    "observation",
    [
        {"text": "Runs on tablets only", "timestamp": "2025-07-01T12:00:00Z"},
        {"content": "Runs on tablets only", "timestamp": "2025-07-01T12:00:00Z", "durability": "permanent"},
        {"id": "o1", "content": "Runs on tablets only", "createdAt": "2025-07-01T12:00:00Z", "version": 1},
        {"observation": "Runs on tablets only", "date": "2025-07-01"},
    ],
)
def test_a_dated_observation_keeps_its_words_and_its_date(observation):
    (entry,) = from_json({"entities": [{**PLANNER, "observations": ["离线也能用", observation]}], "relations": []})
    name, first, second = entry["content"].split("\n")
    assert (name, first) == ("Planner", "- 离线也能用")
    assert "Runs on tablets only" in second and "{" not in second
    assert "2025-07-01" in second


def test_a_graph_with_dated_observations_keeps_its_links_and_is_added_once(memory, tmp_path):
    lines = [
        {**PLANNER, "observations": [{"text": "Runs on tablets only", "timestamp": "2025-07-01T12:00:00Z"}]},
        {**PLANNER, "name": "仓库", "observations": [{"text": "没有网络"}]},
        {"type": "relation", "from": "Planner", "to": "仓库", "relationType": "used in"},
    ]
    path = write(tmp_path / "memory.jsonl", "\n".join(map(json.dumps, lines)))
    assert len(read(path, "links")) == 1
    assert [report_of(path)["added"] for _ in range(2)] == [2, 0]
    assert "仓库\n- 没有网络" in held(memory)


ODD_VALUES = (None, True, -1, 10**30, "", "\0\ud800", "x" * 300, "99:99", [], [[]], [None], {}, {"a": 1})


def test_any_value_in_any_field_is_read_or_refused(tmp_path):
    dated = {"text": "a", "timestamp": "2025-07-01"}
    records = [{**sample, name: value} for sample in (MEM0[0], SERVICE) for name in sample for value in ODD_VALUES]
    records += [{**PLANNER, "observations": [{**dated, name: value}]} for name in dated for value in ODD_VALUES]
    assert 0 < count_readable(tmp_path / "upload", map(json.dumps, records)) < len(records)
