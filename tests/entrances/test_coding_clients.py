"""The four real command-line clients, connected by `setup` alone, in conversation with a mock model."""

import pytest

from support.chat import messages
from support.coding_clients import ANSWER, CODING_CLIENTS
from support.product import here, run
from support.registered import set_up

pytestmark = pytest.mark.heavy

RULE = "Remember that 发布只在周二进行。"
EXPLANATION = "The sitemap crawler skipped drafts because robots.txt forbade them."
CALLS = [
    ("remember", {"content": "队列用 RabbitMQ", "key": "queue", "type": "decision"}),
    ("search", {"query": "staging port"}),
]
FULL = 990_000  # tokens, for which a client compacts the conversation
PINNED = "Tabs in Makefiles"


@pytest.fixture
def home(home, monkeypatch):
    monkeypatch.setenv("HOME", str(home.with_name("张 三")))
    return home.rename(home.with_name("张 三"))


@pytest.fixture
def connect(home, tmp_path):
    """Runs `setup` for a client, and does what it says is left to do."""
    folder = tmp_path / "code" / "shop"
    run(["git", "init", folder]).ok()

    def connect(name, *flags):
        client = CODING_CLIENTS[name](home, folder)
        if "Trust the hooks" in set_up(name, *flags).ok().stdout:
            client.trust_hooks()
        return client

    yield connect
    assert "a hook failed" not in here("doctor").ok().stdout


@pytest.mark.parametrize("name", CODING_CLIENTS)
def test_the_second_conversation_knows_what_the_first_one_said(name, connect, memory):
    client = connect(name, "--hooks", "--allow")
    memory.remember("The staging database listens on port 5433", "staging")

    first = client.say(RULE, calls=CALLS, answer=EXPLANATION)
    assert "The current project is `shop`" in first.last and "`remember` for each lasting fact" in first.last
    assert "Saved [shop:queue]" in first.last and "[default:staging]" in first.last
    assert messages(memory, "shop") == [RULE, EXPLANATION]
    assert [episode.meta["state"] for episode in memory.list(type="episode")] == ["closed"]

    second = client.say("Why did the sitemap crawler skip drafts?")
    assert "发布只在周二进行" in second.last and "队列用 RabbitMQ" in second.last, "the briefing"
    assert "robots.txt" in second.last, "the reminder"


@pytest.mark.parametrize("name", CODING_CLIENTS)
def test_there_is_one_briefing_after_resuming_and_one_after_compaction(name, connect, memory):
    client = connect(name, "--hooks")
    memory.remember(PINNED, tags=["pinned"])
    assert client.say("Zanzibar").last.count(PINNED) == 1
    resumed = client.say("Hello", resume=True, tokens=FULL)
    assert [request.count(PINNED) for request in resumed.requests] == [1] * len(resumed.requests)
    assert "Zanzibar" in resumed.requests[0].replace("Asked: Zanzibar", ""), "the conversation itself is still there"
    if name == "gemini":  # it has no event that follows compaction
        return
    memory.remember("Spaces in Python", tags=["pinned"])
    compacted = client.say("Hello again", resume=True).last
    assert (compacted.count(PINNED), compacted.count("Spaces in Python")) == (1, 1)


def test_codex_s_server_and_hooks_both_see_a_project_named_in_the_shell(connect, memory):
    client = connect("codex", "--hooks", "--allow")
    client.env["MEMORY_MCP_PROJECT"] = "named"
    talk = client.say("Hello", calls=[CALLS[0], ("forget", {"key": "queue"})])
    assert "Saved [named:queue]" in talk.last and messages(memory, "named") == ["Hello", ANSWER]
    assert memory.list(type="decision") == [], "--allow covers a tool that Codex would otherwise ask about"


def test_claude_code_calls_no_tool_until_it_is_allowed(connect, memory):
    talk = connect("claude-code").say("Hello", calls=CALLS[:1])
    assert '"is_error": true' in talk.last
    assert memory.list() == []
