"""Ordinary turns of a bilingual developer: requests and replies about the task in hand, with no lasting fact.

The patterns in data/everyday/ordinary.txt are model-written. A line is a prompt and its reply, parted by " => ".
`{name}` is a slot, which has one value throughout a turn; `(a|b)` is a choice; ¶ is a line break.
"""

import random
import re
from pathlib import Path

PATTERNS = Path(__file__).resolve().parents[1] / "data" / "everyday" / "ordinary.txt"
SLOTS, REQUESTS, RULE_LIKE, SMALL_TALK = (part.splitlines()[1:] for part in PATTERNS.read_text("utf-8").split("\n\n"))
ENGLISH_OPENERS = ["", "", "", "", "ok ", "hey ", "also ", "quick one: "]
CHINESE_OPENERS = ["", "", "", "", "对了 ", "那个 ", "顺便 "]


def turns(seed):
    """An endless run of turns: about 60% plain requests, 25% with rule-like words and 15% small talk."""
    chance = random.Random(seed)
    slots = dict(line.split(" => ") for line in SLOTS)

    def one_of(options):
        return chance.choice(options.split("|"))

    while True:
        (patterns,) = chance.choices([REQUESTS, RULE_LIKE, SMALL_TALK], [60, 25, 15])
        line = re.sub(r"\(([^()]*\|[^()]*)\)", lambda found: one_of(found[1]), chance.choice(patterns))
        line = line.format(**{name: one_of(options) for name, options in slots.items()})
        prompt, reply = line.replace("¶", "\n").split(" => ")
        if patterns is not SMALL_TALK:
            prompt = chance.choice(ENGLISH_OPENERS if prompt.isascii() else CHINESE_OPENERS) + prompt
        yield {"user": prompt, "assistant": reply, "facts": []}
