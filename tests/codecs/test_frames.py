import json
import struct

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranwatch import limits
from ranwatch.codecs.frame_output import FRAME_BYTES, FrameEncoder
from ranwatch.codecs.json_output import as_sent, encode_records
from ranwatch.codecs.wire import CAUSES, Decoder
from ranwatch.records import Records

TS, NAN, KPIS = 1_767_225_600_000, float("nan"), ["cqi", "sinr", "dl_bler"]
pack, unpack = msgspec.msgpack.encode, msgspec.msgpack.decode
quick = settings(max_examples=150, deadline=None, derandomize=True)


def frame(rows=((12, 18.5, 0.25),), **fields):
    values = np.array(rows, "<f8" if fields.get("dtype") == "float64" else "<f4").tobytes()
    whole = {"frame": 1, "ts": TS, "cell": "c1", "ues": ["u"], "kpis": KPIS, "values": values}
    return pack({key: it for key, it in (whole | fields).items() if it is not ...})


def listed(records):
    values = [[None if it != it else it for it in row] for row in records.values.tolist()]
    columns = records.ts.tolist(), records.cell, records.ue, values, records.heartbeat.tolist()
    return list(zip(*columns, strict=True))


def records_of(values, ues=None, ts=None):
    count = len(values)
    ts = TS + 20 * np.arange(count) if ts is None else np.full(count, ts)
    return Records(ts, ["c"] * count, ues or ["u"] * count, np.array(values), np.zeros(count, bool))


def test_frames_and_json_in_one_batch_keep_their_order():
    single = json.dumps({"ts": TS, "cell": "c1", "ue": "j", "kpis": {"cqi": 1}}).encode()
    batch = [frame([[1, 2, 3], [4, NAN, np.inf]], ues=["a", None]), single, b"[]", None]
    batch += [pack({"frame": 1, "ts": TS, "cell": "idle"}), frame([[0.1, 2, 3]], dtype="float64")]
    decoded = Decoder(KPIS).decode(batch)
    assert listed(decoded.records) == [
        (TS, "c1", "a", [1, 2, 3], False),
        (TS, "c1", None, [4, None, None], False),
        (TS, "c1", "j", [1, None, None], False),
        (TS, "idle", None, [None] * 3, True),
        (TS, "c1", "u", [0.1, 2, 3], False),
    ]
    assert (decoded.message.tolist(), decoded.ignored) == ([0, 0, 1, 4, 5], 1)
    assert [refusal[:2] for refusal in decoded.refusals] == [(3, "tombstone")]


NAMES = [*KPIS, "CQI", "SINR (dB)", "DL-BLER", "rsrp", "rsrq", "ts", "", "x" * 300]
IDS = st.sampled_from(["a", "007", " b ", "", 17921, "é" * 300])
NUMBERS = st.floats(width=32, allow_infinity=False) | st.sampled_from([-1, -200, 2.0**31])


@quick
@given(
    st.data(),
    st.lists(st.sampled_from(NAMES), min_size=1, max_size=6, unique=True),
    st.lists(IDS | st.none(), min_size=1, max_size=3),
    IDS,
    st.sampled_from([TS, TS / 1000 + 0.25, TS * 10**6, 5, -5, 1e308]),
    st.sampled_from([KPIS, []]),
)
def test_a_frame_is_read_as_its_records_are_in_json(data, kpis, ues, cell, ts, model):
    rows = [[data.draw(NUMBERS) for _ in kpis] for _ in ues]
    singles = [
        {"ts": ts, "cell": cell, "ue": ue, "kpis": dict(zip(kpis, row, strict=True))}
        for ue, row in zip(ues, rows, strict=True)
    ]
    payloads = frame(rows, ts=ts, cell=cell, ues=ues, kpis=kpis), msgspec.json.encode(singles)
    framed, plain = (Decoder(model).tables([it]) for it in payloads)
    assert framed[1:] == plain[1:]
    assert msgspec.json.encode(as_sent(framed[0])) == msgspec.json.encode(as_sent(plain[0]))


