"""Each section of the report: what it runs, and the Markdown table that it gives."""

import logging
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import numpy as np

from benchmarks import stages
from benchmarks.compare import agreement, latency, whole_path
from benchmarks.compare.contenders import CONTENDERS, RELAYS, Contender, released
from benchmarks.compare.page import table
from benchmarks.compare.rig import Broker, Rig
from benchmarks.compare.throughput import Throughput, interleaved, measure
from benchmarks.compare.workloads import Workload, backlog

log = logging.getLogger(__name__)

OURS = CONTENDERS["ranwatch-frames"], CONTENDERS["ranwatch"]
_PEERS = [name for name in CONTENDERS if not name.startswith(("ranwatch", "bare"))]
# These are so far from the rest that one run places them.
_ONCE = {"quix", "quix-frames", "quix-by-hand", "faust", "faust-frames", *RELAYS}


def _rate(samples: list[Throughput]) -> float:
    return median(sample.per_cpu_second for sample in samples)


def _spread(samples: list[Throughput]) -> str:
    rates = [float(f"{sample.per_cpu_second:.3g}") for sample in samples]
    spread = f" ({min(rates):,.0f}–{max(rates):,.0f})" if len(rates) > 1 else ""
    return f"{median(rates):,.0f}{spread}"


class Sections:
    USUAL = ("results", "throughput", "stages", "latency", "path", "sizes")
    NAMES = (*USUAL, "workers")

    def __init__(self, rig: Rig, broker: Broker, options: Namespace) -> None:
        self._rig = rig
        self._broker = broker
        self._options = options
        self._network = Workload(options.ues)

    def results(self) -> str:
        reference = agreement.make_reference(self._rig, ues=40)
        contenders = [it for it in self._chosen(*_PEERS) if it.name in CONTENDERS]

        def check(contender: Contender) -> float:
            results = agreement.streamed(self._rig, contender, reference)
            worst = agreement.difference(results, reference.results)
            if worst > agreement.TOLERANCE:
                raise SystemExit(f"{contender.label} differs from `ranwatch score` by {worst:g}.")
            return worst

        with ThreadPoolExecutor(2) as pool:  # nothing is timed here
            worst = max(pool.map(check, contenders))
        return (
            f"On {len(reference.results):,} records with a fault, a gap and repeats, the results "
            "of ranwatch and its peers differ from those of `ranwatch score` by at most "
            f"{worst:.0e}.\n"
        )

    def throughput(self) -> str:
        contenders = self._chosen("released", *_PEERS)
        turns = {it: 1 if it.name in _ONCE else self._options.repeats for it in contenders}
        samples = interleaved(self._rig, turns, self._network, self._options.seconds)
        graph = [
            Throughput(stages.graph_alone(self._network)) for _ in range(self._options.repeats)
        ]
        named = [(it.program, it.messages, taken) for it, taken in samples.items()]
        named.sort(key=lambda row: row[1] == "JSON")
        rows = [
            [*about, _spread(taken), *(f"{_rate(samples[it]) / _rate(taken):.2f}" for it in OURS)]
            for *about, taken in [*named, ("The ONNX graph alone", "none", graph)]
        ]
        heads = ["", "messages", "records per CPU-second", *(f"{it.label} ÷ this" for it in OURS)]
        return table(str(self._network), heads, rows)

    def stages(self) -> str:
        return stages.report(self._network, self._options.seconds)

    def latency(self) -> str:
        peers = "bytewax-by-hand-frames", "bytewax-by-hand", "bytewax", "relay-frames"
        rows = {contender: [contender.label] for contender in self._chosen(*peers)}
        for ues in self._options.loads:
            steps = latency.make_steps(Workload(ues), 2 * self._options.seconds)
            # JSON goes first, so that the broker has compiled its code for small requests.
            for contender, row in sorted(rows.items(), key=lambda it: it[0].frames):
                trial = latency.trial(self._rig, contender, steps[contender.frames])
                if trial.saturated:
                    row += ["too slow", ""]
                else:
                    p50, p99 = np.percentile(trial.milliseconds, (50, 99))
                    row += [f"{p50:.1f} / {p99:.1f}", f"{trial.cpu_share:.1%}"]
                log.info("%s UEs: %s %s", ues, contender.name, row[-2:])
        heads = [it for ues in self._options.loads for it in (f"{ues:,} UEs", "of a core")]
        return table("p50 / p99 in milliseconds, and the CPU used", ["", *heads], rows.values())

    def path(self) -> str:
        network = Workload(self._options.path_ues)
        steps = whole_path.make_steps(network, self._options.seconds)
        costs = [
            whole_path.measure(self._rig, self._broker, it, steps, network.kpis) for it in OURS
        ]
        frames, single = np.insert(costs, 3, np.array(costs)[:, :3].sum(axis=1), axis=1)
        rows = [
            [it.messages, *(f"{n:.1f}" for n in row)]
            for it, row in zip(OURS, (frames, single), strict=True)
        ]
        rows.append(["frames ÷ JSON", *(f"{ratio:.2f}" for ratio in frames / single)])
        heads = ["", "bridge, µs", "broker, µs", "worker, µs", "all, µs"]
        return table(
            f"For each record, at {network}", [*heads, "input, bytes", "results, bytes"], rows
        )

    def sizes(self) -> str:
        contenders = self._chosen()
        networks = [Workload(ues) for ues in self._options.sizes]
        networks += [Workload(self._options.ues, kpis) for kpis in self._options.kpis]
        rows = []
        for network in networks:
            turns = dict.fromkeys(contenders, 1)
            samples = interleaved(self._rig, turns, network, self._options.seconds).values()
            cells = ((_spread([it]), f"{it.peak_bytes / 1e6:,.0f}") for [it] in samples)
            rows.append([network, *(cell for pair in cells for cell in pair)])
        heads = [head for it in contenders for head in (it.label, "peak memory, MB")]
        return table("Records per CPU-second", ["", *heads], rows)

    def workers(self) -> str:
        source = backlog(self._rig, Workload(4000), True)  # enough cells to load partitions evenly
        samples: dict[int, list[Throughput]] = {1: [], 2: []}
        for _ in range(self._options.repeats):
            for count, taken in samples.items():
                taken.append(measure(self._rig, OURS[0], source, self._options.seconds, count))
        rows = [
            [count, _spread(taken), f"{_rate(samples[1]) / _rate(taken) - 1:+.1%}"]
            for count, taken in samples.items()
        ]
        heads = ["workers", "records per CPU-second", "CPU for each record"]
        return table(f"Scaling out, on frames: {source.network}", heads, rows)

    def _chosen(self, *usual: str) -> list[Contender]:
        others = [
            (CONTENDERS | RELAYS).get(name) or released(self._rig.folder / "released")
            for name in self._options.contenders or usual
        ]
        return list(dict.fromkeys([*OURS, *others]))
