"""The dashboard's frame: empty views, the token, the keyboard, themes, phones, and text that must stay text."""

import json
import re

from support import doubts
from support.dashboard import PHONE, VIEWS, box, button, expect, go, rows, save, seed, seed_conversation, settle
from support.http_server import OWN_TOKEN

pytest_plugins = "support.dashboard"

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"


def test_an_empty_store_explains_every_view(server, visit):
    page = visit(server, "")
    hints = ["Nothing remembered yet", "Nothing remembered yet", "Nothing here yet", "No links yet"]
    hints += ["No memories yet", "All clear", "Nothing here yet", "Choose a file"]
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


def test_markup_in_any_field_stays_text(server, visit):
    details = {MARKUP: [MARKUP], "question": MARKUP, "options": [{"name": MARKUP, "pros": [MARKUP], "cons": MARKUP}]}
    entry = dict.fromkeys(["namespace", "key", "content", "source", "episode"], MARKUP)
    seed(server, {**entry, "tags": [MARKUP], "details": details, "type": "decision", "meta": {"title": MARKUP}})
    address = server.api("list")["entries"][0]["address"]
    seed(server, {"content": MARKUP, "status": "pending"})
    seed_conversation(server, MARKUP, title=MARKUP)
    server.api("link", key=address, to="[shop:ship-day]")
    server.api("remember", key=address, content=MARKUP + " again", tags=[MARKUP, "pinned"])
    page = visit(server, "")

    def expect_text_only(region):
        expect(page.locator(region).first).to_contain_text("script>alert")
        assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)

    for view in ["overview", "graph", "briefing", "review", "changes", "timeline"]:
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


def test_the_token_is_asked_for_once_and_kept_in_the_tab_until_signing_out(start_server, visit):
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

    go(page, "memories")
    button(page, "Sign out").click()
    expect(box(page, "Access token")).to_be_visible()
    expect(rows(page)).to_have_count(0)
    assert server.token not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")


def test_the_printed_link_signs_in_and_back_after_signing_out_asks_for_the_token(start_server, visit):
    server = start_server(token=OWN_TOKEN)
    server.api("remember", content="Behind the lock")
    page = visit(server, "", viewport=PHONE)
    expect(box(page, "Access token")).to_be_visible()
    page.goto(f"{server.url}/#token={server.token}")
    expect(page.locator(".totals")).to_be_visible()
    assert server.token not in page.url
    go(page, "memories")
    rows(page).get_by_role("link").click()
    button(page.locator("#drawer"), "Close").click()
    expect(page).not_to_have_url(re.compile("open="))
    button(page, "Sign out").click()
    expect(box(page, "Access token")).to_be_visible()
    page.keyboard.press("Escape")  # which is what a phone's Back does to a dialog
    page.go_back()
    box(page, "Access token").fill(server.token)
    button(page, "Unlock").click()
    expect(page.locator("#drawer .lead")).to_have_text("Behind the lock")
    settle(page)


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
    for key in ["Tab"] * 6 + ["Enter"]:  # past three filters and two tick boxes
        page.keyboard.press(key)
    expect(page.locator("#drawer .lead")).to_be_visible()
    page.keyboard.press("Escape")
    expect(rows(page).get_by_role("link")).to_be_focused()
    for key in ["Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    expect(rows(page)).to_have_count(0)
    page.keyboard.press("Control+z")
    expect(rows(page)).to_have_count(1)


def test_a_key_pressed_just_as_the_drawer_closes_keeps_its_effect(server, visit):
    seed(server, {"content": "Tea"})
    page = visit(server, "memories")
    rows(page).get_by_role("link").click()
    expect(page.locator("#drawer .lead")).to_be_visible()
    pin = button(rows(page), "Pin")
    # Escape and Tab within one frame, before the browser tells the page that the drawer has closed.
    page.evaluate("() => { drawer.close(); document.querySelector('#view .row button').focus(); }")
    expect(page).not_to_have_url(re.compile("open="))
    expect(pin).to_be_focused()


def test_the_focus_returns_to_a_row_that_was_redrawn_behind_the_drawer(server, visit):
    seed(server, {"content": "Tea"})
    page = visit(server, "memories")
    rows(page).get_by_role("link").click()
    button(page.locator("#drawer"), "Pin").click()
    expect(rows(page).locator("[aria-pressed=true]")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(rows(page).get_by_role("link")).to_be_focused()


def test_the_theme_follows_the_system_until_it_is_switched(server, visit):
    page = visit(server, "overview", color_scheme="dark")

    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    assert is_dark()
    expect(button(page, "Sign out")).to_be_hidden()  # there is no token
    button(page, "Switch theme").click()
    assert not is_dark()
    page.reload()
    assert not is_dark()


def test_nothing_overflows_a_phone(server, visit, tmp_path):
    doubts.add_review()
    doubts.add_conflict(tmp_path, own="c" * 500)
    seed(server, {"namespace": "n" * 200, "key": "k" * 200, "content": "w" * 500, "tags": ["t" * 64]})
    seed(server, {"content": "p" * 500, "status": "pending"})
    page = visit(server, "", viewport=PHONE)
    for view in reversed(VIEWS):
        go(page, view)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
        assert page.locator("nav").evaluate("(nav) => nav.scrollWidth <= 360 && nav.offsetHeight < 65"), view
    go(page, "memories")
    rows(page).filter(has_text="www").get_by_role("link").click()
    expect(page.locator("#drawer .lead")).to_be_visible()
    assert page.locator("#drawer").evaluate("(drawer) => drawer.scrollWidth") <= 360
    page.go_back()
    expect(page.locator("#drawer")).to_be_hidden()


def test_a_candidate_s_buttons_leave_room_for_its_type_on_a_phone(server, visit):
    seed(server, {"key": "maybe", "content": "Likes jazz", "type": "preference", "status": "pending"})
    page = visit(server, "review?open=maybe", viewport=PHONE)
    assert page.locator("#drawer .type").bounding_box()["height"] < 30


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
