"""On a release's store, every reply still has the outcome, the fields and the types that the release gave."""

import pytest

from releases.frozen import RELEASES, frozen_json, pinned_json
from releases.replies import CALLS, GROUPS, broken_promises, present_replies

# The dashboard always comes from the same file as its server, so its routes are recorded but not promised.
PROMISED = [group for group in GROUPS if group not in ("dashboard", "looking")]


def recorded(release, group):
    return {name: old for name, old in pinned_json(release, "replies.json").items() if name.startswith(f"{group}:")}


@pytest.mark.parametrize(
    ("release", "group"), [(release, group) for release in RELEASES for group in PROMISED if recorded(release, group)]
)
def test_the_replies_keep_their_promises(release, group):
    pinned = recorded(release, group)
    present = {f"{group}: {name}": reply for name, reply in present_replies(release, group).items()}
    assert [f"{name}: {line}" for name in pinned for line in broken_promises(pinned[name], present[name])] == []


@pytest.mark.parametrize("release", RELEASES)
def test_every_released_route_has_a_recorded_success(release):
    routes = {name.split("/")[-1] for name in frozen_json(release, "surface.json") if name.startswith("route /api/")}
    replies = pinned_json(release, "replies.json")
    answered = {name.split()[2] for name, reply in replies.items() if name.endswith("json") and reply["status"] == 200}
    assert routes <= answered <= {route for calls in CALLS.values() for route, _ in calls}


OLD = {"status": 200, "json": {"hits": [{"score": 1, "note": None}]}}


@pytest.mark.parametrize(
    ("old", "new", "complaints"),
    [
        (OLD, {"status": 200, "json": {"hits": [{"score": 0.5, "note": "a", "more": 1}]}}, []),
        (OLD, {"status": 200, "json": {"hits": [{"score": 1}]}}, [".hits[].note is gone"]),
        (OLD, {**OLD, "json": {"hits": [{"score": None, "note": 1}]}}, [".hits[].score was ['number'], and is None"]),
        (OLD, {**OLD, "status": 400}, ["the outcome was 200, and is 400"]),
        ({"text": '{"id": 1}'}, {"text": '{"id": "1"}'}, [".id was ['number'], and is ['string']"]),
        ({"text": "[a:b] one"}, {"text": "[a:b] reworded"}, []),
        ({"text": "[a:b] one"}, {"text": "- [a:b] one"}, ["[a:b] is gone"]),
    ],
)
def test_a_planted_break_is_caught_and_an_addition_is_not(old, new, complaints):
    assert list(broken_promises(old, new)) == complaints
