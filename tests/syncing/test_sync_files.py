"""The files in a synced folder, and what sync services, sticks and accidents do to them."""

import hashlib
import itertools
import json
import shutil

import pytest

from support.importing import damaged_copies
from support.reading import exported
from support.soundness import assert_sound, files_holding
from syncing.dying import sync_and_die
from syncing.machines import in_step, later

NOTES = {"[default:bins]": "Bins go out on Monday", "[default:list]": "eggs"}


@pytest.fixture(autouse=True)
def _sent_notes(laptop):
    for address, text in NOTES.items():
        laptop.memory.remember(text, address)
    laptop.memory.link("list", "bins")
    laptop.sync()


def sealed(header, *lines):
    """A file whose checksum is right."""
    body = b"".join(line + b"\n" for line in lines)
    return b'%s\n%s{"sha256":"%s"}\n' % (header, body, hashlib.sha256(body).hexdigest().encode())


def with_last_note(data, **fields):
    *lines, note, _ = data.splitlines()
    return sealed(*lines, json.dumps(json.loads(note) | fields).encode())


HARMS = {
    "empty": lambda data: b"",
    "half copied": lambda data: data[: len(data) // 2],
    "without its last line": lambda data: b"".join(data.splitlines(keepends=True)[:-1]),
    "zeros": lambda data: bytes(len(data)),
    "a changed letter": lambda data: data.replace(b"eggs", b"legs"),
    "git's conflict marks": lambda data: b"<<<<<<< HEAD\n" + data + b"=======\n" + data + b">>>>>>> theirs\n",
    "a newer format": lambda data: data.replace(b'"format":1', b'"format":2', 1),
    "a key too long": lambda data: with_last_note(data, key="k" * 300),
    "a bad date": lambda data: with_last_note(data, updatedAt="soon"),
    "a bad state": lambda data: with_last_note(data, mergeState={"seen": [{}]}),
    "a bad link": lambda data: with_last_note(data, links=[{"to": 5}]),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_bad_file_is_named_and_changes_nothing_until_it_is_whole(laptop, desktop, tablet, folder, harm):
    tablet.memory.remember("A lamp", "lamp")
    whole = laptop.file.read_bytes()
    laptop.file.write_bytes(HARMS[harm](whole))
    tablet.sync()
    for _ in range(2):
        assert f"Skipped {laptop.file.name}" in desktop.run("sync", folder).stdout
    assert desktop.texts() == {"[default:lamp]": "A lamp"}
    laptop.file.write_bytes(whole)
    assert desktop.sync()["received"] == 2


def test_random_damage_under_a_right_checksum_is_skipped_or_merged(laptop, desktop):
    laptop.memory.remember("zqx", "gone")
    laptop.memory.purge("[default:gone]")
    laptop.memory.remember("eggs, milk", "list")
    laptop.memory.rename("default", "home")
    laptop.sync()
    path = laptop.file
    header, *lines, _ = path.read_bytes().splitlines()
    outcomes = set()
    for copy in damaged_copies(b"\n".join(lines), 100):
        path.write_bytes(sealed(header, *filter(None, (line.strip(b"\r") for line in copy.split(b"\n")))))
        before = exported(desktop.memory)
        outcomes.add(skipped := bool(desktop.sync()["skipped"]))
        assert not skipped or exported(desktop.memory) == before
    assert outcomes == {True, False}


def test_a_machine_mends_its_own_file(laptop, desktop):
    laptop.file.write_bytes(b"damaged")
    assert in_step(laptop, desktop) == NOTES


def test_a_missing_file_deletes_nothing_and_is_written_again(laptop, desktop, tablet, folder):
    in_step(laptop, desktop)
    for path in folder.iterdir():
        path.unlink()
    desktop.sync()
    tablet.sync()
    assert desktop.texts() == tablet.texts() == NOTES


def test_with_nothing_new_no_file_is_written(laptop, desktop, folder):
    in_step(laptop, desktop)
    before = {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.iterdir()}
    laptop.memory.recall("list")
    laptop.memory.record("talk", "user", "Good morning")
    in_step(laptop, desktop)
    assert {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.iterdir()} == before
    assert len(before) == 2


def test_other_files_in_the_folder_are_left_alone(laptop, desktop, folder):
    names = ["README.md", "log.jsonl", f".syncthing.{laptop.file.name}.tmp", f"~syncthing~{laptop.file.name}.tmp"]
    for name in names:
        (folder / name).write_text("not ours")
    assert in_step(laptop, desktop) == NOTES
    assert sorted(files_holding("not ours", folder)) == sorted(names)


@pytest.mark.parametrize(
    "copy_name",
    [
        "{}.memory (laptop's conflicted copy 2026-03-14).jsonl",
        "{}.memory.sync-conflict-20260314-101500-ABCDEFG.jsonl",
        "{}.memory 2.jsonl",
    ],
)
def test_a_conflicted_copy_undoes_nothing_and_goes_with_a_purge(laptop, desktop, folder, copy_name):
    shutil.copy(laptop.file, copy := folder / copy_name.format(laptop.file.name.split(".")[0]))
    laptop.memory.remember("tea", "list")
    assert in_step(desktop, laptop) == NOTES | {"[default:list]": "tea"}
    assert desktop.rivals("list") == []
    assert [machine["name"] for machine in desktop.memory.stats()["machines"]] == ["laptop"]
    assert copy.exists()
    desktop.memory.purge("bins")
    in_step(desktop, laptop)
    assert files_holding("Monday", folder) == []


def test_a_file_that_goes_back_in_time_undoes_nothing(laptop, desktop):
    path = laptop.file
    old = path.read_bytes()
    laptop.memory.forget("list")
    in_step(laptop, desktop)
    path.write_bytes(old)
    assert in_step(desktop, laptop).keys() == {"[default:bins]"}


def test_a_copied_home_does_not_pass_for_its_original(laptop, desktop):
    for machine in (laptop, desktop):
        machine.memory.close()
    shutil.rmtree(desktop.home)
    shutil.copytree(laptop.home, desktop.home)
    for machine in (laptop, desktop):
        machine.open()
    laptop.memory.remember("eggs, milk", "list")
    with later():
        desktop.memory.remember("eggs, tea", "list")
    assert in_step(laptop, desktop)["[default:list]"] == "eggs, tea"
    assert laptop.rivals("list") == ["eggs, milk"]
    assert laptop.file != desktop.file


def test_a_restored_backup_gets_back_what_it_had_sent_and_not_what_it_had_purged(laptop, folder):
    backup = laptop.memory.backup()
    laptop.memory.remember("eggs, milk", "list")
    laptop.memory.purge("bins")
    laptop.sync()
    laptop.memory.close()
    laptop.run("restore", backup).ok()
    laptop.open()
    laptop.sync()
    assert laptop.texts() == {"[default:list]": "eggs, milk"}
    assert files_holding("Monday", folder) == []


def test_a_purge_names_the_file_of_a_machine_that_has_not_synced_since(laptop, desktop, folder):
    in_step(laptop, desktop)
    laptop.memory.purge("bins")
    for _ in range(2):
        assert desktop.file.name in laptop.run("sync", folder).ok().stdout
    desktop.sync()
    assert desktop.file.name not in laptop.run("sync", folder).ok().stdout


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_sync_that_is_killed_at_any_step_is_finished_by_the_next(laptop, desktop, folder):
    desktop.memory.remember("The code is zqxsecret", "code")
    in_step(desktop, laptop)
    laptop.memory.purge("code")
    laptop.memory.remember("tea", "list")
    laptop.sync()
    desktop.memory.close()
    kept = {path: path.read_bytes() for path in [desktop.db, *folder.iterdir()]}
    for step in itertools.count():
        for path in [*folder.iterdir(), *desktop.db.parent.glob("memory.db?*")]:
            path.unlink()
        for path, data in kept.items():
            path.write_bytes(data)
        with desktop.as_host():
            if not sync_and_die(desktop.db, folder, step):
                break
        assert_sound(desktop.db)
        desktop.open()
        assert not desktop.sync()["skipped"]
        assert desktop.texts() == NOTES | {"[default:list]": "tea"}
        assert files_holding("zqxsecret", folder) == list(folder.glob(".*")) == [], step
        desktop.memory.close()
        assert files_holding("zqx", desktop.db.parent) == [], step
    assert step >= 4
