"""The dashboard shows what the hooks would tell an assistant."""

from support.dashboard import box, button, expect, seed
from support.talks import briefing, reminder, talk

pytest_plugins = "support.dashboard"


def shown(page):
    return "\n".join(page.locator(".told > *").all_text_contents())


def inside_wrapper(told):
    return "\n".join(told.splitlines()[2:-1])


def test_the_briefing_and_the_reminders_are_the_hook_s_own_words(server, visit, tmp_path):
    shop, prompt = tmp_path / "shop", "Why is the staging database slow?"
    talk(shop, "Always run the load test before a release.", "Understood.")
    seed(server, {"namespace": "shop", "key": "db", "content": "The staging database is reset on Mondays"})
    seed(server, {"namespace": "blog", "content": "The blog's staging database is SQLite"})
    before = server.get("/export").json()

    page = visit(server, "briefing?project=shop")
    page.get_by_role("link", name="Always run the load test").click()
    expect(button(page.locator("#drawer"), "Confirm")).to_be_visible()
    page.keyboard.press("Escape")
    opening = shown(page)

    box(page, "Type a prompt to see its reminders").fill(prompt)
    expect(page.locator(".told > *")).to_have_count(1)
    page.locator(".told a").click()
    expect(page.locator("#drawer .lead")).to_have_text("The staging database is reset on Mondays")
    page.keyboard.press("Escape")
    reminded = shown(page)

    box(page, "Type a prompt to see its reminders").fill("Remember that zeppelins fly")
    expect(page.locator("#view")).to_contain_text("No memory bears on this prompt")
    assert server.get("/export").json() | {"exportedAt": ""} == before | {"exportedAt": ""}
    assert opening == inside_wrapper(briefing(shop))
    assert reminded == inside_wrapper(reminder(shop, prompt))
