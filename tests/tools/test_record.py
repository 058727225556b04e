import gzip
import json
import time
import uuid
from threading import Event

import pytest
from confluent_kafka import Message, Producer

from ranwatch.bundle.manifest import Columns
from ranwatch.capture import open_capture
from ranwatch.errors import BrokerError, CaptureError, Unreachable
from ranwatch.kafka import batches as fetch_batches
from ranwatch.kafka import fetch_size, input_reader
from ranwatch.kafka.connection import client_config
from ranwatch.kafka.sender import Sender
from ranwatch.kafka.topics import ensure_topics
from ranwatch.settings import KafkaSettings
from ranwatch.tools.record import read_range, save, selection
from tests.codecs.messages import EXAMPLES, TS
from tests.codecs.reading import rows
from tests.commands import ranwatch, small_disk


@pytest.fixture
def topic(kafka):
    settings = KafkaSettings(broker=kafka.address, topic=f"kpis-{uuid.uuid4()}")
    ensure_topics(settings, [settings.topic])
    return settings


def send(topic, *texts, hours_ago=0):
    sender = Sender(topic)
    at = int(1000 * (time.time() - 3600 * hours_ago))
    sender.send(topic.topic, ["c"] * len(texts), texts, timestamp=at)
    sender.flush()


def record(topic, out, *flags, **options):
    where = f"--broker={topic.broker}", f"--topic={topic.topic}"
    return ranwatch("record", "--out", out, *where, *flags, **options)


def test_a_topic_is_saved_as_a_capture_and_every_message_is_accounted_for(topic, tmp_path):
    text, expected = EXAMPLES["srsRAN 25.10"]
    send(topic, "garbage", None, text, '{"cmd": "metrics_subscribe"}')
    said = record(topic, out := tmp_path / "feed.jsonl.gz").stdout
    assert "2 records and 1 heartbeats; ignored 1 other messages; skipped 2 bad_syntax" in said
    assert rows(open_capture([out])) == expected
    assert "--overwrite" in record(topic, out, status=1).stderr
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("name", ["feed.jsonl", "feed.jsonl.gz"])
def test_a_full_disk_leaves_the_earlier_recording(topic, tmp_path, name):
    send(topic, *(f"kpm,cell=c k={n} {TS + n}" for n in range(2000)))
    (out := tmp_path / name).write_text("earlier")
    done = record(topic, out, "--overwrite", status=1, preexec_fn=small_disk)
    assert f"Cannot write {out}" in done.stderr
    assert list(tmp_path.iterdir()) == [out] and out.read_text() == "earlier"


def test_when_kafka_fails_what_came_is_kept_but_replaces_nothing(tmp_path):
    def cut_short(value):
        yield [Message(value=f"kpm,cell=c k={value} {TS}".encode())]
        raise Unreachable("Kafka stopped answering.")

    for value in (1, 2):
        with pytest.raises(BrokerError, match="stopped answering"):
            save(cut_short(value), out := tmp_path / "feed.jsonl.gz", Columns())
        assert json.loads(gzip.decompress(out.read_bytes()))["kpis"] == {"k": 1}


def test_cells_of_two_sites_with_one_id_are_not_recorded_as_one(topic, tmp_path):
    send(topic, *(json.dumps({"ts": TS, "site": it, "cell_id": 1, "k": 5}) for it in "ab"))
    out = tmp_path / "feed.jsonl"
    assert 'give --cell "site,cell_id"' in record(topic, out, status=1).stderr
    record(topic, out, "--cell=site,cell_id")
    assert [row[1] for row in rows(open_capture([out]))] == ["a/1", "b/1"]


def test_one_cell_is_chosen_with_only_cell_and_cell_says_that_it_names_a_key(topic, tmp_path):
    send(topic, f"kpm,cell=macro k=1 {TS}", f"kpm,cell=micro k=2 {TS}")
    out = tmp_path / "feed.jsonl"
    assert "--only-cell" in record(topic, out, "--cell=macro", status=1).stderr
    done = record(topic, out, "--only-cell=macro", "--cell=cell", "--ue=17")
    assert "left out 1 " in done.stdout
    assert "--ue had no effect" in done.stderr and "--cell" not in done.stderr
    assert rows(open_capture([out])) == [(TS, "macro", None, {"k": 1})]


