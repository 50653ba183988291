"""Nothing that a note says is lost: not its properties, its file's name, or a heading that is the whole fact."""

from datetime import datetime, timezone

import pytest

from support.importing import write
from support.notebook import entries_of, folder_of, found, held, report_of, texts_of

OTHERS = {"Other.md": "## Steps\nWater the plants.\n", "别的.md": "## 步骤\n给花浇水。\n"}


@pytest.fixture
def vault(memory, tmp_path):
    """Imports a folder of these files and some others, and returns the report."""
    return lambda files: report_of(folder_of(tmp_path / "vault", {**OTHERS, **files}))


# ---- Properties

PROPERTIES = {
    "description": ("description: Integration tests need a real database", "integration tests"),
    "beside a name": ("name: no-fakes\ndescription: Integration tests need a real database", "integration"),
    "quoted": ('description: "Rule: integration tests come first"', "integration"),
    "folded": ("description: >\n  Integration tests need\n  a real database", "real database"),
    "literal with a colon": ("description: |\n  Why: staging differs\n\n  When: every migration", "staging"),
    "wrapped": ("description: Integration tests\n  need a real database", "real database"),
    "summary": ("summary: How we test migrations", "how we test"),
    "aliases": ("aliases:\n  - Fakes policy\n  - 测试替身", "测试替身"),
    "aliases in brackets": ("aliases: [Fakes policy, doubles]", "doubles"),
    "link": ('project: "[[Harbour Lights]]"', "harbour lights"),
    "nested": ("metadata:\n  owner: platform guild", "platform guild"),
    "globs": ("description: SQL style\nglobs: **/*.sql\nalwaysApply: false", "sql style"),
    "Chinese": ("description: 集成测试必须连真实数据库", "真实数据库"),
    "Chinese name": ("摘要: 集成测试必须连真实数据库", "集成测试"),
}


@pytest.mark.parametrize("form", PROPERTIES)
def test_a_property_finds_the_note(vault, memory, form):
    head, query = PROPERTIES[form]
    vault({"n1.md": f"---\n{head}\n---\n\nA stand-in once hid a broken upgrade.\n"})
    assert "A stand-in once hid" in "".join(found(memory, query)[:1])


def test_a_description_finds_a_file_of_many_notes(vault, memory):
    vault({"n1.mdc": "---\ndescription: Conventions for migrations\n---\n- Never drop a column\n- Add indexes later\n"})
    assert "Never drop a column" in found(memory, "conventions for migrations")


@pytest.mark.parametrize(
    ("name", "head", "queries"),
    [
        ("Night Ferry", 'genre:\n  - "[[Noir]]"\nrating: 8', ["night ferry", "noir"]),
        ("Router", "address: 192.168.8.1\nroom: attic", ["router", "attic", "192.168.8.1"]),
        ("Dentist", "tags: [health]", ["dentist"]),
        ("n1", "name: short-answers\ndescription: Keep replies under five lines", ["five lines"]),
        ("n2", "title: The boiler is serviced each October", ["boiler"]),
        ("山居笔记", "类别: 散文\n评分: 9", ["山居笔记", "散文"]),
    ],
    ids=["film", "device", "only tags", "only a description", "only a title", "Chinese"],
)
@pytest.mark.parametrize("end", ["", "\n\n", "\n![[cover.png]]\n"], ids=["bare", "blank", "picture"])
def test_a_file_of_properties_is_a_memory(vault, memory, name, head, queries, end):
    vault({f"{name}.md": f"---\n{head}\n---{end}"})
    for query in queries:
        assert [hit.entry.source for hit in memory.search(query)][:1] == [f"{name}.md"], query


def test_files_with_the_same_properties_stay_apart(vault, memory):
    vault({f"{name}.md": "---\nrating: 8\n---\n" for name in ("Night Ferry", "Salt Road")})
    assert len(found(memory, "ferry")) == len(found(memory, "salt")) == 1


@pytest.mark.parametrize(
    "head",
    [
        "tags: [ops, 运维]",
        "tags: ops, 运维",
        "tags:\n- ops\n- 运维",
        'tags:\n  - "#ops"\n  - "#运维"',
        "Tags: ['ops', '运维']",
    ],
)
def test_tags_as_editors_write_them(head):
    assert entries_of(f"---\n{head}\n---\nRestart nightly.")[0]["tags"] == ["ops", "运维"]


def test_an_unfilled_template_does_not_stop_the_folder(vault, memory):
    template = "---\ncreated: {{date}}\ntype: <% tp.file.folder() %>\ntags:\nrating:\n---\n# {{title}}\n\n- \n"
    vault({"Templates/Film.md": template})
    assert found(memory, "plants")


# ---- File names


@pytest.mark.parametrize(
    ("name", "notes", "query"),
    [
        ("Leek pie.md", "## Steps\nBake for 25 minutes.", "leek pie"),
        ("Leek pie.md", "Bake for 25 minutes.", "leek"),
        ("Leek pie.md", "# Sunday lunch\n## Steps\n- Bake for 25 minutes.", "leek pie"),
        ("Leek pie.md", "---\ntitle: Sunday lunch\n---\nBake for 25 minutes.", "leek pie"),
        ("Leek pie.md", "---\nname: lunch\n---\nBake for 25 minutes.", "leek pie"),
        ("leek_pie-v2.markdown", "## Steps\nBake for 25 minutes.", "leek pie"),
        ("Recipes/Winter/Leek pie.md", "## Steps\nBake for 25 minutes.", "leek pie"),
        ("Leek pie/index.md", "## Steps\nBake for 25 minutes.", "leek pie"),
        ("菜谱/韭菜盒子.md", "## 做法\nBake for 25 minutes.", "韭菜盒子怎么做"),
    ],
)
def test_a_file_s_name_finds_its_notes(vault, memory, name, notes, query):
    vault({name: notes})
    assert found(memory, query)[:1] == ["Bake for 25 minutes."]


