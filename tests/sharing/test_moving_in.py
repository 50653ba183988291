"""`import` of one of our own database files: all of it into a local store, and what is named into a shared one."""

import re

import pytest

from memory_mcp import InputError, Memory
from support.chat import messages
from support.loopback import reverse_proxy
from support.old_store import OldStore, records_of
from support.product import here
from support.reading import keys
from support.team import contents, on_one


@pytest.fixture
def own(tmp_path):
    """A personal store, still open, so that its latest writes are in the log."""
    with Memory(tmp_path / "own.db", upkeep=False, project="shop") as memory:
        for port in (5432, 5433):
            memory.remember(f"Orders listen on {port}", "port", type="config", keywords=["socket"])
        memory.remember("No releases on Fridays", "rule", namespace="blog")
        memory.remember("zqprivate: my salary review is in March", "[default:salary]")
        memory.remember("An old idea", "idea", namespace="shop")
        memory.forget("idea")
        memory.link("port", "[blog:rule]")
        memory.link("port", "[default:salary]", meta={"why": "zqprivate"})
        memory.record("one", "user", "Why is zqchatter so flaky?")
        memory.path = tmp_path / "own.db"
        yield memory


@pytest.mark.parametrize("source", ["live", "backup"])
def test_a_local_store_takes_everything_once(own, memory, source):
    path, before = own.path if source == "live" else own.backup(), records_of(own)
    here("import", path).ok()
    assert records_of(memory) == records_of(own) == before
    again = memory.import_file(path)
    assert (again["added"], again["updated"], again["conflicts"]) == (0, 0, [])


def test_a_file_of_the_first_release_is_read_and_left_as_it_is(memory, tmp_path):
    old = OldStore(tmp_path)
    before = old.path.read_bytes()
    memory.import_file(old.path)
    assert records_of(memory) == old.records
    assert old.path.read_bytes() == before


def test_a_local_store_can_take_some_namespaces_too(own, memory):
    memory.import_file(own.path, only=["blog"])
    assert keys(memory.list()) == ["rule"]


def test_a_store_is_not_harmed_by_an_import_of_itself(own):
    before = records_of(own)
    done = here("import", own.path, "--db", own.path)
    assert "Traceback" not in done.stderr
    assert records_of(own) == before


@on_one
def test_a_shared_store_takes_nothing_until_namespaces_are_named(own, team):
    machine = team.machine()
    done = machine.run("import", own.path)
    assert done.returncode == 2
    assert all(word in done.stderr for word in ("--only", "shop", "blog", "default"))
    with pytest.raises(InputError, match="only"):
        machine.open().import_file(own.path)
    assert "shpo" in machine.run("import", own.path, "--only", "shpo,blog", "--dry-run").stdout
    machine.run("import", own.path, "--only", "*", "--dry-run").ok()
    assert team.open().list() == []


def test_a_shared_store_takes_the_named_namespaces_with_their_history_and_no_conversation(own, team):
    team.machine().run("import", own.path, "--only", "shop,blog").ok()
    other = team.open()
    assert sorted(keys(other.list())) == ["port", "rule"]
    assert contents(other.history("[shop:port]")) == contents(own.history("port"))
    assert [link.target.key for link in other.links("[shop:port]")] == ["rule"]
    assert other.rollback("[shop:idea]").content == "An old idea"
    assert "zqprivate" not in team.records() and "zqchatter" not in team.records()


def test_a_shared_store_takes_messages_on_request(own, team):
    team.open().import_file(own.path, only=["*"], messages=True)
    assert records_of(team.open()) == records_of(own)


def test_the_same_holds_through_a_server_and_the_rest_never_leaves_the_machine(own, server, memory):
    with reverse_proxy(server.port) as wire:
        assert "--only" in here("import", own.path, "--url", wire.url).stderr
        here("import", own.path, "--url", wire.url, "--only", "shop").ok()
    assert keys(memory.list()) == ["port"] and messages(memory) == []
    assert "zqprivate" not in wire.everything_seen and "zqchatter" not in wire.everything_seen


@on_one
def test_a_new_replica_of_a_large_store_shows_its_progress(team):
    team.open().import_entries({"content": f"note {number}"} for number in range(1_050))
    done = team.machine().run("stats", "--json")
    assert done.json()["entries"] == 1_050
    assert re.search(r"\d,?000", done.stderr)
