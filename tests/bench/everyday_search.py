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
MODEL_TARGETS = {("multilingual static model", "plain"): 0.79}


def load(folder, *, keywords):
    """The notes in export form, and the questions. The notes' own keys name their project, and so are replaced."""
    notes, questions = sets.read_json(folder / "notes.json"), sets.read_json(folder / "questions.json")
    blank = {note["key"]: sets.blank_key(number) for number, note in enumerate(notes)}
    fields = ["namespace", "type", "content", *["keywords"] * keywords]
    entries = [{"key": blank[note["key"]], **{name: note[name] for name in fields}} for note in notes]
    return entries, [{**question, "answers": {blank[key] for key in question["answers"]}} for question in questions]


def ask(memory, question, *, also):
    wordings = {"also": question["also"]} if also else {}
    return memory.search(question["query"], **wordings)


def hit_rate(results, top):
    return mean(not question["answers"].isdisjoint(keys[:top]) for question, keys in results)


def silent(results, *, answerable):
    return mean(sets.finds_nothing(hits) for question, hits in results if bool(question["answers"]) == answerable)


def rates(results):
    """Hit@1, and hit@5 of all the questions, of the English ones and of the Chinese ones."""
    english = [result for result in results if not sets.is_chinese(result[0]["query"])]
    chinese = [result for result in results if sets.is_chinese(result[0]["query"])]
    return [hit_rate(results, 1), *(hit_rate(group, TOP) if group else 0 for group in (results, english, chinese))]


def row(way, figures, target):
    return [way, *(f"{share:.3f}" for share in figures), target]


def cosine_row(folder, settings, ours):
    """`ours` are the rates of the plain way, whose hit@5 must be no lower in either language."""
    entries, questions = load(folder, keywords=False)
    cosine = embedders.CosineSearch(settings, entries)
    plain = rates([(question, cosine.keys_found(question["query"])) for question in questions if question["answers"]])
    is_met = all(own >= other for own, other in zip(ours[1:], plain[1:]))
    return row(embedders.COSINE, plain, f"no higher than plain: {'met' if is_met else 'MISSED'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=harness.full_path, default=DATA, help="has notes.json, questions.json")
    embedders.add_options(parser)
    options = parser.parse_args()
    overall, by_kind, silence, measured = [], {}, [], {}
    with harness.scratch() as folder, ExitStack() as running:
        kind, settings = embedders.choose(options, running)
        for way, (keywords, also, target) in WAYS.items():
            entries, questions = load(options.data, keywords=keywords)
            with embedders.store(folder / "notes.db", settings, entries) as memory:
                results = [(question, ask(memory, question, also=also)) for question in questions]
                off_topic = [sets.silence(memory, texts, [None]) for texts in unrelated.queries_for("everyday")]
            answerable = [
                (question, [hit.entry.key for hit in hits]) for question, hits in results if question["answers"]
            ]
            measured[way] = rates(answerable)
            verdict = harness.against(measured[way][1], at_least=MODEL_TARGETS.get((kind, way), target))
            overall.append(row(way, measured[way], verdict))
            for name in dict.fromkeys(question["kind"] for question, _ in answerable):
                of_kind = [result for result in answerable if result[0]["kind"] == name]
                by_kind.setdefault(name, [name]).append(f"{hit_rate(of_kind, TOP):.2f}")
            # The off-topic queries have no other wordings.
            shares = [
                f"{share:.0%}"
                for share in (silent(results, answerable=True), silent(results, answerable=False), *off_topic)
            ]
            silence.append([way, *shares[:2], *(["", ""] if also else shares[2:])])
        if settings:
            overall.append(cosine_row(options.data, settings, measured["plain"]))
    header = ["Way", "Hit@1", "Hit@5", "English questions", "Chinese questions", "Target for hit@5"]
    harness.table(f"Everyday search, {kind}", header, overall)
    harness.table("Hit@5 by kind of question", ["Kind", *WAYS], by_kind.values())
    header = ["Way", "Answerable (aim: none)", "On topic, with no answer", "Off-topic English", "Off-topic Chinese"]
    harness.table("Questions that find no strong hit", header, silence)


if __name__ == "__main__":
    main()
