"""What a cell has learned outlives its checkpoint."""

from contextlib import suppress
from dataclasses import replace

import msgspec
import pytest
from confluent_kafka import TopicPartition
from hypothesis import given
from hypothesis import strategies as st

from ranwatch.kafka.reader import read_topic
from ranwatch.simulator import Simulation, SimulationSettings
from ranwatch.worker import baselines
from tests.freeze import BASELINE
from tests.servers.process import eventually


def new_cells(seconds):
    """Healthy cells that the bundle does not know."""
    settings = SimulationSettings(seconds=seconds, cells=2, ues=3, faults=False)
    for records in Simulation(settings).batches():
        yield replace(records, cell=[f"new {cell}" for cell in records.cell])


def saved(rig):
    batches = read_topic(rig.kafka, rig.kafka.baselines_topic)
    return [(message.key().decode(), message.value()) for batch in batches for message in batch]


def test_baselines_are_saved_seldom_and_outlive_a_fresh_start_of_their_own_group(rig):
    worker = rig.worker()
    rig.send(new_cells(1))
    eventually(lambda: len(saved(rig)) == 2)
    rig.send(replace(records, ts=records.ts + 1000) for records in new_cells(35))
    rig.drained()
    assert len(saved(rig)) == 2
    worker.stop()
    keys = [f"{rig.name}/{rig.kafka.topic}/new c{number}" for number in (1, 2)]
    assert sorted(key for key, _ in saved(rig)) == sorted(2 * keys)

    rig.sender.send(rig.kafka.baselines_topic, keys[1:], [dict(saved(rig))[keys[1]][:-9]])
    rig.sender.flush()
    for group in (rig.name, "other"):
        with rig.consumer(group) as consumer:  # as `kafka-consumer-groups --reset-offsets` does
            ends = [TopicPartition(rig.kafka.topic, *place) for place in enumerate(rig.ends())]
            consumer.commit(offsets=ends, asynchronous=False)
    rig.send(replace(records, ts=records.ts + 40_000) for records in new_cells(3))

    def knows_what_to_expect(group):
        rig.delete_records(rig.kafka.cells_topic)
        worker = rig.worker(group=group)
        rig.drained(group)
        worker.stop()
        assert "Fresh start" in worker.said
        # A cell with no baseline expects the first value that it sees.
        first = {s["cell"]: s["kpis"]["rsrp"] for s in reversed(rig.read("cells"))}
        return {cell: rsrp["expected"] != rsrp["value"] for cell, rsrp in first.items()}

    assert knows_what_to_expect(rig.name) == {"new c1": True, "new c2": False}
    assert rig.workers[-1].said.count("baselines of cell 'new c2' are skipped") == 1
    assert knows_what_to_expect("other") == {"new c1": False, "new c2": False}


def test_nothing_is_saved_from_state_that_was_not_committed(rig):
    worker = rig.worker(commit_seconds=3600).ready()
    rig.send(new_cells(3))
    eventually(lambda: worker.samples("last_seen_timestamp_seconds"))
    rig.configure(rig.kafka.checkpoints_topic, "max.message.bytes", 100)
    worker.process.terminate()
    assert "did not accept a message" in worker.fails()
    assert not saved(rig)


@given(st.data())
def test_an_entry_that_is_cut_or_changed_is_refused(data):
    payload = bytearray(BASELINE.read_bytes())
    whole = baselines.decode(bytes(payload))
    place = data.draw(st.integers(0, len(payload) - 1))
    with pytest.raises(ValueError, match=r"decoded|do not fit"):
        baselines.decode(bytes(payload[:place]))
    payload[place] ^= data.draw(st.integers(1, 255))
    with suppress(ValueError):  # zlib ignores a few bits
        assert baselines.decode(bytes(payload)) == whole


@pytest.mark.parametrize("change", [{"version": 99}, {"groups": [0, 7]}, {"signals": ["x"]}])
def test_an_entry_that_the_engine_could_not_load_is_refused(change):
    cell = msgspec.structs.replace(baselines.decode(BASELINE.read_bytes()), **change)
    with pytest.raises(ValueError, match=r"version 99|do not fit"):
        baselines.decode(baselines.encode(cell))
