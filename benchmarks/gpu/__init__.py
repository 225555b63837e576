"""The CUDA kernels against the memory floor, PyTorch and stock ONNX Runtime."""
