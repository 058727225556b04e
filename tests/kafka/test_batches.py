from confluent_kafka import Message
from hypothesis import given
from hypothesis import strategies as st

from ranwatch.kafka.batches import Batches, passes


class Fetches:
    """A consumer whose messages come in bursts of several fetches. A wait spans one burst."""

    def __init__(self, *bursts):
        self.bursts = [[[Message(value=b"x")] * size for size in burst] for burst in bursts]
        self.ready, self.coming, self.now = [], [], 0

    def poll(self, seconds):
        if not self.coming:
            self.coming, self.now = self.bursts.pop(0), self.now + 0.02
        self.ready += self.coming.pop(0)
        return self.ready.pop(0)

    def consume(self, count, seconds):
        while seconds and self.coming and len(self.ready) < count:
            self.ready += self.coming.pop(0)
        taken, self.ready = self.ready[:count], self.ready[count:]
        return taken


def test_a_burst_of_several_fetches_becomes_one_batch_once_its_size_is_known(monkeypatch):
    client, take = Fetches([2, 3, 5], [2, 3, 5], [2, 3], [2, 3, 5]), Batches().take
    monkeypatch.setattr("ranwatch.kafka.batches.monotonic", lambda: client.now)
    sizes = []
    while client.bursts or client.coming:
        sizes.append(len(take(client)))
    assert sizes == [2, 3, 5, 10, 5, 10]


@given(st.lists(st.sampled_from([0, 200, 2**19]), max_size=20))
def test_passes_keep_every_message_in_order_and_split_only_large_batches(sizes):
    messages = [Message(value=bytes(size)) for size in sizes]
    parts = passes(messages)
    assert [id(it) for part in parts for it in part] == list(map(id, messages))
    assert all(parts)
    if sum(sizes) < 2**20:
        assert len(parts) <= 1
    if sum(sizes) > 2**21:
        assert len(parts) > 1
