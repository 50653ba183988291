"""Many clients at once on one HTTP server, beside one alone: throughput, latency, errors and lost saves."""

import http.client
import random
import time
from concurrent.futures import ThreadPoolExecutor

import harness
from contenders import Ours
from corpus import Corpus
from support.http_server import HttpServer

MIX = {"search": 40, "remember": 30, "recall": 20, "list": 5, "summarize": 5}
TARGET = 0.8  # the rate of all the clients together, as a share of that of one alone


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

    def run_client(self, calls):
        """Calls go through MCP and through the JSON routes in turn."""
        for number, (tool, arguments) in enumerate(calls):
            send = self.server.api if number % 2 else self.server.call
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
    harness.table(f"Over HTTP, {clients} at a time", ["Tool", "Calls", "Per second", "Median ms", "p95 ms"], rows)
    print(f"\n{len(load.errors)} errors; {lost} of {len(load.saved):,} acknowledged saves lost.")
    for error in load.errors[:5]:
        print(error)


def measure(store, plans):
    """Run a client for each plan, and report. Return the calls made in a second, and whether all went well."""
    with HttpServer(token="benchmark-token", env=store.env) as server, ThreadPoolExecutor(len(plans)) as pool:
        load, start = Load(server), time.perf_counter()
        list(pool.map(load.run_client, plans))
        seconds = time.perf_counter() - start
        server.process.kill()  # an acknowledged save must not depend on a tidy exit
    lost = count_lost(store, load.saved)
    report(load, len(plans), seconds, lost)
    return sum(map(len, load.times.values())) / seconds, not (load.errors or lost)


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--size", type=int, default=10_000, help="entries in the store beforehand")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--calls", type=int, default=200, help="by each client")
    options = parser.parse_args()
    with harness.scratch() as folder:
        corpus = Corpus(options.data)
        plans = [list(plan(corpus, options.size, options.calls, client)) for client in range(options.clients)]
        # One client makes all the same calls, on a store of its own, so that both stores grow alike.
        every_call = [call for calls in plans for call in calls]
        alone, alone_is_sound = measure(Ours(folder, "alone", corpus.entries(0, options.size)), [every_call])
        together, is_sound = measure(Ours(folder, "shared", corpus.entries(0, options.size)), plans)
    verdict = harness.against(together / alone, at_least=TARGET)
    print(f"\n{options.clients} clients get {together / alone:.2f} of the rate of one alone ({verdict}).")
    if not (alone_is_sound and is_sound):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
