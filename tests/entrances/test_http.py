"""The routes of `serve`."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.http_server import HttpServer, mcp_headers
from support.rpc import LEGACY, MODERN, MODERN_META

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
NOTIFICATION = {"jsonrpc": "2.0", "method": "notifications/initialized"}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """For tests that do not mind what is stored."""
    with HttpServer("--db", tmp_path_factory.mktemp("http") / "memory.db") as server:
        yield server


def modern(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"_meta": MODERN_META, **params}}


def refusal(response):
    return response.status, response.json()["error"]["code"]


def metrics(server):
    families = text_string_to_metric_families(server.get("/metrics").text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


# ---- /mcp


def test_tools_resources_and_prompts_work_without_a_session(start_server, era):
    server = start_server(version=era)
    assert server.call("remember", content="代码注释用中文🎉", key="风格").startswith("Saved [default:风格]")
    assert "代码注释用中文🎉" in server.call("search", query="注释")
    assert "风格" in server.call_error("recall", key="风格x")
    uri = server.result("resources/list")["resources"][0]["uri"]
    assert server.result("resources/read", {"uri": uri})["contents"][0]["text"]
    prompt = server.result("prompts/list")["prompts"][0]["name"]
    assert server.result("prompts/get", {"name": prompt})["messages"]
    message = server.message("tools/list")
    response = server.post("/mcp", message, mcp_headers(message, era))
    assert response.headers["Content-Type"] == "application/json"
    assert "Mcp-Session-Id" not in response.headers
    assert ("resultType" in response.json()["result"]) == (era == MODERN)


@pytest.mark.parametrize(("asked", "agreed"), [("2025-03-26", "2025-03-26"), (MODERN, LEGACY), ("1999", LEGACY)])
def test_initialize_agrees_on_a_legacy_revision(shared, asked, agreed):
    message = {**PING, "method": "initialize", "params": {"protocolVersion": asked, "capabilities": {}}}
    assert shared.post("/mcp", message).json()["result"]["protocolVersion"] == agreed


@pytest.mark.parametrize("message", [NOTIFICATION, {"jsonrpc": "2.0", "id": 1, "result": {}}, [NOTIFICATION]])
def test_what_needs_no_reply_gets_202(shared, message):
    response = shared.post("/mcp", message)
    assert (response.status, response.body) == (202, b"")


def test_only_2025_03_26_has_batches(shared):
    batch = [PING, NOTIFICATION, {**PING, "id": "b"}]
    assert [reply["id"] for reply in shared.post("/mcp", batch).json()] == [1, "b"]
    assert refusal(shared.post("/mcp", batch, {"MCP-Protocol-Version": LEGACY})) == (400, -32600)


@pytest.mark.parametrize(
    ("body", "code"),
    [(b"{", -32700), (b"", -32700), (b"\xff", -32700), (b"[]", -32600), (b"7", -32600), ({**PING, "id": None}, -32600)],
)
def test_what_is_not_a_request_gets_400(shared, body, code):
    response = shared.post("/mcp", body)
    assert refusal(response) == (400, code)
    assert "id" not in response.json()


def test_an_unknown_method_is_404_only_in_the_modern_era(shared):
    assert refusal(shared.post("/mcp", {**PING, "method": "nope"})) == (200, -32601)
    for method in ("nope", "ping", "initialize"):
        assert refusal(shared.post("/mcp", modern(method), mcp_headers(modern(method), MODERN))) == (404, -32601)


@pytest.mark.parametrize("name", ["MCP-Protocol-Version", "Mcp-Method", "Mcp-Name"])
@pytest.mark.parametrize("value", [None, "STATS"])
def test_modern_headers_must_match_the_body(shared, name, value):
    message = modern("tools/call", name="stats")
    assert refusal(shared.post("/mcp", message, {**mcp_headers(message, MODERN), name: value})) == (400, -32020)


def test_a_modern_request_needs_its_meta_and_a_known_version(shared):
    bare = {**PING, "method": "tools/list"}
    assert refusal(shared.post("/mcp", bare, {"MCP-Protocol-Version": MODERN})) == (400, -32602)
    future = {**bare, "params": {"_meta": {**MODERN_META, "io.modelcontextprotocol/protocolVersion": "2099-01-01"}}}
    response = shared.post("/mcp", future, {"MCP-Protocol-Version": "2099-01-01"})
    assert refusal(response) == (400, -32022)
    assert MODERN in response.json()["error"]["data"]["supported"]


def test_a_name_in_base64_is_decoded_before_it_is_compared(shared):
    message = modern("resources/read", uri="nothing://café")
    assert refusal(shared.post("/mcp", message, mcp_headers(message, MODERN))) == (200, -32602)


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        *(("GET", "/mcp", 405), ("DELETE", "/mcp", 405), ("GET", "/api/stats", 405), ("POST", "/health", 405)),
        *(("GET", "/nope", 404), ("POST", "/api/nope", 404), ("GET", "/../memory.db", 404), ("HEAD", "/health", 200)),
    ],
)
def test_methods_and_unknown_routes(shared, method, path, status):
    response = shared.http(method, path)
    assert response.status == status
    assert ("Allow" in response.headers) == (status == 405)


# ---- /api


def test_every_listed_tool_is_a_route(start_server):
    server = start_server("--tools", "all")
    for tool in server.result("tools/list")["tools"]:
        response = server.post(f"/api/{tool['name']}", {})
        assert response.status in ((400,) if tool["inputSchema"].get("required") else (200, 400)), response.text
        response.json()


def test_an_entry_s_life_in_json(server):
    saved = server.api("remember", content="port is 8080", key="port", tags="a,b", details={"why": "习惯"})
    assert (saved["created"], saved["entry"]["tags"]) == (True, ["a", "b"])
    again = server.api("remember", content="port is 9090", key="port", tags=[])
    assert again["replaced"]["content"] == "port is 8080"
    assert (again["entry"]["tags"], again["entry"]["details"]) == ([], {"why": "习惯"})
    assert server.api("search", query="9090", limit="3")["hits"][0]["entry"]["key"] == "port"
    server.api("forget", key="[default:port]")
    assert server.api("list")["total"] == 0
    server.api("rollback", key="port", version=1)
    assert server.api("recall", key="port")["entry"]["content"] == "port is 8080"


@pytest.mark.parametrize(
    ("tool", "body", "status", "named"),
    [
        ("remember", {}, 400, "content"),
        ("search", {"query": "x", "limit": "abc"}, 400, "limit"),
        ("recall", {"key": "absent"}, 404, "absent"),
        ("stats", b"{", 400, "JSON"),
        ("stats", b"[]", 400, "object"),
        ("stats", b"[" * 100_000, 400, "body"),
        ("capture", {"turn": {"kind": "user"}}, 400, "turn"),
        ("capture", {"turn": {"kind": "user", "session": "s", "at": 1, "keywords": 7}}, 400, ""),
        ("capture", {"turn": {"kind": "user", "session": "s", "at": 1, "findings": [[1, 2, 3, 4]]}}, 400, ""),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_call_says_what_is_wrong(shared, tool, body, status, named):
    response = shared.post(f"/api/{tool}", body)
    assert response.status == status
    assert named in response.json()["error"]


def test_a_large_chinese_body_arrives_intact(shared):
    details = "校验用户身份失败🎉" * 30_000
    body = json.dumps({"content": "长文", "key": "long", "details": details}, ensure_ascii=False).encode()
    assert shared.post("/api/remember", body).status == 200
    assert shared.api("recall", key="long")["entry"]["details"] == details


def test_there_is_no_project_unless_the_request_names_one(start_server, tmp_path):
    (tmp_path / ".git").mkdir()
    server = start_server(cwd=tmp_path, env={"CLAUDE_PROJECT_DIR": tmp_path})
    decision = {"content": "Use SQLite", "type": "decision"}
    assert server.api("remember", **decision)["entry"]["namespace"] == "default"
    call = server.message("tools/call", {"name": "remember", "arguments": decision})
    assert "[商店:" in server.post("/mcp?project=%E5%95%86%E5%BA%97", call).json()["result"]["content"][0]["text"]
    assert server.api("stats")["project"] is None


# ---- /export and /import


def test_an_export_is_imported_by_another_server(server, start_server, tmp_path):
    for content in ("第一版", "第二版"):
        server.api("remember", content=content, key="note", namespace="商店")
    server.api("remember", content="elsewhere")
    export = server.get("/export?namespace=%E5%95%86%E5%BA%97")
    assert "attachment" in export.headers["Content-Disposition"]

    other = start_server("--db", tmp_path / "other.db")
    assert other.post("/import?dryRun=true", export.body).json()["added"] == 1
    assert other.api("stats")["entries"] == 0
    assert other.post("/import", export.body).json()["added"] == 1
    assert other.post("/import", export.body).json()["skipped"] == 1
    assert "第一版" in other.call("history", key="[商店:note]")
    assert "第二版" in other.get("/export?format=markdown").text


def test_an_import_is_all_or_nothing_and_overwrites_only_on_request(server):
    server.api("remember", content="mine", key="k")
    older = {"key": "k", "content": "theirs", "updatedAt": "2020-01-01T00:00:00Z"}
    assert server.post("/import?overwrite=true", {"entries": [older, {"key": "no content"}]}).status == 400
    assert server.post("/import?overwrite=false", {"entries": [older]}).json()["skipped"] == 1
    assert server.api("recall", key="k")["entry"]["content"] == "mine"
    assert server.post("/import?overwrite=true", {"entries": [older]}).json()["updated"] == 1


def test_markdown_notes_can_be_uploaded(server):
    response = server.post(
        "/import?namespace=notes&name=rules.md", b"# Rules\n\n- Never deploy on Fridays\n- Use pnpm\n"
    )
    assert response.status == 200, response.text
    assert server.api("search", query="Fridays")["hits"][0]["entry"]["namespace"] == "notes"


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [("GET", "/export?format=xml", None), ("POST", "/import?overwrite=maybe", b"[]"), ("POST", "/import", b"\0\1\2")],
)
def test_a_bad_transfer_gets_400_without_the_server_s_paths(shared, method, path, body):
    response = shared.http(method, path, body)
    assert response.status == 400
    assert "/upload" not in response.json()["error"]


# ---- /health and /metrics


def test_metrics_count_what_happened_and_hold_no_stored_text(server):
    assert server.get("/health").json()["ok"] is True
    for key in ("zebra-a", "zebra-b", "zebra-c"):
        server.api("remember", content=f"{key} grazes", key=key, namespace="zebras", tags=["zebra"])
    server.api("forget", key="[zebras:zebra-a]")
    server.api("rollback", key="[zebras:zebra-a]")
    server.api("recall", key="[zebras:zebra-b]")
    server.api("search", query="zebra")
    server.call("search", query="quasar")

    found = metrics(server)
    expected = {"entries_total": 3, "hits_zero_count": 2, "search_total": 2, "search_empty_total": 1, "write_total": 4}
    assert {name: found[f"memory_{name}",] for name in expected} == expected
    bounds = ("0.005", "0.01", "0.025", "0.05", "0.1", "0.25", "0.5", "1", "+Inf")
    buckets = [found["memory_search_duration_seconds_bucket", bound] for bound in bounds]
    assert buckets == sorted(buckets)
    assert buckets[-1] == found["memory_search_duration_seconds_count",] == 2
    response = server.get("/metrics")
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert "zebra" not in response.text


def test_a_refused_write_is_not_counted(server):
    server.api("remember", content="one version", key="k")
    assert server.post("/api/rollback", {"key": "k", "version": 9}).status == 404
    assert server.post("/api/remember", {"content": "x", "ttl": 10**6}).status == 400
    assert metrics(server)["memory_write_total",] == 1


def test_a_broken_store_is_503_until_it_is_mended(start_server, db):
    db.parent.mkdir()
    db.write_bytes(b"not a database " * 500)
    server = start_server()
    health = server.get("/health")
    assert (health.status, health.json()["ok"]) == (503, False)
    assert db.name not in health.text + server.get("/metrics").text
    assert server.post("/api/stats", {}).status == 503
    assert db.name in server.call_error("stats")
    db.unlink()
    assert server.get("/health").status == 200


# ---- Connections


def test_one_connection_serves_many_requests(shared):
    with closing(http.client.HTTPConnection("127.0.0.1", shared.port)) as connection:
        connection.connect()
        first_socket = connection.sock
        for method, path, body, status in [
            ("HEAD", "/health", None, 200),
            ("POST", "/mcp", json.dumps(NOTIFICATION), 202),
            ("POST", "/api/recall", "{}", 400),
            ("GET", "/export", None, 200),
        ] * 2:
            connection.request(method, path, body)
            response = connection.getresponse()
            response.read()
            assert response.status == status
        assert connection.sock is first_socket


def test_64_clients_at_once_lose_no_save(server, memory):
    def work(number):
        server.api("remember", content=f"client {number} was here", key=f"k{number}")
        return server.call("recall", key=f"k{number}")

    with ThreadPoolExecutor(64) as pool:
        assert all("was here" in reply for reply in pool.map(work, range(128)))
    assert server.close() == 0
    assert len(memory.list()) == 128


def test_a_taken_port_is_explained(shared, cli):
    done = cli("serve", "--port", shared.port)
    assert done.returncode == 1
    assert "--port" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "fields",
    [
        {"note": ["A fact"]},
        {"note": "A fact", "note_type": ["note"]},
        {"quotations": [None]},
        {"quotations": [""]},
        {"quotations": [["A fact"]]},
        {"quotations": 7},
        {"findings": [["note", "A fact"]]},
        {"findings": [7]},
    ],
    ids=str,
)
def test_a_malformed_turn_is_a_bad_request(server, fields):
    turn = {"kind": "user", "session": "s", "at": 1, "capture": "all", "message_days": 1, **fields}
    response = server.post("/api/capture", {"turn": turn})
    assert response.status == 400, response.text
    assert server.get("/export").json()["entries"] == []
