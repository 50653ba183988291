"""Markdown notes become memory-sized entries, and memories become a Markdown file that can be read back."""

import io
import json
from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_mcp import Memory
from support.importing import count_readable, damaged_copies, read, refusal, write

NOTES = """\
# Atlas

A routing service
for parcels.

## Style
- Indent with tabs
- 注释用中文
  - 包括文档字符串

Never do these:

- Push to main
- Skip the tests

## Release

1. Tag the commit
2. Run the script

   ```sh
   # not a heading

   ./release
   ```

<!-- reviewed in March -->

### Ports ###

The defaults are below.

| Name | Port |
|---|---|
| api | 8080 |
"""
MOMENT = datetime(2025, 3, 14, 9, 30, tzinfo=timezone.utc)
MARKDOWN = ("--format", "markdown")
LATER = MOMENT.replace(year=2125)


@pytest.fixture
def notes(tmp_path):
    """The entries of a file whose name says nothing of its subject."""
    return lambda content, name="upload", **options: read(write(tmp_path / name, content), format="markdown", **options)


def titled(entries):
    return [(entry.get("meta", {}).get("title"), entry["content"]) for entry in entries]


def keys(entries):
    return {entry["key"] for entry in entries}


# ---- Notes


def test_notes_are_split_where_they_stand_alone(notes):
    assert titled(notes(NOTES)) == [
        ("Atlas", "A routing service\nfor parcels."),
        ("Atlas > Style", "Indent with tabs"),
        ("Atlas > Style", "注释用中文\n- 包括文档字符串"),
        ("Atlas > Style", "Never do these:\n\n- Push to main\n- Skip the tests"),
        (
            "Atlas > Release",
            "1. Tag the commit\n2. Run the script\n\n   ```sh\n   # not a heading\n\n   ./release\n   ```",
        ),
        ("Atlas > Release > Ports", "The defaults are below.\n\n| Name | Port |\n|---|---|\n| api | 8080 |"),
    ]


def test_underlined_headings_and_nested_fences(notes):
    code = "````md\n```\n# inner\n```\n````"
    assert titled(notes(f"Atlas\n=====\nStyle\n-----\n{code}\n\n***\n\nLast.")) == [
        ("Atlas > Style", code),
        ("Atlas > Style", "Last."),
    ]


@pytest.mark.parametrize(
    "content",
    [NOTES.replace("\n", "\r\n"), NOTES.replace("\n", " \n"), NOTES.rstrip(), "\ufeff" + NOTES],
    ids=["CRLF", "spaces", "no last line end", "BOM"],
)
def test_the_way_a_file_was_saved_changes_nothing(notes, content):
    assert notes(content) == notes(NOTES, "CLAUDE.md")


@pytest.mark.parametrize("encoding", ["utf-16", "gb18030"])
def test_a_named_encoding_holds_for_a_whole_folder(notes, tmp_path, encoding):
    write(tmp_path / "vault" / "a.md", NOTES.encode(encoding))
    assert titled(read(tmp_path / "vault", encoding=encoding)) == titled(notes(NOTES))


@pytest.mark.parametrize("opening", ["[![ci](a.svg)](b)", "[[Index]]", "[2025-03-14] Met ops", "{{date}}", "[ ] Call"])
def test_notes_may_open_with_a_bracket(notes, opening):
    assert titled(notes(f"{opening}\n\n# Atlas\nText")) == [(None, opening), ("Atlas", "Text")]


def test_plain_prose_is_a_note_for_each_paragraph(notes):
    assert titled(notes("One fact.\n\nAnother.", "facts.txt")) == [(None, "One fact."), (None, "Another.")]


@pytest.mark.parametrize("indent", ["\t", "  "])
def test_a_heading_may_be_a_bullet_as_logseq_writes_it(notes, indent):
    page = (
        f"## March\n{indent}- All whole\n- ## April\n{indent}- Six cracked\n{indent}- ### Cause\n{indent * 2}- Damp\n"
    )
    assert [(title, text.strip("\t -")) for title, text in titled(notes(page))] == [
        ("March", "All whole"),
        ("April", "Six cracked"),
        ("April > Cause", "Damp"),
    ]


