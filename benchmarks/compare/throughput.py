"""Records per CPU-second, while a contender drains a backlog."""

import logging
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.compare.contenders import Contender
from benchmarks.compare.rig import Rig, Run
from benchmarks.compare.workloads import Backlog

log = logging.getLogger(__name__)

_SETTLE_SECONDS = 1
_FIRST_GUESS = 4_000_000  # KPI values a second; the backlog grows if a contender is faster
_USABLE = 0.85  # of a backlog: near its end, partitions run dry and batches shrink


class Sample(NamedTuple):
    per_cpu_second: float
    per_second: float  # by the wall clock


def measure(
    rig: Rig, contender: Contender, backlog: Backlog, seconds: float, workers: int = 1
) -> Sample:
    """Counts from when the windows are full. Let `seconds` be whole checkpoint intervals."""
    rate = _FIRST_GUESS / backlog.network.kpis
    backlog.fill(backlog.warm_up + rate * (seconds + _SETTLE_SECONDS) * workers)
    while True:
        with rig.running(contender, backlog.topic, backlog.model, workers=workers) as run:
            run.wait_for(backlog.warm_up)
            time.sleep(_SETTLE_SECONDS * workers)  # the group rebalances as each one joins
            start = _reading(run)
            time.sleep(seconds)
            end = _reading(run)
        if end[0] < _USABLE * backlog.records:
            break
        log.info(
            "%s came too near the end of the backlog. Again, with a longer one.", contender.name
        )
        backlog.fill(1.5 * backlog.records)
    results, elapsed, *cpu = end - start
    if min(cpu) < max(cpu) / 2:
        raise RuntimeError(f"The workers did not share the work: {cpu} CPU-seconds.")
    return Sample(results / sum(cpu), results / elapsed)


def interleaved(
    rig: Rig, contenders: Sequence[Contender], backlog: Backlog, seconds: float, repeats: int
) -> dict[Contender, list[Sample]]:
    """Contenders take turns, so that a slow spell of the machine falls on all of them."""
    samples: dict[Contender, list[Sample]] = {contender: [] for contender in contenders}
    for _ in range(repeats):
        for contender in contenders:
            sample = measure(rig, contender, backlog, seconds)
            samples[contender].append(sample)
            log.info(f"{backlog.network}: {contender.name} {sample.per_cpu_second:,.0f}")
    return samples


def _reading(run: Run) -> np.ndarray:
    return np.array([run.results(), time.monotonic(), *run.cpu_seconds()])
