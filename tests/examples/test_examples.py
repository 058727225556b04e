import json
import select
import signal
import subprocess
import sys
import time
from dataclasses import replace

import jsonschema
import pytest

from examples.traffic_steering import payload
from ranwatch.kafka.sender import Sender
from ranwatch.kafka.topics import ensure_topics
from ranwatch.settings import KafkaSettings
from tests.commands import ranwatch
from tests.servers.process import ROOT


def test_the_python_example_trains_scores_and_finds_the_fault(scored, tmp_path):
    ranwatch(
        "simulate", "--out", tmp_path / "normal.csv", "--seconds", 30, "--no-faults", "--seed", 9
    )
    arguments = [tmp_path / "normal.csv", scored.capture, tmp_path / "model"]
    command = [sys.executable, ROOT / "examples" / "python_api.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "open c1 (whole cell)" in done.stdout


def test_the_consumer_example_steers_once_and_only_for_what_is_wrong_now(scored, kafka):
    settings = replace(
        KafkaSettings(), broker=kafka.address, output_prefix="steering", partitions=1
    )
    ensure_topics(settings, [settings.incidents_topic])
    opened = [event for event in scored.incidents if event["event"] == "open" and event["ue"]]
    now = int(time.time() * 1000)
    opened = [event | {"ts": now} for event in opened]
    backlog = opened[0] | {"id": "old", "ue": "long-gone", "ts": now - 20 * 3_600_000}
    over = opened[0] | {"id": "over", "ue": "recovered"}
    last = opened[0] | {"id": "last", "ue": "the-end"}
    events = [backlog, over, over | {"event": "close"}, *opened, *opened, last]
    sender = Sender(settings)
    sender.send(settings.incidents_topic, ["c"] * len(events), list(map(json.dumps, events)))
    sender.flush()
    example = ROOT / "examples" / "traffic_steering.py"
    command = [sys.executable, example, kafka.address, settings.incidents_topic]
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            steered = []
            while steered[-1:] != ["the-end"] and select.select([process.stdout], [], [], 60)[0]:
                steered += [anomaly["ue-id"] for anomaly in json.loads(process.stdout.readline())]
        finally:
            process.send_signal(signal.SIGINT)
    assert steered == [*(event["ue"] for event in opened), "the-end"]


def test_the_steering_payload_uses_the_receivers_words_and_no_id_that_would_corrupt_it():
    kpis = [{"name": "rsrq"}, {"name": "dl_brate"}, {"name": "pmi"}]
    incident = {"event": "open", "ue": "17921", "ts": 5, "kpis": kpis}
    assert json.loads(payload(incident)) == [
        {"ue-id": "17921", "time": 5, "Degradation": "Throughput RSRQ"}
    ]
    assert payload(incident | {"ue": 'a"b'}) is None


@pytest.mark.parametrize(("topic", "output"), [("scores", "results"), ("incidents", "incidents")])
def test_real_output_fits_its_schema(scored, topic, output):
    schema = json.loads((ROOT / "docs" / "schemas" / f"{topic}.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    messages = getattr(scored, output)[:2000]
    assert [error.message for message in messages for error in validator.iter_errors(message)] == []
    assert not validator.is_valid(messages[0] | {"ts": "now"})
