"""What `sync FOLDER` carries, what it keeps back, and what it says."""

import re

import pytest

from memory_mcp import Memory, MemoryMCPError
from support.chat import ChatHere, everything_on_disk, messages
from support.product import cli
from support.reading import exported
from syncing.machines import in_step, later


def test_it_says_what_came_went_and_conflicted(laptop, desktop, folder):
    laptop.memory.remember("eggs", "list")
    laptop.memory.remember("代码注释用中文", "style")
    assert "received 0, sent 2" in cli("sync", folder, env=laptop.env).ok().stdout
    with later():
        desktop.memory.remember("tea", "list")
    reply = desktop.run("sync", folder).ok().stdout
    assert "received 2" in reply and re.search(r"1 conflict\..*\[default:list\]", reply)
    assert desktop.memory.search("注释")[0].entry.key == "style"
    assert "received 0, sent 0" in desktop.run("sync", folder).ok().stdout


def test_every_field_travels(laptop, desktop):
    fields = {"tags": ["pinned", "b"], "details": {"why": "习惯"}, "source": "s", "meta": {"n": 1.5}, "keywords": ["k"]}
    with Memory(laptop.db, upkeep=False, isolated=True, user_namespace="mei") as memory:
        memory.remember("One\r\ntwo\u2028three\x85 😀 ", "a: [b]/c", namespace="x y", type="rule", ttl=30, **fields)
        memory.remember("x" * 1_000_000, "[x y:long]")
        memory.link("[x y:long]", "a: [b]/c", "impacts", meta={"weight": 2})
    in_step(laptop, desktop)
    here, there = (exported(machine.memory, everyone=True) for machine in (laptop, desktop))
    for document in (here, there):
        document["entries"] = {record["key"]: record | {"id": 0} for record in document["entries"]}
    assert (there["entries"], there["links"]) == (here["entries"], here["links"])


def test_a_stick_carries_notes_between_machines_that_never_meet(laptop, desktop, tablet, tmp_path):
    (stick := tmp_path / "stick").mkdir()
    laptop.memory.remember("eggs", "list")
    in_step(laptop, desktop)
    desktop.sync(stick)
    tablet.sync(stick)
    tablet.memory.remember("eggs, milk", "list")
    tablet.sync(stick)
    desktop.sync(stick)
    assert in_step(desktop, laptop) == {"[default:list]": "eggs, milk"}
    assert laptop.rivals("list") == []


def test_messages_and_quotations_stay_on_their_machine(laptop, desktop, folder):
    chat = ChatHere(laptop.home / "shop", laptop.env | {"MEMORY_MCP_CAPTURE": "all"})
    chat.say("Why is zqxcheckout slow?")
    chat.reply("zqxcheckout lacks an index.")
    chat.say("From now on, always use zqxtabs in this project.")
    chat.say("From now on, never deploy zqxfriday builds.")
    chat.end()
    quotations = laptop.memory.list(status="pending")
    assert len(quotations) == 2 and len(messages(laptop.memory)) == 4
    laptop.memory.forget(quotations[0].address)
    laptop.memory.remember("The tills close at six", "[shop:tills]")
    assert in_step(laptop, desktop) == {"[shop:tills]": "The tills close at six"}
    assert b"zqx" not in everything_on_disk(folder)


def test_only_sends_and_takes_nothing_of_other_namespaces(laptop, desktop, folder):
    for name in ("shop", "blog", "zqxdiary"):
        laptop.memory.remember(f"About {name}", f"[{name}:about]")
    laptop.memory.remember("zqx to be purged", "[zqxdiary:gone]")
    laptop.memory.purge("[zqxdiary:gone]")
    laptop.memory.link("[shop:about]", "[zqxdiary:about]")
    laptop.memory.rename("zqxdiary", "zqxjournal")
    laptop.run("sync", folder, "--only", "shop,blog").ok()
    assert b"zqx" not in everything_on_disk(folder)
    desktop.sync(only=["shop"])
    assert desktop.texts() == {"[shop:about]": "About shop"}


