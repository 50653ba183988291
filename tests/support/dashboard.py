"""Drives the dashboard in real Chromium, against a real server. As a plugin, it gives the `visit` fixture."""

import json
from functools import cache, partial

import pytest

from support.product import PATIENCE, wait_for

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=PATIENCE * 1000 / 3)

VIEWS = ["overview", "memories", "timeline", "graph", "briefing", "review", "changes", "transfer"]
LONG_AGO = "2020-03-04T12:00:00Z"
ZONE = "Asia/Kathmandu"  # 5:45 ahead of UTC, and so unlike the server's
DESKTOP = {"width": 1200, "height": 800}
PHONE = {"width": 360, "height": 700}


class Tab:
    """A page that notes every script error, alert, breach of the content policy and request to another server."""

    def __init__(self, browser, locale):
        self.faults, self.origins = [], []
        self.page = page = browser.new_context(locale=locale, timezone_id=ZONE).new_page()
        page.on("pageerror", lambda error: self.report(error.stack))
        page.on("request", lambda request: any(url in request.url for url in self.origins) or self.report(request.url))
        page.expose_function("reportFault", self.report)
        page.add_init_script("""
            window.alert = () => reportFault("alert");
            addEventListener("securitypolicyviolation", (event) => reportFault(event.violatedDirective));
        """)

    def report(self, fault):
        self.faults.append(fault)

    def clear(self):
        """Leave nothing for the next test, and return the faults."""
        self.page.unroute_all(behavior="ignoreErrors")
        self.page.evaluate("sessionStorage.clear(), localStorage.clear()")
        self.page.goto("about:blank")
        faults, self.faults, self.origins = self.faults, [], []
        return faults


@pytest.fixture(scope="module")
def tab_in(browser):
    """One tab for each language, since opening a window takes longer than most tests."""
    return cache(partial(Tab, browser))


@pytest.fixture
def visit(tab_in):
    """Opens the dashboard at some place. Any fault that the tab notes fails the test."""
    used = set()

    def open_page(server, place, locale="en-US", viewport=DESKTOP, color_scheme="light"):
        used.add(tab := tab_in(locale))
        tab.origins.append(server.url)
        tab.page.set_viewport_size(viewport)
        tab.page.emulate_media(color_scheme=color_scheme)
        tab.page.goto(f"{server.url}/#/{place}")
        return tab.page

    yield open_page
    assert [fault for tab in used for fault in tab.clear()] == []


def seed(server, *entries):
    """Through an import, the one way to choose an entry's dates and status."""
    server.api("import", json=json.dumps({"version": 1, "entries": entries}))


def seed_conversation(server, *texts, title="Release planning"):
    episode = {"key": "talk", "type": "episode", "content": "Agreed on a date", "meta": {"title": title}}
    messages = [
        {"key": f"talk-{index}", "type": "message", "content": text, "episode": "talk"}
        | {"meta": {"role": "assistant" if index % 2 else "user"}}
        for index, text in enumerate(texts)
    ]
    fact = {"key": "ship-day", "content": "Releases go out on Tuesdays", "episode": "talk"}
    seed(server, *({"namespace": "shop", **entry} for entry in [episode, *messages, fact]))


def stored(server, key):
    return server.api("view", key=key)["entry"]


def addresses(server, **filters):
    return {entry["address"] for entry in server.api("list", limit=1000, **filters)["entries"]}


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def box(scope, name):
    return scope.get_by_label(name, exact=True)


def rows(page):
    return page.locator("#view .row")


def tick(page, text):
    return box(rows(page).filter(has_text=text), "Select")


def settle(page):
    expect(page.locator("#view > *").first).to_be_visible()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def go(page, view):
    page.locator(f"nav [data-view={view}]").click()
    expect(page.locator("nav [aria-current]")).to_have_attribute("data-view", view)
    settle(page)


def toast(page):
    return page.locator("#toast")


def undo(page):
    """Undo the last action from its toast."""
    button(toast(page), "Undo").click()
    expect(toast(page)).to_contain_text("Undone")
    settle(page)


def come_back(page):
    """What the page gets when the user returns from another window. Headless, it never loses the focus."""
    with page.expect_response("**/api/overview"):
        page.evaluate("dispatchEvent(new Event('focus'))")


def hold(page, pattern, action):
    """Do `action`, and keep the request that it makes from the server until the returned function is called."""
    held = []
    page.route(pattern, lambda route, _request: held.append(route), times=1)
    action()
    wait_for(lambda: page.title() and held)  # asking the page anything lets Playwright deliver its events
    return held[0].continue_


def upload(page, name, data):
    data = data.encode() if isinstance(data, str) else data
    page.locator("[type=file]").set_input_files({"name": name, "mimeType": "application/octet-stream", "buffer": data})


def edit(page, label="Edit"):
    button(page, label).click()
    return page.locator("#editor")


def save(page, label="Save"):
    button(page, label).click()
    expect(page.locator("#editor")).to_be_hidden()
