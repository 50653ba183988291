"""The official Python and TypeScript clients, each over stdio and over HTTP."""

import shutil

import pytest

from support.outside import need
from support.product import CACHED, TESTS, run
from support.rpc import LEGACY, MODERN

CLIENTS = TESTS / "clients"


@pytest.fixture(params=["stdio", "http"])
def target(request, start_server):
    return CACHED if request.param == "stdio" else [f"{start_server().url}/mcp"]


def check_conversation(seen, memory):
    assert len(seen["tools"]["tools"]) == 13
    assert seen["saved"]["content"][0]["text"].startswith("Saved [default:名字]")
    assert seen["found"]["content"][0]["text"].startswith("[default:名字] 用户叫张三 🎉")
    assert [bool(seen[step].get("isError")) for step in ("saved", "found", "failed")] == [False, False, True]
    assert seen["resources"]["resources"]
    assert seen["templates"]["resourceTemplates"]
    assert "用户叫张三 🎉" in seen["read"]["contents"][0]["text"]
    assert "catch-up" in [prompt["name"] for prompt in seen["prompts"]["prompts"]]
    assert "用户叫张三 🎉" in seen["prompt"]["messages"][0]["content"]["text"]
    assert memory.recall("名字").tags == ("a",)


@pytest.mark.parametrize(
    ("sdk", "mode", "version"),
    [
        ("mcp2", "auto", MODERN),
        pytest.param("mcp2", MODERN, MODERN, marks=pytest.mark.heavy),
        pytest.param("mcp2", "legacy", LEGACY, marks=pytest.mark.heavy),
        pytest.param("mcp1", "session", LEGACY, marks=pytest.mark.heavy),
    ],
)
def test_python_client(sdk, mode, version, target, memory):
    seen = run([need(sdk), CLIENTS / "python_client.py", mode, *target]).json()
    assert seen["version"] == version
    check_conversation(seen, memory)


@pytest.mark.heavy
@pytest.mark.parametrize(("mode", "version"), [("auto", MODERN), ("default", LEGACY), ("sdk", None)])
def test_typescript_client(mode, version, target, memory, tmp_path):
    (tmp_path / "node_modules").symlink_to(need("node_modules"))
    seen = run([need("node"), shutil.copy(CLIENTS / "typescript_client.mjs", tmp_path), mode, *target]).json()
    assert seen["version"] == version  # 1.x does not tell
    check_conversation(seen, memory)
