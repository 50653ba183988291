"""The `pulse` tool set, over a real stdio server."""

import shutil
from datetime import date

import pytest

from support.outside import need_data
from support.tool_sets import SetClient

OPTIONS = [{"name": "Redis", "pros": ["fast"], "cons": ["one more service"]}, {"name": "LRU", "pros": [], "cons": []}]
CACHE = {"question": "商品页的缓存方案", "options": OPTIONS, "chosen": "Redis", "reason": "several instances share it"}
TIMEOUT = {
    "problem": "Checkout hangs under load",
    "rootCause": "The pool had 5 connections",
    "solution": "Raise it to 50",
}


@pytest.fixture
def pulse(start_stdio):
    return SetClient(start_stdio("--tools", "pulse"))


def store(pulse, content, project="shop", **more):
    return pulse.json("mpulse_store", content=content, projectId=project, **more)["id"]


def ids(memories):
    return [memory["meta"]["id"] for memory in memories]


def recalled(pulse, query, **more):
    return ids(pulse.json("mpulse_recall", query=query, **more)["memories"])


def flattened(tree):
    return [tree, *(node for branch in tree.get("related", []) for node in flattened(branch))]


def test_a_week_on_a_project(pulse):
    filing = {"projectId": "shop-api", "sessionId": "monday"}
    decision = pulse.json("mpulse_store_decision", **CACHE, **filing, tags=["cache"], relations={})["id"]
    fix = pulse.json(
        "mpulse_store_solution", **TIMEOUT, **filing, artifacts={"file": "db.py"}, relations={"derivedFrom": decision}
    )["id"]
    setting = store(
        pulse, "Vite serves on 5173", "shop-web", type="config", data={"port": 5173}, rawContext={"data": 1}
    )
    session = pulse.json("mpulse_store_session", summary="Sped things up", unfinishedTasks=["Add alerts"], **filing)
    assert session == {"id": session["id"], "success": True, "autoRelations": 0}
    assert len(decision) == 25

    found = pulse.json("mpulse_recall", query="why does checkout hang?", projectId="shop-api")
    assert (ids(found["memories"]), ids(found["relatedMemories"]), found["total"]) == ([fix], [decision], 1)
    assert found["memories"][0]["content"] == {
        "summary": TIMEOUT["problem"],
        "data": {"file": "db.py"},
        "rawContext": TIMEOUT,
    }
    assert found["memories"][0]["relations"] == {"derivedFrom": decision}
    assert found["metrics"].keys() == {"dbTime", "parseTime", "strategyTime", "cacheHit"}
    assert pulse.json("mpulse_recall", query="checkout", expandRelations=False)["relatedMemories"] == []
    assert recalled(pulse, "", tags=["cache", "other"]) == recalled(pulse, "", type="decision") == [decision]

    assert recalled(pulse, "vite", projectId="shop-api") == []
    group = {"name": "shop", "projects": ["shop-api", "shop-web"]}
    assert pulse.json("mpulse_set_project_group", **group)["group"] == group
    assert pulse.json("mpulse_get_project_groups") == {"groups": [group], "total": 1}
    assert recalled(pulse, "vite", projectId="shop-api") == recalled(pulse, "vite", projectId="shop-admin") == [setting]

    newest, middle, oldest = pulse.json("mpulse_timeline", projectId="shop-api")["entries"]
    assert (middle["prevMemoryId"], middle["nextMemoryId"]) == (session["id"], decision)
    assert "prevMemoryId" not in newest and "nextMemoryId" not in oldest
    (branch,) = pulse.json("mpulse_relations", memoryId=decision)["related"]
    assert (branch["memory"]["meta"]["id"], branch["relation"], branch["direction"]) == (fix, "derivedFrom", "in")

    assert pulse.resource("projects") == {"projects": ["shop-api", "shop-web"], "total": 2}
    assert ids(pulse.resource("project/shop-web")["memories"]) == [setting]
    assert ids(pulse.resource("session/monday")["memories"]) == [decision, fix, session["id"]]
    content = pulse.resource(f"memory/{setting}")["content"]
    assert (content["data"], content["rawContext"]) == ({"port": 5173}, {"data": 1})
    assert "chosen: Redis reason: several instances share it" in pulse.prompt("analyze-decision", projectId="shop-api")
    assert "Add alerts" in pulse.prompt("summarize-session", sessionId="monday")
    assert fix in pulse.prompt("find-related", topic="checkout")
    review = pulse.prompt("review-project", projectId="shop-api", type="solution")
    assert fix in review and decision not in review

    assert pulse.json("mpulse_delete_project_group", name="shop")["success"]
    assert "no project group" in pulse.error("mpulse_delete_project_group", name="shop")
    pulse.assert_called_every_tool(10)


