"""A reversal is one call of `remember`, and a save names the notes that it may reverse."""

import pytest

from memory_mcp import NotFoundError
from support.entrances import Refused, every_entrance
from support.product import here
from support.reading import keys

OLD, NEW = "The staging database is behind PgBouncer on port 6432", "The staging database moved to port 7000"


@every_entrance
def test_one_call_hides_the_old_note(enter, memory):
    memory.remember(OLD, "old", namespace="shop")
    caller = enter(project="shop")
    with pytest.raises(Refused, match="missing"):
        caller.call("remember", content=NEW, key="new", replaces=["old", "missing"])
    assert keys(memory.list()) == ["old"]

    caller.call("remember", content=NEW, key="new", replaces=["old"])
    assert keys(memory.search("staging database")) == ["new"]
    assert keys(memory.list(status="superseded")) == ["old"]
    assert [(link.source.key, link.relation) for link in memory.links("[shop:old]")] == [("new", "replaces")]


@pytest.mark.parametrize(
    ("given", "hidden"),
    [("a", ["a"]), (["a", "[shop:b]"], ["a", "b"]), ('["a", "a,b"]', ["a", "a,b"]), ("", [])],
)
def test_the_ways_to_name_what_is_replaced(stdio, memory, given, hidden):
    for key in ("a", "a,b", "[shop:b]"):
        memory.remember(f"Old note {key}", key)
    reply = stdio.call("remember", content=NEW, replaces=given)
    assert sorted(keys(memory.list(status="superseded"))) == hidden
    assert reply.count("now hidden: Old note") == len(hidden)


def test_the_library_takes_a_text_as_one_key(memory):
    memory.remember(OLD, "a,b")
    memory.remember(NEW, "new", replaces="a,b")
    assert keys(memory.list()) == ["new"]


def test_replacing_its_own_key_is_a_plain_new_version(memory):
    memory.remember(OLD, "db")
    entry = memory.remember(NEW, "db", replaces="db").entry
    assert (entry.version, memory.recall("db").status, memory.links("db")) == (2, "active", [])


def test_a_forgotten_note_cannot_be_replaced(memory):
    memory.remember(OLD, "old")
    memory.forget("old")
    with pytest.raises(NotFoundError):
        memory.remember(NEW, replaces="old")
    assert memory.list() == []


def test_a_rollback_brings_the_old_note_back(memory):
    memory.remember(OLD, "old")
    memory.remember(NEW, "new", replaces="old")
    memory.rollback("old")
    assert sorted(keys(memory.search("staging database"))) == ["new", "old"]


def test_a_reversal_can_be_reversed(memory):
    memory.remember(OLD, "old")
    memory.remember(NEW, "new", replaces="old")
    memory.remember(OLD, "old", replaces="new")
    assert keys(memory.search("staging database")) == ["old"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (OLD, NEW),
        ("Access tokens expire after 15 minutes", "Access tokens now expire after an hour"),
        ("The frontend uses npm as its package manager", "We switched the frontend package manager to pnpm"),
        ("测试库的端口是5433", "测试库端口改成6432了"),
    ],
)
def test_the_same_subject_with_another_value_is_a_close_match(memory, old, new):
    for other in ("Prices are stored as integer cents", "The production cache is Redis", "图片上传到对象存储"):
        memory.remember(other)
    memory.remember(old, "old")
    assert keys(memory.remember(new).similar) == ["old"]


def test_the_reply_names_a_close_match_unless_it_was_replaced(memory):
    memory.remember(OLD, "old")
    assert "[default:old]" in here("remember", NEW, "--key", "new").ok().stdout.partition("Close matches")[2]
    assert "Close matches" not in here("remember", NEW, "--key", "new", "--replaces", "old").ok().stdout
