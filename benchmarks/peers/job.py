"""What every peer does to a record, whichever framework moves it: decode, score and encode.

The peers share ranwatch's model, its compiled detection stage, its JSON library and its librdkafka
settings. They publish no incidents, cell summaries, metrics or dead letters, fill no missing values
and never drop a series, all of which saves them work.
"""

import gc
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from benchmarks.peers.detection import PeerBaselines
from benchmarks.peers.messages import Columns, Frames, Singles
from ranwatch.bundle.store import load_bundle
from ranwatch.codecs.json_output import Messages
from ranwatch.engine.models import model_outputs
from ranwatch.engine.series.scaling import Scaler
from ranwatch.engine.series.windows import WindowBatch
from ranwatch.kafka.batches import BATCH, CONSUMER_CONFIG
from ranwatch.kafka.sender import PRODUCER_CONFIG
from ranwatch.settings import WorkerSettings

CHECKPOINT_SECONDS = WorkerSettings.commit_seconds
_NUMBERS = ("cluster", "cluster_confidence", "energy", "reconstruction_error", "ae_error")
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
    parser.add_argument("--frames", action="store_true")
    parser.add_argument("--low-latency", action="store_true")
    parser.add_argument("--relay", action="store_true")
    arguments = parser.parse_args()
    arguments.scores = f"{arguments.output_prefix}.scores"
    return arguments


def reduce_garbage_collection() -> None:
    """Call after start-up. A batch of live objects would set off many useless collections."""
    gc.freeze()
    gc.set_threshold(100_000)


class Job:
    def __init__(self, model: Path, frames: bool = False) -> None:
        self.bundle = bundle = load_bundle(model)
        self.manifest = bundle.manifest
        self.scale = Scaler(self.manifest.scaling).scale
        self._scorer = bundle.scorer
        self.messages = (Frames if frames else Singles)(self.manifest)
        self.decode = self.messages.decode

    def score(
        self,
        items: list,
        baselines: PeerBaselines,
        columns: Columns,
        windows: tuple[np.ndarray, np.ndarray, np.ndarray],
    ) -> Messages:
        """The keys and values of the results.

        `items` are the decoded messages. `windows` are a tape of scaled rows, the
        row at which each window starts, and how many records it holds.
        """
        manifest, (tape, start, filled) = self.manifest, windows
        missing = np.zeros((len(start), tape.shape[1]), np.float32)
        batch = WindowBatch(tape, start, manifest.window, filled.astype(np.float32), missing)
        outputs = self._scorer.run(batch)
        evidence = model_outputs.evidence(outputs, manifest.scoring)
        score = baselines.score(
            *columns, evidence, model_outputs.least_score(outputs, manifest.scoring)
        )
        filling = filled < manifest.window
        outputs["energy"][filling] = np.nan
        anomaly, unusual = score >= 1, model_outputs.unusual(outputs, manifest.thresholds)
        numbers = np.array([outputs[name] for name in _NUMBERS], np.float32)
        numbers[:-1, filling] = np.nan
        return self.messages.results(items, [*numbers, score, anomaly, unusual])
