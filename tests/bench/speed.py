"""Speed and memory over stdio, beside the reference memory server. The servers take turns, call by call."""

import itertools
import random
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial

import harness
from contenders import Ours, Peer, set_up
from corpus import Corpus
from harness import Times, against, table

SMALL_NAMESPACE = 20  # entries
SEARCH_TARGETS = {10_000: 5, 100_000: 50}  # times faster than the peer, by store size
SAVE_TARGETS = {10_000: 8}
MODEL_TARGETS = {100_000: 5}
MEMORY_TARGETS = {"registered": 0.35, "script": None}  # shares of the peer's, by how the server is run
START_TARGETS = {"registered": 0.3, "script": None}
COMPARISON = ["Entries", "Median ms", "p95 ms", "Peer median ms", "Peer p95 ms", "Times faster", "Target"]


def parse_options():
    parser = harness.parser(__doc__)
    parser.add_argument("--sizes", type=harness.sizes, help="comma list; default 1000,10000,100000")
    parser.add_argument("--model", type=harness.full_path, metavar="FOLDER", help="add a Model2Vec run at the top size")
    parser.add_argument("--quick", action="store_true", help="a third of the calls, and by default no 100000")
    options = parser.parse_args()
    options.sizes = options.sizes or ([1000, 10_000] if options.quick else [1000, 10_000, 100_000])
    options.rounds = 20 if options.quick else 60
    return options


