"""Which settings choose a shared store, which never do, and where its replica lies."""

import os
from contextlib import suppress

import pytest

from memory_mcp import InputError, Memory, MemoryMCPError, StoreError
from support import released
from support.engines import TELLTALE
from support.loopback import held_port
from support.product import here, run
from support.reading import keys
from support.registered import clients_files, command, entry, fire, set_up
from support.relay import Relay
from support.team import contents, on_one


def flags(team):
    return ["--store-url", team.engine.url(), "--store-prefix", team.prefix]


def test_the_settings_of_other_servers_choose_the_engine(team, db):
    engine = team.engine
    env = {"MEMORY_STORAGE": engine.name, engine.variable: engine.url(), "MEMORY_MCP_STORE_PREFIX": team.prefix}
    here("remember", "from the variables", env=env).ok()
    assert contents(team.open().list()) == ["from the variables"]
    assert not db.exists()


def test_the_default_prefix_is_memory_mcp(engine):
    here("remember", "zqdefault", "--store-url", engine.url()).ok()
    assert "zqdefault" in engine.records("memory_mcp")


@pytest.mark.parametrize("storage", [None, "sqlite"])
def test_the_url_of_the_users_own_application_is_never_used(engine, memory, storage):
    with Relay(engine.port) as network:
        env = {engine.variable: engine.url(port=network.port), "MEMORY_STORAGE": storage}
        here("remember", "stays here", env=env).ok()
        here("doctor", env=env).ok()
        assert network.connections == 0
    assert contents(memory.list()) == ["stays here"]


@on_one
def test_our_own_setting_beats_those_of_other_servers(team):
    with held_port() as port:
        env = {"MEMORY_STORAGE": "postgresql", "DATABASE_URL": f"postgresql://memory@127.0.0.1:{port}/memory"}
        team.machine().run("remember", "ours", env=env).ok()
    assert contents(team.open().list()) == ["ours"]


