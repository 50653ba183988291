"""What the answer to a review may change, what it keeps as evidence, and how it is undone."""

import pytest

from memory_mcp import ConflictError, InputError, NotFoundError
from support.chat import DAY, everything_on_disk
from support.product import here
from support.reviewing import NOTE, SAID, answer, later, review, say, shop, waiting
from support.talks import briefing, day, notes, quotations, reminder, talk

OLD = "Default exports are fine in this repo"
TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3
EXPORTS = {"key": "exports", "content": NOTE}


@pytest.fixture
def memory():
    with shop() as memory:
        yield memory


@pytest.fixture
def batch(memory):
    """One message, and the note `old`, which it contradicts. The note `far` is not shown."""
    memory.remember(OLD, "old")
    say(memory, SAID)
    batch = memory.review()
    memory.remember("Invoices are numbered by year", "far")
    return batch


def recalled(key):
    return here("recall", f"[shop:{key}]").ok().stdout


def test_a_change_takes_remember_s_arguments(memory, batch):
    fields = {"type": "rule", "details": "Bundlers rename them.", "keywords": ["导出"], "tags": ["style"]}
    result = answer(memory, batch, {**EXPORTS, **fields, "replaces": ["old"]})
    note = memory.recall("exports")
    assert result["saved"] == [note.address] and (note.namespace, note.source) == ("shop", "review")
    assert (note.type, note.details, note.keywords, note.tags) == ("rule", fields["details"], ("导出",), ("style",))
    assert OLD not in memory.summarize() and NOTE in memory.summarize()


def test_a_note_of_the_batch_can_be_corrected_or_forgotten(memory, batch):
    answer(memory, batch, {"key": "old", "content": NOTE})
    assert [version.content for version in memory.history("old")] == [NOTE, OLD]
    say(memory, "Exports no longer matter here.")
    assert review(memory, {"forget": True, "key": "old"})["forgotten"] == ["[shop:old]"]
    assert NOTE not in memory.summarize()


def test_a_note_stays_in_the_project_unless_it_names_the_user_s_namespace(memory, batch):
    changes = {**EXPORTS, "type": "preference"}, {"key": "brief", "content": "Be brief", "namespace": "default"}
    assert answer(memory, batch, *changes)["saved"] == ["[shop:exports]", "[default:brief]"]


def test_an_empty_list_is_a_good_answer(memory, batch):
    before = notes(memory)
    assert answer(memory, batch)["saved"] == []
    assert (notes(memory), waiting(memory), memory.review()["messages"]) == (before, 0, [])


def test_answering_twice_does_no_harm(memory, batch):
    answer(memory, batch, {"content": NOTE})
    before = notes(memory)
    assert answer(memory, batch, {"content": "Something else"}, {"forget": True, "key": "old"})["repeated"]
    assert notes(memory) == before


REFUSED = {
    "no source": ({"key": "bad", "content": "x y", "from": None}, r"\(bad\).*`from`"),
    "a source outside the batch": ({"key": "bad", "content": "x y", "from": 9999}, r"\(bad\).*9999"),
    "a note outside the batch as source": ({"content": "x y", "from": "far"}, r"\(x y\).*`from`"),
    "changing a note outside the batch": ({"key": "far", "content": "x y"}, "not in this batch"),
    "forgetting one": ({"key": "far", "forget": True}, "not in this batch"),
    "replacing one": ({"content": "x y", "replaces": ["far"]}, "not in this batch"),
    "one by its address": ({"key": "[shop:far]", "content": "x y"}, "not in this batch"),
    "another project": ({"content": "x y", "namespace": "blog"}, "namespace"),
    "another project by address": ({"key": "[blog:x]", "content": "x y"}, "namespace"),
    "a pin": ({"content": "x y", "tags": ["Pinned"]}, "pins nothing"),
    "a pin on a saved note": ({"key": "old", "tags": ["pinned"]}, "pins nothing"),
    "a purge": ({"key": "old", "forget": True, "purge": True}, "purge"),
    "a secret": ({"content": f"The token is {TOKEN}"}, "secret"),
    "a secret in the details": ({"content": "x y", "details": {"token": TOKEN}}, "secret"),
    "a secret as a keyword": ({"content": "x y", "keywords": [TOKEN]}, "secret"),
    "a secret as the key": ({"content": "x y", "key": TOKEN}, "secret"),
    "a forged message": ({"content": "x y", "type": "message"}, "must be a note"),
    "no text": ({"key": "new"}, "content"),
    "forgetting without a key": ({"forget": True}, "key"),
}


@pytest.mark.parametrize(("change", "reason"), REFUSED.values(), ids=list(REFUSED))
def test_one_bad_change_is_named_and_nothing_is_saved(memory, batch, db, change, reason):
    before = notes(memory)
    with pytest.raises(InputError, match=f"Change 2 .*{reason}.*Nothing was saved") as refusal:
        answer(memory, batch, EXPORTS, change)
    assert (notes(memory), waiting(memory)) == (before, 1)
    assert TOKEN not in str(refusal.value) and TOKEN.encode() not in everything_on_disk(db.parent)
    assert answer(memory, batch, EXPORTS)["saved"] == ["[shop:exports]"], "it can be answered again"


@pytest.mark.parametrize("changes", ["text", [None], ["text"], [[]], [{"from": {}}], [{"from": [[1]], "content": 3}]])
def test_changes_of_the_wrong_shape_are_refused(memory, batch, changes):
    with pytest.raises(InputError):
        memory.review(batch["batch"], changes)
    assert waiting(memory) == 1


def test_a_forget_that_is_false_forgets_nothing(memory, batch):
    answer(memory, batch, {"key": "old", "content": NOTE, "forget": False})
    assert memory.recall("old").content == NOTE


