"""`import` reads the data exports of ChatGPT and Claude.ai: the zip, its conversations.json, and Claude's memories."""

import json
import re
import struct
import tracemalloc
from datetime import datetime, timedelta, timezone

import pytest

from support.chat import everything_on_disk, messages
from support.importing import count_readable, damaged_copies, refusal, write
from support.notebook import folder_of, found, held, reply_to, report_of
from support.product import here
from support.reading import exported, skip_ahead
from support.talks import briefing, notes
from support.transcripts import LONG_AGO, SERVICES, chatgpt_chat, chatgpt_message, claude_chat, write_archive

TEXTS = ["Which glaze suits stoneware?", "Try a celadon.", "我的窑在后院", "好的。"]
LATER = ["And for porcelain?", "A clear gloss."]


@pytest.fixture(params=SERVICES)
def chat(request):
    return SERVICES[request.param]


@pytest.fixture
def bare(tmp_path):
    return lambda *chats: write(tmp_path / "conversations.json", json.dumps(chats))


# ---- Either service


@pytest.mark.parametrize("member", [None, "conversations.json", "export/conversations.json", "conversations-000.json"])
def test_an_export_gives_what_was_said_and_nothing_else(chat, bare, tmp_path, home, memory, member):
    others = {"chat.html": b"GENERATED", "user.json": {"email": "GENERATED"}, "__MACOSX/._conversations.json": b"\0"}
    path = write_archive(tmp_path / "a.zip", {member: [chat(TEXTS)], **others}) if member else bare(chat(TEXTS))
    assert report_of(path)["namespaces"] == {"unfiled": len(TEXTS)}
    assert messages(memory) == TEXTS
    assert notes(memory) == []
    assert b"generated" not in everything_on_disk(home).lower()


def test_an_export_in_parts_is_read_whole(chat, tmp_path, memory):
    parts = {
        "conversations-000.json": [chat(LATER, "b", LONG_AGO + timedelta(1))],
        "conversations-001.json": [chat(TEXTS)],
    }
    report_of(write_archive(tmp_path / "a.zip", parts))
    assert messages(memory) == TEXTS + LATER
    assert len(memory.list(type="episode")) == 2


def test_a_zip_goes_through_a_pipe_a_server_and_an_upload(chat, tmp_path, memory, server):
    path = write_archive(tmp_path / "a.zip", {"conversations.json": [chat(TEXTS)]})
    assert report_of(path, "--url", server.url, "--dry-run", env={"MEMORY_MCP_CAPTURE": "all"})["added"] == len(TEXTS)
    assert server.post("/import?dryRun=true&name=a.zip", path.read_bytes()).json()["added"] == len(TEXTS)
    report_of("-", stdin=path.read_bytes())
    assert messages(memory) == TEXTS


def test_an_old_message_keeps_its_date_and_has_90_days_from_the_import(chat, bare, memory, monkeypatch):
    report_of(bare(chat(TEXTS)))
    hit = memory.search("celadon")[0]
    assert hit.entry.created_at.date() == LONG_AGO.date()
    assert abs(hit.entry.expires_at - datetime.now(timezone.utc) - timedelta(days=90)) < timedelta(hours=1)
    skip_ahead(monkeypatch, days=89)
    assert messages(memory) == TEXTS
    skip_ahead(monkeypatch, days=2)
    assert messages(memory) == []


def test_the_report_says_what_waits_for_review_and_review_then_has_it(chat, bare):
    path = bare(chat(TEXTS))
    assert report_of(path, "--dry-run")["unreviewed"] == len(TEXTS[::2])
    assert re.search(rf"Waiting for review: {len(TEXTS[::2])} messages.*`review", reply_to(path))
    assert TEXTS[0] in here("review").ok().stdout


def test_a_later_export_adds_only_what_is_new(chat, bare, memory):
    path = bare(chat(TEXTS))
    report_of(path)
    before = exported(memory)
    assert (report_of(path)["added"], exported(memory)) == (0, before)
    assert report_of(bare(chat(["A new chat", "Yes."], "b"), chat(TEXTS + LATER)))["added"] == 4
    assert sorted(messages(memory)) == sorted([*TEXTS, *LATER, "A new chat", "Yes."])


def test_chats_belong_to_no_project_unless_one_is_named(chat, bare, tmp_path, memory):
    path = bare(chat(["We decided to use Walrus for the order queue.", "Noted."]))
    report_of(path, "--namespace", "shop", env={"MEMORY_MCP_PROJECT": "blog"})
    assert "Walrus" in briefing(tmp_path / "shop")
    assert "Walrus" not in briefing(tmp_path / "blog")
    assert report_of(bare(chat(TEXTS, "b")), env={"MEMORY_MCP_PROJECT": "blog"})["namespaces"] == {"unfiled": 4}


