"""The dashboard's flows in real Chromium, against a real server."""

import json
import re
from contextlib import ExitStack

import pytest

from support.product import PATIENCE, SCRIPT, wait_for

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=PATIENCE * 1000 / 3)

VIEWS = ["overview", "memories", "timeline", "graph", "review", "transfer"]
LONG_AGO = "2020-03-04T12:00:00Z"
MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"


@pytest.fixture
def visit(browser):
    """Opens pages. A script error, an alert, a breach of the content policy or an outside request fails the test."""
    faults = []

    def report(fault):
        faults.append(fault)

    def watch(page, origin):
        page.on("pageerror", lambda error: report(error.stack))
        page.on("request", lambda request: origin in request.url or report(request.url))
        page.expose_function("reportFault", report)
        page.add_init_script("""
            window.alert = () => reportFault("alert");
            addEventListener("securitypolicyviolation", (event) => reportFault(event.violatedDirective));
        """)

    with ExitStack() as contexts:

        def open_page(server, place, **options):
            page = contexts.enter_context(browser.new_context(**{"locale": "en-US", **options})).new_page()
            watch(page, server.url)
            page.goto(f"{server.url}/#/{place}")
            return page

        yield open_page
    assert faults == []


def seed(server, *entries):
    """Through an import, the one way to choose an entry's dates and status."""
    server.api("import", json=json.dumps({"version": 1, "entries": entries}))


def seed_conversation(server, *texts, title="Release planning"):
    episode = {"key": "talk", "type": "episode", "content": "Agreed on a date", "meta": {"title": title}}
    messages = [
        {"key": f"talk-{index}", "type": "message", "content": text, "episode": "talk"}
        | {"meta": {"role": "assistant" if index % 2 else "user"}}
        for index, text in enumerate(texts)
    ]
    fact = {"key": "ship-day", "content": "Releases go out on Tuesdays", "episode": "talk"}
    seed(server, *({"namespace": "shop", **entry} for entry in [episode, *messages, fact]))


def stored(server, key):
    return server.api("view", key=key)["entry"]


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def box(scope, name):
    return scope.get_by_label(name, exact=True)


def rows(page):
    return page.locator("#view .row")


def settle(page):
    expect(page.locator("#view > *").first).to_be_visible()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def go(page, view):
    page.locator(f"nav [data-view={view}]").click()
    expect(page.locator("nav [aria-current]")).to_have_attribute("data-view", view)
    settle(page)


def save(page, label="Save"):
    button(page, label).click()
    expect(page.locator("#editor")).to_be_hidden()


def test_an_empty_store_explains_every_view(server, visit):
    page = visit(server, "")
    hints = ["Nothing remembered yet", "Nothing remembered yet", "Nothing here yet", "No links yet", "All clear"]
    for view, hint in zip(VIEWS, hints):
        go(page, view)
        expect(page.locator("#view")).to_contain_text(hint)


def test_the_overview_counts_and_leads_to_the_entries(server, visit):
    seed(server, {"content": "Use Postgres", "type": "decision"}, {"content": "Tea"}, {"content": "Cats"})
    seed(server, {"content": "Perhaps", "status": "pending"})
    page = visit(server, "overview")
    expect(page.locator(".totals strong")).to_have_text(["3", "0", "0", "1"])
    expect(page.locator(".chart a")).to_have_count(30)
    expect(page.locator("#view")).to_contain_text("Last backup")
    page.locator(".meter", has_text="decision").click()
    expect(rows(page)).to_contain_text(["Use Postgres"])
    expect(rows(page)).to_have_count(1)


def test_search_marks_matches_as_you_type(server, visit):
    seed(server, {"content": "🎉🎉 Deploy with Kamal"}, {"content": "代码注释用中文"})
    page = visit(server, "memories")
    search = box(page, "Search memories")
    search.press_sequentially("kamal")
    expect(page.locator("mark")).to_have_text(["Kamal"])
    expect(search).to_be_focused()
    search.fill("注释")
    expect(page.locator("mark")).to_have_text(["注释"])
    search.fill("zeppelin")
    expect(page.locator("#view")).to_contain_text("No matches")


