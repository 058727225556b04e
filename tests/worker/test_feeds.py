"""The worker takes other programs' messages straight off a topic."""

from benchmarks.reading import FORMATS
from tests.commands import ranwatch
from tests.worker.comparison import differences, result_key


def test_each_format_scores_alike_off_the_topic_from_its_file_and_from_a_recording(rig, tmp_path):
    expected = []
    for place, message in enumerate(FORMATS.values()):
        texts = [message(10_000 * place + tick) for tick in range(40)]
        rig.sender.send(rig.kafka.topic, ["one gNB"] * len(texts), texts)
        (tmp_path / "feed").write_text("\n".join(texts))
        expected += rig.scored(tmp_path / "feed")[0]
    rig.sender.flush()
    worker = rig.worker()
    rig.drained()
    assert any(result["cluster"] is not None for result in expected)
    # The formats share a cell, so on the topic a score has a past that a single file lacks.
    published = rig.read("scores")
    alone, together = (
        [result | {"score": None, "anomaly": None} for result in found]
        for found in (expected, published)
    )
    assert differences(alone, together, result_key)[1:] == (0, [], [])
    assert worker.total("records_total") == len(expected) == 40 * (4 + 3 * 10)

    recording = tmp_path / "recording.jsonl"
    ranwatch("record", "--out", recording, "--broker", rig.kafka.broker, "--topic", rig.kafka.topic)
    assert differences(published, rig.scored(recording)[0], result_key)[1:] == (0, [], [])
