"""No input crashes a parser, ends a server, gets an internal error or takes quadratic time."""

import io
import json
import re
import socket
import sys
import traceback
from contextlib import contextmanager, suppress
from itertools import takewhile
from urllib.parse import urlencode

import pytest

from memory_mcp import InputError, Memory, main
from releases.frozen import frozen_json
from releases.surface import offered_by, record_of
from support.http_server import HttpServer
from support.noise import DATES, PROSE, SECRETS, WORDS, Noise
from support.product import LONG, PATIENCE, python_command, run
from support.rpc import MODERN_META, REVISIONS
from support.soundness import assert_sound

ROUNDS = 4_000 if LONG else 200
MILLION = 1_000_000


class Faults(dict):
    """One example of each fault, so that a run shows them all."""

    @contextmanager
    def watching(self, example):
        try:
            yield
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            self.setdefault(f"{type(error).__name__} in {place.name}", f"{error!a:.300} from {example!a:.1000}")

    def assert_none(self):
        assert not self, "\n".join(f"{fault}: {example}" for fault, example in self.items())


@pytest.fixture
def noise(request):
    return Noise(request.node.name)


@pytest.fixture
def faults():
    return Faults()


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    db = tmp_path_factory.mktemp("fuzz") / "memory.db"
    with HttpServer("--db", db, "--tools", "all") as server:
        yield server
        server.api("remember", content="still standing")
    assert_sound(db)


def strict_json(data):
    return json.loads(data, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


# ---- JSON-RPC and HTTP

REQUESTS = [
    {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, **meta}}
    for meta in ({}, {"_meta": MODERN_META})
    for method, params in [
        *(("initialize", {"protocolVersion": revision, "capabilities": {}}) for revision in REVISIONS[:2]),
        ("server/discover", {}),
        ("tools/list", {"cursor": None}),
        ("tools/call", {"name": "remember", "arguments": {"content": "a fact", "tags": ["a"], "ttl": 1}}),
        ("tools/call", {"name": "search", "arguments": {"query": "fact"}}),
        ("resources/read", {"uri": "memory://entry/default/alpha"}),
        ("prompts/get", {"name": "review", "arguments": {"namespace": "default"}}),
    ]
]


def bad_message(noise):
    message = noise.sample(REQUESTS, 2) if noise.random() < 0.1 else noise.choice(REQUESTS)
    if noise.random() < 0.6:
        return json.dumps(noise.altered(message)).encode()
    return noise.garbled(json.dumps(message).encode())


def assert_proper_reply(data):
    replies = strict_json(data)
    for reply in replies if isinstance(replies, list) else [replies]:
        assert reply["jsonrpc"] == "2.0" and ("result" in reply) != ("error" in reply), reply
        assert reply.get("error", {}).get("code") != -32603, reply


def test_stdio_stays_in_step_through_bad_messages(stdio, noise, faults):
    for _ in range(4 * ROUNDS):
        message = bad_message(noise)
        stdio.send(message + b'\n{"jsonrpc":"2.0","id":"marker","method":"ping"}\n')
        replies = list(takewhile(lambda line: b'"marker"' not in line, iter(stdio.receive_line, None)))
        with faults.watching(message):
            assert len(replies) <= message.count(b"\n") + 1
            for reply in replies:
                assert_proper_reply(reply)
    faults.assert_none()
    assert stdio.close() == 0 and "Traceback" not in stdio.stderr


def test_http_answers_bad_messages(shared_server, noise, faults):
    for _ in range(ROUNDS):
        message = bad_message(noise)
        response = shared_server.post("/mcp", message)
        with faults.watching(message):
            assert response.status in (200, 202, 400, 404), response.text
            if response.body:
                assert_proper_reply(response.body)
    faults.assert_none()


HTTP_HEADS = [
    b"POST /api/remember?project=a&user=b HTTP/1.1",
    b"POST /import?overwrite=1&dryRun=1&namespace=n HTTP/1.1",
    b"POST /import?name=notes%2FCLAUDE.md&sync=1&only=n,default&messages=1 HTTP/1.1",
    b"GET /export?format=markdown&namespace=n HTTP/1.1",
    b'POST /api/create HTTP/1.1\r\nMemory-Project: p%41\r\nMemory-Marks: ["remote:r","folder:f"]\r\nAccept: text/plain',
    b"POST /mcp HTTP/1.1\r\nMCP-Protocol-Version: 2026-07-28\r\nMcp-Name: =?base64?YQ==?=",
]
HTTP_BODIES = [
    b'Content-Length: 15\r\n\r\n{"content":"x"}',
    b'Transfer-Encoding: chunked\r\n\r\n5;a=b\r\n{"con\r\nA\r\ntent":"x"}\r\n0\r\n\r\n',
]


