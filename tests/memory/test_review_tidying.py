"""Keeping notes tidy: groups for a review, the note that a save may outdate, small changes, and files that are gone."""

import sys

import pytest

from memory_mcp import InputError
from support.product import TESTS, here, run
from support.reviewing import SAID, answer, keys_in, later, review, say, shop
from support.talks import briefing, line_with, reminder

CEDAR = "The preview cache lives on host cedar and keeps pages for 10 minutes"
MAPLE = "The preview cache moved to maple"
GONE = "src/rates.py no longer exists"


@pytest.fixture
def memory():
    with shop() as memory:
        memory.remember("Invoices are numbered by year", "invoices")
        yield memory


@pytest.fixture
def pair(memory):
    memory.remember(CEDAR, "cedar")
    memory.remember(MAPLE, "maple")


def command(*words, **options):
    return here(*words, "--project", "shop", **options).ok().stdout


def test_notes_on_one_subject_are_offered_once_no_message_waits(memory, pair):
    say(memory, SAID)
    assert review(memory)["batch"]
    batch = memory.review()
    assert (batch["messages"], keys_in(batch)) == ([], ["cedar", "maple"])
    assert batch["prompt"].index(CEDAR) < batch["prompt"].index(MAPLE)
    assert memory.review()["batch"] is None, "a second assistant does not get them"
    answer(memory, batch, {"forget": True, "key": "cedar"})
    assert [hit.entry.key for hit in memory.search("preview cache")] == ["maple"]


def test_a_group_never_spans_namespaces(memory):
    for namespace in ("shop", "blog", "default"):
        memory.remember(CEDAR, namespace=namespace)
    assert memory.review()["batch"] is None


@pytest.mark.parametrize("key", ["maple", "third"])
def test_a_group_that_was_left_alone_comes_back_only_when_it_changes(memory, pair, key):
    review(memory)
    with later(86_400):
        assert memory.review()["batch"] is None
        memory.remember("The preview cache moved to birch", key)
        group = keys_in(memory.review())
    assert key in group and len(group) > 1


def test_a_merged_note_keeps_the_words_that_its_source_came_from(memory):
    say(memory, "FYI the preview cache is on cedar.")
    review(memory, {"key": "cedar", "content": CEDAR})
    memory.remember(MAPLE, "maple")
    review(memory, {"key": "both", "content": "Previews: maple, 10 minutes", "replaces": ["cedar", "maple"]})
    assert "FYI the preview cache is on cedar." in command("recall", "both")


def test_what_the_hooks_of_release_1_1_0_confirmed_is_offered_once(db):
    db.parent.mkdir()
    db.write_bytes((TESTS / "releases/1.1.0/hooks/memory.db").read_bytes())
    with shop() as memory:
        guessed = [entry for entry in memory.list(limit=500) if "confidence" in entry.meta]
        offered = []
        for namespace in {entry.namespace for entry in guessed}:
            while (batch := memory.review(namespace=namespace))["batch"]:
                offered += [note["address"] for note in batch["notes"] if "guessed" in note["remark"]]
                answer(memory, batch)
    assert guessed and sorted(offered) == sorted(entry.address for entry in guessed)


def test_remember_names_the_note_that_it_may_outdate_and_never_another_project_s(memory):
    others = (f"The {kind} of shelf {n} lives on host oak" for n in range(300) for kind in ("cache", "preview"))
    memory.remember(CEDAR, "cedar")
    memory.remember(MAPLE, "theirs", namespace="blog")
    memory.import_entries({"content": text, "namespace": "shop"} for text in others)
    reply = command("remember", MAPLE)
    assert "[shop:cedar]" in reply and "blog" not in reply


def test_of_two_notes_that_match_equally_the_newer_comes_first(memory):
    for seconds, key in enumerate(["b", "c", "a"]):
        with later(seconds):
            memory.remember(f"The preview cache is on host {key * 5}", key)
    assert [hit.entry.key for hit in memory.search("preview cache")] == ["a", "c", "b"]


def test_of_two_notes_from_one_import_the_better_match_comes_first(memory):
    texts = {"short": "The preview cache is on cedar", "long": "The preview cache is on maple, in the second rack"}
    memory.import_entries({"key": key, "content": text} for key, text in texts.items())
    assert [hit.entry.key for hit in memory.search("where is the preview cache?")] == ["short", "long"]


def test_most_planted_pairs_are_found_in_a_small_store():
    bench = [sys.executable, TESTS / "bench" / "tidying.py", "--notes", "200", "--forgotten", "0"]
    rows = [line.strip("| ").split(" | ") for line in run(bench).ok().stdout.splitlines() if line.startswith("|")]
    for kind, pairs, offered, named, *_ in rows[2:]:
        assert min(int(offered), int(named)) > int(pairs) / 2, kind
    assert len(rows) == 4


