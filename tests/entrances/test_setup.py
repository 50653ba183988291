"""`setup CLIENT` through the real command: what it writes, what it leaves alone, and that what it wrote runs."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from memory_mcp import Memory
from releases.surface import usage_of
from support.product import COMMAND, SCRIPT, cli, run

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

APPLICATIONS = {"win32": "AppData/Roaming", "darwin": "Library/Application Support"}.get(sys.platform, ".config")
PLACES = {
    "claude-code": (".claude.json", "mcpServers"),
    "claude-desktop": (f"{APPLICATIONS}/Claude/claude_desktop_config.json", "mcpServers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "vscode": (f"{APPLICATIONS}/Code/User/mcp.json", "servers"),
    "opencode": (".config/opencode/opencode.json", "mcp"),
    "cline": (".cline/data/settings/cline_mcp_settings.json", "mcpServers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
}
EVENTS = ["SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"]
HOOKS = ".claude/settings.json"
SETTINGS = ".memory-mcp/settings.json"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


@pytest.fixture(autouse=True)
def _no_real_client(monkeypatch):
    """These would lead `setup` out of the scratch home."""
    for name in ("CLINE_DIR", "CLINE_DATA_DIR", "CLINE_MCP_SETTINGS_PATH", "GEMINI_CLI_HOME", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)


def write(path, content):
    text = json.dumps(content, indent=2) if isinstance(content, dict) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def read(path):
    return (tomllib if path.suffix == ".toml" else json).loads(path.read_bytes().decode("utf-8-sig"))


def config(client):
    return Path.home() / PLACES[client][0]


def entry(client):
    return read(config(client))[PLACES[client][1]]["memory"]


def command(entry):
    return entry["command"] if isinstance(entry["command"], list) else [entry["command"], *entry["args"]]


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def copy_script(path):
    return write(path, SCRIPT.read_bytes())


def set_up_from(script, *arguments, **options):
    return run([sys.executable, script, "setup", *arguments], **options).ok()


def fire(event, env=None, **fields):
    """Run the installed hook as Claude Code does: no shell, and the event on stdin."""
    (group,) = read(Path.home() / HOOKS)["hooks"][event]
    message = {"hook_event_name": event, "session_id": "one", "cwd": os.getcwd(), **fields}
    return run(command(group["hooks"][0]), stdin=message, env=env).ok()


# ---- Registering -----------------------------------------------------------------------------------------------------


def test_every_client_is_covered():
    assert set(usage_of("setup")["options"]["client"]["choices"]) == PLACES.keys()


@pytest.mark.parametrize("client", PLACES)
def test_a_client_is_registered_once_runs_and_is_removed(client, home, start_stdio):
    assert str(config(client)) in cli("setup", client).ok().stdout
    assert command(entry(client)) == COMMAND
    assert entry(client).get("type") == {"claude-code": "stdio", "vscode": "stdio", "opencode": "local"}.get(client)

    before = snapshot(home)
    cli("setup", client).ok()
    assert snapshot(home) == before

    assert "Saved" in start_stdio(command=command(entry(client))).call("remember", content="it runs")
    assert str(config(client)) in cli("doctor").ok().stdout

    cli("setup", client, "--remove").ok()
    assert not read(config(client)).get(PLACES[client][1])
    assert str(config(client)) not in cli("doctor").ok().stdout


@pytest.mark.parametrize(
    ("client", "variable", "below"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/opencode.json"),
        ("cline", "CLINE_DIR", "data/settings/cline_mcp_settings.json"),
        ("cline", "CLINE_DATA_DIR", "settings/cline_mcp_settings.json"),
        ("cline", "CLINE_MCP_SETTINGS_PATH", ""),
    ],
)
def test_a_variable_moves_the_file(client, variable, below, tmp_path):
    cli("setup", client, env={variable: tmp_path / "moved"}).ok()
    assert command(read(tmp_path / "moved" / below)[PLACES[client][1]]["memory"]) == COMMAND
    assert not config(client).exists()


@pytest.mark.parametrize(
    ("client", "other"),
    [
        ("opencode", ".config/opencode/opencode.jsonc"),
        ("cline", f"{APPLICATIONS}/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
        (
            "claude-desktop",
            "AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json",
        ),
    ],
)
def test_a_file_in_the_other_known_place_is_used(client, other, home):
    path = write(home / other, "{}")
    cli("setup", client).ok()
    assert command(read(path)[PLACES[client][1]]["memory"]) == COMMAND
    assert not config(client).exists()


def test_the_nested_form_of_opencode_is_followed():
    path = write(config("opencode"), {"mcp": {"servers": {}}})
    cli("setup", "opencode").ok()
    assert read(path) == {"mcp": {"servers": {"memory": {"type": "local", "command": COMMAND}}}}


@pytest.mark.parametrize("arguments", [["emacs"], ["cursor", "--hooks"], ["cursor", "--capture", "some"]])
def test_a_mistaken_command_names_the_mistake_and_writes_nothing(arguments, home):
    done = cli("setup", *arguments)
    assert done.returncode != 0
    assert arguments[-1] in done.stderr and "Traceback" not in done.stderr
    assert snapshot(home) == {}


@pytest.mark.parametrize(("client", "parse"), [("cursor", json.loads), ("codex", tomllib.loads)])
def test_print_shows_what_setup_would_write(client, parse, home):
    snippet = cli("setup", client, "--print").ok().stdout.split("\n", 1)[1]
    assert list(home.iterdir()) == []
    cli("setup", client).ok()
    assert parse(snippet) == read(config(client))


def test_print_writes_nothing_and_shows_no_token(home):
    shown = cli("setup", "claude-code", "--hooks", "--print", "--auth-token", "open-sesame").ok().stdout
    assert all(event in shown for event in EVENTS) and "auth_token" in shown and "open-sesame" not in shown
    assert list(home.iterdir()) == []

    cli("setup", "claude-code", "--hooks").ok()
    before = snapshot(home)
    cli("setup", "claude-code", "--print", "--remove").ok()
    assert snapshot(home) == before


def test_removing_what_is_not_there_makes_no_file(home):
    cli("setup", "claude-code", "--hooks", "--remove").ok()
    assert list(home.iterdir()) == []


# ---- Merging ---------------------------------------------------------------------------------------------------------


def test_the_rest_of_the_file_and_every_earlier_copy_are_kept():
    others = {
        "note": "中文 // no comment, ] half an emoji \ud83d",
        "n": 2**70,
        "mcpServers": {"git": {"command": "git"}},
    }
    path = write(config("cursor"), others)
    original = path.read_bytes()
    cli("setup", "cursor").ok()
    registered = path.read_bytes()
    cli("setup", "cursor", "--remove").ok()
    assert read(path) == others
    assert {file.name: file.read_bytes() for file in path.parent.iterdir() if file != path} == {
        "mcp.json.backup-1": original,
        "mcp.json.backup-2": registered,
    }


@pytest.mark.parametrize(
    "text",
    ['{\n\t"名": 1,\n\t"mcpServers": {}\n}\n', '\ufeff{\r\n    "名": 1,\r\n    "mcpServers": {}\r\n}\r\n'],
    ids=["tabs", "windows"],
)
def test_indentation_line_ends_and_byte_order_mark_are_kept(text):
    path = write(config("cursor"), text)
    cli("setup", "cursor").ok()
    assert command(entry("cursor")) == COMMAND
    cli("setup", "cursor", "--remove").ok()
    assert path.read_bytes() == text.encode()


@pytest.mark.parametrize("client", ["cursor", "codex"])
@pytest.mark.parametrize("text", ["", " \n", "\ufeff"])
def test_an_empty_file_is_filled(client, text):
    write(config(client), text)
    cli("setup", client).ok()
    assert command(entry(client)) == COMMAND


@posix_only
def test_a_link_and_its_permissions_are_kept(tmp_path):
    target = write(tmp_path / "dotfiles" / "claude.json", "{}")
    target.chmod(0o640)
    config("claude-code").symlink_to(target)
    cli("setup", "claude-code").ok()
    assert config("claude-code").is_symlink() and "memory" in read(target)["mcpServers"]
    assert target.stat().st_mode & 0o777 == 0o640
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize(
    ("client", "text"),
    [
        ("cursor", '{\n  // mine\n  "mcpServers": {}\n}'),
        ("cursor", '{"mcpServers": {},}'),
        ("cursor", '{"mcpServers": {'),
        ("cursor", '{"a": {"b": 1, "b": 2}}'),
        ("cursor", '{"a": 1e999}'),
        ("cursor", '{"mcpServers": []}'),
        ("cursor", "[]"),
        ("cursor", '{"名": 1}'.encode("gbk")),
        ("codex", 'mcp_servers = { git = { command = "git" } }\n'),
        ("codex", "[[mcp_servers]]\n"),
        ("codex", 'model = "open\n'),
        ("codex", "list = [1,\n"),
        ("codex", "just words\n"),
    ],
)
def test_a_file_that_cannot_be_rewritten_faithfully_is_left_alone(client, text, home):
    path = write(config(client), text)
    before = snapshot(home)
    done = cli("setup", client)
    assert done.returncode == 1
    assert str(path) in done.stdout + done.stderr and json.dumps(str(SCRIPT)) in done.stdout + done.stderr
    assert snapshot(home) == before


def test_an_entry_pasted_among_comments_is_recognised(home):
    pasted = json.dumps({"type": "stdio", "command": COMMAND[0], "args": COMMAND[1:]})
    path = write(config("vscode"), f'{{ /* mine */ "servers": {{"memory": {pasted}, // "quoted\n }} }}')
    before = snapshot(home)
    cli("setup", "vscode").ok()
    assert cli("setup", "vscode", "--remove").returncode == 1
    assert snapshot(home) == before
    assert str(path) in cli("doctor").ok().stdout


@pytest.mark.parametrize(
    ("client", "content"),
    [
        ("cursor", {"mcpServers": {"memory": {"command": "npx", "args": ["@modelcontextprotocol/server-memory"]}}}),
        ("cursor", {"mcpServers": {"memory": {"url": "http://127.0.0.1:1/mcp"}}}),
        ("cursor", {"mcpServers": {"memory": {"command": "python3", "args": ["/gone/server.py"]}}}),
        ("codex", '[mcp_servers."memory"]\ncommand = "npx"\nargs = ["-y", "@modelcontextprotocol/server-memory"]\n'),
        ("codex", '[mcp_servers]\nmemory = { command = "npx" }\n'),
        ("codex", 'mcp_servers.memory.command = "npx"\n'),
    ],
)
def test_another_server_named_memory_is_neither_replaced_nor_removed(client, content, home):
    write(config(client), content)
    before = snapshot(home)
    done = cli("setup", client)
    assert done.returncode == 1 and "another server" in done.stdout + done.stderr
    cli("setup", client, "--remove").ok()
    assert snapshot(home) == before


def test_another_program_with_our_file_name_is_not_ours(home, tmp_path):
    namesake = write(tmp_path / "memory_mcp.py", "print('something else')")
    write(config("cursor"), {"mcpServers": {"memory": {"command": sys.executable, "args": [str(namesake)]}}})
    before = snapshot(home)
    assert cli("setup", "cursor").returncode == 1
    assert snapshot(home) == before


def test_additions_and_earlier_choices_survive_a_rerun():
    old = {"command": "python3", "args": [str(SCRIPT), "--tools=core"], "env": {"A": "1"}, "autoApprove": ["search"]}
    write(config("cline"), {"mcpServers": {"memory": old}})
    cli("setup", "cline", "--project", "shop").ok()
    cli("setup", "cline").ok()
    assert command(entry("cline")) == [*COMMAND, "--tools", "core", "--project", "shop"]
    cli("setup", "cline", "--tools", "all").ok()
    assert entry("cline") == {
        **old,
        "command": COMMAND[0],
        "args": [str(SCRIPT), "--tools", "all", "--project", "shop"],
    }


CODEX_CONFIG = '''# it's mine [really
model = "o3"  # the "best"
notes = """
[mcp_servers.memory]
command = "only text"
"""
paths = [
  ['C:\\one\\', "a]b"],  # nested
]

[projects."/home/me/a.b"]
trust_level = "trusted"

[mcp_servers.memory-bank]
command = "bank"
'''


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_toml_keeps_every_other_line(line_end):
    original = CODEX_CONFIG.replace("\n", line_end).encode()
    path = write(config("codex"), original)
    cli("setup", "codex").ok()
    assert path.read_bytes().startswith(original) and command(entry("codex")) == COMMAND
    cli("setup", "codex", "--remove").ok()
    assert path.read_bytes() == original


def test_our_toml_table_is_changed_in_place_and_removed_whole():
    ours = f"[mcp_servers.memory]\ncommand = 'python3'\nargs = [\n  '{SCRIPT}',\n]\nstartup_timeout_sec = 5 # slow\n"
    rest = "\n# the look\n[tui]\ntheme = 'dark'"
    path = write(config("codex"), f"{ours}\n[mcp_servers.memory.env]\ncommand = 'x'\n{rest}")
    cli("setup", "codex", "--project", '张 "三"').ok()
    assert command(entry("codex")) == [*COMMAND, "--project", '张 "三"']
    assert entry("codex")["env"] == {"command": "x"} and b"= 5 # slow" in path.read_bytes()
    cli("setup", "codex", "--remove").ok()
    assert path.read_bytes() == rest.encode()


def test_a_toml_comment_is_not_lost_to_a_change(home):
    write(config("codex"), f"[mcp_servers.memory]\ncommand = 'python3' # pinned\nargs = ['{SCRIPT}']\n")
    before = snapshot(home)
    assert cli("setup", "codex").returncode == 1
    assert snapshot(home) == before


# ---- Settings --------------------------------------------------------------------------------------------------------


def test_a_chosen_database_is_shared_by_server_hooks_and_commands(db, tmp_path, start_stdio):
    cli("setup", "claude-code", "--hooks", "--db", "mine.db", cwd=tmp_path).ok()
    start_stdio(command=command(entry("claude-code"))).call("remember", content="Tabs in Makefiles", tags=["pinned"])
    assert "Tabs in Makefiles" in fire("SessionStart", source="startup").stdout
    assert "Tabs in Makefiles" in cli("search", "Makefiles").ok().stdout
    with Memory(tmp_path / "mine.db", upkeep=False) as memory:
        assert memory.search("Makefiles")
    assert not db.exists()


def test_a_token_is_saved_privately_and_a_database_replaces_the_url(home, tmp_path):
    shared = {"url": "http://127.0.0.1:1/mcp", "auth_token": "open-sesame"}
    done = cli("setup", "claude-code", "--hooks", "--url", shared["url"], "--auth-token", "open-sesame").ok()
    assert read(home / SETTINGS) == shared and "open-sesame" not in done.stdout
    assert [path for path, (data, _) in snapshot(home).items() if b"open-sesame" in data] == [home / SETTINGS]
    if os.name == "posix":
        assert [path.stat().st_mode & 0o777 for path in (home / SETTINGS, home / ".memory-mcp")] == [0o600, 0o700]

    cli("setup", "cursor", "--db", tmp_path / "mine.db", "--tools", "core").ok()
    assert read(home / SETTINGS) == {"auth_token": "open-sesame", "db": str(tmp_path / "mine.db")}


def test_an_older_choice_in_the_entry_does_not_silently_beat_a_new_one(tmp_path):
    old = {"command": "python3", "args": [str(SCRIPT), "--db", "old.db"], "env": {"MEMORY_MCP_DB": "older.db"}}
    write(config("cursor"), {"mcpServers": {"memory": old}})
    assert "MEMORY_MCP_DB" in cli("setup", "cursor", "--db", tmp_path / "new.db").ok().stdout
    assert command(entry("cursor")) == COMMAND


# ---- Hooks -----------------------------------------------------------------------------------------------------------


def test_hooks_join_the_users_own_and_leave_without_them(home):
    own = {"model": "opus", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}], "Setup": []}}
    path = write(home / HOOKS, own)
    cli("setup", "claude-code").ok()
    assert read(path) == own

    cli("setup", "claude-code", "--hooks").ok()
    assert [len(read(path)["hooks"][event]) for event in EVENTS] == [1, 1, 2, 1]
    before = snapshot(home)
    cli("setup", "claude-code", "--hooks").ok()
    assert snapshot(home) == before

    cli("setup", "claude-code", "--remove").ok()
    assert read(path) == own


def test_hooks_follow_the_configuration_folder(home, tmp_path):
    cli("setup", "claude-code", "--hooks", env={"CLAUDE_CONFIG_DIR": tmp_path}).ok()
    assert list(read(tmp_path / "settings.json")["hooks"]) == EVENTS
    assert not (home / HOOKS).exists()


@pytest.mark.parametrize("name", ["memory_mcp.py", "记忆 v1.2"])
def test_hooks_run_under_any_path_name_and_code_page(name, home, tmp_path, memory, start_stdio):
    script = copy_script(tmp_path / "张 三's $HOME" / name)
    gbk = {"PYTHONIOENCODING": "gbk"}
    write(Path.cwd() / "json.py", "raise SystemExit('a file of the project was imported')")
    set_up_from(script, "claude-code", "--hooks", env=gbk)
    memory.remember("中文🎉", tags=["pinned"])

    assert "中文🎉" in start_stdio(command=command(entry("claude-code")), env=gbk).call("search", query="中文")
    briefing = fire("SessionStart", gbk, source="startup").stdout
    assert "中文🎉" in (json.dumps(json.loads(briefing), ensure_ascii=False) if briefing[:1] == "{" else briefing)
    fire("UserPromptSubmit", gbk, prompt="记住：发布前先跑迁移脚本")
    fire("Stop", gbk, last_assistant_message="好的")
    fire("SessionEnd", gbk, reason="other")
    assert memory.search("迁移脚本")
    assert not (home / ".memory-mcp" / "hooks.log").exists()
    assert list(script.parent.iterdir()) == [script]


def test_hooks_use_the_bytecode_that_setup_cached_until_the_script_changes(home, tmp_path):
    script = copy_script(tmp_path / "memory")
    set_up_from(script, "claude-code", "--hooks")
    assert len(list(home.rglob("*.pyc"))) == 1

    # Same size and time, so only a hook that reads the source again can see the difference.
    was = script.stat()
    write(script, "def main(arguments): print('new', *arguments)".ljust(was.st_size))
    os.utime(script, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert fire("Stop").stdout == ""
    os.utime(script, (was.st_atime, was.st_mtime + 5))
    assert fire("Stop").stdout.split() == ["new", "hook"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "FileNotFoundError"),
        ("def main(:", "SyntaxError"),
        ("raise SystemExit(2)", "SystemExit: 2"),
        ("def main(arguments): raise ValueError('两\\n行')", "ValueError: 两 行"),
    ],
)
def test_a_missing_or_broken_script_is_logged_and_blocks_nothing(source, cause, home, tmp_path):
    script = copy_script(tmp_path / "memory_mcp.py")
    set_up_from(script, "claude-code", "--hooks")
    shutil.rmtree(home / ".memory-mcp")
    script.unlink()
    if source:
        write(script, source)
    done = fire("UserPromptSubmit", prompt="hello")
    assert done.stdout == done.stderr == ""
    logged = (home / ".memory-mcp" / "hooks.log").read_text(encoding="utf-8")
    assert re.fullmatch(rf"\d{{4}}-\d\d-\d\dT[\d:]{{8}}Z {cause}.*\n", logged)


def test_a_hook_exits_with_0_even_if_it_cannot_log(home, tmp_path):
    script = copy_script(tmp_path / "memory_mcp.py")
    set_up_from(script, "claude-code", "--hooks")
    script.unlink()
    (home / ".memory-mcp" / "hooks.log").mkdir()
    assert fire("UserPromptSubmit", prompt="hello").stderr == ""


# ---- Doctor ----------------------------------------------------------------------------------------------------------


@pytest.mark.parametrize("name", ["memory_mcp.py", "notes.py"])
def test_doctor_reports_a_moved_script_and_setup_follows_it(name, home, tmp_path):
    old = copy_script(tmp_path / "old" / name)
    set_up_from(old, "claude-code", "--hooks", "--tools", "core")
    new = old.parent.rename(tmp_path / "new") / name
    fire("Stop")
    report = run([sys.executable, new, "doctor"])
    assert report.returncode == 1
    assert report.stdout.count(f"{old} is gone") == 2 and "FileNotFoundError" in report.stdout

    set_up_from(new, "claude-code")
    assert command(entry("claude-code")) == [sys.executable, str(new), "--tools", "core"]
    assert all(str(new) in group["hooks"][0]["args"] for (group,) in read(home / HOOKS)["hooks"].values())
    assert "is gone" not in run([sys.executable, new, "doctor"]).stdout


def test_doctor_reports_a_missing_interpreter(tmp_path):
    python = tmp_path / "venv" / "python"
    write(config("gemini"), {"mcpServers": {"memory": {"command": str(python), "args": [str(SCRIPT)]}}})
    report = cli("doctor")
    assert report.returncode == 1 and f"{python} is gone" in report.stdout


def test_doctor_reports_a_missing_hook_and_setup_restores_it(home):
    cli("setup", "claude-code", "--hooks").ok()
    settings = read(home / HOOKS)
    del settings["hooks"]["Stop"]
    write(home / HOOKS, settings)
    report = cli("doctor")
    assert report.returncode == 1 and "no Stop hook" in report.stdout
    cli("setup", "claude-code", "--hooks").ok()
    cli("doctor").ok()
