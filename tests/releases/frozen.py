"""The frozen releases, ways to load their hook data, and the embedder that made their vectors."""

import gzip
import json
import shutil
import time
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
RELEASES = sorted(folder.name for folder in FOLDER.glob("*.*.*") if folder.is_dir())


def frozen_json(release, name):
    return json.loads((FOLDER / release / name).read_text(encoding="utf-8"))


def assert_same_records(fresh, frozen, name):
    """Compare one list of two exports. An import gives out its own ids, and later releases may add fields."""
    assert len(fresh[name]) == len(frozen[name]), name
    for now, then in zip(fresh[name], frozen[name]):
        fields = then.keys() - {"id"}
        assert {field: now.get(field) for field in fields} == {field: then[field] for field in fields}, name


def hook_facts(release):
    """When hooks/ was frozen, what was queued, and for each store which texts the release hid and which it showed."""
    return frozen_json(release, "hooks/facts.json")


def back_to_freezing(monkeypatch, release):
    """Run this process's clock on from when hooks/ was frozen, as its messages and quotations expire.

    Returns the shift in seconds, which `Chat(later=...)` and `command_at` need for another process.
    """
    real = time.time
    shift = hook_facts(release)["frozenAt"] - real()
    monkeypatch.setattr(time, "time", lambda: real() + shift)
    return shift


def place_hook_file(release, name, target):
    """Copy a file or a folder of hooks/ to `target`, unpacked, and return that."""
    source = FOLDER / release / "hooks" / name
    if source.is_dir():
        return shutil.copytree(source, target, dirs_exist_ok=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes())
    return target


def embed_topics(texts):
    """Never change or rename this: a store knows an embedder by its name and its output."""
    topics = (("cat", "feline"), ("database", "postgres"), ("注释", "comment"))
    return [[*(float(any(word in text for word in topic)) for topic in topics), 0.1] for text in texts]
