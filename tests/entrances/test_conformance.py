"""The generic scenarios of the official MCP conformance suite. The others need a server with the suite's own tools."""

import re

import pytest

from support.http_server import HttpServer
from support.outside import need
from support.product import run
from support.rpc import LEGACY, MODERN

pytestmark = pytest.mark.heavy

NEED_FIXTURE_TOOLS = """\
server:
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
  - server-stateless:sep-2575-http-server-no-independent-requests-on-stream
  - server-stateless:sep-2575-server-no-log-without-loglevel
"""
LISTS = {"resources-list": "2/2", "prompts-list": "2/2"}
HANDSHAKE = {"server-initialize": "2/2", "ping": "2/2"}
PASSED = {
    MODERN: {
        **LISTS,
        "tools-list": "4/4",
        "server-stateless": "21/25",
        "http-header-validation": "14/14",
        "caching": "8/8",
        "sep-2164-resource-not-found": "4/4",
        "dns-rebinding-protection": "2/2",
        "server-sse-multiple-streams": "1/1",
    },
    LEGACY: {**LISTS, **HANDSHAKE, "tools-list": "3/3", "dns-rebinding-protection": "2/2"},
    "2025-06-18": {**LISTS, **HANDSHAKE, "tools-list": "2/2"},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with HttpServer("--db", tmp_path_factory.mktemp("conformance") / "memory.db") as server:
        yield server


@pytest.mark.parametrize(
    ("revision", "scenario"), [(revision, name) for revision in PASSED for name in PASSED[revision]]
)
def test_scenario(server, tmp_path, revision, scenario):
    (baseline := tmp_path / "baseline.yml").write_text(NEED_FIXTURE_TOOLS)
    suite = [need("node"), need("node_modules") + "/.bin/conformance", "server", "--url", f"{server.url}/mcp"]
    options = ["--spec-version", revision, "--scenario", scenario, "--expected-failures", baseline]
    output = run([*suite, *options], cwd=tmp_path, timeout=200).ok().stdout
    assert re.findall(r"Passed: (\d+/\d+)", output) == [PASSED[revision][scenario]], output  # a skip exits with 0 too
