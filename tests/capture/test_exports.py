"""What operators export: vendors' tables, their ids, their units and their local times."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from ranwatch.capture import open_capture
from ranwatch.errors import CaptureError
from ranwatch.settings import CaptureSettings
from tests.capture.test_columns import trained_on
from tests.codecs.reading import T0, opened, rows

CASES = Path(__file__).parent / "cases"  # the shapes of real exports, with invented values
NODES = ["nodeName", "nb_id", "gNB-DU ID", "instance", "MeContext"]
HOUR, QUARTER = 3_600_000, 900_000


def column(capture, kpi):
    return [row[3][kpi] for row in rows(capture)]


@pytest.mark.parametrize(
    ("name", "records", "cells", "series", "kpis", "period_ms"),
    [
        ("gnettrack.txt", 120, 6, 6, 4, 1000),
        ("hhmm_label.csv", 192, 2, 2, 2, QUARTER),
        ("huawei_pmresult.csv", 120, 3, 3, 3, QUARTER),
        ("influx_annotated.csv", 40, 1, 1, 3, 1000),
        ("kpi_names_dropped.csv", 40, 1, 1, 15, HOUR),
        ("long_name_value.csv", 60, 1, 1, 3, 1000),
        ("nokia_18_cells.csv", 720, 18, 18, 1, HOUR),
        ("nokia_hourly.csv", 240, 6, 6, 3, HOUR),
        ("nokia_hourly.xlsx", 240, 6, 6, 3, HOUR),
        ("ns3_imsi_zero.txt", 120, 1, 3, 2, 1),
        ("nsoran_du-cell-2.txt", 120, 1, 3, 7, 100),
        ("tz_abbrev.csv", 56, 1, 1, 1, QUARTER),
        ("ves_perf3gpp.jsonl", 60, 2, 2, 2, QUARTER),
        ("zte_hourly.csv", 240, 6, 6, 3, HOUR),
    ],
)
def test_an_export_is_read_with_no_flag_and_fits_its_own_model(
    name, records, cells, series, kpis, period_ms
):
    it = open_capture([CASES / name])
    assert (it.records, it.cells, it.series, len(it.kpis)) == (records, cells, series, kpis)
    assert set(it.survey.steps) == {period_ms}
    assert rows(open_capture([CASES / name], manifest=trained_on(it))) == rows(it)


@pytest.mark.parametrize(
    ("name", "kpi", "lowest", "highest"),
    [
        ("gnettrack.txt", "level", -98, -80),
        ("grafana_formatted.csv", "dl_brate", 0.855, 1.12),
        ("grafana_formatted.csv", "latency", 16, 1500),
        ("late_comma.csv", "thp", 109, 131),
        ("si_suffix.csv", "brate", 0, 14e6),
    ],
)
def test_a_kpis_values_are_on_one_scale(name, kpi, lowest, highest):
    values = [it for it in column(open_capture([CASES / name]), kpi) if it is not None]
    assert (min(values), max(values)) == pytest.approx((lowest, highest))


@pytest.mark.parametrize("name", ["pm_32435.xml", "oai_nrMAC_stats.log", "srsran_console.txt"])
def test_a_kind_of_file_that_is_not_read_is_refused_with_those_that_are(name):
    with pytest.raises(CaptureError, match=r"cannot read.\nranwatch reads CSV"):
        open_capture([CASES / name])


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("----DL---- --UL----\nUE_ID cqi mcs snr\n1 15 27.0 30.1\n", "console trace"),
        ("10:00:00.000 [PHY] UL 0001 PUSCH: harq=0 prb=2:4 snr=17\n" * 9, "a log"),
        ('{"status": "success", "data": {"resultType": "matrix"}}', "Prometheus"),
        ('["{\\"event\\": {}}"]', "quoted as strings"),
    ],
)
def test_other_traces_and_answers_are_refused_by_their_kind(text, kind, tmp_path):
    with pytest.raises(CaptureError, match=f"{kind}.*cannot read.\nranwatch reads CSV"):
        opened(tmp_path, text)


def series(header, *fields):
    return f"ts,{header}\n" + "".join(f"{T0 + 1000 * at},{it}\n" for at, it in enumerate(fields))


@pytest.mark.parametrize(
    ("header", "fields", "expected"),
    [
        ("k", ["850k", "1.2M", "920", "2.0G", "3 K"], [850e3, 1.2e6, 920, 2e9, 3e3]),
        ("k", ["80 kbps", "1 Mb/s", "1 kB/s", "0", "5 dBm"], [80, 1000, 8, 0, None]),
        ("k", ["1 KiB", "1 MiB", "512 B"], [1, 1024, 0.5]),
        ("k", ["500 p/s", "1.5 kp/s"], [500, 1500]),
        ("k", ["500 W", "1.5 kW"], [500, 1500]),
        ("k_mbps", ["900 kbps", "2", "1 Gb/s"], [0.9, 2, 1000]),
        ("k_min", ["20 ms", "1 s"], [20, 1000]),
        ("k (ms)", ["20", "1.5 s", "500 µs"], [20, 1500, 0.5]),
    ],
)
def test_suffixes_and_units_are_converted(header, fields, expected, tmp_path):
    capture = opened(tmp_path, series(header, *fields))
    assert column(capture, *capture.kpis) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("day", "fields", "flag", "expected"),
    [
        ("2026-03-16", ["978", "1.009"], "comma", [978, 1009]),
        ("2026-03-16", ["978", "1,009"], "point", [978, 1009]),
        ("16.03.2026", ["10.432", "9.870"], "comma", [10432, 9870]),
        ("2026-03-16", ["10.432", "9.870"], None, [10.432, 9.87]),
        ("2026-03-16", ["1.009", "1.200.000"], None, [1009, 1.2e6]),
        ("16.03.2026", ["10.432", "0.870"], None, [10.432, 0.87]),
    ],
)
def test_a_separator_of_thousands_is_not_taken_for_a_decimal_mark(
    day, fields, flag, expected, tmp_path
):
    text = "Time;k\n" + "".join(f"{day} 0{hour}:00;{it}\n" for hour, it in enumerate(fields))
    if flag:
        with pytest.raises(CaptureError, match="--decimal comma or --decimal point"):
            opened(tmp_path, text)
    assert column(opened(tmp_path, text, decimal=flag), "k") == expected


def test_a_late_comma_that_could_be_either_mark_is_not_guessed(tmp_path):
    text = series("k", *[121] * 300, "120;250").replace(",", "\t").replace(";", ",")
    with pytest.raises(CaptureError, match="--decimal comma"):
        opened(tmp_path, text)
    assert column(opened(tmp_path, text, decimal="comma"), "k")[-1] == 120.25
    assert column(opened(tmp_path, text, decimal="point"), "k")[-1] == 120250
    assert column(opened(tmp_path, text.replace("120,250", "120,25")), "k")[-1] == 120.25


@pytest.mark.parametrize(
    ("header", "first", "second", "cells"),
    [
        ("eNodeB Name,Cell ID", "a,1", "b,1", ["a/1", "b/1"]),
        ("eNodeB Name,Cell ID", "a,1", "b,2", ["1", "2"]),
        *((f"{it},cell_id", "a,1", "b,1", ["a/1", "b/1"]) for it in NODES),
        ("instance,cell", "pod-1,North", "pod-2,North", ["North", "North"]),
        ("hostname,pci", "a,1", "b,1", ["a/1", "b/1"]),
        ("site,pci,earfcn", "a,1,50", "a,1,60", ["50/a/1", "60/a/1"]),
        ("pci,earfcn", "1,50", "2,60", ["1", "2"]),
        ("site,sector", "a,1", "b,1", ["a/1", "b/1"]),
        ("Cell Name,Cell ID", "a_1,1", "b_1,1", ["a_1/1", "b_1/1"]),
        ("Cell Name,Cell ID", ",1", ",2", ["1", "2"]),
        ("CGI,Cellname,CellID", "71,,1", "81,,1", ["71", "81"]),
        ("eNodeB Name,LocalCell Id", "a,1", "b,2", ["a/1", "b/2"]),
        ("ERBS,EUtranCellFDD", "a,a1", "b,b1", ["a1", "b1"]),
        ("Managed\xa0Element,E-UTRAN\xa0FDD\xa0Cell Name", "a,a1", "b,b1", ["a1", "b1"]),
    ],
)
def test_cells_of_different_sites_are_never_merged(header, first, second, cells, tmp_path):
    one, other = (series(f"{header},k", f"{it},5") for it in (first, second))
    for contents in ([one, other], [one + other]):
        assert [row[1] for row in rows(opened(tmp_path, *contents))] == cells


def test_series_that_take_turns_in_a_column_of_unknown_name_are_pointed_out(tmp_path, caplog):
    lines = [f"{'ab'[at % 2]},{at % 3},1,{at}" for at in range(24)]
    text = series("rack,harq_id,cell,k", *lines)
    [note] = opened(tmp_path, text).notes
    assert (
        'take turns between 2 values of "rack". If that names a cell, give --cell "cell,rack"'
        in note
    )
    assert not opened(tmp_path, text, cell="cell,rack").notes


@pytest.mark.parametrize(
    "total", ["a,Total", "a Total,", "Grand Total,", "a,SUBTOTAL", ",All Cells"]
)
def test_the_totals_of_a_pivot_table_are_not_cells(total, tmp_path, caplog):
    text = series("site,cell,k", "a,1,5", "a,Totalmente,6", f"{total},11")
    assert column(opened(tmp_path, text), "k") == [5, 6]
    assert "skipped line 4: named as a total" in caplog.text
    assert opened(tmp_path, series("cell,k", "Total,5")).records == 1
    assert opened(tmp_path, series("site,cell,k", "ALL,1,5", "b Total,2,5", "c,3,5")).records == 3


@pytest.mark.parametrize(
    ("row", "said"),
    [
        (lambda hour, cell: f"2026-03-16 0{hour}:00,{'' if hour else cell},", '"Cell" is empty'),
        (
            lambda hour, cell: f"{f'2026-03-16 0{hour}:00' * (cell == 'a')},{cell},",
            '"Time" is empty',
        ),
        (lambda hour, cell: f"2026-03-16,{cell},0{hour}:00", '--time "Time,Period"'),
    ],
)
def test_advice_is_not_a_period_where_that_would_lose_times_or_cells(row, said, tmp_path):
    lines = [
        f"{row(hour, cell)},{hour}{at}\n" for at, cell in enumerate("abc") for hour in range(6)
    ]
    with pytest.raises(CaptureError, match=said) as raised:
        opened(tmp_path, "Time,Cell,Period,k\n" + "".join(lines))
    assert "--period" not in str(raised.value)


def test_advice_names_the_column_that_tells_rows_apart_and_never_merges_them(tmp_path):
    text = (CASES / "nokia_18_cells.csv").read_text().replace("LNCEL name", "Zelle")
    with pytest.raises(CaptureError, match='--cell "Zelle"') as raised:
        opened(tmp_path, text)
    assert "--period" not in str(raised.value)
    assert "rounded" not in str(raised.value)
    with pytest.raises(CaptureError, match=r'--time "Beginn"$'):
        opened(tmp_path, text.replace("Period start time", "Beginn"))


@pytest.mark.parametrize(
    ("header", "stamps"),
    [
        ("DATE_ID,HOUR_ID", ["2026-03-16,0", "2026-03-16,1"]),
        ("Date,Hour,Minute", ["16/03/2026,0,0", "16/03/2026,1,0"]),
        ("Start Date,Start Time", ["2026-03-16,0:00", "2026-03-16,1:00"]),
        ("PERIOD_START_TIME", ["03.16.2026 00:00:00", "03.16.2026 01:00:00"]),
        ("Date,Time", ["2026-03-16,00:00-01:00", "2026-03-16,01:00-02:00"]),
        ("Time", ["2026-03-16 00:00 - 00:59", "2026-03-16 01:00 - 01:59"]),
        ("Time", ["2026-03-15 19:00-05:00", "2026-03-15 20:00-05:00"]),
        ("Time (UTC+08:00)", ["2026-03-16 08:00", "2026-03-16 09:00"]),
        ("Time (GMT-5)", ["2026-03-15 19:00", "2026-03-15 20:00"]),
        ("Time,Time Zone", ["2026-03-15 19:00:00,-05:00", "2026-03-16 02:00:00,CET"]),
        ("Time,Time Zone", ["2026-03-16 00:00:00,+0000", "2026-03-16 00:00:00,-0100"]),
        ("Date,Hour,tz", ["2026-03-16,1,+01:00", "2026-03-16,1,UTC"]),
        ("Time,Time Zone", ["2026-03-16T00:00:00Z,+02:00", "2026-03-16T01:00:00Z,+02:00"]),
        ("Time", [f"Mon Mar 16 2026 0{it}:00:00 GMT+0100 (Central European Time)" for it in "12"]),
        ("Time (UTC + 8)", ["2026-03-16 08:00", "2026-03-16 09:00"]),
        ("Date,Time (UTC+5.5)", ["2026-03-16,05:30", "2026-03-16,06:30"]),
        ("Time,Time Zone", ["2026-03-16 08:00,UTC+8", "2026-03-16 06:30,GMT+5:30"]),
        ("Time,time_offset", ["2026-03-16 00:00:00,-10", "2026-03-16 01:00:00,-13"]),
        ("timestamp,datetime_utc", ["1773619200,x", "1773622800,x"]),
        ("year,month,day,hour", ["2026,3,2026-03-16,0", "2026,3,2026-03-16,1"]),
        ("Date,Hour", ["2026-03-16,00-01", "2026-03-16,01-02"]),
        ("Year,Month,Day,Hour", ["2026,3,16,0", "2026,3,16,1"]),
        ("Time,tz", ["2026-03-15 20:00,America/New_York", "2026-03-15 20:00,America/Chicago"]),
        ("Time", ["2026031600", "2026031601"]),
        ("Time", ["46097", "46097.0416666667"]),
        ("Time", ["2026-03-15 19:00 EST", "2026-03-16 10:00+09:00"]),
    ],
)
def test_vendors_times_are_read(header, stamps, tmp_path):
    text = f"{header},k\n" + "".join(f"{stamp},1\n" for stamp in stamps)
    assert [row[0] for row in rows(opened(tmp_path, text))] == [1773619200000, 1773622800000]


@pytest.mark.parametrize("name", ["Time (UTC)", "time_utc"])
def test_a_column_in_utc_is_not_moved_by_the_time_zone(name, tmp_path):
    text = f"{name},k\n2026-06-25 11:42:56,1\n"
    assert rows(opened(tmp_path, text, timezone="Europe/Berlin"))[0][0] == T0


def test_the_hour_that_summer_time_skips_is_pointed_out_and_is_no_gap_in_its_zone(tmp_path):
    text = "time,k\n" + "".join(f"2026-03-29 {it},1\n" for it in ["01:30", "01:45", "03:00"])
    [note] = opened(tmp_path, text).notes
    assert "skip the hour from 2026-03-29 02:00" in note
    assert not opened(tmp_path, text.replace("03-29", "02-11")).notes
    assert set(opened(tmp_path, text, timezone="Europe/Berlin").survey.steps) == {QUARTER}


def test_a_zone_that_a_header_names_by_its_letters_is_asked_for(tmp_path):
    text = "Time (CET),k\n2026-06-25 13:42:56,1\n"
    with pytest.raises(CaptureError, match=r"(?s)are in CET.*--timezone"):
        opened(tmp_path, text, time="Time (CET)")
    assert rows(opened(tmp_path, text, time="Time (CET)", timezone="Europe/Berlin"))[0][0] == T0


def test_advice_names_both_a_date_and_its_time_of_day(tmp_path):
    text = "Tag,Uhrzeit,k\n2026-06-25,11:42:56,1\n2026-06-25,11:42:57,2\n"
    with pytest.raises(CaptureError, match='--time "Tag,Uhrzeit"'):
        opened(tmp_path, text)
    assert rows(opened(tmp_path, text, time="Tag,Uhrzeit"))[0][0] == T0


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("time,k\n22:00,1\n09:00,1\n17:00,1\n03:00,1\n", "no date and are out of order"),
        (f"ts,cell,k\n{T0},a,1\n{T0},b,1\n", "its period is not known"),
        (f"ts;k\n{T0};15.229\n{T0 + 9};16.100\n", "decimal mark was taken to be a point"),
    ],
)
def test_a_guess_is_stated(text, said, tmp_path):
    [note] = opened(tmp_path, text).notes
    assert said in note


def test_a_file_for_each_hour_may_give_its_time_as_a_range(tmp_path):
    assert rows(opened(tmp_path, "time,k\n2026-03-16 00:00-01:00,1\n"))[0][0] == 1773619200000


def test_a_column_with_the_zones_name_keeps_both_passes_of_a_repeated_hour(tmp_path):
    lines = [f"2026-10-25 0{hour}:00,Europe/Berlin,1\n" for hour in (1, 2, 2, 3)]
    capture = opened(tmp_path, "time,tz,k\n" + "".join(lines), timezone="Europe/Berlin")
    assert capture.survey.steps == {HOUR: 3}


def test_an_id_with_points_says_nothing_about_the_decimal_mark(tmp_path):
    [row] = rows(opened(tmp_path, series("cell,k", "262.001.100,10.125")))
    assert row[1:] == ("262.001.100", None, {"k": 10.125})


def test_nokias_dates_with_points_are_not_taken_day_first(tmp_path):
    with pytest.raises(CaptureError, match="--date-order"):
        opened(tmp_path, "Period start time,k\n03.04.2026 00:00:00,1\n")


def test_an_abbreviation_of_several_zones_needs_the_time_zone(tmp_path):
    text = "time,k\n2026-06-25 17:12:56 IST,1\n"
    with pytest.raises(CaptureError, match="--timezone"):
        opened(tmp_path, text)
    assert rows(opened(tmp_path, text, timezone="Asia/Kolkata"))[0][0] == T0


@pytest.mark.parametrize("order", ["in order", "newest first", "long", "a file a row"])
@pytest.mark.parametrize("step", [QUARTER, HOUR, 601_007])
@pytest.mark.parametrize(
    ("zone", "night"),
    [("Europe/Berlin", (2026, 10, 24, 23)), ("America/Chicago", (2026, 11, 1, 5))],
)
def test_the_hour_that_summer_time_repeats_is_read_in_the_time_zone(
    zone, night, step, order, tmp_path
):
    moments = [
        datetime(*night, tzinfo=UTC) + timedelta(milliseconds=it) for it in range(0, 4 * HOUR, step)
    ]
    lines = [f"{it.astimezone(ZoneInfo(zone)):%F %T.%f},A,{at}\n" for at, it in enumerate(moments)]
    texts = {
        "in order": ["time,cell,k\n" + "".join(lines)],
        "newest first": ["time,cell,k\n" + "".join(reversed(lines))],
        "long": ["time,cell,kpi,value\n" + "".join(lines).replace(",A,", ",A,k,")],
        "a file a row": [f"time,cell,k\n{line}" for line in lines],
    }[order]
    for at, text in enumerate(texts):
        (tmp_path / f"{at:02}.csv").write_text(text)
    with pytest.raises(CaptureError, match=r"(?s)clock change.*--timezone"):
        open_capture([tmp_path])
    capture = open_capture([tmp_path], CaptureSettings(timezone=zone))
    expected = [(round(it.timestamp() * 1000), {"k": at}) for at, it in enumerate(moments)]
    assert [(row[0], row[3]) for row in rows(capture)] == expected


def test_counters_named_by_number_are_a_header_whatever_the_time_is_called(tmp_path):
    text = (CASES / "huawei_pmresult.csv").read_text().replace("Result Time", "Zeit")
    with pytest.raises(CaptureError, match='--time "Zeit"'):
        opened(tmp_path, text)
    assert opened(tmp_path, text, time="Zeit").kpis == ["1526726657", "1526726658", "1526728259"]
