"""An application with one database gives each of its users a view, and can erase all of one."""

import io
import threading

import pytest

from memory_mcp import InputError, Memory, NotFoundError
from support.chat import everything_on_disk
from support.reading import exported, keys
from support.team import contents

SALARY = "My salary is 91,000 a year"


@pytest.fixture
def ann(memory):
    view = memory.for_user("ann")
    view.remember(SALARY, "salary", tags=["pinned"])
    view.record("chat", "user", "Remember that I am interviewing at Zebracorp.")
    view.record("chat", "assistant", "Good luck at Zebracorp.")
    return view


@pytest.fixture
def bob(memory, ann):
    view = memory.for_user("bob")
    view.remember("My salary is 64,000 a year", "salary")
    view.record("chat", "user", "Remember that I keep bees.")
    return view


def test_each_user_finds_their_own_under_the_same_key_and_session(ann, bob):
    assert contents(ann.search("salary")) == [SALARY] == [ann.recall("salary").content]
    assert "Zebracorp" in ann.context("next") and "bees" in bob.context("next")
    told = [bob.search("salary Zebracorp"), bob.list(), bob.list(type="message"), bob.summarize(), exported(bob)]
    told += [bob.context("chat", "Am I interviewing at Zebracorp?"), bob.review(), bob.related("salary")]
    assert "91,000" not in repr(told) and "Zebracorp" not in repr(told)
    assert list(bob.stats()["namespaces"]) == ["bob"]


REACHES = {
    "recall": lambda view: view.recall("[ann:salary]"),
    "search": lambda view: view.search("salary", namespace="ann"),
    "list": lambda view: view.list(namespace="ann"),
    "summarize": lambda view: view.summarize("ann"),
    "history": lambda view: view.history("salary", namespace="ann"),
    "remember": lambda view: view.remember("Overwritten", "[ann:salary]"),
    "remember for all": lambda view: view.remember("Planted", namespace="default"),
    "replaces": lambda view: view.remember("Newer", replaces="[ann:salary]"),
    "link": lambda view: view.link("salary", "[ann:salary]"),
    "forget": lambda view: view.forget("[ann:salary]"),
    "purge": lambda view: view.purge("[ann:salary]"),
    "rollback": lambda view: view.rollback("[ann:salary]", 1),
    "review": lambda view: view.review(namespace="ann"),
    "export": lambda view: view.export(io.BytesIO(), namespace="ann"),
    "export everyone": lambda view: view.export(io.BytesIO(), everyone=True),
    "import": lambda view: view.import_entries([{"content": "Planted"}], namespace="ann"),
    "rename": lambda view: view.rename("ann", "bob"),
    "backup": lambda view: view.backup(),
    "for_user": lambda view: view.for_user("ann"),
}


@pytest.mark.parametrize("way", REACHES)
def test_a_view_cannot_name_anyone_else(memory, bob, way):
    before = exported(memory, everyone=True)
    with pytest.raises(InputError) as refusal:
        REACHES[way](bob)
    assert "91,000" not in str(refusal.value) and exported(memory, everyone=True) == before


def test_all_that_a_view_imports_is_its_own(memory, ann, bob, tmp_path):
    before = exported(ann)
    memory.export(tmp_path / "all.json", everyone=True)
    bob.import_entries([{"namespace": "ann", "key": "salary", "content": "Planted"}], overwrite=True)
    bob.import_entries([{"key": "[ann:salary]", "content": "Planted", "writtenBy": "ann"}], overwrite=True)
    memory.for_user("cy").import_file(tmp_path / "all.json", overwrite=True)
    assert exported(ann) == before
    assert set(memory.for_user("cy").stats()["namespaces"]) == {"cy"}


def test_a_view_cannot_undo_or_answer_the_batch_of_another(ann, bob):
    imported, batch = ann.import_entries([{"key": "pet", "content": "A cat"}])["batch"], ann.review()["batch"]
    for attempt in (lambda: bob.undo(imported), lambda: bob.review(batch, [])):
        with pytest.raises((InputError, NotFoundError)):
            attempt()
    assert ann.recall("pet").content == "A cat" and ann.stats()["unreviewed"]


@pytest.mark.parametrize("name", ["", " ann", "default", "unfiled", None, "x" * 300])
def test_a_name_that_could_be_somebody_elses_is_refused(memory, name):
    with pytest.raises(InputError):
        memory.for_user(name)


def test_a_user_cannot_be_named_after_a_project(db, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(tmp_path))
    with Memory(db, upkeep=False) as memory:
        project = memory.remember("Of the project").entry.namespace
        with pytest.raises(InputError):
            memory.for_user(project)
        assert memory.for_user("ann").remember("Mine").entry.namespace == "ann"


def test_views_start_no_threads_and_closing_one_closes_nothing(db):
    with Memory(db) as memory:
        threads = set(threading.enumerate())
        for number in range(50):
            with memory.for_user(f"user-{number}") as view:
                assert view.list() == []
        assert set(threading.enumerate()) <= threads
        assert memory.remember("Still open", "k").entry.version == 1


def test_the_applications_own_search_leaves_its_users_out(memory, ann):
    assert memory.search("salary Zebracorp") == [] == memory.list()
    assert keys(memory.search("salary", namespace="ann")) == ["salary"]


def test_purge_all_erases_one_user_from_the_disk_and_spares_the_rest(memory, db, ann, bob):
    ann.remember("My salary is 95,000 a year", "salary")
    ann.forget(ann.remember("A forgotten quokka").entry.key)
    batch = ann.review()
    ann.review(batch["batch"], [{"content": "Interviews at Zebracorp", "from": batch["messages"][0]["id"]}])
    before = exported(bob)
    report = ann.purge_all()
    assert report["count"] >= 5 and report["complete"] and report["backups"] == []
    disk = everything_on_disk(db.parent).lower()
    assert [word for word in (b"91,000", b"95,000", b"zebracorp", b"quokka") if word in disk] == []
    assert exported(ann)["entries"] == [] and exported(bob) == before
    assert ann.purge_all()["count"] == 0


def test_purge_all_takes_what_the_user_said_in_projects_and_leaves_what_they_saved_there(memory, db):
    with Memory(db, upkeep=False, user_namespace="ann", project="shop") as ann:
        ann.record("chat", "user", "Remember that I am interviewing at Zebracorp.")
        ann.remember("Orders use PostgreSQL", "orders")
    memory.for_user("ann").purge_all()
    assert keys(memory.list()) == ["orders"] and b"Zebracorp" not in everything_on_disk(db.parent)


def test_purge_all_names_the_backups_that_still_hold_the_user(memory, ann):
    backup = memory.backup()
    assert ann.purge_all()["backups"] == [backup]


def test_purge_all_needs_a_user(memory):
    memory.remember("For everyone", "k")
    with pytest.raises(InputError, match="for_user"):
        memory.purge_all()
    assert keys(memory.list()) == ["k"]
