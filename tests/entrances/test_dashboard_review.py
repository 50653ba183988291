"""The Review page, where a person checks what the machine did, and Overview's count of what waits."""

import pytest

from support import doubts
from support.dashboard import PHONE, addresses, box, button, expect, rows, seed, settle, stored, tick, toast, undo
from support.reviewing import say, shop

pytest_plugins = "support.dashboard"


def test_a_review_s_changes_stand_beside_their_words_and_are_undone_singly_or_together(server, visit):
    doubts.add_review()
    page = visit(server, "review")
    changes = page.locator(".change")
    expect(changes).to_have_count(3)
    rule, move = doubts.CORRECTIONS
    for label, note, words in [("Added", "named", rule), ("Changed", "Tuesdays", move), ("Retired", "Staging", move)]:
        row = changes.filter(has_text=label)
        expect(row.get_by_role("link")).to_contain_text(note)
        expect(row.locator("blockquote .prose")).to_have_text(words)
        assert row.locator("blockquote").bounding_box()["x"] > row.get_by_role("link").bounding_box()["x"] + 200

    button(changes.filter(has_text="Changed"), "Undo").click()
    expect(changes).to_have_count(2)
    assert stored(server, "[shop:deploy-day]")["content"] == "We deploy on Tuesdays"
    assert stored(server, "[shop:exports]")["status"] == "active"
    button(page, "Undo all").click()
    expect(changes).to_have_count(0)
    assert addresses(server, type="note") | addresses(server, type="rule") == {"[shop:deploy-day]", "[shop:vpn]"}


def test_a_change_to_a_pinned_note_is_shown_as_a_proposal_until_it_is_confirmed(server, visit):
    doubts.add_proposal()
    page = visit(server, "review")
    expect(page.locator(".change .tag")).to_have_text("Proposed")
    assert stored(server, "[shop:currency]")["content"] == "Prices are in euros"
    button(rows(page).filter(has_text="Change the pinned note"), "Confirm").click()
    expect(toast(page)).to_contain_text("Confirmed")
    assert stored(server, "[shop:currency]")["content"] == "Prices are in francs"
    undo(page)
    assert stored(server, "[shop:currency]")["content"] == "Prices are in euros"


@pytest.mark.parametrize("there", ["The build needs Node 22", None])
def test_either_side_of_a_conflict_is_kept_with_one_click(server, visit, tmp_path, there):
    doubts.add_conflict(tmp_path, there=there)
    page = visit(server, "review")
    sides = page.locator(".doubt .sides > *")
    expect(sides).to_contain_text(["[shop:node]"] * 2)
    assert sides.first.bounding_box()["y"] == sides.last.bounding_box()["y"]
    for text in ["The build needs Node 20", there or "Deleted"]:
        button(sides.filter(has_text=text), "Keep this").click()
        expect(sides).to_have_count(0)
        kept = stored(server, "[shop:node]")
        assert (kept["content"] if kept["status"] == "active" else "Deleted") == text
        undo(page)
        expect(sides).to_have_count(2)


def test_of_similar_notes_one_or_all_are_kept(server, visit):
    doubts.add_similar_notes()
    page = visit(server, "review")
    sides = page.locator(".doubt .sides > *")
    button(sides.filter(has_text="rounded down"), "Keep only this").click()
    expect(sides).to_have_count(0)
    assert addresses(server) == {"[shop:rounding]"}
    undo(page)
    button(page, "Keep all").click()
    expect(sides).to_have_count(0)
    assert addresses(server) == {"[shop:rounding]", "[shop:cents]"}
    undo(page)
    expect(sides).to_have_count(2)


def test_a_note_whose_file_has_gone_is_kept_or_deleted(server, visit, tmp_path):
    doubts.add_gone_file(tmp_path)
    page = visit(server, "review")
    card = page.locator(".doubt")
    for action, status in {"Keep": "active", "Delete": "deleted"}.items():
        expect(card).to_contain_text("src/coupons.ts no longer exists")
        button(card, action).click()
        expect(card).to_have_count(0)
        assert stored(server, "[shop:coupons]")["status"] == status
        undo(page)


def test_the_search_narrows_every_part_and_the_selection_follows_it(server, visit):
    doubts.add_review()
    doubts.add_similar_notes()
    seed(server, *({"content": f"{drink} {n}", "status": "pending"} for drink in ["Cocoa", "Tea"] for n in range(35)))
    page = visit(server, "review")
    search = box(page, "Search this page")
    search.fill("default exports")
    expect(page.locator(".change")).to_contain_text(["Use named exports only"])
    expect(page.locator(".doubt")).to_have_count(0)
    search.fill("cocoa")
    expect(rows(page)).to_have_count(35)
    box(page, "Select all").check()
    tick(page, "Cocoa 34").uncheck()
    button(page.locator(".selection"), "Reject").click()
    expect(toast(page)).to_contain_text("Rejected: 34")
    assert len(addresses(server, status="pending", namespace="default")) == 36


def test_a_long_page_leads_to_each_of_its_parts_and_says_when_it_shows_only_some(server, visit):
    names = [f"{first}{second}x" for first in "bcdfgh" for second in "aeiouy"]
    seed(server, *({"content": f"{name} {name}ing {name}er {end}"} for name in names for end in ["runs", "stops"]))
    seed(server, {"content": "Likes jazz", "status": "pending"})
    page = visit(server, "review", viewport=PHONE)
    settle(page)
    expect(page.locator(".doubt")).to_have_count(30)
    expect(page.locator(".contents")).to_contain_text("Similar notes · 30+")
    button(page, "Quotations · 1").click()
    expect(button(page, "Confirm").last).to_be_in_viewport()
    assert tick(page, "jazz").bounding_box()["x"] < rows(page).get_by_role("link").bounding_box()["x"]
    for name in [names[0], names[-1]]:
        box(page, "Search this page").fill(name)
        expect(page.locator(".doubt")).to_have_count(1)
        expect(page.locator(".doubt")).to_contain_text(name)


def test_overview_says_what_waits_and_when_each_machine_was_heard_from(server, visit, tmp_path):
    doubts.add_conflict(tmp_path)
    with shop() as memory:
        say(memory, doubts.CORRECTIONS[0], "Why is the build slow?")
    page = visit(server, "overview")
    waiting, machines = (page.locator("section", has_text=title).locator("dt, dd") for title in ["Waiting", "Machines"])
    expect(waiting).to_have_text(["Conflicts", "1", "Quotations", "1", "Messages not yet reviewed", "2"])
    expect(machines).to_have_text(["laptop", "now"])
    page.locator("#project").select_option("shop")
    expect(waiting.first).to_have_text("Conflicts")
    seed(server, {"namespace": "blog", "content": "Tea"})
    page.goto(f"{server.url}/#/overview?project=blog")
    expect(page.locator("section", has_text="Waiting")).to_contain_text("All clear")
