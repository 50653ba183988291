"""The `entries` tool set, over a real stdio server."""

import re
from datetime import datetime, timezone

import pytest

from support.product import wait_for
from support.tool_sets import SetClient


@pytest.fixture
def entries(start_stdio):
    return SetClient(start_stdio("--tools", "entries"))


def put(entries, id, **fields):
    return entries.json(
        "memory_set", id=id, **{"title": "A title", "body": "A body", "type": "pattern", "tags": []} | fields
    )


def found(entries, tool="memory_search", **filters):
    return [entry["id"] for entry in entries.json(tool, **filters)["results"]]


def test_a_team_keeps_its_notes(entries, memory):
    cache = {"title": "Cache", "body": "Pages are kept in Valkey", "type": "decision", "tags": ["caching", "valkey"]}
    reply = put(entries, "cache", **cache, project="shop", source="cursor")
    assert reply == {"ok": True, "id": "cache", "operation": "created", "warning": None}
    put(entries, "style", body="Valkey keys are lower case", tags=["valkey"])
    today = str(datetime.now(timezone.utc).date())
    rest = {"source": "cursor", "project": "shop", "created": today, "updated": today, "hits": 1, "ttl": ""}
    assert entries.json("memory_get", id="cache") == {"id": "cache", **cache, **rest}

    assert found(entries, tags=["valkey"]) == found(entries, query="valkey") == ["cache", "style"]
    assert found(entries, tags=["valkey", "caching"]) == found(entries, project="shop") == ["cache"]
    assert found(entries, project="") == found(entries, type="pattern", query="valkey") == ["style"]
    assert found(entries, "memory_list", sort="updated") == ["style", "cache"]

    assert put(entries, "cache", body="Pages are kept in the CDN")["operation"] == "modified"
    changed = entries.json("memory_get", id="cache")
    assert (changed["project"], changed["source"], changed["tags"], changed["hits"]) == ("shop", "unknown", [], 2)
    restored = entries.json("memory_rollback", id="cache", version_index=1)
    assert restored == {"ok": True, "id": "cache", "operation": "rollback_to_1", "restored_from": today}
    assert entries.json("memory_delete", id="cache") == {"ok": True, "id": "cache", "operation": "deleted"}
    assert "Not found: cache" in entries.error("memory_get", id="cache")
    versions = entries.json("memory_history", id="cache")["versions"]
    assert [old["operation"] for old in versions] == ["deleted", "rollback_to_1", "modified", "created"]
    assert [(old["index"], old["version"]) for old in versions] == [(0, 4), (1, 3), (2, 2), (3, 1)]
    entries.json("memory_rollback", id="cache", version_index=0)
    assert entries.json("memory_get", id="cache") == {"id": "cache", **cache, **rest, "hits": 3}

    memory.import_entries({"key": f"y{year}", "content": "Old", "updatedAt": f"{year}-01-01"} for year in (2021, 2020))
    stale = entries.json("memory_prune_candidates")
    assert ([entry["id"] for entry in stale["candidates"]], stale["threshold_days"]) == (["y2020", "y2021"], 30)
    entries.assert_called_every_tool(8)


def test_the_forms_of_the_readme(entries):
    id = put(entries, None, title="Cache choice", tags="caching,valkey")["id"]
    assert id.startswith("cache-choice") and found(entries, tags="valkey,caching") == [id]
    for body in ("Second", "Third"):
        put(entries, f"mem:{id}", body=body)
    entries.json("memory_rollback", id=f"mem:{id}", version=2)
    assert entries.json("memory_get", id=f"mem:{id}")["body"] == "Second"


def test_an_id_is_one_across_projects(entries, memory):
    put(entries, "plan", type="decision", project="shop")
    put(entries, "plan", project="blog")
    assert [(entry.namespace, entry.version) for entry in memory.list()] == [("blog", 2)]
    put(entries, "plan", project="")
    assert [entry.address for entry in memory.list()] == ["[default:plan]"]

    memory.remember("A namesake", "plan", namespace="wiki")
    error = entries.error("memory_get", id="plan")
    assert "[default:plan]" in error and "[wiki:plan]" in error
    assert entries.json("memory_get", id="[wiki:plan]")["body"] == "A namesake"
    put(entries, "plan", body="Changed", project="wiki")
    assert {entry.content for entry in memory.list()} == {"A body", "Changed"}


def test_ttl_is_in_seconds_and_a_reused_id_starts_afresh(entries):
    put(entries, "lease", ttl=3600)
    assert entries.json("memory_get", id="lease")["ttl"] == "3600"
    put(entries, "lease")
    assert entries.json("memory_get", id="lease")["ttl"] == ""
    put(entries, "lock", ttl=1, tags=["old"])
    wait_for(lambda: found(entries, tags=["old"]) == [])
    assert put(entries, "lock", tags=["new"])["operation"] == "created"
    assert found(entries, tags=["old"]) == []


def test_words_in_any_order_and_tags_are_searched(entries):
    put(entries, "stock", body="Stock went negative during the sale", tags=["race, rare"])
    put(entries, "sale", body="The sale starts on Friday")
    entries.json("memory_get", id="sale")
    assert found(entries, query="sale negative stock")[0] == "stock"
    assert found(entries, query="race") == found(entries, tags=["race, rare"]) == ["stock"]


def test_failures_are_errors(entries):
    assert "title" in entries.error("memory_set", id="x", title="", body="b", type="t", tags=[])
    for tool in ("memory_get", "memory_delete", "memory_history"):
        assert "Not found: x" in entries.error(tool, id="x")
    put(entries, "x")
    assert "no such version" in entries.error("memory_rollback", id="x", version_index=1)
    assert "required" in entries.error("memory_rollback", id="x")


def test_the_soft_cap_warns_and_saves(entries, start_stdio, memory):
    memory.import_entries({"content": f"Note {number}"} for number in range(299))
    assert put(entries, "last")["warning"] is None
    assert re.search("301.*300", put(entries, "over")["warning"])
    roomy = SetClient(start_stdio("--tools", "entries", env={"MEMORY_MCP_MAX_ENTRIES_WARN": "500"}))
    assert put(roomy, "more")["warning"] is None


def test_a_long_chinese_body_comes_back_whole(entries):
    body = "".join(f"第{number}行缓存。\n" for number in range(18_000))
    put(entries, "long", body=body)
    read = ""
    while "_cut" in (page := entries.json("memory_get", id="long", offset=len(read))):
        read += page["body"].rpartition("…[cut at ")[0]
    assert read + page["body"] == body
    assert page["hits"] == 1


def test_a_cut_listing_counts_what_it_shows(entries, memory):
    memory.import_entries({"key": f"n{number}", "content": "long " * 200} for number in range(70))
    seen = []
    while (page := entries.json("memory_list", offset=len(seen)))["results"]:
        assert (page["count"], page["total"]) == (len(page["results"]), 70)
        assert page["count"] < 50
        seen += [entry["id"] for entry in page["results"]]
    assert sorted(seen) == sorted(entry.key for entry in memory.list())
