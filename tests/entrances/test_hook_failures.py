"""A hook always exits with 0, never waits for the store, and loses no event."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from memory_mcp import Memory
from support.chat import DAY, Chat, ChatHere, command_at, everything_on_disk, messages, noted_keys
from support.product import here, run, wait_for

DECISION = "We decided to use PostgreSQL for orders."
PROMPT = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": DECISION}


@pytest.fixture
def chat(tmp_path):
    return Chat(tmp_path / "shop")


@contextmanager
def locked(db):
    with closing(sqlite3.connect(db, isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        yield


@pytest.mark.parametrize(
    "stdin",
    [b"", b"{not json", b"\xff\xfe", b"[]", b"[" * 100_000, b'{"hook_event_name": "Stop"}', b" " * 17_000_000],
    ids=["empty", "bad json", "not text", "a list", "deep", "no session", "huge"],
)
def test_a_bad_event_is_logged_for_the_doctor(cli, stdin):
    done = cli("hook", stdin=stdin).ok()
    assert (done.stdout, done.stderr) == ("", "")
    assert "hook failed" in here("doctor").stdout


@pytest.mark.parametrize("arguments", [("hook", "--db"), ("--db", "x", "hook", "--capture", "most")])
def test_a_bad_setting_is_logged_for_the_doctor(cli, arguments):
    assert cli(*arguments, stdin=PROMPT).ok().stdout == ""
    assert "hook failed" in here("doctor").stdout


def test_the_doctor_says_when_each_client_s_hooks_last_ran(tmp_path):
    def last_runs(days_later=0):
        checks = run(command_at(days_later * DAY, "doctor", "--json")).json()["checks"]
        found = ((re.match(r"(\S+) hooks (have never run|last ran)", check["text"]), check) for check in checks)
        return {said[1]: (check["level"], said[2]) for said, check in found if said}

    for client in ("claude-code", "codex"):
        here("setup", client, "--hooks").ok()
    assert last_runs() == dict.fromkeys(("claude-code", "codex"), ("warn", "have never run"))
    ChatHere(tmp_path / "shop").say("Rename the cart module")
    assert last_runs() == {"claude-code": ("ok", "last ran"), "codex": ("warn", "have never run")}
    assert last_runs(days_later=15)["claude-code"] == ("warn", "last ran")


def test_an_unknown_flag_loses_no_event(cli, memory):
    cli("hook", "--stale-flag", stdin=PROMPT).ok()
    assert messages(memory) == [DECISION]
    assert "--stale-flag" in here("doctor").stdout


def test_odd_fields_lose_no_event(chat, memory):
    chat.say("half \ud83d and \0 nul", cwd=7, prompt_id=None, transcript_path=[])
    chat.say(None)
    (stored,) = messages(memory)
    assert stored.startswith("half")
    assert stored.endswith("nul")


def test_a_busy_store_still_reminds_and_gets_the_events_later(chat, tmp_path, db, memory):
    memory.remember("Stripe webhooks need the signing secret", "stripe", namespace="shop")
    with locked(db):
        assert noted_keys(chat.say("Debug the stripe webhook")) == ["stripe"]
        chat.say(DECISION)
        chat.reply("I still need to backfill the old invoices.")
        chat.end()
    assert messages(memory) == []

    Chat(tmp_path / "blog").start()
    assert messages(memory, "shop") == [
        "Debug the stripe webhook",
        DECISION,
        "I still need to backfill the old invoices.",
    ]
    (episode,) = memory.list(type="episode", namespace="shop")
    assert episode.meta["state"] == "closed"
    assert memory.list(type="decision")[0].episode == episode.key
    report = here("doctor").stdout
    assert report.count("The turn was queued") == 4 and "hook events" not in report


def test_the_next_briefing_knows_what_was_queued(chat, db, memory):
    with locked(db):
        chat.say(DECISION)
        chat.end()
    assert DECISION in Chat(chat.folder).start()


def test_a_server_stores_what_was_queued(chat, db, memory, start_stdio):
    with locked(db):
        chat.say(DECISION)
    start_stdio()
    assert wait_for(lambda: messages(memory, "shop")) == [DECISION]


def test_the_queue_holds_no_secret(chat, db, memory):
    with locked(db):
        chat.say("Log in with password=hunter2hunter2 <private>my diagnosis</private> and retry the zebra job")
    on_disk = everything_on_disk(db.parent)
    assert b"zebra" in on_disk
    assert b"hunter2" not in on_disk
    assert b"diagnos" not in on_disk


def test_a_corrupt_store_is_left_alone_and_gets_the_events_once_replaced(chat, db):
    db.parent.mkdir()
    db.write_bytes(garbage := b"not a database " * 500)
    assert chat.start() == ""
    assert chat.say(DECISION) == ""
    assert db.read_bytes() == garbage
    doctor = here("doctor")
    assert doctor.returncode == 1
    assert "hook failed" in doctor.stdout

    db.unlink()
    chat.end()
    with Memory(db, upkeep=False) as memory:
        assert messages(memory) == [DECISION]


def test_a_store_that_cannot_exist_is_logged_for_the_doctor(tmp_path):
    (tmp_path / "file").write_text("")
    assert Chat(tmp_path / "shop", {"MEMORY_MCP_DB": tmp_path / "file" / "memory.db"}).say(DECISION) == ""
    assert "hook failed" in here("doctor").stdout


def test_hooks_at_once_on_a_new_store_lose_nothing(tmp_path, db):
    prompts = [f"Rename module number {number}" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda prompt: Chat(tmp_path / "shop").say(prompt), prompts))
    Chat(tmp_path / "shop").start()
    with Memory(db, upkeep=False) as memory:
        assert sorted(messages(memory, "shop")) == prompts
