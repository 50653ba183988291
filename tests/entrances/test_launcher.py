"""The commands that `setup` registers: they run under any path, from cached bytecode, and no hook ever fails."""

import json
import os
import re
import shutil
import sys

import pytest

from support.product import here, run
from support.registered import (
    command,
    copy_script,
    entry,
    fire,
    hooks,
    launcher,
    server_command,
    set_up,
    set_up_from,
    shell_command,
    write,
)

PROMPT = {"hook_event_name": "UserPromptSubmit", "session_id": "one", "prompt": "记住：发布前先跑迁移脚本"}
STAND_IN = "def main():\n    import sys\n    print({!r}, *sys.argv[1:])"
each_shell = pytest.mark.parametrize("shell", ["sh", "bash", pytest.param("powershell", marks=pytest.mark.heavy)])


def through(shell, event):
    (hook,) = hooks("claude-code", event["hook_event_name"])
    return run([*shell_command(shell), hook["command"]], stdin=event)


def move_home(monkeypatch, folder):
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))


def failures():
    return (launcher().parent / "hooks.log").read_text("utf-8")


@pytest.fixture
def script(tmp_path):
    """The path, still empty, of the script that the launcher starts."""
    set_up("claude-code", "--hooks").ok()
    source = launcher().read_text("utf-8")
    copy = tmp_path / "memory_mcp.py"
    write(launcher(), re.sub(r"(?m)^SCRIPT = .*", lambda _: f"SCRIPT = {json.dumps(str(copy))}", source))
    return copy


@each_shell
@pytest.mark.parametrize("name", ["张 三", 'O\'Neil’s $HOME; `x` (a&b) "c"'])
def test_the_hook_command_runs_in_any_shell_under_any_path(shell, name, tmp_path, monkeypatch):
    move_home(monkeypatch, tmp_path / name)
    python = tmp_path / name / "蟒 蛇"
    python.symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(python))
    set_up("claude-code", "--hooks").ok()

    assert through(shell, PROMPT).ok().stderr == ""
    briefing = through(shell, {"hook_event_name": "SessionStart", "session_id": "two"}).json()
    assert "迁移脚本" in briefing["hookSpecificOutput"]["additionalContext"]
    assert "claude-code hooks: registered" in here("doctor").ok().stdout
    set_up("claude-code", "--hooks").ok()
    assert len(hooks("claude-code", "Stop")) == 1


def test_a_script_of_any_name_runs_under_any_code_page(home, tmp_path, memory, start_stdio):
    script = copy_script(tmp_path / "张 三's \\ 🎉" / "记忆 v1.2")
    gbk = {"PYTHONIOENCODING": "gbk"}
    set_up_from(script, "claude-code", "--hooks", env=gbk)
    memory.remember("中文🎉", tags=["pinned"])

    assert "中文🎉" in start_stdio(command=command(entry("claude-code")), env=gbk).call("search", query="中文")
    assert "中文🎉" in fire("SessionStart", gbk).json()["hookSpecificOutput"]["additionalContext"]
    assert not (home / ".memory-mcp" / "hooks.log").exists()
    assert list(script.parent.iterdir()) == [script]


