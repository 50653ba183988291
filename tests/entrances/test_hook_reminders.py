"""What a prompt is answered with: the few memories that bear on it, and no junk."""

import re

import pytest

from memory_mcp import Memory
from support.chat import ChatHere, noted_keys

PROJECT_FACTS = {
    "db": "We use PostgreSQL 16 for orders because we need transactions",
    "deploy": "Deploys go out through GitHub Actions on every tag; never deploy on Fridays",
    "auth": "Auth uses JWT access tokens that expire after 15 minutes, with refresh tokens in an httpOnly cookie",
    "tests": "Run the tests with `make test`; they need Docker running",
    "stripe": "Stripe webhooks must be verified with the signing secret, see payments/webhook.py",
    "money": "Prices are stored as integer cents, never floats",
    "logs": "Logs go to Loki; use structlog and never print",
    "pnpm": "The frontend uses pnpm, not npm",
    "cache": "商品详情页用 Redis 缓存，过期时间 10 分钟",
    "sms": "短信验证码走阿里云，每个手机号每天最多 5 条",
    "images": "图片上传到 OSS，单张不能超过 5MB",
    "hosting": "生产环境的数据库在上海机房",
}
EARLIER_TURNS = [
    ("Run the tests again", "All tests pass. Let me know if you'd like me to do anything else!"),
    ("Why is the sitemap empty?", "The sitemap was empty because the crawler skipped drafts; I fixed crawler.py."),
    ("再跑一下测试", "测试全部通过。"),
    ("好的谢谢", "不客气！"),
]


@pytest.fixture(scope="module")
def new_chat(tmp_path_factory):
    """Opens conversations that leave no trace, in a project with facts and one earlier conversation."""
    folder = tmp_path_factory.mktemp("reminders")
    env = {"MEMORY_MCP_DB": folder / "memory.db"}
    with Memory(folder / "memory.db", upkeep=False) as memory:
        for key, content in PROJECT_FACTS.items():
            memory.remember(content, key, namespace="shop")
        memory.remember("My daughter is called Mia and she is 6 years old", "daughter")
        memory.remember("Stripe webhooks of the blog are retried by a cron job", "other-stripe", namespace="blog")
    earlier = ChatHere(folder / "shop", env)
    for prompt, reply in EARLIER_TURNS:
        earlier.say(prompt)
        earlier.reply(reply)
    earlier.end()
    return lambda: ChatHere(folder / "shop", {**env, "MEMORY_MCP_CAPTURE": "off"})


@pytest.mark.parametrize(
    ("prompt", "key"),
    [
        ("Can we deploy today? It's Friday", "deploy"),
        ("deploy this to production", "deploy"),
        ("the stripe webhook returns 400, can you look at what is going on and fix it", "stripe"),
        ("Why do the access tokens expire so quickly?", "auth"),
        ("Find a birthday present for my daughter Mia", "daughter"),
        ("商品详情页的数据不更新，帮我查一下", "cache"),
        ("用户说收不到验证码", "sms"),
        ("上传头像图片报错了", "images"),
        ("生产数据库在哪里？", "hosting"),
    ],
)
def test_a_prompt_brings_the_fact_that_bears_on_it(new_chat, prompt, key):
    first, *others = noted_keys(new_chat().say(prompt))
    assert first == key
    assert len(others) <= 1  # one word may lead to a note in the other language


@pytest.mark.parametrize(
    "prompt",
    [
        *("ok", "好的", "继续", "yes, go ahead", "LGTM", "/compact", "anything else?"),
        *("write a haiku about autumn", "sort this list in reverse order", "把这个按钮改成蓝色"),
        *("wait 15 minutes and retry", "等 10 分钟再试", "今天天气怎么样", "what's the weather like today?"),
        *("never mind", "每天早上提醒我喝水", "how old is the universe in years?"),
    ],
)
def test_small_talk_and_unrelated_prompts_bring_nothing(new_chat, prompt):
    assert new_chat().say(prompt) == ""


@pytest.mark.parametrize("prompt", ["Run the tests again", "再跑一下测试"])
def test_a_routine_request_is_not_answered_with_its_own_echo(new_chat, prompt):
    assert set(noted_keys(new_chat().say(prompt))) <= {"tests"}


def test_an_earlier_explanation_comes_back(new_chat):
    assert "crawler skipped drafts" in new_chat().say("The sitemap is empty again")


def test_notes_are_dated_and_given_once_until_compaction(tmp_path, memory):
    chat = ChatHere(tmp_path / "shop")
    chat.start()
    memory.remember(PROJECT_FACTS["stripe"], "stripe", namespace="shop")
    assert re.search(r"\d{4}-\d\d-\d\d \[shop:stripe\] Stripe webhooks", chat.say("Debug the stripe webhook"))
    assert chat.say("The stripe webhook still fails") == ""
    assert "signing secret" in chat.start("compact")
    assert chat.say("Look at the stripe webhook once more") == ""


def test_after_compaction_a_note_outside_the_briefing_is_given_again(tmp_path, memory):
    memory.remember(PROJECT_FACTS["stripe"], "stripe", namespace="shop")
    pins = ({"content": f"Rule {n} " + "filler " * 40, "tags": ["pinned"]} for n in range(60))
    memory.import_entries(pins, namespace="shop")
    chat = ChatHere(tmp_path / "shop")
    assert noted_keys(chat.say("Debug the stripe webhook")) == ["stripe"]
    assert "signing secret" not in chat.start("compact")
    assert noted_keys(chat.say("The stripe webhook still fails"))[0] == "stripe"


def test_a_conversation_is_never_reminded_of_its_own_words(tmp_path):
    chat = ChatHere(tmp_path / "shop")
    chat.say("We decided to use Stripe webhooks instead of polling.")
    chat.reply("The gateway verifies Stripe webhooks with the signing secret, in gateway/hooks.py.")
    assert chat.say("Test the Stripe webhooks in the gateway") == ""
    assert ChatHere(tmp_path / "blog").say("Test the Stripe webhooks in the gateway") == ""
    assert "instead of polling" in ChatHere(tmp_path / "shop").say("Test the Stripe webhooks in the gateway")


def test_many_long_matches_fit_the_budget(tmp_path, memory):
    entries = ({"content": f"Stripe webhook rule {n}: " + "detail " * 300, "key": f"{n}" * 200} for n in range(9))
    memory.import_entries(entries, namespace="shop")
    assert 0 < len(ChatHere(tmp_path / "shop").say("Debug the stripe webhook")) <= 1_200
