"""The torch modules. Each becomes part of an ONNX graph as it stands."""
