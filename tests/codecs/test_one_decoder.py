"""A sequence of messages gives the same records from a file, a topic and a recording."""

import json
import struct

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranwatch.bundle.manifest import Columns
from ranwatch.capture import files
from ranwatch.codecs.json_output import as_sent
from ranwatch.codecs.wire import Decoder
from tests.codecs.messages import TS, group, ves
from tests.codecs.reading import opened, rows
from tests.engine.building import MANIFEST

KPIS = ["cqi", "sinr", "rate"]
MODEL = msgspec.structs.replace(MANIFEST, kpis=KPIS, columns=Columns(), period_ms=1000)
VALUES = st.sampled_from(
    [1, -1, 0, 2.5, None, float("nan"), "7", "1,5", "14M", "n/a", "high", True, [1]]
)
SENT = st.dictionaries(st.sampled_from([*KPIS, "CQI", "Rate (kbps)", "other"]), VALUES)
IDS = st.sampled_from(["a", "b", "", " a", "007", "n/a", 7, 7.0, 1.5, None, ["a"]])
TIMES = st.sampled_from(
    [int, str, lambda ms: ms / 1000, lambda ms: ms * 1000, lambda ms: None, lambda ms: "soon"]
)


@st.composite
def messages(draw):
    """A function from a time to the text of one message."""
    ids = draw(
        st.fixed_dictionaries({"cell": IDS}, optional={"ue": IDS, "rnti": IDS, "label": IDS})
    )
    kpis, spelt = draw(SENT), draw(TIMES)
    fields = ",".join(f"{name}={value}" for name, value in kpis.items())
    results = [{"p": p, "sValue": value} for p, value in enumerate(kpis.values(), 1)]
    kinds = [
        lambda ms: json.dumps({"ts": spelt(ms), **ids, "kpis": kpis}),
        lambda ms: json.dumps({"ts": spelt(ms), **ids, "kpis": kpis}, indent=1),
        lambda ms: json.dumps([{"ts": spelt(ms), **ids, "kpis": kpis}, {"ts": ms, "cell": "z"}]),
        lambda ms: json.dumps({"ts": spelt(ms), **ids, "kpis": kpis})[:-1],
        lambda ms: json.dumps({"ts": spelt(ms), **ids}),
        lambda ms: json.dumps({"time": spelt(ms), **ids, **kpis}),
        lambda ms: json.dumps({"name": "ue", "tags": ids, "fields": kpis, "timestamp": spelt(ms)}),
        lambda ms: json.dumps({"timestamp": spelt(ms), "cells": [{"ue_list": [ids | kpis]}]}),
        lambda ms: f"ue,pci=1,rnti=2 {fields} {ms}000000",
        lambda ms: ves(group(list(kpis), *results), end=spelt(ms)),
    ]
    return draw(st.sampled_from(kinds))


def usual(ms):
    return json.dumps({"ts": ms, "cell": "c", "ue": "u", "kpis": {"cqi": 9, "sinr": 1, "rate": 2}})


def from_a_topic(texts, size):
    decoder, found = Decoder(KPIS), []
    for start in range(0, len(texts), size):
        it = decoder.decode([text.encode() for text in texts[start : start + size]]).records
        values = [[None if value != value else value for value in row] for row in it.values]
        kpis = [
            None if beat else dict(zip(KPIS, row, strict=True))
            for beat, row in zip(it.heartbeat, values, strict=True)
        ]
        found += zip(it.ts.tolist(), it.cell, it.ue, kpis, strict=True)
    return found


@settings(max_examples=150)
@given(st.lists(messages(), max_size=8), st.integers(1, 30), st.sampled_from([700, 10**6]))
def test_messages_give_the_same_records_from_a_file_and_a_topic(tmp_path_factory, odd, size, piece):
    # Most are usual, since a file that is mostly bad is refused whole.
    makers = [usual] * 9 + [maker for it in odd for maker in (it, usual)]
    texts = [make(TS + 1000 * tick) for tick, make in enumerate(makers)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "PIECE_BYTES", piece)
        patch.setattr("ranwatch.capture.fit.check", lambda *_: None)  # the period is not the point
        capture = opened(tmp_path_factory.getbasetemp(), "\n".join(texts), manifest=MODEL)
    assert rows(capture) == from_a_topic(texts, size)


@pytest.mark.parametrize(
    ("times", "flags"),
    [
        (["25.06.2026 13:42:56", "01.07.2026 13:42:56"], {"timezone": "Europe/Berlin"}),
        (["06/25/2026 11:42 AM", "07/01/2026 11:42 AM"], {}),
        ([20260625114256, 20260625114257], {}),
        ([0.25, 0.5], {}),
    ],
)
def test_a_topic_is_read_as_the_training_capture_was(times, flags, tmp_path):
    rates = ["1.5 Mb/s", "900 kb/s"]
    sent = [
        json.dumps({"time": time, "site": site, "cell_id": 1, "rate": rate})
        for time, site, rate in zip(times, "ab", rates, strict=True)
    ]
    sent.append(sent[1].replace('"b"', '"a"'))
    capture = opened(tmp_path, "\n".join(sent), **flags)
    live = Decoder(capture.kpis, capture.columns).decode([it.encode() for it in sent]).records
    assert [row[:2] for row in rows(capture)] == list(
        zip(live.ts, ["a/1", "b/1", "a/1"], strict=True)
    )
    assert (live.cell, live.values.ravel().tolist()) == (["a/1", "b/1", "a/1"], [1.5, 0.9, 0.9])


@pytest.mark.parametrize("model", [True, False])
def test_a_value_that_means_no_measurement_is_missing_by_every_way_in(model, tmp_path):
    kpis = ["pusch_rsrp_db", "cqi", "rsrp", "rate"]
    sent = [[-99.9, -1, 2147483647, -1], [-20, 0, -99.9, 2147483647], [-99.8, 2147483647, -200, 0]]
    right = [[None, None, None, -1], sent[1], [-99.8, None, None, 0]]
    named = [dict(zip(kpis, row, strict=True)) for row in sent]
    about = [{"ts": TS + at, "cell": "c", "ue": "u"} for at in range(3)]
    native = [json.dumps(it | {"kpis": row}) for it, row in zip(about, named, strict=True)]
    flat = [json.dumps(it | row) for it, row in zip(about, named, strict=True)]
    frames = [
        msgspec.msgpack.encode(
            {"frame": 1, **it, "ues": ["u"], "kpis": kpis, "values": struct.pack("<4f", *row)}
        )
        for it, row in zip(about, sent, strict=True)
    ]
    for payloads in ([it.encode() for it in native], [it.encode() for it in flat], frames):
        if model:
            values = Decoder(kpis).decode(payloads).records.values
        else:
            values = [list(it.kpis.values()) for it in as_sent(Decoder([]).tables(payloads)[0])]
        np.testing.assert_allclose(values, np.array(right, float), rtol=1e-6)
    table = "".join(f"{TS + at},{str(row)[1:-1]}\n" for at, row in enumerate(sent))
    for text in ("\n".join(native), "\n".join(flat), f"ts,{','.join(kpis)}\n{table}"):
        assert [list(row[3].values()) for row in rows(opened(tmp_path, text))] == right
