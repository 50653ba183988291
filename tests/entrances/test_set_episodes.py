"""The `episodes` tool set, over a real stdio server."""

import re

import pytest

from support.product import here
from support.tool_sets import SetClient

SHOP = {"MEMORY_MCP_PROJECT": "shop"}
LIKING = "I prefer short commit messages."


@pytest.fixture
def episodes(start_stdio):
    return SetClient(start_stdio("--tools", "episodes", env=SHOP))


def say(episodes, content, role="user"):
    return episodes.json("memory_cache_message", role=role, content=content)


def add(episodes, entity_type, content, **more):
    return episodes.json("memory_add_entity", entity_type=entity_type, content=content, **more)["id"]


def contents(records):
    return [record["content"] for record in records]


def test_one_conversation_and_the_next(episodes):
    assert episodes.json("memory_get_current_episode") is episodes.json("memory_close_episode") is None
    episode = episodes.json("memory_start_episode", title="Login page", tags=["auth", "web"])
    assert re.fullmatch("ep_[0-9a-f]{8}", episode["id"]) and episode["status"] == "active"
    assert episodes.resource("current-episode") == episode

    assert say(episodes, "We decided to use SQLite for sessions.")["episode_id"] == episode["id"]
    say(episodes, LIKING)
    say(episodes, "I usually run the linter before pushing.")
    say(episodes, "Noted.", "assistant")
    liking, habit = episodes.json("memory_get_pending")
    assert episodes.resource("pending-entities") == [liking, habit]
    stats = episodes.json("memory_stats")
    assert stats == episodes.resource("stats")
    assert (stats["current_episode"], stats["current_messages"]) == ("Login page", 4)
    assert stats["pending_entities"] == {"total": 2, "by_type": {"Preference": 1, "Concept": 1}}

    kept = episodes.json(
        "memory_confirm_entity", candidate_id=liking["id"], entity_type="Preference", content="Be brief"
    )
    assert (kept["type"], kept["content"], kept["metadata"]["status"]) == ("Preference", "Be brief", "active")
    assert episodes.json("memory_reject_candidate", candidate_id=habit["id"]) == {
        "status": "rejected",
        "id": habit["id"],
    }
    assert episodes.json("memory_get_pending") == []

    (old,) = episodes.json("memory_search_by_type", entity_type="Decision")
    new = add(episodes, "Decision", "Sessions live in Redis", reason="Two servers")
    assert episodes.json("memory_deprecate_entity", entity_id=old["id"], superseded_by=new)["status"] == "deprecated"
    recall = episodes.json("memory_recall", query="sessions")
    assert [(entity["id"], entity["metadata"]["reason"]) for entity in recall["entities"]] == [(new, "Two servers")]
    assert contents(recall["current"]["recent_messages"])[-1] == LIKING, "the rejected exchange is hidden"
    everything = episodes.json("memory_recall", query="SQLite", include_deprecated=True)["entities"]
    assert [entity["metadata"]["superseded_by"] for entity in everything] == [new]

    assert episodes.json("memory_recall", query="login")["episodes"] == []
    closed = episodes.json("memory_close_episode", summary="Built the form")
    assert (closed["status"], closed["summary"]) == ("completed", "Built the form")
    (record,) = episodes.json("memory_list_episodes")
    assert (record["metadata"]["tags"], record["metadata"]["message_count"]) == ("auth,web", 2), "two are hidden"
    assert episodes.json("memory_recall", query="login")["episodes"] == [record]
    assert episodes.json("memory_search_by_type", entity_type="Episode", query="form") == [record]
    detail = episodes.json("memory_get_episode_detail", episode_id=episode["id"])
    assert [message["role"] for message in detail["messages"]] == ["user", "user"]
    assert {entity["id"] for entity in detail["entities"]} == {old["id"], kept["id"], new}

    encoder = episodes.json("memory_encoder_status")
    assert (encoder["status"], encoder["available_operations"]["requires_encoder"]) == ("not_started", [])
    assert episodes.json("memory_cleanup_messages") == {"status": "cleaned", "days_kept": 7, "removed": 0, "kept": 2}
    assert "confirm" in episodes.error("memory_clear_cache", confirm="false")
    assert episodes.json("memory_clear_cache", confirm=True)["lines_removed"] == 2
    episodes.assert_called_every_tool(17)


def test_each_type_goes_to_its_level(episodes, start_stdio, memory):
    for entity_type in ("Decision", "Architecture", "File", "Preference", "Concept", "Habit"):
        add(episodes, entity_type, f"Heron {entity_type}")
    assert {entry.type for entry in memory.list(namespace="default")} == {"preference", "concept", "habit"}
    assert [entity["type"] for entity in episodes.json("memory_recall", query="heron")["entities"]].index("File") < 3
    blog = SetClient(start_stdio("--tools", "episodes", env={"MEMORY_MCP_PROJECT": "blog"}))
    seen = blog.json("memory_recall", query="heron")["entities"]
    assert {entity["type"] for entity in seen} == {"Preference", "Concept", "Habit"}


def test_a_candidate_confirmed_as_another_type_moves_and_stops_lapsing(episodes, memory):
    say(episodes, LIKING)
    (candidate,) = episodes.json("memory_get_pending")
    episodes.json("memory_confirm_entity", candidate_id=candidate["id"], entity_type="Decision", content="Be brief")
    assert [(entry.namespace, entry.expires_at) for entry in memory.list()] == [("shop", None)]


