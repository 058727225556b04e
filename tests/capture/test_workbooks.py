"""Workbooks as operators' reporting tools and pivot tables write them."""

import zipfile
from datetime import datetime

import pytest
import xlsxwriter

from ranwatch.capture import open_capture
from ranwatch.errors import CaptureError
from tests.codecs.reading import opened, rows

MIDNIGHT, HOUR = 1_773_619_200_000, 3_600_000


def at(hour):
    return datetime(2026, 3, 16, hour)


@pytest.fixture
def book(tmp_path):
    return xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm"})


def sheet_of(book, *table, name=None):
    sheet = book.add_worksheet(name)
    for number, row in enumerate(table):
        sheet.write_row(number, 0, row)
    return sheet


def saved(book):
    book.close()
    return open_capture([book.filename])


def test_the_data_is_found_among_notes_and_totals(book, caplog):
    book.add_worksheet("About").write_column(0, 0, ["Hourly report"] * 30)
    for name, hour in (("Data 1", 0), ("Data 2", 1)):
        sheet = book.add_worksheet(name)
        sheet.write_row(0, 1, ["Cell report"])
        sheet.write_row(2, 1, ["Time", "Cell Name", "LocalCell Id", "Drop (%)", "Users"])
        sheet.write_row(3, 1, [at(hour), "North", 1, 1.234, "NIL" if hour else 7])
        sheet.write_row(4, 1, ["Total", "", "", 99, 99])
    book.add_worksheet("Counters").write_row(0, 0, ["Name", "Meaning"])
    assert rows(saved(book)) == [
        (MIDNIGHT, "North", None, {"drop": 1.234, "users": 7}),
        (MIDNIGHT + HOUR, "North", None, {"drop": 1.234, "users": None}),
    ]
    assert 'skipped the sheet "Counters"' in caplog.text
    assert 'skipped sheet "Data 1", row 5 and 1 more' in caplog.text


def test_a_percentage_is_read_as_it_is_shown(book):
    sheet = sheet_of(book, ["Time", "SR", "Drop (%)", "Labelled"], [at(0)], [at(1), "99.5%"])
    percent, literal = (book.add_format({"num_format": it}) for it in ("0.00%", '0.0"%"'))
    sheet.write(1, 1, 0.88125, percent)
    sheet.write_column(1, 2, [0.3, 0.4])
    sheet.write_column(1, 3, [0.3, 0.4], literal)
    capture = saved(book)
    assert [list(row[3].values()) for row in rows(capture)] == [
        [88.125, 0.3, 0.3],
        [99.5, 0.4, 0.4],
    ]
    assert capture.columns.units == {"sr": "%", "drop": "%"}


def test_a_workbook_whose_formats_cannot_be_read_says_so(tmp_path, caplog):
    row = "<table:table-row>{}</table:table-row>"
    text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    table = [row.format("".join(map(text.format, it))) for it in (["ts", "k"], [MIDNIGHT, 0.5])]
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as ods:
        ods.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        ods.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        ods.writestr("content.xml", f'<table:table table:name="A">{"".join(table)}</table:table>')
    assert rows(open_capture([tmp_path])) == [(MIDNIGHT, "default", "a", {"k": 0.5})]
    assert "a cell shown as 50% is read as 0.5" in caplog.text


def test_a_merged_cell_stands_for_each_of_its_rows(book):
    sheet = sheet_of(book, ["Site", "Cell ID", "Time", "k"])
    for first, site in ((1, "a"), (3, "b")):
        sheet.merge_range(first, 0, first + 1, 0, site)
        sheet.merge_range(first, 2, first + 1, 2, "2026-03-16 00:00")
        sheet.write_column(first, 1, [1, 2])
        sheet.write_column(first, 3, [5, 6])
    found = [row[:2] for row in rows(saved(book))]
    assert found == [(MIDNIGHT, cell) for cell in ("a/1", "a/2", "b/1", "b/2")]


