"""Undoing a batch gives back what was there, whatever the batch did. These are the routes that the dashboard uses."""

import json
import random
from datetime import datetime
from operator import itemgetter

import pytest

from support import doubts
from support.product import LONG
from support.reviewing import answer, say, shop
from support.talks import talk

PLACES, KEYS = ["shop", "blog"], "abcde"
SENTENCES = ["Never use default exports in this repo.", "Always run the load test before a release.", "Port 80", "茶"]
SAID = ("address", "content", "details", "type", "tags", "keywords", "status", "source", "episode", "meta", "expiresAt")


def act(server, batch, route, /, **arguments):
    response = server.post(f"/api/{route}?batch={batch}", arguments)
    assert response.status == 200, response.text
    return response.json()


def seed(server, *entries):
    server.api("import", json=json.dumps([{"namespace": "shop", **entry} for entry in entries]))


def address(entry):
    return "[{namespace}:{key}]".format(**entry)


def contents(server):
    return {entry["address"]: entry["content"] for entry in State(server).live}


class State:
    """All that is not deleted, with its links. A version that is brought back may be some milliseconds younger."""

    def __init__(self, server):
        export = server.get("/export").json()
        self.entries = sorted(
            (entry | {"address": address(entry)} for entry in export["entries"]), key=itemgetter("id")
        )
        self.live = [entry for entry in self.entries if entry["status"] != "deleted"]
        links = [(address(link["from"]), link["relation"], address(link["to"])) for link in export.get("links", [])]
        live = {entry["address"] for entry in self.live}
        self.links = sorted(link for link in links if live.issuperset(link[::2]))

    def assert_is(self, other):
        def said(state):
            return {entry["id"]: {name: entry[name] for name in SAID} for entry in state.live}

        assert said(self) == said(other)
        assert self.links == other.links
        for pair in zip(self.live, other.live):
            for name in ("createdAt", "updatedAt"):
                one, another = (datetime.fromisoformat(entry[name][:-1]) for entry in pair)
                assert abs(one - another).total_seconds() < 1, pair


def random_action(state, dice):
    """A route and its arguments. The server may refuse it. A single message is only ever forgotten."""
    everything = [entry for entry in state.entries if entry["type"] != "message"]
    entry, other = dice.sample(everything, 2)
    named = {"key": entry["address"]}
    new = {"namespace": dice.choice(PLACES), "key": dice.choice(KEYS), "content": dice.choice(SENTENCES)}
    change = dice.choice(
        [
            {"content": "A talk" if entry["type"] == "episode" else new["content"]},
            {"tags": dice.choice([[], ["pinned"]]), "details": {"nextSteps": dice.sample(KEYS, 2)}},
            {"namespace": new["namespace"]},
            {"newKey": new["key"]},
            {"status": "active"},
            {"expiresAt": dice.choice(["", "2099-01-01"])},
        ]
    )
    several = [{"address": each["address"], "version": each["version"]} for each in dice.sample(everything, 4)]
    link = {**named, "to": other["address"], "relation": dice.choice(["related", "replaces", "replaces"])}
    actions = [
        ("create", new),
        ("create", {**new, "key": ""}),
        *[("edit", {**named, "version": entry["version"], **change})] * 3,
        ("forget", named),
        ("forget", {"key": dice.choice(state.entries)["address"]}),
        ("rollback", named),
        ("rollback", {**named, "version": dice.randint(1, entry["version"])}),
        *[("link", link)] * 2,
        ("import", {"json": json.dumps([new]), "overwrite": True}),
    ]
    for action in ("forget", "confirm", "move"):
        actions.append(("change-many", {"entries": several, "action": action, "namespace": new["namespace"]}))
    if state.links:
        again = dict(zip(["key", "relation", "to"], dice.choice(state.links)))
        back = {**again, "key": again["to"], "to": again["key"]}
        actions += [("link", again), ("link", back), ("link", {**again, "remove": True})]
    return dice.choice(actions)


def latest_batch(server):
    return next((batch["name"] for batch in server.api("changes")["batches"]), None)


@pytest.mark.parametrize("number", range(60 if LONG else 3))
def test_random_batches_undone_in_reverse_give_back_what_was_there(start_server, tmp_path, number):
    server, dice = start_server(env={"MEMORY_MCP_MAX_VERSIONS": "500"}), random.Random(number)
    talk(tmp_path / "shop", SENTENCES[0], "Understood.", SENTENCES[1], "I will.", days_ago=9)
    seed(server, *({"key": key, "content": f"About {key}", "updatedAt": "2020-03-04T12:00:00Z"} for key in KEYS[:3]))
    done = []
    for step in range(25):
        before, earlier = State(server), latest_batch(server)
        actions = []
        for _ in range(dice.choice([1, 1, 2])):
            route, arguments = random_action(State(server) if actions else before, dice)
            if route == "import" and actions:  # an import is a batch of its own
                break
            assert server.post(f"/api/{route}?batch=step{step}", arguments).status in (200, 400, 404, 409)
            actions.append((route, arguments))
            if route == "import":
                break
        if (batch := latest_batch(server)) == earlier:
            State(server).assert_is(before)
        else:
            done.append((batch, before, actions))
    assert len(done) > 5
    for batch, before, actions in reversed(done):
        print("undoing", actions)
        assert server.api("rollback", batch=batch)["skipped"] == 0
        State(server).assert_is(before)


