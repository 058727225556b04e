"""Turns the torch modules into a bundle's ONNX graphs, each with a free batch dimension."""

import io
import warnings

import onnx
import torch
from torch import Tensor, nn

from ranwatch_training.batch_last import batch_last
from ranwatch_training.models.fused import FusedModel
from ranwatch_training.sampling import WindowSample


@torch.no_grad()
def export(detector: FusedModel, example: WindowSample) -> dict[str, bytes]:
    """The graphs by file name. `example` gives the shapes."""
    dagmm = detector.dagmm
    window = example.window[torch.zeros(2, dtype=torch.long)]
    record, z = window[:, -1], dagmm.embed(window, dagmm.encoder.fixed(window))
    graphs = {
        "encoder": _graph(dagmm.encoder, {"window": window}, ["code"]),
        "decoder": _graph(dagmm.decoder, {"code": dagmm.encoder(window)}, ["rebuilt"]),
        "estimator": _graph(dagmm.estimator, {"z": z}, ["membership"]),
        "autoencoder": _graph(detector.autoencoder, {"record": record}, ["latent", "rebuilt"]),
        "scorer": batch_last(_graph(detector, {"window": window}, detector.outputs)),
    }
    if detector.classifier:
        latent, rebuilt = detector.autoencoder(record)
        parts = {"record": record, "latent": latent, "rebuilt": rebuilt}
        graphs["classifier"] = _graph(detector.classifier, parts, ["log_odds"])
    for graph in graphs.values():
        onnx.checker.check_model(graph)
    return {f"{name}.onnx": graph.SerializeToString() for name, graph in graphs.items()}


def _graph(module: nn.Module, inputs: dict[str, Tensor], outputs: list[str]) -> onnx.ModelProto:
    file = io.BytesIO()
    # The tracing exporter takes a fraction of a second where the newer one takes many. It warns
    # of its age, and of each weight that it freezes, which is what we want of it.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=17,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in [*inputs, *outputs]},
        )
    return onnx.load_from_string(file.getvalue())
