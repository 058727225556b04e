"""A worker takes over from the first release in the middle of an incident."""

import zlib

import msgspec
import numpy as np
import pytest
from confluent_kafka import TopicCollection, TopicPartition

from ranwatch.bundle.store import demo_bundle, read_manifest, write_bundle
from ranwatch.records import Records
from ranwatch.simulator import KPIS, Simulation, SimulationSettings
from ranwatch.worker.checkpoints import Pointer
from tests.freeze import TESTS, ramp
from tests.servers.process import eventually
from tests.worker.comparison import alike, result_key
from tests.worker.rig import Rig, answered
from tests.worker.test_checkpoints import VERSION_1


def recovery(start, stop):
    """The UEs of `ramp`, in good health."""
    settings = SimulationSettings(seconds=20, cells=1, ues=4, faults=False)
    batches = list(Simulation(settings).batches())
    values = np.concatenate([it.values[np.array(it.ue) == batches[0].ue[0]] for it in batches])
    records = ramp(start, stop)
    rows = np.arange(len(records)) // 2
    assert values.shape[1] == len(KPIS) and len(values) > rows[-1]
    return Records(records.ts, records.cell, records.ue, values[rows], records.heartbeat)


def leave_as_the_first_release_would(rig):
    """Its checkpoint after `ramp(0, 400)`, and its commit. Returns the open incidents' ids."""
    payload = VERSION_1.read_bytes()
    [topic] = rig.admin.describe_topics(TopicCollection([rig.kafka.topic])).values()
    pointer = Pointer(1, "old", 1, zlib.crc32(payload), 0, 0, str(topic.result().topic_id))
    rig.sender.send(rig.kafka.checkpoints_topic, pointer.keys(), [payload])
    rig.send([ramp(0, 400)])
    place = TopicPartition(rig.kafka.topic, 0, 400, msgspec.json.encode(pointer).decode())
    with rig.consumer() as consumer:
        answered(lambda: consumer.commit(offsets=[place], asynchronous=False))
    runs, of_cell = msgspec.msgpack.decode(payload)["incidents"]["c"]
    return {of_cell["id"], *(run["incident"]["id"] for run in runs)}


def retrained(out):
    """The demo bundle, as if its first cell had been that of `ramp`."""
    manifest = read_manifest(demo_bundle())
    files = {name: (demo_bundle() / name).read_bytes() for name in manifest.checksums}
    baselines = msgspec.msgpack.decode(files["baselines.msgpack"])
    baselines["cells"] = {"c": baselines["cells"]["c1"]}
    write_bundle(out, manifest, files | {"baselines.msgpack": msgspec.msgpack.encode(baselines)})
    return out


@pytest.mark.parametrize("is_retrained", [False, True], ids=["format 1", "retrained"])
def test_an_upgraded_worker_keeps_its_windows_and_closes_the_incident(
    kafka, tmp_path, is_retrained
):
    with Rig(kafka.address, tmp_path, partitions=1) as rig:
        rig.model = retrained(tmp_path / "new") if is_retrained else TESTS / "bundle/format-1"
        opened = leave_as_the_first_release_would(rig)
        worker = rig.worker()
        rig.send([ramp(400, 900)])
        rig.drained()
        eventually(lambda: worker.total("open_incidents") == len(opened) == 3)
        assert not rig.read("incidents")
        worker.stop()  # the incidents now pass through a checkpoint of format 2

        rig.worker()
        rig.send([healthy := recovery(900, 2400)])
        rig.drained()
        events = rig.read("incidents")
        assert sorted((e["id"], e["reason"]) for e in events) == [
            (id, "recovered") for id in sorted(opened)
        ]
        assert all(event["ts"] > healthy.ts[0] for event in events)
        expected = {result_key(result): result["energy"] for result in rig.scored()[0]}
        results = rig.read("scores")
        assert len(results) == 2000 and results[0]["energy"] is not None
        assert all(alike(result["energy"], expected[result_key(result)]) for result in results)
        assert not any("Fresh start" in worker.said for worker in rig.workers)
