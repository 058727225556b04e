"""Chooses between small and large fetches.

librdkafka decompresses a whole fetch before it hands over any message, and zstd input can grow
30,000 times. Only the size of a fetch bounds that memory. But small fetches cost a round trip for
nearly every batch, which a fast feed or a distant broker cannot afford.

So each assignment starts with small fetches, and changes to large ones only when it needs them and
the input has been ordinary for a while. If a large fetch then exhausts the memory, the next owner
starts with small ones again, and gets past that input.
"""

from confluent_kafka import Message

# The broker sends one whole batch even if that is larger. The client needs both limits lowered.
SMALL_FETCHES = {"fetch.max.bytes": 4096, "message.max.bytes": 4096}
TRIAL_SECONDS = 10  # twice the default time between commits, so it reaches past a crash
_FAST_FEED = 400_000  # bytes a second, decompressed
_LONG_LAG = 500  # messages
_SUSPECT_BYTES = 2**23  # decompressed, in one batch of messages


class FetchTrial:
    """A stretch of time with small fetches. Times are monotonic seconds."""

    def __init__(self, now: float) -> None:
        self._start, self._bytes = now, 0

    def note(self, messages: list[Message], now: float) -> None:
        self._bytes += (size := sum(map(len, messages)))
        if size > _SUSPECT_BYTES:
            self._start, self._bytes = now, 0

    def is_over(self, now: float) -> bool:
        return now - self._start >= TRIAL_SECONDS

    def needs_large_fetches(self, lag: int) -> bool:
        return lag > _LONG_LAG or self._bytes > _FAST_FEED * TRIAL_SECONDS
