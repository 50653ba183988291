"""`setup CLIENT`: the server's entry that it writes, what it leaves alone, and that what it wrote runs."""

import json
import os
import sys

import pytest

from memory_mcp import Memory
from releases.surface import usage_of
from support.product import SCRIPT, cli, here
from support.registered import (
    APPLICATIONS,
    HOOKS,
    PLACES,
    clients_files,
    command,
    config,
    entry,
    fire,
    launcher,
    parse_toml,
    read,
    server_command,
    set_up,
    snapshot,
    write,
)

SETTINGS = ".memory-mcp/settings.json"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


# ---- Registering -----------------------------------------------------------------------------------------------------


def test_every_client_is_covered():
    assert set(usage_of("setup")["options"]["client"]["choices"]) == PLACES.keys()


@pytest.mark.parametrize("client", PLACES)
def test_a_client_is_registered_once_runs_and_is_removed(client, home, start_stdio):
    assert str(config(client)) in set_up(client).ok().stdout
    assert command(entry(client)) == server_command()
    assert entry(client).get("type") == {"claude-code": "stdio", "vscode": "stdio", "opencode": "local"}.get(client)

    before = snapshot(home)
    set_up(client).ok()
    assert snapshot(home) == before

    assert "Saved" in start_stdio(command=command(entry(client))).call("remember", content="it runs")
    assert str(config(client)) in here("doctor").ok().stdout

    set_up(client, "--remove").ok()
    assert not read(config(client)).get(PLACES[client][1])
    assert str(config(client)) not in here("doctor").ok().stdout


