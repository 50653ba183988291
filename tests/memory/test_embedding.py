"""Search by meaning with a callable or an endpoint. The model is a toy whose answers are known."""

import json

import pytest

from bench.sets import strong
from memory_mcp import InputError, Memory, MemoryMCPError
from support.chat import Chat
from support.loopback import Loopback, held_port
from support.product import wait_for
from support.toy_model import FACTS, Toy


@pytest.fixture
def toy():
    toy = Toy()
    yield toy
    toy.running.set()


@pytest.fixture
def stocked(memory):
    for key, content in FACTS.items():
        memory.remember(content, key)


@pytest.fixture
def embedded(stocked, db, toy):
    with Memory(db, embed=toy, upkeep=False) as memory:
        assert memory.embed() == len(FACTS)
        yield memory


@pytest.fixture
def endpoint(toy):
    with Loopback(toy.answer) as endpoint:
        yield endpoint


def found(memory, query, **filters):
    return [hit.entry.key for hit in strong(memory.search(query, **filters))]


# ---- Finding


def test_words_alone_do_not_answer_the_toy_s_queries(stocked, memory):
    assert found(memory, "pooch") == found(memory, "wagon") == found(memory, "cuppa") == []


def test_only_a_hit_found_by_meaning_alone_is_marked_so(embedded):
    embedded.remember("The pooch school is on Mondays", "school")
    embedded.embed()
    assert [(hit.entry.key, hit.level == "meaning") for hit in strong(embedded.search("pooch"))] == [
        ("school", False),
        ("pet", True),
    ]
    assert found(embedded, "volcanic eruptions") == []


def test_filters_apply_before_the_limit(embedded):
    embedded.import_entries({"content": f"hound number {n}", "namespace": "kennel"} for n in range(400))
    embedded.remember("A dog with a tag", "tagged", namespace="kennel", tags=["rare"], type="habit")
    embedded.embed()
    assert found(embedded, "pooch", namespace="default") == ["pet"]
    assert found(embedded, "pooch", tags=["rare"]) == found(embedded, "pooch", type="habit") == ["tagged"]


def test_hidden_entries_do_not_crowd_out_a_live_one(embedded):
    embedded.import_entries({"content": "pooch", "key": f"old-{n}", "status": "superseded"} for n in range(200))
    embedded.embed()
    assert found(embedded, "pooch") == ["pet"]


def test_vectors_follow_edits_deletes_and_rollbacks(embedded):
    assert found(embedded, "pooch") == ["pet"]
    embedded.remember("Sold him, and bought a truck", "pet")
    assert found(embedded, "pooch") == []
    embedded.embed()
    assert sorted(found(embedded, "wagon")) == ["pet", "ride"]
    embedded.forget("ride")
    embedded.rollback("pet")
    embedded.embed()
    assert (found(embedded, "pooch"), found(embedded, "wagon")) == (["pet"], [])


def test_an_often_edited_entry_does_not_crowd_out_others(embedded):
    for number in range(130):
        embedded.remember(f"hound {number}", "diary")
        embedded.embed()
        embedded.related("diary")
    assert sorted(found(embedded, "hound 129")) == ["diary", "pet"]


def test_related_entries_and_close_matches_use_meaning(embedded):
    def close_matches():
        embedded.search("warm up")
        return embedded.remember("小狗很吵", "noise").similar

    # A save does not wait for the embedder, so on a busy machine it may take another try.
    assert [entry.key for entry in wait_for(close_matches)] == ["pet"]
    best = embedded.related("noise")[0]
    assert (best.entry.key, best.level) == ("pet", "meaning")


# ---- Saving never depends on the embedder


def test_a_save_does_not_wait_and_upkeep_fills_in(db, toy):
    with Memory(db, embed=toy) as memory:
        memory.search("warm up")
        toy.running.clear()
        for key, content in FACTS.items():
            memory.remember(content, key)
        assert len(memory.list()) == len(FACTS)
        toy.running.set()
        wait_for(lambda: found(memory, "cuppa") == ["drink"])


def test_an_entry_edited_while_it_is_embedded_gets_no_stale_vector(stocked, memory, db, toy):
    def editing(texts):
        if any("barks" in text for text in texts):
            memory.remember("Sold him", "pet")
        return toy(texts)

    with Memory(db, embed=editing, upkeep=False) as embedded:
        embedded.embed()
        assert found(embedded, "pooch") == []


