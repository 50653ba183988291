"""Many clients at once on one HTTP server: throughput, latency, errors and lost saves."""

import http.client
import random
import time
from concurrent.futures import ThreadPoolExecutor

import harness
from contenders import Ours
from corpus import Corpus
from support.http_server import HttpServer

MIX = {"search": 40, "remember": 30, "recall": 20, "list": 5, "summarize": 5}


def plan(corpus, size, calls, client):
    """One client's calls, made up beforehand so that doing so is not timed."""
    rng = random.Random(client)
    for number, tool in enumerate(rng.choices(list(MIX), list(MIX.values()), k=calls), size + client * calls):
        known = rng.randrange(size)
        entry = corpus.entry(known)
        arguments = {
            "search": {"query": corpus.question(known)},
            "remember": corpus.save(number),
            "recall": {"key": entry["key"], "namespace": entry["namespace"]},
        }
        yield tool, arguments.get(tool, {"namespace": entry["namespace"]})


class Load:
    def __init__(self, server):
        self.server = server
        self.times = {tool: harness.Times() for tool in MIX}
        self.errors = []
        self.saved = []

    def run_client(self, number, calls):
        """Even clients speak MCP, and odd ones use the JSON routes."""
        send = self.server.api if number % 2 else self.server.call
        for tool, arguments in calls:
            try:
                with self.times[tool].measure():
                    send(tool, **arguments)
            except (AssertionError, OSError, ValueError, http.client.HTTPException) as error:
                self.errors.append(f"{tool}: {error!r}")
            else:
                if tool == "remember":
                    self.saved.append(arguments)


def count_lost(store, saved):
    def is_there(entry):
        arguments = {"key": entry["key"], "namespace": entry["namespace"]}
        result = server.result("tools/call", {"name": "recall", "arguments": arguments})
        return not result.get("isError") and entry["content"] in result["content"][0]["text"]

    with store.start() as server:
        return sum(not is_there(entry) for entry in saved)


def report(load, clients, seconds, lost):
    times = {tool: taken for tool, taken in load.times.items() if taken}
    times["all"] = harness.Times(duration for taken in times.values() for duration in taken)
    rows = [[tool, len(taken), len(taken) / seconds, taken.median, taken.p95] for tool, taken in times.items() if taken]
    harness.table(f"{clients} clients over HTTP", ["Tool", "Calls", "Per second", "Median ms", "p95 ms"], rows)
    print(f"\n{len(load.errors)} errors; {lost} of {len(load.saved):,} acknowledged saves lost.")
    for error in load.errors[:5]:
        print(error)


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--size", type=int, default=10_000, help="entries in the store beforehand")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--calls", type=int, default=200, help="by each client")
    options = parser.parse_args()
    with harness.scratch() as folder:
        corpus = Corpus(options.data)
        store = Ours(folder, "shared", corpus.entries(0, options.size))
        plans = [list(plan(corpus, options.size, options.calls, client)) for client in range(options.clients)]
        with HttpServer(token="benchmark-token", env=store.env) as server, ThreadPoolExecutor(len(plans)) as pool:
            load, start = Load(server), time.perf_counter()
            list(pool.map(load.run_client, range(len(plans)), plans))
            seconds = time.perf_counter() - start
            server.process.kill()  # an acknowledged save must not depend on a tidy exit
        lost = count_lost(store, load.saved)
    report(load, options.clients, seconds, lost)
    if load.errors or lost:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
