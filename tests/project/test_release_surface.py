"""Whatever a release's README shows is still there. To pass, put it back: a frozen surface is never edited."""

import copy

import pytest

import memory_mcp
from releases.frozen import RELEASES, frozen_json
from releases.surface import breaks, documented, library, present_surface

FROZEN = documented(frozen_json("1.1.0", "surface.json"))


def test_the_present_version_is_frozen():
    assert memory_mcp.__version__ in RELEASES, "run tests/releases/freeze.py"


def test_nothing_is_removed_renamed_or_newly_required():
    present = present_surface()
    broken = {name: list(breaks(documented(frozen_json(name, "surface.json")), present)) for name in RELEASES}
    assert broken == {name: [] for name in RELEASES}


def change_rename(patch, function):
    patch.setattr(memory_mcp.Memory, "rename", function)


IN_THE_LIBRARY = {
    "class InputError is gone": lambda patch: patch.setattr(memory_mcp, "__all__", ["Memory"]),
    "method Memory.purge is gone": lambda patch: patch.delattr(memory_mcp.Memory, "purge"),
    "method Memory.rename > positional was": lambda patch: change_rename(patch, lambda self, new, old: None),
    "method Memory.rename > required: why is new": lambda patch: change_rename(patch, lambda self, old, new, why: None),
}


@pytest.mark.parametrize("complaint", IN_THE_LIBRARY)
def test_a_break_planted_in_the_library_is_caught(complaint, monkeypatch):
    before = library()
    IN_THE_LIBRARY[complaint](monkeypatch)
    assert any(line.startswith(complaint) for line in breaks(before, library()))


def depth(surface):
    return surface["tool recall"]["fields"]["depth"]


ELSEWHERE = {
    "tool memory_get is gone": lambda new: new.pop("tool memory_get"),
    "tool recall > fields > depth is gone": lambda new: new["tool recall"]["fields"].pop("depth"),
    "tool recall > required: depth is new": lambda new: new["tool recall"]["required"].append("depth"),
    "tool recall > fields > depth > type was": lambda new: depth(new).update(type="string"),
    "tool recall > fields > depth > choices was": lambda new: depth(new).update(choices=["1", "2"]),
    "parameters of /mcp: user is gone": lambda new: new["parameters of /mcp"].remove("user"),
    "route /export was GET": lambda new: new.update({"route /export": "POST"}),
}


@pytest.mark.parametrize("complaint", ELSEWHERE)
def test_any_other_break_is_caught(complaint):
    new = copy.deepcopy(FROZEN)
    ELSEWHERE[complaint](new)
    assert any(line.startswith(complaint) for line in breaks(FROZEN, new))


def test_additions_pass(monkeypatch):
    before = library()
    change_rename(monkeypatch, lambda self, old, new="default", merge=True: None)
    new = copy.deepcopy(FROZEN) | library() | {"tool count": FROZEN["tool stats"]}
    new["tool recall"]["fields"]["brief"] = {"type": "boolean", "choices": None}
    new["tool remember"]["required"] = new["command remember"]["required"] = []
    assert list(breaks(FROZEN | before, new)) == []
