"""How much of what real users had to repeat was already known: their histories, replayed through the hooks.

The histories are three people's own, published as SpecStory exports in daviswhitehead/chef-chopsky (CC0),
destyler/destyler (MIT) and Firedogs2x/Houdoku-2 (MIT). The repeats in them are model-labelled, and a model wrote
the notes.
"""

import gzip
import json
import re
import time
from datetime import datetime
from unittest import mock

import harness
from support import product

LABEL = re.compile(r"^\s*- ((Noted )?\S* ?\[[^\]]*\]|[^\s“]+:(?= ))?")  # an item's address or key, which tells nothing
HEADER = ["History", "Repeats", "known", "Characters a conversation", "Prompts with a reminder"]


def load(path):
    return json.loads(gzip.decompress(path.read_bytes()))


class Replay:
    """One history in a store of its own, on a clock that follows its dates and gains a second with each command."""

    def __init__(self, root, name):
        self.name, self.folder, self.clock = name, root / name, 0.0
        self.env = {"HOME": root / "home", "CLAUDE_PROJECT_DIR": self.folder, "MEMORY_MCP_BACKUP_HOURS": 0}
        product.run(["git", "init", self.folder]).ok()

    def command(self, *words, stdin=""):
        self.clock += 1
        with mock.patch.object(time, "time", lambda: self.clock):
            return product.here(*words, stdin=stdin, env=self.env, cwd=self.folder)

    def hook(self, name, session, **fields):
        event = {"hook_event_name": name, "session_id": session, "cwd": str(self.folder), **fields}
        reply = json.loads(self.command("hook", stdin=event).ok().stdout or "{}")
        return reply.get("hookSpecificOutput", {}).get("additionalContext", "")

    def start(self, talk):
        """Returns the briefing."""
        self.clock = max(self.clock, datetime.fromisoformat(talk["date"].replace("Z", "+00:00")).timestamp())
        return self.hook("SessionStart", talk["id"], source="startup")

    def turn(self, talk, number):
        """Returns what the prompt was told."""
        turn = talk["turns"][number]
        told = self.hook("UserPromptSubmit", talk["id"], prompt=turn["user"], prompt_id=f"p{number}")
        self.hook("Stop", talk["id"], last_assistant_message=turn["assistant"], prompt_id=f"p{number}")
        return told

    def converse(self, talk):
        """Returns the briefing, and then what each prompt was told."""
        told = [self.start(talk), *(self.turn(talk, number) for number in range(len(talk["turns"])))]
        self.hook("SessionEnd", talk["id"], reason="other")
        return told

    def save_notes(self, changes):
        """Make the changes that a model made at this point. They stand for the answer to whatever waits for review."""
        for change in changes:
            if change.get("forget"):
                self.command("forget", change["key"], "--namespace", self.name)
            else:
                fields = ["--key", change["key"], "--type", change["type"], "--namespace", self.name]
                self.command("remember", *fields, "--", change["content"]).ok()
        while batch := self.command("review", "--json").json()["batch"]:
            self.command("review", "--batch", batch, "--changes", "[]").ok()

    def play(self, talks, reviews):
        told, changes = {}, {review["after"]: review["changes"] for review in reviews}
        for talk in talks:
            told[talk["id"]] = self.converse(talk)
            if talk["id"] in changes:
                self.save_notes(changes[talk["id"]])
        # A hook exits 0 whatever happens, and one that fails would look quiet.
        for log in self.env["HOME"].rglob("*.log"):
            if failures := log.read_text("utf-8"):
                raise SystemExit(f"Hooks failed:\n{failures[:2_000]}")
        return told


def items_in(text):
    lines = (line for line in text.splitlines() if line.lstrip().startswith("- "))
    return [LABEL.sub("", line).lower().replace("’", "'") for line in lines]


def pattern_of(words):
    """For "a|b", either. A Latin word must start a word, and if a space follows it, end one."""
    return "|".join(
        ("(?<![a-z])" if word[0].isascii() else "")
        + re.escape(word.rstrip())
        + ("(?![a-z])" if word[-1] == " " else "")
        for word in words.lower().split("|")
    )


def is_known(repeat, told):
    """Whether one item that was told before the repeat has all the words of one of its needles."""
    conversation, turn = repeat["repeat"]
    items = items_in("\n".join(told[conversation][: turn + 1]))
    needles = [list(map(pattern_of, needle)) for needle in repeat["needles"]]
    return any(all(re.search(pattern, item) for pattern in needle) for needle in needles for item in items)


def figures(known, talks):
    reminders = [bool(items_in(text)) for told in talks for text in told[1:]]
    characters = round(sum(len(text) for told in talks for text in told) / len(talks))
    return [len(known), f"{sum(known) / len(known):.2f}", characters, f"{sum(reminders) / len(reminders):.2f}"]


def measure(root, histories, with_notes, verbose):
    rows, all_known, all_talks = [], [], []
    for name, history in histories.items():
        harness.progress(name)
        told = Replay(root / name, name).play(history["conversations"], history["reviews"] if with_notes else [])
        known, talks = [is_known(repeat, told) for repeat in history["repeats"]], list(told.values())
        rows.append([name, *figures(known, talks)])
        all_known += known
        all_talks += talks
        if verbose:
            missed = (repeat["fact"] for repeat, hit in zip(history["repeats"], known) if not hit)
            print(*(f"missed: {fact}" for fact in missed), f"The last briefing of {name}:", talks[-1][0], sep="\n")
    rows.append(["all", *figures(all_known, all_talks)])
    if with_notes:
        rows.append(["target", "", "≥ 0.78", "≤ 5,000", ""])
    harness.table("With the recorded notes" if with_notes else "By hooks alone", HEADER, rows)


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--history", default="*", help="the name of just one")
    parser.add_argument("--only", choices=["hooks", "notes"], help="make just one of the two runs")
    parser.add_argument("-v", "--verbose", action="store_true", help="show the misses and the last briefings")
    options = parser.parse_args()
    paths = sorted((options.data / "real").glob(f"{options.history}.json.gz"))
    histories = {path.name.partition(".")[0]: load(path) for path in paths}
    if not histories:
        parser.error(f"{options.data / 'real'} holds no {options.history}.json.gz")
    with harness.scratch() as root:
        for run in [options.only] if options.only else ["hooks", "notes"]:
            measure(root / run, histories, run == "notes", options.verbose)


if __name__ == "__main__":
    main()
