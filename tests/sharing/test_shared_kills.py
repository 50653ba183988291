"""Six writers on three replicas, with kills, cut connections and a crash of the engine."""

import json
import os
import random
import signal
import sys
import time
from collections import Counter
from contextlib import suppress

from support.child import Child
from support.product import LONG, TESTS, wait_for
from support.soundness import assert_sound
from support.writer import BATCH

KILLS = 100 if LONG else 20
ENOUGH_VERSIONS = 10_000


class Writer(Child):
    """One place at a machine, where a new process takes over from each that is killed."""

    def __init__(self, name, machine):
        super().__init__([sys.executable, "-m", "support.writer", name], env={**machine.env, "PYTHONPATH": TESTS})
        self.events, self.pid = [], None
        self.read_lines(self.process.stdout, lambda line: line and self.events.append(json.loads(line)))

    def count(self, event):
        return sum(each["event"] == event for each in self.events)

    def start(self):
        lives = self.count("started")
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        wait_for(lambda: self.count("started") > lives)
        self.pid = [each["pid"] for each in self.events if "pid" in each][-1]

    def kill(self):
        """Returns whether that cut a write short."""
        assert self.count("ended") < self.count("started"), self.stderr
        os.kill(self.pid, signal.SIGKILL)
        self.pid = None
        wait_for(lambda: self.count("ended") == self.count("started"))
        return self.events[-2]["event"] == "begun"

    def ask_to_stop(self):
        if self.pid and self.count("ended") < self.count("started"):
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


def cause_trouble(team, laptops, writers):
    chance, landed = random.Random(0), 0

    def await_progress():
        done = sum(writer.count("done") for writer in writers)
        wait_for(lambda: sum(writer.count("done") for writer in writers) > done)

    for writer in writers:
        writer.start()
    await_progress()
    while landed < KILLS:
        time.sleep(chance.random() * 0.05)
        victim = chance.choice(writers)
        counted = victim.kill()
        victim.start()
        landed += counted
        if counted and landed % 5 == 0:
            await_progress()
            chance.choice(laptops).network.cut()
        if counted and landed % 20 == 5:
            with chance.choice(laptops).network.refusing():
                time.sleep(0.3)
        if counted and landed == KILLS // 2:
            await_progress()
            with team.engine.stopped(crash=True):
                time.sleep(0.3)
    await_progress()
    for writer in writers:
        writer.kill()


def test_no_acknowledged_write_is_lost_or_doubled(team):
    laptops = [team.laptop(max_versions_per_entry=ENOUGH_VERSIONS) for _ in range(3)]
    writers = [team.enter_context(Writer(f"w{number}", laptops[number % 3])) for number in range(6)]
    cause_trouble(team, laptops, writers)
    assert [writer.stderr for writer in writers if "Traceback" in writer.stderr] == []

    memories = [laptop.open() for laptop in laptops]
    wait_for(lambda: not any(memory.stats()["queued"] for memory in memories))  # a killed writer may hold the lock
    for memory in memories:
        assert memory.stats()["problems"] == []
    export = team.assert_agreed(*memories)
    # A version that wins a conflict stands in the history again, after the loser, with the time that it had.
    records = sorted(export["entries"] + export["history"], key=lambda each: each["version"], reverse=True)
    firsts = {(each["key"], each["content"], each["updatedAt"]): each for each in records}
    versions = {(each["namespace"], each["key"], each["version"]): each for each in firsts.values()}
    stored = Counter(each["content"] for each in versions.values())

    events = [event for writer in writers for event in writer.events if "mark" in event]
    sizes = {each["mark"]: BATCH if each["action"] == "import_batch" else 1 for each in events if "action" in each}
    outcomes = {event["mark"]: event["event"] for event in events}
    print(dict(Counter(outcomes.values())))
    allowed = {"done": [1], "queued": [1], "refused": [0], "unknown": [0, 1], "begun": [0, 1]}
    assert {
        mark: (how, stored[mark]) for mark, how in outcomes.items() if stored[mark] / sizes[mark] not in allowed[how]
    } == {}
    assert set(stored) <= set(outcomes)
    assert {"done", "queued", "refused", "begun"} <= set(outcomes.values())

    last = {}  # each process's writes to one key are in the order in which it made them
    for (namespace, key, _), version in sorted(versions.items()):
        process, number = version["content"].split("-")
        assert int(number) > last.get((namespace, key, process), -1)
        last[namespace, key, process] = int(number)
    for laptop, memory in zip(laptops, memories):
        memory.close()
        assert_sound(laptop.replica)