def test_the_short_forms_of_the_readme(pulse, memory):
    saved = pulse.json("mpulse_store", content="Tabs, not spaces", rawContext={"why": "habit"})["id"]
    assert recalled(pulse, "tabs", projectId="global") == [saved]
    assert memory.search("tabs")[0].entry.namespace == "default"
    session = pulse.json("mpulse_store_session", summary="Set up", unfinishedTasks=["CI"], projectId="shop")["id"]
    assert pulse.resource(f"session/{session}")["memories"][0]["meta"]["sessionId"] == session


def test_search_reads_chinese_questions_and_the_whole_context(pulse):
    decision = pulse.json("mpulse_store_decision", **CACHE, projectId="shop")["id"]
    crash = store(pulse, "Worker crashed", rawContext={"stackTrace": "ZeroDivisionError"}, data={"host": "osprey"})
    assert recalled(pulse, "缓存方案是什么") == [decision]
    assert recalled(pulse, "ZeroDivisionError") == recalled(pulse, "osprey") == [crash]


def test_what_matches_nothing_finds_nothing(pulse):
    store(pulse, "Invoices are numbered by year")
    for query in ("%", "sho", "volcano", "volcano project config"):
        assert recalled(pulse, query, projectId="shop") == []
    assert recalled(pulse, "invoices", projectId="blog") == recalled(pulse, "project context", projectId="blog") == []
    assert recalled(pulse, "volcano") == []
    later = store(pulse, "The volcano theme is red")
    assert recalled(pulse, "volcano") == [later]


@pytest.mark.parametrize(
    "query",
    ["project context architecture decisions unfinished tasks config", "项目上下文 架构决策 未完成任务 配置信息"],
)
def test_the_opening_query_gets_the_briefing(pulse, query):
    own = store(pulse, "Invoices are numbered by year")
    store(pulse, "Posts are in Markdown", "blog")
    reply = pulse.json("mpulse_recall", query=query, projectId="shop")
    assert (ids(reply["memories"]), reply["fallback"]) == ([own], True)
    assert "fallback" not in pulse.json("mpulse_recall", query="invoices", projectId="shop")


def test_strategy_selects_the_level(pulse):
    store(pulse, "Invoices are numbered by year")

    def answer(query, strategy):
        reply = pulse.json("mpulse_recall", query=query, strategy=strategy)
        return reply["total"], reply["strategy"]

    assert answer("numbering invoices", "exact") == (0, "exact")
    assert answer("numbered by", "exact") == answer("numbered by", "auto") == (1, "exact")
    for strategy in ("fulltext", "auto", "semantic"):
        assert answer("numbering invoices", strategy) == (1, "fulltext")


def test_semantic_search_with_a_model(start_stdio, cli, static_model):
    env = {"MEMORY_MCP_MODEL": str(static_model)}
    pulse = SetClient(start_stdio("--tools", "pulse", env=env))
    pet = store(pulse, "My hound barks")
    store(pulse, "Invoices are numbered by year")
    cli("embed", env=env).ok()
    assert recalled(pulse, "dog", strategy="fulltext") == []
    for strategy in ("semantic", None):
        reply = pulse.json("mpulse_recall", query="dog", strategy=strategy)
        assert (ids(reply["memories"]), reply["strategy"]) == ([pet], "semantic")


def test_incomplete_memories_are_refused_whole(pulse, memory):
    assert "rootCause, solution are required" in pulse.error("mpulse_store_solution", problem="Slow", projectId="shop")
    assert "options, reason are required" in pulse.error("mpulse_store_decision", question="Q", chosen="A", options=[])
    assert "options needs name" in pulse.error("mpulse_store_decision", **CACHE | {"options": [{"pros": []}]})
    assert "type must be one of" in pulse.error("mpulse_store", content="x", type="poem")
    assert "mem_gone" in pulse.error("mpulse_store", content="x", relations={"relatedTo": ["mem_gone"]})
    assert "mem_gone" in pulse.error("mpulse_relations", memoryId="mem_gone")
    assert memory.list() == []