@on_one
@pytest.mark.parametrize("source", ["our variable", "their variables", "saved settings"])
def test_a_memory_with_a_path_stays_local(team, source, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMORY_MCP_STORE_PREFIX", team.prefix)
    if source == "saved settings":
        set_up("cursor", *flags(team)).ok()
    elif source == "our variable":
        monkeypatch.setenv("MEMORY_MCP_STORE_URL", team.engine.url())
    else:
        monkeypatch.setenv("MEMORY_STORAGE", team.engine.name)
        monkeypatch.setenv(team.engine.variable, team.engine.url())
    with Memory(upkeep=False) as shared:
        shared.remember("for everyone")
    for path in (tmp_path / "own.db", ":memory:"):
        with Memory(path, upkeep=False) as own:
            own.remember("for me")
            own.record("one", "user", "Is this message kept?")
            assert "for everyone" not in contents(own.list())
            assert contents(own.list(type="message")) == ["Is this message kept?"]
    assert contents(team.open().list()) == ["for everyone"]


@on_one
def test_a_memory_in_memory_leaves_no_replica_in_the_working_folder(team):
    with suppress(InputError):
        Memory(":memory:", store_url=team.engine.url(), store_prefix=team.prefix).close()
    assert os.listdir() == []


@on_one
def test_the_database_setting_only_says_where_the_replica_lies(team, tmp_path):
    (folder := tmp_path / "elsewhere").mkdir()
    with Memory(folder / "own.db", upkeep=False) as own:
        own.remember("zqprivate")
    before = (folder / "own.db").read_bytes()
    machine = team.machine(db=folder / "own.db")
    joined = machine.run("remember", "for everyone").ok()
    assert str(folder / "own.db") in joined.stderr and "import" in joined.stderr
    assert "own.db" in machine.run("doctor").stdout
    assert len(list(folder.glob("replica-*.db"))) == 1
    assert (folder / "own.db").read_bytes() == before
    assert "zqprivate" not in team.records() + machine.run("list").ok().stdout


def test_a_new_password_or_query_keeps_the_replica(team):
    machine = team.machine()
    machine.run("remember", "kept").ok()
    machine.run("stats", "--store-url", team.engine.url(password="another"))
    machine.run("stats", "--store-url", team.engine.url(sslrootcert=team.engine.certificate))
    assert len(list(machine.folder.glob("replica-*.db"))) == 1


@on_one
def test_a_replica_cannot_be_opened_as_a_plain_database(team):
    machine = team.machine()
    machine.run("remember", "published", "--key", "k").ok()
    with pytest.raises(StoreError, match="replica"):
        Memory(machine.replica)
    assert here("remember", "unpublished", "--db", machine.replica).returncode == 1
    assert run([*released.command(), "remember", "unpublished", "--db", machine.replica]).returncode == 1
    assert keys(machine.open().list()) == ["k"]


@on_one
def test_a_replica_that_was_deleted_is_made_again(team):
    machine = team.machine()
    machine.run("remember", "published", "--key", "k").ok()
    machine.replica.unlink()
    assert keys(machine.open().list()) == ["k"]


@on_one
@pytest.mark.parametrize("prefix", ["a b", 'a";DROP TABLE x;--', "a}b", "1a", "x" * 60, "表"])
def test_a_prefix_that_is_no_plain_name_is_refused(team, prefix):
    with pytest.raises(MemoryMCPError, match=r"(?i)prefix"):
        team.open(store_prefix=prefix)


@pytest.mark.parametrize(
    "url",
    [
        "mysql://memory:{password}@127.0.0.1:{port}/memory",
        "memory:{password}@127.0.0.1:{port}/memory",
        "postgresql://memory:{password}@127.0.0.1:{port}x/memory",
        "postgresql://memory:{password}@[127.0.0.1:{port}/memory",
        "postgresql://memory:{password}@127.0.0.1:{port}/memory?sslmode=maybe",
        "postgresql://memory:{password}@127.0.0.1:{port}/memory?host=/a/folder/of/sockets",
        "host=127.0.0.1 port={port} password={password}",
        "redis://memory:{password}@127.0.0.1:{port}/first",
    ],
)
def test_a_url_that_makes_no_sense_is_refused_without_being_repeated(url, db):
    with held_port() as port:
        for command_name in ("stats", "doctor"):
            done = here(command_name, "--store-url", url.format(password=TELLTALE, port=port))
            assert done.returncode != 0
            assert TELLTALE not in done.stdout + done.stderr
            assert "Traceback" not in done.stderr
    assert not db.exists()


# ---- setup


def test_setup_saves_the_store_for_the_server_the_hooks_and_the_commands(team, home, start_stdio):
    said = set_up("claude-code", "--hooks", "--user-namespace", "mei", *flags(team)).ok()
    start_stdio(command=command(entry("claude-code"))).call("remember", content="from the server")
    fire("UserPromptSubmit", prompt="Remember that I prefer tabs.")
    here("remember", "from a command").ok()
    shared = contents(team.open(user_namespace="mei").list())
    assert {"from the server", "from a command", "I prefer tabs."} <= set(shared)
    assert team.open(user_namespace="ana").list() == []
    assert TELLTALE not in said.stdout + said.stderr + repr(clients_files())
    assert (home / ".memory-mcp" / "settings.json").stat().st_mode & 0o077 == 0


@on_one
def test_setup_keeps_a_store_that_came_from_the_variables_of_other_servers(team):
    env = {"MEMORY_STORAGE": team.engine.name, team.engine.variable: team.engine.url()}
    said = set_up("cursor", "--store-prefix", team.prefix, env=env).ok().stdout
    here("remember", "without the variables").ok()
    assert contents(team.open().list()) == ["without the variables"] or "MEMORY_STORAGE" in said


@on_one
@pytest.mark.parametrize("form", [["--print"], ["--json"], ["--print", "--json"]])
def test_setup_never_prints_the_password(team, form):
    said = set_up("cursor", *form, *flags(team)).ok()
    assert TELLTALE not in said.stdout + said.stderr


@on_one
def test_setup_says_what_sharing_means(team, memory):
    memory.remember("zqprivate")
    said = set_up("claude-code", "--hooks", *flags(team)).ok().stdout
    for words in ("--user-namespace", "everyone", "--capture all", "whole conversations", "reminders", "import"):
        assert words in said
    team.open().remember("for everyone")
    assert "zqprivate" not in team.records()
    assert "everyone's" not in set_up("claude-code", "--user-namespace", "mei").ok().stdout


@on_one
def test_setup_can_go_back_to_the_local_file(team, memory, home):
    memory.remember("at home", "k")
    set_up("cursor", *flags(team)).ok()
    set_up("cursor", "--store-url", "").ok()
    assert "at home" in here("list").ok().stdout
    assert TELLTALE not in (home / ".memory-mcp" / "settings.json").read_text()
