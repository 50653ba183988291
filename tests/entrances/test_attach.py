"""`attach()`: the tools inside a host's own server, made with `mcp` 2.x or 1.x."""

import sys

import pytest

from memory_mcp import MemoryMCPError, attach
from support.outside import need
from support.product import SCRIPT, TESTS, python_command, run
from support.reading import addresses
from support.rpc import LEGACY, MODERN
from support.stdio_server import StdioServer

HOST = TESTS / "clients" / "host_server.py"

NAME_CLASH = """
import asyncio
from memory_mcp import InputError, Memory, attach
try:
    from mcp.server import MCPServer as Server
except ImportError:
    from mcp.server.fastmcp import FastMCP as Server

server = Server("host")
server.add_tool(lambda: "mine", name="stats")
for wrong in (server, object()):
    try:
        attach(wrong, Memory(":memory:"))
    except InputError as error:
        print(error)
print([tool.name for tool in asyncio.run(server.list_tools())])
"""


@pytest.fixture(
    scope="module",
    params=[("mcp2", MODERN), *(pytest.param((sdk, LEGACY), marks=pytest.mark.heavy) for sdk in ("mcp2", "mcp1"))],
    ids=" ".join,
)
def host(request, tmp_path_factory):
    sdk, version = request.param
    command = [need(sdk), HOST, SCRIPT.parent, tmp_path_factory.mktemp("host") / "memory.db"]
    with StdioServer(command=command, version=version) as server:
        yield server


def declarations(server):
    fields = ("description", "inputSchema", "outputSchema", "annotations")
    return {tool["name"]: [tool.get(field) for field in fields] for tool in server.result("tools/list")["tools"]}


def test_the_tools_are_declared_as_on_stdio_beside_the_hosts_own(host, stdio):
    listed = declarations(host)
    del listed["add"]
    assert listed == declarations(stdio)
    assert host.call("add", a=2, b=3) == "5"


def test_all_twelve_tools_work(host):
    assert host.call("remember", key="style", content="代码注释用中文").startswith("Saved [default:style]")
    assert "added 1" in host.call("import", json='{"entries": [{"key": "other", "content": "text"}]}')
    assert "related" in host.call("link", key="style", to="other")
    assert "Forgot" in host.call("forget", key="style")
    for tool in ("history", "rollback", "recall"):
        assert "代码注释用中文" in host.call(tool, key="style")
    for tool in ("list", "summarize", "export"):
        assert "代码注释用中文" in host.call(tool)
    assert addresses(host.call("search", query="注释")) == ["[default:style]"]
    assert "memory.db" in host.call("stats")


def test_arguments_are_coerced_and_errors_are_tool_errors(host):
    host.call("remember", key="tagged", content="text", tags="a，b", ttl="7", details={"n": 1}, type=None)
    assert addresses(host.call("list", tags='["b"]', limit="3")) == ["[default:tagged]"]
    assert "limit" in host.call_error("list", limit="abc")
    assert "content" in host.call_error("remember")


@pytest.mark.heavy
@pytest.mark.parametrize("sdk", ["mcp2", "mcp1"])
def test_a_name_clash_or_a_wrong_object_is_refused_and_adds_nothing(sdk):
    clash, wrong_object, tools = run([need(sdk), *python_command(NAME_CLASH)[1:]]).ok().stdout.splitlines()
    assert "stats" in clash
    assert "MCPServer" in wrong_object
    assert tools == "['stats']"


def test_without_the_package_it_says_what_to_install(memory, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(MemoryMCPError, match="pip install"):
        attach(object(), memory)
