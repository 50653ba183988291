"""A bilingual developer's everyday questions: asked plainly, of notes saved with `keywords`, and with `also`."""

import argparse
from contextlib import ExitStack
from pathlib import Path
from statistics import mean

import embedders
import harness
import sets
import unrelated

DATA = Path(__file__).resolve().parents[1] / "data" / "everyday"
TOP = 5
# For each way of working: whether notes have keywords, whether questions have other wordings, and the target for hit@5.
WAYS = {
    "plain": (False, False, 0.62),
    "keywords": (True, False, 0.93),
    "also": (False, True, 0.97),
    "both": (True, True, None),
}


def load(folder, *, keywords):
    """The notes in export form, and the questions. The notes' own keys name their project, and so are replaced."""
    notes, questions = sets.read_json(folder / "notes.json"), sets.read_json(folder / "questions.json")
    blank = {note["key"]: sets.blank_key(number) for number, note in enumerate(notes)}
    fields = ["namespace", "type", "content", *["keywords"] * keywords]
    entries = [{"key": blank[note["key"]], **{name: note[name] for name in fields}} for note in notes]
    return entries, [{**question, "answers": {blank[key] for key in question["answers"]}} for question in questions]


def keys_found(memory, question, *, also):
    wordings = {"also": question["also"]} if also else {}
    return [hit.entry.key for hit in memory.search(question["query"], **wordings)]


def hit_rate(results, top):
    return mean(not question["answers"].isdisjoint(keys[:top]) for question, keys in results)


def silent(results):
    return mean(not keys for _, keys in results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=harness.full_path, default=DATA, help="has notes.json, questions.json")
    embedders.add_options(parser)
    options = parser.parse_args()
    overall, by_kind, silence = [], {}, []
    with harness.scratch() as folder, ExitStack() as running:
        kind, settings = embedders.choose(options, running)
        for way, (keywords, also, target) in WAYS.items():
            entries, questions = load(options.data, keywords=keywords)
            with embedders.store(folder / "notes.db", settings, entries) as memory:
                results = [(question, keys_found(memory, question, also=also)) for question in questions]
                off_topic = [sets.silence(memory, texts, [None]) for texts in unrelated.queries_for("everyday")]
            answerable = [result for result in results if result[0]["answers"]]
            unanswerable = [result for result in results if not result[0]["answers"]]
            first, five = hit_rate(answerable, 1), hit_rate(answerable, TOP)
            overall.append([way, f"{first:.3f}", f"{five:.3f}", harness.against(five, at_least=target)])
            for name in dict.fromkeys(question["kind"] for question, _ in answerable):
                of_kind = [result for result in answerable if result[0]["kind"] == name]
                by_kind.setdefault(name, [name]).append(f"{hit_rate(of_kind, TOP):.2f}")
            # The off-topic queries have no other wordings.
            shares = [f"{share:.0%}" for share in (silent(answerable), silent(unanswerable), *off_topic)]
            silence.append([way, *shares[:2], *(["", ""] if also else shares[2:])])
    harness.table(f"Everyday search, {kind}", ["Way", "Hit@1", "Hit@5", "Target"], overall)
    harness.table("Hit@5 by kind of question", ["Kind", *WAYS], by_kind.values())
    header = ["Way", "Answerable (aim: none)", "On topic, with no answer", "Off-topic English", "Off-topic Chinese"]
    harness.table("Questions that find nothing", header, silence)


if __name__ == "__main__":
    main()
