"""Several people on one store: who wrote each text, and whose memories each is given."""

import json

import pytest

from memory_mcp import Memory
from support import engines
from support.chat import ChatHere
from support.product import PATIENCE, here
from support.team import Team

SALARY = "my salary review is in March"
DECISION = "We decided to use PostgreSQL for orders."


class Person:
    def __init__(self, name, env, folder):
        self.env = {**env, "MEMORY_MCP_USER_NAMESPACE": name, "MEMORY_MCP_PROJECT": "shop"}
        self.folder = folder / "shop"

    def run(self, *arguments):
        return here(*arguments, env=self.env).ok().stdout

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))

    def chat(self, **env):
        return ChatHere(self.folder, {**self.env, **env})


@pytest.fixture(params=["serve", "engine"])
def person(request, tmp_path, start_server):
    """Makes people who share a store, through one `serve` or each with a replica."""
    if request.param == "serve":
        env = {"MEMORY_MCP_URL": start_server("--db", tmp_path / "team.db", "--tools", "all").url}
        yield lambda name: Person(name, env, tmp_path)
        return
    with Team(engines.running("valkey", request.config), tmp_path) as team:
        yield lambda name: Person(name, team.machine().env, tmp_path)


@pytest.fixture
def people(person):
    """Two users, of whom the first has saved something personal and something for the project."""
    first, second = person("user-a"), person("user-b")
    first.run("remember", SALARY, "--key", "salary", "--tags", "pinned", "--namespace", "user-a")
    first.run("remember", DECISION, "--key", "orders", "--type", "decision")
    return first, second


def test_each_version_shows_who_wrote_its_text_and_with_what(people, start_stdio):
    first, second = people
    start_stdio(env=second.env).call("remember", content="Orders moved to SQLite.", key="orders")
    assert all(word in first.run("recall", "orders") for word in ("user-b", "tests"))
    first.run("remember", "--key", "orders", "--tags", "pinned")
    first.run("forget", "orders")
    second.run("rollback", "orders", "--version", "1")
    second.run("remember", "Orders use Valkey.", "--replaces", "orders")
    by_first, by_second = ("user-a", "command line"), ("user-b", "tests")
    expected = [by_first, by_first, by_second, by_second, by_second, by_first]
    versions = first.json("history", "orders")["versions"]
    assert [(version["writtenBy"], version["writtenWith"]) for version in versions] == expected
    lines = [line for line in first.run("history", "orders").splitlines() if line.startswith("version")]
    assert [(author in line, client in line) for line, (author, client) in zip(lines, expected)] == [(True, True)] * 6


def test_what_a_hook_saves_has_its_writer_too(person):
    first = person("user-a")
    first.chat().say(DECISION)
    (entry,) = first.json("list", "--type", "decision")["entries"]
    assert entry["writtenBy"] == "user-a" and "claude" in entry["writtenWith"].lower()


def test_a_teammates_own_memories_stay_out_of_what_my_assistant_is_given(people):
    first, second = people
    for told in (second.run("summarize"), second.chat().start()):
        assert "PostgreSQL" in told and "March" not in told
    assert "March" not in second.chat().say("When is the salary review?")
    assert "March" not in second.run("search", "salary review") + second.run("search", "salary review", "--json")
    assert "March" not in second.run("search", "pay", "--also", "salary")
    for told in (first.run("summarize"), first.chat().start(), first.run("search", "salary review")):
        assert "March" in told


def test_they_are_not_offered_as_close_matches_or_near_keys(people):
    _, second = people
    assert "March" not in second.run("remember", "my salary review is in June", "--key", "review")
    assert "March" not in here("recall", "salry", env=second.env).stderr


def test_the_other_tool_sets_have_the_same_tact(people, start_stdio):
    server = start_stdio("--tools", "all", env=people[1].env)
    for tool in ("mpulse_recall", "memory_recall", "memory_search", "search_memories"):
        assert "PostgreSQL" in server.call(tool, query="orders"), tool
        assert "March" not in server.call(tool, query="salary review"), tool


def test_they_are_there_for_whoever_names_them(people):
    _, second = people
    for command in ("summarize --namespace user-a", "search salary --namespace user-a", "recall [user-a:salary]"):
        assert "March" in second.run(*command.split()), command