def test_a_match_deep_in_a_long_entry_is_in_sight(server, visit):
    seed(server, {"content": "filler words " * 12 + "needle"})
    page = visit(server, "memories?q=needle", viewport={"width": 360, "height": 700})
    expect(page.locator("mark")).to_be_in_viewport()


def test_a_late_answer_does_not_replace_a_newer_one(server, visit):
    seed(server, {"content": "apples"}, {"content": "pears"})
    page = visit(server, "memories")
    held = []
    page.route("**/api/search", lambda route, _request: held.append(route), times=1)
    box(page, "Search memories").fill("apples")
    wait_for(lambda: page.title() and held)  # asking the page anything lets Playwright deliver its events
    box(page, "Search memories").fill("pears")
    expect(page.locator("mark")).to_have_text(["pears"])
    with page.expect_request_finished():
        held[0].continue_()
    page.wait_for_timeout(200)
    assert page.locator("mark").all_inner_texts() == ["pears"]


def test_filters_combine_and_survive_a_reload(server, visit):
    wanted = {"namespace": "shop", "type": "config", "tags": ["ci"], "content": "wanted"}
    others = [{"namespace": "blog"}, {"type": "note"}, {"tags": ["db"]}]
    seed(server, wanted, *({**wanted, **other, "content": f"other {other}"} for other in others))
    page = visit(server, "memories")
    page.locator("#project").select_option("shop")
    expect(rows(page)).to_have_count(3)
    page.locator("#type").select_option("config")
    expect(rows(page)).to_have_count(2)
    box(page, "Tag").fill("ci")
    expect(rows(page)).to_have_count(1)
    page.reload()
    expect(rows(page).locator("p")).to_have_text(["wanted"])
    box(page, "Search memories").fill("blog")
    expect(page.locator("#view")).to_contain_text("matches outside these filters")
    button(page, "Clear filters").click()
    expect(rows(page)).to_contain_text(["blog"])


def test_lists_are_paged_and_an_emptied_page_steps_back(server, visit):
    seed(server, *({"content": f"fact {number}"} for number in range(31)))
    page = visit(server, "memories")
    expect(rows(page)).to_have_count(30)
    button(page, "Next").click()
    expect(page.locator("#view")).to_contain_text("31-31 of 31")
    expect(button(page, "Next")).to_be_disabled()
    button(page, "Delete").click()
    expect(rows(page)).to_have_count(30)


def test_a_decision_is_created_from_its_fields(server, visit):
    page = visit(server, "review")
    button(page, "New memory").click()
    form = {"Content": "Use SQLite", "Type": "decision", "Tags": "db, 存储", "Project": "shop", "Key": "db"}
    form |= {"Question": "Which store?", "Options": "SQLite\nRedis", "Chosen": "SQLite", "Expires in (days)": "2"}
    for name, value in form.items():
        box(page.locator("#editor"), name).fill(value)
    save(page)
    expect(page.locator("#drawer .chosen strong")).to_have_text("SQLite")
    entry = stored(server, "[shop:db]")
    assert entry["details"] == {"question": "Which store?", "options": ["SQLite", "Redis"], "chosen": "SQLite"}
    assert (entry["content"], entry["type"], entry["tags"]) == ("Use SQLite", "decision", ["db", "存储"])
    assert entry["expiresAt"]


def test_creating_never_overwrites(server, visit):
    server.api("remember", key="name", content="first")
    page = visit(server, "memories")
    button(page, "New memory").click()
    box(page, "Content").fill("second")
    box(page, "Key").fill("name")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("That key is taken")
    assert stored(server, "name")["content"] == "first"


