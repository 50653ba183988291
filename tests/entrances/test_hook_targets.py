"""Replayed through the hooks, whole histories meet the targets. Capture was tuned on these model-labelled sets."""

import sys

import pytest

from support.outside import need_data
from support.product import TESTS, run

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900)]


def figures_of(row, benchmark, *arguments):
    """Run a benchmark that prints one table, and return a row's figures by their headings."""
    printed = run([sys.executable, TESTS / "bench" / benchmark, *arguments], timeout=880).ok().stdout
    header, *rows = (line.strip("| ").split(" | ") for line in printed.splitlines() if line.startswith("|"))
    (figures,) = (cells[1:] for cells in rows if cells[0] == row)
    return {name: float(figure.replace(",", "")) for name, figure in zip(header[1:], figures)}


def test_the_everyday_conversations_meet_their_targets():
    measured = figures_of("the set alone", "conversations.py", "--only", "alone")
    assert measured["known"] >= 0.70
    assert measured["misled"] == 0
    assert measured["noisy"] <= 0.10
    assert measured["Longest briefing"] <= 4_400
    assert measured["Longest reminder"] <= 1_200


@pytest.mark.parametrize(("written_by", "least_known"), [("hooks", 0.50), ("notes", 0.78)])
def test_the_real_histories_meet_their_targets(written_by, least_known):
    measured = figures_of("all", "real.py", need_data("real").parent, "--only", written_by)
    assert measured["known"] >= least_known
    assert measured["Characters a conversation"] <= 5_000
    assert measured["Prompts with a reminder"] <= 0.30
