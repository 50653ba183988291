"""With MEMORY_MCP_URL, the stdio server, the hooks and the commands use a shared server and nothing else."""

import json
import re
from urllib.parse import unquote

import pytest

from memory_mcp import Memory
from support.chat import Chat, ChatHere, messages
from support.loopback import Loopback, held_port, reverse_proxy
from support.outside import need
from support.product import here, run

TOKEN = "correct-horse-battery"
DECISION = "We decided to use PostgreSQL for orders."


@pytest.fixture(autouse=True)
def _no_local_store(home):
    yield
    assert [path for path in home.rglob("*") if ".db" in path.name] == []


@pytest.fixture
def team(tmp_path):
    """The shared store, seen directly."""
    with Memory(tmp_path / "team.db", upkeep=False) as memory:
        yield memory


@pytest.fixture
def wire(start_server, tmp_path):
    """A proxy before the shared server, which records all that leaves this machine."""
    with reverse_proxy(start_server("--db", tmp_path / "team.db", token=TOKEN).port) as proxy:
        yield proxy


@pytest.fixture
def env(wire):
    return {"MEMORY_MCP_URL": wire.url, "MEMORY_MCP_AUTH_TOKEN": TOKEN}


@pytest.fixture
def down():
    with held_port() as port:
        yield {"MEMORY_MCP_URL": f"http://127.0.0.1:{port}"}


def clone(folder, remote):
    run([need("git"), "init", "-q", folder]).ok()
    run([need("git"), "-C", folder, "remote", "add", "origin", remote]).ok()
    return folder


def without_times_or_batches(result):
    return re.sub(r"\d{4}-\d\d-\d\d[ T][\d:.]+|--batch \w+", "…", json.dumps(result, ensure_ascii=False))


CALLS = [
    ("remember", {"content": "端口是 8080🎉", "key": "port", "tags": "a，b", "details": {"why": "habit"}, "ttl": "9"}),
    ("remember", {"content": "端口是 9090", "key": "port", "tags": [], "details": "", "type": None}),
    ("remember", {"content": "Use SQLite", "key": "a:b]", "type": "decision", "tags": ["x,y"], "details": '"quoted"'}),
    ("link", {"key": "port", "to": "a:b]"}),
    ("recall", {"key": "port", "depth": 0}),
    ("recall", {"key": "a:b]"}),
    ("recall", {"key": "prot"}),
    ("search", {"query": "端口", "since": "2020-01-01", "limit": 3.0}),
    ("search", {"query": "x", "limit": "abc"}),
    ("import", {"json": {"entries": [{"content": "imported", "key": "i"}]}}),
    ("forget", {"key": "port"}),
    ("rollback", {"key": "port"}),
    ("history", {"key": "port"}),
    ("list", {"sort": "oldest"}),
    ("summarize", {}),
    ("export", {}),
    ("mpulse_timeline", {"projectId": "none", "dateRange": ["2020-01-01", "2020-02-01"]}),
    ("memory_get_current_episode", {}),
]


def test_a_forwarding_stdio_server_answers_as_a_local_one_does(start_stdio, env, tmp_path, era):
    common = {"MEMORY_MCP_PROJECT": "商店", "MEMORY_MCP_TOOLS": "all"}
    local = start_stdio("--db", tmp_path / "local.db", version=era, env=common)
    remote = start_stdio(version=era, env={**env, **common})
    assert remote.hello == local.hello
    requests = [("tools/call", {"name": name, "arguments": arguments}) for name, arguments in CALLS]
    requests += [("resources/read", {"uri": local.result("resources/list")["resources"][0]["uri"]})]
    requests += [("prompts/get", {"name": local.result("prompts/list")["prompts"][0]["name"]})]
    for request in requests:
        assert without_times_or_batches(remote.result(*request)) == without_times_or_batches(local.result(*request))


