"""The torch modules. Each is exported to ONNX, so `batch_last` must know its operators."""
