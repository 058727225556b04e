from datetime import UTC, datetime

import pytest

from ranwatch.errors import CaptureError
from tests.codecs.reading import T0, opened, rows
from tests.commands import ranwatch


def times(folder, header, *stamps, **flags):
    text = f"{header};cqi\n" + "".join(f"{stamp};{at}\n" for at, stamp in enumerate(stamps))
    return [row[0] for row in rows(opened(folder, text, **flags))]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S.%f",
        "%Y-%m-%d %H:%M:%S.%f123Z",
        "%Y-%m-%dT13:%M:%S.%f+02:00",
        "%Y-%m-%d 04:%M:%S.%f -0700",
        "%Y-%m-%d %H:%M:%S.%f +0000 UTC",
        "%Y-%m-%d %H:%M:%S,%f",
        "%Y-%m-%d_%H-%M-%S.%f",
        "%Y.%m.%d_%H.%M.%S.%f",
        "%Y/%m/%d %H:%M:%S:%f",
        "%Y%m%d_%H%M%S.%f",
        "%Y%m%dT%H%M%S.%fZ",
        "%d.%m.%Y %H:%M:%S,%f",
        "%d/%m/%y %H:%M:%S.%f",
        "%m/%d/%Y %I:%M:%S.%f %p",
        "%d-%b-%Y %H:%M:%S.%f",
        "%a, %d %b %Y %H:%M:%S.%f GMT",
        "%B %d, %Y %H:%M:%S.%f",
        "%b %d, %Y @ %H:%M:%S.%f",
        "%a %b %d %H:%M:%S.%f %Y",
    ],
)
@pytest.mark.parametrize("step", [250, 1000])
def test_a_date_is_read_in_any_usual_spelling(spelling, step, tmp_path):
    expected = [T0, T0 + step, T0 + 2 * step]
    if step == 1000:
        spelling = spelling.replace("%f123", "%f").replace(
            spelling[spelling.index("%f") - 1] + "%f", ""
        )
    stamps = [datetime.fromtimestamp(ts / 1000, UTC).strftime(spelling) for ts in expected]
    assert times(tmp_path, "Timestamp", *stamps) == expected


@pytest.mark.parametrize(
    ("header", "stamps", "expected"),
    [
        ("time", [T0 / 1000, T0 / 1000 + 0.02], [T0, T0 + 20]),
        ("time", [f"{T0 // 1000},00", f"{T0 // 1000},02"], [T0, T0 + 20]),
        ("time", [T0 * 1000, T0 * 1000 + 20_000], [T0, T0 + 20]),
        ("time", [T0 * 10**6, (T0 + 20) * 10**6], [T0, T0 + 20]),
        ("time", [20260625114256, 20260625114257], [T0, T0 + 1000]),
        ("time", [46198.48814814815, 46198.48815972222], [T0, T0 + 1000]),
        ("Date;Time", ["25.06.2026;11:42:56", "26.06.2026;11:42:56"], [T0, T0 + 86_400_000]),
        ("time", [0, 0.25, 0.5], [0, 250, 500]),
        ("time", [0, 250, 500], [0, 250, 500]),
        ("elapsed (ms)", [0, 1, 2], [0, 1, 2]),
        ("time_s", [0, 60], [0, 60_000]),
        ("time_ns", [10**12, 10**12 + 20 * 10**6], [10**6, 10**6 + 20]),
        ("time", ["23:59:59.5", "00:00:00.5"], [86_399_500, 86_400_500]),
        ("time_s", [0, 2 * 10**6], [946_684_800_000, 948_684_800_000]),
        ("time", ["1970-01-01 00:00:00", "1970-01-01 00:00:01"], [0, 1000]),
        ("time_s", [-1, 0], [946_684_799_000, 946_684_800_000]),
    ],
)
def test_a_count_is_read_in_its_unit(header, stamps, expected, tmp_path):
    assert times(tmp_path, header, *stamps) == expected


