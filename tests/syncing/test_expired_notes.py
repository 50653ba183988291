"""A wrong clock must not cost a note: what has expired can be restored for a week after cleanup first sees it."""

import pytest

from memory_mcp import Memory, NotFoundError
from syncing.machines import DAY, clock_off_by, in_step


def clean_up(machine, days):
    with clock_off_by(days * DAY):
        Memory(machine.db, isolated=True, backup_hours=0).close()


@pytest.fixture(autouse=True)
def _corrected_note(laptop):
    laptop.memory.remember("Gate 4", "gate")
    laptop.memory.remember("Gate 7", "gate", ttl=1)


def test_it_is_restored_as_it_last_was_within_the_week(laptop):
    clean_up(laptop, 400)
    clean_up(laptop, 406)
    with clock_off_by(406 * DAY):
        assert laptop.texts() == {}
        restored = laptop.memory.rollback("gate")
    assert (restored.content, restored.expires_at) == ("Gate 7", None)


def test_after_the_week_it_is_gone(laptop):
    laptop.memory.remember("Seat 12", "seat", ttl=1)
    clean_up(laptop, 2)
    clean_up(laptop, 10)
    assert "Gate 7" not in laptop.history("gate")
    with pytest.raises(NotFoundError):
        laptop.memory.history("seat")


def test_a_clock_that_is_put_right_brings_it_back_and_the_week_starts_anew(laptop):
    clean_up(laptop, 2)
    clean_up(laptop, 0)
    assert laptop.texts() == {"[default:gate]": "Gate 7"}
    clean_up(laptop, 400)
    with clock_off_by(400 * DAY):
        assert laptop.memory.rollback("gate").content == "Gate 7"


def test_one_machine_with_a_wrong_clock_takes_it_from_no_other(laptop, desktop):
    in_step(laptop, desktop)
    clean_up(desktop, 400)
    with clock_off_by(400 * DAY):
        desktop.sync()
    assert in_step(laptop, desktop) == {"[default:gate]": "Gate 7"}


def test_machines_that_clean_up_at_different_times_come_to_rest(laptop, desktop):
    laptop.memory.remember("Seat 12", "seat", ttl=1)
    in_step(laptop, desktop)
    clean_up(laptop, 2)
    clean_up(laptop, 10)
    with clock_off_by(10 * DAY):
        assert in_step(laptop, desktop) == {}
    clean_up(desktop, 11)
    clean_up(desktop, 19)
    with clock_off_by(19 * DAY):
        assert in_step(laptop, desktop) == {}
        assert [machine.sync()["sent"] for machine in (laptop, desktop)] == [0, 0]
        assert [machine.memory.stats()["conflicts"] for machine in (laptop, desktop)] == [0, 0]
    assert b"Seat 12" not in laptop.file.read_bytes() + desktop.file.read_bytes()
