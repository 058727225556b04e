"""A partition's state, kept in a compacted topic.

The offset commit carries a pointer to the checkpoint in its metadata, so state and offset cannot
disagree. Each checkpoint has keys of its own, so a worker that has lost its partition without
knowing cannot overwrite the one in force.
"""

import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

import msgspec
from confluent_kafka import KafkaError, Message

from ranwatch.engine.encoding import decode_state, encode_state
from ranwatch.engine.state import State, StateError
from ranwatch.errors import RanwatchError
from ranwatch.events import Incident
from ranwatch.kafka.reader import read_topic
from ranwatch.kafka.sender import Sender
from ranwatch.settings import KafkaSettings
from ranwatch.worker.routing.inbox import Inbox

FORMAT_VERSION = 3
_CHUNK_BYTES = 2**19
_BYTES_IN_FLIGHT = 2**21  # or the client would hold a second copy of all the state


class UnusableState(RanwatchError):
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
    forwarded_offset: int = 0  # `Inbox.next_offset`, which must outlive the loss of the checkpoint

    def key_of(self, chunk: int) -> bytes:
        return f"{self.key}/{chunk}".encode()

    def keys(self) -> list[bytes]:
        return list(map(self.key_of, range(self.chunks)))


class Unsent(msgspec.Struct):
    """Output that the wall clock caused. A replay would not repeat it, so it is committed first."""

    incidents: list[Incident] = []
    summaries: list[tuple[str, bytes]] = []  # each one's cell, and its message
    releases: list[str] = []  # cells whose waiting records are to be scored


class Checkpoint(msgspec.Struct, kw_only=True):
    next_offset: int  # the state is that before this input message
    partitions: int  # that the input topic had
    method: str = msgspec.field(name="judge")  # see Recovery._method; "judge" is its stored name
    unaudited: bool  # see Partition.audit_offset
    kpis: list[str]
    window: int
    last_seen: dict[str, float]  # epoch seconds, by cell
    silent_seconds: dict[str, float] = {}  # by cell
    grown_at: float | None = None  # see Partition.grown_at
    unsent: Unsent = msgspec.field(default_factory=Unsent)
    inbox: Inbox = msgspec.field(default_factory=Inbox)
    arrays: State  # Engine.snapshot


def encode(checkpoint: Checkpoint) -> Iterator[memoryview]:
    return encode_state(msgspec.structs.replace(checkpoint, arrays={}), checkpoint.arrays)


def decode(payload: bytes) -> Checkpoint:
    try:
        checkpoint, arrays = decode_state(payload, Checkpoint)
    except StateError as error:
        raise UnusableState("checkpoint_damaged", "its checkpoint cannot be decoded") from error
    return msgspec.structs.replace(checkpoint, arrays=arrays)


def _chunks(parts: Iterable[memoryview]) -> Iterator[bytes]:
    chunk = bytearray()
    for part in parts:
        while len(part):
            room = _CHUNK_BYTES - len(chunk)
            chunk += part[:room]
            part = part[room:]
            if len(chunk) == _CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
    if chunk:
        yield bytes(chunk)


def read_pointer(metadata: str | None, topic_partitions: int) -> Pointer:
    """The pointer in a commit's metadata. The checkpoints topic has `topic_partitions`."""
    try:
        pointer = msgspec.json.decode(metadata or "", type=Pointer)
    except msgspec.DecodeError:
        raise UnusableState("offsets_reset", "its offset was set from outside ranwatch") from None
    if not 1 <= pointer.version <= FORMAT_VERSION:
        raise UnusableState(
            "checkpoint_unfit", f"its checkpoint has format version {pointer.version}"
        )
    if pointer.partition >= topic_partitions:
        raise UnusableState("checkpoint_gone", "its checkpoint was in another topic")
    return pointer


class Checkpoints:
    def __init__(self, kafka: KafkaSettings, group: str) -> None:
        self._kafka = kafka
        self._topic = kafka.checkpoints_topic
        self._group = group
        self._sender = Sender(kafka, patience_seconds=0, report_success=True)
        self._in_flight = 0  # bytes

    def write(
        self, checkpoints: Iterable[tuple[int, Checkpoint]], topic_partitions: int, topic_id: str
    ) -> list[Pointer]:
        """Takes each input partition's number and checkpoint. Returns once Kafka has confirmed all.

        The checkpoints topic has `topic_partitions`. `topic_id` is that of the input topic.
        """
        pointers = []
        offsets: dict[bytes | None, int | None] = {}

        def note(error: KafkaError | None, message: Message) -> None:
            self._sender.note_delivery(error, message)
            offsets[message.key()] = message.offset()

        for number, checkpoint in checkpoints:
            key = f"{self._group}/{self._kafka.topic}/{number}/{uuid.uuid4().hex}"
            pointer = Pointer(  # the zeros are filled in once it is sent
                version=FORMAT_VERSION,
                key=key,
                chunks=0,
                crc32=0,
                partition=number % topic_partitions,
                offset=0,
                topic_id=topic_id,
                forwarded_offset=checkpoint.inbox.next_offset,
            )
            pointers.append(self._send(pointer, encode(checkpoint), note))
            del checkpoint  # before the next partition's is made
        self.flush()
        # A repeated send can be confirmed with no offset; the reader then searches from the start.
        return [
            msgspec.structs.replace(pointer, offset=max(offsets[pointer.keys()[0]] or 0, 0))
            for pointer in pointers
        ]

    def _send(self, pointer: Pointer, parts: Iterable[memoryview], note: Callable) -> Pointer:
        """Gives the pointer its number of chunks and its checksum."""
        chunks = crc32 = 0
        for chunk in _chunks(parts):
            key = pointer.key_of(chunks)
            chunks += 1
            self._sender.send(
                self._topic, [key], [chunk], partition=pointer.partition, on_delivery=note
            )
            crc32 = zlib.crc32(chunk, crc32)
            self._in_flight += len(chunk)
            if self._in_flight >= _BYTES_IN_FLIGHT:
                self.flush()
        return msgspec.structs.replace(pointer, chunks=chunks, crc32=crc32)

    def read(self, pointer: Pointer) -> bytes:
        """Reads only the checkpoint's own range of offsets, however long the history is."""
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
                raise UnusableState("checkpoint_gone", "its checkpoint has expired or was deleted")
        payload = b"".join(map(chunks.pop, keys))
        if zlib.crc32(payload) != pointer.crc32:
            raise UnusableState("checkpoint_damaged", "its checkpoint does not match its checksum")
        return payload

    def delete(self, pointer: Pointer) -> None:
        """Lets compaction delete a checkpoint that no commit points to."""
        tombstones = [None] * pointer.chunks
        self._sender.send(self._topic, pointer.keys(), tombstones, partition=pointer.partition)

    def flush(self) -> None:
        self._sender.flush()
        self._in_flight = 0
