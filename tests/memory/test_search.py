"""What search must find and must not. The finer points of ranking are measured by the benchmarks instead."""

import unicodedata
from datetime import datetime, timedelta

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from memory_mcp import Memory
from support.reading import addresses, days_ago, keys

NOTES = {
    "auth": "校验用户身份失败",
    "feishu": "飞书的插件需要重新配置",
    "style": "代码注释用中文",
    "tea": "我最喜欢的饮料是乌龙茶",
    "rerun": "重跑gen-itgc后清零",
    "cpp": "用C++写的user_id解析",
    "csharp": "The billing service is written in C#",
    "release": "Released on 2026-03-14 with status: done",
    "quote": 'The flag is spelled "x in the old parser',
    "retry": "On a timeout, retry OR give up",
    "friday": "We don't deploy on Fridays",
    "ab": "The a/b experiment gained 5% more sign-ups",
    "glob": "Ignore *.log files",
    "camel": "fetchAccountBalance throws HTTPTimeoutError",
    "path": r"Settings live in C:\Users\dev\app.config.json",
    "cafe": "Café Zoë in Kraków serves crème brûlée",
    "street": "Das Büro liegt in der Hauptstraße",
    "russian": "Сервер находится в Москве",
    "tokyo": "東京のサーバーは毎週月曜日に再起動します",
    "seoul": "데이터베이스 백업은 매일 새벽에 실행됩니다",
    "thai": "ฉันชอบกินข้าวผัด",
    "party": "Launch party 🎉 booked",
    "k8s": "The staging cluster runs Kubernetes",
    "pg": "We chose PostgreSQL because migrations are transactional",
    "dog": "My daughter adopted a greyhound named Biscuit",
}


@pytest.fixture(scope="module")
def notes():
    with Memory(":memory:", upkeep=False) as memory:
        memory.import_entries({"key": f"n{number}", "content": text} for number, text in enumerate(NOTES.values()))
        yield memory


def found(notes, query):
    """Names from NOTES. They are not the keys, so that only content can match."""
    names = {text: name for name, text in NOTES.items()}
    return [names[hit.entry.content] for hit in notes.search(query, limit=100)]


def cases(**queries):
    return [(query, name) for name, spellings in queries.items() for query in spellings]


@pytest.mark.parametrize(
    ("query", "name"),
    cases(
        auth=["用户", "户", "用户身份"],
        feishu=["飞书插件配置", "怎么配置插件？", "插件 飞书"],
        style=["注释", "代码注释应该用什么语言？"],
        tea=["茶", "我喜欢喝什么饮料"],
        rerun=["itgc", "gen-itgc", "itgc后"],
        cpp=["C++", "c++", "user_id", "ＵＳＥＲ＿ＩＤ", "userId"],
        csharp=["C#"],
        release=["2026-03-14", "status: done"],
        quote=['"x'],
        retry=["retry OR"],
        friday=["don't", "don’t", "deploying", "Can we deploy on a Friday?"],
        ab=["a/b", "5%"],
        glob=["*.log"],
        camel=["account balance", "fetch_account_balance", "countBal", "http timeout error"],
        path=[r"C:\Users\dev", "app.config.json"],
        cafe=["cafe zoe", "KRAKOW", "creme brulee", unicodedata.normalize("NFD", "brûlée")],
        street=["hauptstrasse", "BÜRO"],
        russian=["МОСКВЕ"],
        tokyo=["サーバー", "ｻｰﾊﾞｰ", "再起動", "サーバーはいつ再起動しますか"],
        seoul=["백업", "백업은 언제 실행되나요?", unicodedata.normalize("NFD", "데이터베이스")],
        thai=["ข้าว"],
        party=["🎉"],
        k8s=["kubernets", "kuberentes", "kubernetis", "kube"],
        pg=["postgres", "Why did we choose PostgreSQL?", "migration"],
        dog=["What is the name of my daughter's greyhound?"],
    ),
)
def test_the_answer_comes_first(notes, query, name):
    assert found(notes, query)[:1] == [name]


