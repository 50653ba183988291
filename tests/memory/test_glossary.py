"""A query also finds its words' equivalents: those built in, and a user's own."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_mcp import Memory
from support.chat import Chat, noted_keys
from support.product import here
from support.reading import addresses, exported, keys

NOTES = {
    "k1": "The staging cluster runs Kubernetes",
    "k2": "Orders are kept in one database",
    "k3": "周五下午不要部署",
    "k4": "Clear the cache after each import",
    "k5": "Every pull request needs two votes",
    "k6": "The walrus is asleep",
}


@pytest.fixture
def notes(memory):
    memory.import_entries({"key": key, "content": content} for key, content in NOTES.items())
    return memory


@pytest.fixture
def glossary(notes, db):
    """Where the user's own file goes."""
    return db.parent / "glossary.txt"


def found(query, **options):
    """By a new command, which reads the user's file afresh."""
    return [address[9:-1] for address in addresses(here("search", query, **options).ok().stdout)]


# ---- Built in


@pytest.mark.parametrize(
    ("query", "key"),
    [
        *(("k8s", "k1"), ("K8S", "k1"), ("which k8s version?", "k1")),
        *(("db", "k2"), ("数据库", "k2"), ("資料庫", "k2"), ("我们用的是什么数据库？", "k2")),
        *(("deploy", "k3"), ("deploying", "k3"), ("When can we deploy?", "k3")),
        *(("缓存", "k4"), ("緩存", "k4"), ("怎么清缓存", "k4")),
        *(("PR", "k5"), ("合并请求", "k5")),
    ],
)
def test_an_equivalent_finds_the_note(notes, query, key):
    assert keys(notes.search(query))[:1] == [key]


@pytest.mark.parametrize("words", [("k8s", "Kubernetes"), ("db", "database"), ("部署", "deploy"), ("缓存", "cache")])
@pytest.mark.parametrize("form", ["{}", "what about the {} thing"])
def test_the_word_as_typed_ranks_above_its_equivalent(memory, words, form):
    """The notes are on different subjects, as of two on one subject the later comes first."""
    notes = {words[0]: f"Ask Zoë about {words[0]} first", words[1]: f"Tell Max about {words[1]} later"}
    for word, content in notes.items():
        memory.remember(content, f"k{len(word)}-{ord(word[0])}")
    for order in (words, words[::-1]):
        hits = memory.search(form.format(order[0]))
        assert [hit.entry.content for hit in hits] == [notes[word] for word in order]


def test_a_common_word_as_typed_still_ranks_above_its_rare_equivalent(memory):
    memory.import_entries({"content": f"The database has table {number}"} for number in range(30))
    memory.remember("The db has table x", "rare")
    assert keys(memory.search("which databases", limit=50))[-1] == "rare"


def test_an_equivalent_is_not_an_exact_match(notes):
    assert [hit.level for hit in notes.search("k8s")] == ["words"]


def test_a_phrase_s_equivalent_needs_the_whole_phrase(memory):
    memory.remember("Pull the blinds down at noon", "k1")
    memory.remember("The request for leave was granted", "k2")
    assert memory.search("PR") == []


def test_a_short_form_is_a_whole_word(notes):
    assert notes.search("sandbox feedback") == []


def test_equivalents_that_no_note_has_take_nothing_away(memory):
    memory.import_entries({"content": f"Walrus number {number} is asleep"} for number in range(300))
    memory.remember("Deploy the database config, then restart the server", "k1")
    assert keys(memory.search("restart server after database config deploy")) == ["k1"]


def test_a_filter_applies_to_equivalents(notes):
    notes.remember("The shop runs on Kubernetes", "k7", namespace="shop")
    assert keys(notes.search("k8s", namespace="shop")) == ["k7"]


def test_a_reminder_crosses_languages(memory, tmp_path):
    memory.remember("Database migrations must be run before each deploy", "k1", namespace="shop")
    assert noted_keys(Chat(tmp_path / "shop").say("帮我部署一下，顺便看看数据库迁移")) == ["k1"]


