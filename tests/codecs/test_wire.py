import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ranwatch import limits
from ranwatch.codecs.json_output import encode_records
from ranwatch.codecs.wire import CAUSES, Decoder
from ranwatch.records import Records
from tests.codecs.messages import EXAMPLES

KPIS = ["cqi", "sinr", "dl_bler"]
TS = 1_767_225_600_020
NAN = float("nan")


def message(**changes):
    record = {"ts": TS, "cell": "c1", "ue": "7", "kpis": {"cqi": 12, "sinr": 18.5, "dl_bler": 0.01}}
    return json.dumps(record | changes).encode()


@pytest.mark.parametrize(
    ("kpis", "values"),
    [
        ({"dl_bler": 3, "sinr": 2, "cqi": 1, "other": 9}, [1, 2, 3]),
        ({"cqi": 1, "sinr": None, "dl_bler": None}, [1, NAN, NAN]),
        ({"cqi": 1, "sinr": 2}, [1, 2, NAN]),
        ({"cqi": 1, "sinr": 2, "note": "text"}, [1, 2, NAN]),
        ({"cqi": 1, "sinr": NAN, "dl_bler": float("inf")}, [1, NAN, NAN]),
        ({"CQI": 1, "SINR (dB)": 2, "DL-BLER": 3}, [1, 2, 3]),
        ({"cqi": "1", "sinr": "high", "dl_bler": "n/a"}, [1, NAN, NAN]),
        ({"sinr": 2}, [NAN, 2, NAN]),
        ({"CQI": 1, "sinr": NAN, "dlBler": 3}, [1, NAN, 3]),
    ],
)
def test_kpis_are_found_by_name_in_any_order_and_spelling(kpis, values):
    decoded = Decoder(KPIS).decode([message(), message(kpis=kpis), message()])
    np.testing.assert_equal(decoded.records.values, [[12, 18.5, 0.01], values, [12, 18.5, 0.01]])


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (None, "tombstone"),
        (b"", "bad_syntax"),
        (message()[:-9], "bad_syntax"),
        (message().replace(b"c1", b"\xff\xfe"), "bad_encoding"),
        (message(kpis=dict.fromkeys(KPIS, "high")), "bad_kpi"),
        (message(kpis={"rsrp": -80, "cqi": 1}), "wrong_kpis"),
        (message(cell=["c"]), "bad_id"),
        (message(ts=32_503_680_000_000), "bad_timestamp"),
        (message(ts=1e308), "bad_timestamp"),
        (message(ts="2026-06-01 10:00 Europe/__init__/x"), "bad_timestamp"),
        (message(ts=-5), "bad_timestamp"),
        pytest.param(message(pad="x" * limits.MESSAGE_BYTES), "too_large", id="huge"),
        pytest.param(b'{"x":' + b"[" * 100_000, "bad_syntax", id="deep"),
    ],
)
def test_a_bad_message_is_refused_with_its_cause_and_affects_no_other(payload, cause):
    decoded = Decoder(KPIS).decode([message(ue="a"), payload, message(ue="b"), payload])
    assert [refusal[:2] for refusal in decoded.refusals] == [(1, cause), (3, cause)]
    assert (decoded.records.ue, decoded.message.tolist()) == (["a", "b"], [0, 2])


def test_two_broken_halves_do_not_make_a_record():
    assert len(Decoder(KPIS).decode([message()[:30], message()[30:]]).refusals) == 2


def test_a_heartbeat_and_a_cells_own_record_are_told_apart():
    heartbeat = json.dumps({"ts": TS, "cell": "c1"}).encode()
    records = Decoder(KPIS).decode([heartbeat, message(ue=None)]).records
    assert (records.ue, records.heartbeat.tolist()) == ([None, None], [True, False])


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*KPIS, "CQI", "x"]), inner)
    ),
    max_leaves=6,
)
payloads = (
    st.none()
    | st.binary(max_size=30)
    | st.builds(
        lambda changes: message(**changes),
        st.dictionaries(st.sampled_from(["ts", "cell", "ue", "kpis", "x"]), anything, max_size=2),
    )
    | st.builds(
        lambda at, junk: message()[:at] + junk + message()[at + 1 :],
        st.integers(0, 95),
        st.binary(max_size=2),
    )
)


@given(st.lists(payloads, max_size=12))
def test_every_message_is_accounted_for_as_it_would_be_alone(payloads):
    decoded = Decoder(KPIS).decode(payloads)
    alone = [Decoder(KPIS).decode([payload]) for payload in payloads]
    touched = {*decoded.message.tolist(), *(refusal.message for refusal in decoded.refusals)}
    assert len(touched) + decoded.ignored == len(payloads)
    assert {refusal.cause for refusal in decoded.refusals} <= set(CAUSES)
    assert encode_records(decoded.records, KPIS) == [
        line for one in alone for line in encode_records(one.records, KPIS)
    ]


def told(decoded):
    lines = encode_records(decoded.records, KPIS)
    return lines, decoded.message.tolist(), decoded.refusals, decoded.ignored


FLAT = {"ts": TS, "cell": "c1", "ue": 7, "cqi": -1, "sinr": 18.5, "dl_bler": 0.01}
TAGS = {"pci": "1", "rnti": "4601"}
METRIC = {"name": "ue", "tags": TAGS, "fields": {"cqi": 1, "sinr": 2}, "timestamp": TS}
FEEDS = [
    message(ue=7, label=0),
    message(kpis={"CQI": 1, "Sinr": 2, "more": 3}),
    message(kpis={"CQI": 1, "Cqi": 2, "sinr": 3, "dl_bler": 4}),
    b"[%b, %b]" % (message(), message(ue=8)),
    json.dumps(FLAT).encode(),
    json.dumps(METRIC).encode(),
    json.dumps(METRIC | {"name": "ue_info"}).encode(),
    b"ue,pci=1,rnti=70 cqi=12i,sinr=1.5,dl_bler=0 %d\n" % TS,
    b"ue,pci=1,rnti=70 cqi=1,cqi=2,sinr=3 %d" % TS,
]
JUNK = st.binary(max_size=2) | st.text('"\\=,. {}[]e-019iu', max_size=3).map(str.encode)


