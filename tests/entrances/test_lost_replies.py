"""A forwarded call tells the truth when the network fails: a write that may have happened is never called undone."""

import http.client
import socket
import struct
import threading
from contextlib import contextmanager, suppress

import pytest

from support.http_server import HttpServer
from support.loopback import Loopback, held_port
from support.product import here, python_command, run

PAGE = b"<html>Gateway trouble</html>"


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with HttpServer("--db", tmp_path_factory.mktemp("team") / "memory.db") as server:
        yield server


def gateway_error(status, body=PAGE):
    return lambda _reply: b"HTTP/1.1 %d Trouble\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


LOSSES = {  # what the client gets in place of the server's reply; None is a reset
    "closed": lambda _reply: b"",
    "reset": lambda _reply: None,
    "cut in the status line": lambda reply: reply[:10],
    "cut in the headers": lambda reply: reply[:30],
    "cut in the body": lambda reply: reply[:-5],
    "502": gateway_error(502),
    "504": gateway_error(504),
    "504 in JSON": gateway_error(504, b'{"error": "upstream timed out"}'),
    "500 of a proxy": gateway_error(500),
    "503 of a proxy": gateway_error(503, b"upstream connect error or disconnect/reset before headers"),
    "524": gateway_error(524),
}


@contextmanager
def losing_replies(server, loss):
    """Yields the variables that forward through a proxy, which delivers every request and spoils every reply."""

    def relay(client):
        with client, client.makefile("rb") as stream, socket.create_connection(("127.0.0.1", server.port)) as upstream:
            request = stream.readline()
            headers = http.client.parse_headers(stream)
            request += "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode() + b"\r\n"
            upstream.sendall(request + stream.read(int(headers.get("Content-Length", 0))))
            spoilt = loss(b"".join(iter(lambda: upstream.recv(65_536), b"")))
            if spoilt is None:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            else:
                client.sendall(spoilt)

    def serve():
        with suppress(OSError):
            while True:
                relay(listener.accept()[0])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield {"MEMORY_MCP_URL": f"http://127.0.0.1:{listener.getsockname()[1]}"}
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)


def assert_called_unknown(text):
    assert "unknown" in text, text
    assert "cannot be reached" not in text and "is down" not in text and "Traceback" not in text, text


@pytest.mark.parametrize("flags", [[], ["--json"]], ids=["text", "json"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_rollback_whose_reply_is_lost_happens_once_and_is_called_unknown(team, loss, flags):
    key = f"{loss} {len(flags)}"
    for content in ("first", "second"):
        team.api("remember", key=key, content=content)
    with losing_replies(team, LOSSES[loss]) as env:
        done = here("rollback", key, *flags, env=env)
    assert done.returncode == 1
    assert_called_unknown(done.stderr)
    entry = team.api("recall", key=key)["entry"]
    assert (entry["content"], entry["version"]) == ("first", 3)


def test_every_kind_of_write_is_called_unknown(team, start_stdio, tmp_path):
    (tmp_path / "notes.json").write_text('[{"content": "Deploy on Mondays"}]')
    with losing_replies(team, LOSSES["closed"]) as env:
        client = start_stdio("--tools", "all", env=env)
        for tool, arguments in [
            ("remember", {"key": "a", "content": "text"}),
            ("link", {"key": "a", "to": "b"}),
            ("import", {"json": [{"content": "imported"}]}),
            ("forget", {"key": "a"}),
            ("rollback", {"key": "a"}),
            ("memory_cache_message", {"role": "user", "content": "We decided to use PostgreSQL for orders."}),
        ]:
            assert_called_unknown(client.call_error(tool, **arguments))
        for command in (["import", tmp_path / "notes.json"], ["rename", "old", "new"]):
            assert_called_unknown(here(*command, env=env).stderr)


@pytest.mark.parametrize("loss", ["closed", "cut in the body", "504"])
def test_a_read_whose_reply_is_lost_fails_without_talk_of_an_outcome(team, tmp_path, loss):
    (tmp_path / "notes.md").write_text("- Deploy on Mondays\n")
    reads = [["search", "text"], ["export", tmp_path / "all.json"], ["import", tmp_path / "notes.md", "--dry-run"]]
    with losing_replies(team, LOSSES[loss]) as env:
        for command in reads:
            done = here(*command, env=env)
            assert done.returncode == 1 and env["MEMORY_MCP_URL"] in done.stderr and "unknown" not in done.stderr, done
    assert not (tmp_path / "all.json").exists()


def test_a_write_that_times_out_is_called_unknown():
    impatient = """
import socket, memory_mcp
connect = socket.create_connection
socket.create_connection = lambda address, *_: connect(address, 0.3)
sys.exit(memory_mcp.main(["remember", "text"]))
"""
    with held_port(listening=True) as port:
        assert_called_unknown(run(python_command(impatient), env={"MEMORY_MCP_URL": f"http://127.0.0.1:{port}"}).stderr)


def test_a_write_that_was_never_sent_cannot_have_happened(team):
    with held_port() as port:
        for url in (f"http://127.0.0.1:{port}", f"https://127.0.0.1:{team.port}", "ftp://127.0.0.1"):
            said = here("remember", "text", env={"MEMORY_MCP_URL": url}).stderr
            assert url in said and "unknown" not in said, said


@pytest.mark.parametrize("status", [401, 403, 404, 413, 429])
def test_a_write_that_a_proxy_refuses_cannot_have_happened(status):
    with Loopback(lambda _: (status, {}, PAGE)) as proxy:
        done = here("remember", "text", env={"MEMORY_MCP_URL": proxy.url})
    assert done.returncode and "unknown" not in done.stderr


def test_a_write_that_the_server_refuses_cannot_have_happened(start_server, tmp_path):
    (tmp_path / "memory.db").write_text("a shopping list\n" * 100)
    said = here("remember", "text", env={"MEMORY_MCP_URL": start_server("--db", tmp_path / "memory.db").url}).stderr
    assert "not a database" in said and "unknown" not in said
