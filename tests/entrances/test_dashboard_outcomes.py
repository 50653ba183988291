"""What the dashboard says that it did is what assistants are then told."""

from support.dashboard import box, button, edit, expect, rows, save, seed, seed_conversation, stored, toast, undo
from support.talks import briefing, day, line_with, talk

pytest_plugins = "support.dashboard"


def test_a_confirmed_statement_keeps_its_date(server, visit, tmp_path):
    talk(tmp_path / "shop", "Always use npm to install packages.", days_ago=22)
    talk(tmp_path / "shop", "From now on use pnpm instead to install packages.", days_ago=7)
    page = visit(server, "review")
    button(rows(page).filter(has_text="use npm"), "Confirm").click()
    expect(toast(page)).to_contain_text("Confirmed")
    told = briefing(tmp_path / "shop")
    assert day(22) in line_with("use npm", told) and day(7) in line_with("use pnpm", told)


def test_a_corrected_note_keeps_nothing_of_its_old_sentence(server, visit, tmp_path):
    generated = server.api("remember", namespace="shop", content="生产数据库在上海机房")["entry"]
    earlier = {
        "namespace": "blog",
        "key": "生产数据库在上海机房",
        "content": "生产数据库在上海机房",
    }  # as in 1.1.0
    seed(server, earlier)
    for entry in [generated, earlier]:
        page = visit(server, "memories?open=[{namespace}:{key}]".format(**entry))
        expect(page.locator("#drawer .lead")).to_have_text("生产数据库在上海机房")
        box(edit(page), "Content").fill("生产数据库在北京机房")
        save(page)
        expect(page.locator("#drawer .lead")).to_have_text("生产数据库在北京机房")
        expect(page.locator("#entry-title")).to_have_text("Note")
        told = briefing(tmp_path / entry["namespace"])
        assert "北京" in told and "上海" not in told


def test_a_task_is_no_longer_told_once_it_is_done_or_taken_out_of_the_content(server, visit, tmp_path):
    tasks = ["add coupons", "round the tax", "send receipts"]
    session = {"key": "[shop:cart]", "type": "session", "content": "Cart work. Open: " + "; ".join(tasks)}
    server.api("remember", **session, details={"unfinishedTasks": tasks})
    page = visit(server, "memories?open=[shop:cart]")
    box(edit(page), "Content").fill("Cart work. Open: round the tax; send receipts")
    save(page)
    expect(page.locator(".task")).to_have_count(2)
    assert "coupons" not in briefing(tmp_path / "shop")
    button(page.locator(".task", has_text="round the tax"), "Done").click()
    expect(page.locator(".task")).to_have_count(1)
    told = briefing(tmp_path / "shop")
    assert "round the tax" not in told and "unfinished: send receipts" in told
    undo(page)
    assert stored(server, "[shop:cart]")["details"] == {"unfinishedTasks": tasks[1:]}


def test_deleting_and_restoring_say_what_stays_hidden(server, visit):
    seed(server, {"key": "new", "content": "Use Postgres"}, {"key": "old", "content": "Use MySQL"})
    server.api("link", key="new", to="old", relation="replaces")
    page = visit(server, "memories")
    button(page, "Delete").click()
    expect(toast(page)).to_contain_text("What it replaced stays hidden: Use MySQL")
    undo(page)
    box(page, "Select all").check()
    button(page.locator(".selection"), "Delete").click()
    expect(toast(page)).to_contain_text("Deleted: 1 · What it replaced stays hidden: Use MySQL")
    server.api("forget", key="old")
    box(page, "Show").select_option("deleted")
    button(rows(page).filter(has_text="MySQL"), "Restore").click()
    expect(toast(page)).to_contain_text("Restored, but hidden as superseded")


def test_deleting_a_conversation_says_that_its_messages_go_too(server, visit):
    seed_conversation(server, "When do we ship?")
    page = visit(server, "memories?type=episode")
    button(page, "Delete").click()
    expect(toast(page)).to_contain_text("with its messages")
    undo(page)
    assert stored(server, "[shop:talk-0]")["status"] == "active"
    box(page, "Select all").check()
    button(page.locator(".selection"), "Delete").click()
    expect(toast(page)).to_contain_text("with their messages")
