"""Four weeks of conversations through the hooks meet the targets. Capture was tuned on this model-labelled set."""

import sys

from support.product import TESTS, run


def test_the_everyday_conversations_meet_their_targets():
    table = run([sys.executable, TESTS / "bench" / "conversations.py", "--only", "alone"], timeout=240).ok().stdout
    header, _, figures, _ = (line.strip("| ").split(" | ") for line in table.splitlines() if line.startswith("|"))
    measured = {name: float(figure.replace(",", "")) for name, figure in zip(header[1:], figures[1:])}
    assert measured["known"] >= 0.70
    assert measured["misled"] == 0
    assert measured["noisy"] <= 0.10
    assert measured["Longest briefing"] <= 4_400
    assert measured["Longest reminder"] <= 1_200
