"""The plugin that `setup` writes for opencode, run by Node, in the cases that a real conversation seldom shows."""

import shutil

import pytest

from support import outside
from support.chat import messages
from support.product import run
from support.registered import hooks_file, launcher, set_up

HOST = """
import { MemoryPlugin } from "./plugin.mjs"
const hooks = await MemoryPlugin({ directory: process.cwd() })
let count = 0
const say = async (sessionID, text, others = []) => {
  const parts = [{ type: "text", id: `prt_${++count}`, text }, ...others]
  await hooks["chat.message"]({ sessionID }, { message: { id: `msg_${count}` }, parts })
  const system = ["You are opencode."]
  await hooks["experimental.chat.system.transform"]({ sessionID }, { system })
  return JSON.stringify([system, parts])
}
const event = (type, properties) => hooks.event({ event: { type, properties } })
const answer = async (sessionID, ...texts) => {
  for (const text of texts) await hooks["experimental.text.complete"]({ sessionID }, { text })
  event("session.idle", { sessionID }) // opencode does not wait for this
}
"""


@pytest.fixture
def host(tmp_path):
    set_up("opencode", "--hooks").ok()
    shutil.copy(hooks_file("opencode"), tmp_path / "plugin.mjs")

    def play(steps):
        (tmp_path / "host.mjs").write_text(f"{HOST}{steps}\nawait hooks.dispose()\nprocess.exit()\n", "utf-8")
        return run([outside.need("node"), "host.mjs"], cwd=tmp_path).ok().stdout

    return play


def test_only_what_the_user_typed_and_the_last_text_of_a_reply_are_stored(host, memory):
    host("""
        await say("main", '"Quoted" is how it is "typed"', [{ type: "text", text: "a file's text", synthetic: true }])
        await event("session.created", { sessionID: "sub", info: { id: "sub", parentID: "main" } })
        await say("sub", "Remember that the subagent was told this.")
        await answer("sub", "The subagent's report.")
        await answer("main", "Let me look.", "The walrus sleeps at noon.")
        await answer("main")
    """)
    assert messages(memory) == ['"Quoted" is how it is "typed"', "The walrus sleeps at noon."]
    assert [episode.meta["state"] for episode in memory.list(type="episode")] == ["closed"]


def test_each_of_two_sessions_has_one_briefing(host, memory):
    memory.remember("Tabs in Makefiles", tags=["pinned"])
    requests = host('for (const id of ["a", "b", "a"]) console.log(await say(id, "Hello"))').splitlines()
    assert [request.count("Tabs in Makefiles") for request in requests] == [1, 1, 1]


def test_compaction_renews_the_briefing_and_its_summary_is_no_reply(host, memory):
    request = host("""
        await say("a", "Remember that the walrus sleeps at noon.")
        await hooks["experimental.text.complete"]({ sessionID: "a" }, { text: "A summary." })
        await event("session.compacted", { sessionID: "a" })
        await answer("a")
        console.log(await say("a", "Hello"))
    """)
    assert request.count("<memory-notes>") == 1 and "sleeps at noon" in request
    assert "A summary." not in messages(memory)


def test_a_prompt_goes_through_when_there_is_nothing_to_run(host):
    launcher().unlink()
    assert "Hello" in host('console.log(await say("a", "Hello")); await answer("a", "Hi")')