@pytest.mark.parametrize("links", [["DL", "UL"], ["DL", "UL", "All", "Peak"]])
def test_a_header_of_two_rows_names_every_kpi_and_so_does_its_csv(links, book, tmp_path):
    values, width = list(range(2 * len(links))), len(links)
    sheet = sheet_of(book, [], ["", "", *links, *links], [at(0), "A", *values])
    sheet.merge_range(0, 0, 1, 0, "Time")
    sheet.merge_range(0, 1, 1, 1, "Cell")
    sheet.merge_range(0, 2, 0, 1 + width, "Rate")
    sheet.merge_range(0, 2 + width, 0, 1 + 2 * width, "PRB")
    names = [f"{group}_{link.lower()}" for group in ("rate", "prb") for link in links]
    expected = [(MIDNIGHT, "A", None, dict(zip(names, values, strict=True)))]
    assert rows(saved(book)) == expected
    text = f"Time,Cell,Rate{',' * width}PRB{',' * (width - 1)}\n,,{','.join(links * 2)}\n"
    assert rows(opened(tmp_path, f"{text}{at(0)},A,{str(values)[1:-1]}\n")) == expected


def test_sheets_with_the_same_times_and_no_ids_are_cells(book):
    for name in ("North", "South"):
        sheet_of(book, ["Time", "k"], [at(0), 1], [at(1), 2], name=name)
    assert [row[1:3] for row in rows(saved(book))] == [("North", None), ("South", None)] * 2


def test_sheets_with_the_same_times_and_cell_ids_are_sites(book, caplog):
    for name in ("North", "South"):
        sheet_of(book, ["Time", "Cell ID", "k"], [at(0), 1, 5], [at(1), 1, 6], name=name)
    assert [row[1] for row in rows(saved(book))] == ["North/1", "South/1"] * 2
    assert "each is read as a site" in caplog.text


def test_a_sheet_that_sums_up_the_hours_by_day_is_skipped(book, caplog):
    sheet_of(book, ["Time", "k"], [at(0), 1], [at(1), 1], [at(2), 1])
    sheet_of(book, ["Time", "k"], [at(0), 24], [datetime(2026, 3, 17), 24], name="Daily")
    assert [row[3]["k"] for row in rows(saved(book))] == [1, 1, 1]
    assert 'skipped the sheet "Daily"' in caplog.text


def test_sheets_that_split_one_day_by_its_hours_are_not_sites(book):
    for hour in (0, 1):
        sheet_of(book, ["Date", "Hour", "Cell ID", "k"], [at(0), hour, 1, 5])
    assert [row[:2] for row in rows(saved(book))] == [(MIDNIGHT, "1"), (MIDNIGHT + HOUR, "1")]


def test_a_sheet_that_lacks_an_hour_is_still_data(book):
    for hours in ((0, 1, 2, 3), (4, 9, 10)):
        sheet_of(book, ["Time", "k"], *([at(hour), 1] for hour in hours))
    assert saved(book).records == 7


@pytest.mark.parametrize("header", [["Time", "other"], ["Time", "Cell", "k (Mbps)"]])
def test_a_sheet_of_calculations_is_not_joined_to_the_data(header, book):
    sheet_of(book, ["Time", "Cell", "k (kbps)"], [at(0), "A", 1000])
    sheet_of(book, header, [at(0), *["A", 1][3 - len(header) :]])
    assert rows(saved(book)) == [(MIDNIGHT, "A", None, {"k": 1000})]


def test_a_column_that_is_in_percent_on_one_sheet_only_is_pointed_out(book, caplog):
    sheet_of(book, ["Time", "sr"], [at(0), 0.9])
    sheet_of(book, ["Time", "sr"], [at(1)]).write(1, 1, 0.9, book.add_format({"num_format": "0%"}))
    saved(book)
    assert "shown in percent on some sheets only" in caplog.text


def test_sheets_that_follow_each_other_are_one_series(book):
    for hour in (0, 1):
        sheet_of(book, ["Time", "k"], [at(hour), 1])
    assert saved(book).series == 1


def test_sheets_with_other_kpis_of_the_same_rows_are_joined(book, caplog):
    sheet_of(book, ["Time", "Cell", "rrc"], [at(0), "A", 1], [at(1), "A", 2])
    sheet_of(book, ["Time", "Cell", "prb"], [at(0), "A", 3], [at(1), "A", 4])
    sheet_of(book, ["Time", "Cell", "daily"], [at(0), "A", 9], name="By day")
    assert [row[3] for row in rows(saved(book))] == [{"rrc": 1, "prb": 3}, {"rrc": 2, "prb": 4}]
    assert 'skipped the sheet "By day"' in caplog.text


def test_times_across_the_top_are_refused_with_the_form_that_is_read(book):
    sheet_of(book, ["Cell", *map(at, range(9))], ["A", *range(9)])
    with pytest.raises(CaptureError, match="put the times in a column"):
        saved(book)
