"""The `forget` command with a filter counts first, acts only when told to, and is undone by one `rollback`."""

import os
import re
import subprocess

import pytest

from memory_mcp import Memory
from support.chat import messages
from support.importing import write
from support.notebook import folder_of, held, report_of
from support.product import CACHED, PATIENCE, here
from support.reading import exported, keys
from support.talks import briefing, entry_with, talk

STORED = [
    {"namespace": "shop", "key": "a", "content": "Queues use SQS", "type": "decision", "tags": ["infra", "old"]},
    {"namespace": "shop", "key": "b", "content": "The port is 8080", "tags": ["infra"]},
    {"namespace": "博客", "key": "c", "content": "用Hugo生成", "type": "decision", "tags": ["旧"]},
    {"namespace": "default", "key": "d", "content": "Takes tea", "tags": ["old"]},
]


@pytest.fixture
def stored(memory):
    memory.import_entries(STORED)
    return memory


def left(memory):
    return "".join(sorted(keys(memory.list())))


def forget(*flags, **options):
    """Forget for real, and return the batch that the reply names."""
    return re.search(r"rollback --batch ([\w-]+)", here("forget", *flags, "--yes", **options).ok().stdout)[1]


def undo(batch, *flags):
    return here("rollback", "--batch", batch, *flags)


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        (["--namespace", "shop"], "cd"),
        (["--namespace", "博客"], "abd"),
        (["--namespace", "default"], "abc"),
        (["--tags", "old"], "bc"),
        (["--tags", "旧"], "abd"),
        (["--tags", "infra,old"], "bcd"),
        (["--type", "decision"], "bd"),
        (["--type", "decision", "--namespace", "shop"], "bcd"),
    ],
    ids=str,
)
def test_a_filter_takes_what_a_listing_shows(stored, flags, kept):
    batch = forget(*flags)
    assert left(stored) == kept
    undo(batch).ok()
    assert left(stored) == "abcd"


def test_it_counts_first_then_acts_and_is_undone(stored, way):
    stored.link("[shop:a]", "d")
    before = exported(stored)
    done = here("forget", "--namespace", "shop", *way)
    assert re.search(r"\b2 (memories|entries)", done.stdout + done.stderr) and "--yes" in done.stdout + done.stderr
    assert exported(stored) == before
    batch = forget("--namespace", "shop", *way)
    assert left(stored) == "cd"
    assert re.search(r"\b2\b", undo(batch, *way).ok().stdout)
    assert (stored.recall("[shop:a]").tags, len(stored.links("d"))) == (("infra", "old"), 1)


@pytest.mark.skipif(os.name != "posix", reason="needs a terminal")
@pytest.mark.parametrize(("answer", "kept"), [(b"y\n", "cd"), (b"n\n", "abcd"), (b"\n", "abcd"), (b"\x04", "abcd")])
def test_on_a_terminal_it_asks(stored, answer, kept):
    import pty

    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, answer)
        command = [*CACHED, "forget", "--namespace", "shop"]
        subprocess.run(command, stdin=terminal, stdout=terminal, stderr=terminal, timeout=PATIENCE)
        shown = os.read(keyboard, 10_000).decode()
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert re.search(r"\b2 (memories|entries)", shown) and "Traceback" not in shown
    assert left(stored) == kept


def test_a_yes_from_a_pipe_is_no_answer(stored):
    here("forget", "--namespace", "shop", stdin="y\n")
    assert left(stored) == "abcd"


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--namespace", ""],
        ["--tags", ""],
        ["--tags", ","],
        ["--tags", "[]"],
        ["--type", " "],
        ["--type", "null"],
        ["--imported-from", ""],
        ["", "--namespace", "shop"],
        ["--namespace", "shop", "--tags", ""],
        ["--namespace", "shop", "--purge"],
        ["d", "--type", "decision"],
    ],
    ids=str,
)
def test_an_empty_or_mixed_request_forgets_nothing(stored, flags):
    """An empty value is what a script sends when its variable is not set."""
    done = here("forget", *flags, "--yes")
    assert left(stored) == "abcd"
    assert done.returncode or "null" in flags


def test_a_key_with_a_namespace_is_still_one_memory(stored):
    here("forget", "a", "--namespace", "shop").ok()
    assert left(stored) == "bcd"


def test_a_filter_that_matches_nothing_says_so(stored):
    done = here("forget", "--tags", "absent", "--yes")
    assert re.search(r"(?i)\b(no|nothing|0)\b", done.stdout + done.stderr) and "--batch" not in done.stdout
    assert left(stored) == "abcd"


