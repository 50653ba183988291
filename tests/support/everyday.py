"""A bilingual developer's notes and later questions, both model-labelled. Search was tuned on them."""

import json
from contextlib import contextmanager
from statistics import mean

from memory_mcp import Memory
from support.product import TESTS
from support.reading import keys


def read(name):
    return json.loads((TESTS / "data" / "everyday" / f"{name}.json").read_bytes())


NOTES = read("notes")
QUESTIONS = [question for question in read("questions") if question["answers"]]


@contextmanager
def notebook(*, keywords=False, **settings):
    """A store of the notes. Each key is the note's place in NOTES, as its own would give its project away."""
    fields = ["namespace", "type", "content", *["keywords"] * keywords]
    with Memory(":memory:", upkeep=False, project="", **settings) as memory:
        memory.import_entries(
            {"key": f"{place:05}", **{name: note[name] for name in fields}} for place, note in enumerate(NOTES)
        )
        if settings:
            memory.embed()
        yield memory


def places(hits):
    return list(map(int, keys(hits)))


def hit_at_5(find, questions=QUESTIONS):
    """`find` takes a question, and returns places in NOTES, best first."""
    return mean(any(NOTES[place]["key"] in asked["answers"] for place in find(asked)[:5]) for asked in questions)
