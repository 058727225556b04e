"""The input: a simulated network with its faults, as native records or frames, keyed by cell."""

import shutil
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.compare.rig import Rig
from ranwatch.bundle.store import demo_bundle, read_manifest
from ranwatch.codecs.frame_output import record_encoder
from ranwatch.codecs.json_output import encode_records
from ranwatch.kafka.sender import Sender
from ranwatch.records import Records
from ranwatch.simulator import KPIS, Simulation, SimulationSettings
from tests.commands import RANWATCH

UES_PER_CELL = 20


@dataclass(frozen=True)
class Workload:
    ues: int  # seats: a few are empty at any time, as UEs come and go
    kpis: int = len(KPIS)

    def __str__(self) -> str:
        return f"{self.ues:,} UEs, {self.kpis} KPIs"

    @property
    def names(self) -> list[str]:
        return [*KPIS, *(f"{KPIS[n % len(KPIS)]}_{n}" for n in range(len(KPIS), self.kpis))]

    def batches(self, seconds: float, seed: int = 0, faults: bool = True) -> Iterator[Records]:
        """Each KPI past the simulator's is one of those, with 5% of noise."""
        cells = max(self.ues // UES_PER_CELL, 1)
        settings = SimulationSettings(seconds, cells, self.ues // cells, seed, faults)
        sources = np.arange(len(KPIS), self.kpis) % len(KPIS)
        rng = np.random.default_rng(seed)
        for chunk in Simulation(settings).chunks():
            values = chunk.records.values
            derived = values[:, sources] * rng.normal(1, 0.05, (len(values), len(sources)))
            yield replace(chunk.records, values=np.hstack([values, derived.round(2)]))

    def write(self, path: Path, batches: Iterable[Records]) -> Path:
        lines = (line for records in batches for line in encode_records(records, self.names))
        path.write_bytes(b"\n".join(lines))
        return path


def periods(network: Workload, seconds: float) -> Iterator[Records]:
    """The records of one period at a time."""
    for records in network.batches(seconds):
        starts = np.flatnonzero(np.diff(records.ts, prepend=0)).tolist()
        yield from map(records.__getitem__, map(slice, starts, [*starts[1:], None]))


def ranwatch(*arguments: object) -> None:
    command = [*RANWATCH, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-4000:]}")


@cache
def model(rig: Rig, kpis: int) -> Path:
    """The demo bundle for the simulator's KPIs; for more, one trained with the defaults."""
    folder = rig.folder / f"model-{kpis}"
    if kpis == len(KPIS):
        return shutil.copytree(demo_bundle(), folder)
    network = Workload(40, kpis)
    calm = network.batches(seconds=60, seed=1000, faults=False)
    ranwatch("train", network.write(rig.folder / f"training-{kpis}.jsonl", calm), "--out", folder)
    return folder


class Backlog:
    """A topic that every contender reads from its start."""

    def __init__(self, rig: Rig, network: Workload, frames: bool) -> None:
        self.network = network
        self.model = model(rig, network.kpis)
        self.warm_up = read_manifest(self.model).window * network.ues  # records
        self.topic = rig.new_topic("kpis")
        self.records = self.messages = 0
        self._encode = record_encoder(network.names, frames)
        self._sender = Sender(rig.kafka)
        self._batches = network.batches(seconds=1e6)

    def send(self, records: Records) -> None:
        keys, payloads = self._encode(records)
        self._sender.send(self.topic, keys, payloads)
        self._sender.flush()
        self.records += len(records)
        self.messages += len(payloads)

    def fill(self, records: float) -> None:
        """Goes on with the simulation until the topic holds at least this many."""
        while self.records < records:
            self.send(next(self._batches))


backlog = cache(Backlog)
