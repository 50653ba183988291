"""Whatever a release made public is still there. To pass, put it back: a frozen surface is never edited."""

import pytest

import memory_mcp
from releases.frozen import RELEASES, frozen_json
from releases.surface import breaks, present_surface


def broken(release="1.0.0"):
    return list(breaks(frozen_json(release, "surface.json"), present_surface()))


def test_the_present_version_is_frozen():
    assert memory_mcp.__version__ in RELEASES, "run tests/releases/freeze.py"


@pytest.mark.parametrize("release", RELEASES)
def test_nothing_is_removed_renamed_or_newly_required(release):
    assert broken(release) == []


@pytest.mark.parametrize("release", RELEASES)
def test_a_real_server_offers_all_that_was_frozen(release, start_server):
    server, frozen = start_server("--tools", "all"), frozen_json(release, "surface.json")
    listings = [
        ("tool", "tools/list", "tools"),
        ("prompt", "prompts/list", "prompts"),
        ("resource", "resources/list", "resources"),
        ("resource", "resources/templates/list", "resourceTemplates"),
    ]
    offered = {
        f"{role} {item['name']}" for role, method, field in listings for item in server.result(method, {})[field]
    }
    assert {name for name in frozen if name.startswith(("tool ", "prompt ", "resource "))} <= offered
    for path, method in ((name.split()[1], frozen[name]) for name in frozen if name.startswith("route ")):
        assert server.http("PUT", path).headers["Allow"] == method, path


def change_recall(monkeypatch, change):
    tool = memory_mcp.TOOLS["recall"]
    monkeypatch.setitem(memory_mcp.TOOLS, "recall", tool._replace(args=tuple(change(tool.args))))


def change_depth(monkeypatch, **changes):
    change_recall(monkeypatch, lambda args: [arg._replace(**changes) if arg.name == "depth" else arg for arg in args])


def change_rename(monkeypatch, function):
    monkeypatch.setattr(memory_mcp.Memory, "rename", function)


PLANTED = {
    "function attach is gone": lambda patch: patch.setattr(memory_mcp, "__all__", ["Memory"]),
    "method Memory.purge is gone": lambda patch: patch.delattr(memory_mcp.Memory, "purge"),
    "class Entry > attributes: episode is gone": lambda patch: patch.delattr(memory_mcp.Entry, "episode"),
    "method Memory.rename > positional was": lambda patch: change_rename(patch, lambda self, new, old: None),
    "method Memory.rename > required: why is new": lambda patch: change_rename(patch, lambda self, old, new, why: None),
    "tool memory_get is gone": lambda patch: patch.delitem(memory_mcp.TOOLS, "memory_get"),
    "route /api/capture is gone": lambda patch: patch.delitem(memory_mcp.TOOLS, "capture"),
    "prompt review is gone": lambda patch: patch.delitem(memory_mcp.TOOLS, "prompt.review"),
    "tool recall > fields > depth is gone": lambda patch: change_depth(patch, name="steps"),
    "command recall > options > --depth is gone": lambda patch: change_depth(patch, name="steps"),
    "tool recall > required: depth is new": lambda patch: change_depth(patch, required=True),
    "tool recall > fields > depth > type was": lambda patch: change_depth(patch, kind="string"),
    "tool recall > fields > depth > choices was": lambda patch: change_depth(patch, choices=("1", "2")),
    "command setup > options > client > choices: codex": lambda patch: patch.delitem(memory_mcp.CLIENTS, "codex"),
}


@pytest.mark.parametrize("complaint", PLANTED)
def test_a_planted_break_is_caught(complaint, monkeypatch):
    PLANTED[complaint](monkeypatch)
    assert any(line.startswith(complaint) for line in broken())


def test_additions_and_changes_to_the_dashboard_routes_pass(monkeypatch):
    before = broken()
    monkeypatch.setattr(memory_mcp, "__all__", [*memory_mcp.__all__, "BusyError"])
    monkeypatch.setitem(memory_mcp.TOOLS, "count", memory_mcp.TOOLS["stats"]._replace(name="count"))
    monkeypatch.delitem(memory_mcp.TOOLS, "graph")
    change_recall(monkeypatch, lambda args: [*args, memory_mcp.Arg("brief", "boolean", "")])
    change_rename(monkeypatch, lambda self, old, new="default", merge=True: None)
    assert broken() == before
