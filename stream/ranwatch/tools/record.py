"""Saves a stretch of a topic as a capture of native records, whatever format the topic has."""

import gzip
import logging
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from threading import Event

import msgspec
from confluent_kafka import OFFSET_END, Consumer, KafkaException, Message, TopicPartition

from ranwatch.atomic import replacing_file
from ranwatch.bundle.manifest import Columns
from ranwatch.codecs.wire import Decoder
from ranwatch.errors import BrokerError, CaptureError
from ranwatch.kafka.connection import client_config, list_topics
from ranwatch.kafka.reader import read_topic
from ranwatch.settings import KafkaSettings

log = logging.getLogger(__name__)

_LOG_SECONDS = 10


def check_target(out: Path, overwrite: bool) -> None:
    if not re.search(r"\.(jsonl|ndjson|json)(\.gz)?$", out.name, re.IGNORECASE):
        raise CaptureError(f"{out}: a recording is JSON lines. Name it .jsonl or .jsonl.gz.")
    if out.exists() and not overwrite:
        raise CaptureError(f"{out} exists. Name another file, or replace it with --overwrite.")


def stretch(
    kafka: KafkaSettings, last_ms: float | None, duration_ms: float | None, stop: Event
) -> Iterator[list[Message]]:
    """The `last_ms` before now, then `duration_ms` more. With neither, all that the topic holds."""
    end = time.monotonic() + duration_ms / 1000 if duration_ms else None
    start, ends = _bounds(kafka, last_ms or (0 if duration_ms else None))
    if end:
        log.info("Recording %s. Ctrl-C stops early, and keeps what has come.", kafka.topic)
        for batch in read_topic(kafka, kafka.topic, start=start, follow=True):
            yield batch
            start.update({it.partition(): it.offset() + 1 for it in batch})  # type: ignore[misc,operator]
            if stop.is_set():
                return
            if time.monotonic() > end:
                break
        _, ends = _bounds(kafka, 0)
    # Up to the ends as they were, or a feed faster than we are would never let us finish.
    start = {partition: offset for partition, offset in start.items() if offset < ends[partition]}
    unfinished = set(start)
    for batch in read_topic(kafka, kafka.topic, start=start):
        yield [it for it in batch if it.offset() < ends[it.partition()]]  # type: ignore[index,operator]
        unfinished -= {it.partition() for it in batch if it.offset() + 1 >= ends[it.partition()]}  # type: ignore[index,operator]
        if stop.is_set() or not unfinished:
            return


def _bounds(kafka: KafkaSettings, last_ms: float | None) -> tuple[dict[int, int], dict[int, int]]:
    """Each partition's offset of `last_ms` ago by the messages' own stamps, and its end."""
    count = list_topics(kafka).get(kafka.topic)
    if not count:
        raise BrokerError(f"There is no topic {kafka.topic} at {kafka.broker}. Check --topic.")
    since = 0 if last_ms is None else max(0, int(time.time() * 1000 - last_ms))
    with closing(Consumer(client_config(kafka) | {"group.id": "ranwatch"})) as consumer:

        def offsets(at: int) -> dict[int, int]:
            asked = [TopicPartition(kafka.topic, partition, at) for partition in range(count)]
            return {it.partition: it.offset for it in consumer.offsets_for_times(asked, 10)}

        try:
            ends = offsets(OFFSET_END)
            starts = dict(ends) if last_ms == 0 else offsets(since)
        except KafkaException as error:
            raise BrokerError(f"Cannot read topic {kafka.topic}: {error.args[0].str()}") from None
    return {at: offset if offset >= 0 else ends[at] for at, offset in starts.items()}, ends


def save(
    batches: Iterator[list[Message]], out: Path, columns: Columns, only_cell: str | None = None
) -> str:
    """Writes the reports, and gives an account of every message.

    If Kafka fails part of the way, what came is kept, unless it would replace an earlier file.
    """
    count: Counter[str] = Counter()
    refused: Counter[str] = Counter()
    failure = None
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing_file(out) as target:
        zipped = out.suffix.lower() == ".gz"
        with gzip.GzipFile(out.name, "wb", 3, target) if zipped else nullcontext(target) as file:
            try:
                for lines in _lines(batches, columns, only_cell, count, refused):
                    file.write(lines)
            except BrokerError as error:
                if out.exists() or not count["records"]:
                    raise
                failure = error
        causes = ", ".join(f"{number:,} {cause}" for cause, number in refused.items())
        account = (
            f"{count['records']:,} records and {count['heartbeats']:,} heartbeats; "
            f"ignored {count['ignored']:,} other messages; skipped {causes or 'none'}"
        )
        if only_cell is not None:
            account += f"; left out {count['other cells']:,} of cells other than {only_cell!r}"
        if not count["records"]:
            raise CaptureError(
                f"That stretch of the topic holds {account}. Nothing was written.\n"
                "Check --topic and that the feed is running, or give a longer --last or --duration."
            )
    if failure:
        raise BrokerError(f"{failure}\n{out} holds what came before that: {account}.")
    return account


def _lines(
    batches: Iterator[list[Message]],
    columns: Columns,
    only_cell: str | None,
    count: Counter[str],
    refused: Counter[str],
) -> Iterator[bytes]:
    """Each batch as JSON lines. Adds to `count` by kind, and to `refused` by cause."""
    decoder, encoder, logged = Decoder([], columns), msgspec.json.Encoder(), time.monotonic()
    given = {"--time": columns.time, "--cell": columns.cell, "--ue": columns.ue}
    unseen = {flag: keys for flag, keys in given.items() if keys and keys.lower() != "none"}
    for batch in batches:
        payloads = [message.value() or b"" for message in batch]
        unseen = {flag: keys for flag, keys in unseen.items() if not _has_key(payloads, keys)}
        found, refusals, ignored = decoder.reports(payloads)
        for position, cause, detail in refusals:
            if not refused[cause]:
                place = batch[position].partition(), batch[position].offset()
                log.warning("Skipped partition %s offset %s: %r", *place, detail)
            refused[cause] += 1
        count["ignored"] += ignored
        reports = [report for some in found for report in some]
        if (name := unseen.get("--cell")) and any(it.cell == name for it in reports):
            raise CaptureError(
                f"--cell names a key in flat messages, and {name!r} is the name of a cell. "
                "To record one cell, give its name to --only-cell."
            )
        if only_cell is not None:
            count["other cells"] += sum(it.cell != only_cell for it in reports)
            reports = [it for it in reports if it.cell == only_cell]
        yield encoder.encode_lines(reports)
        beats = sum(it.kpis is None for it in reports)
        count.update(records=len(reports) - beats, heartbeats=beats)
        if time.monotonic() - logged > _LOG_SECONDS:
            logged = time.monotonic()
            log.info("%s records so far", f"{count['records']:,}")
    for flag, keys in unseen.items():
        log.warning("%s had no effect: it names a key, and no message has the key %r.", flag, keys)


def _has_key(payloads: list[bytes], keys: str) -> bool:
    """Whether any of the keys, given as A,B, is in a message: in JSON, or in line protocol."""
    names = "|".join(re.escape(name.strip()) for name in keys.split(","))
    pattern = re.compile(rf'(?:{names})(?:"\s*:|=)'.encode(), re.IGNORECASE)
    return any(map(pattern.search, payloads))