def test_timeline_pages_and_dates(pulse, memory):
    memory.import_entries(
        {"content": f"Day {day}", "key": f"d{day}", "namespace": "shop", "createdAt": f"2024-03-0{day} 15:00"}
        for day in range(1, 6)
    )
    store(pulse, "Rewritten", relations={"replaces": ["[shop:d2]"]})

    def timeline(**more):
        reply = pulse.json("mpulse_timeline", projectId="shop", **more)
        return [entry["memory"]["content"]["summary"] for entry in reply["entries"]], reply["total"]

    assert timeline(offset=4) == (["Day 2", "Day 1"], 6)
    assert timeline(dateRange=["2024-03-02", "2024-03-03"]) == (["Day 3", "Day 2"], 2)
    assert timeline(dateRange=["2024-03-05", str(date.today())], limit=1) == (["Rewritten"], 2)
    assert pulse.json("mpulse_recall", query="Day 2")["memories"][0]["meta"]["replaced"] is True
    assert "two dates" in pulse.error("mpulse_timeline", projectId="shop", dateRange=["2024-03-02"])


def test_a_tree_has_each_memory_once(pulse):
    first = store(pulse, "Apples")
    second = store(pulse, "Bridges", relations={"impacts": [first]})
    third = store(pulse, "Clouds", relations={"relatedTo": [first, second]})
    fourth = store(pulse, "Drums", relations={"relatedTo": [third]})
    nodes = flattened(pulse.json("mpulse_relations", memoryId=first, depth=3))
    assert ids(node["memory"] for node in nodes) == [first, second, third, fourth]
    assert [node.get("relation") for node in nodes] == [None, "impacts", "relatedTo", "relatedTo"]


def test_automatic_links_are_few_close_and_marked(pulse):
    alike = {store(pulse, f"Redis connection timeout on {host}") for host in ("ash", "elm", "fir", "oak", "yew")}
    store(pulse, "Redis connection timeout again", "blog")
    saved = pulse.json("mpulse_store", content="Redis connection timeout again", projectId="shop")
    tree = pulse.json("mpulse_relations", memoryId=saved["id"])
    assert saved["autoRelations"] == len(tree["related"]) == 3
    assert all(node["automatic"] and node["memory"]["meta"]["id"] in alike for node in tree["related"])
    assert tree["memory"]["relations"] == {}


def test_two_decisions_are_not_linked_for_being_decisions(pulse):
    pulse.json("mpulse_store_decision", **CACHE, projectId="shop")
    font = {"question": "Font?", "options": [{"name": "Inter", "pros": [], "cons": []}], "chosen": "Inter"}
    assert pulse.json("mpulse_store_decision", **font, reason="legible", projectId="shop")["autoRelations"] == 0


def test_imported_ids_keep_working(pulse, memory, tmp_path):
    memory.import_file(shutil.copy(need_data("samples/pulse-memory.db"), tmp_path))
    linked = next(entry for entry in memory.list() if memory.links(entry.address))
    assert linked.key.startswith("mem_")
    tree = pulse.json("mpulse_relations", memoryId=linked.key)
    assert tree["memory"]["meta"]["id"] == linked.key and tree["related"]


def test_long_replies_are_cut_and_can_be_completed(pulse):
    context = {"log": '"行"\n' * 20_000, **{f"field{number}": number for number in range(2_000)}}
    saved = [store(pulse, f"Dump {number}", rawContext=context if number < 3 else {}) for number in range(30)]
    assert "_cut" in pulse.json("mpulse_recall", query="dump", limit=30)
    assert "_cut" in pulse.json("mpulse_relations", memoryId=saved[0], depth=8)
    assert pulse.resource(f"memory/{saved[0]}")["content"]["rawContext"] == context
    seen = []
    while page := pulse.json("mpulse_timeline", projectId="shop", offset=len(seen))["entries"]:
        seen += ids(entry["memory"] for entry in page)
    assert seen == saved[::-1]
