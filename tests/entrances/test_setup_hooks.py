"""`setup CLIENT --hooks`: what it writes for each client, and how --print, --remove and `doctor` cover that."""

import json
import sys

import pytest

from support.product import here
from support.registered import (
    BRIEF_SUBAGENTS,
    HOOKED_CLIENTS,
    HOOKS,
    PLACES,
    clients_files,
    config,
    hooks,
    hooks_file,
    launcher,
    read,
    set_up,
    snapshot,
    write,
)

each_client = pytest.mark.parametrize("client", HOOKED_CLIENTS)
each_with_settings = pytest.mark.parametrize("client", HOOKS)


@each_client
def test_hooks_are_registered_only_if_asked_for_and_once(client, home):
    set_up(client).ok()
    assert f"{client} hooks" not in here("doctor").ok().stdout

    assert str(hooks_file(client)) in set_up(client, "--hooks").ok().stdout
    assert f"{client} hooks: registered in {hooks_file(client)}" in here("doctor").ok().stdout
    before = snapshot(home)
    set_up(client, "--hooks").ok()
    set_up(client).ok()
    assert snapshot(home) == before


@each_client
@pytest.mark.parametrize("flags", [[], ["--hooks"]])
def test_removing_takes_out_the_server_and_the_hooks(client, flags):
    set_up(client, "--hooks").ok()
    set_up(client, "--remove", *flags).ok()
    left = [data for path, (data, _) in clients_files().items() if ".backup-" not in path.name]
    assert not any(b"launch.py" in data for data in left)
    assert client not in here("doctor").ok().stdout


@each_with_settings
def test_each_event_gets_one_short_command_string(client):
    set_up(client, "--hooks").ok()
    events = HOOKS[client][1] + ["SubagentStart"] * (client in BRIEF_SUBAGENTS)
    assert list(read(hooks_file(client))["hooks"]) == events
    for event in events:
        (hook,) = hooks(client, event)
        assert hook.keys() - {"shell"} == {"command", "timeout", *["type"] * (client != "cursor")}
        assert hook.get("shell") == ("powershell" if (client, sys.platform) == ("qwen", "win32") else None)
        assert str(launcher()) in hook["command"] and len(hook["command"].split()) < 10


def test_each_client_s_own_rules_are_kept():
    for client in HOOKS:
        set_up(client, "--hooks").ok()
    timeouts = {client: [hooks(client, event)[0]["timeout"] for event in HOOKS[client][1]] for client in HOOKS}
    assert min(timeouts.pop("gemini")) >= 5_000, "Gemini CLI counts milliseconds"
    assert min(timeouts.pop("qwen")) >= 5_000, "every version of Qwen Code reads so large a number as milliseconds"
    assert timeouts["codex"][-1] <= 3, "Codex warns of a longer one for SessionEnd"
    assert all(1 < seconds <= 60 for each in timeouts.values() for seconds in each)
    assert read(hooks_file("cursor"))["version"] == 1


@each_with_settings
def test_hooks_join_the_users_own_and_leave_without_them(client):
    reply, own = HOOKS[client][1][2], {"type": "command", "command": "say done"}
    settings = {"version": 1, "hooks": {reply: [own if client == "cursor" else {"hooks": [own]}], "Other": []}}
    path = write(hooks_file(client), settings)
    set_up(client, "--hooks").ok()
    assert [len(hooks(client, event)) for event in HOOKS[client][1]] == [1, 1, 2, 1]
    set_up(client, "--remove").ok()
    assert {name: value for name, value in read(path).items() if value} == settings


def test_a_hook_that_the_user_put_into_our_group_stays():
    set_up("claude-code", "--hooks").ok()
    settings, own = read(hooks_file("claude-code")), {"type": "command", "command": "say done"}
    settings["hooks"]["Stop"][0]["hooks"].append(own)
    path = write(hooks_file("claude-code"), settings)
    set_up("claude-code", "--remove").ok()
    assert read(path) == {"hooks": {"Stop": [{"hooks": [own]}]}}


@each_client
def test_print_shows_the_hooks_that_setup_would_write(client, home):
    shown = here("setup", client, "--hooks", "--print").ok().stdout
    assert list(home.iterdir()) == [] and f"need {launcher()}" in shown
    snippet = shown.split(f"Add the hooks to {hooks_file(client)}:\n")[1].rsplit("\n\n", 1)[0]
    set_up(client, "--hooks").ok()
    if client == "opencode":
        assert snippet == hooks_file(client).read_text("utf-8").rstrip()
    else:
        assert json.loads(snippet).items() <= read(hooks_file(client)).items()

    before = snapshot(home)
    assert f"the hooks from {hooks_file(client)}" in here("setup", client, "--print", "--remove").ok().stdout
    assert snapshot(home) == before


