import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.servers.kafka import Kafka
from tests.servers.process import free_port, own_ports, program


def test_a_killed_broker_comes_back_with_its_data(tmp_path):
    with Kafka(tmp_path) as kafka:
        client = {"bootstrap.servers": kafka.address}
        admin = AdminClient(client)
        admin.create_topics([NewTopic("kept", 1)])["kept"].result()
        producer = Producer(client)
        producer.produce("kept", b"a record")
        assert producer.flush(30) == 0
        kafka.kill()
        kafka.start()
        consumer = Consumer(client | {"group.id": "reader"})
        consumer.assign([TopicPartition("kept", 0, 0)])
        assert consumer.poll(60).value() == b"a record"
        consumer.close()


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_server_skips_except_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="get it") as caught:
        program("no-such-server", install="get it")
    assert caught.type is outcome.Exception


def test_no_port_is_given_twice_in_a_parallel_run():
    shares = [
        own_ports({"PYTEST_XDIST_WORKER": f"gw{number}", "PYTEST_XDIST_WORKER_COUNT": "3"})
        for number in range(3)
    ]
    assert len(set().union(*shares)) == sum(map(len, shares))
    given = [free_port() for _ in range(500)]
    assert len(set(given)) == 500 and set(given) <= set(own_ports())
