"""The recall sets, read from public files, and how a search is scored on them."""

from __future__ import annotations

import gzip
import itertools
import json
import re
from datetime import datetime
from pathlib import Path
from statistics import mean
from typing import NamedTuple

HARDER = ["traditional", "mixed", "dev-paraphrase", "zh-memory"]
NAMES = ["en-turns", "en-facts", "zh-facts", *HARDER]
UNANSWERABLE = 5  # a LoCoMo question category
TOP = 10


class Query(NamedTuple):
    text: str
    namespace: str
    needs: list[set[str]]  # each need is met by a hit on any one of its keys


class RecallSet(NamedTuple):
    entries: list[dict]  # in export form, ready for Memory.import_entries
    queries: list[Query]


class Figures(NamedTuple):
    first: float  # hit@1
    recall: float
    silent: float  # the share of the queries, all of them answerable, that find no strong hit


def load(folder, name):
    """The set called `name`, from the files in `folder` or in its subfolder recall/."""
    folder = Path(folder)
    if (folder / "recall").is_dir():
        folder /= "recall"
    keys = map(blank_key, itertools.count())
    if name in HARDER:
        parts = [ready_made(read_json(path), keys) for path in sorted(folder.glob(f"harder/{name}.json*"))[:1]]
    elif name == "zh-facts":
        articles = (article for path in sorted(folder.glob("cmrc2018_*.json*")) for article in read_json(path))
        parts = [sentences_of(article, keys) for article in articles]
    else:
        build = {"en-turns": turns_of, "en-facts": facts_of}[name]
        parts = [build(chat, f"locomo-{label}", keys) for label, chat in conversations(folder)]
    if not parts:
        raise SystemExit(f"{folder} holds no files for {name}: see tests/bench/README.md")
    queries = [query for part in parts for query in part.queries if query.text.strip() and query.needs]
    return RecallSet([entry for part in parts for entry in part.entries], queries)


def recall_of(query, keys):
    """The share of a query's needs that these keys meet."""
    return mean(not need.isdisjoint(keys) for need in query.needs)


def strong(hits):
    return [hit for hit in hits if hit.level != "weak"]


def finds_nothing(hits):
    return not strong(hits)


def is_chinese(text):
    return bool(re.search("[\u4e00-\u9fff]", text))


def figures_of(queries, found):
    """The figures for these queries, given the keys that each one found, best first."""
    return Figures(
        first=mean(recall_of(query, keys[:1]) > 0 for query, keys in zip(queries, found)),
        recall=mean(map(recall_of, queries, found)),
        silent=mean(not keys for keys in found),
    )


def measure(memory, queries):
    results = [memory.search(query.text, namespace=query.namespace, limit=TOP) for query in queries]
    figures = figures_of(queries, [[hit.entry.key for hit in hits] for hits in results])
    return figures._replace(silent=mean(map(finds_nothing, results)))


def by_language(queries):
    """The English and the Chinese queries, under those names. A language with fewer than 20 is left out."""
    groups = {
        "English": [query for query in queries if not is_chinese(query.text)],
        "Chinese": [query for query in queries if is_chinese(query.text)],
    }
    return {language: group for language, group in groups.items() if len(group) >= 20}


def namespaces_of(recall_set):
    return sorted({entry["namespace"] for entry in recall_set.entries})


def silence(memory, texts, namespaces):
    """The share of these texts that find no strong hit, each being asked in every namespace."""
    return mean(finds_nothing(memory.search(text, namespace=name)) for text in texts for name in namespaces)


def blank_key(number):
    """A key that no query can match: it has neither vowels nor digits."""
    return "zq" + str(number).translate(str.maketrans("0123456789", "bcfhjkmpvw"))


def read_json(path):
    data = path.read_bytes()
    return json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)


def ready_made(document, keys):
    """A set that is stored as entries and queries already. Its keys hold digits, which a query could match."""
    blank = {entry["key"]: key for entry, key in zip(document["entries"], keys)}
    queries = [
        Query(query["query"], query["namespace"], [{blank[key] for key in need} for need in query["needs"]])
        for query in document["queries"]
    ]
    return RecallSet([{**entry, "key": blank[entry["key"]]} for entry in document["entries"]], queries)


def conversations(folder):
    """LoCoMo is published both as a file per conversation and as one file with a more nested layout."""
    if files := sorted(folder.glob("locomo*/*.json*")):
        return [(path.name.split(".")[0], read_json(path)) for path in files]
    samples = [sample for path in sorted(folder.glob("locomo10.json*")) for sample in read_json(path)]
    return [(one["sample_id"], {**one["conversation"], **one["observation"], "qa": one["qa"]}) for one in samples]


def sessions(chat):
    """Each numbered chat's name and date, in order. The dates name no zone, so they count as local."""
    for number in sorted(int(name[8:]) for name in chat if re.fullmatch(r"session_\d+", name)):
        date = datetime.strptime(chat[f"session_{number}_date_time"], "%I:%M %p on %d %B, %Y")
        yield f"session_{number}", date.astimezone().isoformat()


def turn_ids(evidence):
    return list(dict.fromkeys(re.findall(r"D\d+:\d+", str(evidence))))


def questions_of(chat, namespace, keys_by_turn):
    existing = {turn["dia_id"] for session, _ in sessions(chat) for turn in chat[session]}
    usable = existing & keys_by_turn.keys()
    return [
        Query(qa["question"], namespace, [keys_by_turn[turn] for turn in turn_ids(qa["evidence"]) if turn in usable])
        for qa in chat["qa"]
        if qa["category"] != UNANSWERABLE
    ]


def turns_of(chat, namespace, keys):
    entries, keys_by_turn = [], {}
    for session, date in sessions(chat):
        common = {"namespace": namespace, "type": "message", "episode": f"{namespace}-{session}", "createdAt": date}
        for turn, key in zip(chat[session], keys):
            photo = f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            entries.append({**common, "key": key, "content": f"{turn['speaker']}: {turn['text']}{photo}"})
            keys_by_turn[turn["dia_id"]] = {key}
    return RecallSet(entries, questions_of(chat, namespace, keys_by_turn))


def facts_of(chat, namespace, keys):
    entries, keys_by_turn = [], {}
    for session, date in sessions(chat):
        facts = itertools.chain.from_iterable(chat.get(f"{session}_observation", {}).values())
        for (content, *cited), key in zip(facts, keys):
            entries.append({"namespace": namespace, "key": key, "content": content, "createdAt": date})
            for turn in turn_ids(cited):
                keys_by_turn.setdefault(turn, set()).add(key)
    return RecallSet(entries, questions_of(chat, namespace, keys_by_turn))


def sentences_of(article, keys):
    pieces = re.split("(?<=[。！？])", article["context_text"])
    sentences = list(zip(filter(str.strip, pieces), keys))
    entries = [
        {"namespace": "cmrc", "key": key, "content": f"{article['title']}：{sentence}"} for sentence, key in sentences
    ]
    queries = []
    for qa in article["qas"]:
        answer = str(qa["answers"][0]).removesuffix("。")
        holders = {key for sentence, key in sentences if answer in sentence}
        if len(holders) == 1:
            queries.append(Query(qa["query_text"], "cmrc", [holders]))
    return RecallSet(entries, queries)
