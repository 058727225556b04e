"""Where state is lost, that is said and counted, no score is wrong, and no incident stays open."""

import time
import zlib
from functools import partial

import msgspec
import numpy as np
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions
from msgspec.structs import replace

from ranwatch.kafka.connection import list_topics
from ranwatch.kafka.sender import Sender
from ranwatch.kafka.topics import ensure_topics
from ranwatch.worker.checkpoints import Checkpoints, decode, read_pointer
from tests.servers.process import eventually
from tests.worker.comparison import differences, result_key
from tests.worker.rig import Rig, is_outage, traffic


def rewritten(rig, pointer, change):
    store = Checkpoints(rig.kafka, rig.name)
    checkpoint = decode(store.read(pointer))
    return store.write([(0, replace(checkpoint, **change(checkpoint)))], 1, pointer.topic_id)[0]


def with_arrays(change):
    def arrays(checkpoint):
        return {
            "arrays": checkpoint.arrays | {"windows.raw": change(checkpoint.arrays["windows.raw"])}
        }

    return partial(rewritten, change=arrays)


def garbled(rig, pointer):
    pointer = replace(pointer, key="garbled", chunks=1, crc32=zlib.crc32(b"\x81\xa1a"))
    topic = rig.kafka.checkpoints_topic
    rig.sender.send(topic, pointer.keys(), [b"\x81\xa1a"], partition=pointer.partition)
    return pointer


def expired(rig, pointer):
    place = TopicPartition(rig.kafka.checkpoints_topic, pointer.partition, pointer.offset + 1)
    rig.admin.delete_records([place])[place].result()
    return pointer


HARMS = [
    (None, lambda rig, pointer: pointer),
    ("checkpoint_gone", expired),
    ("checkpoint_gone", lambda rig, pointer: replace(pointer, partition=99)),
    ("checkpoint_damaged", lambda rig, pointer: replace(pointer, crc32=pointer.crc32 ^ 1)),
    ("checkpoint_damaged", garbled),
    ("checkpoint_damaged", with_arrays(lambda raw: raw[1:])),
    ("checkpoint_damaged", with_arrays(lambda raw: raw[:, 1:])),
    ("checkpoint_unfit", lambda rig, pointer: replace(pointer, version=99)),
    ("checkpoint_unfit", partial(rewritten, change=lambda old: {"kpis": old.kpis[::-1]})),
    ("offsets_reset", lambda rig, pointer: None),
    ("offsets_reset", partial(rewritten, change=lambda old: {"next_offset": old.next_offset - 1})),
]


def test_each_kind_of_damage_to_a_checkpoint_gives_a_fresh_start_of_that_partition_alone(
    kafka, tmp_path
):
    seconds = list(traffic(12, cells=len(HARMS), ues=3))
    cells = sorted({cell for records in seconds for cell in records.cell})

    def send(batches, noted):
        for records in batches:
            for number, cell in enumerate(cells):
                own = records[np.flatnonzero(np.array(records.cell) == cell)]
                messages = rig.note(own, noted=cell in noted)
                rig.sender.send(rig.kafka.topic, own.cell, messages, partition=number)
        rig.sender.flush()

    with Rig(kafka.address, tmp_path, partitions=len(HARMS)) as rig:
        send(seconds[:7], noted=cells[:1])  # the rest must score as if they began at second 7
        first = rig.worker()
        rig.drained()
        first.stop()
        opened = {e["id"] for e in rig.read("incidents") if e["cell"] != cells[0]}
        with rig.consumer() as consumer:
            for place, (_, harm) in zip(rig.committed(), HARMS, strict=True):
                pointer = harm(rig, read_pointer(place.metadata, len(HARMS)))
                metadata = msgspec.json.encode(pointer).decode() if pointer else ""
                harmed = TopicPartition(place.topic, place.partition, place.offset, metadata)
                consumer.commit(offsets=[harmed], asynchronous=False)
        send(seconds[7:], noted=cells)
        worker = rig.worker()
        rig.drained()

        causes = [cause for cause, _ in HARMS]
        for number, cause in enumerate(causes):
            assert worker.said.count(f"Fresh start for {rig.kafka.topic}[{number}]") == bool(cause)
            assert worker.total("fresh_starts_total", cause=cause) == causes.count(cause or "")
        since = seconds[7].ts[0]
        published = [r for r in rig.read("scores") if r["ts"] >= since or r["cell"] == cells[0]]
        assert differences(rig.scored()[0], published, result_key)[1:] == (0, [], [])
        eventually(lambda: not opened & rig.unclosed())
        lost = {e["cell"] for e in rig.read("incidents") if e["reason"] == "state_lost"}
        assert lost == set(cells[1:])


