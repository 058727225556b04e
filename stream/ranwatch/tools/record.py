"""Saves a time range of a topic as a capture of native records, whatever format the topic has."""

import gzip
import logging
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import NamedTuple

from confluent_kafka import Message

from ranwatch import limits
from ranwatch.atomic import replacing_file
from ranwatch.bundle.manifest import Columns
from ranwatch.capture.series import SeriesNames
from ranwatch.codecs.conversion import ConvertedTable
from ranwatch.codecs.durations import moment_ms
from ranwatch.codecs.json_output import as_sent, encoder
from ranwatch.codecs.layout import quoted, with_full_cell
from ranwatch.codecs.wire import Decoder
from ranwatch.errors import BrokerError, CaptureError
from ranwatch.kafka.input_reader import END, OLDEST, InputReader, offsets_at
from ranwatch.settings import KafkaSettings

log = logging.getLogger(__name__)

_LOG_SECONDS = 10


class Selection(NamedTuple):
    """The records to save. The times are their own, in epoch milliseconds."""

    only_cell: str | None = None
    start: int | None = None
    end: int | None = None  # the first instant that is left out


_EVERYTHING = Selection()


def selection(only_cell: str | None, start: str | None, end: str | None) -> Selection:
    first = None if start is None else moment_ms(start, "--from")
    last = None if end is None else moment_ms(end, "--to")
    if first is not None and last is not None and first >= last:
        raise CaptureError(f"--from {start} is not before --to {end}.")
    return Selection(only_cell, first, last)


def check_target(out: Path, overwrite: bool) -> None:
    if not re.search(r"\.(jsonl|ndjson|json)(\.gz)?$", out.name, re.IGNORECASE):
        raise CaptureError(f"{out}: a recording is JSON lines. Name it .jsonl or .jsonl.gz.")
    if out.exists() and not overwrite:
        raise CaptureError(f"{out} exists. Name another file, or replace it with --overwrite.")


def read_range(
    kafka: KafkaSettings, last_ms: float | None, duration_ms: float | None, stop: Event
) -> Iterator[list[Message]]:
    """The `last_ms` before now, then `duration_ms` more. With neither, all that the topic holds."""
    end = time.monotonic() + duration_ms / 1000 if duration_ms else None
    since = max(0, int(time.time() * 1000 - last_ms)) if last_ms else END if end else OLDEST
    start, ends = offsets_at(kafka, since, END)
    with closing(InputReader(kafka, start)) as reader:
        if end:
            log.info("Recording %s. Ctrl-C stops early, and keeps what was recorded.", kafka.topic)
            while True:
                yield reader.read()
                if stop.is_set():
                    return
                if time.monotonic() > end:
                    break
            [ends] = offsets_at(kafka, END)
        # Up to the ends as they were, or a feed faster than we are would never let us finish.
        while not (stop.is_set() or reader.has_reached(ends)):
            yield [it for it in reader.read(ends) if (it.offset() or 0) < ends[it.partition() or 0]]


def save(
    batches: Iterator[list[Message]], out: Path, columns: Columns, wanted: Selection = _EVERYTHING
) -> str:
    """Writes the reports, and returns a sentence that counts every message.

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
                for lines in _lines(batches, columns, wanted, count, refused):
                    file.write(lines)
            except BrokerError as error:
                if out.exists() or not count["records"]:
                    raise
                failure = error
        causes = ", ".join(f"{number:,} {cause}" for cause, number in refused.items())
        totals = (
            f"{count['records']:,} records and {count['heartbeats']:,} heartbeats; "
            f"ignored {count['ignored']:,} other messages; skipped {causes or 'none'}"
        )
        if wanted.start or wanted.end:
            totals += f"; left out {count['other times']:,} of other times"
        if (only_cell := wanted.only_cell) is not None:
            totals += f"; left out {count['other cells']:,} of cells other than {only_cell!r}"
        if not count["records"]:
            raise CaptureError(
                f"That part of the topic holds {totals}. Nothing was written.\n"
                "Check --topic and that the feed is running, or give a longer range of time."
            )
    if failure:
        raise BrokerError(f"{failure}\n{out} holds what came before that: {totals}.")
    return totals


def _lines(
    batches: Iterator[list[Message]],
    columns: Columns,
    wanted: Selection,
    count: Counter[str],
    refused: Counter[str],
) -> Iterator[bytes]:
    """Each batch as JSON lines. Adds to `count` by kind, and to `refused` by cause."""
    decoder, logged = Decoder([], columns), time.monotonic()
    cells = SeriesNames()
    given = {"--time": columns.time, "--cell": columns.cell, "--ue": columns.ue}
    unseen = {flag: keys for flag, keys in given.items() if keys and keys.lower() != "none"}
    for batch in batches:
        payloads = [message.value() or b"" for message in batch]
        unseen = {flag: keys for flag, keys in unseen.items() if not _has_key(payloads, keys)}
        tables, refusals, ignored = decoder.tables(payloads)
        if not columns.cell:
            _check_cell_ids(tables, cells)
        for position, cause, detail in refusals:
            if not refused[cause]:
                place = batch[position].partition(), batch[position].offset()
                log.warning("Skipped partition %s offset %s: %r", *place, detail)
            refused[cause] += 1
        count["ignored"] += ignored
        reports = as_sent(tables)
        if (name := unseen.get("--cell")) and any(it.cell == name for it in reports):
            raise CaptureError(
                f"--cell names a key in flat messages, and {name!r} is the name of a cell. "
                "To record one cell, give its name to --only-cell."
            )
        if wanted.start or wanted.end:
            start, end = wanted.start or 0, wanted.end or limits.LATEST_TS
            count["other times"] += sum(not start <= it.ts < end for it in reports)
            reports = [it for it in reports if start <= it.ts < end]
        if (only_cell := wanted.only_cell) is not None:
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


def _check_cell_ids(tables: list[ConvertedTable], cells: SeriesNames) -> None:
    """A recording keeps only the cell's id, so two sites with one id could never be told apart."""
    for table in (it.table for it in tables if not it.table.native):
        layout = with_full_cell(table.layout)
        cells.note_short_cells(replace(table, layout=layout), "")
        if layout.short_cell and cells.cell_ids_repeat:
            raise CaptureError(
                f"Cells of different sites or carriers have the same {quoted(layout.short_cell)}.\n"
                f'To keep them apart, give --cell "{",".join(layout.cell)}"'
            )


def _has_key(payloads: list[bytes], keys: str) -> bool:
    """Whether any of the keys, given as A,B, is in a message: in JSON, or in line protocol."""
    names = "|".join(re.escape(name.strip()) for name in keys.split(","))
    pattern = re.compile(rf'(?:{names})(?:"\s*:|=)'.encode(), re.IGNORECASE)
    return any(map(pattern.search, payloads))
