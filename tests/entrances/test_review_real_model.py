"""A real model that is far too small for the job reviews two projects. Whatever it answers, no harm is done."""

import json

import pytest

from support import outside
from support.chat import MINUTE, messages
from support.child import Child
from support.product import TESTS, cli, wait_for
from support.reviewing import SAID, later, said_in, say, shop, waiting

pytestmark = pytest.mark.heavy

PROJECTS = {"shop": SAID, "blog": "以后提交信息都用中文写。"}


@pytest.fixture
def url():
    command = [outside.need("embedding"), TESTS / "support" / "chat_server.py", "--tokens", "24"]
    with Child(command, env={"HF_HOME": outside.MODEL_CACHE}) as server:
        lines = []
        server.read_lines(server.process.stdout, lines.append)
        assert wait_for(lambda: lines, timeout=240)[0], server.stderr
        yield lines[0].decode().strip()


def test_nothing_is_lost_or_blocked(url, memory):
    pinned = memory.remember("Answer briefly", "brief", tags=["pinned"]).entry
    for project, text in PROJECTS.items():
        with shop(project=project) as there:
            say(there, text, session=project)

    report = json.loads(cli("review", "--all", "--json", env={"MEMORY_MCP_REVIEW_URL": url}, timeout=240).stdout)
    assert report["reviewed"] + len(report["failures"]) >= len(PROJECTS), "each batch was tried"
    assert messages(memory) == list(PROJECTS.values()) and memory.history("brief") == [pinned]
    with later(16 * MINUTE):
        given_again = [text for project in PROJECTS for text in said_in(memory.review(namespace=project))]
    assert len(given_again) == waiting(memory) >= len(PROJECTS) - report["reviewed"]
