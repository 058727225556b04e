"""Writes the fixtures that stand for what users have stored: `python -m tests.freeze`.

It writes those that are missing. Never delete or change one that has been released.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from ranwatch import Detector
from ranwatch.actions import maintenance
from ranwatch.bundle.store import demo_bundle, load_bundle
from ranwatch.codecs.frame_output import record_encoder
from ranwatch.codecs.json_output import encode_records
from ranwatch.engine.pipeline import Engine
from ranwatch.records import Records
from ranwatch.simulator import KPIS, Simulation, SimulationSettings
from ranwatch.simulator.population import START_TS
from ranwatch.tools.retrain import sample_file
from ranwatch.tools.retrain.exclusions import mark
from ranwatch.worker import baselines, checkpoints
from ranwatch.worker.partition import Partition
from ranwatch.worker.routing import envelopes
from ranwatch.worker.routing.envelopes import Forwarded
from ranwatch.worker.routing.inbox import Inbox
from ranwatch.worker.routing.routes import Claim, Naming
from tests.tools.retrain.feeds import HOUR, START, Sampler, steady

TESTS = Path(__file__).parent
BUNDLE = TESTS / "bundle" / "format-2"
CHECKPOINTS = [TESTS / "worker" / f"checkpoint-{version}.bin" for version in (2, 3)]
SAMPLE = TESTS / "tools" / "retrain" / "sample-1.npz"
BASELINE = TESTS / "worker" / "baseline-1.bin"
MESSAGES = TESTS / "worker" / "messages-1.msgpack"
DETECTOR = TESTS / "detector-1.bin"


def ramp(start, stop):
    """Two UEs of cell c, whose values are far from any real ones and never the same twice."""
    row = np.arange(start, stop)
    values = -1e4 - row[:, None] * np.arange(1.0, len(KPIS) + 1)
    ues = ["ab"[number % 2] for number in row]
    return Records(START_TS + 10 * row, ["c"] * len(row), ues, values, np.zeros(len(row), bool))


def freeze_detector():
    detector = Detector(load_bundle(BUNDLE))
    detector.feed(encode_records(ramp(0, 400), KPIS))
    detector.feed(encode_records(replace(ramp(0, 10), cell=["gone"] * 10), KPIS))
    detector.close(["gone"])
    detector.save(DETECTOR)


def freeze_sample():
    sampler = Sampler().take(steady(range(6), HOUR))
    last_hour = START + 5 * HOUR
    mark(sampler.sample, sampler.pseudonyms, {}, maintenance("a", HOUR, start=last_hour), HOUR)
    header, bookmarks = sampler.sample.header, sampler.pseudonyms.bookmarks(HOUR)
    saved = sample_file.SampleState(
        topic="k", offsets={0: 24}, header=header, ues=4, bookmarks=bookmarks
    )
    sample_file.write(SAMPLE, saved, *sampler.sample.arrays())


def freeze_bundle():
    shutil.copytree(demo_bundle(), BUNDLE)


def freeze_checkpoint():
    """With open incidents, a record that waits to be sorted, maintenance and forwarded input."""
    engine = Engine(load_bundle(BUNDLE))
    engine.receive(ramp(0, 400))
    engine.receive(replace(ramp(0, 8), cell=["late"] * 8)[np.array([2, 0, 4])])
    (notice,) = maintenance(["worked on"], HOUR, start=START_TS)
    engine.apply_controls(engine.detection.feedback.apply(notice, 0, 0, np.zeros(2)))
    inbox = Inbox(9, 2, held=[Forwarded(1, 5, START_TS, None, b"{}", {"1": "gnb/1"})])
    partition = Partition(0, 400, last_seen={"c": 1.8e9}, inbox=inbox)
    checkpoint = partition.checkpoint(engine, 2, "frozen", {"c": 7.0})
    CHECKPOINTS[-1].write_bytes(b"".join(checkpoints.encode(checkpoint)))


def freeze_baseline():
    engine = Engine(load_bundle(BUNDLE))
    for records in Simulation(SimulationSettings(seconds=40, cells=1, faults=False)).batches():
        engine.process(records)
    [cell] = engine.detection.learned(engine.tracker.cells_in(0)).values()
    BASELINE.write_bytes(baselines.encode(cell))


def freeze_messages():
    """One of each kind of message that stays in a topic for later workers."""
    forwarded = Forwarded(1, 5, START_TS, b"gnb", b"{}", {"1": "gnb/1"})
    envelope = envelopes.Envelope(0, 2, [forwarded], [envelopes.Progress(1, START_TS, True)], False)
    entries = Claim("c", 1, 0, 2), Naming("1", b"gnb", "gnb/1", 1, 0)
    messages = {
        "kpis": record_encoder(KPIS, frames=True)(ramp(0, 4))[1],
        "control": list(map(msgspec.json.encode, maintenance(["c"], HOUR, start=START_TS))),
        "routes": list(map(msgspec.json.encode, entries)),
        "forwarded": [envelopes.encode(envelope)],
    }
    MESSAGES.write_bytes(msgspec.msgpack.encode(messages))


def main():
    for path, freeze in [
        (BUNDLE, freeze_bundle),
        (CHECKPOINTS[-1], freeze_checkpoint),
        (BASELINE, freeze_baseline),
        (DETECTOR, freeze_detector),
        (SAMPLE, freeze_sample),
        (MESSAGES, freeze_messages),
    ]:
        if not path.exists():
            freeze()


if __name__ == "__main__":
    main()
