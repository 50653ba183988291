"""The dashboard's export and import."""

import json
import os

from support.dashboard import (
    LONG_AGO,
    PHONE,
    addresses,
    box,
    button,
    come_back,
    expect,
    hold,
    seed,
    stored,
    toast,
    upload,
)

pytest_plugins = "support.dashboard"


def test_an_export_is_previewed_and_imported_elsewhere(server, start_server, visit, tmp_path):
    seed(server, {"namespace": "shop", "key": "vat", "content": "价格含税"}, {"content": "Not this one"})
    page = visit(server, "transfer?project=shop")
    for format_name in ["markdown", "json"]:
        page.get_by_label("Format").first.select_option(format_name)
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


def test_an_import_is_undone_and_the_file_imports_again(server, visit):
    server.api("remember", key="port", content="Port 443")
    page = visit(server, "transfer")
    for _ in range(2):
        box(page, "Overwrite memories that already exist").check()
        upload(page, "two.json", json.dumps([{"key": "port", "content": "Port 80"}, {"key": "tea", "content": "Tea"}]))
        button(page, "Import").click()
        expect(page.locator("#view")).to_contain_text("ImportedAdded: 1 · Updated: 1")
        button(page, "Undo").click()
        expect(page.locator("#view")).not_to_contain_text("Imported")
        expect(toast(page)).to_contain_text("Undone")
        assert addresses(server) == {"[default:port]"} and stored(server, "port")["content"] == "Port 443"


def test_a_phone_shows_a_sample_in_the_encoding_that_is_chosen(server, visit):
    page = visit(server, "transfer", viewport=PHONE)
    encoding = page.get_by_label("Encoding")
    expect(encoding).to_be_hidden()
    upload(page, "notes.csv", "content\n價格含稅\n週二發佈\n".encode("big5"))
    expect(page.get_by_role("alert")).to_be_in_viewport()
    encoding.select_option("Big5")
    expect(page.locator("[role=status] li")).to_have_text(["價格含稅", "週二發佈"])
    expect(button(page, "Import")).to_be_in_viewport(ratio=1)
    assert button(page, "Import").bounding_box()["y"] + 36 <= page.locator("nav").bounding_box()["y"]
    button(page, "Import").click()
    expect(page.locator("#view")).to_contain_text("Imported")
    assert {entry["content"] for entry in server.api("list")["entries"]} == {"價格含稅", "週二發佈"}


def test_a_name_that_does_not_tell_the_format_brings_a_choice(server, visit):
    page = visit(server, "transfer")
    upload(page, "notes.txt", "Prices include tax.")
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_label("Format").last.select_option("markdown")
    expect(page.locator("[role=status] li")).to_have_text(["Prices include tax."])


def test_a_file_that_changed_on_disk_is_not_blamed_on_the_server(server, visit, tmp_path):
    file = tmp_path / "notes.md"
    file.write_text("Prices include tax.")
    page = visit(server, "transfer")
    box(page, "File").set_input_files(file)
    expect(button(page, "Import")).to_be_visible()
    file.write_text("Prices do not include tax.")
    os.utime(file, (0, 1e9))
    button(page, "Import").click()
    expect(page.get_by_role("alert")).to_contain_text("The file has changed")
    assert addresses(server) == set()
