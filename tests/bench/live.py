"""A real history, with a model of your choice answering the reviews that the prompt hook asks for.

Each run goes on to the next batch, prints it and stops. Run it again with the model's answer, a JSON list of changes.
Nothing of the labels is shown until the history has ended. Then come the figures and the last briefing.
"""

import json
import re

import harness
import real


class LiveReplay(real.Replay):
    """A replay that can stop at a review, and go on in another process."""

    def __init__(self, root, name):
        super().__init__(root, name)
        self.path = root / "progress.json"
        fresh = {"clock": 0.0, "told": {}, "batch": None, "batches": 0, "refused": 0, "read": 0, "written": 0}
        self.progress = json.loads(self.path.read_text("utf-8")) if self.path.exists() else fresh
        self.clock = self.progress["clock"]

    def save(self):
        self.path.write_text(json.dumps({**self.progress, "clock": self.clock}), "utf-8")

    def next_batch(self, talks):
        """Replay the prompts that are left, up to one that asks for a review. Returns its batch, or None at the end."""
        for talk in talks:
            told = self.progress["told"].setdefault(talk["id"], [])
            if not told:
                told.append(self.start(talk))
            for number in range(len(told) - 1, len(talk["turns"])):
                told.append(self.turn(talk, number))
                if number + 1 == len(talk["turns"]):
                    self.hook("SessionEnd", talk["id"], reason="other")
                if "<memory-request>" in told[-1]:
                    batch = self.command("review").ok().stdout
                    self.progress["batch"] = re.findall(r'batch="(\w+)"', batch)[-1]
                    self.progress["batches"] += 1
                    self.progress["read"] += len(batch)
                    return batch
        return None

    def answer(self, changes):
        """Give the open batch its changes, and return the reply. After a refusal, the batch stays open."""
        done = self.command("review", "--batch", self.progress["batch"], "--changes", changes)
        reply = done.stdout + done.stderr
        self.progress["written"] += len(changes)
        self.progress["read"] += len(reply)
        if done.returncode:
            self.progress["refused"] += 1
        else:
            self.progress["batch"] = None
        return reply


def report(replay, history):
    progress, told = replay.progress, replay.progress["told"]
    known = [real.is_known(repeat, told) for repeat in history["repeats"]]
    prompts = sum(len(talk["turns"]) for talk in history["conversations"])
    costs = [progress["batches"], progress["refused"], progress["read"] // prompts, progress["written"] // prompts]
    header = [*real.HEADER, "Batches", "Answers refused", "Characters read a prompt", "Written"]
    harness.table("The history has ended", header, [[replay.name, *real.figures(known, list(told.values())), *costs]])
    print("\nThe last briefing:", list(told.values())[-1][0], sep="\n")


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--history", required=True, help="its name")
    parser.add_argument("--folder", required=True, type=harness.full_path, help="keeps the store between runs")
    parser.add_argument("--answer", type=harness.full_path, help="a file with the changes for the open batch")
    options = parser.parse_args()
    history = real.load(options.data / "real" / f"{options.history}.json.gz")
    with harness.scratch():
        replay = LiveReplay(options.folder, options.history)
        if options.answer and replay.progress["batch"]:
            print(replay.answer(options.answer.read_text("utf-8")))
        if replay.progress["batch"]:
            print("A batch is open. Give its changes with --answer.")
        elif batch := replay.next_batch(history["conversations"]):
            print(batch)
        else:
            report(replay, history)
        replay.save()


if __name__ == "__main__":
    main()
