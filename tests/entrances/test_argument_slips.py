"""Slips that models and settings files make: Python's lists, respelled namespaces, stale details, unexpanded paths."""

import pytest

from memory_mcp import Memory
from support import released
from support.importing import write
from support.notebook import repository
from support.product import here, run
from support.stdio_server import StdioServer
from support.talks import briefing

# ---- Lists


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ("['ops', 'billing']", ("ops", "billing")),
        ("['运维','账单',]", ("运维", "账单")),
        ("('ops', 'billing')", ("ops", "billing")),
        ("('ops',)", ("ops",)),
        ("{'ops'}", ("ops",)),
        ("[ops, billing]", ("ops", "billing")),
        ("""['ops', "don't"]""", ("ops", "don't")),
        ("[\n  'ops',\n  'billing'\n]", ("ops", "billing")),
        ("'ops', 'billing'", ("ops", "billing")),
        ("[‘运维’，‘账单’]", ("运维", "账单")),
        ("c++, rock 'n' roll, a[0]", ("c++", "rock 'n' roll", "a[0]")),
    ],
    ids=str,
)
def test_a_list_written_as_python_writes_it(memory, sent, meant):
    assert sorted(memory.remember("Tagged note", "k", tags=sent).entry.tags) == sorted(meant)
    assert len(memory.list(tags=sent)) == 1


def test_such_a_list_through_a_tool_a_command_and_a_file(stdio, memory, tmp_path):
    stdio.call("remember", content="By tool", tags="['ops', 'a']", keywords="['invoice', '发票']")
    here("remember", "By command", "--tags", "['ops', 'b']").ok()
    here("import", write(tmp_path / "n.csv", "content,tags\nBy pandas,\"['ops', 'c']\"\n")).ok()
    assert len(memory.list(tags=["ops"])) == 3
    assert memory.search("发票")[0].entry.keywords == ("invoice", "发票")


# ---- Namespaces


@pytest.mark.parametrize(
    ("existing", "sent"),
    [
        ("Shop-Api", "shop-api"),
        ("shop-api", "shop_api"),
        ("shop_api", "SHOP-API"),
        ("订单-api", "订单_API"),
        ("shop-api", "Shop Api"),
    ],
)
def test_a_save_names_the_namespace_that_was_probably_meant(memory, existing, sent):
    memory.remember("Orders use UUIDs", namespace=existing)
    assert existing in here("remember", "Carts expire hourly", "--namespace", sent).ok().stdout


def test_so_does_a_save_by_address(stdio, memory):
    memory.remember("Orders use UUIDs", namespace="Shop-Api")
    assert "Shop-Api" in stdio.call("remember", content="Carts expire hourly", key="[shop_api:carts]")


def test_so_does_the_first_save_in_a_project(start_stdio, tmp_path):
    server = start_stdio(cwd=repository(tmp_path / "Shop-Api"))
    reply = server.call("remember", content="Carts expire hourly", namespace="shop-api")
    assert "Shop-Api" in reply or "Carts expire" in briefing(tmp_path / "Shop-Api")


def test_so_does_a_save_to_default_spelled_otherwise(memory):
    memory.remember("Takes tea")
    assert "default" in here("remember", "Likes short answers", "--namespace", "Default").ok().stdout


@pytest.mark.parametrize("command", [["search", "orders"], ["list"], ["recall", "ids"]], ids=str)
def test_so_does_a_reading_that_finds_nothing(memory, command):
    memory.remember("Orders use UUIDs", "ids", namespace="Shop-Api")
    done = here(*command, "--namespace", "shop_api")
    assert "Shop-Api" in done.stdout + done.stderr


def test_so_does_an_import(memory, tmp_path):
    memory.remember("Orders use UUIDs", namespace="Shop-Api")
    assert (
        "Shop-Api" in here("import", write(tmp_path / "a.md", "- Carts expire"), "--namespace", "shop_api").ok().stdout
    )


def test_another_namespace_is_not_named(memory):
    memory.remember("Orders use UUIDs", namespace="shop-api")
    assert "shop-api" not in here("remember", "Carts expire hourly", "--namespace", "shop-app").ok().stdout


# ---- Details