def test_from_and_to_go_by_the_records_own_time(topic, tmp_path):
    noon = 1_774_440_000_000  # of 2026-03-25, in UTC
    send(topic, *(f"kpm,cell=c k={n} {noon + 60_000 * n}" for n in range(-2, 5)))
    out = tmp_path / "feed.jsonl"
    done = record(topic, out, "--from=2026-03-25 12:00", "--to=2026-03-25T13:03+01:00")
    assert [kpis["k"] for *_, kpis in rows(open_capture([out]))] == [0, 1, 2]
    assert "left out 4 of other times" in done.stdout
    assert selection(None, str(noon), "2026-03-26") == (None, noon, noon + 12 * 3_600_000)
    for start, end, words in (("14:30", None, "not a time"), ("2026-03-26", str(noon), "before")):
        with pytest.raises(CaptureError, match=words):
            selection(None, start, end)


def test_large_fetches_come_only_after_a_trial_and_lose_nothing(topic, monkeypatch):
    texts, configs = [f"{n}".encode() for n in range(3000)], []
    for start in range(0, 3000, 100):
        send(topic, *texts[start : start + 100])
    real = input_reader.Consumer
    monkeypatch.setattr(input_reader, "Consumer", lambda it: configs.append(it) or real(it))
    monkeypatch.setattr(fetch_size, "_FAST_FEED", -1)
    found, batches = [], read_range(topic, None, None, Event())
    monkeypatch.setattr(fetch_batches, "BATCH", 500)
    while not found:
        found += next(batches)
    assert configs[-1]["fetch.max.bytes"] == 4096
    monkeypatch.setattr(fetch_size, "TRIAL_SECONDS", 1e-9)
    found += [message for batch in batches for message in batch]
    assert [it.value() for it in found] == texts and configs[-1]["fetch.max.bytes"] > 4096


def test_a_batch_that_is_too_large_to_decompress_is_skipped_and_the_rest_is_read(topic, caplog):
    config = {"compression.type": "zstd", "partitioner": "murmur2", "linger.ms": 60_000}
    room = {"message.max.bytes": 10**9, "batch.size": 10**9}
    producer = Producer(client_config(topic) | config | room)
    send(topic, "before")
    for _ in range(3):
        producer.produce(topic.topic, b" " * 40 * 2**20, "c")
    producer.flush()
    send(topic, "after")
    found = [it.value() for batch in read_range(topic, None, None, Event()) for it in batch]
    assert found == [b"before", b"after"] and "cannot be decompressed" in caplog.text


def test_last_leaves_out_what_was_sent_before(topic, tmp_path):
    send(topic, f"kpm,cell=c k=1 {TS}", hours_ago=3)
    assert (
        "Nothing was written" in record(topic, tmp_path / "a.jsonl", "--last=2h", status=1).stderr
    )
    assert not list(tmp_path.iterdir())
    send(topic, f"kpm,cell=c k=2 {TS + 1}", hours_ago=1)
    record(topic, tmp_path / "a.jsonl", "--last=2h")
    assert rows(open_capture([tmp_path])) == [(TS + 1, "c", None, {"k": 2})]


@pytest.mark.parametrize("stopped_early", [False, True])
def test_a_duration_takes_what_comes_from_now_on_once_each(topic, stopped_early):
    send(topic, "before")
    stop = Event()
    batches = read_range(topic, None, 600_000 if stopped_early else 300, stop)
    found = next(batches)
    send(topic, "one", "two")
    for batch in batches:
        found += batch
        if stopped_early and len(found) == 2:
            stop.set()
    assert [it.value() for it in found] == [b"one", b"two"]


def test_a_topic_that_does_not_exist_is_named(kafka, tmp_path):
    absent = KafkaSettings(broker=kafka.address, topic="absent")
    assert "no topic absent" in record(absent, tmp_path / "a.jsonl", status=1).stderr
