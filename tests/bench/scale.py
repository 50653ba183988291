"""How each operation grows with the store, up to a million entries. The servers take turns, call by call."""

import time
from collections import defaultdict
from contextlib import ExitStack

import harness
from contenders import Ours
from corpus import Corpus

MANY = 100
FEW = 10


def calls_for(corpus, size):
    yield from (("search", {"query": question}) for question in corpus.questions(MANY, size))
    yield from (("remember", corpus.save(number)) for number in range(size, size + MANY))
    yield from (("recall", {"key": entry["key"], "namespace": entry["namespace"]}) for entry in corpus.entries(0, FEW))
    yield from ((tool, {}) for tool in ("list", "summarize", "stats") for _ in range(FEW))


def measure_starts(stores):
    times = [harness.Times() for _ in stores]
    for _ in range(FEW):
        for store, taken in zip(stores, times):
            harness.timed_start(store.start, taken)
    yield "spawn to tools/list, median ms", [taken.median for taken in times]


def measure_servers(stores, calls):
    with ExitStack() as running:
        servers = [running.enter_context(store.start()) for store in stores]
        for store, server in zip(stores, servers):
            server.result("tools/list")
            harness.read_into_cache(store.file)
        time.sleep(2)
        yield "server when idle, MB", [harness.resident_mb(server.process.pid) for server in servers]
        times = defaultdict(lambda: [harness.Times() for _ in servers])
        for turn in zip(*calls):
            for place, (tool, arguments) in enumerate(turn):
                harness.timed_call(servers[place], times[tool][place], tool, arguments)
        for tool, by_size in times.items():
            yield f"{tool}, median ms", [taken.median for taken in by_size]
            if len(by_size[0]) >= MANY:
                yield f"{tool}, p95 ms", [taken.p95 for taken in by_size]
        yield "server at its peak, MB", [harness.resident_mb(server.process.pid, peak=True) for server in servers]


def command_costs(store):
    export, copy = store.file.with_suffix(".json"), store.file.with_suffix(".copy")
    return {
        "import of JSON Lines": store.import_cost,
        "backup": store.backup_cost,
        "export": harness.run_command("export", export, env=store.env),
        "import of that export": harness.run_command("import", export, env={"MEMORY_MCP_DB": copy}),
    }


def measure(corpus, sizes, folder):
    stores = []
    for size in sizes:
        harness.progress(f"filling a store of {size:,}")
        stores.append(Ours(folder, f"memory{size}", corpus.entries(0, size)))
    yield "file, MB", [store.size_mb for store in stores]
    yield from measure_starts(stores)
    yield from measure_servers(stores, [list(calls_for(corpus, size)) for size in sizes])
    harness.progress("exporting, and importing again")
    costs = list(map(command_costs, stores))
    for name in costs[0]:
        yield f"{name}, seconds", [cost[name].seconds for cost in costs]
        yield f"{name}, peak MB", [cost[name].peak_mb for cost in costs]


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--sizes", type=harness.sizes, default=[100_000, 1_000_000], help="default 100000,1000000")
    options = parser.parse_args()
    with harness.scratch() as folder:
        measured = measure(Corpus(options.data), options.sizes, folder)
        rows = [[name, *figures, figures[-1] / figures[0]] for name, figures in measured]
    growth = f"Growth for {options.sizes[-1] / options.sizes[0]:g} times the entries"
    harness.table("Growth with the store", ["Measure", *options.sizes, growth], rows)


if __name__ == "__main__":
    main()