def test_input_deleted_under_a_running_worker_restarts_the_windows(rig):
    seconds = list(traffic(12))
    worker = rig.worker(session_seconds=120)
    rig.send(seconds[:7])
    rig.drained()
    opened = rig.unclosed()
    assert opened
    worker.pause()
    time.sleep(0.5)  # until the broker has answered the fetch in flight
    rig.send(seconds[7:8])
    rig.delete_records(rig.kafka.topic)
    rig.capture.unlink()
    worker.resume()
    eventually(lambda: not opened & rig.unclosed(), what="closings, though the topic is empty")
    assert worker.total("fresh_starts_total", cause="input_deleted") == sum(map(bool, rig.ends()))
    assert "was deleted before it was read" in worker.said
    assert worker.total("lag_messages") == 0
    rig.send(seconds[8:])
    rig.drained()
    published = [result for result in rig.read("scores") if result["ts"] >= seconds[7].ts[0]]
    assert differences(rig.scored()[0], published, result_key)[1:] == (0, [], [])


def test_an_input_topic_that_is_made_again_is_read_from_its_start(rig):
    seconds = list(traffic(12))
    worker = rig.worker(session_seconds=10)
    rig.send(seconds[:3])
    rig.drained()
    worker.pause()
    old_commits = rig.committed()
    rig.admin.delete_topics([rig.kafka.topic])[rig.kafka.topic].result()
    eventually(lambda: rig.kafka.topic not in list_topics(rig.kafka))
    ensure_topics(rig.kafka, [rig.kafka.topic])
    rig.capture.unlink()
    rig.sender = Sender(rig.kafka)
    rig.send(seconds[3:])
    worker.resume()
    assert f"Topic {rig.kafka.topic} was deleted" in worker.fails()
    rig.delete_records(rig.kafka.scores_topic)
    with rig.consumer() as consumer:  # as if that worker had got one more commit in
        consumer.commit(offsets=old_commits, asynchronous=False)
    rig.worker()
    rig.drained()
    assert rig.compare()[0][1:] == (0, [], [])


def test_added_partitions_are_counted_and_the_cells_that_move_close_their_incidents(rig):
    seconds = list(traffic(12, cells=8))
    worker = rig.worker()
    rig.send(seconds[:7])
    rig.drained()
    assert rig.unclosed()
    rig.admin.create_partitions([NewPartitions(rig.kafka.topic, 5)])[rig.kafka.topic].result()
    worker.says("has grown from 3 to 5 partitions", 3)
    rig.sender = Sender(rig.kafka)
    rig.send(seconds[7:])
    rig.drained()
    assert sum(rig.ends()[3:])
    assert worker.total("fresh_starts_total", cause="partitions_added") == 3
    assert len(set(map(result_key, rig.read("scores")))) == sum(map(len, seconds))
    assert not rig.read("dead-letter")
    rig.close_incidents()
    # Each cell has stopped once. One that has only moved has had no outage.
    unclosed = [e for e in rig.read("incidents") if e["id"] in rig.unclosed()]
    assert all(is_outage(event) and event["since"] > seconds[-1].ts[0] for event in unclosed)


def test_what_a_crashed_worker_opened_is_closed_if_the_next_has_another_threshold(rig):
    seconds = list(traffic(7))
    rig.send(seconds[:2])
    first = rig.worker()
    rig.drained()
    first.stop()
    rig.send(seconds[2:])
    second = rig.worker(commit_seconds=3600)
    eventually(lambda: second.total("records_total") == sum(map(len, seconds[2:])))
    eventually(rig.unclosed)
    second.kill()
    rig.worker(line=1e30)
    eventually(lambda: not rig.unclosed())
    assert "state_lost" in {event["reason"] for event in rig.read("incidents")}
