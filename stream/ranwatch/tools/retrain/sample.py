"""A bounded sample of a feed's last weeks. It holds numbers in place of UE ids.

A feed that fits is kept whole. A larger one is thinned out in blocks: all the records of one cell
for a stretch of time that is several windows long. Each block has a priority that follows from its
cell and its time alone, and those below `share` are kept. So each record is as likely to be kept as
any other, and windows and cell summaries stay intact.
"""

import zlib
from collections.abc import Sequence

import msgspec
import numpy as np

from ranwatch.codecs.columns import factorised
from ranwatch.records import Records

# This layout is stored: a change needs a new version in `sample_file`.
ROW = np.dtype(
    [
        ("ts", "<i8"),
        ("sent", "<i8"),  # Kafka's timestamp on the message, in epoch milliseconds
        ("added", "<u4"),  # epoch seconds
        ("cell", "<u4"),  # a position in `SampleHeader.cells`
        ("ue", "<i8"),  # a serial number, or 0 for the cell's own series
        ("flags", "u1"),
    ]
)
HEARTBEAT, INCIDENT, MAINTENANCE, OUTDATED = 1, 2, 4, 8  # the flags
LEFT_OUT = INCIDENT | MAINTENANCE | OUTDATED

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread a cell's kept blocks evenly over time
_BLOCK_WINDOWS, _FEWEST_BLOCK_WINDOWS, _BLOCK_MS = 8, 3, 30_000
_FEWEST_BLOCKS = 16  # of the busiest cell must fit
_FILL = 0.9  # of the limit, after thinning
_FEWEST_PERIODS = 250  # are kept, or a daily feed would never give enough data
_CLOCK_RECORDS = 51
_PERIOD_RECORDS = 200_000


class SampleHeader(msgspec.Struct, kw_only=True):
    kpis: list[str] = []
    cells: list[str] = []
    seen: int = 0  # records and heartbeats, kept or not
    last_ts: list[int] = []  # of the records that were seen last
    share: float = 1.0
    share_set_at: int = 0  # in the feed's time
    block_ms: int = 0  # set when the feed is first thinned out