def test_a_key_with_no_content_changes_only_the_fields_given(memory):
    before = memory.remember(CEDAR, "cedar", type="config", details="Why", keywords=["缓存"], ttl=9).entry
    command("remember", "--key", "cedar", "--tags", "pinned")
    after = memory.recall("cedar")
    assert after.tags == ("pinned",)
    for field in ("content", "type", "details", "keywords", "expires_at"):
        assert getattr(after, field) == getattr(before, field)


def test_a_key_alone_confirms_a_quotation(memory):
    say(memory, SAID)
    (quotation,) = memory.list(status="pending")
    confirmed = memory.remember(key=quotation.key).entry
    assert (confirmed.content, confirmed.status, confirmed.expires_at) == (SAID, "active", None)


def test_a_key_alone_makes_no_note_and_brings_none_back(memory):
    memory.forget("invoices")
    for key in ("unused", "invoices"):
        with pytest.raises(InputError, match="content is needed"):
            memory.remember(key=key, tags=["pinned"])


def test_a_write_that_changes_nothing_makes_no_version_and_counts_as_said_again(memory):
    memory.remember("Squash commits", "squash", type="rule")
    memory.remember("Squash all commits", "squash")
    with later(5):
        memory.remember("Answer briefly", "brief", type="rule")
    assert memory.summarize().index("Answer briefly") < memory.summarize().index("Squash")
    for _ in range(25):
        memory.remember("Squash all commits", "squash")
    assert [version.content for version in memory.history("squash")] == ["Squash all commits", "Squash commits"]
    assert memory.summarize().index("Squash") < memory.summarize().index("Answer briefly")


def test_new_tags_keep_a_pin_until_it_is_taken_off(memory):
    memory.remember(CEDAR, "cedar", tags=["pinned", "ops"])
    assert set(memory.remember(key="cedar", tags=["cache"]).entry.tags) == {"pinned", "cache"}
    assert memory.remember(key="cedar", tags=["-pinned"]).entry.tags == ("cache",)


def test_the_reply_says_if_an_expiry_went(memory):
    memory.remember(CEDAR, "cedar", ttl=9)
    assert "no longer expires" not in command("remember", "--key", "cedar", "--type", "config")
    assert "no longer expires" in command("remember", MAPLE, "--key", "cedar")


@pytest.fixture
def rates(tmp_path, monkeypatch):
    """A file in the current repository, and a note that names it and one that was never there."""
    run(["git", "init", tmp_path / "shop"]).ok()
    monkeypatch.chdir(tmp_path / "shop")
    monkeypatch.setenv("PATH", "")  # so there is no git to run
    path = tmp_path / "shop" / "src" / "rates.py"
    path.parent.mkdir()
    path.touch()
    here("remember", "Tax rates are in `src/rates.py`, not in src/tax.py.", "--key", "rates").ok()
    return path


def everywhere_shown(folder):
    commands = ["recall", "rates"], ["search", "tax rates"], ["list"], ["summarize"]
    told = [briefing(folder), reminder(folder, "Where are the tax rates?")]
    return [*(here(*words).ok().stdout for words in commands), *told]


def test_a_note_is_marked_wherever_it_is_shown_while_its_file_is_gone(rates):
    assert not any("no longer" in text for text in everywhere_shown(rates.parents[1]))
    rates.unlink()
    for text in everywhere_shown(rates.parents[1]):
        assert "tax.py no" not in line_with(GONE, text)
    rates.touch()
    assert not any("no longer" in text for text in everywhere_shown(rates.parents[1]))


def test_a_note_whose_file_is_gone_is_offered_for_review_once(rates):
    assert here("review", "--json").json()["batch"] is None
    rates.unlink()
    batch = here("review", "--json").json()
    assert [(note["key"], note["remark"]) for note in batch["notes"]] == [("rates", GONE)]
    here("review", "--batch", batch["batch"], "--changes", "[]").ok()
    assert here("review", "--json").json()["batch"] is None


def test_a_corrected_note_loses_the_mark(rates):
    rates.unlink()
    here("remember", "Tax rates left src/rates.py for the database.", "--key", "rates").ok()
    assert "no longer exists" not in here("recall", "rates").ok().stdout


def test_files_are_not_looked_for_in_another_repository(rates, tmp_path):
    (tmp_path / "blog" / ".git").mkdir(parents=True)
    assert "no longer" not in here("recall", "[shop:rates]", cwd=tmp_path / "blog").ok().stdout


def test_a_server_does_not_judge_a_caller_s_files_by_its_own_disk(rates, start_server):
    server = start_server(cwd=rates.parents[1])
    rates.unlink()
    assert "no longer" not in server.post("/api/recall", {"key": "rates"}, {"Memory-Project": "shop"}).text
