import json

from ranwatch.codecs.wire import Decoder
from ranwatch.worker.keys import check_keys


def judged(messages, known, elsewhere=None):
    """The cells kept and the refusals, of messages that each hold a key and cells' heartbeats."""
    payloads = [json.dumps([{"ts": 5, "cell": c} for c in cells]).encode() for _, cells in messages]
    keys = [key for key, _ in messages]
    decoded = check_keys(
        Decoder(["x"]).decode(payloads), keys, [0] * len(keys), {0: known, 1: elsewhere or {}}
    )
    return decoded.records.cell, [refusal[:2] for refusal in decoded.refusals]


def test_several_cells_may_share_a_key_such_as_their_gnbs_name():
    known = {}
    for _ in range(2):
        assert judged([(b"gnb", "ab"), (None, ""), (b"gnb", "a")], known) == (["a", "b", "a"], [])


def test_a_cell_keeps_its_first_key_in_every_partition_of_the_worker():
    messages = [(b"1", "a"), (b"2", "a"), (None, "a"), (b"2", "b")]
    refusals = [(1, "varying_key"), (2, "no_key"), (3, "varying_key")]
    assert judged(messages, {}, {"b": b"1"}) == (["a"], refusals)


def test_a_stray_key_cannot_lock_out_the_cells_own_name():
    assert judged([(b"stray", "a"), (b"a", "a"), (b"stray", "a")], {})[1] == [(2, "varying_key")]
