"""An imported note never says the opposite of its file: bans keep their label, and withdrawn text stays withdrawn."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.importing import read, write
from support.notebook import entries_of, folder_of, found, held, reply_to, report_of, texts_of
from support.product import here
from support.talks import briefing

# ---- Labels


def the_one_with(words, texts):
    (text,) = [text for text in texts if words in text]
    return text


def test_each_bullet_gets_the_label_above_its_list():
    notes = "# Rules\n\n**Do**\n- Commit lock files\n\n**Don't**\n- Edit generated files\n- Push straight to main\n"
    assert texts_of(notes) == ["Do: Commit lock files", "Don't: Edit generated files", "Don't: Push straight to main"]


LABELS = {
    "**Never**": "Never",
    "**Don't:**": "Don't",
    "**Don’t**:": "Don’t",
    "__Avoid__": "Avoid",
    "*Avoid*": "Avoid",
    "_Not allowed_": "Not allowed",
    "***NEVER***": "NEVER",
    "❌ **Don't**": "Don't",
    "**❌ DON'T**": "DON'T",
    "🚫 Forbidden": "Forbidden",
    "<b>Never</b>": "Never",
    "DO NOT": "DO NOT",
    "Anti-patterns": "Anti-patterns",
    "Things to avoid": "Things to avoid",
    "Never do these:": "Never do these",
    "**Never** (not even for a hotfix)": "Never",
    "You must never do any of the following, whatever the ticket says:": "never do any",
    "Never do any of the following.": "Never do any",
    "The following are forbidden in this repository.": "forbidden",
    "**禁止**": "禁止",
    "**不要：**": "不要",
    "【禁止事项】": "禁止事项",
    "严禁以下操作：": "严禁",
    "以下做法一律禁止。": "禁止",
    "反面示例": "反面示例",
}


@pytest.mark.parametrize("gap", ["\n", "\n\n"], ids=["close", "apart"])
@pytest.mark.parametrize("label", LABELS)
def test_a_ban_keeps_its_label(label, gap):
    texts = texts_of(f"# Rules\n\n{label}{gap}- Push straight to main\n- 手动修改生成的文件\n")
    for bullet in ("Push straight to main", "手动修改生成的文件"):
        assert LABELS[label] in the_one_with(bullet, texts).partition(bullet)[0]
    assert label not in texts or label.endswith((".", "。")), "a label alone is no memory, unless it is a sentence"


LISTS = {
    "stars": "* Squash merges\n* Force pushes",
    "pluses": "+ Squash merges\n+ Force pushes",
    "dots": "• Squash merges\n• Force pushes",
    "wide": "-   Squash merges\n-   Force pushes",
    "indented": "  - Squash merges\n  - Force pushes",
    "loose": "- Squash merges\n\n- Force pushes",
    "numbered": "1. Squash merges\n2. Force pushes",
    "numbered in Chinese": "1、Squash merges\n2、Force pushes",
    "tasks": "- [ ] Squash merges\n- [x] Force pushes",
    "with an example": "- Squash merges\n\n  ```sh\n  git merge --squash\n  ```\n\n- Force pushes",
    "with an example at the margin": "- Squash merges\n```sh\ngit merge --squash\n```\n- Force pushes",
    "with a comment": "- Squash merges\n<!-- agreed in March -->\n- Force pushes",
    "wrapped": "- Squash merges, which\nlose the history\n- Force pushes",
    "long": "".join(f"- Rule number {number} of a very long list\n" for number in range(99)) + "- Squash, Force pushes",
}


@pytest.mark.parametrize("form", LISTS)
def test_the_label_reaches_every_item_of_any_list(form):
    texts = texts_of(f"**Never**\n{LISTS[form]}\n")
    assert all(text.lstrip("*").startswith("Never") for text in texts), texts
    assert the_one_with("Force pushes", texts)


@pytest.mark.parametrize(
    "notes",
    [
        "**Do**\n- Rebase first\n**Don't**\n- Force pushes\n",
        "Do:\n- Rebase first\nDon't:\n- Force pushes\n",
        "- **Do**\n  - Rebase first\n- **Don't**\n  - Force pushes\n",
        "- Do:\n\t- Rebase first\n- Don't:\n\t- Force pushes\n",
        "- **Do:**\n- Rebase first\n- **Don't:**\n- Force pushes\n",
        "1. **Do**\n- Rebase first\n\n2. **Don't**\n- Force pushes\n",
        "1. Do\n- Rebase first\n2. Don't\n- Force pushes\n",
        "These apply to every branch.\n**Do**\n- Rebase first\n\nBe careful here.\n**Don't**\n- Force pushes\n",
        "**Do**\n\nRebase first.\n\n**Don't**\n\nForce pushes.\n",
    ],
    ids=["bold", "colons", "nested", "tabs", "bullets", "numbers", "plain numbers", "after prose", "paragraphs"],
)
def test_two_labels_do_not_mix(notes):
    texts = texts_of(notes)
    assert "Don't" in the_one_with("Force pushes", texts).partition("Force")[0]
    assert "Don't" not in the_one_with("Rebase first", texts)


@pytest.mark.parametrize(
    "end", ["## Tests", "---", "Our tests are slow, and we are working on that with the platform team."]
)
def test_a_label_ends_with_its_list(end):
    texts = texts_of(f"**Never**\n- Force pushes\n\n{end}\n\n- Run pytest\n")
    assert "Never" not in the_one_with("Run pytest", texts)


def test_a_numbered_item_labels_its_own_bullets_only_and_keeps_the_label_above():
    assert texts_of("**Never**\n\n1. Git\n- Force pushes\n\n2. Skip the tests\n") == [
        "Never: Git: Force pushes",
        "Never: 2. Skip the tests",
    ]


def test_a_paragraph_above_a_list_is_not_lost():
    texts = texts_of("The shop runs on two hosts in Frankfurt.\n\n- Backups are nightly\n")
    assert the_one_with("two hosts in Frankfurt", texts)
    assert the_one_with("Backups are nightly", texts)


def test_the_same_bullet_under_two_labels_is_two_memories():
    assert len(texts_of("**Allowed in tests**\n- Network calls\n\n**Forbidden in hooks**\n- Network calls\n")) == 2


@pytest.mark.parametrize(
    ("notes", "ban"),
    [
        ("**Don't**\n- Push straight to main", "Don't"),
        ("## Don't\n- Push straight to main", "Don't"),
        ("## Never\n### Git\n- Push straight to main", "Never"),
        ("## 禁止事项\n- Push straight to main", "禁止"),
    ],
    ids=["label", "heading", "outer heading", "Chinese heading"],
)
def test_a_ban_is_still_a_ban_in_the_briefing(tmp_path, notes, ban):
    report_of(write(tmp_path / "notes.md", notes))
    told = re.sub(r"\[[^\]\n]+\]", "", briefing(tmp_path / "shop"))
    assert ban in the_one_with("Push straight", told.splitlines())


WORDS = st.sampled_from(["Never", "Always", "Avoid", "禁止", "必须"])
FORMS = st.sampled_from(["**{}**", "{}:", "**{}:**", "{}", "__{}__", "{}："])


@given(st.lists(st.tuples(WORDS, FORMS, st.sampled_from(["\n", "\n\n"]), st.integers(1, 3)), min_size=1, max_size=5))
def test_every_bullet_has_its_own_label_and_no_other(lists):
    notes, labels = "", {}
    for word, form, gap, count in lists:
        bullets = [f"rule ({len(labels) + number})" for number in range(count)]
        notes += form.format(word) + gap + "".join(f"- {bullet}\n" for bullet in bullets) + "\n"
        labels |= dict.fromkeys(bullets, word)
    texts = texts_of(notes)
    for bullet, word in labels.items():
        assert re.findall("|".join(labels.values()), the_one_with(bullet, texts)) == [word]


# ---- Comments

COMMENTED = {
    "on its own lines": "<!--\n- Deploy by FTP\n-->\n\n- Tag every release",
    "with blank lines": "<!--\n\n## Old\n\nDeploy by FTP\n\n- Use FTP twice\n\n-->\n- Tag every release",
    "opened after words": "<!-- old rules:\n- Deploy by FTP\n- Mirror by FTP -->\n- Tag every release",
    "one bullet": "<!-- - Deploy by FTP -->\n- Tag every release",
    "inside a bullet": "- <!-- Deploy by FTP -->\n- Tag every release",
    "at a line's end": "- Tag every release <!-- and deploy by FTP -->",
    "from a line's end": "- Tag every release <!--\n- Deploy by FTP\n-->",
    "before words": "<!-- Deploy by FTP --> Tag every release",
    "two on a line": "- <!-- FTP -->Tag every release<!-- FTP -->",
    "indented": "- Tag every release\n  <!--\n  - Deploy by FTP\n  -->",
    "around code": "<!--\n```sh\nFTP put\n```\n-->\n- Tag every release",
    "around half a fence": "<!--\n```sh\nFTP put\n-->\n- Tag every release",
    "three dashes": "<!---\n- Deploy by FTP\n--->\n- Tag every release",
    "never closed": "- Tag every release\n\n<!--\n- Deploy by FTP",
    "Chinese": "<!-- 暂时停用\n- 用FTP部署\n-->\n- Tag every release",
    "Obsidian block": "%%\n- Deploy by FTP\n\n- Mirror by FTP\n%%\n\n- Tag every release",
    "Obsidian inline": "- Tag every release %%以前用FTP%%",
    "Obsidian, opened after words": "%% old\n- Deploy by FTP %%\n- Tag every release",
    "link definition": "[//]: # (Deploy by FTP)\n\n- Tag every release",
}


@pytest.mark.parametrize("form", COMMENTED)
def test_a_comment_is_left_out_and_counted(memory, tmp_path, form):
    report = report_of(write(tmp_path / "notes.md", f"# Rules\n\n{COMMENTED[form]}\n"))
    assert [(entry.content, entry.meta["title"]) for entry in memory.list()] == [("Tag every release", "Rules")]
    assert re.search(r"\b[12] comment", " ".join(report["notes"]))


@pytest.mark.parametrize(
    "text",
    [
        "Open a comment with `<!--` in templates",
        "Mark generated parts with `<!-- generated -->`",
        "Start a cell with `%%time` or `%%bash`",
        "In a format string, write 100%% for a percentage",
        "Use %%time in notebooks",
        "The header is:\n\n```html\n<!-- licence -->\n```",
        "The flow is:\n\n```mermaid\n%% the happy path\nA --> B\n%% the end\n```",
        "Requests go client --> proxy --> app",
    ],
)
def test_what_only_looks_like_a_comment_is_kept(text):
    assert texts_of(f"{text}\n\n## Next\n\nAnd this stays too.\n") == [text, "And this stays too."]


def test_two_stray_marks_far_apart_hide_nothing():
    texts = ["Use %%time to measure a cell", "Restart the kernel daily", "Use %%capture to silence a cell"]
    assert texts_of("".join(f"- {text}\n" for text in texts)) == texts


def test_a_comment_is_left_out_of_a_file_that_is_one_memory():
    notes = "---\nname: releases\n---\nTag every release.\n\n<!--\nDeploy by FTP.\n-->\n"
    (text,) = texts_of(notes)
    assert "Tag every release" in text and "FTP" not in text


def test_a_comment_above_the_front_matter_does_not_hide_it():
    (entry,) = entries_of("<!-- generated -->\n---\ntags: [ops]\n---\n- Tag every release\n")
    assert (entry["content"], entry["tags"]) == ("Tag every release", ["ops"])


def test_struck_out_text_does_not_come_back_plain():
    texts = texts_of("- ~~Deploy by FTP~~\n- Tag every release\n")
    assert all("~~" in text for text in texts if "FTP" in text)


# ---- Withdrawn decisions

DECISION = "## Decision\n\nWe store orders in MongoDB.\n"
STATUS_FORMS = {
    "front matter": "---\nstatus: {}\n---\n# Storage\n\n",
    "quoted front matter": '---\nStatus: "{}"\ndate: 2024-02-01\n---\n# Storage\n\n',
    "listed front matter": "---\nstatus:\n  - {}\n---\n# Storage\n\n",
    "named front matter": "---\nname: storage\nstatus: {}\n---\n",
    "section": "# 1. Storage\n\nDate: 2024-02-01\n\n## Status\n\n{}\n\n## Context\n\nOrders vary in shape.\n\n",
    "bold in a section": "# Storage\n\n## Status\n**{}**\n\n",
    "bullet in a section": "# Storage\n\n## Status\n\n- {}\n\n",
    "deeper section": "# Storage\n\n### Status\n\n{}\n\n",
    "underlined section": "Storage\n=======\n\nStatus\n------\n{}\n\n",
    "heading": "# Storage\n\n## Status: {}\n\n",
    "line": "# Storage\n\nStatus: {}\n\n",
    "line among others": "# Storage\n\nDate: 2024-02-01\nStatus: {}\nOwner: platform\n\n",
    "bold line": "# Storage\n\n**Status:** {}\n\n",
    "bold name": "# Storage\n\n**Status**: {}\n\n",
    "bullet": "# Storage\n\n* Status: {}\n* Date: 2024-02-01\n\n",
    "bold bullet": "# Storage\n\n- **Date:** 2024-02-01\n- **Status:** {}\n\n",
    "quotation": "# Storage\n\n> **Status: {}**\n\n",
    "table": "# Storage\n\n| Field | Value |\n| --- | --- |\n| Status | {} |\n\n",
    "Chinese front matter": "---\n状态: {}\n---\n# 订单存储\n\n",
    "Chinese section": "# 订单存储\n\n## 状态\n\n{}\n\n",
    "Chinese line": "# 订单存储\n\n> 状态：{}\n\n",
}
WITHDRAWN = [
    "superseded by ADR-0002",
    "Superseded by [ADR 7](0007-postgres.md)",
    "Superceded by 7",
    "DEPRECATED",
    "Rejected",
    "❌ Rejected",
    "Obsolete",
    "Withdrawn",
    "Replaced by ADR-7",
    "~~Accepted~~ Superseded by ADR-7",
    "Accepted, superseded by ADR-7",
    "已废弃",
    "已弃用",
    "已被 ADR-0007 取代",
    "已拒绝",
    "已否决",
]
STANDING = [
    "Accepted",
    "Proposed",
    "Accepted, supersedes ADR-0001",
    "Accepted (replaces the deprecated ADR-1)",
    "Accepted; the alternative was rejected",
    "proposed | accepted | rejected | deprecated",
    "已采纳",
    "已接受，取代 ADR-0001",
]


def status_of(words, notes):
    (entry,) = [entry for entry in entries_of(notes) if words in entry["content"]]
    return entry.get("status", "active")


@pytest.mark.parametrize("form", STATUS_FORMS)
def test_a_status_is_read_wherever_it_stands(form):
    assert status_of("MongoDB", STATUS_FORMS[form].format("Superseded by ADR-7") + DECISION) == "superseded"
    assert status_of("MongoDB", STATUS_FORMS[form].format("Accepted") + DECISION) == "active"


@pytest.mark.parametrize("form", ["front matter", "section", "Chinese line"])
@pytest.mark.parametrize("status", WITHDRAWN + STANDING)
def test_a_status_is_read_in_its_usual_words(form, status):
    expected = "superseded" if status in WITHDRAWN else "active"
    assert status_of("MongoDB", STATUS_FORMS[form].format(status) + DECISION) == expected


@pytest.mark.parametrize(
    "notes",
    [
        f"# Storage\n\n{DECISION}\n## Status\n\nDeprecated\n",
        f"# Storage\n\n## Status\n\nAccepted\n\nSuperseded by [7. Postgres](0007.md)\n\n{DECISION}",
        f"---\nsuperseded_by: ADR-7\n---\n{DECISION}",
        f"---\ndeprecated: true\n---\n{DECISION}",
        f"# Storage\n\n> **Superseded by [ADR-7](0007.md).**\n\n{DECISION}",
        f"# 订单存储\n\n> 本文档已废弃，请看新方案。\n\n{DECISION}",
    ],
    ids=["last", "added later", "superseded_by", "flag", "banner", "Chinese banner"],
)
def test_other_ways_to_withdraw_a_decision(notes):
    assert status_of("MongoDB", notes) == "superseded"


@pytest.mark.parametrize(
    "notes",
    [
        f"# Storage\n\n## Status\n\nAccepted\n\nSupersedes [1. Files](0001.md)\n\n{DECISION}",
        f"---\nsupersedes: ADR-1\nsuperseded_by:\ndeprecated: false\n---\n{DECISION}",
        f"---\nstatus: accepted\nsuperseded_by: null\n---\n{DECISION}",
        f"# Storage\n\n## Status\n\nAccepted <!-- or: rejected, superseded -->\n\n{DECISION}",
        f"# Storage\n\nA refused order looks like this:\n\n```yaml\nstatus: rejected\n```\n\n{DECISION}",
        f"# Storage\n\n## Status codes\n\nRejected orders get a 409.\n\n{DECISION}",
        f"# Storage\n\n## Status\n\nThe importer works. The deprecated API is still to be removed.\n\n{DECISION}",
        f"# Storage\n\n{DECISION}\n## Options\n\n### Flat files\n\nStatus: rejected\n",
        f"# Remove the deprecated driver\n\n{DECISION}",
    ],
    ids=["supersedes", "empty", "null", "comment", "code", "other heading", "progress", "an option", "title"],
)
def test_a_mention_of_withdrawal_withdraws_nothing(notes):
    assert status_of("MongoDB", notes) == "active"


@pytest.mark.parametrize("status", ["Status: {}", "- **Status:** {}", "### Status\n\n{}"])
def test_in_a_log_of_decisions_each_has_its_own_status(status):
    decisions = [("Accepted", "Bazel"), ("Superseded by 3", "MongoDB"), ("Accepted", "PostgreSQL")]
    notes = "# Decisions\n\n" + "".join(
        f"## ADR {number}\n\n{status.format(word)}\n\n### Decision\n\nWe use {tool}.\n\n"
        for number, (word, tool) in enumerate(decisions, 1)
    )
    assert [status_of(tool, notes) for _, tool in decisions] == ["active", "superseded", "active"]


@pytest.mark.parametrize(
    "opening",
    [
        "# Upgrading\n\n## Breaking changes\n\n### heat_up()\n\n**Status:** DEPRECATED - goes away in version 5.",
        "# API\n\n## `heat_up`\n\n- Status: deprecated",
        "# API\n\n## POST /heat\n\n### Status\n\nDeprecated\n\n### Instead",
        "# 接口\n\n## heat_up\n\n状态：已弃用",
    ],
)
def test_a_guide_that_calls_something_deprecated_is_current_advice(opening):
    assert status_of("ramp_to", f"{opening}\n\nCall ramp_to in its place.\n") == "active"


@pytest.mark.parametrize("title", ["[DEPRECATED] Storage", "订单存储（已废弃）"])
def test_a_title_that_withdraws_a_decision_is_shown_with_it(tmp_path, title):
    report_of(write(tmp_path / "0001.md", f"# {title}\n\n{DECISION}"))
    assert title in the_one_with("in MongoDB", here("search", "orders").ok().stdout.splitlines())


def test_a_withdrawn_decision_is_reported_and_kept_out_of_sight(memory, tmp_path):
    old, new = (STATUS_FORMS["section"].format(status) + DECISION for status in ("Superseded by 2", "Accepted"))
    folder = folder_of(tmp_path / "adr", {"0001.md": old, "0002.md": new.replace("MongoDB", "PostgreSQL")})
    assert "superseded" in reply_to(folder)
    assert found(memory, "store orders")[0] == "We store orders in PostgreSQL."
    assert found(memory, "MongoDB") == []
    assert "MongoDB" not in briefing(tmp_path / "shop")
    assert "We store orders in MongoDB." in held(memory, status="superseded")
    assert "Orders vary in shape." in held(memory), "the standing decision says this too"
    again = report_of(folder)
    assert (again["added"], again["updated"], again["conflicting"]) == (0, 0, 0)


# ---- More ways to write a label, a comment or a status


@pytest.mark.parametrize(
    "lead",
    [
        "Things you must never do.\n",
        "Never do any of this!\n",
        "What nobody on this team must ever do, whatever the ticket or the customer may say\n",
        "**Never**\n\n**With Git**\n",
    ],
)
def test_a_long_or_nested_lead_in_stays_with_its_list(lead):
    assert "ever" in the_one_with("Push straight", texts_of(f"# Rules\n\n{lead}- Push straight to main\n"))


def test_a_label_that_touches_its_paragraph_ends_with_it():
    texts = texts_of("**Don't**\nEdit generated files.\n\nAlways run the tests.\n")
    assert texts == ["Don't: Edit generated files.", "Always run the tests."]


@pytest.mark.parametrize("comment", ["%%Use the walrus\nfor queues%%", "# - Use the walrus", "// - Use the walrus"])
def test_a_rule_that_is_commented_out_is_left_out(comment):
    assert texts_of(f"- Run the tests\n\n{comment}\n\n- Commit often\n") == ["Run the tests", "Commit often"]


def status_of_decision(tmp_path, opening):
    path = write(tmp_path / "adr.md", f"{opening}\n\n## Decision\n\nWe queue orders in Walrus.\n")
    (decision,) = [entry for entry in read(path) if "Walrus" in entry["content"]]
    return decision.get("status", "active")


@pytest.mark.parametrize(
    "opening",
    [
        "# Queue\n\n- Date: 2024-01-01\n- Superseded by: ADR-7",
        "# Queue\n\n| Date | Status |\n|---|---|\n| 2024-01-01 | Superseded |",
        "# Queue (SUPERSEDED)",
        "# Queue\n\n**Date:** 2024-01-01 | **Status:** Superseded",
        "# Queue\n\n> [!WARNING]\n> Superseded by ADR-7",
        "# Queue\n\n## 1. Status\n\nSuperseded",
        "# Queue\n\n## **Status**\n\n2024-03-01: Superseded by ADR-7",
        "# Queue\n\n## Status\n\nThis decision was superseded by ADR-7.",
        "# Queue\n\n## Status\n\n- [ ] Accepted\n- [x] Superseded",
        "# Queue\n\n## Metadata\n\n- Status: Deprecated",
        '+++\nstatus = "superseded"\n+++\n\n# Queue',
    ],
)
def test_other_ways_to_say_that_a_decision_is_superseded(tmp_path, opening):
    assert status_of_decision(tmp_path, opening) == "superseded"


@pytest.mark.parametrize(
    "opening",
    [
        "# Queue\n\n## Status\n\nAccepted\n\nSuperseded by: N/A",
        "# Queue\n\n- Superseded by: -\n- Status: Accepted",
        "# Queue\n\n## Status\n\n- [x] Accepted\n- [ ] Superseded",
        "# Queue\n\n- status: rejected means that the payment failed",
    ],
)
def test_a_decision_that_only_mentions_such_a_status_stays_active(tmp_path, opening):
    assert status_of_decision(tmp_path, opening) == "active"


def test_a_row_keeps_its_ban_and_its_status(tmp_path):
    path = write(tmp_path / "rules.csv", "Rule,Type,Status\nPush to main,Don't,\nUse Walrus,Do,Deprecated\n")
    rows = [(entry["content"], entry.get("status")) for entry in read(path)]
    assert rows == [("Don't: Push to main", None), ("Use Walrus", "superseded")]
    assert "The status column keeps 1 row out of searches and briefings." in read(path, "notes")
