"""With the engine out of reach: reads answer, saves and turns wait on disk, and the rest refuses."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from memory_mcp import InputError, StoreError
from support.chat import Chat, messages
from support.product import run, wait_for
from support.reading import keys
from support.relay import Relay
from support.team import BEHIND, contents, on, on_one, state_of


def test_reads_answer_from_the_replica_and_say_so_until_the_engine_is_back(laptop, office):
    memory = laptop.open()
    with laptop.network.refusing():
        office.remember("The walrus is awake", "walrus")
        hits = memory.search("walrus")
        assert contents(hits) == ["The walrus is asleep"] and BEHIND in hits.notice
        assert BEHIND in " ".join(memory.stats()["problems"])
        assert memory.recall("walrus").version == 1
        for command in ("search walrus", "recall walrus", "history walrus", "list", "summarize", "stats"):
            assert BEHIND in laptop.run(*command.split()).ok().stdout, command
            data = laptop.run(*command.split(), "--json").json()
            assert BEHIND in (data["problems"][0] if command == "stats" else data["notice"]), command
        assert BEHIND in laptop.run("search", "nothing like it").stdout
    hits = memory.search("walrus")
    assert contents(hits) == ["The walrus is awake"] and not hits.notice
    assert memory.stats()["problems"] == []


@on_one
def test_a_key_that_the_replica_lacks_may_yet_exist(laptop, office):
    with laptop.network.refusing():
        office.remember("New here", "new")
        assert BEHIND in laptop.run("recall", "new").stderr


@on_one
def test_replies_that_are_json_objects_stay_so(laptop):
    server = laptop.stdio("--tools", "all")
    with laptop.network.refusing():
        assert BEHIND in json.loads(server.call("mpulse_recall", query="walrus"))["_notice"]
        assert len(json.loads(server.call("export"))["entries"]) == 2
        assert BEHIND in server.call("search_memories", query="walrus")
        listed, notice = server.call("memory_get_pending").splitlines()  # a list has no place for the notice
        assert json.loads(listed) == [] and BEHIND in notice
        done = laptop.run("export")
        assert len(done.json()["entries"]) == 2 and BEHIND in done.stderr


def test_saves_are_queued_on_disk_and_delivered_once_in_order(laptop, office, team):
    with laptop.network.refusing():
        for number in range(12):
            assert laptop.run("remember", f"step {number}", "--key", "steps").ok().stdout.startswith("Queued")
        assert laptop.run("remember", "no key at all", "--json").json()["queued"] is True
        assert len(office.list()) == 2
    with ThreadPoolExecutor(3) as pool:
        memories = list(pool.map(lambda _: laptop.open(), range(3)))
        assert [len(listed) for listed in pool.map(lambda memory: memory.list(), memories)] == [4, 4, 4]
    assert contents(office.history("steps"))[::-1] == [f"step {number}" for number in range(12)]
    team.assert_agreed(office, *memories)


@on_one
def test_a_queued_save_keeps_its_fields_and_its_writer_whoever_delivers_it(laptop, office):
    fields = {"tags": ["a"], "details": {"why": "习惯"}, "source": "s", "meta": {"n": 1}, "keywords": ["k"]}
    with laptop.network.refusing(), laptop.open(user_namespace="mei", project="shop") as memory:
        memory.remember("Use a laser", "laser", type="decision", ttl=2, replaces="[default:printer]", **fields)
        memory.remember("I like tea", "tea", namespace="mei")
        memory.remember("Tills close at six", "tills")
    laptop.run("stats", "--project", "blog", "--user-namespace", "other").ok()
    entry = office.recall("[shop:laser]")
    assert {name: getattr(entry, name) for name in fields} == {**fields, "tags": ("a",), "keywords": ("k",)}
    assert (entry.author, entry.client, entry.type) == ("mei", "library", "decision")
    assert round((entry.expires_at - entry.updated_at).total_seconds() / 86_400) == 2
    assert keys(office.list(status="superseded")) == ["printer"]
    assert keys(office.list(namespace="mei")) == ["tea"]
    assert office.recall("[shop:tills]").author == "mei"


@on_one
def test_a_bad_save_is_refused_at_once(laptop):
    with laptop.network.refusing(), pytest.raises(InputError):
        laptop.open().remember("text", ttl=-1)


@on_one
def test_a_queued_save_whose_target_has_gone_is_not_lost_and_holds_up_no_other(laptop, office):
    memory = laptop.open()
    with laptop.network.refusing():
        memory.remember("We bought a laser", "laser", replaces="printer")
        memory.remember("The one behind it", "behind")
        office.purge("printer")
    memory.stats()
    assert {"laser", "behind"} <= set(keys(office.list()))


@on_one
def test_a_queue_belongs_to_one_store(laptop, office, team):
    with laptop.network.refusing():
        laptop.run("remember", "zqforthefirst").ok()
        laptop.chat().say("Remember that zqturn is our code name.")
    for elsewhere in ({"MEMORY_MCP_STORE_PREFIX": f"{team.prefix}_b"}, {"MEMORY_MCP_STORE_URL": None}):
        chat = laptop.chat()
        chat.env.update(elsewhere)
        chat.say("Hello there")
        assert "zq" not in laptop.run("export", env=elsewhere).ok().stdout
    laptop.run("stats").ok()
    assert office.search("zqforthefirst") and office.search("zqturn")


def test_other_writes_refuse_clearly_and_change_nothing(laptop, office, team):
    memory, before = laptop.open(), state_of(office)
    writes = [
        lambda: memory.forget("walrus"),
        lambda: memory.purge("walrus"),
        lambda: memory.rollback("walrus", 1),
        lambda: memory.link("walrus", "printer"),
        lambda: memory.rename("default", "other"),
        lambda: memory.import_entries([{"content": "imported"}]),
    ]
    with laptop.network.refusing():
        for write in writes:
            with pytest.raises(StoreError, match=f"127.0.0.1:{laptop.network.port}"):
                write()
        assert state_of(memory) == before
    assert team.assert_agreed(memory, office) == before


@pytest.mark.parametrize("outage", ["refusing", "silent"])
def test_a_running_server_delivers_by_itself(laptop, office, outage):
    server = laptop.stdio()
    server.call("stats")
    with getattr(laptop.network, outage)():
        assert BEHIND in server.call("search", query="walrus")
        assert server.call("remember", content="Saved on the train", key="train").startswith("Queued")
        assert "reach" in server.call_error("forget", key="walrus")
    wait_for(lambda: office.search("train"), timeout=30)
    assert BEHIND not in server.call("search", query="walrus")
    assert office.recall("train").version == 1


@on_one
def test_after_a_time_out_reads_do_not_wait_for_the_engine_again(laptop):
    memory = laptop.open()
    with laptop.network.silent():
        assert BEHIND in memory.search("walrus").notice
        attempts = laptop.network.connections
        for _ in range(5):
            assert BEHIND in memory.search("walrus").notice
        assert laptop.network.connections == attempts


@on_one
def test_a_time_out_that_a_later_answer_has_overtaken_starts_no_outage(laptop):
    memory = laptop.open()
    with laptop.network.holding_up(memory.search, "printer") as slow:
        assert not memory.search("walrus").notice
        assert BEHIND in slow.result().notice
    assert not memory.search("walrus").notice


@on_one
def test_connections_that_lay_idle_through_an_outage_do_not_prolong_it(laptop, monkeypatch):
    memory = laptop.open()
    with laptop.network.holding_up(memory.search, "printer"):
        memory.search("walrus")  # on a second connection
    with laptop.network.silent():
        assert BEHIND in memory.search("walrus").notice
    monkeypatch.setattr(time, "monotonic", lambda real=time.monotonic: real() + 10)
    with laptop.network.holding_up(memory.search, "printer"):
        assert not memory.search("walrus").notice


@on_one
def test_the_library_delivers_by_itself_with_upkeep(laptop, office):
    with laptop.network.refusing():
        memory = laptop.open(upkeep=True, capture="all")
        assert memory.remember("Saved on the train", "train").queued
        memory.record("one", "user", "Is the train late?")
    wait_for(lambda: office.search("Saved on") and messages(office), timeout=30)


@on_one
def test_a_server_in_front_of_a_replica_queues_and_says_so(laptop, office):
    server = laptop.serve()
    with laptop.network.refusing():
        assert server.api("remember", content="Through the route", key="route")["queued"] is True
        assert BEHIND in server.api("search", query="walrus")["notice"]
        assert server.post("/api/forget", {"key": "walrus"}).status == 503
    wait_for(lambda: office.search("route"), timeout=30)


@on_one
def test_stats_and_doctor_tell_what_is_waiting(laptop):
    with laptop.network.refusing():
        for number in range(3):
            laptop.run("remember", f"note {number}").ok()
        for command in ("stats", "doctor"):
            assert "3 queued" in laptop.run(command).stdout, command


@on("valkey")
def test_a_link_too_slow_for_reads_still_carries_the_queue(laptop, office):
    laptop.network.delay = 1.2
    assert laptop.open(upkeep=True).remember("Saved on the train", "train").queued
    wait_for(lambda: office.search("train"), timeout=30)


@on_one
def test_a_connection_that_a_router_forgot_while_it_lay_idle_is_not_taken_for_an_outage(laptop, monkeypatch):
    memory = laptop.open()
    memory.stats()
    with laptop.network.silent():
        monkeypatch.setattr(time, "monotonic", lambda real=time.monotonic: real() + 600)
    assert memory.forget("walrus").status == "deleted"


@on("pgbouncer")
def test_a_pooler_whose_engine_is_down_is_an_outage(team, office):
    machine = team.machine()
    machine.run("stats").ok()
    with team.engine.postgres.stopped():
        assert BEHIND in machine.run("search", "walrus").ok().stdout
        assert machine.run("remember", "Saved meanwhile", "--json").json()["queued"]
    wait_for(lambda: machine.run("stats", "--json").json()["queued"] == 0)
    assert contents(office.search("meanwhile")) == ["Saved meanwhile"]


# ---- Hooks


def test_hooks_brief_from_the_replica_and_their_turns_arrive_once_in_order(team, office):
    laptop = team.laptop(capture="all")
    chat, said = laptop.chat(), ["Is the walrus asleep?", "It is.", "We decided to use PostgreSQL for orders.", "Good."]
    with laptop.network.refusing():
        briefing = chat.start()
        assert "walrus" in briefing and BEHIND in briefing + chat.output.get("systemMessage", "")
        for number, text in enumerate(said):
            (chat.reply if number % 2 else chat.say)(text)
        assert "printer" in laptop.chat().say("Is the printer still broken?")
        chat.end()
        assert messages(office) == []
    for _ in range(2):
        laptop.run("stats").ok()
        assert messages(office) == [*said, "Is the printer still broken?"]
    assert len(office.list(type="decision")) == 1


@on_one
def test_the_queue_holds_no_secret_and_no_more_than_capture_allows(laptop, office):
    token = "ghp_" + "a1B2c3D4e5" * 4
    with laptop.network.refusing():
        chat = laptop.chat()
        chat.say(f"Why does zqchatter fail with {token}?")
        chat.say("Remember that I prefer tabs.")
        assert run(["grep", "-rl", token[:20], laptop.home]).stdout == ""
    laptop.run("stats").ok()
    assert office.search("tabs") and messages(office) == []
    assert token[:20].encode() not in b"".join(laptop.network.sent)


@pytest.mark.parametrize("network", ["silent", "slow"])
def test_a_hook_gives_up_on_a_bad_network_and_loses_nothing(team, office, network):
    laptop = team.laptop(capture="all")
    chat = laptop.chat(kind=Chat)
    laptop.network.delay = 0.7 if network == "slow" else 600
    assert "printer" in chat.say("Is the printer still broken?")
    assert messages(office) == []
    laptop.network.delay = 0
    chat.reply("It is.")
    assert messages(office) == ["Is the printer still broken?", "It is."]


@on_one
def test_turns_wait_even_on_a_machine_that_has_never_joined(team, office):
    network = team.enter_context(Relay(team.engine.port))
    machine = team.machine(team.engine.url(port=network.port))
    with network.refusing():
        machine.chat().say("Remember that I prefer tabs.")
    machine.run("stats").ok()
    assert office.search("tabs")
