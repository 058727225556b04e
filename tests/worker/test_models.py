"""Changing the model, the line or what is published, and trying a candidate."""

import json
from itertools import groupby

from msgspec.structs import replace

from ranwatch.bundle.store import load_bundle, read_manifest, write_bundle
from ranwatch.codecs import json_output as codec
from ranwatch.engine.pipeline import Engine
from tests.servers.process import eventually
from tests.worker.comparison import differences, result_key
from tests.worker.rig import flags, ranwatch, traffic


def retrained(model, out, **changes):
    """A bundle that scores otherwise, as its scaling is another."""
    manifest = read_manifest(model)
    graphs = {name: (model / name).read_bytes() for name in manifest.checksums}
    scaling = replace(manifest.scaling, spread=[1.1 * spread for spread in manifest.scaling.spread])
    return write_bundle(out, replace(manifest, scaling=scaling, **changes), graphs).id


def test_a_new_bundle_takes_over_every_window_and_an_unfit_one_is_refused(rig, tmp_path):
    seconds = list(traffic(12))
    manifest = read_manifest(rig.model)
    old = Engine(load_bundle(rig.model), **rig.timeout)
    worker = rig.worker()
    rig.send(seconds[:4])

    (rig.model / "scorer.onnx").rename(tmp_path / "scorer.onnx")
    worker.says(f"Model {manifest.id} keeps running")
    (tmp_path / "scorer.onnx").rename(rig.model / "scorer.onnx")
    eventually(lambda: worker.total("model_refused") == 0)
    retrained(rig.model, tmp_path / "next")
    rig.send(seconds[4:7])
    old_results = list(rig.scored()[0])
    count = len(manifest.kpis)  # the first signals are those of the KPIs, in their order
    signals = manifest.signals[:count][::-1] + manifest.signals[count:]
    retrained(rig.model, rig.model, kpis=manifest.kpis[::-1], signals=signals)
    worker.says("its KPIs are")
    eventually(lambda: worker.total("model_refused") == 1)
    rig.drained()
    assert differences(old_results, rig.each("scores"), result_key)[1:] == (0, [], [])
    opened = rig.unclosed()
    assert opened

    new = retrained(tmp_path / "next", rig.model)
    eventually(lambda: worker.total("worker_info", model=new))
    rig.send(seconds[7:])
    rig.drained()
    since = seconds[7].ts[0]
    expected = [result for result in rig.scored()[0] if result["ts"] >= since]
    # The windows are as under the new model alone. A score also has a past under the old one.
    for records in seconds[:7]:
        old.process(records)
    engine = Engine(load_bundle(rig.model), **rig.timeout)
    engine.restore(old.snapshot())
    made = (
        it for records in seconds[7:] for it in codec.results(records, engine.process(records), new)
    )
    scores = {(it.cell, it.ue, it.ts): {"score": it.score, "anomaly": it.anomaly} for it in made}
    expected = [result | scores[result_key(result)] for result in expected]
    published = [result for result in rig.read("scores") if result["ts"] >= since]
    assert differences(expected, published, result_key)[1:] == (0, [], [])
    assert worker.total("model_refused") == worker.total("fresh_starts_total") == 0
    closed = {e["id"]: e["reason"] for e in rig.read("incidents") if e["id"] in opened}
    assert "state_lost" not in closed.values()
    assert worker.total("open_incidents") == len(rig.unclosed())


def test_a_candidate_sees_every_record_and_writes_only_to_its_own_topics(rig, tmp_path):
    trial = f"{rig.name}-candidate"
    candidate = retrained(rig.model, tmp_path / "candidate")
    live = rig.worker()
    beside = rig.worker(model=tmp_path / "candidate", output_prefix=trial)
    rig.send(traffic(6))
    rig.drained(trial)
    rig.assert_undisturbed()
    expected = rig.scored(model=tmp_path / "candidate")[0]
    assert differences(expected, rig.each("scores", trial), result_key)[1:] == (0, [], [])
    assert {event["model"] for event in rig.read("incidents", trial)} == {candidate}
    assert (
        beside.total("worker_info", group=trial) == live.total("worker_info", group=rig.name) == 1
    )


def test_publishing_changes_gives_anomalies_and_new_regimes_across_a_restart(rig):
    seconds = list(traffic(12))
    for part in (seconds[:8], seconds[8:]):
        rig.send(part)
        worker = rig.worker(publish="changes")
        rig.drained()
        worker.stop()
    everything = sorted(rig.scored()[0], key=result_key)
    expected = []
    for _, results in groupby(everything, lambda result: result_key(result)[:2]):
        before = None
        for result in results:
            if result["anomaly"] or result["cluster"] not in (before, None):
                expected.append(result)
            before = result["cluster"]
    assert 0 < len(expected) < len(everything)
    assert differences(expected, rig.each("scores"), result_key)[1:] == (0, [], [])


def test_the_threshold_moves_for_all_cells_or_one_and_incidents_shows_what_is_open(rig):
    seconds = list(traffic(7))
    deaf = seconds[0].cell[0]
    lines = {"line": 2, "cell_line": f"{deaf}=1{'0' * 30}"}
    rig.worker(**lines)
    rig.send(seconds)
    rig.assert_undisturbed(**lines)
    usual = {result_key(result): result["score"] for result in rig.scored()[0]}
    for result in rig.read("scores"):
        share = 0 if result["cell"] == deaf else 0.5
        assert abs(result["score"] - share * usual[result_key(result)]) < 1e-3 * (
            1 + result["score"]
        )

    rig.sender.send(rig.kafka.incidents_topic, ["x", "y"], [b"another program's", None])
    rig.sender.flush()
    table = ranwatch("incidents", *flags(**rig.place)).stdout
    rows = [row.split() for row in table.splitlines() if "critical" in row]
    others = {cell for records in seconds for cell in records.cell} - {deaf}
    assert sorted(row[:3] for row in rows) == [["open", "critical", c] for c in sorted(others)]
    assert "(expected " in " ".join(table.split())
    one = ranwatch("incidents", "--json", *flags(**rig.place, only_cell=min(others))).stdout
    events = list(map(json.loads, one.splitlines()))
    assert {event["cell"] for event in events} == {min(others)}
    assert events[0]["ue"] is None and {e["parent"] for e in events[1:]} == {events[0]["id"]}
