"""How input is taken from a consumer: in batches whose size follows the load."""

import time

from confluent_kafka import Consumer, Message

BATCH = 4096
CONSUMER_CONFIG = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "isolation.level": "read_committed",
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 5,  # the default of a second drains a backlog in fits
    "fetch.error.backoff.ms": 100,
    "queued.min.messages": 4 * BATCH,
    "queued.max.messages.kbytes": 16_384,
    "max.partition.fetch.bytes": 2**19,  # compressed; it bounds the memory that a backlog takes
    "fetch.max.bytes": 2**21,
}
# A broker answers a waiting fetch as soon as one partition has news, and the rest of that period's
# reports follow in the next. Waiting for them is quicker than a second pass of the engine.
_GATHER_SECONDS = 0.0007


def take(client: Consumer) -> list[Message]:
    """All that is ready, so batches grow with the lag. If nothing is, it waits briefly."""
    if messages := client.consume(BATCH, 0):
        return messages
    if (first := client.poll(0.1)) is None:
        return []
    time.sleep(_GATHER_SECONDS)
    return [first, *client.consume(BATCH - 1, 0)]
