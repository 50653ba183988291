"""A server may exit before its backup is done. The backup gets made all the same, or the user is told."""

import pytest

from memory_mcp import Memory
from support.backups import backups, keys_in, visit
from support.chat import ChatHere
from support.gate import COPYING, VERIFYING, Gate
from support.product import here
from support.reading import keys, skip_ahead

steps = pytest.mark.parametrize("step", [COPYING, VERIFYING], ids=["copying", "verifying"])


@pytest.fixture
def cut_short(db, start_stdio, tmp_path):
    """Runs a server whose backup never gets past a step, and returns what it logged."""
    visit(db, "k", upkeep=False)

    def run(step, *, kill=True):
        gate = Gate(tmp_path, step)
        server = start_stdio(command=gate.command)
        server.process.stdin.close()
        gate.wait_until_reached()
        if kill:
            server.process.kill()
        server.close()
        return server.stderr

    return run


def files(db):
    """The names in the backup folder, without SQLite's side files."""
    return [path.name for path in (db.parent / "backups").iterdir() if not path.name.endswith(("-wal", "-shm", "nal"))]


def what_is_said(tmp_path):
    return {
        "stats": here("stats").ok().stdout,
        "doctor": here("doctor").stdout,
        "briefing": ChatHere(tmp_path / "shop").start(),
    }


def advising(tmp_path):
    return {name for name, text in what_is_said(tmp_path).items() if "backup`" in text}


@steps
def test_a_server_that_exits_in_the_middle_says_so(cut_short, step):
    said = cut_short(step, kill=False)
    assert "backup`" in said
    assert "Traceback" not in said


def test_a_server_that_finishes_its_backup_says_nothing(stdio, db, tmp_path):
    stdio.call("remember", content="text")
    stdio.close()
    assert (stdio.stderr, len(files(db)), advising(tmp_path)) == ("", 1, set())


def test_a_whole_copy_is_kept_as_unchecked_and_can_be_restored(cut_short, db):
    cut_short(VERIFYING)
    (copy,) = backups(db)
    assert copy.name.endswith("-unchecked.db")
    visit(db, "later", upkeep=False)
    here("restore", copy).ok()
    with Memory(db, upkeep=False) as memory:
        assert keys(memory.search("text")) == ["k"]


@pytest.mark.parametrize(
    "run", [[COPYING] * 3, [VERIFYING] * 3, [VERIFYING, COPYING] * 2], ids=["copy", "check", "mix"]
)
def test_unfinished_backups_do_not_pile_up(cut_short, db, monkeypatch, run):
    monkeypatch.setenv("MEMORY_MCP_BACKUP_HOURS", "1e-9")  # or a recent copy would be verified, and no new one made
    for step in run:
        cut_short(step)
    unchecked = [name for name in files(db) if name.endswith("-unchecked.db")]
    assert len(unchecked) == (VERIFYING in run), "a whole copy stays until there is a better one"
    assert len(files(db)) - len(unchecked) <= 1


@steps
def test_the_user_is_told_until_the_advice_is_followed(cut_short, db, tmp_path, step):
    cut_short(step)
    assert advising(tmp_path) == {"stats", "doctor", "briefing"}
    made = here("backup", "--json").json()["path"]
    assert advising(tmp_path) == set()
    assert [str(path) for path in (db.parent / "backups").iterdir()] == [made]


@steps
def test_a_server_with_more_time_finishes_the_job(cut_short, db, tmp_path, step):
    cut_short(step)
    visit(db)
    (backup,) = (db.parent / "backups").iterdir()
    assert backup.name.endswith("Z.db")
    assert keys_in(backup) == ["k"]
    assert advising(tmp_path) == set()


@steps
def test_a_backup_in_progress_is_no_cause_for_alarm(db, start_stdio, tmp_path, step):
    visit(db, "k", upkeep=False)
    gate = Gate(tmp_path, step)
    start_stdio(command=gate.command)
    gate.wait_until_reached()
    alarmed = advising(tmp_path)
    gate.open()
    assert alarmed == set()


def test_an_unchecked_copy_pushes_out_no_verified_backup(db, cut_short, monkeypatch):
    with monkeypatch.context() as past:
        skip_ahead(past, days=-2)
        visit(db)
    (verified,) = backups(db)
    monkeypatch.setenv("MEMORY_MCP_BACKUP_KEEP", "1")
    cut_short(VERIFYING)
    assert verified in backups(db)
    assert verified.name in here("doctor").stdout


def test_an_unchecked_copy_that_is_damaged_never_becomes_a_backup(cut_short, db):
    cut_short(VERIFYING)
    (copy,) = backups(db)
    data = copy.read_bytes()
    copy.write_bytes(data[:8192] + b"\xa5" * 8192 + data[16384:])
    for _ in range(2):  # the first finds the damage
        visit(db)
    assert [keys_in(path) for path in backups(db)] == [["k"]]


def test_a_namesake_in_the_same_folder_leaves_the_copy_alone(cut_short, db, tmp_path):
    cut_short(VERIFYING)
    (copy,) = backups(db)
    namesake = ["--db", tmp_path / "memory.db", "--backup-dir", copy.parent]
    assert "backup`" not in here("stats", *namesake).ok().stdout
    here("remember", "text", *namesake).ok()
    assert copy.exists()
