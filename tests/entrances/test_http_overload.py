"""While a long write holds the store, a shared server still answers everyone: with a result, or with "come back"."""

import json
import select
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection

import pytest

from support.chat import Chat, messages
from support.gate import COMMITTING, Gate
from support.http_server import mcp_headers
from support.product import PATIENCE, here, wait_for
from support.reading import keys
from support.selection import slow_after

MOST_WAITING = 96
DECISION = "We decided to use PostgreSQL for orders."


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path, COMMITTING, shut=False)


@pytest.fixture
def server(start_server, gate):
    server = start_server("--backup-hours", "0", command=gate.command)
    server.api("remember", key="orders", content=DECISION, tags=["pinned"])
    return server


@pytest.fixture
def long_import(server, gate):
    """Inside it, an import on the server holds the store."""

    @contextmanager
    def running():
        gate.shut()
        with ThreadPoolExecutor(1) as pool:
            importing = pool.submit(server.post, "/import?namespace=imported", [{"content": "an imported note"}])
            try:
                gate.wait_until_reached()
                yield
            finally:
                gate.open()
            assert importing.result().status == 200

    return running


@pytest.fixture
def send(server):
    """Sends a request on a connection of its own, and returns that without waiting for the reply."""
    with ExitStack() as connections:

        def post(path, body, headers=None):
            connection = connections.enter_context(closing(HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)))
            connection.request("POST", path, json.dumps(body), headers or {})
            return connection

        yield post


def save_by(route, server, key):
    """The request that saves one entry."""
    entry = {"namespace": "burst", "key": key, "content": f"text of {key}"}
    if route == "/mcp":
        message = server.message("tools/call", {"name": "remember", "arguments": entry})
        return route, message, mcp_headers(message, server.version)
    return route, [entry] if route == "/import" else entry


def was_saved(connection):
    """Anything but a success or an explained refusal is a failure."""
    reply = connection.getresponse()
    body = json.loads(reply.read())
    if reply.status == 503:
        assert int(reply.headers["Retry-After"]) > 0 and body["error"]
        return False
    assert reply.status == 200, body
    return not body.get("result", {}).get("isError")


def answered(connections):
    return len(select.select([connection.sock for connection in connections], [], [], 0)[0])


def saved_keys(memory):
    return set(keys(memory.list(namespace="burst")))


@pytest.mark.parametrize("route", slow_after(1, ["/api/remember", "/mcp", "/import"]))
@pytest.mark.slow
def test_waiting_writes_are_capped_and_starve_no_reader(server, long_import, send, memory, route):
    with long_import():
        writes = {f"k{number}": send(*save_by(route, server, f"k{number}")) for number in range(200)}
        wait_for(lambda: answered(writes.values()) >= 200 - MOST_WAITING, timeout=20)
        for path in ("/health", "/metrics", "/export", "/"):
            assert server.get(path).status == 200
        assert len(server.api("search", query="PostgreSQL")["hits"]) == 1
        assert DECISION in server.call("recall", key="orders")
        assert server.api("overview")
    saved = {key for key, connection in writes.items() if was_saved(connection)}
    wait_for(lambda: saved == saved_keys(memory))  # a save that has waited long is queued
    assert MOST_WAITING // 2 <= len(saved) <= MOST_WAITING
    assert was_saved(send(*save_by(route, server, "afterwards")))
    assert "Traceback" not in server.stderr


def test_a_forwarded_write_that_is_turned_away_is_told_to_try_again(server, long_import, send):
    with long_import():
        writes = [send(*save_by("/api/remember", server, f"k{number}")) for number in range(MOST_WAITING + 1)]
        wait_for(lambda: answered(writes), timeout=20)
        done = here("remember", "text", env={"MEMORY_MCP_URL": server.url})
    assert done.returncode == 1 and "again" in done.stderr and "unknown" not in done.stderr, done


@pytest.mark.parametrize("size", slow_after(1, [200, 400]))
def test_every_save_of_a_burst_is_answered(server, send, memory, size):
    def save(number):
        return was_saved(send(*save_by("/api/remember", server, f"k{number}")))

    with ThreadPoolExecutor(size) as pool:
        saved = {f"k{number}" for number, outcome in enumerate(pool.map(save, range(size))) if outcome}
    assert saved == saved_keys(memory)
    assert len(saved) >= MOST_WAITING


@pytest.mark.parametrize("waiting", [0, 130], ids=["alone", "behind a full queue"])
def test_hooks_get_their_notes_and_their_turns_are_stored_later(server, long_import, send, memory, tmp_path, waiting):
    env = {"MEMORY_MCP_URL": server.url, "MEMORY_MCP_CAPTURE": "all"}
    briefed, reminded = Chat(tmp_path / "shop", env), Chat(tmp_path / "shop", env)
    with long_import():
        writes = [send(*save_by("/api/remember", server, f"k{number}")) for number in range(waiting)]
        wait_for(lambda: answered(writes) >= waiting - MOST_WAITING, timeout=20)
        assert DECISION in briefed.start()
        assert DECISION in reminded.say("Is PostgreSQL right for orders?")
        reminded.reply("It is.")
        assert reminded.output == {}
    list(map(was_saved, writes))
    reminded.say("Thank you, that helps.")
    assert messages(memory) == ["Is PostgreSQL right for orders?", "It is.", "Thank you, that helps."]
