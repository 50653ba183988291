"""The real command-line clients, connected by `setup` alone, in conversation with a mock model."""

import pytest

from support.chat import ChatHere, messages
from support.coding_clients import ANSWER, CODING_CLIENTS, TASK
from support.product import here, run
from support.registered import set_up
from support.reviewing import NOTE, SAID
from support.talks import briefing, notes

pytestmark = pytest.mark.heavy

RULE = "Remember that 发布只在周二进行。"
EXPLANATION = "The sitemap crawler skipped drafts because robots.txt forbade them."
CALLS = [
    ("remember", {"content": "队列用 RabbitMQ", "key": "queue", "type": "decision"}),
    ("search", {"query": "staging port"}),
]
FULL = 990_000  # tokens, for which a client compacts the conversation
SUMMARY = "<state_snapshot>\n## Objective\n- Greet the user\n</state_snapshot>"  # in a form that every client accepts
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

    def connect(name, *flags, attended=True):
        client = CODING_CLIENTS[name](home, folder)
        if "Trust the hooks" in set_up(client.known_as, *flags).ok().stdout:
            client.trust_hooks()
        if name == "claude-code" and "--hooks" in flags and attended:  # --print tells hooks that nobody is there
            client.wrap_hooks("/usr/bin/env", "CLAUDE_CODE_SESSION_ATTENDED=1")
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
    state = "open" if name == "qwen" else "closed"  # with --prompt it sends no event at the end
    assert [episode.meta["state"] for episode in memory.list(type="episode")] == [state]

    second = client.say("Why did the sitemap crawler skip drafts?")
    assert "发布只在周二进行" in second.last and "队列用 RabbitMQ" in second.last, "the briefing"
    assert "robots.txt" in second.last, "the earlier answer"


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
    summarised = FULL if name == "qwen" else 10  # it works out from this how much a summary has saved
    compacted = client.say("Hello again", resume=True, answer=SUMMARY, tokens=summarised).last
    if name != "opencode":  # it has compacted already, right after the last reply
        assert "Greet the user" in compacted, "the summary"
    assert (compacted.count(PINNED), compacted.count("Spaces in Python")) == (1, 1)


@pytest.mark.parametrize("name", sorted(CODING_CLIENTS.keys() - {"gemini"}))  # it runs no hook as a subagent starts
def test_a_subagent_is_told_pinned_notes_and_rules_and_its_task_is_not_the_user_s(name, connect, memory):
    client = connect(name, "--hooks")
    saved = {PINNED: {"tags": ["pinned"]}, "Never push to main": {"type": "rule"}, "The logo is teal": {}}
    for content, fields in saved.items():
        memory.remember(content, namespace="shop", **fields)
    talk = client.say("Zanzibar", calls=client.delegating)
    (subagent,) = (request for request in talk.requests if TASK in request and "Zanzibar" not in request)
    assert [subagent.count(content) for content in saved] == [1, 1, 0]
    assert [talk.last.count(content) for content in saved] == [1, 1, 1]
    assert messages(memory) == ["Zanzibar", ANSWER] and len(notes(memory)) == len(saved)


@pytest.mark.parametrize("name", ["opencode", "opencode-2", "qwen"])
def test_a_reminder_comes_with_its_prompt_once_however_many_requests_follow(name, connect, memory):
    client = connect(name, "--hooks", "--allow")
    for number in range(40):  # these leave the briefing no room for it
        memory.remember(f"Rule {number}: " + "fold the linen neatly, " * 8, type="rule", namespace="shop")
    memory.remember("The staging database listens on port 5433" + ", as it has for years" * 8, "staging")
    assert "5433" not in briefing(client.folder)
    talk = client.say("Which port does the staging database listen on?", calls=[("stats", {})] * 2)
    assert [request.count("port 5433") for request in talk.requests[-3:]] == [1, 1, 1]


def test_codex_s_server_and_hooks_both_see_a_project_named_in_the_shell(connect, memory):
    client = connect("codex", "--hooks", "--allow")
    client.env["MEMORY_MCP_PROJECT"] = "named"
    talk = client.say("Hello", calls=[CALLS[0], ("forget", {"key": "queue"})])
    assert "Saved [named:queue]" in talk.last and messages(memory, "named") == ["Hello", ANSWER]
    assert memory.list(type="decision") == [], "--allow covers a tool that Codex would otherwise ask about"


def test_claude_code_tells_hooks_that_a_printed_run_is_unattended_and_it_leaves_no_note(connect, memory, home):
    client = connect("claude-code", "--hooks", attended=False)
    client.wrap_hooks("/bin/sh", "-c", 'env >~/seen; exec "$@"', "-")
    memory.remember(PINNED, tags=["pinned"])
    assert PINNED in client.say(RULE).last, "it is still briefed"
    seen = (home / "seen").read_text("utf-8").splitlines()
    assert {"CLAUDE_CODE_SESSION_ATTENDED=0", "CLAUDE_CODE_ENTRYPOINT=sdk-cli"} <= set(seen)
    assert notes(memory) == [("default", PINNED)] and memory.list(status="pending") == []
    assert memory.review(namespace="shop")["batch"] is None


@pytest.mark.parametrize("name", CODING_CLIENTS)
def test_the_hook_asks_for_a_review_and_the_model_s_answer_becomes_a_note(name, connect, memory):
    client = connect(name, "--hooks", "--allow")
    earlier = ChatHere(client.folder)
    for prompt in [SAID, *(f"Move widget {number}" for number in range(13))]:
        earlier.say(prompt)
    source = {"match": r"id (\d+) user: \S*Never use", "number": True}
    change = {"from": source, "key": "exports", "content": NOTE, "type": "rule"}
    answer = {"batch": {"match": r"with batch=\W+(\w+)"}, "changes": [change]}

    loading = [("client:ToolSearch", {"query": "select:mcp__memory__review"})] if name == "claude-code" else []
    talk = client.say("Rename the button", calls=[*loading, ("review", {}), ("review", answer)])
    assert "call the memory server's `review` tool" in talk.last and "Saved: [shop:exports]" in talk.last
    assert NOTE in briefing(client.folder) and SAID in here("recall", "[shop:exports]").ok().stdout
    assert memory.stats()["unreviewed"] == {}


def test_claude_code_calls_no_tool_until_it_is_allowed(connect, memory):
    talk = connect("claude-code").say("Hello", calls=CALLS[:1])
    assert '"is_error": true' in talk.last
    assert memory.list() == []
