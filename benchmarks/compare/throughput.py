"""Records per CPU-second, while a contender drains a backlog."""

import logging
import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from benchmarks.compare.contenders import Contender
from benchmarks.compare.rig import Rig
from benchmarks.compare.workloads import Backlog, Workload, backlog

log = logging.getLogger(__name__)

_REBALANCE_SECONDS = 1
# KPI values a second, on JSON and on frames. The backlog grows if a contender is faster.
_FIRST_GUESS = {False: 5_000_000, True: 9_000_000}
_USABLE = 0.85  # of a backlog: near its end, partitions run dry and batches shrink


class Throughput(NamedTuple):
    per_cpu_second: float
    peak_bytes: int = 0


def measure(
    rig: Rig, contender: Contender, source: Backlog, seconds: float, workers: int = 1
) -> Throughput:
    """Counts from when the windows are full. Let `seconds` be whole checkpoint intervals."""
    rate = _FIRST_GUESS[contender.frames] / source.network.kpis
    source.fill(source.warm_up + rate * (seconds + _REBALANCE_SECONDS) * workers)
    while True:
        with rig.running(contender, source.topic, source.model, workers=workers) as run:
            run.wait_for(source.warm_up * source.messages // source.records)
            time.sleep(_REBALANCE_SECONDS * workers)  # the group rebalances as each one joins
            start, before = run.ends(), run.cpu_seconds()
            time.sleep(seconds)
            end, cpu, peak = run.ends(), np.subtract(run.cpu_seconds(), before), run.peak_bytes()
            run.kill()
            if sum(end) < _USABLE * source.messages:
                results = run.results(start, end)
                break
        log.info(
            "%s came too near the end of the backlog. Again, with a longer one.", contender.name
        )
        source.fill(1.5 * source.records)
    if min(cpu) < max(cpu) / 2:
        raise RuntimeError(f"The workers did not share the work: {cpu} CPU-seconds.")
    return Throughput(results / sum(cpu), peak)


def interleaved(
    rig: Rig, repeats: Mapping[Contender, int], network: Workload, seconds: float
) -> dict[Contender, list[Throughput]]:
    """Contenders take turns, so that a slow spell of the machine falls on all of them."""
    samples: dict[Contender, list[Throughput]] = {contender: [] for contender in repeats}
    for turn in range(max(repeats.values())):
        for contender in (it for it in repeats if turn < repeats[it]):
            sample = measure(rig, contender, backlog(rig, network, contender.frames), seconds)
            samples[contender].append(sample)
            log.info(f"{network}: {contender.name} {sample.per_cpu_second:,.0f}")
    return samples