def test_the_excerpt_shows_the_equivalent(memory, stdio):
    memory.remember("filler " * 300 + "on Kubernetes now " + "filler " * 300, "k1")
    assert "on Kubernetes now" in stdio.call("search", query="k8s")


# ---- The user's own


@pytest.mark.parametrize(
    "text",
    [
        "walrus|odobenus|海象",
        "walrus, odobenus, 海象\n",
        "# animals\r\n\r\n  Walrus | ODOBENUS | 海象  \r\n",
        "\ufeffodobenus|walrus|海象",
        "alone\n|||\n, ,\nodobenus||海象|walrus|\n",
        "odobenus，海象，walrus",
    ],
    ids=["bars", "commas", "spaces and comments", "byte order mark", "empty groups", "Chinese commas"],
)
def test_a_group_works_on_what_was_saved_before_it(notes, glossary, text):
    before = exported(notes)
    assert found("odobenus") == []
    glossary.write_bytes(text.encode())
    assert found("odobenus") == found("海象在哪里") == ["k6"]
    assert exported(notes) == before
    glossary.unlink()
    assert found("odobenus") == []


def test_a_comment_is_no_group_but_a_word_may_hold_its_sign(notes, glossary):
    notes.remember("Billing is written in C#", "k7")
    glossary.write_text("# odobenus|walrus\nc#|zqsharp\n")
    assert (found("odobenus"), found("zqsharp")) == ([], ["k7"])


def test_it_adds_to_the_built_in_groups(notes, glossary):
    notes.remember("The helmsman is upgraded monthly", "k7")
    glossary.write_text("k8s|helmsman\n")
    assert sorted(found("k8s")) == ["k1", "k7"]


def test_a_group_may_hold_phrases_and_either_script(notes, glossary):
    notes.remember("Project Blue Heron ships in May", "k7")
    glossary.write_text("blue heron|藍鷺計劃\n", encoding="utf-8")
    assert found("蓝鹭计划") == ["k7"]


def test_the_variable_names_another_file(notes, tmp_path):
    (tmp_path / "team.txt").write_text("walrus|odobenus\n")
    assert found("odobenus", env={"MEMORY_MCP_GLOSSARY": tmp_path / "team.txt"}) == ["k6"]


def test_an_isolated_memory_ignores_it(glossary, db):
    glossary.write_text("walrus|odobenus\n")
    with Memory(db, upkeep=False, isolated=True) as memory:
        assert (keys(memory.search("odobenus")), keys(memory.search("k8s"))) == ([], ["k1"])


def test_a_running_server_follows_edits(glossary, stdio):
    assert addresses(stdio.call("search", query="odobenus")) == []
    glossary.write_text("walrus|odobenus\n")
    assert addresses(stdio.call("search", query="odobenus")) == ["[default:k6]"]


def test_hooks_use_it(glossary, tmp_path):
    glossary.write_text("walrus|odobenus\nasleep|dormant\n")
    assert noted_keys(Chat(tmp_path / "shop").say("Is the odobenus dormant?")) == ["k6"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.mkdir(),
        lambda path: path.write_bytes(b"\xff\xfe\0|\x80"),
        lambda path: path.symlink_to("gone"),
    ],
    ids=["a folder", "not text", "a broken link"],
)
def test_an_unreadable_file_does_not_stop_a_search(glossary, spoil):
    spoil(glossary)
    assert (found("walrus"), found("k8s")) == (["k6"], ["k1"])


@given(st.lists(st.text("\"'*()^:-+ NEARO中文ab1\\", max_size=8), max_size=6))
def test_no_word_of_a_group_is_syntax(tmp_path_factory, words):
    file = tmp_path_factory.getbasetemp() / "odd-glossary.txt"
    file.write_text("|".join(["odobenus", "walrus", *words]), encoding="utf-8")
    with Memory(":memory:", upkeep=False, glossary=file) as memory:
        memory.remember(NOTES["k6"], "k6")
        assert keys(memory.search("odobenus")) == ["k6"]
