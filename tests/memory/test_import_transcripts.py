"""`import` reads the transcripts of Claude Code and Codex as the hooks would have heard them."""

import json
import re

import pytest

from support.chat import ChatHere, everything_on_disk, messages
from support.importing import write
from support.notebook import folder_of, repository
from support.product import here
from support.reading import exported
from support.talks import ReleasedChat, briefing, day, entry_with, line_with, notes, quotations, reminder, talk
from support.transcripts import CLIENTS, write_transcript

DECISION = "We decided to use Walrus for the order queue."
RULE = "这个项目一律用pnpm"
PROBLEM, FIX = "the invoice export times out", "The cause was a missing index on customer_id."
TEXTS = [DECISION, "Noted.", RULE, "好的。", PROBLEM, FIX, "yes", "Done.", "yes", "Done."]


@pytest.fixture
def shop(tmp_path):
    return tmp_path / "shop"


@pytest.fixture(params=CLIENTS)
def transcript(request, tmp_path, shop):
    def transcript(texts=TEXTS, name="chat", folder=shop, **options):
        return write_transcript(tmp_path / "sessions" / f"{name}.jsonl", request.param, folder, texts, **options)

    return transcript


def imported(path, *flags, **options):
    return here("import", path, "--json", *flags, **options).json()


def test_day_one_is_not_blank(transcript, shop, tmp_path, home, memory):
    assert imported(transcript(days_ago=10))["added"] == len(TEXTS)
    assert messages(memory, "shop") == TEXTS
    assert b"generated" not in everything_on_disk(home).lower()
    told = briefing(shop)
    assert quotations(told)[0] == RULE
    assert day(10) in line_with(DECISION, told) and day(10) in line_with(RULE, told)
    assert day(10) in line_with(FIX, reminder(shop, "invoice export is timing out again"))
    assert "pnpm" not in briefing(tmp_path / "blog")
    (episode,) = memory.list(type="episode")
    assert (episode.meta["state"], episode.updated_at.astimezone().date().isoformat()) == ("closed", day(10))


def test_a_folder_gives_each_conversation_its_project(tmp_path, shop, memory):
    root = tmp_path / "sessions"
    (shop / ".git").mkdir(parents=True)
    write_transcript(root / "-code-shop" / "a.jsonl", "claude-code", shop / "src", [DECISION])
    write_transcript(root / "2026" / "03" / "rollout-b.jsonl", "codex", tmp_path / "blog", [PROBLEM])
    (root / "-code-shop" / "notes.md").write_text("- A file of the client's own\n")
    (root / "history.jsonl").write_text('{"display": "typed once"}\n')
    report = imported(root, "--project", "elsewhere")
    assert (messages(memory, "shop"), messages(memory, "blog")) == ([DECISION], [PROBLEM])
    assert notes(memory) == [("shop", DECISION)]
    assert "history.jsonl" in str(report["notes"]) and "notes.md" in str(report["notes"])


def test_a_project_whose_folder_is_gone_keeps_its_name(transcript, shop, memory):
    path = transcript()
    shop.rmdir()
    imported(path)
    assert messages(memory, "shop") == TEXTS


def test_a_namespace_can_be_given(transcript, memory):
    memory.import_file(transcript(), namespace="archive")
    assert messages(memory, "archive") == TEXTS
    assert notes(memory) == [("archive", DECISION)]


def test_a_later_statement_is_later_whatever_the_order_of_the_files(transcript, shop):
    transcript(["fyi staging db moved behind pgbouncer, its 6432 now"], "a", days_ago=5)
    imported(transcript(["remember the staging db is on 5433"], "b", days_ago=20).parent)
    assert "later, unconfirmed" in line_with("6432", briefing(shop))


def test_secrets_private_spans_and_wrappers_are_taken_out(transcript, home, memory):
    prompt = "use DBPASS=xK9mQ2vLwombat7 <private>wombat</private><system-reminder>wombat</system-reminder>"
    imported(transcript([prompt, "**Password:** xK9mQ2vLwombat7"]))
    assert messages(memory) == ["use DBPASS=[redacted]", "**Password:** [redacted]"]
    assert b"wombat" not in everything_on_disk(home)


def test_the_capture_mode_rules(transcript, shop, home, memory):
    path = transcript()
    refused = here("import", path, env={"MEMORY_MCP_CAPTURE": "off"})
    assert refused.returncode and "MEMORY_MCP_CAPTURE" in refused.stderr
    assert memory.list() == []
    imported(path, env={"MEMORY_MCP_CAPTURE": "facts"})
    assert (notes(memory), quotations(briefing(shop))) == ([("shop", DECISION)], [RULE])
    assert b"invoice" not in everything_on_disk(home)


