"""Runs a bundle's ONNX graphs on batches of windows."""

from dataclasses import dataclass, fields

import numpy as np
import onnxruntime

from ranwatch.engine.windows import Frames

# A call costs as much as 70 windows, so chunks are as large as stays in the processor's cache. They
# also bound ONNX Runtime's memory, which grows with the largest batch that it has seen.
_CHUNK_BYTES = 2**21
_CHUNK_WINDOWS = 1040  # just over a power of two, whose rows would compete for the same cache sets


@dataclass(frozen=True, slots=True)
class Scores:
    """The outputs of `scorer.onnx`, each (n,). The first four need a full window."""

    cluster: np.ndarray  # int64; the rest are float32
    cluster_confidence: np.ndarray
    energy: np.ndarray
    reconstruction_error: np.ndarray
    ae_error: np.ndarray
    score: np.ndarray  # finite, not negative, and 1 at the anomaly line


_SCORES = [field.name for field in fields(Scores)]


class Graph:
    """One ONNX graph on one thread. It can read no file."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.inter_op.allow_spinning", "0")
        # A graph may name files of weights, which would be sought in the working directory.
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", "/dev/null"
        )
        options.log_severity_level = 4  # a failure raises; it need not be printed as well
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]

    def run(self, outputs: list[str], inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        return self._session.run(outputs, {name: inputs[name] for name in self._inputs})


class Scorer:
    def __init__(self, scorer: bytes, explainer: bytes) -> None:
        self._scorer = Graph(scorer)
        self._explainer = Graph(explainer)

    def score(self, frames: Frames) -> Scores:
        if not len(frames):
            return Scores(np.zeros(0, np.int64), *np.zeros((len(_SCORES) - 1, 0), np.float32))
        size = min(_CHUNK_BYTES // (frames.length * frames.tape[0].nbytes), _CHUNK_WINDOWS)
        chunks = [
            self._scorer.run(_SCORES, frames.inputs(slice(start, start + size)))
            for start in range(0, len(frames), size)
        ]
        if len(chunks) == 1:
            return Scores(*chunks[0])
        return Scores(*map(np.concatenate, zip(*chunks, strict=True)))

    def explain(self, frames: Frames, rows: np.ndarray) -> list[np.ndarray]:
        """Each (rows, KPIs): blame, observed and expected values (scaled), and if it is stuck."""
        return self._explainer.run(["blame", "observed", "expected", "stuck"], frames.inputs(rows))
