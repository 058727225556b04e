"""Rewrites an ONNX graph so that the batch is the last axis of every tensor inside it.

The modules are written as the papers are, with a row for each window. But those rows are short: 3,
8 or 13 values. With the batch innermost, ONNX Runtime's loops are long and run as vectors, and a
step of the window is one block of memory. The graph's inputs and outputs stay as they were.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

Value = str | np.ndarray  # the name of a tensor that has a batch axis, or a constant

_ELEMENTWISE = {
    *("Abs", "Add", "Cast", "Clip", "Div", "Equal", "Greater", "Log", "Max", "Min", "Mul"),
    *("Neg", "Not", "Relu", "Round", "Softplus", "Sqrt", "Sub", "Tanh"),
}


def batch_last(model: onnx.ModelProto) -> onnx.ModelProto:
    """Each output of `model` must be (B,), and each axis that it names must count from 0."""
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    rewriter = _Rewriter(graph)
    for node in graph.node:
        rewriter.add(node)
    turned = helper.make_graph(
        rewriter.nodes, graph.name, graph.input, graph.output, [*rewriter.constants.values()]
    )
    return helper.make_model(turned, opset_imports=model.opset_import, ir_version=model.ir_version)


class _Rewriter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[object, onnx.TensorProto] = {}
        self._rows = {  # each tensor's shape, without the batch
            tensor.name: [axis.dim_value for axis in tensor.type.tensor_type.shape.dim[1:]]
            for tensor in (*graph.input, *graph.value_info, *graph.output)
        }
        self._values: dict[str, Value] = {
            tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer
        }
        for name in (tensor.name for tensor in graph.input):
            if row := self._rows[name]:
                self._values[name] = self._emit(
                    "Transpose", [name], perm=[*range(1, len(row) + 1), 0]
                )

    def add(self, node: onnx.NodeProto) -> None:
        inputs = [self._values.get(name, name) for name in node.input]
        if not any(isinstance(value, str) for value in inputs):
            folded = ReferenceEvaluator(node).run(None, dict(zip(node.input, inputs, strict=True)))
            self._values.update(zip(node.output, map(np.asarray, folded), strict=True))
            return
        kind, row = node.op_type, self._rows[node.output[0]]
        options = {option.name: helper.get_attribute_value(option) for option in node.attribute}
        match kind, inputs:
            case "Gemm", [str(tensor), np.ndarray() as weights, addend]:
                # (X W + C)ᵀ = Wᵀ Xᵀ + Cᵀ
                weights = weights if options.pop("transB", 0) else weights.T
                inputs = [weights, tensor, _column(addend)]
            case "MatMul", [str(tensor), np.ndarray() as weights]:
                inputs = [weights.T, tensor]
            case "MatMul", [np.ndarray(ndim=1) as weights, str(tensor)]:
                # A weighted sum over the steps of (W, D, B) is one product with (W, D·B).
                steps = self._emit("Reshape", [tensor, _shape(weights.shape)])
                kind, inputs = "Reshape", [self._emit("MatMul", [weights, steps]), _shape(row)]
            case "ReduceSum", [tensor, _] if not row:  # quicker as a product
                ones = np.ones(self._rows[node.input[0]], np.float32)
                kind, inputs, options = "MatMul", [ones, tensor], {}
            case "Flatten" | "Reshape", [tensor, *_]:
                kind, inputs, options = "Reshape", [tensor, _shape(row)], {}
            case "Gather", [np.ndarray(ndim=1), str()]:
                pass  # a look-up in a table
            case "ArgMax" | "Concat" | "Gather" | "Softmax" | "Split", _:
                options["axis"] -= 1
            case "ReduceLogSumExp" | "ReduceMax", _:
                options["axes"] = [axis - 1 for axis in options["axes"]]
            case "ReduceSum" | "Unsqueeze", [tensor, np.ndarray() as axes]:
                inputs = [tensor, axes - 1]
            case "Slice", [tensor, starts, ends, np.ndarray() as axes, strides]:
                inputs = [tensor, starts, ends, axes - 1, strides]
            case _ if kind in _ELEMENTWISE:
                inputs = list(map(_column, inputs))
            case _:
                raise NotImplementedError(f"no rule puts the batch last in {kind} {node.name}")
        self._emit(kind, inputs, node.output, **options)

    def _emit(
        self, kind: str, inputs: Sequence[Value], outputs: Sequence[str] = (), **options: Any
    ) -> str:
        outputs = outputs or [f"{kind}_{len(self.nodes)}"]
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, names, outputs, outputs[0], **options))
        return outputs[0]

    def _constant(self, array: np.ndarray) -> str:
        """Equal constants are stored once: every step of the reservoir has the same weights."""
        tensor = numpy_helper.from_array(array, f"constant_{len(self.constants)}")
        return self.constants.setdefault((array.dtype, array.shape, array.tobytes()), tensor).name


def _shape(row: Sequence[int]) -> np.ndarray:
    return np.array([*row, -1])


def _column(value: Value) -> Value:
    """A constant that was the same for every row becomes the same for every column."""
    return value[..., None] if isinstance(value, np.ndarray) and value.ndim else value
