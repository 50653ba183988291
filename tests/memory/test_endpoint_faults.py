"""Endpoints that waver, throttle, trickle, limit their batches or speak another dialect."""

import json
import random
import socket
import threading
from contextlib import contextmanager, suppress

import pytest

from bench.sets import strong
from memory_mcp import Memory, MemoryMCPError
from support.loopback import Loopback
from support.product import PATIENCE, here, wait_for
from support.reading import keys
from support.toy_model import FACTS, Toy

NOTES = [*FACTS.values(), *(f"note {number}" for number in range(98))]


@pytest.fixture
def stocked(memory):
    memory.import_entries({"key": key, "content": content} for key, content in FACTS.items())


@pytest.fixture
def crowded(stocked, memory):
    memory.import_entries({"content": content} for content in NOTES[len(FACTS) :])


def inputs(seen):
    return json.loads(seen.body)["input"]


class Wavering(Toy):
    """Two answers for one text have a cosine of about 0.99. It gives up on a client that never stops asking."""

    def __init__(self):
        super().__init__()
        self.chance = random.Random(1)

    def vector(self, text):
        self.down |= len(self.texts) > 10 * len(NOTES)
        return [value + self.chance.gauss(0, 0.1) for value in super().vector(text)]

    def times_sent(self, content):
        return sum(content in text for text in self.texts)


def test_wavering_answers_are_one_model_in_every_process(crowded, db):
    toy = Wavering()
    with Loopback(toy.answer) as endpoint:
        for expected in (len(NOTES), 0, 0):
            with Memory(db, upkeep=False, embed_url=endpoint.url) as memory:
                assert (memory.embed(), memory.embed()) == (expected, 0)
                hits = memory.search("pooch")
                assert (keys(strong(hits)), hits.notice) == (["pet"], None)
    assert toy.times_sent(FACTS["pet"]) == 1


def test_a_server_embeds_each_entry_once_though_answers_waver(crowded, start_stdio):
    toy = Wavering()
    with Loopback(toy.answer) as endpoint:
        server = start_stdio("--embed-url", endpoint.url)
        for word in ("first", "second"):  # each save wakes the embedder
            server.call("remember", content=f"The {word} hound")
            wait_for(lambda word=word: toy.down or toy.times_sent(f"The {word} hound"))
        assert not toy.down
        wait_for(lambda: "[default:pet]" in server.call("search", query="pooch"))
    assert toy.times_sent(FACTS["pet"]) == 1


def test_another_model_is_still_noticed_though_answers_waver(stocked, db):
    toy = Wavering()
    with Memory(db, upkeep=False, embed=toy) as memory:
        memory.embed()
        toy.seed = 1
        assert memory.embed() == len(FACTS)
        assert keys(memory.search("pooch")) == ["pet"]


@pytest.mark.parametrize("status", [429, 503])
def test_a_passing_refusal_of_large_requests_leaves_no_shortened_vector(memory, db, status):
    toy, throttled = Toy(), True

    def answer(seen):
        return (status, {}, b"slow down") if throttled and max(map(len, inputs(seen))) > 600 else toy.answer(seen)

    memory.remember("Many things happened. " * 50 + "At last we got a dog.", "diary")
    with Loopback(answer) as endpoint, Memory(db, upkeep=False, embed_url=endpoint.url) as embedded:
        with suppress(MemoryMCPError):
            embedded.embed()
        throttled = False
        assert embedded.embed() == 1
        assert keys(embedded.search("pooch")) == ["diary"]


def test_no_request_has_more_than_32_inputs(crowded, db):
    with Loopback(Toy().answer) as endpoint, Memory(db, upkeep=False, embed_url=endpoint.url) as memory:
        assert memory.embed() == len(NOTES)
    assert 16 < max(len(inputs(seen)) for seen in endpoint.seen) <= 32


@contextmanager
def trickling(start):
    """The URL of a server that sends `start`, and then a space five times a second for longer than anyone waits."""
    stop = threading.Event()

    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.recv(65_536)
            connection.sendall(start)
            while not stop.wait(0.2):
                connection.sendall(b" ")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            stop.set()


@pytest.mark.parametrize(
    "start",
    [b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n", b"HTTP/1.1 200 OK\r\nServer:"],
    ids=["body", "headers"],
)
@pytest.mark.slow
def test_a_trickled_reply_does_not_hold_a_search(stocked, cli, start):
    with trickling(start) as url:
        reply = cli("search", "barks", "--embed-url", url, timeout=PATIENCE / 2).ok().stdout
    assert "[default:pet]" in reply
    assert "words only" in reply


@pytest.mark.parametrize(
    "reply",
    [
        {"model": "toy", "embeddings": [[0.1, 0.2]]},
        {"embedding": []},
        [{"index": 0, "embedding": [[0.1, 0.2]]}],
    ],
    ids=["Ollama's embed", "Ollama's embeddings", "llama.cpp's"],
)
def test_a_reply_in_a_server_s_own_shape_gets_advice_to_use_v1(stocked, reply):
    with Loopback(lambda _: (200, {}, json.dumps(reply).encode())) as endpoint:
        env = {"MEMORY_MCP_EMBED_URL": f"{endpoint.url}/api/embeddings"}
        searched, embedded = here("search", "barks", env=env), here("embed", env=env)
    assert "[default:pet]" in searched.ok().stdout
    assert "/v1" in searched.stdout
    assert embedded.returncode == 1
    assert "/v1" in embedded.stderr