def test_details_are_laid_out_by_field_and_odd_ones_survive_an_edit(server, visit):
    details = {"solution": "Add an index", "rootCause": {"table": ["orders", 7]}, "problem": "Slow", "constructor": 0}
    server.api("remember", key="slow", namespace="default", type="solution", content="Slow page", details=details)
    page = visit(server, "memories?open=slow")
    names = page.locator("#entry > .fields > dt")
    expect(names).to_have_text(["Problem", "Root cause", "Solution", "Constructor"])
    button(page, "Edit").click()
    box(page, "Problem").fill("Very slow")
    save(page)
    assert stored(server, "slow")["details"] == {**details, "problem": "Very slow"}


def test_pin_delete_undo_and_restore(server, visit):
    server.api("remember", key="tea", content="Green tea", tags=["food"])
    page = visit(server, "memories")
    button(page, "Pin").click()
    expect(button(page, "Pin")).to_have_attribute("aria-pressed", "true")
    button(page, "Delete").click()
    expect(rows(page)).to_have_count(0)
    button(page, "Undo").click()
    expect(rows(page)).to_have_count(1)
    assert stored(server, "tea")["tags"] == ["food", "pinned"]

    server.api("forget", key="tea")
    box(page, "Show").select_option("deleted")
    expect(button(page, "Restore")).to_be_visible()
    rows(page).get_by_role("link").click()
    button(page.locator("#drawer"), "Restore").click()
    expect(button(page, "Edit")).to_be_visible()
    assert stored(server, "tea")["status"] == "active"


def test_an_edit_of_an_entry_that_changed_meanwhile_is_caught(server, visit):
    server.api("remember", key="port", content="Port 80")
    page = visit(server, "memories?open=port")
    button(page, "Edit").click()
    box(page, "Content").fill("Port 8080")
    server.api("remember", key="port", content="Port 443", tags=["tls"])
    button(page, "Save").click()
    expect(page.locator("#editor ins")).to_have_text(["443", "tls"])
    expect(box(page, "Content")).to_have_value("Port 8080")
    assert stored(server, "port")["content"] == "Port 443"
    save(page, "Save mine anyway")
    assert (stored(server, "port")["content"], stored(server, "port")["tags"]) == ("Port 8080", ["tls"])


def test_an_edit_of_an_entry_that_was_deleted_meanwhile_is_not_lost(server, visit):
    server.api("remember", key="port", content="Port 80")
    page = visit(server, "memories?open=port")
    button(page, "Edit").click()
    box(page, "Content").fill("Port 8080")
    server.api("forget", key="port")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("deleted while you were editing")
    save(page, "Save mine anyway")
    assert stored(server, "port")["content"] == "Port 8080"


def test_unsaved_text_is_only_dropped_on_purpose(server, visit):
    page = visit(server, "review")
    button(page, "New memory").click()
    box(page, "Content").fill("half a thought")
    for _ in range(3):
        page.once("dialog", lambda question: question.dismiss())
        page.keyboard.press("Escape")
        expect(box(page, "Content")).to_be_visible()
    page.once("dialog", lambda question: question.accept())
    button(page, "Cancel").click()
    expect(page.locator("#editor")).to_be_hidden()


def test_history_shows_differences_and_rolls_back(server, visit):
    for content in ["Deploy on Friday at noon，用中文", "Deploy on Monday at ten，用英文"]:
        server.api("remember", key="deploy", content=content)
    page = visit(server, "memories?open=deploy")
    page.get_by_role("link", name="History").click()
    expect(page.locator("del")).to_have_text(["Friday", "noon", "中"])
    expect(page.locator("ins")).to_have_text(["Monday", "ten", "英"])
    button(page, "Roll back to this").click()
    expect(page.locator(".version").first).to_contain_text("rolled back to 1")
    assert "Friday" in stored(server, "deploy")["content"]
    button(page, "Undo").click()
    expect(page.locator(".version")).to_have_count(4)
    assert "Monday" in stored(server, "deploy")["content"]


