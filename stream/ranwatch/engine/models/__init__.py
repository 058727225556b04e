"""Step 3: runs the ONNX models on the windows."""
