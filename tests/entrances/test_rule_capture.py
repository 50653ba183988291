"""The caller's capture mode decides what is kept of a conversation, and what leaves the machine."""

import pytest

from support.chat import messages
from support.entrances import Command, every_entrance_with_sets
from support.loopback import reverse_proxy
from support.product import here

CHATTER, FACT = "The zebra crossing was repainted.", "We decided to use NATS for orders."
KEPT = {"all": {"chatter", "fact"}, "facts": {"fact"}, "off": set()}


def through_the_tool(env, text):
    caller = Command()
    caller.env = env
    caller.call("memory_cache_message", role="user", content=text)


def through_the_hook(env, text):
    here("hook", stdin={"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": text}, env=env).ok()


def kept_in(export):
    return {name for name, text in (("chatter", CHATTER), ("fact", FACT)) if text in export}


@every_entrance_with_sets
@pytest.mark.parametrize("mode", KEPT)
def test_the_mode_rules_a_logged_message(enter, memory, mode):
    caller = enter(project="shop", capture=mode)
    reply = caller.json("memory_cache_message", role="user", content=CHATTER)
    caller.call("memory_cache_message", role="user", content=FACT)
    assert kept_in(here("export").ok().stdout) == KEPT[mode]
    assert messages(memory, "shop") == ([CHATTER, FACT] if mode == "all" else [])
    assert (reply["id"] is not None, reply["role"]) == (mode == "all", "user")


@pytest.mark.parametrize("mode", KEPT)
def test_the_mode_rules_a_hook(mode):
    for text in (CHATTER, FACT):
        through_the_hook({"MEMORY_MCP_CAPTURE": mode}, text)
    assert kept_in(here("export").ok().stdout) == KEPT[mode]


@pytest.mark.parametrize("send", [through_the_tool, through_the_hook])
@pytest.mark.parametrize("mode", [*KEPT, None])
def test_a_forwarding_client_sends_only_what_its_mode_keeps(start_server, mode, send):
    server = start_server("--tools", "all")
    with reverse_proxy(server.port) as wire:
        for text in (CHATTER, FACT):
            send({"MEMORY_MCP_URL": wire.url, "MEMORY_MCP_CAPTURE": mode}, text)
    assert kept_in(wire.everything_seen) == kept_in(server.get("/export").text) == KEPT[mode or "facts"]
    assert any(entry["type"] == "message" for entry in server.get("/export").json()["entries"]) == (mode == "all")
