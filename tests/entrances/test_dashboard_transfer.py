"""The dashboard's export and import."""

import json

from support.dashboard import LONG_AGO, box, button, come_back, expect, hold, seed, stored, upload

pytest_plugins = "support.dashboard"


def test_an_export_is_previewed_and_imported_elsewhere(server, start_server, visit, tmp_path):
    seed(server, {"namespace": "shop", "key": "vat", "content": "价格含税"}, {"content": "Not this one"})
    page = visit(server, "transfer?project=shop")
    for format_name in ["markdown", "json"]:
        page.get_by_label("Format").select_option(format_name)
        with page.expect_download() as download:
            button(page, "Download").click()
        file = tmp_path / download.value.suggested_filename
        download.value.save_as(file)
        assert "价格含税" in file.read_text("utf-8")
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".json", ".md"]

    other = start_server("--db", tmp_path / "other.db")
    page = visit(other, "transfer")
    upload(page, "bad.json", '{"entries": [')
    expect(page.get_by_role("alert")).to_be_visible()
    box(page, "File").set_input_files(file)
    expect(page.locator("#view")).to_contain_text("Added: 1")
    assert other.api("list")["total"] == 0
    button(page, "Import").click()
    expect(page.locator("#view")).to_contain_text("Imported")
    assert stored(other, "[shop:vat]")["content"] == "价格含税"


def test_an_import_says_that_a_later_date_wins_and_what_it_replaces(server, visit):
    seed(server, *({"key": key, "content": "here", "updatedAt": "2021-01-01T00:00:00Z"} for key in ["newer", "older"]))
    dates = {"newer": "2022-01-01T00:00:00Z", "older": LONG_AGO}
    page = visit(server, "transfer")
    expect(page.locator("#view")).to_contain_text("replaced if the file has a later date")
    entries = [{"key": key, "content": "from the file", "updatedAt": date} for key, date in dates.items()]
    upload(page, "two.json", json.dumps(entries))
    replaced = page.get_by_text("Replaced:")
    expect(replaced).to_have_text("Replaced: [default:newer]")
    button(page, "Import").click()
    expect(page.locator("#view")).to_contain_text("Imported")
    expect(replaced).to_have_text("Replaced: [default:newer]")
    assert [stored(server, key)["content"] for key in dates] == ["from the file", "here"]


def test_plain_paragraphs_go_into_the_chosen_project(server, visit):
    page = visit(server, "transfer?project=shop")
    upload(page, "CLAUDE.md", "Prices include tax.\n\nReleases go out on Tuesdays.\n")
    expect(page.locator("#view")).to_contain_text("Into: shop (2)")
    come_back(page)  # as from the window that picks a file
    button(page, "Import").click()
    expect(page.locator("#view")).to_contain_text("Imported")
    found = {(entry["namespace"], entry["content"]) for entry in server.api("list")["entries"]}
    assert found == {("shop", "Prices include tax."), ("shop", "Releases go out on Tuesdays.")}


def test_only_what_was_previewed_can_be_imported(server, visit):
    server.api("remember", key="port", content="Port 443")
    page = visit(server, "transfer")
    upload(page, "old.json", json.dumps([{"key": "port", "content": "Port 80", "updatedAt": LONG_AGO}]))
    expect(button(page, "Import")).to_be_visible()
    release = hold(page, "**/import?*", box(page, "Overwrite memories that already exist").check)
    assert button(page, "Import").count() == 0
    release()
    expect(page.locator("#view")).to_contain_text("Replaced: [default:port]")
    button(page, "Import").click()
    expect(page.locator("#view")).to_contain_text("Imported")
    assert stored(server, "port")["content"] == "Port 80"