@pytest.mark.parametrize(
    ("payload", "cause", "said"),
    [
        (frame()[:-3], "bad_frame", "truncated"),
        (frame() + b"\0", "bad_frame", "trailing"),
        (frame().replace(b"c1", b"\xff\xfe"), "bad_frame", "UTF-8"),
        (frame(frame=2, ts="other"), "bad_frame", "version 2"),
        (frame(frame=0), "bad_frame", "version 0"),
        (frame(frame=...), "bad_frame", "`frame`"),
        (frame(cell=...), "bad_frame", "`cell`"),
        (frame(ues=[["u"]]), "bad_frame", "$.ues[0]"),
        (frame(ues=["a", "b"]), "bad_frame", "has 12 bytes, but 2 UEs with 3 KPIs in float32"),
        (frame(ues=...), "bad_frame", "0 UEs"),
        (frame(values=[1.0, 2.0, 3.0]), "bad_frame", "$.values"),
        (frame(dtype="float16"), "bad_frame", "$.dtype"),
        (frame(kpis=["cqi", "cqi", "sinr"]), "bad_frame", "twice"),
        (frame(kpis=[1, 2, 3]), "bad_frame", "list of names"),
        (frame(kpis=..., values=...), "bad_frame", "no names"),
        (frame(ues=[None] * (limits.FRAME_UES + 1)), "bad_frame", "65536"),
        (frame(ues=[]).replace(b"ues\x90", b"ues\xdd\xff\xff\xff\xff"), "bad_frame", "frame"),
        (b"\x81\xa1x" + b"\x91" * 100_000, "bad_frame", "MessagePack"),
        (frame(ts=NAN), "bad_timestamp", "No usable time"),
        (frame(kpis=["a", "b", "c"]), "wrong_kpis", "lacks 3"),
        (frame(kpis=list(map(str, range(2000)))), "too_large", "keys"),
        (frame(values=bytes(limits.MESSAGE_BYTES)), "too_large", "bytes"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_malformed_frame_is_refused_with_its_cause_and_affects_no_other(payload, cause, said):
    decoded = Decoder(KPIS).decode([frame(ues=["a"]), payload, frame(ues=["b"])])
    [refusal] = decoded.refusals
    assert refusal[:2] == (1, cause)
    assert said in refusal.detail
    assert (decoded.records.ue, decoded.message.tolist()) == (["a", "b"], [0, 2])


ANYTHING = st.recursive(
    st.none() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=4) | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)
FIELDS = st.sampled_from(["frame", "ts", "cell", "ues", "kpis", "values", "dtype"])


@st.composite
def damaged(draw):
    payload = bytearray(frame(**draw(st.dictionaries(FIELDS, ANYTHING, max_size=2))))
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(1, len(payload)))
        payload[at : at + draw(st.integers(0, 4))] = draw(st.binary(max_size=4))
    return bytes(payload)


@settings(quick, max_examples=500)
@given(damaged() | st.binary(min_size=12, max_size=12).map(lambda it: frame(values=it)))
@pytest.mark.filterwarnings("error")
def test_any_damaged_frame_gives_sound_records_or_a_refusal(payload):
    decoded = Decoder(KPIS).decode([frame(), payload, frame()])
    refused = {refusal.message for refusal in decoded.refusals}
    assert refused <= {1}
    assert refused | set(decoded.message.tolist()) == {0, 1, 2}
    assert all(it.cause in CAUSES and it.detail.encode() for it in decoded.refusals)
    assert not np.isinf(decoded.records.values).any()
    assert all(0 <= ts < limits.LATEST_TS for ts in decoded.records.ts)
    assert all(isinstance(cell, str) and cell for cell in decoded.records.cell)
    assert all(ue is None or (isinstance(ue, str) and ue) for ue in decoded.records.ue)


def test_a_signalling_nan_is_a_missing_value():
    values = struct.pack("<Iff", 0x7F800001, 1, 2)
    assert listed(Decoder(KPIS).decode([frame(values=values)]).records)[0][3] == [None, 1, 2]


ROWS = st.tuples(
    st.integers(0, 2), st.sampled_from("abc"), st.sampled_from(["1", "2", None]), st.booleans()
)


@quick
@given(st.lists(ROWS, max_size=20), st.data())
def test_encoded_frames_give_back_each_cells_records_in_order(rows, data):
    beats = np.array([beat and ue is None for _, _, ue, beat in rows], bool)
    values = np.array([[data.draw(NUMBERS), 1, NAN] for _ in rows]).reshape(-1, 3)
    ts = TS + np.array([row[0] for row in rows], np.int64)
    records = Records(ts, [row[1] for row in rows], [row[2] for row in rows], values, beats)
    keys, payloads = FrameEncoder(KPIS).encode(records)
    framed, plain = (
        sorted(listed(Decoder(KPIS).decode(it).records), key=lambda row: row[1])
        for it in (payloads, encode_records(records, KPIS))
    )
    assert framed == plain
    assert keys == [unpack(payload)["cell"] for payload in payloads]


def test_interleaved_cells_get_one_frame_for_each_period_in_time_order():
    ts, ues = TS + np.arange(8) // 4, list("11221122")
    records = Records(ts, list("abababab"), ues, np.ones((8, 3)), np.zeros(8, bool))
    sent = map(unpack, FrameEncoder(KPIS).encode(records)[1])
    assert [(it["ts"] - TS, it["cell"], it["ues"]) for it in sent] == [
        (period, cell, ["1", "2"]) for period in (0, 1) for cell in "ab"
    ]


@pytest.mark.parametrize(("count", "kpis"), [(20_000, 20), (70_000, 1)])
def test_a_very_large_cell_is_split_into_frames_that_a_broker_takes(count, kpis):
    names, ues = [f"k{it}" for it in range(kpis)], [chr(48 + it % 64) for it in range(count)]
    records = records_of(np.arange(count * kpis, dtype=float).reshape(-1, kpis), ues, TS)
    _, payloads = FrameEncoder(names).encode(records)
    assert len(payloads) > 1
    assert max(map(len, payloads)) <= FRAME_BYTES
    assert listed(Decoder(names).decode(payloads).records) == listed(records)


NOISE = np.random.default_rng(0).random(200)


@pytest.mark.parametrize(
    ("series", "dtype"),
    [
        (NOISE * 1e8, "float32"),
        (np.arange(200.0), "float32"),  # exact as it is
        (2**24 + np.arange(200.0), "float64"),
        (np.cumsum(NOISE), "float64"),
        (np.cumsum(NOISE) % 20, "float64"),  # a counter that is reset
        (1e9 + NOISE, "float64"),
        (NOISE * 1e300, "float64"),
        (NOISE * 1e-300, "float64"),
    ],
)
@pytest.mark.parametrize("batch", [1, 200])
def test_values_are_rounded_to_float32_only_where_that_does_no_harm(series, dtype, batch):
    encoder, records = FrameEncoder(["x"]), records_of(series[:, None])
    sent = [it for at in range(0, 200, batch) for it in encoder.encode(records[at : at + batch])[1]]
    assert unpack(sent[-1])["dtype"] == dtype
    received = Decoder(["x"]).decode(sent).records.values[:, 0]
    np.testing.assert_allclose(received, series, rtol=1e-7 if dtype == "float32" else 0)