@pytest.mark.parametrize(
    ("client", "variable", "below"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", "settings.json"),
        ("codex", "CODEX_HOME", "hooks.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("qwen", "QWEN_HOME", "settings.json"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/plugins/memory-mcp.js"),
    ],
)
def test_hooks_follow_the_configuration_folder(client, variable, below, tmp_path):
    set_up(client, "--hooks", env={variable: tmp_path}).ok()
    assert '"hook"' in (text := (tmp_path / below).read_text("utf-8")) or " hook " in text
    assert clients_files() == {}


@pytest.mark.parametrize("client", sorted(PLACES.keys() - HOOKED_CLIENTS))
def test_a_client_without_hooks_is_told_which_have_them(client):
    done = here("setup", client, "--hooks")
    assert done.returncode == 2 and all(name in done.stderr for name in HOOKED_CLIENTS)
    assert not config(client).exists()


@each_with_settings
@pytest.mark.parametrize("text", ['{"hooks": []}', '{"hooks": {"SessionStart": 1, "sessionStart": 1}}', "{ // mine\n}"])
def test_settings_that_cannot_take_hooks_get_none_and_the_user_gets_the_text(client, text):
    path = write(hooks_file(client), text)
    done = set_up(client, "--hooks")
    assert done.returncode == 1 and f"Left {path} alone" in done.stdout and HOOKS[client][1][1] in done.stdout
    assert HOOKS[client][1][1] not in path.read_text()


def test_another_plugin_with_our_file_name_is_neither_replaced_nor_removed():
    path = write(hooks_file("opencode"), "export const Mine = async () => ({})\n")
    done = set_up("opencode", "--hooks")
    assert done.returncode == 1 and "another plugin" in done.stdout
    set_up("opencode", "--hooks", "--remove").ok()
    assert path.read_text() == "export const Mine = async () => ({})\n"


@each_with_settings
def test_doctor_reports_a_missing_hook_and_setup_restores_it(client):
    set_up(client, "--hooks").ok()
    settings, reply = read(hooks_file(client)), HOOKS[client][1][2]
    del settings["hooks"][reply]
    write(hooks_file(client), settings)
    report = here("doctor")
    assert report.returncode == 1 and f"no {reply} hook. Run `setup {client} --hooks`" in report.stdout

    set_up(client).ok()
    assert hooks(client, reply) == [], "the user may have taken it out on purpose"
    set_up(client, "--hooks").ok()
    here("doctor").ok()


@pytest.mark.parametrize("client", BRIEF_SUBAGENTS)
def test_doctor_only_warns_of_hooks_that_brief_no_subagent(client):
    set_up(client, "--hooks").ok()
    settings = read(hooks_file(client))
    del settings["hooks"]["SubagentStart"]
    write(hooks_file(client), settings)
    assert "no SubagentStart hook" in here("doctor").ok().stdout
    set_up(client, "--hooks").ok()
    assert "SubagentStart" not in here("doctor").ok().stdout


def test_doctor_reports_a_plugin_that_opencode_2_refuses_and_setup_renews_it():
    set_up("opencode", "--hooks").ok()
    path = hooks_file("opencode")
    current = path.read_text("utf-8")
    write(path, current.partition("export default")[0] + "export const MemoryPlugin = server\n")
    report = here("doctor")
    assert report.returncode == 1 and "out of date" in report.stdout and "`setup opencode --hooks`" in report.stdout
    set_up("opencode", "--hooks").ok()
    assert path.read_text("utf-8") == current
    here("doctor").ok()


@each_client
def test_doctor_reports_a_missing_launcher_and_setup_restores_it(client):
    set_up(client, "--hooks").ok()
    launcher().unlink()
    report = here("doctor")
    assert report.returncode == 1 and report.stdout.count(f"{launcher()} is gone") == 2
    set_up(client).ok()
    here("doctor").ok()


def test_doctor_reports_a_missing_interpreter(tmp_path):
    set_up("gemini").ok()
    settings = read(config("gemini"))
    settings["mcpServers"]["memory"]["command"] = str(tmp_path / "python")
    write(config("gemini"), settings)
    report = here("doctor")
    assert report.returncode == 1 and f"{tmp_path / 'python'} is gone" in report.stdout
