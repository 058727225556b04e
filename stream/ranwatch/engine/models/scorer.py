"""Runs a bundle's ONNX graphs on batches of windows."""

from dataclasses import dataclass

import numpy as np
import onnxruntime

from ranwatch.engine.series.windows import WindowBatch

NO_CLUSTER = -1
# A call costs as much as 50 windows, so chunks are as large as stays in the processor's cache. They
# also bound ONNX Runtime's memory, which grows with the largest batch that it has seen.
_CHUNK_BYTES = 2**20
_CHUNK_WINDOWS = 528  # just over a power of two, whose rows would compete for the same cache sets


@dataclass(frozen=True, slots=True)
class Scores:
    """Results, each (n,). The first four are NO_CLUSTER or NaN while a window fills."""

    cluster: np.ndarray  # int64; the next five are float32
    cluster_confidence: np.ndarray
    energy: np.ndarray
    reconstruction_error: np.ndarray
    ae_error: np.ndarray
    score: np.ndarray  # finite, not negative, and 1 at the threshold
    unusual: np.ndarray  # bool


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
        self.outputs = [node.name for node in self._session.get_outputs()]

    def run(self, outputs: list[str], inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        return self._session.run(outputs, {name: inputs[name] for name in self._inputs})


class Scorer:
    def __init__(self, scorer: bytes, explainer: bytes | None = None) -> None:
        """Only a bundle of format 1 has an explainer."""
        self._scorer = Graph(scorer)
        self._explainer = Graph(explainer) if explainer else None

    def run(self, windows: WindowBatch) -> dict[str, np.ndarray]:
        """The outputs of `scorer.onnx` by name, each (n,)."""
        names = self._scorer.outputs
        if not len(windows):
            return {
                name: np.zeros(0, np.int64 if name == "cluster" else np.float32) for name in names
            }
        size = min(_CHUNK_BYTES // (windows.length * windows.tape[0].nbytes), _CHUNK_WINDOWS)
        chunks = [
            self._scorer.run(names, windows.inputs(slice(start, start + size)))
            for start in range(0, len(windows), size)
        ]
        columns = chunks[0] if len(chunks) == 1 else map(np.concatenate, zip(*chunks, strict=True))
        return dict(zip(names, columns, strict=True))

    def explain(self, windows: WindowBatch, rows: np.ndarray) -> list[np.ndarray]:
        """Each (rows, KPIs): blame, observed and expected values (scaled), and if it is stuck."""
        assert self._explainer
        return self._explainer.run(["blame", "observed", "expected", "stuck"], windows.inputs(rows))
