"""MCP on raw stdio, in all five revisions."""

import json
import os
import re
import select
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import jsonschema
import pytest

from support.outside import need_data
from support.product import COMMAND, PATIENCE, SCRIPT
from support.rpc import LEGACY, MODERN, MODERN_META, REVISIONS
from support.stdio_server import StdioServer

MIB = 1024 * 1024
META = "io.modelcontextprotocol/"
READERS = {"recall", "search", "list", "summarize", "history", "stats", "export"}
WRITERS = {"remember", "forget", "rollback", "link", "import", "review"}
PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS = -32700, -32600, -32601, -32602
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX terminals and signals")


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Gives the server of a revision, started once. Each holds one entry."""
    folder, running = tmp_path_factory.mktemp("protocol"), {}

    def server_for(version):
        if version not in running:
            running[version] = StdioServer("--db", folder / f"{version}.db", version=version)
            running[version].call("remember", key="café/名 字", namespace="a/b", content="用户叫张三")
        return running[version]

    yield server_for
    for server in running.values():
        server.close()


@pytest.fixture(params=REVISIONS)
def each(servers, request):
    return servers(request.param)


@pytest.fixture
def legacy(servers):
    return servers(LEGACY)


@pytest.fixture
def modern(servers):
    return servers(MODERN)


def error_code(server, method, params=None):
    return server.request(method, params)["error"]["code"]


def walk(value):
    yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from walk(item)


ENTRY_URI = f"memory://entry/a%2Fb/{quote('café/名 字', safe='')}"
RESULTS = [
    ("ListToolsResult", "tools/list", None),
    ("CallToolResult", "tools/call", {"name": "search", "arguments": {"query": "张三"}}),
    ("CallToolResult", "tools/call", {"name": "recall", "arguments": {}}),
    ("ListResourcesResult", "resources/list", None),
    ("ListResourceTemplatesResult", "resources/templates/list", None),
    ("ReadResourceResult", "resources/read", {"uri": ENTRY_URI}),
    ("ListPromptsResult", "prompts/list", None),
    ("GetPromptResult", "prompts/get", {"name": "catch-up"}),
]


def test_replies_match_the_official_schema(each):
    schema = json.loads(need_data(f"mcp-schema/{each.version}.json").read_text("utf-8"))

    def validator(name):
        reference = f"#/{'$defs' if '$defs' in schema else 'definitions'}/{name}"
        return jsonschema.validators.validator_for(schema)({**schema, "$ref": reference})

    validator("DiscoverResult" if each.version == MODERN else "InitializeResult").validate(each.hello)
    for name, method, params in RESULTS:
        reply = each.request(method, params)
        validator("JSONRPCMessage").validate(reply)
        validator(name).validate(reply["result"])
        assert not validator(name).is_valid({})
    for method, params in (("no/such", None), ("resources/read", {"uri": "memory://nothing"})):
        validator("JSONRPCErrorResponse" if "$defs" in schema else "JSONRPCError").validate(
            each.request(method, params)
        )


def test_no_result_holds_a_null(each):
    assert None not in list(walk([each.hello, *(each.result(method, params) for _, method, params in RESULTS)]))


def test_the_greeting_agrees_on_the_revision(each):
    if each.version == MODERN:
        assert MODERN in each.hello["supportedVersions"]
    else:
        assert each.hello["protocolVersion"] == each.version
        assert each.result("ping") == {}
    assert each.hello["capabilities"] == {"tools": {}, "resources": {}, "prompts": {}}


def test_the_instructions_say_early_when_to_use_which_tool(each):
    instructions = each.hello["instructions"]
    assert len(instructions) <= 2_048
    assert all(tool in instructions[:512] for tool in ("remember", "search", "summarize"))


def test_initialize_answers_other_versions_with_the_last_that_has_it(start_stdio):
    server = start_stdio(greet=False)
    for asked in (MODERN, "1999-01-01", None, ["x"]):
        assert server.result("initialize", {"protocolVersion": asked})["protocolVersion"] == LEGACY


def test_the_era_is_decided_for_each_request_and_needs_no_greeting(start_stdio):
    server = start_stdio(greet=False)
    for meta, is_modern in ((MODERN_META, True), ({"progressToken": 1}, False), (MODERN_META, True), ({}, False)):
        assert ("resultType" in server.result("tools/list", {"_meta": meta})) == is_modern


def test_modern_results_are_complete_and_never_cached(modern):
    for _, method, params in [*RESULTS, (None, "server/discover", None)]:
        result = modern.result(method, params)
        assert result["resultType"] == "complete"
        assert set(result["_meta"][META + "serverInfo"]) >= {"name", "version"}
        if method not in ("tools/call", "prompts/get"):
            assert (result["ttlMs"], result["cacheScope"]) == (0, "private")


@pytest.mark.parametrize("method", ["initialize", "ping", "logging/setLevel", "resources/subscribe"])
def test_the_modern_revision_lacks_the_removed_methods(modern, method):
    assert error_code(modern, method) == METHOD_NOT_FOUND


@pytest.mark.parametrize("meta", [{}, {META + "protocolVersion": MODERN}, {**MODERN_META, META + "protocolVersion": 1}])
def test_a_modern_request_needs_its_meta(modern, meta):
    assert error_code(modern, "server/discover", {"_meta": meta}) == INVALID_PARAMS


def test_an_unsupported_version_is_told_which_are_supported(modern):
    error = modern.request("tools/list", {"_meta": {**MODERN_META, META + "protocolVersion": "2099-01-01"}})["error"]
    assert (error["code"], error["data"]["requested"]) == (-32022, "2099-01-01")
    assert MODERN in error["data"]["supported"]


def test_the_tool_list_has_thirteen_tools_in_9500_bytes(each):
    each.send(each.message("tools/list"))
    line = each.receive_line()
    assert len(line) <= 9_500
    assert sorted(tool["name"] for tool in json.loads(line)["result"]["tools"]) == sorted(READERS | WRITERS)


def test_schemas_keep_to_what_every_client_accepts(legacy):
    for tool in legacy.result("tools/list")["tools"]:
        schema = tool["inputSchema"]
        assert tool["description"]
        assert "outputSchema" not in tool
        assert {"type", "properties"} <= set(schema) <= {"type", "properties", "required"}
        arguments = dict(schema["properties"])
        if tool["name"] == "review":  # the one list of objects, whose fields are as plain as any argument
            change = arguments.pop("changes")["items"]
            assert change["type"] == "object"
            arguments |= {f"change {name}": field for name, field in change["properties"].items()}
        for argument in arguments.values():
            assert {"type", "description"} <= set(argument) <= {"type", "description", "enum", "items"}
            assert argument.get("items", argument)["type"] in ("string", "integer", "number", "boolean")


def test_the_tools_take_the_documented_arguments(legacy):
    def signature(schema):
        return {name + "*" * (name in schema.get("required", ())) for name in schema["properties"]}

    documented = {
        "remember": "content key namespace tags ttl type details keywords replaces",
        "recall": "key* namespace depth offset",
        "search": "query* also namespace tags type since until limit",
        "list": "namespace tags type since until status sort limit offset",
        "forget": "key* namespace",
        "summarize": "namespace",
        "history": "key* namespace",
        "rollback": "key namespace version batch",
        "review": "batch changes namespace",
        "link": "key* to* relation namespace remove",
        "stats": "",
        "export": "namespace cursor",
        "import": "json* overwrite",
    }
    listed = {tool["name"]: signature(tool["inputSchema"]) for tool in legacy.result("tools/list")["tools"]}
    assert listed == {name: set(arguments.split()) for name, arguments in documented.items()}


def test_annotations_are_explicit_and_accurate(legacy):
    hints = {tool["name"]: tool["annotations"] for tool in legacy.result("tools/list")["tools"]}

    def having(hint):
        return {name for name in hints if hints[name][hint]}

    assert having("readOnlyHint") == READERS
    assert {"forget", "import"} <= having("destructiveHint") <= WRITERS
    assert not having("idempotentHint") & {"remember", "rollback"}
    assert not having("openWorldHint")


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("tools/call", {"name": "no_such_tool"}),
        ("tools/call", {"name": "edit"}),
        ("tools/call", {"name": ["stats"]}),
        ("tools/call", {}),
        ("tools/call", {"name": "stats", "arguments": []}),
        ("tools/list", {"cursor": "nonsense"}),
        ("prompts/get", {"name": "no-such-prompt"}),
        ("resources/read", {}),
    ],
    ids=str,
)
def test_bad_params_are_a_protocol_error(servers, era, method, params):
    assert error_code(servers(era), method, params) == INVALID_PARAMS


def test_resources_give_the_namespaces_the_briefing_and_an_entry(each):
    def read(uri):
        (content,) = each.result("resources/read", {"uri": uri})["contents"]
        assert content["uri"] == uri
        return content["text"]

    texts = {resource["name"]: read(resource["uri"]) for resource in each.result("resources/list")["resources"]}
    assert "a/b" in texts["namespaces"]
    assert texts["briefing"] == each.call("summarize")
    (template,) = each.result("resources/templates/list")["resourceTemplates"]
    for key in ("café/名 字", quote("café/名 字", safe="")):
        assert "用户叫张三" in read(template["uriTemplate"].format(namespace="a%2Fb", key=key))


@pytest.mark.parametrize("uri", ["memory://nothing", "memory://entry/default/missing", "file:///notes.txt"])
def test_an_unknown_resource_has_the_code_of_its_revision(each, uri):
    error = each.request("resources/read", {"uri": uri})["error"]
    assert (error["code"], error["data"]) == (INVALID_PARAMS if each.version == MODERN else -32002, {"uri": uri})


def test_every_prompt_works_without_arguments(each):
    prompts = each.result("prompts/list")["prompts"]
    assert len(prompts) >= 2
    assert all(prompt["description"] for prompt in prompts)
    texts = [each.result("prompts/get", {"name": p["name"]})["messages"][0]["content"]["text"] for p in prompts]
    assert any("用户叫张三" in text for text in texts)


def test_only_one_revision_takes_batches(each):
    note = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    batch = [each.message("tools/list"), note, each.message("no/such"), each.message("initialize")]
    reply = each.exchange(batch)
    if each.version == "2025-03-26":
        assert [item["id"] for item in reply] == [item["id"] for item in batch if item is not note]
        assert ["result" in item for item in reply] == [True, False, False]
        assert each.exchange([])["error"]["code"] == INVALID_REQUEST
        each.send([note])
        assert each.result("ping") == {}
    else:
        assert isinstance(reply, dict), "a batch was served"
        assert reply["error"]["code"] == INVALID_REQUEST


@pytest.mark.parametrize("request_id", [0, -1, "", "probe-1", "名", 2**70])
def test_ids_come_back_as_sent(legacy, request_id):
    reply = legacy.exchange({"jsonrpc": "2.0", "id": request_id, "method": "ping"})
    assert reply == {"jsonrpc": "2.0", "id": request_id, "result": {}}


def test_notifications_responses_and_blank_lines_get_no_answer(legacy):
    legacy.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}})
    legacy.send({"jsonrpc": "2.0", "method": "no/such", "params": 7})
    legacy.send({"jsonrpc": "2.0", "id": 5, "result": {}})
    legacy.send(b"\n \r\n")
    assert legacy.result("ping") == {}


def ping(**fields):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping", **fields}).encode()


MALFORMED = {  # the line, the codes that fit, and the id to answer with
    "not JSON": (b"hello", [PARSE_ERROR], None),
    "cut short": (ping()[:-1], [PARSE_ERROR], None),
    "not UTF-8": (b'{"id": "\xd6\xd0\xce\xc4"}', [PARSE_ERROR], None),
    "NUL": (b"\0", [PARSE_ERROR], None),
    "endless number": (b"9" * 100_000, [PARSE_ERROR, INVALID_REQUEST], None),
    "very deep": (b'{"a":' * 200_000 + b"1" + b"}" * 200_000, [PARSE_ERROR, INVALID_REQUEST], None),
    "deep": (ping(params={"a": json.loads("[" * 300 + "]" * 300)}), [INVALID_REQUEST], 1),
    "a scalar": (b"7", [INVALID_REQUEST], None),
    "null id": (ping(id=None), [INVALID_REQUEST], None),
    "boolean id": (ping(id=True), [INVALID_REQUEST], None),
    "NaN id": (ping(id=float("nan")), [PARSE_ERROR, INVALID_REQUEST], None),
    "wrong version": (ping(jsonrpc="1.0"), [INVALID_REQUEST], 1),
    "numeric method": (ping(method=5), [INVALID_REQUEST], 1),
    "params in a list": (ping(params=[1]), [INVALID_PARAMS], 1),
    "unknown method": (ping(method="\ud83d"), [METHOD_NOT_FOUND], 1),
}


@pytest.mark.parametrize("fault", MALFORMED)
def test_a_malformed_message_gets_an_error_and_the_server_carries_on(legacy, fault):
    line, codes, request_id = MALFORMED[fault]
    reply = legacy.exchange(line + b"\n")
    assert reply["error"]["code"] in codes
    assert reply.get("id", "left out") == (request_id or "left out")
    assert len(reply["error"]["message"].encode()) < 1_000
    assert legacy.result("ping") == {}


def test_a_message_may_have_16_mib_and_no_more(legacy):
    assert legacy.exchange(ping().ljust(16 * MIB) + b"\n")["result"] == {}
    assert "16 MiB" in legacy.exchange(ping().ljust(16 * MIB + 1) + b"\n")["error"]["message"]
    assert legacy.result("ping") == {}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_the_size_limit_is_enforced_while_reading(stdio):
    for _ in range(200):
        stdio.send(b"x" * MIB)
    assert "error" in stdio.exchange(b"\n")
    assert stdio.result("ping") == {}
    peak_kib = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{stdio.process.pid}/status").read_text())[1]
    assert int(peak_kib) < 150 * 1024


def test_a_lone_surrogate_never_comes_back(legacy):
    for params in ({"name": "\ud83d"}, {"name": "recall", "arguments": {"key": "\ud83d", "namespace": "\udc00"}}):
        assert not re.search("[\ud800-\udfff]", json.dumps(legacy.request("tools/call", params), ensure_ascii=False))


def test_piped_requests_are_all_answered_in_order_and_nothing_else_is_printed(cli):
    done = cli(stdin=b"\xef\xbb\xbf" + b"\r\n".join(ping(id=number) for number in range(200))).ok()
    assert [json.loads(line)["id"] for line in done.stdout.split("\n")[:-1]] == list(range(200))
    assert "\r" not in done.stdout
    assert done.stderr == ""


@pytest.mark.parametrize(
    "env",
    [{"PYTHONIOENCODING": "gbk"}, {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}],
    ids=["gbk", "ascii"],
)
def test_text_is_utf_8_in_any_locale(start_stdio, memory, tmp_path, env):
    (tmp_path / "张 三").mkdir()
    server = start_stdio(command=[sys.executable, shutil.copy(SCRIPT, tmp_path / "张 三")], env=env)
    request = server.message("tools/call", {"name": "remember", "arguments": {"key": "键", "content": "中文🎉\u2028é"}})
    assert not server.exchange(json.dumps(request, ensure_ascii=False).encode() + b"\n")["result"].get("isError")
    assert memory.recall("键").content == "中文🎉\u2028é"
    assert "中文🎉\u2028é" in server.call("recall", key="键")


@posix_only
def test_on_a_terminal_it_says_what_it_is():
    import pty

    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, b"\x04")  # Ctrl+D
        done = subprocess.run(COMMAND, stdin=terminal, capture_output=True, text=True, timeout=PATIENCE)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert (done.returncode, done.stdout) == (0, "")
    assert all(words in done.stderr for words in ("MCP server", "setup", "--help"))


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_stops_it_cleanly(stdio, db, name):
    import signal

    stdio.call("remember", content="text")
    stdio.process.send_signal(getattr(signal, name))
    stdio.process.wait(PATIENCE)
    stdio.close()
    assert stdio.stderr == ""
    assert not Path(f"{db}-wal").exists()


@posix_only
def test_closing_stdin_leaves_no_process_behind():
    with subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as server:
        server.communicate(ping() + b"\n", timeout=PATIENCE)
    assert server.returncode == 0
    with pytest.raises(ProcessLookupError):
        os.killpg(server.pid, 0)


def test_a_client_that_stops_reading_ends_it_quietly():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(COMMAND, bufsize=0, **pipes) as server:
        server.stdout.close()
        server.stdin.write(ping() + b"\n")
        assert (server.wait(PATIENCE), server.stderr.read()) == (0, b"")


@posix_only
def test_it_exits_when_its_client_is_killed_even_if_stdin_stays_open():
    client_code = "import subprocess, sys; subprocess.run(sys.argv[1:])"
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", client_code, *COMMAND], bufsize=0, **pipes) as client:
        client.stdin.write(ping() + b"\n")
        assert b"result" in client.stdout.readline()
        client.kill()
        assert select.select([client.stdout], [], [], PATIENCE)[0], "the server still holds its stdout"
        assert client.stdout.read() == b""
