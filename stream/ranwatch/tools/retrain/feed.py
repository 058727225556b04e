"""Keeps the sample up to date with the topics, and saves it."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from confluent_kafka import Message

from ranwatch import limits
from ranwatch.bundle.manifest import Columns, Manifest
from ranwatch.capture.fit import FARTHEST_PERIOD
from ranwatch.errors import RanwatchError
from ranwatch.kafka.input_reader import END, OLDEST, InputReader, offsets_at
from ranwatch.kafka.offsets import Offsets
from ranwatch.settings import KafkaSettings
from ranwatch.tools.retrain import sample_file
from ranwatch.tools.retrain.dataset import Dataset
from ranwatch.tools.retrain.decoding import FeedDecoder
from ranwatch.tools.retrain.exclusions import Exclusions
from ranwatch.tools.retrain.pseudonyms import Pseudonyms
from ranwatch.tools.retrain.sample import ROW, FeedSample, SampleHeader

log = logging.getLogger(__name__)

# What a stop loses is read from Kafka again, so a large sample need not be written often.
_SAVED_BYTES_PER_SECOND, _LONGEST_SAVE_SECONDS = 100_000, 900
_SERIES_PERIODS, _SERIES_MS = 30, 10_000  # the silence that ends a series in the engine
_INCIDENT_DELAY_MS = 3_600_000  # a worker may be this late with the incident of a UE


class Feed:
    def __init__(self, kafka: KafkaSettings, sample: FeedSample, path: Path) -> None:
        self.sample, self.exclusions = sample, Exclusions(kafka)
        self.lost = 0  # messages that retention deleted before they were read
        self.refused = 0
        self._kafka, self._path = kafka, path
        self._offsets: Offsets = {}  # the first message that is not in the sample
        self._pseudonyms = Pseudonyms()
        self._reader: InputReader | None = None
        self._decoder = FeedDecoder([], Columns(), discovers=True)
        self._model_period_ms: float | None = None
        self._caught_up_ts = 0.0
        self._warned: set[str] = set()
        self._load()
        self._saved_at, self._saved_seen = time.monotonic(), sample.header.seen

    def _load(self) -> None:
        for unfinished in self._path.parent.glob(f".{self._path.name}.*.part"):
            unfinished.unlink()
        if not self._path.exists():
            return
        try:
            saved, rows, values = sample_file.read(self._path)
        except sample_file.DamagedSample as error:
            log.error("%s. A new sample starts from what the topic holds.", error)
            return
        if saved.topic != self._kafka.topic:
            raise RanwatchError(
                f"{self._path} is a sample of topic {saved.topic}, not {self._kafka.topic}. "
                "Check --topic, or delete the file to start a new sample."
            )
        self.sample.restore(saved.header, rows, values)
        self._offsets, self._pseudonyms = saved.offsets, Pseudonyms(saved.ues, saved.bookmarks)

    def read_for(self, live: Manifest | None, columns: Columns, window: int) -> None:
        """Samples the live model's KPIs from now on. With none, all KPIs, by these `columns`."""
        sample = self.sample
        if live and (new := set(live.kpis) - set(sample.header.kpis)) and sample.header.seen:
            log.warning(
                "Model %s has KPIs that the sample lacks, such as %r. A new sample starts from "
                "what the topic holds.",
                live.id,
                min(new),
            )
            self.close()
            sample.restore(SampleHeader(), np.zeros(0, ROW), np.zeros((0, 0)))
            self._offsets, self._pseudonyms = {}, Pseudonyms()
        sample.use_kpis(live.kpis if live else sample.header.kpis)
        sample.window = live.window if live else window
        self._decoder = FeedDecoder(sample.header.kpis, live.columns if live else columns, not live)
        self._model_period_ms = live.period_ms if live else None

    def ends(self) -> Offsets:
        """Where the topic ends now. Call it before `read`, and now and then for new partitions."""
        oldest, ends = offsets_at(self._kafka, OLDEST, END)
        if any(offset > ends.get(number, -1) for number, offset in self._offsets.items()):
            log.warning(
                "Topic %s was created again, and is read from its start.", self._kafka.topic
            )
            self.close()
            self._offsets, self._pseudonyms = {}, Pseudonyms(self._pseudonyms.count)
        if lost := sum(max(oldest[number] - at, 0) for number, at in self._offsets.items()):
            log.warning("Kafka deleted %s messages before they were sampled.", f"{lost:,}")
            self.lost += lost
        self._offsets = {n: max(self._offsets.get(n, 0), first) for n, first in oldest.items()}
        if not self._reader or lost or self._reader.positions.keys() != ends.keys():
            self.close()
            start = dict(self._offsets)
            for bookmark in self._pseudonyms.awaited(oldest):
                start[bookmark.partition] = min(start[bookmark.partition], bookmark.offset)
            self._reader = InputReader(self._kafka, start, self.save)
        return ends

    def read(self, ends: Offsets) -> bool:
        """Samples the messages that are ready. True once all before `ends` have been read."""
        assert self._reader
        if messages := self._reader.read(ends):
            self._add(messages)
        positions = self._reader.positions
        self._offsets = {n: max(offset, positions[n]) for n, offset in self._offsets.items()}
        wait = min(self.sample.bytes / _SAVED_BYTES_PER_SECOND, _LONGEST_SAVE_SECONDS)
        is_due = time.monotonic() - self._saved_at > max(wait, 2)
        if self._pseudonyms.is_crowded or (is_due and self.sample.header.seen != self._saved_seen):
            self.save()
        return self._reader.has_reached(ends)

    def _add(self, messages: Sequence[Message]) -> None:
        decoded = self._decoder.decode([message.value() for message in messages])
        about = [(it.partition(), it.offset(), it.timestamp()[1]) for it in messages]
        partition, offset, sent_ms = np.array(about).T
        is_new = offset >= [self._offsets[number] for number in partition.tolist()]
        for position, cause, detail in decoded.refusals:
            self.refused += bool(is_new[position])
            if cause not in self._warned:
                self._warned.add(cause)
                log.warning(
                    "Skipped partition %s offset %s: %r",
                    partition[position],
                    offset[position],
                    detail,
                )
        records, message = decoded.records, decoded.message
        row = np.arange(len(message)) - message.searchsorted(message)
        places = np.column_stack([partition[message], offset[message], row])
        if len(old := np.flatnonzero(~is_new[message])):
            self._pseudonyms.recognise(records[old], places[old])
        is_usable = is_new[message]
        if too_long := {cell for cell in set(records.cell) if len(cell) > limits.ID_LENGTH}:
            is_usable &= [cell not in too_long for cell in records.cell]
        self.sample.use_kpis(self._decoder.kpis)
        rows = np.flatnonzero(is_usable)
        rows = rows[self.sample.choose(records[rows])]
        if len(rows):
            kept = records[rows]
            ues = self._pseudonyms.numbers(kept, places[rows])
            self.sample.add(kept, ues, sent_ms[message[rows]], time.time())

    def _review(self) -> float:
        """Drops old records, flags those that are not normal, and returns the period in ms."""
        self.exclusions.refresh()
        self.sample.trim(time.time())
        known = self._model_period_ms
        period_ms = self.sample.period_ms() or known or 1000
        # A counter's rate, and so its learned baseline, is for the model's period.
        if known and 1 / FARTHEST_PERIOD < period_ms / known < FARTHEST_PERIOD:
            period_ms = known
        self.exclusions.apply(self.sample, self._pseudonyms, period_ms)
        return period_ms

    def dataset(self) -> Dataset:
        period_ms = self._review()
        return Dataset.of(self.sample, self._decoder.columns, period_ms, self._kafka.topic)

    def save(self) -> None:
        series_ms = max(_SERIES_MS, _SERIES_PERIODS * self._review())
        memory_ms = max(series_ms, _INCIDENT_DELAY_MS)
        self._pseudonyms.forget(memory_ms)
        self.exclusions.forget(
            self._caught_up_ts - self.sample.age_ms, self._caught_up_ts - memory_ms
        )
        saved = sample_file.SampleState(
            topic=self._kafka.topic,
            offsets=self._offsets,
            header=self.sample.header,
            ues=self._pseudonyms.count,
            bookmarks=self._pseudonyms.bookmarks(series_ms),
        )
        sample_file.write(self._path, saved, *self.sample.arrays())
        self._saved_at, self._saved_seen = time.monotonic(), self.sample.header.seen

    def note_caught_up(self) -> None:
        """No more records will come for old incidents, so the next save can forget those."""
        self._caught_up_ts = min(self.sample.now, 1000 * time.time())

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None
