"""The dashboard's lists: searching, filtering, paging, reviewing, and acting on one row or many."""

from support.dashboard import (
    LONG_AGO,
    PHONE,
    addresses,
    box,
    button,
    come_back,
    expect,
    hold,
    rows,
    seed,
    settle,
    stored,
    tick,
    toast,
)

pytest_plugins = "support.dashboard"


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
    page = visit(server, "memories?q=needle", viewport=PHONE)
    expect(page.locator("mark")).to_be_in_viewport()


def test_a_late_answer_does_not_replace_a_newer_one(server, visit):
    seed(server, {"content": "apples"}, {"content": "pears"})
    page = visit(server, "memories")
    release = hold(page, "**/api/search", lambda: box(page, "Search memories").fill("apples"))
    box(page, "Search memories").fill("pears")
    expect(page.locator("mark")).to_have_text(["pears"])
    with page.expect_request_finished():
        release()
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


def test_hidden_memories_are_searched_apart_and_brought_back(server, visit):
    seed(server, *({"key": status, "content": f"The {status} rota"} for status in ["live", "deleted", "superseded"]))
    seed(server, {"key": "other", "content": "Something else"})
    server.api("link", key="live", to="superseded", relation="replaces")
    for key in ["deleted", "other"]:
        server.api("forget", key=key)
    page = visit(server, "memories?q=rota")
    expect(rows(page).locator("p")).to_have_text(["The live rota"])
    for status, action in {"deleted": "Restore", "superseded": "Make active"}.items():
        box(page, "Show").select_option(status)
        expect(rows(page).locator("p")).to_have_text([f"The {status} rota"])
        expect(page.locator("mark")).to_have_text(["rota"])
        button(page, action).click()
        expect(rows(page)).to_have_count(0)
        assert stored(server, status)["status"] == "active"


def test_many_rows_are_moved_or_deleted_and_one_undo_covers_all(server, visit):
    seed(server, *({"key": key, "content": f"about {key}"} for key in "abc"))
    before = addresses(server)
    page = visit(server, "memories")
    for key in "ab":
        tick(page, f"about {key}").check()
    box(page, "Move to project").fill("shop")
    button(page, "Move").click()
    expect(toast(page)).to_contain_text("Moved: 2")
    assert addresses(server) == {"[shop:a]", "[shop:b]", "[default:c]"}
    button(page, "Undo").click()
    expect(rows(page).filter(has_text="default /")).to_have_count(3)
    settle(page)

    box(page, "Select all").check()
    button(page.locator(".selection"), "Delete").click()
    expect(rows(page)).to_have_count(0)
    button(page, "Undo").click()
    expect(rows(page)).to_have_count(3)
    assert addresses(server) == before


def test_a_move_of_many_leaves_alone_what_changed_or_would_clash(server, visit):
    seed(server, *({"key": key, "content": f"about {key}"} for key in "abc"))
    seed(server, {"namespace": "shop", "key": "b", "content": "the shop's own"})
    page = visit(server, "memories?project=default")
    box(page, "Select all").check()
    server.api("remember", key="[default:c]", content="changed")
    box(page, "Move to project").fill("shop")
    button(page, "Move").click()
    expect(toast(page)).to_contain_text("Moved: 1 · Left alone: 2")
    assert addresses(server) == {"[shop:a]", "[shop:b]", "[default:b]", "[default:c]"}
    assert stored(server, "[shop:b]")["content"] == "the shop's own"


def test_select_all_takes_every_page_and_a_move_goes_to_one_project(server, visit):
    seed(server, *({"content": f"fact {number}"} for number in range(70)))
    page = visit(server, "memories")
    box(page, "Select all").check()
    expect(page.locator(".selection")).to_contain_text("Selected: 70")
    project = box(page, "Move to project")
    project.fill(" ")
    button(page, "Move").click()
    expect(page.locator(".selection :invalid").last).to_be_focused()
    project.fill("shop")
    release = hold(page, "**/api/change-many?*", button(page, "Move").click)
    project.press_sequentially("ping")
    release()
    expect(toast(page)).to_contain_text("Moved: 70")
    assert len(addresses(server, namespace="shop")) == 70


def test_ticks_are_kept_from_page_to_page(server, visit):
    seed(server, *({"content": f"fact {number}"} for number in range(31)))
    page = visit(server, "memories")
    box(page, "Select").first.check()
    button(page, "Next").click()
    expect(rows(page)).to_have_count(1)
    box(page, "Select").check()
    button(page.locator(".selection"), "Delete").click()
    expect(toast(page)).to_contain_text("Deleted: 2")
    assert len(addresses(server)) == 29


def test_a_refresh_keeps_the_ticks_of_rows_that_did_not_change(server, visit):
    seed(server, *({"key": key, "content": f"about {key}"} for key in "abc"))
    page = visit(server, "memories")
    for key in "ab":
        tick(page, f"about {key}").check()
    server.api("remember", key="b", content="changed")
    come_back(page)
    expect(tick(page, "changed")).not_to_be_checked()
    assert tick(page, "about a").is_checked()
    expect(page.locator(".selection")).to_contain_text("Selected: 1")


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


def test_focus_stays_in_the_queue(server, visit):
    seed(server, *({"content": f"candidate {number}", "status": "pending"} for number in range(3)))
    page = visit(server, "review")
    button(page, "Confirm").first.focus()
    for left in [2, 1, 0]:
        page.keyboard.press("Enter")
        expect(rows(page)).to_have_count(left)


def test_a_candidate_is_rejected_or_confirmed_from_its_own_view(server, visit):
    seed(server, {"key": "maybe", "content": "Likes jazz", "status": "pending"})
    page = visit(server, "memories?open=maybe")
    drawer = page.locator("#drawer")
    button(drawer, "Reject").click()
    expect(button(drawer, "Restore")).to_be_visible()
    button(drawer, "Undo").click()
    button(drawer, "Confirm").click()
    expect(button(drawer, "Pin")).to_be_visible()
    assert stored(server, "maybe")["status"] == "active"
