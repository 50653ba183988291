"""A Windows CPython under Wine, with code page 936 and a Chinese home folder that has a space."""

import json
import re
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from memory_mcp import Memory
from support.chat import everything_on_disk, messages
from support.child import Child
from support.editors import RootedServer
from support.old_store import OldStore, upgrade_backups
from support.product import run, wait_for
from support.registered import PLACES, command, read, shell_command
from support.soundness import assert_sound
from support.wine import HOME, PROGRAM, PYTHON, Wine

pytestmark = pytest.mark.heavy

TEXT = "代码注释用中文 🎉"
FETCH = """
import sys, urllib.request
body = sys.stdin.buffer.read() or None
request = urllib.request.Request(sys.argv[1], body, {"Content-Type": "application/json"})
sys.stdout.buffer.write(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read())
"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wine")
    with Wine(folder) as wine:
        yield wine
    shutil.rmtree(folder)  # over a gigabyte


@pytest.fixture
def wine(machine):
    machine.new_user()
    return machine


@pytest.fixture
def db(wine):
    """Wine's locks and Linux's do not see each other, so a test opens it only while nothing runs there."""
    return wine.home / ".memory-mcp" / "memory.db"


@pytest.fixture
def serve(wine, start_stdio):
    return lambda *words: start_stdio(command=wine.command(*(words or (PYTHON, PROGRAM))))


def contents(db):
    with Memory(db, upkeep=False) as memory:
        return sorted(entry.content for entry in memory.list(limit=500))


def test_this_is_windows_with_code_page_936(wine):
    code = "import os, sys; print(sys.platform, sys.stdout.encoding, os.path.expanduser('~'))"
    assert wine.run(PYTHON, "-c", code).ok().stdout.replace("cp936", "gbk") == f"win32 gbk {HOME}\n"


def test_stdio_speaks_utf_8_and_ends_with_its_input(serve, db):
    server = serve()
    assert "Saved" in server.call("remember", content=f"{TEXT}\r\n\x1a第二行")
    server.send(server.message("tools/call", {"name": "search", "arguments": {"query": "注释"}}))
    line = server.receive_line()
    assert TEXT in json.loads(line)["result"]["content"][0]["text"] and not line.endswith(b"\r\n")
    assert f"{HOME}\\.memory-mcp\\memory.db" in server.call("stats")
    assert server.close() == 0
    assert contents(db) == [f"{TEXT}\r\n\x1a第二行"]


def test_two_writers_on_a_new_store_lose_nothing(serve, db):
    def fill(writer):
        with serve() as server:
            for number in range(40):
                server.call("remember", content=f"{writer} 第{number}条", key=f"{writer}{number}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, "甲乙"))
    assert contents(db) == sorted(f"{writer} 第{number}条" for writer in "甲乙" for number in range(40))
    assert_sound(db)


def test_backup_restore_and_purge_beside_a_running_server(wine, serve, db):
    server = serve()
    server.call("remember", content=TEXT, key="风格")
    wine.cli("backup", "备 份.db").ok()
    server.call("remember", content="后来的", key="later")
    assert "The state before is kept in" in wine.cli("restore", f"{HOME}\\备 份.db").ok().stdout
    assert TEXT in server.call("recall", key="风格") and server.call_error("recall", key="later")

    server.call("remember", content="walrus-secret-walrus", key="秘密")
    backup = wine.cli("backup", "--json").json()["path"]
    assert backup in wine.cli("forget", "秘密", "--purge").ok().stdout
    assert not any(b"walrus-secret" in path.read_bytes() for path in db.parent.glob("memory.db*"))
    assert b"walrus-secret" in everything_on_disk(db.parent / "backups")
    server.close()
    assert contents(db) == [TEXT]


def test_a_store_of_the_first_release_is_upgraded(wine, db, tmp_path):
    old = OldStore(tmp_path)
    old.copy_to(db)
    assert "[shop:port]" in wine.cli("search", "监听端口").ok().stdout
    old.assert_upgraded(db)
    (backup,) = upgrade_backups(db)
    old.assert_untouched(backup)


def test_setup_registers_a_server_that_runs(wine, serve):
    clients = {"claude-desktop": "AppData/Roaming/Claude/claude_desktop_config.json", "codex": PLACES["codex"][0]}
    for client, place in clients.items():
        assert HOME in wine.cli("setup", client).ok().stdout
        words = command(read(wine.home / place)[PLACES[client][1]]["memory"])
        assert words == [PYTHON, "-I", "-S", f"{HOME}\\.memory-mcp\\launch.py"]
    with serve(*words) as server:
        assert "Saved" in server.call("remember", content=TEXT)
    report = wine.cli("doctor").ok().stdout
    assert all(f"{client}: registered in {HOME}" in report for client in clients)
    wine.cli("setup", "codex", "--remove").ok()
    assert read(wine.home / clients["codex"]) == {}


def words_in_powershell(line):
    script = (
        "$line = [Management.Automation.Language.Parser]::ParseInput($env:LINE, [ref]$null, [ref]$null);"
        "$line.EndBlock.Statements[0].PipelineElements[0].CommandElements"
        " | % { $_.Value ?? $_.Extent.Text } | ConvertTo-Json -EscapeHandling EscapeNonAscii"
    )
    return run([*shell_command("powershell"), script], env={"LINE": line}).json()


def test_hooks_capture_and_brief(wine, db):
    """Wine has neither Git Bash nor PowerShell, so the command is split into words outside it."""
    wine.cli("setup", "cursor", "--hooks").ok()
    (hook,) = read(wine.home / ".cursor/hooks.json")["hooks"]["sessionStart"]
    words = shlex.split(hook["command"].removesuffix(" ; exit 0"))
    assert words_in_powershell(hook["command"]) == words
    (wine.home / "商 店" / ".git").mkdir(parents=True)

    def fire(name, conversation, **fields):
        roots = ["/" + f"{HOME}/商 店".replace("\\", "/").replace("C:", "c:")]  # the path of a file: URI
        event = {"hook_event_name": name, "conversation_id": conversation, "workspace_roots": roots, **fields}
        stdin = "\ufeff" + json.dumps(event, ensure_ascii=False) + "\r\n"
        return wine.run(*words, stdin=stdin, encoding="utf-8").ok().stdout

    fire("beforeSubmitPrompt", "one", prompt=f"记住：{TEXT}")
    fire("sessionEnd", "one")
    assert TEXT in json.loads(fire("sessionStart", "two"))["additional_context"]
    assert "cursor hooks: registered" in wine.cli("doctor").ok().stdout
    assert not (db.parent / "hooks.log").exists()

    wine.path(PROGRAM).unlink()
    assert fire("beforeSubmitPrompt", "two", prompt="你好") == ""
    assert PROGRAM in (db.parent / "hooks.log").read_text("utf-8")
    with Memory(db, upkeep=False) as memory:
        assert messages(memory, "商 店") == [f"记住：{TEXT}"]


def test_vs_code_s_roots_name_the_project(wine):
    (wine.home / "商 店").mkdir()
    uri = "file:///c%3A" + quote(f"{HOME}/商 店".replace("\\", "/").removeprefix("C:"))
    with RootedServer([uri], command=wine.command(PYTHON, PROGRAM)) as server:
        assert "[商 店:database]" in server.call("remember", content="SQLite", key="database", type="decision")


def test_serve_answers_and_keeps_its_port_to_itself(wine):
    def fetch(url, body=""):
        return run(wine.inside(sys.executable, "-c", FETCH, url), stdin=body).ok().stdout

    with Child(wine.command(PYTHON, PROGRAM, "serve", "--no-token", "--port", "0")) as server:
        url, port = wait_for(lambda: re.search(r"http://127\.0\.0\.1:(\d+)", server.stderr)).group(0, 1)
        fetch(f"{url}/api/remember", {"content": TEXT})
        assert TEXT in str(json.loads(fetch(f"{url}/api/search", {"query": "注释"})))
        assert "<html" in fetch(url)
        assert "代码注释用中文" in wine.cli("search", "注释", "--url", url).ok().stdout
        second = wine.cli("serve", "--port", port)
        assert second.returncode != 0 and port in second.stderr and "Traceback" not in second.stderr


def test_piped_input_is_utf_8_and_the_refusal_says_how_to_get_that(wine, db):
    refused = wine.cli("remember", "-", stdin="代码注释用中文".encode("gbk"))
    assert refused.returncode == 2 and "chcp 65001" in refused.stderr and "$OutputEncoding" in refused.stderr
    wine.cli("remember", "-", stdin=f"\ufeff{TEXT}\r\n").ok()
    assert contents(db) == [TEXT]


def test_piped_output_follows_the_code_page_unless_python_is_told_otherwise(wine):
    wine.cli("remember", TEXT, "--key", "风格").ok()
    assert "代码注释用中文 \\U0001f389" in wine.cli("recall", "风格").ok().stdout
    assert TEXT in wine.cli("recall", "风格", env={"PYTHONUTF8": "1"}, encoding="utf-8").ok().stdout
    assert TEXT in str(wine.cli("recall", "风格", "--json", encoding="ascii").json())

    exported = wine.cli("export", encoding="utf-8").ok().stdout
    wine.cli("import", "-", "--db", "其他.db", stdin=exported).ok()
    assert contents(wine.home / "其他.db") == [TEXT]


@pytest.mark.parametrize("verb", ["backup", "export"])
def test_a_name_that_windows_forbids_is_blamed_on_the_name(wine, verb):
    wine.cli("remember", TEXT).ok()
    done = wine.cli(verb, "a?b.db")
    assert done.returncode != 0 and "a?b.db" in done.stderr and "Traceback" not in done.stderr
    assert "folder" not in done.stderr and "directory" not in done.stderr


def test_the_null_device_is_not_taken_for_the_database(wine, db):
    wine.cli("remember", TEXT).ok()
    wine.cli("export", "NUL").ok()
    assert wine.cli("export", ".memory-mcp\\MEMORY.DB").returncode == 2
    assert contents(db) == [TEXT]
