"""`ranwatch retrain` against Apache Kafka."""

import json
import logging
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
from msgspec import msgpack, structs

from ranwatch.bundle.history import BundleHistory
from ranwatch.bundle.manifest import Columns
from ranwatch.bundle.store import BASELINES, load_bundle, read_manifest, with_checksums
from ranwatch.cli import build
from ranwatch.engine import layouts
from ranwatch.errors import RanwatchError
from ranwatch.retrain_settings import FirstModelSettings
from ranwatch.simulator import KPIS, Simulation, SimulationSettings
from ranwatch.tools.retrain import candidate
from ranwatch.tools.retrain.feed import Feed
from ranwatch.tools.retrain.sample import FeedSample
from ranwatch.tools.retrain.service import Retraining
from tests.codecs.messages import EXAMPLES
from tests.tools.retrain.feeds import DAY, Sampler
from tests.worker.rig import flags

IMSI = "0010198765"


def hours(first, last):
    """Of one small network that reports each 15 minutes."""
    settings = SimulationSettings(seconds=3600 * last, cells=2, ues=3, period="15min", seed=3)
    [records] = Simulation(replace(settings, faults=False)).batches()
    records = replace(records, ue=[ue and f"{IMSI}{ue}" for ue in records.ue])
    return [records[np.flatnonzero(records.ts >= records.ts[0] + 3_600_000 * first)]]


@pytest.fixture
def rig(rig, caplog):
    caplog.set_level(logging.INFO, "ranwatch")
    shutil.rmtree(rig.model)
    rig.model.mkdir()
    handler = signal.getsignal(signal.SIGTERM)
    yield rig
    signal.signal(signal.SIGTERM, handler)


def once(rig, **settings):
    arguments = flags(**rig.place, model=rig.model, **settings)
    build()(["retrain", "--once", *arguments], standalone_mode=False)
    return read_manifest(rig.model)


def read_all(rig, live=None):
    """As a new process would."""
    feed = Feed(rig.kafka, FeedSample(1e8, 28 * DAY), rig.folder / "sample.npz")
    feed.read_for(live, Columns(), 28)
    ends = feed.ends()
    while not feed.read(ends):
        pass
    feed.close()
    return feed


def test_the_gate_keeps_a_worse_model_out_and_a_rollback_is_not_undone(rig, caplog, monkeypatch):
    rig.send(hours(0, 8))
    with pytest.raises(RanwatchError, match="about 4h more is needed"):
        once(rig)
    rig.send(hours(8, 24))
    first, history = (
        once(rig, window=6, kpi_kind="cqi=unknown", exclude="rssi"),
        BundleHistory(rig.model),
    )
    rig.send(hours(24, 48))
    trained = []

    def with_threshold(factor):
        def fit(*arguments, real=candidate.training_extra.fit):
            trained[:] = trained or real(*arguments)
            bundle, graphs = trained
            scoring = bundle.manifest.scoring
            scoring = structs.replace(scoring, threshold=factor * scoring.threshold)
            return replace(
                bundle, manifest=structs.replace(bundle.manifest, scoring=scoring)
            ), graphs

        with monkeypatch.context() as patch:
            patch.setattr(candidate.training_extra, "fit", fit)
            live = once(rig)
        return live, json.loads((history.folder / "last-attempt.json").read_text())

    live, attempt = with_threshold(10)
    assert (live, attempt["reasons"]) == (first, ["fewer_faults"])
    assert "is rejected: it finds fewer faults" in caplog.text
    live, attempt = with_threshold(0.05)
    assert live == first and "more_false_pages" in attempt["reasons"] and attempt["rejections"] == 2
    [rejected] = history.kept()
    new = load_bundle(rejected.folder).manifest
    assert (new.kpis, new.kinds, new.window) == (first.kpis, first.kinds, 6)
    assert new.kinds["cqi"] == "unknown" and "rssi" not in new.kpis

    bundle, graphs = trained  # a twin of the next candidate, with another id
    files = graphs | {BASELINES: msgpack.encode(bundle.baselines)}
    twin, files = with_checksums(structs.replace(bundle.manifest, trained_on={}), files)
    history.keep(twin, files, "replaced")
    history.roll_back(None, 3600)
    assert with_threshold(1)[0].id == twin.id and "After a rollback" in caplog.text
    history.release()
    live, attempt = with_threshold(1)
    assert (attempt["result"], attempt["rejections"]) == ("replaced", 0)
    assert [kept.id for kept in history.kept()] == [twin.id, first.id, rejected.id]
    assert live.id not in (twin.id, first.id)


