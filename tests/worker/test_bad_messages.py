"""Each bad message becomes a dead letter, and spoils nothing else."""

import json
import os
import resource
import sys
from collections import Counter

import pytest
from confluent_kafka import Producer

from ranwatch import limits
from ranwatch.kafka.connection import client_config
from ranwatch.simulator import KPIS
from ranwatch.simulator.population import START_TS
from tests.commands import RANWATCH
from tests.servers.process import eventually
from tests.worker.comparison import differences, result_key
from tests.worker.rig import traffic

SECRET_UE = "001010123456789"


def record(**changes):
    usual = {"ts": START_TS, "cell": "odd", "ue": SECRET_UE, "kpis": dict.fromkeys(KPIS, 1)}
    return json.dumps(usual | changes).encode()


def bad_messages(cell):
    """The cause, and the message."""
    return [
        ("bad_syntax", record()[:-9]),
        ("bad_syntax", b""),
        ("bad_syntax", b"[" * 100_000),
        ("bad_syntax", b'{"a":' * 100_000),
        ("bad_syntax", b"\x01" * 2**20),
        ("bad_encoding", b"\xff" * 2**20),
        ("bad_encoding", record(ue="x").replace(b'"x"', b'"\xc3"')),
        ("bad_encoding", record(ue="\ud800")),
        ("bad_shape", b"17"),
        ("bad_shape", record(kpis=[1, 2])),
        ("bad_kpi", record(kpis=dict.fromkeys(KPIS, "high"))),
        ("bad_id", record(cell=["c"])),
        ("bad_timestamp", record(ts="now")),
        ("bad_timestamp", record(cell=cell, ts=32_503_680_000_000)),  # the year 3000
        ("bad_timestamp", record(cell=cell, ts=1e308)),
        ("tombstone", None),
        ("wrong_kpis", record(kpis={"temperature": 20})),
        ("id_too_long", record(cell=cell, ue="u" * (limits.ID_LENGTH + 1))),
        ("too_large", record(note=os.urandom(limits.MESSAGE_BYTES // 2).hex())),
    ]


def test_bad_messages_among_good_ones_become_dead_letters_with_their_causes(rig):
    seconds = list(traffic(8))
    cell = seconds[0].cell[0]
    bad = bad_messages(cell)
    worker = rig.worker()
    rig.send(seconds[:4])
    rig.drained()
    rig.sender.send(rig.kafka.topic, [cell] * len(bad), [value for _, value in bad])
    rig.send(seconds[4:])
    rig.drained()

    letters = rig.read("dead-letter")
    found = Counter((letter["cause"], letter["size"]) for letter in letters)
    assert found == Counter((cause, len(value or b"")) for cause, value in bad)
    assert all(len(letter["value"] or "") <= 4 * 64 * 1024 for letter in letters)
    for cause, count in Counter(cause for cause, *_ in bad).items():
        assert worker.total("dead_letters_total", cause=cause) == count
        assert worker.said.count(f": {cause}.") == 1
    assert SECRET_UE not in worker.said
    for found in rig.compare():
        assert found.expected and found[1:] == (0, [], [])


def test_extreme_values_and_times_are_scored_or_refused_and_touch_no_other_series(rig):
    seconds = list(traffic(3))
    cell, ts = seconds[0].cell[0], int(seconds[1].ts[0])
    values = [1e308, -1e308, 3e38, -3e38, 5e-324, None, float("nan"), float("inf"), 10**400]
    wild = [record(cell=cell, ts=ts + i, kpis=dict.fromkeys(KPIS, v)) for i, v in enumerate(values)]
    wild += [wild[-1], wild[0], record(cell=cell, ue="far", ts=7e12)]
    wild += [json.dumps({"ts": ts, "cell": cell}).encode()]
    rig.send(seconds[:1])
    rig.sender.send(rig.kafka.topic, [cell] * len(wild), wild)
    rig.send(seconds[1:])
    worker = rig.worker()
    rig.drained()

    results = rig.read("scores")
    own = [result for result in results if result["ue"] in (SECRET_UE, "far")]
    assert len(own) == len(values) + 1
    assert all(isinstance(result[name], float) for result in own for name in ("score", "ae_error"))
    assert sorted(letter["cause"] for letter in rig.read("dead-letter")) == ["late", "repeated"]
    assert worker.total("heartbeats_total") == 1
    others = [result for result in results if result not in own]
    # A score includes its cell's summary, of which the wild UEs are part. All else is untouched.
    expected, others = (
        [result | {"score": None} if result["cell"] == cell else result for result in found]
        for found in (rig.scored()[0], others)
    )
    assert differences(expected, others, result_key)[1:] == (0, [], [])


def test_a_flood_fills_no_log_and_holds_up_no_good_record(rig):
    for records in traffic(5):
        rig.sender.send(rig.kafka.topic, records.cell * 40, [b"{oops"] * 40 * len(records))
        rig.send([records])
    worker = rig.worker()
    rig.drained()
    good = rig.compare()[0]
    assert good[1:] == (0, [], [])
    assert sum(rig.ends(rig.kafka.dead_letter_topic)) == 40 * good.expected
    assert len(worker.said.splitlines()) < 6


@pytest.mark.skipif(sys.platform != "linux", reason="caps another process's memory")
def test_messages_that_expand_as_they_are_read_are_refused_under_a_cap_on_memory(rig):
    config = {"compression.type": "zstd", "partitioner": "murmur2", "linger.ms": 60_000}
    room = {"message.max.bytes": 10**9, "batch.size": 10**9}
    producer = Producer(client_config(rig.kafka) | config | room)
    worker = rig.worker().ready()
    resource.prlimit(worker.process.pid, resource.RLIMIT_DATA, (2**30, 2**30))
    seconds = list(traffic(2))
    rig.send(seconds[:1])
    for batch in [[b" " * (limits.MESSAGE_BYTES + 1)] * 10] * 3 + [[b" " * 40 * 2**20] * 3]:
        for message in batch:
            producer.produce(rig.kafka.topic, message, seconds[0].cell[0])
        producer.flush()
    rig.send(seconds[1:])
    rig.drained()
    letters = rig.read("dead-letter")
    assert Counter(it["cause"] for it in letters) == {"too_large": 30, "bad_compression": 3}
    assert len({letter["offset"] for letter in letters}) == 33
    assert rig.compare()[0][1:] == (0, [], [])


@pytest.mark.skipif(sys.platform != "linux", reason="caps another process's memory")
def test_a_backlog_that_expands_to_twice_the_cap_on_memory_is_passed_with_no_crash(rig):
    config = {"compression.type": "zstd", "partitioner": "murmur2", "linger.ms": 60_000}
    room = {"message.max.bytes": 10**9, "batch.size": 10**9}
    producer = Producer(client_config(rig.kafka) | config | room)
    seconds = list(traffic(2))
    rig.send(seconds[:1])
    batches = [10] * 25 + [1] * 150 + [20] * 5  # how many messages each holds
    for count in batches:
        for _ in range(count):
            producer.produce(rig.kafka.topic, b" " * (limits.MESSAGE_BYTES + 1), seconds[0].cell[0])
        producer.flush()
    rig.send(seconds[1:])
    worker = rig.worker(["prlimit", f"--data={2**30}", *RANWATCH])
    eventually(lambda: worker.process.poll() or worker.total("dead_letters_total") == sum(batches))
    assert worker.process.poll() is None, worker.said
    rig.drained()
    assert rig.compare()[0][1:] == (0, [], [])
