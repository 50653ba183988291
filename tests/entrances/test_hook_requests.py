"""Plain decisions and explicit requests are saved as notes, however they are put."""

import pytest

from support.chat import ChatHere
from support.talks import briefing, notes, quotations

ENGLISH, CHINESE, TRADITIONAL = "the staging db is on 5433", "测试库的端口是5433", "測試庫的連接埠是5433"
REQUESTS = {
    ENGLISH: [
        *("remember {}", "pls remember {}", "Please remember that {}", "plz remember: {}", "ok, remember this: {}"),
        *("btw remember {}", "can you remember that {}?", "keep in mind that {}", "don't forget that {}"),
        *("for future reference, {}", "note to self: {}", "make a note: {}", "REMEMBER: {}", "Remember:\n- {}"),
        *("{}, remember that", "{} - keep that in mind", "{}, pls remember", "Thanks! Remember, {}"),
        *("{}. Remember that.", "{}. Please remember this.", "I want you to remember that {}"),
    ],
    CHINESE: [
        *("记住，{}", "记住：{}", "记住{}", "请记住{}", "帮我记一下，{}", "记一下 {}", "别忘了，{}"),
        *("{}，记一下", "{}，记住了", "{} 帮我记下来", "{}，别忘了。", "{}。记一下。"),
        *("你要记住，{}", "另外记住{}"),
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
    "decision",
    [
        "We decided to use NATS for orders.",
        "ok we've decided to drop Python 3.8",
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
    ],
)
def test_what_only_sounds_like_one_is_no_note(shop, memory, prompt):
    ChatHere(shop).say(prompt)
    assert notes(memory) == []