@pytest.mark.parametrize("usual", FEEDS, ids=range(len(FEEDS)))
@given(st.lists(st.tuples(st.integers(0, 120), st.integers(0, 9), JUNK), max_size=8))
def test_what_a_feed_has_sent_before_does_not_change_how_a_message_is_read(usual, changes):
    batch = [usual, *(usual[:at] + junk + usual[at + cut :] for at, cut, junk in changes), *FEEDS]
    accustomed = Decoder(KPIS)
    assert not accustomed.decode([usual] * 100).refusals
    assert told(accustomed.decode(batch)) == told(Decoder(KPIS).decode(batch))


def backwards(it):
    return {key: backwards(it[key]) for key in reversed(it)} if isinstance(it, dict) else it


@pytest.mark.parametrize(
    "usual",
    [
        FLAT,
        METRIC,
        {"ts": TS, "site": "a", "gnb": "b", "pci": 1, "cqi": 1, "sinr": 2},
        {"date": "2026-01-01", "Date": "2026-01-02", "time": "10:00:00", "cqi": 1, "sinr": 2},
        {"ts": TS, "cqi": 1, "dlbler": 2, "d_l_bler": 3},
        FLAT | {"ue_id": 8},
        METRIC | {"tags": TAGS | {"site": "a", "gnb": "b"}},
        METRIC | {"fields": {"cqi": 1, "dlbler": 2, "d_l_bler": 3}},
    ],
)
def test_the_order_of_a_feeds_earlier_keys_does_not_change_how_a_message_is_read(usual):
    accustomed, turned = Decoder(KPIS), [json.dumps(backwards(usual)).encode()]
    accustomed.decode([json.dumps(usual).encode()] * 100)
    assert told(accustomed.decode(turned)) == told(Decoder(KPIS).decode(turned))


@pytest.mark.parametrize(
    ("sent", "read"), [(-1.7e308, -1.7e308), (10**400, NAN)], ids=["in", "out"]
)
@pytest.mark.parametrize("ue", ["7", 7])
def test_a_kpi_is_kept_if_a_float_holds_it_whichever_reader_takes_it(ue, sent, read):
    decoder, huge = Decoder(KPIS), [message(ue=ue, kpis={"cqi": sent, "sinr": 1, "dl_bler": 0})]
    for _ in ("fresh", "accustomed"):
        np.testing.assert_equal(decoder.decode(huge).records.values, [[read, 1, 0]])
        decoder.decode([message(ue=ue)] * 100)


def test_a_key_spelt_with_an_escape_is_read_alike_after_a_bad_message():
    sent = message(kpis={"cqi": 1, "sinr": 2, "note": "text"}).replace(b"kpis", rb"\u006bpis")
    for batch in ([sent], [b"bad", sent]):
        np.testing.assert_equal(Decoder(KPIS).decode(batch).records.values, [[1, 2, NAN]])


def test_records_of_several_formats_keep_the_order_of_their_arrival():
    srsran = EXAMPLES["srsRAN 25.10"][0].encode()  # two UEs of two shapes, and a heartbeat
    batch = [message(ue="a"), srsran, json.dumps(FLAT).encode(), message(ue="b"), srsran]
    decoded = Decoder(["cqi"]).decode(batch)
    assert decoded.records.ue == ["a", "17921", "17922", None, "7", "b", "17921", "17922", None]
    assert decoded.message.tolist() == [0, 1, 1, 1, 2, 3, 4, 4, 4]
    np.testing.assert_equal(decoded.records.values.T, [[12, NAN, 12, NAN, NAN, 12, NAN, 12, NAN]])


@pytest.mark.parametrize("good", [1, 1023, 3000])
def test_a_message_with_bad_rows_is_refused_once_and_its_good_rows_are_read(good):
    rows = [*[FLAT] * good, FLAT | {"ue": [], "other": 1}, FLAT | {"ts": "soon"}, 12]
    decoded = Decoder(KPIS).decode([json.dumps(it).encode() for it in (FLAT, rows, rows[:good])])
    assert [refusal[:2] for refusal in decoded.refusals] == [(1, "bad_id")]
    assert decoded.message.tolist() == [0, *[1] * good, *[2] * good]


@given(
    st.integers(1, 40), st.integers(0, 70), st.sampled_from([0, 0.001, 0.3]), st.text(min_size=1)
)
def test_records_come_back_from_the_wire_unchanged(width, height, missing, name):
    rng = np.random.default_rng(width * height)
    kpis = [f"kpi {index}" for index in range(width)]
    values = np.where(rng.random((height, width)) < missing, NAN, rng.normal(size=(height, width)))
    sent = Records(
        TS + np.arange(height), [name] * height, [name] * height, values, np.zeros(height, bool)
    )
    back = Decoder(kpis).decode(encode_records(sent, kpis)).records
    assert (back.ts.tolist(), back.cell, back.ue) == (sent.ts.tolist(), sent.cell, sent.ue)
    np.testing.assert_equal(back.values, values)


def test_with_no_model_the_first_unit_of_a_kpi_holds_for_later_batches():
    decoder = Decoder([])
    found = [decoder.tables([message(kpis={"rate": it})])[0] for it in ("5 kbps", "2 Mbps")]
    assert [table.records.values.item() for [table] in found] == [5, 2000]
