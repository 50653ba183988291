"""The tool sets as views of one store, locally and through a shared server."""

import json

import jsonschema
import pytest

from support.tool_sets import REPLY_LIMIT, SetClient, box_ids

SHOP = {"MEMORY_MCP_PROJECT": "shop"}


@pytest.fixture(params=["local", "forwarded"])
def client(request, start_stdio, start_server, tmp_path):
    if request.param == "local":
        return SetClient(start_stdio("--tools", "all", env=SHOP))
    shared = start_server("--db", str(tmp_path / "shared.db"))
    return SetClient(start_stdio("--tools", "all", env=SHOP | {"MEMORY_MCP_URL": shared.url}))


def test_what_one_set_saves_every_other_finds_and_can_use(client):
    client.text("remember", content="Heron one")
    client.json("mpulse_store", content="Heron two", projectId="shop")
    client.json("memory_add_entity", entity_type="Decision", content="Heron three")
    client.json("memory_set", id="four", title="Heron", body="Heron four", type="state", tags=[])
    client.text("save_memory", text="Heron five", format=False)
    saved = {f"Heron {word}" for word in ("one", "two", "three", "four", "five")}

    assert all(text in client.text("search", query="heron") for text in saved)
    memories = client.json("mpulse_recall", query="heron")["memories"]
    roots = [client.json("mpulse_relations", memoryId=memory["meta"]["id"])["memory"] for memory in memories]
    assert {root["content"]["summary"] for root in roots} == saved
    results = client.json("memory_search", query="heron")["results"]
    assert {client.json("memory_get", id=entry["id"])["body"] for entry in results} == saved
    numbers = box_ids(client.text("search_memories", query="heron"))
    assert {client.text("update_memory", memory_id=n, source_type="test").splitlines()[-1] for n in numbers} == saved
    entities = client.json("memory_recall", query="heron")["entities"]
    assert {entity["content"] for entity in entities} == saved
    for entity in entities:
        client.json("memory_deprecate_entity", entity_id=entity["id"])
    assert client.text("search", query="heron").startswith("No matches.")


def test_resources_prompts_and_errors(client):
    saved = client.json("mpulse_store", content="Heron")["id"]
    assert client.resource(f"memory/{saved}")["meta"]["projectId"] == "shop"
    assert client.resource("stats")["project"]["count"] == 1
    assert saved in client.prompt("review-project", projectId="shop")
    assert client.json("memory_get_current_episode") is None
    assert "Not found: nothing" in client.error("memory_get", id="nothing")


def test_a_forwarding_client_keeps_its_own_defaults(start_stdio, server, memory):
    env = {"MEMORY_MCP_URL": server.url, "MEMORY_MCP_USER_NAMESPACE": "ada", "DEFAULT_BUCKET": "Inbox"}
    client = SetClient(start_stdio("--tools", "pulse,entries,box", env=env))
    client.text("save_memory", text="One")
    client.text("save_memory", text="Two", bucket_id="General")
    client.json("mpulse_store", content="Three", projectId="global")
    client.json("memory_set", title="Four", body="Four", type="state", tags=[], project="")
    assert [len(memory.list(namespace=name)) for name in ("ada", "Inbox", "default")] == [3, 1, 0]
    assert client.json("memory_list", project="")["count"] == 3


def assert_client_safe(schema):
    assert isinstance(schema["type"], str)
    assert not schema.keys() & {"anyOf", "oneOf", "allOf", "$ref", "default"}
    if schema["type"] == "array":
        assert_client_safe(schema["items"])
    if schema["type"] == "object":
        for field in schema["properties"].values():
            assert_client_safe(field)


def test_all_sixty_one_tools_have_safe_schemas(start_stdio):
    tools = start_stdio("--tools", "all").result("tools/list")["tools"]
    assert len({tool["name"] for tool in tools}) == 61
    for tool in tools:
        jsonschema.Draft202012Validator.check_schema(tool["inputSchema"])
        assert_client_safe(tool["inputSchema"])


@pytest.mark.parametrize("name", ["pulse", "episodes", "entries", "box"])
def test_a_set_alone_has_instructions_for_its_own_tools(start_stdio, name):
    server = start_stdio("--tools", name)
    tools = {tool["name"] for tool in server.result("tools/list")["tools"]}
    assert len(tools.intersection(server.hello["instructions"][:512].split("`"))) >= 3


def test_the_largest_entries_still_give_bounded_valid_json(start_stdio, memory):
    quoted = '"\x01'
    for number in range(3):
        memory.remember(
            "heron " + quoted * 50_000,
            f"{number}{'键' * 255}",
            namespace="n" * 256,
            type="decision",
            tags=[f"{tag}{quoted * 30}" for tag in range(20)],
            details={"reason": quoted * 9_000, "deep": [[[quoted * 100] * 9] * 9] * 9},
            meta={"title": quoted * 5_000},
        )
    client, key = SetClient(start_stdio("--tools", "all")), f"0{'键' * 255}"
    for tool in ("mpulse_recall", "memory_recall", "memory_search"):
        assert "_cut" in client.json(tool, query="heron")
    assert "_cut" in client.json("mpulse_relations", memoryId=key)
    assert "_cut" in client.json("memory_history", id=key)
    assert client.json("memory_get", id=key)["id"] == key
    assert box_ids(client.text("search_memories", query="heron"))


def test_programs_get_the_uncut_data(server, memory):
    memory.remember("long " * REPLY_LIMIT, "long")
    assert server.api("memory_get", id="long")["body"] == "long " * REPLY_LIMIT
    cut = server.post("/api/memory_get", {"id": "long"}, {"Accept": "text/plain"}).text
    assert "_cut" in json.loads(cut)
