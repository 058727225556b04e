import json
import time
import uuid
from collections import Counter

import numpy as np
import pytest
from confluent_kafka import TopicPartition

from ranwatch.codecs.json_output import encode_records
from ranwatch.simulator import KPIS
from tests.servers.process import eventually
from tests.worker.comparison import alike, differences, result_key
from tests.worker.rig import flags, ranwatch, traffic


def send(rig, batches, place):
    """`place` gives a message's key and partition, from its number and its record."""
    number = 0
    for records in batches:
        for value in rig.note(records):
            key, partition = place(number := number + 1, json.loads(value))
            options = {} if partition is None else {"partition": partition}
            rig.sender.send(rig.kafka.topic, [key], [value], **options)
    rig.sender.flush()


def assert_as_from_a_file(rig):
    rig.scored_all()
    rig.drained()
    results, events, _ = map(list, rig.scored())
    found = differences(results, rig.each("scores"), result_key)
    assert found.expected and (found.lost, found.wrong) == ([], [])
    opened = [
        [e["id"] for e in it if e["event"] == "open"] for it in (events, rig.read("incidents"))
    ]
    assert opened[0] and set(opened[0]) == set(opened[1])
    assert not rig.read("dead-letter")


def in_many_ways(counts, record):
    counts[cell := record["cell"]] += 1
    number = counts[cell]
    return {
        "c1": (None, number % 3),
        "c2": (uuid.uuid4().hex, None),
        "c3": (cell, number % 2),  # one key through two partitioners
        "c4": ("stray" if number == 1 else cell, 2 if number == 1 else 1),
        "c5": ("old" if number < 500 else "new", 0 if number < 500 else 2),
        "c6": ("gnb", 2),
    }[cell]


def test_a_backlog_is_scored_as_from_a_file_however_its_cells_are_keyed(rig):
    counts = Counter()
    send(rig, traffic(30, cells=6, ues=1), lambda _, record: in_many_ways(counts, record))
    worker = rig.worker()
    assert_as_from_a_file(rig)
    assert worker.total("scattered_cells") == 5  # the gNB's key keeps its cell in one partition


def test_keyless_records_are_scored_as_from_a_file_by_two_workers_through_a_crash(rig):
    seconds = list(traffic(12, cells=3, ues=1))
    first, _ = rig.worker(commit_seconds=60), rig.worker(commit_seconds=60).ready()
    eventually(lambda: 0 < len(first.ready().partitions()) < 3, 60)
    send(rig, seconds[:5], lambda number, _: (None, number % 3))
    rig.scored_all()
    first.kill()
    send(rig, seconds[5:], lambda number, _: (None, number % 3))
    rig.scored_all()
    rig.workers[1].stop()
    assert_as_from_a_file(rig)


def test_a_key_that_changes_while_the_worker_runs_loses_nothing_and_opens_no_outage(rig):
    seconds = list(traffic(10, cells=2, ues=1))
    worker = rig.worker().ready()
    send(rig, seconds[:4], lambda *_: ("gnb", 0))
    rig.scored_all()
    assert worker.total("scattered_cells") == worker.total("forwarded_messages_total") == 0
    send(rig, seconds[4:], lambda _, record: (record["cell"], 1))
    assert_as_from_a_file(rig)


def test_a_forwarded_cell_that_stops_has_one_outage_and_its_repeats_name_their_place(rig):
    rig.timeout = {"cell_timeout_seconds": 2}
    (*seconds, last) = traffic(3, cells=1, ues=3)
    send(rig, [*seconds, last], lambda number, _: (None, number % 3))
    repeat = rig.note(last, noted=False)[-1]
    time.sleep(0.01)
    rig.sender.send(rig.kafka.topic, [None], [repeat], partition=1)
    rig.sender.flush()
    rig.worker()
    (outage,) = eventually(lambda: rig.read("incidents"), 90)
    assert outage["kpis"][0]["name"] == "reports"
    (letter,) = rig.read("dead-letter")
    assert (letter["cause"], letter["value"]) == ("repeated", repeat.decode())
    assert (letter["topic"], letter["partition"]) == (rig.kafka.topic, 1)
    assert letter["offset"] == rig.ends()[1] - 1


@pytest.mark.parametrize("partition", [0, 1])
def test_two_gnbs_with_one_pci_stay_two_cells(rig, partition):
    for records in traffic(2, cells=1, ues=2):
        records.cell[:] = ["1"] * len(records)
        for value in rig.note(records):
            rig.sender.send(rig.kafka.topic, ["gnb-a"], [value], partition=0)
            rig.sender.send(rig.kafka.topic, ["gnb-b"], [value], partition=partition)
    rig.sender.flush()
    rig.worker()
    rig.drained()
    results = rig.read("scores")
    alone = list(rig.scored()[0])
    for cell in ("1", "gnb-b/1"):
        assert alike([it | {"cell": "1"} for it in results if it["cell"] == cell], alone)
    assert not rig.read("dead-letter")


