"""What `tests/freeze.py` has stored still opens."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from ranwatch.actions import Action
from ranwatch.bundle.store import demo_bundle, load_bundle
from ranwatch.codecs.wire import Decoder
from ranwatch.engine.pipeline import Engine
from ranwatch.simulator import KPIS, Simulation, SimulationSettings
from ranwatch.worker import baselines, checkpoints
from ranwatch.worker.partition import Partition
from ranwatch.worker.routing import envelopes
from ranwatch.worker.routing.routes import Claim, Naming, Routes
from tests.freeze import BASELINE, BUNDLE, CHECKPOINTS, MESSAGES, ramp


def healthy(seconds):
    return Simulation(SimulationSettings(seconds=seconds, cells=1, faults=False)).batches()


def test_a_bundle_of_format_2_tells_a_fault_from_health():
    engine = Engine(load_bundle(BUNDLE))
    assert engine.manifest.format_version == 2
    assert not [event for records in healthy(5) for event in engine.process(records).incidents]
    assert {event.ue for event in engine.process(ramp(0, 400)).incidents} == {None, "a", "b"}


@pytest.mark.parametrize("folder", [BUNDLE, demo_bundle()], ids=["frozen", "demo"])
@pytest.mark.parametrize("path", CHECKPOINTS, ids=lambda path: path.stem)
def test_a_checkpoint_resumes_its_windows_and_incidents(folder, path):
    engine, undisturbed = (Engine(load_bundle(folder)) for _ in range(2))
    checkpoint = checkpoints.decode(path.read_bytes())
    Partition(0, 400).restore(engine, checkpoint)
    assert checkpoint.silent_seconds == {"c": 7}
    opened = {incident.id: incident.ue for incident in engine.incidents.open()}
    assert set(opened.values()) == {None, "a", "b"}
    undisturbed.process(ramp(0, 400))
    resumed, expected = engine.process(ramp(400, 410)), undisturbed.process(ramp(400, 410))
    assert np.allclose(resumed.scores.energy, expected.scores.energy, rtol=1e-4)
    assert not resumed.incidents and resumed.scores.score.min() >= 1
    assert {event.id for event in engine.drop_cells().incidents} == opened.keys()


def test_a_checkpoint_of_format_3_keeps_what_was_waiting():
    engine, partition = Engine(load_bundle(BUNDLE)), Partition(0, 400)
    partition.restore(engine, checkpoints.decode(CHECKPOINTS[1].read_bytes()))
    assert engine.release().records.ts.tolist() == ramp(4, 5).ts.tolist()
    assert [(it.offset, it.cells) for it in partition.inbox.held] == [(5, {"1": "gnb/1"})]
    in_maintenance = replace(ramp(0, 400), cell=["worked on"] * 400)
    assert not engine.receive(in_maintenance).outcome.incidents


def test_the_messages_of_format_1_in_each_topic_are_still_read():
    messages, sent = msgspec.msgpack.decode(MESSAGES.read_bytes()), ramp(0, 4)
    records = Decoder(KPIS).decode(messages["kpis"]).records
    assert (records.ue, records.values.tolist()) == (sent.ue, sent.values.tolist())
    action = msgspec.json.decode(*messages["control"], type=Action)
    assert (action.cell, action.span) == ("c", (sent.ts[0], sent.ts[0] + 3_600_000))
    routes = Routes()
    for entry in messages["routes"]:
        routes.add(msgspec.json.decode(entry, type=Claim | Naming))
    assert (routes.scattered, routes.namings["1"][b"gnb"].cell) == ({"c"}, "gnb/1")
    assert envelopes.decode(*messages["forwarded"]).messages[0].cells == {"1": "gnb/1"}


def test_a_saved_baseline_tells_a_new_cell_what_to_expect():
    def first_summary(saved):
        engine = Engine(load_bundle(BUNDLE))
        engine.detection.saved = saved
        batches = (replace(it, cell=["new"] * len(it)) for it in healthy(3))
        found = np.concatenate([engine.process(it).summaries.values for it in batches])
        return found[0, KPIS.index("rsrp")]

    value, expected, low, high = first_summary({"new": baselines.decode(BASELINE.read_bytes())})
    assert low < value < high and low < expected < high
    assert high - low < 0.6 * np.ptp(first_summary({})[2:])  # than that of a learning cell
