"""Recall@10 on the public sets, how often unrelated queries find anything, and what the search's short cuts cost."""

from contextlib import ExitStack, contextmanager
from statistics import mean
from unittest import mock

import harness
import memory_mcp
import sets
import unrelated
from corpus import NAMESPACES, Corpus
from support import outside

WIDE_OPEN = {"POSTINGS_BUDGET": 10**9, "CANDIDATES": 1000}
TARGETS = {
    "no model": {"en-turns": 0.78, "en-facts": 0.76, "zh-facts": 0.985},
    "static model": {"en-turns": 0.78, "en-facts": 0.78, "zh-facts": 0.985},
    "endpoint": {"en-turns": 0.79, "en-facts": 0.82, "zh-facts": 0.985},
}
SHORT_CUTS_MAY_COST = 0.01


def parse_options():
    parser = harness.parser(__doc__)
    parser.add_argument("--sets", type=lambda text: text.split(","), default=sets.NAMES, help="comma list; default all")
    meaning = parser.add_mutually_exclusive_group()
    meaning.add_argument("--model", type=harness.full_path, metavar="FOLDER", help="a Model2Vec model")
    meaning.add_argument("--embed-url", metavar="URL", help="an OpenAI-compatible embeddings endpoint")
    meaning.add_argument("--minilm", action="store_true", help="start the tests' own endpoint, and use that")
    parser.add_argument("--embed-model", default=outside.EMBEDDING_MODEL, metavar="NAME")
    parser.add_argument("--bury", type=int, default=0, metavar="N", help="also measure among N other entries")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="ask only every Nth query")
    options = parser.parse_args()
    if not set(options.sets) <= set(sets.NAMES):
        parser.error(f"--sets takes {', '.join(sets.NAMES)}")
    if options.minilm and not outside.find("embedding"):
        parser.error("--minilm needs the tools from .ci/install")
    return options


def choose_embedder(options, running):
    """The name of this kind of run, and its settings for Memory."""
    url = options.embed_url
    if options.minilm:
        server = outside.EmbeddingServer(outside.find("embedding"), cache=outside.TOOLS / "vectors.db")
        url = running.enter_context(server).url
    if url:
        return "endpoint", {"embed_url": url, "embed_model": options.embed_model}
    return ("static model", {"model": str(options.model)}) if options.model else ("no model", {})


@contextmanager
def store(path, settings, *batches):
    with memory_mcp.Memory(path, upkeep=False, project="", **settings) as memory:
        for batch in batches:
            memory.import_entries(batch)
        if settings:
            memory.embed()
        yield memory
    path.unlink()


def namespaces_of(recall_set):
    return sorted({entry["namespace"] for entry in recall_set.entries})


def false_alarms(memory, queries, namespaces):
    share = mean(bool(memory.search(query, namespace=namespace)) for query in queries for namespace in namespaces)
    return f"{share:.0%}"


def plain_row(memory, recall_set, target):
    recall = sets.recall_at_10(memory, recall_set.queries)
    namespaces = namespaces_of(recall_set)
    alarms = [false_alarms(memory, texts, namespaces) for texts in (unrelated.ENGLISH, unrelated.CHINESE)]
    counts = [len(recall_set.entries), len(recall_set.queries)]
    return [*counts, f"{recall:.3f}", harness.against(recall, at_least=target), *alarms]


def buried_rows(recall_set, folder, settings, options):
    for place, namespaces in {"other namespaces": NAMESPACES, "same namespace": namespaces_of(recall_set)}.items():
        harness.progress(f"among {options.bury:,} entries, {place}")
        filler, half = Corpus(options.data, namespaces), options.bury // 2
        # In the middle, so that a short cut which favours the first or the last entries gains nothing.
        batches = filler.entries(0, half), recall_set.entries, filler.entries(half, options.bury)
        with store(folder / "buried.db", settings, *batches) as memory:
            shipped = sets.recall_at_10(memory, recall_set.queries)
            with mock.patch.multiple(memory_mcp, **WIDE_OPEN):
                wide = sets.recall_at_10(memory, recall_set.queries)
        verdict = harness.against(wide - shipped, at_most=SHORT_CUTS_MAY_COST)
        yield [place, f"{shipped:.3f}", f"{wide:.3f}", f"{wide - shipped:.3f}", verdict]


def main():
    options = parse_options()
    plain, buried = [], []
    with harness.scratch() as folder, ExitStack() as running:
        kind, settings = choose_embedder(options, running)
        for name in options.sets:
            harness.progress(name)
            entries, queries = sets.load(options.data, name)
            recall_set = sets.RecallSet(entries, queries[:: options.every])
            with store(folder / "plain.db", settings, entries) as memory:
                plain.append([name, *plain_row(memory, recall_set, TARGETS[kind][name])])
            if options.bury:
                buried += [[name, *row] for row in buried_rows(recall_set, folder, settings, options)]
    header = ["Set", "Entries", "Queries", "Recall@10", "Target", "Unrelated English finds", "Unrelated Chinese finds"]
    harness.table(f"Recall, {kind}", header, plain)
    if buried:
        header = ["Set", "The others are in", "As shipped", "Short cuts opened wide", "Their cost", "Target"]
        harness.table(f"Recall@10 among {options.bury:,} other entries, {kind}", header, buried)


if __name__ == "__main__":
    main()
