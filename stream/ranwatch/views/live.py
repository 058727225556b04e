"""The demo's view of a running worker: rates, regimes and anomalies by cell, and incidents."""

import time
from collections import deque
from dataclasses import dataclass

import numpy as np
from rich.box import SIMPLE_HEAD
from rich.console import Group
from rich.table import Table
from rich.text import Text

from ranwatch.events import Incident
from ranwatch.metrics.exporter import Metrics
from ranwatch.metrics.totals import COLUMNS
from ranwatch.terminal import printable
from ranwatch.views import incidents as incident_views

_COLOURS = ("blue", "green", "cyan", "magenta", "yellow", "white", "dark_orange", "purple")
_BAR = 24
_RECENT_SECONDS = 3
_MOST_CELLS = 10
_MOST_INCIDENTS = 3


@dataclass(frozen=True)
class CellRates:
    name: str
    ues: int
    records_per_second: float
    anomalous: float  # share of records
    regimes: np.ndarray  # share of full windows, by regime


class LiveView:
    def __init__(self, metrics: Metrics, title: str) -> None:
        self._metrics = metrics
        self._title = title
        self._history: deque[tuple[float, dict[str, np.ndarray]]] = deque([(time.monotonic(), {})])
        self._cells: list[CellRates] = []

    def sample(self) -> None:
        now = time.monotonic()
        while len(self._history) > 1 and now - self._history[1][0] >= _RECENT_SECONDS:
            self._history.popleft()
        then, before = self._history[0]
        totals = dict(zip(*self._metrics.totals.cells(), strict=True))
        self._history.append((now, totals))
        self._cells = []
        for name, row in totals.items():
            recent = row - before.get(name, 0)
            records = recent[COLUMNS["records"]].sum()
            regimes = recent[COLUMNS["regimes"]][: len(self._metrics.manifest.regimes)]
            gauges = self._metrics.cells.get(name)
            self._cells.append(
                CellRates(
                    printable(name),
                    gauges.active_ues if gauges else 0,
                    records / (now - then),
                    recent[COLUMNS["anomalies"]].sum() / max(records, 1),
                    regimes / max(regimes.sum(), 1),
                )
            )
        worst = sorted(self._cells, key=lambda cell: -cell.anomalous)[:_MOST_CELLS]
        self._cells = sorted(worst, key=lambda cell: cell.name)

    def screen(self, incidents: list[Incident]) -> Group:
        cells = Table(
            "cell", "UEs", "records/s", "anomalous", "regimes", box=SIMPLE_HEAD, pad_edge=False
        )
        for cell in self._cells:
            widths = np.diff(np.rint(np.cumsum(cell.regimes) * _BAR), prepend=0).astype(int)
            cells.add_row(
                Text(cell.name),
                str(cell.ues),
                f"{cell.records_per_second:,.0f}",
                Text(f"{cell.anomalous:.1%}", "bold red" if cell.anomalous > 0.02 else ""),
                Text.assemble(*(("█" * width, _colour(k)) for k, width in enumerate(widths))),
            )
        legend = [
            Text.assemble((" ██ ", _colour(k)), printable(regime.description), no_wrap=True)
            for k, regime in enumerate(self._metrics.manifest.regimes)
        ]
        shown = incident_views.headline(incidents)[:_MOST_INCIDENTS]
        table = incident_views.table(shown, incidents, "%H:%M:%S")
        title = Text(printable(self._title), "bold")
        return Group(title, cells, table if shown else Text(" No incident yet.\n", "dim"), *legend)

    def lines(self) -> list[str]:
        return [
            f"cell {cell.name}: {cell.ues} UEs, {cell.records_per_second:,.0f} records/s, "
            f"{cell.anomalous:.1%} anomalous, regimes "
            + " ".join(f"{share:.0%}" for share in cell.regimes)
            for cell in self._cells
        ]

    def summary(self, sent: int, incidents: list[Incident]) -> str:
        names, rows = self._metrics.totals.cells()
        records, anomalies = (
            int(rows[:, COLUMNS[name]].sum()) for name in ("records", "anomalies")
        )
        of_cells = sum(incident.ue is None for incident in incidents)
        return (
            f"Summary: {sent:,} records sent, {records:,} scored in {len(names)} cells, "
            f"{anomalies:,} anomalous. Incidents: {of_cells} of a cell, "
            f"{len(incidents) - of_cells} of a UE."
        )


def _colour(regime: int) -> str:
    return _COLOURS[regime % len(_COLOURS)]
