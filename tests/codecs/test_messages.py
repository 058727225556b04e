import json
import math
import re
import time
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranwatch import limits
from ranwatch.codecs import json_output
from ranwatch.codecs.conversion import arrival_order
from ranwatch.codecs.splitter import Splitter
from ranwatch.codecs.wire import CAUSES, Decoder
from ranwatch.errors import CaptureError
from tests.codecs.messages import EXAMPLES, TS, older_srsran
from tests.codecs.reading import opened, rows
from tests.servers.process import ROOT


def as_sent(payloads, columns=None):
    """Each message's reports as `record` would write them, and the refusals."""
    tables, refusals, _ = Decoder([], columns).tables(payloads)
    written = msgspec.json.encode(json_output.as_sent(tables))
    reports = [[] for _ in payloads]
    for position, it in zip(arrival_order(tables)[1], msgspec.json.decode(written), strict=True):
        reports[position].append(json_output.NativeRecord(**it))
    return reports, refusals


def read(text, columns=None):
    [reports], refusals = as_sent([text.encode()], columns)
    assert not refusals
    return list(map(msgspec.structs.astuple, reports))


@pytest.fixture(autouse=True)
def far_from_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(("text", "expected"), EXAMPLES.values(), ids=EXAMPLES)
def test_a_message_gives_the_same_reports_on_a_topic_and_in_a_file(text, expected, tmp_path):
    assert read(text) == expected
    assert rows(opened(tmp_path, text, kpis=",".join(expected[0][3]))) == expected
    assert set(opened(tmp_path, text).kpis) <= set(expected[0][3])


@pytest.mark.parametrize("extra", ["", ', "ue": null', ', "kpis": null', ', "label": 0'])
def test_a_record_with_neither_ue_nor_kpis_is_a_heartbeat(extra):
    [[report]], _ = as_sent([f'{{"ts": {TS}, "cell": "c1"{extra}}}'.encode()])
    assert msgspec.json.encode(report) == f'{{"ts":{TS},"cell":"c1"}}'.encode()


@pytest.mark.parametrize(
    "text",
    [
        '{"cmd": "metrics_subscribe", "timestamp": "2026-03-01T12:00:00.250"}',
        '{"timestamp": 1772366400.25, "rlc_metrics": [{"drb": {}}]}',
        '{"timestamp": "2026-03-01T12:00:00.250", "ru": {"ofh": {"cells": [{"pci": 1}]}}}',
        '{"timestamp": 1772366400.25, "ue_list": []}',
        '{"event": {"commonEventHeader": {"domain": "heartbeat", "sourceName": "du1"}}}',
        "event_list,pci=1,rnti=17921 sfn=3 1772366400250000000",
        "cell,host=lab,pci=1 average_latency=3 1772366400250000000",
        "internal_agent,host=lab gather_errors=0i 1772366400250000000",
    ],
)
def test_messages_about_other_things_are_ignored(text):
    assert read(text) == []


def test_flat_messages_are_read_by_the_columns_that_training_was_given(tmp_path):
    text = f'{{"when": {TS}, "box": "b", "who": "me", "target": 3, "sinr": 1}}'
    capture = opened(tmp_path, text, time="when", cell="box", ue="who", kpis="target,sinr")
    assert (
        read(text, capture.columns) == rows(capture) == [(TS, "b", "me", {"target": 3, "sinr": 1})]
    )


NATIVE = '{"ts": %s, "cell": %s, "kpis": {%s}}'


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "bad_syntax"),
        (b"hello", "bad_syntax"),
        (b"ue,pci=1,rnti=2 a==0,b=3 1772366400", "bad_syntax"),
        (b'{"ts": 1', "bad_syntax"),
        (b"[" * 100_000, "bad_syntax"),
        (b'{"a":' * 100_000, "bad_syntax"),
        (b"a,b=c " + b"d=1," * 500_000, "bad_syntax"),
        (b'{"cell": "\xff"}', "bad_encoding"),
        (b" " * (limits.MESSAGE_BYTES + 1), "too_large"),
        (b"12", "bad_shape"),
        (b'{"ue_list": [3]}', "bad_shape"),
        (b'{"ts": 1, "ue": 1, "ue_id": 2, "a": 1}', "bad_shape"),
        (b'{"cell": "c", "a": 1}', "bad_timestamp"),
        (b"ue,pci=1,rnti=2 cqi=1", "bad_timestamp"),
        (NATIVE % ("1" + "0" * 400, '"c"', '"a": 1'), "bad_timestamp"),
        (NATIVE % ("1" * 5000, '"c"', '"a": 1'), "bad_syntax"),
        (NATIVE % ('"soon"', '"c"', '"a": 1'), "bad_timestamp"),
        (NATIVE % (TS, "[]", '"a": 1'), "bad_id"),
        (NATIVE % (TS, '"\\ud800"', '"a": 1'), "bad_encoding"),
        (NATIVE % (TS, '"c"', '"\\ud800": 1'), "bad_encoding"),
        (NATIVE % (TS, '"c"', '"a": "high"'), "bad_kpi"),
        (f'{{"ts": {TS}}}', "bad_kpi"),
        (json.dumps([{"ts": TS, f"k{it}": 1} for it in range(1100)]), "too_large"),
    ],
    ids=lambda it: repr(it[:30]),
)
def test_a_bad_message_is_refused_with_its_cause(payload, cause):
    _, [refusal] = as_sent([payload if isinstance(payload, bytes) else payload.encode()])
    assert refusal.cause == cause


