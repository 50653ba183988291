"""Puts into the default store each kind of thing that the dashboard's Review page asks about."""

from unittest import mock

from memory_mcp import Memory
from support.product import here, run
from support.reviewing import answer, say, shop

CORRECTIONS = ["No, never use default exports in this repo.", "We deploy on Thursdays now, and the old VPN is gone."]


def add_review():
    """One review, which adds `exports`, changes `deploy-day` and retires `vpn`. Returns the name of its batch."""
    with shop() as memory:
        memory.remember("We deploy on Tuesdays", key="deploy-day")
        memory.remember("Staging is reached through the old VPN", key="vpn")
        say(memory, *CORRECTIONS)
        batch = memory.review()
        second = batch["messages"][1]["id"]
        return answer(
            memory,
            batch,
            {"key": "exports", "type": "rule", "content": "Use named exports only"},
            {"key": "deploy-day", "content": "We deploy on Thursdays", "from": second},
            {"key": "vpn", "forget": True, "from": second},
        )["batch"]


def add_proposal():
    """A review that would change the pinned note `currency`, and so only proposes that."""
    with shop() as memory:
        memory.remember("Prices are in euros", key="currency", tags=["pinned"])
        say(memory, "Prices are in francs from today", session="prices")
        answer(memory, memory.review(), {"key": "currency", "content": "Prices are in francs"})


def add_conflict(scratch, key="node", there="The build needs Node 22", own="The build needs Node 20"):
    """This machine and one called `laptop` change a note without seeing each other. None stands for deleting it."""
    folder = scratch / "synced"
    folder.mkdir(exist_ok=True)
    with shop() as memory, Memory(scratch / "laptop.db", upkeep=False, project="shop") as laptop:

        def exchange():
            memory.sync(folder)
            with mock.patch("socket.gethostname", lambda: "laptop"):
                laptop.sync(folder)
            memory.sync(folder)

        memory.remember(f"Nothing is known about {key}", key=key)
        exchange()
        for machine, text in [(laptop, there), (memory, own)]:
            machine.remember(text, key=key) if text else machine.forget(key)
        exchange()


def add_similar_notes():
    with shop() as memory:
        memory.remember("Invoices are rounded to whole cents", key="cents")
        memory.remember("Invoices are rounded down to whole cents", key="rounding")


def add_gone_file(scratch):
    """The note `coupons`, saved in a work tree, about a file that is then deleted."""
    tree = scratch / "shop"
    (tree / "src").mkdir(parents=True)
    run(["git", "init", tree]).ok()
    (tree / "src" / "coupons.ts").touch()
    here("remember", "Discounts are worked out in src/coupons.ts", "--key", "coupons", cwd=tree).ok()
    (tree / "src" / "coupons.ts").unlink()
