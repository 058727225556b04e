"""What happens in the month, and how the pages are compared with it."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from ranwatch.simulator import KPIS, Simulation, SimulationSettings

PERIOD, TIMEZONE, DAYS, FAULTS = "15min", "Europe/Berlin", 30, 30
HOUR_MS, DAY_MS = 3_600_000, 86_400_000
UPGRADE_DB = 8
_WHOLE_CELL_KINDS = "interference,congestion,outage,power_loss,transport_delay,sleeping_cell"


@dataclass(frozen=True)
class Stretch:
    cell: str
    start: int
    end: int

    def holds(self, records):
        return (np.array(records.cell) == self.cell) & self.has(records.ts)

    def has(self, ts):
        return (self.start <= ts) & (ts < self.end)


class Month:
    """Six unlike cells with days and nights, weekends, drift, speed tests, crowds and a change of
    the clocks. A seventh cell starts on day 10, and the mix of traffic shifts on day 20."""

    def __init__(self, seed):
        self._seed = seed
        self.settings = SimulationSettings(
            seconds=DAYS * DAY_MS / 1000,
            cells=6,
            seed=seed,
            period=PERIOD,
            start="2026-03-04",
            timezone=TIMEZONE,
            unlike_cells=True,
            daily=True,
            weekends=True,
            drift_db=3,
            new_cell_after="10d",
            speed_test_every="6h",
            crowd_every="4d",
            traffic_shift_after="20d",
            fault_kinds=_WHOLE_CELL_KINDS,
            fault_every="3d",
        )
        self._faulty = Simulation(self.settings)
        self._healthy = Simulation(replace(self.settings, faults=False))
        self.period_ms, self.new_cell = int(self._faulty.period_ms), self._faulty.cells[-1]
        self.start = int(next(self._healthy.batches()).ts[0])
        self.end = self.start + DAYS * DAY_MS
        # The cell is off for two hours, and then sends with little power for two more.
        self.maintenance = Stretch("c2", self.at(6, 9), self.at(6, 13))
        # The new software reports a lower SINR, for good.
        self.upgrade = Stretch("c1", self.at(14, 10), self.end)

    def at(self, day, hour=0):
        return self.start + day * DAY_MS + hour * HOUR_MS

    @cached_property
    def faults(self):
        """Drawn from the simulator's faults of whole cells, whatever their strength.

        None is on the first day, or where it could not page: in the maintenance, or in the hours in
        which the upgrade's own incident is open.
        """
        busy = self.maintenance, replace(self.upgrade, end=self.upgrade.start + DAY_MS)
        possible = [
            fault
            for fault in self._faulty.faults
            if fault.whole_cell and self.at(1) <= fault.start_ts and fault.end_ts < self.end
            if not any(
                it.cell == fault.cell and it.start < fault.end_ts and fault.start_ts < it.end
                for it in busy
            )
        ]
        drawn = np.random.default_rng(self._seed).choice(len(possible), FAULTS, replace=False)
        return [possible[number] for number in sorted(drawn)]

    def batches(self):
        sinr, rsrp = KPIS.index("sinr"), KPIS.index("rsrp")
        off = replace(self.maintenance, end=self.maintenance.start + 2 * HOUR_MS)
        for records, faulty in zip(self._healthy.batches(), self._faulty.batches(), strict=True):
            assert records.ue == faulty.ue
            for fault in self.faults:
                rows = Stretch(fault.cell, fault.start_ts, fault.end_ts).holds(records)
                records.values[rows] = faulty.values[rows]
            records.values[np.ix_(self.maintenance.holds(records), [sinr, rsrp])] -= 20
            records.values[self.upgrade.holds(records), sinr] -= UPGRADE_DB
            yield replace(records[np.flatnonzero(~off.holds(records))], label=None)

    def steps(self, hours):
        """The batches of so many hours at a time, with the time at which those end."""

        def parts():
            for records in self.batches():
                step = (records.ts - self.start) // (hours * HOUR_MS)
                for number in np.unique(step).tolist():
                    yield number, records[np.flatnonzero(step == number)]

        for number, group in groupby(parts(), key=lambda part: part[0]):
            yield [records for _, records in group], self.at(0, (number + 1) * hours)

    def delays(self, pages):
        """For each fault, the ms until a page opened while it lasted, or None."""
        return [
            min(
                (
                    page["ts"] - fault.start_ts
                    for page in pages
                    if page["cell"] == fault.cell and fault.start_ts <= page["ts"] < fault.end_ts
                ),
                default=None,
            )
            for fault in self.faults
        ]

    def upgrade_page(self, pages):
        of_cell = [it for it in pages if it["cell"] == self.upgrade.cell]
        first_day = replace(self.upgrade, end=self.upgrade.start + DAY_MS)
        return next((page for page in of_cell if first_day.has(page["ts"])), None)

    def false_pages(self, pages):
        """All with no fault behind them, but the one for the upgrade. One in maintenance counts."""
        return [
            page
            for page in pages
            if page is not self.upgrade_page(pages)
            if not any(
                page["cell"] == it.cell and page["since"] < it.end_ts and page["ts"] >= it.start_ts
                for it in self.faults
            )
        ]

    @property
    def cell_weeks(self):
        return (self.settings.cells * DAYS + DAYS - 10) / 7
