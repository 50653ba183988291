"""How long the hooks take, run exactly as `setup claude-code --hooks` wrote them, shell included."""

import sys
from collections import defaultdict

import harness
from contenders import Ours
from corpus import Corpus
from support import product, registered

BASELINE = [sys.executable, "-c", "import json, sqlite3"]
# The hooks skip `site`, so an installation whose `site` is slow would flatter them. This one shows that.
WITHOUT_SITE = [sys.executable, "-I", "-S", *BASELINE[1:]]
BARE = "UserPromptSubmit, by the bare script"
PROJECT = "shop"
TARGET = 2.2  # times the baseline, for the prompt hook
TURNS = 10  # in each conversation


def registered_hooks():
    product.cli("setup", "claude-code", "--hooks").ok()
    return {event: registered.hook_command("claude-code", event) for event in registered.HOOKS["claude-code"][1]}


def conversation(prompts, corpus, first_reply):
    yield "SessionStart", {"source": "startup"}
    for number, prompt in enumerate(prompts, first_reply):
        yield "UserPromptSubmit", {"prompt": prompt}
        yield "Stop", {"last_assistant_message": corpus.entry(number)["content"], "stop_hook_active": False}
    yield "SessionEnd", {"reason": "other"}


def replay(hooks, project, corpus, options):
    """Return the times of each event and of the baseline, and how many of each event's runs injected something."""
    times, injected = defaultdict(harness.Times), defaultdict(int)
    questions = corpus.questions(2 * options.conversations * TURNS, options.size)
    prompts, others = questions[::2], questions[1::2]
    for start in range(0, len(prompts), TURNS):
        for name, fields in conversation(prompts[start : start + TURNS], corpus, options.size + start):
            event = {"hook_event_name": name, "session_id": f"bench-{start}", "cwd": str(project), **fields}
            how = {"stdin": event, "cwd": project, "env": {"CLAUDE_PROJECT_DIR": project}}
            with times["baseline"].measure():
                product.run(BASELINE, **how).ok()
            if name == "UserPromptSubmit":
                with times["without site"].measure():
                    product.run(WITHOUT_SITE, **how).ok()
            with times[name].measure():
                output = product.run(hooks[name], **how).ok().stdout
            injected[name] += bool(output.strip())
            if name == "UserPromptSubmit":
                how["stdin"] = {**event, "session_id": f"bare-{start}", "prompt": others[len(times[BARE])]}
                with times[BARE].measure():
                    output = product.run([*product.COMMAND, "hook"], **how).ok().stdout
                injected[BARE] += bool(output.strip())
    return times, injected


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--size", type=int, default=10_000, help="entries in the store")
    parser.add_argument("--conversations", type=int, default=10, help=f"of {TURNS} prompts each")
    options = parser.parse_args()
    with harness.scratch() as home:
        project = home / PROJECT
        product.run(["git", "init", project]).ok()
        corpus = Corpus(options.data, ["default", PROJECT])  # every entry is one that the hook may inject
        (home / ".memory-mcp").mkdir()
        Ours(home / ".memory-mcp", "memory", corpus.entries(0, options.size))
        times, injected = replay(registered_hooks(), project, corpus, options)
    # A hook exits 0 whatever happens, and one that fails early would look fast.
    if not injected["UserPromptSubmit"]:
        raise SystemExit("No prompt hook injected anything, so the times mean nothing.")
    baseline, lean = times.pop("baseline"), times.pop("without site")
    rows = [[f'`python -c "{BASELINE[-1]}"`', len(baseline), "", baseline.median, baseline.p95, "", ""]]
    rows.append(["The same with `-I -S`", len(lean), "", lean.median, lean.p95, lean.median / baseline.median, ""])
    for name, taken in times.items():
        ratio = taken.median / baseline.median
        target = harness.against(ratio, at_most=TARGET if name == "UserPromptSubmit" else None)
        rows.append([name, len(taken), injected[name], taken.median, taken.p95, ratio, target])
    header = ["Command", "Runs", "Injected", "Median ms", "p95 ms", "Times the baseline", "Target"]
    harness.table(f"Hooks on {options.size:,} entries", header, rows)


if __name__ == "__main__":
    main()
