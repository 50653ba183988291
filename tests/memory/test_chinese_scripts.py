"""Traditional and simplified Chinese are one, wherever words are recognised. Stored text stays as it was typed."""

from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.sets import strong
from memory_mcp import Memory, looks_secret, redact
from support.chat import Chat, messages, noted_keys
from support.product import ROOT, SCRIPT
from support.reading import exported, keys

PAIRS = [
    ("訂單系統的數據庫連接超時", "订单系统的数据库连接超时"),
    ("發佈之後請檢查頭髮顏色", "发布之后请检查头发颜色"),
    ("這裡的麵條比臺灣的乾淨", "这里的面条比台湾的干净"),
    ("複製鑰匙並恢復舊設備", "复制钥匙并恢复旧设备"),
    ("為什麼裏邊沒有綫", "为什么里边没有线"),
    ("鸚鵡與鱷魚喜歡曬太陽", "鹦鹉与鳄鱼喜欢晒太阳"),
    ("每週彙總一隻錶的紀錄", "每周汇总一只表的纪录"),
]


@pytest.fixture(scope="module", params=[0, 1], ids=["traditional notes", "simplified notes"])
def notes(request):
    """A store in one script, and the same sentences in the other."""
    with Memory(":memory:", upkeep=False) as memory:
        memory.import_entries({"key": f"k{place}", "content": pair[request.param]} for place, pair in enumerate(PAIRS))
        yield memory, [pair[1 - request.param] for pair in PAIRS]


@pytest.mark.parametrize("place", range(len(PAIRS)))
def test_a_sentence_in_the_other_script_is_an_exact_match(notes, place):
    memory, others = notes
    best = memory.search(others[place])[0]
    assert (best.entry.key, best.level) == (f"k{place}", "exact")


@given(st.data())
def test_any_piece_in_any_mixture_of_scripts_finds_it(notes, data):
    place = data.draw(st.integers(0, len(PAIRS) - 1))
    mixed = "".join(data.draw(st.sampled_from(forms)) for forms in zip(*PAIRS[place]))
    start = data.draw(st.integers(0, len(mixed) - 1))
    assert f"k{place}" in keys(notes[0].search(mixed[start : start + data.draw(st.integers(1, 8))]))


@pytest.mark.parametrize("question", ["訂單系統為什麼會超時？", "订单系统为什么会超时？", "請問哪個數據庫連不上"])
def test_a_question_in_either_script_is_answered(notes, question):
    assert keys(notes[0].search(question))[0] == "k0"


@pytest.mark.parametrize("question", ["請問這個火山是什麼時候噴發的？", "请问这个火山是什么时候喷发的？"])
def test_question_words_alone_match_nothing_in_either_script(notes, question):
    assert strong(notes[0].search(question)) == []


def test_text_stays_as_typed(memory, stdio):
    typed = {"content": PAIRS[0][0], "details": PAIRS[1][0], "tags": ["運維"], "keywords": ["資料庫"]}
    memory.remember(key="訂單", namespace="專案", **typed)
    (entry,) = exported(memory)["entries"]
    assert {name: entry[name] for name in typed} == typed
    assert stdio.call("search", query="连接超时").startswith(f"[專案:訂單] {PAIRS[0][0]}")


def test_keys_in_two_scripts_are_two_entries(memory):
    memory.remember("one", "訂單")
    memory.remember("two", "订单")
    assert [memory.recall(key).content for key in ("訂單", "订单")] == ["one", "two"]
    assert sorted(keys(memory.search("订单"))) == ["訂單", "订单"]


@pytest.mark.parametrize(("saved", "asked"), [("運維", "运维"), ("运维", "運維")])
def test_a_tag_is_matched_in_either_script(memory, saved, asked):
    memory.remember("The walrus is asleep", "k1", tags=[saved])
    assert keys(memory.list(tags=[asked])) == keys(memory.search("walrus", tags=[asked])) == ["k1"]


def test_the_excerpt_is_cut_around_a_match_in_the_other_script(memory, stdio):
    memory.remember("無關的內容。" * 300 + PAIRS[5][0] + "無關的內容。" * 300, "k1")
    assert PAIRS[5][0] in stdio.call("search", query="鳄鱼")


def test_the_same_fact_in_the_other_script_is_a_close_match(memory):
    memory.remember(PAIRS[0][0], "k1")
    assert keys(memory.remember(PAIRS[0][1], "k2").similar) == ["k1"]


@pytest.mark.parametrize(("query", "days"), [("兩天前部署了什麼", 2), ("上週部署了什麼", 7)])
def test_a_time_is_recognised(memory, query, days):
    noon = datetime.now().replace(hour=12)
    memory.import_entries(
        {"key": f"k{ago}", "content": "部署了服务", "updatedAt": (noon - timedelta(days=ago)).isoformat()}
        for ago in (0, days, 30)
    )
    assert keys(memory.search(query))[0] == f"k{days}"


@pytest.mark.parametrize("name", ["密碼", "密鑰", "私鑰"])
def test_a_secret_is_recognised(name):
    text = f"資料庫的{name}是 Zq8vK2mXw41p 請勿外傳"
    assert looks_secret(text)
    assert redact(text) == text.replace("Zq8vK2mXw41p", "[redacted]")


@pytest.mark.parametrize(
    ("said", "kept"),
    [("請記住：發票金額以分為單位。", "發票金額以分為單位"), ("我們決定不用全局變量。", "不用全局變量")],
)
def test_a_hook_recognises_a_fact_and_keeps_its_script(memory, tmp_path, said, kept):
    Chat(tmp_path / "shop").say(said)
    assert messages(memory) == [said]
    assert [entry for entry in memory.list() if entry.type != "episode" and kept in entry.content]


def test_a_reminder_crosses_scripts(memory, tmp_path):
    memory.remember("鹦鹉与鳄鱼的饲养规则", "k1", namespace="shop")
    assert noted_keys(Chat(tmp_path / "shop").say("鸚鵡飼養規則還對嗎")) == ["k1"]


def test_the_table_s_source_is_credited():
    for file in (SCRIPT, ROOT / "README.md"):
        assert "Unihan" in file.read_text(encoding="utf-8"), file.name
