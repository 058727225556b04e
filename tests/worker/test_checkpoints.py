"""Checkpoints as bytes, and as messages on their topic."""

import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ranwatch.bundle.store import demo_bundle, load_bundle
from ranwatch.engine.pipeline import Engine
from ranwatch.kafka.reader import read_topic
from ranwatch.worker.checkpoints import Checkpoints, UnusableState, decode, encode, read_pointer
from ranwatch.worker.migrations import from_format_1
from ranwatch.worker.partition import Partition
from tests.freeze import ramp
from tests.servers.process import eventually
from tests.worker.rig import traffic

# Never write this again: it stands for what users of version 1 have on their brokers.
VERSION_1 = Path(__file__).with_name("checkpoint-1.msgpack")


@pytest.fixture(scope="module")
def bundle():
    return load_bundle(demo_bundle())


def version_1(bundle):
    return from_format_1(VERSION_1.read_bytes(), bundle)


def restored(engine, checkpoint):
    partition = Partition(0, checkpoint.next_offset)
    partition.restore(engine, checkpoint)
    return partition


def test_a_checkpoint_of_format_version_1_resumes_its_windows_and_incidents(bundle):
    engine, undisturbed = (Engine(bundle) for _ in range(2))
    partition = restored(engine, version_1(bundle))
    assert partition.next_offset == 400
    assert sorted(str(incident.ue) for incident in engine.incidents.open()) == ["None", "a", "b"]
    undisturbed.process(ramp(0, 400))
    resumed, expected = engine.process(ramp(400, 410)), undisturbed.process(ramp(400, 410))
    assert np.allclose(resumed.scores.energy, expected.scores.energy, rtol=1e-4)
    assert [event.event for event in engine.drop_cells().incidents] == ["close"] * 3


@pytest.mark.parametrize("series", [0, 1, 2])
def test_a_checkpoint_is_read_as_it_was_written(bundle, series):
    checkpoint = version_1(bundle)
    checkpoint.arrays = {name: array[:series] for name, array in checkpoint.arrays.items()}
    again = decode(b"".join(encode(checkpoint)))
    assert replace(again, arrays={}) == replace(checkpoint, arrays={})
    assert list(again.arrays) == list(checkpoint.arrays)
    for ours, theirs in zip(again.arrays.values(), checkpoint.arrays.values(), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert ours.tobytes() == theirs.tobytes()


def test_encoding_copies_no_array(bundle):
    checkpoint = version_1(bundle)
    parts = [np.frombuffer(part, np.uint8) for part in encode(checkpoint)]
    assert any(np.shares_memory(part, checkpoint.arrays["windows.raw"]) for part in parts)


@pytest.mark.parametrize("version", [1, 2])
@given(data=st.data())
def test_any_damage_is_either_harmless_to_decode_or_a_fresh_start(bundle, version, data):
    payload = bytearray(b"".join(encode(version_1(bundle))))
    if version == 1:
        payload = bytearray(VERSION_1.read_bytes())
    for place in data.draw(st.lists(st.integers(0, len(payload) - 1), min_size=1, max_size=3)):
        payload[place] = data.draw(st.integers(0, 255))
    engine = Engine(bundle)
    try:
        payload = bytes(payload)
        restored(engine, from_format_1(payload, bundle) if version == 1 else decode(payload))
    except UnusableState:
        assert not len(engine.tracker.cells)  # the worker's other partitions share it
    else:
        assert len(engine.tracker.series) == 2


@given(st.none() | st.text())
def test_another_programs_commit_counts_as_a_reset(metadata):
    with pytest.raises(UnusableState, match="from outside"):
        read_pointer(metadata, 1)


def test_a_pointer_of_format_version_1_is_read():
    text = '{"version":1,"key":"k","chunks":2,"crc32":7,"partition":0,"offset":5,"topic_id":"x"}'
    pointer = read_pointer(text, 1)
    assert (pointer.keys(), pointer.crc32, pointer.offset) == ([b"k/0", b"k/1"], 7, 5)


def test_a_checkpoint_larger_than_a_message_outlives_later_ones_of_a_stale_worker(rig, bundle):
    store = Checkpoints(rig.kafka, rig.name)
    noise = np.random.default_rng(0).random(2**19)
    checkpoint = replace(version_1(bundle), arrays={"noise": noise})
    first, later = store.write([(0, checkpoint), (0, replace(checkpoint, arrays={}))], 3, "x")
    store.delete(later)
    store.flush()
    assert first.chunks > 8 and not {*first.keys()} & {*later.keys()}
    assert (decode(store.read(first)).arrays["noise"] == noise).all()


def test_an_idle_partitions_checkpoint_is_renewed_before_retention_can_take_it(rig):
    hourly = "from ranwatch import cli; import ranwatch.worker.worker as w; w._RENEW_SECONDS = 1"
    rig.worker([sys.executable, "-c", f"{hourly}; cli.main()"]).ready()
    for _ in range(2):  # the first change may be the end of the start-up
        before = rig.committed()[0].metadata
        eventually(lambda before=before: rig.committed()[0].metadata != before)


def test_a_worker_leaves_only_the_checkpoints_in_force_for_compaction_to_keep(rig):
    seconds = list(traffic(4))
    for part in (seconds[:2], seconds[2:]):
        worker = rig.worker()
        for records in part:
            rig.send([records])
            rig.drained()
        worker.stop()
    batches = read_topic(rig.kafka, rig.kafka.checkpoints_topic)
    latest = {message.key(): message.value() for batch in batches for message in batch}
    in_force = set().union(*(read_pointer(place.metadata, 3).keys() for place in rig.committed()))
    assert {key for key, value in latest.items() if value} == in_force < latest.keys()
