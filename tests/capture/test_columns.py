"""What each column is taken for, and whether files fit each other and the model."""

import msgspec
import numpy as np
import pytest

from ranwatch.errors import CaptureError
from tests.codecs.reading import CLEAN, ROWS, T0, opened, rows
from tests.engine.building import MANIFEST


def table(header, *fields, count=20, step=250, start=T0):
    tail = "".join(f",{field}" for field in fields)
    return f"ts,{header}\n" + "".join(f"{start + at * step}{tail}\n" for at in range(count))


def trained_on(capture):
    return msgspec.structs.replace(
        MANIFEST, kpis=capture.kpis, columns=capture.columns, period_ms=capture.period_ms
    )


@pytest.mark.parametrize(
    "name",
    [
        "du-id",
        "BeamID",
        "nbCellIdentity_0",
        "IMEI",
        "earfcn",
        "Time_Delta",
        "ConnectedTime_min",
        "sfn",
        "x",
        "Latitude",
        "label",
        "fault",
        "regime",
        "Anomaly",
        "is_anomaly",
        "Jammer_Power",
        "Category",
        "index",
        "is_abnormal",
        "ue_lat",
        "serving_plmn",
        "TIMELEVEL",
        "Frame Number",
        "SSB Idx",
        "root_cause",
        "DC_SUSPECTFLAG",
    ],
)
def test_identity_time_position_and_label_columns_are_not_kpis(name, tmp_path):
    capture = opened(tmp_path, table(f"cell,imsi,{name},cqi", 1, 2, 3, 4))
    assert (capture.kpis, list(capture.left_out)) == (["cqi"], [name])


def test_names_that_only_resemble_those_are_kpis(tmp_path):
    names = ["round_trip_time", "mcs_index", "num_ues", "valid", "cell_load", "speed", "latency"]
    names += ["rnti_count", "fault_count", "ip_throughput", "cell_service_time", "pci_conflicts"]
    assert opened(tmp_path, table(",".join(names), *range(len(names)))).kpis == names


@pytest.mark.parametrize(
    "name",
    [
        "pmErabRelAbnormalEnbAct",
        "E-RAB Abnormal Release",
        "Unavailability due to fault",
        "pmPdcpLatTimeDl",
        "Lat (ms)",
        "L.Thrp.bits.DL.PLMN",
        "RRU.PrbUsedDl.PLMN",
        "Uptime (%)",
        "C/I",
        "cqi{rnti='4601'}",
    ],
)
def test_vendors_kpis_are_kept_though_they_have_the_word_of_an_id_or_a_label(name, tmp_path):
    assert list(opened(tmp_path, table(f"cell,{name}", 1, 2)).kpi_columns.values()) == [name]


def test_excluded_columns_are_left_out_and_must_exist(tmp_path):
    text = table("tx_brate downlink [Mbps],CQI,phr", 1, 2, 3)
    capture = opened(tmp_path, text, exclude="cqi, tx_brate")
    assert (capture.kpis, capture.left_out["CQI"]) == (["phr"], "excluded")
    with pytest.raises(CaptureError, match='--exclude "sinr" does not name'):
        opened(tmp_path, text, exclude="sinr")
    with pytest.raises(CaptureError, match='--exclude "rx" does not name exactly one'):
        opened(tmp_path, table("rx_bytes,rx_errors", 1, 2), exclude="rx")


@pytest.mark.parametrize(
    ("header", "flags", "series"),
    [
        ("RNTI,IMSI", {}, ("default", "2")),
        ("RNTI,IMSI", {"ue": "rnti"}, ("default", "1")),
        ("RNTI,IMSI", {"ue": "imsi,rnti"}, ("default", "2/1")),
        ("gnb_id,pci", {}, ("1/2", None)),
        ("du-id,nrCellIdentity", {}, ("2", None)),
        ("cell,ue", {"cell": "none"}, ("default", "2")),
        ("cell,ue", {"ue": "none"}, ("1", None)),
        ("cell,ue", {"separate_files": True}, ("a/1", "2")),
    ],
)
def test_a_series_is_named_by_the_best_columns_or_by_flags(header, flags, series, tmp_path):
    assert rows(opened(tmp_path, table(f"{header},k", 1, 2, 3), **flags))[0][1:3] == series


def test_ids_keep_their_leading_zeros_and_all_their_digits(tmp_path):
    [row] = rows(opened(tmp_path, table("cell,ue,k", 2**63 + 1, "00101", 1, count=1)))
    assert row[1:3] == (str(2**63 + 1), "00101")


def test_values_that_mean_no_measurement_are_missing(tmp_path):
    [row] = rows(opened(tmp_path, table("CQI,RSRP,cqi_change", -1, 2147483647, -1, count=1)))
    assert row[3] == {"cqi": None, "rsrp": None, "cqi_change": -1}


def test_two_columns_that_differ_only_in_their_unit_are_two_kpis(tmp_path):
    text = table("errors,errors (%)", 1, 2)
    capture = opened(tmp_path, text, manifest=trained_on(opened(tmp_path, text)))
    assert rows(capture)[0][3] == {"errors": 1, "errors (%)": 2}


