"""The oldest SQLite that is supported and the newest share one file."""

import json
import random

import pytest

from memory_mcp import Memory
from support.crowd import TESTS, assert_nothing_lost, run_crowd
from support.outside import need
from support.product import LONG, SCRIPT, run
from support.soundness import files_holding

pytestmark = pytest.mark.heavy  # these start both Pythons, whichever runs them

# Text that the two Pythons fold differently, or that the two SQLites would split differently.
AWKWARD = "nul\0inside 𞤀𞤁 \U00010570\U0001e030\U00011f41 ꟀꟐ \U00031350 🫨 ǅ İ \ufffe\uffff end"


@pytest.fixture(scope="module")
def pythons():
    found = [need("oldest"), need("newest")]
    asked = [run([python, "-c", "import sqlite3; print(sqlite3.sqlite_version)"]).ok().stdout for python in found]
    oldest, newest = (tuple(map(int, version.split("."))) for version in asked)
    assert oldest[:2] == (3, 34) and newest >= (3, 51, 3)
    return found


@pytest.fixture(params=["old then new", "new then old"])
def in_turn(request, pythons):
    return pythons if request.param == "old then new" else pythons[::-1]


def assert_sound_to_all(pythons, *paths):
    for python in pythons:
        run([python, "-m", "support.soundness", *paths], env={"PYTHONPATH": TESTS}, timeout=600).ok()


def test_both_write_purge_and_back_up_at_once(db, pythons):
    reports = run_crowd(pythons * 3, rounds=100 if LONG else 8)

    with Memory(db, upkeep=False) as memory:
        assert_nothing_lost(memory, reports)
    for secret in (secret for report in reports for secret in report["purged"]):
        assert files_holding(secret, db.parent) == []
    assert_sound_to_all(pythons, db, *db.parent.glob("backups/*.db"))


def test_one_finds_rewrites_and_purges_what_the_other_indexed(db, in_turn, start_stdio):
    first, second = (start_stdio(command=[python, SCRIPT]) for python in in_turn)
    for key in ("rewritten", "purged", "kept"):
        first.call("remember", key=key, content=f"{AWKWARD} zqx{key}")
    assert_sound_to_all(in_turn, db)

    assert "[default:kept]" in second.call("search", query="end zqxkep")
    second.call("remember", key="rewritten", content="plain now")
    assert "[default:rewritten]" not in first.call("search", query="inside")
    run([in_turn[1], SCRIPT, "forget", "purged", "--purge"]).ok()
    assert files_holding("zqxpurg", db.parent) == []
    first.call("remember", content="and the first can still write")
    assert_sound_to_all(in_turn, db)


@pytest.mark.parametrize("command", [["doctor"], ["forget", "rewritten0", "--purge"]], ids=["doctor", "purge"])
def test_an_entry_that_both_keep_rewriting_leaves_no_word_behind(db, pythons, start_stdio, command):
    """The two merge an index by different rules, which can bring a deleted word back into it."""
    servers, chance = [start_stdio(command=[python, SCRIPT]) for python in pythons], random.Random(1)

    def words(count, among):
        return " ".join(f"w{chance.randrange(among)}" for _ in range(count))

    for _ in range(200):
        server = chance.choice(servers)
        rewritten = [{"key": f"rewritten{number}", "content": words(6, 100)} for number in range(10)]
        server.call("import", json=json.dumps([*rewritten, {"content": words(100, 10**6)}]), overwrite=True)
    run([pythons[0], SCRIPT, *command]).ok()
    assert_sound_to_all(pythons, db)


def test_one_restores_the_backup_of_the_other_under_its_running_server(db, in_turn, start_stdio):
    maker, restorer = in_turn
    server = start_stdio(command=[maker, SCRIPT])
    server.call("remember", key="early", content=f"before the backup {AWKWARD}")
    backup = run([maker, SCRIPT, "backup", "--json"]).json()["path"]
    server.call("remember", key="late", content="after the backup")

    run([restorer, SCRIPT, "restore", backup]).ok()

    found = server.call("search", query="the backup")
    assert "[default:early]" in found and "[default:late]" not in found
    server.call("remember", content="life goes on")
    assert_sound_to_all(in_turn, db, backup)
