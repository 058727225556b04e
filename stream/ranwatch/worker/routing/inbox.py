"""Merges what the input partitions have forwarded to one home, in the order that it was sent.

What comes out depends only on the envelopes and their order, so a crash does not change it.
"""

from msgspec import Struct

from ranwatch.worker.routing.envelopes import Envelope, Forwarded, Progress


class Inbox(Struct):
    next_offset: int = 0  # in the topic of forwarded messages
    partitions: int = 0  # of the input
    progress: dict[int, Progress] = {}  # by input partition
    taken: dict[str, dict[int, int]] = {}  # the last offset, by cell and input partition
    held: list[Forwarded] = []

    @property
    def until_ms(self) -> int:
        """Every partition has forwarded what was sent before this."""
        if len(self.progress) < self.partitions:
            return 0
        return min((progress.until_ms for progress in self.progress.values()), default=0)

    @property
    def is_behind(self) -> bool:
        """Whether some input partition has a backlog, which may hold this home's records."""
        return not all(progress.is_keeping_up for progress in self.progress.values())

    def add(self, envelope: Envelope) -> list[Forwarded]:
        """Returns the messages that are now due."""
        before = self.until_ms
        self.partitions = max(self.partitions, envelope.partitions)
        for progress in envelope.progress:
            earlier = self.progress.get(progress.partition, progress)
            progress.until_ms = max(progress.until_ms, earlier.until_ms)
            self.progress[progress.partition] = progress
        new = list(filter(self._take_new_cells, envelope.messages))
        if (until_ms := self.until_ms) > before:
            new, self.held = self.held + new, []
        self.held += [message for message in new if message.sent_ms >= until_ms]
        return [message for message in new if message.sent_ms < until_ms]

    def _take_new_cells(self, message: Forwarded) -> bool:
        """Leaves out what was forwarded before: a worker repeats its work after a crash."""
        for sent_as, cell in list(message.cells.items()):
            offsets = self.taken.setdefault(cell, {})
            if message.offset > offsets.get(message.partition, -1):
                offsets[message.partition] = message.offset
            else:
                del message.cells[sent_as]
        return bool(message.cells)