@pytest.mark.parametrize("suffix", ["", "/", "/mcp"])
def test_commands_forward_and_keep_their_exit_codes(env, team, suffix):
    env["MEMORY_MCP_URL"] += suffix
    assert here("remember", "从不在周五发布", "--key", "rule", "--json", env=env).json()["created"]
    assert team.recall("rule").content == "从不在周五发布"
    assert here("recall", "absent", env=env).returncode == 1
    assert here("search", "x", "--since", "never", env=env).returncode == 2


def test_files_are_imported_and_exported_across(env, team, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "rules.md").write_text("- 从不在周五发布\n", encoding="utf-8")
    assert here("import", notes, "--dry-run", "--json", env=env).json()["added"] == 1
    assert team.list() == []
    here("import", notes, "--namespace", "商店", env=env).ok()
    (entry,) = team.list(namespace="商店")
    team.remember("第二版", entry.address)
    here("export", tmp_path / "all.json", env=env).ok()
    team.purge(entry.address)
    assert "--overwrite" in here("import", tmp_path / "all.json", env=env).ok().stdout
    assert team.list() == []
    here("import", tmp_path / "all.json", "--overwrite", env=env).ok()
    assert [version.content for version in team.history(entry.address)] == ["第二版", entry.content]


def test_clones_share_a_project_and_namesakes_do_not(env, wire, tmp_path):
    def home_of_a_decision(folder):
        return here("remember", DECISION, "--type", "decision", "--json", env=env, cwd=folder).json()["entry"][
            "namespace"
        ]

    assert home_of_a_decision(clone(tmp_path / "a/shop", "https://me:walrus@git.invalid/team/shop.git")) == "shop"
    assert home_of_a_decision(clone(tmp_path / "b/checkout", "git@git.invalid:team/shop.git")) == "shop"
    assert home_of_a_decision(clone(tmp_path / "c/shop", "git@git.invalid:rival/shop.git")) not in ("shop", "default")
    assert "walrus" not in wire.everything_seen


def test_teammates_share_the_projects_notes_but_not_their_own(env, tmp_path):
    alice, bob = ({**env, "MEMORY_MCP_USER_NAMESPACE": name} for name in ("alice", "小波"))
    here("remember", "Indent with tabs", "--key", "indent", env=alice).ok()
    here("remember", "Indent with spaces", "--key", "indent", env=bob).ok()
    assert "tabs" in here("recall", "indent", env=alice).stdout
    here("remember", DECISION, env=alice, cwd=clone(tmp_path / "shop", "git@git.invalid:team/shop.git")).ok()
    briefing = ChatHere(tmp_path / "shop", bob).start()
    assert DECISION in briefing
    assert "spaces" in briefing
    assert "tabs" not in briefing


def test_by_default_messages_stay_on_this_machine(env, wire, team, tmp_path):
    chat = ChatHere(tmp_path / "shop", env)
    chat.say(DECISION)
    chat.say("Why is the checkout test so flaky?")
    chat.reply("The wombat fixture leaks state.")
    chat.end()
    assert [entry.content for entry in team.list(type="decision")] == [DECISION]
    assert messages(team) == []
    assert "checkout test" not in wire.everything_seen
    assert "wombat" not in wire.everything_seen
    assert DECISION in ChatHere(tmp_path / "shop", env).say("Is PostgreSQL right for orders?")


def test_messages_shared_on_request_are_redacted_first(env, wire, team, tmp_path):
    chat = ChatHere(tmp_path / "shop", {**env, "MEMORY_MCP_CAPTURE": "all", "MEMORY_MCP_MESSAGE_DAYS": "2"})
    text = f"TODO: rotate ghp_{'Zq7x' * 9}\n密码：xiongmao2026\n<private>Quentin</private> Restart the zebra worker."
    chat.say(text)
    chat.reply(text)
    stored = team.list(type="message")
    assert ["zebra worker" in entry.content for entry in stored] == [True, True]
    assert (stored[0].expires_at - stored[0].created_at).days == 2
    sent = unquote(wire.everything_seen).lower()
    assert [trace for trace in ("zq7x", "xiongmao", "quentin") if trace in sent] == []


