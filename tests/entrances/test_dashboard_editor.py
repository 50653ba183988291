"""The dashboard's editor: every field can be changed, and nothing else is."""

from support.dashboard import box, button, edit, expect, hold, rows, save, seed, settle, stored, toast
from support.product import wait_for

pytest_plugins = "support.dashboard"


def test_a_decision_is_created_from_its_fields(server, visit):
    page = visit(server, "review")
    button(page, "New memory").click()
    box(page, "Type").select_option("decision")
    form = {"Content": "Use SQLite", "Tags": "db, 存储", "Project": "shop", "Key": "db"}
    form |= {"Question": "Which store?", "Options": "SQLite\nRedis", "Chosen": "SQLite", "Expires in (days)": "2"}
    form |= {"Keywords": "database, 数据库"}
    for name, value in form.items():
        box(page.locator("#editor"), name).fill(value)
    save(page)
    expect(page.locator("#drawer .chosen strong")).to_have_text("SQLite")
    entry = stored(server, "[shop:db]")
    assert entry["details"] == {"question": "Which store?", "options": ["SQLite", "Redis"], "chosen": "SQLite"}
    assert (entry["content"], entry["type"], entry["tags"]) == ("Use SQLite", "decision", ["db", "存储"])
    assert entry["expiresAt"] and entry["keywords"] == ["database", "数据库"]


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


def test_a_decision_s_options_are_edited_without_json_and_long_numbers_stay_whole(server, visit):
    number = 1234567890123456789
    options = [{"name": "SQLite", "pros": ["Small"], "ticket": number}, {"name": "Redis"}]
    details = {"question": "Which?", "options": options, "ids": [number, -number], "quoted": str(number)}
    server.api("remember", key="db", type="decision", content="Use SQLite", details=details)
    page = visit(server, "memories?open=db")
    expect(page.locator("#drawer .options")).to_contain_text(str(number))
    cards = edit(page).locator(".option")
    box(cards.first, "Cons").fill("One writer\nNo server")
    button(cards.last, "Remove option").click()
    button(page, "Add option").click()
    box(cards.last, "Name").fill("Postgres")
    save(page)
    options = [{**options[0], "cons": ["One writer", "No server"]}, {"name": "Postgres"}]
    assert stored(server, "db")["details"] == {**details, "options": options}


def test_a_stray_comma_in_details_is_never_saved_as_text(server, visit):
    details = {"question": "Which?", "port": 80}
    server.api("remember", key="db", type="decision", content="Use SQLite", details=details)
    page = visit(server, "memories?open=db")
    editor = edit(page)
    box(editor, "Details").fill('{"port": 81,}')
    for detour in [lambda: None, page.reload]:
        detour()
        button(page, "Save").click()
        expect(page.get_by_role("alert")).to_contain_text("not valid JSON")
        assert stored(server, "db")["details"] == details
    box(editor, "Details").fill('{"port": 81}')
    save(page)
    assert stored(server, "db")["details"] == {**details, "port": 81}


def test_taking_the_quotes_off_a_number_is_a_change(server, visit):
    server.api("remember", key="web", content="The web server", details={"port": "80"})
    page = visit(server, "memories?open=web")
    box(edit(page), "Details").fill('{"port": 80, "host": ""}')
    save(page)
    assert stored(server, "web")["details"] == {"port": 80, "host": ""}


def test_project_key_expiry_and_keywords_are_changed_and_undone(server, visit):
    server.api("remember", key="vat", content="Prices include tax", keywords=["price"])
    seed(server, {"namespace": "shop", "key": "taken", "content": "Another"})
    page = visit(server, "memories?open=vat")
    editor = edit(page)
    for name, value in {
        "Project": "shop",
        "Key": "taken",
        "Keywords": "vat，税",
        "Expires": "2099-01-02T03:00",
    }.items():
        box(editor, name).fill(value)
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("[shop:taken] exists already")
    box(editor, "Key").fill("tax")
    save(page)
    expect(page.locator("#drawer .facts")).to_contain_text("[shop:tax]")
    entry = stored(server, "[shop:tax]")
    assert (entry["keywords"], entry["expiresAt"]) == (["vat", "税"], "2099-01-01T21:15:00.000Z")

    expect(box(edit(page), "Expires")).to_have_value("2099-01-02T03:00")
    button(page, "Cancel").click()
    button(page, "Undo").click()
    expect(page.locator("#drawer .facts")).to_contain_text("[default:vat]")
    assert (stored(server, "vat")["keywords"], stored(server, "vat")["expiresAt"]) == (["price"], None)


def test_a_secret_edited_in_is_warned_of(server, visit):
    server.api("remember", key="db", content="Staging is on port 5433")
    page = visit(server, "memories?open=db")
    box(edit(page), "Content").fill("Staging is on port 5433, password=hunter2hunter22")
    save(page)
    expect(toast(page)).to_contain_text("This looks like a secret")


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


def test_a_draft_survives_a_reload_until_it_is_saved(server, visit):
    page = visit(server, "review")
    editor = edit(page, "New memory")
    box(editor, "Content").fill("half a thought")
    box(editor, "Type").select_option("session")
    box(editor, "Unfinished tasks").fill("coupons\ntax")
    page.reload()
    expect(box(editor, "Content")).to_have_value("half a thought")
    save(page)
    (entry,) = server.api("list")["entries"]
    assert (entry["type"], entry["details"]) == ("session", {"unfinishedTasks": ["coupons", "tax"]})
    page.reload()
    settle(page)
    expect(editor).to_be_hidden()


def test_a_slow_save_leaves_the_next_draft_open(server, visit):
    page = visit(server, "memories")
    settle(page)
    page.once("dialog", lambda question: question.accept())
    page.keyboard.press("n")
    box(page, "Content").fill("the first")
    release = hold(page, "**/api/create?*", button(page, "Save").click)
    button(page, "Cancel").click()
    page.keyboard.press("n")
    box(page, "Content").fill("the second")
    release()
    expect(rows(page)).to_contain_text(["the first"])
    expect(box(page, "Content")).to_be_focused()
    page.reload()
    expect(box(page, "Content")).to_have_value("the second")


def test_typing_on_after_a_refused_save_goes_into_the_draft(server, visit):
    server.api("remember", key="taken", content="first")
    page = visit(server, "review")
    editor = edit(page, "New memory")
    box(editor, "Content").fill("a long thought")
    box(editor, "Key").fill("taken")
    release = hold(page, "**/api/create?*", lambda: page.keyboard.press("Control+Enter"))
    wait_for(lambda: page.evaluate("!document.activeElement.matches('input')"))
    page.keyboard.type("n")  # outside an editor, the shortcut for a new memory
    release()
    expect(page.get_by_role("alert")).to_contain_text("That key is taken")
    page.keyboard.type("-not")
    page.keyboard.press("Control+Enter")
    expect(editor).to_be_hidden()
    assert stored(server, "taken-not")["content"] == "a long thought"