def test_a_gnb_that_joins_later_is_a_cell_of_its_own_though_either_is_idle(rig):
    def report(key, pci, tick, ues):
        cell = {"cell_metrics": {"pci": pci}, "ue_list": [{"rnti": ue, **kpis} for ue in ues]}
        text = json.dumps({"timestamp": 1_772_366_400 + tick / 50, "cells": [cell]})
        rig.sender.send(rig.kafka.topic, [key], [text.ljust(8_000)], partition=0)

    def scored():
        rig.sender.flush()
        rig.drained()
        return Counter(result["cell"] for result in rig.each("scores"))

    kpis = dict.fromkeys(KPIS, 1)
    for tick in range(300):  # more bytes than one sample holds
        report("a", 1, tick, [1])
        report("a", 2, tick, [1])
    for tick in range(300, 310):
        report("a", 1, tick, [1])
        report("b", 1, tick, [])
    rig.worker()
    assert scored() == {"1": 310, "2": 300}
    for tick in range(310, 320):
        for key, pci, ues in [("a", 1, [1]), ("b", 1, [1]), ("a", 2, []), ("b", 2, [1])]:
            report(key, pci, tick, ues)
    assert scored() == {"1": 320, "b/1": 10, "2": 300, "b/2": 10}


def test_keyless_input_is_scored_again_at_once_after_its_offsets_are_reset(rig):
    send(rig, traffic(2, cells=1, ues=1), lambda number, _: (None, number % 3))
    worker = rig.worker()
    rig.scored_all()
    worker.stop()
    once = len(rig.read("scores"))
    with rig.consumer() as consumer:
        start = [TopicPartition(rig.kafka.topic, number, 0) for number in range(3)]
        consumer.commit(offsets=start, asynchronous=False)
    rig.worker().ready()
    send(rig, [list(traffic(3, cells=1, ues=1))[-1]], lambda number, _: (None, number % 3))
    rig.scored_all()
    assert len(rig.read("scores")) == once + len(rig.capture.read_bytes().splitlines())


def test_a_pci_whose_key_changes_or_strays_stays_one_cell(rig):
    seconds = list(traffic(10, cells=1, ues=1))
    for records in seconds:
        records.cell[:] = ["1"] * len(records)
    send(rig, seconds[:5], lambda number, _: ("stray", 2) if number == 1 else ("old", 0))
    send(rig, seconds[5:], lambda *_: ("new", 1))
    rig.worker()
    assert_as_from_a_file(rig)


def test_late_and_split_records_give_one_result_each_and_the_last_ones_wait_briefly(rig):
    worker = rig.worker().ready()
    for records in traffic(3, cells=2, ues=2):
        rig.note(records)
        is_split, is_odd = np.array(records.cell) == "c1", records.ts // 20 % 2 == 1
        first, second = (records[np.flatnonzero(is_split)] for _ in range(2))
        first.values[:, 6:] = second.values[:, :6] = np.nan
        late = [records[np.flatnonzero(~is_split & it)] for it in (is_odd, ~is_odd)]
        for part in (first, second, *late):
            rig.sender.send(rig.kafka.topic, part.cell, encode_records(part, KPIS))
    rig.sender.flush()
    rig.scored_all()
    worker.kill()
    rig.worker()
    rig.drained()
    results = rig.read("scores")
    assert set(Counter(map(result_key, results)).values()) == {1}
    merged, whole = ([it for it in r if it["cell"] == "c1"] for r in (results, rig.scored()[0]))
    assert alike(merged, whole)
    assert not rig.read("dead-letter") and not rig.read("incidents")


def test_a_long_keyless_backlog_is_merged_in_order_though_one_partition_holds_most(rig):
    send(rig, traffic(100, cells=4, ues=2), lambda n, _: (None, n % 3 if n % 10 == 0 else 0))
    rig.worker()
    rig.scored_all()
    times = {}
    for result in rig.each("scores"):
        times.setdefault(result["cell"], []).append(result["ts"])
    assert all(it == sorted(it) for it in times.values()) and not rig.read("dead-letter")


def test_time_that_goes_back_pages_once_for_each_fault(rig):
    once = list(traffic(40, cells=1, ues=3))
    rig.send([*once[:25], *once[5:], *once[:5]])  # a collector's resend, and then a second replay
    rig.worker()
    rig.drained()
    events = [event for event in rig.read("incidents") if not event["ue"]]
    # The third incident lasts through the fourth fault, as it does with no resend.
    assert [event["event"] for event in events] == ["open", "close"] * 3 + ["open"]
    assert len({event["id"] for event in events}) == 4
    assert all(event["ts"] >= event["since"] for event in events)
    place = flags(broker=rig.kafka.broker, output_prefix=rig.name)
    shown = map(json.loads, ranwatch("incidents", "--json", *place).stdout.splitlines())
    assert [e["id"] for e in shown if e["event"] == "open" and not e["ue"]] == [events[-1]["id"]]
