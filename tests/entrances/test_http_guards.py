"""Who gets in, and how much of the server one client can take. Every server here listens on loopback only."""

import http.client
import json
import select
import socket
import time
from contextlib import ExitStack, closing, suppress

import pytest

from support.http_server import OWN_TOKEN, HttpServer
from support.loopback import held_port
from support.product import PATIENCE, python_command, wait_for

TOKEN = "correct-horse-battery"
MIB = 1024 * 1024
SAVE = {"content": "planted"}
SAVE_CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "remember", "arguments": SAVE}}
DATA_ROUTES = [
    ("POST", "/mcp", SAVE_CALL),
    ("POST", "/api/remember", SAVE),
    ("POST", "/api/overview", {}),
    ("POST", "/import", {"entries": [SAVE]}),
    ("GET", "/export", None),
]


@pytest.fixture(scope="module")
def open_server(tmp_path_factory):
    with HttpServer("--db", tmp_path_factory.mktemp("open") / "memory.db") as server:
        yield server


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with HttpServer("--db", tmp_path_factory.mktemp("guarded") / "memory.db", token=TOKEN) as server:
        yield server


def statuses(server, headers):
    found = {server.http(method, path, body, headers).status for method, path, body in DATA_ROUTES}
    assert server.api("search", query="planted")["hits"] == []
    return found


def connect(server, data=b""):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE)
    connection.sendall(data)
    return connection


