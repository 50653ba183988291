"""A project's rule files are all read, go to that project, and the report says where they went and what did not."""

import json
import re

import pytest

from support.importing import read, refusal, write
from support.notebook import folder_of, found, held, reply_to, report_of, repository, texts_of
from support.product import here, run
from support.talks import briefing, notes

RULES = "# Rules\n- Install with pnpm\n- 提交前先跑测试\n"

# ---- Rule files

RULE_TEXTS = {
    "prose": "You write careful Go.\n\nPrefer table-driven tests.\n",
    "one line": "be brief.prefer table-driven tests.wrap errors",
    "Chinese": "你是资深的Go工程师。\n\n优先写 table-driven 测试。\n",
    "slashes": "// Go service rules\n\n// Prefer table-driven tests\n",
    "block comment": "/* Go service rules */\nPrefer table-driven tests.\n",
    "script": '// Rules\n\nconst practices = [\n  "Prefer table-driven tests",\n  "Wrap errors",\n];\n',
    "commas": "Go, Postgres, Docker\n\nPrefer table-driven tests.\n",
    "commas on every line": "Context, errors\nPrefer table-driven tests, always\n",
    "JSON": '{\n  "language": "go",\n  "rules": ["Prefer table-driven tests", "Wrap errors"]\n}\n',
    "broken JSON": '{\n  "rules": [\n    "Prefer table-driven tests",\n  ]\n',
    "fenced JSON": '```json\n{"testing": "Prefer table-driven tests"}\n```\n',
    "YAML": "language: go\nrules:\n  - Prefer table-driven tests\n",
    "tags": "<rules>\n<testing>Prefer table-driven tests</testing>\n</rules>\n",
    "sections": "[testing]\nPrefer table-driven tests\n",
    "indented": "    You write careful Go.\n\n    Testing\n    - Prefer table-driven tests\n",
}


@pytest.mark.parametrize("form", RULE_TEXTS)
def test_a_rule_file_is_notes_whatever_it_looks_like(memory, tmp_path, form):
    report_of(write(tmp_path / ".cursorrules", RULE_TEXTS[form]))
    assert "table-driven" in "".join(found(memory, "table-driven"))


@pytest.mark.parametrize(
    "name", [".windsurfrules", ".clinerules", ".roorules", ".goosehints", ".rules", "go.cursorrules"]
)
def test_other_clients_rule_files(name):
    assert texts_of(RULE_TEXTS["prose"], name) == ["You write careful Go.", "Prefer table-driven tests."]


def test_another_hidden_file_is_still_not_notes(tmp_path):
    assert "not valid JSON" in refusal(write(tmp_path / ".env", "PORT=8080\nDEBUG=1\n"))


@pytest.mark.parametrize(
    "name",
    [
        ".cursorrules",
        ".windsurfrules",
        ".clinerules",
        ".cursor/rules/sql.mdc",
        ".cursor/rules/db/sql.mdc",
        "api/.cursor/rules/sql.mdc",
        "api/.cursorrules",
        ".claude/CLAUDE.md",
        ".claude/rules/sql.md",
        ".claude/memory/sql.md",
        ".clinerules/sql.md",
        ".windsurf/rules/sql.md",
        ".roo/rules/sql.md",
        ".kiro/steering/sql.md",
        ".github/copilot-instructions.md",
        ".github/instructions/sql.instructions.md",
    ],
)
def test_a_folder_gives_its_hidden_rules(tmp_path, name):
    entries = read(folder_of(tmp_path, {name: "- Migrations are reversible\n"}))
    assert [(entry["source"], entry["content"]) for entry in entries] == [(name, "Migrations are reversible")]


@pytest.mark.parametrize(
    "name", [".trash/Old plan.md", ".obsidian/plugins/x/README.md", ".venv/lib/README.md", ".draft.md", "a/.old/b.md"]
)
def test_other_hidden_things_are_left_out_and_counted(memory, tmp_path, name):
    reply = reply_to(folder_of(tmp_path / "p", {"CLAUDE.md": "- Run the linter", name: "- Deploy by FTP"}))
    assert held(memory) == ["Run the linter"]
    assert re.search(r"Left out 1 .*hidden", reply)


