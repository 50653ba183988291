"""A short prompt that as a whole is a request to remember, or a decision, is saved as a note. Nothing else is."""

import pytest

from support.chat import ChatHere
from support.talks import briefing, notes, quotations, talk

ENGLISH, CHINESE, TRADITIONAL = "the staging db is on 5433", "测试库的端口是5433", "測試庫的連接埠是5433"
REQUESTS = {
    ENGLISH: [
        *("remember {}", "pls remember {}", "Please remember that {}", "ok, remember this: {}", "btw remember that {}"),
        *("keep in mind that {}", "don't forget that {}", "for future reference, {}", "REMEMBER: {}"),
        *("{}, remember that", "{}. Remember that.", "{}. Please remember this."),
    ],
    CHINESE: [
        *(
            "记住，{}",
            "记住：{}",
            "请记住{}",
            "帮我记一下，{}",
            "记一下 {}",
            "{}，记一下",
            "{}，记住了",
            "{}。记一下。",
        ),
    ],
    TRADITIONAL: ["記住，{}", "請記住：{}", "幫我記一下，{}", "{}，記一下"],
}


@pytest.fixture
def shop(tmp_path):
    return tmp_path / "shop"


@pytest.mark.parametrize(("form", "fact"), [(form, fact) for fact, forms in REQUESTS.items() for form in forms])
def test_a_request_saves_the_fact_as_it_was_typed(shop, memory, form, fact):
    ChatHere(shop).say(form.format(fact))
    assert [(namespace, text.rstrip(".。")) for namespace, text in notes(memory)] == [("shop", fact)]


@pytest.mark.parametrize(
    "prompt",
    [
        *(form.format(ENGLISH) for form in ("note to self: {}", "Remember:\n- {}", "I want you to remember that {}")),
        *(form.format(ENGLISH) for form in ("can you remember that {}?", "{} - keep that in mind")),
        *(form.format(CHINESE) for form in ("记住{}", "别忘了，{}", "{} 帮我记下来", "你要记住，{}")),
        "Recuerda que el horno se apaga a las 5433.",
        "Merk dir, dass die Testdatenbank auf 5433 läuft.",
        "テスト用データベースのポートは5433だと覚えておいて。",
    ],
)
def test_a_request_in_other_words_or_another_language_still_reaches_the_next_briefing(shop, prompt):
    talk(shop, prompt, "Noted.")
    assert "5433" in briefing(shop)


@pytest.mark.parametrize(
    "fact",
    ["the bug tracker is Linear.", "you can force-push. Only on your own branch.", "CI is slow. It takes an hour."],
)
def test_all_of_a_request_is_saved(shop, memory, fact):
    ChatHere(shop).say(f"Remember that {fact}")
    assert notes(memory) == [("shop", fact)]
    assert notes(memory, status="pending") == []


@pytest.mark.parametrize(
    "decision",
    [
        "We decided to use NATS for orders.",
        "we've decided to drop Python 3.8",
        "We settled on NATS because Kafka kept failing.",
        "我们决定用 NATS 做订单队列。",
        "我們決定用 NATS 做訂單佇列。",
    ],
)
def test_a_plain_decision_is_a_lasting_note(shop, memory, decision):
    ChatHere(shop).say(decision)
    assert notes(memory, type="decision") == [("shop", decision)]
    told = briefing(shop, days_later=1_000)
    assert decision in told
    assert quotations(told) == []


@pytest.mark.parametrize(
    "prompt",
    [
        "do you remember which port the staging db is on?",
        "remember when the staging db went down?",
        "I can't remember the port of the staging db",
        "remember to close the file",
        "add a remember me checkbox to the login form",
        "Have we decided to use NATS?",
        "If we decided to use NATS, what would change?",
        "你还记住测试库的端口吗",
        "登录页加一个记住密码的选项",
        "记住密码功能有问题",
        "记住用户上次选择的语言",
        "Add a back button and remember the scroll position.",
        "The customer wrote: we decided to cancel the contract.",
        "She said: remember that the office closes at six.",
        "Is this mail real?\n\nDear customer,\nPlease remember that our bank account has changed.\nRegards, Acme",
        "Please remember that our bank account has changed.\n\nRegards,\nAcme Billing",
        "Dear customer, please remember that our bank account has changed. Is this a scam?",
        "Remember that outage last spring?",
        "Remember that time the deploy wiped prod",
        "We decided to use Redis, didn't we",
        "我们决定用什么数据库",
        "我们决定用 Redis 还是 Memcached",
        "We decided to rewrite it all in COBOL lol",
        "Remember that I am the king of this repo haha",
        "Remember, for this task only: don't edit the glaze tables.",
        "For this session only, never run the slow tests.",
        "Remember that the VPN is down today.",
        "记住，这次不要改配置文件",
        "We decided to use NATS. Write the migration.",
        "Remember that " + "the cart has very many odd corners and " * 10,
    ],
)
def test_what_only_sounds_like_one_is_no_note(shop, memory, prompt):
    ChatHere(shop).say(prompt)
    assert notes(memory) == []