def test_keys_survive_edits_elsewhere(notes):
    edited = NOTES.replace("## Style\n", "## Setup\n- Run make\n\n## Style\n- Wrap at 100\n").replace("8080", "9090")
    before, after = notes(NOTES), notes(edited)
    assert keys(before) - keys(after) == {before[-1]["key"]}
    assert before[1]["key"].startswith("style-indent-tabs-")


def test_two_projects_with_the_same_headings_do_not_collide(notes):
    assert not keys(notes("## Tests\n- Run the tests with make")) & keys(notes("## Tests\n- Run the tests with tox"))


def test_a_long_passage_is_split_without_loss(notes):
    lines = [f"Sentence number {number} of a passage without blank lines." for number in range(300)]
    contents = [entry["content"] for entry in notes("\n".join(["# Log", *lines]))]
    assert max(map(len, contents)) < 2200
    assert "\n".join(contents).split("\n") == lines


def test_front_matter_applies_to_every_note(notes):
    head = 'title: "Runbook"\ntags:\n  - ops\n  - 运维\ntype: Reference\nstatus: draft\ndate: 2025-03-14T09:30Z'
    first, second = notes(f"---\n{head}\n---\n- Restart nightly\n- Page on errors")
    assert first["meta"] == {"title": "Runbook", "status": "draft"}
    assert (second["tags"], second["type"], second["createdAt"]) == (["ops", "运维"], "reference", MOMENT)
    assert "status" not in second


def test_a_short_file_that_names_itself_is_one_memory(notes):
    body = "Use the real database.\n\n**Why:** mocks hid a bad migration."
    [entry] = notes(f"---\nname: No mocks\ntags: [tests, 'db']\ndate: 03/04/2025\n---\n\n{body}\n")
    assert (entry["content"], entry["tags"], entry["meta"]["title"]) == (body, ["tests", "db"], "No mocks")
    assert entry["meta"]["date"] == "03/04/2025"
    assert keys(notes(f"---\nkey: no-mocks\n---\n{body}")) == {"no-mocks"}


def test_prose_between_rules_is_not_front_matter(notes):
    assert titled(notes("---\nKeep this sentence.\n\n---\nAnd this.")) == [
        (None, "Keep this sentence."),
        (None, "And this."),
    ]


def test_imported_notes_are_found_by_heading_and_only_new_ones_are_added(cli, memory, tmp_path):
    assert cli("import", write(tmp_path / "CLAUDE.md", NOTES), "--namespace", "atlas", "--json").json()["added"] == 6
    assert "8080" in memory.search("ports", namespace="atlas")[0].entry.content
    report = cli(
        "import", "-", *MARKDOWN, "--namespace", "atlas", "--json", stdin=NOTES + "\n- Logs go to stderr\n"
    ).json()
    assert (report["added"], report["skipped"], report["conflicting"]) == (1, 6, 0)


# ---- Folders


def test_a_folder_gives_its_markdown_files(tmp_path):
    for name in ("ops.md", "teams/web.MD", ".git/a.md", "node_modules/b/README.md", "logo.png"):
        write(tmp_path / name, "Meets on Mondays")
    write(tmp_path / "empty.md", "")
    entries = read(tmp_path)
    assert [(entry["source"], entry["meta"]["title"]) for entry in entries] == [
        ("ops.md", "ops"),
        ("teams/web.MD", "teams/web"),
    ]
    assert len(keys(entries)) == 2
    assert sorted(read(tmp_path, "notes")) == [
        "Left out 1 file that is neither Markdown nor a transcript. See logo.png.",
        "Left out 1 file with no text to import, apart from any headings. See empty.md.",
        "Left out 1 item that is hidden, linked or installed. See node_modules.",
    ]


def test_a_file_has_the_same_keys_alone_and_in_its_folder(notes, tmp_path):
    assert keys(notes(NOTES, "CLAUDE.md")) == keys(read(tmp_path))


def test_a_folder_names_its_bad_file(tmp_path):
    assert "holds no Markdown" in refusal(tmp_path)
    write(tmp_path / "a.md", "# Menu\nun café".encode("cp1252"))
    assert refusal(tmp_path).startswith("a.md: The file is not UTF-8")