def test_the_tool_still_needs_a_key(stored, stdio):
    assert "key" in stdio.call_error("forget", namespace="shop")
    assert left(stored) == "abcd"


def test_more_than_a_page_is_forgotten_and_the_reply_is_short(memory):
    memory.import_entries(
        {"key": f"k{number}", "content": f"Note {number}", "tags": ["bulk"]} for number in range(1200)
    )
    assert len(here("forget", "--tags", "bulk").stdout) < 3_000
    batch = forget("--tags", "bulk")
    assert memory.list() == []
    undo(batch).ok()
    assert len(memory.list()) == 1200


# ---- By the file that they came from


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("vault/a.md", ["Beside", "From b"]),
        ("vault/家", ["Beside", "From a"]),
        ("vault", ["Beside"]),
        ("./vault/", ["Beside"]),
    ],
)
def test_a_file_or_a_folder(memory, tmp_path, way, given, kept):
    folder_of(tmp_path, {"vault/a.md": "- From a", "vault/家/b.md": "- From b", "vault-2/a.md": "- Beside"})
    for name in ("vault", "vault-2"):
        report_of(tmp_path / name, *way)
    forget("--imported-from", given, *way, cwd=tmp_path)
    assert held(memory) == kept


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("n.md", "- One\n- Two"),
        ("n.csv", "content\nOne\nTwo"),
        ("100%_n.json", '[{"memory": "One"}, {"content": "Two"}]'),
    ],
)
def test_a_file_of_any_format_even_if_it_is_gone(stored, tmp_path, name, content):
    path = write(tmp_path / name, content)
    assert report_of(path)["added"] == 2
    path.unlink()
    forget("--imported-from", path)
    assert left(stored) == "abcd"


def test_an_export_takes_only_what_it_added(stored, tmp_path):
    stored.export(tmp_path / "earlier.json")
    with Memory(":memory:", upkeep=False) as elsewhere:
        elsewhere.import_file(tmp_path / "earlier.json")
        elsewhere.remember("Added later", "e")
        elsewhere.export(tmp_path / "all.json")
    assert report_of(tmp_path / "all.json")["added"] == 1
    forget("--imported-from", tmp_path / "all.json")
    assert left(stored) == "abcd"


# ---- Undoing


def test_undoing_brings_back_its_own_batch_only(stored):
    stored.forget("[shop:b]")
    first, second = forget("--namespace", "shop"), forget("--type", "decision")
    undo(first).ok()
    assert left(stored) == "ad"
    undo(second).ok()
    assert left(stored) == "acd"


def test_undoing_twice_does_not_forget_again(stored):
    batch = forget("--namespace", "shop")
    undo(batch).ok()
    undo(batch)
    assert left(stored) == "abcd"


def test_undoing_spares_what_has_happened_since(stored):
    batch = forget("--tags", "infra")
    stored.remember("Queues use NATS", "[shop:a]")
    stored.purge("[shop:b]")
    undo(batch)
    assert held(stored, namespace="shop") == ["Queues use NATS"]


def test_undoing_spares_a_later_forgetting(stored):
    batch = forget("--tags", "infra")
    stored.rollback("[shop:a]")
    stored.forget("[shop:a]")
    undo(batch).ok()
    assert left(stored) == "bcd"


def test_an_unknown_batch_is_an_error(stored, way):
    done = undo("12345", *way)
    assert done.returncode and "12345" in done.stderr


def test_each_status_comes_back_as_it_was(stored):
    stored.link("[shop:a]", "[shop:b]", "replaces")
    stored.import_entries([{"namespace": "shop", "key": "p", "content": "A candidate", "status": "pending"}])

    def statuses():
        return [keys(stored.list(namespace="shop", status=status)) for status in ("active", "superseded", "pending")]

    batch = forget("--namespace", "shop")
    assert statuses() == [[], [], []]
    undo(batch).ok()
    assert statuses() == [["a"], ["b"], ["p"]]


def test_a_project_s_conversations_go_and_come_back_with_it(memory, tmp_path):
    texts = ["We decided to use Walrus for the order queue.", "Noted."]
    talk(shop := tmp_path / "shop", *texts)
    batch = forget("--namespace", "shop")
    assert "Walrus" not in briefing(shop)
    assert memory.search("Walrus") == messages(memory, "shop") == []
    undo(batch).ok()
    assert messages(memory, "shop") == texts
    assert entry_with("Walrus", memory, type="decision")
