"""A table gives one memory a row and loses no cell, however a spreadsheet saved it."""

import csv
import io
from datetime import datetime, timezone
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.importing import count_readable, damaged_copies, read, refusal, write
from support.notebook import entries_of, held, reply_to, report_of, texts_of
from support.talks import briefing, line_with
from support.transcripts import write_archive

ROWS = [
    ["content", "tags"],
    ["Invoices go out on the 1st, by post; never by fax", "billing,ops"],
    ['The "big" printer is upstairs\n- tray 2 jams', ""],
    ["报销单每月25日前提交，逾期不候", "财务"],
]
MEANT = [(ROWS[1][0], ["billing", "ops"]), (ROWS[2][0], None), (ROWS[3][0], ["财务"])]


def sheet(rows=ROWS, **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows(rows)
    return file.getvalue()


def tagged(content, name="n.csv"):
    return [(entry["content"], entry.get("tags")) for entry in entries_of(content, name)]


def refused(content, name="n.csv"):
    return refusal(write(Path(name), content))


SAVED = {
    "plain": ("n.csv", sheet(lineterminator="\n")),
    "Excel, UTF-8": ("n.CSV", sheet().encode("utf-8-sig")),
    "Excel in Germany": ("n.csv", sheet(delimiter=";")),
    "Excel for Mac": ("n.csv", sheet().replace("\r\n", "\r")),
    "tabs": ("n.tsv", sheet(delimiter="\t")),
    "tabs called CSV": ("n.csv", sheet(delimiter="\t")),
    "all quoted": ("n.csv", sheet(quoting=csv.QUOTE_ALL)),
    "separator line": ("n.csv", "sep=;\r\n" + sheet(delimiter=";")),
    "no last line end": ("n.csv", sheet().rstrip()),
    "empty rows": ("n.csv", sheet([["", ""], *ROWS[:2], ["", ""], [], *ROWS[2:], ["", ""], [" ", ""]])),
    "empty columns": ("n.csv", sheet([["", *row, "", ""] for row in ROWS])),
    "title rows": ("n.csv", sheet([["Office notes", ""], ["Exported 2025-03-14", ""], ["", ""], *ROWS])),
    "title without separators": ("n.csv", "Office notes\r\n\r\n" + sheet(delimiter=";")),
    "title above tabs": ("n.tsv", sheet([["Office notes", ""], *ROWS], delimiter="\t")),
    "a title that is a column's name": ("n.csv", sheet([["Notes", ""], *ROWS])),
    "short rows": ("n.csv", sheet([[cell for cell in row if cell] for row in ROWS])),
    "other order": ("n.csv", sheet([row[::-1] for row in ROWS])),
    "pandas' index": ("n.csv", sheet([[number or "", *row] for number, row in enumerate(ROWS)])),
    "spaces in the header": ("n.csv", sheet([[" Content ", " TAGS"], *ROWS[1:]])),
    "two sheets joined": ("n.csv", sheet([*ROWS[:2], ROWS[0], *ROWS[2:]])),
    "pasted from a chat": ("n.csv", f"```csv\n{sheet()}```\n"),
    "Chinese header": ("n.csv", sheet([["内容", "标签"], *ROWS[1:]])),
}


@pytest.mark.parametrize("way", SAVED)
def test_the_way_a_sheet_was_saved_changes_nothing(way):
    name, content = SAVED[way]
    assert tagged(content, name) == MEANT


@pytest.mark.parametrize(
    ("name", "delimiter", "encoding"), [("n.csv", ",", "gb18030"), ("n.txt", "\t", "utf-16"), ("upload", ",", "utf-8")]
)
def test_the_format_and_the_encoding_can_be_named(name, delimiter, encoding):
    entries = read(write(Path(name), sheet(delimiter=delimiter).encode(encoding)), format="csv", encoding=encoding)
    assert [(entry["content"], entry.get("tags")) for entry in entries] == MEANT


@pytest.mark.parametrize("name", ["n.xlsx", "n.XLSX", "n.ods", "n.xls"])
def test_a_workbook_is_told_to_be_saved_as_csv(tmp_path, name):
    path = write_archive(tmp_path / name, {"[Content_Types].xml": b"<Types/>", "xl/workbook.xml": b"<workbook/>"})
    message = refusal(path)
    assert "as CSV" in message and "Unpack" not in message


def test_a_space_after_each_comma():
    assert tagged('tags, content\nops, "Invoices go out on the 1st, by post"\n') == [
        ("Invoices go out on the 1st, by post", ["ops"])
    ]


@pytest.mark.parametrize(
    "name", ["Content", "memory", "Text", "note", "Notes", "Note (text)", "body", "内容", "记忆", "笔记"]
)
def test_the_content_column_has_many_names(name):
    assert texts_of(f"No.,{name}\n1,The printer is upstairs\n", "n.csv") == ["The printer is upstairs"]


def test_content_is_preferred_to_a_column_of_remarks():
    (entry,) = entries_of("Notes,Content\nchecked in May,The printer is upstairs\n", "n.csv")
    assert entry["content"] == "The printer is upstairs"
    assert "checked in May" in str(entry)


def test_a_single_column_keeps_its_commas():
    texts = ["Invoices go out on the 1st, by post", "Tea; no sugar"]
    assert texts_of(sheet([["content"], *([text] for text in texts)]), "n.csv") == texts
    assert texts_of(sheet([["content"], *([text] for text in texts)], delimiter="\t"), "n.tsv") == texts


def test_a_quotation_mark_in_tabbed_text_is_kept_or_named_by_its_line():
    rows = ['The 27" screen is spare', "Last row"]
    assert texts_of("content\ttags\n" + "".join(f"{row}\tops\n" for row in rows), "n.tsv") == rows
    assert refused('content\ttags\n"Done" means deployed\tops\n', "n.tsv").startswith("line 2:")


def test_columns_that_are_fields_fill_them_and_the_rest_are_kept():
    header = "Key,Namespace,Content,Type,Details,Created At,Owner"
    (entry,) = entries_of(f"{header}\n007,shop,Queues use SQS,Decision,It is cheap,2025-03-14T09:30:00Z,ops\n", "n.csv")
    moment = datetime(2025, 3, 14, 9, 30, tzinfo=timezone.utc)
    assert entry == {
        "key": "007",
        "namespace": "shop",
        "content": "Queues use SQS",
        "type": "decision",
        "details": {"text": "It is cheap", "Owner": "ops"},
        "createdAt": moment,
        "updatedAt": moment,
    }


@pytest.mark.parametrize(
    "columns",
    [{"Status": "In progress"}, {"Status": "Done"}, {"Version": "2.1"}, {"Type": "Meeting notes"}, {"ID": "7"}],
)
def test_a_column_that_only_shares_a_field_s_name_does_not_stop_the_import(memory, tmp_path, columns):
    report_of(write(tmp_path / "n.csv", sheet([["Note", *columns], ["Renew the lease", *columns.values()]])))
    assert held(memory) == ["Renew the lease"]


def test_rows_that_differ_only_in_another_column_are_all_kept_and_found_by_it(memory, tmp_path):
    path = write(tmp_path / "n.csv", "Supplier,Note\nPaper mill,Pays late\n印刷厂,Pays late\n")
    assert [report_of(path)["added"] for _ in range(2)] == [2, 0]
    assert len(memory.search("paper mill")) == len(memory.search("印刷厂")) == 1


@pytest.mark.parametrize(
    "day", ["2025-03-14", "2025/3/14", "2025年3月14日", "14 Mar 2025", "March 14, 2025", "3/14/2025 9:30"]
)
def test_a_date_as_a_spreadsheet_shows_it(day):
    (entry,) = entries_of(sheet([["content", "created"], ["Lease signed", day]]), "n.csv")
    assert entry["createdAt"].astimezone().date().isoformat() == "2025-03-14"


def test_an_unclear_date_is_not_guessed():
    message = refused("content,created\nLease signed,2025-03-14\nKeys handed over,03/04/2025\n")
    assert "03/04/2025" in message and "3" in message.partition("03/04")[0]


@pytest.mark.parametrize(
    ("dates", "months"),
    [
        (["02/04/2026", "14/03/2026"], [4, 3]),
        (["02/04/2026", "03/14/2026"], [2, 3]),
        (["2.4.2026 09:30", "2026-01-05", "14.3.2026"], [4, 1, 3]),
        (["02/04/2026", *["01/01/2026"] * 30, "14/03/2026"], [4, *[1] * 30, 3]),
    ],
    ids=["day first", "month first", "dots", "far below"],
)
def test_one_clear_date_settles_its_column(dates, months):
    entries = entries_of(sheet([["content", "created"], *([f"Row {n}", day] for n, day in enumerate(dates))]), "n.csv")
    assert [entry["createdAt"].astimezone().month for entry in entries] == months


def test_a_column_that_shows_both_orders_settles_nothing():
    assert "02/04/2026" in refused("content,created\na,14/03/2026\nb,03/14/2026\nc,02/04/2026\n")


GLAZES = "Title,Description,Notes\nCeladon,A pale green,Too runny\nTenmoku,An iron black,\nShino,,Crawls\nOribe,,\n"


def test_no_row_is_dropped_and_each_is_told_with_its_subject(tmp_path):
    assert report_of(write(tmp_path / "n.csv", GLAZES))["added"] == 4
    told = briefing(tmp_path / "shop")
    for title, *cells in csv.reader(GLAZES.splitlines()[1:]):
        assert all(cell in line_with(title, told) for cell in cells)


@pytest.mark.parametrize("flags", [[], ["--dry-run"]], ids=str)
def test_the_report_shows_what_each_column_became_with_a_sample(tmp_path, way, flags):
    reply = reply_to(write(tmp_path / "n.csv", "Name,Cone,Notes,Tags\nCeladon,10,Too runny,green\n"), *flags, *way)
    assert "Name → title, Cone → details, Notes → content, Tags → tags" in reply
    assert "Celadon: Too runny" in reply


NAMES = ["Title", "Name", "Description", "Notes", "Content", "Text", "Owner", "Owner", "", "Details", "Status", "Tags"]
NAMES += ["Keywords", "Type", "text", "标题", "备注"]


@given(st.lists(st.sampled_from(NAMES), max_size=6), st.data())
def test_no_cell_is_lost(names, data):
    names = data.draw(st.permutations([*names, "Subject"]))
    filled = data.draw(st.lists(st.sets(st.sampled_from(range(len(names))), min_size=1), min_size=1, max_size=3))
    rows = [
        [f"r{row}c{column}" * (column in cells) for column in range(len(names))] for row, cells in enumerate(filled)
    ]
    entries = entries_of(sheet([names, *rows]), "n.csv")
    assert len(entries) == len(rows)
    assert all(cell in str(entry) for row, entry in zip(rows, entries) for cell in row)


def test_rows_that_give_one_key_are_both_kept_or_the_report_says_so(memory, tmp_path):
    report = report_of(write(tmp_path / "n.csv", "key,content\nport,It is 8080\nport,It is 9090\n"))
    assert report["added"] == 2 or report["conflicts"] == ["[default:port]"]


def test_a_bare_title_is_kept_beside_a_row_that_mentions_it():
    assert len(entries_of("Name,Notes\nShino,\nOribe,Shino\n", "n.csv")) == 2


def test_a_comma_that_was_not_quoted_is_named_by_its_line():
    assert "line 3" in refused("content,tags\nOne,a\nInvoices go out on the 1st, by post,billing\n").lower()


def test_a_quotation_that_never_ends_does_not_swallow_the_sheet():
    assert "line" in refused('content,tags\n"One,a\nTwo,b\nThree,c\n').lower()


def test_a_long_cell():
    assert texts_of(sheet([["content", "tags"], ["word " * 40_000 + "end", "a"]]), "n.csv")[0].endswith("end")


@pytest.mark.parametrize(
    "content",
    [
        "Room,Phone\nFront desk,100\n",
        "Summary,Kind\nUse SQS,decision\nTea is free,note\nLease signed,event\n",
        "Invoices go out monthly,billing\nThe printer is upstairs,office\n",
    ],
    ids=["other columns", "a value like a name", "no header"],
)
def test_a_table_without_a_column_for_the_content_or_the_title_is_refused(content):
    message = refused(content)
    assert "table" in message and "content" in message


def test_a_table_goes_through_a_pipe_and_a_server(memory, server):
    assert report_of("-", "--format", "csv", "--url", server.url, stdin=sheet())["added"] == 3
    assert server.post("/import?format=csv", sheet(delimiter=";").encode()).json()["skipped"] == 3
    assert held(memory) == sorted(text for text, _ in MEANT)


CELLS = st.lists(st.sampled_from(["a", "文", ",", ";", "\t", '"', "\n", " ", "# ", "'", "\\"]), max_size=8).map("".join)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_cell_reads_back(cells, delimiter):
    rows = [[f"{number}{text}.", other] for number, (text, other) in enumerate(cells)]
    assert texts_of(sheet([["content", "other"], *rows], delimiter=delimiter), "n.csv") == [row[0] for row in rows]


def test_a_damaged_table_is_read_or_refused(tmp_path):
    copies = list(damaged_copies(sheet().encode()))
    assert 0 < count_readable(tmp_path / "n.csv", copies) < len(copies)
