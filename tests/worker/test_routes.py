from random import Random

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from ranwatch import limits
from ranwatch.worker.partition import Partition
from ranwatch.worker.routing.envelopes import Envelope, Forwarded, Progress
from ranwatch.worker.routing.forwarding import Forwarding
from ranwatch.worker.routing.inbox import Inbox
from ranwatch.worker.routing.outbox import Outbox
from ranwatch.worker.routing.routes import NO_KEY, Claim, Naming, Routes


def routes_after(*sightings):
    """Each is a cell, a partition, and the topic's number of partitions."""
    routes = Routes()
    for sighting in sightings:
        if claim := routes.claim(*sighting):
            routes.add(claim)
    return routes


def test_a_cell_stays_where_it_was_first_seen():
    routes = routes_after(("a", 2, 3), ("b", 2, 3), ("a", 2, 3), ("b", 0, 3), ("c", NO_KEY, 3))
    assert (routes.by_cell["a"].home, routes.by_cell["b"].home) == (2, 2)
    assert routes.scattered == {"b", "c"}


def test_of_two_workers_that_claim_a_cell_at_once_the_first_in_the_log_wins():
    routes = Routes()
    for claim in (Claim("a", 1, 1, 3), Claim("a", 2, 2, 3)):
        routes.add(claim)
    assert (routes.by_cell["a"].home, routes.scattered) == (1, {"a"})


def test_added_partitions_move_a_keyed_cell_and_leave_a_scattered_one_at_home():
    routes = routes_after(("a", 1, 3), ("b", 1, 3), ("b", 2, 3), ("a", 5, 6), ("b", 5, 6))
    assert (routes.by_cell["a"].home, routes.by_cell["b"].home, routes.scattered) == (5, 1, {"b"})


def test_a_name_that_was_given_without_knowing_of_a_rival_is_void():
    routes = Routes()
    for key in (b"a", b"b"):
        routes.add(Naming("1", key, "1", 0, rivals=0))
    assert list(routes.namings["1"]) == [b"a"]


def test_a_flood_of_cell_names_fills_no_memory(monkeypatch):
    monkeypatch.setattr(limits, "ROUTED_CELLS", 5)
    assert len(routes_after(*((str(n), 0, 3) for n in range(50))).by_cell) == 5


def message(partition, offset, sent_ms, cells="c", value=b""):
    return Forwarded(partition, offset, sent_ms, None, value, {cell: cell for cell in cells})


@given(st.integers(0, 2**32))
def test_an_inbox_gives_each_message_once_in_the_order_of_sending_through_crashes(seed):
    random, inbox, given_out = Random(seed), Inbox(), []
    logs = [sorted(random.sample(range(1, 100), random.randrange(20))) for _ in range(3)]
    positions = dict.fromkeys(range(3), 0)
    while positions:
        source = random.choice(list(positions))
        start = random.randint(0, positions[source]) if random.random() < 0.2 else positions[source]
        log, end = logs[source], start + random.randrange(5)
        sent = [message(source, at, log[at]) for at in range(start, min(end, len(log)))]
        until_ms = log[end] if end < len(log) else 100
        due = inbox.add(Envelope(0, 3, sent, [Progress(source, until_ms, True)], False))
        given_out += sorted(it.sent_ms for it in due)
        inbox = msgspec.msgpack.decode(msgspec.msgpack.encode(inbox), type=Inbox)
        positions[source] = end
        if end >= len(log):
            del positions[source]
    assert given_out == sorted(time for log in logs for time in log)


def test_a_repeat_still_gives_the_cells_that_were_not_forwarded_before():
    inbox, progress = Inbox(), [Progress(0, 100, True)]
    inbox.add(Envelope(0, 1, [message(0, 7, 1, "a")], progress, False))
    (due,) = inbox.add(Envelope(0, 1, [message(0, 7, 1, "ab")], progress, False))
    assert due.cells == {"b": "b"}


def test_an_end_that_was_seen_before_the_worker_was_held_up_does_not_count_as_now(rig, monkeypatch):
    partition_counts = {rig.kafka.topic: 1}
    forwarding, until = Forwarding(rig.kafka, rig.sender, None, b"", partition_counts), []
    monkeypatch.setattr(forwarding.outbox, "note_read", lambda _, ms: until.append(ms))
    for now in (100_000, 100_100, 110_000, 110_100):
        monkeypatch.setattr("ranwatch.worker.routing.forwarding.now_ms", lambda now=now: now)
        forwarding.report([Partition(0, 0)], at_end=[0])
    assert until[1:] == [99_850, 100_050, 109_850]


def test_only_a_partition_that_is_far_ahead_of_the_slowest_waits(rig):
    outbox = Outbox(rig.sender, rig.kafka.forwarded_topic, b"", 3, 3)
    for offset in range(50):
        outbox.add(0, message(1, offset, 1000 + offset, value=bytes(2**17)))
    outbox.note_read(1, 1049)
    assert [outbox.is_too_far_ahead(1, until_ms) for until_ms in (0, 1010, 1030)] == [1, 1, 0]
