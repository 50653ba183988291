"""Most Pythons normalise a run of combining marks in quadratic time, so no entrance may hand them a long one."""

import unicodedata
from collections import Counter

import pytest

from support.marks import ENTRANCES, RUNS, marks
from support.product import here
from support.reading import keys
from support.selection import slow_after

LENGTH = 2_000


def swaps_to_sort(classes):
    """Normalising puts each run of marks in the order of their classes, by swapping neighbours."""
    swaps, earlier = 0, Counter()
    for own in classes:
        if own:
            swaps += sum(count for other, count in earlier.items() if other > own)
            earlier[own] += 1
        else:
            earlier.clear()
    return swaps


@pytest.mark.parametrize("entrance", slow_after(3, ENTRANCES))
def test_the_work_of_sorting_marks_is_in_proportion_to_the_text(monkeypatch, tmp_path, entrance):
    swaps, normalize = Counter(), unicodedata.normalize

    def counted(form, text):
        parts = "".join(normalize("NFKD" if "K" in form else "NFD", char) for char in text)
        swaps[name, length] += swaps_to_sort(map(unicodedata.combining, parts))
        return normalize(form, text)

    monkeypatch.setattr(unicodedata, "normalize", counted)
    for name in RUNS:
        for length in (LENGTH, 3 * LENGTH):
            ENTRANCES[entrance](tmp_path, marks(name, length), {"MEMORY_MCP_DB": tmp_path / f"{name} {length}.db"})
        assert swaps[name, 3 * LENGTH] <= 5 * swaps[name, LENGTH] + 1_000, name


@pytest.mark.parametrize("name", RUNS)
def test_a_run_of_marks_is_stored_as_given_and_hides_no_word(memory, name):
    text = f"{marks(name, LENGTH)} walrus"
    memory.remember(text, "k")
    assert memory.recall("k").content == text
    assert keys(memory.search("walrus")) == ["k"]


def test_an_import_still_composes_the_marks_of_real_words(memory, tmp_path):
    word = "Vi\u1ec7t"
    (tmp_path / "notes.md").write_text(f"- {unicodedata.normalize('NFD', word)} {marks('one mark', LENGTH)}", "utf-8")
    here("import", tmp_path / "notes.md").ok()
    assert memory.list()[0].content.startswith(word)