def test_kpis_can_be_asked_for_by_their_first_words(tmp_path):
    text = table("tx_brate downlink [Mbps],CQI,phr", 1, 2, 3)
    assert opened(tmp_path, text, kpis="cqi, tx_brate").kpis == ["cqi", "tx_brate_downlink"]


def test_labels_may_be_numbers_words_or_absent(tmp_path):
    labels = ["0", "1", "", "normal", "jamming", "TRUE", "2"]
    text = "ts,k,Truth\n" + "".join(f"{T0 + at},1,{it}\n" for at, it in enumerate(labels))
    [records] = opened(tmp_path, text, label="truth").batches()
    np.testing.assert_array_equal(records.label, [0, 1, np.nan, 0, 1, 1, 1])


def test_heartbeats_are_kept_and_are_not_series(tmp_path):
    text = f'{{"ts": {T0}, "cell": "c2"}}\n{{"ts": {T0}, "cell": "c1", "kpis": {{"k": null}}}}'
    capture = opened(tmp_path, text, kpis="k")
    assert rows(capture) == [(T0, "c2", None, None), (T0, "c1", None, {"k": None})]
    assert capture.series == 1


COARSE = "ts,ue,k\n" + "".join(f"{T0 // 1000 + at // 4},a,{at}\n" for at in range(20))


@pytest.mark.parametrize(
    ("contents", "flags", "said"),
    [
        (["ue,k\na,1\n"], {}, "no column is named as a time.*--period 250ms"),
        ([table("ue,ue_id,k", 1, 2, 3)], {}, '"ue", "ue_id" could each be the UE.*--ue'),
        ([COARSE], {}, "15 of 20 rows repeat a time.*No other column.*--period"),
        (["ts,k\n" + "1.67088E+12,1\n" * 20], {}, "a spreadsheet rounded it.*--period"),
        (["ts,k\n" + "42:56.6,1\n" * 20], {}, 'no usable time in "ts", e.g. "42:56.6".*--period'),
        ([table("ue,k", 1, 2), table("ue,k", 1, 2, start=T0 + 9)], {}, "overlap.*--separate-files"),
        ([table("k", 1), table("l,m", 1, 2)], {}, "lacks 2 of the 3 KPIs"),
        ([table("k (kbps)", 1), table("k (Mbps)", 1)], {}, "kbps in .*a.csv and mbps in .*b.csv"),
        ([table("ue,mode", 1, "SA")], {}, "no column is a KPI.*not numbers"),
        ([CLEAN], {"ue": "imsi"}, '--ue "imsi" is not one of its columns: "ts", "cell"'),
        ([CLEAN], {"kpis": "sinr,cqi"}, '--kpis "cqi".*"rate", "bler"'),
        ([CLEAN], {"label": "truth"}, '--label "truth" does not name exactly one of'),
        ([table("k,label", 1, -1)], {"label": "label"}, "negative at line 2"),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_flag_that_decides_it(
    contents, flags, said, tmp_path
):
    with pytest.raises(CaptureError, match=f"(?s){said}"):
        opened(tmp_path, *contents, **flags)


def test_files_that_follow_each_other_make_one_series_in_any_order(tmp_path):
    parts = [table("ue,k", 1, 2, start=T0 + 5000 * part) for part in (2, 1, 0)]
    assert [row[0] for row in rows(opened(tmp_path, *parts))] == list(range(T0, T0 + 15000, 250))


def test_a_bundle_remembers_its_columns_and_orders_the_kpis(tmp_path):
    odd = CLEAN.replace("ts,cell,ue", "when,box,who")
    manifest = trained_on(
        opened(tmp_path, odd, time="when", cell="box", ue="who", kpis="bler,rate")
    )
    for text in (odd, CLEAN.replace("bler", "BLER")):
        capture = opened(tmp_path, text, manifest=manifest)
        assert capture.kpis == ["bler", "rate"]
        assert rows(capture) == [(*it[:3], {k: it[3][k] for k in capture.kpis}) for it in ROWS]


def test_a_bundles_period_times_only_files_that_have_lost_their_own_times(tmp_path):
    manifest = trained_on(opened(tmp_path, COARSE, period="250ms"))
    assert rows(opened(tmp_path, COARSE, manifest=manifest))[1][0] == 250
    assert rows(opened(tmp_path, table("ue,k", 1, 2), manifest=manifest))[1][0] == T0 + 250


def test_a_capture_that_does_not_fit_the_model_is_told_every_difference(tmp_path, caplog):
    manifest = trained_on(opened(tmp_path, table("rsrp,rate (kbps),cqi", 1, 2, 3)))
    other = table("rsrp_nb0,rate (Mbps),cqi", 1, 2, 3, step=2000)
    with pytest.raises(CaptureError) as raised:
        opened(tmp_path, other, manifest=manifest)
    assert str(raised.value).splitlines()[1:-1] == [
        '  - it lacks 1 of the model\'s 3 KPIs: "rsrp"',
        '  - it has columns that the model does not know: "rsrp_nb0"',
        '  - "rate" is in mbps, and the model\'s is in kbps',
        "  - its period is 2s, and the model's is 250ms",
    ]
    capture = opened(tmp_path, other, manifest=manifest, allow_misfit=True)
    assert rows(capture)[0][3] == {"rsrp": None, "rate": 2, "cqi": 3}
    assert "its period is 2s" in caplog.text