def test_the_timeline_opens_an_episode_to_all_its_messages(server, visit):
    seed(server, {"content": "An old note", "createdAt": LONG_AGO, "updatedAt": LONG_AGO})
    seed_conversation(server, *(f"turn {number}" for number in range(205)))
    page = visit(server, "timeline", timezone_id="UTC")
    expect(page.locator("#view h2").last).to_have_text("Wednesday, March 4, 2020")
    page.get_by_text("Release planning").click()
    expect(page.locator(".message.user").first).to_contain_text("turn 0")
    expect(page.locator(".episode .row")).to_contain_text(["Releases go out on Tuesdays"])
    button(page, "Show more").click()
    expect(page.locator(".message .prose")).to_have_text([f"turn {number}" for number in range(205)])
    box(page, "Up to this day").fill("2021-01-01")
    expect(rows(page).locator("p")).to_have_text(["An old note"])


def test_a_fact_leads_to_its_conversation(server, visit):
    seed_conversation(server, "When do we ship?")
    page = visit(server, "memories?open=[shop:ship-day]")
    page.locator("#drawer").get_by_role("link", name="Release planning").click()
    expect(page.locator("#drawer .message")).to_contain_text(["When do we ship?"])


def test_links_are_added_and_removed(server, visit):
    seed(server, {"key": "cache", "content": "Add a cache"}, {"key": "bill", "content": "Hosting costs"})
    page = visit(server, "memories?open=cache")
    box(page, "Relation").select_option("impacts")
    box(page, "Search for a memory to link").fill("hosting")
    button(page, "Add link").click()
    expect(page.locator("#drawer .row")).to_contain_text(["→ impacts"])
    assert [link["direction"] for link in server.api("view", key="bill")["links"]] == ["in"]
    page.locator("#drawer .row a").click()
    expect(page.locator("#drawer .row")).to_contain_text(["← impacts"])
    button(page, "Remove link").click()
    expect(page.locator("#drawer .row")).to_have_count(0)
    assert server.api("view", key="cache")["links"] == []


def test_the_graph_drags_zooms_and_opens_entries(server, visit):
    seed(server, *({"key": key, "content": f"about {key}"} for key in ["a", "b", "c", "x", "y"]))
    for key, to in ["ab", "bc", "xy"]:
        server.api("link", key=key, to=to)
    page = visit(server, "graph")
    expect(page.locator(".node[transform]")).to_have_count(5)
    first, second = (page.locator(f'.node[data-address="[default:{key}]"] circle') for key in "ab")

    def gap():
        return first.bounding_box()["x"] - second.bounding_box()["x"]

    first.hover()
    expect(page.locator(".node.near")).to_have_count(2)
    before, start = gap(), first.bounding_box()
    page.mouse.down()
    page.mouse.move(start["x"] + start["width"] / 2 + 50, start["y"], steps=3)
    page.mouse.up()
    assert gap() == pytest.approx(before + 50, abs=2)
    expect(page.locator("#drawer")).to_be_hidden()
    before = gap()
    button(page, "Zoom out").click()
    assert abs(gap()) < abs(before)

    first.click()
    expect(page.locator("#drawer .lead")).to_have_text("about a")
    page.get_by_role("link", name="Show in graph").click()
    expect(button(page, "Whole graph")).to_be_visible()
    expect(page.locator('.node[data-address="[default:x]"]')).to_have_count(0)


def test_review_takes_one_click_each(server, visit):
    seed(server, *({"key": key, "content": key, "status": "pending"} for key in ["right", "wrong"]))
    seed(server, *({"key": key, "content": key, "updatedAt": LONG_AGO} for key in ["useful", "obsolete"]))
    page = visit(server, "review")
    expect(page.locator("nav .badge")).to_have_text("2")
    for key, action in {"right": "Confirm", "wrong": "Reject", "useful": "Keep", "obsolete": "Delete"}.items():
        button(rows(page).filter(has_text=key), action).click()
        expect(rows(page).filter(has_text=key)).to_have_count(0)
    assert {entry["key"] for entry in server.api("list")["entries"]} == {"right", "useful"}
    expect(page.locator("nav .badge")).to_have_count(0)