@pytest.mark.parametrize(
    "details", ["Monday was picked since QA is in", {"原因": "周一测试在岗"}], ids=["text", "object"]
)
def test_a_correction_says_that_the_old_details_were_kept(stdio, memory, details):
    memory.remember("Ship on Monday", "k", details=details)
    assert "details" in stdio.call("remember", key="k", content="Ship on Thursday")
    assert "details" in here("remember", "周五发布", "--key", "k").ok().stdout
    assert memory.recall("k").details == details


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, {"content": "Ship on Thursday"}),
        ({"details": "QA is in"}, {"content": "Ship on Thursday", "details": "QA has moved"}),
        ({"details": "QA is in"}, {"content": "Ship on Monday", "tags": ["release"]}),
    ],
    ids=["none", "new ones", "same content"],
)
def test_details_that_cannot_be_stale_are_not_mentioned(stdio, memory, old, new):
    memory.remember("Ship on Monday", "k", **old)
    assert "details" not in stdio.call("remember", key="k", **new)


# ---- Paths


def stray(root):
    return [path for path in root.rglob("*") if set(path.name) & set("$%{~")]


@pytest.mark.parametrize("form", ["${HOME}", "$HOME", "~", "%USERPROFILE%", "${env:HOME}", "${userHome}", "$env:HOME"])
def test_a_variable_for_the_home_folder_is_expanded_or_refused(home, form):
    done = here("remember", "a fact", env={"MEMORY_MCP_DB": f"{form}/notes/memory.db"})
    assert stray(home.parent) == []
    assert (home / "notes" / "memory.db").exists() or (done.returncode and form in done.stderr)


@pytest.mark.parametrize("form", ["${workspaceFolder}", "$NOT_SET", "${NOT_SET}", "%NOT_SET%", "${user_config.folder}"])
def test_a_variable_that_is_not_set_is_refused_by_name(home, form):
    done = here("remember", "a fact", "--db", f"{form}/memory.db")
    assert done.returncode and form in done.stderr
    assert list(home.parent.rglob("*.db")) == []


def test_a_variable_that_is_empty_does_not_lead_to_another_folder(home, tmp_path):
    done = here("remember", "a fact", "--db", f"${{EMPTY}}{tmp_path}/memory.db", env={"EMPTY": ""})
    assert done.returncode and "EMPTY" in done.stderr


def test_the_library_and_a_server_expand_it_too(home):
    with Memory("${HOME}/记忆/memory.db", upkeep=False) as memory:
        memory.remember("a fact", "k")
    with StdioServer("--db", "$HOME/记忆/memory.db") as server:
        assert "a fact" in server.call("recall", key="k")
    assert stray(home.parent) == []


def test_other_paths_are_expanded_too(home, memory):
    memory.remember("a fact")
    here("backup", env={"MEMORY_MCP_BACKUP_DIR": "${HOME}/copies"}).ok()
    here("backup", "${HOME}/copy.db").ok()
    here("export", "${HOME}/all.json").ok()
    here("import", "${HOME}/all.json").ok()
    assert stray(home.parent) == []
    assert list(home.glob("copies/*.db")) and (home / "copy.db").exists()


def test_a_hook_with_such_a_path_ends_quietly_and_doctor_explains(home, tmp_path):
    env = {"MEMORY_MCP_DB": "${NOT_SET}/memory.db"}
    event = {
        "hook_event_name": "UserPromptSubmit",
        "session_id": "s",
        "cwd": str(tmp_path),
        "prompt": "Always use tabs",
    }
    here("hook", stdin=event, env=env).ok()
    done = here("doctor", env=env)
    assert "NOT_SET" in done.stdout + done.stderr
    assert stray(home.parent) == []


@pytest.mark.parametrize("name", ["100% done", "50%-60%", "US$", "$5 plans", "a%20b%20c", "%E8%AE%B0%E5%BF%86"])
def test_a_sign_that_is_no_variable_is_part_of_the_name(tmp_path, name):
    here("remember", "a fact", "--db", tmp_path / name / "memory.db").ok()
    assert (tmp_path / name / "memory.db").exists()


def test_an_existing_folder_with_such_a_name_is_meant(tmp_path):
    (tmp_path / "$work").mkdir()
    here("remember", "a fact", "--db", tmp_path / "$work" / "memory.db").ok()
    here("import", write(tmp_path / "$route.md", "- Another fact"), "--db", tmp_path / "$work" / "memory.db").ok()
    assert (tmp_path / "$work" / "memory.db").exists()


@pytest.mark.parametrize("form", ["${HOME}", "${workspaceFolder}"])
def test_a_store_that_1_0_0_made_under_such_a_name_still_opens(home, form):
    env = {"MEMORY_MCP_DB": f"{form}/notes/memory.db"}
    run([*released.command(), "remember", "a fact"], env=env).ok()
    assert "a fact" in here("list", env=env).ok().stdout
    assert not (home / "notes").exists()
