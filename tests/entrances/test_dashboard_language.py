"""The dashboard in Chinese, and in a time zone other than the server's."""

import ast
import json
import re
from datetime import datetime, timedelta, timezone

from support import doubts
from support.chat import ChatHere
from support.dashboard import box, button, edit, expect, save, seed, settle, toast, upload
from support.product import SCRIPT
from support.talks import talk

pytest_plugins = "support.dashboard"


def test_a_chinese_browser_gets_chinese(server, visit):
    page = visit(server, "memories", locale="zh-CN")
    expect(page.locator("nav a")).to_have_text(
        ["概览", "记忆", "时间线", "关系图", "简报", "审核", "最近更改", "导入导出"]
    )
    expect(page.locator("html")).to_have_attribute("lang", "zh-CN")
    expect(page.locator("#view")).to_contain_text("还没有记忆")
    button(page, "EN").click()
    expect(page.locator("h1")).to_have_text("Memories")


def test_every_phrase_has_a_translation(server, visit):
    phrases = [phrase for _, phrase in re.findall(r"""\bt\((["'])(.+?)\1""", SCRIPT.read_text("utf-8"))]
    assert len(phrases) > 100
    page = visit(server, "overview")
    assert page.evaluate("(phrases) => phrases.filter((phrase) => !CHINESE.has(phrase))", phrases) == []


def coded_messages():
    """The code of each message in the source, with the names of its values. A class of errors has a code too."""
    for node in ast.walk(ast.parse(SCRIPT.read_text("utf-8"))):
        if isinstance(node, ast.ClassDef) and node.name.endswith("Error"):
            for line in node.body:
                if isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) == "code":
                    yield line.value.value, set()
        elif isinstance(node, ast.Call) and len(node.args) == 2 and isinstance(node.args[1], ast.Constant):
            if re.fullmatch(r"Message|remark|(?!Rpc|Http|OS)\w+Error", ast.unparse(node.func)):
                yield node.args[1].value, {keyword.arg for keyword in node.keywords}
        elif isinstance(node, ast.Dict) and {"rekeyed", "purged"} <= {getattr(key, "value", 0) for key in node.keys}:
            yield from ((f"import_{key.value}", {"count", "listed"}) for key in node.keys)


def test_every_code_has_a_chinese_text_and_gives_the_values_for_it(server, visit):
    texts = visit(server, "overview").evaluate("Object.fromEntries(CHINESE_MESSAGES)")
    messages = list(coded_messages())
    codes = {code for code, _ in messages}
    assert codes ^ texts.keys() <= {"disk_full", "http_413"}  # the HTTP server makes these two in its own way
    assert [code for code, names in messages if set(re.findall(r"{(\w+)}", texts[code])) - names - {"text"}] == []


def test_review_and_changes_read_as_chinese(server, visit, tmp_path):
    doubts.add_review()
    doubts.add_conflict(tmp_path, there=None)
    doubts.add_similar_notes()
    doubts.add_gone_file(tmp_path)
    doubts.add_proposal()
    own_words = json.dumps(server.get("/export").json()["entries"]).replace("the pinned note", "")
    own_words = " ".join(re.findall(r'"(?:content|namespace|key)": "(.*?)"', own_words)) + " Tuesdays"
    for view, last in {"review": "久未使用", "changes": "全部撤销"}.items():
        region = visit(server, view, locale="zh-CN").locator("#view")
        expect(region).to_contain_text(last)
        assert set(english_in(region.inner_text())) - set(english_in(own_words)) - {"TuesdaysThursdays"} == set()


TEXTS = """(region) => [region.innerText, ...[...region.querySelectorAll("title")].map((tip) => tip.textContent)]"""


def english_in(text):
    """Formats, commands and settings keep their names, and addresses are the user's own."""
    names = r"\[\S*:\S*\]|(?:chat|note)-\w+|claude-code|JSON|CSV|Markdown|UTF-8|GB18030|MEMORY_\w+"
    names += "|content|createdAt|forget KEY --purge"
    return re.findall("[A-Za-z]{3,}", re.sub(names, "", text))


def test_a_captured_conversation_reads_as_chinese_everywhere(server, visit, tmp_path):
    texts = ["日报为什么没有生成？", "副本有延迟。", "记住：日报每天八点发送。还没做：补上告警。", "好的。"]
    talk(tmp_path / "报表", *texts)
    ChatHere(tmp_path / "报表").say("帮我看看调度器的日志")
    (_, episode), (fact,) = (server.api("list", type=kind)["entries"] for kind in ["episode", "note"])
    server.api("link", key=fact["address"], to=episode["address"], relation="derived_from")
    page = visit(server, "memories", locale="zh-CN")
    places = ["timeline", "memories?type=episode", "graph", f"memories?open={fact['address']}"]
    places += [f"memories?open={episode['address']}{tab}" for tab in ["", "&tab=history"]]
    for place in places:
        page.goto(f"{server.url}/#/{place}")
        region = page.locator("#drawer" if "open" in place else "#view")
        expect(region).to_contain_text("版本" if "tab" in place else "的对话")
        settle(page)
        assert english_in(" ".join(region.evaluate(TEXTS))) == [], place