def test_a_teammate_cannot_reach_beyond_the_named_namespaces(laptop, desktop):
    for machine in (laptop, desktop):
        machine.memory.remember(f"The {machine.name}'s own", "[default:me]")
    desktop.memory.remember("Private", "[diary:today]")
    laptop.memory.remember("About the shop", "[shop:about]")
    laptop.memory.remember("Another diary", "[diary:today]")
    laptop.memory.purge("[default:me]")
    laptop.memory.rename("diary", "shop")
    laptop.sync()
    desktop.sync(only=["shop"])
    assert {"[default:me]": "The desktop's own", "[diary:today]": "Private"}.items() <= desktop.texts().items()


def test_an_absent_folder_is_no_error_and_is_not_created(laptop, tmp_path):
    laptop.memory.remember("eggs", "list")
    stick = tmp_path / "media" / "stick"
    assert "not there" in laptop.run("sync", stick).ok().stdout
    assert laptop.sync(stick)["present"] is False
    assert str(stick) in laptop.run("doctor", env={"MEMORY_MCP_SYNC_DIR": stick}).stdout
    assert not stick.parent.exists()


def test_without_a_folder_it_takes_that_of_the_settings(laptop, folder):
    assert "MEMORY_MCP_SYNC_DIR" in laptop.run("sync").stderr
    laptop.memory.remember("About the shop", "[shop:about]")
    laptop.memory.remember("zqxprivate", "me")
    laptop.run("setup", "cursor", "--sync-dir", folder, "--sync-only", "shop").ok()
    for arguments in ((), (folder,)):
        assert laptop.run("sync", *arguments, "--json").json()["present"]
        assert b"About the shop" in laptop.file.read_bytes() and b"zqx" not in laptop.file.read_bytes()


def test_stats_and_doctor_say_when_each_machine_was_last_heard_from(laptop, desktop, tablet):
    in_step(laptop, desktop, tablet)
    before = {machine["name"]: machine["heardAt"] for machine in laptop.memory.stats()["machines"]}
    assert before.keys() == {"desktop", "tablet"}
    with later():
        tablet.memory.remember("eggs", "list")
        tablet.sync()
    laptop.sync()
    latest, other = laptop.memory.stats()["machines"]
    assert latest["heardAt"] > before["tablet"] and other == {"name": "desktop", "heardAt": before["desktop"]}
    for command in ("stats", "doctor"):
        assert re.findall(r"Last heard from (\w+)", laptop.run(command).stdout) == ["tablet", "desktop"]


def test_one_step_undoes_what_a_sync_brought(laptop, desktop, folder):
    for key in ("edited", "forgotten", "linked"):
        laptop.memory.remember(f"To be {key}", key)
    before = in_step(laptop, desktop)
    laptop.memory.remember("Changed", "edited")
    laptop.memory.forget("forgotten")
    laptop.memory.remember("New", "new")
    laptop.memory.link("linked", "edited")
    laptop.sync()
    batch = re.search(r"rollback --batch (\w+)", desktop.run("sync", folder).ok().stdout)[1]
    desktop.run("rollback", "--batch", batch).ok()
    assert (desktop.texts(), desktop.links()) == (before, [])
    assert in_step(desktop, laptop) == before
    assert laptop.links() == []


def test_a_secret_that_comes_is_warned_of(laptop, desktop):
    laptop.memory.remember("The token is ghp_" + "a1B2c3D4e5" * 4, "token")
    laptop.sync()
    assert "[default:token] seems to hold a secret" in " ".join(desktop.sync()["notes"])


def test_one_users_view_cannot_sync(laptop, folder):
    with pytest.raises(MemoryMCPError):
        laptop.memory.for_user("mei").sync(folder)
    assert list(folder.iterdir()) == []
