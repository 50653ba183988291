"""A team goes from 1.1.0 to this release one machine at a time, and one of them may be offline."""

import re
from pathlib import Path

import pytest

from support import released
from support.chat import messages
from support.importing import write
from support.notebook import held
from support.old_store import DIED, PRESENT_SCHEMA, VICTIM, places_to_die, version_of
from support.product import python_command, run, wait_for
from support.relay import Relay
from support.soundness import assert_sound
from support.stdio_server import StdioServer
from support.team import BEHIND, contents, on_one

ALARM = "The warehouse alarm is serviced by Heron Security"
ABOUT_ALARM, OTHER = f"{ALARM}. Can you draft a letter?", "Why is the checkout test flaky?"
FILLING = """
import memory_mcp
with memory_mcp.Memory(upkeep=False, project="shop") as memory:
    for session, text in enumerate(sys.argv[2:]):
        memory.record(str(session), "user", text)
    memory.remember(sys.argv[1], "[shop:alarm]", tags=["trial"])
    memory.remember("The tills close at six", "[shop:tills]")
"""


def fill(machine):
    run(released.python_command(FILLING, ALARM, ABOUT_ALARM, OTHER, version="1.1.0"), env=machine.env).ok()
    return machine


@pytest.fixture
def old(team):
    """A machine on which 1.1.0 has written two notes, and two messages of which one repeats a note."""
    return fill(team.machine(capture="all"))


@pytest.fixture
def laptop(team):
    """The same, with a `network` that can fail."""
    network = team.enter_context(Relay(team.engine.port))
    machine = team.machine(team.engine.url(port=network.port, **team.engine.UNENCRYPTED), capture="all")
    machine.network = network
    return fill(machine)


def test_a_replica_is_upgraded_in_place_and_agrees_with_a_new_one(old, team):
    old.run_released("forget", "[shop:alarm]").ok()
    memory = old.open()
    assert version_of(old.replica) == PRESENT_SCHEMA
    assert messages(memory) == messages(team.open()) == [OTHER]
    team.assert_agreed(memory)
    memory.remember("The tills close at seven", "[shop:tills]")
    team.assert_agreed(memory)
    team.open().rollback("[shop:alarm]")
    assert messages(memory) == [ABOUT_ALARM, OTHER]
    assert list(old.folder.rglob("*before-rebuild*")) == []
    assert_sound(old.replica)


def test_the_old_release_goes_on_until_the_first_write_and_is_then_refused(old, team):
    memory = team.open()
    assert contents(memory.search("tills")) == ["The tills close at six"]
    old.run_released("forget", "[shop:alarm]").ok()
    assert messages(memory) == [OTHER]
    memory.remember("The tills close at seven", "[shop:tills]")
    for arguments in (["remember", "An otter"], ["forget", "[shop:tills]"], ["search", "tills"]):
        done = old.run_released(*arguments)
        assert (done.returncode, "Upgrade memory_mcp.py" in done.stderr) == (1, True), arguments
    assert held(memory, type="note") == ["The tills close at seven"]
    assert messages(team.open()) == [OTHER]
    team.assert_agreed(memory, old.open())


@on_one
def test_what_the_old_release_brings_back_meanwhile_is_shown_on_every_machine(old, team):
    old.run_released("forget", "[shop:alarm]").ok()
    memory = team.open()
    assert messages(memory) == [OTHER]
    old.run_released("rollback", "[shop:alarm]").ok()
    assert messages(memory) == messages(team.open()) == [ABOUT_ALARM, OTHER]
    memory.remember("The tills close at seven", "[shop:tills]")
    team.assert_agreed(memory)


@on_one
def test_a_late_upgrade_does_not_hide_again_what_a_teammate_brought_back(old, team):
    old.run_released("forget", "[shop:alarm]").ok()
    first = team.open()
    first.rollback("[shop:alarm]")
    late = old.open()
    late.remember("The tills close at seven", "[shop:tills]")
    assert messages(late) == messages(first) == [ABOUT_ALARM, OTHER]
    team.assert_agreed(first, late)


@on_one
def test_a_late_upgrade_hides_nothing_that_was_said_after_the_first(old, team):
    old.run_released("forget", "[shop:alarm]").ok()
    first = team.open(project="shop", capture="all")
    first.record("later", "user", again := f"{ALARM}. Is that still so?")
    late = old.open()
    late.remember("The tills close at seven", "[shop:tills]")
    assert messages(late) == messages(first) == [OTHER, again]
    team.assert_agreed(first, late)


