"""What 1.1.0 knew of imported files and of bulk forgets still works after the upgrade, from the table of sources."""

import re

import pytest

from memory_mcp import Memory
from support import released
from support.chat import messages
from support.importing import write
from support.notebook import folder_of, held, report_of
from support.product import here, run
from support.reading import addresses
from support.soundness import assert_sound

REFUNDS, LOGS, TILLS = "Refunds need a second approval", "日志保留七天", "The tills close at six"
BY_HAND = "The walrus is asleep"


def before(*arguments):
    """Run a command of 1.1.0, and return what it printed."""
    return run([*released.command("1.1.0"), *arguments]).ok().stdout


def batch_in(reply):
    return re.search(r"--batch ([\w-]+)", reply)[1]


def address_of(text):
    (line,) = [line for line in before("list").splitlines() if text in line]
    return addresses(line)[0]


def listing(*texts):
    return "".join(f"- {text}\n" for text in texts)


def now_held(db, **settings):
    with Memory(db, upkeep=False, **settings) as memory:
        return set(held(memory))


@pytest.fixture
def notes(tmp_path):
    """A file that 1.1.0 has imported, beside a note that was saved by hand."""
    path = write(tmp_path / "notes.md", listing(REFUNDS, LOGS, TILLS))
    before("import", path)
    before("remember", BY_HAND, "--key", "walrus")
    return path


# ---- Imported files


def test_an_unchanged_file_changes_nothing(notes, db):
    report = report_of(notes, "--sync")
    assert [report[name] for name in ("added", "updated", "retired", "conflicting")] == [0, 0, 0, 0]
    assert_sound(db)


def test_a_sync_retires_what_has_gone_but_for_what_was_changed_by_hand(notes, db):
    tills = address_of(TILLS)
    before("remember", "The tills close at seven", "--key", tills)
    report = report_of(write(notes, listing(REFUNDS)), "--sync")
    assert report["retired"] == 1
    assert tills in " ".join(report["notes"])
    assert now_held(db) == {REFUNDS, "The tills close at seven", BY_HAND}


def test_a_sync_mends_a_row_that_has_changed(tmp_path, db):
    table = write(tmp_path / "contacts.csv", "key,content\nprinter,Leased from Inkwell\n")
    before("import", table)
    assert report_of(write(table, "key,content\nprinter,Leased from Quill\n"), "--sync")["updated"] == 1
    assert now_held(db) == {"Leased from Quill"}


def test_each_file_of_a_folder_is_still_known(tmp_path, db):
    folder = folder_of(tmp_path / "vault", {"shop.md": listing(REFUNDS), "运维/logs.md": listing(LOGS)})
    before("import", folder)
    before("import", write(tmp_path / "vault-2.md", listing(TILLS)))
    (folder / "shop.md").unlink()
    assert report_of(folder, "--sync")["retired"] == 1
    assert now_held(db) == {LOGS, TILLS}
    here("forget", "--imported-from", folder / "运维" / "logs.md", "--yes").ok()
    assert now_held(db) == {TILLS}


def test_what_came_from_a_file_can_be_forgotten_and_brought_back(notes, db):
    batch = batch_in(here("forget", "--imported-from", notes, "--yes").ok().stdout)
    assert now_held(db) == {BY_HAND}
    here("rollback", "--batch", batch).ok()
    assert now_held(db) == {REFUNDS, LOGS, TILLS, BY_HAND}


def test_a_file_stays_its_importer_s(tmp_path, db):
    path = write(tmp_path / "notes.md", listing(REFUNDS))
    before("import", path, "--user-namespace", "ana")
    assert here("forget", "--imported-from", path, "--yes", "--user-namespace", "ben").returncode == 1
    assert now_held(db, user_namespace="ana") == {REFUNDS}
    here("forget", "--imported-from", path, "--yes", "--user-namespace", "ana").ok()
    assert now_held(db, user_namespace="ana") == set()


def test_a_note_that_was_purged_since_its_import_is_no_obstacle(notes, db):
    tills = address_of(TILLS)
    before("forget", tills, "--purge")
    assert report_of(write(notes, listing(REFUNDS)), "--sync")["retired"] == 1
    assert_sound(db)


def test_a_line_that_a_sync_retired_comes_back_with_the_file(notes, db):
    before("import", write(notes, listing(REFUNDS)), "--sync")
    report_of(write(notes, listing(REFUNDS, LOGS)), "--sync")
    assert now_held(db) == {REFUNDS, LOGS, BY_HAND}


def test_a_file_that_was_forgotten_can_be_imported_again(notes, db):
    before("forget", "--imported-from", notes, "--yes")
    report_of(notes)
    assert now_held(db) == {REFUNDS, LOGS, TILLS, BY_HAND}


def test_an_import_brings_back_nothing_that_was_forgotten_on_purpose(notes, db):
    before("forget", "--namespace", "default", "--yes")
    report_of(notes, "--sync")
    assert now_held(db) == set()


# ---- Bulk forgets


@pytest.mark.parametrize("way", ["opened", "restored", "imported"])
def test_an_old_bulk_forget_is_undone(notes, db, tmp_path, way):
    before("remember", "Trial of Marmot Mail", "--tags", "trial")
    before("forget", "--tag", "trial", "--yes")
    batch = batch_in(before("forget", "--imported-from", notes, "--yes"))
    if way != "opened":
        copy = tmp_path / ("backup.db" if way == "restored" else "export.json")
        before("backup" if way == "restored" else "export", copy)
        db = tmp_path / "other" / "memory.db"
        here("restore" if way == "restored" else "import", copy, "--db", db).ok()
    assert now_held(db) == {BY_HAND}
    here("rollback", "--batch", batch, "--db", db).ok()
    assert now_held(db) == {REFUNDS, LOGS, TILLS, BY_HAND}
    assert here("rollback", "--batch", batch, "--db", db).returncode == 1


def test_what_is_brought_back_follows_its_file_again(notes, db):
    batch = batch_in(before("import", write(notes, listing(REFUNDS)), "--sync"))
    here("rollback", "--batch", batch).ok()
    assert now_held(db) == {REFUNDS, LOGS, TILLS, BY_HAND}
    assert report_of(notes, "--sync")["retired"] == 2


def test_undoing_an_old_bulk_forget_shows_the_messages_that_repeat_its_notes(db):
    code = (
        "import memory_mcp\n"
        "with memory_mcp.Memory(upkeep=False, project='shop') as memory:\n"
        "    memory.record('s', 'user', sys.argv[1] + '. Is the form right?')\n"
        "    memory.remember(sys.argv[1], namespace='shop', tags=['trial'])"
    )
    run(released.python_command(code, REFUNDS, version="1.1.0")).ok()
    batch = batch_in(before("forget", "--tag", "trial", "--yes"))
    with Memory(db, upkeep=False, project="shop") as memory:
        assert memory.search("refunds approval") == messages(memory) == []
        memory.undo(batch)
        assert held(memory, type="note") == [REFUNDS]
        assert messages(memory) == [f"{REFUNDS}. Is the form right?"]


def test_an_old_bulk_forget_of_one_user_s_notes_is_not_another_s_to_undo(db):
    before("remember", BY_HAND, "--tags", "trial", "--user-namespace", "ana")
    batch = batch_in(before("forget", "--tag", "trial", "--yes", "--user-namespace", "ana"))
    assert here("rollback", "--batch", batch, "--user-namespace", "ben").returncode == 1
    assert now_held(db, user_namespace="ana") == set()
    here("rollback", "--batch", batch, "--user-namespace", "ana").ok()
    assert now_held(db, user_namespace="ana") == {BY_HAND}
