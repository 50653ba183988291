"""Texts that are one long run of combining marks, and the entrances by which a text can come in."""

import json

from support.chat import ChatHere
from support.product import here
from support.transcripts import write_transcript

MAX_CONTENT = 8_192
RUNS = {  # the parts share the length equally
    "one mark": ["\u0301"],
    "two classes in turn": ["\u0301\u0316"],
    "falling classes": ["\u0345", "\u0301", "\u0316", "\u0334"],
    "Tibetan vowels, which split into marks": ["\u0f73\u0f75"],
    "half-width voicing marks": ["\uff9e\u0301"],
    "marks between invisible characters": ["\u0301\u200b\u0316\ufeff"],
    "vowel signs of class 0": ["\u093e\u0941"],
    "variation selectors and joiners": ["\ufe0f\u200d"],
    "thirty marks on each letter": ["e" + "\u0301\u0316" * 15],
}


def marks(name, length):
    parts = RUNS[name]
    return ("Remember that a" + "".join(part * (length // len(parts) // len(part)) for part in parts))[:length]


def importing(name, write):
    def run(folder, text, env):
        (folder / name).write_text(write(text), encoding="utf-8")
        here("import", folder / name, env=env).ok()

    return run


def import_transcript(folder, text, env):
    here("import", write_transcript(folder / "session.jsonl", "claude-code", folder, [text, text]), env=env).ok()


def graph(text):
    return json.dumps({"type": "entity", "name": text, "entityType": "thing", "observations": [text]})


ENTRANCES = {
    "prompt hook": lambda folder, text, env: ChatHere(folder, env).say(text),
    "reply hook": lambda folder, text, env: ChatHere(folder, env).reply(text),
    "search": lambda _, text, env: here("search", text, env=env).ok(),
    "remember": lambda _, text, env: here("remember", text[:MAX_CONTENT], "--details", text, env=env).ok(),
    "JSON": importing("entries.json", lambda text: json.dumps([{"content": text[:MAX_CONTENT], "details": text}])),
    "Markdown": importing("notes.md", lambda text: f"- {text}\n"),
    "Markdown heading": importing("notes.md", lambda text: f"# {text}\n\n- A note\n"),
    "CSV": importing("table.csv", lambda text: f"key,content,details\nk,{text[:MAX_CONTENT]},{text}\n"),
    "knowledge graph": importing("graph.jsonl", graph),
    "transcript": import_transcript,
}
