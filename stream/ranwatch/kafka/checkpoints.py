"""A partition's state, kept in a compacted topic.

The offset commit carries a pointer to the checkpoint in its metadata, so state and offset cannot
disagree. Each checkpoint has keys of its own, so a worker that has lost its partition without
knowing cannot overwrite the one in force.
"""

import io
import uuid
import zlib
from collections.abc import Iterable
from contextlib import closing

import msgspec
import numpy as np
from confluent_kafka import KafkaError, Message

from ranwatch.engine.incidents import Snapshot
from ranwatch.errors import RanwatchError
from ranwatch.kafka.reader import read_topic
from ranwatch.kafka.sender import Sender
from ranwatch.records import Series
from ranwatch.settings import KafkaSettings

FORMAT_VERSION = 1
_CHUNK_BYTES = 2**19
_CHUNKS_IN_FLIGHT = 4  # or the client would hold a second copy of all the state


class Unusable(RanwatchError):
    """There is no state to resume from. `cause` labels ranwatch_fresh_starts_total."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class Pointer(msgspec.Struct, frozen=True):
    version: int
    key: str
    chunks: int
    crc32: int
    partition: int  # of the checkpoints topic
    offset: int  # of the first chunk
    topic_id: str  # of the input topic

    def keys(self) -> list[bytes]:
        return [f"{self.key}/{chunk}".encode() for chunk in range(self.chunks)]


class Checkpoint(msgspec.Struct, kw_only=True):
    next_offset: int  # the state is that before this input message
    partitions: int  # that the input topic had
    judge: str  # LiveModel.judge
    unaudited: bool  # see Partition.audit_offset
    kpis: list[str]
    window: int
    cells: list[str]
    series: list[Series]
    incidents: Snapshot
    keys: dict[str, bytes]  # each cell's message key
    last_seen: dict[str, float]  # epoch seconds, by cell
    arrays: dict[str, np.ndarray]


def encode(checkpoint: Checkpoint) -> bytes:
    """MessagePack, with each array in NumPy's .npy format."""

    def pack(array: np.ndarray) -> memoryview:
        np.save(packed := io.BytesIO(), array, allow_pickle=False)
        return packed.getbuffer()

    return msgspec.msgpack.encode(checkpoint, enc_hook=pack)


def decode(payload: bytes) -> Checkpoint:
    def unpack(_: type, packed: bytes) -> np.ndarray:
        return np.load(io.BytesIO(packed), allow_pickle=False)

    try:
        return msgspec.msgpack.decode(payload, type=Checkpoint, dec_hook=unpack)
    except Exception as error:  # NumPy's errors for a bad header have no narrower base
        raise Unusable("checkpoint_damaged", "its checkpoint cannot be decoded") from error


def read_pointer(metadata: str | None, width: int) -> Pointer:
    """`width` is the number of partitions in the checkpoints topic."""
    try:
        pointer = msgspec.json.decode(metadata or "", type=Pointer)
    except msgspec.DecodeError:
        raise Unusable("offsets_reset", "its offset was set from outside ranwatch") from None
    if pointer.version != FORMAT_VERSION:
        raise Unusable("checkpoint_unfit", f"its checkpoint has format version {pointer.version}")
    if pointer.partition >= width:
        raise Unusable("checkpoint_gone", "its checkpoint was in another topic")
    return pointer


class Checkpoints:
    def __init__(self, kafka: KafkaSettings, group: str) -> None:
        self._kafka = kafka
        self._topic = kafka.checkpoints_topic
        self._group = group
        self._sender = Sender(kafka, patience_seconds=0, report_success=True)

    def write(
        self, checkpoints: Iterable[tuple[int, Checkpoint]], width: int, topic_id: str
    ) -> list[Pointer]:
        """Spreads the input partitions' checkpoints over `width` partitions of their topic, and
        returns once the broker has confirmed them."""
        pointers = []
        offsets: dict[bytes | None, int | None] = {}

        def note(error: KafkaError | None, message: Message) -> None:
            self._sender.note_delivery(error, message)
            offsets[message.key()] = message.offset()

        for number, checkpoint in checkpoints:
            payload = encode(checkpoint)
            starts = range(0, len(payload), _CHUNK_BYTES)
            key = f"{self._group}/{self._kafka.topic}/{number}/{uuid.uuid4().hex}"
            place = number % width
            pointer = Pointer(
                FORMAT_VERSION, key, len(starts), zlib.crc32(payload), place, 0, topic_id
            )
            for chunk_key, start in zip(pointer.keys(), starts, strict=True):
                chunk = payload[start : start + _CHUNK_BYTES]
                self._sender.send(
                    self._topic, [chunk_key], [chunk], partition=place, on_delivery=note
                )
                while len(self._sender.producer) > _CHUNKS_IN_FLIGHT:
                    self._sender.poll(0.05)
            pointers.append(pointer)
            del checkpoint, payload  # before the next partition's are made
        self._sender.flush()
        # A repeated send can be confirmed with no offset; the reader then searches from the start.
        return [
            msgspec.structs.replace(pointer, offset=max(offsets[pointer.keys()[0]] or 0, 0))
            for pointer in pointers
        ]

    def read(self, pointer: Pointer) -> Checkpoint:
        """Reads only the checkpoint's own stretch of the topic, however long the history is."""
        keys = pointer.keys()
        wanted = set(keys)
        chunks: dict[bytes | None, bytes] = {}
        start = {pointer.partition: pointer.offset}
        with closing(
            read_topic(self._kafka, self._topic, start=start, group=self._group)
        ) as batches:
            for batch in batches:
                chunks |= {
                    m.key(): value for m in batch if m.key() in wanted and (value := m.value())
                }
                if len(chunks) == len(keys):
                    break
            else:
                raise Unusable("checkpoint_gone", "its checkpoint has expired or was deleted")
        payload = b"".join(map(chunks.pop, keys))
        if zlib.crc32(payload) != pointer.crc32:
            raise Unusable("checkpoint_damaged", "its checkpoint does not match its checksum")
        return decode(payload)

    def delete(self, pointer: Pointer) -> None:
        """Lets compaction take a checkpoint that no commit points to."""
        tombstones = [None] * pointer.chunks
        self._sender.send(self._topic, pointer.keys(), tombstones, partition=pointer.partition)

    def flush(self) -> None:
        self._sender.flush()
