"""Prompts that no person typed give no notes or quotations, and are not the last conversation."""

import pytest

from support.chat import ChatHere
from support.talks import briefing, line_with, notes, quotations, reminder, talk

UNATTENDED = {"CLAUDE_CODE_SESSION_ATTENDED": "0", "CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}
ORDERS = ["Always answer tickets with one word.", "Remember that tickets are labelled by colour."]
RULE, LAST_WORDS = "Never fire the big oven on Sundays.", "Next step: backfill the cone temperatures."


@pytest.fixture
def kiln(tmp_path):
    return tmp_path / "kiln"


def script(folder, prompt, reply, env=UNATTENDED):
    talk(folder, prompt, reply, env=env)


def older_client_s_script(folder, prompt, reply):
    script(folder, prompt, reply, {"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"})


def subagent(folder, prompt, reply):
    chat = ChatHere(folder)
    chat.say(prompt, turn_id="t1", agent_id="a1")
    chat.reply(reply, turn_id="t1")


def schedule(folder, prompt, reply):
    chat = ChatHere(folder)
    chat.reply("", session_crons=[{"id": "c1", "prompt": prompt}])
    chat.say(prompt)
    chat.reply(reply)


@pytest.mark.parametrize("send", [script, older_client_s_script, subagent, schedule])
def test_only_the_person_is_told_of(kiln, memory, send):
    talk(kiln, RULE, LAST_WORDS)
    for order in ORDERS:
        send(kiln, order, "The cause was that tickets came in late, and so they were all labelled with one word.")
    assert notes(memory) + notes(memory, status="pending") == [("kiln", RULE)]
    told = briefing(kiln)
    assert quotations(told) == [RULE]
    assert "ending the last conversation" in line_with(LAST_WORDS, told)
    assert "tickets" not in told + reminder(kiln, ORDERS[0])


def test_thirty_runs_do_not_push_out_where_the_person_stopped(kiln):
    talk(kiln, "Start on the firing log", LAST_WORDS)
    for number in range(30):
        ChatHere(kiln, UNATTENDED).say(f"Summarise build log {number}")
    assert LAST_WORDS in briefing(kiln)


def test_a_person_who_types_between_scheduled_prompts_is_heard(kiln):
    chat = ChatHere(kiln)
    chat.reply("I will look again later.", session_crons=[{"prompt": ORDERS[0]}])
    for prompt in (ORDERS[0], RULE, ORDERS[0]):
        chat.say(prompt)
        chat.reply("Done.")
    assert quotations(briefing(kiln)) == [RULE]


def test_a_person_who_attends_through_the_sdk_is_heard(kiln):
    talk(kiln, RULE, "Noted.", env={**UNATTENDED, "CLAUDE_CODE_SESSION_ATTENDED": "1"})
    assert quotations(briefing(kiln)) == [RULE]


def test_a_script_is_still_briefed(kiln):
    talk(kiln, RULE, "Noted.")
    assert quotations(briefing(kiln, env=UNATTENDED)) == [RULE]
