"""Seeded bad input: awkward values, and good input with a few things wrong."""

import copy
import random


def pieces(*rows):
    return "|".join(rows).split("|")


WORDS = pieces(
    "| |\n|\0|\ud800|\udfff\ud83d|\u0301|\u2028|\ufeff|İ|ß|ﷺ|²|٣|①|👩|§|注释|什么|的|ｶﾞ|한|yesterday|when ",
    "\"|'|\\|*|%|%00|%ff|_|-|+|#|c++|(|)|[|]|{|}|:|,|，|AND|OR|NOT|NEAR(|terms:|^",
    'null|true|NaN|inf|1e999|-1|0|1|2|1.5|[]|{}|[[1]]|["a"|{"a":NaN}|{"content":"x"}',
    "alpha|beta|[default:alpha]|[default:]|[%00:%ff]|default|replaces|message|episode|session|decision|pinned|deleted",
    *("9" * 19, "9" * 500, "x" * 65, "长" * 257),
)
DATES = pieces(
    "2026|0000|9999|1899|-|/|.|:| |T|Z|+|00|02|13|29|31|60|99|²|٣|1111111111|1111111111111111111|e99|e+18",
    "2026-03-14|0001-01-01|9999-12-31|T23:59:60|12:30|+24:00|-23:59|pm|utc|20260314",
    "may |in |of |feb |1st |last |monday| ago|999 years|0 days|a week|年|月|日|十|十十|二十三|两|去|天前|个月前|最近",
)
SECRETS = pieces(
    "password|token|key|_pass|密码|api | is | for |是|=|: |：| |\t|\n|\u3000|İ|\"|'|`|\\|“|--|${|hunter22",
    "sk-|A1A1A1A1A1A1A1A1A1A1A1A1|eyJ|.|://|@|bearer |curl -u |mysql -p|-----BEGIN PRIVATE KEY-----",
    "<private>|</private>|<pri|vate>|[redacted]",
)
PROSE = pieces(
    "Remember that |remember|, remember that|we decided to use |I prefer |记住|，|。|. |?|TODO: |done |X|ok |but ",
    '\n|\n\n|- |1. |[ ] |# |```|~~~|---\n|===\n|  |`|"|:|key: |tags: [|**',
    "<system-reminder>|</system-reminder>|- Noted 2026-01-01 [",
)
NAMES = pieces("content|key|title|summary|name|id|type|data|tags|role|unfinishedTasks||\ud800")
SCALARS = [None, True, False, 0, 1, 2, -1, 0.5, 1e-300, 1e308, 2**31, 2**53, 2**63, 10**30, float("nan"), float("inf")]


class Noise(random.Random):
    def text(self, parts=WORDS, most=4):
        return "".join(self.choices(parts, k=self.randint(1, most)))

    def value(self, depth=2):
        """Anything that Python's JSON reader can produce."""
        kind = self.randrange(7 if depth else 5)
        if kind == 6:
            return {self.choice(NAMES): self.value(depth - 1) for _ in range(self.randrange(4))}
        if kind == 5:
            return [self.value(depth - 1) for _ in range(self.randrange(4))]
        return (self.choice(SCALARS), self.choice(SCALARS), self.choice(WORDS), self.text(), self.text(DATES))[kind]

    def altered(self, document):
        """A copy with one or two of its values, at any depth, replaced or removed."""
        document = copy.deepcopy(document)
        for _ in range(self.randint(1, 2)):
            if places := list(places_in(document)):
                parent, name = self.choice(places)
                parent[name] = self.value()
                if self.random() < 0.15:
                    del parent[name]
        return document

    def garbled(self, data):
        """Bytes with a few stretches dropped, doubled or replaced."""
        for _ in range(self.randint(1, 3)):
            start = self.randint(0, len(data))
            end = start + self.choice([0, 1, 1, 5, 40, len(data)])
            word = self.choice(WORDS).encode(errors="surrogatepass")
            data = data[:start] + self.choice([b"", data[start:end] * 2, word, word, self.randbytes(1)]) + data[end:]
        return data


def places_in(value):
    if isinstance(value, (dict, list)):
        for name in value if isinstance(value, dict) else range(len(value)):
            yield value, name
            yield from places_in(value[name])
