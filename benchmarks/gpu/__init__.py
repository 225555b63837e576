"""The CUDA kernels against the memory floor and their peers. See docs/guide/cuda.md."""
