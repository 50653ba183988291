"""The dashboard shows what the hooks would tell an assistant."""

from urllib.parse import quote

from support.dashboard import box, button, expect, seed, settle
from support.talks import listener, talk

pytest_plugins = "support.dashboard"

PARTS = ["checkout", "invoice", "search", "basket", "coupon", "warehouse", "newsletter", "refund", "catalogue", "login"]
FACTS = [
    "The {} service keeps its cache in Redis for ten minutes, and is warmed again by a job after every release",
    "Migrations of the {} database are run by hand on staging first, since the last one locked a table for an hour",
    "Alerts about the {} queue go to the payments channel, and page whoever is on call only outside office hours",
    "The {} tests need the fixtures from the shared bucket, which are rebuilt each night from anonymous orders",
]
QUESTIONS = ["Why is the {} cache in Redis stale?", "Run the {} database migrations", "Who gets {} queue alerts?"]
PROMPTS = [question.format(part) for question in QUESTIONS for part in PARTS]
PROMPTS += ["ok", "Remember that zeppelins fly", "生产数据库在哪个机房？", "Run the load test", "Add a default export"]


def shown(page):
    return "\n".join(page.locator(".told > *").all_text_contents())


def inside_wrapper(told):
    return "\n".join(told.splitlines()[2:-1])


def test_the_briefing_and_the_reminders_are_the_hook_s_own_words(server, visit, tmp_path):
    shop = tmp_path / "shop"
    talk(shop, "Always run the load test before a release.", "Understood.", days_ago=3)
    talk(shop, "Never use a default export in this repo.", "Understood.")
    notes = [fact.format(part) for part in PARTS for fact in FACTS] + ["生产数据库在上海机房"]
    seed(server, *({"namespace": "shop", "content": note} for note in notes))
    seed(server, {"namespace": "blog", "content": "The blog's search cache is in Redis too"})
    before = server.get("/export").json()
    page, pages = visit(server, "overview"), {}
    for prompt in ["", *PROMPTS]:
        with page.expect_response("**/api/preview"):
            page.goto(f"{server.url}/#/briefing?project=shop&prompt={quote(prompt)}")
        settle(page)
        pages[prompt] = shown(page)
    assert server.get("/export").json() | {"exportedAt": ""} == before | {"exportedAt": ""}

    for prompt in PROMPTS:
        chat = listener(shop)
        assert (pages[""], pages[prompt]) == (inside_wrapper(chat.start()), inside_wrapper(chat.say(prompt))), prompt
    assert sum(bool(pages[prompt]) for prompt in PROMPTS) >= 5
    briefed = [note for note in notes if note[:60] in pages[""]]
    assert briefed and not [note for note in briefed for prompt in PROMPTS if note[:60] in pages[prompt]]


def test_a_line_opens_its_memory(server, visit, tmp_path):
    talk(tmp_path / "shop", "Always run the load test before a release.", "Understood.")
    page = visit(server, "briefing?project=shop")
    page.get_by_role("link", name="Always run the load test").click()
    expect(button(page.locator("#drawer"), "Confirm")).to_be_visible()
    page.keyboard.press("Escape")
    box(page, "Type a prompt to see its reminders").fill("Remember that zeppelins fly")
    expect(page.locator("#view")).to_contain_text("has not told already")
