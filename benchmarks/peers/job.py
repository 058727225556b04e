"""What every peer does to a record, whichever framework moves it: decode, score and encode.

The peers share ranwatch's model, JSON library and librdkafka settings. They keep no incidents,
metrics or dead letters, fill no missing values and never drop a series, all of which saves them
work.
"""

import gc
from argparse import ArgumentParser, Namespace
from itertools import repeat
from pathlib import Path

import msgspec
import numpy as np

from ranwatch.bundle.store import load_bundle
from ranwatch.codecs.typed import matrix
from ranwatch.engine.scaling import Scaler
from ranwatch.engine.windows import Frames
from ranwatch.events import Result
from ranwatch.kafka.batches import BATCH, CONSUMER_CONFIG
from ranwatch.kafka.sender import PRODUCER_CONFIG
from ranwatch.settings import WorkerSettings

CHECKPOINT_SECONDS = WorkerSettings.commit_seconds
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
        bundle = load_bundle(model)
        self.manifest = bundle.manifest
        self.scale = Scaler(self.manifest.scaling).scale
        self._scorer = bundle.scorer
        self._encode = msgspec.json.Encoder().encode
        kpis = msgspec.defstruct("Kpis", [(name, float) for name in self.manifest.kpis], gc=False)
        fields = [("ts", int), ("cell", str), ("ue", str), ("kpis", kpis)]
        self.decode = msgspec.json.Decoder(msgspec.defstruct("Record", fields, gc=False)).decode

    def scaled(self, records: list) -> np.ndarray:
        """(records, KPIs) float32."""
        rows = [record.kpis for record in records]
        return self.scale(matrix(rows, len(self.manifest.kpis)).astype(np.float32))

    def score(
        self, records: list, tape: np.ndarray, start: np.ndarray, filled: np.ndarray
    ) -> tuple[list[str], list[bytes]]:
        """The keys and values of the results. Window i is the rows of `tape` from `start[i]`."""
        window = self.manifest.window
        missing = np.zeros((len(records), tape.shape[1]), np.float32)
        scores = self._scorer.score(Frames(tape, start, window, filled.astype(np.float32), missing))
        columns = (scores.cluster_confidence, scores.energy, scores.reconstruction_error)
        signals = np.array([*columns, scores.ae_error, scores.score], np.float64).round(6)
        cluster = scores.cluster.astype(object)
        filling = filled < window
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
            (scores.score >= 1).tolist(),
        )
        return cells, list(map(self._encode, results))
