"""Gives each KPI of a capture its kind, and finds the cumulative counters among them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, cast, get_args

import numpy as np

from ranwatch.codecs import names
from ranwatch.engine import groups
from ranwatch.errors import RanwatchError
from ranwatch.kpis.catalogue import CatalogueEntry, look_up
from ranwatch.kpis.signals import Kind
from ranwatch.records import Records, Series

_MOST_COMPARED = 500_000  # records: enough to tell a counter from a gauge
_FEWEST_RISES = 10
_RISES_PER_RESET = 30


class Classified(NamedTuple):
    entry: CatalogueEntry
    counter: bool


def given_kinds(
    settings: Iterable[str] | Mapping[str, str], kpis: Sequence[str]
) -> dict[str, Kind]:
    """The kinds that `--kpi-kind NAME=KIND` gives, by the capture's own names."""
    if isinstance(settings, Mapping):
        settings = [f"{name}={kind}" for name, kind in settings.items()]
    kinds = {}
    for setting in [settings] if isinstance(settings, str) else settings:
        name, _, kind = (part.strip() for part in setting.rpartition("="))
        if not name or kind.lower() not in get_args(Kind):
            raise RanwatchError(
                f"--kpi-kind {setting}: give NAME=KIND, where KIND is one of "
                f"{', '.join(get_args(Kind))}."
            )
        if (kpi := names.find(kpis, name, typed=True)) is None:
            raise RanwatchError(
                f'--kpi-kind {setting}: "{name}" does not name one KPI. '
                f"The KPIs are {', '.join(kpis)}."
            )
        kinds[kpi] = cast(Kind, kind.lower())
    return kinds


class KpiClassifier:
    """Classifies KPIs from a capture's values, which it must be given in time order."""

    def __init__(self, kpis: Sequence[str], given: Mapping[str, Kind]) -> None:
        self._kpis, self._given = kpis, given
        self.low, self.high = np.full((2, len(kpis)), np.nan)
        self._steps = np.zeros((3, len(kpis)), np.int64)  # rises, falls, and stays above zero
        self._series: dict[Series, int] = {}
        self._last = np.zeros((0, len(kpis)))
        self._compared = 0

    def add(self, records: Records) -> None:
        if records.heartbeat.any():
            records = records[np.flatnonzero(~records.heartbeat)]
        values = np.where(np.isfinite(records.values), records.values, np.nan)
        columns = values.T.copy()  # quicker to reduce
        self.low = np.fmin(self.low, np.fmin.reduce(columns, axis=1, initial=np.nan))
        self.high = np.fmax(self.high, np.fmax.reduce(columns, axis=1, initial=np.nan))
        if len(records) and self._compared < _MOST_COMPARED:
            self._compared += len(records)
            self._count_steps(zip(records.cell, records.ue, strict=True), values)

    def _count_steps(self, series: Iterable[Series], values: np.ndarray) -> None:
        known = len(self._series)
        number = np.array([self._series.setdefault(name, len(self._series)) for name in series])
        self._last = groups.grown(self._last, len(self._series))
        self._last[known:] = np.nan
        order = groups.order_by(number)
        number, values = number[order], values[order]
        first = groups.firsts(number)
        before = groups.previous(values, first, self._last[number[first]])
        self._last[number] = values
        moves = values > before, values < before, (values == before) & (values > 0)
        self._steps += np.count_nonzero(moves, axis=1)

    def result(self) -> dict[str, Classified]:
        entries = [look_up(name, self._given.get(name)) for name in self._kpis]
        rises, falls, stays = self._steps
        may_count = np.array([entry.counts for entry in entries]) & (self.low >= 0)
        counter = may_count & (rises >= _FEWEST_RISES) & (falls * _RISES_PER_RESET <= rises)
        # A counter of errors may hardly move in a healthy capture.
        errors = np.array([entry.kind == "errors" for entry in entries])
        if counter.any():
            counter |= may_count & errors & (falls == 0)
        counter |= may_count & errors & (falls == 0) & (stays > 0) & (self.high > self.low)
        found = {}
        for index, (name, entry) in enumerate(zip(self._kpis, entries, strict=True)):
            constant = self.low[index] == self.high[index]
            if constant and entry.kind == "unknown" and name not in self._given:
                entry = CatalogueEntry("setting")
            found[name] = Classified(entry, bool(counter[index]))
        return found
