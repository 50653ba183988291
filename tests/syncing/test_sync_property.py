"""Seeded histories of three to five machines, which meet through two folders and through exports.

Every save has a text of its own, so the test can follow each one. It knows nothing of how merging works: only what
each user did, and what they could see when they did it.
"""

import io
import json
import os
import random
import re
import shutil
import socket
import time
from contextlib import ExitStack, suppress
from unittest import mock

import pytest

from memory_mcp import Memory, NotFoundError
from support.product import LONG, here
from support.reading import exported
from support.soundness import files_holding
from syncing.dying import sync_and_die

KEYS = ("a", "b", "c")
NAMESPACES = ("red", "green", "blue")
DAY = 86_400
BASIC = {"save": 8, "sync": 8, "forget": 2, "rollback": 1, "tag": 1, "carry": 1, "misset_clock": 1}
ACCIDENTS = {"kill": 1, "back_up": 1, "restore": 1, "clone": 1}
MIXES = {
    "edits": BASIC | ACCIDENTS,
    "links": BASIC | {"link": 5, "unlink": 2},
    "purges": BASIC | ACCIDENTS | {"purge": 2},
    "renames": BASIC | {"rename": 2},
    "moves": BASIC | {"move": 3},
    "everything": BASIC | ACCIDENTS | {"link": 3, "unlink": 1, "purge": 1, "rename": 1, "move": 1},
}


def texts_of(record):
    """What a user is shown of a note: its text, and those that conflict with it."""
    heads = [record, *record["mergeState"].get("rivals", ())]
    return {head["content"] for head in heads if head["status"] != "deleted"}


def address(record):
    return f"[{record['namespace']}:{record['key']}]"


class Machine:
    def __init__(self, home):
        self.home, self.db = home, home / "memory.db"
        self.skew = 0
        self.purges = set()  # those that it has surely heard of
        self.backup = None
        self.open()

    def open(self):
        self.memory = Memory(self.db, upkeep=False, isolated=True, backup_hours=0)

    def notes(self):
        return {address(record): record for record in exported(self.memory)["entries"] if "mergeState" in record}

    def state(self):
        notes = {
            name: (note["status"], note["content"], note["tags"], texts_of(note)) for name, note in self.notes().items()
        }
        links = exported(self.memory).get("links", ())
        return notes, sorted((address(link["from"]), link["relation"], address(link["to"])) for link in links)


