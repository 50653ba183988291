"""What was said later on the same subject is told with what it may outdate, and hides nothing."""

import pytest

from support.product import here
from support.talks import briefing, day, entry_with, line_with, notes, reminder, talk

FIRST, LATER = "remember that the staging db is on 5433", "fyi staging db moved behind pgbouncer, its 6432 now"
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
        (
            "always format the billing scripts with black",
            "we switched from black to ruff for the billing scripts now",
            "format the billing scripts",
            "always",
            "ruff",
        ),
    ],
    ids=["a note", "Chinese", "two decisions", "two quotations"],
)
def test_the_later_word_comes_right_after_the_earlier_and_both_are_dated(shop, mode, first, later, question, old, new):
    talk(shop, first, "Noted.", days_ago=20, env={"MEMORY_MCP_CAPTURE": mode})
    talk(shop, later, "Noted.", days_ago=5, env={"MEMORY_MCP_CAPTURE": mode})
    for told in (briefing(shop), reminder(shop, question)):
        assert day(20) in line_with(old, told)
        assert day(5) in line_with(new, told)
        lines = told.splitlines()
        assert lines.index(line_with(new, told)) == lines.index(line_with(old, told)) + 1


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
    talk(shop, LATER, "Noted.")
    lines = briefing(shop).splitlines()
    assert "6432" in lines[lines.index(line_with("5433", "\n".join(lines))) + 1]


def test_the_newest_of_several_changes_is_told(moved, shop):
    talk(shop, "staging db moved again, its on 7000 now", days_ago=3)
    talk(shop, "the staging db moved to 7100 now", days_ago=1)
    assert "7100" in briefing(shop)
    assert "7100" in reminder(shop, QUESTION)


def test_a_change_back_to_the_first_value_is_the_last_word(moved, shop):
    talk(shop, FIRST, "Noted.", days_ago=1)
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
    assert "later, unconfirmed" not in told


def test_another_subject_or_project_is_not_attached(shop, tmp_path):
    talk(shop, FIRST, days_ago=20)
    talk(shop, "fyi the docs moved to the wiki now", days_ago=5)
    talk(tmp_path / "blog", LATER, days_ago=5)
    told = reminder(shop, QUESTION)
    assert "5433" in told
    assert "wiki" not in told and "6432" not in told + briefing(shop)


def test_an_exchange_is_followed_by_what_may_outdate_its_prompt(shop):
    reply = "The installer crashed on a stale lockfile, so I regenerated it and all is well."
    talk(shop, "always format with black", reply, days_ago=20)
    talk(shop, "we switched from black to ruff now", "Noted.", days_ago=5)
    told = reminder(shop, "the installer crash from the stale lockfile is back")
    assert day(20) in line_with("lockfile", told) and day(5) in line_with("ruff", told)


def test_no_guess_at_what_corrects_what_is_stored(moved, memory):
    assert not here("export").json().get("links")
    assert entry_with("5433", memory).version == 1


@pytest.mark.parametrize(
    ("said", "saved"),
    [
        (FIRST, "The staging db listens on port 5433"),
        ("btw the staging db is on 5433", "The staging db is on 5433."),
        ("记住，测试库的端口是5433", "测试库端口是 5433"),
    ],
    ids=["a note", "a quotation", "Chinese"],
)
def test_a_saved_note_takes_the_place_of_what_it_restates_so_one_correction_is_enough(shop, memory, said, saved):
    talk(shop, said, "Noted.")
    here("remember", saved, "--key", "staging", "--project", "shop").ok()
    assert notes(memory) + notes(memory, status="pending") == [("shop", saved)]
    assert saved in line_with("5433", briefing(shop))

    here("remember", "The staging db is on 7000", "--key", "staging", "--project", "shop").ok()
    told = briefing(shop) + reminder(shop, QUESTION) + reminder(shop, "连一下测试库")
    assert "7000" in told and "5433" not in told


@pytest.mark.parametrize("saved", ["The staging db is on 6432", "The staging db is backed up at night"])
def test_a_saved_note_that_says_something_else_takes_no_place(shop, memory, saved):
    talk(shop, FIRST, "Noted.")
    here("remember", saved, "--project", "shop").ok()
    assert sorted(text for _, text in notes(memory)) == [saved, "the staging db is on 5433"]


@pytest.mark.parametrize("rule", ["Use port 8080 only for the admin server", "Never use port 8080"])
def test_a_saved_note_does_not_take_the_place_of_a_stricter_rule(shop, rule):
    talk(shop, rule, "Noted.")
    here("remember", "Use port 8080", "--project", "shop").ok()
    assert rule in here("list", "--status", "pending", "--project", "shop").ok().stdout
