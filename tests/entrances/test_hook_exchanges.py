"""Reminders find a prompt together with its reply, and tell what the two concluded. A fix outlives both."""

import json

import pytest

from support.chat import DAY, command_at
from support.product import run
from support.talks import day, line_with, reminder, talk

LOG = "\n".join(f"2026-03-01 10:00:{n:02} ERROR worker-{n} invoice export timed out" for n in range(40))
CAUSE = "The cause was a missing index on customer_id."


@pytest.fixture
def shop(tmp_path):
    return tmp_path / "shop"


@pytest.mark.parametrize(
    ("problem", "fix", "later"),
    [
        ("the invoice export times out", CAUSE, "invoice export is timing out again"),
        ("导出发票总是超时", "原因是 customer_id 上缺少索引，已经加了。", "发票导出又超时了"),
        ("导出发票总是超时", "原因是 customer_id 上缺少索引，已经加了。", "發票導出又超時了"),
    ],
)
def test_a_fix_is_found_by_its_problem(shop, tmp_path, problem, fix, later):
    talk(shop, "rename the cart module", "Renamed.", problem, fix, "thanks", "You're welcome.", days_ago=9)
    line = line_with(fix, reminder(shop, later))
    assert day(9) in line and "assistant" in line and line.endswith(f"“{fix}”")
    assert reminder(tmp_path / "blog", later) == ""


@pytest.mark.parametrize("days", [80, 91, 365])
def test_a_fix_outlives_its_message_as_a_quotation(shop, days):
    talk(shop, "the invoice export times out", CAUSE)
    line = line_with(CAUSE, reminder(shop, "invoice export is timing out again", days_later=days))
    assert day() in line and "assistant" in line
    assert ("unconfirmed" in line) or days < 90
    (hit,) = run(command_at(days * DAY, "search", "missing index", "--project", "shop", "--json")).json()["hits"]
    assert CAUSE in json.dumps(hit)


def test_an_exchange_is_not_told_on_weak_evidence(shop):
    talk(
        shop,
        "uploads feel slow",
        "I suggest moving the thumbnails to a background queue, which takes them off the path.",
    )
    assert reminder(shop, "add a progress bar to the uploads page of the admin area") == ""


def test_the_conclusion_of_a_long_reply_is_shown(shop):
    steps = " ".join(f"Then I opened module number {n} and read through all of it." for n in range(25))
    talk(shop, "the invoice export times out", f"{steps}\n\n{CAUSE}\n\nLet me know how it goes.")
    told = reminder(shop, "invoice export is timing out again")
    assert CAUSE in told
    assert len(told) < 800


@pytest.mark.parametrize("log", [LOG, f"```\n{LOG}\n```"], ids=["bare", "fenced"])
def test_a_pasted_log_is_never_shown(shop, log):
    talk(shop, f"the invoice export times out\n{log}", f"{log}\n{CAUSE}")
    told = reminder(shop, "invoice export is timing out again")
    assert CAUSE in told
    assert "worker-" not in told


def test_a_fix_is_found_by_the_error_that_was_pasted(shop):
    error = "psycopg.errors.QueryCanceled: canceling statement due to statement timeout"
    talk(shop, f"```\n{error}\n```", CAUSE)
    told = reminder(shop, f"got this:\n{error}")
    assert CAUSE in told
    assert "QueryCanceled" not in told


def test_a_reply_is_not_paired_with_a_prompt_of_another_conversation(shop):
    talk(shop, "the invoice export times out")
    talk(shop, "the sitemap is empty", "The cause was a crawler that skipped drafts.")
    assert "crawler" not in reminder(shop, "invoice export is timing out again")


def test_the_same_conclusion_is_told_once_and_many_fit_the_budget(shop):
    for number in range(6):
        talk(shop, "the invoice export times out", CAUSE)
        talk(shop, "the sitemap export is empty " * 30, f"The cause was crawler {number}, " + "very " * 65 + "slow.")
    assert reminder(shop, "invoice export is timing out again").count(CAUSE) == 1
    assert 300 < len(reminder(shop, "the sitemap is empty, is the crawler slow?")) <= 1_200
