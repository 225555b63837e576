"""ortboost's tree operator against stock ONNX Runtime: python -m benchmarks.trees --help"""