def test_the_name_of_a_file_imported_alone_finds_its_notes(memory, tmp_path):
    report_of(write(tmp_path / "Leek pie.md", "## Steps\nBake for 25 minutes."))
    assert found(memory, "leek pie") == ["Bake for 25 minutes."]


def test_the_same_words_in_two_files_are_found_by_either_name(vault, memory):
    vault(dict.fromkeys(["Leek pie.md", "Plum tart.md"], "## Steps\nBake for 25 minutes."))
    assert found(memory, "leek pie") == found(memory, "plum tart") == ["Bake for 25 minutes."]


def test_the_file_s_ending_finds_nothing(vault, memory):
    vault({})
    assert found(memory, "md") == []


def test_an_empty_file_whose_name_is_the_note_is_imported_or_counted(vault, memory):
    report = vault({"Renew the passport before June.md": ""})
    assert found(memory, "passport") or report["notes"]


# ---- Headings


@pytest.mark.parametrize(
    "heading",
    [
        "Never deploy on Fridays",
        "Use pnpm, not npm",
        "The staging port is 8443",
        "IMPORTANT: all times are UTC",
        "No force pushes",
        "周五不要发布",
        "提交信息一律用英文",
    ],
)
@pytest.mark.parametrize("after", ["", "\n## Tests\nRun pytest.", "\n# Other\nText."], ids=["last", "peer", "higher"])
def test_a_heading_that_is_the_whole_fact_is_a_memory(heading, after):
    assert heading in texts_of(f"# Rules\n\n## {heading}\n{after}")


def test_a_file_of_headings_gives_each():
    rules = ["Never deploy on Fridays", "Always squash before merging", "密钥不得写进仓库"]
    assert texts_of("".join(f"# {rule}\n" for rule in rules)) == rules


@pytest.mark.parametrize("heading", ["Notes", "TODO", "Next steps", "Known Issues", "待办", "参考资料"])
def test_an_empty_section_is_no_memory(heading):
    assert texts_of(f"# Progress\n\n## {heading}\n\n## Done\n- Login page\n") == ["Login page"]


def test_a_heading_with_a_body_is_no_memory_of_its_own():
    assert texts_of("# How we ship the shop\n\n## Never deploy on Fridays\nNobody is on call.") == [
        "Nobody is on call."
    ]


@pytest.mark.parametrize(
    "empty", ["*", "*   ", "-", "- ", "+", "1.", "1. \n2. ", "- [ ]", "- [ ] ", ">", "-\n  -", "- \u3000"]
)
def test_an_empty_item_is_no_memory(empty):
    notes = f"# Progress\n\n## Next\n\n{empty}\n\n## Done\n\n- Login page\n\n## Blocked\n{empty}\n"
    assert texts_of(notes) == ["Login page"]


def test_an_empty_bullet_does_not_stick_to_its_neighbours():
    assert texts_of("- Login page\n-\n- 注册页\n- \n") == ["Login page", "注册页"]


def test_an_empty_bullet_under_a_label_is_no_memory():
    assert texts_of("**Blocked:**\n- \n\n**Next**\n- \n\n**Done**\n- Login page\n") == ["Done: Login page"]


# ---- Stacked front matter

FIRST = "---\nid: a1\ncreated_at: 2025-07-01T12:00:00Z\ntype: decision\ntags: [build]\n---\nBuilds use Bazel.\n"
SECOND = "---\nid: a2\ncreated_at: 2025-09-09T12:00:00Z\ntype: preference\n---\n回答要简短。\n"


@pytest.mark.parametrize(
    "notes",
    [
        f"{FIRST}\n{SECOND}",
        FIRST + SECOND,
        f"{FIRST}\n---\n\n{SECOND}",
        f"# Exported memories\n\n{FIRST}\n{SECOND}",
        f"\n{FIRST}\n{SECOND}".replace("\n", "\r\n"),
        f"{FIRST}\n{SECOND}".replace("id:", "name:"),
        f"{FIRST}\n{SECOND}".replace("---\nB", "---\n\nB").replace("---\n回", "---\n\n回"),
    ],
    ids=["apart", "close", "with a rule", "with a title", "CRLF", "named", "spaced"],
)
def test_each_block_of_properties_belongs_to_the_text_below_it(notes):
    assert [
        (entry["content"], entry["type"], entry.get("tags"), entry["createdAt"]) for entry in entries_of(notes)
    ] == [
        ("Builds use Bazel.", "decision", ["build"], datetime(2025, 7, 1, 12, tzinfo=timezone.utc)),
        ("回答要简短。", "preference", None, datetime(2025, 9, 9, 12, tzinfo=timezone.utc)),
    ]


def test_a_status_holds_for_its_own_block_only(memory, tmp_path):
    report_of(write(tmp_path / "all.md", FIRST.replace("id: a1", "status: deprecated") + "\n" + SECOND))
    assert (held(memory), held(memory, status="superseded")) == (["回答要简短。"], ["Builds use Bazel."])


@pytest.mark.parametrize("line", ["Warning: never run this on production", "注意: 不要在生产环境运行"])
def test_a_sentence_with_a_colon_between_two_rules_is_a_note(line):
    assert line in texts_of(f"# Runbook\n\nFirst.\n\n---\n\n{line}\n\n---\n\nLast.\n")


def test_front_matter_shown_as_an_example_is_code():
    example = "Start each post like this:\n\n```yaml\n---\ntype: post\nstatus: deprecated\n---\n```"
    entries = entries_of(f"{example}\n\nLast.")
    assert [(entry["content"], entry.get("type")) for entry in entries] == [(example, None), ("Last.", None)]
