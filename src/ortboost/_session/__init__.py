"""The drop-in for ONNX Runtime's session."""
