"""Files, topics and the Python API give the same results, incidents and cell summaries."""

import jsonschema
import msgspec

import ranwatch
from ranwatch.kafka.reader import read_topic
from ranwatch.simulator import KPIS
from tests.servers.process import ROOT
from tests.worker.comparison import differences, event_key, result_key, summary_key
from tests.worker.rig import traffic


def same(expected, found, key):
    compared = differences(expected, msgspec.to_builtins(found), key)
    assert compared.expected and compared[1:] == (0, [], [])


def test_files_topics_and_the_python_api_agree(rig):
    rig.timeout = {"cell_timeout_seconds": 60}
    rig.worker()
    rig.send(traffic(16))
    rig.drained()
    rig.close_incidents()
    for found in rig.compare(closed=True):
        assert found.expected and found[1:] == (0, [], [])
    results, incidents, summaries = map(list, rig.scored())

    bundle = ranwatch.load_bundle(rig.model)
    scored = ranwatch.score(
        ranwatch.read_capture(rig.capture, bundle=bundle, allow_misfit=True), bundle
    )
    same(incidents, scored.incidents, event_key)
    same(summaries, scored.cells, summary_key)

    detector, messages = ranwatch.Detector(bundle), rig.capture.read_bytes().splitlines()
    updates = [detector.feed(messages[at : at + 777]) for at in range(0, len(messages), 777)]
    closings = detector.close()
    updates.append(detector.feed([]))
    same(results, [it for update in updates for it in update.results], result_key)
    same(incidents, [it for update in updates for it in update.incidents] + closings, event_key)
    same(summaries, [it for update in updates for it in update.cells], summary_key)

    assert len(summaries) == 4 * 16 and list(summaries[0]["kpis"]) == list(KPIS)
    healthy, broken = ([s for s in summaries if s["cell"] == "c1"][second] for second in (1, 4))
    rsrp = healthy["kpis"]["rsrp"]
    assert rsrp["low"] < rsrp["value"] < rsrp["high"] and healthy["score"] < 1
    assert broken["kpis"]["rsrp"]["value"] < broken["kpis"]["rsrp"]["low"] and broken["score"] >= 1
    schema = msgspec.json.decode((ROOT / "docs/schemas/cells.json").read_bytes())
    jsonschema.validate(healthy, schema)
    batches = read_topic(rig.kafka, rig.kafka.cells_topic)
    for message in (message for batch in batches for message in batch):
        assert message.key().decode() == msgspec.json.decode(message.value())["cell"]