def test_an_undo_can_be_undone_but_not_repeated(server):
    seed(server, {"key": "a", "content": "Port 80"}, {"key": "b", "content": "Port 443"})
    act(server, "first", "link", key="[shop:b]", to="[shop:a]", relation="replaces")
    act(server, "first", "create", content="Tea")
    after = State(server)
    act(server, "second", "rollback", batch="first")
    assert server.post("/api/rollback", {"batch": "first"}).json()["code"] == "nothing_to_undo"
    server.api("rollback", batch="second")
    State(server).assert_is(after)


def test_what_has_changed_since_is_left_alone(server):
    for key in "ab":
        act(server, "both", "create", key=key, content=f"About {key}")
    server.api("remember", key="b", content="Rewritten")
    (batch,) = server.api("changes")["batches"]
    assert {change["entry"]["key"]: change["canUndo"] for change in batch["changes"]} == {"a": True, "b": False}
    assert server.api("rollback", batch="both") == {"count": 1, "skipped": 1}
    assert contents(server) == {"[default:b]": "Rewritten"}


def test_a_move_is_not_undone_onto_a_key_that_is_in_use_now(server):
    seed(server, {"key": "a", "content": "The first"}, {"key": "b", "content": "The second"})
    both = [{"address": f"[shop:{key}]", "version": 1} for key in "ab"]
    act(server, "move", "change-many", entries=both, action="move", namespace="blog")
    server.api("remember", key="[shop:a]", content="A newcomer")
    assert server.post("/api/rollback", {"batch": "move"}).json()["code"] == "exists"
    assert contents(server) == {"[blog:a]": "The first", "[blog:b]": "The second", "[shop:a]": "A newcomer"}
    server.api("forget", key="[shop:a]")
    server.api("rollback", batch="move")
    assert contents(server) == {"[shop:a]": "The first", "[shop:b]": "The second"}


def test_a_deleted_note_gets_its_key_back_when_the_move_onto_it_is_undone(server):
    seed(server, {"key": "a", "content": "The first"}, {"key": "b", "content": "The second"})
    before = State(server)
    act(server, "delete", "forget", key="[shop:a]")
    act(server, "move", "edit", key="[shop:b]", version=1, newKey="a")
    for batch in ["move", "delete"]:
        server.api("rollback", batch=batch)
    State(server).assert_is(before)


def test_a_batch_that_is_listed_under_one_project_counts_all_that_its_undo_would_change(server):
    seed(server, {"content": "Here"}, {"namespace": "blog", "content": "There"})
    assert [batch["count"] for batch in server.api("changes", namespace="blog")["batches"]] == [2]
    assert server.api("changes", namespace="wiki")["batches"] == []


@pytest.mark.parametrize("choice", [0, 1])
@pytest.mark.parametrize("there", ["The build needs Node 22", None])
def test_undoing_the_choice_in_a_conflict_brings_back_both_sides(server, tmp_path, choice, there):
    def sides():
        return [[(side["status"], side["content"]) for side in both] for both in server.api("doubts")["conflicts"]]

    doubts.add_conflict(tmp_path, there=there)
    before = sides()
    assert len(before) == 1
    act(server, "choice", "settle", key="[shop:node]", choice=choice)
    assert sides() == []
    server.api("rollback", batch="choice")
    assert sides() == before


def test_an_undone_review_leaves_no_words_behind(server):
    server.api("rollback", batch=doubts.add_review())
    for key in ["deploy-day", "vpn"]:
        found = server.api("view", key=f"[shop:{key}]")
        assert (found["entry"]["status"], found["from"]) == ("active", [])


def test_one_change_of_a_review_is_undone_with_all_that_it_hid(server):
    with shop() as memory:
        say(memory, "Remember that staging is reached through the old VPN")
        answer(memory, memory.review())
        say(memory, "The old VPN is gone.", session="another")
        before, batch = State(server), memory.review()
        (note,) = batch["notes"]
        answer(memory, batch, {"key": note["key"], "forget": True})
    assert len(State(server).live) < len(before.live) - 1
    server.api("rollback", batch=batch["batch"], key=note["address"])
    State(server).assert_is(before)
    assert server.api("changes", kind="review")["batches"] == []


def test_one_conversation_of_an_import_is_undone_with_its_messages(server):
    parts = [{"key": "talk", "type": "episode"}, {"key": "said", "type": "message"}, {"key": "note"}]
    seed(server, *({"content": "Planning", "episode": "talk", **part} for part in parts))
    server.api("rollback", batch=latest_batch(server), key="[shop:talk]")
    assert list(contents(server)) == ["[shop:note]"]