@pytest.mark.parametrize(
    ("payload", "name"),
    [
        (b"\0\0\0\0\x2a\x04c1\x9a\xb3\xe6", "framed for a schema registry"),
        (b"\0\0\0\0\x2a\x04c1", "framed for a schema registry"),
        (b"Obj\x01\x04\x14avro.codec\x08null\xff", "Avro"),
        (b'<?xml version="1.0"?>\n<measCollecFile/>', "XML"),
        (b'{"resourceMetrics": [{"scopeMetrics": []}]}', "OTLP"),
        (b"\n\xa1\x02\n\x1c\n\x1a\n\x0cservice.name\x12\n", "OTLP"),
    ],
)
def test_a_format_that_is_not_read_is_named_with_those_that_are(payload, name, tmp_path):
    said = f"(?s){name}.*cannot read.*CSV.*VES"
    assert re.search(said, as_sent([payload])[1][0].detail)
    with pytest.raises(CaptureError, match=said):
        opened(tmp_path, payload)


def assert_sound(payload):
    [reports], refusals = as_sent([payload])
    assert all(it.cause in CAUSES and it.detail.encode() for it in refusals)
    for it in reports:
        assert 0 <= it.ts < limits.LATEST_TS
        assert it.cell
        assert all(value is None or math.isfinite(value) for value in (it.kpis or {}).values())


KEYS = st.sampled_from(
    [
        "ts",
        "timestamp",
        "date",
        "time",
        "cell",
        "ue",
        "kpis",
        "pci",
        "rnti",
        "cqi",
        "name",
        "tags",
        "fields",
        "metrics",
        "ue_list",
        "cells",
        "ue_container",
        "cell_metrics",
        "ueMeasReport",
        "ueMeasReportList",
        "neighbourCellList",
        "kpis.a",
    ]
) | st.text(st.characters(), max_size=3)
LEAVES = st.one_of(
    st.sampled_from([TS, TS / 1000, 10**400, None, True, "ue", "ue_info", "n/a", "2026-03-01"]),
    st.floats(),
    st.integers(),
    st.text(st.characters(), max_size=5),
)
VALUES = st.recursive(LEAVES, lambda it: st.lists(it, max_size=2) | st.dictionaries(KEYS, it))


@st.composite
def mutants(draw):
    """An example with one value, at any depth, replaced or added."""
    texts = [text for text, _ in EXAMPLES.values() if text[0] == "{"]
    node = message = json.loads(draw(st.sampled_from(texts)))
    while True:
        keys = list(node) if isinstance(node, dict) else list(range(len(node)))
        key = draw(
            st.sampled_from(keys) | KEYS if isinstance(node, dict) else st.sampled_from(keys)
        )
        if key not in keys or not isinstance(node[key], dict | list) or draw(st.booleans()):
            node[key] = draw(VALUES)
            return json.dumps(message).encode()
        node = node[key]


@st.composite
def damaged(draw):
    text = draw(st.sampled_from([text.encode() for text, _ in EXAMPLES.values()]))
    at = draw(st.integers(0, len(text)))
    junk = draw(st.binary(max_size=3) | st.text('\\"=, {}[]e-9iu\n', max_size=4).map(str.encode))
    return text[:at] + junk + text[at + draw(st.integers(0, 30)) :]


PAYLOADS = mutants() | damaged() | VALUES.map(lambda it: json.dumps(it).encode())


@settings(max_examples=600)
@given(PAYLOADS)
def test_any_payload_gives_sound_reports_or_is_malformed(payload):
    assert_sound(payload)


@given(st.lists(PAYLOADS, max_size=8))
def test_a_message_is_read_in_a_batch_as_it_is_alone(payloads):
    payloads = [*payloads, *(text.encode() for text, _ in EXAMPLES.values())]
    found, refusals = as_sent(payloads)
    for position, payload in enumerate(payloads):
        own = [it._replace(message=0) for it in refusals if it.message == position]
        assert ([found[position]], own) == as_sent([payload])


def test_times_in_several_units_and_a_word_for_a_kpi_share_a_batch():
    sent = [(TS, 1), (TS / 1000, "high"), (TS * 1000, "3")]
    found, _ = as_sent([json.dumps({"ts": ts, "a": a, "b": 0}).encode() for ts, a in sent])
    assert [(it.ts, it.kpis) for [it] in found] == [
        (TS, {"a": 1, "b": 0}),
        (TS, {"b": 0}),
        (TS, {"a": 3, "b": 0}),
    ]


def test_a_kpi_may_have_a_quote_in_its_name():
    text = json.dumps({"ts": TS, "cell": "c", "kpis": {'a"b': 1, "c": None}})
    assert read(text) == [(TS, "c", None, {'a"b': 1, "c": None})]


@settings(max_examples=100)
@given(PAYLOADS)
def test_any_file_of_messages_is_read_or_refused_with_its_name(tmp_path_factory, payload):
    try:
        capture = opened(tmp_path_factory.getbasetemp(), payload)
    except CaptureError as error:
        assert "a.csv" in str(error)
    else:
        assert len(msgspec.json.decode(msgspec.json.encode(rows(capture)))) == capture.records


@given(st.lists(st.integers(0, 800)), st.sampled_from(["", "\n", ",\n"]))
def test_objects_are_found_however_their_stream_is_cut(cuts, between):
    texts = [older_srsran(ts=TS + at).strip() for at in range(5)]
    stream, splitter = between.join(texts), Splitter()
    bounds = [0, *sorted(cuts), len(stream)]
    pieces = [stream[start:end] for start, end in pairwise(bounds)]
    assert [it for piece in pieces for _, it in splitter.feed(piece)] == list(
        map(json.loads, texts)
    )


def test_every_example_on_the_page_of_formats_is_one_report():
    examples = re.findall(
        r"(?m)^\| [^|]+ \| `([{u].*?)` \|", (ROOT / "docs/formats.md").read_text()
    )
    assert [len(read(text)) for text in examples] == [1] * 8