def test_full_width_letters_find_plain_ones(notes):
    assert "cpp" in found(notes, "ＵＳＥＲ")


@pytest.mark.parametrize(("sign", "name"), [("%", "ab"), ("_", "cpp"), ("*", "glob"), ('"', "quote"), ("\\", "path")])
def test_a_sign_finds_just_the_entry_that_holds_it(notes, sign, name):
    assert found(notes, sign) == [name]


@pytest.mark.parametrize(
    "query",
    [
        *("NEAR(q z)", "zq AND", "NOT zq", "^zq", "zq*", "{zq}:", "(", '""', "%%", "?", "'; DROP TABLE entries; --"),
        *("\0", "\ud83d", "\u0301", "\u200b", "zq " * 5_000),
        *(
            "volcano",
            "How tall is Mount Everest?",
            "What is the capital of Peru?",
            "量子力学",
            "火星上有水吗？",
            "야구",
        ),
    ],
    ids=lambda query: ascii(query[:30]),
)
def test_syntax_and_unrelated_questions_find_nothing(notes, query):
    assert found(notes, query) == []


@given(st.data())
def test_any_piece_of_an_entry_finds_it_in_any_case(notes, data):
    name = data.draw(st.sampled_from(sorted(NOTES)))
    start = data.draw(st.integers(0, len(NOTES[name]) - 1))
    piece = NOTES[name][start : start + data.draw(st.integers(1, 30))]
    assume(any(not char.isspace() and not unicodedata.combining(char) for char in piece))
    assert name in found(notes, data.draw(st.sampled_from([piece, piece.upper(), piece.lower()])))


@given(st.text(min_size=1, max_size=30).filter(str.strip))
def test_no_query_is_an_error(notes, query):
    assert len(found(notes, query)) <= len(NOTES)


def test_a_long_quotation_finds_its_source(memory):
    text = " ".join(f"word{number}" for number in range(2_000))
    memory.remember(text, "long")
    assert keys(memory.search(text[1_003:9_000])) == ["long"]


def test_keys_tags_and_details_are_searched(memory):
    memory.remember("one", "deploy-steps")
    memory.remember("two", "tagged", tags=["运维"])
    memory.remember("three", "text", details="a long story about a walrus")
    memory.remember("four", "object", details={"options": [{"name": '第二个 "方案"'}]})
    for query, key in (("deploy-steps", "deploy-steps"), ("运维", "tagged"), ("walrus", "text"), ('"方案"', "object")):
        assert keys(memory.search(query)) == [key]


def test_an_exact_key_beats_mentions_of_it(memory):
    memory.remember("Build, then push", "deploy")
    memory.import_entries({"content": f"deploy {number}: deploy went well"} for number in range(20))
    assert keys(memory.search("deploy"))[0] == "deploy"


def test_hits_and_recency_do_not_outweigh_relevance(memory):
    memory.import_entries(
        [
            {"key": "right", "content": "The staging database password is rotated monthly", "updatedAt": days_ago(900)},
            {"key": "popular", "content": "The staging server is slow", "hits": 100_000},
        ]
    )
    assert keys(memory.search("how often is the staging database password rotated"))[0] == "right"


@pytest.mark.parametrize("advantage", [{"hits": 50}, {"updatedAt": days_ago(1)}], ids=["hits", "recency"])
def test_hits_and_recency_break_a_tie(memory, advantage):
    """The notes are on different subjects, as of two on one subject the later comes first."""
    states = {"k1": "warm", "k2": "cold", "k3": "calm"}
    notes = {
        key: {"key": key, "content": f"The walrus is {state}", "updatedAt": days_ago(200)}
        for key, state in states.items()
    }
    memory.import_entries([notes["k1"], notes["k2"] | advantage, notes["k3"]])
    assert keys(memory.search("walrus"))[0] == "k2"


def test_a_message_ranks_below_an_equal_fact(memory):
    memory.remember("The walrus is asleep", "k1", namespace="zoo")
    memory.remember("The walrus is awake", "k2", namespace="zoo", type="message")
    assert keys(memory.search("walrus")) == ["k1", "k2"]