def test_undoing_a_rejection_does_not_confirm_the_candidate(server, visit):
    seed(server, {"key": "maybe", "content": "Likes jazz", "status": "pending"})
    page = visit(server, "review")
    button(page, "Reject").click()
    button(page, "Undo").click()
    expect(page.locator("#toast")).to_contain_text("Undone")
    assert stored(server, "maybe")["status"] == "pending"


def test_an_export_is_previewed_and_imported_elsewhere(server, start_server, visit, tmp_path):
    seed(server, {"namespace": "shop", "key": "vat", "content": "价格含税"}, {"content": "Not this one"})
    page = visit(server, "transfer?project=shop")
    for format_name in ["markdown", "json"]:
        page.get_by_label("Format").select_option(format_name)
        with page.expect_download() as download:
            button(page, "Download").click()
        file = tmp_path / download.value.suggested_filename
        download.value.save_as(file)
        assert "价格含税" in file.read_text("utf-8")
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".json", ".md"]

    other = start_server("--db", tmp_path / "other.db")
    page = visit(other, "transfer")
    box(page, "File").set_input_files({"name": "bad.json", "mimeType": "application/json", "buffer": b'{"entries": ['})
    expect(page.get_by_role("alert")).to_be_visible()
    box(page, "File").set_input_files(file)
    expect(page.locator("#view")).to_contain_text("Added: 1")
    assert other.api("list")["total"] == 0
    button(page, "Import").click()
    expect(page.locator("#view")).to_contain_text("Imported")
    assert stored(other, "[shop:vat]")["content"] == "价格含税"


def test_markup_in_any_field_stays_text(server, visit):
    details = {MARKUP: [MARKUP], "question": MARKUP, "options": [{"name": MARKUP, "pros": [MARKUP], "cons": MARKUP}]}
    entry = dict.fromkeys(["namespace", "key", "content", "source", "episode"], MARKUP)
    seed(server, {**entry, "tags": [MARKUP], "details": details, "type": "decision", "meta": {"title": MARKUP}})
    address = server.api("list")["entries"][0]["address"]
    seed(server, {"content": MARKUP, "status": "pending"})
    seed_conversation(server, MARKUP, title=MARKUP)
    server.api("link", key=address, to="[shop:ship-day]")
    server.api("remember", key=address, content=MARKUP + " again")
    page = visit(server, "")

    def expect_text_only(region):
        expect(page.locator(region).first).to_contain_text("<script>")
        assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)

    for view in ["overview", "graph", "review", "timeline"]:
        go(page, view)
        expect_text_only("#view")
    page.locator("summary").click()
    expect_text_only(".message")
    go(page, "memories")
    box(page, "Search memories").fill(MARKUP + " again")
    expect_text_only("#view:has(mark)")
    rows(page).filter(has_text="again").get_by_role("link").click()
    expect_text_only("#drawer .options")
    page.get_by_role("link", name="History").click()
    expect_text_only(".version")
    button(page, "Edit").click()
    expect(box(page, "Question")).to_have_value(MARKUP)
    save(page)
    expect_text_only("#drawer")


