"""How each operation grows with the store, up to a million entries."""

import tempfile
from pathlib import Path

import harness
from contenders import Ours
from corpus import Corpus

MANY = 100
FEW = 10


def measure_server(store, corpus, size):
    starts = harness.Times()
    for _ in range(FEW):
        harness.timed_start(store.start, starts)
    yield "spawn to tools/list, median ms", starts.median
    calls = {
        "search": [{"query": question} for question in corpus.questions(MANY, size)],
        "remember": map(corpus.save, range(size, size + MANY)),
        "recall": [{"key": entry["key"], "namespace": entry["namespace"]} for entry in corpus.entries(0, FEW)],
        **{tool: [{}] * FEW for tool in ("list", "summarize", "stats")},
    }
    with store.start() as server:
        server.result("tools/list")
        yield "server when idle, MB", harness.resident_mb(server.process.pid)
        for tool, all_arguments in calls.items():
            times = harness.Times()
            for arguments in all_arguments:
                harness.timed_call(server, times, tool, arguments)
            yield f"{tool}, median ms", times.median
            yield f"{tool}, p95 ms", times.p95
        yield "server at its peak, MB", harness.resident_mb(server.process.pid, peak=True)


def measure(corpus, size, folder):
    harness.progress(f"{size:,} entries")
    store = Ours(folder, "memory", corpus.entries(0, size))
    yield "file, MB", store.size_mb
    yield from measure_server(store, corpus, size)
    export = folder / "export.json"
    costs = {
        "import of JSON Lines": store.import_cost,
        "backup": store.backup_cost,
        "export": harness.run_command("export", export, env=store.env),
        "import of that export": harness.run_command("import", export, env={"MEMORY_MCP_DB": folder / "copy.db"}),
    }
    for name, cost in costs.items():
        yield f"{name}, seconds", cost.seconds
        yield f"{name}, peak MB", cost.peak_mb


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--sizes", type=harness.sizes, default=[100_000, 1_000_000], help="default 100000,1000000")
    options = parser.parse_args()
    columns = []
    with harness.scratch() as home:
        corpus = Corpus(options.data)
        for size in options.sizes:
            with tempfile.TemporaryDirectory(dir=home) as folder:  # gigabytes: gone before the next size
                columns.append(dict(measure(corpus, size, Path(folder))))
    first, last = columns[0], columns[-1]
    rows = [[name, *(column[name] for column in columns), last[name] / first[name]] for name in first]
    growth = f"Growth for {options.sizes[-1] / options.sizes[0]:g} times the entries"
    harness.table("Growth with the store", ["Measure", *options.sizes, growth], rows)


if __name__ == "__main__":
    main()
