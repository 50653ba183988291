"""The `box` tool set, over a real stdio server."""

import re
from datetime import date

import pytest

from support.chat import messages
from support.talks import talk
from support.tool_sets import SetClient, box_ids


@pytest.fixture
def box(start_stdio):
    return SetClient(start_stdio("--tools", "box"))


def save(box, text, **more):
    return box_ids(box.text("save_memory", text=text, **more))[0]


def test_a_researcher_files_notes(box, memory):
    assert "was created" in box.text("create_bucket", bucket_name="Work")
    assert "No memories found" in box.text("get_bucket_memories", bucket_id="Work")
    worded = box.text("format_memory", text="Postgres vacuum runs nightly", type="solution").splitlines()[-1]
    assert worded == f"{date.today()}: SOLUTION - Postgres vacuum runs nightly"
    vacuum = save(box, worded, bucket_id="Work", reference_data={"source": {"platform": "wiki"}})
    bloat = save(box, "Tables bloat when Postgres skips a vacuum", bucket_id="Work", source_type="import")
    tea = save(box, "Green tea needs cooler water", type="Fact")
    assert [entry.content for entry in memory.list(namespace="default")] == [
        f"{date.today()}: FACT: Green tea needs cooler water"
    ]

    answer = box.text("search_memories", query="when does vacuum run?", debug=True, include_reference_data=True)
    assert re.search(rf"1\. \[ID: {vacuum}\] \(\d+% match\) {worded}\n.*wiki", answer) and "Results: 2" in answer
    assert box_ids(box.text("search_memories", query="vacuum", source_type="import")) == [bloat]
    assert box_ids(box.text("search_memories", query="vacuum", date_sort=True, sort_order="asc")) == [vacuum, bloat]
    assert box_ids(box.text("search_memories", query="vacuum", bucket_id="General")) == []
    assert f"1. [ID: {tea}] [General] " in box.text("get_all_memories")
    assert box_ids(box.text("get_related_memories", memory_id=str(vacuum))) == [bloat]
    assert "Status: processed" in box.text("check_memory_status", memory_id=tea)

    box.text("update_memory", memory_id=tea, text="Oolong needs hot water", bucket_id="Work")
    assert box_ids(box.text("get_bucket_memories", bucket_id="Work")) == [tea, bloat, vacuum]
    work = re.search(r"Work \(ID: (\d+)\) - 3 memories, created ", box.text("get_buckets"))[1]
    assert "Oolong" in box.text("get_bucket_memories", bucket_id=work)

    address = re.search(r"\[Work:.*\]", box.text("delete_memory", memory_id=bloat))[0]
    box.error("check_memory_status", memory_id=bloat)
    assert memory.rollback(address).id == bloat
    assert "3 memories" in box.text("delete_bucket", bucket_name="Work", force=True)
    assert "Work" not in box.text("get_buckets") and len(memory.list(status="deleted")) == 3

    usage = box.text("get_usage_stats")
    assert "Stores: 3\n- Searches: 4\n- API calls: 20\n" in usage and re.search(r"Data volume: \d\.\d KB", usage)
    box.assert_called_every_tool(13)


def test_a_conversation_in_a_deleted_bucket_comes_back_with_its_messages(box, memory, tmp_path):
    said = ["Rename the cart module", "Renamed."]
    talk(tmp_path / "shop", *said)
    (episode,) = memory.list(type="episode")
    box.text("delete_bucket", bucket_name="shop", force=True)
    assert messages(memory) == []
    memory.rollback(episode.address)
    assert messages(memory) == said


def test_unformatted_and_raw_saves(box, memory):
    save(box, "As it is", format=False)
    save(box, None, raw_content="Only the raw page")
    both = save(box, "A summary", raw_content="The page on kestrels", format="false")
    assert [entry.content for entry in memory.list()] == ["A summary", "Only the raw page", "As it is"]
    assert box_ids(box.text("search_memories", query="kestrels")) == [both]


def test_an_update_keeps_what_it_does_not_name(box, memory):
    number = save(
        box, "A summary", raw_content="The page", format=False, reference_data={"source": {"platform": "web"}}
    )
    box.text("update_memory", memory_id=number, source_type="clipper")
    (entry,) = memory.list()
    assert (entry.content, entry.details, entry.source) == ("A summary", "The page", "clipper")
    assert entry.meta == {"reference_data": {"source": {"platform": "web"}}}


def test_the_date_and_type_do_not_make_memories_related(box):
    tea = save(box, "Green tea")
    save(box, "Rust macros")
    assert box_ids(box.text("get_related_memories", memory_id=tea)) == []


def test_a_similarity_of_zero_is_zero(box):
    first = save(box, "Copper kettles heat water quickly, whistle loudly, and tarnish within several damp weeks")
    second = save(box, "Copper roofs turn green slowly, shed snow easily, and outlast most wooden buildings")
    assert box_ids(box.text("get_related_memories", memory_id=first)) == []
    assert box_ids(box.text("get_related_memories", memory_id=first, min_similarity=0)) == [second]


def test_failures_are_errors_and_change_nothing(box):
    number = save(box, "Keep me", bucket_id="Work")
    assert "force" in box.error("delete_bucket", bucket_name="Work", force="false")
    assert "Nowhere" in box.error("delete_bucket", bucket_name="Nowhere")
    assert "text or raw_content" in box.error("save_memory")
    assert "type must be one of" in box.error("save_memory", text="x", type="POEM")
    assert "at least one" in box.error("update_memory", memory_id=number)
    assert "min_similarity" in box.error("get_related_memories", memory_id=number, min_similarity=2)
    for tool in ("delete_memory", "get_related_memories", "check_memory_status"):
        assert "999" in box.error(tool, memory_id=999)
    assert box_ids(box.text("get_all_memories")) == [number]


def test_pages_say_where_they_end(box, memory):
    memory.import_entries({"content": f"Note {number} " + "long " * 300} for number in range(40))
    assert "Showing 1 to 10 of 40. For more, use offset=10." in box.text("search_memories", query="note")
    seen = []
    while ids := box_ids(page := box.text("get_all_memories", all=True, offset=len(seen))):
        seen += ids
        assert f"to {len(seen)} of 40." in page
    assert seen == list(range(40, 0, -1))
    assert "…" not in box.text("get_all_memories", limit=1)


def test_the_default_bucket_and_the_system_prompt(start_stdio, cli, memory):
    env = {"DEFAULT_BUCKET": "Inbox", "SYSTEM_PROMPT": "Write like a telegram."}
    box = SetClient(start_stdio("--tools", "box", env=env))
    save(box, "One")
    save(box, "Two", bucket_id="General")
    assert [entry.namespace for entry in memory.list()] == ["default", "Inbox"]
    assert env["SYSTEM_PROMPT"] in box.server.hello["instructions"]
    assert env["SYSTEM_PROMPT"] in cli("tools", "--tools", "box", env=env).ok().stdout


def test_status_follows_the_embedder(start_stdio, cli, static_model, tmp_path):
    broken = SetClient(start_stdio("--tools", "box", env={"MEMORY_MCP_MODEL": str(tmp_path)}))
    number = save(broken, "My puppy barks")
    assert "Status: requires_processing" in broken.text("check_memory_status", memory_id=number)
    env = {"MEMORY_MCP_MODEL": str(static_model)}
    cli("embed", env=env).ok()
    status = SetClient(start_stdio("--tools", "box", env=env)).text("check_memory_status", memory_id=number)
    assert "Status: processed" in status and "Embedding: embedded" in status