class World(ExitStack):
    def __init__(self, folder, seed):
        super().__init__()
        self.folder, self.moment, self.log = folder, 1_800_000_000.0, []
        self.acting = None
        self.enter_context(mock.patch.object(time, "time", self.clock))
        self.enter_context(mock.patch.object(os, "urandom", random.Random(seed).randbytes))
        self.enter_context(mock.patch.object(socket, "gethostname", lambda: self.acting.home.name))
        self.folders = {folder / "cloud": set(), folder / "stick": set()}  # each with the purges that it surely has
        for path in self.folders:
            path.mkdir(parents=True)
        self.machines = [Machine(folder / f"machine-{number}") for number in range(3 + seed % 3)]
        self.callback(lambda: [machine.memory.close() for machine in self.machines])
        self.saved = {}  # for each text, its key and the purges that its machine had heard of
        self.dispensable = set()  # texts that someone knowingly replaced, or that a restore threw away
        self.outdated = set()  # texts that must not be shown in the end
        self.revived = set()  # unless someone brought them back
        self.purged = []  # for each purge, its key and the texts that its machine knew the note to have had
        self.orphans = set()  # the files of homes that were thrown away
        self.undone = set()  # the purges that a restore may have thrown away

    def clock(self):
        self.moment += 0.002
        return self.moment + (self.acting.skew if self.acting else 0)

    def step(self, action, seed):
        self.random = random.Random(seed)
        self.acting = machine = self.random.choice(self.machines)
        self.moment += 1
        with suppress(NotFoundError):
            if (what := getattr(self, action)(machine)) is not None:
                self.log.append(f"{self.machines.index(machine)}: {action} {what}")

    def pick(self, machine, *, deleted=False):
        notes = [note for _, note in sorted(machine.notes().items()) if deleted or note["status"] != "deleted"]
        if not notes:
            raise NotFoundError
        return self.random.choice(notes)

    def replaced(self, note, *, but=()):
        """A write has seen all that was shown of a note."""
        texts = texts_of(note) - set(but) if note else set()
        self.dispensable |= texts
        self.outdated |= texts

    # What users do

    def save(self, machine):
        namespace, key = self.random.choice(NAMESPACES[:2]), self.random.choice(KEYS)
        text = f"text{len(self.saved):03}x"
        self.replaced(machine.notes().get(f"[{namespace}:{key}]"))
        machine.memory.remember(text, key, namespace=namespace)
        self.saved[text] = key, set(machine.purges)
        return f"[{namespace}:{key}] {text}"

    def kept(self, note):
        """A new version has the old text, and may outlast a change that was made elsewhere."""
        self.replaced(note, but=[note["content"]])
        self.revived.add(note["content"])

    def tag(self, machine):
        note = self.pick(machine)
        machine.memory.remember(key=address(note), tags=[f"tag{len(self.log)}"])
        self.kept(note)
        return address(note)

    def forget(self, machine):
        note = self.pick(machine)
        machine.memory.forget(address(note))
        self.replaced(note)
        return address(note)

    def rollback(self, machine):
        note = self.pick(machine, deleted=True)
        entry = machine.memory.rollback(address(note))
        self.replaced(note, but=[entry.content])
        self.revived.add(entry.content)
        return f"{address(note)} to {entry.address} {entry.content}"

    def link(self, machine):
        source, target = self.pick(machine), self.pick(machine)
        relation = self.random.choice(["related", "related", "replaces"])
        if source == target:
            return None
        machine.memory.link(address(source), address(target), relation)
        self.note_changes(machine, source, target)
        return f"{address(source)} {relation} {address(target)}"

    def unlink(self, machine):
        for link in machine.memory.links(address(self.pick(machine)))[:1]:
            notes = machine.notes()
            machine.memory.unlink(link.source.address, link.target.address)
            self.note_changes(machine, notes[link.target.address])
            return f"{link.source.address} {link.target.address}"
        return None

    def note_changes(self, machine, *notes):
        after = machine.notes()
        for note in notes:
            if after[address(note)]["version"] != note["version"]:
                self.kept(note)

    def purge(self, machine):
        note = self.pick(machine, deleted=True)
        texts = texts_of(note) | {version.content for version in machine.memory.history(address(note))}
        machine.memory.purge(address(note))
        machine.purges.add(len(self.purged))
        self.purged.append((note["key"][0], texts))
        return address(note)

    def rename(self, machine):
        old, new = self.random.sample(NAMESPACES, 2)
        machine.memory.rename(old, new)
        return f"{old} {new}"

    def move(self, machine):
        note, namespace = self.pick(machine), self.random.choice(NAMESPACES)
        settings = {"MEMORY_MCP_DB": machine.db, "MEMORY_MCP_TOOLS": "all", "MEMORY_MCP_BACKUP_HOURS": 0}
        here("update_memory", note["id"], "--bucket-id", namespace, env=settings).ok()
        (moved,) = (other for other in machine.notes().values() if other["id"] == note["id"])
        if moved["version"] != note["version"]:
            self.kept(note)
        return f"{address(note)} {address(moved)}"

    def sync(self, machine, folder=None):
        folder = folder or self.random.choices(list(self.folders), (4, 1))[0]
        assert not machine.memory.sync(folder)["skipped"]
        machine.purges |= self.folders[folder]
        self.folders[folder] |= machine.purges
        return folder.name

    def carry(self, machine):
        """Import another machine's export."""
        other, file = self.random.choice(self.machines), io.BytesIO()
        other.memory.export(file)
        (self.folder / "export.json").write_bytes(file.getvalue())
        machine.memory.import_file(self.folder / "export.json")
        machine.purges |= other.purges
        return f"from {self.machines.index(other)}"

    # What happens to machines

    def misset_clock(self, machine):
        machine.skew = self.random.choice([0, -30, 30, -DAY, DAY, -400 * DAY, 400 * DAY])
        return machine.skew

    def kill(self, machine):
        step = self.random.randrange(6)
        machine.memory.close()
        sync_and_die(machine.db, next(iter(self.folders)), step)
        self.moment += 60  # past all that the other process's clock gave
        machine.open()
        return f"at {step}"

    def back_up(self, machine):
        machine.backup = machine.memory.backup(self.folder / f"backup-{len(self.log)}.db"), set(machine.purges)
        return ""

    def restore(self, machine):
        if not machine.backup:
            return None
        self.lose(machine)
        machine.memory.close()
        here("restore", machine.backup[0], env={"MEMORY_MCP_DB": machine.db}).ok()
        machine.purges = set(machine.backup[1])
        machine.open()
        return ""

    def clone(self, machine):
        """Put a copy of another machine's home in place of this one's."""
        other = self.random.choice([other for other in self.machines if other is not machine])
        self.lose(machine)
        self.orphans |= {path for folder in self.folders for path in folder.glob(f"{machine.home.name}-*")}
        for draft in [path for folder in self.folders for path in folder.glob(".*")]:
            draft.unlink()  # only its own machine clears up after a kill, and this one will not be there to
        machine.memory.close()
        other.memory.close()
        shutil.rmtree(machine.home)
        shutil.copytree(other.home, machine.home)
        machine.purges, machine.backup = set(other.purges), None
        machine.open()
        other.open()
        return f"of {self.machines.index(other)}"

    def lose(self, machine):
        """Excuse what a machine has done and not passed on, before its store is thrown away."""
        files = [path for folder in self.folders for path in folder.glob("*.jsonl")]
        sent = [json.loads(line) for path in files for line in path.read_bytes().splitlines()[2:-1]]
        shown = {text for note in machine.notes().values() for text in texts_of(note)}
        self.dispensable |= shown - {text for note in sent for text in texts_of(note)}
        self.revived |= self.outdated - shown
        self.undone |= set(range(len(self.purged))).difference(*self.folders.values())

    # What must hold

    def settle(self):
        """Sync until nobody has anything to send."""
        for _ in range(5):
            before = [sorted(path.read_bytes() for path in folder.glob("*.jsonl")) for folder in self.folders]
            for machine in self.machines:
                self.acting = machine
                for folder in self.folders:
                    self.sync(machine, folder)
            if before == [sorted(path.read_bytes() for path in folder.glob("*.jsonl")) for folder in self.folders]:
                return
        raise AssertionError("the machines never come to rest")

    def delete_orphans(self):
        """Follow the advice about the files that hold purged text, whose machines must be gone by now."""
        for folder in self.folders:
            for name in re.findall(r"(\S+) holds purged text", " ".join(self.acting.memory.sync(folder)["notes"])):
                assert folder / name in self.orphans, "a file in use is tainted"
                (folder / name).unlink()

    def may_be_purged(self, text):
        """Whether a purge that the text's machine had not heard of can have met its note."""
        key, known = self.saved[text]
        return any(number not in known and purge[0] == key for number, purge in enumerate(self.purged))

    def check(self):
        self.settle()
        self.delete_orphans()
        (notes, links), *others = (machine.state() for machine in self.machines)
        for other_notes, other_links in others:
            assert other_notes == notes, "the notes differ"
            assert other_links == links, "the links differ"
        shown = {text for note in notes.values() for text in note[-1]}
        lost = [text for text in self.saved if text not in shown | self.dispensable and not self.may_be_purged(text)]
        assert not lost, "texts are lost"
        assert not shown & self.outdated - self.revived, "replaced texts are back"
        purged = {text for number, (_, texts) in enumerate(self.purged) if number not in self.undone for text in texts}
        assert not shown & purged, "purged texts are back"
        for text in sorted(purged):
            assert not [name for folder in self.folders for name in files_holding(text, folder)], "a file is tainted"


def steps_of(mix, seed):
    rng = random.Random(f"{mix} {seed}")
    return [(action, rng.getrandbits(32)) for action in rng.choices(list(MIXES[mix]), MIXES[mix].values(), k=50)]


def play(folder, seed, steps):
    with World(folder, seed) as world:
        try:
            for step in steps:
                world.step(*step)
            world.check()
        finally:
            print("\n".join(world.log))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("seed", range(300 if LONG else 2))
@pytest.mark.parametrize("mix", MIXES)
def test_machines_converge_and_lose_nothing(tmp_path, mix, seed):
    play(tmp_path, seed, steps_of(mix, seed))
