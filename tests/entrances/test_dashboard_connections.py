"""How the dashboard joins things up: history, conversations, links and the graph."""

from itertools import combinations

import pytest

from support.dashboard import (
    DESKTOP,
    LONG_AGO,
    PHONE,
    box,
    button,
    come_back,
    edit,
    expect,
    rows,
    save,
    seed,
    seed_conversation,
    stored,
    toast,
)
from support.talks import talk

pytest_plugins = "support.dashboard"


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
    page = visit(server, "timeline")
    expect(page.locator("#view h2").last).to_have_text("Wednesday, March 4, 2020")
    page.get_by_text("Release planning").click()
    expect(page.locator(".message.user").first).to_contain_text("turn 0")
    expect(page.locator(".episode .row")).to_contain_text(["Releases go out on Tuesdays"])
    button(page, "Show more").click()
    expect(page.locator(".message .prose")).to_have_text([f"turn {number}" for number in range(205)])
    box(page, "Up to this day").fill("2021-01-01")
    expect(rows(page).locator("p")).to_have_text(["An old note"])


def test_an_open_conversation_stays_open_when_the_user_returns(server, visit):
    seed_conversation(server, "When do we ship?")
    page = visit(server, "timeline")
    page.get_by_text("Release planning").click()
    expect(page.locator(".message")).to_be_visible()
    server.api("remember", content="Saved meanwhile")
    come_back(page)
    expect(page.get_by_text("Saved meanwhile")).to_be_visible()
    expect(page.locator(".message")).to_be_visible()


def test_a_found_message_says_who_spoke_and_opens_at_its_place(server, visit):
    texts = [f"turn {number}" for number in range(300)]
    texts[251] = "The zeppelin is late"
    seed_conversation(server, *texts)
    page = visit(server, "memories?q=zeppelin", viewport=PHONE)
    expect(rows(page).first).to_contain_text("Assistant")
    rows(page).first.get_by_role("link").click()
    expect(page.locator(".found")).to_contain_text("The zeppelin is late")
    expect(page.locator(".found")).to_be_in_viewport()
    expect(button(page.locator("#drawer"), "Close")).to_be_in_viewport()
    for _ in range(3):
        with page.expect_response("**/api/episode"):
            button(page, "Show earlier").click()
    expect(page.locator(".message .prose")).to_have_text(texts)
    expect(button(page, "Show earlier")).to_be_hidden()


def test_a_fact_leads_to_its_conversation(server, visit):
    seed_conversation(server, "When do we ship?")
    page = visit(server, "memories?open=[shop:ship-day]")
    page.locator("#drawer").get_by_role("link", name="Release planning").click()
    expect(page.locator("#drawer .message")).to_contain_text(["When do we ship?"])


def test_a_moved_conversation_keeps_its_messages(server, visit):
    seed_conversation(server, "When do we ship?")
    page = visit(server, "memories?open=[shop:talk]")
    box(edit(page), "Project").fill("blog")
    save(page)
    expect(page.locator("#drawer .facts")).to_contain_text("[blog:talk]")
    assert page.locator("#drawer .message .prose").all_inner_texts() == ["When do we ship?"]


def test_a_captured_conversation_gives_its_words_once(server, visit, tmp_path):
    talk(tmp_path / "shop", "Why does the checkout time out?", "The pool was too small.")
    (episode,) = server.api("list", type="episode")["entries"]
    page = visit(server, f"memories?open={episode['address']}")
    expect(page.locator("#drawer .message")).to_have_count(2)
    assert page.locator("#drawer").inner_text().count("Why does the checkout time out?") == 1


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


def test_a_replacing_link_says_what_it_hid_and_is_undone(server, visit):
    seed(server, {"key": "new", "content": "Use Postgres"}, {"key": "old", "content": "Orders live in MySQL"})
    page = visit(server, "memories?open=new")
    box(page, "Relation").select_option("replaces")
    box(page, "Search for a memory to link").fill("mysql")
    button(page, "Add link").click()
    expect(toast(page)).to_contain_text("This hides: Orders live in MySQL")
    expect(page.locator("#drawer .row")).to_contain_text(["replaces · hidden"])
    assert stored(server, "old")["status"] == "superseded"
    button(page, "Undo").click()
    expect(page.locator("#drawer .row")).to_have_count(0)
    assert stored(server, "old")["status"] == "active"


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


def test_the_graph_marks_a_replaced_memory(server, visit):
    seed(server, {"key": "new", "content": "Use Postgres"}, {"key": "old", "content": "Use MySQL"})
    server.api("link", key="new", to="old", relation="replaces")
    page = visit(server, "graph")
    expect(page.locator(".node.retired")).to_have_attribute("aria-label", "Use MySQL (superseded)")
    lines = page.locator(".node text").evaluate_all(
        "(all) => all.map((text) => getComputedStyle(text).textDecorationLine)"
    )
    assert sorted(lines) == ["line-through", "none"]


VISIBLE_BOXES = """(nodes) => nodes.map((node) => node.getBoundingClientRect().toJSON()).filter(({ width }) => width)"""


def overlap(one, other):
    """Two pixels of a line's height are empty."""
    across = min(one["right"], other["right"]) - max(one["left"], other["left"])
    return across > 2 and min(one["bottom"], other["bottom"]) - max(one["top"], other["top"]) > 2


def test_a_busy_node_s_relations_can_all_be_read(server, visit):
    seed(server, {"key": "hub", "content": "The hub"}, *({"key": f"n{n}", "content": f"Part {n}"} for n in range(24)))
    for number in range(24):
        server.api("link", key=f"n{number}", to="hub", relation=["derived_from", "impacts"][number % 2])
    page = visit(server, "graph")
    for size in [PHONE, DESKTOP]:
        page.set_viewport_size(size)
        button(page, "Fit").click()
        page.locator('.node[data-address="[default:hub]"] circle').hover()
        expect(page.locator(".edge.labelled").first).to_be_attached()
        boxes = page.locator(".graph text, .graph button").evaluate_all(VISIBLE_BOXES)
        assert [pair for pair in combinations(boxes, 2) if overlap(*pair)] == []
    relations = page.locator(".relations")
    assert sorted(relations.locator("h3").all_inner_texts()) == ["← derived_from", "← impacts"]
    expect(relations.get_by_role("link")).to_have_count(24)
    relations.get_by_role("link", name="Part 7").click()
    expect(page.locator("#drawer .lead")).to_have_text("Part 7")
