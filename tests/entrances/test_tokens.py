"""`serve` makes a token, and a saved token or key goes only to its own URL. Every server here is on loopback."""

import json
import os

import pytest

from memory_mcp import InputError, Memory
from support.chat import ChatHere
from support.http_server import OWN_TOKEN
from support.loopback import Loopback, held_port, reverse_proxy
from support.product import here
from support.registered import set_up

SAVED = "saved-token-4711"
STRANGER = {"Authorization": None}


@pytest.fixture
def served(start_server):
    return start_server(token=OWN_TOKEN)


@pytest.fixture
def recorder():
    """Makes servers that refuse everything, and keep what they were sent."""
    servers = [Loopback(lambda _: (400, {}, b"{}")) for _ in range(2)]
    with servers[0], servers[1]:
        yield servers


def save(home, **settings):
    (home / ".memory-mcp").mkdir(exist_ok=True)
    (home / ".memory-mcp" / "settings.json").write_text(json.dumps(settings))


def test_by_default_a_stranger_gets_nothing_directly_or_through_a_proxy(served):
    served.api("remember", content="zebra")
    assert len(served.token) >= 32 and "zebra" in served.get("/export").text
    assert served.get("/export", STRANGER).status == served.post("/mcp", {}, STRANGER).status == 401
    with reverse_proxy(served.port) as proxy:
        done = here("export", "--url", proxy.url)
    assert done.returncode and "zebra" not in done.stdout and served.token not in proxy.everything_seen
    assert served.token not in "".join(served.get(path, STRANGER).text for path in ("/", "/health", "/metrics"))


def test_the_token_is_kept_in_a_private_file(served, home):
    path = home / ".memory-mcp" / "tokens.json"
    assert served.token in path.read_text()
    assert os.name == "nt" or path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("url", ["http://127.0.0.1:{}", "http://127.0.0.1:{}/", "http://127.0.0.1:{}/mcp"])
def test_the_users_own_commands_hooks_and_servers_find_it(served, url, start_stdio, tmp_path):
    env = {"MEMORY_MCP_URL": url.format(served.port)}
    here("remember", "I keep zebras", env=env).ok()
    assert "zebras" in start_stdio(env=env).call("search", query="zebras")
    assert "zebras" in ChatHere(tmp_path / "shop", env).start()


def test_another_account_does_not(served, tmp_path):
    done = here("export", env={"MEMORY_MCP_URL": served.url, "HOME": tmp_path, "USERPROFILE": tmp_path})
    assert done.returncode == 1 and "MEMORY_MCP_AUTH_TOKEN" in done.stderr


def test_a_client_that_started_first_finds_it_too(start_server, start_stdio):
    with held_port() as port:
        client = start_stdio(env={"MEMORY_MCP_URL": f"http://127.0.0.1:{port}"})
    start_server("--port", port, token=OWN_TOKEN).api("remember", content="I keep zebras")
    assert "zebras" in client.call("search", query="zebras")


def test_a_restart_keeps_the_token_and_another_server_has_its_own(served, start_server):
    other = start_server(token=OWN_TOKEN)
    served.close()
    assert start_server("--port", served.port, token=OWN_TOKEN).token == served.token != other.token


@pytest.mark.parametrize("damage", ["", "{oops", "[1]", "7"])
def test_a_damaged_file_of_tokens_is_replaced(home, start_server, damage):
    (home / ".memory-mcp").mkdir()
    (home / ".memory-mcp" / "tokens.json").write_text(damage)
    assert here("stats", "--url", start_server(token=OWN_TOKEN).url).returncode == 0


def test_a_token_that_the_user_gave_is_neither_printed_nor_kept(start_server, home):
    server = start_server(token=SAVED)
    assert server.api("stats")["entries"] == 0
    assert SAVED not in server.stderr and not (home / ".memory-mcp" / "tokens.json").exists()


def test_running_open_cannot_go_with_a_token():
    with held_port(listening=True) as port:
        done = here("serve", "--no-token", "--port", port, env={"MEMORY_MCP_AUTH_TOKEN": SAVED})
    assert done.returncode == 2 and "--no-token" in done.stderr


# ---- Saved tokens and keys


@pytest.mark.parametrize("way", ["command", "flag", "hook", "doctor"])
def test_a_saved_token_goes_only_to_its_own_url(home, recorder, tmp_path, way):
    own, other = recorder
    save(home, url=own.url, auth_token=SAVED)
    for url in (f"{own.url}/", other.url):
        if way == "hook":
            ChatHere(tmp_path / "shop", {"MEMORY_MCP_URL": url}).start()
        elif way == "flag":
            here("stats", "--url", url)
        else:
            here("stats" if way == "command" else way, env={"MEMORY_MCP_URL": url})
    assert SAVED in own.everything_seen
    assert other.seen and SAVED not in other.everything_seen


def test_a_token_that_was_saved_for_serving_goes_nowhere(home, recorder):
    save(home, auth_token=SAVED)
    here("stats", env={"MEMORY_MCP_URL": recorder[0].url})
    assert recorder[0].seen and SAVED not in recorder[0].everything_seen


@pytest.mark.parametrize(("use", "words"), [("embed", ["embed"]), ("review", ["review", "--all"])])
def test_a_saved_key_goes_only_to_its_own_endpoint(home, memory, recorder, use, words):
    own, other = recorder
    memory.remember("Something to embed")
    save(home, **{f"{use}_url": own.url, f"{use}_model": "model", f"{use}_key": SAVED})
    for project, env in (("shop", {f"MEMORY_MCP_{use.upper()}_URL": other.url}), ("blog", {})):
        with Memory(memory.stats()["path"], upkeep=False, isolated=True, project=project) as talker:
            talker.record("chat", "user", f"The {project} deploys on Tuesdays.")
        here(*words, "--project", project, env=env)
    assert SAVED in own.everything_seen
    assert other.seen and SAVED not in other.everything_seen


def test_setting_up_another_server_drops_the_token_of_the_first(home, recorder):
    own, other = recorder
    set_up("cursor", "--url", own.url, "--auth-token", SAVED)
    assert SAVED in (home / ".memory-mcp" / "settings.json").read_text()
    set_up("cursor", "--url", other.url)
    here("stats")
    assert other.seen and SAVED not in other.everything_seen


# ---- The library


@pytest.mark.parametrize("way", ["variable", "saved"])
def test_the_library_refuses_a_url_unless_it_is_given_a_file(home, db, recorder, monkeypatch, tmp_path, way):
    url = recorder[0].url.replace("//", "//me:hunter2x@")
    if way == "saved":
        save(home, url=url)
    else:
        monkeypatch.setenv("MEMORY_MCP_URL", url)
    with pytest.raises(InputError, match="MEMORY_MCP_URL") as refusal:
        Memory()
    assert "hunter2x" not in str(refusal.value) and not db.exists()
    with Memory(tmp_path / "own.db", upkeep=False) as memory:
        assert memory.remember("Local, as asked", "k").entry.version == 1
    assert recorder[0].seen == []
