"""Model files, graph helpers, and opening a model in ONNX Runtime."""
