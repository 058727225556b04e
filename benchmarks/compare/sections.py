"""Each section of the report: what it runs, and the Markdown table that it gives."""

import logging
import time
from argparse import Namespace
from collections.abc import Iterable, Sequence
from statistics import median

import numpy as np

from benchmarks.compare import agreement, latency
from benchmarks.compare.contenders import CONTENDERS, RELAY, Contender
from benchmarks.compare.latency import Trial
from benchmarks.compare.rig import Rig
from benchmarks.compare.throughput import Sample, interleaved, measure
from benchmarks.compare.workloads import Backlog, Network, backlog
from benchmarks.peers.job import CHECKPOINT_SECONDS

log = logging.getLogger(__name__)

OURS = CONTENDERS["ranwatch"]


def table(title: str, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heads, ["---", *["--:"] * (len(heads) - 1)], *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def _rate(samples: list[Sample]) -> float:
    return median(sample.per_cpu_second for sample in samples)


def _spread(samples: list[Sample]) -> str:
    rates = [round(sample.per_cpu_second, -1) for sample in samples]
    return f"{median(rates):,.0f} ({min(rates):,.0f}–{max(rates):,.0f})"


class Sections:
    NAMES = ("results", "throughput", "sizes", "latency", "load", "memory", "workers")

    def __init__(self, rig: Rig, options: Namespace) -> None:
        self._rig = rig
        self._options = options
        self._network = Network(options.ues)
        self._broker_is_warm = False

    def results(self) -> str:
        reference = agreement.make_reference(self._rig, ues=40)
        rows = []
        for contender in self._chosen(*CONTENDERS):
            results = agreement.streamed(self._rig, contender, reference)
            worst = agreement.difference(results, reference.results)
            if worst > agreement.TOLERANCE:
                raise SystemExit(f"{contender.label} differs from `ranwatch score` by {worst:g}.")
            rows.append([contender.label, f"{len(results):,}", f"{worst:.0e}"])
        heads = ["", "results", "largest difference"]
        return table("Results, against `ranwatch score`", heads, rows)

    def throughput(self) -> str:
        samples = self._drain([*self._chosen(*CONTENDERS), RELAY], self._network)
        rows = [
            [
                contender.label,
                _spread(taken),
                f"{median(sample.per_second for sample in taken):,.0f}",
                f"{_rate(samples[OURS]) / _rate(taken):.2f}",
            ]
            for contender, taken in samples.items()
        ]
        heads = ["", "records per CPU-second", "records a second", "ranwatch ÷ this"]
        return table(f"Throughput: {self._network}", heads, rows)

    def sizes(self) -> str:
        contenders = self._chosen("bytewax-by-hand")  # the fastest peer that recovers
        networks = [Network(ues) for ues in self._options.sizes]
        networks += [Network(self._options.ues, kpis) for kpis in self._options.kpis]
        rows = []
        for network in networks:
            samples = self._drain(contenders, network)
            ratios = [f"{_rate(samples[OURS]) / _rate(samples[c]):.2f}" for c in contenders[1:]]
            rows.append([network, *map(_spread, samples.values()), *ratios])
        heads = ["", *(c.label for c in contenders), *(f"÷ {c.name}" for c in contenders[1:])]
        return table("Records per CPU-second, by size", heads, rows)

    def latency(self) -> str:
        trials: dict[Contender, list[Trial]] = {c: [] for c in self._responders()}
        steps = latency.make_steps(self._network, self._options.seconds)
        for repeat in range(self._options.repeats):
            for contender, taken in trials.items():
                idle_seconds = 0 if repeat else self._options.seconds
                taken.append(self._trial(contender, steps, idle_seconds))
        rows = []
        for contender, taken in trials.items():
            cells = ["saturated"] * 5
            if not any(trial.saturated for trial in taken):
                pooled = np.concatenate([trial.milliseconds for trial in taken])
                each = [np.percentile(trial.milliseconds, 99) for trial in taken]
                cells = [
                    *(f"{delay:.1f}" for delay in np.percentile(pooled, (50, 99))),
                    f"{min(each):.1f}–{max(each):.1f}",
                    f"{median(trial.cpu_share for trial in taken):.0%}",
                    f"{taken[0].idle_share:.1%}",
                ]
            note = " (set for low latency)" if contender.low_latency else ""
            rows.append([contender.label + note, *cells])
        heads = ["", "p50, ms", "p99, ms", "p99 by repeat", "of a core", "of a core when idle"]
        return table(f"Latency: a steady {self._network}", heads, rows)

    def load(self) -> str:
        curves: dict[Contender, list[Trial]] = {c: [] for c in self._responders()}
        rows, standing = [], list(curves)
        for ues in self._options.loads:
            steps = latency.make_steps(Network(ues), self._options.seconds)
            cells = dict.fromkeys(curves, "saturated")
            for contender in list(standing):
                if (trial := self._trial(contender, steps)).saturated:
                    standing.remove(contender)
                    continue
                curves[contender].append(trial)
                delays = np.percentile(trial.milliseconds, (50, 99))
                cells[contender] = f"{delays[0]:.1f} / {delays[1]:.1f} ({trial.cpu_share:.0%})"
            rows.append([f"{ues:,}", *cells.values()])
            if not standing:
                break
        latency.plot(curves, self._options.plot)
        heads = ["UEs", *(contender.label for contender in curves)]
        return table("Latency against load: p50 / p99 in ms (share of a core)", heads, rows)

    def memory(self) -> str:
        """Both networks send as many records, so that the clients' buffers grow alike."""
        few, many = (Backlog(self._rig, Network(ues)) for ues in self._options.memory_ues)
        rows, readings = [], []
        for source in (few, many):
            source.fill(1.2 * many.warm_up)
            with self._rig.running(OURS, source.topic, source.model) as run:
                run.wait_for(source.records)
                time.sleep(CHECKPOINT_SECONDS + 2)
                readings.append(np.array([run.memory_bytes(f) for f in ("VmRSS", "VmHWM")]))
            rows.append([source.network, *(f"{size / 1e6:,.0f} MB" for size in readings[-1])])
        slopes = (readings[1] - readings[0]) / (many.network.ues - few.network.ues)
        rows.append(["each series", *(f"{slope / 1e3:.1f} KB" for slope in slopes)])
        return table("The worker's memory", ["", "resident after a checkpoint", "peak"], rows)

    def workers(self) -> str:
        source = backlog(self._rig, Network(4000))  # enough cells to load the partitions evenly
        samples: dict[int, list[Sample]] = {1: [], 2: []}
        for _ in range(self._options.repeats):
            for count, taken in samples.items():
                taken.append(measure(self._rig, OURS, source, self._options.seconds, count))
        rows = [
            [count, _spread(taken), f"{_rate(samples[1]) / _rate(taken) - 1:+.1%}"]
            for count, taken in samples.items()
        ]
        heads = ["workers", "records per CPU-second", "CPU for each record"]
        return table(f"Scaling out: {source.network}", heads, rows)

    def _chosen(self, *usual: str) -> list[Contender]:
        names = ["ranwatch", *(self._options.contenders or usual)]
        return [CONTENDERS[name] for name in dict.fromkeys(names)]

    def _responders(self) -> list[Contender]:
        return [*self._chosen("bytewax", "bytewax-by-hand", "quix-by-hand"), RELAY]

    def _drain(self, contenders: list[Contender], network: Network) -> dict[Contender, list]:
        source = backlog(self._rig, network)
        return interleaved(
            self._rig, contenders, source, self._options.seconds, self._options.repeats
        )

    def _trial(self, contender: Contender, steps: list, idle_seconds: float = 0) -> Trial:
        if not self._broker_is_warm:  # it compiles its code for small requests as it meets them
            latency.trial(self._rig, OURS, latency.make_steps(Network(200), seconds=20))
            self._broker_is_warm = True
        trial = latency.trial(self._rig, contender, steps, idle_seconds)
        found = "saturated" if trial.saturated else f"p50 {np.median(trial.milliseconds):.1f} ms"
        log.info(f"{trial.per_second:,.0f} records a second: {contender.name} {found}")
        return trial
