"""A shared store beside a local one: saves and searches, a new replica, writes a second, and distant hooks.

It starts its own PostgreSQL and Valkey on loopback (see .ci/engines). Both sync every write to disk.
"""

import queue
import sys
import time
from contextlib import ExitStack

import harness
from corpus import Corpus
from support import engines, product, registered
from support.child import Child
from support.relay import Relay
from support.stdio_server import StdioServer

DELAY, DISTANT = 0.020, 0.150  # seconds for a round trip
PARTS = ("calls", "writers", "hooks")
WRITER = """
import itertools, time, memory_mcp
with memory_mcp.Memory() as memory:
    memory.stats()
    print(flush=True)
    end = float(sys.stdin.readline())
    for count in itertools.count():
        saved = memory.remember(f"Writer {sys.argv[1]} has reached step {count}.", f"{sys.argv[1]}-{count}")
        assert not saved.queued
        if time.time() > end:
            break
    print(count, flush=True)
"""


class Store:
    """A store in an engine, or in a local file if there is none."""

    def __init__(self, folder, engine, prefix):
        self.engine, self.prefix = engine, prefix
        self.name = engine.name if engine else "local"
        self.folder = folder / f"{self.name}-{prefix}"

    def env(self, machine=0, port=None):
        """One machine's settings. A local store has only one file, which all writers open."""
        if not self.engine:
            return {"MEMORY_MCP_DB": self.folder / "memory.db", "MEMORY_MCP_BACKUP_HOURS": 0}
        return {
            "MEMORY_MCP_DB": self.folder / str(machine) / "memory.db",
            "MEMORY_MCP_BACKUP_HOURS": 0,
            "MEMORY_MCP_STORE_URL": self.engine.url(port=port, **self.engine.UNENCRYPTED),
            "MEMORY_MCP_STORE_PREFIX": self.prefix,
        }


def measure_filling(stores, source, size):
    """Each store imports the entries, and then a new machine joins each shared one."""
    rows, local = [], None
    for store in stores:
        harness.progress(f"importing {size:,} entries into {store.name}")
        cost = harness.run_command("import", source, env=store.env())
        local = local or cost
        rows.append([f"import, {store.name}", cost.seconds, cost.seconds / local.seconds, "", cost.peak_mb, ""])
        if store.engine:
            cost = harness.run_command("stats", env=store.env(machine=1))
            assert product.cli("stats", "--json", env=store.env(machine=1)).json()["entries"] == size
            ratio = cost.seconds / local.seconds
            targets = harness.against(ratio, at_most=1.5), harness.against(cost.peak_mb, at_most=150)
            rows.append([f"new replica, {store.name}", cost.seconds, ratio, targets[0], cost.peak_mb, targets[1]])
    header = ["Command", "Seconds", "Times the local import", "Target", "Peak MB", "Target"]
    harness.table(f"Filling a store of {size:,} entries", header, rows)


def measure_calls(stores, corpus, size, count):
    """The servers take turns, call by call, so that a busy moment costs all of them alike."""
    calls = {
        "search": ([{"query": question} for question in corpus.questions(count, size)], 1.5),
        "remember": ([corpus.save(number) for number in range(size, size + count)], 3),
    }
    rows = []
    with ExitStack() as running:
        servers = [running.enter_context(StdioServer(env=store.env())) for store in stores]
        for store, server in zip(stores, servers):
            server.call("stats")
            for path in store.env()["MEMORY_MCP_DB"].parent.glob("*.db"):
                harness.read_into_cache(path)
        for tool, (all_arguments, target) in calls.items():
            times = [harness.Times() for _ in servers]
            for arguments in all_arguments:
                for server, taken in zip(servers, times):
                    harness.timed_call(server, taken, tool, arguments)
            for store, taken in zip(stores, times):
                ratio = taken.median / times[0].median
                verdict = harness.against(ratio, at_most=target if store.engine else None)
                rows.append([f"{tool}, {store.name}", taken.median, taken.p95, ratio, verdict])
    header = ["Call", "Median ms", "p95 ms", "Times the local median", "Target"]
    harness.table(f"Calls over stdio, at {size:,} entries", header, rows)


def writes_a_second(store, writers, seconds, delay):
    with ExitStack() as running:
        port = running.enter_context(Relay(store.engine.port, delay)).port if delay else None
        lines, children = queue.SimpleQueue(), []
        for number in range(writers):
            command = product.python_command(WRITER, number)
            children.append(child := running.enter_context(Child(command, env=store.env(number, port))))
            child.read_lines(child.process.stdout, lambda line: line and lines.put(line))
        try:
            for _ in children:
                lines.get(timeout=product.PATIENCE)
            end = time.time() + seconds
            for child in children:
                child.process.stdin.write(f"{end}\n".encode())
                child.process.stdin.flush()
            return sum(int(lines.get(timeout=seconds + product.PATIENCE)) for _ in children) / seconds
        except queue.Empty:
            sys.exit("a writer failed:\n" + "".join(child.stderr for child in children))


