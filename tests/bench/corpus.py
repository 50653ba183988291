"""Any number of made-up entries, half English and half Chinese, and whole questions about them.

An entry is a string of short pieces cut at random from the recall sets, so words are as frequent as in real text and
compete with those sets' queries. Invented identifiers add the long tail of rare terms that a large store has.
"""

import random
import re
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

import sets

NAMESPACES = ["default", *(f"project-{letter}" for letter in "abcdefghijk")]
TYPES = ["note"] * 6 + ["decision", "solution", "config", "preference"]
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
ROLES = ["", "", "_id", "_cache", "Service", "Handler", ".py", "-api"]
IDENTIFIERS = 200_000
FIRST_DAY = datetime(2022, 1, 1, tzinfo=timezone.utc)
DAYS = 3 * 365

ENGLISH_QUESTIONS = [
    "What did we decide about {} and {} for {}?",
    "How is {} related to {} and {}?",
    "When did I mention {}, {} or {}?",
    "Do you remember why {} was {} with {}?",
]
CHINESE_QUESTIONS = ["关于{}和{}的{}，我们是怎么决定的？", "{}的{}和{}有什么关系？", "{}在{}的时候为什么要{}？"]


class Language(NamedTuple):
    units: list  # running text, as words or characters
    piece_lengths: list
    space: str
    full_stop: str
    questions: list


def identifier(rng):
    """A log-uniform rank gives Zipf's law: each name is about 1/rank as common as the first."""
    rank = int(IDENTIFIERS ** rng.random())
    digits = [(rank // len(SYLLABLES) ** place + 17 * place) % len(SYLLABLES) for place in range(3)]
    return "".join(SYLLABLES[digit] for digit in digits) + ROLES[rank % len(ROLES)]


class Corpus:
    """Entry number N is always the same, so none has to be kept."""

    def __init__(self, data, namespaces=NAMESPACES):
        def units(name, pattern):
            return [unit for entry in sets.load(data, name).entries for unit in re.findall(pattern, entry["content"])]

        words = units("en-turns", r"(?<= )[A-Za-z']+")
        characters = units("zh-facts", r"[\u4e00-\u9fff]")
        self.namespaces = namespaces
        self.english = Language(words, [1, 1, 2], " ", ".", ENGLISH_QUESTIONS)
        self.chinese = Language(characters, [1, 2, 2, 2, 3, 4], "", "。", CHINESE_QUESTIONS)

    def _draft(self, number):
        rng = random.Random(number)
        language = rng.choice([self.english, self.chinese])
        count = min(4 + int(rng.lognormvariate(2.2, 0.6)), 150)
        return rng, language, [self._piece(rng, language) for _ in range(count)]

    def _piece(self, rng, language):
        if rng.random() < 0.08:
            return identifier(rng)
        start = rng.randrange(len(language.units))
        return language.space.join(language.units[start : start + rng.choice(language.piece_lengths)])

    def entry(self, number):
        rng, language, pieces = self._draft(number)
        return {
            "key": f"note-{number}",
            "content": language.space.join(pieces) + language.full_stop,
            "namespace": rng.choice(self.namespaces),
            "type": rng.choice(TYPES),
            "createdAt": (FIRST_DAY + timedelta(days=rng.random() * DAYS)).isoformat(timespec="seconds"),
        }

    def entries(self, start, stop):
        return map(self.entry, range(start, stop))

    def save(self, number):
        """The arguments with which `remember` saves this entry."""
        return {name: value for name, value in self.entry(number).items() if name != "createdAt"}

    def question(self, number):
        """A question that uses three of this entry's longer pieces: the short ones are mostly stop words."""
        rng, language, pieces = self._draft(number)
        longer = sorted(pieces, key=len)[(len(pieces) - 1) // 2 :]
        return rng.choice(language.questions).format(*rng.sample(longer, 3))

    def questions(self, count, size):
        """Questions about entries picked from the first `size`."""
        return [self.question(number) for number in random.Random(0).choices(range(size), k=count)]

    def page(self, number):
        """A page of running text, English for an even number and Chinese for an odd one."""
        language, length = (self.chinese, 1000) if number % 2 else (self.english, 500)
        start = random.Random(number).randrange(max(len(language.units) - length, 1))
        return language.space.join(language.units[start : start + length])