def test_types_are_picked_in_chinese_and_stored_in_english(server, visit):
    page = visit(server, "review", locale="zh-CN")
    editor = edit(page, "新建记忆")
    assert english_in(editor.inner_text()) == []
    box(editor, "类型").select_option(label="解决方案")
    expect(box(editor, "根本原因")).to_be_visible()
    box(editor, "类型").select_option(label="其他…")
    box(editor, "类型名称").fill("决策")
    box(editor, "内容").fill("用中文写注释")
    box(editor, "理由").fill("大家都读得懂")
    save(page, "保存")
    expect(page.locator("#drawer .type")).to_have_text("决策")
    (entry,) = server.api("list")["entries"]
    assert (entry["type"], entry["details"]) == ("decision", {"reason": "大家都读得懂"})


def test_the_editor_s_errors_and_warnings_are_in_chinese(start_server, visit):
    server = start_server(env={"MEMORY_MCP_MAX_ENTRIES_WARN": "1"})
    seed(server, *({"namespace": "报表-一", "key": key, "content": key} for key in "甲乙"))
    page = visit(server, "memories?open=[报表-一:甲]", locale="zh-CN")
    editor = edit(page, "编辑")
    mistakes = [
        ("内容", " ", "不能为空"),
        ("标签", "长" * 65, "过长"),
        ("关键词", ",".join(map(str, range(21))), "最多 20 个"),
        ("键名", "乙", "已存在"),
        ("过期时间", "2020-01-01T00:00", "晚于现在"),
    ]
    for name, value, words in mistakes:
        before = box(editor, name).input_value()
        box(editor, name).fill(value)
        button(page, "保存").click()
        expect(page.get_by_role("alert")).to_contain_text(words)
        box(editor, name).fill(before)
    box(editor, "内容").fill("密码是 hunter2hunter22")
    save(page, "保存")
    expect(toast(page)).to_contain_text("密钥或密码")
    assert "上限" in toast(page).inner_text()  # one warning does not hide the other

    page.keyboard.press("n")
    box(editor, "内容").fill("别的事")
    box(editor, "项目").fill("报表_一")
    save(page, "保存")
    expect(toast(page)).to_contain_text("报表-一")
    assert english_in(toast(page).inner_text()) == []


ITSELF = {"key": "甲"}
FILES = {
    "空.json": "",
    "断.json": '[{"content": "甲"},',
    "缺.json": '[{"甲": "乙"}]',
    "错.json": '[{"content": "甲", "createdAt": "某天"}]',
    "表.csv": "甲,乙\n一,二\n",
    "图.png": b"\x89PNG\r\n\x1a\n\0\0\0\r\xff\xfe",
    "旧.md": "# 标题\n\n一段话。\n\n<!-- 注 -->\n\n# 空\n".encode("gb18030"),
    "页.json": json.dumps({"entries": [{"content": "甲"}], "nextCursor": "1", "备注": "乙"}),
    "环.json": json.dumps({"entries": [{"key": "甲", "content": "甲"}], "links": [{"from": ITSELF, "to": ITSELF}]}),
    "重.json": json.dumps([{"namespace": name, "key": "键", "content": name} for name in "甲乙"]),
}


def test_an_import_s_errors_and_remarks_are_in_chinese(server, visit):
    page = visit(server, "transfer?project=报表", locale="zh-CN")
    outcome, english = page.locator("#view [role=status]"), {}
    for name, data in FILES.items():
        with page.expect_response("**/import?*"):
            upload(page, name, data)
        settle(page)
        expect(outcome).not_to_be_empty()
        if english_in(outcome.inner_text()):
            english[name] = outcome.inner_text()
    assert english == {}
    upload(page, "逗.json", '[\n{"content": "甲"},\n]')
    expect(outcome).to_contain_text(re.compile(r"第 [23] 行.*第 \d+ 列.*最后一项后面多了逗号"))


def test_dates_follow_the_browser_s_zone(start_server, visit):
    server = start_server(env={"TZ": "HST10"})
    moment = datetime.now(timezone.utc).replace(hour=5, minute=30) - timedelta(days=3)  # the day before, on the server
    title = f"Conversation of {moment - timedelta(hours=10):%Y-%m-%d %H:%M}"
    dates = dict.fromkeys(["createdAt", "updatedAt"], moment.isoformat())
    seed(server, {"key": "talk", "type": "episode", "content": title, "meta": {"title": title}, **dates})
    page = visit(server, "overview", locale="zh-CN")
    day = f"{moment.month}月{moment.day}日"
    page.locator(f'.chart a[title="{day}: 1"]').click()
    expect(page.locator("#view h2")).to_contain_text([day])
    expect(page.locator("summary strong")).to_have_text(f"{moment.year}年{day} 11:15 的对话")
    page.goto(f"{server.url}/#/timeline?until={moment - timedelta(days=1):%Y-%m-%d}")
    expect(page.locator("#view")).to_contain_text("这里还没有内容")