def measure_writers(folder, servers, counts, seconds):
    rows = []
    for engine, delay in [(None, 0), *((engine, delay) for engine in servers for delay in (0, DELAY))]:
        stores = [Store(folder, engine, f"rate{count}_{delay * 1000:.0f}") for count in counts]
        name = stores[0].name + (f", {delay * 1000:.0f} ms away" if delay else "")
        harness.progress(f"writing to {name}")
        rows.append([name, *(writes_a_second(store, count, seconds, delay) for store, count in zip(stores, counts))])
    harness.table("Writes a second, by the number of writers", ["Store", *counts], rows)


def distant(store, running):
    """A machine that reaches its engine by TLS, through a relay that is DISTANT away."""
    engine = store.engine
    port = running.enter_context(Relay(getattr(engine, "tls_port", engine.port), DISTANT)).port
    tls = {"tls": True} if engine.name == "valkey" else {"sslmode": "verify-full"}
    url = engine.url(port=port, sslrootcert=engine.certificate, **tls)
    return store.env("distant") | {"MEMORY_MCP_STORE_URL": url}


def measure_hooks(stores, corpus, size, count):
    """The prompt hook, as `setup` writes it, while each machine's server runs, as it does under a client."""
    product.cli("setup", "claude-code", "--hooks").ok()
    hook = registered.hook_command("claude-code", "UserPromptSubmit")
    with ExitStack() as running:
        machines = [distant(store, running) if store.engine else store.env() for store in stores]
        machines = [env | {"MEMORY_MCP_CAPTURE": "all", "MEMORY_MCP_PROJECT": "project-a"} for env in machines]
        for env in machines:
            running.enter_context(StdioServer(env=env)).call("stats")
        times, injected = [harness.Times() for _ in stores], [0] * len(stores)
        for number, prompt in enumerate(corpus.questions(count, size)):
            event = {"hook_event_name": "UserPromptSubmit", "session_id": f"talk-{number // 10}", "prompt": prompt}
            for place, env in enumerate(machines):
                with times[place].measure():
                    injected[place] += bool(product.run(hook, stdin=event, env=env).ok().stdout.strip())
            time.sleep(0.5)  # prompts do not come back to back
        for store in stores:  # a hook exits 0 whatever happens, and one that lost its turn would look fast
            env = store.env() | {"MEMORY_MCP_PROJECT": "project-a"}
            product.wait_for(lambda env=env: product.cli("stats", "--json", env=env).json()["messages"] == count)
    rows = []
    for store, taken, reminders in zip(stores, times, injected):
        ratio = taken.median / times[0].median
        verdict = harness.against(ratio, at_most=1.5 if store.engine else None)
        rows.append([store.name, count, reminders, taken.median, taken.p95, ratio, verdict])
    header = ["Store", "Runs", "Injected", "Median ms", "p95 ms", "Times the local median", "Target"]
    harness.table(f"The prompt hook at {size:,} entries, with TLS and {DISTANT * 1000:.0f} ms away", header, rows)


def filled(folder, servers, corpus, size, *, measured=False):
    """A local store and one in each engine, all with the same entries."""
    stores = [Store(folder, engine, f"size{size}") for engine in (None, *servers)]
    source = harness.write_lines(folder / "entries.jsonl", corpus.entries(0, size))
    if measured:
        measure_filling(stores, source, size)
    else:
        for store in stores:
            harness.run_command("import", source, env=store.env())
    return stores


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--size", type=int, default=100_000, help="entries in the large store; default 100000")
    parser.add_argument("--small", type=int, default=1_000, help="entries in the small store; default 1000")
    parser.add_argument("--calls", type=int, default=300, help="saves, and as many searches; default 300")
    parser.add_argument("--writers", type=harness.sizes, default=[1, 4, 16], help="default 1,4,16")
    parser.add_argument("--seconds", type=float, default=5, help="how long the writers run; default 5")
    parser.add_argument("--prompts", type=int, default=40, help="runs of the hook on each store; default 40")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="default: all of them")
    options = parser.parse_args()
    corpus = Corpus(options.data)
    with harness.scratch() as folder, engines.Postgres() as postgres, engines.Valkey() as valkey:
        product.cache_bytecode()
        print(f"PostgreSQL {postgres.version}, Valkey {valkey.version}")
        servers = [postgres, valkey]
        small = filled(folder, servers, corpus, options.small)
        if "calls" in options.only:
            measure_calls(small, corpus, options.small, options.calls)
            large = filled(folder, servers, corpus, options.size, measured=True)
            measure_calls(large, corpus, options.size, options.calls)
        if "writers" in options.only:
            measure_writers(folder, servers, options.writers, options.seconds)
        if "hooks" in options.only:
            measure_hooks(small, corpus, options.small, options.prompts)


if __name__ == "__main__":
    main()
