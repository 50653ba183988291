"""An upgrade that dies at any statement is whole or absent, and the next one succeeds."""

import pytest

from memory_mcp import Memory
from support.old_store import DIED, PRESENT_SCHEMA, VICTIM, places_to_die, upgrade_backups, version_of
from support.product import python_command, run


@pytest.mark.slow
def test_a_killed_upgrade_is_whole_or_absent(old_store, tmp_path):
    statements = run(python_command(VICTIM, old_store.copy_to(tmp_path / "trial" / "memory.db"), -1)).ok().stdout
    outcomes = set()
    for place in places_to_die(statements.splitlines()):
        db = old_store.copy_to(tmp_path / str(place) / "memory.db")
        assert run(python_command(VICTIM, db, place)).returncode == DIED
        outcomes.add((version_of(db), bool(upgrade_backups(db))))
        if version_of(db) == old_store.schema:
            old_store.assert_untouched(db)
            Memory(db, upkeep=False, timeout=5).close()
        old_store.assert_upgraded(db)
        assert upgrade_backups(db)
        for backup in upgrade_backups(db):
            old_store.assert_untouched(backup)
        assert list(db.parent.rglob("*partial*")) == []
    assert (old_store.schema, True) in outcomes, "no kill came between the backup and the commit"
    assert (PRESENT_SCHEMA, False) not in outcomes


def test_a_disk_that_fills_up_leaves_the_old_store(old, db):
    pytest.importorskip("resource")
    code = (
        "import resource, memory_mcp; resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)\n"
        "sys.exit(memory_mcp.main(['stats']))"
    )
    done = run(python_command(code, db.stat().st_size // 2))
    assert done.returncode == 1
    assert "full" in done.stderr
    old.assert_untouched(db)
    assert upgrade_backups(db) == []
    Memory(db, upkeep=False).close()
    old.assert_upgraded(db)
