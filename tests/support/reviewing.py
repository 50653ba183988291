"""Messages that wait for a review, and ways to answer one."""

import json
import re
import time
from unittest import mock

from memory_mcp import Memory

SAID = "Never use default exports in this repo."
NOTE = "Use named exports only"


def shop(**settings):
    """The default store, for a caller in the project `shop`."""
    return Memory(**{"upkeep": False, "project": "shop", **settings})


def say(memory, *texts, session="talk"):
    for text in texts:
        memory.record(session, "user", text)


def long_messages(count):
    """Messages that differ, of which about seven fill a batch."""
    return [
        f"Task {number}: " + f"move the widget {number} a little further to the left, " * 11 for number in range(count)
    ]


def said_in(batch):
    return [message["text"] for message in batch["messages"] if message["role"] == "user"]


def keys_in(batch):
    return sorted(note["key"] for note in batch["notes"])


def answer(memory, batch, *changes):
    """Answer a batch. A change comes from its first message or note, unless it says otherwise."""
    first = (batch["messages"] or batch["notes"])[0]["id"]
    return memory.review(batch["batch"], [{"from": first, **change} for change in changes])


def review(memory, *changes):
    """Take the next batch and answer it."""
    return answer(memory, memory.review(), *changes)


def first_id(text):
    """The id of the first message or note in a batch, as a model reads it."""
    return int(re.search(r"(?m)^id (\d+) ", text)[1])


def sound_answer(prompt):
    """What a good model answers: one note, which comes from the first message. It leaves saved notes alone."""
    if "\nMessages of " not in prompt:
        return '{"changes": []}'
    number = first_id(prompt)
    return json.dumps({"changes": [{"from": number, "key": f"from-{number}", "content": f"{NOTE} {number}"}]})


def waiting(memory):
    return sum(memory.stats()["unreviewed"].values())


def later(seconds):
    """Sets this process's clock ahead, for a `with` block."""
    return mock.patch("time.time", lambda real=time.time: real() + seconds)
