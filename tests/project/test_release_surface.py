"""Whatever a release made public is still there. To pass, put it back: a frozen surface is never edited."""

import copy

import pytest

import memory_mcp
from releases.frozen import FOLDER, RELEASES, frozen_json, pinned_json
from releases.surface import breaks, library, present_surface

SURFACES = sorted(path.parent.relative_to(FOLDER).as_posix() for path in FOLDER.rglob("surface.json"))
FIRST = pinned_json("1.0.0", "surface.json")


def test_the_present_version_is_frozen():
    assert memory_mcp.__version__ in RELEASES, "run tests/releases/freeze.py"


def test_nothing_is_removed_renamed_or_newly_required():
    present = present_surface()
    broken = {name: list(breaks(frozen_json(name, "surface.json"), present)) for name in SURFACES}
    assert broken == {name: [] for name in SURFACES}


def change_rename(patch, function):
    patch.setattr(memory_mcp.Memory, "rename", function)


IN_THE_LIBRARY = {
    "function attach is gone": lambda patch: patch.setattr(memory_mcp, "__all__", ["Memory"]),
    "class Entry > attributes: episode is gone": lambda patch: patch.delattr(memory_mcp.Entry, "episode"),
    "class Hit > positional was": lambda patch: patch.setattr(memory_mcp.Hit, "_fields", ("score", "entry", "level")),
    "method Memory.rename > positional was": lambda patch: change_rename(patch, lambda self, new, old: None),
    "method Memory.rename > required: why is new": lambda patch: change_rename(patch, lambda self, old, new, why: None),
    "function main > defaults > argv was None": lambda patch: patch.setattr(memory_mcp, "main", lambda argv=(): 0),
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
    "defaults of list > limit was 20": lambda new: new["defaults of list"].update(limit=10),
    "parameters of /import: dryRun is gone": lambda new: new["parameters of /import"].remove("dryRun"),
    "route /export was GET": lambda new: new.update({"route /export": "POST"}),
}


@pytest.mark.parametrize("complaint", ELSEWHERE)
def test_any_other_break_is_caught(complaint):
    new = copy.deepcopy(FIRST)
    ELSEWHERE[complaint](new)
    assert any(line.startswith(complaint) for line in breaks(FIRST, new))


def test_additions_pass(monkeypatch):
    before = library()
    change_rename(monkeypatch, lambda self, old, new="default", merge=True: None)
    new = copy.deepcopy(FIRST) | library() | {"tool count": FIRST["tool stats"]}
    new["tool recall"]["fields"]["brief"] = {"type": "boolean", "choices": None}
    assert list(breaks(FIRST | before, new)) == []
