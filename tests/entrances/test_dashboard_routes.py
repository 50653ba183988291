"""The routes behind the dashboard, with no browser."""

import json

import pytest

ACTIONS = {
    "forget": {"key": "port"},
    "rollback": {"key": "port", "version": 1},
    "link": {"key": "other", "to": "port", "relation": "replaces"},
}


@pytest.fixture
def versions(server):
    """Both versions of `port`, the older first."""
    server.api("remember", key="other", content="Something else")
    return [server.api("remember", key="port", content=f"Port {number}")["entry"] for number in (80, 443)]


def everything(server):
    return server.get("/export").json() | {"exportedAt": ""}


def seen(entry):
    return {"seenVersion": entry["version"], "seenUpdatedAt": entry["updatedAt"]}


def edit(server, entry, **changes):
    return server.post("/api/edit", {"key": entry["address"], "version": entry["version"], **changes})


@pytest.mark.parametrize("route", ACTIONS)
def test_an_action_is_refused_unless_all_that_it_saw_still_holds(server, versions, route):
    old, new = map(seen, versions)
    before = everything(server)
    for name, stale in old.items():
        for given in ({name: stale}, {**new, name: stale}):
            response = server.post(f"/api/{route}", ACTIONS[route] | given)
            assert response.status == 409 and "now at version 2" in response.json()["error"], given
    for version in ("two", 1.5):
        assert server.post(f"/api/{route}", ACTIONS[route] | {"seenVersion": version}).status == 400
    assert everything(server) == before
    server.api(route, **ACTIONS[route], **new)
    assert server.api("history", key="port")["versions"][0]["version"] == 3


@pytest.mark.parametrize("route", ACTIONS)
def test_what_was_seen_is_optional_and_not_offered_to_models(server, versions, route):
    server.api(route, **ACTIONS[route])
    assert server.api("history", key="port")["versions"][0]["version"] == 3
    (tool,) = [tool for tool in server.result("tools/list")["tools"] if tool["name"] == route]
    assert "seenVersion" not in json.dumps(tool)


def test_a_tombstone_and_a_link_s_target_are_seen_like_any_version(server, versions):
    tombstone = server.api("forget", key="port")["entry"]
    for route in ("forget", "rollback"):
        assert server.post(f"/api/{route}", {"key": "port", **seen(versions[1])}).status == 409
    restored = server.api("rollback", key="port", **seen(tombstone))["entry"]
    hidden = server.api("link", **ACTIONS["link"], **seen(restored))["target"]
    assert server.post("/api/link", {**ACTIONS["link"], "remove": True, **seen(restored)}).status == 409
    assert server.api("link", **ACTIONS["link"], remove=True, **seen(hidden))["target"]["status"] == "active"


def test_an_edit_moves_an_entry_with_its_history_and_links(server, versions):
    server.api("link", key="other", to="port")
    moved = edit(server, versions[1], namespace="shop", newKey="tls").json()["entry"]
    assert (moved["address"], moved["id"], moved["content"]) == ("[shop:tls]", versions[1]["id"], "Port 443")
    assert server.post("/api/view", {"key": "[default:port]"}).status == 404
    assert len(server.api("history", key="[shop:tls]")["versions"]) == 3
    assert [link["entry"]["address"] for link in server.api("view", key="other")["links"]] == ["[shop:tls]"]
    assert server.api("rollback", key="[shop:tls]")["entry"]["address"] == "[default:port]"


def test_a_move_displaces_no_live_entry_and_loses_no_deleted_one(server, versions):
    server.api("remember", key="[shop:port]", content="The shop's own")
    before = everything(server)
    for changes in ({"newKey": "other"}, {"namespace": "shop"}):
        response = edit(server, versions[1], content="Changed too", **changes)
        assert response.status == 400 and "exists already" in response.json()["error"]
    assert everything(server) == before
    server.api("forget", key="other")
    assert edit(server, versions[1], newKey="other").json()["entry"]["address"] == "[default:other]"
    assert [entry["content"] for entry in server.api("list", status="deleted")["entries"]] == ["Something else"]


def test_a_conversation_is_moved_and_moved_back_whole(server):
    parts = [{"key": "m", "type": "message", "content": "When do we ship?"}, {"key": "day", "content": "On Tuesdays"}]
    entries = [{"key": "talk", "type": "episode", "content": "Planning"}, *parts]
    server.api("import", json=json.dumps([{"namespace": "shop", "episode": "talk", **entry} for entry in entries]))

    def parts_of(address):
        found = server.api("episode", key=address)
        return [entry["address"] for entry in found["messages"] + found["entries"]]

    edit(server, server.api("view", key="[shop:talk]")["entry"], namespace="blog", newKey="chat")
    assert parts_of("[blog:chat]") == ["[blog:m]", "[shop:day]"]
    assert server.api("search", query="ship", namespace="blog")["hits"]
    server.api("rollback", key="[blog:chat]")
    assert parts_of("[shop:talk]") == ["[shop:m]", "[shop:day]"]


def test_an_expiry_is_set_kept_and_cleared(server, versions):
    for bad in ("2020-01-01T00:00:00Z", "some day"):
        assert edit(server, versions[1], expiresAt=bad).status == 400
    entry = edit(server, versions[1], expiresAt="2099-01-02T03:00:00+08:00").json()["entry"]
    assert entry["expiresAt"] == "2099-01-01T19:00:00.000Z"
    kept = edit(server, entry, content="Port 8443").json()["entry"]
    assert kept["expiresAt"] == entry["expiresAt"]
    assert edit(server, kept, expiresAt="").json()["entry"]["expiresAt"] is None


def test_a_stale_edit_changes_nothing(server, versions):
    before = everything(server)
    assert edit(server, versions[0], namespace="shop").status == 409
    assert edit(server, versions[1], updatedAt=versions[0]["updatedAt"], newKey="tls").status == 409
    assert everything(server) == before
