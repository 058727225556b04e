"""The public captures, as their makers saved them."""

import gzip

import pytest

from ranwatch.capture import open_capture
from ranwatch.capture.public import CREDITS, files_of
from ranwatch.errors import CaptureError
from ranwatch.settings import CaptureSettings

PATHS = [file.path for name in CREDITS for file in files_of(name) if "LICENSE" not in file.path]
WITHOUT_TIMES = ("Trial6/", "shielding_box/", "movement_jamming_no_jamming")


@pytest.mark.parametrize("path", PATHS)
def test_every_row_is_read_with_no_flag_but_the_one_that_the_message_names(path, captures):
    file, period = captures / path, None
    if any(part in path for part in WITHOUT_TIMES):
        with pytest.raises(CaptureError, match="--period"):
            open_capture([file])
        period = "250ms"
    capture = open_capture([file], CaptureSettings(period=period))
    if file.suffix == ".gz":
        assert capture.records == gzip.decompress(file.read_bytes()).count(b'"ue-id"')
    else:
        assert capture.records == len(file.read_bytes().splitlines()) - 1


@pytest.mark.parametrize(
    ("path", "roles", "series", "period_ms", "kpis"),
    [
        ("tractor/Multi-UE/Trial1/Multi4", ("Timestamp", None, "IMSI"), 4, 250, 27),
        ("oran-sc-ad/valid.csv", ("measTimeStampRf", "nrCellIdentity", "ue-id"), 20, 60, 21),
        ("oran-sc-ad/release-0.0.1", ("MeasTimestampRF", "ServingCellID", "UEID"), 100, 10, 13),
        ("oran-sc-qp", ("measTimeStampRf", "nrCellIdentity", None), 39, 10, 7),
        (
            "nist-oran-kpm/sample_KPI_Metrics.csv",
            ("Time (UNIX ms)", "E2 Node ID", "UE ID"),
            6,
            1e3,
            8,
        ),
    ],
)
def test_the_columns_are_found(path, roles, series, period_ms, kpis, captures):
    it = open_capture([captures / path])
    assert (it.columns.time, it.columns.cell, it.columns.ue) == roles
    assert (it.series, it.period_ms, len(it.kpis)) == (series, period_ms, kpis)


def test_o_ran_sc_s_reports_and_its_csv_name_their_kpis_alike(captures):
    reports, table = (
        open_capture([captures / "oran-sc-ad" / it]) for it in ("ue.json.gz", "valid.csv")
    )
    assert sorted(reports.kpis) == sorted(table.kpis)


def test_two_trials_of_the_same_ues_are_not_merged_by_default(captures):
    with pytest.raises(CaptureError, match="--separate-files"):
        open_capture([captures / "tractor/Multi-UE"])
    assert (
        open_capture([captures / "tractor/Multi-UE"], CaptureSettings(separate_files=True)).series
        == 14
    )