def test_a_guessed_unit_is_said_and_can_be_overruled(tmp_path, caplog):
    assert times(tmp_path, "time", 0, 60) == [0, 60]
    assert "--time-unit" in caplog.text
    assert times(tmp_path, "time", 0, 60, time_unit="s") == [0, 60_000]


def test_a_date_that_could_be_either_way_round_is_not_guessed(tmp_path):
    with pytest.raises(CaptureError, match="--date-order dmy"):
        times(tmp_path, "time", "01/02/1999 00:00")
    assert times(tmp_path, "time", "01/02/1999 00:00", date_order="dmy") == [917_827_200_000]
    assert times(tmp_path, "time", "01/02/1999 00:00", date_order="mdy") == [915_235_200_000]


def test_the_machines_time_zone_changes_nothing(tmp_path):
    (tmp_path / "a.csv").write_text("time,cqi\n2026-06-25 11:42:56,1\n")
    shown = ranwatch("inspect", tmp_path, "--json", env={"TZ": "Asia/Tokyo"}).stdout
    assert f'"first_ts": {T0}' in shown


def test_period_times_each_series_and_keeps_the_order_of_the_file(tmp_path):
    capture = opened(tmp_path, "ue,k\na,1\nb,2\na,3\nb,4\nc,5\n", "ue,k\na,6\n", period="250ms")
    timed = [(ts, ue) for ts, _, ue, _ in rows(capture)]
    assert timed == [(0, "a"), (0, "b"), (250, "a"), (250, "b"), (250, "c"), (250_500, "a")]


@pytest.mark.parametrize("period", ["250", "0ms", "-1s", "fast"])
def test_a_period_needs_a_number_and_a_unit(period, tmp_path):
    with pytest.raises(CaptureError, match=r"e\.g\. 250ms"):
        opened(tmp_path, "ue,k\na,1\n", period=period)


def test_srsran_4g_ue_metrics_are_one_ue_through_carriers_and_restarts(tmp_path):
    capture = opened(
        tmp_path,
        "time;cc;earfcn;pci;rsrp;pci_neigh;dl_snr;proc_rmem;sys_load;cpu_0\n"
        "5;0;3350;1;-82;n/a;inf;1;2;3\n5;1;3400;1;-90;n/a;9;1;2;3\n10;0;3350;1;-83;n/a;-nan;1;2;3\n"
        "#eof\n5;0;3350;1;-84;n/a;19;1;2;3\n#eof\n",
    )
    assert rows(capture) == [
        (5, "1", "a", {"rsrp": -82, "dl_snr": None}),
        (5, "1", "a/cc1", {"rsrp": -90, "dl_snr": 9}),
        (10, "1", "a", {"rsrp": -83, "dl_snr": None}),
        (1_000_015, "1", "a", {"rsrp": -84, "dl_snr": 19}),
    ]


def test_srsran_4g_enb_metrics_count_seconds(tmp_path, caplog):
    capture = opened(tmp_path, "time;nof_ue;dl_brate;ul_brate;sys_mem\n0;1;5;6;7\n1;1;5;6;7\n")
    assert (capture.period_ms, capture.kpis) == (1000, ["nof_ue", "dl_brate", "ul_brate"])
    assert not caplog.text


@pytest.mark.parametrize("local", ["2026-06-25 13:42:56", "25.06.2026 13:42:56"])
def test_a_date_with_no_zone_is_read_in_the_time_zone(local, tmp_path):
    capture = opened(tmp_path, f"time,k\n{local},1\n", timezone="Europe/Berlin")
    assert (rows(capture)[0][0], capture.columns.timezone) == (T0, "Europe/Berlin")


@pytest.mark.parametrize("zone", ["Berlin", "CEST", "../etc/passwd", ""])
def test_a_time_zone_must_be_an_iana_name(zone, tmp_path):
    with pytest.raises(CaptureError, match="not an IANA time zone"):
        opened(tmp_path, "time,k\n1,1\n", timezone=zone)
