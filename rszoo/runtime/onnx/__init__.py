"""ONNX graphs, `export` and int8."""
