"""The messages of the topic through which workers forward input to each other."""

import msgspec
from confluent_kafka import Message
from msgspec import Struct

from ranwatch.actions import now_ms

FORMAT_VERSION = 1


class Forwarded(Struct, array_like=True, gc=False):
    """A message of the input topic."""

    partition: int
    offset: int
    sent_ms: int  # its Kafka timestamp
    key: bytes | None
    value: bytes
    cells: dict[str, str]  # those to take from it, each with the name that it is scored under


class Progress(Struct, array_like=True, gc=False):
    """How far an input partition has been forwarded."""

    partition: int
    until_ms: int  # all that was sent before this
    is_keeping_up: bool


class Envelope(Struct):
    home: int  # the partition that is to score them
    partitions: int  # that the input topic has
    messages: list[Forwarded]
    progress: list[Progress]
    asks: bool  # for every partition's progress
    version: int = FORMAT_VERSION


def sent_ms(message: Message) -> int:
    """A timestamp in the future would hold its message back until then."""
    return min(message.timestamp()[1], now_ms())


encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Envelope).decode


def decode(payload: bytes | None) -> Envelope | None:
    """None for another program's message."""
    try:
        envelope = _decode(payload or b"")
    except (msgspec.DecodeError, UnicodeError):
        return None
    return envelope if envelope.version == FORMAT_VERSION else None