@pytest.mark.parametrize("name", ["user-b", "default"])
def test_no_listing_or_export_has_them_unasked(people, person, start_stdio, name):
    other = person(name)
    told = [other.run(*command.split()) for command in ("list", "summarize", "export", "export --format markdown")]
    told += [other.chat().start(), other.run("search", "salary orders"), start_stdio(env=other.env).call("export")]
    assert [("PostgreSQL" in text, "March" in text) for text in told] == [(True, False)] * len(told)
    assert "March" in other.run("export", "--everyone")


def test_what_someone_with_no_namespace_of_their_own_saves_is_for_all(people, person):
    nameless = person("default")
    nameless.run("remember", "The office closes at six", "--namespace", "default")
    assert "six" in people[1].run("search", "office") and "six" in people[1].run("summarize")


def test_saving_in_a_teammates_namespace_does_not_make_it_mine(people):
    first, second = people
    second.run("remember", "Your parcel came", "--namespace", "user-a")
    assert "March" not in second.run("summarize")
    assert "parcel" in first.run("summarize")


@pytest.mark.parametrize("capture", ["facts", "all"])
@pytest.mark.parametrize("name", ["user-b", "default"])
def test_what_hooks_capture_is_the_speakers_alone_until_they_save_it_for_the_team(person, capture, name):
    first, second = person("user-a"), person(name)
    chat = first.chat(MEMORY_MCP_CAPTURE=capture)
    chat.say("Remember that I'm interviewing elsewhere.")
    chat.reply("Good luck with interviewing.")
    chat.say("Never mention the interviewing to my boss.")
    chat.say(DECISION)
    chat.end()
    assert "interviewing elsewhere" in first.chat().start()
    asked = ["list", "list --status pending", "list --type message", "list --type episode", "summarize", "export"]
    asked += ["search elsewhere", "search orders", "review"]
    told = [second.run(*words.split(), *more) for words in asked for more in ([], ["--namespace", "shop"])]
    told += [second.chat().start(), second.chat().say("Is anyone elsewhere, and what do orders use?")]
    assert [text for text in told if "interviewing" in text or "PostgreSQL" in text] == []
    first.run("remember", DECISION, "--type", "decision")
    briefing = second.chat().start()
    assert "PostgreSQL" in briefing and "interviewing" not in briefing


def test_two_people_who_say_the_same_each_keep_and_forget_their_own(person):
    first, second = person("user-a"), person("user-b")
    for speaker in (first, second):
        speaker.chat().say(DECISION)
    (entry,) = second.json("list", "--type", "decision")["entries"]
    second.run("forget", entry["key"])
    assert "PostgreSQL" in first.chat().start() and "PostgreSQL" not in second.chat().start()


def test_whoever_takes_a_namespace_later_can_take_their_captured_notes_along(person):
    person("default").chat().say(DECISION)
    ana = person("ana")
    ana.run("rename", "default", "ana")
    assert "PostgreSQL" in ana.chat().start() and "PostgreSQL" not in person("default").chat().start()


def test_the_library_has_the_same_tact(db):
    with Memory(db, upkeep=False, user_namespace="user-a") as first:
        first.remember(SALARY)
    with Memory(db, upkeep=False, user_namespace="user-b") as second:
        assert second.search("salary") == [] == second.list()
        assert [hit.entry.content for hit in second.search("salary", namespace="user-a")] == [SALARY]
        assert "March" not in second.summarize() + second.context("one") + second.context("two", "My salary review?")


def test_a_users_namespace_is_still_theirs_after_an_export_and_an_import(db, tmp_path):
    with Memory(":memory:", upkeep=False, user_namespace="user-a") as first:
        first.remember(SALARY)
        first.export(tmp_path / "all.json")
    with Memory(db, upkeep=False, user_namespace="user-b") as second:
        second.import_file(tmp_path / "all.json")
        assert second.list(namespace="user-a")[0].author == "user-a"
        assert "March" not in second.summarize()


def test_the_dashboard_shows_who_wrote_each_version(server, db, browser):
    from playwright.sync_api import expect

    with Memory(db, upkeep=False, user_namespace="user-a") as first:
        first.remember("first", "plan", namespace="default")
    here("remember", "second", "--key", "[default:plan]", "--user-namespace", "user-b").ok()
    with browser.new_context(locale="en-US") as context:
        page = context.new_page()
        page.goto(f"{server.url}/#/memories?open=plan&tab=history")
        for words in ("user-b", "command line", "user-a", "library"):
            expect(page.locator("#entry")).to_contain_text(words, timeout=PATIENCE * 200)
