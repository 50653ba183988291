"""An earlier release, still running or started again after an upgrade, is told why it is refused and harms nothing."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from memory_mcp import Memory
from support.chat import messages
from support.old_store import tables_of, upgrade_backups
from support.product import run, wait_for
from support.reading import keys
from support.soundness import assert_sound

NEWER = "newer memory_mcp.py"


@pytest.fixture
def old_server(old, start_stdio):
    server = start_stdio("--backup-hours", "0", command=old.command)
    assert "[default:walrus]" in server.call("search", query="walrus")
    return server


def test_a_running_server_s_writes_are_refused(old, old_server, db):
    Memory(db, upkeep=False).close()
    writes = {
        "remember": {"content": "The walrus woke", "key": "walrus"},
        "forget": {"key": "walrus"},
        "rollback": {"key": "[shop:port]"},
        "link": {"key": "k1", "to": "k2"},
        "import": {"json": '{"entries": [{"content": "An otter"}]}'},
    }
    for tool, arguments in writes.items():
        assert NEWER in old_server.call_error(tool, **arguments), tool
    reply = old_server.result("tools/call", {"name": "recall", "arguments": {"key": "walrus"}})["content"][0]["text"]
    assert "The walrus is asleep" in reply or NEWER in reply
    assert old_server.close() == 0
    old.assert_upgraded(db)


def test_every_save_that_it_acknowledged_is_in_the_upgraded_store(old_server, db, cli):
    saved = []

    def save_until_refused():
        while True:
            arguments = {"content": f"鸚鵡 {len(saved)}", "key": f"p{len(saved)}"}
            result = old_server.result("tools/call", {"name": "remember", "arguments": arguments})
            if result["isError"]:
                return result["content"][0]["text"]
            saved.append(arguments["key"])

    with ThreadPoolExecutor(1) as pool:
        refusal = pool.submit(save_until_refused)
        try:
            wait_for(lambda: saved)
            cli("stats").ok()
            assert NEWER in refusal.result(60)
        finally:
            old_server.close()
    assert_sound(db)
    with Memory(db, upkeep=False) as memory:
        assert [key for key in saved if keys(memory.search(f"鹦鹉 {key[1:]}", limit=500)).count(key) != 1] == []
    assert len(tables_of(upgrade_backups(db)[0])["entries"]) == len(tables_of(db)["entries"]), "the backup lacks some"


def test_its_commands_are_refused(old, db):
    Memory(db, upkeep=False).close()
    for arguments in (["remember", "An otter"], ["search", "walrus"], ["backup"], ["restore", old.path]):
        done = run([*old.command, *arguments])
        assert (done.returncode, NEWER in done.stderr) == (1, True), arguments
    old.assert_upgraded(db)


def test_the_turn_that_its_hook_queues_is_stored(old, db, start_stdio):
    with Memory(db, upkeep=False) as memory:
        event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Why is the walrus asleep?"}
        run([*old.command, "hook"], stdin=event).ok()
        assert messages(memory) == []
        start_stdio()
        assert wait_for(lambda: messages(memory)) == [event["prompt"]]


def test_it_can_go_back_to_the_backup(old, db, tmp_path):
    Memory(db, upkeep=False).close()
    command = [*old.command, "--db", tmp_path / "back.db"]
    run([*command, "restore", upgrade_backups(db)[0]]).ok()
    assert "[shop:port]" in run([*command, "search", "訂單"]).ok().stdout
