"""What `sync` costs beside `stats` and `export`, on two machines that share a folder."""

from statistics import median
from unittest import mock

import harness
from corpus import Corpus
from support import product

UNCHANGED, SENDING, RECEIVING = "sync, nothing changed", "sync, one change to send", "sync, one change to receive"
JOINING = "sync, a new machine"
TARGETS = {UNCHANGED: ("stats", 1.25), SENDING: ("export", 2), RECEIVING: ("export", 2), JOINING: ("import", None)}


def measure(home, corpus, size, rounds):
    """Return the median cost of each command. They take turns, so that a busy moment costs all of them alike."""
    (folder := home / "cloud").mkdir(parents=True)
    here, there = ({"MEMORY_MCP_DB": home / name / "memory.db", "MEMORY_MCP_BACKUP_HOURS": 0} for name in "ab")
    costs = {}

    def take(name, env, *arguments):
        costs.setdefault(name, []).append(harness.run_command(*arguments, env=env))

    harness.progress(f"syncing {size:,} notes")
    take("import", here, "import", harness.write_lines(home / "notes.jsonl", corpus.entries(0, size)))
    product.cli("sync", folder, env=here).ok()
    take(JOINING, there, "sync", folder)
    for number in range(rounds):
        harness.run_command("sync", folder, env=here)
        take("stats", here, "stats")
        take(UNCHANGED, here, "sync", folder)
        take("export", here, "export", home / f"export-{number}.json")
        product.cli("remember", f"Change number {number}", "--key", "changed", env=here).ok()
        take(SENDING, here, "sync", folder)
        take(RECEIVING, there, "sync", folder)
        assert f"Change number {number}" in product.cli("recall", "changed", env=there).ok().stdout
    assert product.cli("stats", "--json", env=there).json()["entries"] == size + 1
    return {name: harness.Cost(*map(median, zip(*taken))) for name, taken in costs.items()}


def report_size(size, costs):
    rows = []
    for name, cost in sorted(costs.items()):
        rows.append([name, cost.seconds, cost.peak_mb, "", "", ""])
        if name in TARGETS:
            other, target = TARGETS[name]
            ratio = cost.seconds / costs[other].seconds
            rows[-1][3:] = other, ratio, harness.against(ratio, at_most=target)
    harness.table(f"{size:,} notes", ["Command", "Seconds", "Peak MB", "Beside", "Times that", "Target"], rows)


def report_growth(results):
    small, large = min(results), max(results)
    rows = []
    for name in TARGETS:
        growth = [after / before for before, after in zip(results[small][name], results[large][name])]
        rows.append([name, *growth, harness.against(max(growth), at_most=round(large / small))])
    harness.table(
        f"From {small:,} to {large:,} notes", ["Command", "Times the time", "Times the memory", "Target"], rows
    )


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--sizes", type=harness.sizes, default=[2_000, 20_000], help="default 2000,20000")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each command; default 5")
    options = parser.parse_args()
    corpus, results = Corpus(options.data), {}
    # From bytecode, as an installed copy runs. Compiling the script would be most of each time, and flatter the ratios.
    with harness.scratch() as home, mock.patch.object(product, "COMMAND", product.CACHED):
        product.cache_bytecode()
        for size in options.sizes:
            results[size] = measure(home / str(size), corpus, size, options.rounds)
            report_size(size, results[size])
    report_growth(results)


if __name__ == "__main__":
    main()
