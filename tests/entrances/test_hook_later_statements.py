"""What was said later on the same subject is told with what it may outdate, and hides nothing."""

import pytest

from support.talks import briefing, day, entry_with, line_with, notes, reminder, talk

FIRST, LATER = "remember the staging db is on 5433", "fyi staging db moved behind pgbouncer, its 6432 now"
QUESTION = "connect to the staging db"


@pytest.fixture
def shop(tmp_path):
    return tmp_path / "shop"


@pytest.mark.parametrize("mode", ["all", "facts"])
@pytest.mark.parametrize(
    ("first", "later", "question", "old", "new"),
    [
        (FIRST, LATER, QUESTION, "5433", "6432"),
        ("记住，测试库的端口是5433", "对了 测试库换到6432了", "连一下测试库", "5433", "6432"),
        (
            "We decided to use Kafka for orders.",
            "We decided to use NATS for orders.",
            "orders on kafka",
            "Kafka",
            "NATS",
        ),
        ("always format with black", "we switched from black to ruff now", "format it with black", "always", "ruff"),
    ],
    ids=["a note", "Chinese", "two decisions", "two quotations"],
)
def test_both_are_told_with_their_dates(shop, mode, first, later, question, old, new):
    talk(shop, first, "Noted.", days_ago=20, env={"MEMORY_MCP_CAPTURE": mode})
    talk(shop, later, "Noted.", days_ago=5, env={"MEMORY_MCP_CAPTURE": mode})
    for told in (briefing(shop), reminder(shop, question)):
        assert day(20) in line_with(old, told)
        assert day(5) in line_with(new, told)


@pytest.fixture
def moved(shop):
    talk(shop, FIRST, "Noted.", days_ago=20)
    talk(shop, LATER, "Noted.", days_ago=5)


def test_the_note_is_not_hidden_on_a_guess(moved, memory):
    assert notes(memory) == [("shop", "the staging db is on 5433")]
    assert "5433" in memory.search("staging db")[0].entry.content


def test_the_later_statement_lasts_as_long_as_the_note(moved, shop):
    assert "6432" in briefing(shop, days_later=1_000)
    assert "6432" in reminder(shop, QUESTION, days_later=1_000)


def test_it_keeps_its_place_when_notes_fill_the_briefing(shop, memory):
    memory.import_entries(
        [
            {"content": "The staging db is on 5433", "tags": ["pinned"], "createdAt": day(20)},
            *({"content": f"Note {n} " + "detail " * 40} for n in range(100)),
        ],
        namespace="shop",
    )
    talk(shop, LATER)
    lines = briefing(shop).splitlines()
    assert "6432" in lines[lines.index(line_with("5433", "\n".join(lines))) + 1]


def test_the_newest_of_several_changes_is_told(moved, shop):
    talk(shop, "staging db moved again, its on 7000 now", days_ago=3)
    talk(shop, "the staging db moved to 7100 now", days_ago=1)
    assert "7100" in briefing(shop)
    assert "7100" in reminder(shop, QUESTION)


def test_a_change_back_to_the_first_value_is_the_last_word(moved, shop):
    talk(shop, FIRST, days_ago=1)
    for told in (briefing(shop), reminder(shop, QUESTION)):
        assert day(1) in line_with("5433", told)


def test_a_rejected_statement_is_no_longer_told(moved, shop, memory):
    memory.forget(entry_with("6432", memory, status="pending").address)
    for told in (briefing(shop), reminder(shop, QUESTION)):
        assert "5433" in told
        assert "6432" not in told


def test_a_note_that_was_corrected_since_is_not_followed_by_the_older_statement(moved, shop, memory):
    memory.remember("the staging db is on 7000", entry_with("5433", memory).address)
    told = briefing(shop)
    assert "7000" in told
    assert "later, and unconfirmed" not in told


def test_another_subject_or_project_is_not_attached(shop, tmp_path):
    talk(shop, FIRST, days_ago=20)
    talk(shop, "fyi the docs moved to the wiki now", days_ago=5)
    talk(tmp_path / "blog", LATER, days_ago=5)
    told = reminder(shop, QUESTION)
    assert "5433" in told
    assert "wiki" not in told and "6432" not in told + briefing(shop)


def test_an_exchange_is_followed_by_what_may_outdate_its_prompt(shop):
    reply = "The crash came from a stale lockfile because the installer skipped it. I fixed it by regenerating that."
    talk(shop, "always format with black", reply, days_ago=20)
    talk(shop, "we switched from black to ruff now", "Noted.", days_ago=5)
    told = reminder(shop, "the installer crash from the stale lockfile is back")
    assert day(20) in line_with("lockfile", told) and day(5) in line_with("ruff", told)
