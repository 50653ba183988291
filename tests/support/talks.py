"""Whole conversations through the hooks, and ways to read what a later one is told."""

import re
from datetime import date, timedelta

from support import released
from support.chat import DAY, Chat, ChatHere
from support.product import run


class ReleasedChat(Chat):
    """A conversation through the hooks of release 1.0.0."""

    def run_hook(self, event):
        return run([*released.command(), "hook"], stdin=event, env=self.env)


def talk(folder, *texts, env=None, days_ago=0, chat=ChatHere):
    """One conversation from start to end. The texts are the user's and the assistant's by turns."""
    chat = chat(folder, env, later=-days_ago * DAY)
    for number, text in enumerate(texts):
        (chat.reply if number % 2 else chat.say)(text)
    chat.end()
    return chat


def listener(folder, env=None, days_later=0):
    """A new conversation that leaves no trace."""
    return ChatHere(folder, {"MEMORY_MCP_CAPTURE": "off", **(env or {})}, later=days_later * DAY)


def briefing(folder, **options):
    return listener(folder, **options).start()


def reminder(folder, prompt, **options):
    return listener(folder, **options).say(prompt)


def quotations(told):
    """The words of each of the user's dated quotations in a briefing."""
    return re.findall(r"(?m)^ *- .*?\d{4}-\d\d-\d\d user: “(.*)”$", told)


def line_with(words, told):
    """The one line that holds these words."""
    lines = [line for line in told.splitlines() if words in line]
    assert len(lines) == 1, f"{len(lines)} lines hold {words!r} in:\n{told}"
    return lines[0]


def day(days_ago=0):
    return (date.today() - timedelta(days=days_ago)).isoformat()


def notes(memory, **filters):
    """The namespace and text of each saved note, leaving out the conversations' own summaries."""
    return [(entry.namespace, entry.content) for entry in memory.list(**filters) if entry.type != "episode"]


def entry_with(words, memory, **filters):
    """The one entry, other than a summary, that holds these words."""
    (entry,) = [entry for entry in memory.list(**filters) if words in entry.content and entry.type != "episode"]
    return entry
