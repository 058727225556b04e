"""Remembers at which recent times each series has reported, in a few hundred bytes.

The time in which a record may be late is cut into *moments*, with one bit for each. A record whose
moment is not marked has certainly not been seen. Digests of a few records are kept too: a resend
repeats those records, and a feed whose clock was set back does not.
"""

from typing import Any

import numpy as np

from ranwatch.engine.compiled import compiled, inlined

MOMENTS = 3_000  # in the allowed lateness: 10 ms each for a fast feed
SPAN = 48  # moments. The first record of each span is sampled.
_WORDS, _SPANS = 48, 64
_BITS = 64 * _WORDS
_DIGEST_MASK = 2**16 - 1
COVERAGE = np.dtype(
    [
        ("moments", "i8", _WORDS),  # a ring of bits
        ("digests", "u2", _SPANS),  # a ring
        ("forgotten", "i8"),  # the latest timestamp that is no longer remembered exactly
        ("heard", "i8"),  # when its last record arrived, by its cell's clock
    ]
)


@compiled
def start(coverage: Any, is_unknown: bool) -> None:
    """If the series' past `is_unknown`, any earlier record may have been seen."""
    for word in range(_WORDS):
        coverage.moments[word] = -1 if is_unknown else 0
    for span in range(_SPANS):
        coverage.digests[span] = 0


@inlined
def advance(coverage: Any, newest: int, moment: int) -> None:
    """Empties the moments after `newest`, up to this one."""
    at = max(newest + 1, moment + 1 - _BITS)
    while at <= moment:
        count = min(64 - at % 64, moment + 1 - at)
        bits = -1 if count == 64 else ((1 << count) - 1) << at % 64
        coverage.moments[at % _BITS // 64] &= ~bits
        at += count


@inlined
def mark(coverage: Any, moment: int) -> None:
    coverage.moments[moment % _BITS // 64] |= 1 << moment % 64


@compiled
def is_marked(coverage: Any, moment: int) -> bool:
    return bool(coverage.moments[moment % _BITS // 64] >> moment % 64 & 1)


@compiled
def opens_span(coverage: Any, moment: int) -> bool:
    """Whether the record at this moment was the one to sample."""
    earlier = moment - moment % SPAN
    while earlier < moment and not is_marked(coverage, earlier):
        earlier += 1
    return earlier == moment


@compiled
def sample(coverage: Any, moment: int, ts: int, bits: np.ndarray) -> None:
    """`bits` are the record's values, viewed as integers."""
    coverage.digests[moment // SPAN % _SPANS] = _digest(ts, bits)


@compiled
def is_sampled(coverage: Any, moment: int, ts: int, bits: np.ndarray) -> bool:
    return bool(coverage.digests[moment // SPAN % _SPANS] == _digest(ts, bits))


@compiled
def _digest(ts: int, bits: np.ndarray) -> int:
    digest = ts
    for value in bits:
        digest = (digest ^ digest >> 32 ^ value) * 0x2545F4914F6CDD1D
    return digest >> 48 & _DIGEST_MASK
