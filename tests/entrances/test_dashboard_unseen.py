"""No action in the dashboard destroys a change that the user has not seen."""

import re

import pytest

from support.dashboard import box, button, come_back, edit, expect, rows, save, seed, settle, stored, toast

pytest_plugins = "support.dashboard"

REFUSAL = re.compile("was changed meanwhile|changed since")


def latest(server, key):
    return server.api("history", key=key)["versions"][0]


def assert_refused(server, page, scope, action, change):
    """After `change`, which the page does not know of, the action leaves the entry `on-call` as it is."""
    expect(button(scope, action)).to_be_visible()
    settle(page)
    change()
    before = latest(server, "on-call")
    button(scope, action).click()
    expect(toast(page)).to_contain_text(REFUSAL)
    assert latest(server, "on-call") == before
    button(toast(page), "Close").click()


def saying(server, name):
    return lambda: server.api("remember", key="on-call", content=f"On-call is {name}")


def test_a_stale_row_is_not_deleted_and_undo_brings_back_what_was(server, visit):
    saying(server, "A")()
    page = visit(server, "memories")
    assert_refused(server, page, rows(page), "Delete", saying(server, "B"))
    expect(rows(page)).to_contain_text(["On-call is B"])
    button(page, "Delete").click()
    button(page, "Undo").click()
    expect(toast(page)).to_contain_text("Undone")
    assert stored(server, "on-call")["content"] == "On-call is B"


def test_pin_and_undo_give_way_to_a_later_change(server, visit):
    saying(server, "A")()
    page = visit(server, "memories")
    assert_refused(server, page, rows(page), "Pin", saying(server, "B"))
    for action, now, later in [("Pin", "B", "C"), ("Delete", "C", "D")]:
        expect(rows(page)).to_contain_text([f"On-call is {now}"])
        button(page, action).click()
        assert_refused(server, page, page, "Undo", saying(server, later))


def test_restore_and_roll_back_give_way_to_a_later_change(server, visit):
    saying(server, "A")()
    server.api("forget", key="on-call")
    page = visit(server, "memories?show=deleted")
    assert_refused(server, page, page, "Restore", saying(server, "B"))
    page.goto(f"{server.url}/#/memories?open=on-call&tab=history")
    assert_refused(server, page, page.locator(".version").last, "Roll back to this", saying(server, "C"))
    expect(page.locator(".version").first).to_contain_text("C")


@pytest.mark.parametrize("action", ["Reject", "Confirm"])
def test_an_old_review_page_does_not_judge_what_was_confirmed_and_edited_since(server, visit, action):
    seed(server, {"key": "on-call", "content": "On-call is A", "status": "pending"})
    page = visit(server, "review")
    assert_refused(server, page, page, action, saying(server, "B"))
    expect(rows(page)).to_have_count(0)


def test_a_link_does_not_hide_what_was_rewritten_since(server, visit):
    seed(server, {"key": "new", "content": "Use the pager"}, {"key": "on-call", "content": "On-call is A"})
    page = visit(server, "memories?open=new")
    box(page, "Relation").select_option("replaces")
    box(page, "Search for a memory to link").fill("on-call")
    assert_refused(server, page, page, "Add link", saying(server, "B"))


def test_lists_and_the_open_entry_refresh_when_the_user_returns(server, visit):
    saying(server, "A")()
    page = visit(server, "memories?open=on-call")
    expect(page.locator("#drawer .lead")).to_have_text("On-call is A")
    saying(server, "B")()
    come_back(page)
    expect(page.locator("#drawer .lead")).to_have_text("On-call is B")
    expect(rows(page)).to_contain_text(["On-call is B"])
    saying(server, "C")()
    page.keyboard.press("Escape")
    expect(rows(page)).to_contain_text(["On-call is C"])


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


def test_saving_mine_anyway_keeps_their_changes_to_what_i_did_not_touch(server, visit):
    details = {"summary": "Cart", "unfinishedTasks": ["coupons", "tax"], "ticket": 1}
    server.api("remember", key="cart", type="session", content="Cart work", details=details, tags=["web"])
    page = visit(server, "memories?open=cart")
    editor = edit(page)
    box(editor, "Unfinished tasks").fill("tax\nrefunds")
    box(editor, "Tags").fill("web, mine")
    theirs = {"summary": "Cart and checkout", "unfinishedTasks": ["coupons", "tax", "emails"], "ticket": 2}
    server.api("remember", key="cart", content="Checkout", details=theirs, tags=["theirs"], keywords=["basket"], ttl=9)
    before = stored(server, "cart")
    button(page, "Save").click()
    save(page, "Save mine anyway")
    after = stored(server, "cart")
    assert after["details"] == {**theirs, "unfinishedTasks": ["tax", "emails", "refunds"]}
    assert after["tags"] == ["theirs", "mine"]
    assert all(after[name] == before[name] for name in ["content", "type", "keywords", "expiresAt"])


def test_two_edits_of_one_option_make_one_option(server, visit):
    def decide(**sqlite):
        options = [{"name": "SQLite", **sqlite}, {"name": "Redis"}]
        server.api("remember", key="db", type="decision", content="Use SQLite", details={"options": options})

    decide(pros=["Small"])
    page = visit(server, "memories?open=db")
    box(edit(page).locator(".option").first, "Cons").fill("One writer")
    decide(pros=["Small", "Fast"])
    button(page, "Save").click()
    save(page, "Save mine anyway")
    merged = {"name": "SQLite", "pros": ["Small", "Fast"], "cons": ["One writer"]}
    assert stored(server, "db")["details"]["options"] == [merged, {"name": "Redis"}]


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


def test_creating_never_overwrites_and_asks_before_taking_a_deleted_key(server, visit):
    server.api("remember", key="name", content="first")
    page = visit(server, "memories")
    button(page, "New memory").click()
    box(page, "Content").fill("second")
    box(page, "Key").fill("name")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("That key is taken")
    assert stored(server, "name")["content"] == "first"

    server.api("forget", key="name")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("A deleted memory had this key: first")
    assert latest(server, "name")["status"] == "deleted"
    save(page, "Use the key anyway")
    assert stored(server, "name")["content"] == "second"
