"""With MEMORY_MCP_SYNC_DIR, a running server syncs by itself."""

import os

import pytest

from support.chat import Chat
from support.product import wait_for


@pytest.fixture
def env(laptop, folder):
    return laptop.env | {"MEMORY_MCP_SYNC_DIR": folder}


def test_it_syncs_at_its_start_after_a_change_on_either_side_and_at_its_end(laptop, desktop, env, start_stdio):
    desktop.memory.remember("Before the start", "first")
    desktop.sync()
    server = start_stdio(env=env)
    wait_for(lambda: "[default:first]" in laptop.texts())
    desktop.memory.remember("From the desktop", "second")
    desktop.sync()
    server.call("remember", content="From the laptop", key="third")
    wait_for(lambda: desktop.sync() and "[default:third]" in desktop.texts())
    assert "From the desktop" in server.call("recall", key="second")
    server.call("remember", content="At the last moment", key="fourth")
    assert server.close() == 0
    desktop.sync()
    assert len(desktop.texts()) == 4 and desktop.texts() == laptop.texts()


def test_a_folder_that_comes_later_is_found_and_a_bad_file_is_reported(laptop, desktop, env, tmp_path, start_server):
    stick = tmp_path / "stick"
    server = start_server(env=env | {"MEMORY_MCP_SYNC_DIR": stick})
    server.api("remember", content="eggs", key="list")
    assert server.api("stats")["problems"] == [] and not stick.exists()
    (desktop.folder / "old.memory.jsonl").write_text("half")
    desktop.memory.remember("A lamp", "lamp")
    desktop.sync()
    desktop.folder.rename(stick)
    assert "old.memory.jsonl" in wait_for(lambda: server.api("stats")["problems"])[0]
    assert "[default:lamp]" in laptop.texts()


def test_a_folder_that_hangs_holds_up_no_hook_no_call_and_no_exit(laptop, env, folder, start_stdio):
    os.mkfifo(folder / "slow.memory.jsonl")  # whoever opens it waits, as for a file that is still in the cloud
    server = start_stdio(env=env)
    server.call("remember", content="The walrus is asleep", key="walrus")
    chat = Chat(laptop.home / "shop", env)
    assert "walrus" in chat.start()
    chat.say("Remember that I prefer tabs.")
    chat.end()
    assert "tabs" in server.call("list", status="pending") + server.call("list")
    assert server.close() == 0


def test_two_servers_on_one_machine_write_one_file(desktop, env, folder, start_stdio):
    servers = [start_stdio(env=env) for _ in range(2)]
    for number, server in enumerate(servers):
        server.call("remember", content=f"From server {number}", key=f"note{number}")
    assert [server.close() for server in servers] == [0, 0]
    assert len(list(folder.iterdir())) == 1
    assert desktop.sync()["received"] == 2
