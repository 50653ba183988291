"""How many made-up secrets survive `redact`, and how much ordinary code and prose it changes."""

import argparse
import difflib
import json
import sysconfig
from collections import defaultdict
from pathlib import Path
from pydoc_data.topics import topics

import harness
import memory_mcp
import secret_forms
import sets
from support import outside, product

NOT_LIBRARY = {"site-packages", "dist-packages", "test", "tests", "idle_test", "pydoc_data"}
LINES_AT_ONCE = 40  # a name and its value may stand on different lines


def percent(part, whole):
    return f"{part / whole:.{1 if part / whole >= 0.01 or not part else 3}%}"


def grouped(outcomes, field):
    groups = defaultdict(list)
    for sample, survived in outcomes:
        groups[getattr(sample, field)].append((sample, survived))
    return groups


def survival_row(name, outcomes):
    return [name, len(outcomes), percent(sum(survived for _, survived in outcomes), len(outcomes))]


def report_secrets(options):
    samples = secret_forms.samples(options.each, options.seed)
    outcomes = [(sample, sample.survives_in(memory_mcp.redact(sample.text))) for sample in samples]
    for title, field in (("Form", "group"), ("Value", "kind")):
        rows = [survival_row(*group) for group in grouped(outcomes, field).items()]
        header = [title, "Secrets", "Survive"]
        harness.table(f"Secrets, by {title.lower()}", header, [*rows, survival_row("all", outcomes)])
    if options.verbose:
        print()
        for group in grouped(outcomes, "form").values():
            if missed := [sample.text for sample, survived in group if survived]:
                print(f"{len(missed) / len(group):4.0%} survive: {missed[0]!r} -> {memory_mcp.redact(missed[0])!r}")


def pages(text):
    lines = text.splitlines()
    return ["\n".join(lines[at : at + LINES_AT_ONCE]) for at in range(0, len(lines), LINES_AT_ONCE)]


def library_source():
    root = Path(sysconfig.get_path("stdlib"))
    for path in sorted(root.rglob("*.py")):
        if NOT_LIBRARY.isdisjoint(path.relative_to(root).parts):
            yield from pages(path.read_text("utf-8", errors="replace"))


def everyday_turns():
    talks = json.loads((product.ROOT / "tests/data/everyday/conversations.json").read_bytes())["sessions"]
    return [turn[speaker] for talk in talks for turn in talk["turns"] for speaker in ("user", "assistant")]


def ordinary_texts(data):
    yield "code: Python's standard library", library_source()
    yield "prose: Python's language reference", pages("\n".join(topics.values()))
    yield "prose: the everyday conversations", everyday_turns()
    if data:
        for title, name in (("English chat", "en-turns"), ("Chinese articles", "zh-facts")):
            yield f"prose: {title}", [entry["content"] for entry in sets.load(data, name).entries]
    yield "talk about secrets that holds none", secret_forms.HARMLESS


def changed_lines(text):
    redacted = memory_mcp.redact(text)
    if redacted == text:
        return []
    before, after = text.splitlines(), redacted.splitlines()
    edits = difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return [
        (before[number], after[min(new + number - old, len(after) - 1)] if after else "")
        for kind, old, end, new, _ in edits
        if kind != "equal"
        for number in range(old, end)
    ]


def report_ordinary(options):
    rows = []
    for name, texts in ordinary_texts(options.data):
        texts = list(texts)
        lines = sum(bool(line.strip()) for text in texts for line in text.splitlines())
        changed = [pair for text in texts for pair in changed_lines(text)]
        rows.append([name, lines, len(changed), percent(len(changed), lines)])
        if options.verbose:
            for before, after in changed:
                print(f"changed: {before.strip()[:150]!r} -> {after.strip()[:150]!r}")
    harness.table("Ordinary text", ["Text", "Lines", "Changed", "Share"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default=outside.DATA, help="the LoCoMo and CMRC folder, for more prose")
    parser.add_argument("--each", type=int, default=20, help="secrets for each form and kind of value")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=["secrets", "ordinary"])
    parser.add_argument("-v", "--verbose", action="store_true", help="list the forms that leak and the changed lines")
    options = parser.parse_args()
    if options.only != "ordinary":
        report_secrets(options)
    if options.only != "secrets":
        report_ordinary(options)


if __name__ == "__main__":
    main()