@on_one
def test_a_late_upgrade_does_not_bring_back_what_a_teammate_purged(old, team):
    old.run_released("forget", "[shop:alarm]").ok()
    first = team.open()
    first.purge("[shop:alarm]")
    late = old.open()
    late.remember("The tills close at seven", "[shop:tills]")
    assert "Heron" not in str(team.records())
    assert "Heron" not in str(team.assert_agreed(first, late))


@on_one
def test_a_purge_names_the_copy_from_before_the_upgrade(old):
    reply = old.run("forget", "[shop:alarm]", "--purge").ok().stdout
    copies = list(old.folder.rglob("*before-upgrade*"))
    assert [copy.name for copy in copies if copy.name not in reply] == []
    assert b"Heron" not in old.replica.read_bytes()


@on_one
def test_an_old_bulk_forget_is_undone_from_another_machine(old, team):
    batch = re.search(r"--batch (\w+)", old.run_released("forget", "--tag", "trial", "--yes").ok().stdout)[1]
    upgraded, other = old.open(), team.open()
    upgraded.remember("The tills close at seven", "[shop:tills]")
    assert other.undo(batch) == {"count": 1, "skipped": 0}
    assert upgraded.recall("[shop:alarm]").content == ALARM
    assert messages(upgraded) == [ABOUT_ALARM, OTHER]
    team.assert_agreed(upgraded, other)


@on_one
def test_a_replica_still_knows_its_imported_files(old, team):
    notes = write(old.home / "notes.md", "- Refunds need a second approval\n- 日志保留七天\n")
    old.run_released("import", notes, "--namespace", "docs").ok()
    write(notes, "- 日志保留七天\n")
    assert old.run("import", notes, "--sync", "--json").json()["retired"] == 1
    assert held(team.open(), namespace="docs") == ["日志保留七天"]
    assert str(old.home) not in str(team.records())


def test_offline_it_is_upgraded_and_its_queue_is_delivered_later(laptop, team):
    laptop.run_released("forget", "[shop:alarm]").ok()
    prompt = "Where do the parcels wait?"
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": prompt}
    with laptop.network.refusing():
        assert (
            "Queued" in laptop.run_released("remember", "The tills close at seven", "--key", "[shop:tills]").ok().stdout
        )
        laptop.run_released("hook", stdin=event, env={"MEMORY_MCP_PROJECT": "shop"}).ok()
        memory = laptop.open()
        assert version_of(laptop.replica) == PRESENT_SCHEMA
        hits = memory.search("tills")
        assert (contents(hits), BEHIND in hits.notice) == (["The tills close at seven"], True)
        assert messages(memory) == [OTHER]
        assert memory.remember("The tills close at eight", "[shop:tills]").queued
    assert [text.split()[-1] for text in contents(memory.history("[shop:tills]"))] == ["eight", "seven", "six"]
    assert messages(team.open()) == [OTHER, prompt]
    assert list(laptop.folder.glob("*.spool/*")) == []
    team.assert_agreed(memory)


@on_one
def test_an_old_server_on_the_same_machine_is_refused_and_harms_nothing(old, team):
    server = team.enter_context(StdioServer(command=released.command("1.1.0"), env=old.env))
    assert "[shop:tills]" in server.call("search", query="tills")
    memory = old.open()
    assert "newer memory_mcp.py" in server.call_error("remember", content="The tills never close", key="[shop:tills]")
    assert server.close() == 0
    assert memory.recall("[shop:tills]").version == 1
    team.assert_agreed(memory)


@on_one
def test_a_hook_that_comes_first_keeps_its_turn(old, team):
    old.chat().say(prompt := "Where do the parcels wait?")
    memory = old.open()
    assert wait_for(lambda: prompt in messages(memory))
    assert messages(team.open()) == [ABOUT_ALARM, OTHER, prompt]


@on_one
def test_a_killed_upgrade_of_a_replica_still_hides_what_was_forgotten(old, team):
    old.run_released("forget", "[shop:alarm]").ok()
    replica, stored = old.replica, team.records()
    original = replica.read_bytes()

    def open_afresh(place):
        for path in filter(Path.is_file, old.folder.glob(f"{replica.name}?*")):
            path.unlink()
        replica.write_bytes(original)
        return run(python_command(VICTIM, "", place), env=old.env)

    for place in places_to_die(open_afresh(-1).ok().stdout.splitlines()):
        assert open_afresh(place).returncode == DIED
        with old.open() as memory:
            assert messages(memory) == [OTHER], place
        assert_sound(replica)
    assert team.records() == stored
