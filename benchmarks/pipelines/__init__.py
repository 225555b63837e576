"""Whole pipelines on the flight data, beside stock ONNX Runtime and scikit-learn."""
