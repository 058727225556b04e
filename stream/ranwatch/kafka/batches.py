"""How input is taken from a consumer: in batches whose size follows the load."""

from collections import deque
from time import monotonic

from confluent_kafka import Consumer, Message

BATCH = 4096
CONSUMER_CONFIG = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "isolation.level": "read_committed",
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 5,  # the default of a second would pause while it reads a backlog
    "fetch.error.backoff.ms": 100,
    "queued.min.messages": 4 * BATCH,
    "queued.max.messages.kbytes": 16_384,
    "max.partition.fetch.bytes": 2**19,  # compressed; it bounds the memory that a backlog takes
    "fetch.max.bytes": 2**21,
}
_GATHER_SECONDS = 0.003
_BURST_SECONDS = 0.008  # a message that comes later than this after the first starts a new burst
_MOST_GATHERED_BYTES = 2**16  # compared with this much work, the fixed cost of a pass is small
_PASS_BYTES = 2**20  # a larger pass outgrows the processor's cache, and is a fifth slower


class Batches:
    """Takes all that is ready, so batches grow with the lag. If nothing is, it waits briefly.

    A period's reports come as a burst, in several fetches, since a broker answers as soon as one
    partition has messages. Waiting for the rest is cheaper than a second pass of the engine. So
    after a pause it waits for as many messages as the last bursts had, but only for a moment.
    """

    def __init__(self) -> None:
        self._bursts = deque([0], 3)  # the messages in each; the last may still grow
        self._start = 0.0  # of the last

    def take(self, client: Consumer) -> list[Message]:
        if not (messages := client.consume(BATCH, 0)):
            if (first := client.poll(0.1)) is None:
                return []
            expected = max(self._bursts)
            if (now := monotonic()) - self._start > _BURST_SECONDS:
                self._start = now
                self._bursts.append(0)
            most = min(_MOST_GATHERED_BYTES // max(len(first), 1), BATCH // 2)
            messages = [first]
            if (count := min(expected - self._bursts[-1], most) - 1) > 0:
                messages += client.consume(count, _GATHER_SECONDS)
            messages += client.consume(BATCH - len(messages), 0)
        self._bursts[-1] += len(messages)
        return messages


def passes(messages: list[Message]) -> list[list[Message]]:
    """A batch in equal parts, each of a good size to decode and score at once."""
    step = len(messages) // 64 + 1  # a sample tells the size well enough
    parts = step * sum(map(len, messages[::step])) // _PASS_BYTES + 1
    size = len(messages) // parts + 1
    return [messages[start : start + size] for start in range(0, len(messages), size)]
