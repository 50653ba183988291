"""The database and the export of every release open whole. tests/releases/freeze.py shows what they hold."""

import shutil
import sqlite3
from contextlib import closing
from datetime import date

import pytest

import memory_mcp
from memory_mcp import Memory
from releases.frozen import FOLDER, RELEASES, assert_same_records, embed_topics, frozen_json
from support.product import here
from support.soundness import assert_sound

LISTS = ("entries", "history", "links", "projects", "groups", "namespaces")


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def old_db(release, db):
    db.parent.mkdir(exist_ok=True)
    shutil.copyfile(FOLDER / release / "memory.db", db)
    return db


@pytest.fixture(params=["opened", "restored", "imported"])
def old(request, release, db, cli):
    """A Memory with a release's data, by each way that leads there."""
    if request.param == "opened":
        request.getfixturevalue("old_db")
    elif request.param == "restored":
        cli("restore", shutil.copy(FOLDER / release / "memory.db", "backup.db")).ok()
    with Memory(db, upkeep=False) as memory:
        if request.param == "imported":
            report = memory.import_file(FOLDER / release / "export.json")
            assert (report["skipped"], report["notes"]) == (0, [])
        yield memory


def found(memory, query):
    return [hit.entry.address for hit in memory.search(query)]


def test_the_frozen_export_has_every_kind_of_record(release):
    export = frozen_json(release, "export.json")
    entries = export["entries"]
    assert all(export[name] for name in LISTS)
    assert {entry["status"] for entry in entries} == {"active", "pending", "superseded", "deleted"}
    assert {entry["type"] for entry in entries} >= {"note", "decision", "message", "episode"}
    assert {type(entry["details"]) for entry in entries} == {str, dict, type(None)}
    assert {link["relation"] for link in export["links"]} >= {
        "related",
        "replaces",
        "impacts",
        "derived_from",
        "blocks",
    }
    assert min(entry["expiresAt"] for entry in entries if entry["expiresAt"]) > "2100"


def test_every_record_is_there_with_every_field(old, release, tmp_path):
    old.export(tmp_path / "export.json", everyone=True)
    frozen, fresh = frozen_json(release, "export.json"), frozen_json(tmp_path, "export.json")
    for name in LISTS:
        assert_same_records(fresh, frozen, name)


def test_the_records_mean_what_they_meant(old):
    pet = old.recall("pet")
    assert (pet.content, pet.tags, pet.hits) == ("The user's cat is called Zoë", ("pinned", "Family"), 2)
    assert old.recall("[shop:queue]").details["chosen"] == "NATS"
    assert old.recall("[a%3Ab:odd %5Bkey%5D: 100%25]").content == "parseHttpRequest lives in C++"
    assert [entry.content[-4:] for entry in old.history("[shop:staging]")] == ["5433", "6000", "5433", "5432"]
    assert [entry.key for entry in old.list(status="pending")] == ["guess"]
    assert [entry.key for entry in old.list(tags=["family"])] == ["pet"]
    assert [entry.meta["role"] for entry in old.list(type="message", sort="oldest")] == ["user", "assistant"]
    assert old.stats()["namespaces"]["empty"] == 0
    assert "last conversation: “The exporter rounds again. TODO: migrate the old invoices.”" in old.summarize("shop")


def test_the_indexes_find_them(old):
    answers = {
        "which ports does staging listen on?": "[shop:staging]",
        "注释用什么语言？": "[shop:风格]",
        "变量": "[shop:风格]",
        "ZOE": "[default:pet]",
        "entur": "[default:lease]",
        "kafka": "[shop:queue]",
    }
    assert {query: found(old, query)[0] for query in answers} == answers
    assert old.search("request to parse", namespace="a:b")[0].level == "words"
    assert found(old, "Lisbon") == found(old, "polled") == found(old, "squash") == []


def test_they_can_be_changed(old, db):
    assert old.remember("The staging database moved to Oslo", "[shop:staging]").entry.version == 5
    assert not old.remember("The user's cat is called Zoë").created
    assert old.rollback("office").content == "The office is in Lisbon"
    assert [link.relation for link in old.links("office")] == ["blocks"]
    old.purge("[shop:风格]")
    old.remember("A new fact", "new")
    assert [found(old, query) for query in ("Oslo", "5433", "注释", "new fact")] == [
        ["[shop:staging]"],
        [],
        [],
        ["[default:new]"],
    ]
    assert_sound(db)


def test_a_clone_is_recognised_by_its_remote(old, db, tmp_path, monkeypatch):
    (tmp_path / "clone" / ".git").mkdir(parents=True)
    (tmp_path / "clone" / ".git" / "config").write_text('[remote "origin"]\nurl = git@example.com:acme/shop.git\n')
    monkeypatch.chdir(tmp_path / "clone")
    with Memory(db, upkeep=False) as memory:
        assert memory.stats()["project"] == "shop"


def test_the_export_adds_nothing_to_its_own_database(old_db, release):
    with Memory(old_db, upkeep=False) as memory:
        report = memory.import_file(FOLDER / release / "export.json")
    assert [report[name] for name in ("added", "updated", "conflicting", "links")] == [0, 0, 0, 0]


def test_ids_stay(old_db, release):
    with Memory(old_db, upkeep=False) as memory:
        for entry in frozen_json(release, "export.json")["entries"]:
            assert memory.history(entry["key"], namespace=entry["namespace"])[0].id == entry["id"]


def test_the_doctor_finds_no_fault(old_db, cli):
    assert "both text indexes are sound" in cli("doctor").ok().stdout


def test_the_vectors_are_used_as_they_are(old_db):
    with Memory(old_db, upkeep=False, embed=embed_topics) as memory:
        assert [(hit.entry.key, hit.level) for hit in memory.search("feline")] == [("pet", "meaning")]
        assert memory.embed() == 0


def test_usage_counts_stay(old_db):
    with closing(sqlite3.connect(old_db)) as connection, connection:  # only the present month's counts are ever shown
        connection.execute(
            "UPDATE registry SET name = ? || substr(name, 8) WHERE kind = 'usage'", [f"{date.today():%Y-%m}"]
        )
    assert "- create_bucket: 1" in here("get_usage_stats", "--tools", "box").ok().stdout


# Stored indexes hold what these two functions returned. Other output needs a migration that reindexes.


@pytest.mark.parametrize(
    ("text", "folded"),
    [
        ("  Crème\tBRÛLÉE\n", "creme brulee"),
        ("ＡＢＣ１２３，ｶﾅ", "abc123,カナ"),
        ("Straße Łódź İı “ﬁ’", "strasse lodz ii \"fi'"),
        ("注释 한글", "注释 한글"),
    ],
)
def test_folding_is_as_it_was(text, folded):
    assert memory_mcp.fold(text) == folded


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("The children were running migrations", "child run migrat"),
        ("relational ponies agreed, hopefulness", "relat poni agre hope"),
        ("parseHTTPRequest user_id", "parsehttprequest user id pars http request"),
        ("C++ C# utf8 5433", "c++ c# utf8 5433 utf"),
        ("用Redis缓存表", "用 redi 缓 存 表 缓存 存表"),
    ],
)
def test_terms_are_as_they_were(text, terms):
    assert memory_mcp.terms_of(text) == terms.split()