@pytest.mark.parametrize(
    "name", [".github/ISSUE_TEMPLATE/bug.md", ".github/PULL_REQUEST_TEMPLATE.md", ".claude/worktrees/fix/CLAUDE.md"]
)
def test_what_lies_beside_the_hidden_rules_is_no_rule(memory, tmp_path, name):
    report = report_of(folder_of(tmp_path / "p", {"CLAUDE.md": "- Run the linter", name: "- Describe the bug"}))
    assert held(memory) == ["Run the linter"]
    assert "Left out" in " ".join(report["notes"])


def test_installed_packages_are_left_out_and_counted(memory, tmp_path):
    files = {"CLAUDE.md": "- Run the linter", "node_modules/a/README.md": "- Install me"}
    assert "Left out" in reply_to(folder_of(tmp_path / "p", files))
    assert held(memory) == ["Run the linter"]


def test_a_hidden_folder_that_is_named_is_read(tmp_path):
    folder = folder_of(tmp_path / ".notes", {"a.md": "- Run the linter"})
    assert [entry["content"] for entry in read(folder)] == ["Run the linter"]


def test_many_things_left_out_are_all_counted(tmp_path):
    files = {f"empty-{number}.md": "" for number in range(130)}
    files |= {f"note-{number}.md": f"- Fact {number}\n<!-- old -->" for number in range(120)}
    files |= {f"picture-{number}.png": b"\x89PNG" for number in range(7)}
    reply = reply_to(folder_of(tmp_path / "p", files))
    for count in (r"\b130\b", r"\b120 comments", r"\b7 (other )?files"):
        assert re.search(count, reply), reply
    assert len(reply) < 2_000


# ---- Where notes go


@pytest.fixture
def shop(tmp_path):
    return repository(tmp_path / "shop", {"CLAUDE.md": RULES})


@pytest.fixture
def blog(tmp_path):
    return repository(tmp_path / "blog")


@pytest.mark.parametrize(
    ("path", "cwd"),
    [("CLAUDE.md", "shop"), (".", "shop"), ("shop/CLAUDE.md", ""), ("shop", ""), ("../shop/CLAUDE.md", "blog")],
)
def test_a_repository_s_notes_go_to_it_from_wherever_they_are_imported(shop, blog, tmp_path, path, cwd):
    assert report_of(path, cwd=tmp_path / cwd)["namespaces"] == {"shop": 2}
    assert "pnpm" in briefing(shop)
    assert "pnpm" not in briefing(blog)


@pytest.mark.parametrize("name", ["AGENTS.md", ".cursorrules", ".cursor/rules/a.mdc", "docs/决策/0001.md"])
def test_any_notes_in_a_repository_go_to_it(shop, name):
    assert report_of(write(shop / name, "- Wrap at 100"))["namespaces"] == {"shop": 1}


def test_a_preference_in_a_repository_s_notes_stays_there(shop, blog):
    report_of(write(shop / "style.md", "---\ntype: preference\n---\nIndent with tabs"))
    assert "tabs" not in briefing(blog)


def test_a_folder_of_repositories_gives_each_its_own(shop, blog, tmp_path, memory):
    folder_of(tmp_path, {"blog/CLAUDE.md": "# Rules\n- Install with pnpm\n", "todo.md": "- Renew the domain"})
    assert report_of(tmp_path)["namespaces"] == {"shop": 2, "blog": 1, "default": 1}
    assert ("blog", "Install with pnpm") in notes(memory)
    assert report_of(shop)["added"] == report_of(blog / "CLAUDE.md")["added"] == 0


def test_two_repositories_of_one_name_stay_apart(tmp_path):
    first, second = (
        repository(tmp_path / name / "app", {"CLAUDE.md": f"- Deploy to {name}"}) for name in ("oslo", "lima")
    )
    assert len(report_of(tmp_path)["namespaces"]) == 2
    assert "to oslo" in briefing(first) and "to lima" not in briefing(first)
    assert "to lima" in briefing(second) and "to oslo" not in briefing(second)


