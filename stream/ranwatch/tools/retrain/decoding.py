"""Messages to records, for a model's KPIs or, before there is a model, for all that are sent."""

from collections.abc import Sequence
from typing import Any

from ranwatch import limits
from ranwatch.bundle.manifest import Columns
from ranwatch.codecs.conversion import merged
from ranwatch.codecs.wire import Decoded, Decoder


class FeedDecoder:
    """If it `discovers`, `kpis` grows with each new name in the feed."""

    def __init__(self, kpis: Sequence[str], columns: Columns, discovers: bool) -> None:
        self.kpis, self.columns, self.discovers = list(kpis), columns, discovers
        self._decoder = Decoder([] if discovers else kpis, columns)

    def decode(self, payloads: Sequence[Any]) -> Decoded:
        if not self.discovers:
            return self._decoder.decode(payloads)
        tables, refusals, ignored = self._decoder.tables(payloads)
        usable = [table for table in tables if len(table.errors) < len(table.records)]
        names = dict.fromkeys([*self.kpis, *(name for table in usable for name in table.kpis)])
        self.kpis = list(names)[: limits.KPIS]
        return Decoded(*merged(usable, self.kpis), refusals, ignored)