def test_a_fault_that_no_worker_has_scored_is_not_learned_as_normal(rig, monkeypatch):
    rig.send(hours(0, 24))
    once(rig, window=4)
    [faulty] = hours(48, 96)
    faulty.values[:, KPIS.index("sinr")] -= 25
    rig.send([*hours(24, 48), faulty])
    plans = []
    monkeypatch.setattr(Retraining, "_attempt", lambda _, plan: plans.append(plan))
    once(rig)
    [plan] = plans
    normal = [it.rows["ts"][it.is_normal] for it in (plan.training, plan.held_out)]
    assert np.concatenate(normal).max() < faulty.ts[0]
    assert sum(map(len, normal)) > 0.8 * len(hours(0, 48)[0])


def test_the_sample_outlives_retention_and_kills_and_each_ue_keeps_its_number(rig):
    rig.send(hours(0, 3))
    read_all(rig).save()
    rig.send(hours(3, 6))
    read_all(rig)  # killed before it has saved
    (rig.folder / ".sample.npz.1234.part").write_bytes(b"killed while it was saving")
    read_all(rig).save()
    [sent] = hours(0, 6)
    assert read_all(rig).dataset().series == len(set(zip(sent.cell, sent.ue, strict=True)))

    rig.delete_records(rig.kafka.topic)
    rig.send(hours(6, 9))
    feed, [sent] = read_all(rig), hours(0, 9)
    [found] = feed.dataset().with_kpis(KPIS).batches()
    assert (len(feed.sample), feed.lost) == (len(sent), 0)
    np.testing.assert_allclose(np.sort(found.values, axis=0), np.sort(sent.values, axis=0))
    assert not list(rig.folder.glob(".*.part"))
    assert IMSI.encode() not in (rig.folder / "sample.npz").read_bytes()
    rig.delete_records(rig.kafka.topic)
    assert read_all(rig).lost == len(hours(6, 9)[0])


def test_every_format_is_sampled_and_bad_messages_are_counted(rig):
    texts = [text for text, _ in EXAMPLES.values()]
    rig.sender.send(rig.kafka.topic, ["c"] * (len(texts) + 2), [*texts, "garbage", None])
    rig.sender.flush()
    feed = read_all(rig)
    expected = [row for _, rows in EXAMPLES.values() for row in rows]
    assert (feed.sample.header.seen, feed.refused) == (len(expected), 2)
    assert set(feed.sample.header.kpis) >= {kpi for *_, kpis in expected for kpi in kpis or ()}


def test_the_gaps_in_a_thinned_sample_do_not_make_a_cell_one_that_is_often_silent():
    sampler = Sampler(most_bytes=2e5)
    sampler.sample.use_kpis(KPIS)
    [records] = hours(0, 480)
    share = sampler.take(records).sample.header.share
    plan = candidate.plan(sampler.dataset(), None, FirstModelSettings(window=4), share)
    bundle, _ = candidate.train(replace(plan, settings=replace(plan.settings, epochs=1)), None)
    states = [
        np.frombuffer(it.arrays["cells"], layouts.STATE) for it in bundle.baselines.cells.values()
    ]
    assert share < 0.2 and [it["usual_silences"][0] for it in states] == [0, 0]
