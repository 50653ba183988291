"""Undo on the dashboard: from the toast, and later from the list of changes."""

from support.dashboard import addresses, box, button, edit, expect, go, rows, save, seed, settle, stored, toast, undo

pytest_plugins = "support.dashboard"


def add_link(page, relation, words):
    box(page, "Relation").select_option(relation)
    box(page, "Search for a memory to link").fill(words)
    button(page, "Add link").click()
    expect(toast(page)).to_contain_text("Linked")
    settle(page)


def links_from(server, key):
    links = server.api("view", key=key)["links"]
    return [(link["relation"], link["entry"]["key"]) for link in links if link["direction"] == "out"]


def test_a_bulk_delete_is_undone_from_the_list_of_changes_and_so_is_that(server, visit):
    for number in range(35):
        server.api("remember", content=f"fact {number}")
    before = addresses(server)
    page = visit(server, "memories")
    box(page, "Select all").check()
    expect(page.locator(".selection")).to_contain_text("Selected: 35")
    button(page.locator(".selection"), "Delete").click()
    expect(rows(page)).to_have_count(0)
    page.reload()
    go(page, "changes")
    for label, left in [("Retired", before), ("Changed", set())]:
        expect(page.locator(".batch")).to_have_count(1)
        expect(page.locator(".change .tag").first).to_have_text(label)
        expect(page.locator(".batch")).to_contain_text("Memories changed: 35")
        with page.expect_response("**/api/rollback?*"):
            button(page, "Undo all").click()
        assert addresses(server) == left


def test_an_import_is_undone_from_the_list_only_after_a_question(server, visit):
    seed(server, {"content": "Tea"})
    page = visit(server, "changes")
    page.once("dialog", lambda question: question.dismiss())
    button(page, "Undo all").click()
    assert len(addresses(server)) == 1
    page.once("dialog", lambda question: question.accept())
    button(page, "Undo all").click()
    expect(page.locator("#view")).to_contain_text("Nothing here yet")
    assert addresses(server) == set()


def test_undoing_a_change_of_mind_brings_back_the_first_link(server, visit):
    seed(server, {"key": "a", "content": "Use Postgres"}, {"key": "b", "content": "Orders live in MySQL"})
    server.api("link", key="a", to="b", relation="replaces")
    page = visit(server, "memories?open=b")
    add_link(page, "replaces", "postgres")
    assert addresses(server) == {"[default:b]"}
    undo(page)
    assert (links_from(server, "a"), links_from(server, "b")) == ([("replaces", "b")], [])
    assert addresses(server) == {"[default:a]"}


def test_undoing_a_link_that_was_there_already_keeps_it(server, visit):
    seed(server, {"key": "a", "content": "Add a cache"}, {"key": "b", "content": "Hosting costs"})
    server.api("link", key="a", to="b")
    page = visit(server, "memories?open=a")
    add_link(page, "related", "hosting")
    undo(page)
    assert links_from(server, "a") == [("related", "b")]


def test_a_quotation_that_is_no_longer_replaced_is_still_unconfirmed(server, visit):
    seed(server, {"key": "a", "content": "Use Postgres"}, {"key": "b", "content": "Try MySQL", "status": "pending"})
    server.api("link", key="a", to="b", relation="replaces")
    page = visit(server, "memories?open=a")
    button(page, "Remove link").click()
    expect(toast(page)).to_contain_text("Link removed")
    assert stored(server, "b")["status"] == "pending"
    undo(page)
    assert (stored(server, "b")["status"], links_from(server, "a")) == ("superseded", [("replaces", "b")])


def test_history_shows_a_move_and_a_rollback_says_that_it_moves_back(server, visit):
    server.api("remember", key="vat", content="Prices include tax")
    server.api("edit", key="vat", version=1, namespace="shop", newKey="tax")
    page = visit(server, "memories?open=[shop:tax]&tab=history")
    expect(page.locator(".version").last).to_contain_text("Address: [default:vat]")
    button(page, "Roll back to this").click()
    expect(toast(page)).to_contain_text("Restored, and moved back to [default:vat]")
    expect(page.locator(".version")).to_have_count(3)
    undo(page)
    assert addresses(server) == {"[shop:tax]"}


def test_a_move_whose_old_key_is_taken_is_not_called_undone(server, visit):
    server.api("remember", key="vat", content="Prices include tax")
    page = visit(server, "memories?open=vat")
    box(edit(page), "Project").fill("shop")
    save(page)
    server.api("remember", key="[default:vat]", content="A newcomer")
    button(toast(page), "Undo").click()
    expect(toast(page)).to_contain_text("[default:vat], which is in use now")
    assert addresses(server) == {"[shop:vat]", "[default:vat]"}
