"""The plugin that `setup` writes for opencode 1 and 2, run by Node, in cases that a real conversation seldom shows."""

import shutil

import pytest

from support import outside
from support.chat import messages
from support.product import TESTS, run
from support.registered import hooks_file, launcher, set_up

PROGRAM = """
import plugin from "./plugin.mjs"
import * as hosts from "./opencode_host.mjs"
const { say, spawn, write, compact, rest, stop } = await hosts[process.argv[2]](plugin)
const answer = async (id, ...texts) => {
  for (const text of texts) await write(id, text)
  await rest(id)
}
"""


@pytest.fixture(params=["version1", "version2"])
def host(tmp_path, request):
    set_up("opencode", "--hooks").ok()
    shutil.copy(hooks_file("opencode"), tmp_path / "plugin.mjs")
    shutil.copy(TESTS / "clients/opencode_host.mjs", tmp_path)

    def play(steps):
        (tmp_path / "play.mjs").write_text(f"{PROGRAM}{steps}\nawait stop()\nprocess.exit()\n", "utf-8")
        return run([outside.need("node"), "play.mjs", request.param], cwd=tmp_path).ok().stdout

    return play


def test_only_what_the_user_typed_and_the_last_text_of_a_reply_are_stored(host, memory):
    host("""
        await say("main", '"Quoted" is how it is "typed"')
        spawn("sub", "main")
        await say("sub", "Remember that the subagent was told this.")
        await answer("sub", "The subagent's report.")
        await answer("elsewhere", "A reply in another folder.")
        await answer("main", "Let me look.", "The walrus sleeps at noon.")
        await answer("main")
    """)
    assert messages(memory) == ['"Quoted" is how it is "typed"', "The walrus sleeps at noon."]
    assert [episode.meta["state"] for episode in memory.list(type="episode")] == ["closed"]


def test_each_of_two_sessions_has_one_briefing(host, memory):
    memory.remember("Tabs in Makefiles", tags=["pinned"])
    requests = host('for (const id of ["a", "b", "a"]) console.log(await say(id, "Hello"))').splitlines()
    assert [request.count("Tabs in Makefiles") for request in requests] == [1, 1, 1]


def test_a_subagent_keeps_its_own_short_briefing_through_compaction(host, memory):
    memory.remember("Tabs in Makefiles", tags=["pinned"])
    memory.remember("The logo is teal")
    requests = host("""
        spawn("sub", "main")
        console.log(await say("sub", "What colour is the logo?"))
        await compact("sub")
        console.log(await say("sub", "Go on"))
    """).splitlines()
    assert [(request.count("Tabs in Makefiles"), request.count("teal")) for request in requests] == [(1, 0), (1, 0)]


def test_compaction_renews_the_briefing_and_its_summary_is_no_reply(host, memory):
    request = host("""
        await say("a", "Remember that the walrus sleeps at noon.")
        await write("a", "A summary.")
        await compact("a")
        await answer("a")
        console.log(await say("a", "Hello"))
    """)
    assert request.count("<memory-notes>") == 1 and "sleeps at noon" in request
    assert "A summary." not in messages(memory)


def test_a_prompt_goes_through_when_there_is_nothing_to_run(host):
    launcher().unlink()
    assert "Hello" in host('console.log(await say("a", "Hello")); await answer("a", "Hi")')