def test_a_secret_in_a_chat_is_not_kept(chat, bare, home, memory):
    report_of(bare(chat(["use DBPASS=xK9mQ2vLwombat7 <private>wombat</private>", "Done."])))
    assert messages(memory) == ["use DBPASS=[redacted]", "Done."]
    assert b"wombat" not in everything_on_disk(home)


def test_an_empty_chat_is_passed_over(chat, bare, memory):
    report_of(bare(chat([], "a"), chat(["", ""], "b"), chat(TEXTS)))
    assert (messages(memory), len(memory.list(type="episode"))) == (TEXTS, 1)


def test_an_export_that_the_browser_unpacked_gives_its_chats_and_not_their_attachments(chat, bare, tmp_path, memory):
    bare(chat(TEXTS))
    report_of(folder_of(tmp_path, {"user.json": "{}", "file-1.md": "- Deploy by FTP"}))
    assert (messages(memory), notes(memory)) == (TEXTS, [])


def test_many_chats_are_read_in_little_memory(bare, memory):
    def long_chat(number):
        chat = chatgpt_chat([f"Question {number}", "Answer"], str(number))
        return {**chat, "safe_urls": ["https://example.test/" + "x" * 1_000_000]}

    path = write_archive(bare().with_suffix(".zip"), {"conversations.json": list(map(long_chat, range(40)))})
    tracemalloc.start()
    try:
        assert memory.import_file(path)["added"] == 80
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40 * 1_000_000 / 3


# ---- ChatGPT


def with_other_branch(chat, *texts):
    """The chat, with a newer branch in place of its last exchange."""
    parent = [
        name for name, node in chat["mapping"].items() if name != "0" and node["message"]["author"]["role"] == "user"
    ][-1]
    parent = chat["mapping"][parent]["parent"]
    for number, text in enumerate(texts):
        message = chatgpt_message(
            ("user", "assistant")[number % 2], text, create_time=chat["create_time"] + 99 + number
        )
        chat["mapping"][text] = {"id": text, "message": message, "parent": parent, "children": []}
        chat["mapping"][parent]["children"].append(text)
        parent = text
    return chat


@pytest.mark.parametrize(
    ("fields", "kept"),
    [({}, TEXTS), ({"current_node": LATER[1]}, TEXTS[:2] + LATER), ({"current_node": None}, TEXTS[:2] + LATER)],
    ids=["the older", "the newer", "unmarked"],
)
def test_only_the_kept_branch_of_chatgpt_is_read(bare, memory, fields, kept):
    report_of(bare(with_other_branch(chatgpt_chat(TEXTS), *LATER) | fields))
    assert messages(memory) == kept


PICTURE = {"content_type": "image_asset_pointer", "asset_pointer": "file-service://file-1"}
SPOKEN = {"content_type": "audio_transcription", "text": "Is this crazing?", "direction": "in"}


@pytest.mark.parametrize(
    "prompt",
    [
        chatgpt_message("user", PICTURE, "Is this crazing?", content_type="multimodal_text"),
        chatgpt_message("user", SPOKEN, {"content_type": "audio_asset_pointer"}, content_type="multimodal_text"),
        chatgpt_message("user", "Is this crazing?", create_time=None, metadata=None, recipient=None),
    ],
    ids=["a picture", "spoken", "nulls"],
)
def test_every_kind_of_chatgpt_prompt_gives_its_words(bare, memory, prompt):
    report_of(bare(chatgpt_chat([prompt, "Yes."])))
    assert messages(memory) == ["Is this crazing?", "Yes."]


def test_citation_marks_are_taken_out_and_the_words_in_them_stay(bare, memory):
    reply = 'Ask \ue200entity\ue202["people","Bernard Leach","potter"]\ue201.\ue200cite\ue202turn0search1\ue201'
    report_of(bare(chatgpt_chat(["Whose book?", reply])))
    assert messages(memory)[1] == "Ask Bernard Leach."


def test_what_the_assistant_told_a_tool_is_not_its_reply(bare, memory):
    report_of(
        bare(chatgpt_chat(["I fire on Sundays", chatgpt_message("assistant", "Fires on Sundays", recipient="bio")]))
    )
    assert messages(memory) == ["I fire on Sundays"]


def test_parents_that_form_a_ring_end(bare, memory):
    chat = chatgpt_chat(TEXTS)
    chat["mapping"]["0"]["parent"] = chat["current_node"]
    report_of(bare(chat))
    assert messages(memory) == TEXTS


# ---- Claude.ai