def head(path, *headers):
    return "\r\n".join([f"POST {path} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


def reply_to(server, data):
    with connect(server, data) as connection, closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        return response.status, response.read()


def was_cut(connection):
    with suppress(ConnectionError):
        return bool(select.select([connection], [], [], 0)[0]) and not connection.recv(65_536)
    return True


# ---- The token


@pytest.mark.parametrize(
    "authorization",
    [None, "Bearer", "Bearer wrong", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", f"Basic {TOKEN}", TOKEN, "Bearer é"],
)
def test_without_the_token_nothing_is_read_or_written(guarded, authorization):
    assert statuses(guarded, {"Authorization": authorization}) == {401}


def test_the_token_goes_in_the_header_and_is_never_logged(guarded):
    assert guarded.post("/api/stats", {}, {"Authorization": f"bearer {TOKEN}"}).status == 200
    refused = guarded.get(f"/export?token={TOKEN}&auth_token={TOKEN}", {"Authorization": None})
    assert (refused.status, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert TOKEN not in guarded.stderr + guarded.call("stats") + guarded.get("/").text


@pytest.mark.parametrize("path", ["/health", "/metrics", "/"])
def test_some_routes_stay_open_and_hold_no_memories(guarded, path):
    guarded.api("remember", content="zebra", namespace="zebra", key="zebra")
    response = guarded.get(path, {"Authorization": None})
    assert response.status == 200
    assert "zebra" not in response.text


@pytest.mark.parametrize("bind", ["0.0.0.0", "", "0"])
def test_running_open_is_only_for_loopback(cli, bind):
    with held_port(listening=True) as port:  # taken, so that nothing listens even if the guard fails
        done = cli("serve", "--no-token", "--bind", bind, "--port", port)
    assert done.returncode == 2
    assert "loopback" in done.stderr


def test_a_blank_token_does_not_open_the_server(start_server):
    server = start_server(token=OWN_TOKEN, env={"MEMORY_MCP_AUTH_TOKEN": "  "})
    assert statuses(server, {"Authorization": None}) == statuses(server, {"Authorization": "Bearer  "}) == {401}


def test_a_token_that_no_client_could_send_is_refused(cli):
    with held_port(listening=True) as port:
        done = cli("serve", "--port", port, env={"MEMORY_MCP_AUTH_TOKEN": "口令口令"})
    assert done.returncode == 2
    assert "口令" not in done.stderr


# ---- Web pages


@pytest.mark.parametrize(
    "origin", ["https://page.invalid", "null", "", "http://127.0.0.1:1", "http://127.0.0.1:{port}.page.invalid"]
)
def test_another_page_can_neither_read_nor_write(open_server, guarded, origin):
    for server in (open_server, guarded):
        assert statuses(server, {"Origin": origin.format(port=server.port), "Content-Type": "text/plain"}) == {403}


@pytest.mark.parametrize("host", ["page.invalid", "localhost.page.invalid", "127.0.0.1.page.invalid:80", ""])
def test_a_page_that_points_its_own_name_here_is_refused(open_server, host):
    assert statuses(open_server, {"Host": host}) == {403}
    assert statuses(open_server, {"Host": host, "Origin": f"http://{host}", "X-Forwarded-Host": "localhost"}) == {403}


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost", "LOCALHOST", "[::1]"])
def test_the_server_s_own_page_gets_in(open_server, name):
    host = f"{name}:{open_server.port}"
    assert open_server.post("/api/stats", {}, {"Host": host, "Origin": f"http://{host}"}).status == 200


def test_browsers_are_told_to_share_nothing(open_server):
    preflight = open_server.http("OPTIONS", "/api/list", None, {"Origin": "https://page.invalid"})
    export = open_server.get("/export")
    assert preflight.status == 403
    assert not any(name.lower().startswith("access-control") for name in [*preflight.headers, *export.headers])
    assert export.headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert (export.headers["X-Content-Type-Options"], export.headers["Cache-Control"]) == ("nosniff", "no-store")


# ---- Bodies


@pytest.mark.parametrize("path", ["/mcp", "/api/remember", "/import"])
def test_a_huge_body_is_refused_before_it_is_sent(open_server, path):
    assert reply_to(open_server, head(path, f"Content-Length: {1024 * MIB}"))[0] == 413
    assert reply_to(open_server, head(path, "Transfer-Encoding: chunked") + b"40000000\r\n")[0] == 413


def test_a_client_that_sends_too_much_at_once_still_reads_the_refusal(open_server):
    response = open_server.post("/mcp", b" " * (17 * MIB))
    assert (response.status, response.json()["error"]["code"]) == (413, -32600)


def test_chunks_are_joined_even_inside_a_character(open_server):
    body = json.dumps({"content": "分块传输🎉"}, ensure_ascii=False).encode()
    chunks = b"".join(b"1;note=x\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n"
    status, reply = reply_to(open_server, head("/api/remember", "Transfer-Encoding: chunked") + chunks)
    assert (status, json.loads(reply)["entry"]["content"]) == (200, "分块传输🎉")


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        (["Content-Length: -1"], b"{}"),
        (["Content-Length: two"], b"{}"),
        (["Content-Length: 9", "Content-Length: 2"], b"{}"),
        (["Content-Length: 2", "Transfer-Encoding: chunked"], b"2\r\n{}\r\n0\r\n\r\n"),
        (["Transfer-Encoding: gzip"], b"{}"),
        (["Transfer-Encoding: chunked"], b"zz\r\n{}\r\n0\r\n\r\n"),
        (["Transfer-Encoding: chunked"], b"1\r\n{}\r\n0\r\n\r\n"),
    ],
)
def test_a_body_of_unclear_length_is_refused(open_server, headers, body):
    assert reply_to(open_server, head("/api/stats", *headers) + body)[0] == 400


def test_an_unread_body_is_never_taken_for_the_next_request(open_server):
    inner = head("/api/remember", f"Content-Length: {len(json.dumps(SAVE))}") + json.dumps(SAVE).encode()
    with connect(open_server, head("/nope", f"Content-Length: {len(inner)}") + inner) as connection:
        assert b"".join(iter(lambda: connection.recv(MIB), b"")).count(b"HTTP/1.1 ") == 1
    assert open_server.api("search", query="planted")["hits"] == []


def test_an_upload_that_breaks_off_imports_nothing(open_server):
    with connect(open_server, head("/import", "Content-Length: 900") + b"# Notes\n\n- planted\n") as connection:
        connection.shutdown(socket.SHUT_WR)
        assert b" 400 " in connection.recv(MIB)
    assert open_server.api("search", query="planted")["hits"] == []


@pytest.mark.parametrize(
    "data", [b"\x16\x03\x01 hello\r\n\r\n", head("/mcp", "X: " + "x" * 100_000)], ids=["tls", "long"]
)
def test_what_is_not_http_does_no_harm(open_server, data):
    with connect(open_server, data) as connection:
        wait_for(lambda: was_cut(connection))
    assert open_server.get("/health").status == 200
    assert "Traceback" not in open_server.stderr


# ---- Slow clients


@pytest.mark.parametrize("opening", [b"POST /mcp HTTP/1.1\r\nX: ", head("/mcp", "Content-Length: 99999")])
def test_a_trickling_client_is_cut_off(start_server, opening):
    impatient = (
        "import time; real = time.monotonic; time.monotonic = lambda: 20 * real()\nimport memory_mcp; memory_mcp.main()"
    )
    server = start_server(command=python_command(impatient))

    def trickle():
        time.sleep(0.1)
        with suppress(ConnectionError):
            connection.sendall(b"x")
        return was_cut(connection)

    with connect(server, opening) as connection:
        wait_for(trickle, timeout=15)  # five minutes by the server's clock


@pytest.mark.parametrize("opening", [b"", head("/mcp", "Content-Length: 9")], ids=["silent", "stalled body"])
def test_stalled_clients_are_capped_and_starve_nobody(server, opening):
    with ExitStack() as stack:
        stalled = [stack.enter_context(connect(server, opening)) for _ in range(200)]
        assert server.call("remember", content="still served").startswith("Saved")
        assert 50 <= sum(map(was_cut, stalled)) < 200
        assert server.close() == 0


def test_stalled_uploads_do_not_push_out_a_prompt_client(server):
    with ExitStack() as stack:
        for _ in range(140):
            upload = stack.enter_context(connect(server, head("/import", "Content-Length: 9", "Expect: 100-continue")))
            assert b" 100 " in upload.recv(MIB)
        first = stack.enter_context(connect(server))
        assert server.get("/health").status == 200
        assert not was_cut(first)