def test_a_worktree_s_notes_go_to_its_repository(shop, tmp_path):
    git = ["git", "-C", shop, "-c", "user.name=t", "-c", "user.email=t@example.test"]
    for arguments in (["add", "."], ["commit", "-qm", "Start"], ["worktree", "add", "-q", tmp_path / "hotfix"]):
        run([*git, *arguments]).ok()
    assert report_of(tmp_path / "hotfix" / "CLAUDE.md")["namespaces"] == {"shop": 2}
    assert report_of(shop / "CLAUDE.md")["added"] == 0


def test_the_user_s_own_rules_hold_everywhere_even_if_imported_from_a_project(shop, blog, home):
    path = write(home / ".claude" / "CLAUDE.md", "- Answer in Chinese")
    assert report_of(path, cwd=shop)["namespaces"] == {"default": 1}
    assert "Answer in Chinese" in briefing(blog)


@pytest.mark.parametrize("namespace", ["default", "team"])
def test_a_given_namespace_wins(shop, namespace):
    assert report_of(shop / "CLAUDE.md", "--namespace", namespace)["namespaces"] == {namespace: 2}


def test_front_matter_chooses_a_namespace_only_outside_a_repository(shop, tmp_path):
    note = "---\nnamespace: team\n---\n- Wrap at 100"
    assert report_of(write(shop / "a.md", note))["namespaces"] == {"shop": 1}
    assert report_of(write(tmp_path / "a.md", note))["namespaces"] == {"team": 1}


def test_an_export_kept_in_a_repository_keeps_its_namespaces(shop):
    entries = [{"namespace": name, "key": "k", "content": "text"} for name in ("default", "blog")]
    assert report_of(write(shop / "all.json", json.dumps(entries)))["namespaces"] == {"default": 1, "blog": 1}


def test_the_reply_says_where_things_went(shop, tmp_path):
    assert "shop" in reply_to(shop / "CLAUDE.md")
    assert "default" in reply_to(write(tmp_path / "todo.md", "- Renew the domain"))


def test_a_dry_run_says_where_things_would_go_and_claims_no_name(shop):
    before = here("export").json() | {"exportedAt": None}
    assert report_of(shop, "--dry-run")["namespaces"] == {"shop": 2}
    assert here("export").json() | {"exportedAt": None} == before


def test_notes_reach_their_repository_through_a_server(shop, blog, server, memory):
    assert report_of(shop / "CLAUDE.md", "--url", server.url, cwd=blog)["namespaces"] == {"shop": 2}
    assert "pnpm" in briefing(shop)
    assert "pnpm" not in briefing(blog)


# ---- Secrets

SECRET = "Zx81kq77pw"
WITH_SECRETS = {
    "CLAUDE.local.md": f"- Staging login: password={SECRET}",
    "账号.md": f"## 测试环境\n- 数据库密码：{SECRET}",
    "db.md": f"Connect with:\n\n```sh\npsql postgres://app:{SECRET}@db.example.test/shop\n```",
    "router.md": f"---\npassword: {SECRET}\n---\nThe router is in the attic.",
    ".cursorrules": f"Call the API with api_key={SECRET}{SECRET}",
    "m.json": json.dumps([{"memory": f"The wifi password is {SECRET}"}]),
    "details.json": json.dumps([{"content": "Staging login", "details": f"password={SECRET}"}]),
    "n.csv": f"content,tags\nStaging login: password={SECRET},ops\n",
}


@pytest.mark.parametrize("name", WITH_SECRETS)
def test_a_secret_is_warned_of_with_its_address(memory, tmp_path, name):
    reply = reply_to(write(tmp_path / name, WITH_SECRETS[name]))
    (entry,) = memory.list()
    assert "secret" in reply and entry.address in reply


def test_the_import_tool_warns_too(stdio):
    assert "secret" in stdio.call("import", json=WITH_SECRETS["details.json"])


def test_talk_of_passwords_is_no_secret(tmp_path):
    text = "- Never log passwords or tokens\n- Read the key from $API_KEY\n- 密码必须加密保存\n"
    assert "secret" not in reply_to(write(tmp_path / "CLAUDE.md", text))
