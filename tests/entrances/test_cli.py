"""The command line: help, output for people and for programs, exit codes, `doctor` and `tools`."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import memory_mcp
from support.product import COMMAND, PATIENCE, SCRIPT, here, run
from support.reading import addresses, exported

TOOLS = ["remember", "recall", "search", "list", "forget", "summarize", "history", "rollback", "link", "stats"]
COMMANDS = [*TOOLS, "export", "import", "backup", "restore", "rename", "serve", "hook", "setup", "doctor", "tools"]


@pytest.fixture
def main():
    """Like `cli`, but in this process, for tests to which the process itself is beside the point."""
    return here


@pytest.fixture
def two_entries(memory):
    memory.remember("first draft", "a")
    memory.remember("用户叫张三", "a")
    memory.remember("other", "b")


def test_help_lists_the_commands_and_exit_codes_and_creates_nothing(cli, db):
    text = cli("--help").ok().stdout
    assert set(COMMANDS) <= {line.split()[0] for line in text.splitlines() if line.strip()}
    assert "exit codes" in text
    assert "--db" in text
    assert not db.parent.exists()


def test_version(cli):
    assert cli("--version").ok().stdout.split() == ["memory-mcp", memory_mcp.__version__]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(main, command):
    usage, description = main(command, "--help").ok().stdout.split("\n\n")[:2]
    assert command in usage
    assert description.endswith(".")


def test_the_reference_and_the_help_cover_every_argument_of_every_tool(main, stdio, tmp_path):
    listed = stdio.result("tools/list")["tools"]
    assert main("tools", "--json").json()["tools"] == listed
    reference = main("tools", "--db", tmp_path / "unused.db").ok().stdout
    for tool in listed:
        assert f"{tool['name']}: {tool['description']}" in reference
        usage = "".join(main(tool["name"], "--help").stdout.split())
        for name, argument in tool["inputSchema"]["properties"].items():
            assert argument["description"] in reference
            assert tool["name"] not in TOOLS or "".join(argument["description"].split()) in usage, name
    assert os.listdir(tmp_path) == []


def test_save_search_and_recall(cli):
    saved = cli("remember", "代码注释用中文", "--key", "style", "--namespace", "project", "--tags", "a,b", "--ttl", "7")
    assert saved.ok().stdout.startswith("Saved [project:style]")
    found = cli("search", "注释").ok()
    assert (addresses(found.stdout), found.stderr) == (["[project:style]"], "")
    entry = cli("recall", "[project:style]", "--json").json()["entry"]
    assert (entry["content"], entry["tags"], bool(entry["expiresAt"])) == ("代码注释用中文", ["a", "b"], True)


@pytest.mark.usefixtures("two_entries")
@pytest.mark.parametrize(
    ("command", "field"),
    [
        ("remember text", "entry"),
        ("recall a", "entry"),
        ("search 张三", "hits"),
        ("list", "entries"),
        ("forget a", "entry"),
        ("forget a --purge", "address"),
        ("summarize", "briefing"),
        ("history a", "versions"),
        ("rollback a", "entry"),
        ("rollback a --version 1", "entry"),
        ("link a b --relation impacts", "links"),
        ("stats", "path"),
        ("export", "entries"),
        ("export out.json", "path"),
        ("backup", "path"),
        ("rename default other", "moved"),
        ("doctor", "checks"),
    ],
)
def test_json_is_one_document(main, command, field):
    assert main(*command.split(), "--json").json()[field]


@pytest.mark.usefixtures("two_entries")
@pytest.mark.parametrize(
    ("command", "code", "named"),
    [
        ("recall missing", 1, "missing"),
        ("forget missing --purge", 1, "missing"),
        ("rollback a --version 9", 1, "9"),
        ("link a missing", 1, "missing"),
        ("rename missing other", 1, "missing"),
        ("search x --limit abc", 2, "limit"),
        ("list --sort sideways", 2, "sort"),
        ("remember x --ttl -1", 2, "ttl"),
        ("import missing.json", 2, "missing.json"),
        ("restore missing.db", 2, "missing.db"),
        ("stats --backup-keep many", 2, "backup-keep"),
    ],
)
def test_a_failure_has_its_exit_code_and_says_why(main, command, code, named):
    done = main(*command.split())
    assert (done.returncode, done.stdout) == (code, "")
    assert named in done.stderr
    done = main(*command.split(), "--json")
    assert done.returncode == code
    assert named in json.loads(done.stdout)["error"]


@pytest.mark.parametrize("command", ["frobnicate", "--frobnicate", "remember", "list --frobnicate", "stats --db"])
def test_bad_usage_exits_with_2(main, command):
    done = main(*command.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr


def test_finding_nothing_is_no_failure(main):
    assert main("search", "walrus", "--json").json()["hits"] == []


def test_settings_may_stand_before_or_after_the_command(main, tmp_path):
    main("--db", tmp_path / "other.db", "remember", "text", "--key", "k").ok()
    main("recall", "k", f"--db={tmp_path / 'other.db'}").ok()
    assert main("recall", "k").returncode == 1


@pytest.mark.parametrize("text", ["--db", "-rf", "--json"])
def test_text_that_looks_like_a_flag_goes_after_two_dashes(main, memory, text):
    assert main("remember", "--key", "k", "--", text).ok().stdout.startswith("Saved")
    assert memory.recall("k").content == text


@pytest.mark.parametrize("text", ["- buy milk", "--port=8080 is what the dev server needs"])
def test_a_sentence_may_start_with_a_dash(main, memory, text):
    main("remember", text, "--key", "k").ok()
    assert memory.recall("k").content == text


def test_content_can_come_from_stdin(cli, memory):
    cli("remember", "-", "--key", "k", stdin="第一行\n第二行\n").ok()
    assert memory.recall("k").content == "第一行\n第二行"
    assert cli("remember", "-", stdin=b"\xff\xfe\xfd").returncode == 2


def test_export_and_import_take_files(main, two_entries, tmp_path):
    main("export", tmp_path / "all.json").ok()
    assert "added 2" in main("import", tmp_path / "all.json", "--db", tmp_path / "new.db").ok().stdout


def test_a_console_that_lacks_a_character_does_not_crash_it(memory, tmp_path):
    (tmp_path / "张 三").mkdir()
    command, env = [sys.executable, shutil.copy(SCRIPT, tmp_path / "张 三")], {"PYTHONIOENCODING": "gbk"}
    run([*command, "remember", "中文🎉", "--key", "🎉"], env=env).ok()
    assert memory.recall("🎉").content == "中文🎉"
    run([*command, "list"], env=env).ok()
    assert run([*command, "recall", "🎉", "--json"], env=env).json()["entry"]["content"] == "中文🎉"
    assert run([*command, "export"], env=env).json()["entries"][0]["content"] == "中文🎉"
    assert run([*command, "recall", "🎈"], env=env).returncode == 1


def test_help_prints_on_an_ascii_console(cli):
    for command in ([], ["import"], ["remember"]):
        cli(*command, "--help", env={"PYTHONIOENCODING": "ascii"}).ok()


def test_stored_text_cannot_control_the_terminal(main, memory):
    content = "red \x1b[31m bell \x07 \x9b"
    memory.remember(content, "k")
    assert not set(main("recall", "k").ok().stdout) & set("\x1b\x07\x9b")
    assert main("recall", "k", "--json").json()["entry"]["content"] == content


@pytest.mark.parametrize("command", ["export", "list"])
def test_a_closed_pipe_is_no_error(two_entries, command):
    with subprocess.Popen([*COMMAND, command], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, b"")


def test_doctor_passes_a_sound_store_and_leaves_nothing_in_it(main, memory, two_entries):
    backup, before = memory.backup(), exported(memory)
    report = main("doctor").ok().stdout
    assert sqlite3.sqlite_version in report
    assert backup in report
    assert exported(memory) == before


def test_doctor_warns_when_there_is_no_backup(main):
    checks = main("doctor", "--json").json()["checks"]
    assert [check["level"] for check in checks if "backup" in check["text"]] == ["warn"]


def test_doctor_names_a_glossary_file_that_is_missing(main, tmp_path):
    def warnings(**options):
        checks = main("doctor", "--json", **options).json()["checks"]
        return " ".join(check["text"] for check in checks if check["level"] == "warn")

    env = {"MEMORY_MCP_GLOSSARY": tmp_path / "words.txt"}
    assert "glossary file" not in warnings()
    assert str(tmp_path / "words.txt") in warnings(env=env)
    (tmp_path / "words.txt").touch()
    assert "words.txt" not in warnings(env=env)


def test_doctor_fails_a_file_that_is_no_database(main, tmp_path):
    (tmp_path / "bad.db").write_text("text " * 100)
    done = main("doctor", "--db", tmp_path / "bad.db")
    assert done.returncode == 1
    assert "restore" in done.stdout


def test_doctor_notices_an_index_that_has_lost_an_entry(main, two_entries, db):
    with closing(sqlite3.connect(db, isolation_level=None)) as connection:
        connection.execute("INSERT INTO grams (grams) VALUES ('delete-all')")
    assert main("doctor").returncode == 1


@pytest.mark.parametrize("kept_bytes", [8_192, 0])
def test_doctor_fails_a_damaged_backup(main, memory, two_entries, kept_bytes):
    memory.backup()
    backup = Path(memory.backup())
    os.truncate(backup, kept_bytes)
    done = main("doctor")
    assert backup.name in done.stdout
    assert done.returncode == 1


@pytest.mark.parametrize("forwarded", [False, True], ids=["local", "forwarded"])
def test_null_on_the_command_line_is_a_word_like_any_other(main, memory, start_server, forwarded):
    url = ["--url", start_server().url] if forwarded else []
    main("remember", "The absence of a value", "--key", "null", "--namespace", "null", "--tags", "null", *url).ok()
    assert [(entry.address, entry.tags) for entry in memory.list()] == [("[null:null]", ("null",))]
