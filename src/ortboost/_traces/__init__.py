"""Reading and summing up the traces of ONNX Runtime's profiler."""