def entries(corpus, size):
    step = max(size // SMALL_NAMESPACE, 1)
    for number, entry in enumerate(corpus.entries(0, size)):
        yield entry if number % step else {**entry, "namespace": "small"}


class Bench:
    """Stores are named ("ours" | "peer" | "model", size)."""

    def __init__(self, options, folder, running):
        self.sizes, self.rounds, self.top = options.sizes, options.rounds, options.sizes[-1]
        self.corpus = Corpus(options.data)
        self.stores = {}
        for size in self.sizes:
            harness.progress(f"filling stores of {size:,}")
            self.stores["ours", size] = Ours(folder, f"ours-{size}", entries(self.corpus, size))
            self.stores["peer", size] = Peer(folder, f"peer-{size}", entries(self.corpus, size))
        self.pairs = list(self.stores)
        if options.model:
            harness.progress(f"embedding {self.top:,}")
            self.stores["model", self.top] = Ours(folder, "model", entries(self.corpus, self.top), options.model)
        self.servers = {name: running.enter_context(store.start()) for name, store in self.stores.items()}

    def race(self, action, names, arguments_for):
        """Make the calls in `arguments_for(size)` on each server named, one call each in turn."""
        times, order = defaultdict(Times), random.Random(0)
        for turn in zip(*(arguments_for(size) for _, size in names)):
            # In a new order each time: whoever follows a large peer pays for its disk writes and its garbage.
            for name, arguments in order.sample(list(zip(names, turn)), len(names)):
                harness.timed_call(self.servers[name], times[name], *getattr(self.stores[name], action)(arguments))
        return times

    def questions(self, size):
        return [{"query": question} for question in self.corpus.questions(self.rounds, size)]

    def report_stores(self):
        rows = [
            [size, "yes" if kind == "model" else "no", size / store.import_cost.seconds, store.size_mb, peer.size_mb]
            for (kind, size), store in self.stores.items()
            if store is not (peer := self.stores["peer", size])
        ]
        table("Import and file size", ["Entries", "Model", "Imported per second", "File MB", "Peer file MB"], rows)

    def report_idle_memory(self, registered):
        rows = []
        for size in self.sizes:
            with self.stores["ours", size].start(registered) as server:
                idle = idle_mb(script=self.servers["ours", size], registered=server, peer=self.servers["peer", size])
            for how, target in MEMORY_TARGETS.items():
                share = idle[how] / idle["peer"]
                rows.append([size, how, idle[how], idle["peer"], share, against(share, at_most=target)])
        table("Idle memory", ["Entries", "Run as", "Resident MB", "Peer MB", "Share of the peer's", "Target"], rows)

    def report_start_up(self, registered):
        rows = []
        for size in self.sizes:
            ours, peer = self.stores["ours", size], self.stores["peer", size]
            starts = {"script": ours.start, "registered": partial(ours.start, registered), "peer": peer.start}
            times = defaultdict(Times)
            for _, (how, start) in itertools.product(range(self.rounds // 4), starts.items()):
                harness.timed_start(start, times[how])
            for how, target in START_TARGETS.items():
                share = times[how].median / times["peer"].median
                figures = [times[how].median, times[how].p95, times["peer"].median, share]
                rows.append([size, how, *figures, against(share, at_most=target)])
        header = ["Entries", "Run as", "Median ms", "p95 ms", "Peer median ms", "Share of the peer's", "Target"]
        table("Spawn to tools/list", header, rows)

    def report_search(self):
        for store in self.stores.values():
            harness.read_into_cache(store.file)
        times = self.race("search", list(self.stores), self.questions)
        rows = [compare(times, size, SEARCH_TARGETS.get(size)) for size in self.sizes]
        table("Search, whole questions", COMPARISON, rows)
        if (name := ("model", self.top)) in times:
            peak = harness.resident_mb(self.servers[name].process.pid, peak=True)
            row = compare(times, self.top, MODEL_TARGETS.get(self.top), "model")
            row += [times[name][0], peak, against(peak, at_most=150)]
            table("Search with the model", [*COMPARISON, "First search ms", "Peak MB", "Target"], [row])
        return times

    def report_awkward_searches(self, usual):
        """The bar is the peer's time for a whole question: on these, its unbounded replies would flatter us."""
        count = self.rounds // 3
        texts = {
            "one Chinese character": "的是人国户龘",
            "two Latin letters": ["th", "in", "id", "ok", "qz"],
            "only very common words": ["what is it that you do", "the and of to", "我们的是在了", "这是一个"],
            "a pasted page": map(self.corpus.page, range(count)),
        }
        kinds = {kind: [{"query": query} for query in queries] for kind, queries in texts.items()}
        kinds["a small namespace"] = [{**arguments, "namespace": "small"} for arguments in self.questions(self.top)]
        names = [name for name in self.stores if name[0] != "peer"]
        rows = []
        for kind, calls in kinds.items():
            calls = list(itertools.islice(itertools.cycle(calls), count))
            for (who, size), times in self.race("search", names, lambda _, calls=calls: calls).items():
                share = times.p95 / usual["peer", size].median
                label = f"{kind}, with the model" if who == "model" else kind
                rows.append([label, size, times.median, times.p95, share, against(share, at_most=1)])
        header = ["Query", "Entries", "Median ms", "p95 ms", "p95 as a share of the peer's median search", "Target"]
        table("Awkward searches", header, rows)

    def report_save(self):
        new = range(self.top, self.top + self.rounds)
        times = self.race("save", self.pairs, lambda _: map(self.corpus.save, new))
        table("Save", COMPARISON, [compare(times, size, SAVE_TARGETS.get(size)) for size in self.sizes])
        growth = times["ours", self.top].median / times["ours", self.sizes[0]].median
        verdict = against(growth, at_most=2)
        print(f"\nA save at {self.top:,} entries takes {growth:.2f} times one at {self.sizes[0]:,} ({verdict}).")


def idle_mb(**servers):
    for server in servers.values():
        server.result("tools/list")
    time.sleep(2)
    return {name: harness.resident_mb(server.process.pid) for name, server in servers.items()}


def compare(times, size, target, kind="ours"):
    ours, peer = times[kind, size], times["peer", size]
    faster = peer.median / ours.median
    return [size, ours.median, ours.p95, peer.median, peer.p95, faster, against(faster, at_least=target)]


def main():
    options = parse_options()
    print(f"The peer is {Peer.describe()}.")
    with harness.scratch() as folder, ExitStack() as running:
        registered = set_up()
        bench = Bench(options, folder, running)
        bench.report_stores()
        bench.report_idle_memory(registered)
        bench.report_start_up(registered)
        bench.report_awkward_searches(usual=bench.report_search())
        bench.report_save()


if __name__ == "__main__":
    main()
