"""Editors start a user-level server outside the workspace. It must still know the project, or say that it has none."""

import json
from contextlib import ExitStack

import pytest

from support.chat import messages
from support.dialects import Cursor, VsCode
from support.editors import RootedServer
from support.registered import command, config, entry, set_up, write
from support.rpc import MODERN

NO_PROJECT = "no project"


@pytest.fixture
def workspace(tmp_path):
    def make(name, *, git=True):
        (tmp_path / name / (".git" if git else "")).mkdir(parents=True)
        return tmp_path / name

    return make


@pytest.fixture
def rooted(home):
    """Starts a server as VS Code does, in the home folder."""
    with ExitStack() as running:
        yield lambda roots, *flags, **how: running.enter_context(RootedServer(roots, *flags, **{"cwd": home, **how}))


@pytest.fixture
def cursor(home, start_stdio):
    """Starts the registered server as Cursor does, with or without a folder open."""
    set_up("cursor").ok()

    def start(folder):
        env = entry("cursor")["env"]
        if folder is not None:
            env = {name: value.replace("${workspaceFolder}", str(folder)) for name, value in env.items()}
        return start_stdio(command=command(entry("cursor")), env=env, cwd=home)

    return start


def decide(server, content="PostgreSQL"):
    return server.call("remember", content=content, key="database", type="decision")


def test_two_workspaces_in_cursor_keep_their_own_decisions(cursor, workspace):
    shop, blog = cursor(workspace("商 店")), cursor(workspace("blog", git=False))
    assert "商 店" in shop.hello["instructions"]
    assert NO_PROJECT not in decide(shop, "PostgreSQL") + decide(blog, "SQLite")
    assert "PostgreSQL" in shop.call("recall", key="database") and "SQLite" in blog.call("recall", key="database")


@pytest.mark.parametrize("folder", [None, ""], ids=["unexpanded", "empty"])
def test_cursor_with_no_folder_open_has_no_project(cursor, folder):
    reply = decide(cursor(folder))
    assert "[default:database]" in reply and NO_PROJECT in reply


def test_an_unexpanded_variable_names_no_project(start_stdio):
    assert "[default:database]" in decide(start_stdio("--project", "${workspaceFolderBasename}"))


def test_the_user_s_own_variables_for_cursor_are_kept():
    set_up("cursor").ok()
    write(config("cursor"), {"mcpServers": {"memory": {**entry("cursor"), "env": {"MINE": "1"}}}})
    set_up("cursor").ok()
    assert entry("cursor")["env"].pop("MINE") == "1" and "${workspaceFolder}" in entry("cursor")["env"].values()


@pytest.mark.parametrize("git", [True, False])
def test_cursor_s_hooks_and_server_agree_on_the_project(cursor, workspace, memory, git):
    shop = workspace("shop", git=git)
    assert "[shop:database]" in decide(cursor(shop))
    Cursor(shop).say("The invoices go out on Tuesdays.")
    assert len(messages(memory, "shop")) == 1


def test_vs_code_s_hooks_and_server_agree_on_the_project(rooted, workspace):
    shop = workspace("shop")
    decide(rooted([shop.as_uri()]))
    assert "PostgreSQL" in VsCode(shop).start()


def test_vs_code_is_asked_for_its_roots_and_again_when_they_change(rooted, workspace, memory):
    set_up("vscode").ok()
    assert "${" not in config("vscode").read_text("utf-8"), "with no folder open, VS Code would not start the server"
    server = rooted([workspace("商 店 100%").as_uri(), workspace("docs").as_uri()], command=command(entry("vscode")))
    assert "no current project" not in server.hello["instructions"]
    assert NO_PROJECT not in decide(server, "PostgreSQL")
    server.open(workspace("blog", git=False).as_uri())
    decide(server, "SQLite")
    server.open()
    assert NO_PROJECT in decide(server, "Redis")
    assert server.asked == 3
    decisions = {found.namespace: found.content for found in memory.list()}
    assert decisions == {"商 店 100%": "PostgreSQL", "blog": "SQLite", "default": "Redis"}


@pytest.mark.parametrize("roots", [None, [], [7], ["vscode-vfs://github/shop"]], ids=str)
def test_roots_that_name_no_folder_give_no_project(rooted, roots):
    assert NO_PROJECT in decide(rooted(roots))


def test_saves_that_come_before_the_roots_wait_for_them(rooted, workspace):
    server = rooted(None)
    calls = [
        server.message("tools/call", {"name": "remember", "arguments": {"content": key, "key": key}}) for key in "ab"
    ]
    answer = {"jsonrpc": "2.0", "id": "roots", "result": {"roots": [{"uri": workspace("shop").as_uri()}]}}
    server.send("".join(json.dumps(message) + "\n" for message in (*calls, answer)).encode())
    for call, key in zip(calls, "ab"):
        reply = server.receive()
        assert reply["id"] == call["id"] and f"[shop:{key}]" in reply["result"]["content"][0]["text"]


def test_roots_that_come_too_late_count_from_then_on(rooted, workspace):
    server = rooted(None)
    assert "[default:database]" in decide(server)
    server.send({"jsonrpc": "2.0", "id": "roots", "result": {"roots": [{"uri": workspace("shop").as_uri()}]}})
    assert "[shop:later]" in server.call("remember", content="Redis", key="later")


def test_a_save_that_is_waiting_is_not_lost_when_the_client_leaves(rooted, memory):
    server = rooted(None)
    server.send(server.message("tools/call", {"name": "remember", "arguments": {"content": "Kept", "key": "k"}}))
    assert server.close() == 0 and memory.recall("k").content == "Kept"


def test_a_client_may_refuse_to_list_its_roots(rooted):
    server = rooted(None)
    server.send({"jsonrpc": "2.0", "id": "roots", "error": {"code": -32601, "message": "Method not found"}})
    assert NO_PROJECT in decide(server)


def test_a_home_folder_under_git_does_not_hide_the_workspace(rooted, workspace, home):
    (home / ".git").mkdir()
    assert "[shop:database]" in decide(rooted([workspace("shop").as_uri()]))


@pytest.mark.parametrize("way", ["folder", "variable", "flag"])
def test_roots_are_not_asked_for_if_there_is_another_way(rooted, workspace, way):
    shop, roots = workspace("shop"), [workspace("blog").as_uri()]
    how = {"folder": {"cwd": shop}, "variable": {"env": {"CLAUDE_PROJECT_DIR": shop}}}.get(way, {})
    server = rooted(roots, *(["--project", "shop"] if way == "flag" else []), **how)
    assert "[shop:database]" in decide(server) and server.asked == 0


def test_a_server_of_the_modern_revision_sends_no_request(start_stdio):
    server = start_stdio(version=MODERN)
    server.send({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"})
    assert NO_PROJECT in decide(server)


def test_the_note_comes_only_for_a_project_type_with_nowhere_to_go(start_stdio):
    """Cline starts its servers in the root folder, and has no roots."""
    server = start_stdio(cwd="/")
    assert NO_PROJECT in decide(server)
    assert NO_PROJECT not in server.call("remember", content="I prefer tabs")
    for namespace in ("shop", "default"):
        assert NO_PROJECT not in server.call("remember", content="Redis", type="decision", namespace=namespace)