@pytest.mark.parametrize(
    "embed",
    [
        lambda texts: 1 / 0,
        lambda texts: None,
        lambda texts: [[1.0]] * (len(texts) + 1),
        lambda texts: [[float("nan"), 1.0] for _ in texts],
        lambda texts: [["text"] for _ in texts],
        lambda texts: [[1.0] * len(text) for text in texts],
    ],
    ids=["raises", "nothing", "too many", "nan", "not numbers", "uneven"],
)
def test_with_a_faulty_embedder_words_answer_and_say_so(db, embed):
    with Memory(db, embed=embed) as memory:
        memory.remember(FACTS["pet"], "pet")
        hits = memory.search("barks")
        assert [hit.entry.key for hit in hits] == ["pet"]
        assert "words only" in hits.notice
        with pytest.raises(MemoryMCPError):
            memory.embed()


def test_an_embedder_that_comes_back_is_used_again(embedded, toy):
    toy.down = True
    embedded.remember("A second hound", "second")
    assert embedded.search("barks").notice
    assert "refuses" in embedded.stats()["searchMode"]
    toy.down = False
    assert embedded.embed() == 1
    hits = embedded.search("pooch")
    assert (len(strong(hits)), hits.notice) == (2, None)


def test_a_poison_text_holds_up_no_other_and_is_not_sent_again(embedded, toy):
    embedded.import_entries({"content": "poison" if n == 7 else f"note {n}", "key": f"n{n}"} for n in range(50))
    assert embedded.embed() == 49
    toy.texts.clear()
    assert embedded.embed() == 0
    assert not any("poison" in text for text in toy.texts)
    assert found(embedded, "pooch") == ["pet"]


def test_a_poison_text_is_embedded_once_it_is_corrected(embedded):
    embedded.remember("poison", "second")
    embedded.embed()
    embedded.remember("A second hound", "second")
    assert embedded.embed() == 1


def test_a_poison_query_does_not_turn_meaning_off_for_the_next(embedded):
    assert embedded.search("poison").notice
    assert found(embedded, "pooch") == ["pet"]


def test_a_text_too_long_for_the_model_is_embedded_by_its_start(db, toy):
    def with_512_tokens(texts):
        if any(len(text) > 512 for text in texts):
            raise RuntimeError("input is too large to process")
        return toy(texts)

    with Memory(db, embed=with_512_tokens, upkeep=False) as memory:
        memory.remember("小狗" + "每天都要散步。" * 100, "walks")
        memory.embed()
        assert found(memory, "pooch") == ["walks"]


# ---- Changing the model


@pytest.mark.parametrize("other", [Toy(seed=1), Toy(width=48), Toy(width=1001)], ids=["alike", "narrower", "wider"])
def test_another_model_embeds_anew_and_never_mixes(embedded, db, other):
    with Memory(db, embed=other, upkeep=False) as memory:
        assert found(memory, "pooch") == []
        assert memory.embed() == len(FACTS)
        assert found(memory, "pooch") == ["pet"]
    assert found(embedded, "pooch") == []
    assert embedded.embed() == len(FACTS)
    assert found(embedded, "pooch") == ["pet"]


def test_a_model_swapped_behind_the_same_name_is_noticed(embedded, toy):
    toy.seed = 1
    assert embedded.embed() == len(FACTS)
    assert found(embedded, "pooch") == ["pet"]


def test_upkeep_embeds_anew_after_a_change(embedded, db):
    with Memory(db, embed=Toy(seed=1)) as memory:
        memory.remember("Something else")
        wait_for(lambda: found(memory, "pooch") == ["pet"])


def test_a_search_says_when_no_entry_has_a_vector_yet(stocked, db, toy):
    with Memory(db, embed=toy, upkeep=False) as memory:
        assert "embed" in (memory.search("pooch").notice or "")


# ---- An endpoint


@pytest.mark.parametrize("path", ["", "/v1", "/v1/embeddings/"])
def test_the_request_is_openai_s_and_comes_in_batches(memory, db, endpoint, path):
    memory.import_entries({"content": f"note {n}"} for n in range(100))
    with Memory(db, upkeep=False, embed_url=endpoint.url + path, embed_model="toy", embed_key="k3y") as embedded:
        assert endpoint.seen == []
        assert embedded.embed() == 100
    assert 2 < len(endpoint.seen) < 10
    sent = {(seen.path, seen.headers["Authorization"], json.loads(seen.body)["model"]) for seen in endpoint.seen}
    assert sent == {("/v1/embeddings", "Bearer k3y", "toy")}


