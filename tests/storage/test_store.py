"""The database file: where it is, who may read it, who may share it, and what happens when it is not usable."""

import os
import shutil
import sqlite3
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from memory_mcp import Memory, StoreError
from support.outside import need
from support.product import SCRIPT, python_command, run
from support.reading import addresses, keys

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")

# What a Python does whose SQLite has no such tokenizer: the real library refuses the statement.
WITHOUT_TRIGRAM = """
import sqlite3
class Old(sqlite3.Connection):
    def execute(self, sql, *values):
        return super().execute(sql.replace("trigram", "absent"), *values)
connect = sqlite3.connect
sqlite3.connect = lambda *arguments, **options: connect(*arguments, **options, factory=Old)
import memory_mcp
sys.exit(memory_mcp.main())
"""


def execute(path, *statements):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return [connection.execute(statement).fetchall() for statement in statements]


def test_the_store_does_not_depend_on_where_the_program_is(cli, db, tmp_path):
    cli("remember", "text", "--key", "k").ok()
    moved = shutil.copy(SCRIPT, tmp_path)
    assert str(db.resolve()) in run([sys.executable, moved, "stats"], cwd=tmp_path).ok().stdout
    run([sys.executable, moved, "recall", "k"], cwd=tmp_path).ok()
    assert os.listdir(tmp_path) == ["memory_mcp.py"]
    assert os.listdir() == []


def test_a_flag_beats_the_variable_which_beats_its_alias(cli, home):
    alias = {"MEMORY_DB_PATH": "~/alias.db"}
    both = {**alias, "MEMORY_MCP_DB": home / "新 folder" / "a?b#c%41.db"}
    for env, flags, path in (
        (alias, [], home / "alias.db"),
        (both, [], both["MEMORY_MCP_DB"]),
        (both, ["--db", home / "flag.db"], home / "flag.db"),
    ):
        assert cli("stats", "--json", *flags, env=env).json()["path"] == str(path.resolve())
        assert path.exists()


@posix_only
def test_every_file_is_private_whatever_the_umask(start_stdio, cli, db):
    umask = os.umask(0)
    try:
        start_stdio().call("remember", content="text")
        cli("restore", cli("backup", "--json").json()["path"]).ok()
        cli("export", db.parent / "export.json").ok()
    finally:
        os.umask(umask)
    made = [db.parent, *db.parent.rglob("*")]
    assert {"memory.db", "memory.db-wal", "backups", "export.json"} <= {path.name for path in made}
    assert [path for path in made if not path.name.startswith(".partial") and path.stat().st_mode & 0o077] == []


@posix_only
def test_a_folder_of_the_users_own_keeps_its_permissions(tmp_path):
    tmp_path.chmod(0o755)
    Memory(tmp_path / "notes.db").close()
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o755


@posix_only
def test_a_symbolic_link_reaches_the_same_store(memory, db, tmp_path):
    (tmp_path / "link.db").symlink_to(db)
    with Memory(tmp_path / "link.db", upkeep=False) as linked:
        linked.remember("text", "k")
        assert keys(memory.list()) == ["k"]


def test_the_file_has_an_application_id_and_a_schema_version(db):
    Memory(db).close()
    assert [(0,)] not in execute(db, "PRAGMA application_id", "PRAGMA user_version")


def test_a_save_is_committed_with_full_sync_even_after_a_fetch(db, monkeypatch):
    statements, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    with Memory(db, upkeep=False) as memory:
        memory.recall(memory.remember("first").entry.key)
        memory.remember("second")
    before_commit = statements[: len(statements) - statements[::-1].index("COMMIT")]
    assert [sql for sql in before_commit if "synchronous" in sql][-1].endswith("FULL")


def test_servers_save_at_once_and_one_is_killed(start_stdio, cli, db):
    def save(server, name, count):
        for number in range(count):
            server.call("remember", key=f"{name}{number}", content=f"text {number}")

    with ThreadPoolExecutor() as pool:
        servers = dict(zip("abc", pool.map(lambda _: start_stdio(), "abc")))
        survivors = [pool.submit(save, servers[name], name, 50) for name in "ab"]
        victim = servers["c"]
        save(victim, "c", 20)
        victim.send(victim.message("tools/call", {"name": "remember", "arguments": {"content": "cut off"}}))
        victim.process.kill()
        for saving in survivors:
            saving.result()
    with Memory(db, upkeep=False) as memory:
        acknowledged = {f"{name}{n}" for name, count in (("a", 50), ("b", 50), ("c", 20)) for n in range(count)}
        assert acknowledged <= set(keys(memory.list()))
    cli("doctor").ok()


