"""A partition's state, kept in a compacted topic.

The offset commit carries a pointer to the checkpoint in its metadata, so state and offset cannot
disagree. Each checkpoint has keys of its own, so a worker that has lost its partition without
knowing cannot overwrite the one in force.
"""

import io
import struct
import uuid
import zlib
from collections.abc import Callable, Iterable
from contextlib import closing

import msgspec
import numpy as np
from confluent_kafka import KafkaError, Message
from numpy.lib import format as npy

from ranwatch.engine.incidents import Snapshot
from ranwatch.errors import RanwatchError
from ranwatch.kafka.reader import read_topic
from ranwatch.kafka.sender import Sender
from ranwatch.records import Series
from ranwatch.settings import KafkaSettings

FORMAT_VERSION = 1
_BIN_32 = 0xC6  # MessagePack's mark for bytes, which their length follows
_CHUNK_BYTES = 2**19
_BYTES_IN_FLIGHT = 2**21  # or the client would hold a second copy of all the state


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
    arrays: dict[str, np.ndarray]  # must stay the last field: see `encode`


def encode(checkpoint: Checkpoint) -> list[memoryview]:
    """MessagePack, with each array in NumPy's .npy format, in parts that are to be joined.

    The largest array goes last, and its data is a part of its own: that is nearly all of the state,
    and an encoder would hold three copies of it.
    """
    arrays = sorted(checkpoint.arrays.items(), key=lambda item: item[1].nbytes)
    packed: dict[str, object] = {}
    data = np.zeros(0, np.uint8)
    for name, array in arrays:
        header = io.BytesIO()
        npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(array))
        data = array.ravel("A").view(np.uint8)
        start = struct.pack(">BI", _BIN_32, header.tell() + len(data)) + header.getvalue()
        packed[name] = msgspec.Raw(start if name == arrays[-1][0] else start + data.tobytes())
    head = msgspec.msgpack.encode(msgspec.structs.replace(checkpoint, arrays=packed))
    return [memoryview(head), data.data]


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
        self._in_flight = 0  # bytes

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
            key = f"{self._group}/{self._kafka.topic}/{number}/{uuid.uuid4().hex}"
            pointer = Pointer(FORMAT_VERSION, key, 0, 0, number % width, 0, topic_id)
            pointers.append(self._send(pointer, encode(checkpoint), note))
            del checkpoint  # before the next partition's is made
        self.flush()
        # A repeated send can be confirmed with no offset; the reader then searches from the start.
        return [
            msgspec.structs.replace(pointer, offset=max(offsets[pointer.keys()[0]] or 0, 0))
            for pointer in pointers
        ]

    def _send(self, pointer: Pointer, parts: list[memoryview], note: Callable) -> Pointer:
        """Gives the pointer its number of chunks and its checksum."""
        size, crc32 = _CHUNK_BYTES, 0
        chunks = [part[at : at + size] for part in parts for at in range(0, len(part), size)]
        pointer = msgspec.structs.replace(pointer, chunks=len(chunks))
        for key, chunk in zip(pointer.keys(), map(bytes, chunks), strict=True):
            self._sender.send(
                self._topic, [key], [chunk], partition=pointer.partition, on_delivery=note
            )
            crc32 = zlib.crc32(chunk, crc32)
            self._in_flight += len(chunk)
            if self._in_flight >= _BYTES_IN_FLIGHT:
                self.flush()
        return msgspec.structs.replace(pointer, crc32=crc32)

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
        self._in_flight = 0
