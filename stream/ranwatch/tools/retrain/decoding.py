"""Messages to records, for a model's KPIs or, before there is a model, for all that are sent."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ranwatch import limits
from ranwatch.bundle.manifest import Columns
from ranwatch.codecs.wire import Decoded, Decoder
from ranwatch.records import Records


class FeedDecoder:
    """If it `discovers`, `kpis` grows with each new name in the feed."""

    def __init__(self, kpis: Sequence[str], columns: Columns, discovers: bool) -> None:
        self.kpis, self.columns, self.discovers = list(kpis), columns, discovers
        self._decoder = Decoder([] if discovers else kpis, columns)

    def decode(self, payloads: Sequence[Any]) -> Decoded:
        if not self.discovers:
            return self._decoder.decode(payloads)
        batches, refusals, ignored = self._decoder.decode_all_kpis(payloads)
        names = dict.fromkeys([*self.kpis, *(name for batch in batches for name in batch.kpis)])
        self.kpis = list(names)[: limits.KPIS]
        column = {name: number for number, name in enumerate(self.kpis)}
        parts = [batch.records for batch in batches]
        values = np.full((sum(map(len, parts)), len(self.kpis) + 1), np.nan)  # and the excess
        start = 0
        for kpis, part, _ in batches:
            rows = slice(start, start := start + len(part))
            values[rows, [column.get(name, -1) for name in kpis]] = part.values
        none = np.zeros(0, np.int64)
        records = Records(
            np.concatenate([none, *(part.ts for part in parts)]),
            [cell for part in parts for cell in part.cell],
            [ue for part in parts for ue in part.ue],
            values[:, :-1],
            np.concatenate([none, *(part.heartbeat for part in parts)]).astype(bool),
        )
        message = np.concatenate([none, *(batch.message for batch in batches)])
        return Decoded(records, message, refusals, ignored)