def test_the_token_is_asked_for_once_and_kept_in_the_tab(start_server, visit):
    server = start_server(token="correct-horse-battery")
    server.api("remember", content="Behind the lock")
    page = visit(server, "memories")
    box(page, "Access token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    expect(rows(page)).to_have_count(0)
    box(page, "Access token").fill(server.token)
    page.keyboard.press("Enter")
    expect(rows(page)).to_contain_text(["Behind the lock"])
    page.reload()
    go(page, "transfer")
    with page.expect_download():
        button(page, "Download").click()
    assert server.token not in page.url + json.dumps(page.context.storage_state())


def test_the_keyboard_is_enough(server, visit):
    page = visit(server, "overview")
    settle(page)
    page.keyboard.press("n")
    page.keyboard.type("Typed with no mouse")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#drawer .lead")).to_have_text("Typed with no mouse")
    page.keyboard.press("Escape")
    expect(page).not_to_have_url(re.compile("open="))
    page.keyboard.press("/")
    page.keyboard.type("mouse")
    expect(page.locator("mark")).to_have_text(["mouse"])
    for key in ["Tab", "Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#drawer .lead")).to_be_visible()
    page.keyboard.press("Escape")
    expect(rows(page).get_by_role("link")).to_be_focused()
    for key in ["Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    expect(rows(page)).to_have_count(0)
    page.keyboard.press("Control+z")
    expect(rows(page)).to_have_count(1)


def test_focus_stays_in_the_queue(server, visit):
    seed(server, *({"content": f"candidate {number}", "status": "pending"} for number in range(3)))
    page = visit(server, "review")
    button(page, "Confirm").first.focus()
    for left in [2, 1, 0]:
        page.keyboard.press("Enter")
        expect(rows(page)).to_have_count(left)


def test_a_chinese_browser_gets_chinese(server, visit):
    page = visit(server, "memories", locale="zh-CN")
    expect(page.locator("nav a")).to_have_text(["概览", "记忆", "时间线", "关系图", "审核", "导入导出"])
    expect(page.locator("html")).to_have_attribute("lang", "zh-CN")
    expect(page.locator("#view")).to_contain_text("还没有记忆")
    button(page, "EN").click()
    expect(page.locator("h1")).to_have_text("Memories")


def test_every_phrase_has_a_translation(server, visit):
    phrases = [phrase for _, phrase in re.findall(r"""\bt\((["'])(.+?)\1""", SCRIPT.read_text("utf-8"))]
    assert len(phrases) > 100
    page = visit(server, "overview")
    assert page.evaluate("(phrases) => phrases.filter((phrase) => !CHINESE.has(phrase))", phrases) == []


def test_the_theme_follows_the_system_until_it_is_switched(server, visit):
    page = visit(server, "overview", color_scheme="dark")

    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    assert is_dark()
    button(page, "Switch theme").click()
    assert not is_dark()
    page.reload()
    assert not is_dark()


def test_nothing_overflows_a_phone(server, visit):
    seed(server, {"namespace": "n" * 200, "key": "k" * 200, "content": "w" * 500, "tags": ["t" * 64]})
    seed(server, {"content": "p" * 500, "status": "pending"})
    page = visit(server, "", viewport={"width": 360, "height": 700})
    for view in reversed(VIEWS):
        go(page, view)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
    go(page, "memories")
    rows(page).get_by_role("link").click()
    expect(page.locator("#drawer .lead")).to_be_visible()
    assert page.locator("#drawer").evaluate("(drawer) => drawer.scrollWidth") <= 360
    page.go_back()
    expect(page.locator("#drawer")).to_be_hidden()


def test_requests_stay_under_a_proxy_path(server, visit):
    server.api("remember", content="Seen through a proxy")
    page = visit(server, "overview")
    settle(page)

    def proxy(route):
        if "/memory/" not in route.request.url:
            return route.abort()
        return route.fulfill(response=route.fetch(url=route.request.url.replace("/memory/", "/")))

    page.route("**/*", proxy)
    page.goto(f"{server.url}/memory/#/memories")
    expect(rows(page)).to_contain_text(["Seen through a proxy"])


def test_a_stopped_server_is_reported(server, visit):
    page = visit(server, "overview")
    settle(page)
    server.close()
    go(page, "memories")
    expect(page.locator("#view")).to_contain_text("The server cannot be reached")