def test_http_survives_bad_framing(shared_server, noise, faults):
    for _ in range(2 * ROUNDS):
        parts = [noise.choice(HTTP_HEADS), b"Host: localhost", noise.choice(HTTP_BODIES)]
        spoilt = noise.choice([0, 2])
        parts[spoilt] = noise.garbled(parts[spoilt])
        answer = b""
        with socket.create_connection(("127.0.0.1", shared_server.port), PATIENCE) as connection:
            connection.sendall(b"\r\n".join(parts))
            with suppress(ConnectionError), connection.makefile("rb") as reader:
                connection.shutdown(socket.SHUT_WR)
                answer = reader.read()
        with faults.watching(parts):
            assert not re.search(rb"HTTP/1.1 50[03] ", answer), answer[-200:]
    faults.assert_none()
    assert "Traceback" not in shared_server.stderr


# ---- Tool arguments

TURN = {"kind": "user", "session": "s", "at": 1_800_000_000_000, "capture": "all", "message_days": 1, "id": "1"}
TURN |= {"text": "hi", "note": "a fact", "note_type": "rule", "quotations": ["Never do so"], "branch": "main"}
TURN |= {"findings": [["note", "a fact", 0.9, True]], "folder": "/shop", "keywords": "alpha", "shown": [1]}
OBJECT = {"summary": "alpha", "content": "beta", "title": "t", "type": "decision", "tags": ["a"], "data": {"b": 1}}


def plausible(name, field, noise):
    """A value that gets past the first checks, so that the odd one beside it goes deep."""
    if field["choices"]:
        return noise.choice(field["choices"])
    if field["type"] == "array":
        return [plausible(name, field["items"], noise)]
    text = "default" if name in ("namespace", "project", "projectId") else noise.choice(["alpha", "beta", "1"])
    by_name = {"since": "2026-03-14", "until": "2026-03-14", "turn": TURN, "json": [OBJECT], "details": OBJECT}
    by_name |= {"expiresAt": "2099-03-14", "newKey": "gamma", "status": "active", "prompt": "Is alpha 注释 done?"}
    by_type = {"integer": 1, "number": 1, "boolean": noise.random() < 0.5, "string": text, "object": OBJECT}
    return by_name.get(name) or by_type[field["type"]]


def route_of(name):
    role, name = name.split()
    return name if role == "tool" else f"{role}.{name}"


WRITTEN = {"content": "string", "type": "string", "details": "string", "tags": "string", "keywords": "string"}
FILTERS = {"namespace": "string", "tags": "string", "type": "string"}
PLACED = {"namespace": "string", "newKey": "string", "expiresAt": "string"}
SEEN = record_of({"seenVersion": "integer", "seenUpdatedAt": "string"})["fields"]  # which no listing shows either
UNLISTED = {  # the routes of the dashboard and of forwarded commands, which no listing describes
    "overview": record_of({"namespace": "string"}),
    "view": record_of({"key": "string"}, ["key"]),
    "graph": record_of({"namespace": "string", "key": "string", "limit": "integer"}),
    "episode": record_of({"key": "string", "offset": "integer"}, ["key"]),
    "create": record_of({**WRITTEN, "key": "string", "namespace": "string", "ttl": "number"}, ["content"]),
    "edit": record_of(
        {**WRITTEN, **PLACED, "key": "string", "version": "integer", "updatedAt": "string", "status": "string"},
        ["key", "version"],
    ),
    "find": record_of(
        {**FILTERS, "query": "string", "status": "string", "since": "string", "until": "string", "limit": "integer"},
        ["query"],
    ),
    "preview": record_of({"prompt": "string"}),
    "forget-many": record_of({**FILTERS, "importedFrom": "string", "yes": "boolean"}),
    "whereabouts": record_of({}),
    "capture": record_of({"turn": "object"}, ["turn"]),
    "rename": record_of({"old": "string", "new": "string"}, ["old", "new"]),
}
RELEASED = {
    route_of(name): item
    for name, item in frozen_json("1.1.0", "surface.json").items()
    if "fields" in item and not name.startswith("internal ")
}
ROUTES = [*RELEASED, *UNLISTED, "review", "prompt.review"]


