"""Chinese and cross-language search with a real multilingual model behind an endpoint."""

import pytest

from bench.sets import strong
from memory_mcp import Memory
from support.product import wait_for

FACTS = {
    "pet": "我养了一只叫豆豆的小狗",
    "allergy": "我对花生过敏",
    "backup": "数据库每天凌晨三点自动备份",
    "commute": "我每天骑自行车上班",
    "daughter": "My daughter is learning to play the piano",
    "deploy": "Never release to production on Fridays",
    "coffee": "I drink black coffee every morning",
    "login": "Users sign in with a password and a one-time code",
}
UNRELATED = [
    *("volcanic eruptions in Iceland", "medieval French poetry", "who won the world cup?", "quantum entanglement"),
    *("恐龙为什么灭绝", "唐朝历史", "股票行情走势", "火星探测器", "asdfgh", "???"),
]


@pytest.fixture(scope="module")
def store(embed_url, tmp_path_factory):
    with Memory(tmp_path_factory.mktemp("real") / "memory.db", upkeep=False, embed_url=embed_url) as memory:
        memory.import_entries({"key": f"k{n}", "content": text} for n, text in enumerate(FACTS.values()))
        assert memory.embed() == len(FACTS)
        yield memory


@pytest.mark.parametrize(
    ("query", "fact"),
    [
        ("宠物", "pet"),
        ("通勤方式", "commute"),
        ("what is my pooch called?", "pet"),
        ("nuts make me ill", "allergy"),
        ("孩子会弹奏哪种乐器？", "daughter"),
        ("I pedal to the office", "commute"),
        ("咖啡因", "coffee"),
        ("身份核验", "login"),
    ],
)
def test_a_fact_is_found_first_with_no_word_in_common(store, query, fact):
    assert [(hit.entry.content, hit.level) for hit in store.search(query)[:1]] == [(FACTS[fact], "meaning")]


@pytest.mark.parametrize(
    ("query", "fact"),
    [
        ("what is my dog called?", "pet"),
        ("food allergies", "allergy"),
        ("when is the database backed up?", "backup"),
        ("女儿在学什么乐器？", "daughter"),
        ("周五可以发布吗", "deploy"),
        ("早上喝什么", "coffee"),
        ("用户怎么登录", "login"),
    ],
)
def test_a_fact_is_found_first_when_the_glossary_knows_a_word_too(store, query, fact):
    assert store.search(query)[0].entry.content == FACTS[fact]


def test_unrelated_queries_rarely_find_a_strong_hit(store):
    answered = [query for query in UNRELATED if strong(store.search(query))]
    assert len(answered) <= 1, answered


def test_a_literal_match_stays_first(store):
    best = store.search("豆豆")[0]
    assert (best.entry.content, best.level) == (FACTS["pet"], "exact")


def test_a_server_finds_and_relates_across_languages(start_stdio, embed_url, db):
    server = start_stdio(env={"MEMORY_MCP_EMBED_URL": embed_url, "MEMORY_MCP_EMBED_MODEL": "minilm"})
    for key in ("allergy", "commute", "deploy"):
        server.call("remember", content=FACTS[key], key=key)
    wait_for(lambda: server.call("search", query="I pedal to the office").startswith("[default:commute]"))
    server.call("remember", content="I am allergic to peanuts", key="english")
    with Memory(db, upkeep=False, embed_url=embed_url, embed_model="minilm") as memory:
        best = memory.related("english")[0]
    assert (best.entry.key, best.level) == ("allergy", "meaning")
    assert best.score >= 0.7
