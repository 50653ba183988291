"""What a client needs beyond an entry: `setup` says it, writes it, or with --allow grants it."""

import pytest

from support.product import here
from support.registered import (
    HOOKED_CLIENTS,
    PLACES,
    clients_files,
    command,
    config,
    entry,
    hooks_file,
    read,
    set_up,
    snapshot,
    write,
)

GRANTS = {
    "claude-code": "mcp__memory",
    "cline": "autoApprove",
    "codex": "default_tools_approval_mode",
    "gemini": "trust",
    "qwen": "trust",
}


def is_granted(client):
    texts = [data.decode() for path, (data, _) in clients_files().items() if ".backup-" not in path.name]
    return any(f'"{GRANTS[client]}"' in text or f"{GRANTS[client]} =" in text for text in texts)


@pytest.mark.parametrize("client", GRANTS)
def test_tools_are_granted_only_if_asked_for_and_then_stay_granted(client, home):
    assert "--allow" in set_up(client, *["--hooks"] * (client in HOOKED_CLIENTS)).ok().stdout.splitlines()[-1]
    assert GRANTS[client] in here("setup", client, "--allow", "--print").ok().stdout
    assert not is_granted(client)

    assert "Allow the" not in set_up(client, "--allow").ok().stdout
    assert is_granted(client)
    before = snapshot(home)
    assert "Allow the" not in set_up(client).ok().stdout
    set_up(client, "--allow").ok()
    assert snapshot(home) == before


@pytest.mark.parametrize("client", GRANTS)
def test_a_grant_goes_with_the_server(client):
    """Or the next server to be named `memory` would inherit it."""
    set_up(client, "--allow").ok()
    set_up(client, "--remove").ok()
    assert not is_granted(client)


def test_the_grant_of_another_server_named_memory_stays():
    write(config("claude-code"), {"mcpServers": {"memory": {"command": "npx"}}})
    write(hooks_file("claude-code"), {"permissions": {"allow": ["mcp__memory"]}})
    set_up("claude-code", "--remove").ok()
    assert is_granted("claude-code")


def test_another_server_named_memory_is_granted_nothing():
    write(config("claude-code"), {"mcpServers": {"memory": {"command": "npx"}}})
    assert set_up("claude-code", "--allow").returncode == 1
    assert not is_granted("claude-code")


def test_each_grant_has_the_form_that_its_client_reads():
    write(hooks_file("claude-code"), {"permissions": {"allow": ["Bash(ls)"], "deny": ["WebFetch"]}})
    for client in GRANTS:
        set_up(client, "--allow").ok()
    permissions = {"allow": ["Bash(ls)", "mcp__memory"], "deny": ["WebFetch"]}
    assert read(hooks_file("claude-code")) == {"permissions": permissions}
    assert entry("codex")["default_tools_approval_mode"] == "approve"
    assert entry("gemini")["trust"] is entry("qwen")["trust"] is True


def test_cline_is_granted_the_tools_that_its_server_offers(start_stdio):
    set_up("cline", "--tools", "box").ok()
    set_up("cline", "--allow").ok()
    offered = start_stdio(command=command(entry("cline"))).result("tools/list")["tools"]
    assert sorted(entry("cline")["autoApprove"]) == sorted(tool["name"] for tool in offered)


def test_a_rule_to_ask_first_is_not_taken_for_a_grant():
    write(hooks_file("claude-code"), {"permissions": {"ask": ["mcp__memory"]}})
    assert "Allow the" in set_up("claude-code").ok().stdout


@pytest.mark.parametrize("client", sorted(PLACES.keys() - GRANTS.keys() - {"opencode"}))
def test_where_no_setting_can_grant_the_tools_setup_says_so(client):
    last = set_up(client, "--allow").ok().stdout.splitlines()[-1]
    assert "Allow the memory tools" in last and "--allow" not in last


@pytest.mark.parametrize(
    ("arguments", "needed"),
    [
        (["claude-code"], "Trust the folder"),
        (["gemini"], "Trust the folder"),
        (["codex", "--hooks"], "Trust the hooks with /hooks"),
        (["cursor"], "Switch the server on"),
        (["cline"], "--project"),
        (["opencode"], "Restart"),
    ],
)
def test_setup_ends_with_what_the_client_still_needs(arguments, needed):
    assert needed in set_up(*arguments).ok().stdout.rpartition("Registered")[2]
    assert needed not in set_up(*arguments, "--remove").ok().stdout


def test_codex_s_hooks_are_left_for_the_user_to_trust():
    assert "/hooks " not in set_up("codex").ok().stdout
    set_up("codex", "--hooks", "--allow").ok()
    assert list(read(config("codex"))) == ["mcp_servers"]


def test_codex_passes_on_to_the_server_the_variables_that_its_hooks_see():
    old = "[mcp_servers.memory]\ncommand = 'python3'\nargs = ['/gone/memory_mcp.py']\nenv_vars = ['MINE']\n"
    write(config("codex"), old)
    set_up("codex").ok()
    assert {"MINE", "MEMORY_MCP_PROJECT", "MEMORY_MCP_DB"} <= set(entry("codex")["env_vars"])


def test_cline_gets_a_timeout_unless_it_has_one():
    set_up("cline").ok()
    assert entry("cline")["timeout"] >= 30
    write(config("cline"), {"mcpServers": {"memory": {**entry("cline"), "timeout": 7}}})
    set_up("cline").ok()
    assert entry("cline")["timeout"] == 7


@pytest.mark.parametrize("project", ["", "shop", "customer-billing-service-backend"])
def test_the_first_250_characters_of_the_instructions_hold_the_essentials(project, start_stdio):
    """Codex shows no more until a tool is loaded."""
    opening = start_stdio("--project", project).hello["instructions"][:250]
    assert (f"`{project}`" if project else "no current project") in opening
    assert all(f"`{tool}`" in opening for tool in ("summarize", "search", "remember"))
