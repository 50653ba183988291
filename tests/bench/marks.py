"""What a long run of combining marks costs at each entrance, against ordinary text of the same length."""

import argparse
import json
import random
import time

import harness
from support import product
from support.chat import ChatHere

RUNS = {  # each is repeated to the full length
    "one mark": "\u0301",
    "two classes in turn": "\u0301\u0316",
    "falling classes": None,
    "Tibetan vowels, which split into marks": "\u0f73\u0f75",
    "half-width voicing marks": "\uff9e\u0301",
    "vowel signs of class 0": "\u093e\u0941",
    "variation selectors and joiners": "\ufe0f\u200d",
    "thirty marks on each letter": "e" + "\u0301\u0316" * 15,
}
MAX_CONTENT = 8_192
WORDS = "größe café the deploy runs on Fridays because 数据库 备份 is slow. Why does the naïve test fail?"


def marks(name, length):
    unit = RUNS[name] or "".join(mark * (length // 4) for mark in "\u0345\u0301\u0316\u0334")
    return ("Remember that a" + unit * (length // len(unit) + 1))[:length]


def ordinary(length):
    return ("Remember that " + " ".join(random.Random(0).choices(WORDS.split(), k=length)))[:length]


def importing(name, write):
    def run(folder, text, env):
        (folder / name).write_text(write(text), encoding="utf-8")
        product.here("import", folder / name, env=env)

    return run


def transcript(text):
    line = {"type": "user", "sessionId": "s", "uuid": "u", "timestamp": "2026-01-01T00:00:00Z", "cwd": "/shop"}
    return json.dumps({**line, "message": {"role": "user", "content": text}}) + "\n"


ENTRANCES = {
    "prompt hook": lambda folder, text, env: ChatHere(folder, env).say(text),
    "reply hook": lambda folder, text, env: ChatHere(folder, env).reply(text),
    "search": lambda _, text, env: product.here("search", text, env=env),
    "remember": lambda _, text, env: product.here("remember", text[:MAX_CONTENT], "--key", "k", env=env).ok(),
    "details": lambda _, text, env: product.here("remember", "A note", "--details", text, env=env),
    "JSON": importing("entries.json", lambda text: json.dumps([{"content": text}])),
    "Markdown": importing("notes.md", lambda text: f"- {text}\n"),
    "heading": importing("notes.md", lambda text: f"# {text}\n\n- A note\n"),
    "CSV": importing("table.csv", lambda text: f"key,content\nk,{text}\n"),
    "graph": importing("graph.jsonl", lambda text: json.dumps({"type": "entity", "name": text, "observations": ["a"]})),
    "transcript": importing("session.jsonl", transcript),
}


def seconds(entrance, text, folder, repeats):
    """The least processor time of some runs, each on a new store in which the text is already once."""
    times = []
    for number in range(repeats):
        env = {"MEMORY_MCP_DB": folder / f"{number}.db", "MEMORY_MCP_BACKUP_HOURS": 0}
        product.here("remember", text[:MAX_CONTENT], "--details", text, env=env).ok()
        start = time.process_time()
        entrance(folder, text, env)
        times.append(time.process_time() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=62_000, help="characters in each text")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    texts = {"ordinary": ordinary(options.length), **{name: marks(name, options.length) for name in RUNS}}
    rows = []
    with harness.scratch() as home:
        for name, entrance in ENTRANCES.items():
            costs = {}
            for kind, text in texts.items():
                (folder := home / name / kind).mkdir(parents=True)
                costs[kind] = seconds(entrance, text, folder, options.repeats) * 1000
            usual, worst = costs.pop("ordinary"), max(costs, key=costs.get)
            ratio = costs[worst] / usual
            rows.append([name, usual, costs[worst], worst, ratio, harness.against(ratio, at_most=2)])
    header = ["Entrance", "Ordinary ms", "Worst ms", "Worst run", "Times ordinary", "Target"]
    harness.table(f"Texts of {options.length:,} characters", header, rows)


if __name__ == "__main__":
    main()
