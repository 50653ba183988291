"""Saving and fetching: addresses, fields, limits, repeats, close matches and hits."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_mcp import InputError, Memory, NotFoundError
from support.reading import REPLY_LIMIT, addresses, keys

MIB = 1024 * 1024
storable = st.text(st.characters(blacklist_categories=["Cs"], blacklist_characters="\0"), min_size=1, max_size=40)


def test_a_first_conversation_survives_a_restart(start_stdio):
    first = start_stdio()
    assert first.call("remember", key="name", content="用户叫张三", tags=["identity"]).startswith(
        "Saved [default:name]"
    )
    first.call("remember", namespace="project", key="style", content="代码注释用中文")
    first.call("remember", key="hotfix", content="临时补丁说明", ttl=7)
    assert first.close() == 0

    second = start_stdio()
    assert second.call("search", query="注释").startswith("[project:style] 代码注释用中文")
    assert "用户叫张三" in second.call("recall", key="name")
    assert "- name: 用户叫张三" in second.call("summarize")
    assert "Entries: 3" in second.call("stats")
    assert len(json.loads(second.call("export"))["entries"]) == 3
    assert "added 1" in second.call("import", json='{"entries":[{"content":"喜欢喝茶"}]}')


def test_a_new_entry_has_the_documented_defaults(memory):
    saved = memory.remember("Tabs, not spaces", "indent")
    entry = saved.entry
    assert (saved.created, saved.replaced, saved.similar, saved.warning) == (True, None, [], None)
    assert (entry.address, entry.type, entry.status) == ("[default:indent]", "note", "active")
    assert (entry.version, entry.hits, entry.tags, entry.details, entry.expires_at) == (1, 0, (), None, None)
    assert entry.created_at == entry.updated_at
    assert entry.created_at.utcoffset().total_seconds() == 0


def test_every_field_comes_back_as_saved(memory):
    fields = {"type": "decision", "source": "cursor", "episode": "e1", "meta": {"title": "队列", "confidence": 0.5}}
    fields["details"] = {"question": "Which queue?", "options": ["a", "b"], "chosen": "a", "n": None}
    saved = memory.remember("Use a queue", "queue", namespace="shop", tags=["Infra", "后端"], **fields).entry
    entry = memory.recall("queue", namespace="shop")
    assert entry == saved._replace(hits=1)
    assert {name: getattr(entry, name) for name in fields} == fields
    assert entry.tags == ("Infra", "后端")


@pytest.mark.parametrize(
    "content", ["  indented\r\n\ttext \n", "ＡＢＣ ﬁ e\u0301 é", "\ufeff🎉\u2028", '"}];--\\', "007"]
)
def test_content_is_kept_exactly(memory, content):
    memory.remember(content, "k", details=content)
    assert (memory.recall("k").content, memory.recall("k").details) == (content, content)


def test_nul_and_lone_surrogates_are_the_only_things_changed(memory):
    memory.remember("a\0b\ud83dc needle", "k\ud83d", tags=["t\0"], details={"x\0": ["\udc00"]})
    (entry,) = memory.list()
    assert re.fullmatch("a.?b.?c needle", entry.content)
    assert not re.search("[\0\ud800-\udfff]", f"{entry.content}{entry.key}{entry.tags[0]}{next(iter(entry.details))}")
    assert keys(memory.search("needle")) == [entry.key]


@given(namespace=storable.filter(str.strip), key=storable.filter(str.strip), content=storable.filter(str.strip))
def test_any_entry_is_found_by_its_printed_address(namespace, key, content):
    with Memory(":memory:", upkeep=False) as memory:
        memory.import_entries([{"namespace": namespace, "key": key, "content": content}])
        (entry,) = memory.list()
        assert addresses(entry.address) == [entry.address]
        assert memory.recall(entry.address).content == content


@pytest.mark.parametrize(
    ("namespace", "key"), [("a:b", "c"), ("a", "b:c"), ("[a]", "b]"), ("100%", "%41"), ("a", "b\nc")]
)
def test_ambiguous_names_have_working_addresses(memory, namespace, key):
    address = memory.remember("text", key, namespace=namespace).entry.address
    assert memory.remember("again", address).entry.version == 2
    assert (memory.recall(address).namespace, memory.recall(address).key) == (namespace, key)


def test_an_address_splits_at_the_first_colon_and_a_bare_one_is_just_a_key(memory):
    assert memory.remember("one", "user:name").entry[1:3] == ("default", "user:name")
    assert memory.remember("two", "[user:name:first]").entry[1:3] == ("user", "name:first")
    assert memory.recall("[default:user:name]").content == "one"


def test_every_tool_that_takes_a_key_takes_an_address(stdio):
    for key in "ab":
        stdio.call("remember", key=f"[shop:{key}]", content=f"text {key}")
    assert "[shop:b]" in stdio.call("link", key="[shop:a]", to="[shop:b]")
    for tool in ("recall", "history", "forget", "rollback"):
        assert "[shop:a]" in stdio.call(tool, key="[shop:a]")


@pytest.mark.parametrize("content", ["The deploy script lives in tools", "用户喜欢深色主题", "🎉!"])
def test_a_missing_key_is_generated_short_and_states_nothing(memory, content):
    key = memory.remember(content, type="fact").entry.key
    assert re.fullmatch("fact-[0-9a-f]{6}", key)
    assert memory.recall(key).content == content


def test_a_generated_key_does_not_spell_out_a_secret(memory):
    saved = memory.remember("my password is hunter2xyz")
    assert saved.warning
    assert "hunter" not in saved.entry.key


def test_generated_keys_never_overwrite(memory):
    made = [memory.remember(f"The very same opening words each time, number {n}").entry for n in range(15)]
    memory.forget(made[0].key)
    made.append(memory.remember("The very same opening words each time, once more").entry)
    assert len({entry.key for entry in made}) == 16
    assert {entry.version for entry in made} == {1}


def test_a_rewrite_keeps_omitted_fields_and_reports_what_it_replaced(memory):
    first = memory.remember("old", "k", tags=["a"], type="habit", details="why").entry
    saved = memory.remember("new", "k")
    assert (saved.created, saved.replaced.content) == (False, "old")
    entry = saved.entry
    assert (entry.id, entry.version, entry.created_at) == (first.id, 2, first.created_at)
    assert (entry.tags, entry.type, entry.details) == (("a",), "habit", "why")
    assert entry.updated_at > first.updated_at


def test_empty_values_clear_fields_in_the_library(memory):
    memory.remember("old", "k", tags=["a"], type="habit", details="why")
    entry = memory.remember("new", "k", tags=[], type="", details="").entry
    assert (entry.tags, entry.type, entry.details) == ((), "note", None)
    assert memory.list(tags=["a"]) == []


def test_the_reply_to_a_rewrite_shows_the_old_text(stdio):
    stdio.call("remember", key="city", content="Lives in Hangzhou")
    reply = stdio.call("remember", key="city", content="Moved to Oslo")
    assert reply.startswith("Saved [default:city] version 2")
    assert "Lives in Hangzhou" in reply


@pytest.mark.parametrize("status", ["pending", "superseded"])
def test_a_rewrite_makes_a_hidden_entry_active(memory, status):
    memory.import_entries([{"key": "k", "content": "maybe", "status": status}])
    assert memory.list() == []
    assert memory.remember("surely", "k").entry.status == "active"


@pytest.mark.parametrize("fields", [{}, {"ttl": 7}, {"type": "habit", "details": {"a": 1}}])
def test_a_keyless_repeat_returns_the_same_entry(memory, fields):
    first, again = (memory.remember("Likes green tea", **fields) for _ in range(2))
    assert (again.entry, again.created) == (first.entry, False)


@pytest.mark.parametrize(
    "difference", [{"namespace": "x"}, {"type": "habit"}, {"details": "d"}, {"ttl": 1}, {"key": "k"}]
)
def test_a_write_that_differs_in_any_way_is_a_new_entry(memory, difference):
    first = memory.remember("Likes green tea").entry
    assert memory.remember("Likes green tea", **difference).entry.id != first.id
    assert memory.recall(first.key).version == 1


def test_a_keyless_write_is_not_swallowed_by_a_hidden_twin(memory):
    memory.import_entries(
        [{"content": "Likes tea", "key": status, "status": status} for status in ("pending", "deleted")]
    )
    assert memory.remember("Likes tea").entry.status == "active"
    assert len(memory.list()) == 1


@pytest.mark.parametrize(("old", "new"), [("port is 8080", "port is 9090"), ("服务端口是8080", "服务端口是9090")])
def test_a_correction_is_saved_and_names_what_it_resembles(memory, stdio, old, new):
    memory.remember("The cat is called Miso", "cat")
    memory.remember(old, "first")
    reply = stdio.call("remember", key="second", content=new)
    assert "[default:first]" in reply
    assert "[default:cat]" not in reply
    assert sorted(keys(memory.list())) == ["cat", "first", "second"]


def test_a_likely_secret_is_saved_with_a_warning(memory, stdio):
    content = "The CI token is ghp_" + "a1B2" * 9
    assert "secret" in stdio.call("remember", key="ci", content=content)
    assert memory.recall("ci").content == content
    assert "secret" not in stdio.call("remember", content="Tokens are rotated every month")


@pytest.mark.parametrize(
    ("name", "largest", "too_large"),
    [
        ("key", "k" * 256, "k" * 257),
        ("namespace", "空" * 256, "空" * 257),
        ("tags", [f"t{n}" for n in range(20)], [f"t{n}" for n in range(21)]),
        ("tags", ["t" * 64], ["t" * 65]),
        ("content", "x" * MIB, "x" * (MIB + 1)),
        ("details", "x" * MIB, "x" * (MIB + 1)),
        ("details", {"a": "字" * 1000}, {"a": "字" * (MIB // 3 + 1)}),
        ("ttl", 36_500, 36_500.5),
    ],
    ids=["key", "namespace", "tags", "tag", "content", "details", "details object", "ttl"],
)
def test_limits_are_exact_and_a_refusal_saves_nothing(memory, name, largest, too_large):
    with pytest.raises(InputError, match=name):
        memory.remember(**{"content": "text", name: too_large})
    assert memory.list() == []
    assert memory.remember(**{"content": "text", name: largest}).created


def test_the_tool_points_long_content_to_details(stdio):
    stdio.call("remember", content="字" * 8192)
    assert "details" in stdio.call_error("remember", content="字" * 8193)


def test_tags_and_types_ignore_case(memory):
    entry = memory.remember("text", "k", tags=["Python", "PYTHON", "Été"], type="Habit").entry
    assert (entry.tags, entry.type) == (("Python", "Été"), "habit")
    assert keys(memory.list(tags=["python", "ÉTÉ"], type="HABIT")) == ["k"]


def test_recall_shows_details_and_pages_long_text_without_loss(memory, stdio):
    lines = [f"第{number:05}行" for number in range(3_000)]
    memory.remember("A long log", "log", details="".join(lines))
    text, offset = "", 0
    while offset is not None:
        reply = stdio.call("recall", key="log", offset=offset)
        assert len(reply) < REPLY_LIMIT
        page, _, note = reply.split("\n\n", 1)[1].partition("\n… cut")
        text, offset = text + page, int(re.search(r"offset=(\d+)", note)[1]) if note else None
    assert text.startswith("A long log")
    assert text.endswith("".join(lines))
    assert "offset" in stdio.call_error("recall", key="log", offset=10**6)


@pytest.mark.parametrize("asked", ["deploy-step", "Deploy-Steps", "delpoy-steps", "deploy_steps", "steps"])
def test_an_unknown_key_suggests_near_ones(memory, asked):
    memory.remember("Build, then push", "deploy-steps")
    with pytest.raises(NotFoundError, match=r"\[default:deploy-steps\]"):
        memory.recall(asked)


def test_a_key_in_another_namespace_is_suggested_but_not_returned(memory):
    memory.remember("text", "style", namespace="shop")
    with pytest.raises(NotFoundError, match=r"\[shop:style\]"):
        memory.recall("style")


def test_a_fetch_counts_a_hit_and_changes_nothing_else(memory):
    saved = memory.remember("text", "k").entry
    assert [memory.recall("k").hits for _ in range(3)] == [1, 2, 3]
    assert memory.list() == [saved._replace(hits=3)]
    assert memory.remember("new", "k").entry.hits == 3


@pytest.mark.timeout(50)  # a write would wait for longer
def test_a_fetch_neither_waits_nor_fails_while_another_program_writes(memory, db):
    memory.remember("text", "k")
    with closing(sqlite3.connect(db, isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert memory.recall("k").content == "text"
    assert memory.recall("k").hits == 2
