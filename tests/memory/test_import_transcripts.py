"""`import` reads the transcripts of Claude Code and Codex as the hooks would have heard them."""

import pytest

from support.chat import ChatHere, everything_on_disk, messages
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
    assert quotations(told) == [RULE]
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
    assert "Left out 2 files" in report["notes"][0]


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
    assert "later, and unconfirmed" in line_with("6432", briefing(shop))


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
    imported(transcript([f"{DECISION} {PROBLEM}"], days_ago=5))
    assert PROBLEM in messages(memory)[0]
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


def test_it_says_how_many_messages_were_too_old_to_keep(transcript, shop, memory):
    transcript(["Why is the sitemap empty?"], "recent", days_ago=89)
    reply = here("import", transcript(days_ago=91).parent).ok().stdout
    assert f"{len(TEXTS)} messages were too old" in reply
    assert messages(memory) == ["Why is the sitemap empty?"]
    told = briefing(shop)
    assert DECISION in told and quotations(told) == [RULE]


def test_old_messages_can_be_had_by_importing_again_with_a_longer_limit(transcript, memory):
    path = transcript(days_ago=200)
    imported(path)
    imported(path, env={"MEMORY_MCP_MESSAGE_DAYS": 0})
    assert messages(memory) == TEXTS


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
