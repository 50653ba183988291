"""Hooks do not wait for a distant store. They answer from the replica, and leave their turns to be delivered."""

import os
import time

import pytest

from support.chat import Chat, messages
from support.product import wait_for
from support.team import on_one


@pytest.fixture
def far(team, office):
    """A machine that has found its store to be 40 ms away."""
    machine = team.laptop(capture="all")
    machine.network.delay = 0.04
    machine.run("stats").ok()
    return machine


def test_hooks_use_no_network_and_the_running_server_delivers_their_turns_once(far, office):
    chat, said = far.chat(), ["Is the printer still broken?", "It is.", "From now on, always use tabs."]
    connections = far.network.connections
    assert "walrus" in chat.start()
    for number, text in enumerate(said):
        (chat.reply if number % 2 else chat.say)(text)
    assert "systemMessage" not in chat.output
    assert far.network.connections == connections and messages(office) == []
    far.stdio()
    wait_for(lambda: messages(office) == said)
    assert len(office.list(status="pending")) == 1


@on_one
def test_a_conversation_is_reminded_of_a_note_once(far):
    chat = far.chat()
    assert "printer" in chat.say("Is the printer still broken?")
    assert "[default:printer]" not in chat.say("So is the printer broken or not?")


@on_one
def test_a_running_server_refreshes_the_copy_for_hooks_that_queue_nothing(far, office):
    far.settings["capture"] = "off"
    office.remember("The otter is hungry", "otter")
    far.stdio()
    wait_for(lambda: "otter" in far.chat().start())


@on_one
def test_with_no_server_an_old_queue_is_still_delivered(far, office):
    chat = far.chat(kind=Chat)
    chat.say("Is the train late?")
    for path in far.folder.glob("*.spool/*"):
        os.utime(path, (time.time() - 60,) * 2)
    chat.reply("It is.")
    wait_for(lambda: messages(office) == ["Is the train late?", "It is."])


@on_one
def test_hooks_use_the_store_again_once_it_is_near(far, office):
    chat = far.chat()
    chat.say("Is the train late?")
    far.network.delay = 0
    wait_for(lambda: far.run("stats").ok() and not chat.reply("It is.") and "It is." in messages(office)[-1:])
    chat.say("By how much?")
    assert messages(office)[-1] == "By how much?"
