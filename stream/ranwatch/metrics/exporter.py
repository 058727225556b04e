"""Every metric's name, type and help. Counters sum over workers; gauges go with their partition."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from ranwatch.bundle.manifest import Manifest
from ranwatch.metrics import exposition, incidents
from ranwatch.metrics.cells import CellGauges, CellMeter
from ranwatch.metrics.exposition import CellTable, labelled
from ranwatch.metrics.kpis import DRIFT_SECONDS, OF_CELL, OF_KPI
from ranwatch.metrics.totals import BUCKETS, COLUMNS, RECENT_SECONDS, SCOPES, Totals

FRESH_START_CAUSES = (
    "checkpoint_damaged",
    "checkpoint_gone",
    "checkpoint_unfit",
    "input_deleted",
    "offsets_reset",
    "partitions_added",
)
_CELL_COUNTERS = {
    "records": "Records scored.",
    "heartbeats": "Heartbeats, which say that an empty cell is alive.",
    "anomalies": "Records whose score was 1 or more.",
    "unusual_records": "Records that the models found unusual. They page nobody.",
}
_CELL_GAUGES = {  # by field of CellGauges
    "last_seen": ("last_seen_timestamp_seconds", "When its last record or heartbeat was read."),
    "silent_seconds": ("silent_seconds", "The cell's silence, counted while the worker kept up."),
    "silence_limit": (
        "silence_limit_seconds",
        "The cell is silent after this long. Infinite while maintenance or an accept allows it.",
    ),
    "in_maintenance": ("in_maintenance", "1 while the cell's incidents are suspended."),
    "period": ("period_seconds", "The time between a series' records in this cell."),
    "active_ues": ("active_ues", "UEs that reported lately, by the cell's own time."),
}
_SUMMARY_GAUGES = {  # by name in OF_CELL
    "learning": ("cell_learning", "1 while the cell is learning its baselines."),
    "expected_ues": ("expected_ues", "The active UEs that the cell's baseline expects."),
}
_KPI_GAUGES = {  # by name in OF_KPI
    "value": ("kpi_value", "The KPI in the cell's last summary. NaN while the cell is silent."),
    "expected": ("kpi_expected", "The value that the cell's baseline expects."),
    "low": ("kpi_expected_low", "The low end of the expected range."),
    "high": ("kpi_expected_high", "The high end of the expected range."),
    "drift": (
        "drift_ratio",
        f"Share of the last {DRIFT_SECONDS // 60} minutes' values, or 30 periods' if longer, "
        "outside the range that held 99% of them in training.",
    ),
}
_CELL_HISTOGRAMS = {
    "score": "Scores of records; 1 is the threshold.",
    "energy": "Energies of full windows.",
    "reconstruction_error": "Reconstruction errors of full windows.",
}
_NEW_SECONDS = 2


class Metrics(Collector):
    manifest: Manifest

    def __init__(self, group: str, worst_ues: int) -> None:
        prometheus_client.disable_created_metrics()
        self.registry = registry = CollectorRegistry(auto_describe=False)
        self.totals = Totals()
        self.cells: dict[str, CellGauges] = {}
        self.lags: dict[int, int] = {}
        self._group = group
        self._worst_ues = worst_ues
        self.dead_letters = Counter(
            "ranwatch_dead_letters", "Messages refused.", ["cause"], registry=registry
        )
        self.ignored = Counter(
            "ranwatch_ignored_messages", "Well-formed messages with no report.", registry=registry
        )
        self.forwarded = Counter(
            "ranwatch_forwarded_messages",
            "Messages sent on to the partition in which their cell is scored.",
            registry=registry,
        )
        self.scattered_cells = Gauge(
            "ranwatch_scattered_cells",
            "Cells whose records have arrived with no key or in several partitions.",
            registry=registry,
        )
        self.fresh_starts = Counter(
            "ranwatch_fresh_starts", "Times that windows were lost.", ["cause"], registry=registry
        )
        self.commits = Counter(
            "ranwatch_commits", "Commits of offsets and state.", ["result"], registry=registry
        )
        self.batch_size = Histogram(
            "ranwatch_batch_messages",
            "Messages in each fetched batch.",
            buckets=(1, 4, 16, 64, 256, 1024, 4096),
            registry=registry,
        )
        self.latency = Histogram(
            "ranwatch_latency_seconds",
            "From the sending of a batch's oldest message to the sending of its results.",
            buckets=(0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5, 30, 300),
            registry=registry,
        )
        self.ready = Gauge("ranwatch_ready", "1 while in the group and working.", registry=registry)
        self.healthy = Gauge("ranwatch_healthy", "0 if a restart might help.", registry=registry)
        self._refused = Gauge(
            "ranwatch_model_refused", "1 while a new bundle is being refused.", registry=registry
        )
        self.topic_unusable = Gauge(
            "ranwatch_topic_unusable",
            "1 while the worker goes on without a topic that is missing or forbidden.",
            ["topic"],
            registry=registry,
        )
        for cause in FRESH_START_CAUSES:
            self.fresh_starts.labels(cause)
        for result in ("done", "refused"):
            self.commits.labels(result)
        ProcessCollector(registry=registry)
        registry.register(self)

    def new_meter(self) -> CellMeter:
        return CellMeter(self.totals, self._worst_ues)

    def show_model(self, manifest: Manifest, refused: bool) -> None:
        self.manifest = manifest
        self._refused.set(refused)

    def text(self) -> bytes:
        """All metrics, in Prometheus's text format."""
        tables = "".join((*self._cell_counters(), *self._cell_gauges()))
        return prometheus_client.generate_latest(self.registry) + tables.encode()

    def collect(self) -> Iterator[Metric]:
        yield from self._model()
        yield from self._incident_gauges()
        yield _gauge(
            "lag_messages",
            "Messages waiting in a partition that this worker owns.",
            ["partition"],
            [((str(number),), lag) for number, lag in self.lags.items()],
        )

    def _model(self) -> Iterator[Metric]:
        manifest = self.manifest
        yield _gauge(
            "worker_info",
            "The bundle in use, and the consumer group.",
            ["model", "group"],
            [((manifest.id, self._group), 1)],
        )
        yield _gauge(
            "regime_info",
            "What sets each regime apart.",
            ["regime", "description"],
            [((str(k), regime.description), 1) for k, regime in enumerate(manifest.regimes)],
        )
        yield _gauge(
            "line",
            "The value of a signal that normal records seldom pass.",
            ["signal"],
            [((name,), getattr(manifest.thresholds, name, 1)) for name in BUCKETS],
        )
        kpis = [(kpi,) for kpi in manifest.kpis]
        yield _counter(
            "filled_values",
            "Missing values that were filled in.",
            ["kpi"],
            list(zip(kpis, self.totals.filled(len(kpis)), strict=True)),
        )

    def _cell_counters(self) -> Iterator[str]:
        names, rows = self.totals.cells()
        table = CellTable(names)
        for name, text in _CELL_COUNTERS.items():
            yield table.family(f"{name}_total", "counter", text, rows[:, COLUMNS[name]])
        yield table.family(
            "incidents_total",
            "counter",
            "Incidents opened. The scope is cell, ue or outage.",
            rows[:, COLUMNS["incidents"]],
            labelled("scope", SCOPES),
        )
        regimes = len(self.manifest.regimes)
        yield table.family(
            "regime_records_total",
            "counter",
            "Records whose window was in each regime.",
            rows[:, COLUMNS["regimes"]][:, :regimes],
            labelled("regime", map(str, range(regimes))),
        )
        for name, text in _CELL_HISTOGRAMS.items():
            bounds = labelled("le", map(floatToGoString, (*BUCKETS[name], np.inf)))
            below = rows[:, COLUMNS[name]].cumsum(axis=1)
            yield exposition.heading(name, "histogram", text)
            yield table.samples(f"{name}_bucket", below, bounds)
            yield table.samples(f"{name}_count", below[:, -1])
            yield table.samples(f"{name}_sum", rows[:, COLUMNS[f"{name}_sum"]])

    def _cell_gauges(self) -> Iterator[str]:
        cells = self.cells
        table = CellTable(cells)
        for field, (name, text) in _CELL_GAUGES.items():
            yield table.family(name, "gauge", text, [getattr(it, field) for it in cells.values()])
        yield table.family(
            "open_incidents",
            "gauge",
            "Incidents open now. The scope is cell, ue or outage.",
            [cell.incidents for cell in cells.values()],
            labelled("scope", SCOPES),
        )
        live = {name: cell.kpis for name, cell in cells.items() if cell.kpis is not None}
        table, kpis = CellTable(live), labelled("kpi", self.manifest.kpis)
        rows = np.reshape(list(live.values()), (len(live), len(OF_CELL) + len(OF_KPI) * len(kpis)))
        of_cell, of_kpi = np.split(rows, [len(OF_CELL)], axis=1)
        for field, (name, text) in _SUMMARY_GAUGES.items():
            yield table.family(name, "gauge", text, of_cell[:, OF_CELL.index(field)])
        for field, (name, text) in _KPI_GAUGES.items():
            values = of_kpi[:, OF_KPI.index(field) :: len(OF_KPI)]
            yield table.family(name, "gauge", text, values, kpis, digits=7)

    def _incident_gauges(self) -> Iterator[Metric]:
        """The gauges that only the cells with a recent incident have."""
        cells, recent = self.cells.items(), self.totals.recent_cell_incidents()
        unclosed = {name: cell.incident for name, cell in cells if cell.incident}
        yield from incidents.families(recent | {n: (it, time.time()) for n, it in unclosed.items()})
        yield _gauge(
            "open_cell_incidents",
            "1 while the cell has an incident of this severity. Outages are not counted.",
            ["cell", "severity"],
            [((name, it.severity), 1) for name, it in unclosed.items() if not it.is_outage],
        )
        yield _gauge(
            "cell_incident_timestamp_seconds",
            f"When the cell's incident last opened or closed, for {RECENT_SECONDS // 60} minutes.",
            ["cell", "severity"],
            [((name, it.severity), at) for name, (it, at) in recent.items() if not it.is_outage],
        )
        yield _gauge(
            "ue_score",
            "Latest scores of the cell's worst UEs. Only with --worst-ues.",
            ["cell", "ue"],
            [((name, ue), score) for name, cell in cells for ue, score in cell.worst],
        )
        shown = {name: cell.blamed for name, cell in cells if cell.blamed}
        # `cells` is refreshed only twice a second, and an alert's first notification needs these.
        shown |= {name: it for name, (it, at) in recent.items() if time.time() - at < _NEW_SECONDS}
        blamed = [(name, kpi) for name, incident in shown.items() for kpi in incident.kpis]
        for side in ("observed", "expected"):
            values = [((name, kpi.name), getattr(kpi, side)) for name, kpi in blamed]
            yield _gauge(
                f"blamed_kpi_{side}",
                f"The {side} value of a KPI that the cell's current or last incident blames.",
                ["cell", "kpi"],
                [(labels, np.nan if value is None else value) for labels, value in values],
            )


Samples = Sequence[tuple[tuple[str, ...], float]]


def _gauge(name: str, text: str, labels: list[str], samples: Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"ranwatch_{name}", text, labels=labels), samples)


def _counter(name: str, text: str, labels: list[str], samples: Samples) -> Metric:
    return _filled(CounterMetricFamily(f"ranwatch_{name}", text, labels=labels), samples)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: Samples) -> Metric:
    for labels, value in samples:
        family.add_metric(labels, value)
    return family
