"""Writes to the shared store of its environment until it is killed, and prints each write before and after it.

Usage: python -m support.writer NAME. It forks a new writer for each line on stdin, which is quicker than starting one.
"""

import itertools
import json
import os
import random
import ssl  # noqa: F401 - slow to load, so it is loaded once before the forks
import sys
import time

import support.product  # noqa: F401 - decides which copy memory_mcp is

import memory_mcp  # isort: skip

BATCH = 5


def report(**fields):
    os.write(1, json.dumps(fields).encode() + b"\n")


def save_new(memory, mark):
    return "queued" if memory.remember(mark, mark, namespace="own").queued else "done"


def overwrite(memory, mark):
    """Several writers add versions to each of these keys."""
    return "queued" if memory.remember(mark, f"k{len(mark) + int(mark[-1])}", namespace="common").queued else "done"


def import_batch(memory, mark):
    entries = [{"key": f"{mark}/{place}", "content": mark} for place in range(BATCH)]
    memory.import_entries(entries, namespace="batches")
    return "done"


def write(name):
    chance = random.Random(name)
    report(event="started", pid=os.getpid())
    memory = memory_mcp.Memory()
    for number in itertools.count():
        action, mark = chance.choice([save_new, overwrite, overwrite, import_batch]), f"{name}-{number}"
        report(event="begun", mark=mark, action=action.__name__)
        try:
            outcome = action(memory, mark)
        except memory_mcp.StoreError as error:
            outcome = "unknown" if "unknown" in str(error) else "refused"
        report(event=outcome, mark=mark)
        if outcome != "done":
            time.sleep(0.1)


if __name__ == "__main__":
    for life, _ in enumerate(sys.stdin):
        if (pid := os.fork()) == 0:
            write(f"{sys.argv[1]}.{life}")
        report(event="ended", status=os.waitpid(pid, 0)[1])
