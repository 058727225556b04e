"""Whether a worker reads each partition as fast as it grows. Only then does silence count."""


class KeepingUp:
    def __init__(self) -> None:
        self._ends: dict[int, int] = {}  # each partition's end at the last tick, if it was known

    def check(self, partition: int, position: int, end: int) -> bool:
        """Whether it has reached the end of the tick before. A negative `end` is not known yet."""
        before = self._ends.pop(partition, end)
        if end >= 0:
            self._ends[partition] = end
        return end >= 0 and position >= before
