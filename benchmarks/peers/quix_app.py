"""Quix Streams. It hands over one message at a time, so a sink gathers them for the model.

With --state, windows are in its RocksDB store and changelog topic. Its `State` is read and written
for each message; with --by-hand the sink holds the windows in arrays, and stores them at each
checkpoint, through objects that Quix Streams exposes but does not document.
"""

import pickle
from argparse import Namespace
from collections import defaultdict
from itertools import count, takewhile

import msgspec
from quixstreams import Application, State
from quixstreams.dataframe import StreamingDataFrame
from quixstreams.sinks import BaseSink

from benchmarks.peers.job import (
    CHECKPOINT_SECONDS,
    CONSUMER,
    PRODUCER,
    Job,
    read_arguments,
    reduce_garbage_collection,
)
from benchmarks.peers.windows import ArrayWindows, PackedWindows
from ranwatch.kafka.sender import Sender
from ranwatch.settings import KafkaSettings

_PIECE_BYTES = 2**19  # of a snapshot: each must fit a changelog message


class ScoringSink(BaseSink):
    """Scores when a batch is full. `BatchingSink` would wait for the checkpoint."""

    def __init__(self, arguments: Namespace) -> None:
        super().__init__()
        self._topic, self._batch = arguments.scores, arguments.batch
        self._sender = Sender(KafkaSettings(broker=arguments.broker))
        self._waiting: dict[int, list] = defaultdict(list)  # by partition
        self._heard = False

    def add(self, value, key, timestamp, headers, topic, partition, offset):
        self._heard = True
        waiting = self._waiting[partition]
        waiting.append(value)
        if len(waiting) >= self._batch:
            self._publish()

    def publish_if_idle(self) -> None:
        if not self._heard and self._waiting:
            self._publish()
        self._heard = False

    def flush(self):
        self._publish()
        self._sender.flush()

    def _publish(self) -> None:
        for keys, results in self._score(self._waiting):
            self._sender.send(self._topic, keys, results)
        self._waiting.clear()

    def _score(self, waiting: dict[int, list]):
        raise NotImplementedError


class WindowSink(ScoringSink):
    """Takes records that have their windows already."""

    def __init__(self, arguments: Namespace, windows: PackedWindows) -> None:
        super().__init__(arguments)
        self._windows = windows

    def _score(self, waiting):
        if pairs := [pair for pairs in waiting.values() for pair in pairs if pair]:
            yield self._windows.score(*zip(*pairs, strict=True))


class PayloadSink(ScoringSink):
    """Takes raw messages. Sinks are flushed before the state is, so it can store its own."""

    def __init__(self, arguments: Namespace, job: Job, frame: StreamingDataFrame | None) -> None:
        super().__init__(arguments)
        self._job = job
        self._frame = frame  # whose store to use, if any
        self._windows: dict[int, ArrayWindows] = {}
        self._changed: set[int] = set()
        if frame is not None:
            frame.register_store()

    def flush(self):
        super().flush()
        while self._frame is not None and self._changed:
            partition = self._changed.pop()
            state = self._state(partition)
            snapshot = pickle.dumps(self._windows[partition], pickle.HIGHEST_PROTOCOL)
            for piece, start in enumerate(range(0, len(snapshot), _PIECE_BYTES)):
                state.set_bytes(piece, snapshot[start : start + _PIECE_BYTES])

    def _score(self, waiting):
        for partition, payloads in waiting.items():
            if partition not in self._windows:
                self._windows[partition] = self._restore(partition)
            self._changed.add(partition)
            yield self._windows[partition].score(self._job, payloads)

    def _restore(self, partition: int) -> ArrayWindows:
        pieces = [] if self._frame is None else map(self._state(partition).get_bytes, count())
        snapshot = b"".join(takewhile(bool, pieces))
        return pickle.loads(snapshot) if snapshot else ArrayWindows(self._job)

    def _state(self, partition: int) -> State:
        checkpoint = self._frame.processing_context.checkpoint
        return checkpoint.get_store_transaction(self._frame.stream_id, partition).as_state()


def build_app(arguments: Namespace) -> Application:
    job = Job(arguments.model, arguments.frames)
    app = Application(
        arguments.broker,
        consumer_group=arguments.group,
        auto_offset_reset="earliest",
        commit_interval=CHECKPOINT_SECONDS,
        consumer_extra_config=dict(CONSUMER),
        producer_extra_config=PRODUCER | {"delivery.report.only.error": False},  # it needs offsets
        consumer_poll_timeout=0.001 if arguments.low_latency else 1,
        state_dir=arguments.state,
        broker_availability_timeout=0,  # saves two checks for each record
        loglevel="WARNING",
    )
    frame = app.dataframe(app.topic(arguments.topic, value_deserializer="bytes"))
    if arguments.by_hand:
        sink = PayloadSink(arguments, job, frame if arguments.state else None)
    else:
        windows = PackedWindows(job)

        def slide(payload: bytes, state: State):
            record = job.decode(payload)
            ue = record.ue.encode()  # the state is the cell's, which is the message key
            if window := windows.slide(state.get_bytes(ue), record):
                state.set_bytes(ue, window)
                return record, window
            return None

        unpack, pack = msgspec.msgpack.Decoder(dict[str, bytes]).decode, msgspec.msgpack.encode

        def slide_frame(payload: bytes, state: State):
            """One read and one write of the state serve all of the cell's UEs."""
            item, states = job.decode(payload), unpack(state.get_bytes(b"windows") or pack({}))
            moved = windows.slide_frame(states, item)
            state.set_bytes(b"windows", pack(states))
            return (item, moved) if moved else None

        frame = frame.apply(slide_frame if arguments.frames else slide, stateful=True)
        sink = WindowSink(arguments, windows)
    frame.sink(sink)
    if arguments.low_latency:
        frame.processing_context.dataframe_registry.register_periodic_task(sink.publish_if_idle)
    return app


if __name__ == "__main__":
    app = build_app(read_arguments())
    reduce_garbage_collection()
    app.run()
