"""What every peer does to a record, whichever framework moves it: decode, score and encode.

The peers share ranwatch's model, its compiled detection stage, its JSON library and its librdkafka
settings. They publish no incidents, cell summaries, metrics or dead letters, fill no missing values
and never drop a series, all of which saves them work.
"""

import gc
from argparse import ArgumentParser, Namespace
from itertools import repeat
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.peers.detection import Baselines
from ranwatch.bundle.store import load_bundle
from ranwatch.codecs.typed import matrix
from ranwatch.engine import models
from ranwatch.engine.scaling import Scaler
from ranwatch.engine.windows import WindowBatch
from ranwatch.events import Result
from ranwatch.kafka.batches import BATCH, CONSUMER_CONFIG
from ranwatch.kafka.sender import PRODUCER_CONFIG
from ranwatch.settings import WorkerSettings

CHECKPOINT_SECONDS = WorkerSettings.commit_seconds
_NUMBERS = ("cluster_confidence", "energy", "reconstruction_error", "ae_error")
_CLIENT = {"enable.metrics.push": False, "socket.nagle.disable": True}
CONSUMER = _CLIENT | CONSUMER_CONFIG
PRODUCER = _CLIENT | PRODUCER_CONFIG | {"delivery.report.only.error": True}


def read_arguments() -> Namespace:
    parser = ArgumentParser()
    for name in ("--broker", "--topic", "--group", "--output-prefix"):
        parser.add_argument(name, required=True)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--state", type=Path, help="The folder of the peer's recoverable state.")
    parser.add_argument("--batch", type=int, default=BATCH)
    parser.add_argument("--by-hand", action="store_true", help="Go round the per-record parts.")
    parser.add_argument("--low-latency", action="store_true")
    parser.add_argument("--relay", action="store_true")
    arguments = parser.parse_args()
    arguments.scores = f"{arguments.output_prefix}.scores"
    return arguments


def calm_collector() -> None:
    """Call after start-up. A batch of live objects would set off many useless collections."""
    gc.freeze()
    gc.set_threshold(100_000)


class Job:
    def __init__(self, model: Path) -> None:
        self.bundle = bundle = load_bundle(model)
        self.manifest = bundle.manifest
        self.scale = Scaler(self.manifest.scaling).scale
        self._scorer = bundle.scorer
        self._encode = msgspec.json.Encoder().encode
        kpis = msgspec.defstruct("Kpis", [(name, float) for name in self.manifest.kpis], gc=False)
        fields = [("ts", int), ("cell", str), ("ue", str), ("kpis", kpis)]
        self.decode = msgspec.json.Decoder(msgspec.defstruct("Record", fields, gc=False)).decode

    def values(self, records: list) -> np.ndarray:
        """(records, KPIs) float64."""
        return matrix([record.kpis for record in records], len(self.manifest.kpis))

    def score(
        self,
        records: list,
        baselines: Baselines,
        columns: tuple[np.ndarray, np.ndarray, np.ndarray],
        windows: tuple[np.ndarray, np.ndarray, np.ndarray],
    ) -> tuple[list[str], list[bytes]]:
        """The keys and values of the results.

        `columns` are the records' slots, times and values. `windows` are a tape of scaled rows, the
        row at which each window starts, and how many records it holds.
        """
        manifest, (tape, start, filled) = self.manifest, windows
        missing = np.zeros((len(records), tape.shape[1]), np.float32)
        batch = WindowBatch(tape, start, manifest.window, filled.astype(np.float32), missing)
        outputs = self._scorer.run(batch)
        evidence = models.evidence(outputs, manifest.scoring)
        score = baselines.score(*columns, evidence, models.least_score(outputs, manifest.scoring))
        filling = filled < manifest.window
        outputs["energy"][filling] = np.nan
        signals = np.array([*map(outputs.get, _NUMBERS), score], np.float64).round(6)
        cluster = outputs["cluster"].astype(object)
        cluster[filling], signals[:3, filling] = None, np.nan  # both are encoded as null
        cells = [record.cell for record in records]
        results = map(
            Result,
            [record.ts for record in records],
            cells,
            [record.ue for record in records],
            repeat(self.manifest.id),
            cluster.tolist(),
            *signals.tolist(),
            (score >= 1).tolist(),
            models.unusual(outputs, manifest.thresholds).tolist(),
        )
        return cells, list(map(self._encode, results))
