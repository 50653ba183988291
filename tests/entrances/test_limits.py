"""Input past a stated limit is refused by name, by a process that has less memory than the input would fill."""

import json
import socket
import sys
from contextlib import suppress

import pytest

from memory_mcp import InputError
from support.child import Child
from support.product import PATIENCE, python_command, run
from support.selection import slow_after

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")

MIB = 1024 * 1024
CAP = 250  # MiB
CAPPED = python_command(f"""
import resource, memory_mcp
resource.setrlimit(resource.RLIMIT_DATA, ({CAP * MIB},) * 2)
sys.exit(memory_mcp.main())
""")


def flood(write, opening, piece=b"a" * MIB):
    """Sends more than fits under the cap, unless the reader stops first."""
    with suppress(ConnectionError):
        write(opening)
        for _ in range(CAP + 50):
            write(piece)


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def test_the_cap_is_real():
    hoarding = [CAPPED[0], "-c", CAPPED[2].replace("memory_mcp.main()", f"len(bytearray({CAP * MIB})) * 0")]
    assert "MemoryError" in run(hoarding).stderr


# Each field, the largest value that is promised to fit, and the smallest that does not.
FIELDS = [
    ("content", "x" * MIB, "x" * (MIB + 1)),
    ("content", "长" * (MIB // 3), "长" * (MIB // 3 + 1)),
    ("details", "x" * MIB, "x" * (MIB + 1)),
    ("details", {"a": "x" * (MIB - 8)}, {"a": "x" * MIB}),
    ("details", nested(64), nested(65)),
    ("key", "长" * 256, "长" * 257),
    ("namespace", "长" * 256, "长" * 257),
    ("tags", [f"{number}" for number in range(20)], [f"{number}" for number in range(21)]),
    ("tags", ["长" * 64], ["长" * 65]),
    ("type", "x" * 64, "x" * 65),
    ("ttl", 36_500, 36_500.01),
    ("meta", {"a": "x" * (64 * 1024 - 8)}, {"a": "x" * 64 * 1024}),
]


@pytest.mark.parametrize(("name", "largest", "too_large"), FIELDS, ids=[field[0] for field in FIELDS])
def test_a_limit_lies_exactly_where_it_is_stated(memory, name, largest, too_large):
    with pytest.raises(InputError, match=name):
        memory.remember(**{"content": "a fact", name: too_large})
    with pytest.raises(InputError, match=name):
        memory.import_entries([{"content": "harmless"}, {"content": "a fact", name: too_large}])
    assert memory.list() == []
    assert memory.remember(**{"content": "a fact", name: largest}).created


@pytest.mark.slow
def test_a_tool_refuses_each_argument_that_fills_a_whole_message(start_stdio):
    server, huge = start_stdio(command=CAPPED), "ab, " * (15 * MIB // 4)
    for name in ("content", "details", "key", "namespace", "type", "ttl"):
        assert name in server.call_error("remember", **{"content": "a fact", name: huge})
    for name in ("query", "since", "limit"):
        assert name in server.call_error("search", **{"query": "fact", name: huge})
    assert "tags" in server.call_error("remember", content="a fact", tags=list(map(str, range(MIB))))
    assert "details" in server.call_error("remember", content="x" * 8_193)
    assert "Saved" in server.call("remember", content="x" * 8_192)


def test_stdio_refuses_an_endless_line_and_carries_on(start_stdio):
    server = start_stdio(command=CAPPED)
    flood(server.send, b'{"jsonrpc":"2.0","id":9,"method":"')
    server.send(b'"}\n')
    assert "16 MiB" in server.receive()["error"]["message"]
    assert server.result("ping") == {}


def test_stdio_takes_a_message_of_exactly_the_limit(start_stdio):
    server, ping = start_stdio(command=CAPPED), b'{"jsonrpc":"2.0","id":9,"method":"ping"}'
    assert server.exchange(ping.ljust(16 * MIB) + b"\n")["result"] == {}
    assert "16 MiB" in server.exchange(ping.ljust(16 * MIB + 1) + b"\n")["error"]["message"]


SHAPES = {
    "too deep": lambda: b"[" * 15 * MIB,
    "endless number": lambda: b'{"jsonrpc":"2.0","method":"ping","id":' + b"9" * 15 * MIB + b"}",
    "endless batch": lambda: b"[" + b"{}," * 5 * MIB + b"{}]",
}


@pytest.mark.parametrize("shape", slow_after(1, SHAPES))
def test_a_message_of_the_wrong_shape_is_refused_on_every_way_in(start_stdio, start_server, shape):
    data, stdio, server = SHAPES[shape](), start_stdio(command=CAPPED), start_server(command=CAPPED)
    assert stdio.exchange(data + b"\n")["error"]["code"] in (-32700, -32600)
    assert stdio.result("ping") == {}
    assert [server.post(path, data).status for path in ("/mcp", "/api/remember", "/import")] == [400] * 3
    assert run([*CAPPED, "hook"], stdin=data).ok().stdout == ""


@pytest.mark.slow
@pytest.mark.parametrize(("path", "limit"), [("/mcp", 16), ("/api/remember", 16), ("/import", 256)])
def test_http_refuses_a_large_body_however_it_is_sent(start_server, path, limit):
    server = start_server(command=CAPPED)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\n".encode()
    chunk = b"100000\r\n" + b" " * MIB + b"\r\n"
    for send in (
        lambda write: write(head + b"Content-Length: %d\r\n\r\n" % (limit * MIB + 1)),
        lambda write: write(head + b"Transfer-Encoding: chunked\r\n\r\n" + chunk * limit + b"1\r\n"),
    ):
        with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as connection:
            send(connection.sendall)
            with connection.makefile("rb") as reader:
                answer = reader.read()
        assert answer.startswith(b"HTTP/1.1 413 ") and f"{limit} MiB".encode() in answer
    assert server.get("/health").status == 200


@pytest.mark.parametrize("opening", [b"GET /", b"GET / HTTP/1.1\r\nHost: "], ids=["address", "header"])
def test_http_outlasts_an_endless_request_head(start_server, opening):
    server = start_server(command=CAPPED)
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as connection:
        flood(connection.sendall, opening)
    assert server.get("/health").status == 200
    assert "Traceback" not in server.stderr


def flooded(*arguments, opening):
    """The exit code and the log of a command whose stdin was flooded."""
    with Child([*CAPPED, *arguments]) as child, child.process.stdout:
        flood(child.process.stdin.write, opening)
        with suppress(ConnectionError):
            child.process.stdin.close()
        child.process.wait(PATIENCE)
    return child.process.returncode, child.stderr


def test_a_hook_logs_an_endless_event_and_exits_with_0(db):
    assert flooded("hook", opening=b'{"prompt":"') == (0, "")
    assert "16 MiB" in (db.parent / "hooks.log").read_text()


def test_a_command_refuses_endless_content():
    code, log = flooded("remember", "-", opening=b"")
    assert code == 2 and "limit" in log


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "opening"),
    [("json", b'[{"content":"'), ("json", b'{"entries":[],"other":"'), ("markdown", b"# Notes\n- ")],
)
def test_an_import_refuses_an_endless_record(memory, kind, opening):
    code, log = flooded("import", "-", "--format", kind, opening=opening)
    assert code == 2 and "MiB" in log, log
    assert memory.list() == []


def test_an_import_refuses_notes_too_large_for_memory_in_words(memory, tmp_path):
    with open(tmp_path / "notes.md", "wb") as file:
        flood(file.write, b"# Notes\n```\n", (b"a" * 1023 + b"\n") * 1024)
    done = run([*CAPPED, "import", tmp_path / "notes.md"])
    (tmp_path / "notes.md").unlink()
    assert done.returncode == 2 and "MiB" in done.stderr and "Traceback" not in done.stderr, done.stderr[-300:]
    assert memory.list() == []


def test_replies_stay_short_whatever_is_stored(memory, start_stdio):
    name, tags = "长" * 250, [f"{number}".ljust(64, "签") for number in range(20)]
    large = {"content": "x" * 100_000, "details": {"a": "y" * 100_000}, "tags": [*tags[1:], "pinned"]}
    memory.import_entries({"namespace": f"{name}{number}", "key": "[" * 256, **large} for number in range(12))
    server, place = start_stdio(command=CAPPED), {"key": "[" * 256, "namespace": f"{name}0"}
    calls = {"search": {"query": "xxx", "limit": 10**9}, "list": {"limit": 10**9}, "recall": place, "history": place}
    for tool, arguments in {**calls, "summarize": {}, "stats": {}}.items():
        assert len(server.call(tool, **arguments)) < 8_000, tool
    assert len(json.loads(server.call("export"))["entries"]) == 1
