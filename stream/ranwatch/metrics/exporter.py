"""Every metric's name, type and help. Counters sum over workers; gauges go with their partition."""

from collections.abc import Iterator, Sequence

import numpy as np
import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from ranwatch.bundle.manifest import Manifest
from ranwatch.metrics.cells import CellGauges, CellMeter
from ranwatch.metrics.totals import BUCKETS, COLUMNS, DRIFT_SECONDS, Totals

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
}
_CELL_HISTOGRAMS = {
    "score": "Scores of records; 1 is the anomaly line.",
    "energy": "Energies of full windows.",
    "reconstruction_error": "Reconstruction errors of full windows.",
}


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
        for cause in FRESH_START_CAUSES:
            self.fresh_starts.labels(cause)
        for result in ("done", "refused"):
            self.commits.labels(result)
        ProcessCollector(registry=registry)
        registry.register(self)

    def new_meter(self) -> CellMeter:
        return CellMeter(self.totals, self._worst_ues)

    def show_model(self, manifest: Manifest, refused: bool) -> None:
        if getattr(self, "manifest", manifest).id != manifest.id:
            self.totals.restart_drift()
        self.manifest = manifest
        self._refused.set(refused)

    def collect(self) -> Iterator[Metric]:
        yield from self._model()
        yield from self._cell_counters()
        yield from self._cell_gauges()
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
        zeros = [0.0] * len(manifest.kpis)
        filled, drift = self.totals.kpis()
        kpis = [(kpi,) for kpi in manifest.kpis]
        yield _counter(
            "filled_values",
            "Missing values that were filled in.",
            ["kpi"],
            list(zip(kpis, filled or zeros, strict=True)),
        )
        yield _gauge(
            "drift_ratio",
            f"Share of the last {DRIFT_SECONDS // 60} minutes' values outside the range that held "
            "99% of them in training.",
            ["kpi"],
            list(zip(kpis, drift or zeros, strict=True)),
        )

    def _cell_counters(self) -> Iterator[Metric]:
        names, rows = self.totals.cells()

        def column(name: str, *labels: str, at: int = 0) -> Samples:
            values = rows[:, COLUMNS[name]][:, at].tolist()
            return [((cell, *labels), value) for cell, value in zip(names, values, strict=True)]

        for name, text in _CELL_COUNTERS.items():
            yield _counter(name, text, ["cell"], column(name))
        yield _counter(
            "incidents",
            "Incidents opened, for the whole cell or for one UE.",
            ["cell", "scope"],
            [*column("cell_incidents", "cell"), *column("ue_incidents", "ue")],
        )
        regimes = range(len(self.manifest.regimes))
        yield _counter(
            "regime_records",
            "Records whose window was in each regime.",
            ["cell", "regime"],
            [sample for k in regimes for sample in column("regimes", str(k), at=k)],
        )
        for name, text in _CELL_HISTOGRAMS.items():
            family = HistogramMetricFamily(f"ranwatch_{name}", text, labels=["cell"])
            bounds = [floatToGoString(bound) for bound in (*BUCKETS[name], np.inf)]
            counts = rows[:, COLUMNS[name]].cumsum(axis=1).tolist()
            for (cell, total), below in zip(column(f"{name}_sum"), counts, strict=True):
                family.add_metric(cell, list(zip(bounds, below, strict=True)), total)
            yield family

    def _cell_gauges(self) -> Iterator[Metric]:
        cells = self.cells.items()
        yield _gauge(
            "last_seen_timestamp_seconds",
            "When the cell's last record or heartbeat was read.",
            ["cell"],
            [((name,), cell.last_seen) for name, cell in cells],
        )
        yield _gauge(
            "active_ues",
            "UEs that reported lately, by the cell's own time.",
            ["cell"],
            [((name,), cell.active_ues) for name, cell in cells],
        )
        yield _gauge(
            "open_incidents",
            "Incidents open now, for the whole cell or for one UE.",
            ["cell", "scope"],
            [((name, "cell"), cell.cell_incidents) for name, cell in cells]
            + [((name, "ue"), cell.ue_incidents) for name, cell in cells],
        )
        yield _gauge(
            "ue_score",
            "Latest scores of the cell's worst UEs. Only with --worst-ues.",
            ["cell", "ue"],
            [((name, ue), score) for name, cell in cells for ue, score in cell.worst],
        )
        blamed = [(name, kpi) for name, cell in cells if cell.blamed for kpi in cell.blamed.kpis]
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