def test_no_file_of_the_project_is_imported(tmp_path, memory, start_stdio, monkeypatch):
    set_up("claude-code", "--hooks").ok()
    for name in ("json", "memory_mcp", "sitecustomize"):
        write(tmp_path / f"{name}.py", "raise SystemExit('a file of the project was imported')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    fire("UserPromptSubmit", prompt="The walrus sleeps at noon.")
    fire("Stop", last_assistant_message="Good to know.")
    assert "noon" in start_stdio(command=command(entry("claude-code"))).call("search", query="walrus")


def test_server_and_hooks_use_the_bytecode_that_setup_cached_until_the_script_changes(home, tmp_path):
    script = copy_script(tmp_path / "memory")
    set_up_from(script, "claude-code", "--hooks", env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert len(list(home.rglob("*.pyc"))) == 1

    # Same size and time, so only a run that reads the source again can see the difference.
    was = script.stat()
    write(script, STAND_IN.format("new").ljust(was.st_size))
    os.utime(script, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert fire("Stop").stdout == run(command(entry("claude-code"))).ok().stdout == ""
    os.utime(script, (was.st_atime, was.st_mtime - 5))  # as when an older file is put back
    assert fire("Stop").stdout == "new hook\n"
    assert run(command(entry("claude-code"))).ok().stdout == "new\n"


@pytest.mark.parametrize("kept", [0, 10, 16, 40])
def test_bytecode_that_was_cut_short_is_made_again(script, home, kept):
    write(script, STAND_IN.format("runs"))
    before = set(home.rglob("*.pyc"))
    fire("Stop")
    (cached,) = set(home.rglob("*.pyc")) - before
    whole = cached.read_bytes()
    cached.write_bytes(whole[:kept])
    assert fire("Stop").stdout == "runs hook\n"
    assert cached.stat().st_size > 100


def test_it_runs_where_no_bytecode_can_be_kept(script):
    write(script, STAND_IN.format("runs"))
    shutil.rmtree(launcher().parent / "bytecode")
    write(launcher().parent / "bytecode", "")
    assert fire("Stop").stdout == "runs hook\n"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "FileNotFoundError"),
        ("def main(:", "SyntaxError"),
        ("raise SystemExit(2)", "SystemExit(2)"),
        ("def main(): raise ValueError('两\\n行')", "ValueError('两"),
    ],
)
def test_a_missing_or_broken_script_is_logged_and_blocks_nothing(source, cause, script):
    if source:
        write(script, source)
    done = run(server_command("hook"), stdin=PROMPT).ok()  # with no shell to mend the exit code
    assert done.stdout == done.stderr == ""
    assert re.fullmatch(rf"\d{{4}}-\d\d-\d\dT[\d:]{{8}}Z {re.escape(cause)}.*{re.escape(str(script))}\n", failures())


def test_a_hook_exits_with_0_even_if_it_cannot_log(script):
    (launcher().parent / "hooks.log").mkdir()
    assert run(server_command("hook"), stdin=PROMPT).ok().stderr == ""


def test_the_log_of_a_script_that_stays_gone_is_bounded(script):
    write(launcher().parent / "hooks.log", "2026-01-01T00:00:00Z FileNotFoundError\n" * 50_000)
    fire("Stop")
    assert len(failures()) < 1_000_000


@each_shell
@pytest.mark.parametrize("gone", ["launcher", "interpreter"])
def test_a_hook_exits_with_0_when_there_is_nothing_to_run(shell, gone, tmp_path, monkeypatch):
    """Python itself exits with 2 for a missing file, and that would erase the user's prompt."""
    python = tmp_path / "python"
    python.symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(python))
    set_up("claude-code", "--hooks").ok()
    {"launcher": launcher(), "interpreter": python}[gone].unlink()
    assert through(shell, PROMPT).ok().stdout == ""


def test_a_server_whose_script_is_gone_fails_and_names_it(script):
    done = run(command(entry("claude-code")))
    assert done.returncode != 0 and str(script) in done.stderr and done.stdout == ""


def test_doctor_reports_a_moved_script_and_one_setup_mends_every_client(tmp_path):
    old = copy_script(tmp_path / "old" / "notes.py")
    set_up("cursor").ok()
    set_up_from(old, "claude-code", "--hooks", "--tools", "core")
    old.unlink()
    fire("Stop")
    report = here("doctor")
    assert report.returncode == 1
    assert report.stdout.count(f"{old} is gone") == 3 and "FileNotFoundError" in report.stdout

    set_up("claude-code").ok()
    assert command(entry("claude-code")) == server_command("--tools", "core")
    assert "is gone" not in here("doctor").ok().stdout
