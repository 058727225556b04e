"""Sends a capture to Kafka as native records or as frames, at its own pace."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ranwatch.codecs.frame_output import record_encoder
from ranwatch.kafka.sender import Sender
from ranwatch.records import Records
from ranwatch.training_settings import TrainingSettings

_LONGEST_PAUSE_MS = 2_000


def laps(
    batches: Callable[[], Iterable[Records]], period_ms: float, gap_ms: float | None = None
) -> Iterator[Records]:
    """Repeats the capture without end. Repeats are over a gap limit apart, so no window joins
    two.
    """
    gap_ms = gap_ms or TrainingSettings.gap_periods * period_ms
    shift = 0
    while True:
        first = last = None
        for records in batches():
            first = int(records.ts[0]) if first is None else first
            last = int(records.ts[-1])
            yield replace(records, ts=records.ts + shift)
        if first is None or last is None:
            return
        shift += last - first + int(gap_ms + period_ms) + 1


def paced(batches: Iterable[Records], speed: float) -> Iterator[Records]:
    """Gives out each record when it is due. With a `speed` of 0, all are due at once."""
    if not speed:
        yield from batches
        return
    last_ts, last_due = None, time.monotonic()
    for records in filter(None, batches):
        steps = np.diff(records.ts, prepend=records.ts[0] if last_ts is None else last_ts)
        due = last_due + np.cumsum(steps.clip(0, _LONGEST_PAUSE_MS)) / (1000 * speed)
        last_ts, last_due = records.ts[-1], due[-1]
        sent = 0
        while sent < len(records):
            time.sleep(max(due[sent] - time.monotonic(), 0))
            ready = max(int(np.searchsorted(due, time.monotonic(), "right")), sent + 1)
            yield records[sent:ready]
            sent = ready


def send_records(
    sender: Sender,
    topic: str,
    batches: Iterable[Records],
    kpis: Sequence[str],
    frames: bool = False,
) -> Iterator[int]:
    """Yields the size of each batch as it is sent, and ends when all is confirmed."""
    encode = record_encoder(kpis, frames)
    for records in batches:
        sender.send(topic, *encode(records))
        yield len(records)
    sender.flush()
