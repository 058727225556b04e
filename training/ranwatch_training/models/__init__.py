"""The torch modules. Each becomes part of an ONNX graph, so `layout` must know its operators."""
