"""Inputs in the shape of operators' exports, with default settings from training to incidents."""

from functools import cache
from pathlib import Path

import pytest

import ranwatch

CASES = Path(__file__).with_name("cases")
HOUR = 3_600_000


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return cache(lambda capture: ranwatch.train(capture, tmp_path_factory.mktemp("model")))


@pytest.mark.parametrize(
    ("training", "capture", "expected"),
    [
        ("hourly_train.csv.gz", "hourly_control.csv", []),
        ("hourly_train.csv.gz", "hourly_better.csv", []),
        ("hourly_train.csv.gz", "hourly_level_shift.csv", []),
        ("hourly_train.csv.gz", "hourly_outage2h.csv", [("avail", 60, 64)]),
        ("hourly_train.csv.gz", "hourly_outage4h.csv", [("avail", 60, 66)]),
        ("hourly_train.csv.gz", "hourly_night_at_noon.csv", [("users", 58, 69)]),
        ("hourly_train.csv.gz", "hourly_missing8h.csv", [("reports", 60, 68)]),
        ("wide_train.csv.gz", "wide_avail46.csv", [("availability", 50, 64)]),
        ("counter_train.csv", "counter_later.csv", []),
    ],
)
def test_a_case_has_these_incidents_from_and_until_these_hours(
    trained, training, capture, expected
):
    scored = ranwatch.score(CASES / capture, trained(CASES / training))
    start = scored.columns["ts"].min()
    closed = [event for event in scored.incidents if event.event == "close"]
    found = [(e.kpis[0].name, (e.since - start) / HOUR, (e.ts - start) / HOUR) for e in closed]
    assert found == expected
    assert expected or not scored.columns["anomaly"].any()


def test_other_settings_and_other_traffic_in_a_testbed_open_no_incident(trained, captures):
    bundle = trained(captures / "tractor/Multi-UE/Trial1/Multi4")
    assert bundle.manifest.kinds["slice_prb"] == "setting"
    assert "slice_prb" not in bundle.manifest.kpis
    scored = ranwatch.score(captures / "tractor/SingleUE/Trial7/Raw", bundle)
    assert scored.incidents == []
    assert scored.columns["anomaly"].mean() < 0.005