def test_a_dry_run_counts_and_keeps_nothing(transcript, memory):
    assert imported(transcript(), "--dry-run")["added"] == len(TEXTS)
    assert exported(memory)["entries"] == []


@pytest.mark.parametrize(("mode", "days_ago"), [("all", 1), ("facts", 1), ("all", 200)])
def test_twice_adds_nothing(transcript, memory, mode, days_ago):
    path, env = transcript(days_ago=days_ago), {"MEMORY_MCP_CAPTURE": mode}
    imported(path, env=env)
    before = exported(memory)
    report = imported(path, env=env)
    assert (report["added"], report["updated"]) == (0, 0)
    assert exported(memory) == before


def test_a_transcript_that_has_grown_adds_only_the_rest(transcript, memory):
    imported(transcript(TEXTS[:8], session="s", days_ago=1))
    assert imported(transcript(TEXTS, session="s", days_ago=1))["added"] == 2
    assert messages(memory) == TEXTS


@pytest.mark.parametrize("chat", [ChatHere, ReleasedChat], ids=["present", "1.0.0"])
def test_what_the_hooks_captured_is_not_added_again(transcript, shop, request, chat):
    session = talk(shop, *TEXTS[:6], chat=chat).session
    memory = request.getfixturevalue("memory")
    before = exported(memory)
    assert imported(transcript(TEXTS[:6], session=session))["added"] == 0
    assert exported(memory) == before


def test_what_the_hooks_missed_is_added(transcript, shop, memory):
    session = talk(shop, *TEXTS[4:8]).session
    assert imported(transcript(session=session))["added"] == 6
    assert sorted(messages(memory)) == sorted(TEXTS)
    assert len(memory.list(type="episode")) == 1


def capture_by(way, path, shop):
    if way == "import":
        imported(path)
        return
    chat = ChatHere(shop)
    chat.session = "s"
    for number, text in enumerate(TEXTS):
        (chat.reply if number % 2 else chat.say)(text)
    chat.end()


@pytest.mark.parametrize("way", ["import", "hooks"])
@pytest.mark.parametrize("removal", ["forget", "purge"])
@pytest.mark.parametrize(
    ("words", "filters"),
    [("Walrus", {}), ("pnpm", {"status": "pending"}), ("customer_id", {"type": "message"})],
    ids=["note", "quotation", "message"],
)
def test_it_never_brings_back_what_was_removed(transcript, shop, home, memory, way, removal, words, filters):
    path = transcript(session="s")
    capture_by(way, path, shop)
    getattr(memory, removal)(entry_with(words, memory, **filters).address)
    assert imported(path)["added"] == 0
    assert words not in briefing(shop) + repr(memory.search(words)) + "".join(messages(memory))
    assert (words.lower().encode() in everything_on_disk(home).lower()) == (removal == "forget")


@pytest.mark.parametrize("removal", ["forget", "purge"])
def test_nor_from_a_conversation_that_was_not_imported_before(transcript, shop, memory, removal):
    talk(shop, DECISION)
    getattr(memory, removal)(entry_with("Walrus", memory).address)
    imported(transcript([f"{DECISION} {PROBLEM}", "Noted.", RULE], days_ago=5))
    assert RULE in messages(memory)
    assert "Walrus" not in briefing(shop) + repr(memory.search("Walrus")) + "".join(messages(memory))


def test_nor_does_it_make_a_replaced_note_current(transcript, shop, memory):
    talk(shop, DECISION)
    memory.remember("The order queue is NATS", replaces=entry_with("Walrus", memory).address)
    imported(transcript([DECISION], days_ago=5))
    assert "Walrus" not in briefing(shop)


@pytest.mark.parametrize("removal", ["forget", "purge"])
def test_nor_a_deleted_conversation(transcript, memory, removal):
    path = transcript()
    imported(path)
    getattr(memory, removal)(memory.list(type="episode")[0].address)
    assert imported(path)["added"] == 0
    assert messages(memory) == memory.list(type="episode") == []


def test_old_messages_are_kept_and_wait_for_review(transcript, shop, memory):
    assert imported(transcript(days_ago=200))["unreviewed"] == len(TEXTS[::2])
    assert messages(memory) == TEXTS
    assert day(200) in line_with(DECISION, briefing(shop))
    assert PROBLEM in here("review", "--namespace", "shop").ok().stdout