def test_a_server_embeds_what_it_saves_and_marks_the_hit(start_stdio, endpoint):
    server = start_stdio("--embed-url", endpoint.url)
    server.call("remember", content=FACTS["pet"], key="pet")
    assert "[default:pet]" in wait_for(lambda: "by meaning" in (text := server.call("search", query="pooch")) and text)
    assert "by meaning" not in server.call("search", query="barks")


def test_import_and_embed_show_progress(stocked, cli, endpoint):
    env = {"MEMORY_MCP_EMBED_URL": endpoint.url}
    done = cli("embed", "--json", env=env)
    assert done.json()["embedded"] == len(FACTS)
    assert "Embedded" in done.stderr
    assert "Embedded" in cli("import", "-", stdin={"entries": [{"content": "A hound"}]}, env=env).ok().stderr
    assert cli("search", "pooch", env=env).ok().stdout.count("by meaning") == 2


def test_embed_tells_of_entries_that_were_refused(memory, cli, endpoint):
    memory.remember("poison", "bad-apple")
    done = cli("embed", "--embed-url", endpoint.url)
    assert "refused" in done.stdout + done.stderr


def test_with_the_endpoint_down_commands_still_work(cli):
    with held_port() as port:
        env = {"MEMORY_MCP_EMBED_URL": f"http://127.0.0.1:{port}"}
        cli("remember", FACTS["pet"], env=env).ok()
        assert "embed" in cli("import", "-", stdin={"entries": [{"content": "barks too"}]}, env=env).ok().stderr
        reply = cli("search", "barks", env=env).ok().stdout
        assert reply.count("[default:") == 2
        assert "words only" in reply
        assert cli("embed", env=env).returncode == 1
        assert cli("doctor", env=env).returncode == 1


@pytest.mark.slow
def test_an_endpoint_that_never_answers_holds_up_neither_search_nor_exit(stocked, start_stdio):
    with held_port(listening=True) as port:
        server = start_stdio("--embed-url", f"http://127.0.0.1:{port}")
        server.call("remember", content="A second hound")
        reply = server.call("search", query="barks")
        assert "[default:pet]" in reply
        assert "words only" in reply
        assert server.close() == 0


def test_a_passing_failure_is_retried(stocked, db, toy):
    with (
        Loopback(lambda seen: (429, {}, b"slow down") if len(flaky.seen) == 1 else toy.answer(seen)) as flaky,
        Memory(db, upkeep=False, embed_url=flaky.url) as memory,
    ):
        assert memory.embed() == len(FACTS)


@pytest.mark.parametrize(("status", "most_requests"), [(503, 4), (401, 1), (200, 1)])
def test_retries_are_bounded_and_the_key_is_not_shown(stocked, db, status, most_requests):
    with (
        Loopback(lambda _: (status, {}, b"Incorrect key: k3y")) as failing,
        Memory(db, upkeep=False, embed_url=failing.url, embed_key="k3y") as memory,
    ):
        with pytest.raises(MemoryMCPError) as failure:
            memory.embed()
        assert 1 <= len(failing.seen) <= most_requests
        assert "k3y" not in f"{failure.value} {memory.search('dog').notice} {memory.stats()}"


def test_many_saves_do_not_hammer_a_failing_endpoint(db):
    with Loopback(lambda _: (401, {}, b"")) as failing, Memory(db, embed_url=failing.url) as memory:
        for number in range(100):
            memory.remember(f"note {number}")
    assert len(failing.seen) < 20


def test_hooks_never_call_the_endpoint(stocked, endpoint, tmp_path):
    assert "barks" in Chat(tmp_path / "shop", {"MEMORY_MCP_EMBED_URL": endpoint.url}).say("My dog barks all night")
    assert endpoint.seen == []


def test_one_embedder_must_be_chosen(memory, db, endpoint, tmp_path):
    with pytest.raises(InputError, match="MEMORY_MCP_MODEL"):
        memory.embed()
    with pytest.raises(InputError, match="not both"):
        Memory(db, model=tmp_path, embed_url=endpoint.url)
