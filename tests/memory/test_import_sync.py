"""`import --sync` makes the store follow a file or a folder, spares what was changed here, and can be undone."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_mcp import Memory
from support.importing import write
from support.notebook import folder_of, found, held, reply_to, report_of
from support.product import here
from support.reading import exported
from support.talks import entry_with
from support.transcripts import write_transcript

BEFORE = "# Ops\n- The port is 8080\n- 日志保留七天\n- Tag every release\n"
AFTER = "# Ops\n- The port is 9090\n- Tag every release\n"
FOLLOWED = ["Tag every release", "The port is 9090"]


def changes(report):
    return report["added"], report["updated"], report["retired"]


def batch_in(reply):
    return re.search(r"rollback --batch ([\w-]+)", reply)[1]


@pytest.fixture
def edited(tmp_path):
    """A file that was imported, and has been edited since."""
    report_of(write(tmp_path / "ops.md", BEFORE))
    return write(tmp_path / "ops.md", AFTER)


# ---- Following a file


def test_without_the_flag_nothing_goes_and_the_report_points_to_it(edited, memory, way):
    assert "--sync" in reply_to(edited, *way)
    assert held(memory) == ["Tag every release", "The port is 8080", "The port is 9090", "日志保留七天"]


def test_the_flag_is_not_mentioned_when_nothing_has_gone(tmp_path):
    assert "--sync" not in reply_to(write(tmp_path / "ops.md", BEFORE))
    assert "--sync" not in reply_to(write(tmp_path / "ops.md", BEFORE + "- Wrap at 100\n"))


def test_what_has_gone_from_the_file_is_retired(edited, memory, way):
    kept = entry_with("Tag every", memory)
    assert changes(report_of(edited, "--sync", *way)) == (1, 0, 2)
    assert held(memory) == FOLLOWED
    assert found(memory, "port") == ["The port is 9090"]
    assert entry_with("Tag every", memory) == kept
    assert changes(report_of(edited, "--sync", *way)) == (0, 0, 0)


def test_it_works_after_a_plain_import_too(edited, memory):
    report_of(edited)
    assert changes(report_of(edited, "--sync")) == (0, 0, 2)
    assert held(memory) == FOLLOWED


def test_the_report_names_what_it_retired_and_the_way_back(edited, memory, way):
    before, address = held(memory), entry_with("8080", memory).address
    reply = reply_to(edited, "--sync", *way)
    assert address in reply
    here("rollback", "--batch", batch_in(reply), *way).ok()
    assert set(held(memory)) >= set(before)


def test_a_dry_run_counts_and_changes_nothing(edited, memory, way):
    before = exported(memory)
    assert changes(report_of(edited, "--sync", "--dry-run", *way)) == (1, 0, 2)
    assert "--batch" not in reply_to(edited, "--sync", "--dry-run", *way)
    assert exported(memory) == before


def test_the_library(edited, memory):
    assert changes(memory.import_file(edited, sync=True)) == (1, 0, 2)
    assert held(memory) == FOLLOWED


def test_the_route(server, memory):
    server.post("/import?name=/notes/ops.md", BEFORE.encode())
    server.post("/import?name=/notes/home.md", b"- Water the plants")
    assert changes(server.post("/import?sync=true&name=/notes/ops.md", AFTER.encode()).json()) == (1, 0, 2)
    assert held(memory) == [*FOLLOWED, "Water the plants"]


def test_text_without_a_name_cannot_be_followed(server, memory):
    report_of("-", "--format", "markdown", stdin=BEFORE)
    assert "sync" in here("import", "-", "--format", "markdown", "--sync", stdin=AFTER).stderr
    assert server.post("/import?sync=true&format=markdown", AFTER.encode()).status == 400
    assert len(held(memory)) == 3


@pytest.mark.parametrize("spelling", ["ops.md", "./sub/../ops.md", "../link/ops.md"])
def test_a_file_is_the_same_under_any_spelling_of_its_path(tmp_path, memory, spelling):
    folder = folder_of(tmp_path / "notes", {"ops.md": BEFORE, "sub/x": ""})
    (tmp_path / "link").symlink_to(folder)
    report_of(folder / "ops.md")
    write(folder / "ops.md", AFTER)
    report_of(spelling, "--sync", cwd=folder)
    assert held(memory) == FOLLOWED


def test_text_that_returns_to_the_file_returns_to_the_store(edited, memory):
    report_of(edited, "--sync")
    report_of(write(edited, BEFORE), "--sync")
    assert held(memory) == ["Tag every release", "The port is 8080", "日志保留七天"]


@pytest.mark.parametrize("left", ["# Ops\n", f"<!--\n{BEFORE}-->\n"], ids=["a heading", "a comment"])
def test_a_file_that_was_emptied_retires_all(tmp_path, memory, left):
    report_of(write(tmp_path / "ops.md", BEFORE))
    assert report_of(write(tmp_path / "ops.md", left), "--sync")["retired"] == 3
    assert held(memory) == []


def test_a_file_that_cannot_be_read_retires_nothing(edited, memory):
    before = exported(memory)
    assert here("import", write(edited, "# Ops\n- un café".encode("cp1252")), "--sync").returncode
    assert here("import", write(edited, ""), "--sync").returncode
    edited.unlink()
    assert here("import", edited, "--sync").returncode
    assert exported(memory) == before


EDITS = {
    "a named note": ("a.md", "---\nname: port\n---\nThe port is {}"),
    "a keyed note": ("a.md", "---\nkey: port\n---\nThe port is {}"),
    "a dated note": ("a.md", "---\nkey: port\ndate: 2025-03-14\n---\nThe port is {}"),
    "properties": ("a.md", "---\nport: {}\n---\n"),
    "a description": ("a.md", "---\ndescription: on port {}\n---\nThe shop is up"),
    "a heading": ("a.md", "# Port {}\nThe shop is up"),
    "tags": ("a.md", "---\ntags: [port, p-{}]\n---\nThe shop is up"),
    "a table": ("a.csv", "content,tags\nThe port is {},ops\n"),
    "a table's tags": ("a.csv", "content,tags\nThe shop is up,p-{}\n"),
    "a keyed table": ("a.csv", "key,content\nport,The port is {}\n"),
    "JSON": ("a.json", '[{{"content": "The port is {}"}}]'),
    "keyed JSON": ("a.json", '[{{"key": "port", "content": "The port is {}"}}]'),
    "a graph": ("a.jsonl", '{{"type": "entity", "name": "Shop", "entityType": "app", "observations": ["port {}"]}}'),
}


@pytest.mark.parametrize("kind", EDITS)
def test_any_kind_of_file_is_followed(tmp_path, memory, kind):
    name, form = EDITS[kind]
    report_of(write(tmp_path / name, form.format(8080)))
    for port, gone in (("9090", "8080"), ("7070", "9090"), ("8080", "7070")):
        assert "--sync" in reply_to(write(tmp_path / name, form.format(port)), "--dry-run")
        report_of(tmp_path / name, "--sync")
        assert (len(memory.list()), len(found(memory, port)), found(memory, gone)) == (1, 1, [])
    assert changes(report_of(tmp_path / name, "--sync")) == (0, 0, 0)


@pytest.mark.parametrize(
    "again", ["**Steps**:\n1. Cut the power", "**Steps**:\n\n1.  Cut the  power", "**Steps**:\n\n1. Cut the\npower"]
)
def test_notes_that_differ_only_in_spacing_settle(tmp_path, again):
    path = write(tmp_path / "a.md", f"# Faults\n\n**Steps**:\n\n1. Cut the power\n\n**Case**: smoke\n\n{again}\n")
    assert report_of(path)["notes"] == []
    assert changes(report_of(path, "--sync")) == (0, 0, 0)


def test_a_decision_follows_its_status(tmp_path, memory):
    for status, active in (("accepted", 1), ("superseded by 2", 0), ("accepted", 1)):
        report_of(write(tmp_path / "1.md", f"---\nstatus: {status}\n---\nOrders are in MongoDB."), "--sync")
        assert len(found(memory, "MongoDB")) == active


# ---- What is spared


@pytest.mark.parametrize("change", [{"content": "The port is 8081"}, {"content": "The port is 8080", "tags": ["keep"]}])
def test_a_memory_that_was_changed_here_stays_and_is_named(edited, memory, change):
    entry = memory.remember(key=entry_with("8080", memory).address, **change).entry
    assert entry.address in reply_to(edited, "--sync")
    report_of(edited, "--sync")
    assert held(memory) == sorted([*FOLLOWED, change["content"]])


def test_nor_is_it_put_back_as_the_file_has_it(edited, memory):
    memory.remember("Tag and sign every release", entry_with("Tag every", memory).address)
    report_of(edited, "--sync")
    assert held(memory) == ["Tag and sign every release", "The port is 9090"]


def test_a_change_on_both_sides_is_a_conflict(tmp_path, memory):
    report_of(write(tmp_path / "a.md", "---\nkey: port\n---\nThe port is 8080"))
    memory.remember("The port is 8081", "port")
    report = report_of(write(tmp_path / "a.md", "---\nkey: port\n---\nThe port is 9090"), "--sync")
    assert (report["conflicts"], held(memory)) == (["[default:port]"], ["The port is 8081"])


def test_reading_or_linking_is_no_change(edited, memory):
    address = entry_with("8080", memory).address
    memory.recall(address)
    memory.link(address, entry_with("Tag every", memory).address)
    assert report_of(edited, "--sync")["retired"] == 2


def test_what_was_forgotten_here_stays_forgotten(edited, memory):
    memory.forget(entry_with("Tag every", memory).address)
    report_of(edited, "--sync")
    assert held(memory) == ["The port is 9090"]


def test_what_was_replaced_here_stays_replaced(edited, memory):
    new = memory.remember("Releases are tagged by CI").entry
    memory.link(new.address, entry_with("Tag every", memory).address, "replaces")
    report_of(edited, "--sync")
    assert held(memory) == ["Releases are tagged by CI", "The port is 9090"]


def test_other_files_and_saved_notes_are_untouched(edited, memory, tmp_path):
    memory.remember("The port is 8080", "mine", source="ops.md")
    for name in ("other/ops.md", "ops.md.old.md"):
        report_of(write(tmp_path / name, f"- Kept in {name}"))
    report_of(edited, "--sync")
    assert held(memory) == ["Kept in ops.md.old.md", "Kept in other/ops.md", *sorted([*FOLLOWED, "The port is 8080"])]


@pytest.mark.parametrize("dropped_from", ["CLAUDE.md", "AGENTS.md"])
def test_a_rule_that_another_file_still_has_stays(tmp_path, memory, dropped_from):
    for name in ("CLAUDE.md", "AGENTS.md"):
        report_of(write(tmp_path / name, BEFORE))
    report_of(write(tmp_path / dropped_from, AFTER), "--sync")
    assert "日志保留七天" in held(memory)


def test_a_file_imported_into_two_namespaces_is_followed_in_the_one_that_is_named(tmp_path, memory):
    for namespace in ("shop", "blog"):
        report_of(write(tmp_path / "ops.md", BEFORE), "--namespace", namespace)
    report_of(write(tmp_path / "ops.md", AFTER), "--sync", "--namespace", "shop")
    assert held(memory, namespace="shop") == FOLLOWED
    assert len(held(memory, namespace="blog")) == 3


# ---- Folders

VAULT = {"ops.md": BEFORE, "家/植物.md": "- 每周浇一次水", "old.md": "- Deploy by FTP"}


@pytest.fixture
def vault(tmp_path):
    report_of(folder := folder_of(tmp_path / "vault", VAULT))
    return folder


def test_a_folder_loses_its_deleted_files(vault, memory, tmp_path, way):
    report_of(folder_of(tmp_path / "vault-2", {"a.md": "- From next door"}))
    (vault / "old.md").unlink()
    write(vault / "ops.md", AFTER)
    assert changes(report_of(vault, "--sync", *way)) == (1, 0, 3)
    assert held(memory) == ["From next door", *FOLLOWED, "每周浇一次水"]


@pytest.mark.parametrize("part", ["ops.md", "家"])
def test_a_part_of_a_folder_is_followed_by_itself(vault, memory, part):
    before = held(memory)
    assert "--sync" not in reply_to(vault / part)
    assert changes(report_of(vault / part, "--sync")) == (0, 0, 0)
    assert held(memory) == before
    folder_of(vault, {"ops.md": AFTER, "家/植物.md": "- 每天浇水"})
    report_of(vault / part, "--sync")
    assert ("The port is 8080" in held(memory), "每周浇一次水" in held(memory)) == (part != "ops.md", part != "家")


def test_a_folder_spares_a_file_in_it_that_only_imports_by_name(vault, memory):
    for name, content in {"n.csv": "content\nFrom a table", ".x/n.md": "From hiding"}.items():
        report_of(write(vault / name, content))
    assert report_of(vault, "--sync")["retired"] == 0


def test_a_folder_follows_a_file_that_was_imported_alone(edited, memory):
    report_of(edited.parent, "--sync")
    assert held(memory) == FOLLOWED


def test_the_second_file_with_the_same_words_adds_no_copy_alone(tmp_path, memory):
    report_of(folder := folder_of(tmp_path / "team", dict.fromkeys(["ops.md", "web/web.md"], "Meets on Mondays")))
    for name in ("ops.md", "web/web.md", "web", "."):
        assert changes(report_of(folder / name, "--sync")) == (0, 0, 0), name


def test_transcripts_beside_notes_retire_none_of_them(vault, memory, tmp_path):
    write_transcript(vault / "chat.jsonl", "claude-code", tmp_path / "shop", ["hello"])
    assert report_of(vault, "--sync")["retired"] == 0


def test_a_renamed_file_leaves_one_copy(vault, memory):
    before = held(memory)
    (vault / "ops.md").rename(vault / "running.md")
    report_of(vault, "--sync")
    assert held(memory) == before
    report_of(write(vault / "running.md", AFTER), "--sync")
    assert found(memory, "port") == ["The port is 9090"]


def test_a_moved_folder_adds_no_copies_and_is_followed_from_then_on(vault, memory, tmp_path):
    moved = vault.rename(tmp_path / "moved")
    assert report_of(moved, "--sync")["added"] == 0
    write(moved / "ops.md", AFTER)
    report_of(moved, "--sync")
    assert found(memory, "port") == ["The port is 9090"]


def test_a_file_is_still_followed_after_an_export_and_a_rename(edited, memory, tmp_path):
    memory.export(tmp_path / "all.json")
    elsewhere = ("--db", tmp_path / "other.db")
    report_of(tmp_path / "all.json", *elsewhere)
    here("rename", "default", "ops", *elsewhere).ok()
    assert report_of(write(edited, BEFORE), "--namespace", "ops", *elsewhere)["added"] == 0
    assert changes(report_of(write(edited, AFTER), "--sync", "--namespace", "ops", *elsewhere)) == (1, 0, 2)


RULES = st.lists(st.sampled_from(["Wrap at 100", "Use tabs", "Sign tags", "先跑测试"]), unique=True)


@given(st.lists(st.tuples(RULES, RULES, st.booleans()), min_size=1, max_size=4))
def test_after_any_edits_the_store_says_what_the_folder_says(tmp_path_factory, rounds):
    folder = tmp_path_factory.mktemp("vault")
    with Memory(":memory:", upkeep=False) as memory:
        for first, second, sync in rounds:
            for name, rules in (("a.md", first), ("b.md", second)):
                write(folder / name, "# Rules\n" + "".join(f"- {rule}\n" for rule in rules))
            memory.import_file(folder, sync=sync)
        memory.import_file(folder, sync=True)
        assert held(memory) == sorted(first + second)
        assert changes(memory.import_file(folder, sync=True)) == (0, 0, 0)


def test_a_file_is_followed_in_its_namespace_though_that_is_not_named_again(tmp_path, memory):
    report_of(write(tmp_path / "ops.md", BEFORE), "--namespace", "team")
    report_of(write(tmp_path / "ops.md", AFTER), "--sync")
    assert held(memory) == held(memory, namespace="team") == FOLLOWED


def test_namespaces_that_are_left_out_are_not_retired(tmp_path, memory):
    path = write(tmp_path / "all.json", json.dumps([{"content": name, "namespace": name} for name in ("blog", "shop")]))
    report_of(path)
    assert report_of(path, "--only", "shop", "--sync")["retired"] == 0


def test_what_a_rollback_brought_back_follows_its_file_again(edited, memory):
    reply = here("forget", "--imported-from", edited, "--yes").ok().stdout
    here("rollback", "--batch", batch_in(reply)).ok()
    report_of(edited, "--sync")
    assert held(memory) == FOLLOWED


# ---- Entries that meet


def export_of(tmp_path, entries, **lists):
    return write(tmp_path / "all.json", json.dumps({"version": 1, "entries": entries, **lists}))


PORTS = [
    {"namespace": name, "key": "port", "content": f"The {name} is on {port}", "updatedAt": f"2025-03-{day}T00:00:00Z"}
    for name, port, day in (("shop", 8080, 14), ("blog", 9090, 15), ("wiki", 7070, 13))
]


@pytest.mark.parametrize("flags", [[], ["--overwrite"], ["--sync"]], ids=str)
def test_memories_that_a_namespace_brings_to_one_key_are_all_kept(tmp_path, memory, way, flags):
    flags = ["--namespace", "all", *flags, *way]
    assert changes(report_of(export_of(tmp_path, PORTS), *flags)) == (3, 0, 0)
    before = exported(memory)
    for entries in (PORTS, PORTS[::-1]):
        report = report_of(export_of(tmp_path, entries), *flags)
        assert (*changes(report), report["conflicts"]) == (0, 0, 0, [])
    assert exported(memory) == before
    assert held(memory, namespace="all") == sorted(entry["content"] for entry in PORTS)


def test_each_of_them_keeps_its_links_and_its_history(tmp_path, memory):
    with Memory(":memory:", upkeep=False) as source:
        for name in ("shop", "blog"):
            for text in ("was elsewhere", "has a port"):
                source.remember(f"The {name} {text}", f"[{name}:port]")
            source.remember(f"The {name} has a proxy", f"[{name}:{name}-proxy]")
            source.link(f"[{name}:{name}-proxy]", f"[{name}:port]")
        source.export(tmp_path / "all.json")
    report_of(tmp_path / "all.json", "--namespace", "all")
    for name in ("shop", "blog"):
        (link,) = memory.links(f"[all:{name}-proxy]")
        versions = [version.content for version in memory.history(link.target.address)]
        assert versions == [f"The {name} has a port", f"The {name} was elsewhere"]


def test_two_files_of_a_folder_that_give_one_key_are_both_kept(tmp_path, memory):
    files = {f"{name}.md": f"---\nkey: port\n---\nThe {name} has a port" for name in ("shop", "blog")}
    assert [report_of(folder_of(tmp_path / "vault", files))["added"] for _ in range(2)] == [2, 0]


@pytest.mark.parametrize(("day", "flags"), [("2125-01-01", []), ("2020-01-01", ["--overwrite"])])
def test_the_report_names_what_it_replaced(tmp_path, memory, way, day, flags):
    memory.remember("stored", "[shop:port]")
    path = export_of(tmp_path, [{**PORTS[0], "updatedAt": day}, PORTS[1]])
    assert "[shop:port]" in reply_to(path, "--dry-run", *flags, *way)
    assert report_of(path, *flags, *way)["replaced"] == ["[shop:port]"]
