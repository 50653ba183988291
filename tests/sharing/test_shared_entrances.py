"""The tool sets, the hooks and the dashboard on a shared store."""

import itertools
import json
from unittest import mock

from entrances import test_set_box, test_set_entries, test_set_episodes, test_set_pulse
from support.chat import messages
from support.outside import need
from support.product import PATIENCE, run, wait_for
from support.rpc import LEGACY, MODERN, Client
from support.team import BEHIND, on_one
from support.tool_sets import SetClient

DECISION = "We decided to use PostgreSQL for orders."


class Balancer(Client):
    """Sends each request to the next of some servers."""

    def __init__(self, servers):
        super().__init__(LEGACY)
        self.servers = itertools.cycle(servers)

    def exchange(self, message):
        return next(self.servers).exchange(message)


def test_the_pulse_set_behind_a_load_balancer(team):
    servers = [team.machine(tools="pulse").serve() for _ in range(2)]
    test_set_pulse.test_a_week_on_a_project(SetClient(Balancer(servers)))


def test_the_box_set(team):
    machine = team.machine(tools="box")
    with machine.stdio() as server:
        test_set_box.test_a_researcher_files_notes(SetClient(server), team.open())
    assert "Stores: 3" in team.machine(tools="box").stdio().call("get_usage_stats")
    team.assert_agreed(machine.open())


class BriefServers(Client):
    """Runs each request in a server of its own, in this process, on the next of some machines."""

    def __init__(self, machines):
        super().__init__(MODERN)
        self.machines = itertools.cycle(machines)

    def exchange(self, message):
        with mock.patch("signal.signal"):  # or its handler would outlive it
            return next(self.machines).run(stdin=json.dumps(message) + "\n").json()


def test_the_entries_set(team):
    """It ranks by hits, which a server sends in batches and when it ends."""
    machines = [team.machine(tools="entries") for _ in range(2)]
    test_set_entries.test_a_team_keeps_its_notes(SetClient(BriefServers(machines)), team.open())


def test_the_episodes_set(team):
    machine = team.machine(tools="episodes", project="shop", capture="all")
    test_set_episodes.test_one_conversation_and_the_next(SetClient(machine.stdio()))
    team.assert_agreed(machine.open())


def test_an_edit_of_a_version_that_another_server_has_replaced_is_refused(team):
    one, two = team.machine().serve(), team.machine().serve()
    one.api("remember", content="first", key="k")
    assert two.api("view", key="k")["entry"] == one.api("view", key="k")["entry"]
    one.api("remember", content="second", key="k")
    assert two.post("/api/edit", {"key": "k", "content": "stale", "version": 1}).status == 409


def test_by_default_a_conversation_shares_its_facts_and_none_of_its_messages(team):
    chat, office = team.machine().chat(), team.open()
    chat.say("Why is zqchatter so flaky today, do you think?")
    chat.reply("Let me look into zqreply.")
    chat.say(DECISION)
    chat.end()
    assert messages(office) == []
    assert "zqchatter" not in team.records() and "zqreply" not in team.records()
    assert "PostgreSQL for orders" in team.machine().chat().start()


def test_with_all_captured_another_machine_is_reminded_of_the_conversation(team):
    chat = team.machine(capture="all").chat()
    chat.say("Why does the sitemap job fail with SitemapCacheError?")
    chat.reply("The sitemap was empty because the crawler cache had expired. I fixed it by rebuilding the cache.")
    chat.end()
    assert "rebuilding the cache" in team.machine().chat().say("The sitemap job fails with SitemapCacheError again")


@on_one
def test_clones_on_two_machines_share_a_project_and_namesakes_do_not(team):
    def namespace(remote):
        machine = team.machine()
        folder = machine.home / "shop"
        run([need("git"), "init", "-q", folder]).ok()
        run([need("git"), "-C", folder, "remote", "add", "origin", remote]).ok()
        saved = machine.run("remember", DECISION, "--type", "decision", "--json", cwd=folder).json()
        assert str(folder) not in team.records()
        return saved["entry"]["namespace"]

    remotes = ["https://example.com/a/shop.git", "git@example.com:a/shop", "https://example.com/b/shop"]
    assert list(map(namespace, remotes)) == ["shop", "shop", "shop-2"]


@on_one
def test_the_dashboard_shows_the_writes_of_others_and_says_when_it_is_offline(team, browser):
    from playwright.sync_api import expect

    laptop, office = team.laptop(), team.open()
    server = laptop.serve()
    office.remember("The walrus is asleep", "walrus")
    with browser.new_context(locale="en-US") as context:
        page = context.new_page()
        page.goto(f"{server.url}/#/memories")
        expect(page.locator("body")).to_contain_text("The walrus is asleep", timeout=PATIENCE * 200)
        page.get_by_role("button", name="Pin", exact=True).click()
        wait_for(lambda: office.list(tags=["pinned"]))
        with laptop.network.refusing():
            page.reload()
            for words in ("The walrus is asleep", BEHIND):
                expect(page.locator("body")).to_contain_text(words, timeout=PATIENCE * 200)
