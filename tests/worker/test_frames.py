"""Frames from the sender to the consumer: the same results as single JSON records."""

import base64
import json
import sys
from dataclasses import replace
from functools import cache

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ranwatch
from ranwatch.bundle.store import demo_bundle
from ranwatch.codecs.frame_output import FRAME_BYTES, FrameEncoder, result_frames
from ranwatch.codecs.json_output import encode_records, result_messages
from ranwatch.engine.pipeline import Engine
from ranwatch.records import Records
from ranwatch.simulator import KPIS
from ranwatch.simulator.population import START_TS
from tests import commands
from tests.frames import unpacked
from tests.project.test_manual import blocks
from tests.servers.process import ROOT, Command, eventually
from tests.worker.comparison import alike, differences, result_key
from tests.worker.rig import traffic


@pytest.fixture(scope="module")
def bundle():
    return ranwatch.load_bundle(demo_bundle())


@cache
def seconds(seed):
    return list(traffic(5, cells=2, ues=3, seed=seed))


def disturbed(records, rng):
    """With missing values, repeats, heartbeats, and the cells' records interleaved."""
    rows = np.repeat(np.arange(len(records)), 1 + (rng.random(len(records)) < 0.02))
    records = records[rows[np.lexsort((rng.random(len(rows)), records.ts[rows]))]]
    records.values[rng.random(records.values.shape) < 0.02] = np.nan
    beats = rng.random(len(records)) < 0.02
    records.values[beats] = np.nan
    ues = [None if beat else ue for ue, beat in zip(records.ue, beats, strict=True)]
    return replace(records, ue=ues, heartbeat=beats)


@settings(max_examples=8)
@given(st.integers(0, 1), st.integers(0, 2**16), st.lists(st.booleans(), min_size=5, max_size=5))
def test_frames_give_the_results_of_single_records(bundle, seed, noise, as_json):
    rng, encoder = np.random.default_rng(noise), FrameEncoder(KPIS)
    framed, single = ranwatch.Detector(bundle), ranwatch.Detector(bundle)
    opened = 0
    for records, mixed in zip(seconds(seed), as_json, strict=True):
        records = disturbed(records, rng)
        cut = len(records) // 2 if mixed else len(records)
        sent = encoder.encode(records[:cut])[1] + encode_records(records[cut:], KPIS)
        found, expected = framed.feed(sent), single.feed(encode_records(records, KPIS))
        results, wanted = (msgspec.to_builtins(it.results) for it in (found, expected))
        assert differences(wanted, results, result_key) == (len(wanted), 0, [], [])
        causes = [sorted(refusal.cause for refusal in it.refusals) for it in (found, expected)]
        assert causes[0] == causes[1]
        events = [sorted((e.id, e.event, e.ts) for e in it.incidents) for it in (found, expected)]
        assert events[0] == events[1]
        opened += len(found.incidents)
    assert opened


@settings(max_examples=10)
@given(st.integers(0, 2**16), st.sampled_from([None, 0, 0.3, 1]))
def test_a_frame_of_results_holds_what_json_results_hold(bundle, noise, share):
    rng = np.random.default_rng(noise)
    records = disturbed(seconds(0)[3], rng)
    outcome = Engine(bundle).process(records)
    wanted = None if share is None else rng.random(len(outcome.scores.score)) < share
    keys, frames = result_frames(records, outcome, "model", wanted)
    found = [result for frame in frames for result in unpacked(frame)]
    expected = list(map(json.loads, result_messages(records, outcome, "model", wanted)[1]))
    assert alike(*(sorted(it, key=lambda result: result["cell"]) for it in (found, expected)))
    assert keys == [unpacked(frame)[0]["cell"] for frame in frames]
    assert len(frames) == len({(it["cell"], it["ts"]) for it in expected})


def test_frames_go_through_kafka_from_replay_to_results_dead_letters_and_a_recording(rig):
    for records in traffic(8):
        rig.note(records)
    place = f"--broker={rig.kafka.broker}", f"--topic={rig.kafka.topic}"
    commands.ranwatch("replay", rig.capture, "--frames", "--speed=0", *place)
    lines = rig.capture.read_bytes().splitlines()
    assert sum(rig.ends()) < len(lines) / 2
    commands.ranwatch("record", "--out", recording := rig.folder / "recording.jsonl", *place)
    sent, recorded = (map(json.loads, it) for it in (lines, recording.read_bytes().splitlines()))
    assert differences(sent, recorded, result_key) == (len(lines), 0, [], [])

    worker = rig.worker(frames=True)
    rig.assert_undisturbed()
    assert sum(rig.ends(rig.kafka.scores_topic)) < len(lines) / 2

    # A cell too large for one message, a damaged frame, and the two programs in the manual.
    ues = [f"{number:040}" for number in range(16_000)]
    ts, values = np.full(len(ues), START_TS), np.ones((len(ues), len(KPIS)))
    large = Records(ts, ["large"] * len(ues), ues, values, np.zeros(len(ues), bool))
    keys, frames = FrameEncoder(KPIS).encode(large)
    assert sum(map(len, frames)) > 2 * FRAME_BYTES
    damaged = frames[0][:-1]
    rig.sender.send(rig.kafka.topic, [*keys, "large"], [*frames, damaged])
    rig.sender.flush()
    producer, consumer = (
        code.replace("127.0.0.1:9092", rig.kafka.broker)
        .replace('"ranwatch.', f'"{rig.name}.')
        .replace('"c1"', '"from the manual"')
        for code in blocks(ROOT / "docs/frames.md", "python")
    )
    assert "ranwatch" not in producer + consumer
    exec(producer, {})
    rig.drained()

    def all_results():
        """A new cell's first records wait for a moment, in case more KPIs follow."""
        found = rig.read("scores")
        return len(found) >= len(lines) + len(ues) + 2 and found

    results = eventually(all_results)
    assert [it["ue"] for it in results if it["cell"] == "large"] == ues
    [letter] = rig.read("dead-letter")
    assert (letter["cause"], base64.b64decode(letter["frame"])) == ("bad_frame", damaged)
    assert "truncated" in letter["detail"]
    assert worker.total("dead_letters_total", cause="bad_frame") == 1
    expected = [
        f"{it['ts']} from the manual {it['ue']} {np.float32(it['score'])!s}\n"
        for it in results
        if it["cell"] == "from the manual"
    ]
    assert len(expected) == 2
    with Reader(rig.folder / "consumer", [sys.executable, "-c", consumer]) as reader:
        eventually(lambda: "".join(expected) in reader.log.read_text())


class Reader(Command):
    ready_line = "from the manual"