@pytest.mark.parametrize(("leaf", "kept"), [(None, TEXTS[:2] + LATER), ("chat-3", TEXTS)], ids=["unmarked", "marked"])
def test_only_the_kept_branch_of_claude_is_read(bare, memory, leaf, kept):
    chat, edited = claude_chat(TEXTS), claude_chat(LATER, "edited", LONG_AGO + timedelta(hours=1))["chat_messages"]
    edited[0]["parent_message_uuid"] = "chat-1"
    chat["chat_messages"] += edited
    report_of(bare(chat | ({"current_leaf_message_uuid": leaf} if leaf else {})))
    assert messages(memory) == kept


def test_an_older_claude_export_has_only_texts_in_their_order(bare, memory):
    chat = claude_chat(TEXTS)
    for message, text in zip(chat["chat_messages"], TEXTS):
        message.update(text=text, created_at=chat["created_at"])
        del message["content"], message["parent_message_uuid"]
    report_of(bare(chat))
    assert messages(memory) == TEXTS


MEMORIES = {
    "conversations_memory": "**Work context**\n\nRuns a pottery.\n\n**Personal context**\n\n住在景德镇。",
    "project_memories": {"0190aaaa-0000-7000-8000-000000000001": "**Purpose**\n\nA catalogue of glazes."},
    "account_uuid": "a",
}


@pytest.mark.parametrize("member", [None, "memories.json", "memories/a.json"])
def test_claude_s_memories_become_notes_and_a_project_s_stay_apart(tmp_path, memory, member):
    path = write(tmp_path / "memories.json", json.dumps([MEMORIES]))
    if member:
        path = write_archive(tmp_path / "a.zip", {member: MEMORIES if "/" in member else [MEMORIES]})
    assert [report_of(path)["added"] for _ in range(2)] == [3, 0]
    assert held(memory, namespace="default") == ["Personal context: 住在景德镇。", "Work context: Runs a pottery."]
    assert found(memory, "glazes") == ["Purpose: A catalogue of glazes."]
    assert "glazes" not in briefing(tmp_path / "shop")


def test_claude_s_memories_follow_a_later_export(tmp_path, memory):
    members = {"memories.json": [MEMORIES], "conversations.json": [claude_chat(TEXTS)]}
    report_of(write_archive(tmp_path / "a.zip", members))
    members["memories.json"] = [MEMORIES | {"conversations_memory": "Has sold the pottery."}]
    report_of(write_archive(tmp_path / "a.zip", members), "--sync")
    assert (held(memory, namespace="default"), messages(memory)) == (["Has sold the pottery."], TEXTS)


# ---- Refusals


def test_an_archive_past_the_limit_is_refused_unread(tmp_path):
    data = bytearray(
        write_archive(tmp_path / "a.zip", {f"conversations-{n}.json": b"?" for n in range(3)}).read_bytes()
    )
    for listed in re.finditer(b"PK\1\2", bytes(data)):
        struct.pack_into("<I", data, listed.start() + 24, 2**31)  # the member's size, unpacked
    assert re.search(r"limit of [\d,]+ MiB", refusal(write(tmp_path / "a.zip", bytes(data))))


def test_another_archive_is_told_what_it_lacks(tmp_path):
    assert "conversations.json" in refusal(write_archive(tmp_path / "a.zip", {"notes.md": b"- Tag every release"}))


def test_a_download_that_was_cut_short_imports_nothing(chat, bare, tmp_path, memory):
    whole = bare(chat(TEXTS), chat(LATER, "b"))
    for path in (write_archive(tmp_path / "a.zip", {whole.name: whole.read_bytes()}), whole):
        done = here("import", write(path, path.read_bytes()[:-30]))
        assert done.returncode and re.search("cut short|not valid JSON", done.stderr)
    assert exported(memory)["entries"] == []


def test_a_damaged_export_is_read_or_refused(chat, bare, tmp_path):
    data = bare(chat(TEXTS[:2])).read_bytes()
    packed = write_archive(tmp_path / "a.zip", {"conversations.json": data}).read_bytes()
    for sample in (data, packed):
        copies = [sample, *damaged_copies(sample, 150)]
        assert 0 < count_readable(tmp_path / "upload", copies) < len(copies)


def with_each_value_replaced(value, odd):
    yield odd
    for name in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        for changed in with_each_value_replaced(value[name], odd):
            copy = value.copy()
            copy[name] = changed
            yield copy


@pytest.mark.parametrize(
    "sample", [chatgpt_chat(TEXTS[:1]), claude_chat(TEXTS[:2]), MEMORIES], ids=[*SERVICES, "memories"]
)
def test_any_value_in_any_field_is_read_or_refused(tmp_path, sample):
    odd_values = (None, 10**30, "\0\ud800", [None], {"a": 1})
    copies = [json.dumps([copy]) for odd in odd_values for copy in with_each_value_replaced(sample, odd)]
    assert 0 < count_readable(tmp_path / "upload", copies) < len(copies)