@pytest.mark.parametrize("change", [{"content": NOTE}, {"forget": True}])
@pytest.mark.parametrize("meanwhile", ["edit", "forget", "pin"])
def test_a_note_that_has_changed_since_is_left_alone(memory, batch, change, meanwhile):
    if meanwhile == "forget":
        memory.forget("old")
    else:
        memory.remember(key="old", **({"content": "Mine"} if meanwhile == "edit" else {"tags": ["pinned"]}))
    before = memory.history("old")
    with pytest.raises(ConflictError, match="changed since"):
        answer(memory, batch, {"key": "old", **change})
    assert memory.history("old") == before


def test_a_message_that_was_purged_meanwhile_is_no_source(memory, batch):
    memory.purge(memory.list(type="message")[0].address)
    say(memory, "Something said afterwards, which may take its place in the file.")
    with pytest.raises((InputError, NotFoundError)):
        answer(memory, batch, EXPORTS)


def test_a_message_that_was_forgotten_meanwhile_does_not_come_back_as_evidence(memory, batch):
    memory.forget(memory.list(type="message")[0].address)
    with pytest.raises((InputError, ConflictError, NotFoundError)):
        answer(memory, batch, EXPORTS)
    assert "exports" not in [entry.key for entry in memory.list()]


def test_recall_shows_the_words_and_their_date_after_the_message_has_expired(memory, tmp_path):
    talk(tmp_path / "shop", SAID, days_ago=5)
    review(memory, EXPORTS)
    evidence = f"From:\n- {day(5)} “{SAID}”"
    assert evidence in recalled("exports")
    with later(200 * DAY):
        shop(upkeep=True, backup_hours=0).close()
    with later(208 * DAY):
        shop(upkeep=True, backup_hours=0).close()
        assert (memory.stats()["expired"], memory.list(type="message")) == (0, [])
        assert evidence in recalled("exports")


@pytest.mark.parametrize("days", [0, 200])
def test_purging_the_note_takes_its_words_along(memory, batch, db, days):
    answer(memory, batch, EXPORTS)
    with later(days * DAY):
        memory.purge("exports")
    assert b"Never use default" not in everything_on_disk(db.parent)


def test_purging_the_message_takes_its_words_from_the_note(memory, batch, db):
    answer(memory, batch, EXPORTS)
    memory.purge(memory.list(type="message")[0].address)
    assert NOTE in recalled("exports") and b"Never use default" not in everything_on_disk(db.parent)


def test_a_key_alone_adds_the_words_and_makes_no_version(memory, batch):
    answer(memory, batch, {"key": "old"})
    assert len(memory.history("old")) == 1 and SAID in recalled("old")


def test_one_step_undoes_a_whole_batch(memory):
    for key in ("changed", "forgotten", "replaced"):
        memory.remember(f"The {key} one is about exports", key)
    say(memory, SAID)
    before, told = sorted(notes(memory)), memory.summarize()
    changes = {"key": "changed", "content": "x y"}, {"key": "forgotten", "forget": True}
    result = review(memory, *changes, {**EXPORTS, "replaces": "replaced"})
    assert memory.undo(result["batch"])["skipped"] == 0
    assert sorted(notes(memory)) == before
    assert quotations(memory.summarize()) == quotations(told) == [SAID]


def test_undoing_spares_what_was_changed_afterwards(memory, batch):
    answer(memory, batch, EXPORTS, {"key": "old", "forget": True})
    memory.remember("Mine now", "exports")
    assert memory.undo(batch["batch"])["skipped"] == 1
    assert (memory.recall("exports").content, memory.recall("old").content) == ("Mine now", OLD)


@pytest.fixture
def pinned(memory):
    memory.remember(OLD, "old", tags=["pinned"])
    say(memory, SAID)
    return memory.review()


def proposal_in(memory):
    (proposal,) = [entry for entry in memory.list(status="pending") if entry.source == "review"]
    return proposal


@pytest.mark.parametrize(
    "change",
    [
        {"key": "old", "content": NOTE},
        {"key": "old", "forget": True},
        {"key": "old", "tags": ["-pinned"]},
        {"key": "old", "ttl": 1},
        {**EXPORTS, "replaces": "old"},
    ],
)
def test_a_change_to_a_pinned_note_waits_for_the_user(memory, pinned, change):
    before = memory.recall("old")
    assert answer(memory, pinned, change)["proposed"] == [proposal_in(memory).address]
    assert memory.history("old") == [before]
    memory.forget(proposal_in(memory).address)
    assert memory.history("old") == [before] and OLD in memory.summarize()


def test_confirming_a_proposal_changes_the_pinned_note(memory, pinned):
    answer(memory, pinned, {"key": "old", "content": NOTE})
    assert NOTE not in memory.summarize()
    memory.remember(key=proposal_in(memory).address)
    assert (memory.recall("old").content, memory.recall("old").tags) == (NOTE, ("pinned",))
    assert notes(memory) == [("shop", NOTE)] and SAID in recalled("old")


def test_confirming_a_proposal_to_forget_forgets_it(memory, pinned):
    answer(memory, pinned, {"key": "old", "forget": True})
    memory.remember(key=proposal_in(memory).address)
    assert notes(memory) == []


def test_a_quotation_that_was_passed_over_is_told_again_only_if_it_is_said_again(memory, tmp_path):
    folder, prompt = tmp_path / "shop", "May I use default exports here?"
    talk(folder, SAID, "Understood.", days_ago=2)
    assert SAID in briefing(folder) and SAID in reminder(folder, prompt)
    review(memory)
    assert SAID not in briefing(folder) + reminder(folder, prompt)
    talk(folder, SAID, "Understood.")
    assert quotations(briefing(folder)) == [SAID]