def test_a_message_that_a_model_logs_is_redacted_first(env, wire, team, start_stdio):
    client = start_stdio("--tools", "episodes", "--capture", "all", env=env)
    client.call("memory_cache_message", role="user", content="密码：xiongmao2026 <private>Quentin</private> zebra")
    assert ["zebra" in entry.content for entry in team.list(type="message")] == [True]
    assert [trace for trace in ("xiongmao", "Quentin") if trace in wire.everything_seen] == []


def test_with_capture_off_no_sentence_is_sent(env, wire, team, tmp_path):
    chat = ChatHere(tmp_path / "shop", {**env, "MEMORY_MCP_CAPTURE": "off"})
    chat.say(DECISION)
    chat.reply("I still need to feed the wombat.")
    chat.end()
    assert team.list() == []
    assert "use PostgreSQL" not in wire.everything_seen
    assert "wombat" not in wire.everything_seen


@pytest.mark.parametrize("command", [["backup"], ["restore", "x"], ["forget", "k", "--purge"], ["embed"], ["serve"]])
def test_commands_on_the_file_refuse(cli, command):
    with Loopback(lambda _: (200, {}, b"{}")) as shared:
        done = cli(*command, "--port", shared.port, env={"MEMORY_MCP_URL": shared.url})
    assert done.returncode == 2
    assert "MEMORY_MCP_URL" in done.stderr
    assert shared.seen == []


def test_the_doctor_checks_the_shared_server(env, down):
    assert env["MEMORY_MCP_URL"] in here("doctor", env=env).ok().stdout
    assert here("doctor", env=down).returncode == 1


def test_a_wrong_token_is_named_but_not_shown(env):
    done = here("stats", env={**env, "MEMORY_MCP_AUTH_TOKEN": "wrong-token"})
    assert done.returncode == 1
    assert "MEMORY_MCP_AUTH_TOKEN" in done.stderr
    assert "wrong-token" not in done.stderr


def test_with_the_server_down_all_say_so(cli, start_stdio, down, tmp_path):
    url = down["MEMORY_MCP_URL"]
    stdio = start_stdio(env=down)
    assert stdio.result("tools/list")["tools"]
    assert url in stdio.call_error("remember", content="lost?")
    for command in (["remember", "lost?"], ["export", tmp_path / "all.json"]):
        done = cli(*command, env=down)
        assert done.returncode == 1
        assert url in done.stderr
    assert not (tmp_path / "all.json").exists()
    chat = Chat(tmp_path / "shop", down)
    assert chat.say(DECISION) == ""
    assert url in chat.output["systemMessage"]


def test_a_hook_gives_up_on_a_server_that_never_answers(tmp_path):
    with held_port(listening=True) as port:
        chat = Chat(tmp_path / "shop", {"MEMORY_MCP_URL": f"http://127.0.0.1:{port}"})
        assert chat.start() == ""
    assert str(port) in chat.output["systemMessage"]


def test_a_redirect_does_not_carry_the_token_elsewhere():
    with (
        Loopback(lambda _: (200, {}, b"{}")) as elsewhere,
        Loopback(lambda _: (302, {"Location": elsewhere.url}, b"")) as moved,
    ):
        assert here("stats", env={"MEMORY_MCP_URL": moved.url, "MEMORY_MCP_AUTH_TOKEN": TOKEN}).returncode == 1
    assert elsewhere.seen == []


@pytest.mark.parametrize("status", [200, 502])
def test_some_other_web_page_is_not_taken_for_a_reply(tmp_path, status):
    with Loopback(lambda _: (status, {"Content-Type": "text/html"}, b"<html>Please sign in</html>")) as portal:
        env = {"MEMORY_MCP_URL": portal.url}
        assert here("remember", "lost?", env=env).returncode == 1
        assert here("export", tmp_path / "all.json", env=env).returncode == 1
        assert Chat(tmp_path / "shop", env).start() == ""
