"""Sends the simulator without a pause."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from confluent_kafka import KafkaException, Producer

from ranwatch.kafka.connection import client_config
from ranwatch.kafka.sender import PRODUCER_CONFIG
from tests.worker.rig import traffic

CELLS = 8
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
TURN_SECONDS = 0.25  # of the wall clock, for each second of the simulator's


@contextmanager
def feeding(rig, seed, feed):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(feed, rig, seed, stop)
        try:
            yield
        finally:
            stop.set()
        done.result()


def steadily(rig, seed, stop):
    """One producer that never waits for Kafka, as the bridge."""
    for records in traffic(10**5, cells=CELLS, ues=2, seed=seed):
        rig.sender.send(rig.kafka.topic, records.cell, rig.note(records))
        if stop.wait(2 * TURN_SECONDS):
            return


def in_every_way(rig, seed, stop):
    """In turns of each compression and of transactions."""
    config = client_config(rig.kafka) | PRODUCER_CONFIG | {"message.timeout.ms": 0}
    failures = []
    plain = config | {"on_delivery": lambda error, _: error and failures.append(error)}
    producers = [Producer(plain | {"compression.type": codec}) for codec in CODECS]
    atomic = Producer(config | {"transactional.id": rig.name, "transaction.timeout.ms": 600_000})
    _insist(atomic.init_transactions)
    for turn, records in enumerate(traffic(10**5, cells=CELLS, ues=2, seed=seed)):
        messages = list(zip(rig.note(records), records.cell, strict=True))
        if turn % 7 < len(producers):
            _send(producers[turn % 7], rig.kafka.topic, messages)
        else:
            _transact(atomic, rig.kafka.topic, messages)
        assert not failures, failures
        if stop.wait(TURN_SECONDS):
            return


def _send(producer, topic, messages):
    for value, key in messages:
        producer.produce(topic, value, key)
    producer.flush()


def _transact(producer, topic, messages):
    """Aborts one copy, which must never be read, and commits the next."""
    wanted = False
    while True:
        producer.begin_transaction()
        try:
            _send(producer, topic, messages)
            if wanted:
                return _insist(producer.commit_transaction)
        except KafkaException as error:
            if error.args[0].fatal():
                raise
        _insist(producer.abort_transaction)
        wanted = True


def _insist(step):
    while True:
        try:
            return step(5)
        except KafkaException as error:
            if not error.args[0].retriable():
                raise