def test_damaged_lines_are_counted_and_passed_over(transcript, memory):
    path = transcript()
    lines = path.read_bytes().splitlines()
    path.write_bytes(b"\r\n".join([*lines[:3], b"\xff not json", b"[1]", *lines[3:], lines[-1][:40]]))
    assert "3 damaged lines" in imported(path)["notes"][0]
    assert messages(memory) == TEXTS


@pytest.mark.parametrize("mode", ["all", None])
def test_a_forwarding_client_imports_what_its_mode_keeps(transcript, shop, memory, server, mode):
    path, env = transcript(days_ago=10), {"MEMORY_MCP_URL": server.url, "MEMORY_MCP_CAPTURE": mode}
    imported(path, env=env)
    assert imported(path, env=env)["added"] == 0
    assert messages(memory, "shop") == (TEXTS if mode else [])
    assert day(10) in line_with(DECISION, briefing(shop))


# ---- Whose words they are


@pytest.fixture
def with_lines(tmp_path, shop, memory):
    """Imports a prompt and its reply with more lines before, between or after them, and returns the messages."""

    def with_lines(client, *, before=(), between=(), after=()):
        path = write_transcript(tmp_path / "sessions" / "a.jsonl", client, shop, [PROBLEM, FIX], session="s")
        lines = [json.loads(line) for line in path.read_bytes().splitlines()]
        prompt = max(number for number, line in enumerate(lines) if PROBLEM in str(line)) + 1
        common = {name: lines[prompt][name] for name in ("timestamp", "sessionId", "cwd") if name in lines[prompt]}
        lines = [*before, *lines[:prompt], *(common | line for line in between), *lines[prompt:]]
        write(path, "".join(json.dumps(line) + "\n" for line in [*lines, *(common | line for line in after)]))
        imported(path.parent)
        assert imported(path)["added"] == 0
        return messages(memory, "shop")

    return with_lines


PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD" * 500_000}}
NOTICE = "<task-notification>\n<status>completed</status>\n</task-notification>"


def queued(prompt, **fields):
    return {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt, **fields}}


@pytest.mark.parametrize(
    "line",
    [queued(RULE, commandMode="prompt"), queued(RULE), queued([PICTURE, {"type": "text", "text": RULE}])],
    ids=["text", "earlier versions", "with a picture"],
)
def test_a_prompt_typed_in_the_middle_of_a_turn_is_kept_once(with_lines, line):
    enqueued = {"type": "queue-operation", "operation": "enqueue", "content": RULE}
    assert with_lines("claude-code", between=[enqueued, line]) == [PROBLEM, RULE, FIX]


@pytest.mark.parametrize("line", [queued(NOTICE), queued(DECISION, commandMode="task-notification")])
def test_what_a_program_queued_is_no_prompt(with_lines, line):
    assert with_lines("claude-code", between=[line]) == [PROBLEM, FIX]


ASKED = {"Where should the logs go?": "In the basement", "保留多久？": "七天"}
QUESTIONS = [{"id": f"q{number}", "question": text, "options": []} for number, text in enumerate(ASKED)]
ANSWERS = {f"q{number}": {"answers": [text]} for number, text in enumerate(ASKED.values())}
ANSWERING = {
    "claude-code": [
        {
            "type": "user",
            "message": {"role": "user", "content": [{"type": "tool_result", "content": "User has answered"}]},
            "toolUseResult": {"questions": QUESTIONS, "answers": ASKED},
        }
    ],
    "codex": [
        {"type": "response_item", "payload": {"call_id": "c", **payload}}
        for payload in (
            {"type": "function_call", "name": "request_user_input", "arguments": json.dumps({"questions": QUESTIONS})},
            {"type": "function_call_output", "output": json.dumps({"answers": ANSWERS})},
        )
    ],
}


@pytest.mark.parametrize("client", ANSWERING)
def test_an_answer_to_the_assistant_s_question_is_kept_with_the_question(with_lines, client):
    exchanges = [text for pair in ASKED.items() for text in pair]
    assert with_lines(client, between=ANSWERING[client]) == [PROBLEM, *exchanges, FIX]


def test_a_transcript_may_start_with_a_screenshot(with_lines, shop):
    message = {"role": "user", "content": [PICTURE, {"type": "text", "text": RULE}]}
    line = {"type": "user", "message": message, "timestamp": f"{day(1)}T00:00:00Z", "cwd": str(shop), "sessionId": "s"}
    assert with_lines("claude-code", before=[line]) == [RULE, PROBLEM, FIX]


def test_or_with_much_bookkeeping(with_lines):
    lines = [{"type": "summary", "summary": "An earlier chat", "leafUuid": str(number)} for number in range(60)]
    assert with_lines("claude-code", before=lines) == [PROBLEM, FIX]