@pytest.fixture(scope="module")
def schemas(shared_server):
    return RELEASED | UNLISTED | {route_of(name): item for name, item in offered_by(shared_server)}


def test_every_route_is_fuzzed(schemas):
    assert schemas.keys() == set(ROUTES)


@pytest.mark.parametrize("route", ROUTES)
def test_no_arguments_cause_an_internal_error(shared_server, schemas, noise, faults, route):
    fields, required = schemas[route]["fields"], schemas[route]["required"]
    if route in ("forget", "rollback", "link"):
        fields = fields | SEEN
    for key in ("alpha", "beta"):
        shared_server.api("remember", key=key, content=f"{key} 注释", namespace="default", details=OBJECT)
    for _ in range(1 + ROUNDS // 20 * min(8, sum(8 if field["type"] == "object" else 1 for field in fields.values()))):
        given = {
            name: plausible(name, fields[name], noise) for name in fields if name in required or noise.random() < 0.4
        }
        if route == "edit":  # with any other version it would get no further than that check
            entry = shared_server.api("remember", key="[default:alpha]", content=noise.text(DATES) + "x")["entry"]
            given |= {"key": entry["address"], "version": entry["version"], "updatedAt": entry["updatedAt"]}
        if route == "rollback" and "batch" in given:
            given["batch"] = shared_server.api("forget-many", namespace="default", yes=True)["batch"]
        if route == "review" and "batch" in given:  # likewise a real batch, and a source in it
            turn = TURN | {"text": f"Never {noise.text(WORDS)} alpha.", "id": str(noise.random())}
            shared_server.api("capture", turn=turn)
            batch = shared_server.api("review")
            change = {"content": "alpha 注释", "from": next((item["id"] for item in batch["messages"]), 1)}
            given |= {"batch": batch["batch"], "changes": [noise.altered(change)]}
        given = noise.altered(given)
        as_text = noise.random() < 0.3
        response = shared_server.post(f"/api/{route}", given, {"Accept": "text/plain" if as_text else None})
        with faults.watching(given):
            assert response.status in (200, 400, 404, 409), shared_server.stderr.splitlines()[-1]
            if not as_text:
                strict_json(response.body)
    faults.assert_none()


def test_no_options_of_an_upload_cause_an_internal_error(shared_server, noise, faults):
    files = [b"Plain words.\n\nAnd more.", b'[{"namespace": "n", "key": "k", "content": "x"}]', b"content\nrow\n"]
    usual = {"name": "notes/CLAUDE.md", "sync": 1, "only": "n,default", "messages": 1, "namespace": "n", "dryRun": 1}
    statuses = set()
    for _ in range(ROUNDS):
        options = noise.altered({name: value for name, value in usual.items() if noise.random() < 0.6})
        if noise.random() < 0.4:
            options["name"] = noise.text([*WORDS, "/", "..", ".", "\U00020000" * 70]) + noise.choice(
                ["", ".md", ".csv"]
            )
        response = shared_server.post(f"/import?{urlencode(options, errors='surrogatepass')}", noise.choice(files))
        statuses.add(response.status)
        with faults.watching(options):
            assert response.status in (200, 400), response.text
            strict_json(response.body)
    faults.assert_none()
    assert statuses == {200, 400}


# ---- Queries, dates, secrets and hook events


def test_no_query_is_syntax(noise, faults):
    with Memory(":memory:", upkeep=False) as memory:
        memory.import_entries({"content": f"note {noise.text(most=12)}"} for _ in range(100))
        for _ in range(5 * ROUNDS):
            query = noise.text(noise.choice([WORDS, DATES]), 6)
            if query.strip():
                with faults.watching(query):
                    assert all(0 <= hit.score <= 1 for hit in memory.search(query))
    faults.assert_none()


def test_a_date_is_understood_or_refused(noise, faults):
    understood = 0
    with Memory(":memory:", upkeep=False) as memory:
        for _ in range(10 * ROUNDS):
            moment = noise.text(DATES, 5)
            with faults.watching(moment), suppress(InputError):
                memory.list(since=moment, until=moment)
                understood += 1
                memory.import_entries([{"content": "dated", "key": moment, "createdAt": moment, "expiresAt": moment}])
        assert memory.summarize()
    faults.assert_none()
    assert understood > ROUNDS / 10


@pytest.fixture
def hook(monkeypatch, capfd, home):
    """Runs the hook in this process. It logs a failure that it can explain in words, and any other as a repr."""

    def run_hook(data):
        log = home / ".memory-mcp" / "hooks.log"
        log.unlink(missing_ok=True)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        assert main(["hook"]) == 0
        output, errors = capfd.readouterr()
        assert errors == "" and isinstance(strict_json(output or "{}"), dict)
        logged = log.read_text(encoding="utf-8") if log.exists() else ""
        assert not re.match(r"\S+ \w+(Error|Iteration)\(", logged), logged

    return run_hook


def test_no_text_trips_the_secret_patterns_or_the_distiller(hook, memory, noise, faults):
    for _ in range(ROUNDS):
        text = "\n".join(noise.text(pieces, 9) for pieces in (PROSE, SECRETS, PROSE + WORDS, SECRETS + WORDS))
        name = noise.choice(["UserPromptSubmit", "UserPromptSubmit", "Stop", "SessionStart", "SessionEnd"])
        event = {"hook_event_name": name, "session_id": "s", "prompt": text, "last_assistant_message": text}
        with faults.watching(event):
            hook(json.dumps(event).encode())
            memory.remember(f"said: {text}")
    faults.assert_none()
    assert len(memory.list(type="message")) > ROUNDS / 4


def test_no_event_or_transcript_trips_the_hook(hook, tmp_path, noise, faults):
    line = {"type": "assistant", "uuid": "u", "message": {"id": "m", "content": [{"type": "text", "text": "Done."}]}}
    for _ in range(ROUNDS):
        transcript = "\n".join(json.dumps(noise.altered(line)) for _ in range(3))
        (tmp_path / "transcript").write_text(transcript)
        name = noise.choice(["UserPromptSubmit", "Stop", "SessionStart", "SessionEnd"])
        event = noise.altered({"hook_event_name": name, "session_id": "s", "prompt": "hello", "prompt_id": "p"})
        event |= {"cwd": f"{tmp_path}/{noise.text()}", "transcript_path": str(tmp_path / "transcript")}
        data = json.dumps(event).encode()
        with faults.watching((data, transcript)):
            hook(data[: noise.randrange(len(data))] if noise.random() < 0.1 else data)
    faults.assert_none()


# ---- Importers

FOREIGN = [
    {"id": "1", "title": "t", "body": "b", "project": "p", "ttl": 60, "created": "2026-03-14", "tags": ["a"]},
    {"type": "entity", "name": "Ann", "entityType": "person", "observations": ["likes tea"]},
    {"type": "relation", "from": "Ann", "to": "alpha", "relationType": "knows"},
]
REGISTERS = {
    "projects": [{"mark": "folder:f", "namespace": "p"}],
    "groups": [{"name": "g", "namespaces": ["p"]}],
    "namespaces": [{"name": "n", "createdAt": "2026-03-14T00:00:00.000Z"}],
}
NOTES = b"---\ntitle: Notes\ntags: [a, b]\ndate: 2026-03-14\n---\n# One\n- a fact\n\n1. a step\n```\ncode\n```\n"


def exported(memory, **options):
    memory.export(file := io.BytesIO(), **options)
    return file.getvalue()


def test_a_bad_file_is_imported_whole_or_not_at_all(tmp_path, noise, faults):
    with Memory(":memory:", upkeep=False) as source:
        for key in ("alpha", "alpha", "beta"):
            source.remember("注释 fact", key, tags=["a"], details={"b": 1}, meta={"title": "t"}, ttl=9)
        source.link("alpha", "beta", "replaces")
        export, markdown = json.loads(exported(source)) | REGISTERS, exported(source, format="markdown")
    makers = [
        ("json", lambda: json.dumps(noise.altered(export)).encode()),
        ("json", lambda: noise.garbled(json.dumps(export).encode(noise.choice(["utf-8", "utf-8", "utf-16"])))),
        ("jsonl", lambda: "\n".join(map(json.dumps, noise.altered(FOREIGN))).encode()),
        ("md", lambda: noise.garbled(markdown)),
        ("md", lambda: noise.garbled(NOTES) + noise.text(PROSE, 20).encode()),
    ]
    for suffix, make in makers * (ROUNDS // 4):
        (path := tmp_path / f"input.{suffix}").write_bytes(data := make())
        with Memory(":memory:", upkeep=False) as memory, faults.watching(data):
            try:
                memory.import_file(path)
            except InputError:
                assert strict_json(exported(memory))["entries"] == []
            memory.summarize()
            memory.import_entries(strict_json(exported(memory))["entries"], namespace="again")
    faults.assert_none()


# ---- Growth: these inputs take seconds if time grows with their size, and many minutes if with its square

REPEATED = ["a", " ", "\n", "a ", "注", "1", "[", '"', "\\", "aA"]


@pytest.mark.slow
@pytest.mark.parametrize("piece", REPEATED, ids=ascii)
def test_a_long_text_is_saved_searched_and_shown_in_linear_time(shared_server, piece):
    text = f"x{piece * (MILLION // len(piece.encode()))}x"
    place = {"namespace": f"long {piece!a}"}
    shared_server.api("remember", content="a long one", key="long", details=text, **place)
    assert shared_server.api("search", query=text[-5_000:], **place)["hits"]
    assert shared_server.post("/api/list", {"since": text, "tags": text}).status == 400
    shared_server.api("remember", content="short again", key="long", details="", **place)


@pytest.mark.slow
def test_a_long_query_that_nearly_matches_everywhere_takes_linear_time(memory, stdio):
    memory.import_entries({"content": f"{number}{'a' * MILLION}b"} for number in range(20))
    assert "[default:" in stdio.call("search", query="a" * (MILLION // 2) + "b")


@pytest.mark.slow
def test_redaction_and_quoting_take_linear_time():
    """A hook keeps only the start of a long prompt, which would hide a slow pattern, so this calls them directly."""
    program = """
import json, memory_mcp
for piece in json.load(sys.stdin):
    text = piece * (300_000 // len(piece))
    readers = memory_mcp.redact, memory_mcp.note_in, memory_mcp.quotations_in, memory_mcp.fix_in
    print(sum(len(read(text)) for read in readers))
"""
    pieces = [*REPEATED, *SECRETS, "key=", "://a", 'password="', "mysql -u a ", "ok "]
    done = run(python_command(program), stdin=json.dumps(pieces), timeout=2 * PATIENCE)
    assert len(done.ok().stdout.split()) == len(pieces)


def lines_of(records):
    return "\n".join(map(json.dumps, records))


LARGE_FILES = {
    "backticks.md": lambda: "`" * (MILLION // 2) + "x" * (MILLION // 2) + "`",
    "fence.md": lambda: "~" * 300_000 + "\n" + " " * 300_000 + "~" * 299_999 + "\nx",
    "heading.md": lambda: "# a" + " #" * 500_000 + " " + "#" * MILLION + "x\ntext",
    "rule.md": lambda: "- " * 400_000 + "x\n<!--" + "--" * 100_000,
    "properties.md": lambda: "---\na" + " " * 500_000 + "b\n" + " " * 400_000 + "!\n---\ntext",
    "blank lines.md": lambda: "a" + "\n" * 500_000 + "b",
    "spaces.json": lambda: "[" + " " * 50 * MILLION + '{"content":"x"}]',
    "one key.jsonl": lambda: lines_of({"key": "k", "content": f"v{n}", "updatedAt": 10**9 + n} for n in range(3_000)),
    "one text.jsonl": lambda: lines_of({"content": "ok", "createdAt": 10**9 + n} for n in range(10_000)),
    "history.json": lambda: json.dumps(
        {
            "entries": [{"key": "k", "content": "x", "version": MILLION}],
            "history": [{"key": "k", "content": "x", "version": n + 1} for n in range(20_000)],
        }
    ),
    "hub.jsonl": lambda: lines_of(
        [{"key": key, "content": key} for key in "ab"] + [{"from": "a", "to": "b", "type": n} for n in range(20_000)]
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LARGE_FILES)
def test_a_large_file_is_imported_in_linear_time(cli, tmp_path, name):
    (tmp_path / name).write_text(LARGE_FILES[name]())
    assert "Imported" in cli("import", tmp_path / name).ok().stdout
