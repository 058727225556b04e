"""Train on a real capture, stream another through Kafka, and count it in Prometheus."""

import json

from tests.servers.process import eventually
from tests.servers.prometheus import Prometheus
from tests.worker.comparison import differences, event_key, result_key, summary_key
from tests.worker.rig import flags, is_outage, ranwatch


def test_the_workers_results_on_tractor_equal_those_of_score_and_prometheus_agrees(
    rig, captures, tmp_path
):
    training = sorted((captures / "tractor/Multi-UE/Trial1/Multi4").glob("*.csv"))
    live = sorted((captures / "tractor/Multi-UE/Trial2/multi10").glob("*.csv"))
    place = {"broker": rig.kafka.broker, "topic": "tractor.kpis", "output_prefix": "tractor"}
    model, incidents = tmp_path / "trained", tmp_path / "expected.jsonl"

    def command(*arguments):
        done = ranwatch(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    command("train", *training, "--out", model)
    cells = tmp_path / "summaries.jsonl"
    scored = command(
        "score", *live, *flags(model=model, incidents=incidents, cells=cells, **rig.timeout)
    )
    expected = list(map(json.loads, scored.splitlines()))
    worker = rig.worker(**place, model=model)  # it makes the topics
    with Prometheus.scraping(tmp_path / "prometheus", worker.address) as prometheus:
        command("replay", *live, "--speed=0", *flags(**place))
        eventually(lambda: prometheus.total("ranwatch_records_total") == len(expected))
        anomalies = sum(result["anomaly"] for result in expected)
        full = sum(result["cluster"] is not None for result in expected)
        assert prometheus.total("ranwatch_anomalies_total") == anomalies
        assert prometheus.total("ranwatch_regime_records_total") == full > 0
        assert prometheus.total("ranwatch_dead_letters_total") == 0
    rig.close_incidents(**place, model=model)

    assert differences(expected, rig.each("scores", "tractor"), result_key)[1:] == (0, [], [])
    events = map(json.loads, incidents.read_text().splitlines())
    last = {result["cell"]: result["ts"] for result in expected}
    published = rig.read("incidents", "tractor")  # only the worker sees the cells stop for good
    published = [e for e in published if not is_outage(e) or e["since"] <= last[e["cell"]]]
    assert differences(events, published, event_key)[1:] == (0, [], [])
    summaries = map(json.loads, cells.read_text().splitlines())
    assert differences(summaries, rig.each("cells", "tractor"), summary_key)[1:] == (0, [], [])
