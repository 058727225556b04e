"""After each fault, results and incidents equal those of `ranwatch score`."""

import pytest
from confluent_kafka import Producer

from ranwatch.kafka.connection import client_config
from tests.servers.process import eventually
from tests.worker.rig import traffic


@pytest.fixture
def seconds():
    return list(traffic(16))


def test_a_killed_workers_windows_and_open_incidents_go_on_in_the_next(rig, seconds):
    rig.send(seconds[:5])
    first = rig.worker(commit_seconds=3600).ready()
    eventually(lambda: first.total("open_incidents"))
    first.stop()
    rig.send(seconds[5:7])
    second = rig.worker(commit_seconds=3600)
    eventually(lambda: second.total("records_total") == sum(map(len, seconds[5:7])))
    second.kill()
    rig.send(seconds[7:])
    rig.worker()
    rig.assert_undisturbed()
    assert len(rig.read("scores")) == sum(map(len, seconds + seconds[5:7]))


def test_a_worker_paused_past_its_session_damages_nothing_when_it_wakes(rig, seconds):
    sleeper = rig.worker(commit_seconds=3600).ready()
    rig.send(seconds[:5])
    eventually(lambda: sleeper.total("open_incidents"))
    sleeper.pause()
    rig.send(seconds[5:12])
    rig.worker()
    rig.drained()
    sleeper.resume()
    sleeper.says("Reading partitions", 2)
    rig.send(seconds[12:])
    eventually(lambda: sleeper.total("records_total") > sum(map(len, seconds[:5])))
    sleeper.stop()
    rig.assert_undisturbed()


def test_compressed_and_transactional_input_is_read_past_its_gaps(rig, seconds):
    worker = rig.worker().ready()
    for number, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        config = {"transactional.id": rig.name, "compression.type": codec}
        producer = Producer(client_config(rig.kafka) | config | {"partitioner": "murmur2"})
        producer.init_transactions(60)
        for records in seconds[2 * number : 2 * number + 2]:
            producer.begin_transaction()
            for cell, message in zip(records.cell, rig.note(records), strict=True):
                producer.produce(rig.kafka.topic, message, cell)
            producer.commit_transaction(60)
            producer.begin_transaction()
            for cell in set(records.cell):
                producer.produce(rig.kafka.topic, b"never committed", cell)
            producer.flush()
            producer.abort_transaction(60)
    eventually(lambda: worker.total("records_total") == sum(map(len, seconds[:8])))
    eventually(lambda: worker.total("lag_messages") == 0)
    rig.close_incidents()  # a cell expires only with no lag, and the log now ends in markers
    for found in rig.compare(closed=True):
        assert found.expected and found[1:] == (0, [], [])
    assert not rig.read("dead-letter")


@pytest.mark.parametrize("topic", ["scores", "incidents", "checkpoints"])
def test_a_topic_that_refuses_writes_stops_the_worker_with_no_commit(rig, seconds, topic):
    worker = rig.worker().ready()
    rig.send(seconds[:2])
    rig.drained()
    rig.configure(f"{rig.name}.{topic}", "max.message.bytes", 100)
    worker.pause()  # so that its next batch has an incident in it
    before = rig.ends()
    rig.send(seconds[2:])
    worker.resume()
    assert f"did not accept a message for topic {rig.name}.{topic}" in worker.fails()
    assert [place.offset for place in rig.committed()] == before
    rig.configure(f"{rig.name}.{topic}", "max.message.bytes", 2**20)
    rig.worker()
    rig.assert_undisturbed()
