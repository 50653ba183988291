"""What the hooks tell a new conversation about earlier ones, when the assistant never calls a tool."""

import argparse
import io
import json
import os
import random
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from itertools import islice
from unittest import mock

import harness
import memory_mcp
import ordinary
from support import product

EVERYDAY = product.ROOT / "tests" / "data" / "everyday"
SET_DAYS = 28
ADDRESS = r"\[[^\]\n]+:[^\]\n]+\]"
TARGETS = ["target, for the set alone", "≥ 0.70", "0", "≤ 0.10", "", "", "", "≤ 4,400", "≤ 1,200"]


def hook(home, folder, session, name, days_ago=0, **fields):
    """Run one event through the `hook` command, in this process, with its clock set back. Returns what it injects."""
    event = {"hook_event_name": name, "session_id": session, "cwd": str(folder), **fields}
    os.environ.update(HOME=str(home), USERPROFILE=str(home), CLAUDE_PROJECT_DIR=str(folder))
    stdin = io.TextIOWrapper(io.BytesIO(json.dumps(event).encode()), "utf-8")
    clock = mock.patch.object(time, "time", lambda real=time.time: real() - days_ago * 86_400)
    with tempfile.TemporaryFile("w+", encoding="utf-8") as stdout:
        with clock, mock.patch.multiple(sys, stdin=stdin, stdout=stdout):
            memory_mcp.main(["hook"])
        stdout.seek(0)
        return json.loads(stdout.read() or "{}").get("hookSpecificOutput", {}).get("additionalContext", "")


def replay(talks, home, root):
    for talk in sorted(talks, key=lambda talk: -talk["days_ago"]):
        where, ago = (home, root / talk["project"], talk["session_id"]), talk["days_ago"]
        hook(*where, "SessionStart", ago, source="startup")
        for number, turn in enumerate(talk["turns"]):
            hook(*where, "UserPromptSubmit", ago, prompt=turn["user"], prompt_id=f"p{number}")
            hook(*where, "Stop", ago, last_assistant_message=turn["assistant"], prompt_id=f"p{number}")
        hook(*where, "SessionEnd", ago, reason="other")
    # A hook exits 0 whatever happens, and one that fails would look quiet.
    for log in home.rglob("*.log"):
        if failures := log.read_text("utf-8"):
            raise SystemExit(f"Hooks failed:\n{failures[:2_000]}")


def spread(talks, days):
    return [{**talk, "days_ago": (SET_DAYS - talk["day"]) * days / SET_DAYS} for talk in talks]


def ordinary_talks(count, days, projects, facts, seed):
    """Conversations of two to eight ordinary turns. A turn that could pass for one of the set's facts is left out."""
    chance, talks = random.Random(seed), []
    harmless = (
        turn
        for turn in ordinary.turns(seed)
        if not any(re.search(fact["match"], f"{turn['user']}\n{turn['assistant']}") for fact in facts)
    )
    turns = islice(harmless, count)
    while some := list(islice(turns, chance.randint(2, 8))):
        talk = {"project": chance.choice(projects), "session_id": f"ordinary-{len(talks)}", "turns": some}
        talks.append({**talk, "days_ago": chance.uniform(0.1, days)})
    return talks


def verdict_on(prompt, facts, briefing, reminder):
    if not prompt["want"]:
        return "noisy" if re.search(ADDRESS, reminder) else "quiet"
    if any(re.search(fact["match"], briefing + reminder) for fact in facts if fact["id"] == prompt["want"][0]):
        return "known"
    outdated = (fact for fact in facts if fact["superseded_by"] in prompt["want"])
    return "misled" if any(re.search(fact["match"], briefing + reminder) for fact in outdated) else "missed"


def plain_prompts(talks):
    """The project and the opening words of each prompt that holds no lasting fact."""
    turns = ((talk["project"], turn) for talk in talks for turn in talk["turns"] if not turn["facts"])
    texts = ((project, " ".join(turn["user"].split())) for project, turn in turns)
    return [(project, text[:20]) for project, text in texts if len(text) >= 10]


def measure(home, talks, others, facts, prompts, verbose):
    """One row of figures. Each prompt opens a new conversation, in a copy of the store of its own."""
    root, copy = home.parent, home.parent / "copy"
    if not home.exists():
        home.mkdir()
        replay([*talks, *others], home, root)
    counts, briefings, reminders = Counter(), {}, []
    for prompt in prompts:
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(home, copy)
        where = copy, root / prompt["project"], "new"
        briefing = briefings[prompt["project"]] = hook(*where, "SessionStart", source="startup")
        reminder = hook(*where, "UserPromptSubmit", prompt=prompt["prompt"], prompt_id="p0")
        verdict = verdict_on(prompt, facts, briefing, reminder)
        counts.update([verdict, "answered"] if reminder and not prompt["want"] else [verdict])
        reminders.append(reminder)
        if verbose and verdict not in ("known", "quiet"):
            print(f"{verdict}: [{prompt['project']}] {prompt['prompt']}", *prompt["want"])
            print(*(f"      {line}\n" for line in reminder.splitlines() if re.search(ADDRESS, line)), sep="", end="")
    if verbose:
        print(*(f"\nThe briefing in {project}:\n{text}" for project, text in briefings.items()), sep="\n")
    plain, unhelped = plain_prompts(talks), counts["noisy"] + counts["quiet"]
    return [
        f"{counts['known'] / (len(prompts) - unhelped):.2f}",
        counts["misled"],
        f"{counts['noisy'] / unhelped:.2f}",
        f"{sum(text in briefings.get(project, '') for project, text in plain) / len(plain):.2f}",
        f"{counts['answered'] / unhelped:.2f}",
        sum(text in briefings.get(project, "") for project, text in set(plain_prompts(others))),
        max(map(len, briefings.values())),
        max(map(len, reminders)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "set", nargs="?", type=harness.full_path, default=EVERYDAY, help="holds conversations.json and prompts.json"
    )
    parser.add_argument("--only", choices=["alone", "spread"], help="make just one of the two runs")
    parser.add_argument("--turns", type=int, default=2_000, help="ordinary turns in the second run")
    parser.add_argument("--days", type=int, default=365, help="that the second run covers")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=harness.full_path, help="keep the stores in this folder, or use those it has")
    parser.add_argument("-v", "--verbose", action="store_true", help="show the misses and the briefings")
    options = parser.parse_args()
    document, prompts = (
        json.loads((options.set / f"{name}.json").read_bytes()) for name in ("conversations", "prompts")
    )
    talks, facts = document["sessions"], document["facts"]
    projects = sorted({each["project"] for each in [*talks, *prompts]})
    runs = {}
    if options.only != "spread":
        runs["the set alone"] = spread(talks, SET_DAYS), []
    if options.only != "alone":
        others = ordinary_talks(options.turns, options.days, projects, facts, options.seed)
        runs[f"among {options.turns:,} turns, over {options.days} days"] = spread(talks, options.days), others
    rows = []
    with harness.scratch() as scratch:
        root = options.keep or scratch
        for project in projects:
            product.run(["git", "init", root / project]).ok()
        for name, history in runs.items():
            harness.progress(name)
            rows.append([name, *measure(root / re.sub(r"\W+", "-", name), *history, facts, prompts, options.verbose)])
    header = ["Run", "known", "misled", "noisy", "chatter", "Any text for other prompts", "Ordinary turns briefed"]
    harness.table("Conversations", [*header, "Longest briefing", "Longest reminder"], [*rows, TARGETS])


if __name__ == "__main__":
    main()
