"""Many processes that open one store at the same instant and use it. Each runs this file, and reports what it saved."""

import json
import queue
import random
import sys
from contextlib import ExitStack
from pathlib import Path

from support.child import Child
from support.product import LONG, PATIENCE, TESTS, python_command, run

import memory_mcp  # isort: skip - support.product decides which copy this is

BACKUPS_KEPT = 3
HOOK = python_command("import memory_mcp; sys.exit(memory_mcp.main(['hook']))")


def run_crowd(pythons, rounds):
    """Start one member for each interpreter, on the default store, and return their reports."""
    with ExitStack() as running:
        members = []
        for number, python in enumerate(pythons):
            command = [python, "-m", "support.crowd", f"member{number}", rounds]
            child, lines = running.enter_context(Child(command, env={"PYTHONPATH": TESTS})), queue.SimpleQueue()
            child.read_lines(child.process.stdout, lines.put)
            members.append((child, lines))
        for child, lines in members:
            assert lines.get(timeout=PATIENCE) == b"ready\n", child.stderr
        for child, _ in members:
            child.process.stdin.close()  # the starting signal
        reports = [lines.get(timeout=None if LONG else 4 * PATIENCE) for _, lines in members]
        outcomes = [(child.process.wait(PATIENCE), child.close(), child.stderr) for child, _ in members]
    assert [errors for code, _, errors in outcomes if code or errors] == []
    return [json.loads(report) for report in reports]


def assert_nothing_lost(memory, reports):
    saved = {key: content for report in reports for key, content in report["saved"].items()}
    assert {entry.key: entry.content for entry in memory.list(namespace="own")} == saved
    versions = sorted(version for report in reports for version in report["versions"])
    assert versions == list(range(1, len(versions) + 1)), "two writers were given one version"
    assert memory.recall("[shared:counter]").version == len(versions)
    assert memory.list(namespace="fleeting") == []


class Member:
    def __init__(self, name):
        self.name = name
        self.chance = random.Random(name)
        self.report = {"saved": {}, "versions": [], "prompts": [], "backups": [], "purged": []}
        self.open()

    def open(self):
        self.memory = memory_mcp.Memory(backup_hours=1 / 3600, backup_keep=BACKUPS_KEPT)

    def work(self, rounds):
        """Everything happens at least once, and the slow things seldom."""
        rare = [self.hook, self.back_up, self.restart, self.purge]
        common = [self.save, self.save, self.overwrite, self.search, self.expire]
        actions = rare * (1 + rounds // 100) + common * rounds
        self.chance.shuffle(actions)
        for number, action in enumerate([self.save, *actions]):
            action(f"{self.name}-{number}")
        self.memory.close()

    def save(self, key):
        content = f"第 {key} 条 Größe note {self.chance.getrandbits(64):x}"
        self.memory.remember(content, key, namespace="own")
        self.report["saved"][key] = content

    def overwrite(self, key):
        self.report["versions"].append(self.memory.remember(f"written by {key}", "[shared:counter]").entry.version)

    def search(self, _key):
        key, content = self.chance.choice(list(self.report["saved"].items()))
        assert key in [hit.entry.key for hit in self.memory.search(content[2:])]
        assert self.memory.recall(key, namespace="own").content == content

    def expire(self, key):
        self.memory.remember(f"gone in a moment: {key}", key, namespace="fleeting", ttl=1e-8)

    def hook(self, key):
        prompt = f"Look at the note {key} once more."
        done = run(HOOK, stdin={"hook_event_name": "UserPromptSubmit", "session_id": self.name, "prompt": prompt}).ok()
        assert "systemMessage" not in done.stdout + done.stderr, done
        self.report["prompts"].append(prompt)

    def back_up(self, key):
        """Under a name of its own: one with the usual name would keep putting off the scheduled backups."""
        path = self.memory.backup(Path.home() / ".memory-mcp" / "backups" / f"{key}.db")
        self.report["backups"].append({"path": path, "holds": list(self.report["saved"])})

    def restart(self, _key):
        """Closing cleans up what has expired, and makes a backup if one is due."""
        self.memory.close()
        self.open()

    def purge(self, key):
        secret = f"zq{self.chance.getrandbits(64):x}"
        self.memory.remember(f"the code is {secret}", key, namespace="secrets")
        self.memory.purge(key, namespace="secrets")
        self.report["purged"].append(secret)


if __name__ == "__main__":
    print("ready", flush=True)
    sys.stdin.read()
    member = Member(sys.argv[1])
    member.work(int(sys.argv[2]))
    print(json.dumps(member.report))