class FeedSample:
    def __init__(self, most_bytes: float, most_age_ms: float) -> None:
        self._most_bytes, self._most_age_ms = most_bytes, most_age_ms
        self.age_ms = most_age_ms  # the limit in force
        self.window = 1  # of the model that will be trained
        self.restore(SampleHeader(), np.zeros(0, ROW), np.zeros((0, 0)))

    def restore(self, header: SampleHeader, rows: np.ndarray, values: np.ndarray) -> None:
        self.header, self._parts, self._count = header, [(rows, values)], len(rows)
        self._cells = {name: number for number, name in enumerate(header.cells)}

    def __len__(self) -> int:
        return self._count

    @property
    def bytes(self) -> int:
        return self._count * self._row_bytes

    @property
    def _row_bytes(self) -> int:
        return ROW.itemsize + 8 * len(self.header.kpis)

    @property
    def now(self) -> int:
        """The feed's own time. A few wrong timestamps do not move it."""
        return int(np.median(self.header.last_ts or [0]))

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """(n,) ROW and (n, KPIs), in order of arrival. Their flags may be changed."""
        if len(self._parts) > 1:
            rows, values = map(np.concatenate, zip(*self._parts, strict=True))
            self._parts = [(rows, values)]
        return self._parts[0]

    def use_kpis(self, kpis: Sequence[str]) -> None:
        """A KPI that is new is missing in the records so far."""
        if (old := self.header.kpis) != list(kpis):
            rows, values = self.arrays()
            most = int(self._most_bytes // (ROW.itemsize + 8 * len(kpis)))
            if len(rows) > most:  # before the wider array is made
                self._thin(int(_FILL * most))
                rows, values = self.arrays()
            changed = np.full((len(rows), len(kpis)), np.nan)
            for column, name in enumerate(kpis):
                if name in old:
                    changed[:, column] = values[:, old.index(name)]
            self.header.kpis, self._parts = list(kpis), [(rows, changed)]

    def choose(self, records: Records) -> np.ndarray:
        """Counts these records as seen, and returns the positions of those to `add`."""
        header = self.header
        header.seen += len(records)
        header.last_ts = [*header.last_ts, *records.ts[-_CLOCK_RECORDS:].tolist()][-_CLOCK_RECORDS:]
        if header.share == 1 or not len(records):
            return np.arange(len(records))
        return np.flatnonzero(
            self._priorities(*factorised(records.cell), records.ts) < header.share
        )

    def add(self, records: Records, ues: np.ndarray, sent: np.ndarray, wall_seconds: float) -> None:
        """`ues` are the numbers that stand for the records' UE ids."""
        names, codes = factorised(records.cell)
        for name in names:
            if name not in self._cells:
                self._cells[name] = len(self.header.cells)
                self.header.cells.append(name)
        rows = np.zeros(len(records), ROW)
        rows["ts"], rows["sent"], rows["added"], rows["ue"] = records.ts, sent, wall_seconds, ues
        rows["cell"] = np.array([self._cells[name] for name in names], np.int64)[codes]
        rows["flags"] = records.heartbeat * HEARTBEAT
        self._parts.append((rows, records.values))
        self._count += len(rows)
        if self.bytes > self._most_bytes:
            self.trim(wall_seconds)

    def trim(self, wall_seconds: float) -> None:
        """Drops what is too old, and thins the rest out if it is near the size limit."""
        rows, header = self.arrays()[0], self.header
        self.age_ms = age = max(self._most_age_ms, _FEWEST_PERIODS * (self.period_ms() or 0))
        was_over = self.bytes > self._most_bytes
        # A feed's clock that jumps ahead does not empty the sample, and its records still expire.
        is_fresh = rows["ts"] >= min(self.now, 1000 * wall_seconds) - age
        self._keep(is_fresh & (rows["added"] >= wall_seconds - age / 1000))
        if was_over and self.bytes > _FILL * self._most_bytes:
            self._thin(int(_FILL * self._most_bytes / self._row_bytes))
        elif self.bytes < self._most_bytes / 2 and abs(self.now - header.share_set_at) > age / 2:
            header.share, header.share_set_at = min(2 * header.share, 1), self.now  # a smaller feed

    def period_ms(self) -> float | None:
        """The median time between the records of a series, lately."""
        rows = self.arrays()[0][-_PERIOD_RECORDS:]
        rows = rows[rows["flags"] & HEARTBEAT == 0]
        rows = rows[np.lexsort((rows["ts"], rows["ue"], rows["cell"]))]
        steps = np.diff(rows["ts"])[(np.diff(rows["cell"]) == 0) & (np.diff(rows["ue"]) == 0)]
        return float(np.median(steps[steps > 0])) if steps.any() else None

    def _thin(self, most: int) -> None:
        rows, header = self.arrays()[0], self.header
        if header.share == 1:
            header.block_ms = self._block_ms(most)
        priorities = self._priorities(header.cells, rows["cell"], rows["ts"])
        header.share = float(np.partition(priorities, most)[most])
        header.share_set_at = self.now
        self._keep(priorities < header.share)

    def _block_ms(self, most: int) -> int:
        rows, period_ms = self.arrays()[0], self.period_ms() or 1000
        busiest = rows["ts"][rows["cell"] == np.bincount(rows["cell"]).argmax()]
        per_period = len(busiest) / len(np.unique(busiest // period_ms))
        periods = max(_BLOCK_WINDOWS * self.window, _BLOCK_MS / period_ms)
        periods = min(periods, most / _FEWEST_BLOCKS / per_period)
        return round(period_ms * max(periods, _FEWEST_BLOCK_WINDOWS * self.window))

    def _priorities(self, names: Sequence[str], cell: np.ndarray, ts: np.ndarray) -> np.ndarray:
        keys = np.array([zlib.crc32(name.encode(errors="replace")) for name in names], np.int64)
        # Each cell's blocks begin at other times, so that a backlog is thinned out evenly too.
        block = (ts + keys[cell]) // self.header.block_ms
        return ((keys[cell] + block) % 2**24 * _GOLDEN) % 1

    def _keep(self, wanted: np.ndarray) -> None:
        if wanted.all():
            return
        rows, values = (array[wanted] for array in self.arrays())
        used, rows["cell"] = np.unique(rows["cell"], return_inverse=True)
        self.header.cells = [self.header.cells[number] for number in used.tolist()]
        self.restore(self.header, rows, values)
