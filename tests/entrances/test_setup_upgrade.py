"""The entries that release 1.0.0 wrote go on working once its script is replaced, and `setup` upgrades them."""

import shutil

import pytest

from support import released
from support.product import here, run
from support.registered import (
    HOOKS,
    PLACES,
    command,
    config,
    copy_script,
    entry,
    fire,
    hooks,
    hooks_file,
    read,
    server_command,
    set_up,
    write,
)

EVENTS = HOOKS["claude-code"][1]


def old_setup(*arguments):
    run([*released.command(), "setup", *arguments]).ok()


def test_old_entries_run_the_new_script(tmp_path, start_stdio):
    script = shutil.copy(released.script(), tmp_path)
    run([released.command()[0], script, "setup", "claude-code", "--hooks"]).ok()
    assert "args" in hooks("claude-code", "Stop")[0]
    fire("UserPromptSubmit", prompt="Remember that the walrus sleeps at noon.")

    copy_script(tmp_path / "memory_mcp.py")
    server = start_stdio(command=command(entry("claude-code")))
    assert "noon" in server.call("search", query="walrus", also=["海象"])
    assert "walrus" in fire("SessionStart", session_id="two", source="startup").stdout
    assert fire("SessionStart", session_id="two", source="resume").stdout == "", "which only the new script knows"
    report = here("doctor").ok().stdout
    assert "claude-code hooks: registered" in report and "a hook failed" not in report


@pytest.mark.parametrize("client", PLACES)
def test_an_old_server_entry_is_upgraded_and_keeps_its_choices(client):
    old_setup(client, "--tools", "all", "--project", "商店")
    set_up(client).ok()
    upgraded = entry(client)
    assert command(upgraded) == server_command("--tools", "all", "--project", "商店")

    config(client).unlink()
    set_up(client, "--tools", "all", "--project", "商店").ok()
    assert upgraded == entry(client)


@pytest.mark.parametrize("flags", [[], ["--hooks"]])
def test_old_hooks_are_upgraded_in_place(flags, memory):
    own = {"type": "command", "command": "python3", "args": ["-c", "print()"]}
    path = write(hooks_file("claude-code"), {"hooks": {"PreToolUse": [{"hooks": [own]}]}})
    old_setup("claude-code", "--hooks")
    set_up("claude-code", *flags).ok()
    for event in EVENTS:
        (hook,) = hooks("claude-code", event)
        assert "args" not in hook and "launch.py hook" in hook["command"]
    assert hooks("claude-code", "PreToolUse") == [own] and "import" not in path.read_text("utf-8")
    fire("UserPromptSubmit", prompt="The walrus sleeps at noon.")
    fire("Stop", last_assistant_message="Good to know.")
    assert memory.search("walrus")


def test_old_entries_are_removed():
    old_setup("claude-code", "--hooks")
    set_up("claude-code", "--remove").ok()
    assert read(hooks_file("claude-code")) == {} and read(config("claude-code")) == {"mcpServers": {}}
