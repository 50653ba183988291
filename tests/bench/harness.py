"""What every benchmark needs: options, a scratch home, clocks and tables.

Import it before `support` and `memory_mcp`, which it puts on the path.
"""

import argparse
import json
import math
import os
import platform
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import outside, product


def parser(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    optional = {"nargs": "?", "default": outside.DATA} if outside.DATA else {}
    parser.add_argument("data", type=full_path, help="the folder with the LoCoMo and CMRC files", **optional)
    return parser


def full_path(text):
    return Path(text).resolve()


def sizes(text):
    return sorted({int(size) for size in text.split(",")})


@contextmanager
def scratch():
    """Work in a temporary folder that is also HOME, with every setting at its default."""
    print(
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version},",
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
    )
    before = Path.cwd()
    with tempfile.TemporaryDirectory(prefix="memory-bench-") as name:
        product.enter_scratch_home(Path(name))
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # users have a bytecode cache
        os.chdir(name)
        try:
            yield Path(name)
        finally:
            os.chdir(before)


def progress(text):
    print(f"... {text}", file=sys.stderr, flush=True)


def write_lines(path, records):
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    return path


class Times(list):
    """Durations in milliseconds."""

    @contextmanager
    def measure(self):
        start = time.perf_counter()
        yield
        self.append((time.perf_counter() - start) * 1000)

    @property
    def median(self):
        return median(self)

    @property
    def p95(self):
        return sorted(self)[math.ceil(len(self) * 0.95) - 1]


def timed_call(server, times, tool, arguments):
    """Time a tool call over stdio up to the last byte of its reply: parsing it is the client's work."""
    message = server.message("tools/call", {"name": tool, "arguments": arguments})
    with times.measure():
        server.send(message)
        line = server.receive_line()
    reply = json.loads(line)
    if "result" not in reply or reply["result"].get("isError"):
        raise SystemExit(f"{tool} failed: {reply}")


def timed_start(start, times):
    """Time a stdio server from spawn to its answer to tools/list."""
    with times.measure():
        server = start()
        server.result("tools/list")
    server.close()


def resident_mb(pid, *, peak=False):
    """A process's resident memory, as Linux reports it; 0 once it has ended."""
    found = re.search(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def read_into_cache(path):
    """Some systems drop a file that has lain idle, and then its server would be timed with the disk."""
    with path.open("rb") as file:
        while file.read(1 << 24):
            pass


def store_mb(db):
    return sum(path.stat().st_size for path in db.parent.glob(db.name + "*")) / 1e6


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def run_command(*arguments, env=None):
    """Run one of the product's commands, which must succeed, and return what it cost."""
    command, start, peak = [*product.COMMAND, *map(str, arguments)], time.perf_counter(), 0
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, env=product.environment(env), stdout=log, stderr=log)
        # Sampled, because the figure from wait4 can be no lower than this process's own.
        while process.poll() is None:
            with suppress(OSError):
                peak = max(peak, resident_mb(process.pid, peak=True))
            time.sleep(0.01)
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{arguments[0]} failed:\n{log.read().decode(errors='replace')}")
    return Cost(time.perf_counter() - start, peak)


def against(value, *, at_most=None, at_least=None):
    """A target and whether the value meets it, as one table cell."""
    if at_most is not None:
        return f"≤ {at_most}: {'met' if value <= at_most else 'MISSED'}"
    if at_least is not None:
        return f"≥ {at_least}: {'met' if value >= at_least else 'MISSED'}"
    return ""


def cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else value


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(cell, row)), "|", flush=True)
