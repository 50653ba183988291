"""Hit@1 and recall@10 on the public sets, beside plain cosine search; silence; and the cost of short cuts."""

from contextlib import ExitStack
from unittest import mock

import embedders
import harness
import memory_mcp
import sets
import unrelated
from corpus import NAMESPACES, Corpus

WIDE_OPEN = {"POSTINGS_BUDGET": 10**9, "DOCUMENTS": 1000}
# The first three sets may be at most 0.005 below release 1.0.0.
WORDS_ONLY = {"en-turns": 0.79, "en-facts": 0.769, "zh-facts": 0.983}
RECALL_TARGETS = {
    "no model": {**WORDS_ONLY, "traditional": 0.92, "mixed": 0.65, "dev-paraphrase": 0.38, "zh-memory": 0.78},
    "static model": {"en-turns": 0.792, "en-facts": 0.797, "zh-facts": 0.983},
    "multilingual static model": {**WORDS_ONLY, "mixed": 0.8},
    "endpoint": {"en-turns": 0.796, "en-facts": 0.822, "zh-facts": 0.989, "mixed": 0.92},
}
FIRST_HIT_TARGETS = {("endpoint", "mixed"): 0.65}
SHORT_CUTS_MAY_COST = 0.01


def parse_options():
    parser = harness.parser(__doc__)
    parser.add_argument("--sets", type=lambda text: text.split(","), default=sets.NAMES, help="comma list; default all")
    embedders.add_options(parser)
    parser.add_argument("--bury", type=int, default=0, metavar="N", help="also measure among N other entries")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="ask only every Nth query")
    options = parser.parse_args()
    if not set(options.sets) <= set(sets.NAMES):
        parser.error(f"--sets takes {', '.join(sets.NAMES)}")
    return options


def recall_row(name, kind, recall_set, figures):
    first = harness.against(figures.first, at_least=FIRST_HIT_TARGETS.get((kind, name)))
    recall = harness.against(figures.recall, at_least=RECALL_TARGETS[kind].get(name))
    return [name, *map(len, recall_set), f"{figures.first:.3f}", first, f"{figures.recall:.3f}", recall]


def silence_row(name, memory, recall_set, figures):
    namespaces = sets.namespaces_of(recall_set)
    off_topic = [sets.silence(memory, texts, namespaces) for texts in unrelated.queries_for(name)]
    return [name, f"{figures.silent:.1%}", *(f"{share:.0%}" for share in off_topic)]


def cosine_rows(name, memory, recall_set, settings):
    cosine = embedders.CosineSearch(settings, recall_set.entries)
    for language, queries in sets.by_language(recall_set.queries).items():
        plain = sets.figures_of(queries, [cosine.keys_found(text, namespace) for text, namespace, _ in queries])
        ours = sets.measure(memory, queries)
        figures = [f"{share:.3f}" for share in (ours.first, plain.first, ours.recall, plain.recall)]
        yield [name, language, len(queries), *figures, harness.against(ours.recall - plain.recall, at_least=0)]


def buried_rows(recall_set, folder, settings, options):
    for place, namespaces in {"other namespaces": NAMESPACES, "same namespace": sets.namespaces_of(recall_set)}.items():
        harness.progress(f"among {options.bury:,} entries, {place}")
        filler, half = Corpus(options.data, namespaces), options.bury // 2
        # In the middle, so that a short cut which favours the first or the last entries gains nothing.
        batches = filler.entries(0, half), recall_set.entries, filler.entries(half, options.bury)
        with embedders.store(folder / "buried.db", settings, *batches) as memory:
            shipped = sets.measure(memory, recall_set.queries).recall
            with mock.patch.multiple(memory_mcp.Proposer, **WIDE_OPEN):
                wide = sets.measure(memory, recall_set.queries).recall
        verdict = harness.against(wide - shipped, at_most=SHORT_CUTS_MAY_COST)
        yield [place, f"{shipped:.3f}", f"{wide:.3f}", f"{wide - shipped:.3f}", verdict]


def main():
    options = parse_options()
    recall, cosine, silence, buried = [], [], [], []
    with harness.scratch() as folder, ExitStack() as running:
        kind, settings = embedders.choose(options, running)
        for name in options.sets:
            harness.progress(name)
            entries, queries = sets.load(options.data, name)
            recall_set = sets.RecallSet(entries, queries[:: options.every])
            with embedders.store(folder / "plain.db", settings, entries) as memory:
                figures = sets.measure(memory, recall_set.queries)
                recall.append(recall_row(name, kind, recall_set, figures))
                silence.append(silence_row(name, memory, recall_set, figures))
                if settings:
                    cosine += cosine_rows(name, memory, recall_set, settings)
            if options.bury:
                buried += [[name, *row] for row in buried_rows(recall_set, folder, settings, options)]
    harness.table(f"Recall, {kind}", ["Set", "Entries", "Queries", "Hit@1", "Target", "Recall@10", "Target"], recall)
    if cosine:
        header = ["Set", "Asked in", "Queries", "Hit@1", "By cosine", "Recall@10", "By cosine", "Difference"]
        harness.table(f"Beside {embedders.COSINE}, {kind}", header, cosine)
    header = ["Set", "Answerable (aim: none)", "Off-topic English (aim: all)", "Off-topic Chinese (aim: all)"]
    harness.table(f"Queries that find no strong hit, {kind}", header, silence)
    if buried:
        header = ["Set", "The others are in", "As shipped", "Short cuts opened wide", "Their cost", "Target"]
        harness.table(f"Recall@10 among {options.bury:,} other entries, {kind}", header, buried)


if __name__ == "__main__":
    main()
