"""The two steps that a host program needs: record a turn, and get the context for a prompt."""

import pytest

from memory_mcp import InputError, Memory
from support.chat import everything_on_disk, messages
from support.talks import briefing, notes, quotations, reminder

DECISION = "We decided to use PostgreSQL for orders."
RULE = "never use default exports in this repo"
PROBLEM, FIX = "the invoice export times out", "The cause was a missing index on customer_id."
TURNS = [("user", DECISION), ("assistant", "Noted."), ("user", RULE), ("user", PROBLEM), ("assistant", FIX)]


def host(**settings):
    memory = Memory(upkeep=False, project="shop", **settings)
    for role, text in TURNS:
        memory.record("first", role, text)
    return memory


def test_what_is_recorded_comes_back_as_the_hooks_would_give_it(tmp_path):
    with host() as memory:
        assert messages(memory, "shop") == [text for _, text in TURNS]
        opening = memory.context("second")
        assert DECISION in opening and RULE in quotations(opening)
        assert opening == briefing(tmp_path / "shop")
        told = memory.context("third", "invoice export is timing out again")
        assert FIX in told
        assert told == reminder(tmp_path / "shop", "invoice export is timing out again")


def test_it_works_with_no_file_at_all(home):
    with Memory(":memory:", isolated=True, upkeep=False) as memory:
        memory.record("first", "user", DECISION)
        assert DECISION in memory.context("second")
    assert everything_on_disk(home) == b""


def test_getting_the_context_records_nothing():
    with Memory(upkeep=False) as memory:
        assert memory.context("chat", RULE) == ""
        assert memory.context("chat", DECISION) == ""
        assert memory.list() == memory.list(type="message") == memory.list(status="pending") == []


def test_nothing_is_given_twice_in_one_conversation():
    with host() as memory:
        assert FIX in memory.context("second", PROBLEM)
        assert memory.context("second", f"{PROBLEM} again") == ""
        assert FIX in memory.context("third", PROBLEM)
        assert memory.context("first", PROBLEM) == ""


@pytest.mark.parametrize("record_first", [False, True])
def test_the_two_steps_work_in_either_order(record_first):
    with host() as memory:
        if record_first:
            memory.record("second", "user", PROBLEM)
        assert FIX in memory.context("second", PROBLEM)
        memory.record("second", "user", PROBLEM)
        assert messages(memory).count(PROBLEM) == 2


def test_secrets_and_the_context_itself_are_not_recorded(home):
    with host() as memory:
        memory.record("second", "user", f"{memory.context('second')}\nlog in with DBPASS=xK9mQ2vLwalrus7")
        assert messages(memory)[-1] == "log in with DBPASS=[redacted]"
    assert b"walrus" not in everything_on_disk(home)


@pytest.mark.parametrize(("mode", "kept"), [("facts", [("shop", DECISION)]), ("off", [])])
def test_the_capture_mode_rules(mode, kept):
    with host(capture=mode) as memory:
        assert (messages(memory), notes(memory)) == ([], kept)


def test_with_injection_off_the_context_is_empty():
    with host(inject="off") as memory:
        assert memory.context("second") == memory.context("second", PROBLEM) == ""
        assert len(messages(memory)) == len(TURNS)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [(("s", "system", "Hi"), "role"), (("", "user", "Hi"), "session"), (("s", "user", None), "text")],
)
def test_a_wrong_argument_is_named(memory, arguments, named):
    with pytest.raises(InputError, match=named):
        memory.record(*arguments)
    assert memory.list() == []