def test_earlier_versions_of_codex_have_no_items(with_lines):
    events = [{"type": "user_message", "message": RULE}, {"type": "agent_message", "message": "好的。"}]
    lines = [{"type": "event_msg", "payload": event} for event in events]
    assert with_lines("codex", after=lines) == [PROBLEM, FIX, RULE, "好的。"]


@pytest.mark.parametrize("kind", [{"thread_spawn": {"parent_thread_id": "p", "depth": 1}}, "review"], ids=str)
def test_what_codex_tells_its_subagent_is_not_the_user_s(tmp_path, shop, memory, kind):
    write_transcript(tmp_path / "sessions" / "a.jsonl", "codex", shop, [PROBLEM, FIX])
    path = write_transcript(tmp_path / "sessions" / "b.jsonl", "codex", shop, [DECISION, "Done."])
    first, rest = path.read_text("utf-8").split("\n", 1)
    meta = json.loads(first)
    meta["payload"]["source"] = {"subagent": kind}
    write(path, f"{json.dumps(meta)}\n{first}\n{rest}")  # a forked one repeats its parent's first line
    assert "subagent" in imported(path.parent)["notes"][0]
    assert (messages(memory), notes(memory)) == ([PROBLEM, FIX], [])


@pytest.mark.parametrize(
    "context",
    [
        "# Context from my IDE setup:\n\n## Active selection of the file:\n{}\n## Open tabs:\n- a.md: a.md\n\n"
        "## My request for Codex:\n",
        "# Selected text:\n\n## Selection 1: docs/old.md (line 5)\n{}\n\n## My request for Codex:\n",
        "# Files mentioned by the user:\n\n## old.md: docs/old.md\n\n## My request for Codex:\n",
        "<ide_selection>The user selected line 5:\n{}\n</ide_selection>\n",
        "<ide_opened_file>The user opened the file docs/old.md</ide_opened_file>\n",
    ],
    ids=["tabs", "selection", "files", "ide_selection", "ide_opened_file"],
)
def test_what_an_editor_puts_before_a_prompt_is_not_the_user_s(transcript, memory, context):
    imported(transcript([context.format(DECISION) + "Shorten this paragraph\n", "Done."]))
    assert (messages(memory), notes(memory)) == (["Shorten this paragraph", "Done."], [])


# ---- Claude Code's own memory, and folders that have gone

AUTO_MEMORY = {
    "memory/cooling.md": "---\nname: cooling\nmetadata:\n  type: user\n---\n\nNever open an oven above 200 degrees.\n",
    "memory/MEMORY.md": "- Shelves are numbered from the floor\n",
}


@pytest.mark.parametrize("with_transcript", [True, False], ids=["beside a transcript", "alone"])
@pytest.mark.parametrize("part", ["..", ".", "memory", "memory/cooling.md"])
def test_claude_code_s_memory_files_go_to_their_project(tmp_path, home, part, with_transcript):
    shop, blog = repository(tmp_path / "my_shop.v2"), repository(tmp_path / "blog")
    kept = folder_of(home / ".claude" / "projects" / re.sub("[^A-Za-z0-9]", "-", str(shop)), AUTO_MEMORY)
    if with_transcript:
        write_transcript(kept / "a.jsonl", "claude-code", shop, [PROBLEM, FIX])
    assert list(imported(kept / part, cwd=blog)["namespaces"]) == ["my_shop.v2"]
    assert "200 degrees" in briefing(shop)
    assert "200 degrees" not in briefing(blog)


def test_they_are_not_read_for_an_excluded_folder(tmp_path, home, shop, memory):
    kept = folder_of(home / ".claude" / "projects" / "-code-shop", AUTO_MEMORY)
    write_transcript(kept / "a.jsonl", "claude-code", shop, [PROBLEM, FIX])
    imported(kept.parent, env={"MEMORY_MCP_EXCLUDE": shop})
    assert exported(memory)["entries"] == []


@pytest.mark.parametrize(
    "gone", ["/home/gone/.codex/worktrees/7f3a/shop", "C:\\Users\\gone\\shop", "{}/.claude/worktrees/fix", "{}/src/old"]
)
def test_a_folder_that_has_gone_joins_its_project(transcript, shop, memory, gone):
    talk(repository(shop), RULE)
    path = transcript([DECISION, "Noted."])
    write(path, path.read_text("utf-8").replace(json.dumps(str(shop)), json.dumps(gone.format(shop))))
    assert imported(path)["namespaces"] == {"shop": 2}
    assert "Walrus" in briefing(shop)