@pytest.mark.parametrize(
    ("client", "variable", "below"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("qwen", "QWEN_HOME", "settings.json"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/opencode.json"),
        ("cline", "CLINE_DIR", "data/settings/cline_mcp_settings.json"),
        ("cline", "CLINE_DATA_DIR", "settings/cline_mcp_settings.json"),
        ("cline", "CLINE_MCP_SETTINGS_PATH", ""),
    ],
)
def test_a_variable_moves_the_file(client, variable, below, tmp_path):
    set_up(client, env={variable: tmp_path / "moved"}).ok()
    assert command(read(tmp_path / "moved" / below)[PLACES[client][1]]["memory"]) == server_command()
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
    set_up(client).ok()
    assert command(read(path)[PLACES[client][1]]["memory"]) == server_command()
    assert not config(client).exists()


def test_the_nested_form_of_opencode_is_followed():
    path = write(config("opencode"), {"mcp": {"servers": {}}})
    set_up("opencode").ok()
    assert read(path) == {"mcp": {"servers": {"memory": {"type": "local", "command": server_command()}}}}


@pytest.mark.parametrize("arguments", [["emacs"], ["cline", "--hooks"], ["cursor", "--capture", "some"]])
def test_a_mistaken_command_names_the_mistake_and_writes_nothing(arguments, home):
    done = here("setup", *arguments)
    assert done.returncode != 0
    assert arguments[-1] in done.stderr and "Traceback" not in done.stderr
    assert snapshot(home) == {}


@pytest.mark.parametrize(("client", "parse"), [("cursor", json.loads), ("codex", parse_toml)])
def test_print_shows_what_setup_would_write(client, parse, home):
    snippet = here("setup", client, "--print").ok().stdout.split("\n", 1)[1].split("\n\n")[0]
    assert list(home.iterdir()) == []
    set_up(client).ok()
    assert parse(snippet) == read(config(client))


def test_print_writes_nothing_and_shows_no_token(home):
    shown = here("setup", "claude-code", "--hooks", "--print", "--auth-token", "open-sesame").ok().stdout
    assert (
        all(event in shown for event in HOOKS["claude-code"][1])
        and "auth_token" in shown
        and "open-sesame" not in shown
    )
    assert list(home.iterdir()) == []

    set_up("claude-code", "--hooks").ok()
    before = snapshot(home)
    here("setup", "claude-code", "--print", "--remove").ok()
    assert snapshot(home) == before


def test_removing_what_is_not_there_makes_no_file(home):
    here("setup", "claude-code", "--hooks", "--remove").ok()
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
    set_up("cursor").ok()
    registered = path.read_bytes()
    set_up("cursor", "--remove").ok()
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
    set_up("cursor").ok()
    assert command(entry("cursor")) == server_command()
    set_up("cursor", "--remove").ok()
    assert path.read_bytes() == text.encode()


@pytest.mark.parametrize("client", ["cursor", "codex"])
@pytest.mark.parametrize("text", ["", " \n", "\ufeff"])
def test_an_empty_file_is_filled(client, text):
    write(config(client), text)
    set_up(client).ok()
    assert command(entry(client)) == server_command()


@posix_only
def test_a_link_and_its_permissions_are_kept(tmp_path):
    target = write(tmp_path / "dotfiles" / "claude.json", "{}")
    target.chmod(0o640)
    config("claude-code").symlink_to(target)
    set_up("claude-code").ok()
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
def test_a_file_that_cannot_be_rewritten_faithfully_is_left_alone(client, text):
    path = write(config(client), text)
    before = clients_files()
    done = set_up(client)
    assert done.returncode == 1
    assert str(path) in done.stdout + done.stderr and json.dumps(str(launcher())) in done.stdout + done.stderr
    assert clients_files() == before and launcher().exists()


def test_an_entry_pasted_among_comments_is_recognised():
    pasted = json.dumps({"type": "stdio", "command": sys.executable, "args": server_command()[1:]})
    path = write(config("vscode"), f'{{ /* mine */ "servers": {{"memory": {pasted}, // "quoted\n }} }}')
    before = clients_files()
    set_up("vscode").ok()
    assert set_up("vscode", "--remove").returncode == 1
    assert clients_files() == before
    assert str(path) in here("doctor").ok().stdout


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
def test_another_server_named_memory_is_neither_replaced_nor_removed(client, content):
    write(config(client), content)
    before = clients_files()
    done = set_up(client)
    assert done.returncode == 1 and "another server" in done.stdout + done.stderr
    set_up(client, "--remove").ok()
    assert clients_files() == before


def test_another_program_with_our_file_name_is_not_ours(tmp_path):
    namesake = write(tmp_path / "memory_mcp.py", "print('something else')")
    write(config("cursor"), {"mcpServers": {"memory": {"command": sys.executable, "args": [str(namesake)]}}})
    before = clients_files()
    assert set_up("cursor").returncode == 1
    assert clients_files() == before


def test_additions_and_earlier_choices_survive_a_rerun():
    old = {"command": "python3", "args": [str(SCRIPT), "--tools=core"], "env": {"A": "1"}, "autoApprove": ["search"]}
    write(config("cline"), {"mcpServers": {"memory": old}})
    set_up("cline", "--project", "shop").ok()
    set_up("cline").ok()
    assert command(entry("cline")) == server_command("--tools", "core", "--project", "shop")
    set_up("cline", "--tools", "all").ok()
    assert entry("cline") == {
        **old,
        "command": sys.executable,
        "args": server_command("--tools", "all", "--project", "shop")[1:],
        "timeout": 60,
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
    set_up("codex").ok()
    assert path.read_bytes().startswith(original) and command(entry("codex")) == server_command()
    set_up("codex", "--remove").ok()
    assert path.read_bytes() == original


def test_our_toml_table_is_changed_in_place_and_removed_whole():
    ours = f"[mcp_servers.memory]\ncommand = 'python3'\nargs = [\n  '{SCRIPT}',\n]\nstartup_timeout_sec = 5 # slow\n"
    rest = "\n# the look\n[tui]\ntheme = 'dark'"
    path = write(config("codex"), f"{ours}\n[mcp_servers.memory.env]\ncommand = 'x'\n{rest}")
    set_up("codex", "--project", '张 "三"').ok()
    assert command(entry("codex")) == server_command("--project", '张 "三"')
    assert entry("codex")["env"] == {"command": "x"} and b"= 5 # slow" in path.read_bytes()
    set_up("codex", "--remove").ok()
    assert path.read_bytes() == rest.encode()


def test_a_toml_comment_is_not_lost_to_a_change():
    write(config("codex"), f"[mcp_servers.memory]\ncommand = 'python3' # pinned\nargs = ['{SCRIPT}']\n")
    before = clients_files()
    assert set_up("codex").returncode == 1
    assert clients_files() == before


# ---- Settings --------------------------------------------------------------------------------------------------------


def test_a_chosen_database_is_shared_by_server_hooks_and_commands(db, tmp_path, start_stdio):
    set_up("claude-code", "--hooks", "--db", "mine.db", cwd=tmp_path).ok()
    start_stdio(command=command(entry("claude-code"))).call("remember", content="Tabs in Makefiles", tags=["pinned"])
    assert "Tabs in Makefiles" in fire("SessionStart", source="startup").stdout
    assert "Tabs in Makefiles" in cli("search", "Makefiles").ok().stdout
    with Memory(tmp_path / "mine.db", upkeep=False) as memory:
        assert memory.search("Makefiles")
    assert not db.exists()


def test_a_token_is_saved_privately_and_a_database_replaces_the_url(home, tmp_path):
    shared = {"url": "http://127.0.0.1:1/mcp", "auth_token": "open-sesame"}
    done = here("setup", "claude-code", "--hooks", "--url", shared["url"], "--auth-token", "open-sesame").ok()
    assert read(home / SETTINGS) == shared and "open-sesame" not in done.stdout
    assert [path for path, (data, _) in snapshot(home).items() if b"open-sesame" in data] == [home / SETTINGS]
    if os.name == "posix":
        assert [path.stat().st_mode & 0o777 for path in (home / SETTINGS, home / ".memory-mcp")] == [0o600, 0o700]

    set_up("cursor", "--db", tmp_path / "mine.db", "--tools", "core").ok()
    assert read(home / SETTINGS) == {"db": str(tmp_path / "mine.db")}


def test_an_older_choice_in_the_entry_does_not_silently_beat_a_new_one(tmp_path):
    old = {"command": "python3", "args": [str(SCRIPT), "--db", "old.db"], "env": {"MEMORY_MCP_DB": "older.db"}}
    write(config("cursor"), {"mcpServers": {"memory": old}})
    assert "MEMORY_MCP_DB" in set_up("cursor", "--db", tmp_path / "new.db").ok().stdout
    assert command(entry("cursor")) == server_command()