def test_the_oldest_and_newest_sqlite_share_a_file(start_stdio):
    old, new = (start_stdio(command=[need(name), SCRIPT]) for name in ("oldest", "newest"))
    for writer, reader, word in ((old, new, "海象"), (new, old, "Walrus"), (old, new, "narwhal")):
        writer.call("remember", key="k", content=f"about the {word}")
        assert addresses(reader.call("search", query=word)) == ["[default:k]"]
    for name in ("oldest", "newest"):
        run([need(name), SCRIPT, "doctor"]).ok()


def ours(path):
    with Memory(path, upkeep=False) as memory:
        memory.remember("text", "k")
    return path.read_bytes()


def newer(path):
    ours(path)
    execute(path, "PRAGMA user_version=99")


UNUSABLE = {  # how to make it, and a word of the explanation
    "newer": (newer, "newer"),
    "foreign": (lambda path: execute(path, "CREATE TABLE entries (name)"), "another program"),
    "foreign but empty": (lambda path: execute(path, "PRAGMA application_id=7"), "another program"),
    "text": (lambda path: path.write_text("a shopping list\n" * 100), "not a database"),
    "one byte": (lambda path: path.write_text("x"), "not a database"),
    "cut short": (lambda path: path.write_bytes(ours(path)[:10_000]), "restore"),
    "overwritten": (lambda path: path.write_bytes(ours(path)[:4096].ljust(path.stat().st_size, b"\xa5")), "restore"),
}


@pytest.mark.parametrize("kind", UNUSABLE)
def test_an_unusable_file_is_explained_and_left_untouched(kind, tmp_path, start_stdio):
    path, (make, explanation) = tmp_path / "memory.db", UNUSABLE[kind]
    make(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=explanation):
        Memory(path, upkeep=False).close()
    server = start_stdio("--db", path)
    for tool in server.result("tools/list")["tools"]:
        arguments = dict.fromkeys(tool["inputSchema"].get("required", ()), '[{"content": "text"}]')
        error = server.call_error(tool["name"], **arguments)
        assert explanation in error
        assert path.name in error
    server.close()
    assert explanation in server.stderr
    assert "Traceback" not in server.stderr
    assert path.read_bytes() == before


def test_a_foreign_database_keeps_its_unfinished_log(tmp_path, cli):
    path = tmp_path / "theirs.db"
    crash = "import os, sqlite3; c = sqlite3.connect(sys.argv[1]); c.executescript(sys.argv[2]); os._exit(0)"
    run(python_command(crash, path, "PRAGMA journal_mode=WAL; CREATE TABLE t (x); INSERT INTO t VALUES (1)")).ok()
    assert "another program" in cli("stats", "--db", path).stderr
    assert execute(path, "SELECT x FROM t") == [[(1,)]]


def test_a_running_server_stops_writing_once_a_newer_release_has_upgraded_the_file(stdio, db):
    stdio.call("remember", content="before")
    execute(db, "PRAGMA user_version=99")
    assert "newer" in stdio.call_error("remember", content="after")


def test_a_path_that_cannot_be_a_database_is_explained(tmp_path):
    (tmp_path / "file").write_text("text")
    for path in (tmp_path, tmp_path / "file" / "memory.db"):
        with pytest.raises(StoreError, match="folder"):
            Memory(path)


def test_an_sqlite_without_trigram_gets_the_version_needed(start_stdio, db):
    server = start_stdio(command=python_command(WITHOUT_TRIGRAM))
    error = server.call_error("remember", content="text")
    assert "3.34" in error
    assert sqlite3.sqlite_version in error


@pytest.mark.parametrize(
    ("storage", "named"), [("postgresql", "DATABASE_URL"), ("valkey", "VALKEY_URL"), ("mongodb", "MEMORY_STORAGE")]
)
def test_a_storage_that_cannot_be_used_is_named_and_no_local_file_takes_its_place(start_stdio, cli, db, storage, named):
    env = {"MEMORY_STORAGE": storage, "DATABASE_URL": None, "VALKEY_URL": None}
    with Memory(":memory:") as memory:
        backup = memory.backup("backup.db")
    assert named in start_stdio(env=env).call_error("remember", content="text")
    for command in (["remember", "text"], ["doctor"], ["serve", "--port", "0"], ["restore", backup]):
        done = cli(*command, env=env)
        assert done.returncode != 0, command
        assert named in done.stdout + done.stderr
    assert not db.exists()


def test_sqlite_is_an_accepted_storage(cli):
    cli("stats", env={"MEMORY_STORAGE": "sqlite"}).ok()


@pytest.mark.parametrize(("name", "value"), [("MEMORY_MCP_BACKUP_HOURS", "daily"), ("MEMORY_MCP_BACKUP_KEEP", "0")])
def test_a_bad_setting_is_named_by_every_tool(start_stdio, name, value):
    assert name in start_stdio(env={name: value}).call_error("stats")
