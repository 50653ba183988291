"""The frozen releases, and the embedder that made their vectors."""

import json
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
PINS = FOLDER / "pins"  # for each release, what was read from its program after its own folder was frozen
RELEASES = sorted(folder.name for folder in FOLDER.glob("*.*.*") if folder.is_dir())


def frozen_json(release, name):
    return json.loads((FOLDER / release / name).read_text(encoding="utf-8"))


def pinned_json(release, name):
    return frozen_json(PINS / release, name)


def embed_topics(texts):
    """Never change or rename this: a store knows an embedder by its name and its output."""
    topics = (("cat", "feline"), ("database", "postgres"), ("注释", "comment"))
    return [[*(float(any(word in text for word in topic)) for topic in topics), 0.1] for text in texts]