# ---- Export


def entry_with(**fields):
    return {"namespace": "shop", "key": "cache", "content": "Text", "updatedAt": MOMENT.isoformat(), **fields}


def exported(*entries):
    with Memory(":memory:", upkeep=False) as memory:
        memory.import_entries(entries)
        memory.export(file := io.BytesIO(), format="markdown")
    return file.getvalue().decode()


def test_the_export_reads_well():
    assert exported(entry_with(tags=("a", "b"), meta={"title": "缓存"}, content="One\n\n# Two")) == (
        "<!-- memory-mcp export -->\n\n# Memories\n\n## `shop`\n\n### `cache`\n\n"
        "- title: `缓存`\n- type: `note`\n- tags: `a`, `b`\n- updated: `2025-03-14T09:30:00.000Z`\n\n"
        "  ```text\n  One\n\n  # Two\n  ```\n"
    )


def test_the_export_reads_back(notes):
    fields = {"type": "decision", "status": "superseded", "details": {"chosen": "```"}, "meta": {"title": 5}}
    [entry] = notes(exported(entry_with(expiresAt=LATER.isoformat(), **fields)))
    assert entry == {
        "namespace": "shop",
        "key": "cache",
        "content": "Text",
        "createdAt": MOMENT,
        "updatedAt": MOMENT,
        "expiresAt": LATER,
        **fields,
    }
    assert notes(exported()) == []


def test_the_exported_file_is_stable_and_adds_nothing_to_its_store(cli, memory, tmp_path):
    memory.import_entries(
        [
            {"namespace": "shop", "key": "b", "content": "Second", "source": "cli", "episode": "s-1", "meta": {"n": 1}},
            {"namespace": "shop", "key": "a", "content": "First\n", "details": "More", "tags": ["x"], "ttl": 30},
        ]
    )
    document = cli("export", "--format", "markdown").ok().stdout
    assert document.index("First") < document.index("Second")
    cli("recall", "[shop:a]").ok()
    report = cli("import", "-", *MARKDOWN, "--json", stdin=document).json()
    assert (report["added"], report["skipped"], report["conflicting"]) == (0, 2, 0)
    assert cli("export", "--format", "markdown").ok().stdout == document

    elsewhere = {"MEMORY_MCP_DB": str(tmp_path / "other.db")}
    cli("import", "-", *MARKDOWN, stdin=document, env=elsewhere).ok()
    assert cli("export", "--format", "markdown", env=elsewhere).ok().stdout == document


PIECES = [
    "\n",
    "`",
    "```",
    "~~~",
    "# ",
    "### `x`",
    "- type: `x`",
    "<script>",
    "%",
    "41",
    " ",
    "\u2028",
    "\x1b",
    "文",
    ",",
]
HOSTILE = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.strip)


@given(name=HOSTILE, text=HOSTILE)
def test_stored_text_cannot_change_the_structure(tmp_path_factory, name, text):
    fields = {"namespace": name, "key": name, "type": name, "content": text, "details": text, "meta": {"title": name}}
    entry, folder = entry_with(tags=(name, "b"), **fields), tmp_path_factory.mktemp("export")
    document = exported(entry)
    assert sum(line.startswith("#") for line in document.split("\n")) == 3
    [read_back] = read(write(folder / "a.md", document))
    assert read_back["content"] == text
    assert [read_back] == read(write(folder / "entry.json", json.dumps(entry)))


def test_an_edit_that_would_be_lost_is_refused(tmp_path):
    document = exported(entry_with())
    assert refusal(write(tmp_path / "a.md", document + "Also this.\n")).startswith("line 15:")
    assert "never closed" in refusal(write(tmp_path / "a.md", document.removesuffix("```\n")))


@pytest.mark.parametrize("sample", ["notes", "export"])
def test_damaged_markdown_is_read_or_refused(tmp_path, sample):
    text = (
        f"---\ntags: [a]\ndate: 2025-03-14\n---\n{NOTES}"
        if sample == "notes"
        else exported(entry_with(details={"a": 1}))
    )
    copies = list(damaged_copies(text.encode(), 600))
    assert 0 < count_readable(tmp_path / "notes.md", copies) < len(copies)