def test_hidden_entries_are_not_found(memory):
    memory.import_entries(
        {"key": "walrus", "namespace": s, "content": "walrus", "status": s} for s in ("pending", "superseded")
    )
    assert memory.search("walrus") == memory.search("w") == []


@pytest.mark.parametrize(
    ("query", "key"),
    [
        ("what did we deploy yesterday", "k1"),
        ("昨天部署了什么", "k1"),
        ("what did we deploy on 2024-03-14", "k2"),
        ("what did we deploy in March 2024", "k2"),
        ("2024年3月14日部署了什么", "k2"),
    ],
)
def test_a_date_in_the_query_favours_that_time(memory, query, key):
    noon = datetime.now().replace(hour=12)
    times = [noon - timedelta(days=9), noon - timedelta(days=1), datetime(2024, 3, 14, 12), datetime.now()]
    memory.import_entries(
        {"key": f"k{number}", "content": "Deployed the service 部署了服务", "updatedAt": moment.isoformat()}
        for number, moment in enumerate(times)
    )
    assert keys(memory.search(query))[0] == key


@pytest.fixture(scope="module")
def haystack():
    """One weak, old match, behind 3,000 better and newer ones."""
    needle = {"key": "needle", "namespace": "shop", "tags": ["rare"], "type": "habit", "updatedAt": "2020-01-01"}
    with Memory(":memory:", upkeep=False) as memory:
        memory.import_entries([{**needle, "content": "Among many other things, a cache 缓存 was mentioned in passing"}])
        memory.import_entries({"key": f"k{number}", "content": "cache 缓存 cache"} for number in range(3_000))
        yield memory


@pytest.mark.parametrize("query", ["cache", "ch", "缓", "what about caching"])
@pytest.mark.parametrize(
    "only", [{"namespace": "shop"}, {"tags": ["RARE"]}, {"type": "habit"}, {"until": "2020-01-01"}], ids=str
)
def test_filters_apply_before_the_limit(haystack, query, only):
    assert keys(haystack.search(query, limit=1, **only)) == ["needle"]


def test_the_limit_is_ten_unless_given(haystack):
    assert [len(haystack.search("cache", **limit)) for limit in ({}, {"limit": 1}, {"limit": 500})] == [10, 1, 500]


def test_an_old_literal_match_is_not_crowded_out(haystack):
    assert keys(haystack.search("a cache 缓存"))[0] == "needle"


def test_the_reply_tells_no_match_from_a_match_elsewhere(memory, stdio):
    memory.remember("The walrus is asleep", namespace="zoo")
    for only in ({"namespace": "shop"}, {"tags": ["rare"]}):
        reply = stdio.call("search", query="walrus", **only)
        assert addresses(reply) == []
        assert "elsewhere" in reply
    reply = stdio.call("search", query="volcano", namespace="shop")
    assert reply.startswith("No matches.")
    assert "elsewhere" not in reply


def test_each_hit_has_its_date_and_an_excerpt_even_from_details(memory, stdio):
    details = "filler " * 500 + "the ＷＡＬＲＵＳ woke " + "filler " * 500
    memory.import_entries([{"key": "k", "content": "Zoo log", "details": details, "updatedAt": "2025-05-06"}])
    line = stdio.call("search", query="walrus").splitlines()[0]
    assert line.startswith("[default:k] Zoo log")
    assert "the ＷＡＬＲＵＳ woke" in line
    assert "2025-05-06" in line


def test_a_conversation_does_not_outrank_the_fact_that_came_from_it(memory):
    fact = "We keep sessions in Redis"
    chat = ["Where should sessions live, in Redis?", fact, "Noted: sessions stay in Redis."]
    memory.import_entries({"content": text, "type": "message", "episode": "talk", "namespace": "shop"} for text in chat)
    memory.remember(fact, "store", namespace="shop")
    hits = memory.search("Redis sessions")
    assert hits[0].entry.key == "store"
    assert sorted(hit.entry.content for hit in hits) == sorted(chat)