def test_the_project_root_variable(start_stdio, tmp_path, memory):
    episodes = SetClient(start_stdio("--tools", "episodes", env={"CLAUDE_PROJECT_ROOT": str(tmp_path / "atlas")}))
    add(episodes, "File", "maps.py draws the tiles")
    assert memory.list()[0].namespace == "atlas"


def test_hooks_and_tools_share_the_episode(episodes, cli):
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "one", "prompt": "We decided to use Postgres."}
    cli("hook", stdin=event, env=SHOP).ok()
    say(episodes, "Setting it up.", "assistant")
    assert episodes.json("memory_close_episode")["status"] == "completed"
    assert episodes.json("memory_list_episodes")[0]["metadata"]["message_count"] == 2


def test_messages_keep_their_code_and_may_repeat(episodes):
    code = "Run `make`:\n```sh\nmake all\n```"
    first, second = say(episodes, code), say(episodes, code)
    assert first["content"] == code and first["id"] != second["id"] and first["episode_id"] is None


def test_messages_are_not_kept_against_the_setting(start_stdio, memory):
    episodes = SetClient(start_stdio("--tools", "episodes", env={"MEMORY_MCP_CAPTURE": "facts"}))
    assert say(episodes, "We decided to use Postgres.")["id"] is None
    assert [hit.entry.type for hit in memory.search("Postgres")] == ["decision"]


def test_detection_keeps_whole_sentences_and_proposes_once(episodes):
    for text in (LIKING, LIKING, "我们决定采用PostgreSQL作为主数据库。", "不要使用全局变量。"):
        say(episodes, text)
    proposed = [candidate["extracted_content"] for candidate in episodes.json("memory_get_pending")]
    assert proposed.count(LIKING) == 1
    decisions = episodes.json("memory_search_by_type", entity_type="Decision")
    assert contents(decisions) == ["我们决定采用PostgreSQL作为主数据库。"]


def test_episodes_are_sorted_before_they_are_cut(episodes):
    for title in ("First", "Second", "Third", "Still active"):
        episodes.json("memory_start_episode", title=title)
    assert contents(episodes.json("memory_list_episodes", limit=1)) == ["Third"]
    assert contents(episodes.json("memory_list_episodes", order="asc", offset=1)) == ["Second", "Third"]


def test_nonsense_recalls_nothing(episodes):
    add(episodes, "Decision", "Sessions live in Redis")
    assert episodes.json("memory_recall", query="zebra quartz")["entities"] == []


def test_wrong_ids_and_types_are_errors(episodes):
    entity, fact = add(episodes, "File", "app.py starts the server"), {"entity_type": "File", "content": "x"}
    for wrong in ("cand_0000ffff", entity):
        episodes.error("memory_confirm_entity", candidate_id=wrong, **fact)
        episodes.error("memory_reject_candidate", candidate_id=wrong)
        episodes.error("memory_get_episode_detail", episode_id=wrong)
    episodes.error("memory_deprecate_entity", entity_id="ent_0000ffff")
    episodes.error("memory_deprecate_entity", entity_id=entity, superseded_by="ent_0000ffff")
    assert "entity_type" in episodes.error(
        "memory_confirm_entity", candidate_id=entity, entity_type="Poem", content="x"
    )
    assert contents(episodes.json("memory_search_by_type", entity_type="File")) == ["app.py starts the server"]
    episodes.json("memory_deprecate_entity", entity_id=entity)
    assert episodes.json("memory_search_by_type", entity_type="File") == []


def test_cleanup_drops_only_this_projects_old_messages(episodes, memory):
    old = {"type": "message", "content": "Long ago", "createdAt": "2020-01-01"}
    memory.import_entries([old | {"namespace": "shop"}, old | {"namespace": "blog"}])
    say(episodes, "Just now")
    reply = episodes.json("memory_cleanup_messages", days=30)
    assert (reply["removed"], reply["kept"], memory.stats()["messages"]) == (1, 1, 2)


def test_long_replies_are_cut_and_can_be_completed(episodes):
    episode = episodes.json("memory_start_episode", title="Long")["id"]
    sent = [say(episodes, f"Step {number}. " + "很长" * 500, "assistant")["id"] for number in range(60)]
    seen = []
    while page := episodes.json("memory_get_episode_detail", episode_id=episode, offset=len(seen))["messages"]:
        seen += [message["id"] for message in page]
    assert seen == sent
    for number in range(40):
        add(episodes, "File", f"file{number}.py " + "does much " * 50)
    records = episodes.json("memory_search_by_type", entity_type="File", top_k=40)
    assert 5 < len(records) < 40 and "_cut" in records[-1] and all("metadata" in record for record in records)


def test_an_open_episode_is_still_the_current_one_after_export_and_import(tmp_path):
    def command(*arguments, db):
        return here(*arguments, "--tools", "episodes", "--project", "shop", "--db", tmp_path / db, "--json").json()

    command("memory_start_episode", "Finished", db="old.db")
    command("memory_start_episode", "Tax rules", db="old.db")
    command("export", tmp_path / "export.json", db="old.db")
    command("import", tmp_path / "export.json", db="new.db")

    assert (command("memory_get_current_episode", db="new.db") or {}).get("title") == "Tax rules"
    closed = [record["metadata"] for record in command("memory_list_episodes", db="new.db")]
    assert [(episode["title"], episode["status"]) for episode in closed] == [("Finished", "completed")]
    assert command("memory_close_episode", db="new.db")["status"] == "completed"
    assert command("memory_get_current_episode", db="new.db") is None
