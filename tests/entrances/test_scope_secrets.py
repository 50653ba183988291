"""A secret that is saved on purpose is kept, and is given only to whoever asks for it."""

import pytest

from support.chat import ChatHere
from support.entrances import every_entrance
from support.loopback import held_port
from support.product import here

SECRET = "hunter2x"
SAVED = {
    "password": f"The office wifi password: {SECRET}",
    "private span": f"The office wifi is <private>{SECRET} in the cellar</private> for guests",
    "unclosed span": f"The office wifi is for guests <private>{SECRET}",
    "URL": f"The office wifi portal is https://admin:{SECRET}@portal.example.invalid/",
    "long span": f"The office wifi <private>{SECRET} {'and so on ' * 200}</private> is for guests",
}
every_secret = pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)


@every_secret
@pytest.mark.parametrize("fields", [{}, {"tags": ["pinned"]}, {"type": "rule"}, {"type": "session"}], ids=str)
def test_it_is_in_no_briefing_or_reminder(memory, tmp_path, text, fields):
    entry = memory.remember(text, namespace="shop", **fields).entry
    assert SECRET in memory.recall(entry.address).content and SECRET not in entry.key
    briefings = [ChatHere(tmp_path / "shop").start(), memory.summarize(), memory.summarize("shop")]
    assert all("wifi" in briefing for briefing in briefings)
    reminder = ChatHere(tmp_path / "shop").say("What is the office wifi password or portal for guests?")
    assert SECRET not in "".join([*briefings, reminder])


@every_secret
def test_it_is_in_no_briefing_when_it_is_a_task_or_a_detail(memory, tmp_path, text):
    details = {"unfinishedTasks": [text], "nextSteps": [text], "reason": text}
    for kind in ("session", "decision"):
        memory.remember(f"A {kind} about the office", namespace="shop", type=kind, details=details)
    briefing = ChatHere(tmp_path / "shop").start() + memory.summarize("shop")
    assert "office" in briefing and SECRET not in briefing


@every_secret
def test_it_is_in_no_review_batch(memory, text):
    memory.remember(text, details=text, keywords=["wifi"])
    memory.remember("The office wifi for guests is slow", details=text)
    memory.record("chat", "user", "The office wifi for guests has a new portal and password since Monday.")
    batch = memory.review()
    assert batch["notes"] and SECRET not in repr(batch)


@every_entrance
def test_it_is_in_no_generated_key(enter, memory):
    caller = enter()
    caller.call("remember", content=SAVED["password"])
    caller.call("import", json=[{"content": SAVED["private span"]}])
    assert [SECRET in entry.key for entry in memory.list()] == [False, False]


@every_secret
def test_it_is_in_no_key_of_an_imported_note(memory, tmp_path, text):
    (tmp_path / "notes.md").write_text(f"- {text.replace('The office wifi', 'Wifi')}\n")
    here("import", tmp_path / "notes.md").ok()
    (entry,) = memory.list()
    assert SECRET not in entry.key


LOGIN = f"postgresql://app:{SECRET}@127.0.0.1:PORT/memory"  # a port of our own, in case a guard fails
MISUSES = [
    ["stats", "--auth-tokn", SECRET],
    ["stats", f"--auth-tokn={SECRET}"],
    ["--auth-tokn", SECRET, "stats"],
    ["stats", f"-p{SECRET}"],
    ["stats", LOGIN],
    [LOGIN],
    ["stats", "--port", LOGIN],
    ["stats", "--port", SECRET],
    ["stats", "--capture", SECRET],
    ["stats", "--tools", LOGIN],
    ["stats", "--store-prefix", LOGIN, "--store-url", "valkey://127.0.0.1:PORT"],
    ["stats", "--store-url", LOGIN.replace("postgresql", "mysql")],
    ["stats", "--store-url", f"host=127.0.0.1 port=PORT password={SECRET}"],
    ["stats", "--url", LOGIN],
    ["stats", f"--e={SECRET}"],
    ["stats", f"--json={SECRET}"],
    ["list", "--limit", LOGIN],
    ["list", "--since", LOGIN],
    ["export", "--format", SECRET],
    ["import", LOGIN],
    ["restore", LOGIN],
    ["setup", LOGIN],
]


@pytest.mark.parametrize("words", MISUSES, ids=" ".join)
def test_an_error_about_a_misused_argument_does_not_echo_a_password(words):
    with held_port() as port:
        done = here(*(word.replace("PORT", str(port)) for word in words))
    assert done.returncode and done.stderr and SECRET not in done.stdout + done.stderr


def test_nor_does_the_log_of_a_hook(home):
    done = here("hook", "--auth-tokn", SECRET, LOGIN, stdin="{}").ok()
    logged = "".join(path.read_text() for path in (home / ".memory-mcp").glob("*.log"))
    assert "--auth-tokn" in logged and SECRET not in logged + done.stderr
